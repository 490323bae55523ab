"""Many scans of one place, aligned and summed."""

import contextlib
import ctypes
import os
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._context import Context
from ._frames import Frames, Tiles
from ._images import Floats
from ._keywords import SeriesKeywords, Unpack
from ._native import Path, call, encode, lib, switch, whole
from ._options import IMAGING, OPENING, Options, Use, checked, documents, only, takes
from ._progress import Progress
from ._result import Result
from ._scan import warned
from ._structs import sb_series_input, sb_target


class Series(Result):
    """A result whose phase is the mean of aligned scans. Pickling it, or loading it once saved, gives a `Result`."""

    @property
    def scans(self) -> list[dict[str, Any]]:
        """For each scan its "state", focus, dose and signal, as series.json has them."""
        return list(self.record["series"]["scans"])

    @property
    def shifts_A(self) -> NDArray[np.float64]:
        """Where each scan's middle lies relative to the first's, as (scans, 2); NaN for one with no place."""
        return np.array(self.record["series"]["shifts_A"], np.float64)

    def aligned(self, index: int) -> Floats:
        """One scan's phase, on the grid of the mean."""
        values = np.empty(tuple(self._images["phase"].size), np.float32)
        call(lib.sb_result_aligned_scan, self._handle, whole(range(len(self.scans))[index]), values.ctypes.data)
        return values


@documents(Use.SERIES)
@takes(SeriesKeywords)
def series(
    sources: Any,
    *,
    output: Path | None = None,
    overwrite: bool = False,
    progress: Progress = None,
    **options: "Unpack[SeriesKeywords]",
) -> Series:
    """Fits the optics to many scans of one place, aligns their images and sums them; with `output`, saves the result.

    `sources` is a folder, a 5-D file or array, or a list of what `sideband.open` takes, in the order of recording.
    The options of `open` and `Scan.reconstruct` hold for every scan.
    """
    keywords = checked(OPENING | IMAGING | Use.SERIES, options)
    if output is not None:
        call(lib.sb_result_check_folder, sb_target(encode(output), switch(overwrite)))
    listed = list(sources) if isinstance(sources, list | tuple | Iterator) else [sources]
    inputs, held = (sb_series_input * len(listed))(), []
    tiled: list[Tiles] = []
    with contextlib.closing(Context(only(Use.CONTEXT, keywords), progress)) as context:
        for source, entry in zip(listed, inputs, strict=True):
            if isinstance(source, str | os.PathLike):
                entry.path = encode(source)
            else:
                frames = Frames(source, context.faults)
                if frames.tiles:
                    frames.tiles.take_turns(tiled)
                held.append(frames)
                entry.frames = ctypes.pointer(frames.source)
        arguments = context.handle, inputs, len(listed), Options(keywords)
        result = Series(
            lambda made: context.run(lib.sb_reconstruct_series, *arguments, made), only(Use.CONTEXT, keywords)
        )
    if output is not None:
        result.save(output, overwrite=overwrite)
    warned(result)
    return result
