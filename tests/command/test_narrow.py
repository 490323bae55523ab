"""The library's FP8 and float16 codes against ml_dtypes and NumPy, on every back end."""

import ctypes as c
import os

import ml_dtypes
import numpy as np
import pytest

pytestmark = pytest.mark.plain_build

FORMATS = {"float16": (1, np.float16), "e4m3fn": (2, ml_dtypes.float8_e4m3fn), "e5m2": (3, ml_dtypes.float8_e5m2)}
NO_DEVICE = 6


@pytest.fixture(scope="module", params=["baseline", "avx2", "avx512", "opencl", "cuda"])
def convert(request, sideband):
    """convert(name, array) encodes float32, and decodes anything else."""
    library = c.CDLL(str(next(sideband.path.parent.glob("libsideband.[sd]*"))))
    error, options, context = c.create_string_buffer(1024), c.c_void_p(), c.c_void_p()

    def check(status):
        assert status == 0, error.value.decode()

    def run(name, array):
        number, dtype = FORMATS[name]
        encoding = array.dtype == np.float32
        out = np.empty(array.shape, dtype if encoding else np.float32)
        matrix = (c.c_size_t * 8)(number, 1, array.size, array.ctypes.data)  # an sb_narrow_matrix with no scales
        if encoding:
            check(library.sb_narrow_encode(context, array.ctypes, matrix, out.ctypes, error))
        else:
            check(library.sb_narrow_decode(context, matrix, out.ctypes, error))
        return out

    on_gpu = request.param in ("opencl", "cuda")
    check(library.sb_options_create(None, c.byref(options), error))
    check(library.sb_options_set(options, b"device" if on_gpu else b"cpu-level", request.param.encode(), error))
    check(library.sb_context_create(options, c.byref(context), error))
    library.sb_options_destroy(options)
    request.addfinalizer(lambda: library.sb_context_destroy(context))
    if on_gpu:
        status = library.sb_context_start_device(context, c.create_string_buffer(1024), error)
        if status == NO_DEVICE and request.param not in os.environ.get("SIDEBAND_TEST_DEVICES", ""):
            pytest.skip(error.value.decode())
    return run


def every_value(name):
    dtype = np.dtype(FORMATS[name][1])
    return np.arange(256**dtype.itemsize).astype(f"u{dtype.itemsize}").view(dtype)


@pytest.mark.parametrize("name", FORMATS)
def test_every_code_decodes_alike(convert, name):
    got, wanted = convert(name, every_value(name)), every_value(name).astype(np.float32)
    np.testing.assert_array_equal(got, wanted)
    np.testing.assert_array_equal(np.signbit(got), np.signbit(wanted))


@pytest.mark.parametrize("name", FORMATS)
def test_the_finite_range_encodes_alike(convert, name):
    dtype = FORMATS[name][1]
    # Every tie has its low 12 bits clear, so these floats hold all ties and the neighbours of each.
    bits = (np.arange(1 << 20, dtype=np.uint32)[:, None] << 12) + np.array([0, 1, 0xFFF], np.uint32)
    values = bits.view(np.float32).ravel()
    values = values[np.abs(values) <= float(ml_dtypes.finfo(dtype).max)]
    np.testing.assert_array_equal(convert(name, values).view(np.uint8), values.astype(dtype).view(np.uint8))


@pytest.mark.parametrize("name", FORMATS)
def test_overflow_saturates_and_nan_stays(convert, name):
    top = float(ml_dtypes.finfo(FORMATS[name][1]).max)
    got = convert(name, np.array([1.2 * top, -3e38, np.inf, -np.inf, np.nan], np.float32))
    np.testing.assert_array_equal(got.astype(np.float32), [top, -top, top, -top, np.nan])
