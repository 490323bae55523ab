"""Cropping, binning, repairing and writing."""

import resource
import signal

import h5py
import numpy as np
import pytest
import scan_files as make
from scan_files import counts, frames_of

SCAN = counts((5, 7, 11, 14))


@pytest.mark.threads
@pytest.mark.parametrize("dtype", ["u1", "u2", "u4", "i8", "f4"])
@pytest.mark.parametrize("shape", [(5, 7, 11, 14), (1, 3, 1, 5), (9, 31, 97, 101)])
def test_h5py_reads_our_arina_files_back(sideband, read, tmp_path, dtype, shape):
    scan = np.random.default_rng(0).integers(0, 256, (*shape, np.dtype(dtype).itemsize), "u1").view(dtype)[..., 0]
    scan[::2] = 0
    np.save(tmp_path / "in.npy", scan)
    sideband("convert", tmp_path / "in.npy", master := tmp_path / "a_master.h5", "--kv", 80, "--step", "0.25,0.5")
    with h5py.File(master) as file:
        assert file["entry/data/data_000001"][()].tobytes() == scan.tobytes()
    info = read.exactly(master, scan)
    assert (info["voltage_kV"], info["scan_step_A"], info["step_uncertain"]) == (80, [0.25, 0.5], False)


def test_crop_and_bin(read, tmp_path):
    np.save(tmp_path / "a.npy", SCAN)
    part = ["--region", "1:4,2:7", "--crop", "1:11,3:12"]
    np.testing.assert_array_equal(read.values(tmp_path / "a.npy", *part), SCAN[1:4, 2:, 1:, 3:12])
    binned = SCAN[1:4, 2:, 1:10, 3:12].reshape(3, 5, 3, 3, 3, 3).sum(axis=(3, 5))
    np.testing.assert_array_equal(read.values(tmp_path / "a.npy", *part, "--bin", 3), binned)
    for option, value in [("--region", "0:6,0:7"), ("--crop", "0:4,10:15"), ("--bin", 12)]:
        assert option in read.refusal(tmp_path / "a.npy", option, value, status=2)


@pytest.mark.parametrize(
    ("dtype", "value", "side"),
    [("u1", 254, 16), ("u1", 254, 17), ("u2", 65534, 2), ("u4", 2**32 - 2, 3), ("i1", -128, 16), ("f4", -1.5, 4)],
)
def test_binning_never_overflows(read, tmp_path, dtype, value, side):
    np.save(tmp_path / "a.npy", np.full((1, 1, side, side), value, dtype))
    assert read.values(tmp_path / "a.npy", "--bin", side).item() == value * side**2


def test_a_sum_past_64_bits_is_refused(read, tmp_path):
    np.save(tmp_path / "a.npy", np.full((1, 1, 2, 2), 2**63, "u8"))
    assert "--bin" in read.refusal(tmp_path / "a.npy", "--bin", 2)


def test_bad_pixels(sideband, read, tmp_path):
    scan, mask = np.full((4, 4, 8, 8), 5, "u2"), np.zeros((8, 8), "u4")
    scan[:, :, 2, 3], mask[2, 3], scan[1, 1, 6, 6] = 900, 16, 65535
    master = make.write_arina(tmp_path / "a_master.h5", frames_of(scan), mask=mask)
    read.exactly(master, scan)
    assert (read.values(master, "--bad-pixels", "median") == 5).all()
    np.testing.assert_array_equal(read.values(master, "--bad-pixels", "zero"), scan * (scan == 5))
    sideband("convert", master, tmp_path / "b_master.h5", "--bin", 2)
    with h5py.File(tmp_path / "b_master.h5") as file:
        assert np.argwhere(file[f"{make.SPECIFIC}/pixel_mask"]).tolist() == [[1, 1]]
        assert file["entry/data/data_000001"][5, 3, 3] == 2**32 - 1


def test_only_overwrite_replaces_a_file_and_never_an_input(sideband, tmp_path):
    master, scan = make.write_arina(tmp_path / "a_master.h5", frames_of(SCAN), [5]), ["--scan", "5x7"]
    assert "input" in sideband.refuses("convert", master, master, *scan, "--overwrite")
    older = make.write_arina(tmp_path / "b_master.h5", frames_of(SCAN), [5, 9])
    assert "--overwrite" in sideband.refuses("convert", master, older, *scan)
    sideband("convert", master, older, *scan, "--overwrite")
    assert sorted(path.name for path in tmp_path.glob("b*")) == ["b.h5", "b_data_000001.h5", "b_master.h5"]
    assert "_master.h5" in sideband.refuses("convert", master, tmp_path / "c.tif", *scan, status=2)


@pytest.mark.parametrize("name", ["b.npy", "b_master.h5"])
@pytest.mark.parametrize("room_bytes", [100, 3000, 9000])
def test_a_full_disk_leaves_nothing(sideband, tmp_path, name, room_bytes):
    def fill_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (room_bytes, room_bytes))

    np.save(tmp_path / "a.npy", SCAN)
    assert "free some space" in sideband.refuses("convert", tmp_path / "a.npy", tmp_path / name, preexec_fn=fill_disk)
    assert [path.name for path in tmp_path.iterdir()] == ["a.npy"]
