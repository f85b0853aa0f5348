# SPDX-License-Identifier: MIT
"""rowmap upgrade, on stored maps of layout 1. upgrade-guest.sh has the old release's processes."""

import errno
import fcntl
import os
import signal
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest
from contents import assign_new_keys, describe_contents, describe_live_map
from servers import eventually
from stored import (
    DATA_DIRECTORY,
    MAP_NAMES,
    assert_matches,
    assert_optimizer_state,
    extract_map,
    read_expected,
)

import rowmap

# Offsets in the control page of layout 1.
LAYOUT_VERSION_OFFSET, SEALED_OFFSET, SIZE_OFFSET, LOCK_OFFSET = 8, 148, 256, 640
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="it needs root")


def read_word(file, offset):
    return struct.unpack("<I", os.pread(file.fileno(), 4, offset))[0]


def write_word(path, offset, value):
    with open(path, "r+b") as file:
        os.pwrite(file.fileno(), struct.pack("<I", value), offset)


def read_data_extents(path):
    extents, end = [], 0
    with open(path, "rb") as file:
        while True:
            try:
                start = os.lseek(file.fileno(), end, os.SEEK_DATA)
            except OSError as error:
                assert error.errno == errno.ENXIO
                return b"".join(extents)
            end = os.lseek(file.fileno(), start, os.SEEK_HOLE)
            extents.append(os.pread(file.fileno(), end - start, start))


def assert_unchanged(path, name):
    with open(path, "rb") as file:
        assert read_word(file, LAYOUT_VERSION_OFFSET) == 1
    with rowmap.open(path, writable=False) as m:
        assert_matches(describe_live_map(m), read_expected(f"{name}.rowmap"))


def assert_upgraded(name):
    expected = read_expected(f"{name}.rowmap")
    with open(rowmap.path(name), "rb") as file:
        assert read_word(file, LAYOUT_VERSION_OFFSET) == 2
    m = rowmap.open(name)
    assert_matches(describe_live_map(m), expected)
    assert not m.stat()["writable"] or m.check()["faults"] == {}
    if "new_rows" in expected:
        assert_optimizer_state(m, expected)
        assert assign_new_keys(m) == expected["new_rows"]
        assert m.check()["faults"] == {}


@pytest.mark.parametrize("name", MAP_NAMES)
def test_upgrade_preserves_contents_and_behavior(name, maps):
    path = extract_map(name)
    assert rowmap.upgrade(name) is True
    inode = path.stat().st_ino
    assert rowmap.upgrade(name) is False
    assert path.stat().st_ino == inode and list(maps.iterdir()) == [path]
    assert_upgraded(name)


def test_command_upgrades_every_map_that_it_can(cli):
    extract_map("integers"), extract_map("sealed")
    rowmap.create("current")
    errors = cli("upgrade", "integers", "absent", "current", "sealed", status=1).splitlines()
    assert len(errors) == 3 and "cannot upgrade map" in errors[1] and "absent" in errors[1]
    assert_upgraded("integers"), assert_upgraded("sealed")
    cli("upgrade", "integers", "current")
    cli("upgrade", status=2)


def test_write_before_upgrade_names_the_command(cli):
    path = extract_map("integers")
    assert "rowmap upgrade" in cli("assign", "integers", stdin="1\n", status=1)
    assert_unchanged(path, "integers")


@pytest.mark.parametrize("name", ["early", "integers", "resizing", "sealed", "strings"])
def test_layout_1_map_can_be_saved(name, cli, tmp_path):
    extract_map(name)
    cli("save", name, tmp_path / "saved")
    expected = read_expected(f"{name}.rowmap")
    contents = describe_contents(rowmap.load("loaded", tmp_path / "saved"))
    if name == "strings":
        # No snapshot has a vector that was stored directly into a row without a key.
        del contents["vectors"]
    assert_matches(contents, expected)


@pytest.mark.parametrize(
    ("name", "erased_data"), [("strings", b"ERASED"), ("integers", struct.pack("<Q", 0xE7A5ED14))]
)
def test_upgrade_removes_erased_data(name, erased_data):
    path = extract_map(name)
    assert erased_data in read_data_extents(path)
    rowmap.upgrade(name)
    assert erased_data not in read_data_extents(path)


def test_old_file_is_sealed_and_stays_readable():
    with open(extract_map("integers"), "r+b") as old_file:
        reader = rowmap.open("integers", writable=False)
        rowmap.upgrade("integers")
        assert read_word(old_file, SEALED_OFFSET) == 1
    assert reader.stale() and reader.lookup(np.array([0, 2**63], np.uint64)).tolist() == [1, 2]


def test_chain_of_deltas_continues(tmp_path):
    extract_map("strings")
    copy = rowmap.load("copy", DATA_DIRECTORY / "strings.rms")
    copy.apply(DATA_DIRECTORY / "strings.delta")
    rowmap.upgrade("strings")
    m = rowmap.open("strings")
    m.assign(["a key after the upgrade"], "user")
    m.save(tmp_path / "delta", since=DATA_DIRECTORY / "strings.delta")
    copy.apply(tmp_path / "delta")
    assert describe_contents(copy) == describe_contents(m)
    assert copy.get_vectors([3]).tolist() == [[1, 2, 3]], "the direct store must reach the delta"


def test_delta_since_a_save_of_the_old_sealed_file(tmp_path):
    extract_map("int8")
    old = rowmap.open("int8", writable=False)
    rowmap.upgrade("int8")
    old.save(tmp_path / "base")
    m, copy = rowmap.open("int8"), rowmap.load("copy", tmp_path / "base")
    m.assign([1234])
    m.save(tmp_path / "delta", since=tmp_path / "base")
    copy.apply(tmp_path / "delta")
    assert describe_contents(copy) == describe_contents(m)


def test_replica_takes_its_next_delta():
    extract_map("replica")
    rowmap.upgrade("replica")
    replica = rowmap.open("replica")
    replica.apply(DATA_DIRECTORY / "int8.delta")
    assert_matches(describe_contents(replica), read_expected("int8.delta"))


def test_unknown_row_of_an_early_map_is_never_evicted():
    extract_map("early")
    rowmap.upgrade("early")
    m = rowmap.open("early")
    vector = m.get_vectors([0]).tolist()
    for key in range(500, 560):
        m.assign([key]), m.assign([key])
    assert m.get(77) == 0 and 559 in m
    m.erase([77])
    assert m.gather([1]).tolist() == vector != [[0, 0]]


def test_writer_of_float32_vectors_prevents_the_upgrade():
    path = extract_map("strings")
    with open(path, "r+b"), pytest.raises(OSError, match="open for writing") as raised:
        rowmap.upgrade("strings")
    assert raised.value.errno == errno.EBUSY
    assert_unchanged(path, "strings")


def test_upgrade_waits_for_the_write_in_progress(cli):
    path, token = extract_map("integers"), 7
    with open(path, "rb") as owner:
        lock = struct.pack("hhqqi4x", fcntl.F_RDLCK, os.SEEK_SET, token, 1, 0)
        fcntl.fcntl(owner, fcntl.F_OFD_SETLK, lock)
        write_word(path, LOCK_OFFSET, token << 1)
        assert "run again" in cli("upgrade", "integers", "--timeout", "50ms", status=1)
        assert read_word(owner, LAYOUT_VERSION_OFFSET) == 1 and read_word(owner, SEALED_OFFSET) == 1
    cli("upgrade", "integers")
    assert_upgraded("integers")


def test_damaged_map_is_not_upgraded():
    path = extract_map("integers")
    write_word(path, SIZE_OFFSET, 7)
    inode = path.stat().st_ino
    with pytest.raises(OSError) as raised:
        rowmap.upgrade("integers")
    assert raised.value.errno == errno.EUCLEAN and path.stat().st_ino == inode


def test_symbolic_link_is_preserved(maps):
    (maps / "alias.rowmap").symlink_to(extract_map("integers"))
    rowmap.upgrade("alias")
    assert (maps / "alias.rowmap").is_symlink()
    assert_upgraded("integers")


def test_concurrent_upgrades_replace_the_map_once():
    path = extract_map("resizing")
    command = ["rowmap", "upgrade", "resizing"]
    with open(path, "rb") as file:
        # Upgrades take this lock, so all of them start from the old file.
        fcntl.flock(file, fcntl.LOCK_EX)
        processes = [subprocess.Popen(command, stderr=subprocess.PIPE) for _ in range(8)]
        mappings = [Path(f"/proc/{process.pid}/maps") for process in processes]
        eventually(lambda: all(str(path) in listing.read_text() for listing in mappings))
    messages = [process.communicate()[1] for process in processes]
    assert [process.returncode for process in processes] == [0] * 8
    assert sum(b"upgraded" in message for message in messages) == 1
    assert_upgraded("resizing")


@pytest.mark.parametrize("name", ["integers", "killed", "replica", "sealed"])
def test_killed_upgrade_can_be_repeated(name, maps):
    """Kills the command at each call of each system call that changes a file."""
    sealed_states = set()
    for system_call in "fallocate", "fchmod", "pwrite64", "linkat", "/^rename", "/^unlink":
        for call_number in range(1, 100):
            path = extract_map(name)
            injection = f"inject={system_call}:signal=KILL:when={call_number}"
            command = ["strace", "-o", os.devnull, "-e", injection, "rowmap", "upgrade", name]
            status = subprocess.run(command).returncode
            assert status in (0, -signal.SIGKILL)
            with open(path, "rb") as file:
                if read_word(file, LAYOUT_VERSION_OFFSET) == 1:
                    sealed_states.add(read_word(file, SEALED_OFFSET))
            rowmap.upgrade(name)
            assert_upgraded(name)
            rowmap.destroy(name)
            assert list(maps.iterdir()) == []
            if status == 0:
                break
    assert sealed_states == ({1} if name == "sealed" else {0, 1})


def test_full_filesystem_changes_nothing():
    """Fails each allocation in turn."""
    path = extract_map("strings")
    for call_number in range(1, 100):
        injection = f"inject=fallocate:error=ENOSPC:when={call_number}+"
        command = ["strace", "-o", os.devnull, "-e", injection, "rowmap", "upgrade", "strings"]
        if subprocess.run(command).returncode == 0:
            break
        assert_unchanged(path, "strings")
    assert call_number > 10
    assert_upgraded("strings")


@needs_root
def test_owner_and_group_are_preserved():
    path = extract_map("integers")
    os.chown(path, 1234, 5678)
    rowmap.upgrade("integers")
    assert (path.stat().st_uid, path.stat().st_gid, path.stat().st_mode) == (1234, 5678, 0o100640)


@needs_root
def test_other_user_cannot_upgrade(maps):
    path = extract_map("int8")
    path.chmod(0o666), maps.chmod(0o777)
    if not (child := os.fork()):
        try:
            os.setuid(1234)
            rowmap.upgrade("int8")
        except OSError as error:
            os._exit(error.errno)
        finally:
            os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == errno.EPERM
    path.chmod(read_expected("int8.rowmap")["mode"])
    assert_unchanged(path, "int8")
