"""Arrays come back exactly, whatever their order of axes, their type, and the number of scans or passes in them."""

import json

import h5py
import hdf5plugin
import numpy as np
import pytest
import scan_files as make
from scan_files import counts, frames_of

SCAN = counts((5, 7, 6, 9))
SERIES = counts((3, 5, 7, 6, 9))
AXES = [(0.03, "nm"), (0.04, "nm"), (0.1, "1 / nm"), (0.1, "1 / nm")]
UNLABELLED = [(1, "")] * 4
DETECTOR_FIRST = (2, 3, 0, 1)


@pytest.mark.parametrize("order", [(0, 1, 2, 3), DETECTOR_FIRST])
@pytest.mark.parametrize("labelled", [(0, 1, 2, 3), (0, 1), (2, 3)])
def test_units_show_the_order(read, tmp_path, order, labelled):
    axes = [(AXES if axis in labelled else UNLABELLED)[axis] for axis in order]
    hspy = make.write_hspy(tmp_path / "a.hspy", SCAN.transpose(order), axes, 2)
    emd = make.write_hyperspy_emd(tmp_path / "a.emd", SCAN.transpose(order), axes, chunks=True)
    for path in (hspy, emd):
        info = read.exactly(path, SCAN)
        assert info.get("scan_step_A") == ([0.3, 0.4] if 0 in labelled else None)
        assert info.get("detector_step_per_A") == (0.01 if 2 in labelled else None)


def test_hyperspys_emd_is_reversed_without_units_and_as_a_stack(read, tmp_path):
    read.exactly(make.write_hyperspy_emd(tmp_path / "a.emd", SCAN, UNLABELLED), SCAN)
    stack = make.write_hyperspy_emd(tmp_path / "a.emd", frames_of(SCAN), AXES[1:])
    info = read.exactly(stack, SCAN, "--scan", "5x7")
    assert (info["detector_step_per_A"], "scan_step_A" in info) == (0.01, False)


def test_mingled_axes_are_refused_unless_the_user_knows_better(read, tmp_path):
    path = make.write_hspy(tmp_path / "a.hspy", SCAN, [AXES[axis] for axis in (0, 2, 1, 3)], 2)
    assert "mingled" in read.refusal(path)
    read.exactly(path, SCAN, "--axes", "YXyx")


def save_hdf5(path, array, **storage):
    with h5py.File(path, "w", libver=storage.pop("libver", None)) as file:
        file.create_dataset("a", data=array, **storage)
        file["survey"] = np.zeros((3, 5, 7))


def save_npy(path, array):
    with path.open("wb") as file:
        np.save(file, array)


SERIES_WRITERS = {
    "npy": lambda path: save_npy(path, SERIES),
    "fortran": lambda path: save_npy(path, np.asfortranarray(SERIES)),
    "contiguous": lambda path: save_hdf5(path, SERIES),
    "frames": lambda path: save_hdf5(path, SERIES, chunks=(1, 1, 1, 6, 9), **hdf5plugin.Bitshuffle()),
    "across scans": lambda path: save_hdf5(path, SERIES, chunks=(2, 2, 3, 4, 9), libver="v110", compression="lzf"),
    "library": lambda path: save_hdf5(path, SERIES, scaleoffset=0),
    "hspy": lambda path: make.write_hspy(path, SERIES, [(5, "nm"), *AXES], 3, chunks=True),
    "inner": lambda path: make.write_hspy(path, np.moveaxis(SERIES, 0, 2), [*AXES[:2], (1, "s"), *AXES[2:]], 3),
    "emd": lambda path: make.write_hyperspy_emd(path, SERIES, [(1, "s"), *AXES], chunks=(4, 6, 3, 2, 2)),
    "contiguous emd": lambda path: make.write_hyperspy_emd(path, SERIES, [(1, ""), *UNLABELLED]),
    "gatan": lambda path: path.write_bytes(make.dm_file(make.dm_image(SERIES, [(1, "s"), *AXES]))),
}


@pytest.mark.parametrize("kind", SERIES_WRITERS)
def test_a_series_gives_each_of_its_scans(read, tmp_path, kind):
    SERIES_WRITERS[kind](path := tmp_path / "a")
    assert json.loads(read.program("info", path, "--json").stdout)["scans"] == 3
    assert "5-D series of 3 scans; choose one with --index" in read.refusal(path)
    for index in (1, 2):
        assert read.exactly(path, SERIES[index], "--index", index, loaded=index == 1)["index"] == index
    assert "from 0 to 2" in read.refusal(path, "--index", 3)


def test_a_series_of_one_and_one_that_still_grows(read, tmp_path):
    np.save(path := tmp_path / "a.npy", SERIES[:1])
    assert read.exactly(path, SERIES[0])["scans"] == 1
    read.exactly(path, SERIES[0], "--index", 0)
    assert "holds one scan" in read.refusal(path, "--index", 1)
    np.save(path, SERIES)
    path.write_bytes(path.read_bytes()[: -SCAN[:2].nbytes])
    read.exactly(path, SERIES[1], "--index", 1)
    assert "21 of 35" in read.refusal(path, "--index", 2)


def test_every_float16_and_booleans(read, tmp_path):
    halves = np.arange(1 << 16, dtype="u2").view("f2").reshape(2, 4, 64, 128)
    for array, wanted in [(halves, "f4"), (halves.astype(">f2"), "f4"), (SCAN > 99, "u1")]:
        np.save(tmp_path / "a.npy", array)
        np.save(tmp_path / "f.npy", np.asfortranarray(array))
        save_hdf5(tmp_path / "a.h5", array)
        save_hdf5(tmp_path / "b.h5", array, chunks=(1, 1, *array.shape[2:]), **hdf5plugin.Bitshuffle())
        for name in ("a.npy", "f.npy", "a.h5", "b.h5"):
            read.exactly(tmp_path / name, array.astype(wanted), loaded=wanted == "u1")


@pytest.mark.parametrize(("dtype", "order"), [("u2", "<"), ("f2", "<"), ("f2", ">")])
def test_mrc_volume_stacks(read, tmp_path, dtype, order):
    scan = counts((4, 16, 6, 9), dtype)  # as many frames as a square has
    (tmp_path / "a.mrc").write_bytes(make.mrc(scan, order=order))
    read.exactly(tmp_path / "a.mrc", scan.astype("f4" if dtype == "f2" else dtype))


@pytest.mark.parametrize(("passes", "per_position"), [(1, 2), (3, 1), (2, 3)])
def test_repeated_frames_are_summed(read, tmp_path, passes, per_position):
    stored = counts((passes, 5, 7, per_position, 6, 9), top=65535)
    stored[0, 1, 2, 0, 3, 4] = 65535
    wanted = stored.sum((0, 3), "u4")
    wanted[1, 2, 3, 4] = 2**32 - 1  # a marker stays one
    (path := tmp_path / "a_movie.mrc").write_bytes(make.mrc(frames_of(stored)))
    (tmp_path / "a_info.txt").write_text(make.mrc_info((5, 7), per_position=per_position, passes=passes))
    assert read.exactly(path, wanted)["scans"] == passes
    if passes > 1:
        np.testing.assert_array_equal(read.values(path, "--index", 1), stored[1].sum(2))
    (tmp_path / "a_info.txt").write_text(make.mrc_info((5, 7)))
    assert f"--frames-per-position {passes * per_position}" in read.refusal(path)
    assert "--flyback" not in read.refusal(path, "--scan", "5x7")
    read.exactly(path, wanted, "--frames-per-position", per_position, "--scan-passes", passes)
    path.write_bytes(path.read_bytes()[:-1])
    assert "34 of 35" in read.refusal(path, "--frames-per-position", per_position, "--scan-passes", passes)


def test_an_arina_with_several_images_for_each_trigger(read, tmp_path):
    stored = counts((5, 7, 3, 6, 9))
    master = make.write_arina(tmp_path / "a_master.h5", frames_of(stored), [50], planned=35)
    with h5py.File(master, "r+") as file:
        file[f"{make.SPECIFIC}/nimages"][()] = 3
        file["entry/data"].attrs["scan_shape"] = [5, 7]
    read.exactly(master, stored.sum(2, "u4"), loaded=True)
