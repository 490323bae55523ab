"""The library's failures and warnings, as Python's own."""

import sys
import warnings


class Error(Exception):
    """Any failure that the library reports. The message names the cause and its mend."""


class OptionError(Error, ValueError):
    """An option or argument is missing or absurd."""


class InputError(Error, ValueError):
    """The data are damaged, ambiguous or unusable."""


class IncompleteError(Error, FileNotFoundError):
    """A file, or its end, is missing. It may still be growing."""


class FileError(Error, OSError):
    """The system refused a read or a write."""


class MemoryLimitError(Error, MemoryError):
    """The memory limit is too low, or host or device memory ran out."""


class DeviceError(Error, RuntimeError):
    """A GPU is missing or failed."""


class ClosedError(Error, ValueError):
    """A scan, a session or a viewer was used after it was closed."""


class StateError(Error, RuntimeError):
    """The object cannot be used at this moment, as from its own progress callback."""


class SidebandWarning(UserWarning):
    """A doubt about a result, or something that was decided on the user's behalf."""


# In the order of sb_status.
BY_STATUS = (Error, OptionError, InputError, IncompleteError, FileError, MemoryLimitError, DeviceError, Error)


def warn(message: str) -> None:
    """Warns from the line that called into this package."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        level, frame = level + 1, frame.f_back
    warnings.warn(message, SidebandWarning, stacklevel=level)
