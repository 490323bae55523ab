"""Fixtures for tests that run the program as a user would."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]


class Program:
    """`sideband("info", path)` runs the program, checks its exit status and returns the finished process."""

    path = Path(os.environ.get("SIDEBAND", ROOT / "build/sideband")).resolve()
    simulator = Path(os.environ.get("SIDEBAND_SIMULATOR", path)).resolve()

    def words(self, *words):
        return [str(word) for word in (self.path, *words)]

    def __call__(self, *words, status=0, timeout=120, **keywords):
        done = subprocess.run(
            self.words(*words), capture_output=True, errors="replace", timeout=timeout, check=False, **keywords
        )
        assert status is None or done.returncode == status, f"exit {done.returncode}: {done.stderr}"
        return done

    def simulate(self, *words):
        """Makes a scan for a test of something else, so a build without sanitizers may do it."""
        subprocess.run([str(word) for word in (self.simulator, "simulate", *words)], timeout=120, check=True)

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
    if unknown := set(os.environ.get("SIDEBAND_TEST_DEVICES", "").split(",")) - {"", "cpu", "cuda", "opencl"}:
        raise pytest.UsageError(f"SIDEBAND_TEST_DEVICES names {unknown.pop()}; give cpu, cuda or opencl, with commas")
    config.addinivalue_line("markers", "plain_build: limits memory, or takes too long, to run with sanitizers")
    config.addinivalue_line("markers", "threads: also run under ThreadSanitizer")


class Reading:
    """Reads scans through the program."""

    def __init__(self, program, folder):
        self.program, self.folder = program, folder

    def values(self, path, *words):
        self.program("convert", path, self.folder / "read.npy", "--overwrite", *words)
        return np.load(self.folder / "read.npy")

    def exactly(self, path, scan, *words, loaded=False):
        """Checks every value, and with `loaded` the sums from the resident scan too. Returns what `info` says."""
        values = self.values(path, *words)
        assert values.dtype == scan.dtype.newbyteorder("=")
        np.testing.assert_array_equal(values, scan)
        if loaded:
            np.save(self.folder / "mask.npy", np.ones(scan.shape[2:], bool))
            sums = ["--mask", self.folder / "mask.npy", "-o", self.folder / "read.npy", "--overwrite"]
            self.program("image", path, *sums, "--bad-pixels", "none", "--device", "cpu", *words)
            np.testing.assert_array_equal(np.load(self.folder / "read.npy"), scan.sum(axis=(2, 3)))
        return json.loads(self.program("info", path, "--json", *words).stdout)

    def refusal(self, path, *words, **keywords):
        return self.program.refuses("convert", path, self.folder / "refused.npy", *words, **keywords)


@pytest.fixture
def read(sideband, tmp_path_factory):
    return Reading(sideband, tmp_path_factory.mktemp("read"))
