"""The phase is shown smoothed, and its values stay as they are."""

import base64
import io

import numpy as np
import pytest
from hands import button, panel, values
from PIL import Image
from playwright.sync_api import expect
from scipy import fft, ndimage


def shown(picture):
    png = picture.locator(".stage > canvas").evaluate("canvas => canvas.toDataURL().split(',')[1]")
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(png))).convert("L"), float)


def likeness(greys, image):
    unclipped = (greys > 0) & (greys < 255)
    return np.corrcoef(greys[unclipped], image[unclipped])[0, 1]


def test_the_phase_is_interpolated_and_may_be_blurred(page, serve, scan):
    page.goto(serve(*scan))
    button(page, "Focus").click()
    button(page, "Fit").click()
    expect(page.get_by_text("The fit is trusted")).to_be_visible()
    phase = panel(page, "Phase")
    expect(phase.locator(".note")).to_have_text("Exact")
    expect(phase.locator(".scale-bar")).to_have_text("0.5 nm")
    data, greys, box = values(phase), shown(phase), phase.locator(".stage > canvas").bounding_box()
    assert greys.shape == (4 * data.shape[0], 4 * data.shape[1])
    enlarged = fft.idctn(fft.dctn(data), s=greys.shape)
    assert likeness(greys, enlarged) > 0.999

    button(phase, "Line profile").click()
    length = phase.locator(".profile span").last
    expect(length).to_contain_text("Å long")
    assert float(length.inner_text().split()[0]) == pytest.approx(0.7 * greys.shape[1] * 0.05, rel=0.01)
    button(phase, "Line profile").click()
    expect(length).to_be_hidden()

    phase.get_by_label("Smoothing").select_option("2 Å blur")
    sigma_px = 2 / 0.05 * np.sqrt(2 * np.log(2)) / (2 * np.pi)
    assert likeness(shown(phase), ndimage.gaussian_filter(enlarged, sigma_px)) > 0.998
    np.testing.assert_array_equal(values(phase), data)

    phase.get_by_label("Smoothing").select_option("Pixels")
    assert likeness(shown(phase), data) > 0.999
    assert phase.locator(".stage > canvas").bounding_box() == box
