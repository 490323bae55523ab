"""Matrices in 16, 8 and 4 bits, multiplied without expanding them in memory.

The formats are "float16", "e4m3fn", "e5m2", "int8" and "int4". A value is its code times a scale. A scale is a number,
one for each row, or a 2-D array with one for each `block` of (rows, columns), where 0 stands for all. The block can be
left out when the scales divide the matrix evenly. int4 packs two values to a byte along the last axis, so an odd
number of `columns` must be stated. Every call also takes `device`, `threads`, `memory` and `cpu_level`.
"""

import ctypes
import functools
import math
import weakref
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._context import kept_context
from ._errors import OptionError
from ._images import Floats
from ._keywords import ContextKeywords, Unpack
from ._native import call, lib
from ._structs import sb_narrow_extras, sb_narrow_matrix

__all__ = ["Weights", "choose_scales", "crossover", "decode", "encode", "scaled_matmul"]

Block = tuple[int, int]

# In the order of sb_narrow_format: the type that holds the codes, and the others that hold the same bits.
_CODE_TYPES = [np.dtype(name) for name in ("float32", "float16", "uint8", "uint8", "int8", "uint8")]
_SAME_BITS = ((), ("uint16",), ("float8_e4m3fn",), ("float8_e5m2",), ("uint8",), ())
_INT4 = 5
_INT4_BLOCK = (1, 128)


@functools.cache
def _format(name: str) -> int:
    number = ctypes.c_int()
    call(lib.sb_narrow_format_named, _native.encode(name), number)
    return number.value


def _floats(values: ArrayLike) -> Floats:
    return np.asarray(values, np.float32, order="C")


class _Matrix:
    """An sb_narrow_matrix over an array's last axis and all the others, which keeps its arrays alive."""

    def __init__(self, format: int, shape: tuple[int, ...], scale: ArrayLike | None, block: Block | None) -> None:
        self.shape = shape
        rows, columns = math.prod(shape[:-1]), shape[-1] if shape else 1
        self.c = sb_narrow_matrix(format, rows, columns)
        if scale is not None:
            self._scales = _floats(scale)
            self.c.scales, self.c.scale_count = self._scales.ctypes.data, self._scales.size
            if block is None and self._scales.size != 1:
                block = _even_block(self._scales.shape, rows, columns, format)
        if block is not None:
            if len(block) != 2 or min(block) < 0:
                raise OptionError(f"block is {block}; give the rows and columns that share a scale, with 0 for all")
            self.c.block = tuple(block)
            if scale is not None and self._scales.ndim == 2 and self._scales.shape != self.grid():
                raise OptionError(
                    f"the scales' shape is {self._scales.shape}, but blocks of {block} need {self.grid()}"
                )

    def grid(self) -> tuple[int, ...]:
        sides = zip((self.c.rows, self.c.columns), self.c.block, strict=True)
        return tuple(math.ceil(length / block) if block else 1 for length, block in sides)

    def hold(self, codes: NDArray[Any]) -> "_Matrix":
        self.codes = codes
        self.c.codes = codes.ctypes.data
        return self


def _even_block(grid: tuple[int, ...], rows: int, columns: int, format: int) -> Block:
    if len(grid) == 1:
        return 1, 0
    if format == _INT4 and grid == (rows, math.ceil(columns / _INT4_BLOCK[1])):
        return _INT4_BLOCK
    if len(grid) != 2 or 0 in grid or rows % grid[0] or columns % grid[1]:
        raise OptionError(f"scales of shape {grid} do not divide {rows} x {columns} values evenly; give their block")
    return rows // grid[0], columns // grid[1]


def _coded(
    name: str, codes: ArrayLike, format: str, scale: ArrayLike | None, block: Block | None, columns: int | None
) -> _Matrix:
    number = _format(format)
    array = _floats(codes) if format == "float32" else np.asarray(codes, order="C")
    wanted = _CODE_TYPES[number]
    if array.dtype != wanted and not (array.dtype.isnative and array.dtype.name in _SAME_BITS[number]):
        raise OptionError(f"{name} holds {array.dtype}, but {format} codes are {wanted}; encode it, or name its format")
    shape = array.shape
    if number == _INT4:
        held = shape[-1] if shape else 1
        if columns is not None and (columns + 1) // 2 != held:
            raise OptionError(f"{name} has {held} bytes in a row, but {columns} int4 values need {(columns + 1) // 2}")
        shape = (*shape[:-1], 2 * held if columns is None else columns)
    return _Matrix(number, shape, scale, block).hold(array)


def choose_scales(
    values: ArrayLike, format: str, block: Block | None = None, **options: "Unpack[ContextKeywords]"
) -> Floats:
    """A 2-D array of scales that give each block's largest value the largest code.

    By default there is one scale, or for int4 one for each 128 values of a row.
    """
    array, number, context = _floats(values), _format(format), kept_context(options)
    like = _Matrix(number, array.shape, None, block or (_INT4_BLOCK if number == _INT4 else (0, 0)))
    scales = np.empty(like.grid(), np.float32)
    context.run(lib.sb_narrow_choose_scales, context.handle, array.ctypes.data, like.c, scales.ctypes.data)
    return scales


def encode(
    values: ArrayLike,
    format: str,
    scale: ArrayLike | None = None,
    *,
    block: Block | None = None,
    **options: "Unpack[ContextKeywords]",
) -> NDArray[Any]:
    """Divides by the scale, rounds to nearest even and saturates. Codes are uint8, or int8 or float16 for those."""
    array, number, context = _floats(values), _format(format), kept_context(options)
    like = _Matrix(number, array.shape, scale, block)
    shape = (*array.shape[:-1], (like.c.columns + 1) // 2) if number == _INT4 else array.shape
    codes = np.empty(shape, _CODE_TYPES[number])
    context.run(lib.sb_narrow_encode, context.handle, array.ctypes.data, like.c, codes.ctypes.data)
    return codes


def decode(
    codes: ArrayLike,
    format: str,
    scale: ArrayLike | None = None,
    *,
    block: Block | None = None,
    columns: int | None = None,
    **options: "Unpack[ContextKeywords]",
) -> Floats:
    """The values of codes, times their scale."""
    matrix, context = _coded("codes", codes, format, scale, block, columns), kept_context(options)
    values = np.empty(matrix.shape, np.float32)
    context.run(lib.sb_narrow_decode, context.handle, matrix.c, values.ctypes.data)
    return values


def _activations(a: ArrayLike, format: str | None, usual: str, scale: ArrayLike | None, block: Block | None) -> _Matrix:
    array = np.asarray(a)
    if format is None:
        is_plain = array.dtype in (np.float16, np.float32, np.float64)
        format = usual if not is_plain else "float16" if array.dtype == np.float16 else "float32"
    if array.ndim == 0:
        raise OptionError("a is a single number; give an (M, K) matrix")
    return _coded("a", array, format, scale, block, None)


def _weights(b: ArrayLike, format: str, scale: ArrayLike | None, block: Block | None, columns: int | None) -> _Matrix:
    matrix = _coded("b", b, format, scale, block, columns)
    if len(matrix.shape) != 2:
        raise OptionError(f"b's shape is {matrix.shape}; give an (N, K) matrix")
    return matrix


class _Product:
    """The output of a product, and its sb_narrow_extras."""

    def __init__(
        self, a: _Matrix, outputs: int, bias: ArrayLike | None, silu: bool, residual: ArrayLike | None
    ) -> None:
        self.out = np.empty((*a.shape[:-1], outputs), np.float32)
        self.extras = sb_narrow_extras(silu=silu)
        if bias is not None:
            self._bias = _floats(bias)
            self.extras.bias, self.extras.bias_count = self._bias.ctypes.data, self._bias.size
        if residual is not None:
            self._residual = _floats(residual)
            if self._residual.shape != self.out.shape:
                raise OptionError(f"residual's shape is {self._residual.shape}; give the product's, {self.out.shape}")
            self.extras.residual, self.extras.residual_count = self._residual.ctypes.data, self._residual.size


def scaled_matmul(
    a: ArrayLike,
    b: ArrayLike,
    scale_a: ArrayLike | None = None,
    scale_b: ArrayLike | None = None,
    *,
    format: str = "e4m3fn",
    format_a: str | None = None,
    block_a: Block | None = None,
    block_b: Block | None = None,
    bias: ArrayLike | None = None,
    silu: bool = False,
    residual: ArrayLike | None = None,
    **options: "Unpack[ContextKeywords]",
) -> Floats:
    """silu(a bᵀ + bias) + residual, for `a` of (M, K) and `b` of (N, K), summed in float32.

    `b` holds codes of `format`. So does `a`, unless it holds floats or `format_a` says otherwise.
    """
    left, context = _activations(a, format_a, format, scale_a, block_a), kept_context(options)
    right = _weights(b, format, scale_b, block_b, left.c.columns)
    product = _Product(left, right.c.rows, bias, silu, residual)
    context.run(lib.sb_narrow_multiply, context.handle, left.c, right.c, product.extras, product.out.ctypes.data)
    return product.out


class Weights:
    """A copy of an (N, K) matrix of codes that stays on the device between products."""

    def __init__(
        self,
        codes: ArrayLike,
        format: str = "e4m3fn",
        scale: ArrayLike | None = None,
        *,
        block: Block | None = None,
        columns: int | None = None,
        **options: "Unpack[ContextKeywords]",
    ) -> None:
        matrix, context = _weights(codes, format, scale, block, columns), kept_context(options)
        self.format, self.shape, self._context = format, matrix.shape, context
        with context:
            self._handle = context.own(lib.sb_narrow_weights_destroy)
            weakref.finalize(self, context.discard, self._handle)
            context.run(lib.sb_narrow_weights_create, context.handle, matrix.c, self._handle)

    def multiply(
        self,
        a: ArrayLike,
        scale: ArrayLike | None = None,
        *,
        format: str | None = None,
        block: Block | None = None,
        bias: ArrayLike | None = None,
        silu: bool = False,
        residual: ArrayLike | None = None,
    ) -> Floats:
        """As `scaled_matmul`, with these weights as `b`. The scale, format and block are those of `a`."""
        left = _activations(a, format, self.format, scale, block)
        product = _Product(left, self.shape[0], bias, silu, residual)
        self._context.run(lib.sb_narrow_weights_multiply, self._handle, left.c, product.extras, product.out.ctypes.data)
        return product.out


def crossover(rows: int, *, resident: bool = False, **options: "Unpack[ContextKeywords]") -> float:
    """The N × K from which the GPU beats the CPU at products with this many rows; infinite if it never does."""
    count, context = ctypes.c_double(), kept_context(options)
    context.run(lib.sb_narrow_crossover, context.handle, max(rows, 0), resident, count)
    return count.value
