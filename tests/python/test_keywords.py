"""The typed keywords are the library's options, and messages name them."""

import inspect
import typing

import numpy as np
import pytest
import sideband
from sideband import _keywords, _native
from sideband._native import TABLE
from sideband._options import IMAGING, OPENING, Use, only

CALLS = {
    _keywords.ContextKeywords: only(Use.CONTEXT, TABLE),
    _keywords.ImagingKeywords: only(IMAGING, TABLE),
    _keywords.ReconstructKeywords: only(OPENING | IMAGING, TABLE),
    _keywords.SessionKeywords: only(OPENING | IMAGING | Use.SESSION, TABLE),
    _keywords.SeriesKeywords: only(OPENING | IMAGING | Use.SERIES, TABLE),
    _keywords.ConvertKeywords: only(OPENING | Use.CONVERT, TABLE),
    _keywords.SimulateKeywords: only(Use.CONTEXT, TABLE) | _native.SIMULATION_TABLE,
}


@pytest.mark.parametrize("keywords", CALLS)
def test_typed_keywords_are_the_librarys(keywords):
    rows, hints = CALLS[keywords], typing.get_type_hints(keywords)
    assert set(hints) == set(rows), "mend python/sideband/_keywords.py"
    for name, hint in hints.items():
        kind, shown = typing.get_args(hint)[0], (rows[name].value or b"").decode()
        assert (kind is bool) == (not shown), name
        if typing.get_origin(kind) is typing.Literal and "|" in shown:
            assert list(typing.get_args(kind)) == shown.split("|"), name


def test_a_notebook_sees_them_in_the_signature():
    assert {"source", "progress", "kv", "bad_pixels", "no_fit"} <= set(inspect.signature(sideband.open).parameters)
    assert "spectra" in inspect.signature(sideband.Scan.session).parameters
    assert "spectra" not in inspect.signature(sideband.Scan.reconstruct).parameters


@pytest.mark.parametrize(
    ("message", "wanted"),
    [
        ("--step-factor 900: give a number", "step_factor=900: give a number"),
        ("--device tpu: give one of", 'device="tpu": give one of'),
        ("give at least --memory 90M", 'give at least memory="90M"'),
        ("give --step 0.4.", "give step=0.4."),
        ("Use --method phase, which", 'Use method="phase", which'),
        ("--rotation and --flip (or --flip=false)", "rotation and flip (or flip=False)"),
        ("Leave out --no-fit to check", "Leave out no_fit to check"),
        ("add --overwrite, or", "add overwrite, or"),
        ("/data/--scan 1.h5, a--kv and --scan.h5 or --other", "/data/--scan 1.h5, a--kv and --scan.h5 or --other"),
    ],
)
def test_flags_become_keywords(message, wanted):
    assert _native.with_keywords(message) == wanted


def test_errors_name_the_keyword_and_a_closed_scan_is_one():
    frames = np.ones((4, 5, 8, 8), np.uint16)
    with pytest.raises(sideband.OptionError, match='^bad_pixels="mean": give one of'):
        sideband.open(frames, bad_pixels="mean")
    with pytest.raises(sideband.OptionError, match="no option electron; did you mean electrons"):
        sideband.simulate(electron=5)
    scan = sideband.open(frames)
    scan.close()
    with pytest.raises(sideband.Error, match="closed"):
        scan.mean_pattern()
