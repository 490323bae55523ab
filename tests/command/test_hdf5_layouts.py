"""The less usual ways in which HDF5 stores a scan."""

import h5py
import hdf5plugin
import numpy as np
import pytest
import scan_files as make
from scan_files import counts, frames_of

SCAN = counts((5, 7, 6, 9))


@pytest.mark.parametrize("axis", range(4))
def test_any_axis_may_be_unlimited(read, tmp_path, axis):
    most = [None if place == axis else 12 for place in range(4)]
    with h5py.File(tmp_path / "a.h5", "w", libver="v110") as file:
        file.create_dataset("a", data=SCAN, chunks=(1, 2, 3, 5), maxshape=tuple(most))
    read.exactly(tmp_path / "a.h5", SCAN)


@pytest.mark.parametrize("codec", [0, 2, 3])
@pytest.mark.parametrize("dtype", ["u1", "u2", "f4", "f8"])
def test_a_checksum_before_bitshuffle(read, tmp_path, codec, dtype):
    creation, scan = h5py.h5p.create(h5py.h5p.DATASET_CREATE), SCAN.astype(dtype)
    creation.set_chunk((1, 1, 6, 9))
    creation.set_fletcher32()
    creation.set_filter(hdf5plugin.BSHUF_ID, h5py.h5z.FLAG_OPTIONAL, (0, codec))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("a", data=scan, dcpl=creation)
    read.exactly(tmp_path / "a.h5", scan)


@pytest.mark.parametrize("dtype", ["u4", "i4", ">u4", "u8"])
@pytest.mark.parametrize("compressed", [False, True])
def test_only_the_low_bits_of_a_mask_reject(read, tmp_path, dtype, compressed):
    mask = np.zeros((6, 9), "u4")
    mask[0, :6] = 1, 1 << 8, 1 << 15, 1 << 31 | 2, 1 << 16, 1 << 31
    with h5py.File(path := tmp_path / "a.nxs", "w") as file:
        file["entry/data/data"] = SCAN
        detector = file.create_group("entry/instrument/detector")
        detector.create_dataset("pixel_mask", data=mask.astype(dtype), **hdf5plugin.Bitshuffle() if compressed else {})
        detector["pixel_mask_2"] = np.eye(6, 9, -5, dtype)
    wanted = (mask & 0xFFFF > 0) | np.eye(6, 9, -5, bool)
    for axes, flagged in [("YXyx", wanted), ("YXxy", wanted.T)]:
        read.program("convert", path, tmp_path / f"{axes}_master.h5", "--axes", axes)
        with h5py.File(tmp_path / f"{axes}_master.h5") as file:
            np.testing.assert_array_equal(file[f"{make.SPECIFIC}/pixel_mask"][:] > 0, flagged)


def source(path, array):
    with h5py.File(path, "w") as file:
        file.create_dataset("a", data=array, chunks=True, **hdf5plugin.Bitshuffle())
    return h5py.VirtualSource(path.name, "a", array.shape)


def save_virtual(path, layout, **keywords):
    with h5py.File(path, "w") as file:
        file.create_virtual_dataset("a", layout, **keywords)
    return path


@pytest.mark.threads
@pytest.mark.parametrize("seed", range(12))
def test_virtual_data_sets_of_any_cut(read, tmp_path, seed):
    """Two axes are each cut in blocks or interleaved. Each part lies, with steps and margins, in a file of its own."""
    rng = np.random.default_rng(seed)
    whole = counts((3, *SCAN.shape)[seed % 2 :], seed=seed)
    parts = [(slice(None),) * whole.ndim]
    for axis in rng.choice(whole.ndim, 2, replace=False):
        cuts = [np.s_[:2], np.s_[2:]] if rng.integers(2) else [np.s_[::2], np.s_[1::2]]
        parts = [(*part[:axis], cut, *part[axis + 1 :]) for part in parts for cut in cuts]
    layout = h5py.VirtualLayout(whole.shape, "u2")
    for number, part in enumerate(parts):
        shape = whole[part].shape
        starts, steps = rng.integers(0, 2, whole.ndim), rng.integers(1, 3, whole.ndim)
        inside = tuple(map(slice, starts, starts + steps * shape, steps))
        stored = np.full(starts + steps * shape, 255, rng.choice(["u1", "u2", ">i4"]))
        stored[inside] = whole[part]
        layout[part] = source(tmp_path / f"{number}.h5", stored)[inside]
    path = save_virtual(tmp_path / "a.h5", layout)
    read.exactly(path, *((whole[2], "--index", 2) if whole.ndim == 5 else (whole,)), "--threads", 3)


def test_a_virtual_series_opens_only_the_scan_that_is_chosen(read, tmp_path):
    layout = h5py.VirtualLayout((2, *SCAN.shape), "u2")
    layout[0], layout[1] = source(tmp_path / "0.h5", SCAN // 2), source(tmp_path / "1.h5", SCAN)
    path = save_virtual(tmp_path / "a.h5", layout)
    (tmp_path / "0.h5").unlink()
    read.exactly(path, SCAN, "--index", 1)
    assert "0.h5 is missing" in read.refusal(path, "--index", 0)


def test_gaps_between_virtual_modules_are_flagged(read, tmp_path):
    layout, wanted = h5py.VirtualLayout(SCAN.shape, "u2"), SCAN.copy()
    layout[..., :4], layout[..., 5:] = (
        source(tmp_path / "0.h5", SCAN[..., :4]),
        source(tmp_path / "1.h5", SCAN[..., 5:]),
    )
    wanted[..., 4] = 7
    assert read.exactly(save_virtual(tmp_path / "a.h5", layout, fillvalue=7), wanted)["flagged_pixels"] == 6


def test_interleaved_frames_end_where_a_source_does(read, tmp_path):
    frames, layout = frames_of(SCAN), h5py.VirtualLayout((35, 6, 9), "u2")
    layout[::2] = source(tmp_path / "0.h5", frames[::2])
    assert "has no source" in read.refusal(save_virtual(tmp_path / "a.h5", layout), "--scan", "5x7")
    layout[1::2] = source(tmp_path / "1.h5", frames[1::2])
    source(tmp_path / "1.h5", frames[1:22:2])
    path = save_virtual(tmp_path / "a.h5", layout)
    assert all(part in read.refusal(path, "--scan", "5x7") for part in ("1.h5 holds fewer", "23 of 35"))
    read.exactly(path, SCAN[:3], "--scan", "5x7", "--whole-rows")


@pytest.mark.parametrize("version", [1, 2, 3])
def test_stempys_events(read, tmp_path, version):
    hits = counts((35, 3, 54), top=2)
    hits[4] = 0
    lists = [np.flatnonzero(frame) for frame in hits.reshape(-1, 54)]
    positions = np.arange(35)
    if version == 1:  # one list for each position, with pixels repeated
        lists = [np.concatenate(lists[first : first + 3]) for first in range(0, 105, 3)]
    if version == 2:  # each list says where it belongs
        order = np.random.default_rng(0).permutation(105)
        lists, positions = [lists[number] for number in order], order // 3
    path = make.write_stempy(tmp_path / "a.h5", lists, positions, SCAN.shape, version)
    wanted = hits.sum(1, "u2").reshape(SCAN.shape)
    assert read.exactly(path, wanted, loaded=True)["format"] == "stempy"
    read.exactly(path, wanted[:, :-1], "--flyback", 1)
    lists[0] = [54]
    assert "outside its 6 x 9 detector" in read.refusal(make.write_stempy(path, lists, positions, SCAN.shape, version))


def test_a_file_that_its_writer_shares(read, tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w", libver=("v110", "v110")) as file:
        file.create_dataset("a", data=SCAN, chunks=(1, 1, 6, 9), maxshape=(None, 7, 6, 9))
        file.flush()
        assert "open for writing" in read.refusal(path)
        file.swmr_mode = True
        read.exactly(path, SCAN)
