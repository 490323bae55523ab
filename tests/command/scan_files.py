"""Writes scans in each format, from the formats' descriptions and with nothing of the readers."""

import struct

import h5py
import hdf5plugin
import numpy as np

SPECIFIC = "entry/instrument/detector/detectorSpecific"


def counts(shape, dtype="u2", top=200, seed=0):
    return np.random.default_rng(seed).integers(0, top, shape).astype(dtype)


def frames_of(scan):
    return scan.reshape(-1, *scan.shape[-2:])


def write_arina(master, frames, per_file=(), planned=None, mask=None, compression=None, libver=None):
    """`per_file` is where the frames are split."""
    with h5py.File(master, "w") as out:
        out[f"{SPECIFIC}/nimages"], out[f"{SPECIFIC}/ntrigger"] = 1, planned or len(frames)
        out[f"{SPECIFIC}/photon_energy"] = 200e3
        if mask is not None:
            out.create_dataset(f"{SPECIFIC}/pixel_mask", data=mask, **hdf5plugin.Bitshuffle())
        low = 1
        for number, part in enumerate(np.split(frames, per_file), 1):
            name = master.name.replace("master", f"data_{number:06d}")
            out[f"entry/data/data_{number:06d}"] = h5py.ExternalLink(name, "/entry/data/data")
            with h5py.File(master.with_name(name), "w", libver=libver) as file:
                data = file.create_dataset(
                    "entry/data/data",
                    data=part,
                    chunks=(1, *part.shape[1:]),
                    maxshape=(None, *part.shape[1:]),
                    **(compression or hdf5plugin.Bitshuffle()),
                )
                data.attrs.update(image_nr_low=low, image_nr_high=low + len(part) - 1)
            low += len(part)
    return master


def raw_words(frame, depth):
    """Merlin's R64: 64-bit big-endian words, with the first pixel in the lowest bits."""
    if depth == 24:
        return raw_words(frame >> 12, 12) + raw_words(frame & 0xFFF, 12)
    bits = {1: 1, 6: 8, 12: 16}[depth]
    shifted = frame.astype("u8").reshape(-1, 64 // bits) << np.arange(0, 64, bits, dtype="u8")
    return np.bitwise_or.reduce(shifted, axis=1).astype(">u8").tobytes()


def mib(frames, depth=12, raw=False, quad=False, first=1, exposures=None):
    records = []
    for index, frame in enumerate(frames):
        stored = frame
        if raw and quad:
            (a, b), (c, d) = (np.hsplit(half, 2) for half in np.vsplit(frame, 2))
            stored = np.hstack([d[::-1, ::-1], c[::-1, ::-1], b, a])
        size, exposure = 768 if quad else 384, 1e-3 if exposures is None else exposures[index]
        width = stored.shape[1] * (2 if raw and depth == 24 else 1)
        kind = "R64" if raw else f"U{8 * frame.itemsize:02d}"
        layout = ("2x2G" if frame.shape[1] > 512 else "2x2") if quad else "1x1"
        header = (
            f"MQ1,{first + index:06d},{size:05d},{4 if quad else 1:02d},{width:04d},{len(stored):04d},{kind},"
            f"{layout:>6},0F,2024-01-02 03:04:05.000000,{exposure:.6f},0,0,0,"
            f"MQ1A,2024-01-02T03:04:05.0Z,{exposure * 1e9:.0f}ns,{depth},"
        )
        pixels = raw_words(stored, depth) if raw else stored.astype(stored.dtype.newbyteorder(">")).tobytes()
        records.append(header.encode().ljust(size, b"\0") + pixels)
    return b"".join(records)


def hdr(planned, per_trigger=1, scan=None):
    lines = ["HDR,\t", f"Frames in Acquisition (Number):\t{planned}", f"Frames per Trigger (Number):\t{per_trigger}"]
    lines += [f"ScanX:\t{scan[1]}", f"ScanY:\t{scan[0]}"] if scan else []
    return "\n".join([*lines, "End\t   "])


def empad_raw(frames):
    return np.pad(frames.astype("<f4"), ((0, 0), (0, 2), (0, 0)), constant_values=1e9).tobytes()


def empad_xml(raw_name, **blocks):
    shapes = "".join(
        f'<scan_parameters mode="{mode}">\n<scan_resolution_x>{columns}</scan_resolution_x>\n'
        f"<scan_resolution_y>{rows}</scan_resolution_y></scan_parameters>\n"
        for mode, (rows, columns) in blocks.items()
    )
    return (
        f'<root name="acquisition_1">\n<raw_file filename="{raw_name}"/>\n{shapes}<iom_measurements>\n'
        "<high_voltage>120000</high_voltage>\n<full_scan_field_of_view><x>7.2e-10</x><y>7.2e-10</y>"
        "<scale_factor>0.72</scale_factor></full_scan_field_of_view></iom_measurements></root>\n"
    )


DM_TAG_TYPES = {"i2": 2, "i4": 3, "u2": 4, "u4": 5, "f4": 6, "f8": 7, "i1": 9, "u1": 10}
DM_IMAGE_TYPES = {"i2": 1, "f4": 2, "u1": 6, "i4": 7, "i1": 9, "u2": 10, "u4": 11, "f8": 12}


def dm_image(array, axes=(), tags=None):
    """`axes` are (scale, units), slowest first."""
    data = {
        "Calibrations": {"Dimension": [{"Scale": np.float32(scale), "Units": units} for scale, units in axes[::-1]]},
        "Data": array.ravel(),
        "DataType": np.uint32(DM_IMAGE_TYPES[array.dtype.str[1:]]),
        "Dimensions": [np.uint32(size) for size in array.shape[::-1]],
    }
    return {"ImageData": data, "ImageTags": tags or {}}


def dm(tree, version=4, order="<"):
    def words(*numbers):
        return struct.pack(f">{len(numbers)}{'Q' if version == 4 else 'I'}", *numbers)

    def value(item):
        if isinstance(item, tuple):
            return b"%%%%" + words(7, 15, 0, 2, 0, 3, 0, 7) + struct.pack(f"{order}id", *item)
        array = np.frombuffer(item.encode("utf-16-le"), "<u2") if isinstance(item, str) else np.asarray(item)
        kind = DM_TAG_TYPES[array.dtype.str[1:]]
        head = words(3, 20, kind, array.size) if array.ndim else words(1, kind)
        return b"%%%%" + head + array.astype(array.dtype.newbyteorder(order)).tobytes()

    def group(items):
        entries = []
        for name, item in items.items() if isinstance(items, dict) else (("", item) for item in items):
            nested = isinstance(item, dict | list)
            body = group(item) if nested else value(item)
            size = words(len(body)) if version == 4 else b""
            entries += [struct.pack(">BH", 20 if nested else 21, len(name)), name.encode(), size, body]
        return b"".join([b"\0\1", words(len(items)), *entries])

    body = group(tree)
    return struct.pack(">I", version) + words(len(body)) + struct.pack(">I", order == "<") + body + bytes(8)


def dm_file(*images, **keywords):
    thumbnail = dm_image(np.zeros((2, 2), "i4"))
    thumbnail["ImageData"]["DataType"] = np.uint32(23)
    return dm({"Bounds": (1, 2.0), "ImageList": [thumbnail, *images]}, **keywords)


def mrc(frames, extra=b"", order="<"):
    header = bytearray(1024)
    mode = {"i1": 0, "i2": 1, "f4": 2, "u2": 6, "f2": 12}[frames.dtype.str[1:]]
    struct.pack_into(f"{order}4i", header, 0, *frames_of(frames).shape[::-1], mode)
    if frames.ndim == 4:  # a stack of volumes
        struct.pack_into(f"{order}i", header, 36, frames.shape[1])
        struct.pack_into(f"{order}i", header, 88, 401)
    struct.pack_into(f"{order}i", header, 92, len(extra))
    header[104:108] = b"FEI2" if extra else bytes(4)
    header[208:214] = b"MAP " + (b"DD" if order == "<" else b"\x11\x11")
    return bytes(header) + extra + frames.astype(frames.dtype.newbyteorder(order)).tobytes()


def mrc_info(scan, kind="Raster", per_position=1, passes=1):
    values = {
        "Instrument Accelerating Voltage (V) Allowed Values": "300000,80000",
        "Instrument Accelerating Voltage (V)": 80000,
        "Scan - Size X": scan[1],
        "Scan - Size Y": scan[0],
        "Scan - Type": kind,
        "Scan - Camera Frames Per Point": per_position,
        "Scan - Repeats": passes,
        "Specimen Pixel Size X (nanometers)": 0.05,
        "Specimen Pixel Size Y (nanometers)": 0.04,
    }
    return "".join(f"{key:60} = {value}\n" for key, value in values.items())


def write_hspy(path, array, axes, navigating, **storage):
    """`axes` are (scale, units); the first `navigating` of them are HyperSpy's navigation axes."""
    with h5py.File(path, "w") as file:
        signal = file.create_group("Experiments/a")
        signal.create_dataset("data", data=array, **storage)
        for place, (scale, units) in enumerate(axes):
            signal.create_group(f"axis-{place}").attrs.update(scale=scale, units=units, navigate=place < navigating)
    return path


def write_hyperspy_emd(path, array, axes, **storage):
    """HyperSpy reverses the array, and parts the letters of its units."""
    with h5py.File(path, "w") as file:
        signal = file.create_group("signals/a")
        signal.attrs.update(emd_group_type=1, signal_type="")
        signal.create_dataset("data", data=array.T, **storage)
        for number, (scale, units) in enumerate(axes[::-1], 1):
            signal.create_dataset(f"dim{number}", data=[0, scale]).attrs["units"] = units and f"[{'_'.join(units)}]"
    return path


def write_stempy(path, lists, positions, shape, version):
    with h5py.File(path, "w") as file:
        if version > 1:
            file.attrs["version"] = version
        events = file.create_group("electron_events")
        events.create_dataset("scan_positions", data=positions).attrs.update(Nx=shape[1], Ny=shape[0])
        frames = events.create_dataset("frames", (len(lists),), h5py.vlen_dtype("u4"))
        frames.attrs.update(Nx=shape[2], Ny=shape[3])
        for number, pixels in enumerate(lists):
            frames[number] = pixels
    return path
