"""A faulty detector must neither spoil the image nor pass without a warning, and a clean one must be left alone."""

import json

import h5py
import numpy as np
import pytest
import tifffile

SIDE = 40


class Lab:
    """Simulates small scans, and reconstructs changed copies of them with the true orientation and lens."""

    def __init__(self, sideband, folder):
        self.sideband, self.folder, self.runs = sideband, folder, 0
        self.clean = self.simulate("--phase", folder / "true.tif")
        self.truth = json.loads((folder / "s_truth.json").read_text())
        lens = {key: value for key, value in self.truth.items() if key not in ("center_px", "detector_step_mrad")}
        (folder / "lens.json").write_text(json.dumps(lens))
        self.reference = self.reconstruct(self.clean)

    def simulate(self, *options):
        master = self.folder / "s_master.h5"
        self.sideband.simulate(master, "--scan", f"{SIDE}x{SIDE}", "--electrons", 5e4, "--overwrite", *options)
        self.sideband("convert", master, self.folder / "s.npy", "--overwrite")
        return np.load(self.folder / "s.npy")

    def words(self, counts, calibration="lens.json"):
        np.save(self.folder / "scan.npy", counts)
        self.runs += 1
        self.out = self.folder / f"out{self.runs}"
        return ["reconstruct", self.folder / "scan.npy", "--calibration", self.folder / calibration, "--no-fit",
                "--upsample", 1, "-o", self.out]  # fmt: skip

    def reconstruct(self, counts, *options, calibration="lens.json"):
        self.sideband(*self.words(counts, calibration), *options)
        return self.result()

    def fit(self, scan):
        """From the microscope's settings alone. `scan` is counts or a file."""
        if isinstance(scan, np.ndarray):
            np.save(self.folder / "scan.npy", scan)
            scan = self.folder / "scan.npy"
        self.runs += 1
        self.out = self.folder / f"out{self.runs}"
        kv, semiangle, step = (self.truth[key] for key in ("voltage_kV", "semiangle_mrad", "scan_step_A"))
        microscope = ["--kv", kv, "--semiangle", semiangle, "--step", step[0]]
        self.sideband("reconstruct", scan, *microscope, "--upsample", 1, "-o", self.out)
        return self.result()

    def fit_rightly(self, scan):
        result = self.fit(scan)
        assert result["fit"]["trusted"]
        assert result["flip"] == self.truth["flip"]
        assert result["rotation_deg"] == pytest.approx(self.truth["rotation_deg"], abs=0.7)
        for term in "C10_nm", "C12_nm":
            assert result["aberrations"][term] == pytest.approx(self.truth["aberrations"][term], abs=0.15)
        assert self.likeness(result) > 0.97
        return result

    def result(self):
        with h5py.File(self.out / "result.h5") as file:
            result = json.loads(file["record"][()]) | {name: file[name][:] for name in file if file[name].ndim == 2}
        return result | {"codes": {warning["code"] for warning in result["warnings"]} - {"not_fitted"}}

    def likeness(self, result, rows=slice(None)):
        return correlation(result["phase"][rows], self.reference["phase"][rows])


def correlation(a, b):
    return np.corrcoef(a.ravel(), b.ravel())[0, 1]


@pytest.fixture(scope="module")
def lab(sideband, tmp_path_factory):
    return Lab(sideband, tmp_path_factory.mktemp("lab"))


def test_a_clean_scan_is_measured_and_left_alone(lab):
    result = lab.reference
    assert result["codes"] == set()
    assert not result.keys() & {"ellipticity", "gap_px"}
    assert not result["bad_pixels"].any()
    assert np.allclose(result["mean_pattern"], lab.clean.mean(axis=(0, 1)), rtol=1e-6)
    assert result["center_px"] == pytest.approx(lab.truth["center_px"], abs=0.05)
    assert result["detector_step_mrad"] == pytest.approx(lab.truth["detector_step_mrad"], rel=0.01)


def test_the_conventional_images(lab):
    result, true = lab.reference, tifffile.imread(lab.folder / "true.tif")
    assert np.array_equal(result["bright_field"] + result["dark_field"], lab.clean.sum(axis=(2, 3)))
    assert result["dark_field"].mean() < 0.01 * result["bright_field"].mean()
    focused = lab.reconstruct(lab.simulate("--hold", "C10=0,C12=0"))["icom"]
    assert correlation(focused, true) > 0.95
    assert 0.6 < focused.std() / true.std() < 0.95  # radians, less what the probe blurs


def test_the_images_follow_the_region(lab):
    part = lab.reconstruct(lab.clean, "--region", "4:36,10:37")
    assert np.array_equal(part["dark_field"], lab.reference["dark_field"][4:36, 10:37])
    assert correlation(part["icom"], lab.reference["icom"][4:36, 10:37]) > 0.7


@pytest.mark.parametrize(
    "options",
    [
        ("--electrons", 20),
        ("--specimen", "vacuum"),
        ("--semiangle", 8, "--peak", 5, "--depth", 20, "--step", 1),
    ],
    ids=["low dose", "vacuum", "strong scattering"],
)
@pytest.mark.plain_build
def test_no_good_pixel_is_called_bad(lab, options):
    result = lab.reconstruct(lab.simulate(*options))
    assert not result["bad_pixels"].any()
    assert not result["codes"] & {"blank_frames", "flash_frames", "descan_removed"}


def test_no_pixel_is_bad_in_floats_without_noise(lab):
    rows, columns = np.indices((48, 48))
    spots = [(24, 23, 1), (24, 38, 0.5), (9, 23, 0.3), (40, 40, 0.9)]
    pattern = sum(height * (np.hypot(rows - r, columns - c) < (7 if r < 40 else 1.5)) for r, c, height in spots)
    counts = np.broadcast_to(pattern, (16, 16, 48, 48)) * np.linspace(1, 1.1, 16)[:, None, None] + 0.01
    result = lab.reconstruct(counts.astype(np.float32))
    assert not result["bad_pixels"].any()
    assert result["center_px"] == pytest.approx([24, 23], abs=0.1)


def noise(mean, *shape):
    return np.random.default_rng(0).poisson(mean, (SIDE, SIDE, *shape))


@pytest.mark.parametrize(
    ("where", "value", "codes"),
    [
        (np.s_[20, 27], 30000, {"bad_pixels"}),
        (np.s_[20, 27], 90, {"bad_pixels"}),
        (np.s_[2, 45], 40, {"bad_pixels"}),
        (np.s_[20, 27], 0, {"bad_pixels"}),
        (np.s_[23, 37], noise(900), {"bad_pixels"}),
        (np.s_[17:22, 20:26], noise(5000, 5, 6), {"bad_pixels", "bad_pixel_cluster"}),
        (np.s_[17:22, 20:26], 65535, {"bad_pixels", "bad_pixel_cluster"}),
        (np.s_[21:23, :], 0, {"bad_pixels", "module_gap"}),
        (np.s_[:, 22:28], 0, {"bad_pixels", "module_gap"}),
    ],
    ids=[
        "stuck",
        "stuck at the disk's level",
        "stuck outside",
        "dead",
        "hot on the rim",
        "cluster",
        "markers",
        "gap",
        "wide gap",
    ],
)
def test_unflagged_pixels_are_found(lab, where, value, codes):
    counts, wanted = lab.clean.copy(), np.zeros((48, 48), bool)
    counts[:, :, where[0], where[1]], wanted[where] = value, True
    result = lab.reconstruct(counts)
    assert np.array_equal(result["bad_pixels"] != 0, wanted)
    assert result["codes"] == codes
    assert result["center_px"] == pytest.approx(lab.truth["center_px"], abs=0.05)
    assert lab.likeness(result) > 0.98


def test_a_pixel_that_flickers_between_the_sampled_frames_is_found(lab):
    counts = lab.clean.copy()
    counts[::7, 5::13, 20, 27] = 60000
    result = lab.reconstruct(counts)
    assert np.argwhere(result["bad_pixels"]).tolist() == [[20, 27]]
    assert lab.likeness(result) > 0.99


@pytest.mark.parametrize(
    ("dtype", "marker", "code"), [("uint16", 65535, "saturated"), ("float32", np.nan, "not_a_number")]
)
def test_markers_are_repaired_and_reported(lab, dtype, marker, code):
    counts = lab.clean.astype(dtype)
    counts[np.random.default_rng(1).random(counts.shape) < 1e-3] = marker
    result = lab.reconstruct(counts)
    assert result["codes"] == {code}
    assert lab.likeness(result) > 0.99


def test_a_ceiling_below_the_types_is_reported(lab):
    assert lab.reconstruct(np.minimum(lab.clean, 110))["codes"] == {"saturated"}


@pytest.mark.parametrize("blank", [0, np.nan])
def test_blank_frames_are_filled(lab, blank):
    counts = lab.clean.astype(np.float32 if blank else np.uint16)
    counts[0, :5] = counts[17, 9] = counts[-4:] = blank
    result = lab.reconstruct(counts)
    assert "blank_frames" in result["codes"]
    assert result["beam"]["blank_frames"] == 6 + 4 * SIDE
    assert lab.likeness(result, slice(4, -8)) > 0.95
    assert result["bright_field"].min() > 0.9 * result["bright_field"].max()


def test_flyback_frames_and_spikes_are_filled(lab):
    counts = lab.clean.copy()
    counts[:, 0] *= 4
    counts[9, 9, 20, 20] = 20000
    result = lab.reconstruct(counts)
    assert result["codes"] == {"flash_frames"}
    assert result["beam"]["flash_frames"] == SIDE + 1
    assert lab.likeness(result) > 0.95


@pytest.mark.threads
def test_drift_is_measured_and_taken_out(lab):
    counts = lab.simulate("--drift", "4,1,-1.5,3", "--background", 5)
    result = lab.reconstruct(counts)
    descan = result["beam"]["descan"]
    assert result["codes"] == {"descan_removed"}
    assert descan["along_rows_px"] + descan["along_columns_px"] == pytest.approx([4, 1, -1.5, 3], abs=0.1)
    assert result["center_px"] == pytest.approx(lab.truth["center_px"], abs=0.05)
    assert result["detector_step_mrad"] == pytest.approx(lab.truth["detector_step_mrad"], rel=0.01)
    assert lab.likeness(result) > 0.95
    assert result["icom"].std() < 1.5 * lab.reference["icom"].std()

    again = lab.reconstruct(counts, calibration=lab.out / "calibration.json")
    assert np.array_equal(again["phase"], result["phase"])
    kept = lab.reconstruct(counts, "--descan", "none")
    assert "descan_kept" in kept["codes"]
    assert kept["icom"].std() > 20 * lab.reference["icom"].std()
    assert lab.likeness(kept) < lab.likeness(result) - 0.1


@pytest.mark.plain_build
def test_a_domain_wall_is_not_drift(lab):
    counts = lab.clean.copy()
    counts[:, 18:] = np.roll(counts[:, 18:], 1, axis=3)
    assert lab.reconstruct(counts)["codes"] - {"ambiguous_fit"} == {"long_range_field"}  # a wall is no weak object


@pytest.mark.plain_build
def test_a_bent_crystal_is_not_drift(lab):
    slope = np.linspace(-1, 1, SIDE)[:, None, None, None] * (np.arange(48)[:, None] - 23) / 60
    result = lab.reconstruct((lab.clean * (1 + slope)).astype(np.float32))
    assert result["codes"] == {"uneven_disk"}
    assert not result["beam"]["descan"]["removed"]


def test_a_cut_off_disk(lab):
    result = lab.reconstruct(lab.clean[:, :, 16:])
    assert result["codes"] == {"disk_cut_off"}
    assert result["center_px"] == pytest.approx(np.subtract(lab.truth["center_px"], (16, 0)), abs=0.05)


def resampled(counts, columns):
    """As a detector with this many columns over the same angles would count."""
    edges = np.linspace(0, 48, columns + 1)
    shares = np.minimum(edges[1:], np.arange(1, 49)[:, None]) - np.maximum(edges[:-1], np.arange(48)[:, None])
    return counts.astype(np.float32) @ shares.clip(0, 1).astype(np.float32)


def distorted(counts, aspect, angle_deg):
    """Each pixel takes the counts of 5 x 5 points, from where they lay before the pattern was stretched."""
    rows, columns = np.indices((240, 240))
    axis = np.exp(1j * np.radians(angle_deg))
    along = ((rows - 119.5) + 1j * (columns - 119.5)) / 5 / axis
    source = axis * (along.real / aspect**0.5 + 1j * along.imag * aspect**0.5) + 23.5 + 23.5j
    shares = np.zeros((48 * 48, 48 * 48), np.float32)
    pixels = (np.rint(source.real).clip(0, 47) * 48 + np.rint(source.imag).clip(0, 47)).astype(int)
    np.add.at(shares, (pixels, rows // 5 * 48 + columns // 5), 1 / 25)
    return (counts.reshape(-1, 48 * 48).astype(np.float32) @ shares).reshape(counts.shape)


@pytest.mark.parametrize(("aspect", "angle_deg"), [(1.04, 30), (1.5, -50)])
def test_an_elliptical_disk_is_undone(lab, aspect, angle_deg):
    counts = distorted(lab.clean, aspect, angle_deg)
    result = lab.fit_rightly(counts)
    assert result["codes"] == {"elliptical_disk"}
    assert result["ellipticity"] == pytest.approx(2 * (aspect - 1) / (aspect + 1), abs=0.005)
    assert result["long_axis_deg"] == pytest.approx(angle_deg, abs=4)
    assert correlation(result["icom"], lab.reference["icom"]) > 0.99
    assert np.array_equal(lab.reconstruct(counts, calibration=lab.out / "calibration.json")["phase"], result["phase"])


@pytest.mark.parametrize("columns", [24, 83])
@pytest.mark.plain_build
def test_recorded_detector_steps_are_used(lab, columns):
    step = lab.truth["detector_step_mrad"]
    with h5py.File(lab.folder / "unequal.hspy", "w") as file:
        file.attrs.update(file_format="HyperSpy", file_format_version="3.3")
        signal = file.create_group("Experiments/scan")
        signal["data"] = resampled(lab.clean, columns)
        for axis, scale in enumerate([*lab.truth["scan_step_A"], step, step * 48 / columns]):
            signal.create_group(f"axis-{axis}").attrs.update(scale=scale, units="A" if axis < 2 else "mrad")
    result = lab.fit_rightly(lab.folder / "unequal.hspy")
    assert result["codes"] == set()
    assert result["ellipticity"] == pytest.approx(2 * abs(columns - 48) / (columns + 48), rel=1e-9)
    assert abs(result["long_axis_deg"]) == pytest.approx(90 * (columns > 48))


def test_export_carries_the_disks_shape(lab):
    def exported(program, **shape):
        (lab.folder / "calibration.json").write_text(json.dumps(lab.truth | {"detector_step_mrad": 2} | shape))
        return json.loads(lab.sideband("export", lab.folder / "calibration.json", "--for", program).stdout)

    wide = {"ellipticity": 1.2, "long_axis_deg": 90}  # four times as many columns as rows
    assert exported("quantem", **wide, flip=False)["from_array"]["sampling"][2:] == pytest.approx([4, 1])
    assert exported("quantem", **wide, flip=True)["from_array"]["sampling"][2:] == pytest.approx([1, 4])
    assert "resample_first" not in exported("quantem", **wide) | exported("py4dstem")
    assert np.allclose(exported("py4dstem", **wide)["resample_first"]["from_round"], [[0.5, 0], [0, 2]])
    oblique = exported("quantem", ellipticity=1.2, long_axis_deg=45)
    assert oblique["from_array"]["sampling"][2:] == [2, 2]
    assert np.allclose(oblique["resample_first"]["from_round"], [[1.25, 0.75], [0.75, 1.25]])


def test_the_export_for_ptyrad_asks_for_plain_patterns(lab):
    def export(counts):
        lab.fit(counts)
        return "export", lab.out, "--for", "ptyrad"

    assert "resample" not in lab.sideband(*export(lab.clean)).stderr
    assert "resample" in lab.sideband(*export(distorted(lab.clean, 1.06, 30))).stderr
    assert "a gap was cut out" in lab.sideband.refuses(*export(np.delete(lab.clean, range(21, 25), 2)))


def test_a_calibration_without_a_shape_keeps_the_disk_round(lab):
    counts = resampled(lab.clean, 55)
    old = lab.truth | {"center_px": lab.reconstruct(counts)["center_px"]}
    (lab.folder / "old.json").write_text(json.dumps(old))
    result = lab.reconstruct(counts, calibration="old.json")
    assert "ellipticity" not in result
    assert "disk_shape_mismatch" in result["codes"]
    assert not result["fit"]["trusted"]


@pytest.mark.parametrize(("rows", "columns"), [((21, 25), (0, 0)), ((0, 0), (29, 32)), ((22, 25), (24, 27))])
def test_a_gap_that_was_cut_out_is_put_back(lab, rows, columns):
    counts = np.delete(np.delete(lab.clean, range(*rows), 2), range(*columns), 3)
    result = lab.fit_rightly(counts)
    assert result["codes"] == {"gap_cut_out"}
    assert result["gap_px"] == pytest.approx([len(range(*rows)), len(range(*columns))], abs=0.4)
    assert result["gap_after_px"] == pytest.approx([max(0, rows[0] - 1), max(0, columns[0] - 1)], abs=1)
    assert np.array_equal(lab.reconstruct(counts, calibration=lab.out / "calibration.json")["phase"], result["phase"])


def test_a_gap_in_an_unknown_ellipse_is_not_trusted(lab):
    result = lab.fit(np.delete(distorted(lab.clean, 1.1, 30), range(22, 26), 2))
    assert "misshapen_disk" in result["codes"]
    assert not result["fit"]["trusted"]


@pytest.mark.parametrize(
    ("passed", "arm", "code"), [(0, False, "bad_pixel_cluster"), (0.02, True, "beam_stop"), (0.2, False, "beam_stop")]
)
def test_a_beam_stop_leaves_the_sums(lab, passed, arm, code):
    rows, columns = np.indices((48, 48)) - np.reshape(lab.truth["center_px"], (2, 1, 1))
    stop = (np.hypot(rows, columns) < 8) | (arm & (abs(rows) < 2) & (columns > 0))
    result = lab.fit_rightly(np.random.default_rng(0).binomial(lab.clean, np.where(stop, passed, 1)).astype(np.uint16))
    assert code in result["codes"]
    assert result["bad_pixels"][stop & (np.hypot(rows, columns) < 12)].all()
    assert result["beam"]["left_out_pixels"] <= stop.sum() + 12


def test_nothing_in_a_hole_reaches_the_image(lab):
    images = []
    for level in 20000, 50000:
        counts = lab.clean.copy()
        counts[:, :, 17:22, 20:26] = noise(level, 5, 6)
        images.append(lab.reconstruct(counts, "--method", "phase"))
    assert images[0]["beam"]["left_out_pixels"] == 30
    assert np.array_equal(images[0]["phase"], images[1]["phase"])
    whole = lab.reconstruct(lab.clean, "--method", "phase")["phase"]
    assert images[0]["phase"].std() == pytest.approx(whole.std(), rel=0.02)


@pytest.mark.parametrize(
    ("level", "span", "dtype"), [(235, 256, "u1"), (380, 256, "u1"), (120, 256, "i1"), (4000, 4096, "f4")]
)
def test_wrapped_counts_are_not_trusted(lab, level, span, dtype):
    counts = np.random.default_rng(0).poisson(lab.clean * (level / lab.clean[:, :, 20:28, 20:28].mean()))
    result = lab.fit((counts % span).astype(dtype))
    assert "wrapped_counts" in result["codes"]
    assert not result["fit"]["trusted"]


@pytest.mark.plain_build
def test_counts_that_only_near_the_limit_have_not_wrapped(lab):
    counts = (lab.simulate("--drift", "4,1,-1.5,3") * (254 / lab.clean.max())).clip(0, 254).astype(np.uint8)
    counts[::3, ::5] //= 50
    assert "wrapped_counts" not in lab.reconstruct(counts)["codes"]


@pytest.mark.parametrize("dtype", ["uint16", "float32"])
@pytest.mark.plain_build
def test_a_few_blurred_electrons_raise_no_alarm(lab, dtype):
    counts = np.random.default_rng(0).poisson(lab.clean / 1e4) * 1000.0
    for axis in 2, 3, 2, 3, 2, 3:
        counts = (np.roll(counts, 1, axis) + 2 * counts + np.roll(counts, -1, axis)) / 4
    result = lab.reconstruct(counts.astype(dtype))
    assert not result["codes"] & {"blank_frames", "elliptical_disk", "uneven_disk", "beam_stop", "misshapen_disk"}
    assert "ellipticity" not in result


def test_a_calibrations_disk_is_used_and_checked(lab):
    (lab.folder / "moved.json").write_text(json.dumps(lab.truth | {"center_px": [17, 30]}))
    result = lab.reconstruct(lab.clean, calibration="moved.json")
    assert result["center_px"] == [17, 30]
    assert "disk_mismatch" in result["codes"]
    assert "disk_not_found" in lab.reconstruct(noise(3, 48, 48).astype(np.uint8), calibration="moved.json")["codes"]


@pytest.mark.parametrize("mean", [0, 3])
def test_no_beam_is_refused(lab, mean):
    assert "disk" in lab.sideband.refuses(*lab.words(noise(mean, 32, 32).astype(np.uint16)))
    assert not (lab.out / "phase.tif").exists()
