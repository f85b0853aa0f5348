# SPDX-License-Identifier: MIT
import asyncio
import gc
import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import rowmap


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_agree(method):
    m, ids = rowmap.create("m"), np.arange(5000) * 977
    with multiprocessing.get_context(method).Pool(2) as pool:
        forward, backward = pool.map(m.assign, [ids, ids[::-1]])
    assert np.array_equal(forward, backward[::-1]) and np.array_equal(forward, m.lookup(ids))
    assert sorted(forward) == list(range(5000))


def test_a_pickle_holds_name_and_identity():
    m = rowmap.create("m")
    m.assign(range(1000))
    pickled = pickle.dumps(rowmap.open("m", writable=False))
    assert len(pickled) < 400
    again = pickle.loads(pickled)
    assert again[999] == 999 and not again.stat()["writable"]
    rowmap.create("m", unnamed=True).link(replace=True)
    with pytest.raises(OSError, match="another map"):
        pickle.loads(pickled)


@pytest.mark.parametrize("options", [{}, {"depth": 2}, {"sqpoll": True}, {"overlap": True}])
def test_awaiting_batches(options, backend):
    m, ids = rowmap.create("m"), np.arange(20_000).reshape(20, 10, 100)

    async def main(ring):
        assigned = await asyncio.gather(*(ring.assign(batch) for batch in ids))
        assert np.array_equal(assigned, m.lookup(ids)) and len(m) == ids.size
        assert await ring.erase([5, -5]) == 1
        assert (await ring.lookup([5, 6])).tolist() == [-1, m[6]]

    with m.ring(**options) as ring:
        assert ring.is_uring == (backend == "kernel")
        asyncio.run(main(ring))
    with pytest.raises(ValueError, match="closed"):
        ring.lookup([1])


def test_a_ring_keeps_order_errors_and_keys():
    m = rowmap.create("m", max_rows=2, counts=True)
    ring = m.ring(depth=1)
    batches = [ring.assign([1, 2]), ring.assign([3, 1]), ring.erase([2]), ring.lookup([1, 2])]
    assert batches[3].result().tolist() == [0, -1] and batches[0].done()
    with pytest.raises(rowmap.MapFull) as full:
        batches[1].result()
    assert full.value.rows.tolist() == [-1, 0]
    for _ in range(10):
        ring.touch([1])
    ring.close()
    assert m.usage(0).counts == 12

    words = rowmap.create("words", keys="string")
    assert words.keys_at(words.ring().assign(["a long, hashed key"]).result()) == [
        "a long, hashed key"
    ]


def test_a_ring_refuses_another_thread():
    m = rowmap.create("m")
    with (
        m.ring() as ring,
        ThreadPoolExecutor() as pool,
        pytest.raises(RuntimeError, match="thread"),
    ):
        pool.submit(ring.assign, [1]).result()
    assert len(m) == 0


def test_what_uses_a_map_outlives_its_closing():
    m = rowmap.create("m", max_rows=10, dim=2)
    vectors, pending = m.vectors[3], m.ring()
    m.close()
    pending = pending.assign(np.arange(5))
    rowmap.destroy("m")
    del m
    gc.collect()
    assert pending.result().tolist() == [0, 1, 2, 3, 4]
    del pending
    gc.collect()
    vectors += 1
    assert vectors.tolist() == [1, 1]


def test_snapshots_and_deltas(tmp_path):
    m = rowmap.create("m", keys="string", meta={"version": "7"})
    m.assign(["a", "b"])
    base = m.save(tmp_path / "base")
    assert base == rowmap.inspect(tmp_path / "base") and base["size"] == 2
    replica = rowmap.load("replica", tmp_path / "base", replica=True)
    m.erase(["a"])
    m.save(tmp_path / "1", since=base)
    m.assign(["c"])
    with open(tmp_path / "2", "wb+") as file:
        m.save(file.fileno(), since=tmp_path / "1")
        with pytest.raises(OSError, match="missing"):
            replica.apply(file.fileno())
        replica.apply(tmp_path / "1")
        replica.apply(file.fileno())
    assert replica.lookup(["a", "b", "c"]).tolist() == [-1, 1, 2]
    assert (replica.fingerprint, replica.meta) == (m.fingerprint, {"version": "7"})
    with pytest.raises(OSError, match="replica"):
        replica.assign(["d"])
    replica.report_feed("follower", True, 0)
    assert replica.stat()["role"] == "follower" and replica.stat()["connected"]

    sealed = rowmap.load("m", tmp_path / "base", replace=True, seal=True)
    assert m.stale() and not sealed.stale()
    assert rowmap.load("m", tmp_path / "base", if_absent=True)["a"] == 0
    with pytest.raises(OSError, match="sealed"):
        sealed.erase(["a"])


def test_if_absent_refuses_other_weights(tmp_path):
    for version in "12":
        rowmap.create("stage", max_rows=1, dim=1, unnamed=True).save(tmp_path / version)
    for _ in range(2):
        rowmap.load("m", tmp_path / "1", if_absent=True)
    with pytest.raises(FileExistsError):
        rowmap.load("m", tmp_path / "2", if_absent=True)


def test_a_step_and_a_seal_during_a_save_reach_the_next_delta(tmp_path):
    m = rowmap.create("m", max_rows=1, dim=1)
    m.assign([1])

    def finish(done, total):
        if not m.stat()["sealed"]:
            m.sgd([1], [[1]], lr=-1)
            m.seal()

    m.save(tmp_path / "delta", since=m.save(tmp_path / "base", progress=finish))
    replica = rowmap.load("replica", tmp_path / "base")
    replica.apply(tmp_path / "delta")
    assert replica.vectors.tolist() == [[1]]


def test_a_snapshot_joins_a_chain_of_deltas_that_it_overlaps(tmp_path):
    m = rowmap.create("m")
    m.assign([1])
    chain = [m.save(tmp_path / "0")]

    def meanwhile(done, total):
        if len(chain) == 1:
            m.assign([2])
            chain.append(m.save(tmp_path / "1", since=chain[0]))

    m.save(tmp_path / "base", progress=meanwhile)
    m.assign([3])
    m.save(tmp_path / "2", since=chain[1])
    replica = rowmap.load("replica", tmp_path / "base")
    for delta in "12":
        replica.apply(tmp_path / delta)
    assert replica.lookup([1, 2, 3]).tolist() == [0, 1, 2]


def test_an_exception_in_progress_cancels(tmp_path):
    m = rowmap.create("m")
    m.assign(range(1000))
    with pytest.raises(ZeroDivisionError):
        m.save(tmp_path / "m", progress=lambda done, total: 1 / 0)
    assert list(tmp_path.iterdir()) == []


def test_a_snapshot_from_vocabularies(tmp_path):
    file = tmp_path / "model"
    vocabularies = {"city": np.array(["Oslo", "Lima", "Cairo"], object), "os": ["mac", "Lima"]}
    rows = rowmap.build_snapshot(file, vocabularies, reserved_rows=1, unknown_rows=1)
    assert rows == [range(1, 4), range(5, 7)] and rowmap.list_maps() == []
    m = rowmap.load("m", file)
    assert m.field_names == ["city", "os"]
    assert m.lookup([["Lima", "Lima"], ["Cairo", "?"], ["?", "mac"]]).tolist() == [
        [2, 6],
        [3, 7],
        [4, 5],
    ]

    rowmap.build_snapshot(file, [[2**64 - 1, 3], [], np.array([3])])
    assert rowmap.load("n", file).lookup([[3, 3, 3]]).tolist() == [[1, -1, 2]]
    with pytest.raises(ValueError, match="vocabulary 'x' repeats key 2"):
        rowmap.build_snapshot(file, {"x": ["a", "b", "a"]})
    with pytest.raises(TypeError, match="vocabulary 1, key 0 is 5"):
        rowmap.build_snapshot(file, [["a"], [5]])
    assert rowmap.inspect(file)["size"] == 3
