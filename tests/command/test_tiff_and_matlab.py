"""TIFF stacks and MATLAB files, as tifffile, Pillow and SciPy write them."""

import numpy as np
import pytest
import scipy.io
import tifffile
from PIL import Image
from scan_files import counts, frames_of

SCAN = counts((5, 7, 18, 21))

STORAGES = {
    "plain": {},
    "big-endian": {"byteorder": ">", "rowsperstrip": 5},
    "bigtiff": {"bigtiff": True, "compression": "zlib", "rowsperstrip": 5},
    "tiles": {"tile": (16, 16), "byteorder": ">"},
    "one directory": {"truncate": True},
}


@pytest.mark.threads
@pytest.mark.parametrize("storage", STORAGES)
def test_tiff_with_its_shape(read, tmp_path, storage):
    for dtype, wanted in {"u1": "u1", "i2": "i2", "f2": "f4", "f8": "f8"}.items():
        tifffile.imwrite(tmp_path / "a.tif", SCAN.astype(dtype), **STORAGES[storage])
        read.exactly(tmp_path / "a.tif", SCAN.astype(wanted), "--threads", 3)


def test_tiff_of_booleans_of_a_series_and_of_planes(read, tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", SCAN > 99)
    read.exactly(path, (SCAN > 99).astype("u1"))
    tifffile.imwrite(path, np.stack([SCAN // 2, SCAN]), compression="zlib", predictor=True)
    assert read.exactly(path, SCAN, "--index", 1)["scans"] == 2
    tifffile.imwrite(path, SCAN[:, :3], photometric="rgb", planarconfig="separate", compression="zlib")
    read.exactly(path, SCAN[:, :3])


@pytest.mark.parametrize("truncate", [False, True])
def test_imagejs_stacks(read, tmp_path, truncate):
    tifffile.imwrite(path := tmp_path / "a.tif", SCAN, imagej=True, truncate=truncate, metadata={"axes": "TZYX"})
    read.exactly(path, SCAN)
    tifffile.imwrite(path, frames_of(SCAN), imagej=True, truncate=truncate)
    read.exactly(path, SCAN, "--scan", "5x7")


@pytest.mark.parametrize("compression", ["raw", "tiff_lzw", "packbits"])
def test_tiff_without_a_description(read, tmp_path, compression):
    first, *rest = map(Image.fromarray, frames_of(SCAN))
    first.save(path := tmp_path / "a.tif", save_all=True, append_images=rest, compression=compression)
    read.exactly(path, SCAN, "--scan", "5x7", loaded=True)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert "cut short" in read.refusal(path, "--scan", "5x7")
    read.exactly(path, SCAN[:2], "--scan", "5x7", "--whole-rows")


def test_tiffs_that_are_no_scan(read, tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", SCAN[0, 0])
    assert "holds one image" in read.refusal(path)
    tifffile.imwrite(path, SCAN[0, 0, 1:], append=True)
    assert "page 2" in read.refusal(path)
    tifffile.imwrite(path, SCAN[..., :3].astype("u1"), photometric="rgb")
    assert "colour" in read.refusal(path)
    tifffile.imwrite(path, SCAN)
    path.write_bytes(path.read_bytes()[: SCAN.nbytes // 2])
    assert "17 of 35" in read.refusal(path)
    tifffile.imwrite(path, SCAN, compression="zlib")
    with tifffile.TiffFile(path) as file:
        at = file.pages[9].dataoffsets[0]
    with path.open("r+b") as file:
        file.seek(at + 100)
        file.write(bytes(20))
    assert "page 10 does not decode" in read.refusal(path)


@pytest.mark.threads
@pytest.mark.parametrize("compressed", [False, True])
def test_matlab(read, tmp_path, compressed):
    path, others = tmp_path / "a.mat", {"kV": 300, "note": "text", "probe": np.ones((2, 3, 4, 5), complex)}
    for scan, wanted in [(SCAN, "u2"), (SCAN / 7, "f8"), (SCAN.astype("i4") - 99, "i4"), (SCAN > 99, "u1")]:
        scipy.io.savemat(path, others | {"counts": scan.transpose(2, 3, 0, 1), "last": 1}, do_compression=compressed)
        assert read.exactly(path, scan.astype(wanted), "--axes", "XYxy", "--threads", 3)["dataset"] == "counts"
    scipy.io.savemat(path, {"a": np.stack([SCAN // 2, SCAN]), "b": {"c": SCAN.T, "d": SCAN}}, do_compression=compressed)
    assert "--dataset: b.c, b.d" in read.refusal(path)
    read.exactly(path, SCAN, "--dataset", "b.c")
    read.exactly(path, SCAN, "--dataset", "a", "--axes", "xyXY", "--index", 1)
    assert "called e" in read.refusal(path, "--dataset", "e")


def test_a_harmed_matlab_file(read, tmp_path):
    scipy.io.savemat(path := tmp_path / "a.mat", {"dp": SCAN.T}, do_compression=True)
    sound = path.read_bytes()
    path.write_bytes(sound[:-9])
    assert "cut short" in read.refusal(path)
    path.write_bytes(sound[:5000] + bytes([sound[5000] ^ 1]) + sound[5001:])
    assert "damaged" in read.refusal(path)
