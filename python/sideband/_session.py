"""Redrawing a scan as its optics change."""

import ctypes
import dataclasses
import functools
import math
import weakref
from collections.abc import Mapping
from typing import Any

from ._context import Context, Handle
from ._errors import ClosedError
from ._images import Floats, Pair, copy_of, png
from ._native import lib, whole
from ._options import Calibration, Options, from_optics, to_optics
from ._structs import sb_drawing, sb_optics, sb_spot, sb_view

_OTHER_KEYS = ("rotation_deg", "flip", "tilt_mrad", "depth_nm")


@functools.cache
def _lens_place(key: str) -> tuple[str, int]:
    """Where the library puts a term such as "phi12_deg"."""
    optics = to_optics({"aberrations": {key: 0}})
    places = ((field, at) for field in ("lens_nm", "lens_deg") for at in range(len(optics.lens_nm)))
    return next((field, at) for field, at in places if getattr(optics, field)[at] == 0)


def _change(optics: sb_optics, key: str, value: Any) -> None:
    """Sets one value, within the library's limits."""
    if key in _OTHER_KEYS:
        setattr(optics, key, getattr(to_optics({key: value}), key))
    elif key.startswith(("C", "phi")):
        field, at = _lens_place(key)
        if not -360 <= value <= 360:  # any term may be that small, and asking takes longer than a small preview allows
            to_optics({"aberrations": {key: value}})
        getattr(optics, field)[at] = value
    else:
        raise TypeError(f"a drawing cannot change {key}; give terms such as C10_nm, {', '.join(_OTHER_KEYS)}")


@dataclasses.dataclass(eq=False)
class Drawing:
    """One image of a session. A score that was not computed is None."""

    phase: Floats = dataclasses.field(repr=False)
    pixel_A: Pair
    agreement: float | None
    loss: float | None

    def _repr_png_(self) -> bytes:
        return png(self.phase, self.pixel_A)


@dataclasses.dataclass(eq=False)
class Spot:
    """G at one frequency over the bright-field disk, beside the weak phase object that fits it best.

    `amplitude` and `phase` each hold three maps: the measured one, the model's and their difference.
    """

    per_A: Pair
    explained: float
    bin: int
    amplitude: Floats = dataclasses.field(repr=False)
    phase: Floats = dataclasses.field(repr=False)


class Session:
    """Keeps a scan's spectra in memory, so that each new setting of the optics is quick to draw."""

    def __init__(self, owner: object, context: Context, scan: Handle, keywords: Mapping[str, Any]) -> None:
        """Use `Scan.session`."""
        self._owner, self._context, self._scan = owner, context, scan
        self._keywords = keywords
        self._parsed: dict[object, tuple[int, int]] = {}
        self._loss = bool(keywords.get("loss"))
        with context:
            self._handle = context.own(lib.sb_session_close)
            self._close = weakref.finalize(self, context.discard, self._handle)
            context.run(lib.sb_session_open, scan, Options(keywords), self._handle)
            self._start = sb_optics.from_buffer_copy(lib.sb_session_optics(self._handle)[0])

    @property
    def calibration(self) -> dict[str, Any]:
        """The optics that drawings start from: those given, the measured disk, and zero for the rest."""
        return from_optics(self._start)

    def _open_handle(self) -> Handle:
        if not self._handle:
            raise ClosedError("the session is closed; start another with scan.session()")
        return self._handle

    @property
    def plan(self) -> str:
        """A sentence that says what is kept in memory."""
        with self._context:
            return str(lib.sb_session_plan(self._open_handle()).decode())

    def crop(self, region: Any = None) -> None:
        """Draws only a part of the scan from now on, such as `numpy.s_[0:64, 32:96]`; or, with None, all of it."""
        with self._context:
            part = lib.sb_scan_settings(self._scan, Options({"region": region})).region
            self._context.run(lib.sb_session_crop, self._open_handle(), None if region is None else part)

    def draw(
        self,
        calibration: Calibration | None = None,
        *,
        method: str | None = None,
        upsample: int | str | None = None,
        loss: bool | None = None,
        **changes: Any,
    ) -> Drawing:
        """The exact image for a calibration, by default the session's, with its agreement and if asked its loss.

        `changes` replace its aberrations, rotation_deg, flip, tilt_mrad or depth_nm: `draw(C10_nm=-4.5)`.
        """
        view = sb_view(self._optics(calibration, changes), loss=self._loss if loss is None else loss)
        return self._draw(view, method, upsample)

    def preview(
        self,
        calibration: Calibration | None = None,
        *,
        method: str | None = None,
        upsample: int | str | None = None,
        pixel_share: int = 0,
        **changes: Any,
    ) -> Drawing:
        """As `draw`, but quick and approximate, and with no scores. It can use one pixel in `pixel_share`."""
        view = sb_view(self._optics(calibration, changes), preview=True, pixel_share=whole(pixel_share))
        return self._draw(view, method, upsample)

    def spot(self, per_A: Pair, calibration: Calibration | None = None, *, within: float = 0, **changes: Any) -> Spot:
        """The frequency nearest to `per_A`, in 1/Å along rows and columns; or the best explained `within` that much."""
        spot, near = sb_spot(), (ctypes.c_double * 2)(*per_A)
        optics = self._optics(calibration, changes)
        with self._context:
            self._context.run(lib.sb_session_spot, self._open_handle(), optics, near, within, spot)
            maps = copy_of(spot.maps)
        return Spot((spot.per_A[0], spot.per_A[1]), spot.explained, spot.bin, maps[0::2], maps[1::2])

    def _optics(self, calibration: Calibration | None, changes: Mapping[str, Any]) -> sb_optics:
        optics = sb_optics.from_buffer_copy(self._start) if calibration is None else to_optics(calibration)
        for key, value in changes.items():
            _change(optics, key, value)
        return optics

    def _draw(self, view: sb_view, method: str | None, upsample: int | str | None) -> Drawing:
        drawing = sb_drawing()
        with self._context:
            if (method, upsample) not in self._parsed:
                given = {"method": method, "upsample": upsample}
                chosen = {name: self._keywords.get(name) if value is None else value for name, value in given.items()}
                settings = lib.sb_scan_settings(self._scan, Options(chosen))
                self._parsed[method, upsample] = settings.method, settings.upsample
            view.method, view.upsample = self._parsed[method, upsample]
            self._context.run(lib.sb_session_draw, self._open_handle(), view, drawing)
            phase = copy_of(drawing.phase)
        agreement, loss = (None if math.isnan(score) else score for score in (drawing.agreement, drawing.loss))
        return Drawing(phase, (drawing.phase.pixel_A[0], drawing.phase.pixel_A[1]), agreement, loss)

    def close(self) -> None:
        """Frees the spectra. Drawings stay valid."""
        self._close()

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *raised: object) -> None:
        self.close()
