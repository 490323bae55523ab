"""`sideband live` and `sideband replay`, on loopback."""

import contextlib
import io
import json
import resource
import signal
import socket
import time
import urllib.error
from types import SimpleNamespace

import cbor2
import h5py
import numpy as np
import pytest
import scan_files as make
import tifffile
from PIL import Image
from watching import until

import detector as send
from detector import Detector, Listener

MICROSCOPE = ("--kv", 200, "--semiangle", 25, "--step", 0.4)
ROWS, COLUMNS = 75, 72  # more than one node of leaves in the file's index
SHAPE = ("--scan", f"{ROWS}x{COLUMNS}")
FIRST, SECOND = "scan_000001", "scan_000002"


@pytest.fixture(scope="module")
def scan(sideband, tmp_path_factory):
    folder = tmp_path_factory.mktemp("scan")
    master = folder / "a_master.h5"
    sideband.simulate(master, *SHAPE, "--detector", "28x36", *MICROSCOPE)
    sideband("convert", master, folder / "a.npy")
    sideband("reconstruct", master, "-o", folder / "result", "--device", "cpu")
    frames = make.frames_of(np.load(folder / "a.npy"))
    phase = tifffile.imread(folder / "result/phase.tif")
    return SimpleNamespace(master=master, frames=frames, messages=send.v2_series(frames), phase=phase)


@pytest.fixture
def detector():
    with Detector() as made:
        yield made


@pytest.fixture
def listen(sideband, tmp_path):
    with contextlib.ExitStack() as stack:

        def start(address, *words, **keywords):
            words = sideband.words("live", address, "--device", "cpu", "--room", 0.05, *words)
            return stack.enter_context(Listener(words, tmp_path / "out", **keywords))

        yield start


def small(count=12, dtype="u2", seed=0):
    """Frames with no disk, which are kept and get no result."""
    return make.counts((count, 13, 21), dtype, top=3, seed=seed)


def warnings_of(done):
    return {warning["code"]: warning["message"] for warning in done["calibration"]["warnings"]}


def picture(live, name):
    return np.asarray(Image.open(io.BytesIO(live.ask(f"live/{name}"))), float)


def correlation(a, b):
    return np.corrcoef(a.ravel(), b.ravel())[0, 1]


@pytest.mark.threads
def test_the_image_grows_and_ends_as_the_files(sideband, detector, listen, scan, tmp_path):
    live = listen(detector.address, *SHAPE, *MICROSCOPE, "--threads", 3)
    given = ("--calibration", scan.master.parent / "result/calibration.json", "--no-fit", "--upsample", 1)
    sideband("reconstruct", scan.master, *given, "-o", tmp_path / "native", "--device", "cpu")
    truth = {name: tifffile.imread(tmp_path / f"native/{name}.tif") for name in ("phase", "dark_field")}
    for series, name in enumerate((FIRST, SECOND), 1):  # from a fit of the first rows, and then from the last optics
        messages, sent = send.v2_series(scan.frames, series), 0
        for frames in (3100, 4200):
            detector.send(messages[sent : 1 + frames])
            sent, rows = 1 + frames, frames // 1024 * 1024 // COLUMNS

            def grown(name=name, rows=rows):
                preview = live.status()["preview"] or {"name": None}
                return preview["name"] == name and preview["phase_rows"] == preview["dark_field_rows"] == rows

            until(grown)
            assert correlation(picture(live, "phase")[8:-8], truth["phase"][8 : rows - 8]) > 0.95
            assert correlation(picture(live, "dark_field"), truth["dark_field"][:rows]) > 0.9
        live.holds(4200)
        assert correlation(picture(live, "pattern") ** 2, scan.frames[4199]) > 0.99
        detector.send(messages[sent:])
        assert live.sees(name)["calibration"]["fit"]["trusted"]
        np.testing.assert_array_equal(live.kept(series), scan.frames)
    np.testing.assert_array_equal(tifffile.imread(live.out / FIRST / "phase.tif"), scan.phase)
    assert correlation(tifffile.imread(live.out / SECOND / "phase.tif"), scan.phase) > 0.9999
    live.stop()
    assert (live.out / "summary.csv").read_text().count('"done"') == 2
    assert live.report() == f"All {ROWS * COLUMNS} frames arrived.\n"
    about = json.loads(sideband("info", live.master(), "--json").stdout)
    assert (about["scan"], about["voltage_kV"], about["semiangle_mrad"]) == ([ROWS, COLUMNS], 200, 25)


def test_a_large_bright_disk_is_thinned_and_still_gives_the_image(sideband, detector, listen, tmp_path):
    master, shape = tmp_path / "a_master.h5", ("--scan", "33x32")
    given = ("--calibration", tmp_path / "a_truth.json", "--no-fit", "--upsample", 1)
    sideband("simulate", master, *shape, "--detector", "136x136", "--electrons", 5e4, *MICROSCOPE)
    sideband("convert", master, tmp_path / "a.npy")
    sideband("reconstruct", master, *given, "--region", "0:32,0:32", "-o", tmp_path / "whole", "--device", "cpu")
    live = listen(detector.address, *shape, *given)
    detector.send(send.v2_series(make.frames_of(np.load(tmp_path / "a.npy")), compression=None)[:-2])
    until(lambda: (live.status()["preview"] or {}).get("phase_rows") == 32)
    assert correlation(picture(live, "phase"), tifffile.imread(tmp_path / "whole/phase.tif")) > 0.99


def test_every_type_and_encoding_is_kept_exactly(sideband, detector, listen):
    live, mask = listen(detector.address, "--scan", "3x4"), np.eye(13, 21, dtype="<u4") << 9
    kinds = [(send.v2_series, dtype, {"compression": how}) for dtype in ("u1", "u2", "u4") for how in ("bslz4", "lz4")]
    kinds += [(send.v2_series, dtype, {"compression": None}) for dtype in ("u1", "<u2", ">u2", ">u4")]
    kinds += [(send.v1_series, "u2", {"encoding": how}) for how in ("bs16-lz4<", "lz4<", "<")]
    kinds += [(lambda *given: [part for parts in send.v1_series(*given) for part in parts[:4]], "u1", {})]
    kinds += [(send.v1_series, "u4", {"mask": mask})]
    kinds += [(send.v2_series, "u2", {"pixel_mask": send.matrix(mask, mask.tobytes()), "incident_energy": 2e5})]
    for number, (series, dtype, settings) in enumerate(kinds, 1):
        detector.send(series(small(12, dtype, number), number, **settings))
    live.sees(f"scan_{len(kinds):06d}", "failed", "--semiangle")
    for number, (_, dtype, _) in enumerate(kinds, 1):
        np.testing.assert_array_equal(
            live.kept(number), small(12, dtype, number).astype(np.dtype(dtype).name), strict=True
        )
    for number in (len(kinds) - 1, len(kinds)):
        about = json.loads(sideband("info", live.master(number), "--json").stdout)
        assert (about["flagged_pixels"], about["voltage_kV"]) == (13, 200)
    assert "malformed" not in live.said()


def test_a_merlins_stream_survives_any_cuts_and_rubbish(listen):
    plain, raw = small(), make.counts((6, 4, 256), top=4000)
    last = 999_995  # six digits run out

    def frames(stack, first=1, **form):
        return [send.mpx(make.mib([frame], first=(first + i) % 10**6, **form)) for i, frame in enumerate(stack)]

    messages = [b"RUBBISH MPX,00", send.mpx(make.hdr(12, 4).encode()), *frames(plain)]
    messages.insert(5, b"MPX,9999999999," + send.mpx(b"MQ1,broken") + frames(plain[:1], 900_000)[0])
    messages += [send.mpx(make.hdr(6, 1, (2, 3)).encode()), *frames(raw, raw=True, quad=True)]
    with socket.create_server(("127.0.0.1", 0)) as server:
        live = listen(f"merlin://127.0.0.1:{server.getsockname()[1]}")
        with server.accept()[0] as connection:
            stream = b"".join(messages)
            for start in range(0, len(stream), 997):
                connection.sendall(stream[start : start + 997])
            live.sees(SECOND, "failed")
            live.ask("settings", {"scan": "1x2"})
            connection.sendall(b"".join([send.mpx(make.hdr(0).encode()), *frames(plain, last)]))
            live.sees("scan_000008", "failed")
            live.stop()
            assert connection.recv(1) == b"", "it only listens"
    np.testing.assert_array_equal(live.kept(1), plain)
    np.testing.assert_array_equal(live.kept(2), raw)
    np.testing.assert_array_equal(np.concatenate([live.kept(number) for number in range(3, 9)]), plain)
    with h5py.File(live.master().with_name(f"{FIRST}.h5")) as sidecar:
        assert [sidecar["STEM Metadata"].attrs[f"NumPixels{axis}"] for axis in "YX"] == [3, 4]
    assert "malformed" in live.said()


def test_missing_late_and_repeated_frames_are_placed_and_reported(sideband, detector, listen, scan, tmp_path):
    live, (start, *images, end) = listen(detector.address, *SHAPE, *MICROSCOPE), scan.messages
    missing, late = [0, 700, 701, 702, len(images) - 1], [5, 4500]
    order = [number for number in range(len(images)) if number not in missing + late]
    detector.send([start, *(images[number] for number in order[:4000])])
    until(lambda: (live.status()["preview"] or {}).get("dark_field_rows"))  # which has taken frame 5 for lost
    detector.send([*(images[number] for number in [*order[4000:], 9, 5]), end, images[4500]])
    report = warnings_of(live.sees(FIRST))["frames_lacking"]
    assert f"5 are missing and stored as blank; counting from 0: 0, 700 to 702, {len(images) - 1}." in report
    assert "Late, and put in place: 2. Repeated, and kept once: 1." in report
    assert live.report() == f"{report}\n"
    live.says(report)
    expected = scan.frames.copy()
    expected[missing] = 0
    np.testing.assert_array_equal(live.kept(), expected)
    sideband("reconstruct", live.master(), "-o", tmp_path / "again", "--device", "cpu")
    np.testing.assert_array_equal(
        *(tifffile.imread(path / "phase.tif") for path in (tmp_path / "again", live.out / FIRST))
    )


def test_malformed_messages_are_reported_and_skipped(detector, listen, scan):
    live, (start, *images, end), like = listen(detector.address, *SHAPE, *MICROSCOPE), scan.messages, scan.frames[0]
    chunk = send.chunks(scan.frames[:1])[0]

    def packed(number, content, form=like):
        return send.v2_image(number, form, cbor2.CBORTag(56500, ["bslz4", 2, content]))

    malformed = [b"", b"\xff", b"{", b'{"a":' + b"[" * 10**5, images[9][:-3], b"\x81" * 10**5, b"\xbb" + b"\xff" * 8]
    malformed += [
        send.v2_message("other", 1),
        send.v2_message("image", 1),
        packed(10, chunk[:-5]),
        packed(2**63, chunk),
    ]
    malformed += [packed(10, chunk, like.T), send.v2_image(10, like.astype("u4"), like.astype("u4").tobytes())]
    malformed += [images[10].replace(b"ireal_time", b"ireal_time" + b"\x81" * 70), send.v1_series(small())[1][:2]]
    malformed += [packed(10, chunk, np.broadcast_to(like[0, 0], (2**14, 2**14)))]
    images[77] = packed(77, chunk[:16] + b"\xff" * (len(chunk) - 16))  # which only decoding shows
    detector.send([start, *images[:9], *malformed, *images[9:], end])
    assert "counting from 0: 77." in warnings_of(live.sees(FIRST))["frames_lacking"]
    live.says(f"Malformed, and skipped: {len(malformed)}.")
    live.says("A malformed message was skipped")
    np.testing.assert_array_equal(np.delete(live.kept(), 77, 0), np.delete(scan.frames, 77, 0))
    assert list(live.scans()) == [FIRST]


def test_listening_goes_on_after_a_message_past_the_limit(listen):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"tcp://127.0.0.1:{server.getsockname()[1]}"
        live = listen(address)
        with server.accept()[0] as connection:  # ZMTP 2: the greeting of a PUSH, and then a length of 1 TiB
            connection.sendall(b"\xff" + bytes(8) + b"\x7f\x01\x08\0\0" + b"\x02" + (2**40).to_bytes(8, "big"))
            live.says("past the limit of 256 MiB")
    with Detector(address) as detector:
        detector.send(send.v2_series(small()))
        live.holds(12)


def test_a_detector_that_restarts_leaves_the_rows_that_came(listen, scan, read):
    with Detector() as detector:
        live = listen(detector.address, *SHAPE, *MICROSCOPE)
        detector.send(scan.messages[: 1 + 40 * COLUMNS + 7])
        live.holds(40 * COLUMNS + 7)
    assert "because the connection to the detector was lost" in warnings_of(live.sees(FIRST))["frames_lacking"]
    assert f"found {40 * COLUMNS + 7} of {ROWS * COLUMNS} frames" in read.refusal(live.master())
    read.exactly(live.master(), scan.frames[: 40 * COLUMNS].reshape(40, COLUMNS, 28, 36), "--whole-rows")
    with Detector(detector.address) as detector:
        detector.send([*scan.messages[:6], *scan.messages])  # both with the first one's number
        live.sees(SECOND, "failed", "because the detector began another series")
        live.sees("scan_000003")
    np.testing.assert_array_equal(live.kept(2)[:5], scan.frames[:5])
    np.testing.assert_array_equal(live.kept(3), scan.frames)


def test_a_kill_at_any_moment_leaves_a_readable_file(sideband, listen, scan, read):
    for number, delay_s in enumerate(np.random.default_rng(0).uniform(0, 0.1, 5), 1):
        with sideband.start("replay", scan.master, "--port", 0) as replay:
            live = listen(replay.stdout.readline().strip(), *SHAPE)
            seen = until(lambda live=live: (live.status()["newest"] or {}).get("frames"))
            time.sleep(delay_s)
            live.process.kill()
            replay.kill()
        live.process.wait()
        kept = live.kept(number)
        held = kept.any(axis=(1, 2)).sum()
        assert held >= seen
        np.testing.assert_array_equal(kept[:held], scan.frames[:held])
        assert held == len(kept) or "had not ended" in live.report(number)


def test_the_next_run_finishes_what_a_kill_left_and_keeps_the_rest_of_the_series(detector, listen, scan):
    live, sent = listen(detector.address, *SHAPE, *MICROSCOPE), 50 * COLUMNS + 3
    detector.send(scan.messages[: 1 + sent])
    live.holds(sent)
    live.process.kill()
    live = listen(detector.address, *SHAPE, *MICROSCOPE)
    assert f"Only {sent} of {ROWS * COLUMNS} frames" in warnings_of(live.sees(FIRST))["frames_lacking"]
    detector.send(scan.messages[1 + sent :])
    live.says(f"{SECOND}: Only {ROWS * COLUMNS - sent} of")
    np.testing.assert_array_equal(live.kept(1) + live.kept(2), scan.frames)


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
@pytest.mark.parametrize("freed", [True, False])
def test_frames_wait_while_the_disk_is_full(detector, listen, scan, read, freed):
    live = listen(detector.address, *SHAPE, *MICROSCOPE)
    resource.prlimit(live.process.pid, resource.RLIMIT_FSIZE, (1_500_000, resource.RLIM_INFINITY))
    detector.send(scan.messages[:4000])
    problem = until(lambda: live.status()["problem"])
    assert f"of its {ROWS * COLUMNS} frames" in problem
    live.process.send_signal(signal.SIGSTOP)  # each new try at writing would change the file under the reader
    try:
        values = make.frames_of(read.values(live.master(), "--whole-rows"))
    finally:
        live.process.send_signal(signal.SIGCONT)
    np.testing.assert_array_equal(values, scan.frames[: len(values)])
    if freed:
        resource.prlimit(live.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
        detector.send(scan.messages[4000:])
        live.sees(FIRST)
        np.testing.assert_array_equal(live.kept(), scan.frames)
    else:
        live.stop()
        assert "because its file could not be written" in live.report()
        np.testing.assert_array_equal(live.kept()[: len(values)], values)


def test_repeated_scans_with_flyback_are_fitted_and_not_kept(detector, listen, scan):
    live = listen(detector.address, *SHAPE, *MICROSCOPE, "--flyback", 1, "--repeats", "--no-keep")
    with_flyback = np.pad(scan.frames.reshape(ROWS, COLUMNS, 28, 36), ((0, 0), (0, 1), (0, 0), (0, 0)))
    messages = send.v2_series(np.concatenate(2 * [make.frames_of(with_flyback)]))
    detector.send(messages[:3000])
    until(lambda: (live.status()["preview"] or {}).get("dark_field_rows"))
    detector.send(messages[3000:])
    for name in (FIRST, SECOND):
        live.sees(name)
        assert correlation(tifffile.imread(live.out / name / "phase.tif"), scan.phase) > 0.9999
    detector.send(send.v2_series(scan.frames, 2)[:9])
    live.holds(8)
    live.stop()
    assert [path.name for path in live.out.rglob("*.h5")] == ["result.h5", "result.h5"]


def test_a_wrong_shape_loses_nothing_and_is_mended_from_the_dashboard(sideband, detector, listen, scan):
    live = listen(detector.address, "--scan", "25x72", *MICROSCOPE)
    detector.send(scan.messages)
    live.sees(FIRST, "failed", "correct --scan")
    live.says("give --repeats")
    live.ask("settings", {"scan": SHAPE[1]})
    live.sees(FIRST)
    for path, status in (("live/nothing", 404), ("live/phase", 409)):
        with pytest.raises(urllib.error.HTTPError, match=str(status)):
            live.ask(path)
    with pytest.raises(urllib.error.HTTPError, match="403"):
        live.ask("live/pattern", Authorization="Bearer wrong")
    live.stop()
    sideband(
        "reconstruct", live.master(), live.master(), *SHAPE, "--method", "phase", "-o", live.out, "--device", "cpu"
    )
    np.testing.assert_array_equal(live.kept(), scan.frames)
    np.testing.assert_array_equal(tifffile.imread(live.out / f"{FIRST}.1/phase.tif"), scan.phase)
    assert (live.out / FIRST / "calibration.json").exists()


def test_a_scan_whose_file_was_away_is_tried_again(detector, listen, scan, tmp_path):
    live = listen(detector.address, "--scan", "25x72", *MICROSCOPE)
    detector.send(scan.messages)
    live.sees(FIRST, "failed", "correct --scan")
    away = live.master().rename(tmp_path / "away")
    live.ask("settings", {"scan": SHAPE[1]})
    until(lambda: "there is no file" in live.scans()[FIRST]["reason"], 30)
    away.rename(live.master())
    assert live.sees(FIRST)["calibration"]["fit"]["trusted"]


def test_replay_speaks_stream_v2(sideband, scan, tmp_path):
    np.save(tmp_path / "a.npy", small(dtype="u4").reshape(3, 4, 13, 21))
    context = send.zmq.Context()
    with sideband.start("replay", tmp_path / "a.npy", "--port", 0, "--times", 2) as replay:
        address = replay.stdout.readline().strip()
        assert address.startswith("tcp://127.0.0.1:")
        receiver = context.socket(send.zmq.PULL)
        receiver.connect(address)
        messages = [cbor2.loads(receiver.recv()) for _ in range(28)]
        assert "Sent 24 frames" in replay.communicate(timeout=60)[0]
    context.destroy()
    assert [message["type"] for message in messages] == 2 * ["start", *12 * ["image"], "end"]
    assert [messages[0][key] for key in ("image_size_y", "image_size_x", "number_of_images")] == [13, 21, 12]
    with h5py.File(io.BytesIO(), "w") as file:
        data = file.create_dataset("a", (12, 13, 21), "u4", chunks=(1, 13, 21), **send.FILTERS["bslz4"])
        for message in messages[15:27]:
            shape, typed = message["data"]["threshold_1"].value
            assert (*shape, typed.tag, typed.value.tag, *typed.value.value[:2]) == (13, 21, 70, 56500, "bslz4", 4)
            data.id.write_direct_chunk((message["image_id"], 0, 0), typed.value.value[2])
        np.testing.assert_array_equal(data[...], small(dtype="u4"))


def test_refusals_come_before_any_connection(sideband, detector, tmp_path):
    out = ("-o", tmp_path / "out", "--no-browser")
    assert "no room for a scan" in sideband.refuses("live", detector.address, *out, "--room", 1e9)
    assert "--scan" in sideband.refuses("live", detector.address, *out, "--repeats", status=2)
    for address in ("127.0.0.1", "tcp://127.0.0.1", "tcp://*:1", "tcp://127.0.0.1:0", "tcp://lo;127.0.0.1:1"):
        assert "not a detector's address" in sideband.refuses("live", address, *out, status=2)
    assert not detector.socket.poll(0, send.zmq.POLLOUT)
    np.save(tmp_path / "a.npy", np.zeros((2, 2, 4, 4), "f4"))
    assert "float32" in sideband.refuses("replay", tmp_path / "a.npy", "--port", 0)
