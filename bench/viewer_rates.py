"""Measures in a browser how fast the viewer follows a drag.

    python3 bench/viewer_rates.py build/sideband view scan_master.h5 --kv 300 --semiangle 30 --step 0.373

A drag makes one new input on every frame of a 60 Hz display. An update counts when a picture of a new input has been
painted, and its lag runs from that input's event. It needs Playwright and Chromium.
"""

import shutil
import subprocess
import sys

from playwright.sync_api import Page, sync_playwright

SECONDS = 4

# Runs in the page. It mounts the viewer itself, to see what its store sees.
MOUNT = """async () => {
    const folder = document.querySelector("script").src;
    const { mount } = await import(new URL("viewer.js", folder));
    const { socketTransport } = await import(new URL("socket.js", folder));
    window.store = mount(document.body, socketTransport(`ws://${location.host}/socket${location.search}`)).store;
}"""

DRAG = """async (control, { setting, picture, seconds }) => {
    const frame = () => new Promise(requestAnimationFrame);
    const box = control.getBoundingClientRect();
    const start = control.valueAsNumber;
    const pointer = (type, reach) => control.dispatchEvent(new PointerEvent(type, {
        pointerId: 1,
        clientX: box.left + box.width * (0.5 + reach[0]),
        clientY: box.top + box.height * (0.5 + reach[1]),
    }));
    const sent = new Map(), lags = [];
    let inputs = 0, last, shown;
    store.watch([picture], () => {
        shown = JSON.stringify(store.state[picture].of);
        if (sent.has(shown)) lags.push(performance.now() - sent.get(shown));
        sent.delete(shown);
    });
    if (setting !== "focus") pointer("pointerdown", [0, 0]);
    const began = await frame();
    while ((await frame()) - began < 1000 * seconds) {
        inputs++;
        if (setting === "focus") {
            // There and back, by 0.1 rad at the aperture's rim on each frame.
            const steps = Math.abs((inputs % 120) - 60) - 30;
            control.value = start + (0.1 * steps) / store.state.session.rim_rad_per_nm[0];
            control.dispatchEvent(new Event("input"));
        } else {
            pointer("pointermove", [0.1 * Math.sin(inputs / 15), 0.1 * Math.cos(inputs / 15) - 0.1]);
        }
        sent.set(last = JSON.stringify(store.state[setting]), performance.now());
    }
    const updates = lags.length, { size, share } = store.state[picture], released = performance.now();
    control.dispatchEvent(new Event(setting === "focus" ? "change" : "lostpointercapture"));
    while (shown !== last || store.state[picture].preview) await frame();
    lags.sort((a, b) => a - b);
    return {
        inputs: inputs / seconds, updates: updates / seconds, median: lags[lags.length >> 1],
        late: lags[Math.floor(0.95 * lags.length)], settled: performance.now() - released, size, share,
    };
}"""


def drag(page: Page, name: str, selector: str, setting: str, picture: str) -> None:
    found = page.locator(selector).evaluate(DRAG, {"setting": setting, "picture": picture, "seconds": SECONDS})
    share = f", 1 in {found['share']} pixels" if (found["share"] or 1) > 1 else ""
    print(
        f"{name:9} {found['updates']:5.1f} updates/s of {found['inputs']:4.1f} inputs/s; "
        f"lag {found['median']:3.0f} ms (95%: {found['late']:3.0f}); final image {found['settled']:4.0f} ms after "
        f"release; {found['size'][0]} x {found['size'][1]}{share}",
        flush=True,
    )


def measure(page: Page, url: str) -> None:
    page.set_default_timeout(300_000)
    page.route("**/standalone.js", lambda route: route.fulfill(content_type="text/javascript", body=""))
    page.goto(url)
    page.evaluate("document.body.style.cssText = 'margin: 0; height: 100vh'")
    page.evaluate(MOUNT)
    page.get_by_text("mean of").wait_for()
    drag(page, "detector", ".pattern .stage", "detector", "image")
    page.get_by_role("button", name="Circle").click()
    drag(page, "region", ".image .stage", "positions", "pattern")
    page.get_by_role("button", name="Focus", exact=True).click()
    page.get_by_role("button", name="Fit", exact=True).click()
    page.get_by_text("The fit is").wait_for()
    page.get_by_label("Loss").filter(has_not_text="–").wait_for()
    drag(page, "defocus", "input[type=range][aria-label^=C10]", "focus", "phase")


def main() -> None:
    with subprocess.Popen([*sys.argv[1:], "--no-browser"], stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            with sync_playwright() as playwright:
                browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
                measure(browser.new_page(viewport={"width": 1366, "height": 768}), server.stdout.readline().strip())
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
