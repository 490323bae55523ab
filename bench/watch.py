"""Measures `sideband watch`.

python3 bench/watch.py latency SCAN_master.h5 [OPTION...]   from a scan's last byte to its served image
python3 bench/watch.py soak [COUNT]                         memory, open files and time over many scans (Linux)
"""

import contextlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import h5py

ROOT = Path(__file__).resolve().parents[1]
PROGRAM = os.environ.get("SIDEBAND", str(ROOT / "build/sideband"))
sys.path.append(str(ROOT / "tests/command"))

from watching import Watcher  # noqa: E402


@contextlib.contextmanager
def watching(folder: Path, options: list[str]) -> Iterator[Watcher]:
    (folder / "in").mkdir()
    words = [PROGRAM, "watch", str(folder / "in"), "-o", str(folder / "out"), "--no-browser", *options]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Watcher(process)
        finally:
            process.terminate()


def deliver(watcher: Watcher, master: Path, folder: Path, name: str) -> tuple[float, float]:
    """Returns the seconds from the last byte to the served image, and those of the reconstruction alone."""
    stem = master.name.removesuffix("_master.h5")
    since = json.loads(watcher.ask("scans"))["revision"]
    for file in master.parent.glob(f"{stem}*.h5"):
        if file != master:
            (folder / "in" / file.name.replace(stem, name, 1)).symlink_to(file.resolve())
    time.sleep(0.05 + 0.1 * (time.monotonic() % 1))  # at any moment between two polls
    shutil.copyfile(master, folder / "in" / f"{name}_master.h5")
    start_s, done = time.monotonic(), []
    while not done:
        time.sleep(0.01)
        scans = [scan for scan in json.loads(watcher.ask(f"scans?since={since}"))["scans"] if scan["name"] == name]
        if any(scan["state"] == "failed" for scan in scans):
            sys.exit(scans[0]["reason"])
        done = [scan for scan in scans if scan["state"] == "done"]
    watcher.ask(f"scans/{done[0]['id']}/phase.png")
    served_s = time.monotonic() - start_s
    watcher.process.stdout.readline()
    with h5py.File(folder / "out" / name / "result.h5") as file:
        return served_s, sum(json.loads(file["record"][()])["provenance"]["times_s"].values())


def latency(folder: Path, master: Path, options: list[str]) -> None:
    with watching(folder, options) as watcher:
        for number in range(3):
            served_s, computed_s = deliver(watcher, master, folder, f"s{number}")
            print(
                f"served after {served_s:.3f} s; reconstruction {computed_s:.3f} s; {served_s - computed_s:.3f} s more"
            )


def soak(folder: Path, count: int) -> None:
    master = folder / "scan_master.h5"
    subprocess.run([PROGRAM, "simulate", str(master)], check=True, capture_output=True)
    with watching(folder, []) as watcher:
        proc, times_s = Path(f"/proc/{watcher.process.pid}"), []
        print("scans  resident MiB  open files  threads  median s to image  median s of reconstruction")
        for number in range(1, count + 1):
            times_s.append(deliver(watcher, master, folder, f"s{number:04}"))
            if number % 25 == 0:
                time.sleep(0.3)
                mib = int((proc / "statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20
                files, threads = (len(os.listdir(proc / part)) for part in ("fd", "task"))
                served_s, computed_s = map(statistics.median, zip(*times_s[-25:], strict=True))
                print(f"{number:5} {mib:13.1f} {files:11} {threads:8} {served_s:18.3f} {computed_s:27.3f}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        if sys.argv[1:2] == ["latency"] and len(sys.argv) > 2:
            latency(Path(scratch), Path(sys.argv[2]), sys.argv[3:])
        elif sys.argv[1:2] == ["soak"]:
            soak(Path(scratch), int(sys.argv[2]) if len(sys.argv) > 2 else 200)
        else:
            sys.exit(__doc__)
