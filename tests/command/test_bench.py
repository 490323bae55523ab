"""The benchmark's reports. Nothing here depends on how long anything takes."""

import copy
import json
import subprocess
import sys

import pytest


@pytest.fixture(scope="module")
def report(sideband, tmp_path_factory):
    out = tmp_path_factory.mktemp("bench") / "report.json"
    stages = "whole,load,calibration,spectra,fit_first,image,detector,region"
    stages += ",session_open,session_release,session_preview_first,session_preview_drag_c12"
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as rival:
        try:
            sideband(
                "bench", "run", "--preset", "small", "--repeats", 1, "--only", stages, "--memory", "200M", "--out", out
            )
        finally:
            rival.kill()
    assert str(out.parent) not in out.read_text()
    assert "sideband-bench" not in out.read_text()
    return json.loads(out.read_text())


@pytest.fixture
def variant(report, tmp_path):
    """Saves the report with every stage at 100 ms and 1 GiB, and then the given changes."""

    def save(changes=None):
        changed = copy.deepcopy(report)
        for stage in changed["stages"].values():
            stage.update(p50_ms=100.0, host_peak_GiB=1.0)
        for path, value in (changes or {}).items():
            *parents, key = path.split(".")
            holder = changed
            for parent in parents:
                holder = holder[parent]
            holder[key] = value
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.json"
        path.write_text(json.dumps(changed))
        return path

    return save


def test_a_run_reports_stages_machine_and_fit(report):
    assert {"whole_job", "load_all", "image_complex_3x", "region_drag", "session_release_3x"} <= set(report["stages"])
    assert {"detector_com_drag", "image_enlarged"} <= set(report["stages"])
    assert "narrow_int8" not in report["stages"]
    assert all(0 < stage["p50_ms"] <= stage["p90_ms"] for stage in report["stages"].values())
    assert all(stage["host_peak_GiB"] >= stage["host_steady_GiB"] > 0 for stage in report["stages"].values())
    assert (
        report["stages"]["detector_drag"]["equals_full_sum"]
        is report["stages"]["region_drag"]["equals_full_sum"]
        is True
    )
    assert all(stage["share_of_floor"] > 0 for stage in report["stages"].values())
    assert report["optics"]["aberrations"]["C10_nm"] == pytest.approx(-5, abs=0.2)
    assert report["machine"]["processor"] and {"commit", "local_edits"} <= set(report)
    assert "Other processes" in report["warnings"][0]


@pytest.mark.plain_build
def test_long_jobs_run_when_they_are_named(sideband, tmp_path):
    scan, out = tmp_path / "scan_master.h5", tmp_path / "report.json"
    sideband("simulate", scan, "--scan", "16x20", "--detector", "24x24")
    sideband("bench", "run", scan, "--only", "job,session_spot", "--repeats", 1, "--out", out)
    names = {"job_depths", "job_series", "job_multislice", "job_live", "session_spot"}
    assert set(json.loads(out.read_text())["stages"]) == names


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({"stages.image_native.p50_ms": 119.0}, 0),
        ({"stages.image_native.p50_ms": 121.0}, 1),
        ({"stages.load_all.p50_ms": 134.0}, 0),
        ({"stages.load_all.p50_ms": 136.0}, 1),
        ({"stages.session_open.p50_ms": 134.0}, 0),
        ({"stages.spectra.host_peak_GiB": 1.24}, 0),
        ({"stages.spectra.host_peak_GiB": 1.26}, 1),
        ({"stages.detector_drag.equals_full_sum": False}, 1),
    ],
)
def test_compare_fails_only_past_the_tolerances(sideband, variant, change, status):
    done = sideband("bench", "compare", variant(change), variant(), status=status)
    assert (next(iter(change)).split(".")[1] in done.stderr) == bool(status)


def test_compare_forgives_half_a_millisecond_and_what_it_is_told_to(sideband, variant):
    sideband("bench", "compare", variant({"stages.spectra.p50_ms": 0.6}), variant({"stages.spectra.p50_ms": 0.2}))
    slow = variant({"stages.image_3x.p50_ms": 128.0})
    sideband("bench", "compare", slow, variant(), "--tolerance", "image_3x=0.3")
    slower = variant({"stages.image_3x.p50_ms": 128.0, "stages.image_loss.p50_ms": 140.0})
    sideband("bench", "compare", slower, variant(), "--tolerance", "image_3x=0.3", "--tolerance=image_loss=0.5")
    assert "--tolerance" in sideband.refuses("bench", "compare", slow, variant(), "--tolerance", "nothing=1", status=2)


def test_unlike_reports_are_refused_or_noted(sideband, variant):
    assert "hardware" in sideband.refuses("bench", "compare", variant({"machine.processor": "other"}), variant())
    assert "scans" in sideband.refuses("bench", "compare", variant({"scan.counts_per_pattern": 1.0}), variant())
    refocused = variant({"optics.aberrations.C10_nm": 3.0})
    assert "C10_nm" in sideband("bench", "compare", refocused, variant()).stdout
    assert "C10_nm" in sideband.refuses("bench", "merge", refocused, variant())


def test_merge_keeps_medians_and_a_baseline_is_found_by_hardware(sideband, variant, tmp_path):
    runs = [variant({"stages.spectra.p50_ms": ms, "warnings": ["busy"] * (ms < 99)}) for ms in (900.0, 10.0, 70.0)]
    (tmp_path / "bench/baselines").mkdir(parents=True)
    assert "--save-baseline" in sideband.refuses("bench", "compare", runs[0], tmp_path / "bench/baselines")
    sideband("bench", "merge", *runs, "--out", "merged.json", "--save-baseline", cwd=tmp_path)
    merged = json.loads((tmp_path / "merged.json").read_text())
    assert merged["stages"]["spectra"]["p50_ms"] == 70 and merged["warnings"] == ["busy"]
    sideband("bench", "compare", runs[1], tmp_path / "bench/baselines")
    sideband("bench", "compare", runs[0], tmp_path / "bench/baselines", status=1)
    assert "--overwrite" in sideband.refuses("bench", "merge", *runs, "--out", tmp_path / "merged.json", status=None)


def test_only_a_report_is_replaced(sideband, variant, tmp_path):
    sideband("bench", "merge", variant(), "--out", variant(), "--overwrite")
    (other := tmp_path / "calibration.json").write_text("{}")
    assert "not an earlier report" in sideband.refuses("bench", "run", "--out", other, "--overwrite")
    assert other.read_text() == "{}"
