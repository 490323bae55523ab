"""Never trusted and wrong: the verdict and the error bars, on simulated scans with the flaws of real ones."""

import json

import h5py
import numpy as np
import pytest
import tifffile
from scipy import ndimage

from optics import probe_error

UNSTEADY = "--jitter 0.03 --row-jitter 0.06 --flyback-lag 0.4 --scan-drift 0.2,-0.15"
THIN = "--kv 80 --semiangle 25 --step 0.35 --detector 32 --specimen amorphous --hold C10=6nm,C12=1nm,phi12=30"
BLAMES_AN_INPUT = {"wrong_step", "tiny_step", "wrong_orientation", "branch_contradicted"}


class Result:
    def __init__(self, folder):
        self.folder = folder
        self.found = json.loads((folder / "calibration.json").read_text())
        self.fit, self.phase = self.found["fit"], tifffile.imread(folder / "phase.tif")
        self.codes = {warning["code"] for warning in self.found["warnings"]}
        with h5py.File(folder / "result.h5") as file:
            self.image = json.loads(file["record"][()])["image"]


class Scan:
    def __init__(self, sideband, folder, options):
        self.sideband, self.folder, self.results = sideband, folder, 0
        self.master = folder / "scan_master.h5"
        sideband.simulate(self.master, "--scan", "48x55", "--phase", folder / "true.tif", *options.split())
        self.truth = json.loads((folder / "scan_truth.json").read_text())
        self.orientation = "--rotation", self.truth["rotation_deg"], f"--flip={str(self.truth['flip']).lower()}"

    def reconstruct(self, *words):
        self.results += 1
        out = self.folder / f"result{self.results}"
        self.sideband("reconstruct", self.master, "-o", out, "--device", "cpu", "--upsample", 1, *words)
        return Result(out)

    def turn_deg(self, result, period=360):
        return abs((result.found["rotation_deg"] - self.truth["rotation_deg"] + period / 2) % period - period / 2)

    def likeness(self, result):
        """The image's correlation with the true phase and its share of the true height, in well passed detail."""
        image, true = (
            (ndimage.gaussian_filter(phase, 1) - ndimage.gaussian_filter(phase, 3))[6:-6, 6:-6].ravel()
            for phase in (result.phase, tifffile.imread(self.folder / "true.tif"))
        )
        return np.corrcoef(image, true)[0, 1], np.polyfit(true, image, 1)[0]


@pytest.fixture(scope="module")
def simulate(sideband, tmp_path_factory):
    return lambda options: Scan(sideband, tmp_path_factory.mktemp("scan"), options)


@pytest.fixture(scope="module")
def thin(simulate):
    scan = simulate(f"{THIN} --electrons 1e5")
    return scan, scan.reconstruct()


@pytest.mark.parametrize(
    "detector",
    ["--sharing 0.25 --electrons 2000", "--sharing 0.7 --electrons 50000 --seed 1", "--sharing 0.1 --electrons 200"],
)
def test_vacuum_has_no_signal_and_no_resolution(simulate, detector):
    scan = simulate(f"--specimen vacuum --kv 80 --step 0.3 --detector 37x40 --tile 8 {detector}")
    for result in (scan.reconstruct(), scan.reconstruct(*scan.orientation)):
        assert "no_signal" in result.codes
        assert not result.fit["trusted"]
        assert result.image["resolution_A"] is None


@pytest.mark.parametrize(
    "options",
    [
        "--kv 200 --depth 10 --hold C10=8nm --rotation 345 --flip",
        "--kv 200 --depth 10 --hold C10=-7nm --rotation 62",
        "--kv 300 --depth 16 --hold C10=9nm --rotation 205",
        "--kv 300 --depth 16 --hold C10=-4nm --rotation 118 --flip",
    ],
)
@pytest.mark.plain_build
def test_a_thick_crystal_is_called_strong_and_keeps_its_orientation(simulate, options):
    scan = simulate(f"--specimen oxide --semiangle 21 --step 0.3 --tile 13 --detector 32 --source 0.4 {options}")
    blind, told = scan.reconstruct(), scan.reconstruct(*scan.orientation)
    for result in (blind, told):
        assert "strong_scattering" in result.codes
        assert not result.fit["trusted"]
        assert not result.codes & BLAMES_AN_INPUT
    assert blind.found["flip"] == scan.truth["flip"]
    assert scan.turn_deg(blind, 180) < 3


def lens_misses(found, truth):
    """The errors of the terms that were simulated. Astigmatism's angle repeats every half turn."""
    misses = {key: found["aberrations"][key] - truth["aberrations"][key] for key in ("C10_nm", "C12_nm", "phi12_deg")}
    return misses | {"phi12_deg": (misses["phi12_deg"] + 90) % 180 - 90}


@pytest.mark.parametrize(
    "options",
    [
        "--source 0.5 --rotation 289 --flip --electrons 50000 --sharing 0.2",
        "--source 0.4 --specimen crystal --hold C10=-5nm --electrons 200000 --seed 1",
        "--source 0.5 --focal-spread 1.5 --specimen particles --peak 0.5 --rotation 160 --electrons 10000 --seed 2",
    ],
)
@pytest.mark.plain_build
def test_a_thin_specimen_is_trusted_and_its_error_bars_hold_the_truth(simulate, options):
    scan = simulate(f"{THIN} {UNSTEADY} {options}")
    result = scan.reconstruct()
    sigma, noise_sigma = result.fit["sigma"], result.fit["noise_sigma"]
    assert result.fit["trusted"], result.codes
    assert result.found["flip"] == scan.truth["flip"]
    for key, miss in (lens_misses(result.found, scan.truth) | {"rotation_deg": scan.turn_deg(result)}).items():
        assert abs(miss) < 3 * sigma[key], key
    assert probe_error(result.found, scan.truth) < 3 * result.fit["probe_sigma_rad"]
    assert noise_sigma.keys() == sigma.keys()
    for key in sigma:
        assert np.all(np.less_equal(noise_sigma[key], sigma[key])), key


HONEYCOMB = "--specimen honeycomb --kv 60 --hold C10=0,C12=0.4nm,phi12=30 --peak 0.15 --detector 32 --electrons 1e5"


@pytest.mark.parametrize("orientation", ["--rotation 104", "--rotation 251 --flip --seed 1"])
@pytest.mark.plain_build
def test_a_honeycomb_in_focus_gets_its_rotation_and_contrast(simulate, orientation):
    scan = simulate(f"{HONEYCOMB} --semiangle 33 --step 0.3 --source 0.4 {UNSTEADY} {orientation}")
    result = scan.reconstruct()
    assert result.found["flip"] == scan.truth["flip"]
    assert scan.turn_deg(result) < 2
    assert scan.likeness(result)[0] > 0.85
    assert result.fit["trusted"], result.codes


@pytest.mark.parametrize("orientation", ["--rotation 104", "--rotation 251 --flip --seed 1"])
@pytest.mark.plain_build
def test_a_honeycomb_of_first_reflections_only_is_right_or_not_trusted(simulate, orientation):
    """Its holes are then sharper than its atoms, so the reversed image is the one that looks like sparse matter."""
    scan = simulate(f"{HONEYCOMB} --semiangle 18 --step 0.4 {orientation}")
    result = scan.reconstruct()
    right = result.found["flip"] == scan.truth["flip"] and scan.turn_deg(result) < 2 and scan.likeness(result)[0] > 0.85
    assert right or not result.fit["trusted"]
    told = scan.reconstruct(*scan.orientation)
    assert scan.likeness(told)[0] > 0.85
    assert not told.codes & BLAMES_AN_INPUT


@pytest.mark.plain_build
def test_a_known_focal_spread_is_not_counted_as_depth(simulate):
    scan = simulate(f"{THIN} --focal-spread 2.5 --electrons 1e5")
    assert scan.reconstruct().found["depth_nm"] == pytest.approx(2.5 * np.sqrt(12), rel=0.2)
    told = scan.reconstruct("--focal-spread", 2.5).found
    assert told["depth_nm"] < 3
    assert told["focal_spread_nm"] == 2.5
    held = scan.reconstruct("--hold", "depth=8nm")
    assert held.found["depth_nm"] == 8
    assert not held.fit["sigma"].get("depth_nm")


@pytest.mark.plain_build
def test_the_strength_follows_the_dose_and_gives_true_radians(simulate, thin):
    bright = thin[0]
    result = bright.reconstruct("--method", "phase")
    dim = simulate(f"{THIN} --electrons 1000")
    assert dim.reconstruct("--method", "phase", "--strength", "auto").image["strength"] > 3 * result.image["strength"]
    correlation, height = bright.likeness(result)
    assert correlation > 0.97
    assert height == pytest.approx(1, abs=0.1)


@pytest.mark.plain_build
def test_a_pedestal_does_not_change_the_radians(simulate):
    plain, raised = (simulate(f"{THIN} --electrons 10000 --pedestal {counts}") for counts in (0, 30))
    with_it, without = (scan.likeness(scan.reconstruct("--method", "phase")) for scan in (raised, plain))
    assert with_it == pytest.approx(without, rel=0.03)


def test_given_optics_are_judged_against_the_scan(thin, tmp_path):
    scan, first = thin
    assert first.fit["trusted"]
    given = "--no-fit", "--calibration", first.folder / "calibration.json"
    again = scan.reconstruct(*given, "--method", "complex")
    assert again.fit["trusted"], again.codes
    for wrong in ({"aberrations": {"C10_nm": 11}}, {"rotation_deg": scan.truth["rotation_deg"] + 40}, {"flip": True}):
        (tmp_path / "wrong.json").write_text(json.dumps(first.found | wrong))
        result = scan.reconstruct("--no-fit", "--calibration", tmp_path / "wrong.json")
        assert "optics_contradicted" in result.codes, wrong
        assert not result.fit["trusted"]
    typed = scan.reconstruct(*given, "--rotation", scan.truth["rotation_deg"] + 40)
    assert "wrong_orientation" in typed.codes
    assert not typed.fit["trusted"]
