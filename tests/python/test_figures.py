"""Figures for display, the dose, and a series from Python."""

import re

import dask.array
import numpy as np
import pytest
import sideband
from PIL import Image
from scipy import fft


@pytest.mark.parametrize(("shape", "side", "factor"), [((13, 20), 100, 5), ((1, 7), 14, 2), ((150, 91), 100, 1)])
@pytest.mark.parametrize("low_pass", [0, 1.5])
def test_smoothing_is_a_cosine_series(shape, side, factor, low_pass):
    image, pixel_A = np.random.default_rng(0).normal(size=shape), (0.3, 0.4)
    per_A = np.hypot(*(k / (2 * n * step) for k, n, step in zip(np.indices(shape), shape, pixel_A, strict=True)))
    wanted = factor**2 * fft.idctn(fft.dctn(image) * 0.5 ** (per_A * low_pass) ** 2, s=[factor * n for n in shape])
    smooth, fine_A = sideband.smooth(image, pixel_A, side, low_pass=low_pass)
    np.testing.assert_allclose(smooth, wanted, atol=2e-3)
    assert fine_A == pytest.approx(np.array(pixel_A) / factor)


def test_the_low_pass_changes_only_the_pictures(scan, tmp_path):
    plain, blurred = (scan.reconstruct(output=tmp_path / str(period), low_pass=period) for period in (0, 2))
    np.testing.assert_array_equal(plain.phase, blurred.phase)
    for period in (0, 2):
        wanted = sideband.smooth(plain.phase, plain.pixel_A, low_pass=period)[0]
        greys = np.asarray(Image.open(tmp_path / str(period) / "phase.png"), float)
        assert np.corrcoef(greys[:300].ravel(), wanted[:300].ravel())[0, 1] > 0.999
    text = re.sub(r"<style>.*?</style>|<.*?>", " ", blurred.report(), flags=re.DOTALL)
    assert "low-pass of 2 Å" in text
    assert not re.search(r"[{}]|&#34;|\w_px", text), "the report shows no JSON"


@pytest.mark.parametrize(("gain", "pedestal", "sharing"), [(1, 0, 0), (37, 50, 0), (1, 0, 0.25)])
def test_the_dose_is_in_electrons(optics, gain, pedestal, sharing):
    counts = sideband.simulate(scan=48, detector=40, electrons=3000, sharing=sharing, **optics).counts()
    result = sideband.open(gain * counts.astype(np.float32) + pedestal, **optics).reconstruct()
    shared = 1 + 4 * sharing  # the mean count of an electron; its variance makes electrons worth less
    worth = shared**2 / (shared**2 + 4 * sharing * (1 - sharing))
    assert result.record["beam"]["dose_e_per_A2"] == pytest.approx(worth * 3000 / 0.4**2, rel=0.15)
    assert "electrons per Å²" in repr(result)


def test_the_probes_wave_has_the_lens_phase():
    lens = {"C10_nm": -4, "C21_nm": 150, "phi21_deg": 30}
    calibration = {"voltage_kV": 200, "semiangle_mrad": 25, "aberrations": lens}
    wave, pixel_A = sideband.probe(calibration, 129, wave=True)
    np.testing.assert_allclose(abs(wave) ** 2, sideband.probe(calibration, 129)[0], atol=1e-5)
    wavelength_A = 0.025079
    row, column = np.meshgrid(*[wavelength_A * np.fft.fftfreq(129, pixel_A[0])] * 2, indexing="ij")
    angle, azimuth = np.hypot(row, column), np.arctan2(column, row)
    chi = 2 * np.pi / wavelength_A * (-40 * angle**2 / 2 + 1500 * angle**3 / 3 * np.cos(azimuth - np.radians(30)))
    aperture = np.fft.fft2(np.fft.ifftshift(wave))
    assert abs(np.angle(aperture * np.exp(1j * chi))[angle < 0.024]).max() < 0.01
    with pytest.raises(sideband.OptionError, match="side of at least"):
        sideband.probe(calibration | {"aberrations": {"C10_nm": 900}}, 64, wave=True)


def test_a_series_of_arrays(optics, tmp_path):
    move_A = np.array([0.5, 0.8])
    settings = {"scan": (40, 44), "detector": 28, "specimen": "particles", "scan_drift": move_A} | optics
    scans = [sideband.simulate(origin=i * move_A, noise_seed=i, **settings).counts() for i in range(3)]
    result = sideband.series(np.stack(scans), output=tmp_path, **optics)
    np.testing.assert_allclose(result.shifts_A, np.arange(3)[:, None] * move_A, atol=0.05)
    assert np.corrcoef(result.aligned(-1)[20:, 20:].ravel(), result.phase[20:, 20:].ravel())[0, 1] > 0.9
    np.testing.assert_array_equal(sideband.series(map(dask.array.from_array, scans), **optics).phase, result.phase)
    assert sideband.load(tmp_path).record["series"] == result.record["series"]
