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
