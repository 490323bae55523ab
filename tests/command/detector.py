"""A detector on loopback, written from the protocols' descriptions alone, and a running `sideband live`."""

import contextlib
import io
import json
import subprocess
import tempfile

import cbor2
import h5py
import hdf5plugin
import numpy as np
import zmq
from watching import Watcher, until

TYPE_TAGS = {"|u1": 64, ">u2": 65, ">u4": 66, "<u2": 69, "<u4": 70}
FILTERS = {"bslz4": hdf5plugin.Bitshuffle(), "lz4": hdf5plugin.LZ4()}


def chunks(frames, compression="bslz4"):
    with h5py.File(io.BytesIO(), "w") as file:
        data = file.create_dataset("a", data=frames, chunks=(1, *frames.shape[1:]), **FILTERS[compression])
        return [data.id.read_direct_chunk((i, 0, 0))[1] for i in range(len(frames))]


def matrix(like, content):
    return {"threshold_1": cbor2.CBORTag(40, [list(like.shape), cbor2.CBORTag(TYPE_TAGS[like.dtype.str], content)])}


def v2_message(kind, series, **fields):
    fields = {"type": kind, "series_id": series, "series_unique_id": f"unique-{series}"} | fields
    return cbor2.dumps(cbor2.CBORTag(55799, fields))


def v2_image(number, like, content, series=1, **fields):
    return v2_message("image", series, image_id=number, real_time=[1, 2], data=matrix(like, content), **fields)


def v2_series(frames, series=1, compression="bslz4", **settings):
    """A start, the images and an end."""
    rows, columns = frames.shape[1:]
    settings = {"image_size_x": columns, "image_size_y": rows, "number_of_images": len(frames)} | settings
    contents = [frame.tobytes() for frame in frames]
    if compression:
        element = frames.itemsize * (compression == "bslz4")
        contents = [cbor2.CBORTag(56500, [compression, element, chunk]) for chunk in chunks(frames, compression)]
    images = [v2_image(number, frames[0], content, series) for number, content in enumerate(contents)]
    return [v2_message("start", series, **settings), *images, v2_message("end", series)]


def v1_series(frames, series=1, encoding=None, mask=None):
    def text(htype, **fields):
        return json.dumps({"htype": htype} | fields).encode()

    shape, encoding = frames.shape[:0:-1], encoding or f"bs{8 * frames.itemsize}-lz4<"
    configuration = {"ntrigger": len(frames), "nimages": 3, "trigger_mode": "exte", "photon_energy": 200e3}
    start = [text("dheader-1.0", series=series, header_detail="all"), json.dumps(configuration).encode()]
    if mask is not None:
        start += [text("dpixelmask-1.0", shape=shape, type="uint32"), mask.astype("<u4").tobytes()]
    if encoding == "lz4<":  # the filter's one block, without its framing
        contents = [chunk[16:] for chunk in chunks(frames, "lz4")]
    else:
        contents = chunks(frames) if "lz4" in encoding else [frame.tobytes() for frame in frames]
    images = [
        [
            text("dimage-1.0", series=series, frame=number, hash=""),
            text("dimage_d-1.0", shape=shape, type=frames.dtype.name, encoding=encoding, size=len(content)),
            content,
            text("dconfig-1.0", start_time=0, stop_time=1, real_time=1),
            b"a user's appendix",
        ]
        for number, content in enumerate(contents)
    ]
    return [start, *images, [text("dseries_end-1.0", series=series)]]


def mpx(body):
    return b"MPX,%010d," % (len(body) + 1) + body


class Detector(contextlib.AbstractContextManager):
    def __init__(self, address="tcp://127.0.0.1:*"):
        self.context = zmq.Context()
        self.socket = self.context.socket(zmq.PUSH)
        self.socket.sndtimeo = 60_000
        self.socket.bind(address)
        self.address = self.socket.last_endpoint.decode()

    def send(self, messages):
        for message in messages:
            self.socket.send_multipart(message if isinstance(message, list) else [message])

    def __exit__(self, *raised):
        self.context.destroy(linger=0)


class Listener(Watcher, contextlib.AbstractContextManager):
    """`words` are the whole command line."""

    def __init__(self, words, out, **keywords):
        self.out, self.log = out, tempfile.TemporaryFile("a+")  # noqa: SIM115
        words = [str(word) for word in (*words, "-o", out, "--no-browser")]
        super().__init__(subprocess.Popen(words, stdout=subprocess.PIPE, stderr=self.log, text=True, **keywords))

    def status(self):
        return json.loads(self.ask("live"))

    def holds(self, frames):
        until(lambda: (self.status()["newest"] or {}).get("frames") == frames)

    def said(self):
        self.log.seek(0)
        return self.log.read()

    def says(self, text):
        try:
            until(lambda: text in self.said(), 30)
        except AssertionError:
            raise AssertionError(f"{text!r} is not in {self.said()}") from None

    def master(self, number=1):
        return self.out / f"scan_{number:06d}" / f"scan_{number:06d}_master.h5"

    def kept(self, number=1):
        """Through the HDF5 library and the filter's own code."""
        with h5py.File(self.master(number)) as file:
            return np.concatenate([part[...] for part in file["entry/data"].values()])

    def report(self, number=1):
        return self.master(number).with_name("frames.txt").read_text()

    def __exit__(self, *raised):
        self.process.kill()
        self.process.communicate()
        self.log.close()
