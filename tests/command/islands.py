"""Scans whose order only the fitted optics can show."""

import numpy as np


def with_vacuum_ends(scan):
    """Fewer counts, of a specimen that fades out at both ends of the rows, so that their starts do not show."""
    from_end = np.minimum(np.arange(scan.shape[1]), np.arange(scan.shape[1])[::-1])
    contrast = np.sin(np.pi / 2 * np.clip((from_end - 4.5) / 10, 0, 1))[:, None, None] ** 2
    mean = scan.mean(axis=(0, 1))
    return np.random.default_rng(0).poisson(0.3 * (mean + contrast * (scan - mean))).astype("u2")
