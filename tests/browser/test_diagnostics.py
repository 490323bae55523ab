"""The views that show why: the centre of mass, transforms, the dark field and G over the detector."""

import json

import numpy as np
import pytest
import tifffile
from hands import button, enter, number, panel, spot, values
from playwright.sync_api import expect


@pytest.fixture(scope="module")
def folder(command, scan, tmp_path_factory):
    path = tmp_path_factory.mktemp("result")
    command("reconstruct", *scan, "--method", "obf", "-o", path)
    return path


def correlation(a, b):
    return np.corrcoef(a.ravel(), b.ravel())[0, 1]


def deflection_mrad(counts, optics, radius_px):
    """As row + i column, in scan axes."""
    row, column = np.indices(counts.shape[2:]) - np.reshape(optics["center_px"], (2, 1, 1))
    pixel = column + 1j * row if optics["flip"] else row + 1j * column
    inside = np.abs(pixel) <= radius_px
    center = counts[..., inside] @ pixel[inside] / counts[..., inside].sum(-1)
    return center * optics["detector_step_mrad"] * np.exp(1j * np.radians(optics["rotation_deg"]))


def colours(canvas):
    read = "c => [c.height, c.width, [...c.getContext('2d').getImageData(0, 0, c.width, c.height).data]]"
    rows, columns, data = canvas.evaluate(read)
    return np.reshape(data, (rows, columns, 4))


def test_explore_shows_the_centre_of_mass_and_what_follows_from_it(page, serve, scan, folder, command, tmp_path):
    page.goto(serve(*scan))
    image = panel(page, "Virtual image")
    page.get_by_label("Signal").select_option("Centre of mass")
    expect(image.locator(".note")).to_contain_text("detector's axes")
    page.locator("input[type=file]").set_input_files(folder / "calibration.json")
    expect(image.locator(".note")).to_contain_text("in scan axes and mrad,")
    button(page, "Dismiss").click()
    expect(page.get_by_label("Colour wheel")).to_be_visible()
    size, down, right = values(image)
    icom = tifffile.imread(folder / "icom.tif")
    np.testing.assert_allclose(size, np.hypot(down, right), rtol=1e-5)
    command("convert", *scan, tmp_path / "counts.npy")
    radius_px = number(panel(page, "Diffraction pattern"), "Radius")
    wanted = deflection_mrad(
        np.load(tmp_path / "counts.npy"), json.loads((folder / "calibration.json").read_text()), radius_px
    )
    assert np.std(down + 1j * right - wanted) < 0.1 * wanted.std()  # the view also takes out a plane
    red, green, blue, _ = colours(image.locator(".stage > canvas")).reshape(-1, 4)[np.argmax(right - 3 * abs(down))]
    assert red > 2 * max(green, blue)

    page.get_by_label("Signal").select_option("Divergence")
    expect(image.locator(".note")).to_contain_text("mrad/Å")
    divergence = np.gradient(down, 0.4, axis=0) + np.gradient(right, 0.4, axis=1)
    np.testing.assert_allclose(values(image), divergence, atol=1e-4 * divergence.std())

    page.get_by_label("Signal").select_option("iCoM")
    expect(image.locator(".note")).to_contain_text("and rad,")
    shown = values(image)
    assert correlation(shown, icom) > 0.95
    assert shown.std() == pytest.approx(icom.std(), rel=0.1)

    button(image, "FFT").click()
    window = np.outer(*(np.hanning(side) for side in shown.shape))
    spectrum = np.abs(np.fft.fftshift(np.fft.fft2((shown - shown.mean()) * window)))
    assert correlation(values(panel(page, "Transform of the image")), spectrum) > 0.99
    assert page.locator(".app").evaluate("app => [app.scrollWidth, app.scrollHeight]") == [1366, 768]


def test_focus_shows_another_method_the_dark_field_and_a_spot(page, serve, scan, folder):
    page.goto(serve(*scan, "--calibration", folder / "calibration.json"))
    button(page, "Focus").click()
    phase, fft, maps = (panel(page, title) for title in ("Phase", "FFT", "Spot"))
    page.get_by_text("Method and upsampling").click()
    page.get_by_label("Method", exact=True).select_option("obf")
    expect(phase.locator(".note")).to_have_text("Exact")
    assert correlation(values(phase), tifffile.imread(folder / "phase.tif")) > 0.999

    button(phase, "Dark field").click()
    dark = panel(page, "Dark field")
    np.testing.assert_allclose(values(dark), tifffile.imread(folder / "dark_field.tif"))
    phase.get_by_role("application").press("+")
    expect(dark.locator(".unzoom")).to_contain_text("1.5×")

    amplitudes = values(fft)
    row, column = np.unravel_index(amplitudes.argmax(), amplitudes.shape)
    page.mouse.click(*spot(fft, row + 1, column - 1))
    step_A = json.loads((folder / "calibration.json").read_text())["scan_step_A"][0]
    per_A = (np.array([row, column]) - np.array(amplitudes.shape) // 2) / np.array([64, 80]) / step_A
    note = maps.locator(".note")
    expect(note).to_contain_text(f"at {1 / np.hypot(*per_A):.3g} Å")

    def mean_grey(name):
        return colours(maps.get_by_label(name))[..., 0].mean()

    assert mean_grey("Difference amplitude") < 0.4 * mean_grey("Measured amplitude")
    good = note.inner_text()
    enter(page, "C10 (−defocus) in nm", 6)
    expect(note).not_to_have_text(good)
    assert mean_grey("Difference amplitude") > 0.8 * mean_grey("Measured amplitude")
    assert page.locator(".app").evaluate("app => [app.scrollWidth, app.scrollHeight]") == [1366, 768]
    assert maps.bounding_box()["width"] == pytest.approx(dark.bounding_box()["width"])
    button(maps, "Close").click()
    expect(panel(page, "Probe")).to_be_visible()
