"""Measures `sideband live`, with `sideband replay` as the detector on the same machine. It needs Linux and no module.

It prints the highest rate at which frames are taken in and kept; the delays of a row and of the result at a chosen
rate; and whether a soak of small scans loses a frame or grows in memory. docs/internals/rates.md has figures.
"""

import argparse
import collections
import contextlib
import filecmp
import itertools
import json
import os
import re
import shutil
import socket
import statistics
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

POLL_S = 0.02
PATIENCE_S = 300
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
# The soak's scans: bright, faint, with no specimen, and with almost no beam.
SOAK_KINDS = (("--electrons", "2e4"), ("--electrons", "30"), ("--specimen", "vacuum"), ("--electrons", "0.01"))
SOAK_RUN = 5
SENT = re.compile(r"Sent (\d+) frames in (\S+) s.* (\S+) s late")


class Session:
    """A running `sideband live`, and the port that it listens to."""

    def __init__(self, program: str, process: "subprocess.Popen[str]", port: int, out: Path) -> None:
        self.program, self.process, self.port, self.out = program, process, port, out
        self.origin, self.token = process.stdout.readline().strip().split("/?token=")
        self.revision, self.scans = 0, {}

    def ask(self, path: str) -> Any:
        request = urllib.request.Request(f"{self.origin}/api/{path}", None, {"Authorization": f"Bearer {self.token}"})
        with DIRECT.open(request, timeout=PATIENCE_S) as reply:
            return json.load(reply)

    def finished(self) -> int:
        state = self.ask(f"scans?since={self.revision}")
        self.revision = state["revision"]
        self.scans |= {scan["name"]: scan for scan in state["scans"]}
        return sum(scan["state"] in ("done", "failed") for scan in self.scans.values())

    def polls_until_finished(self, count: int) -> Iterator[float]:
        deadline_s = time.monotonic() + PATIENCE_S
        while self.finished() < count:
            if time.monotonic() > deadline_s:
                raise SystemExit(f"Only {self.finished()} of {count} scans were finished.")
            yield time.time()
            time.sleep(POLL_S)

    def replay(self, scan: Path, rate: float, times: int = 1) -> "subprocess.Popen[str]":
        words = [self.program, "replay", scan, f"--port={self.port}", f"--rate={rate}", f"--times={times}"]
        return subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)

    def cpu_s(self) -> tuple[float, float]:
        """Of the threads that take frames in and answer us, and of those that compute, which are nicer."""
        ticks = [0, 0]
        for thread in Path(f"/proc/{self.process.pid}/task").iterdir():
            fields = (thread / "stat").read_text().rsplit(")")[1].split()
            ticks[int(fields[16]) > os.nice(0)] += int(fields[11]) + int(fields[12])
        return ticks[0] / os.sysconf("SC_CLK_TCK"), ticks[1] / os.sysconf("SC_CLK_TCK")

    def memory_mib(self) -> float:
        return int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[1]) / 1024

    def open_files(self) -> int:
        return len(os.listdir(f"/proc/{self.process.pid}/fd"))


def run(program: str, *words: object) -> str:
    return subprocess.run([program, *map(str, words)], check=True, capture_output=True, text=True).stdout


@contextlib.contextmanager
def listening(program: str, scan: Path, flags: list[str], out: Path) -> Iterator[Session]:
    about = json.loads(run(program, "info", scan, "--json"))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    words = [program, "live", f"tcp://127.0.0.1:{port}", "--scan={}x{}".format(*about["scan"]), "-o", out]
    words += [f"--semiangle={about['semiangle_mrad']}", f"--step={about['scan_step_A'][0]}", "--no-browser", *flags]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            yield Session(program, process, port, out)
        finally:
            process.terminate()


def follow(live: Session, scan: Path, rate: float, label: str) -> None:
    """Sends one scan, and prints its row of the table."""
    number, before_s, at_end_s, sender_s = live.finished() + 1, live.cpu_s(), None, sum(os.times()[2:4])
    name, arrived_s, delays_s, began_s = f"scan_{number:06d}", [], [], None
    with live.replay(scan, rate) as sender:
        for now_s in live.polls_until_finished(number):
            status = live.ask("live")
            if status["newest"] and status["newest"]["name"] == name:
                began_s = began_s or now_s
                at_end_s = at_end_s or (status["newest"]["ended"] and live.cpu_s())
                arrived_s += [now_s] * (status["newest"]["rows"] - len(arrived_s))
            if status["preview"] and status["preview"]["name"] == name:
                delays_s += [now_s - at_s for at_s in arrived_s[len(delays_s) : status["preview"]["phase_rows"]]]
        result_s = time.time() - live.scans[name]["arrived_s"]
        frames, sent_s, late_s = map(float, SENT.search(sender.stdout.read()).groups())
    report = (live.out / name / "frames.txt").read_text()
    if report != f"All {frames:.0f} frames arrived.\n" or live.scans[name]["state"] != "done":
        raise SystemExit(f"{name}: {report} {live.scans[name]['reason']}")
    taken_s = max(sent_s, live.scans[name]["arrived_s"] - (began_s or time.time()))
    rows = f"{statistics.median(delays_s):.2f} / {max(delays_s):.2f} s, {len(delays_s)} rows" if delays_s else "none"
    after_s, sender_s = live.cpu_s(), sum(os.times()[2:4]) - sender_s
    cpu_us = f"{1e6 * sender_s / frames:.0f} / {1e6 * (after_s[0] - before_s[0]) / frames:.0f} us"
    result = f"{result_s:.2f} s, {after_s[1] - (at_end_s or after_s)[1]:.1f} s of CPU"
    cells = (label, f"{frames / taken_s:,.0f}", f"{late_s:.2f} s", rows, result, cpu_us)
    print(f"| {' | '.join(cells)} |", flush=True)
    for data in (live.out / name).glob("*_data_*.h5"):
        data.unlink()


def measure_rates(program: str, scan: Path, device: str, rate: float, work: Path) -> None:
    print("| Scan | Frames a second | Sender late | Row to preview: median / most | Last frame to result |", end="")
    print(" CPU a frame: sending / keeping |")
    print("|---|---|---|---|---|---|")
    with listening(program, scan, [f"--device={device}"], work / "rates") as live:
        follow(live, scan, rate, f"First, at {rate:,.0f}")
        follow(live, scan, rate, f"Second, at {rate:,.0f}")
        follow(live, scan, 0, "As fast as it is taken")


def soak(program: str, count: int, device: str, work: Path) -> None:
    scans = [work / f"kind{kind}_master.h5" for kind in range(len(SOAK_KINDS))]
    for scan, kind in zip(scans, SOAK_KINDS, strict=True):
        run(program, "simulate", scan, "--scan=48x48", "--detector=32x32", *kind)
        run(program, "convert", scan, scan.with_suffix(".npy"))
    sent, marks = [], []
    with listening(program, scans[0], [f"--device={device}"], work / "soak") as live:
        for scan in itertools.islice(itertools.cycle(scans), count // SOAK_RUN):
            sent += SOAK_RUN * [scan]
            with live.replay(scan, 30000, SOAK_RUN):
                collections.deque(live.polls_until_finished(len(sent)), 0)
            marks.append((live.memory_mib(), live.open_files()))
    for number, scan in enumerate(sent, 1):
        name = f"scan_{number:06d}"
        run(program, "convert", live.out / name / f"{name}_master.h5", work / "kept.npy", "--overwrite")
        if not filecmp.cmp(work / "kept.npy", scan.with_suffix(".npy"), shallow=False):
            raise SystemExit(f"{name} is not what was sent.")
        filecmp.clear_cache()
    fits = [scan["calibration"] and scan["calibration"]["fit"]["trusted"] for scan in live.scans.values()]
    print(f"\nSoak: all {len(sent)} scans are kept exactly. {fits.count(True)} are trusted,")
    print(f"{fits.count(False)} are not, and {fits.count(None)} give no image. MiB (open files) after each round:")
    print(", ".join(f"{memory:.1f} ({files})" for memory, files in marks[len(scans) - 1 :: len(scans)]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scan", nargs="?", type=Path, help="from `sideband simulate` (default: a new standard scan)")
    parser.add_argument("--program", default=shutil.which("build/sideband") or "sideband")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--rate", type=float, default=30000, help="frames a second; 0 leaves out the first table")
    parser.add_argument("--soak", type=int, default=200, help="how many scans")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        if given.rate and not given.scan:
            run(given.program, "simulate", work / "standard_master.h5", "--preset=standard")
        if given.rate:
            measure_rates(given.program, given.scan or work / "standard_master.h5", given.device, given.rate, work)
        if given.soak:
            soak(given.program, given.soak, given.device, work)


if __name__ == "__main__":
    main()
