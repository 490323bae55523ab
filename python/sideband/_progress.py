"""A line that shows how far a long call has come."""

import sys
import time
from collections.abc import Callable
from typing import TextIO

Progress = bool | Callable[[str, float], object] | None

_PATIENCE_S = 0.5
_SETTLING_S = 3
_BAR = 24


class Line:
    """Draws one call's progress over and over on one line, once the call has proved slow."""

    def __init__(self, forced: bool) -> None:
        in_notebook = "ipykernel" in sys.modules  # which would show stderr as an error
        wanted = forced or in_notebook or (sys.stderr is not None and sys.stderr.isatty())
        self._stream: TextIO | None = (sys.stdout if in_notebook else sys.stderr) if wanted else None
        self._due_s = time.monotonic() + (0 if forced else _PATIENCE_S)
        self._width = 0
        self._began = ("", 0.0, 0.0)  # the stage, and its first time and fraction

    def _time_left(self, stage: str, fraction: float) -> str:
        if stage != self._began[0]:
            self._began = (stage, time.monotonic(), fraction)
        spent_s, done = time.monotonic() - self._began[1], fraction - self._began[2]
        if spent_s < _SETTLING_S or done <= 0:
            return ""
        minutes, seconds = divmod(round(spent_s * (1 - fraction) / done), 60)
        return f", about {minutes}:{seconds:02} left"

    def __call__(self, stage: str, fraction: float) -> None:
        if self._stream and time.monotonic() >= self._due_s:
            line = f"{'█' * round(_BAR * fraction):░<{_BAR}} {fraction:4.0%} {stage}"
            line += self._time_left(stage, fraction)
            print(f"\r{line:{self._width}}", end="", file=self._stream, flush=True)
            self._width = len(line)

    def clear(self) -> None:
        """Rubs the line out."""
        if self._width:
            print(f"\r{'':{self._width}}\r", end="", file=self._stream, flush=True)
