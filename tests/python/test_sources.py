"""Whatever holds the counts, the answers are NumPy's."""

import os
import pickle
import tracemalloc

import dask.array as da
import h5py
import numpy as np
import pytest
import sideband
from sideband import _frames


def assert_holds(scan, values):
    mask = np.random.default_rng(0).random(values.shape[2:]) < 0.5
    assert scan.shape == values.shape
    np.testing.assert_array_equal(scan.image(mask), values[..., mask].astype(float).sum(-1))
    np.testing.assert_array_equal(scan.pattern(values.shape[0] - 1, 3), values[-1, 3])


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr(_frames, "_LEAST_TILE_BYTES", 20_000)


def test_a_file_and_its_array_give_the_same_image(master, optics, result):
    np.testing.assert_array_equal(sideband.open(master, scan=(40, 52), **optics).reconstruct().phase, result.phase)


@pytest.mark.parametrize("dtype", ["u1", ">u2", "i4", "u8", "f2", "f4", ">f8", "?"])
def test_types(counts, dtype):
    values = (counts[:9, :11] // 2).astype(dtype)
    assert_holds(sideband.open(values, bad_pixels="none"), values)


@pytest.mark.parametrize(
    "view", [np.asfortranarray, lambda a: a[::-2, 5:, 1:, ::-1], lambda a: a.transpose(1, 0, 3, 2)]
)
def test_strides(counts, view, small_tiles):
    assert_holds(sideband.open(view(counts), bad_pixels="none"), view(counts))


@pytest.mark.parametrize("chunks", [(1, 1, 36, 44), (7, 9, 20, 20), (40, 52, 36, 44), None])
def test_h5py(counts, chunks, tmp_path, small_tiles):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        assert_holds(sideband.open(file.create_dataset("a", data=counts, chunks=chunks), bad_pixels="none"), counts)


@pytest.mark.filterwarnings("ignore:frames left out")
def test_stacks_are_arranged_as_files_are(counts, small_tiles):
    stack = counts.reshape(-1, 36, 44)
    for source in (stack, da.from_array(stack, (100, 36, 44))):
        assert_holds(sideband.open(source, scan=(40, 50), flyback=2, bad_pixels="none"), counts[:, :50])
    assert_holds(sideband.open(counts.transpose(3, 2, 1, 0).copy(), axes="xyXY", bad_pixels="none"), counts)
    with pytest.raises(ValueError, match="2080 frames.* scan"):
        sideband.open(stack)
    with pytest.warns(sideband.SidebandWarning, match="40 x 40 is a guess"):
        sideband.open(counts[:, :40].reshape(-1, 36, 44))


def test_dask_is_read_block_by_block(counts, small_tiles):
    computed = []

    def make(block):
        computed.append(block.shape)
        return block + 0

    values = np.tile(counts, (5, 1, 1, 1))
    lazy = da.from_array(values, (8, 26, 36, 44), name=False).map_blocks(make, meta=counts)
    scan = sideband.open(lazy, bad_pixels="none")
    assert not computed
    tracemalloc.start()
    scan.load()
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < values.nbytes / 3
    assert len(computed) <= lazy.npartitions + 36  # once to load, and at most once for each run of the survey
    assert_holds(scan, values)


def test_uneven_dask_chunks(counts, small_tiles):
    assert_holds(sideband.open(da.from_array(counts, ((3, 30, 7), (50, 2), 20, 44)), bad_pixels="none"), counts)


def test_an_arrays_own_exception_comes_through(counts, small_tiles):
    class Flaky:
        shape, dtype, broken = counts.shape, counts.dtype, True

        def __getitem__(self, index):
            if self.broken and index[0].start > 20:
                raise ConnectionError("the share went away")
            return counts[index]

    source = Flaky()
    scan = sideband.open(source, bad_pixels="none")
    with pytest.raises(ConnectionError, match="went away"):
        scan.load()
    source.broken = False
    assert_holds(scan, counts)


@pytest.mark.parametrize(
    ("source", "error", "words"),
    [
        (np.zeros((4, 4)), ValueError, "4-D"),
        (np.zeros((0, 4, 4, 4)), ValueError, "4-D"),
        (np.zeros((4, 4, 4, 4), complex), ValueError, "complex128"),
        (np.broadcast_to(np.uint8(0), (2**33, 1, 4, 4)), ValueError, "limits"),
        ([1, 2], TypeError, "list is not a scan"),
        ("no such file.h5", FileNotFoundError, "no such file.h5"),
        ("a\0b", ValueError, "null"),
    ],
)
def test_refusals(source, error, words):
    with pytest.raises(error, match=words):
        sideband.open(source)


def test_a_scan_keeps_its_array_and_can_be_pickled(counts):
    scan = sideband.open(counts + 1, bad_pixels="none")
    assert_holds(pickle.loads(pickle.dumps(scan)), counts + 1)
    assert_holds(scan, counts + 1)


@pytest.mark.parametrize("order", ["h5py, sideband", "sideband, h5py"])
def test_beside_h5py(python, order, master, tmp_path):
    script = f"""import sys, {order}
with h5py.File(sys.argv[1]) as file:
    scan = sideband.open(sys.argv[1], scan=(40, 52), kv=200, semiangle=25, step=0.4)
    scan.reconstruct(output=sys.argv[2], rotation=37, flip=False, no_fit=True)
    assert "entry" in file
assert h5py.File(sys.argv[2] + "/result.h5").keys()"""
    python(script, master, tmp_path / "out")
    assert sideband.load(tmp_path / "out").calibration["rotation_deg"] == 37


@pytest.mark.parametrize("view", [lambda array: array, np.asarray], ids=["itself", "view"])
def test_the_file_behind_a_memory_map_is_an_input(counts, tmp_path, view):
    np.save(path := tmp_path / "a.npy", counts)
    with pytest.raises(sideband.Error, match="is an input"):
        sideband.open(view(np.load(path, "r")[:8])).convert(path, overwrite=True)
    np.testing.assert_array_equal(np.load(path), counts)


@pytest.mark.parametrize("view", [lambda array: array, da.from_array], ids=["itself", "dask"])
def test_the_file_behind_an_h5py_array_is_an_input(counts, tmp_path, view):
    with h5py.File(path := tmp_path / "a_master.h5", "w") as file:
        file["data"] = counts
        scan = sideband.open(view(file["data"]))
        file["note"] = "its owner may go on writing"
        file.flush()
        assert_holds(scan, counts)
        with pytest.raises(sideband.Error, match="is an input"):
            scan.convert(path, overwrite=True)


def test_a_mapped_file_that_another_changes_fails(counts, tmp_path):
    np.save(path := tmp_path / "a.npy", counts)
    os.utime(path, (1e9, 1e9))
    scan = sideband.open(np.load(path, "r"))
    np.load(path, "r+")[0] += 1
    with pytest.raises(sideband.Error, match="changed while it was read"):
        scan.pattern(0, 0)


@pytest.mark.parametrize("dtype", ["u2", "f2", "?"])
def test_a_series_of_any_type(tmp_path, dtype):
    series = np.random.default_rng(0).integers(0, 3, (3, 5, 7, 6, 9)).astype(dtype)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for source in (series, file.create_dataset("a", data=series, chunks=(2, 2, 3, 6, 9))):
            assert sideband.open(source).info["scans"] == 3
            with pytest.raises(sideband.InputError, match="5-D"):
                sideband.open(source).load()
            sideband.open(source, index=2).convert(tmp_path / "a.npy", overwrite=True)
            np.testing.assert_array_equal(np.load(tmp_path / "a.npy"), series[2])


def test_convert_names_what_it_overrides_and_takes_no_text_for_a_switch(counts, tmp_path):
    sideband.open(counts).convert(master := tmp_path / "a_master.h5", kv=200)
    with pytest.warns(sideband.SidebandWarning, match="200 kV, but 80 kV"):
        sideband.open(master).convert(tmp_path / "b.npy", kv=80)
    with pytest.raises(ValueError, match="True or False"):
        sideband.open(master).convert(tmp_path / "b.npy", overwrite="false")


def test_an_export_follows_the_file_that_the_result_is_of(master, optics, result, tmp_path):
    of_file = sideband.open(master, **optics).reconstruct(output=tmp_path)
    assert of_file.export("py4dstem") == sideband.export(tmp_path, "py4dstem") != result.export("py4dstem")
    assert of_file.export("py4dstem", as_stored=True) == result.export("py4dstem")
