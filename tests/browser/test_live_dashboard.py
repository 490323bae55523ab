"""The dashboard of `sideband live`, while a detector sends a scan in parts."""

import re
import sys
from pathlib import Path

import numpy as np
from conftest import PROGRAM
from playwright.sync_api import expect

sys.path.append(str(Path(__file__).parents[1] / "command"))
from watching import until

from detector import Detector, Listener, v2_series

# How many rows are drawn, and how many greys they have.
DRAWN = """(canvas) => {
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    return [data.filter((value, i) => i % 4 === 3 && value).length / canvas.width, new Set(data).size];
}"""


def shows(page, panel, rows):
    def drawn():
        seen_rows, greys = page.locator(f".{panel} canvas").evaluate(DRAWN)
        return seen_rows == rows and greys > 10

    until(drawn, 30)


def test_the_image_grows_and_the_optics_follow(page, scan, command, tmp_path):
    command("convert", scan[0], tmp_path / "a.npy")
    messages = v2_series(np.load(tmp_path / "a.npy").reshape(64 * 80, 48, 48))
    words = (*scan[1:], "--room", 0.05)
    with Detector() as detector, Listener((PROGRAM, "live", detector.address, *words), tmp_path / "out") as live:
        page.goto(live.url)
        expect(page.get_by_text("Waiting for frames")).to_be_visible()
        for first, end, rows in ((0, 3200, 38), (3200, 4200, 51)):
            detector.send(messages[first:end])
            expect(page.locator(".live-phase")).to_contain_text(f"{rows} of 64 rows")
            shows(page, "live-phase", rows)
            shows(page, "live-dark_field", rows)
            shows(page, "live-pattern", 48)
        detector.send([b"<i>malformed", *messages[4200:]])
        expect(page.get_by_text("Trusted fit")).to_be_visible()
        expect(page.locator(".live-phase")).to_be_hidden()
        shows(page, "live-dark_field", 64)
        expect(page.get_by_role("list", name="Notices")).to_contain_text("A malformed message was skipped")
        fitted = live.sees("scan_000001")["calibration"]["aberrations"]
        for name, value in (("Defocus", -fitted["C10_nm"]), ("Astigmatism", fitted["C12_nm"])):
            reading = page.get_by_role("region", name=name).locator("p").inner_text().replace("\u2212", "-")
            assert abs(float(re.fullmatch(r"(\S+) ± \S+ nm", reading)[1]) - value) <= 0.051
        expect(page.get_by_role("region", name="Specimen tilt")).to_contain_text(re.compile("mrad|not fitted"))
