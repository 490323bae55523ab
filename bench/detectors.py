"""Times virtual detectors and region means beside NumPy on the dense array, and checks that they agree.

A drag moves the disk or the region by one pixel, 100 times. Each figure is a median.
"""

import argparse
import ctypes as c
import os
import statistics
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

Array = np.typing.NDArray[Any]
STEPS = 100


class Scan:
    """The few C calls that are timed, with nothing in between."""

    def __init__(self, library: Path, path: Path, options: dict[str, str]) -> None:
        self.library, self.error = c.CDLL(str(library)), c.create_string_buffer(1024)
        settings, context, self.scan = c.c_void_p(), c.c_void_p(), c.c_void_p()
        self.call("sb_options_create", None, c.byref(settings))
        for name, value in options.items():
            self.call("sb_options_set", settings, name.encode(), value.encode())
        self.call("sb_context_create", settings, c.byref(context))
        self.call("sb_scan_open", context, bytes(path), settings, c.byref(self.scan))

    def call(self, name: str, *arguments: object) -> None:
        if getattr(self.library, name)(*arguments, self.error):
            raise RuntimeError(self.error.value.decode())

    def fill(self, name: str, mask: Array, out: Array) -> None:
        self.call(name, self.scan, c.c_void_p(mask.ctypes.data), c.c_void_p(out.ctypes.data))


def median_ms(work: Callable[[Array], object], masks: Iterable[Array], between: Callable[[], object] = int) -> float:
    times = []
    for mask in masks:
        between()
        start = time.perf_counter()
        work(mask)
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def dragged_disks(shape: tuple[int, ...], radius: float) -> list[Array]:
    """A disk that wanders around the middle, to a new place at each step."""
    rows, columns = np.indices(shape)
    places = [(step // 10, step % 10 if step // 10 % 2 else 9 - step % 10) for step in range(STEPS)]
    return [np.hypot(rows - shape[0] / 2 + 5 - y, columns - shape[1] / 2 + 5 - x) <= radius for y, x in places]


def report(name: str, ours_ms: float, numpy_ms: float) -> None:
    print(f"{name:14} {ours_ms:8.3f} ms   NumPy {numpy_ms:7.1f} ms   {numpy_ms / ours_ms:6.0f} x")


def compare(scan: Scan, counts: Array, disk_share: float) -> None:
    sum_type = {"u": np.uint64, "i": np.int64, "f": np.float64}[counts.dtype.kind]
    image, pattern = np.empty(counts.shape[:2], sum_type), np.empty(counts.shape[2:])
    disks = dragged_disks(pattern.shape, disk_share * min(pattern.shape))
    regions = dragged_disks(image.shape, min(77, 0.31 * min(image.shape)))
    no_pixel, one_position = np.zeros(pattern.shape, bool), np.arange(image.size).reshape(image.shape) == 0

    def detector(mask: Array) -> None:
        scan.fill("sb_scan_detector_sum", mask, image)

    def region(mask: Array) -> None:
        scan.fill("sb_scan_mean_pattern", mask, pattern)

    def dense_detector(mask: Array) -> Array:
        return np.asarray(counts.sum(axis=(2, 3), where=mask, dtype=sum_type))

    numpy_ms = median_ms(dense_detector, disks[:3])
    report("full sum", median_ms(detector, disks[:9], lambda: detector(no_pixel)), numpy_ms)
    report("detector drag", median_ms(detector, disks), numpy_ms)
    np.testing.assert_allclose(image, dense_detector(disks[-1]), rtol=1e-12 if sum_type is np.float64 else 0)
    numpy_ms = median_ms(lambda mask: counts[mask].mean(axis=0), regions[:3])
    report("fresh region", median_ms(region, regions[:9], lambda: region(one_position)), numpy_ms)
    report("region drag", median_ms(region, regions), numpy_ms)
    np.testing.assert_allclose(pattern, counts[regions[-1]].mean(axis=0, dtype=np.float64), rtol=1e-9, atol=1e-12)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scan", type=Path, help="a 4-D .npy file, as `sideband convert` writes")
    parser.add_argument("--library", type=Path, default=Path(__file__).parents[1] / "build/libsideband.so")
    parser.add_argument("--disk", type=float, default=0.276, help="the detector's radius, as a share of its width")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--cpu-level", default="avx512")
    parser.add_argument("--threads", default=str(os.cpu_count()), help="NumPy uses one")
    arguments = parser.parse_args()
    options = {"device": arguments.device, "cpu-level": arguments.cpu_level, "threads": arguments.threads}
    options["bad-pixels"] = "none"
    scan, counts = Scan(arguments.library, arguments.scan, options), np.load(arguments.scan)
    print(f"{' x '.join(map(str, counts.shape))} {counts.dtype}")
    scan.call("sb_scan_load", scan.scan)
    compare(scan, counts, arguments.disk)


if __name__ == "__main__":
    main()
