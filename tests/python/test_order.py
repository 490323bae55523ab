"""Arrays have their order tested as files do."""

import numpy as np
import pytest
import sideband


def test_a_serpentine_array_is_put_right_but_converted_as_it_is(counts, optics, tmp_path):
    turned = counts.copy()
    turned[1::2] = counts[1::2, ::-1]
    wanted = sideband.open(counts, **optics).reconstruct().phase
    np.testing.assert_array_equal(sideband.open(turned, serpentine=True, **optics).reconstruct().phase, wanted)
    scan = sideband.open(turned, **optics)
    for _ in range(2):
        with pytest.warns(UserWarning, match="frames_reordered"):
            result = scan.reconstruct()
        assert result.trusted
        np.testing.assert_array_equal(result.phase, wanted)
    scan.convert(tmp_path / "a.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "a.npy"), turned)


def test_a_wrongly_shaped_array_is_not_trusted(counts, optics):
    with pytest.warns(UserWarning, match="rows of 52 frames|not trusted"):
        result = sideband.open(counts.reshape(52, 40, *counts.shape[2:]), **optics).reconstruct()
    assert not result.trusted


class Counted:
    """An array that counts the frames that are read from it."""

    def __init__(self, counts):
        self.counts, self.shape, self.dtype, self.frames_read = counts, counts.shape, counts.dtype, 0

    def __getitem__(self, index):
        part = self.counts[index]
        self.frames_read += part.size // self.counts[0, 0].size
        return part


def test_a_tiled_scan_is_not_read_twice(optics, monkeypatch):
    """The centre of mass and the brightness repeat every 16 frames, and only finer detail tells the rows apart."""
    rows, columns, rng = 160, 64, np.random.default_rng(0)
    y, x = np.indices((16, 16)) - 7.5
    row, column = np.indices((rows, columns))[..., None, None]
    along, current = column % 16, 1 + 0.02 * np.sin((row * columns + column) / 50)
    tilt = 0.03 * (x * np.cos(0.2 * along) + y * np.sin(0.2 * along))
    detail = 0.2 * np.cos(0.5 * np.pi * x) * np.sin(0.5 * np.pi * y) * np.cos(0.2 * along + 0.9 * row)
    source = Counted(rng.poisson(400 * current * (np.hypot(x, y) < 6) * (1 + tilt + detail)).astype("u2"))
    monkeypatch.setattr("sideband._frames._LEAST_TILE_BYTES", 64 * 16 * 16 * 2)  # reads no further than a row
    scan = sideband.open(source, **optics)
    scan.load()
    source.frames_read = 0
    with pytest.warns(UserWarning) as warned:  # it is no real specimen
        scan.reconstruct(no_fit=True, rotation=0, flip=False, upsample=1, descan="none")
    assert not any("frames_" in str(warning.message) for warning in warned)
    assert 0 < source.frames_read < rows * columns / 4
