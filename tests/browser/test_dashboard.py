"""The dashboard of `sideband watch`, while scans are dropped into its folder."""

import shutil
import subprocess

import pytest
from conftest import PROGRAM
from playwright.sync_api import expect

SPREAD = """(canvas) => new Set(canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data).size"""


@pytest.fixture
def inbox(page, tmp_path):
    """A watched folder, whose dashboard the page shows."""
    (tmp_path / "in").mkdir()
    words = [PROGRAM, "watch", tmp_path / "in", "-o", tmp_path / "out", "--no-browser", "--settle", "0.3"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
        try:
            page.goto(process.stdout.readline().strip())
            yield tmp_path / "in"
        finally:
            process.kill()


def test_a_dropped_scan_appears_and_opens_in_the_viewer(page, inbox, scan):
    expect(page.get_by_text("No scan is done yet")).to_be_visible()
    for file in sorted(scan[0].parent.glob("*.h5"))[:-1]:
        shutil.copy(file, inbox)
    expect(page.get_by_role("list", name="Queue")).to_contain_text("demo_master.h5")
    shutil.copy(scan[0], inbox)
    expect(page.get_by_text("Trusted fit")).to_be_visible()
    expect(page.locator(".optics")).to_contain_text("200 kV, 25 mrad, 0.4 Å")
    assert all(page.locator(f".{name} canvas").evaluate(SPREAD) > 100 for name in ("phase", "fft"))
    expect(page.locator(".trend circle")).to_have_count(3)
    expect(page.locator(".queue li")).to_have_count(0)
    with page.expect_popup() as opened:
        page.get_by_role("group", name="Gallery").get_by_role("button").click()
    expect(opened.value).to_have_title("demo – sideband")


def test_a_failed_scan_is_done_once_the_settings_are_given(page, inbox, scan, command, tmp_path):
    command("convert", scan[0], tmp_path / "bare.npy")
    (tmp_path / "bare.npy").rename(inbox / "<i>bare.npy")
    expect(page.locator(".queue .failed")).to_contain_text("<i>bare")
    expect(page.locator(".queue .failed")).to_contain_text("--kv")
    for label, text in (("Voltage", "200"), ("Semiangle", "wide"), ("Step, if", "0,4")):
        page.get_by_label(label).fill(text)
    page.get_by_role("button", name="Apply").click()
    expect(page.get_by_role("status")).to_contain_text("--semiangle wide")
    page.get_by_label("Semiangle").fill("25")
    page.keyboard.press("Enter")
    expect(page.locator(".optics")).to_contain_text("200 kV, 25 mrad, 0.4 Å")
    expect(page.locator(".phase h2")).to_have_text("<i>bare")
