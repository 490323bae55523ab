"""No command loses a file that it was not told to replace, mixes two versions of an input, or hides a failed write."""

import csv
import json
import os
import re
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path
from urllib.parse import unquote

import h5py
import numpy as np
import pytest

OPTICS = ["--kv", 300, "--semiangle", 30, "--step", 0.4]


def contents(folder):
    return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture(scope="module")
def made(sideband, tmp_path_factory):
    folder = tmp_path_factory.mktemp("made")
    sideband("simulate", "s_master.h5", "--scan", "24x28", "--detector", 24, cwd=folder)
    sideband("convert", "s_master.h5", "a.npy", cwd=folder)
    shutil.copy(folder / "s_truth.json", folder / "optics.json")
    sideband(*redo("out"), cwd=folder)
    return folder


@pytest.fixture
def here(made, tmp_path, monkeypatch):
    shutil.copytree(made, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def redo(out, *paths):
    return ["reconstruct", *(paths or ["a.npy"]), "--calibration", "optics.json", "--no-fit", "--device=cpu", "-o", out]


def save_h5(path):
    with h5py.File(path, "w") as file:
        file["data"] = np.load("a.npy")


def assert_spared(sideband, here, name, *words):
    before = contents(here)
    assert f"{name} is not part of" in sideband.refuses(*words, "--overwrite")
    assert contents(here) == before


@pytest.mark.parametrize("command", [["convert", "a.npy"], ["simulate", "--scan=8"]])
@pytest.mark.parametrize("name", ["s.h5", "x.h5", "x_data_000001.h5"])
def test_a_scan_beside_the_named_master_stays(sideband, here, command, name):
    save_h5(name)
    assert_spared(sideband, here, name, *command, f"{name[0]}_master.h5")


def test_a_sidecar_that_holds_frames_stays(sideband, here):
    with h5py.File("s.h5", "a") as file:
        file["mine/frames"] = np.ones((2, 3, 4, 5))
    assert_spared(sideband, here, "s.h5", "convert", "a.npy", "s_master.h5")


def test_data_files_go_only_with_the_master_that_links_to_them(sideband, here):
    shutil.copy("s_data_000001.h5", "x_data_000001.h5")
    shutil.copy("s_master.h5", "x_master.h5")
    assert_spared(sideband, here, "x_data_000001.h5", "convert", "a.npy", "x_master.h5")
    for number in (2, 3):
        shutil.copy("s_data_000001.h5", f"s_data_00000{number}.h5")
    with h5py.File("s_master.h5", "a") as file:
        file["entry/data/data_000002"] = h5py.ExternalLink("s_data_000002.h5", "/entry/data/data")
    sideband("convert", "a.npy", "s_master.h5", "--overwrite")
    assert sorted(path.name for path in here.glob("s_data*")) == ["s_data_000001.h5", "s_data_000003.h5"]


def test_a_simulation_replaces_only_its_own_truth(sideband, here):
    sideband("simulate", "s_master.h5", "--scan=8", "--overwrite")
    assert ".tif" in sideband.refuses("simulate", "s_master.h5", "--phase", "s.h5", "--overwrite", status=2)
    (here / "s_truth.json").write_text('{"voltage_kV": 80}')
    assert_spared(sideband, here, "s_truth.json", "simulate", "s_master.h5")


@pytest.mark.parametrize("name", ["phase.tif", "report.html", "calibration.json", "result.h5"])
def test_a_folder_with_no_result_has_nothing_to_replace(sideband, here, name):
    os.mkdir("mine")
    shutil.copy("out/calibration.json", "mine")
    save_h5(f"mine/{name}")
    assert_spared(sideband, here, name, *redo("mine"))


def test_an_image_goes_only_with_the_result_that_had_it(sideband, here):
    image = here / "out/log_amplitude.tif"
    image.write_text("mine")
    sideband(*redo("out"), "--overwrite")
    assert_spared(sideband, here, image.name, *redo("out"), "--method=complex")
    assert image.read_text() == "mine"
    image.unlink()
    sideband(*redo("out"), "--overwrite", "--method=complex")
    assert image.exists()
    sideband(*redo("out"), "--overwrite")
    assert not image.exists()


def held_after_opening(sideband, *words, **keywords):
    """Starts a job whose stderr is full, so that it waits at its first note. Returns it, and a call to let it go on."""
    out, into = os.pipe()
    os.set_blocking(into, False)
    with pytest.raises(BlockingIOError):
        while True:
            os.write(into, b" " * 4096)
    os.set_blocking(into, True)
    process = sideband.start(*words, stderr=into, **keywords)
    os.close(into)
    deadline = time.monotonic() + 30
    while process.poll() is None and "pipe_w" not in Path(f"/proc/{process.pid}/wchan").read_text():
        time.sleep(0.002)
        if time.monotonic() > deadline:
            process.kill()
            pytest.skip("this kernel does not say what a process waits for")

    def finish():
        with open(out) as stderr:
            said = stderr.read().strip()
        return process.wait(), said

    return process, finish


def replace(path):
    shutil.copy2(path, "new")
    os.replace("new", path)


def rewrite_with_the_old_time(path):
    before = os.stat(path)
    np.load(path, "r+")[-1] += 1
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.fixture
def stack(here):
    """Frames with no recorded shape, which every command notes once it has opened them."""
    if not os.path.exists("/proc/self/wchan"):
        pytest.skip("needs Linux's record of what a process waits for")
    np.save("stack.npy", np.load("a.npy")[:, :24].reshape(-1, 24, 24))
    os.utime("stack.npy", (1e9, 1e9))
    return "stack.npy"


@pytest.mark.parametrize("change", [replace, rewrite_with_the_old_time])
@pytest.mark.parametrize(
    "words",
    [
        ["convert", "stack.npy", "b.npy"],
        ["convert", "stack.npy", "b_master.h5"],
        ["image", "stack.npy", "--mean", "-o", "b.tif"],
        redo("b", "stack.npy"),
    ],
)
def test_a_file_that_changes_fails_the_job(sideband, here, stack, words, change):
    before = contents(here).keys()
    _, finish = held_after_opening(sideband, *words)
    change(stack)
    status, said = finish()
    assert status == 1 and "stack.npy changed while it was read" in said
    assert contents(here).keys() == before


def test_new_permissions_are_no_change(sideband, stack):
    _, finish = held_after_opening(sideband, "convert", stack, "b.npy")
    os.chmod(stack, 0o400)
    assert finish()[0] == 0


@pytest.mark.parametrize(("inherited", "status"), [(signal.SIG_DFL, 1), (signal.SIG_IGN, 0)])
def test_a_hangup_cancels_except_under_nohup(sideband, here, stack, inherited, status):
    process, finish = held_after_opening(
        sideband, "convert", stack, "b_master.h5", preexec_fn=lambda: signal.signal(signal.SIGHUP, inherited)
    )
    process.send_signal(signal.SIGHUP)
    assert finish()[0] == status
    assert os.path.exists("b_master.h5") == (status == 0) and not any(here.glob(".sideband*"))


@pytest.mark.parametrize("words", [["convert", "a.npy", "b.npy"], ["simulate", "b_master.h5"], redo("b")])
def test_a_limit_on_file_size_fails_in_one_line_and_leaves_nothing(sideband, here, words):
    before = contents(here)
    said = sideband(*words, status=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))).stderr
    assert "free some space" in said.splitlines()[-1] and "HDF5" not in said
    assert contents(here) == before


@pytest.mark.parametrize("words", [["info", "a.npy"], ["--version"], ["export", "out", "--for=abtem"], redo("b")])
def test_lost_standard_output_is_a_failure(sideband, here, words):
    done = subprocess.run(sideband.words(*words), stderr=subprocess.PIPE, preexec_fn=lambda: os.close(1), check=False)
    assert done.returncode == 1 and b"standard output" in done.stderr


def table(path):
    with open(path, encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_a_batch_takes_every_scan_and_none_of_our_outputs(sideband, here):
    shutil.copy("s_master.h5", "x_master.h5")
    save_h5("x.h5")
    with h5py.File("x_master.h5", "a") as file:
        file["entry/data"].attrs["scan_shape"] = [24, 28]
    for ending in ("npy", "tif", "png"):
        sideband("image", "a.npy", "--bf", "-o", f"bf.{ending}")
    np.save("mask.npy", np.ones((24, 24), bool))
    shutil.copy("out/result.h5", "kept.h5")
    sideband(*redo("all", "."))
    assert sorted(row["scan"] for row in table("all/summary.csv")) == ["a.npy", "s_master.h5", "x.h5", "x_master.h5"]


def test_links_lead_to_scans_whose_names_are_not_utf_8(sideband, here):
    os.mkdir("in")
    try:
        for name in (b"caf\xe9", b"caf\xe8", "café".encode()):
            shutil.copy("a.npy", os.fsdecode(b"in/" + name + b".npy"))
    except OSError:
        pytest.skip("this file system takes only UTF-8")
    sideband(*redo("all", "in"))
    links = set(re.findall(r'href="([^"]+)"', (here / "all/contact_sheet.html").read_text()))
    assert len(links) == 3 and all((here / "all" / unquote(link)).exists() for link in links)
    assert all((here / "all" / row["folder"]).is_dir() for row in table("all/summary.csv"))


@pytest.mark.parametrize(
    ("typed", "named"),
    [
        ("--step 31,25", "31.0,25.0"),
        ("--step 2,2", "decimal point"),
        ("--step 1,250.5", "decimal point"),
        ("--skip 1.000", "thousands"),
        ("--scan 1,024", "thousands"),
        ("--raw-type u8", "uint8 or uint64"),
        ("--flip false", "--flip=false"),
        ("--no-tilt No", "--no-tilt=false"),
        ("--overwrite 0", "leave it out"),
        ("--step 0.4 0.5", "0.5 is neither"),
        ("--kv 300 kV", "kV is neither"),
        ("--hold C30=1mm C10=3.5nm", "C10=3.5nm is neither"),
    ],
)
def test_what_may_mean_two_things_is_refused_before_any_work(sideband, here, typed, named):
    assert named in sideband.refuses("reconstruct", "a.npy", *OPTICS, *typed.split(), "-o", "b", status=2)
    assert not os.path.exists("b")


@pytest.mark.parametrize(("method", "warned"), [("ssb", True), ("phase", False)])
def test_a_strength_that_the_method_does_not_use_is_named(sideband, here, method, warned):
    said = sideband(*redo("b", "a.npy"), "--method", method, "--strength", 0.01).stderr
    assert ("--strength does nothing" in said) == warned


def test_a_value_that_replaces_the_files_is_named(sideband, here):
    sideband("convert", "a.npy", "b_master.h5", "--kv", 200, "--semiangle", 30, "--step", "1.0,2")
    said = sideband(*redo("b", "b_master.h5"), "--kv", 80).stderr
    assert "200 kV, but 80 kV from --kv" in said and "1,2 A, but 0.4 A from the calibration" in said
    warnings = json.loads((here / "b/calibration.json").read_text())["warnings"]
    assert [warning["code"] for warning in warnings].count("file_overridden") == 2
    for words in (["convert", "b_master.h5", "c.npy"], ["image", "b_master.h5", "--mean", "-o", "d.npy"]):
        said = sideband(*words, "--kv", 200.01, "--semiangle", 25).stderr
        assert "30 mrad, but 25 mrad" in said and "voltage" not in said
