"""Times h5py, quantem, py4DSTEM and LiberTEM in turns with sideband, compares the images, and prints a Markdown table.

    pip install -r bench/peers/requirements.txt
    python3 bench/peers.py [MASTER.h5] [--large MASTER.h5] [--only h5py,quantem] [--kv 300 --semiangle 30 --step 0.4]

The scans are square, in an Arina's files; with none, it simulates the medium scan. docs/internals/peers.md names each
difference in the work.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

SCRIPTS = Path(__file__).resolve().parent / "peers"
sys.path.insert(0, str(SCRIPTS))
from agreement import correlation, ring_correlation  # noqa: E402

PROGRAM = Path(os.environ.get("SIDEBAND", SCRIPTS.parents[1] / "build/sideband")).resolve()
PEERS = ("h5py", "quantem", "py4dstem", "libertem")
CORNER = 64  # LiberTEM's single-sideband time grows with the square of the number of positions
OWN_GIB = 0.1  # a child's peak memory is never less than this script's own


def run(*words: object, folder: Path) -> tuple[float, float]:
    """The seconds that a program took, and the peak memory of its largest process in GiB."""
    with (folder / "log.txt").open("w") as log:
        start = time.perf_counter()
        child = subprocess.Popen(list(map(str, words)), cwd=folder, stdout=log, stderr=log)
        _, child.returncode, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
    if child.returncode:
        sys.exit(f"{(folder / 'log.txt').read_text()[-3000:]}\nfailed: {' '.join(map(str, words))}")
    return seconds, usage.ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)


def ask(*words: object) -> Any:
    return json.loads(subprocess.run([PROGRAM, *map(str, words)], check=True, capture_output=True).stdout)


class Scan:
    """A scan, and the folder where each program works on it."""

    def __init__(self, master: Path, folder: Path, microscope: list[str]) -> None:
        folder.mkdir()
        info = ask("info", master, "--json")
        self.master, self.folder, self.microscope = master, folder, microscope
        self.shape, self.detector = info["scan"], info["detector"]
        self.title = f"{self.shape[0]}² of {self.detector[0]}²"
        self.optics: dict[str, Any] = {}

    def command(self, name: str, *words: object) -> list[object]:
        shape = "x".join(map(str, self.shape))
        return [PROGRAM, name, self.master, "--scan", shape, "--device", "cpu", "--overwrite", *self.microscope, *words]

    def brief_peers(self, *words: object) -> np.ndarray:
        """Writes job.json and the bright-field mask from a fit that peers can follow. Returns that fit's image."""
        run(
            *self.command("reconstruct", "-o", "out", "--upsample=1", "--no-tilt", "--order=1", *words),
            folder=self.folder,
        )
        self.optics = json.loads((self.folder / "out/calibration.json").read_text())
        exports = {"quantem": ask("export", self.folder / "out", "--for", "quantem")}
        job = {"master": str(self.master), "shape": self.shape, "optics": self.optics, "exports": exports}
        (self.folder / "job.json").write_text(json.dumps(job))
        distance = np.hypot(*(np.indices(self.detector).T - self.optics["center_px"]).T)
        np.save(self.folder / "mask.npy", distance <= self.optics["semiangle_mrad"] / self.optics["detector_step_mrad"])
        return np.asarray(tifffile.imread(self.folder / "out/phase.tif"))


def optics_text(fit: dict[str, float]) -> str:
    return f"C10 {fit['C10_nm']:.1f} nm at {fit['rotation_deg'] % 360:.1f}°"


def describe_agreement(scan: Scan, image: np.ndarray, fit: dict[str, float] | None) -> str:
    """The peers cannot tell the two 180° branches apart, so an image from the other one is negated first."""
    other_branch = fit and np.cos(np.radians(fit["rotation_deg"] - scan.optics["rotation_deg"])) < 0
    parts = []
    with np.load(scan.folder / "images.npz") as theirs:
        for name, one in theirs.items():
            signed = -one if other_branch and name == "own_fit" else one
            scores = correlation(image, signed), ring_correlation(image, signed)
            parts.append(f"{name.replace('_', ' ')} {scores[0]:.4f} ({scores[1]:.4f})")
    if fit:
        parts.append(f"it found {optics_text(fit)}, and we {optics_text(scan.optics | scan.optics['aberrations'])}")
    return "; ".join(parts)


def contest(scan: Scan, work: str, ours: list[object], peer: list[str], rounds: int, image: np.ndarray) -> None:
    """Runs sideband before and after each of the peer's rounds, at least thrice, and prints a row of medians."""
    our_runs, their_runs, stages = [run(*ours, folder=scan.folder)], [], []
    for _ in range(rounds):
        their_runs.append(run(sys.executable, SCRIPTS / f"with_{peer[0]}.py", *peer[1:], folder=scan.folder))
        done = json.loads((scan.folder / "done.json").read_text())
        stages.append(done["seconds"])
        our_runs += [run(*ours, folder=scan.folder) for _ in range(2 if rounds == 1 else 1)]
    our_s, their_s = statistics.median(s for s, _ in our_runs), statistics.median(sum(s.values()) for s in stages)
    parts = ", ".join(f"{name} {statistics.median(s[name] for s in stages):.1f}" for name in stages[0])
    peaks_gib = [max(gib for _, gib in runs) for runs in (their_runs, our_runs)]
    cells = [
        done["name"],
        scan.title,
        work,
        f"{their_s:.2f} s" + (f" ({parts})" if len(stages[0]) > 1 else ""),
        f"{our_s:.3f} s",
        f"{their_s / our_s:.{2 if their_s < 10 * our_s else 0}f} ×",
        " / ".join(f"{gib:.2f}" if gib > OWN_GIB else f"< {OWN_GIB}" for gib in peaks_gib),
        describe_agreement(scan, image, done["fit"]),
    ]
    print("|", " | ".join(cells), "|", flush=True)


def beside_whole_job(scan: Scan, peers: list[str], rounds: int) -> None:
    image, ours = scan.brief_peers(), scan.command("reconstruct", "-o", "whole")
    for peer, work in ("h5py", "Only reads"), ("quantem", "Fitted SSB image"), ("py4dstem", "Fitted parallax image"):
        if peer in peers:
            contest(scan, work, ours, [peer], max(rounds, 3) if peer == "h5py" else rounds, image)


def beside_libertem(scan: Scan, rounds: int) -> None:
    ours = scan.command("image", "--mask", "mask.npy", "-o", "sums.npy")
    run(*ours, folder=scan.folder)
    contest(scan, "Bright-field image", ours, ["libertem"], rounds, np.load(scan.folder / "sums.npy"))

    master, perfect = scan.folder / "corner_master.h5", scan.folder / "perfect.json"
    side = min(CORNER, *scan.shape)
    run(*scan.command("convert", master, "--region", f"0:{side},0:{side}"), folder=scan.folder)
    perfect.write_text(json.dumps(scan.optics | {"aberrations": {}}))
    corner = Scan(master, scan.folder / "corner", scan.microscope)
    given = ["--calibration", perfect, "--no-fit", "--descan", "none"]
    image = corner.brief_peers(*given)
    ours = corner.command("reconstruct", "-o", "whole", "--upsample", 1, *given)
    contest(corner, "SSB image, no aberrations", ours, ["libertem", "ssb"], rounds, image)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("master", nargs="?", type=Path, help="the scan for every peer")
    parser.add_argument("--large", type=Path, help="a scan for h5py alone, since the others could not hold it")
    parser.add_argument("--only", default=",".join(PEERS))
    parser.add_argument("--rounds", type=int, default=1, help="runs of each peer; h5py gets at least 3")
    for name in "kv", "semiangle", "step":
        parser.add_argument(f"--{name}", help="unless the files record it")
    arguments = parser.parse_args()
    peers = arguments.only.lower().split(",")
    if set(peers) - set(PEERS) or arguments.rounds < 1:
        parser.error(f"--only takes some of {','.join(PEERS)}, and --rounds at least 1")
    microscope = [f"--{name}={value}" for name in ("kv", "semiangle", "step") if (value := getattr(arguments, name))]

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        master = arguments.master or folder / "medium_master.h5"
        if not arguments.master:
            run(PROGRAM, "simulate", master, "--preset", "medium", folder=folder)
        print("| Peer | Scan | Its work | Its time | sideband | Faster by | Peak GiB, its / ours | Images agree |")
        print("|---|---|---|---|---|---|---|---|")
        if arguments.large:
            beside_whole_job(Scan(arguments.large.resolve(), folder / "large", microscope), ["h5py"], arguments.rounds)
        scan = Scan(master.resolve(), folder / "scan", microscope)
        beside_whole_job(scan, peers, arguments.rounds)
        if "libertem" in peers:
            beside_libertem(scan, arguments.rounds)


if __name__ == "__main__":
    main()
