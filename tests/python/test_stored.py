"""What earlier releases saved opens whole. h5py and json say what the files hold."""

import json
import math
from pathlib import Path

import h5py
import numpy as np
import pytest
import sideband

RELEASES = sorted(path.parent for path in Path(__file__).parents[1].glob("stored/*/result.h5"))
each_release = pytest.mark.parametrize("folder", RELEASES, ids=lambda folder: folder.name)


def contents(path):
    """The record without its format's number, the images, and their pixel sizes."""
    with h5py.File(path) as file:
        record = json.loads(file["record"][()])
        images = {name: item[:] for name, item in file.items() if name != "record"}
        return record | {"format": None}, images, {name: list(file[name].attrs.get("pixel_A", [])) for name in images}


def test_the_first_release_is_kept():
    assert RELEASES[0].name == "0.1.0"


@each_release
def test_a_result_opens_and_saves_again_whole(folder, tmp_path):
    record, images, pixels_A = stored = contents(folder / "result.h5")
    result = sideband.load(folder)
    assert result.record | {"format": None} == record
    assert (result.trusted, result.warnings) == (record["fit"]["trusted"], record["warnings"])
    assert list(result.pixel_A) == pixels_A["phase"]
    np.testing.assert_equal(result.images, images)
    # Values are shown to the second digit of their error bar.
    digits = 1 - math.floor(math.log10(record["fit"]["sigma"]["C10_nm"]))
    assert all(f"{record['aberrations']['C10_nm']:.{digits}f} ±" in text for text in (repr(result), result.report()))
    result.save(tmp_path)
    np.testing.assert_equal(contents(tmp_path / "result.h5"), stored)


@each_release
def test_a_calibration_gives_every_value_to_a_new_job(command, folder, tmp_path):
    stored = json.loads((folder / "calibration.json").read_text())
    optics = {key: value for key, value in stored.items() if key not in ("format", "fit", "warnings")}
    scan = tmp_path / "scan_master.h5"
    command("simulate", scan, scan="28x36", detector="32x36", calibration=folder / "calibration.json")
    command("reconstruct", scan, "--no-fit", calibration=folder / "calibration.json", output=tmp_path / "out")
    used = json.loads((tmp_path / "out/calibration.json").read_text())
    assert used | optics == used
    assert used["warnings"] == []  # and so no key is unknown
