"""Scans from abTEM, which shares nothing with sideband, with the flaws of a real microscope. Lengths are in angstroms.

A crystal's patterns repeat with its lattice, and hold no frequency above twice the aperture. So abTEM need only visit
a few places in one period, and their Fourier series gives the pattern wherever an unsteady probe lands.
"""

import abtem
import numpy as np

abtem.config.set({"diagnostics.progress_bar": False, "dask.lazy": False, "fft": "numpy"})


def intensities(waves, semiangle_mrad):
    return waves.diffraction_patterns(max_angle=1.5 * semiangle_mrad).array


def vacuum_pattern(kv, semiangle_mrad):
    probe = abtem.Probe(energy=1e3 * kv, semiangle_cutoff=semiangle_mrad, extent=18, gpts=96)
    return intensities(probe.build(lazy=False), semiangle_mrad)


class Crystal:
    """`atoms` fill a square cell, so that pixels are square, with `repeats` periods. C10 refers to their middle."""

    def __init__(self, atoms, repeats, kv, semiangle_mrad, c10, focal_spread=0):
        potential = abtem.Potential(atoms, gpts=144, slice_thickness=2).build(lazy=False)
        self.period = atoms.cell.lengths()[:2] / repeats
        highest = 2e-3 * semiangle_mrad / abtem.core.energy.energy2wavelength(1e3 * kv)
        sides = tuple(2 * int(length * highest) + 1 for length in self.period)
        scan = abtem.GridScan(start=(0, 0), end=tuple(self.period), gpts=sides, endpoint=False)
        offsets, weights = np.polynomial.hermite_e.hermegauss(5 if focal_spread else 1)
        stack = []
        for offset in offsets:
            defocus = atoms.cell[2, 2] / 2 - c10 + offset * focal_spread  # abTEM's is -C10, at the entrance face
            probe = abtem.Probe(energy=1e3 * kv, semiangle_cutoff=semiangle_mrad, defocus=defocus)
            stack.append(intensities(probe.multislice(potential, scan=scan, lazy=False), semiangle_mrad))
        self.spectra = np.fft.fft2(np.average(stack, axis=0, weights=weights), axes=(0, 1), norm="forward")
        phase = potential.array.sum(axis=0) * abtem.core.energy.energy2sigma(1e3 * kv)
        self.phase_spectrum = np.fft.fft2(phase, norm="forward")[np.ix_(*map(np.multiply, self.orders(), repeats))]

    def orders(self):
        return [np.fft.fftfreq(side, 1 / side).round().astype(int) for side in self.spectra.shape[:2]]

    def series(self, spectra, places, blur):
        """At places of shape (rows, columns, 2), blurred by a Gaussian of this standard deviation."""
        q = np.stack(np.meshgrid(*self.orders(), indexing="ij"), axis=-1) / self.period
        terms = np.exp(2j * np.pi * np.tensordot(places, q, (2, 2)) - 2 * (np.pi * blur) ** 2 * (q**2).sum(axis=2))
        return np.tensordot(terms.astype(np.complex64), spectra.astype(np.complex64)).real

    def patterns(self, places, source_sigma):
        return np.maximum(self.series(self.spectra, places, source_sigma), 0)

    def phase(self, places, blur):
        return self.series(self.phase_spectrum, places, blur)


def raster(shape, step, rotation_deg, rng=None):
    """Places in the crystal's axes, which are the detector's. With `rng`, they jitter, lag and drift."""
    places = np.moveaxis(np.indices(shape), 0, 2) * step
    if rng:
        places += rng.normal(0, 0.03, (*shape, 2)) + rng.normal(0, 0.05, (shape[0], 1, 2))
        places += np.linspace(-0.5, 0.5, np.prod(shape)).reshape(*shape, 1) * (0.25, -0.15)
        places[..., 1] += 0.3 * np.exp(-np.arange(shape[1]) / 3)
    turned = (places @ (1, 1j)) * np.exp(-1j * np.radians(rotation_deg))
    return np.stack([turned.real, turned.imag], axis=2)


def count(patterns, electrons, rng, sharing=0):
    """With shot noise. `sharing` is the chance that each of four neighbours counts an electron too."""
    hits = rng.poisson(electrons * patterns / patterns.sum(axis=(2, 3)).mean())
    counts = np.pad(hits, [(0, 0), (0, 0), (1, 1), (1, 1)])
    for down, across in ((0, 1), (2, 1), (1, 0), (1, 2)):
        counts[..., down : down + hits.shape[2], across : across + hits.shape[3]] += rng.binomial(hits, sharing)
    return counts[..., 1:-1, 1:-1].astype(np.uint16)
