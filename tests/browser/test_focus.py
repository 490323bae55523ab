"""The Focus view, against `sideband reconstruct`."""

import json
import re

import numpy as np
import pytest
import tifffile
from hands import button, drag, enter, field, middle, number, panel, save, spot, values
from playwright.sync_api import expect

C10 = "C10 (−defocus) in nm"


@pytest.fixture(scope="module")
def reconstruct(command, scan, tmp_path_factory):
    def run(*words):
        folder = tmp_path_factory.mktemp("result")
        command("reconstruct", *scan, *words, "-o", folder)
        return folder

    return run


def record(path):
    return json.loads((path / "calibration.json" if path.is_dir() else path).read_text())


def settle(page):
    """Waits for the exact image, and returns its agreement and loss."""
    expect(page.get_by_label("Loss")).not_to_have_text("–")
    expect(panel(page, "Phase").locator(".note")).to_have_text("Exact")
    return [float(page.get_by_label(name).inner_text()) for name in ("Agreement", "Loss")]


def fit(page, url):
    page.goto(url)
    button(page, "Focus").click()
    button(page, "Fit").click()
    expect(page.get_by_text("The fit is trusted")).to_be_visible()
    return settle(page)


def expect_image(page, folder):
    """Two float32 routes to one image agree to a thousandth of its contrast."""
    expected = tifffile.imread(folder / "phase.tif")
    np.testing.assert_allclose(values(panel(page, "Phase")), expected, atol=1e-3 * expected.std())


def test_fit_shows_and_saves_what_the_command_finds(page, serve, scan, reconstruct, tmp_path):
    folder = reconstruct("--loss")
    expected = record(folder)
    scores = fit(page, serve(*scan))
    assert scores == pytest.approx([expected["fit"]["agreement"], expected["fit"]["loss"]], rel=2e-3)
    assert number(page, C10) == pytest.approx(expected["aberrations"]["C10_nm"], rel=1e-4)
    assert number(page, "C12 astigmatism in nm") == pytest.approx(expected["aberrations"]["C12_nm"], rel=1e-4)
    assert number(page, "Rotation in °") == pytest.approx(expected["rotation_deg"], rel=1e-4)
    sigma = float(page.locator(".sigma").first.inner_text().removeprefix("± "))
    assert sigma == pytest.approx(expected["fit"]["sigma"]["C10_nm"], rel=0.05)
    shown = page.get_by_label("Warnings").locator("li").all_inner_texts()
    assert shown == [warning["message"] for warning in expected["warnings"]]
    expect_image(page, folder)
    phase = tifffile.imread(folder / "phase.tif")
    window = np.outer(*(np.hanning(side) for side in phase.shape))
    spectrum = np.abs(np.fft.fftshift(np.fft.fft2((phase - phase.mean()) * window)))
    assert np.corrcoef(values(panel(page, "FFT")).ravel(), spectrum.ravel())[0, 1] > 0.99
    assert page.locator(".app").evaluate("app => [app.scrollWidth, app.scrollHeight]") == [1366, 768]

    for name in ("result-1", "result-2"):
        save(page, "Whole result", name)
        saved = tmp_path / "out" / name
        assert sorted(path.name for path in saved.iterdir()) == sorted(path.name for path in folder.iterdir())
        assert record(saved)["fit"]["sigma"] == expected["fit"]["sigma"]
        np.testing.assert_array_equal(tifffile.imread(saved / "phase.tif"), tifffile.imread(folder / "phase.tif"))


def test_a_drag_gives_previews_and_then_the_exact_image(page, serve, scan, reconstruct, tmp_path):
    fitted = fit(page, serve(*scan))
    start, slider = number(page, C10), page.get_by_role("slider", name="C10")
    x, y = middle(slider)
    drag(page, (x, y), (x + 40, y), release=False)
    expect(panel(page, "Phase").locator(".note")).to_contain_text("Preview")
    expect(page.get_by_label("Agreement")).to_have_text("–")
    page.mouse.up()
    assert settle(page)[0] < fitted[0]
    dragged = number(page, C10)
    expect(page.locator(".sigma").first).to_be_empty()

    for title in ("Tilt and depth", "Higher orders", "Method and upsampling"):
        page.get_by_text(title).click()
    expect(page.locator("aside").get_by_role("slider")).to_have_count(25 + 4)
    enter(page, "Depth in nm", 4)
    enter(page, "Column tilt in mrad", "−2,5")
    enter(page, "C30 spherical in µm", 3)
    page.get_by_label("Method").select_option("phase")
    page.get_by_label("Upsampling").select_option("2")
    button(page, "Mirror").click()
    scores = settle(page)
    save(page, "Calibration only", "calibration-1.json")
    saved = tmp_path / "out/calibration-1.json"
    optics = record(saved)
    assert (optics["aberrations"]["C10_nm"], optics["aberrations"]["C30_nm"]) == (dragged, 3000)
    assert (optics["depth_nm"], optics["tilt_mrad"][1]) == (4, -2.5)
    folder = reconstruct("--calibration", saved, "--no-fit", "--method", "phase", "--upsample", 2, "--loss")
    assert scores == pytest.approx([record(folder)["fit"][key] for key in ("agreement", "loss")], rel=2e-3)
    expect_image(page, folder)

    button(page, "Reset").click()
    assert number(page, C10) == start
    page.locator("input[type=file]").set_input_files(saved)
    expect(page.get_by_role("alert")).to_have_text("The calibration is loaded.")
    assert settle(page) == scores
    (tmp_path / "bad.json").write_text('{"rotation_deg": "ten"}')
    page.locator("input[type=file]").set_input_files(tmp_path / "bad.json")
    expect(page.get_by_role("alert")).to_contain_text("rotation_deg must be a number")


def test_undo_pins_and_the_other_branch_by_keyboard(page, serve, scan):
    fitted = fit(page, serve(*scan))
    start, phase = number(page, C10), panel(page, "Phase")
    button(page, "Pin").press("Enter")
    page.get_by_role("slider", name="C10").press("PageUp")
    moved = settle(page)
    assert number(page, C10) > start
    page.keyboard.press("Control+z")
    assert (settle(page), number(page, C10)) == (fitted, start)
    page.reload()
    button(page, "Redo").press("Enter")
    assert settle(page) == moved
    pin = page.get_by_role("button", name=re.compile("^Pin A"))
    pin.focus()
    expect(phase.locator(".note")).to_have_text("Pin A")
    pin.press("Enter")
    assert settle(page) == fitted
    image = values(phase)
    button(page, "Other branch").press("Enter")
    expect(field(page, C10)).to_have_value(f"{-start:g}")
    assert settle(page)[0] == pytest.approx(fitted[0], rel=1e-3)
    assert np.corrcoef(values(phase).ravel(), image.ravel())[0, 1] < -0.99


def test_boxes_are_fitted_and_cropped_to(page, serve, scan, reconstruct, tmp_path):
    whole = fit(page, serve(*scan, "--upsample", 1))
    phase = panel(page, "Phase")
    before = values(phase)
    save(page, "Calibration only", "calibration-1.json")
    page.get_by_text("Regions").click()
    phase.get_by_label("Smoothing").select_option("Pixels")
    drag(page, spot(phase, 7.5, 11.5), spot(phase, 55.5, 63.5))
    expect(field(page, "Rows and columns of box 1")).to_have_value("8:56,12:64")
    button(page, "Add box").click()
    enter(page, "Rows and columns of box 2", "0:2, 0:2")
    button(page, "Fit boxes").click()
    start = tmp_path / "out/calibration-1.json"
    folder = reconstruct("--region", "8:56,12:64", "--upsample", 1, "--calibration", start)
    expected = record(folder)["aberrations"]["C10_nm"]
    first, second = page.locator(".box-entry").all()
    assert float(first.locator("dd").first.inner_text().split()[0]) == pytest.approx(expected, rel=1e-3)
    expect(second.locator(".warnings li")).not_to_have_count(0)

    button(first, "Crop and refit").click()
    expect(field(page, C10)).to_have_value(f"{expected:.5g}")
    assert settle(page)[0] == pytest.approx(record(folder)["fit"]["agreement"], rel=2e-3)
    expect_image(page, folder)
    button(page, "Undo").click()
    page.get_by_role("button", name="show the full field").click()
    assert settle(page) == whole
    np.testing.assert_array_equal(values(phase), before)


def test_unknown_optics_are_asked_for(page, serve, command, scan, reconstruct, tmp_path):
    command("convert", scan[0], tmp_path / "bare.npy", "--scan", scan[2], "--bad-pixels", "median")
    page.goto(serve(tmp_path / "bare.npy"))
    expect(panel(page, "Virtual image").locator(".scale-bar")).to_contain_text("px")
    button(page, "Focus").click()
    question = page.locator(".question")
    enter(question, "Voltage in kV", 200_000)
    expect(page.get_by_role("alert")).to_contain_text("voltage_kV is 200000")
    expect(field(question, "Voltage in kV")).to_have_value("")
    for name, value in (("Voltage in kV", 200), ("Semiangle in mrad", 25), ("Scan step in Å", 0.4)):
        enter(question, name, value)
    button(page, "Fit").click()
    expect(page.get_by_text("The fit is trusted")).to_be_visible()
    assert number(page, C10) == pytest.approx(record(reconstruct())["aberrations"]["C10_nm"], rel=1e-3)


def test_a_fit_shows_its_progress_and_can_be_cancelled(page, serve, command, tmp_path):
    optics = ("--scan", "128x128", "--kv", 200, "--semiangle", 25, "--step", 0.4)
    command("simulate", tmp_path / "big_master.h5", *optics, "--tile", 32, "--specimen", "vacuum")
    page.goto(serve(tmp_path / "big_master.h5", *optics, "--threads", 1))
    button(page, "Focus").click()
    settle(page)
    # The click comes from inside the page, in the frame that shows the progress.
    page.locator(".status").evaluate("""status => new MutationObserver((_, observer) => {
        if (!status.innerText.startsWith("Fitting") || !status.querySelector("progress").offsetWidth) return;
        observer.disconnect();
        status.querySelector("button").click();
    }).observe(status, { subtree: true, childList: true, attributes: true })""")
    button(page, "Fit").click()
    expect(page.get_by_role("alert")).to_have_text("Cancelled.")
    expect(page.get_by_text("Not fitted yet")).to_be_visible()
    button(page, "Fit").click()
    expect(page.get_by_text("The fit is not trusted")).to_be_visible()
    expect(page.get_by_label("Warnings").locator("li")).not_to_have_count(0)
