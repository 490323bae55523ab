"""`reconstruct` as users meet it: its files, its refusals, and what it leaves behind when it is stopped."""

import base64
import io
import json
import os
import pty
import resource
import shutil
import signal
import subprocess
from html.parser import HTMLParser

import h5py
import numpy as np
import pytest
import tifffile
from PIL import Image

KNOWN = ["--kv", 200, "--semiangle", 20, "--step", "0.5,0.4"]
QUICK = ["--upsample", 1, "--device", "cpu"]


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    """A weak periodic specimen under a probe 8 nm out of focus, under a name that must stay text."""
    rng, wavelength = np.random.default_rng(0), 0.025079
    rows, columns = np.meshgrid(np.fft.fftfreq(80, 0.2), np.fft.fftfreq(80, 0.2), indexing="ij")
    k2 = rows**2 + columns**2
    atoms = np.fft.ifft2(np.fft.fft2(rng.random(k2.shape) < 0.005) * np.exp(-3 * k2)).real
    specimen = np.exp(0.3j * atoms / atoms.max())
    probe = np.clip((0.02 / wavelength - np.sqrt(k2)) * 16 + 0.5, 0, 1) * np.exp(1j * np.pi * wavelength * 80 * k2)
    y, x = np.meshgrid(np.arange(32) * 0.5, np.arange(40) * 0.4, indexing="ij")
    waves = np.fft.ifft2(probe * np.exp(-2j * np.pi * (np.multiply.outer(y, rows) + np.multiply.outer(x, columns))))
    patterns = np.fft.fftshift(np.abs(np.fft.fft2(waves * specimen)) ** 2, axes=(2, 3))[..., 20:60, 20:60]
    path = tmp_path_factory.mktemp("scan") / "it's <b>$(a) & å.npy"
    np.save(path, rng.poisson(200 * patterns).astype(np.uint16))
    return path


@pytest.fixture(scope="module")
def result(sideband, scan, tmp_path_factory):
    out = tmp_path_factory.mktemp("result") / "new" / "out"
    done = sideband("reconstruct", scan, *KNOWN, "--upsample", 2, "--device", "cpu", "--threads", 4, "-o", out)
    assert "The fit is trusted" in done.stdout and "±" in done.stdout and "cpu" in done.stderr
    return out


@pytest.fixture
def again(scan, result):
    return ["reconstruct", scan, "--calibration", result / "calibration.json", "--no-fit", *QUICK]


def contents(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in folder.iterdir()}


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.texts.append(data)


@pytest.mark.threads
def test_the_files_agree_with_each_other(result):
    calibration = json.loads((result / "calibration.json").read_text())
    assert calibration["format"] == 1 and calibration["fit"]["trusted"]
    assert calibration["aberrations"]["C10_nm"] == pytest.approx(-8, abs=0.2)
    with h5py.File(result / "result.h5") as file:
        record = json.loads(file["record"][()])
        assert file.attrs["format"] == 1 and record | calibration == record and record["provenance"]["version"]
        assert list(file["phase"].attrs["pixel_A"]) == [0.25, 0.2] and file["mean_pattern"].shape == (40, 40)
        for name in ("phase", "bright_field", "dark_field", "icom"):
            np.testing.assert_array_equal(tifffile.imread(result / f"{name}.tif"), file[name])
    with tifffile.TiffFile(result / "phase.tif") as tiff:
        assert tiff.imagej_metadata["unit"] == "nm" and tiff.pages[0].dtype == np.float32
        assert tiff.pages[0].resolution == pytest.approx((50, 40))


def test_the_picture_has_square_pixels_and_a_true_scale_bar(result):
    picture, phase = np.asarray(Image.open(result / "phase.png")), tifffile.imread(result / "phase.tif")
    assert picture.shape == (560, 560)
    spots = [((np.arange(n) + 0.5) * 560 / n).astype(int) for n in phase.shape]
    assert np.corrcoef(picture[np.ix_(*spots)][:50].ravel(), phase[:50].ravel())[0, 1] > 0.99
    assert (picture[-18, :120] == 255).sum() == 560 * 2 / 16  # 200 pm of a 16 angstrom field


def test_a_calibration_gives_the_same_image_again(sideband, result, again, tmp_path):
    sideband(*again, "--upsample", 2, "-o", tmp_path)
    assert (tmp_path / "phase.tif").read_bytes() == (result / "phase.tif").read_bytes()


def test_the_report_is_self_contained_and_its_command_repeats_the_job(sideband, scan, result, tmp_path):
    page = Page(result / "report.html")
    assert scan.name in page.texts and not {"script", "link"} & {tag for tag, _ in page.tags}
    pictures = {tag["alt"]: tag["src"] for _, tag in page.tags if "src" in tag}
    assert {"Phase", "Fourier transform", "Mean pattern", "Probe", "Phase plate"} <= set(pictures)
    for source in pictures.values():
        assert np.ptp(Image.open(io.BytesIO(base64.b64decode(source.removeprefix("data:image/png;base64,"))))) > 100
    assert "Ring correlation" in page.texts
    command = next(text for text in page.texts if text.startswith("sideband reconstruct"))
    path = f"{sideband.path.parent}:{os.environ['PATH']}"
    subprocess.run(["sh", "-c", command], cwd=tmp_path, env=os.environ | {"PATH": path}, check=True)
    assert (tmp_path / "repeated/phase.tif").read_bytes() == (result / "phase.tif").read_bytes()


def test_a_result_is_replaced_only_on_overwrite(sideband, again, tmp_path):
    sideband(*again, "--method", "complex", "-o", tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    before = contents(tmp_path)
    assert "--overwrite" in sideband.refuses(*again, "-o", tmp_path)
    assert contents(tmp_path) == before
    sideband(*again, "-o", tmp_path, "--overwrite")
    after = contents(tmp_path)
    assert set(before) - set(after) == {"log_amplitude.tif"} and after["phase.tif"] != before["phase.tif"]


def test_an_input_is_never_replaced(sideband, scan, result, again):
    before = contents(result)
    assert "is an input" in sideband.refuses(*again, "-o", result, "--overwrite")
    assert "not a folder" in sideband.refuses(*again, "-o", scan, "--overwrite")
    assert contents(result) == before


def test_a_folder_that_cannot_be_written_is_found_before_the_scan_is_read(sideband, scan, tmp_path):
    assert f"cannot write {scan}/out" in sideband.refuses("reconstruct", "absent.h5", "-o", scan / "out")
    tmp_path.chmod(0o555)
    if not os.access(tmp_path, os.W_OK):  # root may write anywhere
        assert "Permission denied" in sideband.refuses("reconstruct", "absent.h5", "-o", tmp_path / "a/b")


def test_a_full_disk_leaves_the_earlier_result(sideband, result, again, tmp_path):
    def fill_up():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (20000, 20000))

    earlier = shutil.copytree(result, tmp_path / "earlier")
    for out in (earlier, tmp_path / "new"):
        assert "free some space" in sideband.refuses(*again, "-o", out, "--overwrite", preexec_fn=fill_up)
    assert contents(earlier) == contents(result) and list(contents(tmp_path)) == ["earlier"]


def test_ctrl_c_on_a_terminal_stops_the_job_and_leaves_nothing(sideband, scan, tmp_path):
    np.save(tmp_path / "long.npy", np.tile(np.load(scan), (3, 3, 1, 1)))
    screen, terminal = pty.openpty()
    words = [tmp_path / "long.npy", *KNOWN, "--upsample", 8, "--method", "complex", "--threads", 1, "--device", "cpu"]
    with sideband.start("reconstruct", *words, "-o", tmp_path / "out", stderr=terminal) as job:
        os.close(terminal)
        shown = b""
        while b"%" not in shown:
            shown += os.read(screen, 4096)
        job.send_signal(signal.SIGINT)
        assert job.wait(60) == 1
    os.close(screen)
    assert list(contents(tmp_path)) == ["long.npy"]


@pytest.mark.parametrize(
    ("words", "named"),
    [
        (["--kv", "300000"], "--kv"),
        (["--step", "0"], "--step"),
        (["--upsample", "9"], "--upsample"),
        (["--method", "best"], "--method"),
        (["--hold", "C30=1.2"], "--hold"),
        (["--region", "0:99,0:8"], "--region"),
        (["--semi-angle", "30"], "--semi-angle"),
        (["--no-fit"], "--no-fit"),
        (["--threads"], "--threads"),
    ],
)
def test_wrong_usage_names_the_option(sideband, scan, tmp_path, words, named):
    assert named in sideband.refuses("reconstruct", scan, *KNOWN, "-o", tmp_path / "out", *words, status=2)
    assert not contents(tmp_path)


def test_unknown_calibration_keys_warn_or_fail(sideband, scan, result, tmp_path):
    calibration, path = json.loads((result / "calibration.json").read_text()), tmp_path / "mine.json"
    words = ["reconstruct", scan, "--calibration", path, "--no-fit", *QUICK, "-o", tmp_path / "out"]
    path.write_text(json.dumps(calibration | {"aberrations": {"defocus": 1}}))
    assert "defocus" in sideband.refuses(*words)
    path.write_text(json.dumps(calibration | {"operator": "A"}, indent=1), encoding="utf-8-sig", newline="\r\n")
    assert "operator" in sideband(*words).stderr


def test_export_converts_names_units_and_axes(sideband, tmp_path):
    optics = {"voltage_kV": 200, "semiangle_mrad": 20, "scan_step_A": 0.4, "detector_step_mrad": 1, "depth_nm": 12}
    optics |= {"rotation_deg": 35, "flip": True, "tilt_mrad": [4, -2], "fit": {"trusted": False}}
    optics["aberrations"] = {"C10_nm": -8, "C21_nm": 150, "phi21_deg": 20}
    (tmp_path / "calibration.json").write_text(json.dumps(optics))
    done = {name: sideband("export", tmp_path, "--for", name) for name in ("quantem", "py4dstem", "abtem")}
    quantem, py4dstem, abtem = (json.loads(one.stdout) for one in done.values())
    lens = {"defocus": 80, "C21": 1500, "phi21": pytest.approx(np.radians(20))}
    assert quantem["from_dataset4d"]["aberration_coefs"] == lens and quantem["swap_detector_axes"]
    assert quantem["from_dataset4d"]["rotation_angle"] == py4dstem["preprocess"]["force_com_rotation"] == 35
    assert py4dstem["SingleslicePtychography"]["polar_parameters"] == lens | {"phi21": pytest.approx(np.radians(105))}
    assert [py4dstem["SingleslicePtychography"][key] for key in ("semiangle_cutoff", "rolloff")] == [20.5, 1]
    assert abtem["Probe"] == lens | {"defocus": 140, "energy": 200e3, "semiangle_cutoff": 20, "tilt": [-4, 2]}
    assert "not trusted" in done["abtem"].stderr
    assert "quantem" in sideband.refuses("export", tmp_path, "--for", "other", status=2)
    assert "calibration.json" in sideband.refuses("export", tmp_path / "absent", "--for", "abtem")


@pytest.mark.plain_build
def test_the_c_example_builds_against_the_installed_library(sideband, source_root, scan, tmp_path):
    def run(*words, **keywords):
        return subprocess.run(list(map(str, words)), check=True, stdout=subprocess.PIPE, text=True, **keywords).stdout

    run("cmake", "--install", sideband.path.parent, "--prefix", tmp_path, "--component", "library")
    finding = os.environ | {"PKG_CONFIG_PATH": str(tmp_path / "lib/pkgconfig")}
    flags = run("pkg-config", "--cflags", "--libs", "sideband", env=finding).split()
    run(
        "cc", "-std=c11", "-Wall", "-Werror", source_root / "examples/reconstruct.c", *flags, "-o", tmp_path / "example"
    )
    said = run(
        tmp_path / "example", scan, tmp_path / "out", "kv", 200, "semiangle", 20, "step", "0.5,0.4", "upsample", 1
    )
    assert said.startswith("32 x 40 pixels, C10 -") and said.endswith("nm, trusted\n")
    assert "defocus" in run(tmp_path / "bin/sideband", "export", tmp_path / "out", "--for", "abtem")
