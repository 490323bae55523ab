"""The keywords' types, for editors and type checkers. A test holds them to the library's tables of options.

None stands for the default, and any value may also be the text that the command takes.
"""

import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypedDict

from numpy.typing import DTypeLike

from ._native import Path

if sys.version_info >= (3, 11):
    from typing import Unpack as Unpack
elif TYPE_CHECKING:
    from typing_extensions import Unpack as Unpack
else:
    Unpack = None  # only quoted annotations name it


class Calibrated(Protocol):
    """A result, a session, a viewer or a simulation."""

    @property
    def calibration(self) -> dict[str, Any]: ...


Calibration = Mapping[str, Any] | Calibrated | Path
Number = float | str | None
Whole = int | str | None
Numbers = Sequence[float] | str | None
Shape = Sequence[int] | Whole
Region = Sequence[slice | Sequence[int]] | str | None
Terms = Mapping[str, float | str] | str | None


class ContextKeywords(TypedDict, total=False):
    device: Literal["auto", "cpu", "cuda", "opencl"] | None
    threads: Whole
    memory: str | None
    cpu_level: Literal["baseline", "avx2", "avx512"] | None


class _Opening(ContextKeywords, total=False):
    scan: Shape
    scan_fills_only: bool | None
    dataset: Whole
    index: Whole
    frames_per_position: Whole
    scan_passes: Whole
    skip: Whole
    skip_end: Whole
    flyback: Whole
    whole_rows: bool | None
    serpentine: bool | None
    keep_order: bool | None
    axes: str | None
    raw_detector: Shape
    raw_type: DTypeLike | None
    raw_offset: Whole
    raw_gap: Whole
    bad_pixels: Literal["median", "zero", "none"] | None


class _Microscope(TypedDict, total=False):
    kv: Number
    semiangle: Number
    step: float | Numbers


class _Optics(_Microscope, total=False):
    calibration: Calibration | None
    rotation: Number
    flip: bool | None
    hold: Terms


class ImagingKeywords(_Optics, total=False):
    step_fills_only: bool | None
    step_factor: Number
    no_fit: bool | None
    no_tilt: bool | None
    order: Whole
    focal_spread: Number
    region: Region
    descan: Literal["auto", "none"] | None
    method: str | None
    upsample: Whole
    strength: Number
    depths: str | Sequence[float] | None
    thickness: Number
    slices: Whole
    modes: Whole
    passes: Whole
    grid: Whole
    detector_bin: Whole
    update_step: Number
    checkpoint: Path | None
    low_pass: Number
    loss: bool | None


class ReconstructKeywords(_Opening, ImagingKeywords, total=False):
    pass


class SessionKeywords(ReconstructKeywords, total=False):
    spectra: Literal["auto", "float32", "float16", "e4m3fn", "int8", "none"] | None


class SeriesKeywords(ReconstructKeywords, total=False):
    pause: Number
    keep_all: bool | None


class ConvertKeywords(_Opening, _Microscope, total=False):
    region: Region
    crop: Region
    bin: Whole


class SimulateKeywords(ContextKeywords, _Optics, total=False):
    scan: Shape
    detector: Shape
    specimen: Literal["crystal", "amorphous", "particles", "vacuum", "honeycomb", "oxide"] | None
    peak: Number
    depth: Number
    tilt: Numbers
    electrons: Number
    background: Number
    drift: Numbers
    flagged: Whole
    stuck: Whole
    dtype: DTypeLike | None
    tile: Whole
    seed: Whole
    noise_seed: Whole
    source: Number
    focal_spread: Number
    sharing: Number
    pedestal: Whole
    origin: Numbers
    scan_drift: Numbers
    flyback_lag: Number
    jitter: Number
    row_jitter: Number
