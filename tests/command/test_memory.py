"""--memory limits the whole process, and an impossible limit is refused with one that does."""

import json
import os
import re
import time

import h5py
import numpy as np
import pytest
import tifffile

pytestmark = pytest.mark.plain_build
needs_peak = pytest.mark.skipif(
    not os.path.exists("/proc/self/status"), reason="needs Linux's record of a process's peak"
)

COMMANDS = {
    "info": ["info", "scan_master.h5"],
    "image": ["image", "scan_master.h5", "--bf", "-o", "bf.png"],
    "convert": ["convert", "scan_master.h5", "copy_master.h5", "--region", "0:48,0:112"],
    "simulate": ["simulate", "other_master.h5"],
    "reconstruct": ["reconstruct", "scan_master.h5", "-o", "large", "--upsample", 8, "--loss", "--threads", 3],
}


@pytest.fixture(scope="module")
def folder(sideband, tmp_path_factory):
    """Holds a scan with twice as many bytes of counts as the least limit."""
    folder = tmp_path_factory.mktemp("memory")
    sideband("simulate", folder / "scan_master.h5", "--scan", "112x112", "--detector", 64, "--tile", 28)
    return folder


def least_mib(sideband, folder, *words):
    return int(re.search(r"at least --memory (\d+)M", sideband.refuses(*words, "--memory", "1M", cwd=folder))[1])


def peak_mib(sideband, folder, *words):
    """A child's own peak starts from its parent's size, so it is read while the program runs."""
    process = sideband.start(*words, cwd=folder)
    peak_kib = 0
    while process.poll() is None:
        with open(f"/proc/{process.pid}/status") as status:
            peak_kib = max([peak_kib, *map(int, re.findall(r"VmHWM:\s+(\d+)", status.read()))])
        time.sleep(0.002)
    assert process.returncode == 0, process.communicate()[1]
    return peak_kib / 1024


@needs_peak
@pytest.mark.parametrize("name", COMMANDS)
def test_the_limit_that_a_refusal_names_is_kept(sideband, folder, name):
    before = set(folder.iterdir())
    least = least_mib(sideband, folder, *COMMANDS[name])
    assert set(folder.iterdir()) == before
    assert peak_mib(sideband, folder, *COMMANDS[name], "--memory", f"{least}M") <= least


@needs_peak
def test_the_search_of_an_empty_scan_keeps_to_the_least_limit(sideband, tmp_path):
    """Finding no signal, the fit looks again on unbinned pixels, which would take several times its usual room."""
    sideband("simulate", "s_master.h5", "--scan", 40, "--detector", 128, "--specimen=vacuum", "--tile=8", cwd=tmp_path)
    words = ["reconstruct", "s_master.h5", "--device=cpu", "--threads=8", "-o", "out"]
    least = least_mib(sideband, tmp_path, *words)
    assert peak_mib(sideband, tmp_path, *words, "--memory", f"{least}M") <= least


@pytest.mark.parametrize("command", ["reconstruct", "series"])
def test_the_least_limit_serves_every_scan_of_several(sideband, tmp_path, command):
    scans = [f"s{seed}_master.h5" for seed in (1, 2)]
    for seed, scan in enumerate(scans):
        sideband("simulate", scan, "--scan", 40, "--noise-seed", seed, cwd=tmp_path)
    given = ["--device=cpu", "--threads=2", "-o", "out"]
    least = least_mib(sideband, tmp_path, command, *(scans if command == "series" else scans[:1]), *given)
    sideband(command, *scans, *given, "--memory", f"{least}M", cwd=tmp_path)


def test_the_viewer_refuses_before_it_serves(sideband, folder):
    assert least_mib(sideband, folder, "view", "scan_master.h5", "--no-browser") > 40


def test_the_least_memory_gives_the_same_result(sideband, folder):
    words = ["reconstruct", "scan_master.h5", "--device", "cpu", "-o"]
    sideband(*words, "tight", "--memory", f"{least_mib(sideband, folder, *words, 'tight')}M", cwd=folder)
    sideband(*words, "roomy", cwd=folder)
    tight, roomy = (json.loads((folder / name / "calibration.json").read_text()) for name in ("tight", "roomy"))
    assert tight == roomy
    assert tight["fit"]["trusted"]
    np.testing.assert_array_equal(*(tifffile.imread(folder / name / "phase.tif") for name in ("tight", "roomy")))


@pytest.mark.parametrize("words", [["--upsample", 6], ["--method", "obf", "--upsample", 2, "--region", "1:130,0:129"]])
def test_a_large_bright_field_gives_the_same_image_whatever_the_threads_and_memory(sideband, tmp_path, words):
    """Its pixels are added up in shares, apart or together. With the loss they are added in one run instead."""
    sideband("simulate", "s_master.h5", "--scan", 130, "--detector", 96, "--tile", 26, "--drift=1,0,0,1", cwd=tmp_path)
    words = ["reconstruct", "s_master.h5", "--device=cpu", "-o", "out", "--overwrite", *words]

    def result(*more):
        sideband(*words, *more, cwd=tmp_path)
        with h5py.File(tmp_path / "out/result.h5") as file:
            return file["phase"][()], file["spot_1"][()], json.loads(file["record"][()])["fit"]["agreement"]

    apart = result("--threads=3")
    tight = f"--memory={least_mib(sideband, tmp_path, *words, '--threads=2')}M"
    for more in (["--threads=1"], ["--threads=9"], ["--threads=2", tight]):
        np.testing.assert_equal(result(*more), apart)
    phase, spot, agreement = result("--loss")
    assert 0 < np.std(phase - apart[0]) < 1e-5 * np.std(phase)
    np.testing.assert_array_equal(spot, apart[1])
    assert agreement == pytest.approx(apart[2], rel=1e-5)


@needs_peak
def test_the_limit_named_for_a_large_detector_is_near_the_peak(sideband, tmp_path):
    """Its survey does not fit under the limit that is refused, and its scan has few frequencies to fit."""
    sideband("simulate", "s_master.h5", "--scan", 16, "--dtype", "uint8", cwd=tmp_path)
    sideband("convert", "s_master.h5", "s.npy", cwd=tmp_path)
    np.save(tmp_path / "s.npy", np.load(tmp_path / "s.npy").repeat(15, 2).repeat(15, 3))
    words = ["reconstruct", "s.npy", "--kv=300", "--semiangle=30", "--step=0.4", "--device=cpu", "--threads=2"]
    words += ["-o", "out"]
    least = least_mib(sideband, tmp_path, *words)
    assert peak_mib(sideband, tmp_path, *words, "--memory", f"{least}M") <= least
    assert least < 1.3 * peak_mib(sideband, tmp_path, *words, "--overwrite")
