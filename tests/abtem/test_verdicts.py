"""One small scan from abTEM of each kind that could be trusted and wrong."""

import json
import os
import subprocess
from pathlib import Path

import abtem
import ase.build
import ase.spacegroup
import h5py
import microscope
import numpy as np
import pytest
import tifffile

PROGRAM = os.environ.get("SIDEBAND", Path(__file__).resolve().parents[2] / "build/sideband")
SHAPE, STEP_A = (56, 61), 0.3


@pytest.fixture
def reconstruct(tmp_path):
    def run(counts, kv, semiangle_mrad, *options):
        np.save(tmp_path / "scan.npy", counts)
        words = [PROGRAM, "reconstruct", tmp_path / "scan.npy", "--kv", kv, "--semiangle", semiangle_mrad]
        words += ["--step", STEP_A, "--upsample", 1, "--device", "cpu", "-o", tmp_path / "out", "--overwrite", *options]
        subprocess.run(list(map(str, words)), check=True, timeout=120)
        with h5py.File(tmp_path / "out/result.h5") as file:
            record = json.loads(file["record"][()])
        return record, {warning["code"] for warning in record["warnings"]}

    return run


def turn_deg(record, true_deg, period=360):
    return abs((record["rotation_deg"] - true_deg + period / 2) % period - period / 2)


def test_a_monolayer_under_a_flawed_probe_is_trusted_and_right(reconstruct, tmp_path):
    rng, repeats, rotation_deg = np.random.default_rng(0), (7, 4), 228
    atoms = abtem.orthogonalize_cell(ase.build.mx2("MoSe2", a=3.29, thickness=3.3, vacuum=0.3)) * (*repeats, 1)
    atoms.set_cell([22.9, 22.9, atoms.cell[2, 2]], scale_atoms=True)
    crystal = microscope.Crystal(atoms, repeats, 80, 26, c10=-55, focal_spread=20)
    patterns = crystal.patterns(microscope.raster(SHAPE, STEP_A, rotation_deg, rng), source_sigma=0.2)

    record, codes = reconstruct(microscope.count(patterns, 1e4, rng), 80, 26, "--focal-spread", 2)
    sigma = record["fit"]["sigma"]
    assert record["fit"]["trusted"], codes
    assert not record["flip"]
    assert turn_deg(record, rotation_deg) < 3 * sigma["rotation_deg"]
    assert abs(record["aberrations"]["C10_nm"] + 5.5) < 3 * sigma["C10_nm"]
    assert record["depth_nm"] < 3.5  # half of what the spread alone would pass for
    true = crystal.phase(microscope.raster(SHAPE, STEP_A, rotation_deg), blur=0.2)
    images = [image[6:-6, 6:-6].ravel() for image in (true, tifffile.imread(tmp_path / "out/phase.tif"))]
    assert np.corrcoef(*images)[0, 1] > 0.85


def test_a_thick_crystal_is_called_strong_and_keeps_its_orientation(reconstruct):
    rng, rotation_deg = np.random.default_rng(1), 72
    sites = [(0, 0, 0), (0.5, 0.5, 0.5), (0.5, 0.5, 0)]
    atoms = ase.spacegroup.crystal(["Sr", "Ti", "O"], sites, spacegroup=221, cellpar=3.905) * (4, 4, 30)
    crystal = microscope.Crystal(atoms, (4, 4), 200, 21, c10=85)
    patterns = crystal.patterns(microscope.raster(SHAPE, STEP_A, rotation_deg, rng), source_sigma=0.18)
    counts = microscope.count(patterns.swapaxes(2, 3), 3e4, rng)

    for options in ([], ["--rotation", rotation_deg, "--flip"]):
        record, codes = reconstruct(counts, 200, 21, *options)
        assert "strong_scattering" in codes
        assert not record["fit"]["trusted"]
        assert not codes & {"wrong_step", "tiny_step", "wrong_orientation", "branch_contradicted"}
        assert record["flip"]
        assert turn_deg(record, rotation_deg, 180) < 3


def test_vacuum_with_shared_counts_has_no_signal_and_no_resolution(reconstruct):
    pattern = microscope.vacuum_pattern(80, 30)
    patterns = np.broadcast_to(pattern, (*SHAPE, *pattern.shape))
    counts = microscope.count(patterns, 3000, np.random.default_rng(2), sharing=0.3)
    for options in ([], ["--rotation", 40]):
        record, codes = reconstruct(counts, 80, 30, *options)
        assert "no_signal" in codes
        assert not record["fit"]["trusted"]
        assert record["image"]["resolution_A"] is None
