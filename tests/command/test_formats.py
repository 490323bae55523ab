"""Each format, written by the test, comes back exactly."""

import json
import shutil

import h5py
import hdf5plugin
import numpy as np
import pytest
import scan_files as make
from scan_files import counts, frames_of

SCAN = counts((5, 7, 6, 9))


def test_arina_from_any_file_of_the_set(read, tmp_path):
    mask = np.zeros((6, 9), "u4")
    mask[1, 2], mask[3, 4] = 1 << 4, 1 << 15
    make.write_arina(tmp_path / "a_master.h5", frames_of(SCAN), [3, 20], mask=mask)
    with h5py.File(tmp_path / "a.h5", "w") as sidecar:
        sidecar.create_group("STEM Metadata").attrs.update(
            {"NumPixelsX": [7], "NumPixelsY": np.float32(5), "Pixel Size": [0.04], "IsPixelSizeCalibrated": [0]}
        )
    for name in ("a_master.h5", "a_data_000002.h5", "a.h5"):
        info = read.exactly(tmp_path / name, SCAN)
    assert (info["voltage_kV"], info["scan_step_A"], info["step_uncertain"]) == (200, [0.4, 0.4], True)
    assert info["from"] == {"scan": "a.h5", "scan_step_A": "a.h5", "voltage_kV": "a_master.h5"}
    assert info["flagged_pixels"] == 2
    assert sorted(info["files"]) == sorted(str(path) for path in tmp_path.glob("a*.h5"))


@pytest.mark.parametrize("libver", ["earliest", "v108", "v110"])
@pytest.mark.parametrize("compression", [hdf5plugin.Bitshuffle(), hdf5plugin.LZ4()])
def test_arina_with_each_kind_of_index(read, tmp_path, libver, compression):
    scan = counts((75, 61, 3, 5), "u4")  # enough chunks for three levels of a tree
    master = make.write_arina(tmp_path / "a_master.h5", frames_of(scan), [4500], compression=compression, libver=libver)
    read.exactly(master, scan, "--scan", "75x61", loaded=True)


def test_arina_renamed_or_without_its_master(read, tmp_path):
    make.write_arina(tmp_path / "a_master.h5", frames_of(SCAN), [10])
    for path in list(tmp_path.iterdir()):
        path.rename(path.with_name("b" + path.name[1:]))
    read.exactly(tmp_path / "b_master.h5", SCAN, "--scan", "5x7")
    (tmp_path / "elsewhere").mkdir()
    make.write_arina(tmp_path / "elsewhere/a_master.h5", frames_of(SCAN), [10])
    read.program("info", tmp_path / "b_master.h5", "--scan", "5x7", cwd=tmp_path / "elsewhere")
    (tmp_path / "elsewhere/link.h5").symlink_to(tmp_path / "b_master.h5")
    read.exactly(tmp_path / "elsewhere/link.h5", SCAN, "--scan", "5x7")
    (tmp_path / "b_master.h5").unlink()
    read.exactly(tmp_path / "b_data_000002.h5", SCAN, "--scan", "5x7")


@pytest.mark.parametrize("name", ["data", "data_000001"])
def test_arina_with_frames_inside_the_master(read, tmp_path, name):
    with h5py.File(tmp_path / "a_master.h5", "w") as file:
        file[f"{make.SPECIFIC}/ntrigger"] = 35
        file.create_dataset(f"entry/data/{name}", data=frames_of(SCAN), chunks=(1, 6, 9), **hdf5plugin.Bitshuffle())
    read.exactly(tmp_path / "a_master.h5", SCAN, "--scan", "5x7", loaded=True)


@pytest.mark.parametrize("channels", [1, 2])
def test_nxmx_virtual_frames_and_a_missing_source(read, tmp_path, channels):
    frames = np.stack([frames_of(SCAN) + channel for channel in range(channels)], axis=1)
    layout = h5py.VirtualLayout(frames.shape, "u2")
    for number, (start, stop) in [(2, (15, 35)), (1, (0, 15))]:
        name, part = f"a_data_{number:06d}.h5", frames[start:stop]
        with h5py.File(tmp_path / name, "w") as file:
            file.create_dataset("entry/data/data", data=part, chunks=(1, 1, 6, 9), **hdf5plugin.Bitshuffle())
        layout[start:stop] = h5py.VirtualSource(name, "entry/data/data", part.shape)
    with h5py.File(master := tmp_path / "a_master.h5", "w") as file:
        file["entry/data/channel"] = ["threshold_1", "threshold_2"][:channels]
        file["entry/data/image_id"] = np.arange(1, 36)
        file["entry/instrument/beam/incident_energy"] = 80e3
        file["entry/instrument/detector/threshold_1_channel/pixel_mask"] = np.eye(6, 9, dtype="u4")
        file.create_virtual_dataset("entry/data/data", layout)
    assert "35 frames" in read.refusal(master)
    info = read.exactly(master, SCAN, "--scan", "5x7", loaded=True)
    assert (info["voltage_kV"], info["flagged_pixels"]) == (80, 6)
    (tmp_path / "a_data_000002.h5").unlink()
    assert "a_data_000002.h5 is missing" in read.refusal(master, "--scan", "5x7")
    read.exactly(master, SCAN[:2], "--scan", "5x7", "--whole-rows")


def test_one_channel_of_nxmx_is_no_line_scan(read, tmp_path):
    with h5py.File(tmp_path / "a.nxs", "w") as file:
        file["entry/data/data"] = frames_of(SCAN)[:, None]
    assert "35 frames" in read.refusal(tmp_path / "a.nxs")
    read.exactly(tmp_path / "a.nxs", SCAN, "--scan", "5x7")


def test_arina_images_numbered_from_elsewhere(read, tmp_path):
    master = make.write_arina(tmp_path / "a_master.h5", frames_of(SCAN), [10])
    for path in tmp_path.glob("a_data*"):
        with h5py.File(path, "r+") as file:
            file["entry/data/data"].attrs["image_nr_low"] += 100
    read.exactly(master, SCAN, "--scan", "5x7")


def test_virtual_detector_modules(read, tmp_path):
    layout = h5py.VirtualLayout(SCAN.shape, "u2")
    for name, rows in [("top.h5", slice(0, 2)), ("bottom.h5", slice(2, 6))]:
        with h5py.File(tmp_path / name, "w") as file:
            file["module"] = SCAN[:, :, rows]
        layout[:, :, rows] = h5py.VirtualSource(name, "module", SCAN[:, :, rows].shape)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_virtual_dataset("scan", layout)
    read.exactly(tmp_path / "a.h5", SCAN)
    (tmp_path / "bottom.h5").unlink()
    assert "bottom.h5 is missing" in read.refusal(tmp_path / "a.h5")


STORAGES = {
    "contiguous": {},
    "many frames a chunk": {"chunks": (2, 3, 6, 9), "compression": "gzip", "shuffle": True, "fletcher32": True},
    "frames cut up": {"chunks": (1, 1, 4, 2), "compression": "lzf"},
    "both": {"chunks": (4, 2, 5, 4)},
    "rows": {"chunks": (1, 4, 6, 9), **hdf5plugin.Zstd()},
    "bitshuffle": {"chunks": (5, 7, 5, 9), **hdf5plugin.Bitshuffle(nelems=64)},
    "bitshuffle with zstd": {"chunks": (5, 7, 5, 9), **hdf5plugin.Bitshuffle(nelems=256, cname="zstd")},
    "bitshuffle alone": {"chunks": (5, 7, 5, 9), **hdf5plugin.Bitshuffle(cname="none")},
    "lz4 and a checksum": {"chunks": (1, 1, 6, 9), "fletcher32": True, **hdf5plugin.LZ4(nbytes=32)},
}


@pytest.mark.threads
@pytest.mark.parametrize("storage", STORAGES)
def test_hdf5_storage(read, tmp_path, storage):
    for dtype in ("u1", ">u2", "f4", ">i8"):
        with h5py.File(tmp_path / "a.h5", "w", userblock_size=512 * (dtype == "f4")) as file:
            file.create_dataset("deep/down", data=SCAN.astype(dtype), **STORAGES[storage])
        read.exactly(tmp_path / "a.h5", SCAN.astype(dtype), "--threads", 4)


@pytest.mark.threads
def test_threads_share_chunks_within_little_memory(read, tmp_path):
    scan = counts((24, 40, 64, 64), top=3)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("a", data=scan, chunks=(9, 16, 16, 24), compression="lzf")
    np.save(tmp_path / "f.npy", np.asfortranarray(scan))
    (tmp_path / "a.dm4").write_bytes(make.dm_file(make.dm_image(scan.transpose(2, 3, 0, 1))))
    for name in ("a.h5", "f.npy", "a.dm4"):
        read.exactly(tmp_path / name, scan, "--threads", 3, "--memory", "44M")


def test_hdf5_that_only_the_library_decodes(read, tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("packed", data=SCAN, scaleoffset=0)
        file["half"] = SCAN.astype("f2")
        file.create_dataset("blosc", data=SCAN, **hdf5plugin.Blosc())
    assert all(name in read.refusal(tmp_path / "a.h5") for name in ("--dataset", "/packed", "/half"))
    read.exactly(tmp_path / "a.h5", SCAN, "--dataset", "packed")
    read.exactly(tmp_path / "a.h5", SCAN.astype("f4"), "--dataset", "/half")
    assert "filter 32001 (blosc" in read.refusal(tmp_path / "a.h5", "--dataset", "blosc")


def test_a_chunk_that_skipped_its_filter(read, tmp_path):
    master = make.write_arina(tmp_path / "a_master.h5", frames_of(SCAN))
    with h5py.File(tmp_path / "a_data_000001.h5", "r+") as file:
        file["entry/data/data"].id.write_direct_chunk((8, 0, 0), SCAN[1, 1].tobytes(), filter_mask=1)
    read.exactly(master, SCAN, "--scan", "5x7", loaded=True)


def test_py4dstem(read, tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["root/cube/data"] = SCAN
        for axis in range(4):
            file[f"root/cube/dim{axis}"] = [0, 1]
        calibration = file.create_group("root/metadatabundle/calibration")
        calibration.update(R_pixel_size=0.05, R_pixel_units="nm", Q_pixel_size=0.02, Q_pixel_units=np.bytes_("A^-1"))
        calibration.update(QR_rotation=np.pi / 6, QR_flip=True)
    info = read.exactly(tmp_path / "a.h5", SCAN)
    assert (info["format"], info["scan_step_A"], info["detector_step_per_A"]) == ("py4DSTEM EMD", [0.5, 0.5], 0.02)
    assert (info["rotation_deg"], info["flip"]) == (30, True)


@pytest.mark.parametrize(("cube", "step_A"), [("sim/data/datacubes/a/datacube", 2), ("fpd_expt/fpd_data/data", 20)])
def test_older_emd(read, tmp_path, cube, step_A):
    with h5py.File(tmp_path / "a.emd", "w") as file:
        fpd = cube.startswith("fpd")
        file[cube] = SCAN[:, :, None] if fpd else SCAN
        for axis in (1, 2):
            file[cube].parent.create_dataset(f"dim{axis}", data=2.0 * axis * np.arange(5)).attrs["units"] = "[n_m]"
        if fpd:
            file["fpd_expt/DAC/data"] = np.zeros((5, 7, 2, 2))
        else:
            file.create_group("sim/metadata/metadata_0/original/simulation_parameters").attrs.update(E=80, sa=20)
    info = read.exactly(tmp_path / "a.emd", SCAN)
    assert info["scan_step_A"] == [step_A, 2 * step_A]
    assert fpd or (info["voltage_kV"], info["semiangle_mrad"]) == (80, 20)


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (2, 3, 0, 1)])
def test_hyperspy(read, tmp_path, order):
    axes = [(0.03, "nm", True), (0.04, "nm", True), (0.1, "1 / nm", False), (0.1, "1 / nm", False)]
    with h5py.File(tmp_path / "a.hspy", "w") as file:
        signal = file.create_group("Experiments/a")
        signal.create_dataset("data", data=SCAN.transpose(order), compression="gzip")
        for place, axis in enumerate(order):
            signal.create_group(f"axis-{place}").attrs.update(
                zip(("scale", "units", "navigate"), axes[axis], strict=True)
            )
        signal.create_group("metadata/Acquisition_instrument/TEM").attrs["beam_energy"] = 300.0
    info = read.exactly(tmp_path / "a.hspy", SCAN)
    assert info["scan_step_A"] == [0.3, 0.4]
    assert info["detector_step_mrad"] == pytest.approx(1000 * 0.019687 * 0.01, rel=1e-4)


def test_matlab(read, tmp_path):
    with h5py.File(path := tmp_path / "a.mat", "w", userblock_size=512) as file:
        file["dp"], file["probes"] = frames_of(SCAN), np.zeros((2, 3, 3))
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")
    assert read.exactly(path, SCAN, "--scan", "5x7")["format"] == "MATLAB v7.3"


@pytest.mark.parametrize("dtype", ["u1", "i1", ">u2", "<i2", ">u4", "i4", "u8", ">i8", ">f4", "f8"])
def test_npy_in_either_order(read, tmp_path, dtype):
    scan = (SCAN.astype(int) - 100 * ("u" not in dtype)).astype(dtype)
    for array, words in [
        (scan, []),
        (np.asfortranarray(scan), []),
        (np.asfortranarray(frames_of(scan)), ["--scan", "5x7"]),
    ]:
        with (tmp_path / "no extension").open("wb") as file:
            np.lib.format.write_array(file, array, version=(1 + len(words), 0))
        read.exactly(tmp_path / "no extension", scan, *words)


@pytest.mark.parametrize("axes", ["YXyx", "YXxy", "XYyx", "XYxy", "yxYX", "xyYX", "yxXY", "xyXY"])
def test_axis_orders(read, tmp_path, axes):
    stored = np.ascontiguousarray(SCAN.transpose(["YXyx".index(letter) for letter in axes]))
    np.save(tmp_path / "a.npy", stored)
    read.exactly(tmp_path / "a.npy", SCAN, "--axes", axes)
    stored.tofile(tmp_path / "a.bin")
    read.exactly(
        tmp_path / "a.bin", SCAN, "--axes", axes, "--scan", "5x7", "--raw-detector", "6x9", "--raw-type", "uint16"
    )
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["a"] = frames_of(stored) if axes[0] in "YX" else stored.reshape(*stored.shape[:2], -1)
    read.exactly(tmp_path / "a.h5", SCAN, "--axes", axes, "--scan", "5x7")


@pytest.mark.parametrize("gap", [3, 5000])
def test_raw_with_offset_gaps_and_frames_to_skip(read, tmp_path, gap):
    frames = np.concatenate(
        [counts((2, 6, 9)), frames_of(np.pad(SCAN, ((0, 0), (0, 2), (0, 0), (0, 0)))), counts((3, 6, 9))]
    )
    (tmp_path / "a.bin").write_bytes(b"start" + (b"g" * gap).join(frame.astype(">i4").tobytes() for frame in frames))
    layout = ["--raw-detector", "6x9", "--raw-type", ">int32", "--raw-offset", 5, "--raw-gap", gap]
    read.exactly(
        tmp_path / "a.bin", SCAN.astype("i4"), *layout, "--scan", "5x7", "--skip", 2, "--flyback", 2, "--skip-end", 3
    )
    read.exactly(tmp_path / "a.bin", frames.astype("i4").reshape(5, 10, 6, 9), *layout, "--scan", "5x10")
    assert "--raw-detector" in read.refusal(tmp_path / "a.bin")


@pytest.mark.parametrize("quad", [False, True])
@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize(("depth", "dtype"), [(1, "u1"), (6, "u1"), (12, "u2"), (24, "u4")])
def test_merlin_depths(read, tmp_path, depth, dtype, raw, quad):
    scan = counts((2, 3, 6, 512 if quad else 256), dtype, top=2**depth)
    (tmp_path / "a.mib").write_bytes(make.mib(frames_of(scan), depth, raw, quad, first=17))
    (tmp_path / "a.hdr").write_text(make.hdr(6, per_trigger=3))
    read.exactly(tmp_path / "a.hdr", scan)


@pytest.mark.parametrize("side", [512, 514, 515])
def test_quad_detectors(read, tmp_path, side):
    scan = counts((2, 2, side, side))
    (tmp_path / "a.mib").write_bytes(make.mib(frames_of(scan), quad=True))
    assert read.exactly(tmp_path / "a.mib", scan, loaded=True)["flagged_pixels"] == 0
    scan[:, :, 256:-256] = scan[..., 256:-256] = 0
    (tmp_path / "a.mib").write_bytes(make.mib(frames_of(scan), quad=True))
    assert read.exactly(tmp_path / "a.mib", scan)["flagged_pixels"] == side**2 - 512**2


def test_merlin_with_a_file_for_each_frame(read, tmp_path):
    for number, frame in enumerate(frames_of(SCAN), 1):
        (tmp_path / f"run2{number}.mib").write_bytes(make.mib([frame], first=number))
    (tmp_path / "run2.hdr").write_text(make.hdr(35, scan=(5, 7)))
    for name in ("run2.hdr", "run21.mib", "run217.mib"):
        assert read.exactly(tmp_path / name, SCAN)["files"][0].endswith("run21.mib")
    (tmp_path / "run220.mib").unlink()
    assert "frame number 20" in read.refusal(tmp_path / "run21.mib")


def test_numbered_merlin_scans_stay_apart(read, tmp_path):
    scans = counts((2, 3, 3, 4, 4))
    for number, scan in enumerate(scans, 1):
        (tmp_path / f"scan{number}.mib").write_bytes(make.mib(frames_of(scan), first=9 * number - 8))
    read.exactly(tmp_path / "scan2.mib", scans[1])


@pytest.mark.parametrize("recorded", ["acquire", "search"])
def test_oblong_empad_with_blocks_that_differ(read, tmp_path, recorded):
    scan = counts((2, 5, 128, 128), "f4") - 100
    (tmp_path / "frames.raw").write_bytes(make.empad_raw(frames_of(scan)))
    (tmp_path / "a.xml").write_text(
        make.empad_xml("frames.raw", **{"acquire": (8, 8), "search": (4, 4), recorded: (2, 5)})
    )
    for name in ("a.xml", "frames.raw"):
        info = read.exactly(tmp_path / name, scan)
    assert (info["voltage_kV"], info["scan_step_A"], info["step_uncertain"]) == (120, [2, 2], True)


def test_empad_goes_by_the_raw_files_name(read, tmp_path):
    scan = counts((3, 2, 128, 128), "f4")
    (raw := tmp_path / "scan_x2_y3.raw").write_bytes(make.empad_raw(frames_of(scan)))
    read.exactly(raw, scan)
    (tmp_path / "a.xml").write_text(make.empad_xml(raw.name, acquire=(2, 3), search=(2, 2)))
    read.exactly(tmp_path / "a.xml", scan)
    raw.write_bytes(make.empad_raw(frames_of(scan)[:4]))
    assert "4 of 6" in read.refusal(tmp_path / "a.xml")


def test_empad_g2_xml_speaks_only_for_its_own_raw_file(read, tmp_path):
    scan = counts((1, 2, 128, 128), "f4")
    for name in ("scan_x2_y1.raw", "g2.raw"):
        (tmp_path / name).write_bytes(make.empad_raw(frames_of(scan)))
    (tmp_path / "b.xml").write_text("<root><rawfile><filename>g2.raw</filename></rawfile></root>")
    read.exactly(tmp_path / "scan_x2_y1.raw", scan)
    assert "EMPAD G2" in read.refusal(tmp_path / "g2.raw")


@pytest.mark.parametrize(("version", "order"), [(3, "<"), (4, "<"), (4, ">")])
@pytest.mark.parametrize(("contiguous", "tagged"), [(True, True), (False, True), (True, False), (False, False)])
def test_gatan(read, tmp_path, version, order, contiguous, tagged):
    stored = (0, 1, 2, 3) if contiguous else (2, 3, 0, 1)
    axes = [(0.05, "nm"), (1e-4, "µm"), (0.5, "mrad"), (0.5, "mrad")]
    tags = {
        "Microscope Info": {"Voltage": 2e5},
        "Meta Data": {"Data Order Swapped": np.int32(contiguous)} if tagged else {},
    }
    image = make.dm_image(SCAN.transpose(stored), [axes[axis] for axis in stored], tags)
    (tmp_path / "a.dm").write_bytes(make.dm_file(make.dm_image(SCAN[0, 0]), image, version=version, order=order))
    info = read.exactly(tmp_path / "a.dm", SCAN)
    assert (info["voltage_kV"], info["detector_step_mrad"]) == (200, 0.5)
    assert info["scan_step_A"] == pytest.approx([0.5, 1])


def test_gatan_stacks(read, tmp_path):
    tags = {"Session": {"4D STEM Tags": {"Scan shape X": "7", "Scan shape Y": 5.0}}}
    (tmp_path / "a.dm3").write_bytes(make.dm_file(make.dm_image(SCAN[0]), make.dm_image(frames_of(SCAN), tags=tags)))
    assert "--dataset: 1, 2" in read.refusal(tmp_path / "a.dm3")
    read.exactly(tmp_path / "a.dm3", SCAN, "--dataset", 2)


@pytest.mark.parametrize(("dtype", "order"), [("i1", "<"), ("i2", ">"), ("f4", "<"), ("u2", "<")])
def test_mrc(read, tmp_path, dtype, order):
    (tmp_path / "a_movie.mrc").write_bytes(make.mrc(frames_of(SCAN).astype(dtype), bytes(10), order))
    (tmp_path / "a_info.txt").write_text(make.mrc_info((5, 7)))
    info = read.exactly(tmp_path / "a_info.txt", SCAN.astype(dtype))
    assert (info["voltage_kV"], info["scan_step_A"]) == (80, [0.4, 0.5])
    (tmp_path / "a_info.txt").write_text(make.mrc_info((5, 7), "Serpentine"))
    assert "Serpentine" in read.refusal(tmp_path / "a_movie.mrc")


def test_mrc_of_a_region(read, tmp_path):
    (path := tmp_path / "a_movie.mrc").write_bytes(make.mrc(frames_of(SCAN)))
    region = "Scan - ROI Enable = Enable\nScan - ROI Size X = 7\nScan - ROI Size Y = 5\nScan - ROI Type = "
    (tmp_path / "a_info.txt").write_text(make.mrc_info((64, 64)) + region + "Raster")
    read.exactly(path, SCAN)
    (tmp_path / "a_info.txt").write_text(make.mrc_info((64, 64)) + region + "Serpentine")
    assert "Serpentine" in read.refusal(path)


def test_velox_mrc(read, tmp_path):
    extra = bytes(8) + bytes([1 << 5]) + bytes(75) + np.float64(60e3).tobytes()
    (tmp_path / "a.mrc").write_bytes(make.mrc(frames_of(SCAN), extra))
    assert read.exactly(tmp_path / "a.mrc", SCAN, "--scan", "5x7")["voltage_kV"] == 60


def test_unread_formats_are_explained(read, tmp_path):
    (tmp_path / "a.zspy").mkdir()
    (tmp_path / "a.zspy/.zgroup").write_text(json.dumps({"zarr_format": 2}))
    shutil.make_archive(tmp_path / "z", "zip", tmp_path / "a.zspy")
    (tmp_path / "g2.xml").write_text("<root><sensor><type>EMPAD2</type></sensor></root>")
    np.save(tmp_path / "complex.npy", SCAN.astype("c8"))
    np.save(tmp_path / "records.npy", np.zeros((2, 2, 2, 2), [("shape", "u2")]))
    causes = {"a.zspy": "Zarr", "z.zip": "Zarr", "g2.xml": "EMPAD G2"}
    for name, cause in (causes | {"complex.npy": "complex values", "records.npy": "structured"}).items():
        assert cause in read.refusal(tmp_path / name)


def test_info_says_where_values_came_from(sideband, tmp_path):
    (tmp_path / "a_movie.mrc").write_bytes(make.mrc(frames_of(SCAN)))
    (tmp_path / "a_info.txt").write_text(make.mrc_info((5, 7)))
    lines = [" ".join(line.split()) for line in sideband("info", tmp_path / "a_movie.mrc").stdout.splitlines()]
    assert {"voltage 80 kV from a_info.txt", "semiangle not recorded: give --semiangle"} <= set(lines)
