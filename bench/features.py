"""Times the longer jobs, the other methods, the viewer's diagnostics and the newer readers through each interface.

It prints milliseconds, for a small scan, a larger one, and the larger one at AVX2. C is `sideband bench run`. The
command always starts from the file and ends with one, so its first rows show what that costs by itself. The viewer's
times run from a setting to its painted picture. Last come the sums of noisy floats, from detectors.py.

Run it with PYTHONPATH=build/python and the tests' packages.
"""

import argparse
import resource
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import readers
import sideband
import viewer_rates
from untuned import SETTINGS, Case, figure, in_c, print_table, run, scan_for

import live

CASES = [
    Case("50 × 70 × 60²", (50, 70), 60),
    Case("230 × 190 × 72²", (230, 190), 72),
    Case("230 × 190 × 72², AVX2", (230, 190), 72, options={"cpu_level": "avx2"}),
]
FLOATS = Case("Noisy floats", (96, 96), kind="float")
METHODS = ("parallax", "obf", "wdd")
FORMATS = ("npy", "npy-float16", "tiff", "matlab", "stempy")
READ_ROWS = 40  # of the scan, since some of the writers are slow
# Each row's title, and its stage of `bench run`. The jobs' options are those of bench/stages/job.c.
ROWS = {
    "job": ("Whole job", "whole_job"),
    "load": ("Loading every pixel", "load_all"),
    "depths": ("Job with nine sections", "job_depths"),
    "series": ("Series of three", "job_series"),
    "multislice": ("Multislice, 32² positions", "job_multislice"),
    "live": ("Live, as fast as it is taken", "job_live"),
    **{method: (f"`{method}` at 3×", f"image_{method}_3x") for method in METHODS},
    "com": ("Centre of mass along a drag", "detector_com_drag"),
    "spot": ("A spot of the FFT", "session_spot"),
    "enlarged": ("Enlarging the image", "image_enlarged"),
}
SLICES = {"thickness": 4, "slices": 4, "modes": 4, "passes": 2}
JOBS = {
    "job": {},
    "depths": {"depths": "-4:4:1"},
    "multislice": {"method": "multislice", "region": "0:32,0:32", **SLICES},
}
Times = dict[str, float]


def flags(options: dict[str, object]) -> list[str]:
    return [f"--{name}={value}" for name, value in options.items()]


def processor_s() -> float:
    """Of this process and of those that it has waited for."""
    return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


@dataclass(frozen=True)
class Trial:
    case: Case
    program: str
    path: Path
    out: Path
    by_processor: bool

    @property
    def copies(self) -> list[Path]:
        return [self.out / f"{number}_master.h5" for number in range(3)]

    def ms(self, work: Callable[[int], object], repeats: int = 1) -> float:
        now_s, times = processor_s if self.by_processor else time.perf_counter, []
        for step in range(repeats):
            start_s = now_s()
            work(step)
            times.append(1e3 * (now_s() - start_s))
        return statistics.median(times)

    def command_ms(self, *words: object, to: str = "command") -> float:
        return self.ms(partial(run, [self.program, *words, *self.case.flags, "-o", self.out / to, "--overwrite"]))

    def open(self, path: Path, **options: object) -> sideband.Scan:
        return sideband.open(path, progress=False, **SETTINGS, **self.case.options, **options)

    def in_c(self) -> Times:
        stages = in_c(self.program, self.path, self.case.flags, [stage for _, stage in ROWS.values()], 1, self.out)
        key = "processor_ms" if self.by_processor else "p50_ms"
        return {row: stages[stage][key] for row, (_, stage) in ROWS.items()}

    def by_command(self) -> Times:
        jobs = JOBS | {method: {"method": method, "upsample": 3} for method in METHODS}
        times = {row: self.command_ms("reconstruct", self.path, *flags(options)) for row, options in jobs.items()}
        times["load"] = self.command_ms("image", self.path, "--mean", to="image.npy")
        times["com"] = self.command_ms("image", self.path, "--com=row", to="image.npy")
        times["series"] = self.command_ms("series", *self.copies)
        with live.listening(
            self.program,
            self.path,
            self.case.flags,
            self.out / "live",
        ) as listener:

            def stream(_step: int) -> None:
                with listener.replay(self.path, 0):
                    list(listener.polls_until_finished(1))

            return times if self.by_processor else times | {"live": self.ms(stream)}

    def in_python(self) -> Times:
        saving = {"output": self.out / "python", "overwrite": True}

        def job(options: dict[str, object], _step: int) -> None:
            with self.open(self.path) as scan:
                scan.reconstruct(**options, **saving)

        times = {row: self.ms(partial(job, options)) for row, options in JOBS.items()}
        keywords = SETTINGS | self.case.options | saving
        times["series"] = self.ms(lambda _: sideband.series(self.copies, progress=False, **keywords))
        with self.open(self.path) as scan:
            times["load"] = self.ms(lambda _: scan.load())
            (row, column), radius = scan.find_disk()
            masks = [scan.disk(radius, center=(row, column + step)) for step in range(4)]
            times["com"] = self.ms(lambda step: scan.center_of_mass(masks[step % 4]), 15)
            image = scan.bright_field()
            times["enlarged"] = self.ms(lambda _: sideband.smooth(image, 1, 1024), 3)
            with scan.session(calibration=self.out / "python", no_fit=True) as session:
                times["spot"] = self.ms(lambda step: session.spot((0.6, 0.45 + 0.015 * step), within=1.5), 3)
                for method in METHODS:
                    times[method] = self.ms(lambda _, method=method: session.draw(method=method, upsample=3))
        return times

    def in_viewer(self) -> Times:
        with viewer_rates.viewing([self.program, "view", str(self.path), *self.case.flags, *flags(SLICES)]) as tab:
            return dict(tab.run(viewer_rates.ANSWERS))

    def reading(self, name: str, counts: np.ndarray) -> list[float]:
        """Through the command and Python."""
        (folder := self.out / name).mkdir()
        path, words, _ = readers.FORMATS[name](folder, counts)
        python_ms = self.ms(lambda _: self.open(path, **({"scan": words[1]} if words else {})).load().close())
        return [self.command_ms("image", path, *words, "--mean", to="image.npy"), python_ms]


def cell(ms: float | None) -> str:
    return "" if ms is None else figure(ms)


def measure(trial: Trial, viewer: bool) -> None:
    for copy in trial.copies:
        run([trial.program, "convert", trial.path, copy])
    columns = [trial.in_c(), trial.by_command(), trial.in_python(), trial.in_viewer() if viewer else {}]
    rows = [[title, *(cell(column.get(row)) for column in columns)] for row, (title, _) in ROWS.items()]
    run([trial.program, "convert", trial.path, trial.out / "counts.npy"])
    counts = np.load(trial.out / "counts.npy", mmap_mode="r")[:READ_ROWS]
    for name in FORMATS:
        rows.append([f"Loading {len(counts)} rows of {name}", "", *map(cell, trial.reading(name, counts)), ""])
    print_table(trial.case.name, ["Milliseconds", "C", "Command", "Python", "Viewer"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default=str(Path(__file__).parents[1] / "build/sideband"))
    parser.add_argument("--case", type=int, choices=range(len(CASES)), help="only this one")
    parser.add_argument("--busy", action="store_true", help="for a busy machine: processor time, on one thread")
    parser.add_argument("--no-viewer", action="store_true")
    given = parser.parse_args()
    warnings.simplefilter("ignore")  # a small region's fit is not trusted
    with tempfile.TemporaryDirectory() as folder:
        for number in range(len(CASES)) if given.case is None else [given.case]:
            case, out = CASES[number], Path(folder) / str(number)
            case.options.update({"threads": 1} if given.busy else {})
            out.mkdir()
            path = scan_for(case, given.program, Path(folder))
            measure(Trial(case, given.program, path, out, given.busy), not given.no_viewer)
        for level in ("avx512", "avx2") if given.case is None else ():
            script = [sys.executable, Path(__file__).with_name("detectors.py"), f"--cpu-level={level}"]
            print(f"\n{FLOATS.name}, up to {level}: {run([*script, scan_for(FLOATS, given.program, Path(folder))])}")


if __name__ == "__main__":
    main()
