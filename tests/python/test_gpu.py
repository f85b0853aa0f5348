# SPDX-License-Identifier: MIT
"""A mirror gives what its map gives, with each of the map's features."""

import copy
import errno
import gc
import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import gpus
import numpy as np
import pytest

import rowmap

EDGES = np.array([0, 1, 2**31, 2**32, 2**63 - 1, 2**63, 2**64 - 2, 2**64 - 1], np.uint64)
DTYPES = ["float32", "float16", "bfloat16", "int8"]


@pytest.fixture
def random():
    return np.random.default_rng(1)


def agree(g, m, keys, **options):
    keys = np.asarray(keys)
    for call in "lookup", "find":
        rows = getattr(g, call)(g.upload(keys), **options).numpy()
        np.testing.assert_array_equal(rows, getattr(m, call)(keys, **options), strict=True)


def near(ours, hosts):
    assert (ours.shape, ours.dtype) == (hosts.shape, hosts.dtype)
    np.testing.assert_allclose(ours.numpy(), hosts, rtol=1e-5, atol=1e-5)


def test_every_id_is_a_key():
    m = rowmap.create("m")
    with m.gpu() as g:
        agree(g, m, EDGES)
        m.assign(EDGES)
        assert g.lookup(g.upload(EDGES)).numpy().tolist() == [-1] * 8
        assert g.sync() == len(g) == 8 and g.sync() == 0
        assert g.lookup(g.upload(EDGES)).numpy().tolist() == list(range(8))
        for dtype in "i8", "i4", "u4":
            agree(g, m, EDGES.astype(dtype))
        assert g.stat().keys() == rowmap.MirrorStats.__annotations__.keys()
        assert g.stat()["fingerprint"] == m.stat()["fingerprint"] and g.stat()["name"]


@pytest.mark.parametrize("shape", [(), (0,), (1,), (3, 0), (0, 3), (2, 3, 4), (1025,)])
def test_shapes(shape, random):
    m = rowmap.create("m", max_rows=8, dim=3, init_scale=1)
    m.assign(range(8))
    g, keys = m.gpu(), np.asarray(random.integers(0, 10, shape))
    agree(g, m, keys)
    near(g.gather(g.upload(keys)), m.gather(keys))
    for mode in "sum", "mean":
        near(g.pool(g.upload(keys), mode=mode), m.pool(keys, mode=mode))
    assert np.array_equal(g.assign(g.upload(keys % 8)).numpy(), keys % 8)


def test_fields_and_unknown_rows(random):
    m = rowmap.create("m", fields=["a", "b", "c"], reserved_rows=9, max_rows=99, dim=2)
    m.set_vectors(range(99), random.normal(size=(99, 2)))
    m.set_unknown(range(5), "a")
    m.assign(random.integers(0, 20, (12, 3)))
    g, keys = m.gpu(), random.integers(0, 30, (40, 3))
    for _ in range(2):
        agree(g, m, keys)
        for fields in "c", 1, ["b", "c"], ["c", "a"], [2, 2, 0], [1]:
            some = keys if isinstance(fields, str | int) else keys[:, : len(fields)]
            agree(g, m, some, fields=fields)
            near(g.pool(g.upload(some), fields=fields), m.pool(some, fields=fields))
        near(g.gather(g.upload(m.ids(keys)), ids=True), m.gather(keys))
        m.set_unknown(range(5, 9), "c")
        g.sync()
    rows = g.assign(g.upload(keys[:9, :2]), ["c", "a"]).numpy()
    assert np.array_equal(rows, m.find(keys[:9, :2], ["c", "a"])) and rows.min() >= 9


def test_strings_go_as_their_ids():
    m = rowmap.create("m", keys="string", reserved_rows=4, unknown=range(4))
    words = ["a", "a key too long to be its own id", "absent", "another that is long, and absent"]
    m.assign(words[:2])
    g = m.gpu()
    ids = g.upload(m.ids(words))
    assert np.array_equal(g.lookup(ids, ids=True).numpy(), m.lookup(words))
    with pytest.raises(TypeError, match=r"strings.*ids=True"):
        g.lookup(ids)
    assert g.assign(ids, ids=True).numpy().tolist() == m.find(words).tolist() == [4, 5, 6, 7]
    with pytest.raises(OSError, match="given only the id"):
        m.keys_at([7])


def test_an_assign_keeps_keys_that_are_hashed():
    m = rowmap.create("m", fields=2)
    g = m.gpu()
    assert m.keys_at(g.assign(g.upload(EDGES.reshape(-1, 2))).numpy()) == EDGES.tolist()


@pytest.mark.parametrize("vectors", ["device", "host"])
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("dim", [1, 13, 128])
def test_pooling(dim, dtype, vectors, random):
    m = rowmap.create("m", max_rows=60, dim=dim, dtype=dtype, init_scale=1)
    m.assign(range(50))
    g = m.gpu(vectors=vectors)
    keys, weights = random.integers(0, 60, 90), random.normal(size=90).astype("f4")
    offsets = np.array([0, 0, 1, 40, 40, 90, 90])
    there = g.upload(keys)
    assert g.stat()["vectors"] == vectors
    for _ in range(2):
        near(g.gather(there), m.gather(keys))
        for kind in "i8", "i4":
            ends = g.upload(offsets.astype(kind))
            near(g.pool(there, ends), m.pool(keys, offsets))
        near(g.pool(there, ends, "mean"), m.pool(keys, offsets, "mean"))
        near(g.pool(there, ends, weights=g.upload(weights)), m.pool(keys, offsets, weights=weights))
        m.set_vectors(m.assign([3, 55]), random.normal(size=(2, dim)))
        m.erase([keys[0]])
        g.sync()


def test_a_matrix_of_the_callers(random):
    m = rowmap.create("m")
    m.assign(range(100, 110))
    g, keys, matrix = m.gpu(), random.integers(98, 112, (5, 4)), np.float32(random.random((10, 6)))
    near(g.gather(g.upload(keys), g.upload(matrix)), m.gather(keys, matrix))
    near(g.pool(g.upload(keys), matrix=g.upload(matrix)), m.pool(keys, matrix=matrix))
    with pytest.raises(OSError, match="needs the option dim"):
        g.gather(g.upload(keys))
    assert np.isnan(g.gather(g.upload([109]), g.upload(matrix[:9])).numpy()).all()
    with pytest.raises(OSError, match="matrix") as past:
        g.wait()
    assert past.value.errno == errno.EDOM


def test_sync_sends_updated_and_set_vectors():
    m = rowmap.create("m", max_rows=10_000, dim=2)
    keys = m.assign(range(10_000))[[7, 9000]]
    g = m.gpu(vectors="device")
    m.sgd(keys[:1], [[1, 2]], lr=1)
    assert not g.gather(g.upload(keys)).numpy().any()
    assert g.sync() == 1
    m.set_vectors([9000], [[5, 5]])
    assert g.sync() == 1
    assert g.gather(g.upload(keys)).numpy().tolist() == [[-1, -2], [5, 5]]
    assert g.sync(all_vectors=True) == 10_000
    assert g.gather(g.upload(keys)).numpy().tolist() == [[-1, -2], [5, 5]]


@pytest.mark.parametrize("writable", [True, False])
@pytest.mark.parametrize(
    "options",
    [
        dict(max_rows=3000),
        dict(max_rows=400, evict="lru", dtype="int8"),
        dict(grow=True, dtype="bfloat16", fields=2),
        dict(max_rows=3000, admit_after=2, reserved_rows=3, unknown=range(3)),
    ],
    ids=["plain", "evicting", "growing", "admitting"],
)
def test_random_churn(options, writable, random):
    m = rowmap.create("m", dim=4, init_scale=1, grace=0, **options)
    reader = rowmap.open("m", writable=writable)
    mirrors = [reader.gpu(vectors="device"), reader.gpu(vectors="host")]
    every = np.concatenate([EDGES, random.integers(0, 2**64, 992, np.uint64)]).reshape(-1, 2)

    def some():
        return every[random.integers(0, len(every), random.integers(0, 60))]

    def rewrite():
        rows = np.unique(m.find(some()))
        m.set_vectors(rows[rows >= 0], random.normal(size=((rows >= 0).sum(), 4)))

    changes = [lambda: m.assign(some())] * 3 + [lambda: m.erase(some()), rewrite, m.end_epoch]
    changes.append(lambda: m.resize(int(random.integers(1000, 5000))))
    if writable:
        changes.append(lambda: mirrors[0].assign(mirrors[0].upload(some())))
    for _ in range(25):
        for choice in random.integers(0, len(changes), 4):
            changes[choice]()
        g = mirrors[random.integers(2)]
        g.sync()
        agree(g, m, every)
        near(g.gather(g.upload(every)), m.gather(every))
    assert len(m) > 300


def test_a_replica_that_deltas_feed(tmp_path, random):
    m = rowmap.create("m", max_rows=500, dim=3, init_scale=1, grace=0)
    keys = np.arange(400) * 7919
    m.assign(keys[:100])
    base = m.save(tmp_path / "full")
    replica = rowmap.load("replica", tmp_path / "full", replica=True)
    g = rowmap.open("replica", writable=False).gpu()
    for step in range(5):
        m.erase(random.choice(keys, 60))
        m.assign(random.choice(keys, 60))
        m.sgd(keys[::9], np.ones((45, 3)), lr=0.1)
        base = m.save(tmp_path / f"delta-{step}", since=base)
        replica.apply(tmp_path / f"delta-{step}")
        assert 0 < g.sync() < 300
        agree(g, m, keys)
        near(g.gather(g.upload(keys)), m.gather(keys))


def test_assign_sends_only_the_misses():
    m = rowmap.create("m", max_rows=1003)
    m.assign(range(1000))
    g = m.gpu()
    keys = [*range(1000), 5000, 4000, 5000]
    assert g.assign(g.upload(keys)).numpy().tolist() == [*range(1000), 1000, 1001, 1000]
    assert m[4000] == 1001 and 2 <= g.stat()["keys_fetched"] <= 3
    with pytest.raises(rowmap.MapFull) as full:
        g.assign(g.upload([1, 6000, 7000]))
    assert full.value.rows.numpy().tolist() == [1, 1002, -1]
    agree(g, m, [6000, 7000])
    reading = rowmap.open("m", writable=False).gpu()
    with pytest.raises(OSError, match="read-only"):
        reading.assign(g.upload([8000]))


def test_a_sync_divides_the_work_of_all_streams():
    m = rowmap.create("m", grace=0)
    m.assign([7])
    g, streams = m.gpu(), [gpus.new_stream() for _ in range(3)]
    keys = g.upload([7, 8])
    before = g.lookup(keys, stream=streams[0])
    m.erase([7])
    m.assign([8])
    g.sync(stream=streams[1])
    assert g.lookup(keys, stream=streams[2]).numpy().tolist() == [-1, m[8]]
    assert before.numpy().tolist() == [0, -1]


@pytest.mark.parametrize("vectors", ["device", "host"])
def test_a_graph_stays_right_as_the_mirror_grows(vectors):
    m = rowmap.create("m", dim=8, grow=True, init_scale=1, fields=2)
    g, stream, graph = m.gpu(vectors=vectors), gpus.new_stream(), gpus.Graph()
    keys = np.arange(0, 20_000, 100).reshape(-1, 2)
    there, first = g.upload(keys), g.stat()["capacity"]
    rows, sums = g.lookup(there, [1, 0]), g.pool(there)
    g.wait()
    with graph.capturing(stream):
        g.lookup(there, [1, 0], out=rows, stream=stream)
        g.pool(there, out=sums, stream=stream)
    for count in 10, 1000, 20_000:
        m.assign(np.arange(count).repeat(2).reshape(-1, 2))
        m.erase([[100, 100]])
        g.sync(stream=stream)
        graph.launch()
        assert np.array_equal(rows.numpy(stream), m.lookup(keys, [1, 0]))
        near(sums, m.pool(keys))
    assert g.stat()["capacity"] > first


def test_what_a_graph_cannot_capture_is_refused_and_spoils_nothing():
    m = rowmap.create("m", fields=2)
    m.assign([[7, 8]])
    g, stream, graph = m.gpu(), gpus.new_stream(), gpus.Graph()
    keys, rows = g.upload([[7, 8]]), g.upload(np.int32([[9, 9]]))
    with graph.capturing(stream):
        for kind, words, call in (
            (RuntimeError, "out=", lambda: g.lookup(keys, stream=stream)),
            (RuntimeError, "call once", lambda: g.lookup(keys, [1, 0], out=rows, stream=stream)),
            (RuntimeError, "capture", lambda: g.upload([1], stream)),
            (OSError, "captur", lambda: g.sync(stream=stream)),
            (OSError, "captur", lambda: g.wait(stream)),
            (OSError, "captur", lambda: g.assign(keys, out=rows, stream=stream)),
        ):
            with pytest.raises(kind, match=words):
                call()
        g.lookup(keys, out=rows, stream=stream)
    graph.launch()
    assert rows.numpy(stream).tolist() == [[0, 1]]


def test_threads_share_a_mirror_until_one_closes_it():
    m = rowmap.create("m")
    g = m.gpu()

    def work(number):
        stream = gpus.new_stream()
        with pytest.raises(ValueError, match="is closed"):
            for step in range(10**6):
                keys = np.arange(20) + step * 10 + number * 5
                there = g.upload(keys, stream)
                assert np.array_equal(g.assign(there, stream=stream).numpy(), m.find(keys))
                assert np.array_equal(g.lookup(there, stream=stream).numpy(), m.find(keys))
                if step == 40:
                    g.close()

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, range(3)))
    assert len(m) > 400


def test_a_mirror_outlasts_its_map_and_a_result_its_mirror():
    with rowmap.temporary() as m:
        g = m.gpu()
    rows = g.assign(g.upload([7, 9, 7]))
    assert repr(g) == "<rowmap.Mirror 'temporary' on cuda:0>"
    g.close()
    assert rows.numpy().tolist() == [0, 1, 0]
    with pytest.raises(ValueError, match="closed"):
        m.gpu()


def test_wrong_arguments():
    m = rowmap.create("m", max_rows=4, dim=2)
    g, f = m.gpu("cuda:0"), rowmap.create("f", fields=["a", "b"]).gpu(0)
    keys, narrow, up = g.upload([1, 2, 3]), g.upload(np.int32([1])), g.upload
    for kind, words, call in (
        (ValueError, "not a GPU", lambda: m.gpu("cpu")),
        (ValueError, "out of range", lambda: m.gpu(-1)),
        (OSError, "99", lambda: m.gpu(99)),
        (ValueError, "not one of auto", lambda: m.gpu(vectors="disk")),
        (ValueError, "capacity", lambda: m.gpu(capacity=-1)),
        (TypeError, "keys .* not on the host", lambda: g.lookup(np.arange(3))),
        (TypeError, "keys .* not on the host", lambda: g.lookup([1])),
        (TypeError, "offsets .* not on the host", lambda: g.pool(keys, [0, 3])),
        (TypeError, "with __dlpack__", lambda: g.lookup(None)),
        (TypeError, "keys must be int64.*not float64", lambda: g.lookup(up([1.0]))),
        (TypeError, "out must be int32", lambda: g.lookup(keys, out=up([1, 2, 3]))),
        (ValueError, "out has the shape", lambda: g.lookup(keys, out=up(np.int32([1, 2])))),
        (TypeError, "not a CUDA stream", lambda: g.lookup(keys, stream="fast")),
        (ValueError, "no CUDA stream", lambda: g.sync(stream=-1)),
        (ValueError, "has no fields", lambda: g.lookup(keys, "a")),
        (ValueError, "no field 'c'", lambda: f.lookup(keys, "c")),
        (ValueError, "last axis must be the 2 fields", lambda: f.lookup(keys)),
        (ValueError, "excludes fields", lambda: f.lookup(keys, "a", ids=True)),
        (ValueError, "not one of sum", lambda: g.pool(keys, mode="max")),
        (ValueError, "one more than the bags", lambda: g.pool(keys, up([[0, 3]]))),
        (ValueError, "offsets must rise", lambda: g.pool(keys, up([0]))),
        (ValueError, "overlap", lambda: g.assign(narrow, out=narrow)),
        (ValueError, "need mode", lambda: g.pool(keys, mode="mean", weights=keys)),
        (ValueError, "weights have the shape", lambda: g.pool(keys, weights=up(np.float32([1])))),
        (TypeError, "two axes", lambda: g.gather(keys, up(np.float32([1])))),
        (TypeError, "not integers or floats", lambda: up(["a"])),
        (TypeError, r"numpy\(\) copies", lambda: m.lookup(keys)),
        (TypeError, "cannot be pickled", lambda: pickle.dumps(g)),
        (TypeError, "cannot be pickled", lambda: copy.copy(keys)),
    ):
        with pytest.raises(kind, match=words):
            call()
    agree(g, m, [1])


@pytest.mark.parametrize("offsets", [[0, 4], [1, 3], [0, 2], [0, 3, 1, 3], [0, -1, 3]])
def test_wrong_offsets_are_told_once(offsets):
    g = rowmap.create("m", max_rows=4, dim=2).gpu()
    sums = g.pool(g.upload([1, 2, 3]), g.upload(offsets))
    with pytest.raises(ValueError, match="offsets"):
        g.wait()
    g.wait()
    assert np.isnan(sums.numpy()).any()


def test_an_array_on_another_device():
    if rowmap.gpu_count() < 2:
        pytest.skip("there is only one GPU")
    m = rowmap.create("m")
    m.assign([7])
    first, second = m.gpu(0), m.gpu("cuda:1")
    agree(second, m, [7, 8])
    with pytest.raises(ValueError, match="device, cuda:0, not on cuda:1"):
        first.lookup(second.upload([7]))


def test_with_no_driver(tmp_path):
    code = """import rowmap
m = rowmap.temporary()
try:
    m.gpu()
except OSError as error:
    print(rowmap.gpu_count(), m.assign([7]), error)"""
    printed = gpus.in_new_process(code, ROWMAP_CUDA_DRIVER=str(tmp_path / "libcuda.so.1"))
    assert printed.startswith("0 [0] ") and "driver" in printed and "libcuda.so.1" in printed


def test_with_no_device():
    code = """import rowmap
try:
    rowmap.temporary().gpu()
except OSError as error:
    print(rowmap.gpu_count(), error.strerror)"""
    printed = gpus.in_new_process(code, CUDA_VISIBLE_DEVICES="", ROWMAP_TEST_DRIVER="devices=0")
    assert printed.startswith("0 the driver finds no GPU")


@gpus.needs_stand_in
def test_running_out_of_memory():
    m = rowmap.create("m", max_rows=100_000, dim=64, init_scale=1)
    m.assign([7])
    g = m.gpu(vectors="none")
    keys, many = g.upload([7, 8]), g.upload(np.arange(100_000))
    m.assign(range(8, 3000))
    gc.collect()
    with gpus.setting("memory", gpus.knob("used") + 20_000):
        for call in g.sync, lambda: g.lookup(many), lambda: m.gpu(vectors="device"):
            with pytest.raises(OSError, match="GPU 0 is out of memory") as lack:
                call()
            assert lack.value.errno == errno.ENOMEM
        assert g.lookup(keys).numpy().tolist() == [0, -1]
    with gpus.setting("memory", gpus.knob("used") + 2**22), m.gpu() as small:
        assert small.stat()["vectors"] == "host"
        near(small.gather(keys), m.gather([7, 8]))
    assert g.sync() == 2992 and g.lookup(keys).numpy().tolist() == [0, 1]


@gpus.needs_stand_in
def test_each_call_of_the_driver_may_fail():
    m = rowmap.create("m", max_rows=9, dim=1, init_scale=1)
    m.assign([7])

    def fails(nth):
        """Freeing is left out, since a failure to free must lose the thing."""
        kept = []
        with gpus.setting("fail_in", nth):
            try:
                kept.append(g := m.gpu(vectors="none"))
                kept.append(keys := g.upload([7, 8]))
                kept.append(rows := g.lookup(keys))
                assert rows.numpy().tolist() == [0, -1]
            except OSError as error:
                assert error.errno == errno.EIO and "driver failed" in error.strerror
                return True
        return False

    gc.collect()
    objects, nth = gpus.knob("objects"), 1
    while fails(nth):
        assert gpus.knob("objects") == objects, nth
        nth += 1
    assert nth > 50


@pytest.mark.filterwarnings("ignore:.*fork")
def test_after_a_fork():
    m = rowmap.create("m")
    g = m.gpu()
    keys = g.upload([7])
    rows = g.assign(keys)
    if not (child := os.fork()):
        status = 1
        try:
            for call in lambda: g.lookup(keys), g.sync, m.gpu, rows.numpy, rowmap.gpu_count:
                with pytest.raises(ChildProcessError, match="fork"):
                    call()
            g.close()
            m.assign([8])
            status = 0
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0 and g.sync() == 1
    agree(g, m, [7, 8])


def test_exiting_with_work_under_way():
    code = """import rowmap
g = rowmap.temporary().gpu()
rows = [g.lookup(g.upload([7]))]
rows += [rows, rows[0].__dlpack__()]
print(rows[0])"""
    assert gpus.in_new_process(code) == "<rowmap.DeviceArray int32 (1,) on cuda:0>\n"
