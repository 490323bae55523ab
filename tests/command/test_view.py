"""`sideband view` without a browser: its guards, its limits and the flow of its frames."""

import contextlib
import http.client
import json
import os
import signal
import socket
import struct
import time
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pytest
import tifffile
import websocket

LEVELS = 1001 + 2 * 64
OPTICS = ("--kv", 300, "--semiangle", 20, "--step", 0.5)


def make_counts():
    rows, columns = np.indices((21, 24))
    disk = np.hypot(rows - 10, columns - 12) < 6
    return np.random.default_rng(6).poisson(0.5 + 40 * disk, (18, 23, 21, 24)).astype(np.uint16)


COUNTS = make_counts()


def shape(kind, row, column, radius=1, inner=0, half=(1, 1)):
    return {"kind": kind, "center": [row, column], "radius": radius, "inner_radius": inner, "half_size": list(half)}


class Page:
    """What a browser's tab does on the socket."""

    def __init__(self, url, **options):
        self.socket = websocket.create_connection(url, timeout=20, http_no_proxy=["*"], **options)
        self.state, self.payloads, self.messages = {}, {}, 0
        self.deadline = time.monotonic() + 120

    def send(self, **message):
        self.socket.send_binary(json.dumps(message).encode())

    def receive(self, answer=True):
        (opcode, data), at = self.socket.recv_data(control_frame=True), 0
        assert opcode != websocket.ABNF.OPCODE_CLOSE, "the server hung up"
        if opcode == websocket.ABNF.OPCODE_PING:  # which would keep the socket from ever timing out
            assert time.monotonic() < self.deadline, "nothing more came"
            return
        while at < len(data):
            header_bytes, payload_bytes = struct.unpack_from("<II", data, at)
            frame = json.loads(data[at + 8 : at + 8 + header_bytes])
            at += 8 + -(-header_bytes // 4) * 4
            self.state[frame["name"]], self.payloads[frame["name"]] = frame["value"], data[at : at + payload_bytes]
            at += -(-payload_bytes // 4) * 4
        self.messages += 1
        if answer:
            self.send(drawn=1)

    def wait(self, name, test=bool):
        while not (self.state.get(name) and test(self.state[name])):
            self.receive()
        return self.state[name]

    def pixels(self, name):
        return np.frombuffer(self.payloads[name], "<f4")[LEVELS:].reshape(self.state[name]["size"])

    def show(self, picture, setting, value):
        self.send(set={setting: value})
        self.wait(picture, lambda header: header["of"] == value)
        return self.pixels(picture)

    def refusal(self, message):
        self.state.pop("notice", None)
        self.socket.send_binary(message if isinstance(message, bytes) else json.dumps(message).encode())
        assert self.wait("notice")["error"]
        return self.state["notice"]["message"]


class Server:
    def __init__(self, process):
        self.process = process
        self.url = urlsplit(process.stdout.readline().strip())
        self.token = parse_qs(self.url.query)["token"][0]
        self.pages = []

    def request(self, path, method="GET", body=None, **headers):
        with contextlib.closing(http.client.HTTPConnection(self.url.netloc, timeout=20)) as connection:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            response.text = response.read().decode()
            return response

    def page(self, token=None, **options):
        url = f"ws://{self.url.netloc}/socket?token={self.token if token is None else token}"
        self.pages.append(Page(url, **options))
        return self.pages[-1]

    def hang_up(self):
        while self.pages:
            self.pages.pop().socket.shutdown()


@contextlib.contextmanager
def serving(sideband, *words, **keywords):
    with sideband.start("view", *words, **keywords) as process:
        try:
            yield Server(process)
        finally:
            alive = process.poll() is None
            process.kill()
            assert alive or process.returncode == 0, process.stderr.read()


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    path = tmp_path_factory.mktemp("view") / "scan.npy"
    np.save(path, COUNTS)
    return path


@pytest.fixture
def server(sideband, scan, tmp_path):
    with serving(sideband, scan, *OPTICS, "--no-browser", "--threads", 2, "-o", tmp_path / "out") as started:
        yield started
        started.hang_up()


def test_listens_on_loopback_alone_with_a_fresh_token(sideband, scan, server):
    assert server.url.hostname == "127.0.0.1"
    with socket.socket() as neighbour:  # fails if the server has taken every address
        with contextlib.suppress(OSError):
            neighbour.bind(("127.0.0.2", server.url.port))
        assert neighbour.getsockname()[1] == server.url.port or os.uname().sysname == "Darwin"
    with serving(sideband, scan, "--no-browser") as other:
        assert len(other.token) == 32
        assert other.token != server.token
        assert other.request(f"/?token={server.token}").status == 403
    assert "cannot listen" in sideband.refuses("view", scan, "--no-browser", "--port", server.url.port)
    assert "--port" in sideband.refuses("view", scan, "--no-browser", "--port", "80s", status=2)
    assert "--listen" in sideband.refuses("view", scan, "--no-browser", "--listen", "everywhere", status=2)


def test_every_request_and_socket_needs_the_token(server):
    token = server.token
    for path in ("/", "/web/viewer.js", "/socket", "/absent"):
        for wrong in (path, f"{path}?token=", f"{path}?token={token[:-1]}", f"{path}?token={token}0",
                      f"/{'0' * 32}{path}", f"{path}?ticket=", f"{path}?ticket={'0' * 32}"):  # fmt: skip
            response = server.request(wrong)
            assert response.status == 403
            assert token not in response.text
    for method in ("POST", "PUT", "DELETE", "OPTIONS"):
        assert server.request("/", method).status == 403
    assert server.request(f"/?token={token}").status == 200
    assert server.request("/", Authorization=f"Bearer {token}").status == 200
    assert "export function mount" in server.request(f"/{token}/web/viewer.js").text
    for wrong in ("", "0" * 32):
        with pytest.raises(websocket.WebSocketBadStatusException, match="403"):
            server.page(wrong)


def test_foreign_hosts_and_origins_are_refused(server):
    path, port = f"/?token={server.token}", server.url.port
    for host in ("other.invalid", f"other.invalid:{port}", "localhost.other.invalid", "127.0.0.1:1@other.invalid", ""):
        assert server.request(path, Host=host).status == 403
    for origin in ("http://other.invalid", "null", f"http://127.0.0.1:{port + 1}", f"https://127.0.0.1:{port}"):
        assert server.request(path, Origin=origin).status == 403
        with pytest.raises(websocket.WebSocketBadStatusException, match="403"):
            server.page(origin=origin)
    with pytest.raises(websocket.WebSocketBadStatusException, match="403"):
        server.page(host="other.invalid", origin="http://other.invalid")
    assert server.page(host="localhost:9000", origin="http://localhost:9000").wait("scan"), "as through a tunnel"


def test_the_browser_is_given_a_ticket_that_works_once(sideband, scan, tmp_path):
    for name in ("xdg-open", "open"):
        (tmp_path / name).write_text(f'#!/bin/sh\necho "$1" > {tmp_path}/opened\n')
        (tmp_path / name).chmod(0o755)
    os.mkfifo(tmp_path / "opened")
    with serving(sideband, scan, env=os.environ | {"PATH": str(tmp_path), "DISPLAY": "none"}) as server:
        opened = urlsplit((tmp_path / "opened").read_text().strip())
        assert server.token not in opened.geturl()
        assert server.request(f"/?{opened.query}").getheader("Location") == f"/?token={server.token}"
        assert server.request(f"/?{opened.query}").status == 403


def test_no_file_can_be_reached(sideband, scan, tmp_path):
    (tmp_path / "secret.txt").write_text("hidden")
    with serving(sideband, scan, *OPTICS, "--no-browser", cwd=tmp_path) as server:
        for path in ("/secret.txt", "/web/../secret.txt", "/web/%2e%2e/secret.txt", f"/{tmp_path}/secret.txt"):
            assert server.request(f"{path}?token={server.token}").status == 404
        assert "default-src 'none'" in server.request(f"/?token={server.token}").getheader("Content-Security-Policy")
        page = server.page()
        assert "malformed" in page.refusal({"do": "save-result", "folder": str(tmp_path / "elsewhere")})
        assert "no such picture" in page.refusal({"do": "download", "picture": "../secret.txt"})
        assert [path.name for path in tmp_path.iterdir()] == ["secret.txt"]


def test_malformed_messages_get_an_error_and_change_nothing(server):
    page = server.page()
    focus, detector = page.wait("focus"), page.wait("detector")
    for message, words in [
        (b"", "malformed"),
        (b"\xff\x00{", "malformed"),
        (b"[" * 100_000, "nests"),
        (b'["\\"]",' * 9999, "nests"),
        (b'{"do": "load-calibration"}\n' + b"[" * 200, "plain JSON"),
        (b'{"do": "load-calibration"}\n' + ("[" * 9999).encode("utf-16"), "nests"),
        (b'{"drawn": 1e999}', "malformed"),
        ([], "malformed"),
        ({"set": 3}, "object"),
        ({"set": {"scan": {}}}, "no setting"),
        ({"do": "é" * 100}, "no action"),
        ({"do": 7}, "action"),
        ({"set": {"tab": None}}, "malformed"),
        ({"set": {"detector": shape("blob", 1, 1)}}, "malformed"),
        ({"set": {"detector": shape("disk", 1e300, 1)}}, "centre"),
        ({"set": {"positions": shape("disk", 1, 1, -2)}}, "sizes"),
        ({"set": {"line": {"on": "fit", "from": [0, 0], "to": [1, 1]}}}, "malformed"),
        ({"set": {"focus": focus | {"upsample": 1e9}}}, "upsampling"),
        ({"set": {"focus": focus | {"region": [0, 19, 0, 4]}}}, "0:18,0:23"),
        ({"set": {"focus": focus | {"calibration": {"voltage_kV": -3}}}}, "voltage_kV"),
        ({"do": "fit-boxes", "boxes": [[0, 8, 0, 8]] * 13}, "1 to 12"),
        (b'{"do": "load-calibration"}\n{"aberrations": {"C11_nm": 1}}', "C11_nm"),
    ]:
        assert words in page.refusal(message)
    later = server.page()
    assert (later.wait("focus"), later.wait("detector")) == (focus, detector)
    assert "notice" not in later.state


def test_size_and_rate_are_limited(server):
    page = server.page()
    assert "256 KiB" in page.refusal({"set": {"pins": "x" * (256 << 10)}})
    page.state.pop("notice")
    for piece in range(5):
        opcode = websocket.ABNF.OPCODE_CONT if piece else websocket.ABNF.OPCODE_BINARY
        page.socket.send_frame(websocket.ABNF.create_frame(b" " * 60_000, opcode, fin=int(piece == 4)))
    assert "256 KiB" in page.wait("notice")["message"]
    assert server.request(f"/?token={server.token}", "POST", **{"Content-Length": "70000"}).status == 413
    page.socket.sock.sendall(websocket.ABNF.create_frame(b"{}", websocket.ABNF.OPCODE_BINARY).format() * 20_000)
    page.wait("notice", lambda notice: "1000 messages" in notice["message"])
    assert server.page().wait("image")


def test_pages_are_limited_and_a_closed_one_makes_room(server):
    pages = [server.page() for _ in range(16)]
    assert all(page.wait("scan") for page in pages)
    opcode, reason = server.page().socket.recv_data()
    assert (opcode, reason) == (websocket.ABNF.OPCODE_CLOSE, struct.pack(">H", 4001))
    pages[0].socket.shutdown()
    deadline = time.monotonic() + 20
    while server.page().socket.recv_data()[0] == websocket.ABNF.OPCODE_CLOSE:
        assert time.monotonic() < deadline


def test_a_stalled_page_delays_no_other_and_gets_only_the_newest(server):
    stalled, deaf, page = server.page(), server.page(), server.page()
    for step in range(60):
        deaf.send(drawn=2)  # asks for more but never reads, until the system's buffers are full
        page.send(set={"pins": f"{step}" * 100_000})
        page.show("image", "detector", shape("disk", 10, step / 4, 5))
    stalled.wait("image", lambda image: image["of"] == page.state["image"]["of"])
    assert stalled.messages <= 4
    np.testing.assert_array_equal(stalled.pixels("image"), page.pixels("image"))


def test_pictures_levels_and_profiles_match_numpy(server):
    page = server.page()
    rows, columns = np.indices(COUNTS.shape[2:])
    distance = np.hypot(rows - 9.3, columns - 12.1)
    sums = COUNTS[:, :, (distance > 2.5) & (distance <= 7)].sum(axis=-1)
    np.testing.assert_array_equal(page.show("image", "detector", shape("annulus", 9.3, 12.1, 7, 2.5)), sums)
    levels = np.frombuffer(page.payloads["image"], "<f4")[:LEVELS]
    np.testing.assert_array_equal(
        levels[[0, 10, 250, 995, 1000]], np.percentile(sums, [0, 1, 25, 99.5, 100], method="nearest")
    )
    assert levels[1001:].reshape(2, 64).sum(axis=1).tolist() == [sums.size] * 2
    np.testing.assert_array_equal(page.show("pattern", "positions", shape("point", 17, 3)), COUNTS[17, 3])
    box = page.show("pattern", "positions", shape("rectangle", 5, 20, half=(2, 4)))
    np.testing.assert_allclose(box, COUNTS[3:8, 16:].mean(axis=(0, 1)), rtol=1e-6)
    page.send(set={"line": {"on": "image", "from": [5 / 18, 0.5 / 23], "to": [5 / 18, 22.5 / 23]}})
    page.wait("profile")
    np.testing.assert_allclose(np.frombuffer(page.payloads["profile"], "<f4"), sums[4:6].mean(axis=0), rtol=1e-6)


def test_options_crop_the_focus_and_wait_for_multislice_or_are_refused(sideband, scan, tmp_path):
    words = (scan, *OPTICS, "--no-browser", "-o", tmp_path)
    with serving(sideband, *words, "--region", "2:14,3:20", "--upsample", 1, "--slices", 2) as server:
        page = server.page()
        page.send(set={"tab": "focus"})
        assert page.wait("phase")["size"] == [12, 17]
        page.send(do="save-result")
        assert not page.wait("notice")["error"]
        server.hang_up()
    assert tifffile.imread(tmp_path / "result-1/phase.tif").shape == (12, 17)
    assert "0:18,0:23" in sideband.refuses("view", *words, "--region", "0:19,0:4", status=2)
    assert "Depth tab" in sideband.refuses("view", *words, "--method", "multislice", status=2)
    direct = ("reconstruct", scan, *OPTICS, "--slices", 2, "-o", tmp_path / "direct")
    assert "add --method multislice" in sideband.refuses(*direct, status=2)


def test_a_name_that_is_not_utf8_is_still_shown(sideband, scan, tmp_path):
    path = tmp_path / os.fsdecode(b"caf\xe9.npy")
    try:
        path.symlink_to(scan)
    except OSError:
        pytest.skip("this file system takes only UTF-8")
    with serving(sideband, path, "--no-browser") as server:
        assert server.page().wait("scan")["title"] == "caf?.npy"


@pytest.mark.threads
def test_a_whole_session_ends_cleanly_at_ctrl_c(server, tmp_path):
    page, other = server.page(), server.page()
    focus = page.wait("focus")
    for step in range(30):
        focus["calibration"]["aberrations"] = {"C10_nm": step / 4}
        page.send(set={"tab": "focus", "focus": focus, "detector": shape("disk", 9, step / 2, 4)}, moving=True)
    other.wait("focus", lambda shown: shown == focus)
    page.socket.shutdown()  # in the middle of its drag
    assert other.wait("scores", lambda scores: scores["of"] == focus and scores["loss"])
    for number in (1, 2):
        other.send(do="save-calibration")
        other.wait("notice", lambda notice, number=number: f"calibration-{number}.json" in notice["message"])
        while other.state["status"]:
            other.receive()
    saved = json.loads((tmp_path / "out/calibration-1.json").read_text())
    assert saved["aberrations"]["C10_nm"] == 29 / 4
    assert saved["fit"]["agreement"] == pytest.approx(other.state["scores"]["agreement"], rel=1e-3)
    other.send(do="fit")
    server.process.send_signal(signal.SIGINT)
    assert server.process.wait(20) == 0
