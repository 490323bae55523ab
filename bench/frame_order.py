"""Counts what `reconstruct` makes of random simulated scans whose frames are put out of order.

    python3 bench/frame_order.py [--specimens 96] [--seed 302] [--size 56 64]

Each specimen has its own kind, step, defocus, dose, jitter, flyback lag and drift.
"""

import argparse
import json
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

Size = tuple[int, int]


def simulate(program: Path, folder: Path, size: Size, step_A: float, rng: np.random.Generator) -> np.ndarray:
    """The frames of a scan that is cut from a larger one, so that its rows' ends do not meet."""
    options = {
        "specimen": rng.choice(["crystal", "amorphous", "particles", "honeycomb"]),
        "step": step_A,
        "hold": f"C10={rng.choice([2, -5, 8, -10])}nm",
        "rotation": rng.uniform(0, 360),
        "electrons": rng.choice([1000, 5000, 30000]),
        "jitter": 0.03,
        "row-jitter": rng.uniform(0, 0.1),
        "flyback-lag": rng.uniform(0, 0.8),
        "scan-drift": ",".join(map(str, rng.normal(0, 0.4, 2))),
        "seed": rng.integers(1 << 30),
    }
    words = [f"--{key}={value}" for key, value in options.items()]
    side = max(size) + 8
    fixed = [f"--scan={side}x{side}", "--detector=32x32", "--overwrite"]
    subprocess.run([program, "simulate", folder / "a_master.h5", *words, *fixed], check=True, capture_output=True)
    subprocess.run([program, "convert", folder / "a_master.h5", folder / "a.npy", "--overwrite"], check=True)
    return np.load(folder / "a.npy")[: size[0], : size[1]].reshape(-1, 32, 32)


def orders(size: Size, rng: np.random.Generator) -> Iterator[tuple[str, np.ndarray]]:
    """Each fault, as the true position of the frame at each stated one."""
    rows, columns = size

    def in_rows(positions: np.ndarray, length: int = columns) -> np.ndarray:
        return positions.ravel()[: positions.size // length * length].reshape(-1, length)

    true = np.arange(rows * columns).reshape(rows, columns)
    yield "none", true
    yield "serpentine", np.where(np.arange(rows)[:, None] % 2, true[:, ::-1], true)
    yield "late start", in_rows(true.ravel()[rng.integers(1, columns) :])
    yield "spare frames", in_rows(np.concatenate([true, true[:, :1]], axis=1))
    yield "missed triggers", in_rows(np.delete(true, rng.integers(true.size, size=3)))
    yield "many missed triggers", in_rows(np.delete(true, rng.integers(true.size, size=rows // 4)))
    row_and_frame = rng.integers(true.size - 2 * columns) + np.arange(columns + 1)
    yield "a row and a frame lost", in_rows(np.delete(true, row_and_frame))
    burst = np.arange(rng.integers(2, columns - 1))
    yield "a burst lost", in_rows(np.delete(true, rng.integers(true.size - 2 * columns) + burst))
    yield "wrong shape", in_rows(true, rows)


def reconstruct(program: Path, folder: Path, scan: np.ndarray, step_A: float) -> tuple[dict[str, Any], np.ndarray]:
    np.save(folder / "spoilt.npy", scan)
    words = ["--kv=300", "--semiangle=30", f"--step={step_A}", "--upsample=1", "--overwrite", "-o", folder / "out"]
    subprocess.run([program, "reconstruct", folder / "spoilt.npy", *words], check=True, capture_output=True)
    return json.loads((folder / "out/calibration.json").read_text()), tifffile.imread(folder / "out/phase.tif")


def outcome(found: tuple[dict[str, Any], np.ndarray], sound: tuple[dict[str, Any], np.ndarray]) -> str:
    """A trusted result is held against that of the unspoilt scan, of which it may have lost the first rows."""
    (saved, image), (wanted, wanted_image) = found, sound
    codes = {warning["code"] for warning in saved["warnings"]}
    if not saved["fit"]["trusted"]:
        return "not trusted, fault named" if "frames_out_of_order" in codes else "not trusted"
    rows, columns = np.minimum(image.shape, wanted_image.shape) - 2
    parts = [wanted_image[by : by + rows, :columns].ravel() for by in range(3)]
    likeness = np.corrcoef(image[:rows, :columns].ravel(), parts)[0, 1:].max()
    turn_deg = abs((saved["rotation_deg"] - wanted["rotation_deg"] + 180) % 360 - 180)
    focus_nm = abs(saved["aberrations"]["C10_nm"] - wanted["aberrations"]["C10_nm"])
    verdict = "WRONG OPTICS" if turn_deg > 1.5 or focus_nm > 0.5 else "right" if likeness > 0.8 else "WRONG IMAGE"
    return f"trusted, {'reordered, ' if 'frames_reordered' in codes else ''}{verdict}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--program", type=Path, default=Path(__file__).resolve().parents[1] / "build/sideband")
    parser.add_argument("--specimens", type=int, default=96)
    parser.add_argument("--seed", type=int, default=302)
    parser.add_argument("--size", type=int, nargs=2, default=[56, 64], metavar=("ROWS", "COLUMNS"))
    arguments = parser.parse_args()
    rng, counts = np.random.default_rng(arguments.seed), Counter[tuple[str, str]]()
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(arguments.specimens):
            step_A = rng.choice([0.25, 0.4, 0.5])
            frames = simulate(arguments.program, Path(folder), arguments.size, step_A, rng)
            found = {
                fault: reconstruct(arguments.program, Path(folder), frames[positions], step_A)
                for fault, positions in orders(arguments.size, rng)
            }
            counts.update((fault, outcome(result, found["none"])) for fault, result in found.items())
    for key, count in sorted(counts.items()):
        print(f"{count:5}", *key, sep="  ")


if __name__ == "__main__":
    main()
