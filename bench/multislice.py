"""Times multislice: the field's benchmark pass, and beside PtyRAD the way to an image of the same quality.

    multislice.py pass [--device cuda] [--scan 128] [--modes 12] [--ptyrad PYTHON]
    multislice.py image --ptyrad PYTHON [--scan 48]

PYTHON is that of an environment with `pip install ptyrad==1.0.0`, 3.12 or later. PtyRAD runs on the CPU, from the file
that `sideband export` writes, so it is given our optics, thickness, slices and modes. `pass` alone needs no module.
"""

import argparse
import json
import os
import re
import resource
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

SIDEBAND = os.environ.get("SIDEBAND", str(Path(__file__).resolve().parents[1] / "build/sideband"))
OXIDE = "--specimen oxide --depth 10 --kv 300 --semiangle 21 --step 0.3 --source 0.4 --hold C10=5nm --electrons 3e4"
# PtyRAD's learning rates for the object: its default, and two that are quicker on these scans.
RATES = (5e-4, 3e-3, 1e-2)
# `ptyrad run` refuses a machine with no GPU.
RUN_PTYRAD = """
import torch
from ptyrad.params import load_params
from ptyrad.solver import PtyRADSolver
PtyRADSolver(load_params("params.json"), device=torch.device("cpu")).run()
"""


@dataclass(frozen=True)
class Cost:
    wall_s: float
    cpu_s: float
    output: str


def run(*words: object, folder: Path) -> Cost:
    def cpu_s() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    start_s, start_cpu_s = time.perf_counter(), cpu_s()
    done = subprocess.run([str(word) for word in words], cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(f"{words[0]} {words[1]} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return Cost(time.perf_counter() - start_s, cpu_s() - start_cpu_s, done.stdout)


def simulate(folder: Path, options: argparse.Namespace, detector: int) -> None:
    shape = ("--scan", options.scan, "--detector", detector)
    run(SIDEBAND, "simulate", "scan_master.h5", *shape, *OXIDE.split(), "--phase", "true.tif", folder=folder)
    if options.ptyrad:
        run(SIDEBAND, "convert", "scan_master.h5", "scan.npy", folder=folder)


def ours(folder: Path, options: argparse.Namespace, *words: object) -> Cost:
    usual = ("--method", "multislice", "--device", options.device, "--threads", options.threads, "--overwrite")
    return run(SIDEBAND, "reconstruct", "scan_master.h5", "-o", "out", *usual, *words, folder=folder)


def theirs(folder: Path, options: argparse.Namespace, passes: int, rate: float, saves: int) -> Cost:
    parameters = json.loads(run(SIDEBAND, "export", "out", "--for", "ptyrad", folder=folder).output)
    parameters["model_params"]["update_params"] = {part: {"start_iter": 1, "lr": rate} for part in ("obja", "objp")}
    parameters["recon_params"] |= {
        "NITER": passes,
        "SAVE_ITERS": saves or None,
        "output_dir": f"ptyrad-{rate}",
        "save_result": ["model"],
        "selected_figs": [],
    }
    (folder / "params.json").write_text(json.dumps(parameters))
    threads = f"OMP_NUM_THREADS={options.threads}"
    return run("env", threads, options.ptyrad, "-c", RUN_PTYRAD, folder=folder)


def time_a_pass(folder: Path, options: argparse.Namespace) -> None:
    """A pass is the difference between a longer run and a shorter one."""
    simulate(folder, options, 128)
    model = ("--slices", 6, "--modes", options.modes, "--grid", 128, "--detector-bin", 1)
    given = ("--calibration", "scan_truth.json", "--no-fit", *model)
    ours(folder, options, *given, "--passes", 1, "--region", "0:8,0:8")  # OpenCL compiles its kernels once
    pairs = {"sideband": [ours(folder, options, *given, "--passes", passes) for passes in (1, 3)]}
    if options.ptyrad:
        pairs["PtyRAD"] = [theirs(folder, options, passes, RATES[0], 0) for passes in (1, 3)]
    print(f"{options.scan}² positions of 128² pixels, 6 slices, {options.modes} modes, {options.device}\n")
    print("| Program | A pass (s) | A position (ms) | Its CPU time (ms) |\n|---|---|---|---|")
    for name, (short, long) in pairs.items():
        wall_s, cpu_s = (long.wall_s - short.wall_s) / 2, (long.cpu_s - short.cpu_s) / 2
        print(f"| {name} | {wall_s:.3f} | {1e3 * wall_s / options.scan**2:.3f} | {1e3 * cpu_s / options.scan**2:.3f} |")


def likeness(folder: Path, phase: Any) -> tuple[float, float]:
    """The correlation with the true phase at the scan's positions, away from the edges, and the share of its height."""
    import numpy as np
    import tifffile

    got, true = phase[6:-6, 6:-6], tifffile.imread(folder / "true.tif")[6:-6, 6:-6]
    correlation = float(np.corrcoef(got.ravel(), true.ravel())[0, 1])
    return correlation, correlation * got.std() / true.std()


def their_images(folder: Path, rate: float, side: int) -> Iterator[tuple[int, Any]]:
    """PtyRAD's summed phase under the middle of each probe, for each pass that it saved."""
    import h5py
    from scipy import ndimage

    for path in sorted((folder / f"ptyrad-{rate}").rglob("model_iter*.hdf5")):
        with h5py.File(path) as file:
            tensors, attributes = file["optimizable_tensors"], file["model_attributes"]
            places = attributes["crop_pos"][()] + tensors["probe_pos_shifts"][()] + tensors["probe"].shape[-1] / 2
            phase = ndimage.map_coordinates(tensors["objp"][0].sum(0), places.T)
        yield int(re.findall(r"\d+", path.stem)[0]), phase.reshape(side, side)


def time_an_image(folder: Path, options: argparse.Namespace) -> None:
    import tifffile

    def row(name: str, cost: Cost, phase: Any) -> None:
        correlation, height = likeness(folder, phase)
        print(f"| {name} | {correlation:.3f} | {height:.2f} | {cost.wall_s:.1f} | {cost.cpu_s:.1f} |", flush=True)

    simulate(folder, options, 64)
    print("| Run | Correlation | Height | Time (s) | CPU time (s) |\n|---|---|---|---|---|")
    for words in (("--passes", 1), ("--passes", 3), ()):
        cost = ours(folder, options, "--upsample", 1, *words)
        row(" ".join(map(str, ("sideband", *words))), cost, tifffile.imread(folder / "out/phase.tif"))
    for rate in options.rates if options.ptyrad else ():
        whole = theirs(folder, options, options.passes, rate, max(1, options.passes // 5))
        for passes, phase in their_images(folder, rate, options.scan):
            share = passes / options.passes
            row(f"PtyRAD, rate {rate:g}, {passes} passes", Cost(share * whole.wall_s, share * whole.cpu_s, ""), phase)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=("pass", "image"))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--scan", type=int, help="positions along each side (default: 128 for pass, 48 for image)")
    parser.add_argument("--modes", type=int, default=12, help="for pass")
    parser.add_argument("--passes", type=int, default=50, help="PtyRAD's, for image")
    parser.add_argument("--rates", type=float, nargs="+", default=RATES, help="PtyRAD's, for image")
    parser.add_argument("--ptyrad", metavar="PYTHON")
    options = parser.parse_args()
    options.scan = options.scan or (128 if options.what == "pass" else 48)
    with tempfile.TemporaryDirectory() as folder:
        (time_a_pass if options.what == "pass" else time_an_image)(Path(folder), options)


if __name__ == "__main__":
    main()
