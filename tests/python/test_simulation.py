"""Each flaw of a simulated microscope, against the same flaw applied with NumPy to a flawless scan."""

import numpy as np
import pytest
import sideband
from scipy import ndimage, spatial

# One unit cell of the crystal, sampled finely enough that its Fourier series gives the pattern anywhere.
STEPS, STEP_A = 13, 3.905 / 13
CELL = {"kv": 80, "semiangle": 30, "step": STEP_A, "tile": STEPS, "scan": (14, 17), "detector": (25, 28), "flip": True}
CELL |= {"hold": "C10=-2nm,C12=1nm,phi12=20", "peak": 1}
FREQUENCIES_PER_A = np.fft.fftfreq(STEPS, STEP_A)


def expected(**options):
    return sideband.simulate(dtype="float32", **options).counts().astype(float)


def misfit(frames, wanted):
    """As a share of how much the wanted patterns vary over the scan."""
    return np.linalg.norm(frames - wanted) / np.linalg.norm(wanted - wanted.mean(axis=(0, 1)))


@pytest.fixture(scope="module")
def flawless():
    """Gives the patterns at any places in angstroms, with each frequency over the scan weighted."""
    spectra = np.fft.fft2(expected(**CELL)[:STEPS, :STEPS], axes=(0, 1)) / STEPS**2

    def at(places_A, weights=1):
        down, across = np.exp(2j * np.pi * places_A[..., None] * FREQUENCIES_PER_A)
        return np.tensordot(down[..., None] * across[..., None, :] * weights, spectra).real

    return at


def raster_A():
    return np.indices(CELL["scan"]) * STEP_A


def test_source_blur_is_a_gaussian_over_the_scan(flawless):
    squares = np.add.outer(FREQUENCIES_PER_A**2, FREQUENCIES_PER_A**2)
    blurred = flawless(raster_A(), np.exp(-((np.pi * 0.7) ** 2) * squares / (4 * np.log(2))))
    assert misfit(expected(**CELL, source=0.7), blurred) < 0.02
    assert misfit(flawless(raster_A()), blurred) > 0.3


def test_focal_spread_is_a_mean_over_the_focus():
    fine = CELL | {"detector": 64, "scan": (14, 3)}  # every probe fits one wave, so all are sampled alike
    offsets, weights = np.polynomial.hermite_e.hermegauss(11)
    stack = [expected(**fine | {"hold": f"C10={-2 + 2 * offset}nm,C12=1nm,phi12=20"}) for offset in offsets]
    spread = np.average(stack, axis=0, weights=weights)
    assert misfit(expected(**fine, focal_spread=2), spread) < 0.02
    assert misfit(stack[5], spread) > 0.2
    assert sideband.simulate(focal_spread=2).calibration["focal_spread_nm"] == 2
    assert "focal_spread_nm" not in sideband.simulate().calibration


def test_origin_drift_and_lag_move_the_probe(flawless):
    places_A = raster_A()
    time = np.linspace(-0.5, 0.5, places_A[0].size).reshape(CELL["scan"])
    places_A += [-21.3 + 1.5 * time, 0.4 - 0.8 * time + 0.6 * np.exp(-np.arange(17) / 4)]
    moved = expected(**CELL, origin=(-21.3, 0.4), scan_drift=(1.5, -0.8), flyback_lag=0.6)
    assert misfit(moved, flawless(places_A)) < 0.01


def test_jitter_has_the_size_asked_for(flawless):
    def errors_A(**options):
        """By Gauss and Newton's method, from each pattern."""
        frames, places_A = expected(**CELL, **options), raster_A()
        for _ in range(3):
            here = flawless(places_A)
            slopes = [(flawless(places_A + 1e-4 * way[:, None, None]) - here) / 1e-4 for way in np.eye(2)]
            normal = np.einsum("arcyx,brcyx->rcab", slopes, slopes)
            pull = np.einsum("arcyx,rcyx->rca", slopes, frames - here)
            places_A += np.linalg.solve(normal, pull[..., None])[..., 0].transpose(2, 0, 1)
        return places_A - raster_A()

    each = errors_A(jitter=0.05)
    assert each.std(axis=(1, 2)) == pytest.approx([0.05, 0.05], rel=0.15)
    assert each.mean(axis=2).std() < 0.02
    rows = errors_A(row_jitter=0.05)
    assert rows.std(axis=2).max() < 0.005
    assert rows.std() == pytest.approx(0.05, rel=0.4)  # of only 28 numbers


@pytest.mark.parametrize("specimen", ["amorphous", "particles", "crystal", "honeycomb"])
def test_scans_from_other_origins_see_one_specimen(specimen):
    options = {"specimen": specimen, "scan": (9, 12), "detector": 24, "step": (0.4, 0.5), "seed": 3}
    for start_A in (0, -60):
        first, second = (options | {"origin": (start_A + down, across)} for down, across in ((0, 0), (1.2, -1)))
        # The wave's window may be cut a sample further on, so the probe's far tails meet other atoms.
        assert misfit(expected(**second, noise_seed=1)[:-3, 2:], expected(**first)[3:, :-2]) < 0.03
        phases = sideband.simulate(**second).phase()[:-3, 2:], sideband.simulate(**first).phase()[3:, :-2]
        np.testing.assert_allclose(*phases, atol=1e-5)
        assert phases[0].max() > 0.02


def test_a_noise_seed_changes_only_the_noise():
    options = {"scan": (9, 12), "detector": 24, "stuck": 2}
    one, other = (sideband.simulate(**options, noise_seed=seed).counts() - expected(**options) for seed in (0, 1))
    assert abs(np.corrcoef(one.ravel(), other.ravel())[0, 1]) < 0.03
    assert other.std() == pytest.approx(one.std(), rel=0.03)


@pytest.mark.parametrize("tile", [0, 8])
def test_shared_counts_have_the_moments_of_their_law(tile):
    chance, mean = 0.3, 7
    options = {"specimen": "vacuum", "electrons": 0, "background": mean, "scan": (30, 33), "detector": (21, 26)}
    counts = sideband.simulate(**options, sharing=chance, tile=tile).counts()
    spread = [[0, chance, 0], [chance, 1, chance], [0, chance, 0]]
    means = ndimage.convolve(np.full((21, 26), float(mean)), spread, mode="constant")
    np.testing.assert_allclose(expected(**options, sharing=chance)[0, 0], means, rtol=1e-5)
    np.testing.assert_allclose(counts.mean(axis=(0, 1)), means, atol=5 * np.sqrt(means.max() / 990))
    noise = counts - means
    shares = {(0, 0): 1 + 4 * chance, (0, 1): 2 * chance, (1, 0): 2 * chance, (1, -1): 2 * chance**2}
    for move, share in (shares | {(2, 0): chance**2, (2, 1): 0}).items():
        covariance = (noise * np.roll(noise, move, axis=(2, 3)))[..., 3:-3, 3:-3].mean()
        assert covariance / mean == pytest.approx(share, abs=0.02), move


def test_a_pedestal_adds_no_noise_and_saturates():
    options = {"scan": (3, 5), "detector": (17, 20), "dtype": "uint8", "electrons": 15000}
    plain = sideband.simulate(**options).counts().astype(int)
    assert (plain + 40 > 255).any()
    np.testing.assert_array_equal(sideband.simulate(**options, pedestal=40).counts(), np.minimum(plain + 40, 255))


@pytest.mark.parametrize("semiangle", [33, 16])
def test_the_honeycomb_is_graphenes(semiangle):
    phase = sideband.simulate(specimen="honeycomb", kv=60, semiangle=semiangle, scan=(37, 30), step=0.32).phase(8)
    atoms_A = 0.04 * np.argwhere((phase == ndimage.maximum_filter(phase, 9)) & (phase > 0.29))
    inner_A = atoms_A[((atoms_A > 2.6) & (atoms_A < 0.04 * np.array(phase.shape) - 2.6)).all(axis=1)]
    distances_A, _ = spatial.KDTree(atoms_A).query(inner_A, 5)
    assert len(inner_A) > 6
    np.testing.assert_allclose(distances_A - [0, 1.42, 1.42, 1.42, 2.46], 0, atol=0.06)


def plain_multislice(simulation, cells, places_A):
    """The oxide's patterns in double precision, at one sample a pixel, with the detector's axes along the scan's."""
    optics, side, wavelength_A = simulation.calibration, 160, 0.0196875
    per_A = np.fft.fftfreq(side, 1 / side) * 1e-3 * optics["detector_step_mrad"] / wavelength_A
    k = np.array(np.meshgrid(per_A, per_A, indexing="ij"))
    x_A = np.fft.fftfreq(side, per_A[1])
    lag_per_A = np.pi * wavelength_A * (k**2).sum(axis=0)
    opening = np.clip((1e-3 * optics["semiangle_mrad"] / wavelength_A - np.hypot(*k)) / per_A[1] + 0.5, 0, 1)
    focus_A = 10 * optics["aberrations"]["C10_nm"] - 3.905 * (cells - 1) / 2
    for place_A in places_A:
        # Columns stand on half cells, from 0.3 of one.
        lines = [np.exp(-(np.subtract.outer(at + x_A, (np.arange(-20, 20) + 0.3) * 3.905 / 2) ** 2) / (2 * 0.28**2))
                 for at in place_A]  # fmt: skip
        layer = np.exp(0.3j * lines[0] @ np.tile([[1, 0.25], [0.25, 0.7]], (20, 20)) @ lines[1].T)
        wave = opening * np.exp(-1j * lag_per_A * focus_A) / np.linalg.norm(opening)
        for _ in range(cells):
            wave = np.fft.fft2(layer * np.fft.ifft2(wave)) * np.exp(-1j * lag_per_A * 3.905)
        yield 2e4 * np.fft.fftshift(np.abs(wave) ** 2)[side // 2 - 24 : side // 2 + 24, side // 2 - 24 : side // 2 + 24]


def test_the_oxide_channels_as_a_finer_multislice_does():
    optics = {"voltage_kV": 300, "semiangle_mrad": 21, "scan_step_A": [STEP_A] * 2, "rotation_deg": 0, "flip": False}
    optics |= {"center_px": [24, 24], "detector_step_mrad": 0.0196875e3 / (5 * 3.905), "aberrations": {"C10_nm": 1}}
    options = {"calibration": optics, "specimen": "oxide", "depth": 26 * 0.3905, "tile": STEPS, "scan": 14}
    simulation = sideband.simulate(**options, dtype="float32")
    frames, places = simulation.counts(), np.array([(2, 2), (3, 2), (8, 8), (2, 8), (5, 5), (11, 1)])
    wanted = np.array(list(plain_multislice(simulation, 26, places * STEP_A)))
    assert misfit(frames[tuple(places.T)][None], wanted[None]) < 0.05
    assert simulation.phase(4).max() == pytest.approx(26 * 0.3, rel=0.02)


def test_the_oxide_scatters_as_strongly_as_a_real_one():
    options = {"specimen": "oxide", "depth": 10, "kv": 300, "semiangle": 21, "hold": "C10=-3nm,C12=0", "source": 0.5}
    frames = expected(**options, step=STEP_A, tile=STEPS, scan=(STEPS, STEPS + 1), detector=24)
    disk = frames[:, :, frames.mean(axis=(0, 1)) > 0.6 * frames.mean(axis=(0, 1)).max()]
    assert 0.4 < np.sqrt(disk.var(axis=(0, 1)).mean()) / disk.mean() < 0.55
