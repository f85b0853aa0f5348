# SPDX-License-Identifier: MIT
"""threads= changes nothing but the time."""

import multiprocessing
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import rowmap

COUNT = 7 * 9001
KEYS = np.random.default_rng(1).integers(0, 3000, COUNT)


def filled(kind="int", fields=0):
    """A map that has about half of some keys, and those keys."""
    m = rowmap.create("m", keys=kind, fields=fields, max_rows=30_000, dim=3, init_scale=1)
    keys = (KEYS if kind == "int" else (KEYS * 1001).astype(str)).reshape(-1, 7)
    m.assign(keys[:300])
    return m, keys


def outcome(m, call, threads):
    before = m.stat()
    try:
        result = call(threads=threads)
        result = result.shape, result.dtype, result.tobytes()
    except (OSError, ValueError) as error:
        result = repr(error)
    return result, *(m.stat()[count] - before[count] for count in ("hits", "misses"))


def agreed(m, method, *args, **keywords):
    outcomes = [
        outcome(m, lambda threads: method(*args, **keywords, threads=threads), threads)
        for threads in (1, 2, 3, 2**70)
    ]
    assert all(other == outcomes[0] for other in outcomes[1:])
    return outcomes[0]


def in_a_child(function, *args):
    child = multiprocessing.get_context("fork").Process(target=function, args=args)
    child.start()
    child.join(120)
    child.kill()
    assert child.exitcode == 0


@pytest.mark.parametrize("fields", [0, 7])
@pytest.mark.parametrize("kind", ["int", "string"])
def test_results_and_counts_are_those_of_one_thread(kind, fields):
    m, keys = filled(kind, fields)
    rows = m.find(keys)
    expected = (rows >= 0).sum(), (rows < 0).sum()
    assert min(expected) > 1000 and np.array_equal(m.lookup(keys, threads=2), rows)
    vectors = np.where(rows[..., None] >= 0, m.vectors[rows.clip(0)], 0)
    assert np.array_equal(m.gather(keys, threads=2), vectors)
    assert np.allclose(m.pool(keys, threads=2), vectors.sum(1), atol=1e-5)
    for method in (m.lookup, m.gather, m.pool):
        assert agreed(m, method, keys)[1:] == expected
    m.set_unknown(range(20_000, 20_100))
    assert agreed(m, m.lookup, keys.tolist())[1:] == expected
    assert agreed(m, m.gather, keys, m.vectors[:, :2])[1:] == expected
    if fields:
        assert sum(agreed(m, m.lookup, keys[:, :3], [4, 0, 2])[1:]) == 3 * len(keys)
        assert sum(agreed(m, m.gather, keys, fields=5)[1:]) == COUNT


@pytest.mark.parametrize(
    "offsets",
    [
        [0, COUNT],
        [0, 0, 1, 50_000, 50_000, COUNT, COUNT],
        [0] * 40_000 + [COUNT] * 40_000,
        np.arange(COUNT + 1),
        [0, *np.sort(KEYS[:5000] * 20), COUNT],
    ],
    ids=["one", "uneven", "empty", "single", "many"],
)
def test_bags_of_any_lengths(offsets):
    m, _ = filled()
    weights = np.linspace(-1, 1, COUNT, dtype=np.float32)
    for options in ({}, {"mode": "mean"}, {"weights": weights}):
        (shape, *_), hits, misses = agreed(m, m.pool, KEYS, offsets, **options)
        assert shape == (len(offsets) - 1, 3) and hits + misses == COUNT


def test_errors_are_those_of_one_thread():
    m, _ = filled()
    for at, wrong in ((0, 1), (30_000, 2**40), (30_000, -1), (COUNT, COUNT + 1)):
        offsets = np.arange(COUNT + 1)
        offsets[at] = wrong
        error, *counts = agreed(m, m.pool, KEYS, offsets)
        assert "offsets must rise" in error and counts == [0, 0]
    keys = np.full(COUNT, KEYS[0])
    keys[20_000] = m.keys_at([100])[0]
    assert "end of the matrix" in agreed(m, m.gather, keys, m.vectors[:100])[0]
    plain = rowmap.create("plain")
    assert "without this feature" in agreed(plain, plain.gather, KEYS)[0]


def test_bad_strings_are_refused_before_any_is_counted():
    m = rowmap.create("m", keys="string", fields=7, max_rows=1, dim=1)
    data, offsets = bytes(COUNT), np.arange(COUNT + 1)
    backwards = offsets.copy()
    backwards[30_000:50_000] += 2**40
    for bad in (offsets[:-1], backwards):
        for method in (m.lookup, m.gather):
            error, *counts = agreed(m, method, rowmap.Strings(data, bad))
            assert "OSError" in error and counts == [0, 0]


@pytest.mark.parametrize(
    ("threads", "error"),
    [(0, ValueError), (-(2**70), ValueError), (None, TypeError), (2.0, TypeError)]
    + [(True, TypeError)],
)
def test_a_bad_number_of_threads(threads, error):
    m, _ = filled()
    for method in (m.lookup, m.gather, m.pool):
        with pytest.raises(error, match=f"threads is {threads}"):
            method([1], threads=threads)


def start_and_end_helpers(m, method):
    def threads():
        return len(os.listdir("/proc/self/task"))

    method(KEYS.reshape(-1, 7))
    method(KEYS[:1400].reshape(-1, 7), threads=8)
    assert threads() == 1
    for _ in range(3):
        method(KEYS.reshape(-1, 7), threads=np.int8(3))
    assert threads() == 3
    while threads() > 1:
        time.sleep(0.05)
    assert np.array_equal(m.lookup(KEYS, threads=2), m.find(KEYS)) and threads() == 2


@pytest.mark.parametrize("name", ["lookup", "gather", "pool"])
def test_helpers_start_for_large_batches_and_end_when_idle(name):
    m, _ = filled()
    in_a_child(start_and_end_helpers, m, getattr(m, name))


def test_helpers_do_some_of_the_work():
    m, _ = filled()
    keys, until = np.tile(KEYS, 64), time.monotonic() + 60
    while time.monotonic() < until:
        others, own = time.process_time() - time.thread_time(), time.thread_time()
        m.lookup(keys, threads=2)
        if time.process_time() - time.thread_time() - others > (time.thread_time() - own) / 4:
            break
    assert time.monotonic() < until


def look_up(m, rows, times):
    for threads in (2, 4) * times:
        assert np.array_equal(m.lookup(KEYS, threads=threads), rows)


def test_several_callers_at_once():
    m, _ = filled()
    rows = m.find(KEYS)
    with ThreadPoolExecutor(4) as callers:
        list(callers.map(lambda _: look_up(m, rows, 25), range(4)))
    assert (m.stat()["hits"], m.stat()["misses"]) == (200 * sum(rows >= 0), 200 * sum(rows < 0))


def test_a_fork_in_the_middle_of_a_call():
    m, _ = filled()
    rows, done = m.find(KEYS), threading.Event()

    def keep_busy():
        while not done.is_set():
            look_up(m, rows, 1)

    with ThreadPoolExecutor(1) as callers:
        busy = callers.submit(keep_busy)
        try:
            for _ in range(10):
                in_a_child(look_up, m, rows, 2)
        finally:
            done.set()
        busy.result()
