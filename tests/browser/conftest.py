"""Debian's Chromium, and the real program serving it a simulated scan."""

import contextlib
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

PROGRAM = Path(os.environ.get("SIDEBAND", Path(__file__).resolve().parents[2] / "build/sideband")).resolve()
expect.set_options(timeout=30_000)


@pytest.fixture(scope="session")
def command():
    def run(*words):
        subprocess.run([str(word) for word in (PROGRAM, *words)], check=True, capture_output=True, timeout=120)

    return run


@pytest.fixture(scope="session")
def scan(command, tmp_path_factory):
    """A scan's file and the options that describe it."""
    path = tmp_path_factory.mktemp("scan") / "demo_master.h5"
    optics = ("--scan", "64x80", "--kv", 200, "--semiangle", 25, "--step", 0.4)
    command("simulate", path, *optics)
    return (path, *optics)


@pytest.fixture(scope="session")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser):
    """A laptop's screen. A script error, or a request to anywhere but the server, fails the test."""
    faults = []
    with contextlib.closing(browser.new_context(viewport={"width": 1366, "height": 768})) as context:
        tab = context.new_page()
        tab.on("pageerror", lambda error: faults.append(error.stack))
        tab.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        tab.on("request", lambda sent: sent.url.startswith(("http://127.0.0.1:", "blob:")) or faults.append(sent.url))
        yield tab
    assert not faults


@pytest.fixture
def serve(tmp_path):
    """Starts `sideband view`, saving to tmp_path/out, and returns its address."""
    with contextlib.ExitStack() as stack:

        def start(*words):
            words = [str(word) for word in (PROGRAM, "view", *words, "--no-browser", "-o", tmp_path / "out")]
            process = stack.enter_context(subprocess.Popen(words, stdout=subprocess.PIPE, text=True))
            stack.callback(process.kill)
            return process.stdout.readline().strip()

        yield start
