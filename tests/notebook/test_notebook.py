"""The example notebook, and the widget in a real JupyterLab."""

import importlib.util
import os
import secrets
import shutil
import subprocess
import sys
import time
from pathlib import Path

import nbclient
import nbformat
import pytest
from jupyter_server.serverapp import list_running_servers
from playwright.sync_api import expect, sync_playwright

EXAMPLE = Path(__file__).resolve().parents[2] / "examples/scan_to_figure.ipynb"
expect.set_options(timeout=90_000)


def test_the_example_runs(tmp_path):
    notebook = nbformat.read(EXAMPLE, 4)
    assert not any(cell.get("outputs") for cell in notebook.cells), "commit it without outputs"
    skipped = "" if importlib.util.find_spec("atomap") else "needs-atomap"  # it takes minutes to install and start
    nbclient.execute(notebook, cwd=tmp_path, skip_cells_with_tag=skipped)
    shown = [output.data for cell in notebook.cells for output in cell.get("outputs", ()) if "data" in output]
    assert "The fit is trusted." in shown[1]["text/html"]
    assert float(shown[3]["text/plain"]) == pytest.approx(-8, abs=0.2)
    assert "image/png" in shown[4]


@pytest.fixture
def lab(tmp_path):
    """The address of the example, in a JupyterLab with a home of its own."""
    notebook = nbformat.read(EXAMPLE, 4)
    notebook.cells = [cell for cell in notebook.cells if "needs-atomap" not in cell.metadata.get("tags", ())]
    nbformat.write(notebook, tmp_path / EXAMPLE.name)
    home = {f"JUPYTER_{name}_DIR": str(tmp_path / ".jupyter") for name in ("CONFIG", "DATA", "RUNTIME")}
    words = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--LabApp.extension_manager=readonly"]
    words += ["--LabApp.news_url=", "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    environment = os.environ | home | {"JUPYTER_TOKEN": secrets.token_hex()}
    with subprocess.Popen([sys.executable, "-m", "jupyterlab", *words], cwd=tmp_path, env=environment) as process:
        try:
            while not (servers := list(list_running_servers(home["JUPYTER_RUNTIME_DIR"]))):
                assert process.poll() is None
                time.sleep(0.2)
            yield f"{servers[0]['url']}lab/tree/{EXAMPLE.name}?token={servers[0]['token']}"
        finally:
            process.terminate()


@pytest.fixture
def page(lab):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1500, "height": 2700})
        page.set_default_timeout(90_000)
        page.goto(lab)
        yield page
        if picture := os.environ.get("SIDEBAND_SCREENSHOT"):
            page.screenshot(path=picture)


def ask(page, code):
    """Types into the last cell, runs it, and returns its output."""
    cell = page.locator(".jp-CodeCell").last
    cell.locator(".cm-content").fill(code)
    page.keyboard.press("Control+Enter")
    return cell.locator(".jp-OutputArea")


def test_the_widget_in_jupyterlab(page):
    sockets = []
    page.on("websocket", lambda socket: sockets.append(socket.url))
    expect(page.get_by_text("| Idle")).to_be_visible()
    page.get_by_role("menuitem", name="Run", exact=True).click()
    page.get_by_text("Run All Cells", exact=True).click()
    expect(page.get_by_role("img", name="The phase")).to_be_visible()
    expect(page.get_by_role("row", name="voltage 300 kV")).to_be_visible()
    viewer = page.locator(".app.embedded")
    expect(viewer).to_contain_text("96 × 96 positions")
    expect(page.locator(".jp-RenderedImage img")).to_be_visible()
    if picture := os.environ.get("SIDEBAND_SCREENSHOT"):
        page.screenshot(path=picture.replace(".png", "-explore.png"))

    radius = viewer.get_by_role("textbox", name="Radius", exact=True).first
    radius.fill("7")
    radius.press("Enter")
    viewer.get_by_role("button", name="Focus", exact=True).click()
    focus = viewer.get_by_role("textbox", name="C10 (−defocus) in nm", exact=True)
    focus.fill("")
    focus.press_sequentially("-3.25")  # to JupyterLab, each digit is a shortcut
    focus.press("Enter")
    expect(viewer.get_by_label("Agreement")).to_contain_text("0.")

    assert viewer.get_by_role("region", name="Phase panel").bounding_box()["height"] > 300

    answer = ask(page, "viewer.reconstruct().calibration['aberrations']['C10_nm'], viewer.detector['radius']")
    expect(answer).to_contain_text("(-3.25, 7.0)")
    assert all("/api/" in url for url in sockets), "the viewer needs no socket but Jupyter's own"
