"""Tests of the Python package. `make test` finds it through PYTHONPATH=build/python; an installed one serves too."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import sideband

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = Path(os.environ.get("SIDEBAND", ROOT / "build/sideband")).resolve()


def pytest_collection_modifyitems(items):
    for item in items:
        if Path(__file__).parent in item.path.parents:
            item.add_marker(pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning"))


@pytest.fixture(scope="session")
def source_root():
    return ROOT


@pytest.fixture(scope="session")
def optics():
    return {"kv": 200, "semiangle": 25, "step": 0.4}


@pytest.fixture(scope="session")
def simulation(optics):
    return sideband.simulate(scan=(40, 52), detector=(36, 44), **optics)


@pytest.fixture(scope="session")
def counts(simulation):
    counts = simulation.counts()
    counts.flags.writeable = False
    return counts


@pytest.fixture(scope="session")
def master(simulation, tmp_path_factory):
    return Path(simulation.save(tmp_path_factory.mktemp("scan") / "demo_master.h5"))


@pytest.fixture
def scan(counts, optics):
    with sideband.open(counts, **optics) as scan:
        yield scan


@pytest.fixture(scope="session")
def result(counts, optics):
    return sideband.open(counts, **optics).reconstruct()


@pytest.fixture(scope="session")
def command():
    def run(*words, **keywords):
        words = [PROGRAM, *words, *(f"--{name}={value}" for name, value in keywords.items())]
        return subprocess.run(list(map(str, words)), check=True, capture_output=True, text=True, timeout=120).stdout

    return run


@pytest.fixture(scope="session")
def python():
    """Runs a script in a new interpreter, and returns the finished process."""

    def run(script, *words):
        done = subprocess.run(
            [sys.executable, "-c", script, *map(str, words)], capture_output=True, text=True, timeout=120, check=False
        )
        assert done.returncode == 0, done.stderr
        return done

    return run
