"""Measures in a browser how fast the viewer follows a drag.

    python3 bench/viewer_rates.py build/sideband view scan_master.h5 --kv 300 --semiangle 30 --step 0.373

A drag makes one new input on every frame of a 60 Hz display. An update counts when a picture of a new input has been
painted, and its lag runs from that input's event. Chromium is driven through its own pipe, because Playwright has it
copy out every WebSocket message, which costs more than all the rest.
"""

import contextlib
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from typing import Any

SECONDS = 4
CHROMIUM = """exec chromium --headless --no-sandbox --no-first-run --disable-background-networking \
    --disable-component-update --remote-debugging-pipe --user-data-dir="$0" 3<&0 4>&1 >/dev/null 2>&1"""

# These run in the page. The viewer is mounted here, so that its store can be watched.
MOUNT = """async () => {
    window.folder = `/${new URLSearchParams(location.search).get("token")}/web`;
    const { mount } = await import(`${folder}/viewer.js`);
    const { socketTransport } = await import(`${folder}/socket.js`);
    document.body.replaceChildren();
    document.body.style.cssText = "margin: 0; height: 100vh";
    window.store = mount(document.body, socketTransport(`ws://${location.host}/socket${location.search}`)).store;
    window.root = document.body.firstChild.shadowRoot;
    window.click = (name) => [...root.querySelectorAll("button")].find((it) => it.textContent === name).click();
    window.until = async (ready) => {
        do await new Promise((resolve) => setTimeout(resolve, 300));
        while (!ready(store.state) && !store.state.problem && !store.state.notice);
        if (!ready(store.state)) throw new Error(root.querySelector(".messages").textContent);
    };
    await until(({ pattern }) => pattern);
}"""

FIT = """async () => {
    click("Fit");
    click("Focus");
    await until(({ fit, scores, status }) => fit && scores && scores.loss && !status);
}"""

DRAG = """async (selector, setting, picture, seconds) => {
    const control = root.querySelector(selector);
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

# Milliseconds from each setting until the picture that answers it has been painted.
ANSWERS = """async () => {
    const timed = (picture, act, wanted = () => true) => new Promise((resolve) => {
        const began = performance.now();
        store.watch([picture], () => store.state[picture] && wanted(store.state[picture])
            && resolve(performance.now() - began));
        act();
    });
    const median = async (count, measure) => {
        const times = [];
        for (let step = 0; step < count; step++) times.push(await measure(step));
        return times.sort((a, b) => a - b)[count >> 1];
    };
    const focus = (changes) => store.setFocus({ ...store.state.focus, ...changes });
    const found = {}, { detector } = store.state;
    await timed("image", () => store.set("signal", { kind: "icom", fft: false }), ({ com }) => com);
    found.com = await median(15, (step) => timed("image", () =>
        store.set("detector", { ...detector, center: [detector.center[0], detector.center[1] + 1 + (step % 4)] })));
    store.set("signal", { kind: "sum", fft: false });
    await (FIT)();
    found.spot = await median(3, (step) =>
        timed("spot", () => store.set("pick", { per_A: [0.6, 0.45 + 0.015 * step], within: 1.5 })));
    store.set("pick", null);
    const { smooth } = await import(`${folder}/smooth.js`), { size } = store.state.image;
    const values = Float32Array.from({ length: size[0] * size[1] }, Math.random);
    found.enlarged = await median(5, () => {
        const began = performance.now();
        smooth(values, { size, step: [1, 1] }, 0);
        return performance.now() - began;
    });
    for (const method of ["parallax", "obf", "wdd"]) {
        const exact = ({ of, preview }) => of.method === method && !preview;
        found[method] = await timed("phase", () => focus({ method, upsample: 3 }), exact);
    }
    focus({ method: "ssb", upsample: 0, region: [0, 32, 0, 32] });
    await until(({ scores, status }) => scores && scores.of.region && !status);
    found.multislice = await timed("multislice", () => store.act("multislice"), ({ record }) => record);
    return found;
}""".replace("FIT", FIT)


class Tab:
    """Just enough of the DevTools protocol to run scripts in one tab."""

    def __init__(self, browser: subprocess.Popen[bytes], url: str) -> None:
        self.browser = browser
        self.session: dict[str, str] = {}
        target = self.ask("Target.createTarget", url="about:blank")
        self.session = self.ask("Target.attachToTarget", flatten=True, **target)
        self.ask("Emulation.setDeviceMetricsOverride", width=1366, height=768, deviceScaleFactor=1, mobile=False)
        self.ask("Page.navigate", url=url)

    def ask(self, method: str, **params: Any) -> Any:
        assert self.browser.stdin and self.browser.stdout
        self.browser.stdin.write(json.dumps({"id": 1, "method": method, "params": params} | self.session).encode())
        self.browser.stdin.write(b"\0")
        while True:
            text = b""
            while (byte := self.browser.stdout.read(1)) not in (b"\0", b""):
                text += byte
            if "id" in (answer := json.loads(text)):
                return answer["result"]

    def run(self, function: str, *arguments: object) -> Any:
        call = f"({function})(...{json.dumps(arguments)})"
        answer = self.ask("Runtime.evaluate", expression=call, awaitPromise=True, returnByValue=True)
        if "exceptionDetails" in answer:
            sys.exit(answer["result"]["description"])
        return answer["result"].get("value")


def drag(tab: Tab, name: str, selector: str, setting: str, picture: str) -> None:
    found = tab.run(DRAG, selector, setting, picture, SECONDS)
    share = f", 1 in {found['share']} pixels" if found.get("share", 1) > 1 else ""
    print(
        f"{name:9} {found['updates']:5.1f} updates/s of {found['inputs']:4.1f} inputs/s; "
        f"lag {found['median']:3.0f} ms (95%: {found['late']:3.0f}); final image {found['settled']:4.0f} ms after "
        f"release; {found['size'][0]} x {found['size'][1]}{share}",
        flush=True,
    )


def measure(tab: Tab) -> None:
    drag(tab, "detector", ".pattern .stage", "detector", "image")
    tab.run("click", "Circle")
    drag(tab, "region", ".image .stage", "positions", "pattern")
    tab.run(FIT)
    for name in ("defocus", "again"):  # during the first, the viewer finds how coarse its previews must be
        drag(tab, name, "input[type=range][aria-label^=C10]", "focus", "phase")


@contextlib.contextmanager
def viewing(command: list[str]) -> Iterator[Tab]:
    """Runs a `sideband view`, and gives a tab with the viewer in it."""
    pipe = subprocess.PIPE
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile,
        subprocess.Popen(["sh", "-c", CHROMIUM, profile], stdin=pipe, stdout=pipe, bufsize=0) as browser,
        subprocess.Popen([*command, "--no-browser"], stdout=pipe, text=True) as server,
    ):
        try:
            assert server.stdout
            tab = Tab(browser, server.stdout.readline().strip().replace("/?", "/blank?"))
            tab.run(MOUNT)
            yield tab
        finally:
            server.terminate()
            browser.terminate()


def main() -> None:
    with viewing(sys.argv[1:]) as tab:
        measure(tab)


if __name__ == "__main__":
    main()
