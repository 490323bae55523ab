"""The other direct methods, depth sections, spots and the centre of mass, against simulated truth and plain NumPy."""

import numpy as np
import pytest
import sideband
import tifffile

OTHERS = ("parallax", "obf", "wdd")


def correlation(a, b):
    return np.corrcoef(a.ravel(), b.ravel())[0, 1]


def wavelength_A(calibration):
    volts = 1000 * calibration["voltage_kV"]
    return 12.264259 / np.sqrt(volts * (1 + 0.9784756e-6 * volts))


def probe_at(calibration, k):
    """With defocus and astigmatism. Frequencies are row + i column."""
    terms, angle = calibration["aberrations"], wavelength_A(calibration) * np.abs(k)
    size_nm = terms["C10_nm"] + terms["C12_nm"] * np.cos(2 * (np.angle(k) - np.radians(terms["phi12_deg"])))
    inside = (calibration["semiangle_mrad"] - 1000 * angle) / calibration["detector_step_mrad"] + 0.5
    return np.clip(inside, 0, 1) * np.exp(-10j * np.pi / wavelength_A(calibration) * size_nm * angle**2)


def plain_wdd(counts, calibration, side=96):
    """A Wiener inverse over a padded detector for every frequency, in float64."""
    row, column = np.indices((side, side)) - np.reshape(calibration["center_px"], (2, 1, 1))
    per_px = calibration["detector_step_mrad"] / 1000 / wavelength_A(calibration)
    k = (row + 1j * column) * np.exp(1j * np.radians(calibration["rotation_deg"])) * per_px
    probe, (height, width) = probe_at(calibration, k), counts.shape[2:]
    disk = np.nonzero(probe[:height, :width])
    ridge = 1e-3 * (np.abs(probe) ** 2).sum() ** 2
    g = np.fft.fft2(counts[:, :, disk[0], disk[1]].astype(float), axes=(0, 1))
    down, across = (np.fft.fftfreq(n, step) for n, step in zip(g.shape, calibration["scan_step_A"], strict=False))
    spectrum, overlap = np.empty(g.shape[:2], complex), np.zeros_like(k)
    for i, j in np.ndindex(spectrum.shape):
        overlap[disk] = probe[disk].conj() * probe_at(calibration, k[disk] - (down[i] + 1j * across[j]))
        wigner = np.fft.fft2(overlap)
        spectrum[i, j] = np.vdot(np.fft.ifft2(wigner / (np.abs(wigner) ** 2 + ridge))[disk], g[i, j])
    return np.angle(np.fft.ifft2(spectrum))


def test_wdd_is_the_wiener_inverse_on_a_strong_specimen(optics):
    simulation = sideband.simulate(scan=(21, 25), detector=(36, 44), peak=1.5, **optics)
    counts = simulation.counts()
    with sideband.open(counts).session(calibration=simulation, no_fit=True, descan="none") as session:
        phase = session.draw(method="wdd", upsample=1).phase
    wanted = plain_wdd(counts, simulation.calibration)
    # The pixel grid and the finite padding change the plain filter itself by a few percent.
    assert np.std(phase - wanted) < 0.05 * wanted.std()


@pytest.mark.parametrize("method", OTHERS)
def test_each_shows_the_specimen_with_the_fit_and_verdict_of_ssb(scan, simulation, result, method):
    other = scan.reconstruct(method=method)
    assert other.calibration == result.calibration
    assert correlation(other.phase, simulation.phase(other.record["image"]["upsample"])) > 0.7
    assert "not true radians" in other.report()
    with scan.session() as session:
        drawn = session.draw(other, method=method).phase
        np.testing.assert_allclose(drawn, other.phase, atol=1e-3 * drawn.std())
        assert correlation(session.preview(other, method=method).phase, drawn) > 0.999
        turned = session.draw(sideband.other_branch(other), method=method).phase
        np.testing.assert_allclose(turned, -drawn, atol=1e-3 * drawn.std())


@pytest.mark.parametrize(
    ("terms", "code"), [({"C10_nm": 0.2}, "parallax_in_focus"), ({"C10_nm": -5, "C30_nm": 50000}, "higher_orders")]
)
def test_parallax_warns_of_optics_that_it_cannot_use(scan, simulation, terms, code):
    calibration = simulation.calibration | {"aberrations": terms}
    with pytest.warns(sideband.SidebandWarning):
        made = scan.reconstruct(method="parallax", calibration=calibration, no_fit=True)
    assert code in [warning["code"] for warning in made.warnings]


@pytest.mark.parametrize("method", ["ssb", "phase", "wdd"])
def test_sections_are_the_images_at_other_foci(scan, simulation, method, tmp_path):
    given = {"calibration": simulation, "no_fit": True, "method": method, "upsample": 1, "strength": 0.01}
    sections = scan.reconstruct(depths=(-5, 4.5, 1), output=tmp_path / "out", **given).images["phase_sections"]
    assert sections.shape == (10, *scan.shape[:2])
    with scan.session(**given) as session:
        for section, depth_nm in zip(sections, range(-5, 5), strict=True):
            wanted = session.draw(C10_nm=simulation.calibration["aberrations"]["C10_nm"] + depth_nm).phase
            np.testing.assert_allclose(section, wanted, atol=1e-3 * wanted.std())
    with tifffile.TiffFile(tmp_path / "out/phase_sections.tif") as stack:
        assert (stack.imagej_metadata["slices"], stack.imagej_metadata["spacing"]) == (10, 1)
        np.testing.assert_array_equal([page.asarray() for page in stack.pages], sections)
    np.testing.assert_array_equal(sideband.load(tmp_path / "out").images["phase_sections"], sections)


@pytest.mark.parametrize("depths", ["1:2", "0:5:0", "5:0:1", "5:0:-1", "0:1000:1", "0:1:1:1", "a:b:c"])
def test_bad_depths_are_refused(scan, depths):
    with pytest.raises(sideband.OptionError, match="depths"):
        scan.reconstruct(depths=depths)


def test_a_spot_is_the_scans_transform_and_tells_good_optics_from_bad(scan, counts, result):
    listed = result.record["image"]["spots"]
    assert len(listed) == 3
    assert result.report().count('alt="Phase of the model"') == 3
    per_A = np.array(listed[0]["per_A"])
    with scan.session(descan="none") as session:
        spot = session.spot(per_A + np.array([0.06, -0.05]), result, within=0.1)
        wrong = session.spot(spot.per_A, result, C10_nm=5)
    assert spot.per_A == pytest.approx(per_A)
    assert spot.explained > 0.8 > 0.3 > wrong.explained
    assert spot.bin == 1
    wave = np.exp(-2j * np.pi * np.tensordot(per_A * 0.4, np.indices(counts.shape[:2]), 1))
    g = np.tensordot(wave, counts, 2)
    optics = result.calibration
    offsets = np.indices(g.shape) - np.reshape(optics["center_px"], (2, 1, 1))
    g = g[np.hypot(*offsets) < optics["semiangle_mrad"] / optics["detector_step_mrad"] + 0.5]
    shown = (spot.amplitude[0] * np.exp(1j * spot.phase[0]))[spot.amplitude[0] > 0]
    np.testing.assert_allclose(shown * np.vdot(shown, g) / np.vdot(shown, shown), g, atol=1e-3 * np.abs(g).max())
    measured, model, _ = spot.amplitude * np.exp(1j * spot.phase)
    np.testing.assert_allclose(spot.amplitude[2], np.abs(measured - model), atol=1e-6)


@pytest.mark.parametrize("flip", [False, True])
def test_the_centre_of_mass_in_scan_axes_follows_the_phases_slope(optics, flip):
    simulation = sideband.simulate(scan=(24, 30), flip=flip, hold="C10=0,C12=0", **optics | {"step": 0.25})
    scan = sideband.open(simulation.counts())
    mrad = scan.center_of_mass(calibration=simulation)
    for axis in range(2):
        assert correlation(mrad[axis], np.gradient(simulation.phase(), axis=axis)) > 0.8
    pixels = scan.center_of_mass() - np.reshape(simulation.calibration["center_px"], (2, 1, 1))
    np.testing.assert_allclose(np.hypot(*mrad), np.hypot(*pixels) * simulation.calibration["detector_step_mrad"], 1e-6)
    with pytest.raises(sideband.OptionError, match="rotation_deg"):
        scan.center_of_mass(calibration={"semiangle_mrad": 25})
