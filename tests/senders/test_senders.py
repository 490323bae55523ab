"""Streams from other people's simulators of detectors, on loopback. They need an environment of their own."""

import json
import struct
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from libertem_dectris import DectrisSim
from libertem_live.detectors.merlin.sim import CameraSim
from tickit.adapters.io import ZeroMqPushIo
from tickit_devices.eiger.data.dummy_image import Image
from tickit_devices.eiger.eiger_settings import EigerSettings
from tickit_devices.eiger.stream.eiger_stream import EigerStream
from tickit_devices.eiger.stream.eiger_stream_2 import EigerStream2

sys.path.append(str(Path(__file__).parents[1] / "command"))
import scan_files as make

from detector import Detector, Listener, v1_series

PROGRAM = Path(__file__).parents[2] / "build/sideband"


def listen(address, out, *words):
    return Listener((PROGRAM, "live", address, "--room", 0.05, "--device", "cpu", *words), out)


@pytest.mark.parametrize("kind", [EigerStream, EigerStream2])
def test_tickits_eiger(kind, tmp_path):
    """It sends one frame of a real EIGER2 16M again and again."""
    stream, settings = kind(), EigerSettings(nimages=2, ntrigger=1)
    image = Image.create_dummy_image(0, (settings.x_pixels_in_detector, settings.y_pixels_in_detector))
    stream.begin_series(settings, 7, "all")
    for image.index in range(2):
        stream.insert_image(image, 7)
    stream.end_series(7)
    parts = ZeroMqPushIo()._serialize(list(stream.consume_data()))
    with Detector() as detector, listen(detector.address, tmp_path, "--scan", "1x2") as live:
        detector.send([parts] if kind is EigerStream else parts)
        live.sees("scan_000001", "failed", "--semiangle")
        assert live.report() == "All 2 frames arrived.\n"
        with h5py.File(live.master()) as file:
            data = file["entry/data/data_000001"]
            assert data[1].shape == (4362, 4148)
            assert all(data.id.read_direct_chunk((i, 0, 0))[1] in b"".join(parts[-10:]) for i in range(2))
        assert "malformed" not in live.said()


def send_all(sim):
    sim.send_headers()
    sim.send_frames()
    sim.send_footer()


def test_libertems_made_up_stream_v1(tmp_path):
    sim = DectrisSim.new_mocked(uri="tcp://127.0.0.1", num_frames=9, random_port=True)
    with listen(sim.get_uri(), tmp_path) as live:
        send_all(sim)
        live.sees("scan_000001", "failed")
        np.testing.assert_array_equal(live.kept(), np.broadcast_to(np.arange(9)[:, None, None], (9, 512, 512)))


def test_libertems_replay_of_a_stream_v1_dump(tmp_path):
    frames = make.counts((12, 13, 21))
    (header, configuration), *images, end = v1_series(frames)
    detail = {"x_pixels_in_detector": 21, "y_pixels_in_detector": 13, "bit_depth_image": 16}
    parts = [header, json.dumps(json.loads(configuration) | detail).encode()]
    parts += [*(part for image in images for part in image[:4]), *end]
    (tmp_path / "dump").write_bytes(b"".join(struct.pack("<q", len(part)) + part for part in parts))
    sim = DectrisSim(uri="tcp://127.0.0.1", filename=str(tmp_path / "dump"), random_port=True)
    with listen(sim.get_uri(), tmp_path / "out", "--scan", "3x4") as live:
        send_all(sim)
        live.sees("scan_000001", "failed", "--semiangle")
        np.testing.assert_array_equal(live.kept(), frames)


@pytest.mark.parametrize("continuous", [False, True])
def test_libertems_merlin(tmp_path, continuous):
    frames = make.counts((12, 256, 256), top=4000)
    (tmp_path / "a.mib").write_bytes(make.mib(frames))
    ports = {"host": "127.0.0.1", "data_port": 0, "control_port": 0, "trigger_port": 0}
    sim = CameraSim(str(tmp_path / "a.mib"), (3, 4), continuous, garbage=True, max_runs=2, **ports)
    sim.start()
    try:
        sim.wait_for_listen()
        with listen(
            f"merlin://127.0.0.1:{sim.server_t.port}", tmp_path / "out", *continuous * ("--scan", "3x4")
        ) as live:
            sim.acquisition_event.set()
            sim.trigger_event.set()
            for number in range(1, 2 + continuous):
                live.sees(f"scan_{number:06d}", "failed", "--semiangle")
                np.testing.assert_array_equal(live.kept(number), frames)
    finally:
        sim.stop_event.set()
