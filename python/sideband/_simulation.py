"""Scans with known answers."""

import contextlib
import os
import pathlib
import tempfile
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._context import Context
from ._errors import OptionError
from ._images import Floats
from ._keywords import SimulateKeywords, Unpack
from ._native import SIMULATION_TABLE, TABLE, TYPES, Path, call, encode, lib, switch
from ._options import Use, from_optics, no_such_option, only, spell, takes, to_json, to_optics
from ._progress import Progress
from ._structs import sb_simulation, sb_target


class Simulation:
    """The settings of a multislice simulation, from `sideband.simulate`. The same settings give the same counts."""

    def __init__(self, preset: str | None, keywords: dict[str, Any], progress: Progress) -> None:
        """Use `sideband.simulate`."""
        self._context_keywords = only(Use.CONTEXT, {name: keywords[name] for name in keywords if name in TABLE})
        self._progress = progress
        self._settings = sb_simulation()
        call(lib.sb_simulation_preset, None if preset is None else encode(preset), self._settings)
        if (calibration := keywords.pop("calibration", None)) is not None:  # first, since options win over it
            with tempfile.TemporaryDirectory() as folder:
                path = pathlib.Path(folder, "calibration.json")
                path.write_bytes(to_json(from_optics(to_optics(calibration))))
                self._set("calibration", path)
        for name, value in keywords.items():
            if value is not None and name not in self._context_keywords:
                self._set(name, value)

    def _set(self, name: str, value: Any) -> None:
        if name not in SIMULATION_TABLE:
            raise OptionError(no_such_option(name, list(SimulateKeywords.__annotations__)))
        call(lib.sb_simulation_set, self._settings, SIMULATION_TABLE[name].name, encode(spell(name, value)))

    def _run(self, function: Callable[..., int], *arguments: object) -> None:
        with contextlib.closing(Context(self._context_keywords, self._progress)) as context:
            context.run(function, context.handle, self._settings, *arguments)

    @property
    def calibration(self) -> dict[str, Any]:
        """The true optics."""
        return from_optics(lib.sb_simulation_optics(self._settings))

    def counts(self) -> NDArray[Any]:
        """The 4-D scan."""
        counts = np.empty((*self._settings.scan, *self._settings.detector), TYPES[self._settings.type])
        self._run(lib.sb_simulate_counts, counts.ctypes.data)
        return counts

    def phase(self, upsample: int = 1) -> Floats:
        """The specimen's projected phase in radians, on the grid of an image with this upsampling."""
        if not 1 <= upsample <= 8:
            raise OptionError(f"upsample is {upsample}; give a whole number from 1 to 8")
        phase = np.empty([side * upsample for side in self._settings.scan], np.float32)
        self._run(lib.sb_simulate_phase, upsample, phase.ctypes.data)
        return phase

    def save(self, master_path: Path, *, overwrite: bool = False) -> str:
        """Writes X_master.h5 and its data files as an Arina does, and X_truth.json. Returns the master's path."""
        self._run(lib.sb_simulate_file, sb_target(encode(master_path), switch(overwrite)))
        return os.fspath(master_path)


@takes(SimulateKeywords)
def simulate(
    preset: str | None = None, *, progress: Progress = None, **options: "Unpack[SimulateKeywords]"
) -> Simulation:
    """Sets up a simulation: "small" (the default), "medium" or "standard", changed by `sideband simulate`'s options.

    For example `simulate(scan=(96, 128), specimen="amorphous", electrons=500, hold="C10=-8nm").counts()`.
    """
    return Simulation(preset, dict(options), progress)
