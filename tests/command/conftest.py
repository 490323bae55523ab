"""Fixtures for tests that run the program as a user would."""

import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


class Program:
    """`sideband("info", path)` runs the program, checks its exit status and returns the finished process."""

    path = Path(os.environ.get("SIDEBAND", ROOT / "build/sideband")).resolve()

    def words(self, *words):
        return [str(word) for word in (self.path, *words)]

    def __call__(self, *words, status=0, timeout=120, **keywords):
        done = subprocess.run(
            self.words(*words), capture_output=True, errors="replace", timeout=timeout, check=False, **keywords
        )
        assert status is None or done.returncode == status, f"exit {done.returncode}: {done.stderr}"
        return done

    def refuses(self, *words, status=1, **keywords):
        """The last three lines of stderr, which name a failure's cause."""
        return "\n".join(self(*words, status=status, **keywords).stderr.strip().splitlines()[-3:])

    def start(self, *words, **keywords):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(self.words(*words), **pipes | keywords)


@pytest.fixture(scope="session")
def sideband():
    return Program()


@pytest.fixture(scope="session")
def source_root():
    return ROOT


def pytest_configure(config):
    config.addinivalue_line("markers", "plain_build: cannot run with sanitizers, as when it limits memory")
    config.addinivalue_line("markers", "threads: also run under ThreadSanitizer")
