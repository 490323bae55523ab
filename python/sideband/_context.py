"""An sb_context with what Python adds to it: a lock, callbacks that may raise, and an order of release."""

import ctypes
import os
import threading
import weakref
from collections.abc import Callable, Generator, Mapping
from typing import Any

from ._errors import ClosedError, StateError
from ._native import call, lib
from ._options import Options, Use, checked
from ._progress import Line, Progress
from ._structs import Resume, sb_python_watch

Handle = ctypes.c_void_p
Release = Callable[[Handle], object]

_ALIVE: "weakref.WeakSet[Context]" = weakref.WeakSet()
_PROGRESS = ctypes.cast(lib.sb_python_progress, ctypes.c_void_p)


def resumable(work: Callable[[], None], faults: list[BaseException]) -> Any:
    """A C function that does the work and keeps what it raises; native/bridge.h says why it is a generator."""

    def loop() -> Generator[None, None, None]:
        while True:
            try:
                while True:
                    yield
                    work()
            except GeneratorExit:
                return
            except BaseException as fault:
                faults.append(fault)

    generator = loop()
    next(generator)
    return Resume(generator.__next__)


class Context:
    """`with context:` gives one thread at a time the use of the context and of all that was made from it."""

    def __init__(self, keywords: Mapping[str, Any], progress: Progress = None) -> None:
        self.faults: list[BaseException] = []
        self.viewer = Handle()  # its thread has the context whenever no call does
        self.abandoned = False
        self._progress = progress
        self._line: Line | None = None
        self._lock = threading.RLock()
        self._depth = 0
        self._calling = False
        self._owned: list[tuple[Handle, Release]] = []
        self._doomed: list[Handle] = []
        self._watch = sb_python_watch(resumable(self._report, self.faults))
        self.handle = self.own(lib.sb_context_destroy)
        call(lib.sb_context_create, Options(keywords), self.handle)
        _ALIVE.add(self)

    def own(self, release: Release) -> Handle:
        """A handle for a call to fill. It is released before those made earlier."""
        handle = Handle()
        self._owned.append((handle, release))
        return handle

    def __enter__(self) -> None:
        if self.abandoned:
            raise StateError("this was in use when the process forked; make it again in the child")
        self._lock.acquire()
        self._depth += 1
        if self._calling or not self.handle:
            self.__exit__()
            if self._calling:
                raise StateError("a progress callback may not use the scan that it reports on")
            raise ClosedError("the scan is closed; open it again")

    def __exit__(self, *raised: object) -> None:
        self._depth -= 1
        self._lock.release()
        if self._doomed:
            self._sweep()

    def run(self, function: Callable[..., int], *arguments: object) -> None:
        """Makes a fallible call with progress, and raises what a callback raised."""
        with self:
            try:
                self._calling = True
                self._hold()
                self.faults.clear()
                lib.sb_context_on_progress(self.handle, _PROGRESS, ctypes.byref(self._watch))
                call(function, *arguments)
            finally:
                self._calling = False
                fault = self.faults[0] if self.faults else None
                self._let_go()
                if self._line:
                    self._line.clear()
                    self._line = None
                if fault:
                    self.faults.clear()
                    raise fault from None

    def _hold(self) -> None:
        if self.viewer:
            lib.sb_viewer_hold(self.viewer)

    def _let_go(self) -> None:
        if self.viewer:
            lib.sb_viewer_release(self.viewer)

    def _report(self) -> None:
        show = self._progress
        if show is None or show is True:
            show = self._line = self._line or Line(forced=bool(show))
        if show:
            show(self._watch.stage.decode(), self._watch.fraction)
        self._watch.done = True

    def release(self, handle: Handle) -> None:
        """Releases a handle, after waiting for any call in progress."""
        if handle and not self.abandoned:
            with self:
                self._release(handle)

    def discard(self, handle: Handle) -> None:
        """Releases a handle now, or after the call in progress: the garbage collector must never wait for that."""
        self._doomed.append(handle)
        self._sweep()

    def _sweep(self) -> None:
        while self._doomed and not self.abandoned and self._lock.acquire(blocking=False):
            try:
                if self._depth:
                    return
                self._depth += 1
                while self._doomed:
                    self._release(self._doomed.pop())
                self._depth -= 1
            finally:
                self._lock.release()

    def _release(self, doomed: Handle) -> None:
        for handle, release in self._owned[::-1]:
            if handle is doomed or doomed is self.handle:
                self._owned.remove((handle, release))
                self._hold()
                release(handle)
                handle.value = None
                self._let_go()

    def close(self) -> None:
        """Releases everything, once no call is in progress."""
        self.discard(self.handle)

    def after_fork(self) -> None:
        """A child has none of the threads that were in the midst of using the context."""
        self.abandoned = self.abandoned or bool(self.viewer) or not self._lock.acquire(blocking=False)
        if not self.abandoned:
            self._lock.release()


_kept: dict[tuple[tuple[str, Any], ...], Context] = {}


def kept_context(options: Mapping[str, Any]) -> Context:
    """The same context for the same options, so that its threads and its device stay started."""
    key = tuple(options.items())
    context = _kept.get(key)
    if context is None or context.abandoned:
        context = _kept[key] = Context(checked(Use.CONTEXT, options), progress=False)
    return context


def _after_fork() -> None:
    for context in _ALIVE:
        context.after_fork()


os.register_at_fork(after_in_child=_after_fork)
