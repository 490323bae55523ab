"""Times each feature on scans of unusual shapes and kinds, through C, the command, Python and the viewer.

It prints Markdown tables. The scans are simulated once into the given folder, and take 5 GB. Run it with
PYTHONPATH=build/python.
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import sideband

SETTINGS = {"device": "cpu", "kv": 300, "semiangle": 30, "step": 0.373}
STAGES = {
    "whole_job": "Job",
    "load_all": "Load",
    "spectra": "Spectra",
    "fit_fifth_order": "Fit",
    "image_3x": "`ssb` 3×",
    "image_phase_3x": "`phase` 3×",
    "image_loss": "Loss",
    "session_preview_drag": "Preview",
    "detector_full": "Detector",
    "region_full": "Region",
}
DRAG_STEPS = 30


@dataclass(frozen=True)
class Case:
    name: str
    scan: tuple[int, int] = (256, 256)
    detector: int = 96
    kind: str = "counts"
    options: dict[str, object] = field(default_factory=dict)

    @property
    def values(self) -> int:
        return self.scan[0] * self.scan[1] * self.detector**2

    @property
    def flags(self) -> list[str]:
        return [f"--{name.replace('_', '-')}={value}" for name, value in (SETTINGS | self.options).items()]


CASES = [
    Case("256² × 96²"),
    Case("64² × 96²", (64, 64)),
    Case("1024² × 48²", (1024, 1024), 48),
    Case("509 × 509 × 48²", (509, 509), 48),
    Case("300 × 700 × 48²", (300, 700), 48),
    *(Case(f"256² × {side}²", detector=side) for side in (32, 128)),
    *(Case(f"128² × {side}²", (128, 128), side) for side in (256, 512)),
    Case("Sparse", kind="sparse"),
    Case("Float", (160, 160), kind="float"),
    Case("AVX2", options={"cpu_level": "avx2"}),
    Case("One thread", options={"threads": 1}),
    Case("512² × 32²", (512, 512), 32),
    Case("1620² × 32²", (1620, 1620), 32),
]


def scan_for(case: Case, program: str, folder: Path) -> Path:
    """The medium preset in the case's shape. Float scans have a gain for each pixel and read noise, as an EMPAD's."""
    master = folder / f"{case.kind}_{case.scan[0]}x{case.scan[1]}x{case.detector}_master.h5"
    if not master.exists():
        shape = [f"--scan={case.scan[0]}x{case.scan[1]}", f"--detector={case.detector}x{case.detector}"]
        dose = ["--electrons=200", "--background=0.001"] if case.kind == "sparse" else []
        run([program, "simulate", master, "--preset=medium", *shape, *dose])
    if case.kind != "float":
        return master
    floats = master.with_suffix(".npy")
    if not floats.exists():
        run([program, "convert", master, floats])
        counts, random = np.load(floats), np.random.default_rng(0)
        gains = 1 + 0.02 * random.standard_normal(counts.shape[2:], np.float32)
        np.save(floats, counts * gains + 0.05 * random.standard_normal(counts.shape, np.float32))
    return floats


def median_s(work: Callable[[int], object], repeats: int) -> float:
    times = []
    for step in range(repeats):
        start = time.perf_counter()
        work(step)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def run(command: list[object], _step: int = 0) -> str:
    return subprocess.run([str(word) for word in command], check=True, stdout=subprocess.PIPE, text=True).stdout


def in_c(program: str, path: Path, flags: list[str], stages: list[str], repeats: int, out: Path) -> dict[str, Any]:
    report = out / "report.json"
    only = f"--only={','.join(stages)}"
    run([program, "bench", "run", path, *flags, only, f"--repeats={repeats}", f"--out={report}", "--overwrite"])
    return dict(json.loads(report.read_text())["stages"])


def in_python(case: Case, path: Path, out: Path, repeats: int) -> list[float]:
    """Seconds for the job, a step of a detector's drag and a step of the defocus's."""
    opened = partial(sideband.open, path, progress=False, **SETTINGS, **case.options)

    def job(_step: int) -> None:
        with opened() as scan:
            scan.reconstruct().save(out / "python", overwrite=True)

    job_s = median_s(job, repeats)
    with opened() as scan:
        (row, column), radius = scan.load().find_disk()
        masks = [scan.disk(radius, center=(row, column + step % 4)) for step in range(DRAG_STEPS)]
        drag_s = median_s(lambda step: scan.image(masks[step]), DRAG_STEPS)
        with scan.session(calibration=out / "python", no_fit=True, upsample=1) as session:
            focus_nm = session.calibration["aberrations"]["C10_nm"]
            preview = partial(session.preview, depth_nm=0, upsample=1)
            return [job_s, drag_s, median_s(lambda step: preview(C10_nm=focus_nm + 0.07 * step), DRAG_STEPS)]


def in_viewer(case: Case, program: str, path: Path) -> list[str]:
    """Updates a second for the detector, the region and the defocus, with the share of the pixels that it drew."""
    printed = run([sys.executable, Path(__file__).with_name("viewer_rates.py"), program, "view", path, *case.flags])
    rates = re.findall(r"^(?:detector|region|again) +([\d.]+) updates.*?(?:1 in (\d+) pixels)?$", printed, re.MULTILINE)
    return [f"{float(rate):.0f}" + (f" (1/{share})" if share else "") for rate, share in rates]


def figure(value: float) -> str:
    return np.format_float_positional(value, precision=2, fractional=False, trim="-")


def print_table(title: str, head: list[str], rows: list[list[str]]) -> None:
    print(f"\n{title}\n")
    for row in (head, ["---"] * len(head), *rows):
        print("| " + " | ".join(row) + " |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--program", default=str(Path(__file__).parents[1] / "build/sideband"))
    parser.add_argument("--only", default="", help="a regular expression for the cases' names")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--viewer", action="store_true", help="drive the viewer in Chromium too, for 20 s a case")
    arguments = parser.parse_args()
    program, repeats = arguments.program, arguments.repeats
    arguments.folder.mkdir(exist_ok=True)
    features, interfaces = [], []
    for case in (case for case in CASES if re.search(arguments.only, case.name)):
        path = scan_for(case, program, arguments.folder)
        with tempfile.TemporaryDirectory() as scratch:
            out = Path(scratch)
            stages = in_c(program, path, case.flags, [*STAGES, "detector_drag", "region_drag"], repeats, out)
            job = [program, "reconstruct", path, *case.flags, "-o", out / "command", "--overwrite"]
            command_s = median_s(partial(run, job), repeats)
            python_s, drag_s, preview_s = in_python(case, path, out, repeats)
        ms = {name: stage["p50_ms"] for name, stage in stages.items()}
        memory = stages["whole_job"]["host_peak_GiB"] * 2**30 / case.values
        features.append([case.name, *(figure(1e6 * ms[name] / case.values) for name in STAGES), figure(memory)])
        triples = [(ms["whole_job"], 1e3 * command_s, 1e3 * python_s), (ms["detector_drag"], 1e3 * drag_s)]
        triples += [(ms["session_preview_drag"], 1e3 * preview_s), (ms["region_drag"],)]
        rates = [", ".join(in_viewer(case, program, path))] if arguments.viewer else []
        interfaces.append([case.name, *(", ".join(map(figure, times)) for times in triples), *rates])
        print(*features[-1], *interfaces[-1][1:], sep=" | ", file=sys.stderr)
    print_table("Nanoseconds for each value of the scan, in C", ["Scan", *STAGES.values(), "Bytes"], features)
    head = ["Scan", "Job: C, command, Python", "Detector drag: C, Python", "Preview: C, Python", "Region drag: C"]
    print_table("Milliseconds", head + ["Viewer: detector, region, defocus"] * arguments.viewer, interfaces)


if __name__ == "__main__":
    main()
