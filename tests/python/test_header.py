"""The Python package's declarations against the header, as the C compiler reads it."""

import ctypes as c
import re
from pathlib import Path

from hz_rerank import _abi, maps
from support import run

ROOT = Path(__file__).resolve().parents[2]
HEADER = re.sub(r"/\*.*?\*/", "", (ROOT / "include/hz_rerank.h").read_text(), flags=re.S)
CALLS = {
    name: (result, arguments)
    for result, name, arguments in re.findall(r"^(int|void|const char) \*?hz_(\w+)\((.*?)\);", HEADER, re.M | re.S)
}


def test_every_call_is_declared_with_its_arguments():
    def letters(arguments):
        kinds = {"int": "i", "size_t": "z", "float": "f", "double": "d"}
        return "".join("p" if "*" in argument else kinds[argument.split()[-2]] for argument in arguments.split(","))

    statuses = {name: letters(given) for name, (result, given) in CALLS.items() if result == "int"}
    assert statuses.pop("is_verified") == "fi" and statuses == _abi.CHECKED
    assert {name: letters(given) for name, (result, given) in CALLS.items() if result == "void"} == dict.fromkeys(
        _abi.FREEING, "p"
    )
    assert {name for name, (result, _) in CALLS.items() if result == "const char"} == {"version", "last_error"}


def test_every_call_but_the_older_twin_of_rerank_is_wrapped():
    source = "".join(path.read_text() for path in (ROOT / "python/hz_rerank").glob("*.py"))
    assert set(CALLS) - set(re.findall(r"library\.hz_(\w+)", source)) == {"reRank_By_Geometric_Verification"}


def test_every_struct_has_the_headers_fields_types_and_places(tmp_path):
    numbers = {
        c.c_int: "int",
        c.c_uint32: "uint32_t",
        c.c_uint64: "uint64_t",
        c.c_int64: "int64_t",
        c.c_float: "float",
        c.c_double: "double",
    }
    structs, checks = re.findall(r"typedef struct (\w+) \{(.*?)\}", HEADER, re.S), []
    for name, body in structs:
        ours = getattr(_abi, name)
        assert [field for field, _ in ours._fields_] == re.findall(r"(\w+)(?:\[\d+\])?;", body)
        checks.append(f"sizeof({name}) == {c.sizeof(ours)}")
        for field, kind in ours._fields_:
            member, place = f"(({name}*)0)->{field}", getattr(ours, field)
            checks += [f"offsetof({name}, {field}) == {place.offset}", f"sizeof({member}) == {place.size}"]
            checks += [f"_Generic({member}, {numbers[kind]}: 1, default: 0)"] if kind in numbers else []
    assert len(structs) >= 16
    (tmp_path / "check.c").write_text(
        '#include "hz_rerank.h"\n' + "".join(f'_Static_assert({check}, "{check}");\n' for check in checks)
    )
    run("cc", "-std=c11", "-fsyntax-only", f"-I{ROOT}/include", tmp_path / "check.c")


def test_the_constants_are_the_headers():
    def constants(kind):
        return {
            name.lower(): int(value) for name, value in re.findall(rf"#define HZ_{kind}_(\w+) (-?\d+)$", HEADER, re.M)
        }

    for kind in ("FORMAT", "DESCRIPTOR", "MODEL", "TYPE", "LAYOUT"):
        assert constants(kind) == {name: value for value, name in enumerate(getattr(_abi, f"{kind}S"))}
    for kind, names in (("TRACK", _abi.STATES), ("KIND", _abi.PAIR_KINDS)):
        assert constants(kind) == {name: value for value, name in enumerate(names)}
    assert [name[0] + re.sub(r"\D", "", name) for name in maps.DTYPES] == _abi.TYPES
    names = {"io": "FileError", "internal": "Error", "interrupted": "Interrupted"}
    assert {value: names.get(name, f"{name.title()}Error") for name, value in constants("ERROR").items()} == {
        code: kind.__name__ for code, kind in _abi.ERRORS.items()
    }
