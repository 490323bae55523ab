"""Times calls through the Python package beside the same calls timed inside C, in turns. Each figure is a median.

The C side has its arguments and output ready, and no progress callback. Run it with PYTHONPATH=build/python.
"""

import argparse
import ctypes
import itertools
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import sideband
from sideband import _structs, narrow
from sideband._native import lib
from sideband._options import Options, to_optics

# Each argument of the timed calls is a pointer or an int, and so travels as a pointer does.
TIMER = """#include <time.h>
double timed(int (*call)(void *, void *, void *, void *, void *, void *), void **a) {
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    const int status = call(a[0], a[1], a[2], a[3], a[4], a[5]);
    clock_gettime(CLOCK_MONOTONIC, &end);
    return status ? -1 : (double)(end.tv_sec - start.tv_sec) + 1e-9 * (double)(end.tv_nsec - start.tv_nsec);
}"""


def build_timer() -> Any:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", f"{folder}/t.so"], input=TIMER.encode(), check=True)
        timed = ctypes.CDLL(f"{folder}/t.so").timed
    timed.restype = ctypes.c_double
    return timed


def address(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.ctypes.data
    return ctypes.addressof(value) if isinstance(value, ctypes.Structure | ctypes.Array) else value


def compare(name: str, python: Callable[[], object], context: Any, function: Any, arguments: Callable[[], Any]) -> None:
    error, in_c, in_python, until_s = _structs.sb_error(), [], [], time.perf_counter() + SECONDS
    while len(in_c) < 9 or time.perf_counter() < until_s:
        lib.sb_context_on_progress(context.handle, None, None)
        in_c.append(TIMED(function, (ctypes.c_void_p * 6)(*map(address, (*arguments(), error)))))
        assert in_c[-1] > 0, error.message
        start_s = time.perf_counter()
        python()
        in_python.append(time.perf_counter() - start_s)
    c_us = 1e6 * statistics.median(in_c)
    more_us = 1e6 * statistics.median(np.subtract(in_python, in_c))
    print(f"{name:28} {c_us:12.1f} {more_us:+10.1f} {more_us / c_us:+9.1%}")


def time_scan(scan: sideband.Scan) -> None:
    context, handle = scan.load()._usable()
    pattern, image = np.empty(scan.shape[2:]), np.empty(scan.shape[:2], np.uint64)
    compare("pattern", lambda: scan.pattern(3, 4), context, lib.sb_scan_pattern, lambda: (handle, 3, 4, pattern))
    (row, column), radius = scan.find_disk()
    masks = itertools.cycle([scan.disk(radius / 2, center=(row, column + step)) for step in (0, 1)])
    drag = lib.sb_scan_detector_sum, lambda: (handle, next(masks), image)
    compare("image, dragged a pixel", lambda: scan.image(next(masks)), context, *drag)

    options, made = Options(scan._keywords), (ctypes.c_void_p * 1)()

    def fresh() -> Any:
        lib.sb_result_destroy(made[0])
        return handle, options._as_parameter_, made

    compare("reconstruct", lambda: scan.reconstruct().phase, context, lib.sb_reconstruct, fresh)
    with scan.session(calibration=scan.fit(), no_fit=True) as session:
        view, drawing = _structs.sb_view(to_optics(session), preview=True), _structs.sb_drawing()
        focus_nm = session.calibration["aberrations"]["C10_nm"]
        draw = lib.sb_session_draw, lambda: (session._handle, view, drawing)
        compare("preview", lambda: session.preview(C10_nm=focus_nm), context, *draw)


def time_narrow(side: int) -> None:
    context, values = narrow.kept_context({}), np.random.default_rng(0).standard_normal((side, side), np.float32)
    codes, out = narrow.encode(values, "e4m3fn"), np.empty(side, np.float32)
    a, b = (narrow._coded("a", rows, "e4m3fn", 0.5, None, None) for rows in (codes[:1], codes))
    product = lib.sb_narrow_multiply, lambda: (context.handle, a.c, b.c, None, out)
    compare(f"scaled_matmul, 1 x {side}", lambda: narrow.scaled_matmul(a.codes, codes, 0.5, 0.5), context, *product)
    held = [codes]

    def fresh() -> Any:  # both sides then write to memory from the same allocator
        held[0] = np.empty_like(codes)
        return context.handle, values, b.c, held[0]

    encoding = lib.sb_narrow_encode, fresh
    compare(f"encode, {side} x {side}", lambda: narrow.encode(values, "e4m3fn", 0.5), context, *encoding)


SECONDS, TIMED = 0.3, build_timer()

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", help="a scan at 300 kV, 30 mrad and 0.373 Å (default: a small simulation)")
    source = parser.parse_args().file or sideband.simulate(step=0.373).counts()
    print(f"{'':28} {'C, µs':>12} {'Python adds':>20}")
    time_scan(sideband.open(source, kv=300, semiangle=30, step=0.373, progress=False))
    time_narrow(64)
    time_narrow(4096)
