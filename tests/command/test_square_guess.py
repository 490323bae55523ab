"""Stacks with no recorded shape, whose frames make a square."""

import json

import numpy as np
import pytest
from scan_files import counts, frames_of
from scipy.ndimage import gaussian_filter

ROWS, COLUMNS = np.indices((12, 12)) - 5.5
DISK = np.hypot(ROWS, COLUMNS) < 5


def phase_object(shape, lattice=0, electrons=2000):
    """Patterns that only lean with the specimen's slope, so that the bright-field image is blank."""
    rng, (rows, columns) = np.random.default_rng(1), np.indices(shape)
    if lattice:
        phase = (1 + np.cos(2 * np.pi * rows / lattice + 1)) * (1 + np.cos(2 * np.pi * columns / lattice + 2))
    else:
        phase = gaussian_filter(rng.normal(size=shape), 1.5)
    down, across = (slope[..., None, None] / slope.std() for slope in np.gradient(phase))
    return rng.poisson(electrons / DISK.sum() * DISK * (1 + 0.015 * (down * ROWS + across * COLUMNS))).astype("u2")


def shadows(shape, step):
    """Patterns that each show a piece of a rough specimen, as far from focus. Neighbours share no pixel's value."""
    rng = np.random.default_rng(2)
    rough = rng.uniform(10, 30, step * np.array(shape) + 12)
    return rng.poisson(np.lib.stride_tricks.sliding_window_view(rough, (12, 12))[:-1:step, :-1:step]).astype("u2")


@pytest.fixture
def stack(tmp_path):
    def save(scan):
        np.save(tmp_path / "a.npy", frames_of(scan))
        return tmp_path / "a.npy"

    return save


@pytest.mark.parametrize("lattice", [0, 2.6, 7.3])
@pytest.mark.parametrize("shape", [(32, 128), (128, 32), (20, 180), (50, 72)])
def test_an_oblong_scan_is_named(read, stack, shape, lattice):
    assert f"--scan {shape[0]}x{shape[1]}" in read.refusal(stack(phase_object(shape, lattice)))


def test_a_long_step(read, stack):
    assert "--scan 32x128" in read.refusal(stack(shadows((32, 128), step=4)))


def test_a_low_dose_with_a_hot_pixel_and_blank_frames(read, stack):
    scan = phase_object((64, 256), electrons=100).astype("f4")
    scan[:, :, 1, 7] = np.random.default_rng(3).uniform(0, 6e4, scan.shape[:2])
    scan[32, 64], scan[33, 5, 6, 6] = 0, np.nan
    assert "--scan 64x256" in read.refusal(stack(scan))


def test_a_second_look_finds_a_specimen_away_from_the_middle(read, stack):
    scan = phase_object((64, 256))
    scan[20:44] = np.random.default_rng(3).poisson(2000 / DISK.sum() * DISK, scan[20:44].shape)
    assert "--scan 64x256" in read.refusal(stack(scan))


@pytest.mark.parametrize("lattice", [0, 2.6, 7.3, 8])
def test_a_square_scan_is_confirmed(read, stack, lattice):
    scan = phase_object((64, 64), lattice, electrons=20000)
    info = read.exactly(stack(scan), scan)
    assert info["scan_guessed"]
    assert info["scan_confirmed"]


@pytest.mark.parametrize("lattice", [3, 4, 16, 32])
def test_a_lattice_in_step_with_the_scan_does_not_overturn_a_square(read, stack, lattice):
    scan = phase_object((64, 64), lattice, electrons=20000)
    read.exactly(stack(scan), scan)


@pytest.mark.parametrize("lattice", [0, 7.3])
def test_the_seams_of_a_repeated_tile_are_not_rows(read, stack, lattice):
    scan = np.random.default_rng(3).poisson(np.tile(phase_object((16, 16), lattice, 1e5) / 10, (4, 4, 1, 1)))
    read.exactly(stack(scan), scan)


@pytest.mark.parametrize("kind", ["vacuum", "blank", "huge", "humming"])
def test_frames_without_a_specimen_leave_the_guess_open(read, stack, kind):
    scan = counts((48, 48, 12, 12), "f8") * {"blank": 0, "huge": 1e300}.get(kind, 1)
    if kind == "humming":
        scan += 20 * np.sin(np.arange(48 * 48) / 15.3).reshape(48, 48, 1, 1) * ROWS
    assert not read.exactly(stack(scan), scan)["scan_confirmed"]


def test_an_open_guess_is_told_and_stays_with_the_result(sideband, read, stack, tmp_path):
    optics = ["--kv", 300, "--semiangle", 30, "--step", 0.4, "--device", "cpu", "--overwrite", "-o", tmp_path / "out"]
    sideband("simulate", tmp_path / "a_master.h5", "--specimen", "vacuum", "--scan", "32x32", "--detector", "32x32")
    path = stack(read.values(tmp_path / "a_master.h5"))
    for words in ([], ["--scan", "32x32"]):
        assert ("cannot confirm" in sideband("reconstruct", path, *optics, *words).stderr) == (not words)
        warnings = json.loads((tmp_path / "out/calibration.json").read_text())["warnings"]
        assert ("shape_guessed" in [warning["code"] for warning in warnings]) == (not words)


@pytest.mark.parametrize("lattice", [0, 7.3])
def test_rows_that_run_both_ways_are_not_taken_for_one(read, stack, lattice):
    square, oblong = phase_object((64, 64), lattice), phase_object((128, 32), lattice)
    for scan in square, oblong:
        scan[1::2] = scan[1::2, ::-1].copy()
    assert read.exactly(stack(square), square)["scan_confirmed"]
    assert "--scan 128x32" in read.refusal(stack(oblong))


@pytest.mark.parametrize("name", ["b.npy", "b_master.h5"])
def test_convert_passes_a_guess_on_as_a_guess(sideband, read, stack, tmp_path, name):
    scan = counts((16, 16, 12, 12), "u2")
    for words, guessed in ([], True), (["--scan", "16x16"], False):
        sideband("convert", stack(scan), tmp_path / name, "--overwrite", *words)
        assert read.exactly(tmp_path / name, scan)["scan_guessed"] == guessed
    assert "--scan" in read.refusal(stack(scan), "--region", "0:8,0:8", status=2)
