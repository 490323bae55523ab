"""sideband.open on the real py4DSTEM, HyperSpy and quantem. Install them, then: pytest tests/peers/test_datasets.py"""

import numpy as np
import pytest
import sideband
from scipy import ndimage

KV, SEMIANGLE, STEP_A = 200, 25, 0.4
WAVELENGTH_A = 0.025079


@pytest.fixture(scope="module")
def simulation():
    return sideband.simulate(scan=(40, 52), detector=(36, 44), kv=KV, semiangle=SEMIANGLE, step=STEP_A)


@pytest.fixture(scope="module")
def counts(simulation):
    return simulation.counts()


@pytest.fixture(scope="module")
def check(simulation, counts):
    expected = sideband.open(counts, kv=KV, semiangle=SEMIANGLE, step=STEP_A).reconstruct()

    def run(source, **lacking):
        scan = sideband.open(source, **lacking)
        assert scan.info["scan_step_A"] == pytest.approx([STEP_A] * 2)
        assert scan.info["detector_step_mrad"] == pytest.approx(simulation.calibration["detector_step_mrad"], rel=1e-4)
        result = scan.reconstruct()
        assert result.trusted
        np.testing.assert_allclose(result.phase, expected.phase, atol=1e-4 * np.ptp(expected.phase))

    return run


@pytest.fixture(scope="module")
def per_A(simulation):
    return simulation.calibration["detector_step_mrad"] / 1000 / WAVELENGTH_A


def assert_uncalibrated(source):
    with pytest.raises(ValueError, match="step"):
        sideband.open(source, kv=KV, semiangle=SEMIANGLE).reconstruct()


def test_py4dstem(counts, per_A, check):
    cube = pytest.importorskip("py4DSTEM").DataCube(counts)
    assert_uncalibrated(cube)
    cube.calibration.set_R_pixel_size(STEP_A / 10)
    cube.calibration.set_R_pixel_units("nm")
    cube.calibration.set_Q_pixel_size(per_A)
    cube.calibration.set_Q_pixel_units("A^-1")
    cube.calibration.set_convergence_semiangle_mrad(SEMIANGLE)
    check(cube, kv=KV)


def test_hyperspy(counts, per_A, check):
    signal = pytest.importorskip("hyperspy.api").signals.Signal2D(counts)
    assert_uncalibrated(signal)
    for axis in signal.axes_manager.navigation_axes:
        axis.scale, axis.units = STEP_A / 10, "nm"
    for axis in signal.axes_manager.signal_axes:
        axis.scale, axis.units = per_A * 10, "1/nm"
    signal.metadata.set_item("Acquisition_instrument.TEM.beam_energy", KV)
    signal.metadata.set_item("Acquisition_instrument.TEM.convergence_angle", SEMIANGLE)
    check(signal)
    check(signal.as_lazy())
    signal.axes_manager.navigation_axes[0].scale = 0.07  # HyperSpy names the column first
    assert sideband.open(signal).info["scan_step_A"] == pytest.approx([STEP_A, 0.7])
    with pytest.raises(ValueError, match="signal axes"):
        sideband.open(signal.transpose(signal_axes=1))


def test_quantem(counts, per_A, check):
    kind = pytest.importorskip("quantem.core.datastructures").Dataset4dstem
    assert_uncalibrated(kind.from_array(counts))
    axes = {"sampling": (STEP_A, STEP_A, per_A, per_A), "units": ["A", "A", "A^-1", "A^-1"]}
    check(kind.from_array(counts, **axes), kv=KV, semiangle=SEMIANGLE)
    tensor = pytest.importorskip("torch").from_numpy(counts.astype(np.float32))
    check(kind.from_tensor(tensor, **axes), kv=KV, semiangle=SEMIANGLE)


def test_atomap_finds_the_atoms_in_a_results_signal():
    atomap = pytest.importorskip("atomap.api")
    microscope = {"kv": 300, "semiangle": 30, "step": (0.4, 0.3)}
    crystal = sideband.simulate(scan=(48, 72), specimen="crystal", electrons=2e5, **microscope)
    signal = sideband.open(crystal.counts(), **microscope).reconstruct(method="phase", upsample=4).to_hyperspy()
    axes = [(axis.name, axis.size, axis.scale, axis.units) for axis in signal.axes_manager.signal_axes]
    assert axes == [("x", 288, pytest.approx(0.0075), "nm"), ("y", 192, pytest.approx(0.01), "nm")]
    found = atomap.get_atom_positions(signal, separation=10, threshold_rel=0.15)[:, ::-1]
    truth = crystal.phase(upsample=4)
    atoms = np.argwhere((truth == ndimage.maximum_filter(truth, 9)) & (truth > 0.1 * truth.max()))
    apart_A = np.linalg.norm((found[:, None] - atoms) * (0.1, 0.075), axis=2)
    assert len(found) > 20
    for places, nearest_A in ((found, apart_A.min(1)), (atoms, apart_A.min(0))):
        inside = ((places > 16) & (places < np.subtract(truth.shape, 16))).all(1)
        assert nearest_A[inside].max() < 0.33, "the finest detail that this aperture passes"
