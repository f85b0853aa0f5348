# SPDX-License-Identifier: MIT
import multiprocessing

import numpy as np
import pytest

import rowmap


@pytest.fixture
def m():
    m = rowmap.create("m", max_rows=4, dim=2)
    m.assign([10, 11, 12, 13])
    m.vectors[:] = [[1, 2], [10, 20], [100, 200], [1000, 2000]]
    return m


def test_vectors_are_shared(m):
    seen = rowmap.open("m", writable=False).vectors
    m.set_vectors([1], [[5, 6]])
    assert seen[1].tolist() == [5, 6] and not seen.flags.owndata
    m.set_vectors([1, 0], seen[:2])
    assert seen[:2].tolist() == [[5, 6], [1, 2]]
    with pytest.raises(ValueError, match="read-only"):
        seen[0] = 0


def test_pooling(m):
    ids, offsets = [10, 11, 99, 12, 99], [0, 2, 2, 4, 5]
    assert m.pool(ids, offsets).tolist() == [[11, 22], [0, 0], [100, 200], [0, 0]]
    assert m.pool(ids, offsets, mode="mean")[:, 0].tolist() == [5.5, 0, 50, 0]
    assert m.pool(ids, offsets, weights=[2, 1, 9, -1, 9])[:, 0].tolist() == [12, 0, -100, 0]
    assert m.pool([[10, 11], [12, 12]])[:, 0].tolist() == [11, 200]
    assert m.pool([], [0]).shape == (0, 2)
    wide = np.arange(20, dtype=np.float32).reshape(4, 5)
    assert m.pool([10, 13], [0, 2], matrix=wide[:, 1:4]).tolist() == [[17, 19, 21]]


def test_an_unknown_id_never_gets_the_last_row(m):
    assert m.gather([99, 13]).tolist() == [[0, 0], [1000, 2000]]
    assert m.gather([99], matrix=np.ones((4, 3), np.float32)).tolist() == [[0, 0, 0]]
    with pytest.raises(OSError, match="end of the matrix"):
        m.gather([13], matrix=np.ones((3, 3), np.float32))


def test_view_checks_rows_in_tensors(m):
    torch = pytest.importorskip("torch")
    for rows in (-1, [-1], [0, -1]):
        with pytest.raises(IndexError, match="gather"):
            m.vectors[torch.tensor(rows)]
    m.vectors[torch.tensor([3, 1])] = torch.zeros(2, 2)
    assert m.vectors[:, 0].tolist() == [1, 0, 100, 0]


@pytest.mark.parametrize("offsets", [[], [0], [1, 2], [0, 3], [0, 2, 1, 2], [-1, 2], [[0, 2]]])
def test_bad_offsets(m, offsets):
    with pytest.raises(ValueError, match="offsets"):
        m.pool([10, 11], offsets)


def test_bad_shapes_change_nothing(m):
    before = m.vectors.copy()
    with pytest.raises(ValueError, match="gradients"):
        m.sgd([10, 11], np.ones((3, 2)), lr=1)
    with pytest.raises(ValueError, match="finite"):
        m.sgd([10], np.ones((1, 2)), lr=float("nan"))
    with pytest.raises(ValueError, match="weights"):
        m.pool([10, 11], [0, 2], weights=[1])
    with pytest.raises(TypeError, match="float32"):
        m.pool([10], [0, 1], matrix=np.ones((4, 2)))
    with pytest.raises(OSError, match="without this feature"):
        rowmap.create("plain").pool([10], [0, 1])
    assert np.array_equal(m.vectors, before)


def test_updates(m):
    assert m.sgd([10, 99, 10], [[1, 0], [5, 5], [1, 2]], lr=0.5) == 2
    m.sgd([[11, 12]], [[2, 4]], lr=1, mode="mean")
    assert m.vectors[:3].tolist() == [[0, 1], [9, 18], [99, 198]]
    m.adagrad([10, 10], [[3, 3], [4, -4]], lr=1, eps=0)
    assert np.allclose(m.vectors[0], [-1 - 0.8, 0 + 0.8])


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_a_step_that_is_not_finite_changes_nothing(m, cli, tmp_path, bad):
    before = m.vectors.copy()
    for update in (m.sgd, m.adagrad):
        with pytest.raises(ValueError, match="not finite"):
            update([10, 11], [[1, 1], [1, bad]], 1)
        with pytest.raises(ValueError, match="not finite"):
            update([10, 11], np.ones((2, 2)), 1, weights=[1, bad])
    np.save(tmp_path / "g.npy", np.array([[1, 1], [bad, 1]], "f4"))
    update = ("update", "m", "--gradients", tmp_path / "g.npy", "--lr", "1")
    assert "not finite" in cli(*update, stdin="10\n11\n", status=1)
    assert np.array_equal(m.vectors, before)
    m.adagrad([10], [[3, 3]], 1)
    assert np.allclose(m.vectors[0], [0, 1], atol=1e-6)


@pytest.mark.parametrize(("huge", "weight"), [(1e12, 1), (1e20, 1), (3e38, 1), (1e19, 1e19)])
def test_a_row_learns_on_after_a_huge_gradient(m, huge, weight):
    m.adagrad([10], [[huge, -huge]], 1, weights=[weight])
    m.adagrad([10], [[2, 2]], 1)
    assert np.allclose(m.vectors[0], [-1, 2], atol=1e-5)


def test_a_short_matrix_goes_in_only_when_asked_for(m, cli, tmp_path):
    short, before = np.full((3, 2), 7, "f4"), m.vectors.copy()
    np.save(tmp_path / "v.npy", short)
    assert "has 4 rows" in cli("import-vectors", "m", tmp_path / "v.npy", status=1)
    with pytest.raises(ValueError, match="has 4 rows"):
        m.import_vectors(short)
    assert np.array_equal(m.vectors, before)
    cli("import-vectors", "m", tmp_path / "v.npy", "--offset", 0)
    assert m.vectors[:, 0].tolist() == [7, 7, 7, 1000]
    m.import_vectors(short + 1, offset=1)
    assert m.vectors[:, 0].tolist() == [7, 8, 8, 8]


@pytest.mark.parametrize(
    "more", [{"payload_bytes": 4}, {"counts": True}, {"dim": 1}, {"admit_after": 1}, {}]
)
def test_if_absent_refuses_a_map_that_lacks_what_the_file_has(tmp_path, more):
    for name, settings in (("plain", {}), ("twin", {}), ("rich", more)):
        made = rowmap.create(name, max_rows=9, **settings)
        made.assign([5, 6])
        if name == "rich" and not more:
            made.set_unknown(range(0, 1))
        made.save(tmp_path / name)
    assert len(rowmap.load("plain", tmp_path / "twin", if_absent=True)) == 2
    with pytest.raises(FileExistsError):
        rowmap.load("plain", tmp_path / "rich", if_absent=True)


def test_growing_vectors_train_and_are_served_as_int8(tmp_path):
    """What the backends do differently, briefly enough for every guest."""
    m = rowmap.create("m", dim=256, optimizer="adam", init_scale=1)
    m.assign([0])
    early = m.vectors
    m.assign(np.arange(2500))
    early[0] = 7
    m.adam([0, 2499], np.ones((2, 256)), lr=1)
    assert np.allclose(m.gather([0]), 6)
    m.save(tmp_path / "m")
    served = rowmap.load("served", tmp_path / "m", dtype="int8")
    assert np.abs(served.gather(np.arange(2500)) - m.vectors).max() < 0.004
    assert served.assign([-1]) == m.assign([-1])
    assert np.abs(served.gather([-1]) - m.gather([-1])).max() < 0.004


def step(m):
    for _ in range(20):
        m.sgd(np.full(500, 10), np.ones((500, 2), np.float32), lr=-1)


def test_racing_updates_add_up(m):
    with multiprocessing.get_context("fork").Pool(2) as pool:
        pool.map(step, [m] * 4)
    assert m.vectors[0].tolist() == [40_001, 40_002]


def test_an_evicted_row_starts_fresh():
    m = rowmap.create("m", max_rows=2, dim=1, evict="lru")
    m.assign([1, 2])
    m.vectors[:] = 9
    m.touch([1, 1])
    m.touch([2] * 5)
    assert [part.tolist() for part in m.top(1)] == [[2], [1], [6]]
    generation = m.generations(0)
    assert m.assign([3]).tolist() == [0]
    evicted, cursor = m.evictions()
    assert (evicted.ids.tolist(), evicted.rows.tolist(), cursor) == ([1], [0], 1)
    assert m.evictions(cursor)[0].ids.size == 0
    assert m.vectors[:, 0].tolist() == [0, 9] and m.usage([0]).counts.tolist() == [1]
    assert m.generations(0) != generation
    for new in range(10, 20):
        m.assign([new])
    with pytest.raises(OverflowError) as forgotten:
        m.evictions(cursor)
    assert m.evictions(forgotten.value.args[1])[0].ids[-1] == 17


def test_holding_rows_and_admission():
    m = rowmap.create("m", max_rows=1, counts=True, grace=0, admit_after=2)
    assert [m.assign([1]).item() for _ in range(2)] == [-1, 0]
    m.hold()
    assert m.evict(None, min_age=3600).ids.size == 0
    assert m.evict(5, "lfu").ids.tolist() == [1]
    with pytest.raises(rowmap.MapFull):
        m.assign([2, 2])
    m.release(m.hold())
    assert m.assign([2]).tolist() == [0]
    m.release()
    assert not m.stat()["holding"]


@pytest.mark.parametrize("save", [np.asarray, np.asfortranarray, np.float64])
def test_npy_files_through_the_command(m, cli, tmp_path, save):
    matrix = np.arange(8, dtype=np.float32).reshape(4, 2)
    np.save(tmp_path / "in.npy", save(matrix))
    cli("import-vectors", "m", tmp_path / "in.npy")
    cli("export-vectors", "m", tmp_path / "out.npy")
    assert np.array_equal(m.vectors, matrix) and np.array_equal(
        np.load(tmp_path / "out.npy"), matrix
    )


def test_bad_npy_files_change_nothing(m, cli, tmp_path):
    file, before = tmp_path / "bad.npy", m.vectors.copy()
    for array in (np.ones((5, 2), "f4"), np.ones((4, 3), "f4"), np.ones((4, 2), ">f4")):
        np.save(file, array)
        assert "bad.npy" in cli("import-vectors", "m", file, status=1)
    np.save(file, np.ones((4, 2), "f4"))
    file.write_bytes(file.read_bytes()[:-1])
    assert "bad.npy" in cli("import-vectors", "m", file, status=1)
    assert np.array_equal(m.vectors, before)


def test_pool_and_update_commands(m, cli, tmp_path):
    bags = "10 11\n\n99 12\n"

    def pooled(*options):
        return np.loadtxt(cli("pool", "m", *options, stdin=bags).splitlines()).tolist()

    assert pooled() == [[11, 22], [0, 0], [100, 200]]
    assert pooled("--mode", "mean") == [[5.5, 11], [0, 0], [50, 100]]
    np.save(tmp_path / "w.npy", np.array([2, 0, 1, -1], "f4"))
    assert pooled("--weights", tmp_path / "w.npy") == [[2, 4], [0, 0], [-100, -200]]
    np.save(tmp_path / "g.npy", np.array([[1, 2], [9, 9], [4, 4]], "f4"))
    update = ("update", "m", "--gradients", tmp_path / "g.npy", "--lr", "0.5")
    cli(*update, stdin="10\n", status=1)
    cli(*update, stdin=bags)
    assert m.vectors[:3].tolist() == [[0.5, 1], [9.5, 19], [98, 198]]
    cli(*update, "--optimizer", "adagrad", stdin=bags)
    assert m.vectors[2].tolist() == [97.5, 197.5]
