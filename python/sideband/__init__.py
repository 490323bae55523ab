"""Direct ptychography for 4D-STEM scans.

    scan = sideband.open("scan_master.h5", kv=300, semiangle=30, step=0.373)
    result = scan.reconstruct()
    result.phase, result.calibration

Keywords are the command's options, with underscores for dashes.
"""

from . import narrow
from ._batch import batch
from ._devices import Device, device
from ._errors import (
    ClosedError,
    DeviceError,
    Error,
    FileError,
    IncompleteError,
    InputError,
    MemoryLimitError,
    OptionError,
    SidebandWarning,
    StateError,
)
from ._images import other_branch, phase_plate, probe, save_image, smooth, spectrum
from ._native import lib as _lib
from ._result import Result, export, load
from ._scan import Scan, open
from ._series import Series, series
from ._session import Drawing, Session, Spot
from ._simulation import Simulation, simulate
from ._subscribe import Arrival, subscribe

__version__: str = _lib.sb_version().decode()

__all__ = [
    "Arrival",
    "ClosedError",
    "Device",
    "DeviceError",
    "Drawing",
    "Error",
    "FileError",
    "IncompleteError",
    "InputError",
    "MemoryLimitError",
    "OptionError",
    "Result",
    "Scan",
    "Series",
    "Session",
    "SidebandWarning",
    "Simulation",
    "Spot",
    "StateError",
    "batch",
    "device",
    "export",
    "load",
    "narrow",
    "open",
    "other_branch",
    "phase_plate",
    "probe",
    "save_image",
    "series",
    "simulate",
    "smooth",
    "spectrum",
    "subscribe",
]
