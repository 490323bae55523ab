"""`watch` and batches, with scans that arrive as they do from a microscope."""

import contextlib
import csv
import html
import json
import os
import random
import resource
import shutil
import signal
import subprocess
import time
import urllib.error

import numpy as np
import pytest
import tifffile
from scan_files import empad_raw, empad_xml, frames_of, hdr, mib, write_arina
from watching import Watcher, until

KNOWN = ("--kv", 200, "--semiangle", 25, "--step", 0.4, "--device", "cpu")
FILES = {"calibration.json", "report.html", "result.h5", "phase.png", "phase.tif", "bright_field.tif"}
FILES |= {"dark_field.tif", "icom.tif", "fft.png", "thumbnail.png", ".made-from.json"}
NEVER = 3600  # as a settle time, so that only proof of wholeness starts a scan


def simulate(sideband, master, *words):
    sideband.simulate(master, "--scan", "40x40", "--detector", "32x32", *KNOWN, *words)
    return master


@pytest.fixture(scope="module")
def counts(sideband, tmp_path_factory):
    folder = tmp_path_factory.mktemp("counts")
    sideband("convert", simulate(sideband, folder / "a_master.h5"), folder / "a.npy")
    return np.load(folder / "a.npy")


@pytest.fixture(scope="module")
def expected(sideband, counts, tmp_path_factory):
    """The phase that `reconstruct` makes of those counts."""
    folder = tmp_path_factory.mktemp("expected")
    np.save(folder / "a.npy", counts)
    sideband("reconstruct", folder / "a.npy", *KNOWN, "-o", folder / "out")
    return tifffile.imread(folder / "out/phase.tif")


@pytest.fixture
def inbox(tmp_path):
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def watch(sideband, inbox, out):
    with contextlib.ExitStack() as stack:

        def start(settle=0.3, words=KNOWN, output=out, **keywords):
            line = ("watch", inbox, "-o", output, "--no-browser", "--settle", settle, *words)
            process = stack.enter_context(sideband.start(*line, **{"stderr": None} | keywords))
            stack.callback(process.kill)
            return Watcher(process)

        yield start


def folders(out):
    return sorted(path.name for path in out.iterdir() if path.is_dir() and not path.name.startswith("."))


def summary(out):
    with (out / "summary.csv").open(newline="") as file:
        return {row["folder"].removeprefix("./"): row for row in csv.DictReader(file)}


def calibration(folder):
    return json.loads((folder / "calibration.json").read_text())


def assert_whole(folder, expected):
    assert set(os.listdir(folder)) == FILES
    assert calibration(folder)["fit"]["trusted"]
    assert np.corrcoef(tifffile.imread(folder / "phase.tif").ravel(), expected.ravel())[0, 1] > 0.999


@pytest.mark.parametrize("order", [(1, 2, 3, 0), (0, 3, 1, 2)])
def test_a_set_starts_only_once_whole_in_any_order_and_after_any_pause(
    watch, counts, expected, tmp_path, inbox, out, order
):
    write_arina(tmp_path / "s_master.h5", frames_of(counts), per_file=(600, 1200))
    files = [tmp_path / "s_master.h5", *sorted(tmp_path.glob("s_data_*"))]
    watcher = watch(settle=0.05)
    for source in (files[index] for index in order):
        whole = source.read_bytes()
        with (inbox / source.name).open("wb", buffering=0) as file:
            file.write(whole[: len(whole) // 2])
            time.sleep(0.25)
            assert watcher.sees("s", "waiting")["reason"] and folders(out) == []
            file.write(whole[len(whole) // 2 :])
    watcher.sees("s")
    watcher.stop()
    assert folders(out) == list(summary(out)) == ["s"]
    assert_whole(out / "s", expected)
    assert all((inbox / file.name).read_bytes() == file.read_bytes() for file in files)


def test_a_late_sidecar_has_the_scan_redone_with_its_step(sideband, watch, tmp_path, inbox, out):
    simulate(sideband, tmp_path / "s_master.h5", "--step", 0.38)
    watcher = watch()
    for file in tmp_path.glob("s_*.h5"):
        shutil.copy(file, inbox)
    assert watcher.sees("s")["calibration"]["scan_step_A"] == [0.4, 0.4]
    shutil.copy(tmp_path / "s.h5", inbox)
    until((out / "s.1").exists)
    assert watcher.sees("s")["calibration"]["scan_step_A"] == pytest.approx([0.38, 0.38])
    assert list(watcher.scans()) == ["s"]


def test_the_files_of_a_merlin_or_an_empad_are_one_scan(sideband, counts, expected, inbox, out):
    for number, part in enumerate(np.split(frames_of(counts), 2)):
        (inbox / f"m{number + 1}.mib").write_bytes(mib(part, first=1 + 800 * number))
    (inbox / "m.hdr").write_text(hdr(1600, scan=(40, 40)))
    (inbox / "scan_x4_y4.raw").write_bytes(empad_raw(np.zeros((16, 128, 128))))
    (inbox / "e.xml").write_text(empad_xml("scan_x4_y4.raw", acquire=(4, 4)))
    (inbox / "other.xml").write_text("<notes/>")
    sideband("reconstruct", inbox, *KNOWN, "-o", out, status=1)
    assert {name: row["state"] for name, row in summary(out).items()} == {"e": "failed", "m1": "done"}
    assert_whole(out / "m1", expected)


def test_scans_are_known_by_their_content(watch, counts, expected, inbox, out):
    watcher = watch()
    np.savez(inbox / "zipped.npz", counts)
    (inbox / "notes.txt").write_text("a good day")
    for name in ("copying.npy.filepart", "odd.4d"):
        with (inbox / name).open("wb") as file:
            time.sleep(0.15)  # so that it is first seen empty
            np.save(file, counts)
    watcher.sees("odd")
    assert list(watcher.scans()) == ["odd"]
    assert_whole(out / "odd", expected)


def test_a_scan_that_stays_incomplete_is_listed_with_what_it_lacks(watch, counts, inbox, out):
    write_arina(inbox / "s_master.h5", frames_of(counts), per_file=(800,))
    (inbox / "s_data_000002.h5").unlink()
    watcher = watch()
    watcher.sees("s", "waiting", "s_data_000002.h5")
    watcher.stop()
    assert summary(out)["s"]["state"] == "waiting" and "s_data_000002.h5" in summary(out)["s"]["reason"]


def test_only_proof_starts_a_scan_before_it_has_settled(watch, counts, inbox, out):
    watcher = watch(settle=NEVER)
    reserved = np.lib.format.open_memmap(inbox / "reserved.npy", "w+", counts.dtype, counts.shape)
    watcher.sees("reserved", "waiting", "unchanged for 3600 s")
    reserved[:] = counts
    reserved.flush()
    (inbox / "uncounted.mib").write_bytes(mib(frames_of(counts)))
    watcher.sees("uncounted", "waiting", "unchanged for 3600 s")
    np.save(inbox / ".hidden.npy", counts)
    (inbox / ".hidden.npy").rename(inbox / "renamed.npy")
    watcher.sees("renamed")
    assert folders(out) == ["renamed"]


def test_a_preallocated_file_is_done_once_quiet_and_redone_if_it_changes(watch, counts, expected, inbox, out):
    watcher = watch()
    np.save(inbox / "s.npy", np.concatenate([counts[:30], np.zeros_like(counts[30:])]))
    watcher.sees("s")
    early = (out / "s/phase.tif").read_bytes()
    with (inbox / "s.npy").open("r+b") as file:
        file.seek(-counts[30:].nbytes, os.SEEK_END)
        file.write(counts[30:].tobytes())
    until((out / "s.1").exists)
    watcher.sees("s")
    assert folders(out) == ["s", "s.1"] and (out / "s.1/phase.tif").read_bytes() == early
    assert_whole(out / "s", expected)


@pytest.mark.threads
def test_a_broken_scan_fails_alone_and_the_output_is_no_input(watch, counts, expected, inbox):
    out = inbox / "results"
    watcher = watch(output=out)
    (inbox / "broken_master.h5").write_bytes(b"no HDF5 at all" * 99)
    (inbox / "notes.txt").write_text("a good day")
    (inbox / "loop").symlink_to(inbox)
    for day in ("monday", "tuesday"):
        (inbox / day).mkdir()
        np.save(inbox / day / "s.npy", counts)
        assert watcher.sees("s" if day == "monday" else "s_tuesday")["path"] == str(inbox / day / "s.npy")
    watcher.sees("broken", "failed", "no format")
    assert set(watcher.scans()) == {"broken", "s", "s_tuesday"}
    watcher.stop()
    assert {name: row["state"] for name, row in summary(out).items()} == {
        "broken": "failed",
        "s": "done",
        "s_tuesday": "done",
    }
    assert_whole(out / "s_tuesday", expected)


def test_the_newest_goes_first_and_a_restart_redoes_only_what_changed(watch, counts, inbox, out):
    for name in "bca":
        np.save(inbox / f"{name}.npy", counts)
        time.sleep(0.03)
    first = watch()
    assert [first.process.stdout.readline().split(":")[0] for _ in range(3)] == [str(out / name) for name in "acb"]
    first.stop()
    assert [calibration(out / name)["fit"]["start"] for name in "acb"] == ["search", "calibration", "calibration"]
    np.save(inbox / "c.npy", counts[:, 4:])
    second = watch()
    assert [second.sees(name)["skipped"] for name in "abc"] == [True, True, False]
    assert folders(out) == ["a", "b", "c", "c.1"]


def test_no_result_is_lost_or_half_written_by_kill_9(watch, counts, expected, inbox, out):
    moments, kept, names = random.Random(10), {}, [f"s{number}" for number in range(8)]
    for name in names:
        np.save(inbox / f"{name}.npy", counts)
        watcher = watch()
        if moments.random() < 0.5:
            time.sleep(moments.uniform(0, 0.2))
        else:  # while it saves
            while not any(out.glob(".sideband/*.work")) and not (out / name).exists():
                assert watcher.process.poll() is None
        watcher.process.kill()
        watcher.process.wait()
        for folder in folders(out):
            assert_whole(out / folder, expected)
            kept.setdefault(folder, (out / folder / "result.h5").read_bytes())
    watcher = watch()
    for name in names:
        watcher.sees(name)
    assert folders(out) == names and all((out / name / "result.h5").read_bytes() == kept[name] for name in kept)
    assert not any(out.glob(".sideband/*.work/*"))


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_full_disk_harms_nothing_and_the_scan_is_done_once_there_is_room(watch, counts, expected, inbox, out):
    np.save(inbox / "s.npy", counts)
    watcher = watch(preexec_fn=lambda: signal.signal(signal.SIGXFSZ, signal.SIG_IGN), stderr=subprocess.DEVNULL)
    watcher.sees("s")
    roomy = resource.prlimit(watcher.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(watcher.process.pid, resource.RLIMIT_FSIZE, (20000, roomy[1]))
    np.save(inbox / "s.npy", counts)
    watcher.sees("s", "failed", "free some space")
    resource.prlimit(watcher.process.pid, resource.RLIMIT_FSIZE, (0, roomy[1]))
    np.save(inbox / "t.npy", counts)
    watcher.sees("t.npy", "failed", "free some space")
    assert folders(out) == ["s"]
    assert_whole(out / "s", expected)
    resource.prlimit(watcher.process.pid, resource.RLIMIT_FSIZE, roomy)
    watcher.sees("s")
    watcher.sees("t")
    assert folders(out) == ["s", "s.1", "t"]


@pytest.fixture
def small_disk(out):
    out.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", out], check=False).returncode:
        pytest.skip("needs the right to mount a tmpfs")
    yield
    subprocess.run(["umount", "--lazy", out], check=True)


def test_a_disk_that_really_fills_loses_no_result_and_no_summary(small_disk, watch, counts, expected, inbox, out):
    np.save(inbox / "s.npy", counts)
    watcher = watch(stderr=subprocess.DEVNULL)
    watcher.sees("s")
    until(lambda: (out / "summary.csv").exists() and summary(out).get("s", {}).get("state") == "done")
    with (out / "filler").open("wb", buffering=0) as filler:
        with pytest.raises(OSError, match="No space"):
            while True:
                filler.write(bytes(4096))
        np.save(inbox / "t.npy", counts)
        watcher.sees("t.npy", "failed", "No space left")
        until(lambda: "No space left" in json.loads(watcher.ask("scans"))["problem"])
        assert list(summary(out)) == ["s"]
        filler.truncate(filler.tell() - 200_000)  # room for a part of a result
        np.save(inbox / "u.npy", counts)
        watcher.sees("u", "failed", "No space left")
        assert folders(out) == ["s"]
        filler.truncate(0)
    for name in "stu":
        watcher.sees(name)
        assert_whole(out / name, expected)
    watcher.stop()
    assert [row["state"] for row in summary(out).values()] == ["done"] * 3 and not any(out.rglob("*.partial"))


def test_two_watchers_on_one_output_do_each_scan_once(watch, counts, expected, inbox, out):
    watchers, names = [watch(), watch()], [f"s{number}" for number in range(5)]
    for name in names:
        np.save(inbox / f"{name}.npy", counts)
    for name in names:
        assert sorted(watcher.sees(name)["skipped"] for watcher in watchers) == [False, True]
        assert_whole(out / name, expected)
    for watcher in watchers:
        watcher.stop()
    assert folders(out) == names and [row["state"] for row in summary(out).values()] == ["done"] * 5


def refusal(watcher, *request, **headers):
    with pytest.raises(urllib.error.HTTPError) as refused:
        watcher.ask(*request, **headers)
    with refused.value as reply:
        return reply.code, reply.read().decode()


@pytest.mark.threads
def test_the_api_serves_results_and_changes_settings_for_the_scans_to_come(watch, counts, inbox, out):
    watcher = watch(words=("--kv", 200, "--semiangle", 25, "--device", "cpu"))
    np.save(inbox / "first.npy", counts)
    at = f"scans/{watcher.sees('first', 'failed', '--step')['id']}"
    assert refusal(watcher, f"{at}/phase.png")[0] == 409
    watcher.ask("settings", {"step": 0.4})
    assert watcher.sees("first")["calibration"] == calibration(out / "first")
    assert watcher.ask(f"{at}/phase.tif") == (out / "first/phase.tif").read_bytes()
    assert watcher.ask(f"{at}/view", {}) == watcher.ask(f"{at}/view", {}) == b"/view"

    assert "--kv many" in refusal(watcher, "settings", {"step": 9, "kv": "many"})[1]
    for body in ({"calibration": "x.json"}, {"kv": [1]}, [], b"{", b"[" * 5000):
        assert refusal(watcher, "settings", body)[0] == 400
    for path in (f"{at}/.made-from.json", f"{at}/log_amplitude.tif", "scans/7/phase.png", "scans/-1/phase.png"):
        assert refusal(watcher, path)[0] == 404
    assert refusal(watcher, "settings")[0] == refusal(watcher, f"{at}/view")[0] == 405
    assert refusal(watcher, "scans", Authorization="")[0] == 403
    assert refusal(watcher, "settings", {"kv": 80}, Origin="http://localhost:1")[0] == 403

    state = json.loads(watcher.ask("settings", {"step": None}))
    assert state["options"]["kv"] == "200" and "step" not in state["options"]
    assert json.loads(watcher.ask(f"scans?since={state['revision']}"))["scans"] == []
    np.save(inbox / "second.npy", counts)
    watcher.sees("second", "failed", "--step")  # and does not borrow the first's
    watcher.stop()
    assert folders(out) == ["first"]


def test_a_warm_start_moves_no_value_beyond_its_error_bar(sideband, inbox, out, tmp_path):
    series = [
        "--hold C10=6nm",
        "--hold C10=6.3nm --step 0.3",
        "--scan 48x48 --seed 29 --hold C10=1.02nm,C12=0.72nm,phi12=-74 --specimen particles",
        "--scan 48x48 --seed 30 --hold C10=-9.35nm,C12=3.77nm,phi12=-77 --specimen crystal",  # past a lesser hill
    ]
    masters = [simulate(sideband, inbox / f"{at}_master.h5", *words.split()) for at, words in enumerate(series)]
    sideband("reconstruct", *sorted(inbox.glob("*.h5")), *KNOWN, "-o", out)
    assert folders(out) == list("0123")
    assert calibration(out / "1")["scan_step_A"] == pytest.approx([0.3, 0.3])
    assert calibration(out / "1")["fit"]["start"] == "calibration"
    for at, master in list(enumerate(masters))[1:]:
        sideband("reconstruct", master, "--device", "cpu", "-o", tmp_path / f"cold{at}")
        cold, warm = calibration(tmp_path / f"cold{at}"), calibration(out / str(at))
        assert warm["fit"]["trusted"] and warm["flip"] == cold["flip"]
        for key in ("C10_nm", "C12_nm", "rotation_deg"):
            values = [(fit | fit["aberrations"])[key] for fit in (warm, cold)]
            assert abs(values[0] - values[1]) <= cold["fit"]["sigma"][key], (at, key)


def test_a_batch_fails_if_any_scan_does_and_names_stay_text(sideband, counts, expected, inbox, out):
    name = '=SUM(1,2) "<b>" #1'
    np.save(inbox / f"{name}.npy", counts)
    (inbox / "cut.npy").write_bytes((inbox / f"{name}.npy").read_bytes()[:-9000])
    assert "1 of 2 scans failed" in sideband.refuses("reconstruct", inbox, *KNOWN, "-o", out)
    assert summary(out)[name]["scan"] == f"'{name}.npy" and "cut.npy" in summary(out)["cut"]["reason"]
    sheet = (out / "contact_sheet.html").read_text()
    assert name in html.unescape(sheet) and '"<b>"' not in sheet
    assert 'src="./%3DSUM%281%2C2%29%20%22%3Cb%3E%22%20%231/thumbnail.png"' in sheet
    assert_whole(out / name, expected)

    shutil.copy(inbox / f"{name}.npy", inbox / "cut.npy")
    assert sideband("reconstruct", inbox, *KNOWN, "-o", out).stdout.count("finished before") == 1
    sideband("reconstruct", inbox, *KNOWN, "--step", 0.2, "--step-factor", 2.02, "-o", out)
    assert folders(out) == [name, f"{name}.1", "cut", "cut.1"] and summary(out)["cut"]["step_A"] == "0.404"


def test_mistakes_are_refused_at_once(sideband, inbox, out):
    assert "not a folder" in sideband.refuses("watch", inbox / "typo", "-o", out)
    assert "--settle" in sideband.refuses("watch", inbox, "-o", out, "--settle", "soon", status=2)
    assert "-o DIR" in sideband.refuses("watch", inbox, status=2)
    assert "found no scan" in sideband.refuses("reconstruct", inbox, "-o", out)
