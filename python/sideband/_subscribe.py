"""The results of a running `sideband live` or `sideband watch`, as they are finished."""

import dataclasses
import http.client
import json
import math
import os
import tempfile
import time
import urllib.parse
import urllib.request
from collections.abc import Iterator
from typing import Any

from ._errors import FileError, OptionError, warn
from ._result import Result, load

_POLL_S = 0.05
_ANSWER_S = 30


@dataclasses.dataclass(frozen=True)
class Arrival:
    """A finished scan: its folder's name, the path of its frames on the machine that made it, and its result."""

    name: str
    path: str
    result: Result


class _Dashboard:
    def __init__(self, address: str) -> None:
        parts = urllib.parse.urlsplit(address.strip())
        token = urllib.parse.parse_qs(parts.query).get("token")
        if parts.scheme != "http" or not token:
            raise OptionError("that is not a dashboard's address; give the whole first line that the command printed")
        self._origin, self._token = f"http://{parts.netloc}", token[0]
        # With no proxy and no redirection, the token goes to that address alone.
        self._opener = urllib.request.OpenerDirector()
        self._opener.add_handler(urllib.request.HTTPHandler())

    def get(self, path: str) -> bytes:
        request = urllib.request.Request(f"{self._origin}/api/{path}", None, {"Authorization": f"Bearer {self._token}"})
        try:
            with self._opener.open(request, timeout=_ANSWER_S) as reply:
                body: bytes = reply.read()
        except (OSError, http.client.HTTPException) as fault:
            raise FileError(f"{self._origin} does not answer ({fault}); check that sideband still runs") from fault
        if reply.status != http.HTTPStatus.OK:
            raise OptionError(f"{self._origin} refuses: {body.decode(errors='replace')}")
        return body

    def changes(self, since: int) -> tuple[int, list[dict[str, Any]]]:
        state = json.loads(self.get(f"scans?since={since}"))
        return state["revision"], sorted(state["scans"], key=lambda scan: scan["revision"])

    def arrival(self, scan: dict[str, Any]) -> Arrival:
        with tempfile.TemporaryDirectory() as folder:
            with open(path := os.path.join(folder, "result.h5"), "wb") as file:
                file.write(self.get(f"scans/{scan['id']}/result.h5"))
            return Arrival(scan["name"], scan["path"], load(path))


def _arrivals(dashboard: _Dashboard, since: int, timeout: float) -> Iterator[Arrival]:
    told: set[tuple[int, int]] = set()  # a scan that changes during an answer is in the next one too
    deadline_s = time.monotonic() + timeout
    while time.monotonic() < deadline_s:
        try:
            since, scans = dashboard.changes(since)
            for scan in (scan for scan in scans if (scan["id"], scan["revision"]) not in told):
                if scan["state"] == "failed":
                    warn(f"{scan['name']} failed: {scan['reason']}")
                elif scan["state"] == "done":
                    yield dashboard.arrival(scan)
                    deadline_s = time.monotonic() + timeout
        except FileError as fault:
            if isinstance(getattr(fault.__cause__, "reason", fault.__cause__), ConnectionError):
                return
            raise
        told = {(scan["id"], scan["revision"]) for scan in scans}
        time.sleep(_POLL_S)


def subscribe(address: str, *, earlier: bool = False, timeout: float | None = None) -> Iterator[Arrival]:
    """Yields each scan that a running `sideband live` or `sideband watch` finishes from now on.

    `address` is the first line that the command printed. With `earlier`, the scans that are done already come first.
    It ends when the command stops, or after `timeout` seconds without a result. A scan that fails gives a warning.
    """
    dashboard = _Dashboard(address)
    now, _ = dashboard.changes(2**63)
    return _arrivals(dashboard, 0 if earlier else now, math.inf if timeout is None else timeout)
