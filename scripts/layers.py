"""Checks that each folder of src/ includes only those before it, and that programs see only the public headers."""

import re
import sys
from pathlib import Path

ORDER = [
    *("base", "math", "optics", "device", "runtime"),
    *("read", "write", "counts", "detector", "methods", "result"),
    *("pipeline", "interactive", "queue", "series", "live", "simulate", "narrow"),
]
PROGRAMS = ("cli", "server", "python", "examples")


def faults(root: Path) -> list[str]:
    found = [f"src/{path.name}: add it to ORDER" for path in (root / "src").iterdir() if path.name not in ORDER]
    for top in ("src", *PROGRAMS):
        for path in sorted(path for path in (root / top).rglob("*") if path.suffix in (".c", ".h", ".cl")):
            own = path.relative_to(root / top).parts[0]
            allowed = ORDER[: ORDER.index(own) + 1] if top == "src" and own in ORDER else []
            for header in re.findall(r'^#include "(.+)"', path.read_text(), re.MULTILINE):
                if ".." in header or ((root / "src" / header).exists() and header.split("/")[0] not in allowed):
                    found.append(f"{path.relative_to(root)}: must not include {header}")
    return found


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(__file__).resolve().parent.parent)) or None)
