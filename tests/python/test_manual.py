"""The manual against the program.

The guide's blocks marked `sh` and `python` are run. Those that need a cluster, a detector or another program are
indented, or marked `py`."""

import contextlib
import json
import os
import re
import shlex
import subprocess

import pytest
import sideband
from conftest import PROGRAM, ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
MANUAL = "".join(page.read_text() for page in (ROOT / "docs").rglob("*.md"))
TUTORIAL = ROOT / "docs/guide/tutorial.md"
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
TASKS = [
    page
    for page in sorted(TUTORIAL.parent.glob("*.md"))
    if page != TUTORIAL and re.search("```(sh|python)", page.read_text())
]


def prose(page):
    return BLOCK.sub("", page.read_text())


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def sources(*folders):
    paths = (path for folder in folders for path in (ROOT / folder).rglob("*"))
    return "".join(path.read_text() for path in paths if path.suffix in {".c", ".h", ".py", ".js", ".sh"})


def test_links_and_anchors_resolve_and_reach_every_page():
    reached = set()
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
            target = (page.parent / path).resolve() if path else page
            assert target.exists(), f"{page.name} links to {path}"
            assert not anchor or anchor in anchors(target), f"{page.name} links to {path}#{anchor}"
            reached.add(target)
    assert {path for path in (ROOT / "docs").rglob("*") if path.suffix in {".md", ".png"}} <= reached


def test_pages_that_the_code_names_exist():
    named = re.findall(r"docs/[\w/-]+\.md", sources("bench", "cli", "include", "python", "scripts", "server", "src"))
    assert named and not [path for path in named if not (ROOT / path).exists()]


def test_every_option_of_reconstruct_and_every_warning_is_named(command):
    options = set(re.findall(r"--[a-z-]+", command("reconstruct", "--help")))
    codes = set(re.findall(r'sb_(?:result|job)_warn\(\s*[\w>.-]+,\s*"(\w+)"', sources("src")))
    assert len(options) > 20 and not options - set(re.findall(r"--[a-z-]+", MANUAL))
    assert len(codes) > 20 and not {code for code in codes if f"`{code}`" not in MANUAL}


def run_commands(block):
    """Returns what the commands printed. Servers take free ports, and are stopped at the block's end."""
    printed, sender = "", None
    environment = os.environ | {"PATH": f"{PROGRAM.parent}{os.pathsep}{os.environ['PATH']}"}
    with contextlib.ExitStack() as stack:
        for line in block.replace("\\\n", "").splitlines():
            _, name, *words = shlex.split(line)
            if name not in {"view", "watch", "replay", "live"}:
                printed += subprocess.check_output(line, shell=True, text=True, env=environment, timeout=120)
                continue
            if name == "live":
                words[0] = sender
            words += ["--port", "0"] if name == "replay" else ["--no-browser"]
            server = stack.enter_context(subprocess.Popen([PROGRAM, name, *words], stdout=subprocess.PIPE, text=True))
            stack.callback(server.terminate)
            address = server.stdout.readline().strip()
            assert address.startswith(("http://127.0.0.1:", "tcp://127.0.0.1:")), line
            if name == "replay":
                sender = address
            elif name == "live":
                assert next(sideband.subscribe(address, earlier=True, timeout=120)).result.trusted
    return printed


def follow(page, folder):
    printed, names = "", {}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for language, block in BLOCK.findall(page.read_text()):
            if language == "sh":
                printed += run_commands(block)
            elif language == "python":
                exec(block, names)
    return printed


@pytest.fixture(scope="module")
def tutorial(tmp_path_factory):
    """Its folder, in which the other pages go on, and what it printed."""
    folder = tmp_path_factory.mktemp("guide")
    return folder, follow(TUTORIAL, folder)


def test_the_tutorial_prints_what_it_shows(tutorial):
    folder, printed = tutorial
    number = r"-?\d+\.?\d*"
    (shown,) = (block for language, block in BLOCK.findall(TUTORIAL.read_text()) if language == "text")
    for line in shown.splitlines():
        found = re.search(f"({number})".join(map(re.escape, re.split(number, line))), printed)
        assert found, line
        # The last digit may round the other way on another processor.
        assert list(map(float, found.groups())) == pytest.approx(list(map(float, re.findall(number, line))), abs=0.11)
    assert json.loads((folder / "figure/calibration.json").read_text())["fit"]["trusted"]


@pytest.mark.parametrize("page", TASKS, ids=lambda page: page.stem)
def test_the_guide_runs(page, tutorial):
    folder, _ = tutorial
    assert "not trusted" not in follow(page, folder).lower()
