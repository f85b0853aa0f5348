# SPDX-License-Identifier: MIT
import errno
import threading
import tracemalloc

import numpy as np
import pytest

import rowmap

EXTREMES = [0, 2**63 - 1, 2**63, 2**64 - 2, 2**64 - 1]


def test_the_main_calls(backend):
    m = rowmap.create("m")
    assert m.stat()["backend"] == backend
    assert m.assign([7, 7, 9, 7]).tolist() == [0, 0, 1, 0]
    assert m.lookup([9, 8]).tolist() == [1, -1]
    assert (len(m), 7 in m, 8 in m, m[9]) == (2, True, False, 1)
    assert (m.stat()["hits"], m.stat()["misses"]) == (1, 1)
    m.resize(5000)
    assert m.stat()["capacity"] >= 5000
    assert m.erase([7, 8]) == 1
    assert rowmap.open("m").lookup([7, 9]).tolist() == [-1, 1]
    assert m.keys_at([0, 1, 99]) == [None, 9, None]
    assert m.check()["faults"] == {} and m.check()["ids"] == 1
    assert rowmap.list_maps() == [("m", rowmap.path("m"))]
    rowmap.destroy("m")
    assert m.stale() and rowmap.list_maps() == []


@pytest.mark.parametrize("dtype", ["i1", "u1", "<i2", ">u2", "<i4", ">i4", "<u8", ">u8", ">i8"])
def test_any_integer_array(dtype):
    m = rowmap.create("m")
    m.assign(np.arange(120))
    cube = np.arange(120).astype(dtype).reshape(4, 5, 6)
    unaligned = np.frombuffer(b"x" + cube.tobytes(), dtype, offset=1)
    for ids in (cube, cube.T, cube[::-1, 1::2], cube[:0], cube[1, 2, 3], unaligned, cube.tolist()):
        for rows in (m.lookup(ids), m.assign(ids)):
            assert rows.dtype == np.int32 and rows.shape == np.shape(ids)
            assert np.array_equal(rows, ids)


def test_large_ints_are_exact():
    m = rowmap.create("m")
    ids = [*EXTREMES, 2**53, 2**53 + 1]
    assert m.assign(ids).tolist() == list(range(7))
    assert m.lookup(np.array(ids, np.uint64)).tolist() == list(range(7))
    assert m.lookup([[-1, 2**63], [2**53 + 1, np.int8(-2)]]).tolist() == [[4, 2], [6, 3]]
    assert m.lookup(np.array([-1], np.int8)).tolist() == [4]
    assert m.keys_at(range(7)) == ids
    for bad in (2**64, -(2**63) - 1):
        with pytest.raises(OverflowError, match="key 1"):
            m.assign([5, bad])
    assert len(m) == 7


@pytest.mark.parametrize(
    "keys",
    [
        np.array([1.0]),
        [1, 2.0],
        1.0,
        [[1], [2.5]],
        [None],
        ["1"],
        [True],
        [[1], [2, 3]],
        b"12345678",
    ],
)
def test_what_is_no_integer_is_refused(keys):
    m = rowmap.create("m")
    for call in (m.lookup, m.assign, m.erase):
        with pytest.raises(TypeError, match="integers"):
            call(keys)
    assert len(m) == 0


def test_no_keys():
    for m in (rowmap.create("a"), rowmap.create("b", keys="string"), rowmap.create("c", fields=2)):
        assert m.lookup([]).shape == m.assign([]).shape == (0,)
        assert m.erase([]) == m.put([], []) == 0


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_a_contiguous_array_is_not_copied(dtype):
    m, ids = rowmap.create("m"), np.zeros((1000, 100), dtype)
    for call in (m.lookup, m.assign):
        tracemalloc.start()
        rows = call(ids)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert rows.nbytes <= peak < ids.nbytes


def test_the_gil_is_released():
    """Another thread can only see a batch half done if it runs during the call."""
    m, ids, seen = rowmap.create("m"), np.arange(300_000), set()
    writer = threading.Thread(target=m.assign, args=[ids])
    writer.start()
    while writer.is_alive():
        seen.add(len(m))
    assert seen - {0, ids.size}


def test_strings():
    m = rowmap.create("m", keys="string")
    words = ["ab", "ab\0", "\0ab", "", "naïve 词 and long enough to be hashed"]
    assert m.assign(words).tolist() == [0, 1, 2, 3, 4]
    assert m.keys_at(range(5)) == words
    assert m.lookup([word.encode() for word in words]).tolist() == [0, 1, 2, 3, 4]
    for dtype in ("U", ">U50", object):
        assert m.lookup(np.array([[words[4], "x"], ["", "ab"]], dtype).T).tolist() == [
            [4, 3],
            [-1, 0],
        ]
    assert m.lookup(np.array([b"ab"])).tolist() == [0]
    assert m.lookup(rowmap.Strings(b"abx", np.array([0, 2, 2, 3], np.int32))).tolist() == [0, 3, -1]
    assert m.lookup("ab") == 0 and "ab\0" in m and "abc" not in m
    assert m.ids(words[4]) == rowmap.string_id(words[4])
    assert m.keys_at(m.assign([b"\xff"]), raw=True) == [b"\xff"]
    with pytest.raises(TypeError, match="key 1 is nan"):
        m.assign(["new", float("nan")])
    with pytest.raises(TypeError, match="strings"):
        m.lookup(np.arange(3))
    with pytest.raises(ValueError, match="offsets"):
        m.lookup(rowmap.Strings(b"ab", [0, 3]))
    assert len(m) == 6


def test_a_hex_map_parses_as_the_command_does(cli):
    m = rowmap.create("m", keys="hex")
    cli("assign", "m", stdin="68fd1e64\nFF\n")
    assert m.lookup(["0xff", "68FD1E64", 255, "00ff"]).tolist() == [1, 0, 1, 1]
    for bad in ("", "-1", "f f", "f\0", "1_0"):
        with pytest.raises(ValueError, match="hexadecimal"):
            m.assign([bad])


def test_fields_and_unknown_keys():
    m = rowmap.create("m", fields=["user", "item"], reserved_rows=5)
    assert m.assign([[7, 7], [2**60, 7]]).tolist() == [[5, 6], [7, 6]]
    assert m.lookup([7, 2**60], "user").tolist() == [5, 7]
    assert m.lookup([[7, 2**60]], ["item", 0]).tolist() == [[6, 7]]
    assert ("item", 7) in m and ("item", 2**60) not in m
    assert m.keys_at([7]) == [2**60] and m.field_of(m.reverse(6)[0]) == 1
    m.set_unknown(0, "user")
    m.set_unknown(range(1, 5), "item")
    assert m.field("item") == ("item", range(1, 5))
    assert set(m.lookup(np.arange(100, 300, 2), "item")) == {1, 2, 3, 4}
    assert m.lookup([[8, 7]]).tolist() == [[0, 6]] and m.find([[8, 7]]).tolist() == [[-1, 6]]
    assert ("user", 8) not in m
    with pytest.raises(ValueError, match="last axis"):
        m.lookup([7, 7, 7, 7])
    with pytest.raises(ValueError, match="no field 'shop'"):
        m.lookup([7], "shop")


def test_put_names_a_conflict():
    m = rowmap.create("m")
    assert m.put([10, 11], [5, 3]) == 2
    with pytest.raises(OSError, match="row is taken.*key 1, for row 5"):
        m.put([11, 12], [3, 5])
    with pytest.raises(ValueError, match="do not fit"):
        m.put([12], [2**32 + 1])
    assert m.lookup([10, 11, 12]).tolist() == [5, 3, -1]


def test_payloads():
    m = rowmap.create("m", keys="string", payload_bytes=4)
    m.assign(["a", "b"], payloads=np.array([[1, 2], [3, 4]], np.uint16))
    rows, payloads = m.payloads(["b", "c"])
    assert rows.tolist() == [1, -1] and payloads.view(np.uint16).tolist() == [[3, 4], [0, 0]]
    with pytest.raises(ValueError, match="4 bytes"):
        m.assign(["c"], payloads=np.zeros(3, np.uint8))


def test_errors_name_their_cause():
    with pytest.raises(FileNotFoundError, match="no such map.*'absent'"):
        rowmap.open("absent")
    m = rowmap.create("m", max_rows=2)
    with pytest.raises(FileExistsError):
        rowmap.create("m")
    with pytest.raises(rowmap.MapFull) as full:
        m.assign([1, 2, 3, 1])
    assert full.value.rows.tolist() == [0, 1, -1, 0]
    with pytest.raises(OSError, match="read-only") as refused:
        rowmap.open("m", writable=False).erase([1])
    assert refused.value.errno == errno.EBADF
    m.close()
    with pytest.raises(ValueError, match="closed"):
        m.lookup([1])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"capacity": -1}, "capacity"),
        ({"dim": 2**32 + 1, "max_rows": 1}, "dim"),
        ({"max_rows": 2**31}, "max_rows"),
        ({"evict": "lru"}, "needs max_rows"),
        ({"init_scale": 1}, "init_scale"),
        ({"sketch_bytes": 4096}, "needs admit_after"),
        ({"keys": "text"}, "int, hex, string"),
        ({"meta": {"a\0": "b"}}, "NUL"),
    ],
)
def test_bad_options(options, cause):
    with pytest.raises(ValueError, match=cause):
        rowmap.create("m", **options)
    assert rowmap.list_maps() == []


def test_a_refused_assign_counts_the_keys_of_all_its_requests():
    keys = [f"{index:0400}" for index in range(1000)]
    m = rowmap.create("m", keys="string", max_rows=1, evict="lru", admit_after=2)
    m.touch(keys[:2])
    with pytest.raises(rowmap.MapFull):
        m.assign(keys)
    assert m.assign(keys[-1:]).tolist() == [0]
