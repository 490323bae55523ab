"""Writes small valid inputs for each fuzzer into FOLDER/<its name>/."""

import io
import json
import struct
import sys
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np
import scipy.io
import tifffile

sys.path.insert(0, str(Path(__file__).parents[1] / "command"))
import scan_files as make

import detector

NEXT_FILE = b"<next file>"


def npy(array):
    return saved(np.save, array)


def saved(save, content, **keywords):
    save(stream := io.BytesIO(), content, **keywords)
    return stream.getvalue()


def chunk(number, array, **compression):
    """As chunk.c takes it: the number of its pipeline, the size and number of its values, then the chunk."""
    with h5py.File(io.BytesIO(), "w") as file:
        stored = file.create_dataset("a", data=array, chunks=array.shape, **compression).id.read_direct_chunk((0,))[1]
    return struct.pack("<BBH", number, array.itemsize.bit_length() - 1, array.size - 1) + stored


def tree(frames, **keywords):
    """As chunk_tree.c takes it: the address of a data set's header, then the file."""
    with h5py.File(stream := io.BytesIO(), "w") as file:
        data = file.create_dataset("a", data=make.counts((frames, 1, 2)), chunks=(1, 1, 2), **keywords)
        address = h5py.h5o.get_info(data.id).addr
    return struct.pack("<H", address) + stream.getvalue()


def conversations(optics):
    """As viewer.c takes them."""
    shape = {"kind": "annulus", "center": [2, 3], "radius": 2, "inner_radius": 1, "half_size": [1, 1]}
    focus = {"calibration": optics | {"semiangle_mrad": 25}, "method": "ssb", "upsample": 2, "region": [1, 4, 0, 7]}
    first = {"number": 1, "drawn": 1, "moving": True, "set": {"tab": "focus", "focus": focus}}
    settings = {"detector": shape, "positions": shape | {"kind": "all"}, "previews": "whole", "pins": [[1]]}
    settings["line"] = {"on": "image", "from": [0, 0.1], "to": [1, 0.7]}
    others = [{"set": settings}, {"do": "fit-boxes", "boxes": [[0, 2, 0, 3]]}, {"do": "download", "picture": "image"}]
    others += [{"do": action} for action in ("fit", "cancel", "other-branch", "save-result")]
    texts = [*map(json.dumps, others), '{"do": "load-calibration"}\n' + json.dumps(optics)]
    return [f"{json.dumps(first)}\0{text}".encode() for text in texts]


def requests():
    """As requests.c takes them."""
    token, host = "0123456789abcdef" * 2, "localhost:8765"
    body = json.dumps({"kv": 200, "scan": "4x5", "step": None})
    lines = [
        [host, f"http://{host}", "", f"/{token}/api/scans/3/phase.png", "revision=2"],
        ["127.0.0.1", "", f"Bearer {token}", "/api/settings", "", body],
        ["[::1]:1", "", "", "/api/scans", f"since=7&token={token}&ticket={token}"],
    ]
    return ["\n".join(parts).encode() for parts in lines]


def pieces(messages):
    """As streams.c takes them."""
    parts = [(part, i + 1 < len(message)) for message in messages for i, part in enumerate(message)]
    return b"".join(struct.pack("<H?", len(part), more) + part for part, more in parts)


def streams():
    frames, mask = make.counts((1, 9, 11), top=3), np.eye(9, 11, dtype="<u4")
    settings = {"pixel_mask": detector.matrix(mask, mask.tobytes()), "user_data": {"a": [None, -1, 0.5, True]}}
    yield "stream_v2", [one for how in ("bslz4", "lz4", None) for one in detector.v2_series(frames, 1, how, **settings)]
    yield "stream_v1", [pieces(detector.v1_series(frames, 1, how, mask)) for how in ("bs16-lz4<", "lz4<", ">")]
    line = make.counts((1, 2, 256), top=2)
    raw = [make.mib(line, depth, raw=True, quad=quad) for depth in (1, 6, 12, 24) for quad in (False, True)]
    streamed = [detector.mpx(make.hdr(6, 3, (2, 3)).encode()) + detector.mpx(one) for one in (make.mib(frames), *raw)]
    yield "stream_merlin", [pieces([[one[:9], one[9:200], one[200:]]]) for one in streamed]


def seeds():
    scan, line = make.counts((2, 3, 4, 5)), make.counts((2, 2, 256), top=2)
    frames, axes = make.frames_of(scan), [(1, "1/nm"), (1, "1/nm"), (2, "nm"), (2, "µm")]
    masks = [frames[0] > 99, np.asfortranarray(frames[0] % 2).astype(">f8")]
    arrays = [scan, np.asfortranarray(scan), frames[:4].astype(">f4"), make.counts((256, 2, 2)), *masks]
    yield "npy", [*map(npy, arrays), npy(frames) + NEXT_FILE + b"scan 2x2\nskip 1\nflyback 1\naxes XYxy"]
    layouts = [
        "raw-detector 4x5\nraw-type u2\nscan 2x3\naxes xyXY",
        "raw-detector 5x4\nraw-type >i2\nscan 3x2\naxes yxYX",
        "raw-detector 2x2\nraw-type >f4\nraw-offset 8\nraw-gap 8\nskip-end 1",
        "raw-detector 1x3\nraw-type u1\nscan 9x9\nflyback 2\nskip 3\nwhole-rows",
    ]
    yield "raw", [scan.tobytes() + NEXT_FILE + layout.encode() for layout in layouts]
    header = NEXT_FILE + make.hdr(6, 3, (2, 3)).encode()
    raw = [make.mib(line, depth, raw=True, quad=quad) for depth in (1, 6, 12, 24) for quad in (False, True)]
    flyback = make.mib(make.counts((16, 1, 2)), exposures=[1, 1, 1, 3] * 4)
    yield (
        "merlin",
        [make.mib(frames) + header, flyback, *(one + NEXT_FILE + make.hdr(2, 1, (1, 2)).encode() for one in raw)],
    )
    xml = make.empad_xml("b.raw", acquire=(1, 1), search=(2, 2))
    yield (
        "empad",
        [xml.encode(code) + NEXT_FILE + make.empad_raw(np.ones((1, 128, 128))) for code in ("utf-8", "utf-16")],
    )
    tags = {"Microscope Info": {"Voltage": 3e5}, "4D STEM Tags": {"Scan shape X": "3", "Scan shape Y": 2.0}}
    images = [
        make.dm_image(scan, axes, {"Meta Data": {"Data Order Swapped": 0.0}}),
        make.dm_image(frames, axes[:3], tags),
    ]
    yield "gatan", [make.dm_file(image, version=version) for image in images for version in (3, 4)]
    yield "mrc", [make.mrc(frames) + NEXT_FILE + make.mrc_info((2, 3)).encode(), make.mrc(frames[:4], bytes(100), ">")]
    series = np.stack([scan, scan])
    yield "npy", [npy(one) + NEXT_FILE + b"index 1" for one in (series, np.asfortranarray(series.astype("f2")))]
    repeated = make.mrc(frames) + NEXT_FILE + make.mrc_info((1, 1), per_position=3, passes=2).encode()
    yield "mrc", [make.mrc(scan.astype("f2")), repeated, repeated + NEXT_FILE + b"index 1"]
    storages = [{}, {"compression": "zlib", "bigtiff": True}, {"tile": (16, 16)}, {"imagej": True, "truncate": True}]
    stacks = [saved(tifffile.imwrite, scan, photometric="minisblack", **storage) for storage in storages]
    yield "tiff", [*stacks, saved(tifffile.imwrite, scan > 99, photometric="minisblack")]
    contents = [{"dp": scan.T, "kV": 300}, {"a": {"b": scan / 2, "c": "text"}}]
    yield (
        "matlab",
        [saved(scipy.io.savemat, one, do_compression=packed) for one in contents for packed in (False, True)],
    )
    yield "events", [bytes([version, 2, 3, 4, 5, 6, *range(6), *[2, 7, 19] * 6]) for version in (1, 2, 3)]
    yield "selection", [bytes([2, 9, 1, 3, 2, 2, 4, 0, 1, 4, 1, 5, 1, 2, 2, 1])]
    pipelines = [
        hdf5plugin.Bitshuffle(),
        hdf5plugin.LZ4(nbytes=512),
        hdf5plugin.Bitshuffle(cname="zstd"),
        hdf5plugin.Bitshuffle(cname="none"),
        {"compression": "gzip", "shuffle": True, "fletcher32": True},
        {"compression": "lzf", "shuffle": True},
    ]
    arrays = [make.counts(size, dtype, top=3) for size, dtype in ((21, "u1"), (5003, "u2"), (2100, "u4"), (70, "u8"))]
    yield "chunk", [chunk(number, array, **one) for number, one in enumerate(pipelines) for array in arrays]
    yield "chunk_tree", [tree(3), tree(70), tree(5, track_order=True)]
    optics = {"format": 1, "voltage_kV": 300, "scan_step_A": [0.4, 0.5], "center_px": [1, 2], "flip": True}
    optics |= {"aberrations": {"C10_nm": -9.6, "C12_nm": 3.1, "phi12_deg": 58}, "tilt_mrad": [4, -2], "other": None}
    yield "calibration", [json.dumps(optics, indent=1).encode(code) for code in ("utf-8", "utf-8-sig", "utf-16")]
    yield "viewer", conversations(optics)
    yield "requests", requests()
    yield from streams()
    lines = ["scan 4x5", "hold C30=1.2mm,C12=3nm,phi12=40", "step 0.4,0.5", "memory 4G", "crop 0:1,2:3", "raw-type >u2"]
    yield "options", [line.encode() for line in lines]


if __name__ == "__main__":
    for group, (name, inputs) in enumerate(seeds()):
        (folder := Path(sys.argv[1], name)).mkdir(parents=True, exist_ok=True)
        for index, content in enumerate(inputs):
            (folder / f"seed{group}-{index}").write_bytes(content)
