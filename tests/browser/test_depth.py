"""The Depth view, against the slices that it saves."""

import numpy as np
import tifffile
from hands import button, enter, panel, values
from playwright.sync_api import expect


def test_multislice_runs_and_the_slider_picks_its_slices(page, serve, scan, tmp_path):
    page.goto(serve(*scan, "--thickness", 6, "--slices", 3, "--modes", 1, "--passes", 2))
    button(page, "Depth").click()
    button(page, "Run multislice").click()
    expect(page.get_by_text("The slices are")).to_contain_text("Pass 2", timeout=120_000)
    button(page, "Save slices").click()
    expect(page.get_by_role("alert")).to_contain_text("result-1")
    slices = tifffile.imread(tmp_path / "out/result-1/phase_slices.tif")
    np.testing.assert_allclose(values(panel(page, "Slices")), slices.sum(0), atol=1e-5)

    shown = page.locator(".slice .stage > canvas")
    before = shown.evaluate("canvas => canvas.toDataURL()")
    enter(page, "Slice in nm", 5.5)
    page.wait_for_function("([canvas, old]) => canvas.toDataURL() !== old", arg=[shown.element_handle(), before])
    np.testing.assert_array_equal(values(panel(page, "Slices")), slices[2])
