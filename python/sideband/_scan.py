"""A scan, and all that can be asked of it."""

import ctypes
import functools
import itertools
import json
import math
import os
import weakref
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._context import Context, Handle
from ._errors import OptionError, warn
from ._frames import Frames
from ._images import Pair
from ._keywords import ConvertKeywords, ImagingKeywords, ReconstructKeywords, SessionKeywords, Unpack
from ._native import Path, call, encode, lib, switch, whole, with_keywords
from ._options import IMAGING, OPENING, Calibration, Options, Use, checked, documents, only, spell, takes, to_optics
from ._progress import Progress
from ._result import Result
from ._session import Session
from ._structs import sb_error, sb_shape, sb_target

if TYPE_CHECKING:
    from ._widget import Viewer

Doubles = NDArray[np.float64]
Mask = NDArray[np.bool_]

SHAPES = ("point", "disk", "annulus", "rectangle")  # sb_shape_kind
_SUM_TYPES = {"u": np.uint64, "i": np.int64, "f": np.float64}


def shape_mask(shape: sb_shape, size: tuple[int, ...]) -> Mask:
    """The pixels that an sb_shape covers."""
    mask = np.empty(size, np.bool_)
    lib.sb_shape_mask(shape, (ctypes.c_int * 2)(*size), mask.ctypes.data)
    return mask


class Scan:
    """A 4D-STEM scan, from `sideband.open`. Pairs are (row, column). Every array returned is the caller's own.

    Threads may share a scan, and take turns. A forked child can use it, and pickling it sends its source.
    """

    def __init__(self, source: Any, keywords: Mapping[str, Any], progress: Progress = None) -> None:
        """Use `sideband.open`."""
        self._source, self._keywords, self._progress = source, dict(keywords), progress
        self._viewer: Viewer | None = None
        self._open()
        #: What `sideband info --json` prints.
        self.info: dict[str, Any] = json.loads(lib.sb_scan_json(self._handle))
        #: The scan's rows and columns, then the detector's.
        self.shape: tuple[int, ...] = (*self.info["scan"], *self.info["detector"])
        self.dtype: np.dtype[Any] = np.dtype(self.info["dtype"])
        if self._frames is None:
            self._source = os.path.abspath(source)  # for opening it again, wherever the program has gone by then

    def _open(self) -> None:
        options = Options(self._keywords)
        context = Context(only(Use.CONTEXT, self._keywords), self._progress)
        handle = context.own(lib.sb_scan_close)
        self._close = weakref.finalize(self, context.close)
        if isinstance(self._source, str | os.PathLike):
            self._frames = None
            context.run(lib.sb_scan_open, context.handle, encode(self._source), options, handle)
        else:
            self._frames = Frames(self._source, context.faults)
            context.run(lib.sb_scan_wrap, context.handle, self._frames.source, options, handle)
        self._context, self._handle = context, handle

    def _usable(self) -> tuple[Context, Handle]:
        if self._context.abandoned:
            self._viewer = None
            self._open()
        return self._context, self._handle

    def _run(self, function: Callable[..., int], *arguments: object) -> None:
        context, handle = self._usable()
        try:
            context.run(function, handle, *arguments)
        finally:
            if self._frames and self._frames.tiles:
                self._frames.tiles.forget()

    def _with(self, uses: int, options: Mapping[str, Any]) -> tuple["Scan", dict[str, Any]]:
        """This scan, or a second one if the options change how it is opened; and the options over its own."""
        keywords = self._keywords | checked(uses, options)
        opening = only(OPENING, options)
        if all(spell(name, opening[name]) == spell(name, self._keywords.get(name)) for name in opening):
            return self, keywords
        with self._usable()[0]:
            return Scan(self._source, keywords, self._progress), keywords

    def _mask(self, mask: ArrayLike | Path, size: tuple[int, ...], of: str) -> Mask:
        if isinstance(mask, str | os.PathLike):
            context, loaded = self._usable()[0], np.empty(size, np.bool_)
            context.run(lib.sb_mask_load, context.handle, encode(mask), (ctypes.c_int * 2)(*size), loaded.ctypes.data)
            return loaded
        given = np.asarray(mask)
        if given.shape != size:
            raise OptionError(f"the mask's shape is {given.shape}; give one of the {of}'s, {size}")
        if given.dtype != np.bool_ and not np.isin(given, (0, 1)).all():
            raise OptionError("the mask holds values other than 0 and 1; give booleans, such as mask > 0.5")
        return np.ascontiguousarray(given, np.bool_)

    @property
    def device(self) -> str:
        """The device that the latest job got, and why if "auto" passed over a GPU."""
        context = self._usable()[0]
        with context:
            return str(lib.sb_context_device_note(context.handle).decode(errors="replace"))

    def load(self) -> "Scan":
        """Brings the whole scan into memory, compressed. Calls that need this do it themselves."""
        self._run(lib.sb_scan_load)
        return self

    def find_disk(self) -> tuple[Pair, float]:
        """The bright-field disk's centre and radius, in detector pixels."""
        center, radius = (ctypes.c_double * 2)(), ctypes.c_double()
        self._run(lib.sb_scan_find_disk, center, radius)
        return (center[0], center[1]), radius.value

    def annulus(
        self, inner: float | None, outer: float, *, center: Pair | None = None, unit: Literal["px", "mrad"] = "px"
    ) -> Mask:
        """A mask of the detector pixels beyond `inner`, up to `outer`; by default about the bright-field disk."""
        if unit not in ("px", "mrad"):
            raise OptionError(f'the unit is {unit!r}; give "px" or "mrad"')
        row, column = (math.nan, math.nan) if center is None else center
        shape = sb_shape(SHAPES.index("disk" if inner is None else "annulus"), (row, column), outer, inner or 0)
        self._run(lib.sb_scan_place_shape, Options(self._keywords), unit == "mrad", shape)
        return shape_mask(shape, self.shape[2:])

    def disk(self, radius: float, *, center: Pair | None = None, unit: Literal["px", "mrad"] = "px") -> Mask:
        """A mask of the detector pixels within `radius`; by default about the bright-field disk."""
        return self.annulus(None, radius, center=center, unit=unit)

    def image(self, mask: ArrayLike | Path) -> NDArray[Any]:
        """The sum over the masked detector pixels at each position: uint64 for counts, else int64 or float64."""
        inside = self._mask(mask, self.shape[2:], "detector")
        image = np.empty(self.shape[:2], _SUM_TYPES[self.dtype.kind])
        self._run(lib.sb_scan_detector_sum, inside.ctypes.data, image.ctypes.data)
        return image

    def _detector_mask(self, shape: sb_shape) -> Mask:
        mask, (context, handle) = np.empty(self.shape[2:], np.bool_), self._usable()
        with context:
            lib.sb_scan_shape_mask(handle, shape, mask.ctypes.data)
        return mask

    def _field(self, dark: bool) -> NDArray[Any]:
        shape = sb_shape()
        self._run(lib.sb_scan_field_shape, dark, shape)
        return self.image(self._detector_mask(shape))

    def bright_field(self) -> NDArray[Any]:
        """The sum over the bright-field disk and its edge: the pixels of a result's "bright_field"."""
        return self._field(dark=False)

    def dark_field(self) -> NDArray[Any]:
        """The sum over all the other pixels, as a result's "dark_field"."""
        return self._field(dark=True)

    def center_of_mass(
        self, mask: ArrayLike | Path | None = None, *, calibration: Calibration | None = None
    ) -> Doubles:
        """Each position's centre of mass in pixels, as (2, rows, columns): the detector's row, then its column.

        With a calibration, such as a result, it is in mrad from the disk's centre, along the scan's rows and columns.
        """
        inside = None if mask is None else self._mask(mask, self.shape[2:], "detector")
        both = np.empty((2, *self.shape[:2]))
        address = None if inside is None else inside.ctypes.data
        out = both[0].ctypes.data, both[1].ctypes.data
        if calibration is None:
            self._run(lib.sb_scan_center_of_mass, address, *out)
        else:
            self._run(lib.sb_scan_deflection, address, to_optics(calibration), *out)
        return both

    def pattern(self, row: int, column: int) -> Doubles:
        """One position's diffraction pattern."""
        pattern = np.empty(self.shape[2:])
        self._run(lib.sb_scan_pattern, whole(row), whole(column), pattern.ctypes.data)
        return pattern

    def mean_pattern(self, scan_mask: ArrayLike | Path | None = None) -> Doubles:
        """The mean pattern of the masked positions, or of all."""
        inside = None if scan_mask is None else self._mask(scan_mask, self.shape[:2], "scan")
        if inside is not None and not inside.any():
            raise OptionError("the mask marks no position, so there is no mean; mark at least one")
        pattern = np.empty(self.shape[2:])
        self._run(lib.sb_scan_mean_pattern, None if inside is None else inside.ctypes.data, pattern.ctypes.data)
        return pattern

    @documents(IMAGING)
    @takes(ReconstructKeywords)
    def reconstruct(
        self, *, output: Path | None = None, overwrite: bool = False, **options: "Unpack[ReconstructKeywords]"
    ) -> Result:
        """Measures the disk, fits the optics and makes the images; with `output`, saves them in that folder.

        Options win over those of `sideband.open`. Giving one of its own, such as `device`, reads the scan again.
        `calibration` is a dict, a result or a file. A fit that is not trusted is returned too, with warnings.
        """
        scan, keywords = self._with(IMAGING | OPENING, options)
        if output is not None:
            call(lib.sb_result_check_folder, sb_target(encode(output), switch(overwrite)))
        result = scan._reconstruct(Options(keywords))
        if output is not None:
            result.save(output, overwrite=overwrite)
        return warned(result)

    def _reconstruct(self, options: Options) -> Result:
        return Result(functools.partial(self._run, lib.sb_reconstruct, options), only(Use.CONTEXT, self._keywords))

    @takes(ReconstructKeywords)
    def fit(
        self, *, output: Path | None = None, overwrite: bool = False, **options: "Unpack[ReconstructKeywords]"
    ) -> dict[str, Any]:
        """The calibration that `reconstruct` finds. To refit a part, give a `region` and the whole's `calibration`."""
        return self.reconstruct(output=output, overwrite=overwrite, **options).calibration

    @takes(SessionKeywords)
    def session(self, **options: "Unpack[SessionKeywords]") -> Session:
        """Prepares quick redrawing as the optics change. It takes `spectra`, and `reconstruct`'s options."""
        scan, keywords = self._with(IMAGING | OPENING | Use.SESSION, options)
        return Session(scan, *scan._usable(), keywords)

    @documents(Use.CONVERT)
    @takes(ConvertKeywords)
    def convert(self, path: Path, *, overwrite: bool = False, **options: "Unpack[ConvertKeywords]") -> None:
        """Writes the scan to X.npy or X_master.h5. Values stay as stored, unless `bad_pixels` is given."""
        scan, keywords = self._with(Use.CONVERT | OPENING, options)
        chosen, repair = Options(keywords), bool(keywords.get("bad_pixels"))
        scan._run(lib.sb_scan_convert, chosen, repair, encode(path), switch(overwrite))
        sentence, index = sb_error(), 0
        while lib.sb_scan_override(scan._handle, chosen, index, sentence):
            warn(with_keywords(sentence.message.decode()))
            index += 1

    @takes(ImagingKeywords)
    def show(self, *, output: Path | None = None, height: int = 680, **options: "Unpack[ImagingKeywords]") -> "Viewer":
        """The viewer, for a notebook's cell. It needs `pip install sideband[widget]`.

        Its Save makes new names in `output`. The options are those of `reconstruct`. A scan has one viewer: without
        options this returns it again, and with them replaces it.
        """
        from ._widget import Viewer

        keywords = self._keywords | checked(IMAGING, options)
        with self._usable()[0]:
            if self._viewer is None or self._viewer.closed or options or output is not None:
                if self._viewer is not None:
                    self._viewer.close()
                title = "array" if self._frames else os.path.basename(self._source)
                folder = f"{os.path.splitext(title)[0]}_sideband" if output is None else output
                self._viewer = Viewer(self, keywords, title, os.path.abspath(folder))
            self._viewer.height = height
            return self._viewer

    def close(self) -> None:
        """Frees the scan, its sessions and its viewer. Results and arrays stay valid."""
        if self._viewer is not None:
            self._viewer.close()
        self._close()

    def __enter__(self) -> "Scan":
        return self

    def __exit__(self, *raised: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return Scan, (self._source, self._keywords, False)

    def __repr__(self) -> str:
        name = "an array" if self._frames else os.path.basename(self._source)
        return "<sideband.Scan of {}: {} × {} positions, {} × {} pixels, {}>".format(name, *self.shape, self.dtype)


def warned(result: Result) -> Result:
    """Passes a new result's warnings on."""
    for warning in result.warnings:
        warn(f"{warning['code']}: {with_keywords(warning['message'])}")
    if not result.trusted:
        warn("this result is not trusted")
    return result


@documents(OPENING | Use.OPTICS)
@takes(ReconstructKeywords)
def open(source: Any, *, progress: Progress = None, **options: "Unpack[ReconstructKeywords]") -> Scan:
    """Opens a file; a NumPy, h5py or Dask array; or a py4DSTEM, HyperSpy or quantem data set with its calibration.

    An array is read when first needed, a block at a time, so leave it unchanged while the scan is open.
    The options, and any of `Scan.reconstruct`, hold for every call on the scan.
    `progress` is True, False or a function of (stage, fraction); by default a terminal or notebook gets a bar.
    """
    scan = Scan(source, checked(OPENING | IMAGING, options), progress)
    if lib.sb_scan_shape_guess(scan._handle):
        warn("no scan shape is recorded; {} x {} is a guess, which scan=(rows, columns) overrides".format(*scan.shape))
    for note in itertools.takewhile(bool, (lib.sb_scan_note(scan._handle, index) for index in itertools.count())):
        warn(with_keywords(note.decode()))
    return scan
