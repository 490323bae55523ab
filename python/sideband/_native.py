"""The shared library and its calls. ctypes releases the GIL around each. A test compares them with the headers."""

import ctypes
import itertools
import os
import re
from collections.abc import Callable
from ctypes import POINTER, c_bool, c_double, c_int, c_size_t
from ctypes import c_char_p as text
from ctypes import c_void_p as address
from typing import Any

from . import _structs as s
from ._errors import BY_STATUS, OptionError

Path = str | os.PathLike[str]

lib = ctypes.CDLL(os.path.join(os.path.dirname(__file__), "libsideband_python.so"))

# sb_type, in order.
TYPES = ("uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32", "int64", "float32", "float64")

_made = POINTER(address)
_optics, _bytes, _image, _target = POINTER(s.sb_optics), POINTER(s.sb_bytes), POINTER(s.sb_image), POINTER(s.sb_target)
_simulation, _shape = POINTER(s.sb_simulation), POINTER(s.sb_shape)
_matrix, _extras = POINTER(s.sb_narrow_matrix), POINTER(s.sb_narrow_extras)

# These return an sb_status, and take an sb_error after the arguments listed.
FALLIBLE: dict[str, tuple[Any, ...]] = {
    "sb_options_create": (address, _made),
    "sb_options_set": (address, text, text),
    "sb_context_create": (address, _made),
    "sb_context_start_device": (address, POINTER(s.sb_device_info)),
    "sb_scan_open": (address, text, address, _made),
    "sb_scan_wrap": (address, POINTER(s.sb_frame_source), address, _made),
    "sb_scan_convert": (address, address, c_bool, text, c_bool),
    "sb_scan_load": (address,),
    "sb_scan_detector_sum": (address, address, address),
    "sb_scan_mean_pattern": (address, address, address),
    "sb_scan_pattern": (address, c_int, c_int, address),
    "sb_scan_center_of_mass": (address, address, address, address),
    "sb_scan_find_disk": (address, address, POINTER(c_double)),
    "sb_scan_place_shape": (address, address, c_bool, _shape),
    "sb_scan_field_shape": (address, c_bool, _shape),
    "sb_mask_load": (address, text, address, address),
    "sb_reconstruct": (address, address, _made),
    "sb_scan_deflection": (address, address, _optics, address, address),
    "sb_session_spot": (address, _optics, POINTER(c_double), c_double, POINTER(s.sb_spot)),
    "sb_reconstruct_series": (address, POINTER(s.sb_series_input), c_size_t, address, _made),
    "sb_result_aligned_scan": (address, c_size_t, address),
    "sb_session_open": (address, address, _made),
    "sb_session_crop": (address, POINTER(s.sb_region)),
    "sb_session_draw": (address, POINTER(s.sb_view), POINTER(s.sb_drawing)),
    "sb_calibration_parse": (text, c_size_t, text, _optics),
    "sb_calibration_load": (text, _optics),
    "sb_calibration_format": (_optics, _bytes),
    "sb_optics_export_for": (_optics, address, text, address, _bytes),
    "sb_result_summary": (address, _bytes),
    "sb_result_report": (address, _bytes),
    "sb_result_check_folder": (_target,),
    "sb_result_save_in": (address, address, text, c_bool),
    "sb_result_load": (text, _made),
    "sb_save_tiff": (_image, _target),
    "sb_save_png": (_image, _target),
    "sb_encode_png": (_image, _bytes),
    "sb_figure_spectrum": (_image, c_int, _image),
    "sb_figure_probe": (_optics, c_int, _image),
    "sb_figure_probe_wave": (_optics, c_int, _image),
    "sb_figure_smooth": (_image, c_int, c_double, _image),
    "sb_figure_phase_plate": (_optics, c_int, _image),
    "sb_simulation_preset": (text, _simulation),
    "sb_simulation_set": (_simulation, text, text),
    "sb_simulate_file": (address, _simulation, _target),
    "sb_simulate_counts": (address, _simulation, address),
    "sb_simulate_phase": (address, _simulation, c_int, address),
    "sb_narrow_format_named": (text, POINTER(c_int)),
    "sb_narrow_choose_scales": (address, address, _matrix, address),
    "sb_narrow_encode": (address, address, _matrix, address),
    "sb_narrow_decode": (address, _matrix, address),
    "sb_narrow_multiply": (address, _matrix, _matrix, _extras, address),
    "sb_narrow_weights_create": (address, _matrix, _made),
    "sb_narrow_weights_multiply": (address, _matrix, _extras, address),
    "sb_narrow_crossover": (address, c_size_t, c_bool, POINTER(c_double)),
    "sb_queue_find": (address, POINTER(text), text, address, _bytes),
    "sb_queue_run": (address, text, address, text, POINTER(c_bool)),
    "sb_queue_note_failure": (text, text),
    "sb_queue_summarize": (text, _bytes),
    "sb_viewer_open": (address, address, address, text, text, _made),
}

# The result, then the arguments.
PLAIN: dict[str, tuple[Any, ...]] = {
    "sb_version": (text,),
    "sb_method_name": (text, c_int),
    "sb_simulation_option_at": (POINTER(s.sb_option), c_size_t),
    "sb_option_at": (POINTER(s.sb_option), c_size_t),
    "sb_options_set_calibration": (None, address, _optics),
    "sb_options_set_settings": (None, address, POINTER(s.sb_settings), c_bool),
    "sb_options_destroy": (None, address),
    "sb_context_on_progress": (None, address, address, address),
    "sb_context_device_note": (text, address),
    "sb_context_destroy": (None, address),
    "sb_optics_other_branch": (s.sb_optics, _optics),
    "sb_scan_json": (text, address),
    "sb_scan_shape_guess": (c_int, address),
    "sb_scan_note": (text, address, c_size_t),
    "sb_scan_override": (c_bool, address, address, c_size_t, POINTER(s.sb_error)),
    "sb_scan_settings": (s.sb_settings, address, address),
    "sb_scan_close": (None, address),
    "sb_shape_mask": (c_size_t, _shape, address, address),
    "sb_scan_shape_mask": (c_size_t, address, _shape, address),
    "sb_session_optics": (_optics, address),
    "sb_session_plan": (text, address),
    "sb_session_close": (None, address),
    "sb_result_trusted": (c_bool, address),
    "sb_result_verdict": (text, address),
    "sb_result_fact": (c_bool, address, c_size_t, POINTER(s.sb_fact)),
    "sb_result_json": (text, address),
    "sb_result_record": (text, address),
    "sb_result_image_at": (_image, address, c_size_t),
    "sb_result_destroy": (None, address),
    "sb_bytes_free": (None, _bytes),
    "sb_figure_free": (None, _image),
    "sb_simulation_optics": (s.sb_optics, _simulation),
    "sb_narrow_weights_destroy": (None, address),
    "sb_viewer_hold": (None, address),
    "sb_viewer_release": (None, address),
    "sb_viewer_settings": (s.sb_settings, address),
    "sb_viewer_close": (None, address),
    "sb_viewer_join": (address, address),
    "sb_viewer_receive": (None, address, text, c_size_t),
    "sb_viewer_next": (address, address, POINTER(c_size_t)),
    "sb_viewer_hang_up": (None, address),
    "sb_viewer_leave": (None, address),
}

SIGNATURES = PLAIN | {name: (c_int, *arguments, POINTER(s.sb_error)) for name, arguments in FALLIBLE.items()}
for _name, (_result, *_arguments) in SIGNATURES.items():
    getattr(lib, _name).restype = _result
    getattr(lib, _name).argtypes = _arguments

# sb_method, in order.
METHODS = tuple(name.decode() for name in itertools.takewhile(bool, map(lib.sb_method_name, itertools.count())))


def _table(option_at: Callable[[int], Any]) -> dict[str, s.sb_option]:
    rows = itertools.takewhile(bool, map(option_at, itertools.count()))
    return {row[0].name.decode().replace("-", "_"): row[0] for row in rows}


# The library's options, by their keywords.
TABLE, SIMULATION_TABLE = _table(lib.sb_option_at), _table(lib.sb_simulation_option_at)
# What follows each flag, as its help shows it; nothing for a switch.
_SHOWN = {"overwrite": "", "preset": "NAME"} | {
    name: (row.value or b"").decode() for name, row in (SIMULATION_TABLE | TABLE).items()
}
# A flag that is no part of a path, and the next word.
_FLAG = re.compile(r"(?<![^\s(])--([a-z][a-z-]*)(?![\w/-]|\.\w)(?:([ =])(?!--)(\S+?)(?=[.,;:)]*(?:\s|$)))?")


def _as_keyword(found: re.Match[str]) -> str:
    name, between, word = found[1].replace("-", "_"), found[2] or "", found[3] or ""
    if name not in _SHOWN:
        return found[0]
    if word in ("true", "false") and not _SHOWN[name]:
        return f"{name}={word.title()}"
    quoted_back = found.start() == 0 and found.string.startswith(":", found.end())  # as in "--kv x: give ..."
    if word and (quoted_back or (_SHOWN[name] and (word[0].isdigit() or word in _SHOWN[name].split("|")))):
        return f"{name}={word}" if re.fullmatch(r"-?[\d.]+(e[-+]?\d+)?", word) else f'{name}="{word}"'
    return name + between + word


def with_keywords(message: str) -> str:
    """One of the library's messages, with Python's keywords in place of the command's flags."""
    return _FLAG.sub(_as_keyword, message)


def call(function: Callable[..., int], *arguments: object) -> None:
    """Makes a fallible call, and raises its failure."""
    error = s.sb_error()
    if status := function(*arguments, error):
        raise BY_STATUS[status](with_keywords(error.message.decode(errors="replace")))


def call_for_bytes(function: Callable[..., int], *arguments: object, through: Callable[..., None] = call) -> bytes:
    """Makes a call that fills an sb_bytes."""
    made = s.sb_bytes()
    try:
        through(function, *arguments, made)
        return ctypes.string_at(made.data, made.size)
    finally:
        lib.sb_bytes_free(made)


def encode(value: Path) -> bytes:
    """A path or a name as a C string."""
    data = os.fsencode(value)
    if b"\0" in data:
        raise OptionError(f"{value!r} holds a null character; remove it")
    return data


def switch(overwrite: object) -> bool:
    """Refuses text such as "false", which would count as true."""
    if isinstance(overwrite, str | bytes):
        raise OptionError(f"overwrite={overwrite!r}: give True or False, without quotes")
    return bool(overwrite)


def whole(value: int) -> int:
    """Keeps a number that is too large for an int too large, where ctypes would wrap it round."""
    return max(-(2**31), min(value, 2**31 - 1))
