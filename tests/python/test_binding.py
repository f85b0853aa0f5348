# SPDX-License-Identifier: MIT
"""The package repeats what the headers say, and must keep up with them."""

import ctypes
import errno
import inspect
import os
import re
import subprocess

import pytest

import rowmap
from rowmap import _c, _map, _structs

# Their general forms are bound; the last five are for a caller's own io_uring.
LEFT_OUT = """import vectors sgd adagrad decode_vectors add_source output_restrict
    resize lookup_strings assign_strings arrow_pool
    prep_lookup prep_assign prep_erase prep_touch command_result"""


def compile_c(top, lines, *flags):
    command = ["cc", *(flags or ["-fsyntax-only"]), "-I", top / "include", "-xc", "-"]
    return subprocess.check_output(command, input="\n".join(lines), text=True)


def test_every_call_is_offered(top):
    exported = set(re.findall(r"rowmap_(\w+);", (top / "lib/librowmap.map").read_text()))
    extension = "".join(path.read_text() for path in top.glob("lib/python/native/*.c"))
    offered = {*" ".join(_c._CALLS.values()).split(), *re.findall(r"\browmap_(\w+)[()]", extension)}
    assert exported - offered == set(LEFT_OUT.split())


def test_structs_match_the_headers(top):
    lines = ["#include <rowmap/gpu.h>"]
    for name, struct in vars(_structs).items():
        if not isinstance(struct, type) or not hasattr(struct, "_fields_"):
            continue
        c = "struct rowmap" + re.sub("[A-Z]", lambda letter: "_" + letter[0].lower(), name)
        lines.append(f'_Static_assert(sizeof({c}) == {ctypes.sizeof(struct)}, "");')
        for member, _ in struct._fields_:
            offset = getattr(struct, member).offset
            lines.append(f'_Static_assert(offsetof({c}, {member}) == {offset}, "");')
    assert len(lines) > 100
    compile_c(top, lines)


def test_constants_match_the_headers(top):
    prefixes = dict(BACKENDS="BACKEND", KEYS="KEYS", LAYOUTS="LAYOUT", POLICIES="EVICT")
    prefixes.update(POOLINGS="POOL", ROLES="ROLE", DTYPES="DTYPE", OPTIMIZERS="OPTIMIZER")
    prefixes.update(GPU_VECTORS="GPU_VECTORS")
    includes = ["#include <rowmap/arrow.h>", "#include <rowmap/gpu.h>"]
    headers = compile_c(top, includes, "-E")
    constants = {}
    for name, value in vars(_structs).items():
        if isinstance(value, int):
            constants[f"ROWMAP_{name}"] = value
        elif isinstance(value, tuple):
            choices = {f"ROWMAP_{prefixes[name]}_{c.upper()}": n for n, c in enumerate(value)}
            assert choices.keys() == set(re.findall(rf"ROWMAP_{prefixes[name]}_\w+", headers))
            constants.update(choices)
    assert len(constants) > 40
    checks = (f'_Static_assert({name} == {value}ULL, "");' for name, value in constants.items())
    compile_c(top, [*includes, *checks], "-w", "-fsyntax-only")


def test_every_setting_is_offered_with_its_limit(top):
    header = "#include <rowmap-settings.h>"
    row = "#define ROW(member, ...) @member@"
    rows = compile_c(top, [header, row, "RM_SETTINGS(ROW, ROW, ROW)"], "-E")
    renamed = {"grace_ms": "grace", "flags": "keep_keys"}
    members = {renamed.get(member, member) for member in re.findall(r"@ ?(\w+) ?@", rows)}
    others = {"name", "unknown", "meta", "unnamed", "exist_ok"}
    assert members == inspect.signature(rowmap.create).parameters.keys() - others

    lines = ["#include <rowmap.h>", header, "#define ROW(member, most, ...) most_##member = most,"]
    lines.append("enum { RM_SETTINGS(ROW, RM_SKIP, ROW) };")
    lines += [f'_Static_assert(most_{m} == {most}, "");' for m, most in _map._LIMITS.items()]
    compile_c(top, lines)


def test_a_bad_descriptor_is_not_blamed_on_the_map(tmp_path):
    m = rowmap.create("m")
    m.save(tmp_path / "m.rms")
    for call, flags, cause in (
        (m.save, os.O_RDONLY, "not open for writing"),
        (m.apply, os.O_WRONLY, "not open for reading"),
    ):
        fd = os.open(tmp_path / "m.rms", flags)
        with pytest.raises(OSError, match=cause) as wrong_way:
            call(fd)
        os.close(fd)
        with pytest.raises(OSError, match="Bad file descriptor") as closed:
            call(fd)
        assert wrong_way.value.errno == closed.value.errno == errno.EBADF


def test_typed_results_match_what_comes_back(tmp_path, cli):
    m = rowmap.create("m")
    for kind, value in (
        (rowmap.Stats, m.stat()),
        (rowmap.Snapshot, m.save(tmp_path / "m")),
        (rowmap.Report, m.check()),
    ):
        assert kind.__annotations__.keys() == value.keys()
    assert cli("--version") == f"rowmap {rowmap.__version__}\n"
