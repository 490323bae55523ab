"""Results from a running `sideband live`, which `sideband replay` feeds."""

import subprocess

import numpy as np
import pytest
import sideband
from conftest import PROGRAM


def start(*words):
    return subprocess.Popen([str(word) for word in (PROGRAM, *words)], stdout=subprocess.PIPE, text=True)


def test_each_result_arrives_once_until_the_command_stops(master, result, tmp_path):
    options = ("--scan", "40x52", "--semiangle", 25, "--step", 0.4, "--room", 0.05, "-o", tmp_path, "--no-browser")
    with (
        start("replay", master, "--port", 0, "--times", 2) as replay,
        start("live", replay.stdout.readline().strip(), *options) as live,
    ):
        try:
            address = live.stdout.readline()
            arrivals = sideband.subscribe(address, earlier=True, timeout=120)
            both = [next(arrivals), next(arrivals)]
            assert not list(sideband.subscribe(address, timeout=0.2))
            with pytest.raises(sideband.OptionError, match="refuses"):
                sideband.subscribe(address.strip() + "0")
        finally:
            live.terminate()
            replay.kill()
    assert not list(arrivals)
    assert sorted(arrival.name for arrival in both) == ["scan_000001", "scan_000002"]
    for arrival in both:
        assert arrival.result.trusted
        assert np.corrcoef(arrival.result.phase.ravel(), result.phase.ravel())[0, 1] > 0.9999
        assert sideband.open(arrival.path).shape == sideband.open(master).shape
