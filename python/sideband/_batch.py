"""Many scans, a task each. Which they are, what is finished, where it goes and the summary are the library's."""

import contextlib
import ctypes
import json
import os
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from ._context import Context
from ._errors import InputError, warn
from ._keywords import ReconstructKeywords, Unpack
from ._native import Path, call, call_for_bytes, encode, lib, with_keywords
from ._options import IMAGING, OPENING, Options, checked, from_optics, takes, to_optics
from ._progress import Line, Progress

if TYPE_CHECKING:
    import distributed

_SUMMARY_INTERVAL_S = 5


def _find(paths: Path | Iterable[Path], out: str, keywords: dict[str, Any]) -> dict[bytes, bytes]:
    """The scans' paths, by their result folders."""
    named = [encode(os.path.abspath(path)) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    arguments = (ctypes.c_char_p * (len(named) + 1))(*named), encode(out), Options(keywords)
    with contextlib.closing(Context({"threads": 1}, progress=False)) as context:
        found = call_for_bytes(lib.sb_queue_find, context.handle, *arguments, through=context.run).split(b"\0")[:-1]
    if not found:
        raise InputError("found no scan to process; give scans' files, or folders that hold them")
    return dict(zip(found[1::2], found[::2], strict=True))


def _rows(out: str) -> dict[str, dict[str, Any]]:
    """Writes summary.csv, and returns its rows by their folders' names."""
    rows = json.loads(call_for_bytes(lib.sb_queue_summarize, encode(out)))
    return {os.path.basename(row["folder"]): row for row in rows}


def _as_shown(folder: bytes) -> str:
    """In the summary, a name that is not UTF-8 has question marks for all but its ASCII."""
    name = os.path.basename(folder)
    try:
        return name.decode()
    except UnicodeDecodeError:
        return name.decode("latin-1").encode("ascii", "replace").decode()


@takes(ReconstructKeywords)
def batch(
    paths: Path | Iterable[Path],
    out: Path,
    *,
    client: "distributed.Client | None" = None,
    workers: int | None = None,
    progress: Progress = None,
    **options: "Unpack[ReconstructKeywords]",
) -> list[dict[str, Any]]:
    """Reconstructs each scan into a folder of its own under `out`, on Dask, and writes `out`/summary.csv.

    `paths` are scans, or folders to search. The options are those of `open` and `Scan.reconstruct`, but `step` and
    `scan` fill only what a file lacks.
    Each worker takes one scan at a time, with its own threads, memory and GPU. With no `client`
    a local cluster is started, of `workers` or else one for each NVIDIA GPU. A scan that is finished is skipped, and
    one that fails gives a warning. Returns these scans' rows of the summary, each with "skipped" added.
    """
    from . import _cluster

    keywords, out = checked(OPENING | IMAGING, options), os.path.realpath(out)
    if keywords.get("calibration") is not None:
        keywords["calibration"] = from_optics(to_optics(keywords["calibration"]))
    jobs = _find(paths, out, keywords)
    line, skipped, due_s = Line(forced=progress is True), {}, 0.0
    show = progress if callable(progress) else line
    with contextlib.ExitStack() as stack:
        stack.callback(line.clear)
        stack.callback(_rows, out)
        client = client or stack.enter_context(_cluster.local_client(workers))
        for folder, outcome in stack.enter_context(contextlib.closing(_cluster.outcomes(client, jobs, keywords))):
            skipped[folder] = outcome is True
            if isinstance(outcome, str):
                call(lib.sb_queue_note_failure, folder, outcome.encode(errors="replace"))
            if progress is not False:
                show(f"{len(skipped)} of {len(jobs)} scans", len(skipped) / len(jobs))
            if time.monotonic() > due_s:
                _rows(out)
                due_s = time.monotonic() + _SUMMARY_INTERVAL_S
    rows = _rows(out)
    ours = [rows[_as_shown(folder)] | {"folder": os.fsdecode(folder), "skipped": skipped[folder]} for folder in jobs]
    for row in ours:
        if row["state"] != "done":
            warn(f"{row['path']} failed: {with_keywords(str(row['reason']))}")
        elif not row["trusted"]:
            warn(f"the result of {row['path']} is not trusted: {row['warnings']}")
    return ours
