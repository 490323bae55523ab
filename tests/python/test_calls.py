"""Progress, Ctrl-C, threads and fork."""

import gc
import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import sideband

forks = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


def test_progress(counts, capsys):
    heard = []
    sideband.open(counts, progress=lambda stage, fraction: heard.append((stage, fraction))).load()
    assert heard
    assert all(isinstance(stage, str) and 0 <= fraction <= 1 for stage, fraction in heard)
    sideband.open(counts).load()
    assert capsys.readouterr().err == ""
    sideband.open(counts, progress=True).load()
    assert "% " in capsys.readouterr().err


def test_a_callbacks_exception_stops_the_call(counts, optics, result):
    faults = [KeyError("stop")]

    def progress(stage, fraction):
        if faults:
            raise faults.pop()

    scan = sideband.open(counts, progress=progress, **optics)
    with pytest.raises(KeyError, match="stop"):
        scan.reconstruct()
    np.testing.assert_array_equal(scan.reconstruct().phase, result.phase)


def test_a_callback_may_not_use_its_scan(counts):
    scan = sideband.open(counts, progress=lambda stage, fraction: scan.pattern(0, 0))
    with pytest.raises(RuntimeError, match="callback"):
        scan.load()


def test_closing_waits_for_the_call_in_progress(counts):
    scan = sideband.open(counts, progress=lambda stage, fraction: (scan.close(), gc.collect()))
    np.testing.assert_array_equal(scan.pattern(3, 4), counts[3, 4])
    with pytest.raises(ValueError, match="closed"):
        scan.load()


# Each job would take minutes. The signal comes from a thread, which can only run if the call has released the GIL.
INTERRUPTED = """import os, signal, threading, numpy as np, sideband
signal.signal(signal.SIGINT, signal.default_int_handler)
frame = np.zeros((256, 256), np.uint8)
frame[100:150, 100:150] = 1
scan = sideband.open(np.broadcast_to(frame, (4096, 4096, 256, 256)), threads=1, memory="900G")
simulation = sideband.simulate(scan=1024, detector=16, depth=100, threads=1)
for job in (scan.load, simulation.counts) * 2:
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        job()
    except KeyboardInterrupt:
        print("stopped")"""


def test_ctrl_c(python):
    done = python(INTERRUPTED)
    assert (done.stdout, done.stderr) == ("stopped\n" * 4, "")


def test_threads_share_a_scan_or_have_their_own(scan, counts, optics, result):
    masks = np.random.default_rng(2).random((16, 36, 44)) < 0.3
    with ThreadPoolExecutor(4) as pool:
        phases = [pool.submit(lambda: sideband.open(counts, **optics).reconstruct().phase) for _ in range(2)]
        phases.append(pool.submit(lambda: scan.reconstruct().phase))
        images = list(pool.map(scan.image, masks))
    np.testing.assert_equal(images, [counts[..., mask].sum(-1) for mask in masks])
    np.testing.assert_equal([phase.result() for phase in phases], [result.phase] * 3)


def in_child(work):
    forking = multiprocessing.get_context("fork")
    ours, theirs = forking.Pipe()
    child = forking.Process(target=lambda: theirs.send(work()), daemon=True)
    child.start()
    theirs.close()
    assert ours.poll(60), "the child hung"
    return ours.recv()


@forks
def test_fork_after_use(counts, optics, result):
    scan = sideband.open(counts, threads=2, **optics).load()
    codes = sideband.narrow.encode(counts, "e5m2")
    phase, again = in_child(lambda: (scan.reconstruct().phase, sideband.narrow.encode(counts, "e5m2")))
    np.testing.assert_equal((phase, again), (result.phase, codes))


@forks
def test_fork_while_another_thread_is_in_a_call(counts):
    inside, forked = threading.Event(), threading.Event()

    def progress(stage, fraction):
        if threading.current_thread().name == "loader":
            inside.set()
            forked.wait(60)

    scan = sideband.open(counts, progress=progress)
    loader = threading.Thread(target=scan.load, name="loader")
    loader.start()
    assert inside.wait(60)

    def work():
        threading.current_thread().name = "child"
        return scan.pattern(5, 6)

    pattern = in_child(work)
    forked.set()
    loader.join()
    np.testing.assert_array_equal(pattern, counts[5, 6])
