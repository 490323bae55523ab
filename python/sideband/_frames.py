"""Arrays and other programs' data sets as sources of frames."""

import ctypes
import math
import os
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._context import resumable
from ._errors import InputError
from ._native import TYPES, encode, lib, whole
from ._structs import sb_frame_source, sb_python_reader, sb_scan_info

# Asking Dask for less is mostly overhead.
_LEAST_TILE_BYTES = 8 << 20
# Frames are read row by row, so a whole band of tiles is needed at once, and two while threads straddle their border.
# Chunks too tall for this are computed in parts.
_MOST_BAND_BYTES = 256 << 20
# Before loading, the library samples this many parts of the scan at once.
_SURVEYED_PLACES = 9


class Described(NamedTuple):
    """An array and what its owner knows of it. The library interprets the units."""

    array: Any
    by: str = ""
    axes: Sequence[tuple[Any, Any]] = ()  # the scale and units of each
    voltage_kV: Any = None
    semiangle_mrad: Any = None


def _from_py4dstem(cube: Any) -> Described:
    c = cube.calibration
    scan, detector = (c.get_R_pixel_size(), c.get_R_pixel_units()), (c.get_Q_pixel_size(), c.get_Q_pixel_units())
    axes = (scan, scan, detector, detector)
    return Described(cube.data, "py4DSTEM's calibration", axes, None, c.get_convergence_semiangle_mrad())


def _from_hyperspy(signal: Any) -> Described:
    manager, microscope = signal.axes_manager, "Acquisition_instrument.TEM."
    if manager.signal_dimension != 2:
        raise InputError(
            "this HyperSpy signal's signal axes are not a detector's two; use its transpose(signal_axes=2)"
        )
    in_order = sorted(manager.navigation_axes + manager.signal_axes, key=lambda axis: axis.index_in_array)
    axes = [(getattr(axis, "scale", None), axis.units) for axis in in_order]
    known = (signal.metadata.get_item(microscope + name) for name in ("beam_energy", "convergence_angle"))
    return Described(signal.data, "HyperSpy's axes and metadata", axes, *known)


def _from_quantem(dataset: Any) -> Described:
    array = dataset.numpy() if dataset.array is None else dataset.array
    return Described(array, "quantem's sampling", list(zip(dataset.sampling, dataset.units, strict=True)))


def describe(source: Any) -> Described:
    """Knows a data set by what it offers, so that none of these programs is imported."""
    if hasattr(source, "axes_manager"):
        return _from_hyperspy(source)
    if hasattr(source, "calibration") and hasattr(source, "data"):
        return _from_py4dstem(source)
    if hasattr(source, "sampling") and hasattr(source, "array"):
        return _from_quantem(source)
    if hasattr(source, "shape") and hasattr(source, "dtype"):
        return Described(source)
    raise TypeError(
        f"a {type(source).__name__} is not a scan; give a path, a NumPy, h5py or Dask array, "
        "or a py4DSTEM, HyperSpy or quantem data set"
    )


def _files_behind(array: Any) -> Iterator[tuple[str, bool]]:
    """The files that a memory map, an h5py data set or a Dask array of those reads, and whether it may write each."""
    if isinstance(array, np.memmap) and array.filename:
        yield os.fspath(array.filename), array.mode in ("r+", "w+")
    elif isinstance(array, np.ndarray):
        yield from _files_behind(array.base)
    elif hasattr(array, "virtual_sources"):
        path, writable = array.file.filename, array.file.mode != "r"
        yield path, writable
        for source in array.virtual_sources() if array.is_virtual else ():
            yield os.path.join(os.path.dirname(path), source.file_name), writable
        for name, _, _ in array.external or ():
            yield name, writable
    elif hasattr(array, "dask"):
        for name, layer in getattr(array.dask, "layers", {}).items():
            for original in layer.values() if str(name).startswith("original-") else ():
                yield from _files_behind(original)


def _held_type(stored: Any) -> np.dtype[Any]:
    name = np.dtype(stored).name
    held = {"bool": "uint8", "float16": "float32"}.get(name, name)
    if held not in TYPES:
        raise InputError(f"the array holds {name}; a scan holds whole or real numbers")
    return np.dtype(held)


class Tiles:
    """Reads frames from anything that slices, in tiles of scan positions that follow its chunks."""

    def __init__(self, array: Any, dtype: np.dtype[Any]) -> None:
        self._array, self._dtype = array, dtype
        self._is_stack = len(array.shape) == 3  # seen as a single column of positions
        self._frame = tuple(array.shape[-2:])
        self._columns = 1 if self._is_stack else array.shape[-3]
        self._rows = array.shape[0] if self._is_stack else array.shape[-4]
        self._frame_bytes = max(1, math.prod(self._frame) * dtype.itemsize)
        chunk = getattr(array, "chunksize", None) or getattr(array, "chunks", None) or (1,) * 5
        chunk = chunk[len(array.shape) == 5 :]
        least = math.ceil(_LEAST_TILE_BYTES / self._frame_bytes)
        self._width = max(1, min(self._columns, chunk[1] * math.ceil(least / max(1, chunk[0] * chunk[1]))))
        height = chunk[0] * math.ceil(least / max(1, chunk[0] * self._width))
        self._height = max(1, min(height, _MOST_BAND_BYTES // max(1, self._columns * self._frame_bytes)))
        affordable = 2 * _MOST_BAND_BYTES // (self._height * self._width * self._frame_bytes)
        self._room = max(2 * math.ceil(self._columns / self._width), min(_SURVEYED_PLACES, affordable))
        self._held: OrderedDict[tuple[int, int, int], NDArray[Any]] = OrderedDict()
        self._reading: list[Tiles] = []
        self._shares = False

    def _tile(self, scan: int, top: int, left: int) -> NDArray[Any]:
        key = scan, top, left
        if key not in self._held:
            if len(self._held) == self._room:
                self._held.popitem(last=False)
            rows, columns = slice(top, top + self._height), slice(left, left + self._width)
            if self._is_stack:
                self._held[key] = np.asarray(self._array[rows])[None]
            else:
                self._held[key] = np.asarray(self._array[(scan, rows, columns)[len(self._array.shape) == 4 :]])
        self._held.move_to_end(key)
        return self._held[key]

    def read(self, first: int, count: int, address: int) -> None:
        """Copies frames to memory."""
        if self._reading and self._reading[0] is not self:
            self._reading[0].forget()
        self._reading[:] = [self] if self._shares else []
        memory = (ctypes.c_char * (count * self._frame_bytes)).from_address(address)
        out = np.frombuffer(memoryview(memory), self._dtype).reshape(count, *self._frame)
        done = 0
        while done < count:
            row, column = divmod(first + done, self._columns)
            scan, row = divmod(row, self._rows)
            down, across = row % self._height, column % self._width
            tile = self._tile(scan, row - down, column - across)
            run = (tile[0, down:] if self._is_stack else tile[down, across:])[: count - done]
            if len(run) == 0:
                raise InputError("the array gave fewer frames than its shape says; open it again")
            out[done : done + len(run)] = run
            done += len(run)

    def take_turns(self, reading: "list[Tiles]") -> None:
        """Of all that are given this list, only the one that was read last holds any tiles."""
        self._reading, self._shares = reading, True

    def forget(self) -> None:
        """Frees the tiles."""
        self._held = OrderedDict()


class Frames:
    """An sb_frame_source, and all that it points to."""

    def __init__(self, source: Any, faults: list[BaseException]) -> None:
        described = describe(source)
        array = self._array = described.array
        dtype, shape = _held_type(array.dtype), tuple(array.shape)
        if len(shape) not in (3, 4, 5) or not all(side > 0 for side in shape):
            raise InputError(
                f"the array's shape is {shape}; a scan is 4-D, 3-D with scan=(rows, columns), or 5-D with index=N"
            )
        sides = tuple(map(whole, (0, *shape)[-4:]))
        info = sb_scan_info(sides[:2], sides[2:], TYPES.index(dtype.name))
        info.scans = whole(shape[0]) if len(shape) == 5 else 1
        self.source = sb_frame_source(info, described_by=encode(described.by))
        self.source.voltage_kV, self.source.semiangle_mrad = described.voltage_kV or 0, described.semiangle_mrad or 0
        if len(described.axes) >= 4:
            self.source.scales = tuple(scale or 0 for scale, _ in described.axes[-4:])
            self.source.units = tuple(encode(str(units)) for _, units in described.axes[-4:])
        files = {os.path.abspath(path): writable for path, writable in _files_behind(array) if os.path.isfile(path)}
        self.source.files = (ctypes.c_char_p * (len(files) + 1))(*map(encode, files))
        self.source.files_are_writable = any(files.values())
        self.tiles: Tiles | None = None
        if isinstance(array, np.ndarray) and array.flags.c_contiguous and array.dtype == dtype:
            self.source.frames = array.ctypes.data
            return
        tiles = self.tiles = Tiles(array, dtype)
        reader = self._reader = sb_python_reader()

        def read() -> None:
            tiles.read(reader.first_frame, reader.frames, reader.out)
            reader.done = True

        reader.resume = resumable(read, faults)
        self.source.read = ctypes.cast(lib.sb_python_read, ctypes.c_void_p)
        self.source.user = ctypes.addressof(reader)
