"""Judging a fit against the truth."""

import re

import numpy as np


def wavelength_angstrom(kv):
    return 12.264259 / np.sqrt(kv * 1e3 * (1 + 0.9784756e-3 * kv))


def lens_phase(calibration, angle):
    terms, phase = calibration["aberrations"], np.zeros(angle.shape)
    for key, size_nm in terms.items():
        if match := re.fullmatch(r"C(\d)(\d)_nm", key):
            n, m = map(int, match.groups())
            azimuth = np.angle(angle) - np.radians(terms.get(f"phi{n}{m}_deg", 0))
            phase += 10 * size_nm * np.abs(angle) ** (n + 1) * np.cos(m * azimuth) / (n + 1)
    return 2 * np.pi * phase / wavelength_angstrom(calibration["voltage_kV"])


def probe_error(a, b):
    """The rms difference of two probes' phases in radians, less what only shifts the image."""
    grid = np.add.outer(np.linspace(-1, 1, 31), 1j * np.linspace(-1, 1, 31))
    points = grid[np.abs(grid) <= 1]
    angle = points * a["semiangle_mrad"] / 1000
    difference = lens_phase(a, angle) - lens_phase(b, angle)
    for ramp in (points.real, points.imag):
        difference -= ramp * (ramp @ difference) / (ramp @ ramp)
    return difference.std()


def is_right(fit, truth, most_rad=0.3):
    turn_deg = abs((fit["rotation_deg"] - truth["rotation_deg"] + 180) % 360 - 180)
    return fit["flip"] == truth["flip"] and turn_deg < 1.5 and probe_error(fit, truth) < most_rad
