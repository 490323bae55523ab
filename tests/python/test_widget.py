"""The kernel's half of the widget, with a stand-in for the page. tests/notebook has the real one."""

import json
import queue

import numpy as np
import pytest
from sideband import _widget

RING = {"kind": "annulus", "center": [17, 22], "radius": 9, "inner_radius": 4, "half_size": [1, 1]}


class Page:
    def __init__(self, viewer):
        self.viewer, self.news, self.state = viewer, queue.Queue(), {}
        viewer.send = lambda content, buffers=(): self.news.put((content, buffers))
        self.tell("join")

    def tell(self, event, page="a", **message):
        self.viewer._handle_custom_msg({"page": page, "event": event}, [memoryview(json.dumps(message).encode())])

    def wait(self, name):
        while not self.state.get(name):
            for buffer in self.news.get(timeout=60)[1]:
                self.state |= _widget._values(buffer)
                self.tell("message", drawn=1)
        return self.state[name]


@pytest.mark.filterwarnings("ignore::sideband.SidebandWarning")
def test_settings_are_read_back_while_the_scan_stays_usable(scan, counts, result):
    viewer = scan.show(calibration=result)
    page = Page(viewer)
    page.wait("image")
    assert viewer.scan_mask.all()
    focus = page.wait("focus") | {"method": "phase", "upsample": 3}
    focus["calibration"]["aberrations"]["C10_nm"] = 2.5
    page.tell("message", set={"detector": RING, "focus": focus, "tab": "focus"})
    mask = viewer.detector_mask
    np.testing.assert_array_equal(mask, scan.annulus(4, 9, center=(17, 22)))
    np.testing.assert_array_equal(scan.image(mask), counts[..., mask].sum(-1))
    assert viewer.calibration["aberrations"]["C10_nm"] == 2.5
    by_hand = viewer.reconstruct()
    assert by_hand.phase.shape == (120, 156)
    np.testing.assert_array_equal(scan.reconstruct(**viewer.settings, no_fit=True).phase, by_hand.phase)
    assert page.wait("phase")


def test_a_scan_has_one_viewer_which_closes_with_it(scan):
    first = scan.show()
    page = Page(first)
    for number in range(40):  # as when a tab is reloaded again and again
        page.tell("join", page=str(number))
    assert scan.show(height=500) is first
    second = scan.show(method="phase")
    assert first.closed
    assert second.settings["method"] == "phase"
    scan.close()
    with pytest.raises(ValueError, match="closed"):
        second.reconstruct()


def test_python_can_exit_with_a_viewer_at_work(python):
    script = """import numpy as np, sideband
viewer = sideband.open(np.broadcast_to(np.eye(64, dtype="u1"), (2048, 2048, 64, 64)), memory="99G").show()
viewer._handle_custom_msg({"page": "a", "event": "join"}, [])"""
    assert python(script).stderr == ""
