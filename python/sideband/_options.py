"""Keywords as the command's options. Their names, defaults, limits and messages are the library's."""

import ctypes
import difflib
import enum
import inspect
import json
import os
import textwrap
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import numpy as np

from ._errors import OptionError
from ._keywords import Calibration as Calibration
from ._native import TABLE, call, call_for_bytes, encode, lib
from ._structs import sb_optics


class Use(enum.IntEnum):
    """SB_FOR_...: which calls read an option."""

    CONTEXT = 1
    READING = 2
    COUNTS = 4
    OPTICS = 8
    RECONSTRUCT = 16
    CONVERT = 32
    SESSION = 64
    SERIES = 128


Documented = TypeVar("Documented", bound=Callable[..., Any])

OPENING = Use.CONTEXT | Use.READING | Use.COUNTS
IMAGING = Use.OPTICS | Use.RECONSTRUCT


def documents(uses: int) -> Callable[[Documented], Documented]:
    """Adds the library's help for these options to a docstring."""

    def add(function: Documented) -> Documented:
        lines = [
            f"    {name}={(row.value or b'True').decode()}: {row.help.decode()}"
            for name, row in TABLE.items()
            if row.uses & uses
        ]
        first, _, rest = (function.__doc__ or "").partition("\n")
        function.__doc__ = "\n".join([first, textwrap.dedent(rest), "Options:", *lines])
        return function

    return add


def takes(keywords: type) -> Callable[[Documented], Documented]:
    """Spells `**options` out in the signature, for notebooks, which complete from that and not from the types."""

    def add(function: Documented) -> Documented:
        signature = inspect.signature(function)
        *own, _ = signature.parameters.values()
        more = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None) for name in keywords.__annotations__
        ]
        vars(function)["__signature__"] = signature.replace(parameters=[*own, *more])
        return function

    return add


def only(uses: int, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords that these calls read."""
    return {name: value for name, value in keywords.items() if TABLE[name].uses & uses}


def no_such_option(name: str, known: list[str]) -> str:
    """The message for a keyword that a call does not take."""
    near = difflib.get_close_matches(name.lower(), known, 1)
    mend = f"did you mean {near[0]}?" if near else f"it takes {', '.join(known)}"
    return f"this call has no option {name}; {mend}"


def checked(uses: int, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Refuses a keyword that these calls would ignore."""
    for name in keywords:
        if name not in TABLE or not TABLE[name].uses & uses:
            raise TypeError(no_such_option(name, list(only(uses, TABLE))))
    return dict(keywords)


def spell(name: str, value: Any) -> str:
    """A value as the command line has it."""
    if isinstance(value, str | os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, slice):
        if value.step not in (None, 1):
            raise OptionError(f"{name} takes no steps; give slices such as 0:128")
        return f"{value.start or 0}:{value.stop}"
    if isinstance(value, Mapping):
        return ",".join(f"{key}={item}" for key, item in value.items())
    if isinstance(value, Iterable) and getattr(value, "ndim", None) != 0:
        if name in ("region", "crop"):
            return ",".join(spell(name, side if isinstance(side, slice) else slice(*side)) for side in value)
        comma = "x" if name in ("scan", "detector", "raw_detector") else ":" if name == "depths" else ","
        # With its decimal point, (1, 25) cannot be taken for a number with a decimal comma.
        return comma.join(spell(name, float(item) if name == "step" else item) for item in value)
    return np.dtype(value).name if isinstance(value, type) else str(value)


def to_optics(calibration: Calibration) -> sb_optics:
    """Has the library read a calibration, from a dict, from what holds one, or from a file."""
    optics = sb_optics()
    if isinstance(calibration, str | os.PathLike):
        is_folder = os.path.isdir(calibration)
        path = os.path.join(calibration, "calibration.json") if is_folder else calibration
        call(lib.sb_calibration_load, encode(path), optics)
    else:
        data = to_json(calibration if isinstance(calibration, Mapping) else calibration.calibration)
        call(lib.sb_calibration_parse, data, len(data), b"the calibration", optics)
    return optics


def _plain(value: Any) -> Any:
    return dict(value) if isinstance(value, Mapping) else value.tolist()


to_text = json.JSONEncoder(default=_plain).encode


def to_json(value: Any) -> bytes:
    """JSON, with NumPy's numbers and arrays as plain ones."""
    return to_text(value).encode()


def from_optics(optics: object) -> dict[str, Any]:
    """The known values of an sb_optics, in the form of calibration.json."""
    calibration: dict[str, Any] = json.loads(call_for_bytes(lib.sb_calibration_format, optics))
    return calibration


class Options:
    """An sb_options, which ctypes takes as a pointer. A keyword that is None keeps its default."""

    def __init__(self, keywords: Mapping[str, Any]) -> None:
        self._as_parameter_ = ctypes.c_void_p()
        call(lib.sb_options_create, None, self._as_parameter_)
        for name, value in keywords.items():
            if value is None:
                continue
            if name == "calibration":
                self._set_calibration(value)
            else:
                call(lib.sb_options_set, self, TABLE[name].name, encode(spell(name, value)))

    def _set_calibration(self, value: Calibration) -> None:
        if isinstance(value, str | os.PathLike) and not os.path.isdir(value):
            call(lib.sb_options_set, self, b"calibration", encode(value))
        else:
            lib.sb_options_set_calibration(self, to_optics(value))

    def __del__(self, destroy: Callable[[object], None] = lib.sb_options_destroy) -> None:
        destroy(self)
