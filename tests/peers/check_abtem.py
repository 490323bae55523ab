"""Reconstructs scans that abTEM simulates, with no hint but the voltage, semiangle and step. CI leaves it out.

    pip install abtem tifffile
    python3 tests/peers/check_abtem.py

The atoms must come out bright and in their places, and the defocus as abTEM was given it.
"""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import abtem
import ase
import ase.build
import numpy as np
import tifffile
from scipy import ndimage

PROGRAM = os.environ.get("SIDEBAND", "build/sideband")
ELECTRONS = 5e4


def holey_mos2():
    """A monolayer with columns missing, so that no shift or half turn maps it onto itself."""
    atoms = abtem.orthogonalize_cell(ase.build.mx2("MoS2", vacuum=0.5)) * (5, 3, 1)
    holes = atoms.positions[[20, 47, 61], :2]
    return atoms[[np.linalg.norm(holes - atom.position[:2], axis=1).min() > 0.1 for atom in atoms]]


def scattered_silicon():
    spots = np.random.default_rng(2).random((400, 2)) * 16
    apart = [spot for i, spot in enumerate(spots) if (np.linalg.norm(spots[:i] - spot, axis=1) > 1.5).all()]
    return ase.Atoms(f"Si{len(apart)}", [(*spot, 0.5) for spot in apart], cell=(16, 16, 1), pbc=True)


def check(name, atoms, kv, semiangle_mrad, defocus_A, work):
    side = 40
    step_A = atoms.cell.lengths()[:2] / side  # one whole period of the specimen
    potential = abtem.Potential(atoms, gpts=96, slice_thickness=1)
    probe = abtem.Probe(energy=1e3 * kv, semiangle_cutoff=semiangle_mrad, defocus=defocus_A)
    scan = abtem.GridScan(start=(0, 0), end=tuple(side * step_A), gpts=side, endpoint=False)
    detector = abtem.PixelatedDetector(max_angle=1.5 * semiangle_mrad)
    patterns = probe.scan(potential, scan=scan, detectors=detector, max_batch=40, lazy=False).array
    counts = np.random.default_rng(0).poisson(ELECTRONS * patterns / patterns.sum(axis=(2, 3)).mean())
    np.save(work / "scan.npy", counts.astype(np.uint16))
    words = [
        "reconstruct",
        work / "scan.npy",
        "--kv",
        kv,
        "--semiangle",
        semiangle_mrad,
        "--step",
        "{},{}".format(*step_A),
    ]
    subprocess.run([PROGRAM, *map(str, words), "--upsample", "4", "-o", work / name], check=True, capture_output=True)

    found = json.loads((work / name / "calibration.json").read_text())
    phase = tifffile.imread(work / name / "phase.tif")
    peaks_A = np.argwhere((phase == ndimage.maximum_filter(phase, 7)) & (phase > phase.std())) * step_A / 4
    columns_A = np.unique(atoms.positions[:, :2].round(3), axis=0)
    columns_A = columns_A[((columns_A > 1) & (columns_A < side * step_A - 1)).all(axis=1)]
    misses_A = np.linalg.norm(columns_A[:, None] - peaks_A, axis=2).min(axis=1)
    # abTEM refers the defocus to the entrance face, and puts each slice's atoms on its upper face.
    c10_nm, wanted_nm = found["aberrations"]["C10_nm"], (atoms.positions[:, 2].mean() - 0.5 - defocus_A) / 10
    print(
        f"{name}: C10 {c10_nm:.2f} nm for {wanted_nm:.2f}, rotation {found['rotation_deg']:.2f}, flip {found['flip']}, "
        f"trusted {found['fit']['trusted']}; {len(columns_A)} columns, the worst {misses_A.max():.2f} A from its peak"
    )
    assert found["fit"]["trusted"]
    assert not found["flip"]
    assert abs((found["rotation_deg"] + 180) % 360 - 180) < 1
    assert abs(c10_nm / wanted_nm - 1) < 0.03
    assert misses_A.max() < 0.15


if __name__ == "__main__":
    abtem.config.set({"diagnostics.progress_bar": False, "fft": "numpy"})
    with tempfile.TemporaryDirectory() as folder:
        check("silicon", scattered_silicon(), 200, 24, 80, Path(folder))
        check("MoS2", holey_mos2(), 300, 22, -60, Path(folder))
