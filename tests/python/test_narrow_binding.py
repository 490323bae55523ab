"""sideband.narrow against ml_dtypes and float64 products."""

import ml_dtypes
import numpy as np
import pytest
from sideband import narrow

FLOATS = {"e4m3fn": ml_dtypes.float8_e4m3fn, "e5m2": ml_dtypes.float8_e5m2, "float16": np.float16}


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def assert_product(got, expected):
    assert got.dtype == np.float32
    np.testing.assert_allclose(got, expected, atol=1e-5 * np.abs(expected).max())  # float32 sums of 300 terms


@pytest.mark.parametrize("format", FLOATS)
@pytest.mark.parametrize("values", [normal(7), normal(3, 5, 9).T * 30, np.float32(1.3), normal(0, 4), [[1, 2.2]]])
def test_codes_are_ml_dtypes(format, values):
    expected = np.asarray(values, np.float32).astype(FLOATS[format])
    codes = narrow.encode(values, format)
    np.testing.assert_array_equal(codes, expected.view(codes.dtype), strict=True)
    for held in (codes, expected):
        np.testing.assert_array_equal(narrow.decode(held, format), expected.astype(np.float32), strict=True)


@pytest.mark.parametrize("scale_a", [0.5, np.linspace(1, 2, 5), np.linspace(1, 2, 5)[:, None]])
@pytest.mark.parametrize("scale_b", [np.float32(3), np.linspace(1, 2, 12), np.arange(1, 7).reshape(2, 3)])
def test_scaled_matmul(scale_a, scale_b):
    a, b = normal(5, 300).astype(FLOATS["e4m3fn"]), normal(300, 12).T.astype(FLOATS["e4m3fn"])
    wide_b = np.kron(scale_b, np.ones((6, 100))) if np.ndim(scale_b) == 2 else np.reshape(scale_b, (-1, 1))
    expected = (a.astype(float) * np.reshape(scale_a, (-1, 1))) @ (b.astype(float) * wide_b).T
    assert_product(narrow.scaled_matmul(a.view(np.uint8), b.view(np.uint8), scale_a, scale_b), expected)


@pytest.mark.parametrize(("format", "largest"), [("int8", 127), ("int4", 7)])
def test_resident_weights_with_extras(format, largest):
    x, w, bias, residual = normal(2, 3, 301), normal(11, 301), normal(11), normal(2, 3, 11)
    scales = narrow.choose_scales(w, format)
    codes = narrow.encode(w, format, scales)
    rounded = narrow.decode(codes, format, scales, columns=301)
    assert np.abs(rounded - w).max() <= np.abs(w).max() / largest / 2 * 1.001
    weights = narrow.Weights(codes, format, scales, columns=301)
    sums = x.astype(float) @ rounded.T + bias
    extras = {"bias": bias, "silu": True, "residual": residual}
    once = narrow.scaled_matmul(x, codes, None, scales, format=format, threads=1, **extras)
    codes[:] = 0
    for got in (once, weights.multiply(x, **extras)):
        assert_product(got, sums / (1 + np.exp(-sums)) + residual)


CODES = np.zeros((4, 6), np.uint8)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: narrow.encode([1], "fp8"), "e4m3fn"),
        (lambda: narrow.encode([np.nan], "int8"), "NaN"),
        (lambda: narrow.decode(np.zeros(3), "e4m3fn"), "float64"),
        (lambda: narrow.decode(CODES.view(FLOATS["e5m2"]), "e4m3fn"), "float8_e5m2"),
        (lambda: narrow.decode(CODES, "int4", columns=20), "10"),
        (lambda: narrow.decode(CODES, "e5m2", np.ones((3, 3))), "evenly"),
        (lambda: narrow.decode(CODES, "e5m2", np.ones((3, 2)), block=(2, 2)), r"\(2, 3\)"),
        (lambda: narrow.scaled_matmul(CODES, CODES.T), "same K"),
        (lambda: narrow.scaled_matmul(CODES, CODES, np.ones(3)), "3 scales"),
        (lambda: narrow.scaled_matmul(CODES, CODES, bias=[1]), "bias"),
        (lambda: narrow.scaled_matmul(CODES, CODES[0]), r"\(N, K\)"),
    ],
)
def test_mistakes_are_named(call, words):
    with pytest.raises(ValueError, match=words):
        call()
