"""`sideband series`, against simulated scans whose places, shears, foci and faults are known."""

import json
import subprocess
import sys

import numpy as np
import pytest
import tifffile

STEP_A = 0.4
OPTICS = ("--kv", 200, "--semiangle", 25, "--step", STEP_A)
MOVE_A = np.array([0.7, -0.5])
PEAK_KB = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], capture_output=True, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def pair(values):
    return ",".join(f"{value:.4f}" for value in values)


class Microscope:
    """Records scans of one place into a folder, and runs the series on them."""

    def __init__(self, program, folder):
        self.program, self.folder, self.scans = program, folder, folder / "scans"
        self.scans.mkdir()

    def record(
        self, number, origin_A, drift_A, *words, scan="48x56", focus_nm=-6, electrons=1500, specimen="particles"
    ):
        path = self.scans / f"scan{number}_master.h5"
        settings = {
            "scan": scan,
            "detector": "28x28",
            "specimen": specimen,
            "peak": 0.3,
            "electrons": electrons,
            "noise-seed": number + 1,
        }
        settings |= {"origin": pair(origin_A), "scan-drift": pair(drift_A), "rotation": 25}
        settings["hold"] = f"C10={focus_nm}nm,C12=1.5nm,phi12=20"
        self.program.simulate(
            path, *OPTICS, "--overwrite", *(f"--{key}={value}" for key, value in settings.items()), *words
        )
        return path

    def drifting(self, count, move_A=MOVE_A, **settings):
        return [self.record(i, i * move_A, move_A, **settings) for i in range(count)]

    def counts(self, path):
        self.program("convert", path, self.folder / "counts.npy", "--overwrite")
        return np.load(self.folder / "counts.npy")

    def still_image(self, **settings):
        """The phase of a bright scan that does not drift."""
        path = self.record(99, (0, 0), (0, 0), **settings | {"electrons": 1e5})
        self.program("reconstruct", path, *OPTICS, "-o", self.folder / "still", "--device", "cpu")
        for file in self.scans.glob("scan99*"):
            file.unlink()
        return tifffile.imread(self.folder / "still/phase.tif")

    def series(self, *words):
        self.out = self.folder / "out"
        self.program("series", "--device", "cpu", *words, *OPTICS, "-o", self.out, "--overwrite")
        self.calibration = json.loads((self.out / "calibration.json").read_text())
        self.trusted, self.codes = self.calibration["fit"]["trusted"], {w["code"] for w in self.calibration["warnings"]}
        self.phase = tifffile.imread(self.out / "phase.tif")
        found = json.loads((self.out / "series.json").read_text())
        self.states = [scan["state"] for scan in found["scans"]]
        return found


@pytest.fixture
def microscope(sideband, tmp_path):
    return Microscope(sideband, tmp_path)


def likeness(image, other):
    return np.corrcoef(image[10:-10, 10:-10].ravel(), other[10:-10, 10:-10].ravel())[0, 1]


def path_of(count, move_A=MOVE_A):
    return np.arange(count)[:, None] * move_A


@pytest.mark.threads
def test_a_folder_is_aligned_unsheared_and_summed(microscope):
    still = microscope.still_image(scan="47x54")
    microscope.drifting(4, scan="47x54")
    found = microscope.series(microscope.scans)
    assert microscope.trusted
    errors_A = np.abs(found["shifts_A"] - path_of(4))
    assert errors_A.max() < 0.04
    assert (errors_A <= 4 * np.array(found["shift_sigmas_A"]) + 0.01).all()
    np.testing.assert_allclose(found["drifts_A"], [MOVE_A] * 4, atol=0.08)
    assert found["closure_A"] < 0.05
    assert found["dose_e_per_A2"] == pytest.approx(4 * 1500 / STEP_A**2, rel=0.1)
    stack = tifffile.imread(microscope.out / "phase_series.tif")
    assert stack.shape == (4, *still.shape)
    assert likeness(microscope.phase, still) > max(0.97, *(likeness(scan, still) for scan in stack))
    assert likeness(microscope.phase[6:-6, 6:-6], stack.mean(0)[6:-6, 6:-6]) > 0.999

    sheared = likeness(microscope.phase, still)
    assert np.abs(microscope.series(microscope.scans, "--pause", 1000)["drifts_A"]).max() < 0.08
    assert likeness(microscope.phase, still) < sheared - 0.02


@pytest.mark.plain_build
def test_scans_too_faint_alone_are_fitted_together(microscope):
    move_A = np.array([0.2, 0.3])
    paths = microscope.drifting(12, move_A, electrons=100, specimen="crystal")
    microscope.program("reconstruct", paths[0], *OPTICS, "-o", microscope.folder / "one", "--device", "cpu")
    assert not json.loads((microscope.folder / "one/calibration.json").read_text())["fit"]["trusted"]
    found = microscope.series(microscope.scans)
    assert microscope.trusted
    assert microscope.calibration["rotation_deg"] == pytest.approx(25, abs=2)
    assert microscope.calibration["aberrations"]["C10_nm"] == pytest.approx(-6, abs=0.4)
    np.testing.assert_allclose(found["shifts_A"], path_of(12, move_A), atol=0.2)


@pytest.mark.plain_build
def test_each_scan_has_its_own_focus_and_a_jolt_is_no_shear(microscope):
    foci_nm, places_A = [-9, -6, -3, 2, 5], path_of(5, MOVE_A / 3) + np.outer([0, 0, 0, 1, 1], [-2.5, 1.5])
    paths = [microscope.record(i, places_A[i], MOVE_A / 3, focus_nm=focus_nm) for i, focus_nm in enumerate(foci_nm)]
    found = microscope.series(*paths)
    assert microscope.trusted
    assert microscope.states == ["used"] * 5
    np.testing.assert_allclose([scan["C10_nm"] for scan in found["scans"]], foci_nm, atol=0.3)
    assert microscope.calibration["aberrations"]["C10_nm"] == pytest.approx(-9, abs=0.3)
    np.testing.assert_allclose(found["shifts_A"], places_A, atol=0.08)
    np.testing.assert_allclose(found["drifts_A"], [MOVE_A / 3] * 5, atol=0.15)


def recorded_turned(counts, quarter_turns, drift_A, rng):
    """A scan of a periodic specimen, turned and drifting, by exact Fourier interpolation of one that is neither."""
    side = len(counts)
    own = np.rot90(counts, quarter_turns)
    down, across = drift_A / STEP_A
    for _ in range(quarter_turns % 4):
        down, across = -across, down
    time, cycles = (np.arange(side) - (side - 1) / 2) / side, np.fft.fftfreq(side)
    rows = np.exp(2j * np.pi * np.outer(np.arange(side) + down * time, cycles)) / side
    spectra = np.tensordot(rows, np.fft.fft2(own, axes=(0, 1)), 1)
    spectra *= np.exp(2j * np.pi * np.outer(across * time, cycles))[..., None, None]
    return rng.poisson(np.fft.ifft(spectra, axis=1).real.clip(0) / 100).astype(np.uint16)


@pytest.mark.parametrize("focus_nm", [-6, 0])
@pytest.mark.plain_build
def test_turned_scans_show_the_drift_that_the_path_does_not(microscope, focus_nm):
    counts = microscope.counts(
        microscope.record(0, (0, 0), (0, 0), "--tile", 48, scan="48x48", electrons=2e5, focus_nm=focus_nm)
    )
    rng = np.random.default_rng(1)
    np.save(microscope.folder / "turned.npy", [recorded_turned(counts, turns, MOVE_A, rng) for turns in (0, 1, 0, 3)])
    found = microscope.series(microscope.folder / "turned.npy")
    assert [scan["turn_deg"] for scan in found["scans"]] == [0, 90, 0, -90]
    assert microscope.trusted
    assert found["drift_from"] == "turned scans"
    np.testing.assert_allclose(found["shifts_A"], 0, atol=0.05)
    assert (np.abs(found["drifts_A"] - MOVE_A) < 4 * np.array(found["drift_sigmas_A"])).all()
    np.testing.assert_allclose(np.mean(found["drifts_A"], 0), MOVE_A, atol=0.07)


@pytest.mark.plain_build
def test_spoilt_and_damaged_scans_are_shown_and_left_out(microscope):
    move_A, still = MOVE_A / 4, microscope.still_image()
    paths = microscope.drifting(9, move_A)
    microscope.record(0, (0, 0), move_A, specimen="vacuum")
    paths[3].write_bytes(paths[3].read_bytes()[:1000])
    for number, peak_rad in ((7, 0.12), (8, 0.09)):
        microscope.record(number, number * move_A, move_A, "--peak", peak_rad)
    found = microscope.series(*paths)
    assert microscope.states == ["unmatched", "used", "used", "unreadable", *["used"] * 3, "damaged", "damaged"]
    assert microscope.trusted
    assert "scans_left_out" in microscope.codes
    assert found["shifts_A"][0] == found["shifts_A"][3] == [None, None]
    placed = [1, 2, 4, 5, 6, 7, 8]
    shifts_A, sigmas_A = (np.array(found[key], float)[placed] for key in ("shifts_A", "shift_sigmas_A"))
    errors_A = np.abs(shifts_A - (path_of(9, move_A)[placed] - move_A))
    assert errors_A[:5].max() < 0.08
    assert (errors_A[1:] <= 4 * sigmas_A[1:]).all(), "faded scans are placed less well, and must say so"
    signals, sigmas = (np.array([found["scans"][i][key] for i in placed]) for key in ("signal", "signal_sigma"))
    assert sigmas.max() < 0.1, "short enough to tell a faded scan from a whole one"
    assert (np.abs(signals - ([1] * 5 + [0.4, 0.3])) < 4 * sigmas).all()
    assert tifffile.imread(microscope.out / "phase_series.tif").shape == (9, *still.shape)
    report = (microscope.out / "report.html").read_text()
    assert report.count('<figure class="out">') == 3
    assert all(title in report for title in ("Drift path", "Signal against dose", "sideband series "))
    microscope.series(*paths[4:], "--keep-all")
    assert microscope.states == ["used"] * 5


@pytest.mark.plain_build
def test_a_series_says_when_not_to_believe_it(microscope):
    microscope.series(*microscope.drifting(3, specimen="vacuum"))
    assert not microscope.trusted
    assert "no_signal" in microscope.codes
    microscope.series(*[microscope.record(i, (0, 0), (0, 0), "--seed", i + 5, specimen="amorphous") for i in range(3)])
    assert not microscope.trusted
    assert "not_aligned" in microscope.codes


@pytest.mark.plain_build
def test_names_sort_as_numbers_even_from_a_shell(microscope):
    paths = [microscope.record(number, i * MOVE_A, MOVE_A) for i, number in enumerate((2, 9, 10))]
    for words in ([microscope.scans], sorted(microscope.scans.glob("*.h5"))):
        found = microscope.series(*words)
        np.testing.assert_allclose(found["shifts_A"], path_of(3), atol=0.05)
    microscope.program("reconstruct", microscope.scans, *OPTICS, "-o", microscope.folder / "batch", "--device", "cpu")
    rows = (microscope.folder / "batch/summary.csv").read_text().splitlines()[1:]
    assert [row.split(",")[0].strip('"') for row in rows] == [path.name for path in paths]


def test_mistakes_are_named_and_an_older_series_is_replaced_whole(microscope):
    program, paths, out = microscope.program, microscope.drifting(2), ("-o", microscope.folder / "out")
    assert "needs two scans" in program.refuses("series", paths[0], *OPTICS, *out)
    assert "missing.h5" in program.refuses("series", *paths, "missing.h5", *OPTICS, *out)
    assert "complex" in program.refuses("series", *paths, *OPTICS, *out, "--method", "complex", status=2)
    other = microscope.record(5, (0, 0), (0, 0), scan="32x32")
    assert "alike" in program.refuses("series", *paths, other, *OPTICS, *out, status=2)
    microscope.series(*paths, "--method", "phase")
    program("reconstruct", paths[0], *OPTICS, *out, "--overwrite", "--device", "cpu")
    assert not [path for path in microscope.out.iterdir() if "series" in path.name]


@pytest.mark.plain_build
def test_memory_does_not_grow_with_the_number_of_scans(microscope):
    counts = microscope.counts(microscope.record(0, (0, 0), (0, 0), electrons=1e5))
    peaks_kB, rng = [], np.random.default_rng(0)
    for count in (6, 24):
        np.save(microscope.folder / "many.npy", [rng.poisson(counts / 100).astype(np.uint8) for _ in range(count)])
        words = (
            "series",
            microscope.folder / "many.npy",
            *OPTICS,
            "-o",
            microscope.folder / f"{count}",
            "--device",
            "cpu",
        )
        words = [sys.executable, "-c", PEAK_KB, *microscope.program.words(*words)]
        peaks_kB.append(int(subprocess.run(words, capture_output=True, check=True).stdout))
    assert peaks_kB[1] < peaks_kB[0] + 3000, "each scan holds 2 MB"
