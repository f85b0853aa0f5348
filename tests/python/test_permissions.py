# SPDX-License-Identifier: MIT
"""No map or file is more widely readable than its source, or than what it replaces."""

import errno
import gzip
import os
import pickle
import random
import struct
import subprocess
import tempfile
from pathlib import Path

import pytest

import rowmap

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
ALICE, BOB, CAROL = 60001, 60002, 60003
STAFF, GUESTS, NO_GROUP = 61001, 61002, 61003
USER_OBJ, USER, GROUP_OBJ, GROUP, MASK, OTHER = 1, 2, 4, 8, 16, 32


@pytest.fixture(autouse=True)
def output_directory(maps, monkeypatch):
    previous_umask = os.umask(0o022)
    with tempfile.TemporaryDirectory(dir="/dev/shm") as directory:
        os.chmod(directory, 0o777)
        maps.chmod(0o777)
        monkeypatch.chdir(directory)
        yield Path(directory)
    os.umask(previous_umask)


def get_mode(path):
    return os.stat(path).st_mode & 0o7777


def get_permissions(path):
    return os.stat(path).st_uid, os.stat(path).st_gid, get_mode(path)


def set_permissions(path, uid, gid, mode):
    os.chown(path, uid, gid)
    os.chmod(path, mode)


def set_acl(path, mode, named_entries, kind="access", mask=6):
    """`named_entries` has (tag, bits, id) for each. Returns False if the filesystem has no ACLs."""
    base = {USER_OBJ: mode >> 6, GROUP_OBJ: mode >> 3 & 7, MASK: mask, OTHER: mode & 7}
    entries = [*named_entries, *((tag, bits, 2**32 - 1) for tag, bits in base.items())]
    entries.sort(key=lambda entry: (entry[0], entry[2]))
    value = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)
    try:
        os.setxattr(path, f"system.posix_acl_{kind}", value)
    except OSError as error:
        assert error.errno == errno.EOPNOTSUPP
        return False
    return True


def run_as(uid, groups, function):
    """Returns the result of `function`, or its exception. The first group is the primary one."""
    read_fd, write_fd = os.pipe()
    if not (pid := os.fork()):
        try:
            os.setgroups(groups)
            os.setgid(groups[0])
            os.setuid(uid)
            os.write(write_fd, pickle.dumps(function()))
        except Exception as error:
            os.write(write_fd, pickle.dumps(error))
        finally:
            os._exit(0)
    os.close(write_fd)
    with open(read_fd, "rb") as pipe:
        result = pickle.load(pipe)
    os.waitpid(pid, 0)
    return result


def can_read(uid, groups, path):
    return run_as(uid, groups, lambda: os.access(path, os.R_OK))


def create_table(mode=0):
    table = rowmap.create("table", keys="string", dim=2, max_rows=8, mode=mode)
    table.assign(["key"])
    return table


def run_command(*arguments, mode, stdout=None):
    options = [f"--mode={mode:o}"] if mode else []
    subprocess.run(["rowmap", *arguments, *options], stdout=stdout, check=True)


def redirect_command(*arguments, mode):
    with open("output", "wb") as file:
        run_command(*arguments, mode=mode, stdout=file)


WRITERS = {
    "save": lambda table, mode: table.save("output", mode=mode),
    "delta": lambda table, mode: table.save("output", table.save(os.devnull), mode=mode),
    "export_vectors": lambda table, mode: table.export_vectors("output", mode=mode),
    "cli-save": lambda _, mode: run_command("save", "table", "output", mode=mode),
    "cli-vectors": lambda _, mode: run_command("export-vectors", "table", "output", mode=mode),
    "stdout-save": lambda _, mode: redirect_command("save", "table", "-", mode=mode),
    "stdout-vectors": lambda _, mode: redirect_command("export-vectors", "table", "-", mode=mode),
    "stdout-export": lambda _, mode: redirect_command("export", "table", mode=mode),
}


def test_a_new_map_is_private_unless_a_mode_is_given():
    os.umask(0)
    create_table(0o666).save("snapshot")
    Path("keys").write_text("key\n")
    rowmap.create("created")
    rowmap.load("loaded", "snapshot")
    rowmap.load("first", "snapshot", replace=True)
    rowmap.import_vocabulary("imported", "keys")
    for name in ("created", "loaded", "first", "imported"):
        assert get_mode(rowmap.path(name)) == 0o600
    assert get_mode(rowmap.path("table")) == 0o666


@pytest.mark.parametrize("writer", WRITERS)
def test_the_mode_of_an_output_file(writer):
    table = create_table()
    for map_mode, old_mode, given_mode, expected in [
        (0o600, None, 0, 0o600),
        (0o660, None, 0, 0o640),
        (0o666, None, 0, 0o644),
        (0o600, None, 0o664, 0o664),
        (0o640, 0o666, 0, 0o660),
        (0o644, 0o600, 0, 0o600),
        (0o600, 0o600, 0o644, 0o644),
    ]:
        os.chmod(rowmap.path("table"), map_mode)
        if old_mode:
            Path("output").touch()
            os.chmod("output", old_mode)
        WRITERS[writer](table, given_mode)
        assert get_mode("output") == expected, (oct(map_mode), old_mode, given_mode)
        os.remove("output")


def test_a_file_with_other_contents_keeps_its_mode():
    create_table()
    Path("log").write_text("started\n")
    with open("log", "ab") as log:
        run_command("export", "table", mode=0, stdout=log)
    assert (get_mode("log"), Path("log").read_text()) == (0o644, "started\nkey\n")


@pytest.mark.parametrize("operation", ["load", "import"])
def test_the_mode_of_a_replaced_map(operation):
    create_table().save("source")
    replace = rowmap.load
    if operation == "import":
        Path("source").write_text("key\n")
        replace = rowmap.import_vocabulary
    for source_mode, old_mode, given_mode, expected in [
        (0o644, 0o600, 0, 0o600),
        (0o644, 0o666, 0, 0o666),
        (0o640, 0o664, 0, 0o660),
        (0o600, 0o664, 0, 0o600),
        (0o600, 0o600, 0o644, 0o644),
    ]:
        os.chmod("source", source_mode)
        os.chmod(rowmap.path("table"), old_mode)
        replace("table", "source", replace=True, mode=given_mode)
        assert get_mode(rowmap.path("table")) == expected


def test_every_input_of_an_import_limits_the_mode():
    create_table(0o644)
    Path("public").write_text("a\n")
    Path("private").write_text("b\n")
    Path("private.gz").write_bytes(gzip.compress(b"b\n"))
    os.chmod("private", 0o600)
    os.chmod("private.gz", 0o600)
    with open("public", "rb") as public, gzip.open("private.gz") as private:
        for files, expected in [
            ([public], 0o644),
            (["public", "private"], 0o600),
            ([private], 0o600),
        ]:
            os.chmod(rowmap.path("table"), 0o644)
            rowmap.import_vocabulary("table", *files, replace=True)
            assert get_mode(rowmap.path("table")) == expected


def test_build_snapshot_is_private_unless_a_mode_is_given():
    for mode, expected in (0, 0o600), (0o644, 0o644), (0, 0o600):
        rowmap.build_snapshot("output", [["key"]], mode=mode)
        assert get_mode("output") == expected
    with pytest.raises(ValueError, match="mode is out of range"):
        rowmap.build_snapshot("output", [["key"]], mode=0o4755)


@needs_root
def test_a_round_trip_by_root_keeps_owner_and_group():
    table = create_table()
    set_permissions(rowmap.path("table"), ALICE, STAFF, 0o660)
    table.save("snapshot")
    assert get_permissions("snapshot") == (ALICE, STAFF, 0o640)
    rowmap.load("table", "snapshot", replace=True)
    assert get_permissions(rowmap.path("table")) == (ALICE, STAFF, 0o660)
    rowmap.create("table", unnamed=True).link(replace=True)
    assert get_permissions(rowmap.path("table")) == (ALICE, STAFF, 0o660)


@needs_root
def test_the_owner_of_a_replaced_file_gains_no_access():
    Path("output").touch()
    set_permissions("output", BOB, GUESTS, 0o660)
    create_table(0o640).save("output")
    assert get_permissions("output") == (0, GUESTS, 0o600)


@needs_root
def test_a_former_owner_whom_the_source_denies_gains_no_access():
    create_table().save("snapshot")
    assert set_acl("snapshot", 0o644, [(USER, 0, BOB)])
    set_permissions(rowmap.path("table"), BOB, GUESTS, 0o644)
    rowmap.load("table", "snapshot", replace=True)
    assert not can_read(BOB, [NO_GROUP], rowmap.path("table"))


@needs_root
@pytest.mark.parametrize(("map_mode", "expected"), [(0o640, 0o600), (0o604, 0o600), (0o644, 0o644)])
def test_a_setgid_directory_of_another_group(output_directory, map_mode, expected):
    set_permissions(output_directory, 0, GUESTS, 0o2777)
    create_table(map_mode).save("output")
    assert get_permissions("output") == (0, GUESTS, expected)


@needs_root
def test_a_default_acl_does_not_widen_a_snapshot(output_directory):
    if not set_acl(output_directory, 0o777, [(USER, 6, BOB)], "default"):
        pytest.skip("tmpfs has no ACLs")
    create_table(0o640).save("output")
    assert not can_read(BOB, [NO_GROUP], "output")
    assert can_read(CAROL, [0], "output")


@needs_root
def test_an_acl_survives_a_round_trip(backend):
    table = create_table()
    if backend == "kernel":
        assert not set_acl(rowmap.path("table"), 0o600, [(USER, 4, BOB)])
        return
    assert set_acl(rowmap.path("table"), 0o600, [(USER, 4, BOB)])
    table.save("snapshot")
    rowmap.load("table", "snapshot", replace=True)
    for path in ("snapshot", rowmap.path("table")):
        assert can_read(BOB, [NO_GROUP], path)
        assert not can_read(CAROL, [0], path)


def randomize_permissions(generator, path, owner, kind="access"):
    mode = 0o600 | generator.choice([0, 4, 6]) << 3 | generator.choice([0, 4, 4])
    principals = [(USER, BOB), (USER, CAROL), (GROUP, STAFF), (GROUP, GUESTS)]
    chosen = generator.sample(principals, generator.choice([0, 0, 1, 2]))
    if kind == "access":
        set_permissions(path, owner, generator.choice([STAFF, GUESTS]), mode)
    if chosen:
        entries = [(tag, generator.choice([0, 4]), number) for tag, number in chosen]
        set_acl(path, mode, entries, kind, mask=generator.choice([0, 2, 6, 6]))


@needs_root
@pytest.mark.parametrize("seed", range(60))
def test_the_kernel_grants_no_new_reader(output_directory, seed):
    generator = random.Random(seed)
    create_table().save("snapshot")
    source, target = rowmap.path("table"), "output"
    if is_load := seed % 3 == 0:
        source, target = "snapshot", source
    randomize_permissions(generator, source, ALICE)
    set_permissions(output_directory, 0, GUESTS, generator.choice([0o777, 0o2777]))
    randomize_permissions(generator, output_directory, 0, "default")
    if seed % 3 == 1:
        Path(target).touch()
    limits = [source]
    if os.path.exists(target):
        randomize_permissions(generator, target, ALICE)
        limits.append(target)
    memberships = [NO_GROUP], [STAFF], [GUESTS], [STAFF, GUESTS]
    users = [(uid, groups) for uid in (BOB, CAROL) for groups in memberships]
    denied = [
        user for user in users if not run_as(*user, lambda: all(os.access(p, 4) for p in limits))
    ]

    def write_target():
        if is_load:
            rowmap.load("table", source, replace=True)
        else:
            rowmap.open("table").save(target)

    assert run_as(ALICE, generator.choice(memberships), write_target) is None
    assert can_read(ALICE, [NO_GROUP], target)
    assert [user for user in denied if can_read(*user, target)] == []


@needs_root
def test_lookup_reports_are_readable_by_the_readers_of_the_map(output_directory, monkeypatch):
    monkeypatch.setenv("ROWMAP_REPORT_DIR", str(output_directory))
    create_table()
    set_permissions(rowmap.path("table"), ALICE, STAFF, 0o640)
    run_as(BOB, [GUESTS, STAFF], lambda: rowmap.open("table").report_lookups(0))
    (report,) = output_directory.glob(".rowmap-lookups.*")
    assert can_read(CAROL, [STAFF], report) and can_read(ALICE, [NO_GROUP], report)
    assert not can_read(CAROL, [GUESTS], report)


@needs_root
def test_a_refusal_names_the_missing_permission(maps, output_directory):
    create_table().save("snapshot")
    path = rowmap.path("table")

    def assert_message(function, *fragments):
        error = run_as(BOB, [GUESTS], function)
        assert isinstance(error, PermissionError)
        for fragment in (f"uid {BOB} ", *fragments):
            assert fragment in error.strerror

    def open_table():
        return rowmap.open("table", writable=False)

    set_permissions(path, ALICE, STAFF, 0o640)
    details = f"owner {ALICE} and group {STAFF}"
    assert_message(open_table, f"lacks read permission on {path}", "mode 0640", details, "chmod")
    os.chmod(path, 0o644)
    assert_message(lambda: rowmap.open("table", writable=True), f"lacks write permission on {path}")
    assert_message(lambda: open_table().save("output"), f"lacks write permission on {path}")
    output_directory.chmod(0o755)
    assert_message(
        lambda: open_table().export_vectors("output"),
        f"lacks write permission on directory {output_directory}",
    )
    maps.chmod(0o1777)
    assert_message(lambda: rowmap.destroy("table"), "sticky", details)
    maps.chmod(0o755)
    assert_message(lambda: rowmap.create("new"), f"lacks write permission on directory {maps}")
    maps.chmod(0o700)
    assert_message(open_table, f"lacks search permission on directory {maps}", "mode 0700")
