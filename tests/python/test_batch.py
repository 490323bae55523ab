"""Batches on a real scheduler, with two worker processes on loopback."""

import csv
import functools
import os
import signal
import sys
from pathlib import Path

import cloudpickle
import distributed
import numpy as np
import psutil
import pytest
import sideband
from sideband import _cluster, _context

cloudpickle.register_pickle_by_value(sys.modules[__name__])  # workers cannot import this file
pytestmark = pytest.mark.filterwarnings("ignore::sideband.SidebandWarning")


@pytest.fixture(scope="module")
def client():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
        with _cluster.local_client(None) as client:
            yield client


@pytest.fixture
def scans(tmp_path, counts):
    """Writes scans that differ, each cropped one column more than the last."""

    def write(*names):
        paths = [tmp_path / "in" / name for name in names]
        for number, path in enumerate(paths):
            path.parent.mkdir(parents=True, exist_ok=True)
            np.save(path, counts[:, number:])
        return paths

    return write


@pytest.fixture
def run(client, optics, tmp_path):
    return functools.partial(sideband.batch, out=tmp_path / "out", client=client, device="cpu", upsample=1, **optics)


def widths(rows):
    return [sideband.load(row["folder"]).phase.shape[1] for row in rows]


def column(rows, name):
    return [row[name] for row in rows]


def test_each_worker_has_its_gpu_and_only_loopback_listens(client):
    assert sorted(client.run(lambda: os.environ["CUDA_VISIBLE_DEVICES"]).values()) == ["3", "5"]
    assert client.scheduler.address.startswith("tls://")
    processes = [psutil.Process(pid) for pid in (os.getpid(), *client.run(os.getpid).values())]
    listening = {one.laddr.ip for process in processes for one in process.net_connections() if one.status == "LISTEN"}
    assert listening == {"127.0.0.1"}


def test_a_bad_scan_fails_alone_and_a_rerun_skips_what_is_done(run, scans, tmp_path, counts):
    paths = scans("a/same.npy", "b/same.npy", '=1+2,"x".npy', "cut.npy")
    os.truncate(paths[3], 10_000)
    (tmp_path / "out/cut").mkdir(parents=True)
    (tmp_path / "out/cut/notes.txt").write_text("someone else's")
    with pytest.warns(sideband.SidebandWarning, match="cut.npy failed"):
        rows = run(paths)
    assert column(rows, "state") == ["done", "done", "done", "failed"]
    assert widths(rows[:3]) == [52, 51, 50]
    used = sideband.load(rows[0]["folder"]).record["provenance"]["options"]
    assert {"threads", "memory"} < used.keys()
    with (tmp_path / "out/summary.csv").open(newline="") as file:
        table = {line["path"]: line for line in csv.DictReader(file)}
    assert table[str(paths[2])]["scan"] == '\'=1+2,"x".npy'
    assert table[str(paths[3])]["reason"] == rows[3]["reason"] != ""
    assert float(table[str(paths[0])]["C10_nm"]) == pytest.approx(-5, abs=0.3)

    np.save(paths[3], counts[:, 3:])
    np.save(paths[1], counts[:, 9:])
    again = run(paths[::-1], kv=200.0, threads=1)[::-1]
    assert column(again, "skipped") == [True, False, True, False]
    assert column(again, "folder") == column(rows, "folder")
    assert widths(again) == [52, 43, 50, 49]
    assert sideband.load(rows[1]["folder"] + ".1").phase.shape[1] == 51
    assert os.listdir(tmp_path / "out/cut") == ["notes.txt"]

    os.remove(Path(rows[2]["folder"], "phase.tif"))
    assert column(run(paths[2]) + run(paths[0], method="phase"), "skipped") == [False, False]


def test_folders_are_searched_and_step_only_fills(run, scans, tmp_path, counts):
    scans(os.fsdecode(b"caf\xe9.npy"))
    sideband.open(counts).convert(tmp_path / "in/own_master.h5", step=0.41)
    np.savez(tmp_path / "in/no_scan.npz", [1])
    (tmp_path / "in/copying.npy.part").write_bytes(scans(".hidden.npy")[0].read_bytes())
    for _ in range(2):
        rows = run(tmp_path / "in", out=tmp_path / "in/out")
    assert [Path(row["folder"]).name for row in rows] == ["caf_", "own"]
    assert [sideband.load(row["folder"]).pixel_A[0] for row in rows] == pytest.approx([0.4, 0.41])
    assert column(run((tmp_path / "in").glob("*.h5"), out=tmp_path / "in/out"), "skipped") == [True]


def test_mistakes_are_refused_at_once(run, scans, tmp_path):
    paths = scans("a.npy")
    with pytest.raises(ValueError, match="^order="):
        run(paths, order=9)
    with pytest.raises(ValueError, match="no scan"):
        run([])
    (tmp_path / "summary.csv").write_text("someone else's")
    with pytest.raises(OSError, match="summary.csv"):
        run(paths, out=tmp_path)


def die_in_mid_scan(name, marker=None):
    """Has this worker killed once it has begun to load that scan, unless the marker shows that one has been."""
    _context._kept.clear()

    def report(context):
        context._watch.done = True
        doomed = any(task.run_spec.args[0].endswith(name.encode()) for task in distributed.get_worker().state.executing)
        if doomed and not (marker and os.path.exists(marker)):
            if marker:
                Path(marker).touch()
            os.kill(os.getpid(), signal.SIGKILL)

    def run(context, *arguments):
        context._watch.due_s = 0  # however soon after the last report
        real_run(context, *arguments)

    real_run = _context.Context.run
    _context.Context._report, _context.Context.run = report, run


def test_a_killed_worker_loses_nothing(client, run, scans, tmp_path):
    before = set(client.run(os.getpid).values())
    client.run(die_in_mid_scan, "2.npy", str(tmp_path / "killed"))
    rows = run(scans(*(f"{number}.npy" for number in range(5))))
    assert widths(rows) == [52, 51, 50, 49, 48]
    assert sorted(os.listdir(tmp_path / "out")) == [".sideband", *"01234", "contact_sheet.html", "summary.csv"]
    client.wait_for_workers(2, timeout=120)
    assert len(before - set(client.run(os.getpid).values())) == 1


def test_a_scan_that_kills_every_worker_fails_alone(client, run, scans):
    client.register_worker_callbacks(functools.partial(die_in_mid_scan, "fatal.npy"))
    client.run_on_scheduler(lambda dask_scheduler: setattr(dask_scheduler, "allowed_failures", 0))
    rows = run(scans("fatal.npy", "a.npy", "b.npy", "c.npy"))
    assert column(rows, "state") == ["failed", "done", "done", "done"]
    assert "died" in rows[0]["reason"]


def test_with_no_client_it_starts_a_cluster(scans, optics, tmp_path):
    heard = []
    rows = sideband.batch(scans("a.npy"), tmp_path / "out", progress=lambda *news: heard.append(news), **optics)
    assert column(rows, "trusted") == [True]
    assert heard == [("1 of 1 scans", 1)]
