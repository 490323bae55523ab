"""Choosing a device, and whole jobs on each GPU back end beside the CPU."""

import json
import os
import shutil

import h5py
import numpy as np
import pytest
import tifffile
from islands import with_vacuum_ends


def with_variables(**variables):
    return {"env": os.environ | variables}


@pytest.fixture(scope="module", params=["opencl", "cuda"])
def gpu(request, sideband):
    chosen = os.environ.get("SIDEBAND_TEST_DEVICES")
    line = next(line for line in sideband("devices").stdout.splitlines() if line.startswith(request.param))
    if request.param not in (chosen or "") and (chosen or "started in" not in line):
        pytest.skip(line)
    return request.param


@pytest.fixture(scope="module")
def scan(sideband, tmp_path_factory):
    path = tmp_path_factory.mktemp("devices") / "scan_master.h5"
    sideband("simulate", path, "--scan", "32x32", "--detector", 32, "--flagged", 2)
    return path


def real(sideband, kind):
    return not any(line.startswith(kind) and "not a GPU" in line for line in sideband("devices").stdout.splitlines())


def reconstruct(sideband, scan, out, *words, **keywords):
    done = sideband("reconstruct", scan, "-o", out, *words, timeout=600, **keywords)
    return tifffile.imread(out / "phase.tif"), json.loads((out / "calibration.json").read_text()), done.stderr


def test_devices_has_a_line_for_every_choice(sideband):
    lines = sideband("devices", **with_variables(CUDA_VISIBLE_DEVICES="", SIDEBAND_OPENCL_DEVICE="no such card")).stdout
    assert [line.split()[0] for line in lines.splitlines()] == ["cpu", "cuda", "opencl", "auto"]
    assert lines.count("cannot be used: ") == 2
    assert "takes cpu" in lines


def test_auto_keeps_a_small_scan_on_the_cpu_and_says_so(sideband, scan, tmp_path):
    said = reconstruct(sideband, scan, tmp_path)[2]
    assert "device: cpu" in said
    assert "too small" in said


@pytest.mark.parametrize("kind", ["opencl", "cuda"])
def test_a_missing_device_is_an_error(sideband, scan, tmp_path, kind):
    hidden = with_variables(CUDA_VISIBLE_DEVICES="", SIDEBAND_OPENCL_DEVICE="no such card")
    message = sideband.refuses("reconstruct", scan, "-o", tmp_path, "--device", kind, **hidden)
    assert f"--device {kind} cannot be used: " in message
    assert not list(tmp_path.iterdir())


def test_a_gpu_fits_as_the_cpu_does(sideband, gpu, scan, tmp_path):
    wanted, cpu_optics, _ = reconstruct(sideband, scan, tmp_path / "cpu", "--device", "cpu")
    got, optics, said = reconstruct(sideband, scan, tmp_path / "gpu", "--device", gpu)
    assert f"device: {gpu}" in said
    assert optics["fit"]["trusted"]
    sigma_nm = cpu_optics["fit"]["sigma"]["C10_nm"]
    assert optics["aberrations"]["C10_nm"] == pytest.approx(cpu_optics["aberrations"]["C10_nm"], abs=sigma_nm / 2)
    assert np.std(got - wanted) < 0.01 * np.std(wanted)


@pytest.mark.parametrize(("missed", "said"), [([], ""), ([1000], "near row 2"), (range(24), "rows start at column")])
@pytest.mark.plain_build
def test_a_gpu_tests_the_order_of_the_frames(sideband, gpu, tmp_path, missed, said):
    words = ["--specimen", "amorphous", "--scan", "41x48", "--detector", 32, "--electrons", 30000]
    sideband.simulate(tmp_path / "s_master.h5", *words)
    sideband("convert", tmp_path / "s_master.h5", tmp_path / "s.npy")
    frames = np.delete(with_vacuum_ends(np.load(tmp_path / "s.npy")).reshape(-1, 32, 32), missed, axis=0)
    np.save(tmp_path / "a.npy", frames[: 40 * 48].reshape(40, 48, 32, 32))
    optics = ["--kv", 300, "--semiangle", 30, "--step", 0.4]
    saved = reconstruct(sideband, tmp_path / "a.npy", tmp_path / "out", *optics, "--device", gpu)[1]
    assert saved["fit"]["trusted"] == (not missed)
    assert said in str(saved["warnings"])


def test_compiling_is_said_once_even_in_a_log(sideband, gpu, scan, tmp_path):
    words = ["image", scan, "--adf", "-o", tmp_path / "adf.npy", "--device", gpu]
    said = sideband(
        *words, timeout=600, **with_variables(XDG_CACHE_HOME=str(tmp_path)) if real(sideband, gpu) else {}
    ).stderr
    assert said.count("note: compiling") == (gpu == "opencl")


def test_a_card_smaller_than_the_spectra_gives_the_same_image(sideband, gpu, scan, tmp_path):
    given = ["--calibration", scan.with_name("scan_truth.json"), "--no-fit"]
    wanted = reconstruct(sideband, scan, tmp_path / "cpu", *given, "--device", "cpu")[0]
    got = reconstruct(
        sideband, scan, tmp_path / "gpu", *given, "--device", gpu, **with_variables(SIDEBAND_GPU_MIB="2")
    )[0]
    assert np.std(got - wanted) < 1e-4 * np.std(wanted)


def test_a_card_too_small_for_the_image_is_a_clean_error(sideband, gpu, scan, tmp_path):
    words = ["reconstruct", scan, "-o", tmp_path, "--upsample", 8, "--device", gpu]
    assert "no room" in sideband.refuses(*words, timeout=600, **with_variables(SIDEBAND_GPU_MIB="1"))
    assert not list(tmp_path.iterdir())


def test_a_gpu_names_the_file_with_a_damaged_block(sideband, gpu, scan, tmp_path):
    copy = shutil.copytree(scan.parent, tmp_path / "copy") / scan.name
    part = max(copy.parent.glob("*_data_*.h5"))
    with h5py.File(part, "r+") as file:
        frames = file["entry/data/data"].id
        chunk = frames.read_direct_chunk((77, 0, 0))[1]
        frames.write_direct_chunk(
            (77, 0, 0), chunk[:16] + b"\x0f\xff\xff" + chunk[19:]
        )  # a match from before the start
    np.save(tmp_path / "mask.npy", np.ones((32, 32), bool))
    words = ["image", copy, "--mask", tmp_path / "mask.npy", "--bad-pixels", "none", "-o", tmp_path / "sum.npy"]
    message = sideband.refuses(*words, "--device", gpu).splitlines()[-1]
    assert part.name in message
    assert message == sideband.refuses(*words, "--device", "cpu").splitlines()[-1]


def test_multislice_gives_the_cpus_slices(sideband, scan, gpu, tmp_path):
    given = ("--calibration", scan.with_name("scan_truth.json"), "--no-fit", "--region", "0:16,0:24", "--thickness", 3)
    model = ("--method", "multislice", "--slices", 2, "--modes", 2, "--passes", 2)
    for device in ("cpu", gpu):
        sideband("reconstruct", scan, *given, *model, "--device", device, "-o", tmp_path / device, timeout=600)
    wanted, got = (tifffile.imread(tmp_path / device / "phase_slices.tif") for device in ("cpu", gpu))
    assert (got - wanted).std() < 1e-2 * wanted.std()
