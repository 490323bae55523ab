"""A running `sideband watch`, seen through its HTTP API."""

import json
import time
import urllib.request
from urllib.parse import urlsplit

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def until(condition, timeout_s=90):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return value


class Watcher:
    def __init__(self, process):
        self.process = process
        self.url = process.stdout.readline().strip()
        assert self.url.startswith("http://127.0.0.1:")
        self.origin, self.token = self.url.split("/?")[0], urlsplit(self.url).query.removeprefix("token=")

    def ask(self, path, body=None, **headers):
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        headers = {"Authorization": f"Bearer {self.token}"} | headers
        with DIRECT.open(urllib.request.Request(f"{self.origin}/api/{path}", data, headers), timeout=60) as reply:
            return reply.read()

    def scans(self):
        return {scan["name"]: scan for scan in json.loads(self.ask("scans"))["scans"]}

    def sees(self, name, state="done", reason=""):
        def matching():
            scan = self.scans().get(name)
            return scan and scan["state"] == state and reason in scan["reason"] and scan

        try:
            return until(matching)
        except AssertionError:
            raise AssertionError(f"{name} is not {state}: {self.scans()}") from None

    def stop(self):
        self.process.terminate()
        assert self.process.wait(timeout=60) == 0
