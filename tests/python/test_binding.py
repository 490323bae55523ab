"""ctypes checks nothing, so the compiler checks what the package believes of the headers."""

import ctypes
import re
import subprocess

from sideband import _errors, _native, _options, _scan, _structs, narrow

STRUCTS = [kind for name, kind in vars(_structs).items() if name.startswith("sb_")]
SCALARS = {ctypes.c_bool: "bool", ctypes.c_double: "double", ctypes.c_size_t: "size_t"}
HEADERS = ["include/sideband.h", "server/viewer/viewer.h", "python/native/bridge.h"]


def compiler(root, source, *words):
    text = "".join(f'#include "{root / name}"\n' for name in HEADERS) + source
    words = ["cc", "-xc", "-std=c11", f"-I{root / 'include'}", *words, "-"]
    done = subprocess.run(words, input=text, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def claims_about(struct):
    name = struct.__name__
    yield f"sizeof({name}) == {ctypes.sizeof(struct)}"
    for field, kind in struct._fields_:
        member, place = f"(({name} *)0)->{field}", getattr(struct, field)
        yield f"offsetof({name}, {field}) == {place.offset} && sizeof {member} == {place.size}"
        if kind in SCALARS:
            yield f"_Generic({member}, {SCALARS[kind]}: 1, default: 0)"


def test_structs_and_enums_are_the_compilers(source_root):
    claims = [claim for struct in STRUCTS for claim in claims_about(struct)]
    statuses = ["OK", "BAD_OPTION", "BAD_INPUT", "INCOMPLETE", "IO", "NO_MEMORY", "DEVICE", "CANCELLED"]
    assert len(statuses) == len(_errors.BY_STATUS)
    enums = {"": statuses, "METHOD_": _native.METHODS, "SHAPE_": _scan.SHAPES}
    for prefix, names in [*enums.items(), ("", _native.TYPES)]:
        claims += [f"SB_{prefix}{name.upper()} == {number}" for number, name in enumerate(names)]
    claims += [f"SB_FOR_{use.name} == {use.value}" for use in _options.Use]
    claims += [f"SB_NARROW_INT4 == {narrow._INT4}", f"SB_NARROW_INT4_GROUP == {narrow._INT4_BLOCK[1]}"]
    compiler(source_root, "".join(f'_Static_assert({claim}, "{claim}");\n' for claim in claims), "-fsyntax-only")


def agrees(kind, declared):
    declared = declared.replace("const ", "").strip()
    base = re.match(r"\w+", declared)[0]
    if "*" in declared or "[" in declared or base == "sb_progress":
        target = getattr(kind, "_type_", None)
        if target in STRUCTS or target in SCALARS:
            return base == SCALARS.get(target, target.__name__)
        return kind in (ctypes.c_void_p, ctypes.c_char_p) or isinstance(target, type)
    if kind is ctypes.c_int:
        return base in ("int", "sb_status", "sb_method", "sb_shape_guess")
    return base == ("void" if kind is None else SCALARS.get(kind, kind.__name__))


def test_signatures_are_the_headers(source_root):
    text = " ".join(compiler(source_root, "", "-E", "-P").replace("_Bool", "bool").split())
    for name, kinds in _native.SIGNATURES.items():
        result, parameters = re.search(rf'"default"\)\)\) ([\w *]+?) ?\b{name}\((.*?)\);', text).groups()
        declared = [result, *([] if parameters == "void" else parameters.split(","))]
        assert len(declared) == len(kinds), name
        assert all(map(agrees, kinds, declared)), name
