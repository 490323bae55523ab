"""Multislice through the package."""

import pickle

import numpy as np
import pytest
import sideband

BRIEF = {"method": "multislice", "thickness": 3, "slices": 2, "modes": 1, "passes": 2, "upsample": 1, "device": "cpu"}
pytestmark = pytest.mark.filterwarnings("ignore::sideband.SidebandWarning")


@pytest.fixture(scope="module")
def sliced(master):
    return sideband.open(master).reconstruct(**BRIEF)


def test_the_slices_are_a_stack_that_survives_pickling(sliced):
    slices = sliced.images["phase_slices"]
    assert slices.shape == (2, 40, 52)
    np.testing.assert_allclose(slices.sum(0), sliced.phase, atol=1e-5)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(sliced)).images["phase_slices"], slices)
    assert len(sliced.record["multislice"]["unexplained_held_out"]) == 2


def test_a_batch_on_dask_gives_the_same_slices(sliced, master, tmp_path):
    [row] = sideband.batch([master], out=tmp_path, **BRIEF)
    np.testing.assert_array_equal(sideband.load(row["folder"]).images["phase_slices"], sliced.images["phase_slices"])
