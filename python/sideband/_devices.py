"""Where the work can be done."""

import contextlib
from typing import NamedTuple

from ._context import Context
from ._native import lib
from ._structs import sb_device_info


class Device(NamedTuple):
    """A device that has started."""

    name: str
    memory_bytes: int
    is_gpu: bool


def device(kind: str | None = None) -> Device:
    """Tries "cpu", "cuda" or "opencl"; by default, what a large scan would get. DeviceError says why one fails."""
    info = sb_device_info()
    with contextlib.closing(Context({"device": kind}, progress=False)) as context:
        context.run(lib.sb_context_start_device, context.handle, info)
    return Device(info.name.decode(errors="replace"), info.memory_bytes, info.is_gpu)
