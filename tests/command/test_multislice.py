"""Multislice, on simulated scans of which it is told only what the file records."""

import json
import os
import pty
import signal

import h5py
import numpy as np
import pytest
import tifffile

# Enough for the tests that need no good image.
BRIEF = ("--thickness", 3, "--slices", 2, "--modes", 2, "--passes", 2, "--upsample", 1)


class Scan:
    def __init__(self, sideband, folder, options):
        self.sideband, self.folder, self.master = sideband, folder, folder / "scan_master.h5"
        sideband.simulate(self.master, "--phase", folder / "true.tif", "--detector", "40x44", *options.split())
        self.truth = json.loads((folder / "scan_truth.json").read_text())
        self.true_phase = tifffile.imread(folder / "true.tif")

    def words(self, out, *words):
        device = () if "--device" in words else ("--device", "cpu")
        return ("reconstruct", self.master, "--method", "multislice", "-o", out, *device, *words)

    def run(self, out, *words):
        self.sideband(*self.words(out, *words), timeout=600)
        with h5py.File(out / "result.h5") as file:
            return json.loads(file["record"][()])

    def likeness(self, out, region=np.s_[:, :]):
        """The correlation with the true phase, and the share of its height, away from the edges."""
        got, true = tifffile.imread(out / "phase.tif")[3:-3, 3:-3], self.true_phase[region][3:-3, 3:-3]
        correlation = np.corrcoef(got.ravel(), true.ravel())[0, 1]
        return correlation, correlation * got.std() / true.std()


@pytest.fixture(scope="module")
def thin(sideband, tmp_path_factory):
    options = "--scan 35x42 --specimen amorphous --peak 0.5 --electrons 1e5 --rotation 230 --flip --step 0.35,0.4"
    return Scan(sideband, tmp_path_factory.mktemp("thin"), options)


def codes(record):
    return [warning["code"] for warning in record["warnings"]]


def slices_of(out):
    return tifffile.imread(out / "phase_slices.tif")


@pytest.mark.plain_build
def test_a_thick_oxide_comes_out_in_true_radians(sideband, tmp_path):
    options = "--scan 32x34 --specimen oxide --depth 10 --kv 200 --semiangle 21 --step 0.3 --source 0.4 --tile 13"
    scan, out = Scan(sideband, tmp_path, options + " --rotation 130 --hold C10=8nm --electrons 5e4"), tmp_path / "out"
    sideband("reconstruct", scan.master, "-o", tmp_path / "direct", "--device", "cpu")
    assert "strong_scattering" in codes(json.loads((tmp_path / "direct/calibration.json").read_text()))

    record = scan.run(out, "--upsample", 1)
    correlation, height = scan.likeness(out)
    assert correlation > 0.9
    assert 0.7 < height < 1.2
    assert record["fit"]["trusted"]
    assert "strong_scattering" not in codes(record)
    assert record["fit"]["sigma"] == {}
    assert abs(record["rotation_deg"] - 130) < 2
    assert abs(record["depth_nm"] - 10) < 1.5
    assert abs(record["aberrations"]["C10_nm"] - 8) < 1
    with tifffile.TiffFile(out / "phase_slices.tif") as stack:
        assert stack.imagej_metadata["slices"] == record["multislice"]["slices"]
        assert stack.imagej_metadata["spacing"] * len(stack.pages) == pytest.approx(record["depth_nm"])
    np.testing.assert_allclose(slices_of(out).sum(0), tifffile.imread(out / "phase.tif"), atol=1e-4)
    report = (out / "report.html").read_text()
    assert all(title in report for title in ("Depth section", "Course of the error", "Probe mode 1", "Positions"))

    turned = scan.run(tmp_path / "turned", "--rotation", 310, "--flip=false", "--thickness", 10, "--passes", 3)
    assert not turned["fit"]["trusted"]
    assert {"branch_contradicted", "contrast_contradicted", "multislice_stuck"} & set(codes(turned))


@pytest.mark.plain_build
def test_jitter_flyback_descan_and_bad_pixels_are_taken_out(sideband, tmp_path):
    options = "--scan 40x40 --specimen amorphous --peak 0.6 --electrons 1e5 --step 0.3 --row-jitter 0.08 --detector 64"
    scan = Scan(sideband, tmp_path, options + " --flyback-lag 0.4 --drift 2,0,0,-2 --stuck 3 --sharing 0.1")
    record = scan.run(tmp_path / "out", "--upsample", 1)
    assert record["fit"]["trusted"]
    assert scan.likeness(tmp_path / "out")[0] > 0.93
    across = tifffile.imread(tmp_path / "out/position_shifts.tif")[1]
    assert abs(across[:, 0].mean()) == pytest.approx(0.4, abs=0.12)
    assert 0.04 < across[:, 10:].mean(1).std() < 0.12


def test_the_result_does_not_depend_on_threads_or_memory(thin, tmp_path):
    record = thin.run(tmp_path / "one", *BRIEF, "--threads", 1, "--region", "2:33,1:38")
    thin.run(tmp_path / "three", *BRIEF, "--threads", 3, "--region", "2:33,1:38", "--memory", "64M")
    np.testing.assert_array_equal(slices_of(tmp_path / "one"), slices_of(tmp_path / "three"))
    assert thin.likeness(tmp_path / "one", np.s_[2:33, 1:38])[0] > 0.85
    chosen = record["multislice"]
    assert [chosen[key] for key in ("thickness_nm", "slices", "modes", "passes")] == [pytest.approx(3), 2, 2, 2]
    assert tifffile.imread(tmp_path / "one/probe_modes.tif").sum() == pytest.approx(1, abs=1e-3)


def interrupt(sideband, words, progress):
    """Only a terminal is shown the progress. Returns all that was shown."""
    ours, theirs = pty.openpty()
    with sideband.start(*words, stderr=theirs) as process, open(ours, "rb", buffering=0) as terminal:
        os.close(theirs)
        shown = b""
        while progress not in shown:
            shown += terminal.read(4096)
        process.send_signal(signal.SIGINT)
        while b"goes on from" not in shown:
            shown += terminal.read(4096)
    assert process.returncode != 0
    return shown


@pytest.mark.plain_build
def test_the_same_command_goes_on_after_ctrl_c(sideband, thin, tmp_path):
    words, checkpoint = (*BRIEF, "--passes", 12), tmp_path / "out.checkpoint"
    assert b"multislice   [" not in interrupt(sideband, thin.words(tmp_path / "out", *words), b"searching    [###")
    assert checkpoint.exists()
    interrupt(sideband, thin.words(tmp_path / "out", *words), b"multislice   [##")
    assert not (tmp_path / "out").exists()
    kept = checkpoint.read_bytes()

    checkpoint.write_bytes(kept[:-100] + bytes([kept[-100] ^ 1]) + kept[-99:])
    assert "damaged" in sideband.refuses(*thin.words(tmp_path / "out", *words))
    checkpoint.write_bytes(kept)
    assert not thin.run(tmp_path / "other", *BRIEF, "--checkpoint", checkpoint)["multislice"]["resumed"]

    assert thin.run(tmp_path / "out", *words, "--threads", 1)["multislice"]["resumed"]
    assert not checkpoint.exists()
    thin.run(tmp_path / "whole", *words)
    np.testing.assert_array_equal(slices_of(tmp_path / "out"), slices_of(tmp_path / "whole"))


def test_a_file_that_is_no_checkpoint_is_left_alone(sideband, thin, tmp_path):
    (tmp_path / "out.checkpoint").write_text("notes")
    assert "not a checkpoint" in sideband.refuses(*thin.words(tmp_path / "out", *BRIEF))
    assert (tmp_path / "out.checkpoint").read_text() == "notes"


@pytest.mark.plain_build
def test_a_stuck_run_is_not_trusted(thin, tmp_path):
    wrong = thin.truth | {"rotation_deg": 140}
    (tmp_path / "wrong.json").write_text(json.dumps(wrong))
    record = thin.run(tmp_path / "out", *BRIEF, "--calibration", tmp_path / "wrong.json", "--no-fit")
    assert not record["fit"]["trusted"]
    assert "multislice_stuck" in codes(record)


@pytest.mark.plain_build
def test_vacuum_is_not_trusted(sideband, tmp_path):
    record = Scan(sideband, tmp_path, "--scan 24x24 --specimen vacuum").run(tmp_path / "out", "--passes", 1)
    assert not record["fit"]["trusted"]
    assert "no_signal" in codes(record)


@pytest.mark.parametrize(
    ("words", "cause"),
    [(("--grid", 50), "--grid"), (("--region", "0:6,0:30"), "8 x 8"), (("--slices", 0), "--slices")],
)
def test_impossible_requests_name_their_cause(sideband, thin, tmp_path, words, cause):
    assert cause in sideband.refuses(*thin.words(tmp_path / "out", *words), status=2)


def test_ptyrad_refuses_patterns_that_are_not_square(sideband, thin, tmp_path):
    sideband("reconstruct", thin.master, "-o", tmp_path / "out", "--device", "cpu")
    assert "square" in sideband.refuses("export", tmp_path / "out", "--for", "ptyrad")


def test_ptyrads_parameters_describe_the_scan(sideband, tmp_path):
    """PtyRAD transposes the patterns, and then takes each position, as a row, through a stretch and a turn."""
    scan = Scan(sideband, tmp_path, "--scan 35x42 --detector 44x44 --rotation 230 --flip --step 0.35,0.4")
    record = scan.run(tmp_path / "out", *BRIEF)
    start = json.loads(sideband("export", tmp_path / "out", "--for", "ptyrad").stdout)["init_params"]
    assert [start[key] for key in ("pos_N_scan_slow", "pos_N_scan_fast", "obj_Nlayer")] == [35, 42, 2]
    assert (start["meas_flipT"], start["meas_params"]["path"]) == ([0, 0, 1], "scan.npy")
    assert start["probe_aberrations"]["C10"] == pytest.approx(10 * record["aberrations"]["C10_nm"] - 7.5)
    _, asymmetry, turn_deg, _ = start["pos_scan_affine"]
    steps = start["pos_scan_step_size"] * np.array([1 + asymmetry / 2, 1 - asymmetry / 2])
    np.testing.assert_allclose(steps, [0.35, 0.4])
    assert turn_deg == pytest.approx(130, abs=2)


@pytest.mark.plain_build
def test_a_large_detector_with_a_cut_out_gap_and_a_beam_stop_is_binned(sideband, tmp_path):
    scan = Scan(sideband, tmp_path, "--scan 32x32 --detector 112 --specimen amorphous --peak 0.5 --electrons 1e5")
    sideband("convert", scan.master, tmp_path / "scan.npy")
    counts = np.load(tmp_path / "scan.npy")
    counts[:, :, 40:48, :52] = 0
    scan.master = tmp_path / "scan.npy"
    np.save(scan.master, np.delete(counts, np.s_[60:63], axis=3))
    step = scan.truth["scan_step_A"][0]
    optics = ("--kv", scan.truth["voltage_kV"], "--semiangle", scan.truth["semiangle_mrad"], "--step", step)
    record = scan.run(tmp_path / "out", *optics, "--upsample", 1, "--detector-bin", 2)
    assert record["fit"]["trusted"]
    assert scan.likeness(tmp_path / "out")[0] > 0.9
