# SPDX-License-Identifier: MIT
"""Map.vectors and Map.raw_vectors, compared with a plain NumPy array."""

import copy
import pickle
import tracemalloc

import numpy as np
import pytest

import rowmap

MATRIX = np.arange(24, dtype=np.float32).reshape(6, 4)
STORES = """
v[[4, 1]] = x[:2]
v[np.array([[4, 1], [0, 4]])] = x[:4].reshape(2, 2, 4)
v[[2, 2]] = x[:2]
v[[]] = 1
v[3] = 5
v[np.int32(3)] = x[:1]
v[3, -1] = 5
v[[4, 1], [0, -1]] = [7, 8]
v[[[4], [1]], [0, 2]] = x[:2, :2]
v[[4, 1], 1:3] = x[:2, :2]
v[:, 0] = x[:, 1]
v[..., 1] = 3
v[None, 2, ..., ::2] = 3
v[-2:] = 1
v[::-2] = x[:3]
v[2:2] = 1
v[:] = x
v[:] = x[None]
v[...] = x[0]
v[1:] = v[:-1]
v[[0, 1]] = v[[1, 0]]
v[v[:, 0] > 9] = 0
v[v % 5 == 0] = -1
v[v[:, 0] > 9, 1] = 0
v[2:4, x[0] < -2] = 0
v[3][0] = 9
v[3][::-1][[0, 1]] = [8, 9]
v[1::2][1:][0, 2] = 9
v[:, 2][[5, 0]] = [8, 9]
v[::-1, ::-1][1] = x[0]
v.T[1, [2, 3]] = 9
v.reshape(6, 2, 2)[4, 1] = 9
v.view(np.int32)[2] = 0
v[1:3] *= 2
v[3] += 1
v[3, 1] += 1
v[[4, 1]] -= x[:2]
v /= np.linalg.norm(v, axis=1, keepdims=True)
for row in v: row += 1
v.fill(3)
v[2].fill(3)
np.copyto(v, x, where=x < -9)
np.add(x, 1, out=v, where=x < -9)
np.divmod(x[:2], 5, out=(v[:2], v[4:]))
np.clip(v, 3, 9, out=v)
np.sum(x, axis=0, out=v[1])
np.dot(x, x[:4], out=v)
np.take(x, [1, 0], axis=0, out=v[:2])
np.add.at(v, [1, 1, 4], x[:3])
np.add.at(v[:, 1], [1, 1], 1)
np.negative.at(v, ([1, 2], [0, 3]))
np.put_along_axis(v, np.array([[1, 2, 3, 4]]), 0, axis=0)
np.transpose(v)[0] = 1
""".strip().splitlines()
REFUSED_STORES = """
v.put([0], 9)
np.put(v, [0], 9)
np.putmask(v, x < 0, 9)
np.place(v, x < 0, 9)
np.fill_diagonal(v, 9)
v.flat[0] = 9
v.flat = 9
v.real = 9
v.sort(axis=0)
v.partition(1)
v.byteswap(True)
v.setfield(9, np.float32)
v.setflags(write=True)
v[1].flags.writeable = True
np.asarray(v).setflags(write=True)
np.asarray(v)[0] = 9
v.reshape(-1)[2:6] = 9
np.add.at(v.ravel(), [2, 6], 9)
np.add.at(np.lib.stride_tricks.as_strided(v, subok=True), [0], 9)
np.random.default_rng(0).random(dtype=np.float32, out=v)
np.frombuffer(v, np.float32)[0] = 9
v[:] = x[:5]
v[[0, 1]] = x[:3]
""".strip().splitlines()
NEGATIVE_ROWS = """
v[-1]
v[np.int32(-1)]
v[np.array(-1)]
v[[0, -1]]
v[np.array([[0], [-2]])]
v[np.array([-1]).astype(np.uint64)]
v[range(-1, 1)]
v[-1, 0]
v[[-1], :]
v[(0, -1),]
v[..., -1, :]
v[None, -1]
v[:, :2][[-1]]
v[:, 0][-1]
v[1:][-1]
v.T[:, -1]
v.view()[-1]
v.take([-1], axis=0)
v.take(-1, -2, mode="clip")
v[:, 0].take([-1])
np.take(v, [-1], axis=0)
np.take_along_axis(v, np.array([[-1]]), axis=0)
v.item(-1, 0)
""".strip().splitlines()


@pytest.fixture
def table():
    table = rowmap.create("table", max_rows=6, dim=4)
    table.set_vectors(table.assign(range(6)), MATRIX)
    return table


def run_statement(statement, array):
    exec(statement, {"np": np, "v": array, "x": -1 - MATRIX})


@pytest.mark.parametrize("statement", STORES)
def test_store_matches_numpy_and_reaches_replica(table, tmp_path, statement):
    base = table.save(tmp_path / "base")
    replica = rowmap.load("replica", tmp_path / "base", replica=True)
    expected, view = MATRIX.copy(), table.vectors
    run_statement(statement, expected)
    run_statement(statement, view)
    table.save(tmp_path / "delta", since=base)
    replica.apply(tmp_path / "delta")
    assert view.tolist() == replica.vectors.tolist() == expected.tolist()


@pytest.mark.parametrize("statement", REFUSED_STORES)
def test_unsupported_store_raises_and_changes_nothing(table, statement):
    with pytest.raises(ValueError):
        run_statement(statement, table.vectors)
    assert np.array_equal(table.vectors, MATRIX)


@pytest.mark.parametrize("kind", ["sealed", "replica", "read-only", "stale", "float16"])
def test_read_only_map_refuses_every_store(table, tmp_path, kind):
    table.save(tmp_path / "base")
    if kind == "sealed":
        view = table.vectors
        table.seal()
    elif kind == "stale":
        view = table.vectors
        rowmap.load("table", tmp_path / "base", replace=True)
    elif kind == "read-only":
        view = rowmap.open("table", writable=False).vectors
    else:
        options = {"replica": True} if kind == "replica" else {"dtype": kind}
        view = rowmap.load("copy", tmp_path / "base", **options).vectors
    for statement in STORES:
        if statement not in ("v[2:2] = 1", "v[[]] = 1"):
            with pytest.raises(ValueError):
                run_statement(statement, view)
    assert np.array_equal(view, MATRIX)


def test_refused_store_has_errno_of_set_vectors(table):
    view = table.vectors
    table.seal()
    with pytest.raises(OSError) as expected:
        table.set_vectors([0], MATRIX[:1])
    with pytest.raises(OSError, match="sealed") as actual:
        view[0] = 1
    assert actual.value.errno == expected.value.errno


@pytest.mark.parametrize("index", [6, [0, 6], (0, 4), (0, 0, 0), [True, False], 1.0, [1.0]])
def test_invalid_index_raises_and_changes_nothing(table, index):
    with pytest.raises(IndexError):
        table.vectors[index] = 9
    assert np.array_equal(table.vectors, MATRIX)


@pytest.mark.parametrize("expression", NEGATIVE_ROWS)
def test_negative_row_raises(table, expression):
    for view in (table.vectors, table.raw_vectors):
        with pytest.raises(IndexError, match="gather"):
            run_statement(expression, view)
        if expression.endswith("]"):
            with pytest.raises(IndexError, match="gather"):
                run_statement(f"{expression} = 9", view)
    assert np.array_equal(table.vectors, MATRIX)


@pytest.mark.parametrize("row_count", [1, 3])
def test_dim_1_distinguishes_rows_from_columns(row_count):
    table = rowmap.create("table", max_rows=row_count, dim=1)
    view = table.vectors
    view[0][-1] = 5
    assert view[0][-1] == view[0, -1] == view[:, -1][0] == 5
    for rows in (view, view[:, 0]):
        with pytest.raises(IndexError, match="gather"):
            rows[-1]


def test_negative_columns_and_slices_keep_their_meaning(table):
    view = table.vectors
    for index in (np.s_[-2:], np.s_[:-1], np.s_[::-1], np.s_[:, -1], np.s_[..., [-1]], (2, -1)):
        assert np.array_equal(view[index], MATRIX[index])
    assert view[2][-1] == 11 and view.take(-1, axis=1)[0] == 3
    assert repr(view) == repr(MATRIX) and str(view) == str(MATRIX)
    assert np.array_equal(np.gradient(view, axis=0), np.gradient(MATRIX, axis=0))


def test_copies_and_results_are_plain_arrays(table):
    view = table.vectors
    results = [view[[1]], view[view > 3], view + 1, -view, view @ view.T, view.sum(0), view.copy()]
    results += [view.astype("f8"), view.flatten(), view.T.reshape(-1), view.take([1], 0)]
    results += [view.round(1), view.argsort(), view.argmax(0), view.cumsum(0), view.mean(0)]
    results += [np.zeros_like(view), np.concatenate([view, view]), np.sort(view), view.dot(view.T)]
    results += [copy.copy(view), copy.deepcopy(view), pickle.loads(view.dumps())]
    results += [pickle.loads(pickle.dumps(view, protocol)) for protocol in (2, 5)]
    for result in results:
        assert type(result) is np.ndarray and result.flags.writeable
        assert not np.shares_memory(result, view)
    assert np.array_equal(results[-1], MATRIX)


def test_view_is_zero_copy_and_outlives_close(table):
    view, raw = table.vectors, table.raw_vectors
    assert not view.flags.writeable and not raw.flags.writeable and np.shares_memory(view, raw)
    table.close()
    raw[1, :4] = np.frombuffer(np.float32(2.5).tobytes(), np.uint8)
    assert view[1].tolist() == [2.5, 5, 6, 7]


def test_store_allocates_and_marks_only_its_rows(tmp_path):
    table = rowmap.create("table", max_rows=1 << 20, dim=4)
    table.assign(np.arange(1 << 20))
    view, base = table.vectors, table.save(tmp_path / "base")
    tracemalloc.start()
    try:
        view[[5, 900_000]] = 1
        view[[5, 900_000], [0, 1]] += 1
        view[:, 1][900_000] = 3
        view[7:9] *= 2
        np.add.at(view, [5, 5], 1)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    table.save(tmp_path / "delta", since=base)
    assert peak_bytes < 100_000 and (tmp_path / "delta").stat().st_size < 10_000
    assert view[[5, 900_000]].tolist() == [[4, 3, 3, 3], [1, 3, 1, 1]]
    view[:] = np.arange(1 << 20)[:, None]
    view[1:] = view[:-1]
    assert np.array_equal(view[1:, 3], np.arange((1 << 20) - 1))
