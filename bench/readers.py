"""Times loading a 1 GB scan in each format, beside RosettaSciIO and a plain read of the file, from a warm page cache.

    cmake --build build --target bench_read_frames
    python3 bench/readers.py [FORMAT ...] [--out results.json]

Needs rosettasciio and the tests' packages. What is timed:

    reader      opens the file and hands every decoded frame to all threads, in buffers that are reused
    plain_read  does the same with the file's bytes, on as many threads
    load        the command `sideband image --mean`, which also compresses every pixel into the resident scan
    peer        RosettaSciIO, or NumPy, tifffile or SciPy, until a [scan][detector] array is in memory

Only `load` includes starting a program. A ratio above 1 means that sideband is the faster.
"""

import argparse
import importlib
import json
import os
import subprocess
import sys
import tempfile
import time
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import scipy.io
import tifffile

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests/command"))
make = importlib.import_module("scan_files")

COLUMNS, SIDE = 128, 128
RATIOS = [("plain_read", "reader"), ("peer", "reader"), ("plain_read", "load"), ("peer", "load")]
Peer = Callable[[], object] | None
Case = tuple[Path, list[str], Peer]


def scan_row() -> np.ndarray:
    """Poisson counts in a disk with a weak dark field. Every row of the scan is this one."""
    radius = np.hypot(*(np.indices((SIDE, SIDE)) - SIDE / 2))
    return np.random.default_rng(0).poisson(np.where(radius < 0.28 * SIDE, 15, 0.1), (COLUMNS, SIDE, SIDE)).astype("u2")


def rosetta(module: str, path: Path, order: tuple[int, ...] | None = None, **keywords: object) -> Peer:
    def load() -> object:
        data = importlib.import_module(f"rsciio.{module}").file_reader(str(path), **keywords)[0]["data"]
        return np.array(data.transpose(order), order="C") if order or isinstance(data, np.memmap) else data

    return load


def arina(folder: Path, scan: np.ndarray) -> Case:
    path = make.write_arina(folder / "a_master.h5", make.frames_of(scan))
    return path, ["--scan", f"{len(scan)}x{COLUMNS}"], rosetta("arina", path, navigation_shape=scan.shape[:2])


def merlin(folder: Path, scan: np.ndarray, raw: bool = False) -> Case:
    with (path := folder / "a.mib").open("wb") as file:
        for row in range(len(scan)):
            file.write(make.mib(scan[row], raw=raw, first=1 + row * COLUMNS))
    peer = None if raw else rosetta("quantumdetector", path, navigation_shape=(COLUMNS, len(scan)))
    return path, ["--scan", f"{len(scan)}x{COLUMNS}"], peer


def empad(folder: Path, scan: np.ndarray) -> Case:
    analogue = 580 * scan[0] + np.random.default_rng(1).normal(0, 3, scan[0].shape)
    (raw := folder / f"scan_x{COLUMNS}_y{len(scan) // 2}.raw").write_bytes(make.empad_raw(analogue) * (len(scan) // 2))
    (path := folder / "a.xml").write_text(make.empad_xml(raw.name).replace("\n", ""))
    return path, [], rosetta("empad", path)


def gatan(folder: Path, scan: np.ndarray, by_pixel: bool = False) -> Case:
    tags = {"Meta Data": {"Data Order Swapped": np.int32(not by_pixel)}}
    image = make.dm_image(scan.transpose(2, 3, 0, 1) if by_pixel else scan, [(1, "")] * 4, tags) | {"Name": "a"}
    for axis in image["ImageData"]["Calibrations"]["Dimension"]:
        axis["Origin"] = np.float32(0)
    (path := folder / "a.dm4").write_bytes(make.dm({"ImageList": [image], "DocumentObjectList": {}}))
    return path, [], rosetta("digitalmicrograph", path, (2, 3, 0, 1) if by_pixel else None)


def mrc(folder: Path, scan: np.ndarray) -> Case:
    (path := folder / "a.mrc").write_bytes(make.mrc(make.frames_of(scan)))
    return path, ["--scan", f"{len(scan)}x{COLUMNS}"], rosetta("mrc", path)


def hyperspy(folder: Path, scan: np.ndarray) -> Case:
    """Shuffled and deflated, as HyperSpy, fpd and MATLAB save."""
    with h5py.File(path := folder / "a.hspy", "w") as file:
        file.attrs.update(file_format="HyperSpy", file_format_version="3.3")
        signal = file.create_group("Experiments/a")
        for name in ("metadata/General", "metadata/Signal", "original_metadata", "learning_results"):
            signal.create_group(name)
        for axis, size in enumerate(scan.shape):
            signal.create_group(f"axis-{axis}").attrs.update(size=size, scale=1.0, offset=0.0, navigate=axis < 2)
        data = signal.create_dataset("data", scan.shape, "u2", chunks=(4, 4, SIDE, SIDE), compression=4, shuffle=True)
        chunk = zlib.compress(scan[0, :16].view("u1").reshape(-1, 2).T.tobytes(), 4)
        for row, column in np.ndindex(len(scan) // 4, COLUMNS // 4):
            data.id.write_direct_chunk((4 * row, 4 * column, 0, 0), chunk)
    return path, [], rosetta("hspy", path)


def emd(folder: Path, scan: np.ndarray) -> Case:
    """Contiguous, as py4DSTEM saves."""
    with h5py.File(path := folder / "a.emd", "w") as file:
        file.attrs.update(version_major=0, version_minor=2)
        cube = file.create_group("signals/a")
        cube.attrs["emd_group_type"] = 1
        cube["data"] = scan
        for axis, size in enumerate(scan.shape, 1):
            cube.create_dataset(f"dim{axis}", data=np.arange(size)).attrs.update(name="", units="[n_m]")
    return path, [], rosetta("emd", path)


def npy(folder: Path, scan: np.ndarray, order: str = "C") -> Case:
    np.save(path := folder / "a.npy", np.asarray(scan, order=order))
    return path, [], lambda: np.ascontiguousarray(np.load(path))


def raw(folder: Path, scan: np.ndarray) -> Case:
    np.ascontiguousarray(scan).tofile(path := folder / "a.bin")
    return path, ["--scan", f"{len(scan)}x{COLUMNS}", "--raw-detector", f"{SIDE}x{SIDE}", "--raw-type", "u2"], None


def tiff(folder: Path, scan: np.ndarray) -> Case:
    tifffile.imwrite(path := folder / "a.tif", make.frames_of(scan), photometric="minisblack")
    return path, ["--scan", "{}x{}".format(*scan.shape)], lambda: tifffile.imread(path)


def matlab(folder: Path, scan: np.ndarray) -> Case:
    """Deflated, as MATLAB saves by default."""
    scipy.io.savemat(path := folder / "a.mat", {"scan": scan.T}, do_compression=True)
    return path, [], lambda: scipy.io.loadmat(path)


def stempy(folder: Path, scan: np.ndarray) -> Case:
    """Events: one at each pixel that has more counts than a bright one usually does."""
    frames, level = make.frames_of(scan), np.quantile(scan[0], 0.98)
    lists = [np.flatnonzero(frame > level).astype("u4") for frame in frames]
    return make.write_stempy(folder / "a.h5", lists, np.arange(len(frames)), scan.shape, 3), [], None


FORMATS: dict[str, Callable[[Path, np.ndarray], Case]] = {
    "arina": arina,
    "merlin": merlin,
    "merlin-raw": lambda folder, scan: merlin(folder, scan, raw=True),
    "empad": empad,
    "dm4": gatan,
    "dm4-by-pixel": lambda folder, scan: gatan(folder, scan, by_pixel=True),
    "mrc": mrc,
    "hspy": hyperspy,
    "emd": emd,
    "npy": npy,
    "npy-fortran": lambda folder, scan: npy(folder, scan, "F"),
    "npy-float16": lambda folder, scan: npy(folder, scan.astype("f2")),
    "raw": raw,
    "tiff": tiff,
    "matlab": matlab,
    "stempy": stempy,
}


def best_s(work: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def run(*words: str | Path) -> bytes:
    return subprocess.run(words, check=True, capture_output=True).stdout


def read_plainly(paths: list[Path], threads: int) -> None:
    def read_share(thread: int) -> None:
        buffer = bytearray(512 << 10)
        for path in paths:
            with path.open("rb", buffering=0) as file:
                for offset in range(thread * len(buffer), path.stat().st_size, threads * len(buffer)):
                    os.preadv(file.fileno(), [buffer], offset)

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(read_share, range(threads)))


def measure(name: str, folder: Path, arguments: argparse.Namespace) -> dict[str, float]:
    path, words, peer = FORMATS[name](folder, np.broadcast_to(scan_row(), (arguments.rows, COLUMNS, SIDE, SIDE)))
    files, words = list(folder.iterdir()), [*words, "--threads", str(arguments.threads)]
    mean = ["--mean", "--device", "cpu", "-o", folder / "mean.npy", "--overwrite"]
    command = [arguments.build / "sideband", "image", path, *words, *mean]
    return {
        "reader_s": min(
            float(run(arguments.build / "bench_read_frames", path, *words)) for _ in range(arguments.repeats)
        ),
        "load_s": best_s(lambda: run(*command), arguments.repeats),
        "plain_read_s": best_s(lambda: read_plainly(files, arguments.threads), arguments.repeats),
    } | ({"peer_s": best_s(peer, arguments.repeats)} if peer else {})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("formats", nargs="*", default=list(FORMATS), help=", ".join(FORMATS))
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--rows", type=int, default=256, help="of 4 MiB each")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--out", type=Path)
    arguments = parser.parse_args()
    results = {}
    for name in arguments.formats:
        with tempfile.TemporaryDirectory() as folder:
            times = measure(name, Path(folder), arguments)
        ratios = {f"{a}/{b}": times[f"{a}_s"] / times[f"{b}_s"] for a, b in RATIOS if f"{a}_s" in times}
        results[name] = times | ratios
        print(f"{name:12}", *(f"{key} {value:#.3g}" for key, value in results[name].items()), sep="  ", flush=True)
    if arguments.out:
        arguments.out.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
