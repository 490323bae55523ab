"""Images, and what the library makes of a calibration."""

import ctypes
import math
import os
from collections.abc import Callable
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._errors import OptionError
from ._native import Path, call, call_for_bytes, encode, lib, switch, whole
from ._options import Calibration, from_optics, to_optics
from ._structs import sb_image, sb_target

Floats = NDArray[np.float32]
Pair = tuple[float, float]


def copy_of(image: sb_image) -> Floats:
    """An sb_image's values, in memory of their own."""
    values = np.empty((image.slices, *image.size) if image.slices else tuple(image.size), np.float32)
    ctypes.memmove(values.ctypes.data, image.values, values.nbytes)
    return values


def _with_image(values: ArrayLike, pixel_A: float | Pair | None, use: Callable[[sb_image], Any]) -> Any:
    array = np.ascontiguousarray(values, np.float32)
    if array.ndim != 2:
        raise OptionError(f"the image's shape is {array.shape}; give a 2-D array")
    pixel = np.broadcast_to(math.nan if pixel_A is None else pixel_A, 2)
    return use(sb_image(b"image", array.ctypes.data, array.shape, tuple(pixel)))


def save_image(path: Path, values: ArrayLike, pixel_A: float | Pair | None = None, *, overwrite: bool = False) -> None:
    """Writes a .tif (float32, with the pixel size as ImageJ reads it) or a .png (with a scale bar)."""
    writers = {".tif": lib.sb_save_tiff, ".tiff": lib.sb_save_tiff, ".png": lib.sb_save_png}
    write = writers.get(os.path.splitext(path)[1].lower())
    if write is None:
        raise OptionError(f"{os.fspath(path)} ends in neither .tif nor .png; for .npy use numpy.save")
    _with_image(values, pixel_A, lambda image: call(write, image, sb_target(encode(path), switch(overwrite))))


def png(values: ArrayLike, pixel_A: Pair) -> bytes:
    """A picture with a scale bar."""
    data: bytes = _with_image(values, pixel_A, lambda image: call_for_bytes(lib.sb_encode_png, image))
    return data


def _figure(function: Callable[..., int], subject: object, side: int, *more: float) -> tuple[Floats, Pair]:
    figure = sb_image()
    call(function, subject, whole(side), *more, figure)
    try:
        return copy_of(figure), (figure.pixel_A[0], figure.pixel_A[1])
    finally:
        lib.sb_figure_free(figure)


def spectrum(values: ArrayLike, side: int = 512) -> Floats:
    """The logarithm of an image's power spectrum, averaged over windowed tiles of up to `side` pixels."""
    figure: Floats = _with_image(values, None, lambda image: _figure(lib.sb_figure_spectrum, image, side)[0])
    return figure


def smooth(values: ArrayLike, pixel_A: float | Pair, side: int = 512, *, low_pass: float = 0) -> tuple[Floats, Pair]:
    """An image for display, and its pixel size in Å: enlarged by Fourier interpolation to at least `side` pixels.

    A Gaussian `low_pass` halves detail of that period, in Å.
    """
    figure: tuple[Floats, Pair] = _with_image(
        values, pixel_A, lambda image: _figure(lib.sb_figure_smooth, image, side, low_pass)
    )
    return figure


@overload
def probe(calibration: Calibration, side: int = 256, *, wave: Literal[False] = False) -> tuple[Floats, Pair]: ...
@overload
def probe(calibration: Calibration, side: int = 256, *, wave: Literal[True]) -> tuple[NDArray[np.complex64], Pair]: ...
def probe(calibration: Calibration, side: int = 256, *, wave: bool = False) -> tuple[NDArray[Any], Pair]:
    """The probe's intensity at the specimen's mid-depth, or its complex `wave`, and its pixel size in Å."""
    if not wave:
        return _figure(lib.sb_figure_probe, to_optics(calibration), side)
    (real, imaginary), pixel_A = _figure(lib.sb_figure_probe_wave, to_optics(calibration), side)
    return real + 1j * imaginary, pixel_A


def phase_plate(calibration: Calibration, side: int = 256) -> Floats:
    """The lens phase in radians over the aperture, and NaN outside it."""
    return _figure(lib.sb_figure_phase_plate, to_optics(calibration), side)[0]


def other_branch(calibration: Calibration) -> dict[str, Any]:
    """The optics 180° round, which explain a scan equally well and negate its phase."""
    return from_optics(lib.sb_optics_other_branch(to_optics(calibration)))
