"""Fits random simulated scans blind, and counts how often the fit is right and how often it is trusted.

    python3 bench/sweep.py [--cases 50] [--doses 50,200,1000,20000] [--hard] [--coarse] [--seed 0]

A fit is right when its mirror is, its rotation is within 1.5 degrees, and its probe within 0.3 rad rms.
The exit status is 1 if any fit is wrong and trusted.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests/command"))
from optics import is_right, wavelength_angstrom  # noqa: E402

PROGRAM = os.environ.get("SIDEBAND", str(ROOT / "build/sideband"))
HIGHER_TERMS = [(2, 1), (2, 3), (3, 0), (3, 2), (3, 4), (4, 1), (4, 5), (5, 0)]


def random_case(rng: np.random.Generator, hard: bool, coarse: bool) -> tuple[dict[str, Any], list[object]]:
    """A calibration, and the simulator's other options. Sizes are drawn as phases at the aperture's rim."""
    kv, angle = float(rng.choice([60, 80, 120, 200, 300])), rng.uniform(0.016, 0.035)
    wavelength, radius_px = wavelength_angstrom(kv), rng.uniform(10, 16)
    width = int(2 * radius_px + rng.integers(7, 18))
    terms = {}
    sizes = [(1, 0, 0.3, 22.0), (1, 2, 0.1, 5.0)] + [
        (n, m, 0.3, 2.5) for n, m in HIGHER_TERMS if hard and rng.random() < 0.4
    ]
    for n, m, least_rad, most_rad in sizes:
        rim_rad = np.exp(rng.uniform(np.log(least_rad), np.log(most_rad))) * (1 if m else rng.choice([-1, 1]))
        terms[f"C{n}{m}_nm"] = rim_rad * (n + 1) * wavelength / (20 * np.pi * angle ** (n + 1))
        if m:
            terms[f"phi{n}{m}_deg"] = rng.uniform(-180, 180) / m
    widest_A = wavelength / angle
    step_A = rng.uniform(0.6, 0.98) * widest_A if coarse else min(1.0, rng.uniform(0.28, 0.9) * widest_A)
    specimens = ["crystal"] if coarse else ["crystal", "amorphous", "particles"]
    optics = {
        "voltage_kV": kv,
        "semiangle_mrad": 1000 * angle,
        "scan_step_A": [step_A] * 2,
        "detector_step_mrad": 1000 * angle / radius_px,
        "center_px": list((width - 1) / 2 + rng.uniform(-1.5, 1.5, 2)),
        "rotation_deg": rng.uniform(0, 360),
        "flip": bool(rng.integers(2)),
        "aberrations": terms,
    }
    words: list[object] = ["--scan", "{}x{}".format(*rng.integers(48, 97, 2)), "--detector", f"{width}x{width}"]
    words += ["--specimen", rng.choice(specimens), "--peak", rng.uniform(0.2, 0.6)]
    if rng.random() < 0.25:
        words += [
            "--depth",
            rng.uniform(0.15, 0.5) * wavelength / angle**2,
            "--tilt",
            "{},{}".format(*rng.uniform(-5, 5, 2)),
        ]
    if hard:
        words += ["--flagged", rng.integers(5), "--stuck", rng.integers(3)]
        words += ["--drift", ",".join(map(str, rng.uniform(-2, 2, 4) * (rng.random() < 0.35)))]
    return optics, words


def run(*words: object) -> None:
    subprocess.run([PROGRAM, *map(str, words), "--overwrite"], check=True, capture_output=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cases", type=int, default=50)
    parser.add_argument("--doses", default="50,200,1000,20000", help="electrons a pattern")
    parser.add_argument("--hard", action="store_true", help="add higher orders, drift and bad pixels")
    parser.add_argument("--coarse", action="store_true", help="only crystals, with steps that fold their reflections")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    tallies: dict[str, Counter[tuple[bool, bool]]] = {dose: Counter() for dose in args.doses.split(",")}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for seed in range(args.seed, args.seed + args.cases):
            truth, words = random_case(np.random.default_rng(seed), args.hard, args.coarse)
            (folder / "optics.json").write_text(json.dumps(truth))
            words += ["--calibration", folder / "optics.json", "--seed", seed]
            for dose, tally in tallies.items():
                run("simulate", folder / "scan_master.h5", *words, "--electrons", dose)
                run("reconstruct", folder / "scan_master.h5", "-o", folder / "out")
                fit = json.loads((folder / "out/calibration.json").read_text())
                right, trusted = bool(is_right(fit, truth)), fit["fit"]["trusted"]
                tally[right, trusted] += 1
                if trusted and not right:
                    print(f"wrong and trusted: seed {seed} at {dose} electrons", flush=True)
    print("electrons  right, trusted  right, untrusted  wrong, untrusted  wrong, trusted")
    for dose, t in tallies.items():
        print(f"{dose:>9}  {t[True, True]:14}  {t[True, False]:16}  {t[False, False]:16}  {t[False, True]:14}")
    return int(any(tally[False, True] for tally in tallies.values()))


if __name__ == "__main__":
    sys.exit(main())
