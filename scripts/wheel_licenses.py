"""Adds to a bare wheel the licences of the libraries that it links, which auditwheel then bundles."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

NEVER_BUNDLED = re.compile(r"lib(c|m|dl|rt|pthread|resolv|z|gcc_s|stdc\+\+|sideband_python)\.so")
STAND_IN = "libjbig.so"  # made by wheel.sh, with none of that library's code
STAND_IN_NOTE = b"Any libjbig here is a set of empty functions, written for sideband and under its licence.\n\n"
COMPILED_IN = {"VkFFT": Path("/usr/include/vkFFT.h")}


def linked(wheel: zipfile.ZipFile) -> dict[str, Path]:
    """Each library's file, by its name."""
    with tempfile.TemporaryDirectory() as folder:
        programs = [wheel.extract(f"sideband/{name}", folder) for name in ("libsideband_python.so", "sideband")]
        listed = subprocess.run(["ldd", *programs], check=True, capture_output=True, text=True).stdout
    found = re.findall(r"(\S+) => (/.*) \(0x", listed)
    return {name: Path(path) for name, path in found if not NEVER_BUNDLED.match(name) and STAND_IN not in name}


def from_debian(file: Path) -> Path | None:
    """A package may list its file under /lib, though that is a link into /usr."""
    if not shutil.which("dpkg-query"):
        return None
    words = ["dpkg-query", "--search", str(file.resolve()), str(file.resolve()).removeprefix("/usr")]
    owner = subprocess.run(words, check=False, capture_output=True, text=True).stdout.split(":")[0]
    return Path("/usr/share/doc", owner, "copyright") if owner else None


def licence(name: str, file: Path) -> bytes:
    given = Path(os.environ.get("LICENSES", "build/licenses"), f"{name}.txt")
    path = given if given.exists() else from_debian(file)
    if not path or not path.exists():
        sys.exit(f"No licence is known for {file}, which the wheel would carry. Save its text as {given}.")
    return path.read_bytes()


def main(path: str) -> None:
    with zipfile.ZipFile(path, "a") as wheel:
        files = linked(wheel) | {name: file for name, file in COMPILED_IN.items() if file.exists()}
        texts = {f"{name}.txt": licence(name, file) for name, file in files.items()}
        texts[f"{STAND_IN}.txt"] = STAND_IN_NOTE + Path("LICENSE").read_bytes()
        # Debian's texts refer to the common licences instead of repeating them.
        cited = b"\n".join(texts.values())
        for common in Path("/usr/share/common-licenses").glob("*"):
            if bytes(common) in cited:
                texts[f"common-licenses/{common.name}"] = common.read_bytes()
        about = next(name for name in wheel.namelist() if name.endswith(".dist-info/WHEEL")).removesuffix("WHEEL")
        for name, text in texts.items():
            wheel.writestr(f"{about}licenses/bundled/{name}", text)


if __name__ == "__main__":
    main(sys.argv[1])
