# SPDX-License-Identifier: MIT
"""Where one error number has several causes, the message names the one at hand."""

import contextlib
import errno
import os
import resource
import subprocess
import sys
import tempfile

import pytest

import rowmap


def refused(number, cause, call, *args, **options):
    with pytest.raises(OSError, match=cause) as caught:
        call(*args, **options)
    assert caught.value.errno == number


@contextlib.contextmanager
def limit(which, value):
    before = resource.getrlimit(which)
    resource.setrlimit(which, (value, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(which, before)


def test_a_full_map():
    m = rowmap.create("plain", max_rows=2)
    refused(errno.E2BIG, "max_rows 2 .erase some", m.assign, [1, 2, 3])
    m.erase([1])
    refused(errno.E2BIG, "1 freed rows in their grace period of 60000 ms", m.assign, [3])
    m.hold()
    m.erase([2])
    refused(errno.E2BIG, "1 freed rows held back", m.assign, [3])
    m = rowmap.create("evicting", max_rows=2, evict="lru")
    refused(errno.E2BIG, "evicts no id whose row the same call returns", m.assign, [1, 2, 3])
    m = rowmap.create("sparse", max_rows=9)
    m.put([1], [8])
    refused(errno.E2BIG, "8 are reserved, .* or were passed over", m.assign, [2])


def test_a_map_that_takes_no_writes(tmp_path):
    m = rowmap.create("m", keys="string")
    m.save(tmp_path / "m.rms")
    refused(errno.EBADF, "read-only .open it", rowmap.open("m", writable=False).assign, ["a"])
    replica = rowmap.load("r", tmp_path / "m.rms", replica=True)
    refused(errno.EREMOTE, "is a replica .write to", replica.erase, ["a"])
    m.seal()
    refused(errno.EROFS, "is sealed .build", m.assign, ["a"])
    refused(errno.EROFS, "is sealed .build", m.apply, tmp_path / "m.rms")


def test_a_missing_feature():
    m = rowmap.create("m")
    refused(errno.ENOTSUP, "option counts", m.top)
    refused(errno.ENOTSUP, "option counts", m.touch, [1])
    refused(errno.ENOTSUP, "option generations", m.generations, [0])
    refused(errno.ENOTSUP, "option dim", m.gather, [1])
    refused(errno.ENOTSUP, "option evict", m.evictions)
    refused(errno.ENOTSUP, "--payload-bytes", m.payloads, [1])
    refused(errno.ENOTSUP, 'processor has no lookup called "mmx"', m.set_simd, "mmx")


def test_keys_rows_and_notes():
    m = rowmap.create("m", keys="string", fields=["a", "b"], max_rows=9, evict="lru")
    refused(errno.EEXIST, "field 0 has this name", m.set_field_name, 1, "a")
    refused(errno.EMSGSIZE, "field's name may have 55", m.set_field_name, 1, "x" * 56)
    refused(errno.EMSGSIZE, "its value 191", m.set_meta, "k", "x" * 192)
    refused(errno.EMSGSIZE, "key 0 is longer", m.assign, ["x" * 70_000], "a")
    refused(errno.EINVAL, "may not be empty", m.set_meta, "", "x")
    refused(errno.EINVAL, "ticket 5", m.release, 5)
    refused(errno.EINVAL, "cursor is past", m.evictions, 5)
    refused(errno.EINVAL, "has its name already", m.link)
    refused(errno.EDOM, "unknown ids are not all below max_rows 9", m.set_unknown, 9)
    refused(errno.EDOM, "row 9 is", m.put, ["k"], [9], "a")
    m.put(["k"], [0], "a")
    m.set_unknown(range(1, 3))
    refused(errno.EADDRINUSE, "it has another id", m.put, ["l"], [0], "a")
    refused(errno.EADDRINUSE, "one of several for unknown", m.put, ["l"], [1], "a")
    refused(errno.EADDRINUSE, "row 0 has an id", m.set_unknown, range(2))
    refused(errno.ENODATA, "is not in the map", m.key_of, m.ids(["a long key"], "a")[0])
    m = rowmap.create("hashes", keys="string", keep_keys=False)
    refused(errno.ENODATA, "created to drop keys", m.keys_at, m.assign(["a long key"]))


def test_snapshots(tmp_path):
    m, other = rowmap.create("m"), rowmap.create("other")
    whole, delta = tmp_path / "0.rms", tmp_path / "1.rms"
    m.assign([1, 2])
    m.save(delta, since=m.save(whole))
    refused(errno.ENOENT, "No such file", rowmap.load, "n", tmp_path / "none")
    refused(errno.ENOENT, "No such file", m.save, tmp_path / "none" / "f")
    refused(errno.ENOENT, "there is no directory", rowmap.load, tmp_path / "none" / "n", whole)
    refused(errno.ENOSPC, "No space left on device: '/dev/full'", m.save, "/dev/full")
    refused(errno.EEXIST, "is a map, which the output", m.save, rowmap.path("other"))
    refused(errno.EEXIST, "different vocabulary", rowmap.load, "other", whole, if_absent=True)
    refused(errno.EDOM, "needs 2 rows", rowmap.load, "n", whole, max_rows=1)
    refused(errno.EXDEV, "not taken from this map", other.save, tmp_path / "f", since=whole)
    refused(errno.EXDEV, "was not loaded from a snapshot", other.apply, delta)
    refused(errno.EXDEV, "whole snapshot", rowmap.load("n", whole).apply, whole)
    refused(errno.ENOLINK, "load the snapshot that it follows", rowmap.load, "o", delta)
    ends = os.pipe()
    refused(errno.ESPIPE, "pipe", rowmap.inspect, ends[0])
    for end in ends:
        os.close(end)


def test_the_limits_of_a_process(backend):
    rowmap.create("m")
    with limit(resource.RLIMIT_NOFILE, 3):
        refused(errno.EMFILE, "limit of 3 open files", rowmap.open, "m")
        refused(errno.EMFILE, "limit of 3 open files", rowmap.create, "n")
    with limit(resource.RLIMIT_AS, 100 << 30):
        refused(errno.ENOMEM, "address space, not of memory.*ulimit -v", rowmap.open, "m")
    if backend == "shm":
        with limit(resource.RLIMIT_FSIZE, 1 << 30):
            refused(errno.EFBIG, "ulimit -f", rowmap.create, "n")


def test_a_file_that_is_no_longer_a_map(cli):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        rowmap.create(f"{folder}/m", max_rows=1).close()
        with open(f"{folder}/m", "ab") as file:
            file.write(b"more")
        assert "truncated it or added to it" in cli("stat", f"{folder}/m", status=1)
    assert "the path is too long" in cli("stat", "/" + "x/" * 3000, status=1)


THOUSAND = """
import resource, rowmap
resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
maps = [rowmap.create(f"t{i}", keys="string") for i in range(1000)]
print(sum(m.assign(["a long key"])[0] == 0 for m in maps))
"""

CROWDED = """
import rowmap
maps = [rowmap.create("m", max_rows=2**31 - 1, keys="string")]
try:
    while True:
        maps.append(rowmap.open("m", writable=False))
except OSError as error:
    print(error)
"""


def python(script):
    return subprocess.check_output([sys.executable, "-c", script], text=True)


def test_a_thousand_maps_open_in_one_process():
    assert python(THOUSAND) == "1000\n"


def test_a_crowded_address_space_is_not_called_memory():
    assert "has no such range left" in python(CROWDED)
