"""The package gives what the command gives, and what the simulator put in."""

import gc
import json
import pickle

import numpy as np
import pytest
import sideband
import tifffile

SHAPE = {"scan": "40x52"}


def correlation(a, b):
    return np.corrcoef(a.ravel(), b.ravel())[0, 1]


def test_the_fit_finds_the_truth(result, simulation):
    found, truth = result.calibration, simulation.calibration
    assert result.trusted
    assert found["rotation_deg"] == pytest.approx(truth["rotation_deg"], abs=0.5)
    assert found["aberrations"]["C10_nm"] == pytest.approx(truth["aberrations"]["C10_nm"], abs=0.3)
    assert correlation(result.phase, simulation.phase(result.phase.shape[0] // 40)) > 0.7


def test_keywords_are_the_commands_options(command, master, optics, tmp_path):
    typed = {"region": "4:36,0:40", "method": "complex", "upsample": 3, "hold": "C30=1um", "flip": "false"}
    command(
        "reconstruct", master, "--no-tilt", output=tmp_path / "c", **SHAPE, **optics | {"step": "0.4,0.41"}, **typed
    )
    scan = sideband.open(master, scan=(40, 52), method="complex", **optics)
    keywords = {"region": np.s_[4:36, :40], "upsample": np.int64(3), "hold": {"C30": "1um"}, "flip": np.False_}
    result = scan.reconstruct(output=tmp_path / "p", step=np.array([0.4, 0.41]), no_tilt=True, order=None, **keywords)
    assert result.calibration == json.loads((tmp_path / "c/calibration.json").read_text())
    for name in ("phase", "log_amplitude"):
        np.testing.assert_array_equal(result.images[name], tifffile.imread(tmp_path / f"c/{name}.tif"))
    assert {path.name for path in (tmp_path / "p").iterdir()} == {path.name for path in (tmp_path / "c").iterdir()}
    assert result.export("abtem") == json.loads(command("export", tmp_path / "c", "--for", "abtem"))
    assert scan.info == json.loads(command("info", master, "--json", **SHAPE))


def test_detectors_are_the_commands(command, master, tmp_path):
    scan = sideband.open(master, scan=(40, 52), semiangle=25)
    images = {
        "--bf": scan.bright_field(),
        "--adf": scan.dark_field(),
        "--annulus=10:30mrad": scan.image(scan.annulus(10, 30, unit="mrad")),
        "--disk=4": scan.image(scan.disk(4)),
    }
    for option, image in images.items():
        command("image", master, option, "--overwrite", output=tmp_path / "a.npy", semiangle=25, **SHAPE)
        np.testing.assert_array_equal(image, np.load(tmp_path / "a.npy"), strict=True)


def test_detectors_are_numpys(scan, counts, simulation, tmp_path):
    rows, columns = np.indices(counts.shape[2:])
    np.testing.assert_array_equal(scan.disk(5.5, center=(10, 30)), np.hypot(rows - 10, columns - 30) <= 5.5)
    expected = [(counts * axis).sum((2, 3)) / counts.sum((2, 3)) for axis in (rows, columns)]
    np.testing.assert_allclose(scan.center_of_mass(), expected)
    chosen = np.random.default_rng(1).integers(0, 2, (52, 40)).T
    np.save(tmp_path / "m.npy", chosen.astype(bool))
    for mask in (chosen, tmp_path / "m.npy"):
        np.testing.assert_allclose(scan.mean_pattern(mask), counts[chosen == 1].mean(0))
    np.testing.assert_allclose(scan.find_disk()[0], simulation.calibration["center_px"], atol=0.1)


@pytest.mark.filterwarnings("ignore::sideband.SidebandWarning")
def test_a_calibration_in_any_form_repeats_the_image(scan, result, tmp_path):
    result.save(tmp_path)
    for calibration in (result, result.calibration, tmp_path, tmp_path / "calibration.json"):
        np.testing.assert_allclose(
            scan.reconstruct(calibration=calibration, no_fit=True).phase, result.phase, atol=1e-6
        )


def test_a_region_is_refitted(scan, result):
    part = scan.fit(region=((0, 32), (10, 52)), calibration=result)
    assert part["aberrations"] != result.calibration["aberrations"]
    assert part["aberrations"]["C10_nm"] == pytest.approx(result.calibration["aberrations"]["C10_nm"], abs=0.3)


def test_opening_options_work_on_reconstruct(scan):
    with pytest.raises(MemoryError, match='memory="'):
        scan.reconstruct(memory="0.1M")
    assert scan.reconstruct(threads=1).record["provenance"]["options"]["threads"] == "1"


def test_sessions(scan, result):
    with scan.session(calibration=result, no_fit=True) as session:
        exact, preview = session.draw(), session.preview()
        np.testing.assert_allclose(exact.phase, result.phase, atol=1e-4 * np.ptp(result.phase))
        assert exact.agreement == pytest.approx(result.calibration["fit"]["agreement"], rel=1e-3)
        assert exact.loss is None
        assert correlation(preview.phase, exact.phase) > 0.99
        assert session.draw(C10_nm=8).agreement < exact.agreement / 2
        assert correlation(session.draw(sideband.other_branch(result)).phase, exact.phase) < -0.999
        changed = result.calibration | {"rotation_deg": 40}
        changed["aberrations"] = changed["aberrations"] | {"phi12_deg": 70}
        np.testing.assert_array_equal(session.draw(phi12_deg=70, rotation_deg=40).phase, session.draw(changed).phase)
        session.crop(np.s_[8:24, 4:36])
        assert session.draw(upsample=1, loss=True).phase.shape == (16, 32)
        assert session.plan
        with pytest.raises(TypeError, match="voltage_kV"):
            session.draw(voltage_kV=80)
        with pytest.raises(ValueError, match="C11_nm"):
            session.draw(C11_nm=1)
    with pytest.raises(ValueError, match="closed"):
        session.draw()


@pytest.mark.filterwarnings("ignore::sideband.SidebandWarning")
def test_sessions_follow_the_detectors_shape_and_holes(counts, optics):
    binned = counts[..., ::2] + counts[..., 1::2]
    binned[:, :, 15:20, 9:12] = 0
    with sideband.open(binned, **optics) as scan:
        result = scan.reconstruct()
        assert result.calibration["ellipticity"] == pytest.approx(2 / 3, abs=0.01)
        for no_fit in True, False:
            with scan.session(calibration=result, no_fit=no_fit) as session:
                np.testing.assert_allclose(session.draw().phase, result.phase, atol=1e-4 * np.ptp(result.phase))
                assert correlation(session.preview().phase, result.phase) > 0.99


def test_results_are_saved_loaded_and_pickled(result, tmp_path):
    result.save(tmp_path)
    with pytest.raises(sideband.Error, match="overwrite"):
        result.save(tmp_path)
    for again in (sideband.load(tmp_path), pickle.loads(pickle.dumps(result))):
        assert again.record == result.record
        assert again.pixel_A == result.pixel_A
        np.testing.assert_equal(again.images, result.images)


def test_arrays_outlive_everything(counts, optics, result):
    scan = sideband.open(counts.copy(), **optics)
    session = scan.session(calibration=result, no_fit=True)
    arrays = [scan.reconstruct().phase, scan.pattern(1, 2), session.draw().phase]
    del scan
    gc.collect()
    expected = [result.phase, counts[1, 2], session.draw().phase.copy()]
    session.draw(C10_nm=30)
    del session
    gc.collect()
    np.testing.assert_equal(arrays, expected)


def test_closing_a_scan_ends_its_sessions(scan):
    session = scan.session()
    scan.close()
    for call in (scan.load, session.draw, scan.session, scan.reconstruct):
        with pytest.raises(ValueError, match="closed"):
            call()


def test_warnings_come_from_the_callers_line(optics):
    scan = sideband.open(sideband.simulate(scan=32, specimen="vacuum", **optics).counts(), **optics)
    with pytest.warns(sideband.SidebandWarning) as caught:
        result = scan.reconstruct(rotation=0, flip=False, no_fit=True)
    assert not result.trusted
    assert {warning.filename for warning in caught} == {__file__}
    assert result.warnings[0]["message"].replace("--", "") in str(caught[0].message)
    assert f">{result.warnings[0]['code']}</th>" in result._repr_html_()


def test_a_result_shows_a_picture_and_a_table(result):
    page = result._repr_html_()
    assert "data:image/png;base64,iVBOR" in page
    assert ">voltage</th>" in page
    assert ">200 kV</td>" in page


def test_files_and_figures(scan, counts, result, tmp_path):
    scan.convert(tmp_path / "a.npy", crop=np.s_[2:34, 4:44], bin=2)
    np.testing.assert_array_equal(
        np.load(tmp_path / "a.npy"), counts[..., 2:34, 4:44].reshape(40, 52, 16, 2, 20, 2).sum((3, 5))
    )
    sideband.save_image(tmp_path / "a.tif", result.phase.T, result.pixel_A)
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "a.tif"), result.phase.T)
    waves = np.cos(np.arange(64) * np.pi / 4) * np.ones((64, 1))
    assert np.unravel_index(sideband.spectrum(waves).argmax(), (64, 64)) in ((32, 24), (32, 40))
    sharp = {"voltage_kV": 200, "semiangle_mrad": 25}
    assert sideband.probe(sharp, 64)[0][32, 32] == pytest.approx(1)
    assert np.nanmax(np.abs(sideband.phase_plate(sharp, 64))) == 0
    assert not sideband.device("cpu").is_gpu


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda scan: scan.reconstruct(kV=300), TypeError, "did you mean kv"),
        (lambda scan: scan.reconstruct(bin=2), TypeError, "no option bin"),
        (lambda scan: scan.reconstruct(kv=300e3), ValueError, "1 to 3000"),
        (lambda scan: scan.reconstruct(region=np.s_[0:9:2, 0:9]), ValueError, "steps"),
        (lambda scan: scan.reconstruct(calibration={"aberrations": {"C1": 2}}), ValueError, "C1"),
        (lambda scan: scan.pattern(2**32, 0), ValueError, "outside"),
        (lambda scan: scan.image(np.ones((44, 36))), ValueError, r"\(36, 44\)"),
        (lambda scan: scan.image(np.full((36, 44), 0.5)), ValueError, "booleans"),
        (lambda scan: scan.mean_pattern(np.zeros((40, 52))), ValueError, "no position"),
        (lambda scan: scan.annulus(9, 3), ValueError, "radii"),
    ],
)
def test_mistakes_are_named(scan, call, error, words):
    with pytest.raises(error, match=words):
        call(scan)


@pytest.mark.parametrize("drift", [(0, 0, 0, 0), (3, 0, 1, 2)])
def test_fields_are_the_results(drift):
    simulation = sideband.simulate(scan=(24, 31), detector=(40, 45), background=0.3, drift=drift, stuck=2)
    with sideband.open(simulation.counts(), calibration=simulation.calibration, device="cpu") as scan:
        bright, dark = scan.bright_field(), scan.dark_field()
        with pytest.warns(sideband.SidebandWarning):
            images = scan.reconstruct(no_fit=True).images
    np.testing.assert_array_equal(bright, images["bright_field"])
    np.testing.assert_array_equal(dark, images["dark_field"])
