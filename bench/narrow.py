"""Times the narrow products and conversions beside OpenBLAS in float32, the system's and NumPy's.

Weights are rotated through more memory than the cache holds.
"""

import argparse
import ctypes as c
import ctypes.util
import itertools
import os
import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

for forced in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # OpenBLAS reads these as it loads
    os.environ.pop(forced, None)

import numpy as np  # noqa: E402

Array = np.typing.NDArray[Any]
Call = Callable[[], object]
FORMATS = {"float16": 1, "e4m3fn": 2, "e5m2": 3, "int8": 4, "int4": 5}
OUTPUTS = 4096
RANDOM = np.random.default_rng(1)


class Matrix(c.Structure):
    _fields_ = (
        ("format", c.c_int),
        ("shape", c.c_size_t * 2),
        ("codes", c.c_void_p),
        ("block", c.c_size_t * 2),
        ("scales", c.c_void_p),
        ("scale_count", c.c_size_t),
    )


class Extras(c.Structure):
    _fields_ = (
        ("bias", c.c_void_p),
        ("bias_count", c.c_size_t),
        ("silu", c.c_bool),
        ("residual", c.c_void_p),
        ("residual_count", c.c_size_t),
    )


def address(array: Array) -> c.c_void_p:
    return array.ctypes.data_as(c.c_void_p)


def normal(*shape: int) -> Array:
    return RANDOM.standard_normal(shape, np.float32)


class Sideband:
    def __init__(self, library: Path, settings: dict[str, str]) -> None:
        self.library, self.error = c.CDLL(str(library)), c.create_string_buffer(1024)
        self.library.sb_narrow_code_bytes.restype = self.library.sb_narrow_scale_count.restype = c.c_size_t
        self.context, options = c.c_void_p(), c.c_void_p()
        self.call("options_create", None, c.byref(options))
        for name, value in settings.items():
            self.call("options_set", options, name.encode(), value.encode())
        self.call("context_create", options, c.byref(self.context))

    def call(self, name: str, *arguments: object) -> None:
        if getattr(self.library, "sb_" + name)(*arguments, self.error):
            raise SystemExit(self.error.value.decode())

    def bind(self, name: str, *arguments: object) -> Call:
        return partial(self.call, "narrow_" + name, self.context, *arguments)

    def encode(self, values: Array, name: str) -> Matrix:
        """Scales per row, or for int4 per 128 columns."""
        matrix = Matrix(FORMATS[name], values.shape, None, (1, 128 if name == "int4" else 0))
        codes = np.empty(self.library.sb_narrow_code_bytes(c.byref(matrix)), np.uint8)
        scales = np.empty(self.library.sb_narrow_scale_count(c.byref(matrix)), np.float32)
        matrix.codes, matrix.scales, matrix.scale_count = address(codes), address(scales), scales.size
        matrix.arrays = codes, scales
        self.bind("choose_scales", address(values), c.byref(matrix), address(scales))()
        self.bind("encode", address(values), c.byref(matrix), address(codes))()
        return matrix

    def time_product(self, a: Matrix, b: Matrix, cold_bytes: int, extras: Extras | None = None) -> float:
        copies = [c.c_void_p() for _ in range(-(-cold_bytes // b.arrays[0].nbytes))]
        for weights in copies:
            self.bind("weights_create", c.byref(b), c.byref(weights))()
        arguments = c.byref(a), extras and c.byref(extras), address(np.ones((a.shape[0], b.shape[0]), np.float32))
        seconds = median_s([partial(self.call, "narrow_weights_multiply", weights, *arguments) for weights in copies])
        for weights in copies:
            self.library.sb_narrow_weights_destroy(weights)
        return seconds


def median_s(calls: Sequence[Call]) -> float:
    """The lowest of three rounds' medians: for a whole round, a busy system can leave two threads on one core."""
    turns, medians = itertools.cycle(calls), []
    for _ in range(3):
        time.sleep(0.05)  # OpenBLAS's threads spin for a while after a product
        times: list[float] = []
        while sum(times) < 0.05:
            call, start = next(turns), time.perf_counter()
            call()
            times.append(time.perf_counter() - start)
        medians.append(statistics.median(times))
    return min(medians)


def system_blas() -> Callable[[Array, Array, Array], object]:
    blas = c.CDLL(ctypes.util.find_library("openblas") or "libopenblas.so")
    blas.openblas_get_config.restype = c.c_char_p
    print("system:", blas.openblas_get_config().decode())
    row_major, plain, transposed, one, zero = 101, 111, 112, c.c_float(1), c.c_float(0)

    def multiply(a: Array, b: Array, out: Array) -> None:
        (m, k), n, x, w, y = a.shape, len(b), address(a), address(b), address(out)
        if m == 1:
            blas.cblas_sgemv(row_major, plain, n, k, one, w, k, x, 1, zero, y, 1)
        else:
            blas.cblas_sgemm(row_major, plain, transposed, m, n, k, one, x, k, w, k, zero, y, n)

    return multiply


def numpy_blas() -> Callable[[Array, Array, Array], object]:
    for path in Path(np.__file__).parents[1].glob("numpy.libs/libscipy_openblas64*"):
        config = c.CDLL(str(path)).scipy_openblas_get_config64_
        config.restype = c.c_char_p
        print("NumPy: ", config().decode())
    return lambda a, b, out: np.matmul(a, b.T, out=out)


def products(sideband: Sideband, columns: int, all_rows: list[int], cold_bytes: int) -> None:
    blases = system_blas(), numpy_blas()
    weights = normal(OUTPUTS, columns)
    copies = [weights.copy() for _ in range(-(-cold_bytes // weights.nbytes))]
    narrow = {name: sideband.encode(weights, name) for name in FORMATS}
    decode = sideband.bind("decode", c.byref(narrow["e4m3fn"]), address(weights))
    print(f"ms for M x {columns} by {OUTPUTS} x {columns}; 'decode+' decodes e4m3fn first and calls the faster BLAS")
    print("".join(f"{name:>9}" for name in ("M", "system", "NumPy", "decode+", "fp8xfp8", *FORMATS)))
    for rows in all_rows:
        a, out = normal(rows, columns), np.ones((rows, OUTPUTS), np.float32)
        times = [median_s([partial(blas, a, b, out) for b in copies]) for blas in blases]
        faster = partial(blases[times.index(min(times))], a, weights, out)
        times.append(median_s([decode]) + median_s([faster]))
        times.append(sideband.time_product(sideband.encode(a, "e4m3fn"), narrow["e4m3fn"], cold_bytes))
        times += [sideband.time_product(Matrix(0, a.shape, address(a)), b, cold_bytes) for b in narrow.values()]
        print(f"{rows:9}" + "".join(f"{1e3 * t:9.3f}" for t in times), flush=True)


def extras(sideband: Sideband, columns: int, all_rows: list[int], cold_bytes: int) -> None:
    b, bias = sideband.encode(normal(OUTPUTS, columns), "e4m3fn"), normal(OUTPUTS)
    print("ms for M, without and with bias, SiLU and residual")
    for rows in all_rows:
        a, residual = sideband.encode(normal(rows, columns), "e4m3fn"), normal(rows, OUTPUTS)
        fused = Extras(address(bias), bias.size, True, address(residual), residual.size)
        print(rows, *(f"{1e3 * sideband.time_product(a, b, cold_bytes, e):.3f}" for e in (None, fused)))


def conversions(sideband: Sideband, columns: int, all_rows: list[int], cold_bytes: int) -> None:
    values = normal(cold_bytes // (4 * columns), columns)
    back = np.ones_like(values)
    print("format, GB/s of float32 to choose scales, to encode and to decode, and the rms error on normal values")
    for name in FORMATS:
        matrix = sideband.encode(values, name)
        calls = (
            sideband.bind("choose_scales", address(values), c.byref(matrix), address(matrix.arrays[1])),
            sideband.bind("encode", address(values), c.byref(matrix), address(matrix.arrays[0])),
            sideband.bind("decode", c.byref(matrix), address(back)),
        )
        rates = [f"{values.nbytes / median_s([call]) / 1e9:.1f}" for call in calls]
        print(name, *rates, f"{np.std(back[:256] - values[:256]):.3%}")


def crossovers(sideband: Sideband, columns: int, all_rows: list[int], cold_bytes: int) -> None:
    print("M, and the N x K from which the GPU wins, with resident weights and without (inf: no GPU, or never)")
    for rows in all_rows:
        counts = c.c_double(), c.c_double()
        for resident, count in zip((True, False), counts, strict=True):
            sideband.bind("crossover", c.c_size_t(rows), resident, c.byref(count))()
        print(rows, *(count.value for count in counts))


def main() -> None:
    tables = {table.__name__: table for table in (products, extras, conversions, crossovers)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=tables, default=list(tables))
    parser.add_argument("--columns", type=int, default=4096, help="K")
    parser.add_argument("--rows", type=int, nargs="+", default=[1, 4, 64, 1024], help="M")
    parser.add_argument("--cold-mib", type=int, default=256, help="how much to rotate through: several times the cache")
    parser.add_argument("--set", nargs=2, action="append", default=[], help="an option, such as: --set device cuda")
    parser.add_argument("--library", type=Path, default=Path(__file__).parents[1] / "build/libsideband.so")
    given = parser.parse_args()
    sideband = Sideband(given.library, dict(given.set))
    for name in given.tables:
        tables[name](sideband, given.columns, given.rows, given.cold_mib << 20)


if __name__ == "__main__":
    main()
