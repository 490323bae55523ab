"""The fit, on simulated scans whose optics it is not told."""

import json

import numpy as np
import pytest
import tifffile

from optics import is_right, probe_error


class Scan:
    def __init__(self, sideband, folder, options=""):
        self.sideband, self.folder, self.out = sideband, folder, folder / "out"
        self.master = folder / "scan_master.h5"
        sideband.simulate(self.master, "--scan", "48x56", "--phase", folder / "true.tif", *options.split())
        self.truth = json.loads((folder / "scan_truth.json").read_text())

    def fit(self, *words):
        self.sideband("reconstruct", self.master, "-o", self.out, "--overwrite", "--device", "cpu", *words)
        return json.loads((self.out / "calibration.json").read_text())

    def phase(self):
        return tifffile.imread(self.out / "phase.tif")


@pytest.fixture(scope="module")
def plain(sideband, tmp_path_factory):
    return Scan(sideband, tmp_path_factory.mktemp("plain"), "--specimen particles --rotation 230")


def codes(calibration):
    return [warning["code"] for warning in calibration["warnings"]]


@pytest.mark.parametrize(
    "options",
    [
        "--hold C10=0,C12=0 --rotation 100 --electrons 50000",
        "--specimen amorphous --flip --rotation 290 --hold C10=16nm --scan 53x47 --step 0.35,0.42",
        "--specimen particles --hold C10=-1nm,C12=9nm,phi12=-30",
        "--electrons 1000 --scan 72x72 --peak 0.5",
    ],
)
def test_a_blind_fit_finds_the_optics_and_the_atoms(sideband, tmp_path, options):
    scan = Scan(sideband, tmp_path, options)
    fit = scan.fit("--upsample", 1)
    assert is_right(fit, scan.truth, 0.12)
    assert (fit["fit"]["trusted"], fit["fit"]["order"], fit["depth_nm"]) == (True, 1, 0)
    assert np.corrcoef(scan.phase().ravel(), tifffile.imread(tmp_path / "true.tif").ravel())[0, 1] > 0.7


@pytest.mark.plain_build
def test_depth_and_tilt_are_found_unless_forbidden(sideband, tmp_path):
    scan = Scan(sideband, tmp_path, "--depth 10 --tilt 4,-3 --specimen particles --electrons 50000")
    fit = scan.fit()
    assert is_right(fit, scan.truth, 0.12)
    assert fit["depth_nm"] == pytest.approx(10, rel=0.15)
    assert fit["tilt_mrad"] == pytest.approx([4, -3], abs=0.6)
    assert 0 < fit["fit"]["sigma"]["depth_nm"] < 1
    thin = scan.fit("--no-tilt")
    assert (thin["depth_nm"], thin["tilt_mrad"]) == (0, [0, 0])
    assert thin["fit"]["agreement"] < fit["fit"]["agreement"]


def test_higher_orders_are_freed_limited_and_held(sideband, tmp_path):
    scan = Scan(sideband, tmp_path, "--specimen amorphous --rotation 200 --hold C21=90nm,phi21=40,C30=6um")
    fit = scan.fit()
    assert is_right(fit, scan.truth, 0.1)
    assert fit["fit"]["order"] == 3
    assert scan.fit("--order", 2)["aberrations"].get("C30_nm", 0) == 0
    held = scan.fit("--hold", "C30=0.006mm")
    assert is_right(held, scan.truth, 0.1)
    assert (held["aberrations"]["C30_nm"], held["fit"]["order"], held["fit"]["trusted"]) == (6000, 2, True)
    assert "C30_nm" not in held["fit"]["sigma"]


@pytest.mark.threads
def test_the_fit_and_image_do_not_depend_on_the_threads(plain):
    one, image = plain.fit("--threads", 1), plain.phase()
    assert plain.fit("--threads", 5) == one
    np.testing.assert_array_equal(plain.phase(), image)


@pytest.mark.threads
def test_threads_that_take_whole_shares_of_a_large_disk_show_the_atoms(sideband, tmp_path):
    scan = Scan(sideband, tmp_path, "--scan 128 --detector 96 --tile 16 --dtype uint8")
    assert is_right(scan.fit("--threads", 3, "--upsample", 1, "--order", 1), scan.truth, 0.1)
    assert np.corrcoef(scan.phase().ravel(), tifffile.imread(tmp_path / "true.tif").ravel())[0, 1] > 0.8


@pytest.mark.parametrize("method", ["ssb", "complex"])
@pytest.mark.plain_build
def test_the_saved_calibration_gives_the_same_image(plain, tmp_path, method):
    fit, image = plain.fit("--method", method), plain.phase()
    (tmp_path / "saved.json").write_text(json.dumps(fit))
    again = plain.fit("--method", method, "--calibration", tmp_path / "saved.json", "--no-fit")
    np.testing.assert_array_equal(plain.phase(), image)
    assert again["fit"]["agreement"] == fit["fit"]["agreement"]
    assert (again["fit"]["trusted"], codes(again)) == (True, [])


@pytest.mark.plain_build
def test_an_earlier_calibration_is_a_start_only_while_it_fits(plain, tmp_path):
    blind = plain.fit()
    stale = blind | {"rotation_deg": 140, "flip": True, "aberrations": {"C10_nm": 60}}
    for start, used in [(blind, "calibration"), (stale, "search")]:
        (tmp_path / "start.json").write_text(json.dumps(start))
        fit = plain.fit("--calibration", tmp_path / "start.json")
        assert (fit["fit"]["start"], fit["fit"]["trusted"]) == (used, True)
        assert probe_error(fit, blind) < blind["fit"]["probe_sigma_rad"]


def test_a_given_orientation_is_kept_and_checked(plain):
    fit = plain.fit("--rotation", 230, "--flip=false")
    assert (fit["rotation_deg"], fit["fit"]["trusted"]) == (230, True)
    assert is_right(fit, plain.truth, 0.1)
    for words, code in [(["--rotation", 50], "branch_contradicted"), (["--flip"], "wrong_orientation")]:
        fit = plain.fit(*words)
        assert code in codes(fit)
        assert not fit["fit"]["trusted"]


def test_a_region_is_fitted_by_itself(plain):
    assert is_right(plain.fit("--region", "4:45,10:54", "--upsample", 2), plain.truth, 0.12)
    assert plain.phase().shape == (82, 88)


@pytest.mark.parametrize("factor", [0.1, 0.5, 2, 10])
def test_a_wrong_step_is_not_trusted(plain, factor):
    fit = plain.fit("--step", 0.4 * factor)
    assert not fit["fit"]["trusted"]
    if factor == 0.1:
        assert "tiny_step" in codes(fit)
    else:
        (message,) = (warning["message"] for warning in fit["warnings"] if warning["code"] == "wrong_step")
        assert float(message.split("about ")[1].split()[0]) == pytest.approx(0.4, rel=0.15)


@pytest.mark.parametrize("options", ["--specimen vacuum", "--electrons 3", "--specimen vacuum --drift 2,1,-1,2"])
@pytest.mark.plain_build
def test_noise_is_not_trusted(sideband, tmp_path, options):
    fit = Scan(sideband, tmp_path, options).fit()
    assert "no_signal" in codes(fit)
    assert not fit["fit"]["trusted"]


def test_a_scan_at_the_edge_of_the_noise_is_fitted_on_more_frequencies(sideband, tmp_path):
    scan = Scan(sideband, tmp_path, "--scan 144 --detector 72 --specimen amorphous --electrons 200 --hold C10=-5nm")
    found = scan.fit("--upsample", 1)
    fit = found["fit"]
    assert fit["signal_sigmas"] < 25
    assert fit["frequencies"] > 4096
    assert fit["trusted"]
    assert probe_error(found, scan.truth) < 3 * fit["probe_sigma_rad"]


@pytest.mark.parametrize("step_A", [1, 1.15])
def test_reflections_that_fold_back_do_not_mislead_the_fit(sideband, tmp_path, step_A):
    """The strongest ones lie beyond the scan's Nyquist frequency: just, and by far."""
    options = "--scan 51x64 --specimen crystal --seed 10 --kv 200 --semiangle 20 --rotation 297 --flip --hold C10=29nm"
    scan = Scan(sideband, tmp_path, f"{options} --step {step_A}")
    for words in ([], ["--rotation", 297, "--flip"]):
        fit = scan.fit("--upsample", 2, *words)
        assert fit["fit"]["trusted"]
        assert is_right(fit, scan.truth)


def test_a_coarse_scan_is_called_undersampled(sideband, tmp_path):
    assert "undersampled" in codes(Scan(sideband, tmp_path, "--step 0.8 --specimen amorphous").fit())


def test_a_scan_too_small_to_fit_is_refused(plain):
    assert "--no-fit" in plain.sideband.refuses(
        "reconstruct", plain.master, "--region", "0:3,0:3", "-o", plain.folder / "x"
    )


@pytest.mark.plain_build
def test_a_bright_wide_disk_is_fitted_on_a_share_of_its_pixels(sideband, tmp_path):
    options = "--detector 96x96 --depth 10 --tilt 4,-3 --specimen particles --electrons "
    (tmp_path / "faint").mkdir()
    faint = Scan(sideband, tmp_path / "faint", options + "40000").fit("--upsample", 1)
    scan = Scan(sideband, tmp_path, options + "4000000")
    fit = scan.fit("--upsample", 1, "--threads", 1)
    noise_rad = faint["fit"]["probe_noise_sigma_rad"]
    assert fit["fit"]["trusted"]
    assert probe_error(fit, faint) < 3 * noise_rad
    # A hundred times the dose would divide the noise by 10, and a quarter of the pixels doubles it.
    assert noise_rad / fit["fit"]["probe_noise_sigma_rad"] == pytest.approx(5, rel=0.25)
    assert scan.fit("--upsample", 1, "--threads", 2)["aberrations"] == fit["aberrations"]
    assert "wrong_step" in codes(scan.fit("--upsample", 1, "--step", 0.8))
