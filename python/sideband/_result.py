"""What a reconstruction gives."""

import base64
import ctypes
import functools
import html
import importlib
import itertools
import json
import os
import pathlib
import tempfile
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ._context import kept_context
from ._errors import OptionError, warn
from ._images import Floats, Pair, copy_of, png, smooth
from ._native import Path, call, call_for_bytes, encode, lib, switch
from ._options import Calibration, to_optics
from ._structs import sb_fact

_CARD = """<div style="display:flex;flex-wrap:wrap;gap:16px;align-items:flex-start">
<img alt="The phase" style="width:min(100%,440px);margin:0" src="data:image/png;base64,{picture}">
<div style="flex:1 1 320px;min-width:0"><b>{verdict}</b>
<table style="margin:6px 0;table-layout:auto">{rows}</table></div></div>"""
_CELL = 'style="text-align:left;padding:2px 8px"'
_ROW = f"<tr><th {_CELL}>{{}}</th><td {_CELL}>{{}}</td></tr>"


class Result:
    """Images, optics and their provenance. It needs neither its scan nor its file, and can be pickled."""

    def __init__(self, make: Callable[[ctypes.c_void_p], None], context_keywords: Mapping[str, Any]) -> None:
        """Use `Scan.reconstruct` or `sideband.load`."""
        self._context_keywords = context_keywords  # the threads and limits to save with
        self._handle = ctypes.c_void_p()
        weakref.finalize(self, lib.sb_result_destroy, self._handle).atexit = False
        make(self._handle)
        listed = (lib.sb_result_image_at(self._handle, index) for index in itertools.count())
        self._images = {image[0].name.decode(): image[0] for image in itertools.takewhile(bool, listed)}

    @functools.cached_property
    def phase(self) -> Floats:
        """The phase image. This array is the caller's: changing it does not change what `save` writes."""
        return copy_of(self._images["phase"])

    @functools.cached_property
    def images(self) -> dict[str, Floats]:
        """Every image by name, such as "phase", "log_amplitude", "bright_field", "dark_field" and "icom"."""
        return {name: self.phase if name == "phase" else copy_of(image) for name, image in self._images.items()}

    @property
    def pixel_A(self) -> Pair:
        """The size of the phase image's pixels."""
        row_A, column_A = self._images["phase"].pixel_A
        return row_A, column_A

    @functools.cached_property
    def calibration(self) -> dict[str, Any]:
        """The optics, the fit's scores and the warnings, as calibration.json has them."""
        calibration: dict[str, Any] = json.loads(lib.sb_result_json(self._handle))
        return calibration

    @functools.cached_property
    def record(self) -> dict[str, Any]:
        """The calibration's keys, and "beam", "image" and "provenance"."""
        record: dict[str, Any] = json.loads(lib.sb_result_record(self._handle))
        return record

    @property
    def trusted(self) -> bool:
        """Whether the data support these optics. If not, `warnings` says why."""
        return bool(lib.sb_result_trusted(self._handle))

    @property
    def warnings(self) -> list[dict[str, str]]:
        """Each warning's "code" and "message"."""
        return list(self.calibration.get("warnings", ()))

    def save(self, folder: Path, *, overwrite: bool = False) -> None:
        """Writes what `sideband reconstruct` does: all of the files, or none."""
        context = kept_context(self._context_keywords)
        context.run(lib.sb_result_save_in, context.handle, self._handle, encode(folder), switch(overwrite))

    def export(self, program: str, *, as_stored: bool = False) -> dict[str, Any]:
        """The optics in the names, units and signs of "quantem", "py4dstem", "abtem" or "ptyrad"."""
        if not self.trusted:
            warn("these optics are not trusted; see the result's warnings")
        return export(self, program, as_stored=as_stored)

    def to_hyperspy(self, image: str = "phase") -> Any:
        """A copy of one of `images` as a HyperSpy signal in nm, with the record as its original metadata."""
        if image not in self._images:
            raise OptionError(f"this result has no image {image!r}; it has {', '.join(self._images)}")
        stored, optics = self._images[image], self.calibration
        microscope = {"beam_energy": optics["voltage_kV"], "convergence_angle": optics["semiangle_mrad"]}
        steps_A = {"z": stored.slice_A} if stored.slices else {}
        steps_A |= dict(zip("yx", stored.pixel_A, strict=True))
        values = copy_of(stored)
        axes = [
            {"name": name, "size": size, "navigate": name == "z"}
            | ({"scale": step / 10, "units": "nm"} if step > 0 else {})
            for (name, step), size in zip(steps_A.items(), values.shape, strict=True)
        ]
        return importlib.import_module("hyperspy.api").signals.Signal2D(
            values,
            axes=axes,
            metadata={"General": {"title": image}, "Acquisition_instrument": {"TEM": microscope}},
            original_metadata={"sideband": self.record},
        )

    def report(self) -> str:
        """The text of report.html."""
        return call_for_bytes(lib.sb_result_report, self._handle).decode()

    def __repr__(self) -> str:
        return call_for_bytes(lib.sb_result_summary, self._handle).decode().rstrip()

    def _facts(self) -> Iterator[tuple[str, str]]:
        fact = sb_fact()
        for index in itertools.count():
            if not lib.sb_result_fact(self._handle, index, fact):
                return
            yield fact.label.decode(errors="replace"), fact.text.decode(errors="replace")

    def _repr_html_(self) -> str:
        shown = copy_of(self._images["phase"]), self.pixel_A
        if low_pass := self.record.get("image", {}).get("low_pass_A"):
            shown = smooth(*shown, low_pass=low_pass)
        picture = base64.b64encode(png(*shown)).decode()
        verdict = lib.sb_result_verdict(self._handle).decode()
        facts = [(warning["code"], warning["message"]) for warning in self.warnings]
        facts += self._facts()
        rows = "".join(_ROW.format(*(html.escape(text) for text in fact)) for fact in facts)
        return _CARD.format(picture=picture, verdict=html.escape(verdict), rows=rows)

    def __reduce__(self) -> tuple[Any, ...]:
        with tempfile.TemporaryDirectory() as folder:
            self.save(folder)
            return _unpickle, (pathlib.Path(folder, "result.h5").read_bytes(),)


def _unpickle(data: bytes) -> Result:
    with tempfile.TemporaryDirectory() as folder:
        pathlib.Path(folder, "result.h5").write_bytes(data)
        return load(os.path.join(folder, "result.h5"))


def load(folder: Path) -> Result:
    """Reads a saved result, from its folder or its result.h5."""
    return Result(functools.partial(call, lib.sb_result_load, encode(folder)), {})


def export(calibration: Calibration, program: str, *, as_stored: bool = False) -> dict[str, Any]:
    """The optics in the names, units and signs of "quantem", "py4dstem", "abtem" or "ptyrad".

    Each dict in the answer holds the keywords of the call that it is named after. From a result or its folder, they
    suit the array that the program's own reader gives of the scan's file, unless `as_stored`; "array" says which.
    """
    source = calibration if isinstance(calibration, Result) else None
    if isinstance(calibration, str | os.PathLike):
        path = pathlib.Path(calibration)
        stored = (path.parent if path.name == "calibration.json" else path) / "result.h5"
        source = load(stored) if stored.is_file() else None
    handle = None if source is None or as_stored else source._handle
    text = call_for_bytes(lib.sb_optics_export_for, to_optics(calibration), handle, encode(program), None)
    exported: dict[str, Any] = json.loads(text)
    return exported
