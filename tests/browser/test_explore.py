"""The Explore view, against `sideband image` and NumPy."""

import base64
import io
import re

import numpy as np
import pytest
from hands import button, download, drag, enter, field, middle, number, panel, spot, values
from PIL import Image
from playwright.sync_api import expect


@pytest.fixture(scope="module")
def counts(command, scan, tmp_path_factory):
    path = tmp_path_factory.mktemp("counts") / "counts.npy"
    command("convert", scan[0], path, "--scan", scan[2], "--bad-pixels", "median")
    return np.load(path)


def explore(page, url):
    page.goto(url)
    expect(page.get_by_text("mean of")).to_be_visible()
    return panel(page, "Diffraction pattern"), panel(page, "Virtual image")


def expect_value(picture, row, column, value):
    picture.page.mouse.move(*spot(picture, row, column))
    expect(picture.locator(".readout")).to_have_text(re.compile(rf"^{row}, {column}\b.*: {value}$"))


def test_detectors_give_the_commands_numbers(page, serve, command, scan, counts, tmp_path):
    pattern, image = explore(page, serve(*scan))
    for name, option in (("Dark field", "--adf"), ("Bright field", "--bf")):
        command("image", *scan[:3], option, "-o", tmp_path / f"{name}.npy")
        expected = np.load(tmp_path / f"{name}.npy")
        button(page, name).click()
        expect_value(image, 20, 71, expected[20, 71])
        np.testing.assert_array_equal(values(image), expected)

    before = number(pattern, "Row"), number(pattern, "Column")
    drag(page, spot(pattern, 24, 24), spot(pattern, 27, 20))
    center = number(pattern, "Row"), number(pattern, "Column")
    assert np.subtract(center, before) == pytest.approx([3, -4], abs=0.2)
    drag(page, middle(pattern.locator(".knob.radius")), spot(pattern, center[0], center[1] + 8.5))
    assert number(pattern, "Radius") == pytest.approx(8.5, abs=0.2)
    enter(pattern, "Radius", "8,51")
    rows, columns = np.indices(counts.shape[2:])
    distance = np.hypot(rows - center[0], columns - center[1])
    expect_value(image, 5, 6, counts[5, 6][distance <= 8.51].sum())
    button(pattern, "Annulus").click()
    enter(pattern, "Inner", 3.33)
    expect_value(image, 5, 6, counts[5, 6][(distance <= 8.51) & (distance > 3.33)].sum())
    button(pattern, "Point").click()
    page.mouse.click(*spot(pattern, 30, 18))
    expect_value(image, 63, 0, counts[63, 0, 30, 18])
    button(pattern, "Rectangle").click()
    drag(page, middle(pattern.locator(".knob.corner")), spot(pattern, 32.5, 22.5))
    expect_value(image, 9, 9, counts[9, 9, 28:33, 14:23].sum())


def test_positions_follow_the_mouse_and_the_keys(page, serve, scan, counts):
    pattern, image = explore(page, serve(*scan))
    np.testing.assert_allclose(values(pattern), counts.mean(axis=(0, 1)), rtol=1e-6)
    drag(page, spot(image, 10, 10), spot(image, 30, 50))
    for key in ("ArrowDown", "ArrowDown", "ArrowLeft", "Shift+ArrowRight"):
        page.keyboard.press(key)
    assert (number(image, "Row"), number(image, "Column")) == (32, 59)
    expect_value(pattern, 24, 20, counts[32, 59, 24, 20])
    button(image, "Box").click()
    enter(image, "Height", 4)
    enter(image, "Width", 6)
    expect(pattern).to_contain_text("mean of 35 positions")
    np.testing.assert_allclose(values(pattern), counts[30:35, 56:63].mean(axis=(0, 1)), rtol=1e-6)
    button(image, "Circle").click()
    enter(image, "Radius", 2)
    expect(pattern).to_contain_text("mean of 13 positions")


def test_scale_bars_zoom_and_profile(page, serve, scan):
    pattern, image = explore(page, serve(*scan))

    def bar_in_pixels(picture):
        pixel = spot(picture, 0, 1)[0] - spot(picture, 0, 0)[0]
        return picture.locator(".scale-bar").bounding_box()["width"] / pixel

    expect(image.locator(".scale-bar")).to_have_text("0.5 nm")
    assert bar_in_pixels(image) == pytest.approx(5 / 0.4, rel=0.01)
    expect(pattern.locator(".scale-bar")).to_have_text("20 mrad")
    assert bar_in_pixels(pattern) == pytest.approx(20 / 25 * 0.276 * 48, rel=0.02)
    fixed = spot(image, 20, 30)
    page.mouse.move(*fixed)
    page.mouse.wheel(0, -600)
    expect(image.locator(".scale-bar")).to_have_text("0.2 nm")
    assert spot(image, 20, 30) == pytest.approx(fixed, abs=3)
    page.keyboard.down("Shift")
    drag(page, fixed, (fixed[0] + 60, fixed[1] + 40))
    page.keyboard.up("Shift")
    assert spot(image, 20, 30) == pytest.approx((fixed[0] + 60, fixed[1] + 40), abs=3)
    page.keyboard.press("0")
    expect(image.locator(".scale-bar")).to_have_text("0.5 nm")

    button(image, "Line profile").click()
    drag(page, middle(image.locator(".knob.to")), spot(image, 31.5, 36.5))
    length = float(image.locator(".profile span").last.inner_text().split()[0])
    assert length == pytest.approx(25 * 0.4, abs=0.1)
    expect(image.locator("polyline")).to_have_attribute("points", re.compile(r"^(\S+ ){25}\S+$"))


def test_one_hot_pixel_does_not_blank_the_view(page, serve, counts, tmp_path):
    hot = counts[:48, :48].astype(np.uint32)
    hot[7, 9, 24, 24] = 2_000_000_000
    np.save(tmp_path / "hot.npy", hot)
    _, image = explore(page, serve(tmp_path / "hot.npy", "--bad-pixels", "none"))

    def shown():
        script = "canvas => canvas.toDataURL().split(',')[1]"
        png = base64.b64decode(image.locator(".stage > canvas").evaluate(script))
        return np.asarray(Image.open(io.BytesIO(png)).convert("RGB"))

    first = shown()
    assert first.std() > 30
    button(image, "Log").click()
    assert shown().mean() > first.mean() + 10
    image.get_by_label("Colour map").select_option("Viridis")
    assert np.ptp(shown().mean(axis=(0, 1))) > 30
    saved = np.asarray(Image.open(download(image, "PNG")).convert("RGB"))
    np.testing.assert_array_equal(saved[:640:16, ::16], shown()[:40])
    assert (saved[745, 30:90] == 255).all(), "the scale bar"
    button(image, "Log").click()
    image.get_by_label("Colour map").select_option("Grey")
    image.get_by_label("Upper percentile").press("Shift+ArrowRight")
    expect(image.locator(".limits")).to_have_text("0.5–100%")
    assert np.median(shown()) == 0
    x, y = middle(image.locator(".histogram"))
    drag(page, (x + 90, y), (x + 10, y))
    assert 0.1 < (shown() == 255).mean() < 0.9


def test_a_reload_and_a_dropped_connection_lose_nothing(page, serve, scan, counts):
    page.add_init_script("""
        const Real = WebSocket;
        window.WebSocket = class extends Real {
            constructor(url) { super(window.cut ? url.replace("token=", "token=x") : url); window.socket = this; }
        };""")
    pattern, image = explore(page, serve(*scan))
    button(pattern, "Point").click()
    enter(pattern, "Row", 20)
    image.get_by_label("Colour map").select_option("Inferno")
    page.evaluate("window.cut = true; socket.close()")
    expect(page.get_by_role("alert")).to_contain_text("connection to sideband is lost")
    enter(pattern, "Column", 27)
    page.evaluate("window.cut = false")
    expect(page.get_by_role("alert")).to_be_empty()
    expect_value(image, 3, 4, counts[3, 4, 20, 27])
    page.reload()
    expect(field(pattern, "Column")).to_have_value("27")
    expect(image.get_by_label("Colour map")).to_have_value("Inferno")
    other = page.context.new_page()
    enter(explore(other, page.url)[0], "Row", 22)
    expect(field(pattern, "Row")).to_have_value("22")


def test_names_and_typing_stay_text(page, serve, counts, tmp_path):
    name = "<img src=x onerror=document.title='ran'> & \"co\".npy"
    np.save(tmp_path / name, counts[:8, :8])
    pattern, _ = explore(page, serve(tmp_path / name))
    expect(page.get_by_role("heading", level=1)).to_have_text(name)
    for typed in ("<img src=x>", "1,250", ""):
        enter(pattern, "Radius", typed)
        expect(page.get_by_role("alert")).to_contain_text(f"“{typed}” is not a plain number")
    expect(page.locator("img")).to_have_count(0)
    assert page.title() == f"{name} – sideband"


def test_the_modules_load_from_their_text_into_any_element(page, serve, scan):
    """As a notebook does it: no server for the modules, a transport of its own, and a page with styles of its own."""
    sources = {}
    page.on("response", lambda got: got.url.endswith(".js") and sources.update({got.url.split("/")[-1]: got}))
    url = serve(*scan)
    explore(page, url)
    sources = {name: response.text() for name, response in sources.items()}
    loader = page.request.get(url.replace("/?", "/web/loader.js?")).text()
    page.goto(url.replace("/?", "/blank?"))
    cell = page.context.browser.new_context(bypass_csp=True).new_page()
    cell.goto(page.url)
    cell.set_content("<style>button { display: none }</style><div id=cell style='width: 900px; height: 600px'></div>")
    new_globals = cell.evaluate(
        """async ([loader, sources]) => {
            const before = Object.keys(window);
            const { loadModules } = await import(URL.createObjectURL(new Blob([loader], { type: "text/javascript" })));
            const { mount } = await loadModules(sources, "viewer.js");
            const { socketTransport } = await loadModules(sources, "socket.js");
            mount(document.getElementById("cell"), socketTransport(`ws://${location.host}/socket${location.search}`));
            return Object.keys(window).filter((key) => !before.includes(key));
        }""",
        [loader, sources],
    )
    assert new_globals == []
    button(cell, "Dark field").click()
    expect(field(cell, "Inner")).to_be_visible()
    assert cell.locator(".app").bounding_box()["height"] == 600
    cell.context.close()
