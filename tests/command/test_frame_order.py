"""Scans whose frames are not where their shape says: each is put right, or is not trusted and names a true mend."""

import json
import re

import numpy as np
import pytest
import tifffile
from islands import with_vacuum_ends

ROWS, COLUMNS = 56, 48
OPTICS = ["--kv", 300, "--semiangle", 30, "--step", 0.4, "--device", "cpu", "--upsample", 1]
FLAWS = ["--jitter", 0.05, "--row-jitter", 0.1, "--flyback-lag", 0.8, "--scan-drift", "1,-1", "--drift", "1,0,0,1"]


class Lab:
    def __init__(self, sideband, folder):
        self.sideband, self.folder = sideband, folder

    def simulate(self, *words):
        self.sideband.simulate(self.folder / "s_master.h5", "--detector", "32x32", "--overwrite", *words)
        self.sideband("convert", self.folder / "s_master.h5", self.folder / "s.npy", "--overwrite")
        return np.load(self.folder / "s.npy")

    def image(self, scan, *words):
        """The trust, the warnings by their codes, and the phase. `scan` is an array or a path."""
        if isinstance(scan, np.ndarray):
            np.save(self.folder / "a.npy", scan)
            scan = self.folder / "a.npy"
        self.sideband("reconstruct", scan, *OPTICS, "-o", self.folder / "out", "--overwrite", *words)
        saved = json.loads((self.folder / "out/calibration.json").read_text())
        warnings = {warning["code"]: warning["message"] for warning in saved["warnings"]}
        return saved["fit"]["trusted"], warnings, tifffile.imread(self.folder / "out/phase.tif")


@pytest.fixture(scope="module")
def lab(sideband, tmp_path_factory):
    return Lab(sideband, tmp_path_factory.mktemp("order"))


@pytest.fixture(scope="module")
def wide(lab):
    return lab.simulate("--specimen", "amorphous", "--scan", "64x64", "--electrons", 30000)


@pytest.fixture(scope="module")
def scan(wide):
    """Cut from a larger one, so that its rows' ends do not meet."""
    return wide[:ROWS, :COLUMNS]


def in_rows(frames, columns=COLUMNS):
    frames = frames.reshape(-1, 32, 32)
    return frames[: len(frames) // columns * columns].reshape(-1, columns, 32, 32)


def without(scan, positions, columns=COLUMNS):
    return in_rows(np.delete(scan.reshape(-1, 32, 32), positions, axis=0), columns)


def serpentine(scan):
    turned = scan.copy()
    turned[1::2] = scan[1::2, ::-1]
    return turned


def advised(message):
    return re.findall(r"--[a-z-]+|(?<=scan )\d+x\d+|(?<=skip )\d+|(?<=flyback )\d+|\d+:\d+,\d+:\d+", message)


def test_serpentine_as_an_option_is_exact(read, tmp_path):
    scan = np.arange(5 * 7 * 6, dtype="u2").reshape(5, 7, 2, 3)
    np.save(tmp_path / "a.npy", serpentine(scan))
    read.exactly(tmp_path / "a.npy", scan, "--serpentine", loaded=True)
    read.exactly(tmp_path / "a.npy", serpentine(scan))
    np.save(tmp_path / "a.npy", np.concatenate([serpentine(scan), scan[:, :1]], axis=1).reshape(-1, 2, 3))
    read.exactly(tmp_path / "a.npy", scan, "--serpentine", "--scan", "5x7", "--flyback", 1)


@pytest.mark.parametrize(
    ("spoil", "rows", "said"),
    [
        (serpentine, np.s_[:], "backwards"),
        (lambda scan: without(scan, range(1)), np.s_[1:-1], "column 47"),
        (lambda scan: without(scan, range(20)), np.s_[1:-1], "column 28"),
        (lambda scan: in_rows(np.concatenate([scan, 0 * scan[:, :1]], axis=1)), np.s_[:], "rows of 49"),
        (lambda scan: in_rows(np.concatenate([0 * scan[:, :2], scan], axis=1)[:-1])[:-2], np.s_[:52], "rows of 50"),
    ],
)
def test_a_clear_fault_is_put_right_exactly(lab, scan, spoil, rows, said):
    trusted, warnings, phase = lab.image(spoil(scan))
    assert trusted
    assert said in warnings["frames_reordered"]
    wanted = lab.image(scan[rows][: len(phase)])[2]
    assert len(phase) >= len(scan[rows]) - 1
    np.testing.assert_allclose(phase, wanted, atol=0.02 * wanted.std())


def test_a_few_missed_triggers_are_put_right(lab, scan):
    trusted, warnings, phase = lab.image(without(scan, [700, 1801, 1802]))
    assert trusted
    assert re.search(r"near row 1[345]: the rows lack 3 frames", warnings["frames_reordered"])
    assert np.corrcoef(phase.ravel(), lab.image(scan[: len(phase)])[2].ravel())[0, 1] > 0.99


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (serpentine, ["--keep-order"]),
        (lambda scan: without(scan, range(20)), ["--keep-order"]),
        (lambda scan: in_rows(np.concatenate([scan, scan[:, :1]], axis=1)), ["--keep-order"]),
        (lambda scan: without(scan, range(1900, 1930)), []),
        (lambda scan: without(scan, range(500, 530)), []),
        (lambda scan: without(scan, range(1900, 1900 + COLUMNS + 1)), []),
        (lambda scan: without(scan, range(500, 500 + COLUMNS - 1)), []),
        (lambda scan: in_rows(scan, ROWS), []),
        (lambda scan: in_rows(scan, 2 * COLUMNS), []),
        (lambda scan: in_rows(scan, COLUMNS // 2), []),
    ],
)
def test_any_other_is_not_trusted_until_its_advice_is_taken(lab, scan, spoil, words):
    trusted, warnings, _ = lab.image(spoil(scan), *words)
    assert not trusted
    assert list(warnings) == ["frames_out_of_order"]
    trusted, warnings, _ = lab.image(spoil(scan), *words, *advised(warnings["frames_out_of_order"]))
    assert trusted, warnings


def test_many_missed_triggers_are_seen_where_no_one_row_shows_them(lab, scan):
    faint = np.random.default_rng(0).binomial(scan, 0.2).astype("u2")
    assert lab.image(faint)[0]
    trusted, warnings, _ = lab.image(without(faint, range(100, 2600, 190)))
    assert not trusted
    assert "missed triggers" in warnings["frames_out_of_order"]


@pytest.fixture(scope="module")
def island(scan):
    return with_vacuum_ends(scan)


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda scan: without(scan, [14 * COLUMNS]), "near row 1[345]: the rows lack 1 frames and have 0"),
        (lambda scan: without(scan, [40 * COLUMNS + 24]), "near row 4[01]: the rows lack 1 frames and have 0"),
        (lambda scan: in_rows(np.insert(scan.reshape(-1, 32, 32), 700, scan[0, 0], axis=0)), "have 1 too many"),
        (lambda scan: without(scan, range(700, 711)), "near row 1[45]: the rows lack 11 frames"),
        (lambda scan: without(scan, range(1940, 1980)), "near row 4[01]: the rows lack 40 frames"),
        (lambda scan: without(scan, range(24)), "rows start at column"),
        (lambda scan: in_rows(np.concatenate([scan, scan[:, :1]], axis=1)), "--flyback 1"),
    ],
)
def test_the_fitted_optics_show_faults_that_the_starts_of_rows_do_not(lab, island, spoil, said):
    trusted, warnings, _ = lab.image(spoil(island))
    assert not trusted
    assert re.search(said, warnings["frames_out_of_order"])
    trusted, warnings, _ = lab.image(spoil(island), *advised(warnings["frames_out_of_order"]))
    assert trusted, warnings


def faint(lab, *words):
    """Defocused, and of so few electrons that a row's start hardly shows."""
    return lab.simulate("--scan=72x72", "--hold=C10=8nm", "--electrons=1000", "--jitter=0.03", *words)[:56, :64]


@pytest.mark.plain_build
def test_a_faint_lattice_with_rows_and_columns_swapped(lab):
    flaws = ["--row-jitter=0.03", "--flyback-lag=0.3", "--scan-drift=-0.25,-0.09"]
    sound = faint(lab, "--specimen=honeycomb", "--step=0.5", "--rotation=157.5", "--seed=91763962", *flaws)
    assert lab.image(sound, "--step=0.5")[0]
    trusted, warnings, _ = lab.image(in_rows(sound, 56), "--step=0.5")
    assert not trusted
    assert advised(warnings["frames_out_of_order"]) == ["--scan", "56x64"]


@pytest.mark.plain_build
@pytest.mark.parametrize(("lost", "said"), [(range(5), "start at column 59"), (range(1369, 1423), "lack 54 frames")])
def test_lost_frames_in_a_faint_film(lab, lost, said):
    flaws = ["--row-jitter=0.069", "--flyback-lag=0.19", "--scan-drift=0.75,0.31"]
    sound = faint(lab, "--specimen=amorphous", "--step=0.4", "--rotation=288", "--seed=799615023", *flaws)
    assert lab.image(sound)[0]
    trusted, warnings, _ = lab.image(without(sound, lost, 64))
    assert not trusted
    assert said in warnings["frames_out_of_order"]


@pytest.mark.plain_build
def test_many_missed_triggers_in_a_finely_scanned_lattice(lab):
    flaws = ["--row-jitter=0.042", "--flyback-lag=0.72", "--scan-drift=-0.18,0.71", "--hold=C10=-10nm"]
    sound = faint(lab, "--specimen=crystal", "--step=0.25", "--rotation=65.3", "--seed=725669503", *flaws)
    assert lab.image(sound, "--step=0.25")[0]
    missed = [255, 374, 692, 867, 1097, 1351, 1564, 1766, 2008, 2274, 2689, 2781, 3105, 3205]
    trusted, warnings, _ = lab.image(without(sound, missed, 64), "--step=0.25")
    assert not trusted
    assert "missed triggers" in warnings["frames_out_of_order"]


def test_rows_whose_starts_do_not_show_are_trusted_if_sound(lab, island):
    assert lab.image(island)[:2] == (True, {})


@pytest.mark.parametrize("tile", [25, 28])
def test_the_seams_of_tiles_are_not_taken_for_lost_frames(lab, scan, tile):
    repeated = scan[np.arange(ROWS) % tile]
    assert not {"frames_reordered", "frames_out_of_order"} & set(lab.image(with_vacuum_ends(repeated))[1])


def test_serpentine_given_wrongly(lab, scan):
    trusted, warnings, _ = lab.image(scan, "--serpentine")
    assert not trusted
    assert "Leave out --serpentine" in warnings["frames_out_of_order"]


def test_a_fault_in_a_scan_too_large_for_one_look(lab, wide):
    large = (
        np.random.default_rng(0).binomial(np.tile(wide[..., 2:-2, 2:-2], (6, 1, 1, 1))[:, :COLUMNS], 0.5).astype("u2")
    )
    large = np.pad(large, [(0, 0), (0, 0), (2, 2), (2, 2)])
    assert "column 40" in lab.image(without(large, range(8)))[1]["frames_reordered"]


def tiled(scan, rows, columns):
    """A tile of 16 x 32 with seams all round, repeated with fresh noise, on a coarser detector."""
    tile = scan[:16, :32].reshape(16, 32, 16, 2, 16, 2).sum(axis=(3, 5))
    return np.random.default_rng(0).poisson(np.tile(tile, (rows // 16, columns // 32, 1, 1))).astype("u2")


@pytest.mark.parametrize(("columns", "stated"), [(128, 256), (128, 64), (128, 32), (96, 192), (96, 64)])
def test_the_seams_of_tiles_are_not_taken_for_the_ends_of_rows(lab, scan, columns, stated):
    frames = tiled(scan, 48, columns).reshape(-1, stated, 16, 16)
    assert advised(lab.image(frames, "--no-fit", "--rotation=0", "--flip=false")[1]["frames_out_of_order"]) == [
        "--scan",
        f"48x{columns}",
    ]


@pytest.mark.parametrize("specimen", ["crystal", "particles"])
@pytest.mark.parametrize("words", [["--tile", 16], ["--tile", 20], ["--electrons", 200], FLAWS])
@pytest.mark.plain_build
def test_sound_scans_raise_no_alarm(lab, specimen, words):
    sound = lab.simulate("--specimen", specimen, "--scan", "48x64", *words)
    assert not {"frames_reordered", "frames_out_of_order"} & set(lab.image(sound)[1])


def test_a_shape_that_contradicts_the_file(lab, scan):
    lab.simulate("--scan", "40x48")
    trusted, warnings, _ = lab.image(lab.folder / "s_master.h5", "--scan", "48x40")
    assert not trusted
    assert "--scan 40x48" in warnings["frames_out_of_order"]
    lab.simulate("--scan", "40x48", "--specimen", "vacuum")
    assert "40 x 48" in lab.image(lab.folder / "s_master.h5", "--scan", "48x40")[1]["shape_contradicted"]
    assert lab.image(in_rows(scan, ROWS), "--scan", f"{ROWS}x{COLUMNS}")[0]


def test_a_batch_keeps_the_shapes_that_files_record(sideband, scan, tmp_path):
    (tmp_path / "in").mkdir()
    np.save(tmp_path / "in/shaped.npy", scan)
    np.save(tmp_path / "in/stack.npy", scan[:40].reshape(-1, 32, 32))
    sideband("reconstruct", tmp_path / "in", *OPTICS, "--scan", f"40x{COLUMNS}", "-o", tmp_path / "out")
    assert tifffile.imread(tmp_path / "out/shaped/phase.tif").shape == (ROWS, COLUMNS)
    assert tifffile.imread(tmp_path / "out/stack/phase.tif").shape == (40, COLUMNS)
