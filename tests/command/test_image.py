"""`sideband image` beside NumPy."""

import json
import re

import h5py
import numpy as np
import pytest
import tifffile

CENTER, RADIUS = (17.3, 21.6), 9.0
DISTANCE = np.hypot(*(np.indices((37, 43)) - np.reshape(CENTER, (2, 1, 1))))


@pytest.fixture(scope="module")
def counts():
    disk = np.clip(RADIUS + 0.5 - DISTANCE, 0, 1)
    return np.random.default_rng(5).poisson(0.3 + 300 * disk, (33, 35, *disk.shape)).astype(np.uint16)


@pytest.fixture
def image(sideband, tmp_path, counts):
    def run(*words, values=counts, name="out.npy", status=0):
        np.save(tmp_path / "scan.npy", values)
        for at, word in enumerate(words):
            if isinstance(word, np.ndarray):
                np.save(tmp_path / "mask.npy", word)
                words = (*words[:at], tmp_path / "mask.npy", *words[at + 1 :])
        line = ("image", tmp_path / "scan.npy", *words, "-o", tmp_path / name, "--overwrite")
        if status:
            return sideband.refuses(*line, status=status)
        sideband(*line)
        return np.load(tmp_path / name) if name.endswith(".npy") else tmp_path / name

    return run


@pytest.mark.threads
def test_masks_match_numpy(image, counts):
    random = np.random.default_rng(1)
    pixels, positions = random.random(counts.shape[2:]) < 0.4, random.random(counts.shape[:2]) < 0.3
    summed = image("--mask", pixels)
    assert summed.dtype == np.uint64
    np.testing.assert_array_equal(summed, counts[:, :, pixels].sum(axis=-1))
    np.testing.assert_array_equal(image("--scan-mask", positions), counts[positions].mean(axis=0))


@pytest.mark.parametrize("save", [np.asfortranarray, np.int64, lambda m: m.astype(">f4"), lambda m: m * np.uint8(255)])
def test_masks_as_people_save_them(image, counts, save):
    pixels = DISTANCE < 5
    np.testing.assert_array_equal(image("--mask", save(pixels)), counts[:, :, pixels].sum(axis=-1))


@pytest.mark.parametrize(
    ("change", "dtype"),
    [
        (np.int64, np.uint64),
        (lambda c: c.astype(np.int16) - 200, np.int64),
        (lambda c: c.astype(np.uint64) + np.uint64(2**54 + 1), np.uint64),
        (np.float32, np.float64),
        (lambda c: c / 8 - 1, np.float64),
    ],
)
def test_nothing_is_clipped_or_rounded(image, counts, change, dtype):
    values, pixels = change(counts), DISTANCE < 15
    summed = image("--mask", pixels, "--bad-pixels", "none", values=values)
    assert summed.dtype == dtype
    np.testing.assert_array_equal(summed, values[:, :, pixels].sum(axis=-1, dtype=dtype))


def test_markers_are_repaired_unless_asked_not_to(image, counts):
    values = counts.copy()
    values[3, 4, 17, 21] = 65535
    neighbours = np.sort(values[3, 4, 16:19, 20:23].ravel())
    for words, wanted in ((), neighbours[3]), (("--bad-pixels", "zero"), 0), (("--bad-pixels", "none"), 65535):
        assert image("--position", "3,4", *words, values=values)[17, 21] == wanted


@pytest.mark.parametrize(
    ("words", "pixels"),
    [
        (("--disk", "4.5", "--center", "17.3,21.6"), DISTANCE <= 4.5),
        (("--annulus", "3:12px", "--center", "17.3,21.6"), (DISTANCE > 3) & (DISTANCE <= 12)),
        (("--disk", "5.3mrad", "--semiangle", "30"), DISTANCE <= 1.59),
    ],
)
def test_shapes(image, counts, words, pixels):
    np.testing.assert_array_equal(image(*words), counts[:, :, pixels].sum(axis=-1))


def test_fields_patterns_and_centre_of_mass(image, counts):
    total = counts.sum(axis=(2, 3))
    np.testing.assert_allclose(image("--bf"), total, rtol=0.06)  # the background lies outside
    np.testing.assert_array_equal(image("--bf") + image("--adf"), total)
    assert 0.3 * (DISTANCE > RADIUS + 4).sum() < image("--adf").mean() < 0.3 * (DISTANCE > RADIUS + 0.5).sum()
    np.testing.assert_array_equal(image("--mean"), counts.mean(axis=(0, 1)))
    np.testing.assert_array_equal(image("--com", "column"), counts.sum(axis=2) @ np.arange(43) / total)


def test_pictures(image, counts):
    everything = np.ones(counts.shape[2:], bool)
    with tifffile.TiffFile(image("--mask", everything, "--step", "0.5", name="out.tif")) as tiff:
        np.testing.assert_array_equal(tiff.asarray(), counts.sum(axis=(2, 3)))
        assert tiff.pages[0].get_resolution()[0] == pytest.approx(20)
    assert image("--mean", name="out.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        ((), 2, "--bf"),
        (("--bf", "--adf"), 2, "one of them"),
        (("--disk", "-3"), 2, "positive radius"),
        (("--annulus", "9:4"), 2, "inner and then"),
        (("--annulus", "4mrad:9"), 2, "inner and then"),
        (("--annulus", "100:200"), 2, "no pixel"),
        (("--disk", "5mrad"), 2, "--semiangle"),
        (("--position", "33,0"), 2, "33 x 35"),
        (("--mask", np.ones((43, 37), bool)), 1, "37 x 43"),
        (("--mask", DISTANCE), 1, "weights"),
        (("--scan-mask", np.zeros((33, 35), bool)), 1, "no position"),
    ],
)
def test_refusals(image, tmp_path, words, status, cause):
    assert cause in image(*words, status=status)
    assert not (tmp_path / "out.npy").exists()


def test_no_input_or_earlier_image_is_replaced(image, sideband, tmp_path):
    for name in "scan.npy", "mask.npy":
        assert "input" in image("--mask", DISTANCE < 5, name=name, status=1)
    image("--mean")
    assert "--overwrite" in sideband.refuses("image", tmp_path / "scan.npy", "--bf", "-o", tmp_path / "out.npy")


def test_the_scan_step_is_the_one_that_reconstruct_uses(image, sideband, tmp_path):
    optics = {"voltage_kV": 200, "semiangle_mrad": 20, "scan_step_A": 0.5, "rotation_deg": 0, "flip": False}
    (tmp_path / "optics.json").write_text(json.dumps(optics))
    given, out = ["--calibration", tmp_path / "optics.json", "--step-factor", 2], tmp_path / "out"
    for words, step_nm in (given, 0.05), ([*given, "--step", 0.4], 0.08):
        picture = image("--bf", *words, name="out.tif")
        sideband("reconstruct", tmp_path / "scan.npy", *words, "--no-fit", "--upsample", 1, "-o", out, "--overwrite")
        for path in picture, out / "phase.tif":
            with tifffile.TiffFile(path) as tiff:
                assert tiff.pages[0].get_resolution()[0] == pytest.approx(1 / step_nm)


def test_the_files_detector_step_serves_only_without_a_semiangle(sideband, tmp_path):
    scan = tmp_path / "scan.hspy"
    with h5py.File(scan, "w") as file:
        file["Experiments/a/data"] = np.broadcast_to(np.uint16(100) * (DISTANCE <= RADIUS), (4, 5, *DISTANCE.shape))
        for axis, (scale, units) in enumerate([(0.1, "nm")] * 2 + [(2.0, "mrad")] * 2):
            file.create_group(f"Experiments/a/axis-{axis}").attrs.update(scale=scale, units=units, navigate=axis < 2)
    for words, radius_px in ((), 5), (("--semiangle", 30), 3):
        said = sideband("image", scan, "--disk", "10mrad", *words, "-o", tmp_path / "out.npy", "--overwrite").stderr
        assert float(re.search(r"to (\S+) px", said)[1]) == pytest.approx(radius_px, abs=0.05)
