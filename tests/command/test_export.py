"""An export suits the array that the other program's own reader gives: it equals the export of a fit to that array."""

import json

import numpy as np
import pytest
import scan_files as make

MICROSCOPE = {"voltage_kV": 300, "semiangle_mrad": 30, "scan_step_A": 0.4}
LENS = {"C10_nm": -5, "C12_nm": 2, "phi12_deg": 25, "C21_nm": 80, "phi21_deg": -50}


def exported(sideband, path, program, *words):
    out = path.with_suffix(".out")
    known = ["--kv", 300, "--semiangle", 30, "--step", 0.4, "--no-tilt", "--order", 2, "--device", "cpu"]
    sideband("reconstruct", path, *known, "-o", out, *words)
    return json.loads(sideband("export", out, "--for", program).stdout)


def essence(given):
    """The mirror, the rotation as a unit vector, and the lens terms as vectors."""
    if "preprocess" in given:
        mirror, turn_deg = given["preprocess"]["force_com_transpose"], given["preprocess"]["force_com_rotation"]
        lens = given["SingleslicePtychography"]["polar_parameters"]
    else:
        mirror, turn_deg = given["swap_detector_axes"], given["from_dataset4d"]["rotation_angle"]
        lens = given["from_dataset4d"]["aberration_coefs"]
    terms = [lens["defocus"], lens["C12"] * np.exp(2j * lens["phi12"]), lens["C21"] * np.exp(1j * lens["phi21"])]
    return [mirror, np.exp(1j * np.radians(turn_deg)), *terms]


@pytest.mark.parametrize("flip", [False, True])
def test_the_readers_reversals_are_allowed_for(sideband, read, tmp_path, flip):
    optics, master, merlin = tmp_path / "optics.json", tmp_path / "s_master.h5", tmp_path / "m.mib"
    optics.write_text(json.dumps(MICROSCOPE | {"rotation_deg": 20, "flip": flip, "aberrations": LENS}))
    sideband.simulate(master, "--scan", "48x56", "--calibration", optics)
    counts = read.values(master)
    merlin.write_bytes(make.mib(make.frames_of(counts)))
    for path, program, as_read in ((master, "py4dstem", counts[::-1]), (merlin, "quantem", counts[:, :, ::-1])):
        np.save(array := tmp_path / f"{program}.npy", as_read)
        ours, needed = exported(sideband, path, program, "--scan", "48x56"), exported(sideband, array, program)
        assert essence(ours) == pytest.approx(essence(needed), rel=0.05)
        assert program in ours["versions"].lower() and "revers" in ours["array"] and "revers" not in needed["array"]
        stored = sideband("export", path.with_suffix(".out"), "--for", program, "--as-stored").stdout
        assert essence(json.loads(stored))[0] == flip != essence(ours)[0]
