import json

import h5py
import hdf5plugin  # noqa: F401
import numpy as np
import pytest
import tifffile


@pytest.mark.threads
def test_another_program_reads_the_file(sideband, tmp_path):
    sideband("simulate", tmp_path / "a_master.h5", "--scan", "9x14", "--detector", "33x40", "--dtype", "uint32",
             "--electrons", 5000, "--flagged", 2, "--stuck", 1)  # fmt: skip
    with h5py.File(tmp_path / "a_master.h5") as file:
        frames = np.concatenate([part[:] for part in file["entry/data"].values()])
        flagged = file["entry/instrument/detector/detectorSpecific/pixel_mask"][:] != 0
    assert (frames.shape, frames.dtype, flagged.sum()) == ((9 * 14, 33, 40), np.uint32, 2)
    assert (frames[:, flagged] == 2**32 - 1).all()
    stuck = (frames == 30000).all(axis=0)
    assert stuck.sum() == 1
    assert frames[:, ~flagged & ~stuck].sum(axis=1).mean() == pytest.approx(5000, rel=0.02)


def test_the_truth_gives_bright_atoms_where_they_are(sideband, tmp_path):
    optics = {
        "voltage_kV": 200,
        "semiangle_mrad": 25,
        "scan_step_A": [0.4, 0.45],
        "rotation_deg": 250,
        "flip": True,
        "aberrations": {"C10_nm": 6, "C12_nm": 2, "phi12_deg": -50, "C21_nm": 150, "phi21_deg": 30},
        "depth_nm": 8,
        "tilt_mrad": [6, -4],
    }
    (tmp_path / "optics.json").write_text(json.dumps(optics))
    sideband("simulate", tmp_path / "a_master.h5", "--calibration", tmp_path / "optics.json", "--scan", "40x45",
             "--detector", 32, "--electrons", 1e5, "--phase", tmp_path / "true.tif")  # fmt: skip
    truth = json.loads((tmp_path / "a_truth.json").read_text())

    def reconstruct(calibration):
        (tmp_path / "optics.json").write_text(json.dumps(calibration))
        sideband("reconstruct", tmp_path / "a_master.h5", "--calibration", tmp_path / "optics.json", "--no-fit",
                 "--upsample", 1, "-o", tmp_path / "out", "--overwrite")  # fmt: skip
        return json.loads((tmp_path / "out/calibration.json").read_text())["fit"]["agreement"]

    agreement = reconstruct(truth)
    images = [tifffile.imread(tmp_path / name).ravel() for name in ("out/phase.tif", "true.tif")]
    assert np.corrcoef(*images)[0, 1] > 0.85
    assert reconstruct(truth | {"tilt_mrad": [-6, 4]}) < 0.95 * agreement
    assert reconstruct(truth | {"aberrations": optics["aberrations"] | {"phi21_deg": 210}}) < 0.9 * agreement


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("--preset", "huge"),
        ("--scan", "0x4"),
        ("--scan", "99999x2"),
        ("--detector", "4"),
        ("--electrons", "-1"),
        ("--electrons", "many"),
        ("--drift", "1,2"),
        ("--dtype", "float32"),
        ("--specimen", "gold"),
        ("--depth", "1e9"),
        ("--tile", "1"),
        ("--source", "-1"),
        ("--source", "8"),
        ("--focal-spread", "-1"),
        ("--sharing", "1.5"),
        ("--pedestal", "0.5"),
        ("--origin", "0,1e9"),
        ("--scan-drift", "1"),
        ("--jitter", "1e9"),
    ],
)
def test_an_absurd_option_is_named(sideband, tmp_path, option, value):
    assert option in sideband.refuses("simulate", tmp_path / "a_master.h5", option, value, status=2)
    assert not list(tmp_path.iterdir())


def test_a_probe_too_wide_to_simulate_is_refused(sideband, tmp_path):
    assert "aberrations" in sideband.refuses("simulate", tmp_path / "a_master.h5", "--hold", "C10=1mm", status=2)


def test_nothing_is_replaced_unasked(sideband, tmp_path):
    words = ["simulate", tmp_path / "a_master.h5", "--scan", "4x4"]
    sideband(*words)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert "--overwrite" in sideband.refuses(*words, "--seed", 1, status=None)
    assert "a_truth.json" in sideband.refuses(
        *words, "--overwrite", "--calibration", tmp_path / "a_truth.json", "--kv", 80, status=None
    )
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir()}
