"""The viewer in a notebook. The library's handler does the work, and this carries its messages."""

import ctypes
import itertools
import json
import pathlib
import struct
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

try:
    import anywidget
    import traitlets
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("the viewer needs anywidget; run: pip install 'sideband[widget]'") from error

from ._context import Handle
from ._errors import ClosedError, MemoryLimitError, StateError
from ._native import METHODS, encode, lib
from ._options import Options, from_optics
from ._result import Result
from ._scan import SHAPES, Mask, Scan, shape_mask, warned
from ._structs import sb_shape, sb_web_module

# A reloaded tab never says that it has gone, so the oldest views make way. The handler allows 16.
_MOST_VIEWS = 12


def _modules() -> dict[str, str]:
    table = ctypes.pointer(sb_web_module.in_dll(lib, "sb_web_modules"))
    rows = itertools.takewhile(lambda row: row.name, map(table.__getitem__, itertools.count()))
    return {row.name.decode(): row.text.decode() for row in rows}


_MODULES = _modules()
_SCRIPT = pathlib.Path(__file__).with_name("widget.js").read_text(encoding="utf-8")


def _next(page: int) -> bytes:
    size = ctypes.c_size_t()
    data = lib.sb_viewer_next(page, size)
    return ctypes.string_at(data, size.value) if data else b""


def _values(message: bytes) -> dict[str, Any]:
    """The value of each frame in a message, by name."""
    values, at = {}, 0
    while at < len(message):
        header_bytes, payload_bytes = struct.unpack_from("<II", message, at)
        header = json.loads(message[at + 8 : at + 8 + header_bytes])
        values[header["name"]] = header["value"]
        at += 8 + header_bytes + -header_bytes % 4 + payload_bytes + -payload_bytes % 4
    return values


class _View:
    """One page of the handler, and a thread that passes its news on, even while the kernel is busy."""

    def __init__(self, page: int, send: Callable[[bytes], None]) -> None:
        self.page = page
        self._thread = threading.Thread(target=self._pump, args=(send,), name="sideband view", daemon=True)
        self._thread.start()

    def _pump(self, send: Callable[[bytes], None]) -> None:
        while message := _next(self.page):
            send(message)

    def leave(self) -> None:
        lib.sb_viewer_hang_up(self.page)
        self._thread.join()
        lib.sb_viewer_leave(self.page)


class Viewer(anywidget.AnyWidget):
    """The viewer as a widget, from `Scan.show`. Its properties read what has been set by hand."""

    _esm = _SCRIPT.replace('import { loadModules } from "../../web/loader.js";', _MODULES["loader.js"])
    _modules = traitlets.Dict(_MODULES).tag(sync=True)
    height = traitlets.Int(help="in pixels").tag(sync=True)

    def __init__(self, scan: Scan, keywords: dict[str, Any], title: str, folder: str) -> None:
        """Use `Scan.show`."""
        self._guard = threading.RLock()  # over the handle and the views; a context's lock is taken first
        self._views: dict[str, _View] = {}
        self._scan, self._keywords, self._handle = scan, keywords, Handle()
        self._context, scan_handle = scan._usable()
        context, options = self._context, Options(keywords)
        with context:
            context.release(context.viewer)
            handle = context.own(lib.sb_viewer_close)
            context.run(lib.sb_viewer_open, context.handle, scan_handle, options, encode(title), encode(folder), handle)
            self._handle = context.viewer = handle
        super().__init__()
        self.on_msg(self._hear)

    @property
    def closed(self) -> bool:
        """Whether the viewer or its scan has been closed."""
        return not self._handle or self._context.abandoned

    def _live_handle(self) -> Handle:
        if self.closed:
            raise ClosedError("the viewer is closed; call scan.show() again")
        return self._handle

    def _join(self) -> int:
        page: int | None = lib.sb_viewer_join(self._live_handle())
        if not page:
            raise MemoryLimitError("no memory is left for a view; close other programs")
        return page

    def _hear(self, _: object, content: dict[str, Any], buffers: list[Any]) -> None:
        name, event = str(content.get("page")), content.get("event")
        with self._guard:
            if event == "message" and name in self._views:
                message = b"".join(buffers)
                lib.sb_viewer_receive(self._views[name].page, message, len(message))
            elif event == "leave" and name in self._views:
                self._views.pop(name).leave()
            elif event == "join" and name not in self._views and not self.closed:
                self._welcome(name)

    def _welcome(self, name: str) -> None:
        if len(self._views) == _MOST_VIEWS:
            oldest = next(iter(self._views))
            self._views.pop(oldest).leave()
            self.send({"page": oldest, "event": "closed", "reason": "Newer views took over. Run this cell again."})
        page = self._join()
        self.send({"page": name, "event": "joined"})
        self._views[name] = _View(page, lambda message: self.send({"page": name, "event": "frames"}, [message]))

    def _state(self) -> dict[str, Any]:
        """Joins as a page for a moment, and returns all that a new page is told."""
        with self._guard:
            page = self._join()
            try:
                return _values(_next(page))
            finally:
                lib.sb_viewer_leave(page)

    def _settings(self) -> Any:
        with self._guard:
            return lib.sb_viewer_settings(self._live_handle())

    @property
    def calibration(self) -> dict[str, Any]:
        """The optics that the sliders show, in the form of calibration.json."""
        return from_optics(self._settings().optics)

    @property
    def settings(self) -> dict[str, Any]:
        """The Focus tab's calibration, region, method and upsample, as keywords for `Scan.reconstruct`."""
        settings = self._settings()
        sides = zip(settings.region.first, settings.region.size, strict=True)
        return {
            "calibration": from_optics(settings.optics),
            "region": tuple((first, first + size) for first, size in sides) if settings.region.size[0] else None,
            "method": METHODS[settings.method],
            "upsample": settings.upsample or "auto",
        }

    def _shape(self, name: str) -> dict[str, Any]:
        shape: dict[str, Any] | None = self._state().get(name)
        if shape is None:
            raise StateError(f"the viewer has no {name} until it has loaded the scan; try again when it shows")
        return shape

    def _outline(self, name: str) -> sb_shape:
        shape = self._shape(name)
        sizes = tuple(shape["center"]), shape["radius"], shape["inner_radius"], tuple(shape["half_size"])
        return sb_shape(SHAPES.index(shape["kind"]), *sizes)

    @property
    def detector(self) -> dict[str, Any]:
        """The Explore tab's detector: its kind, center, radius, inner_radius and half_size, in pixels."""
        return self._shape("detector")

    @property
    def detector_mask(self) -> Mask:
        """That detector, for `Scan.image`."""
        return self._scan._detector_mask(self._outline("detector"))

    @property
    def scan_mask(self) -> Mask:
        """The Explore tab's chosen positions, for `Scan.mean_pattern`."""
        if self._shape("positions")["kind"] == "all":
            return np.ones(self._scan.shape[:2], np.bool_)
        return shape_mask(self._outline("positions"), self._scan.shape[:2])

    def reconstruct(self) -> Result:
        """The whole result for the Focus tab's settings as they are, with no fit."""
        options = Options(self._keywords)
        lib.sb_options_set_settings(options, self._settings(), False)
        return warned(self._scan._reconstruct(options))

    def close(self) -> None:
        """Stops the viewer and frees its memory. The scan stays open."""
        with self._guard:
            while self._views and not self._context.abandoned:
                self._views.popitem()[1].leave()
            handle, self._handle = self._handle, Handle()
        self._context.release(handle)
        super().close()
