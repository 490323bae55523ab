#!/bin/bash
# Checks the C, Python and shell sources, or with `--fix` formats them. clang-tidy reads build/compile_commands.json.
set -euo pipefail
cd "$(dirname "$0")/.."

files() { git ls-files --cached --others --exclude-standard -- "$@"; }

if [ "${1-}" = --fix ]; then
    files '*.c' '*.h' '*.cl' | xargs clang-format -i
    ruff check --quiet --fix-only
    ruff format --quiet
    exit
fi

# All run, so that one pass shows every finding.
status=0
trap 'status=1' ERR
set +e
files '*.c' '*.h' '*.cl' | xargs clang-format --dry-run --Werror
files '*.sh' .ci/run | xargs shellcheck --shell=bash
python3 scripts/layers.py
ruff check --quiet
ruff format --quiet --check

# Each source once, though the vector sources are built for several CPU levels. VkFFT's 30,000 lines are not ours.
mkdir -p build/tidy
python3 - <<'END' | xargs -P "$(getconf _NPROCESSORS_ONLN)" -n 4 clang-tidy -p build/tidy --quiet 2> >(grep -v ' generated.$' >&2)
import json, os
entries = {os.path.relpath(entry["file"]): entry for entry in reversed(json.load(open("build/compile_commands.json")))}
ours = {name: entry for name, entry in entries.items() if not name.startswith("build/")}
ours.pop("src/device/gpu/opencl_fft.c", None)
ours["examples/reconstruct.c"] = {"directory": os.getcwd(), "file": "examples/reconstruct.c",
                                  "command": "cc -Iinclude -c examples/reconstruct.c"}
json.dump(list(ours.values()), open("build/tidy/compile_commands.json", "w"))
print(*ours, sep="\n")
END
exit "$status"
