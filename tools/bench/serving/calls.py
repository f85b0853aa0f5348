# SPDX-License-Identifier: MIT
"""One request's ids against a dict, and a long batch on two threads against one."""

import contextlib
from collections.abc import Iterator

import numpy as np
from common import Array, Line, distinct_ids, race, random, require, versus

import rowmap

VOCABULARY, REQUEST, REQUESTS = 20_000, 26, 4000
BATCH, BATCHES = 2**20, 8


def filled_map(ids: Array) -> rowmap.Map:
    """With default options, and AVX2 where the processor has it."""
    with rowmap.create("m") as writer:  # closing it finishes the last growth
        writer.assign(ids)
    m = rowmap.open("m")
    with contextlib.suppress(OSError):
        m.set_simd("avx2")
    return m


def short(scale: float) -> Iterator[Line]:
    ids = distinct_ids(0, VOCABULARY)
    m, table = filled_map(ids), {id: row for row, id in enumerate(ids.tolist())}
    rows = random.integers(VOCABULARY, size=(max(int(REQUESTS * scale), 1), REQUEST))
    arrays, lists = list(ids[rows]), ids[rows].tolist()
    for requests in (arrays, lists):
        require(np.array_equal([m.lookup(request) for request in requests], rows), "a lookup")

    def by_map(requests: list[Array] | list[list[int]]) -> None:
        for request in requests:
            m.lookup(request)

    def by_dict() -> None:
        for request in lists:
            _ = [table[id] for id in request]

    *ours, theirs = race(lambda: by_map(lists), lambda: by_map(arrays), by_dict)
    for form, seconds in zip(("a list", "an array"), ours, strict=True):
        work = f"`lookup` of {REQUEST} ids as {form}, {m.stat()['simd']}, against a `dict`"
        each = f"{seconds / len(rows) * 1e6:.2f} against {theirs / len(rows) * 1e6:.2f} µs a call"
        yield Line(work, f"{theirs / seconds:.2f}× ({each})", "1×", seconds <= theirs)


def threads(scale: float) -> Iterator[Line]:
    ids = distinct_ids(0, int(25e6 * scale))
    m, rows = filled_map(ids), random.integers(ids.size, size=(BATCHES, BATCH))
    batches = ids[rows]
    require(np.array_equal(m.lookup(batches[0], threads=2), rows[0]), "a lookup on two threads")
    two, one = race(
        lambda: [m.lookup(batch, threads=2)[0] for batch in batches],
        lambda: [m.lookup(batch)[0] for batch in batches],
    )
    work = f"`lookup` in {ids.size:,} ids, {m.stat()['simd']}, `threads=2` against one thread"
    yield versus(work, rows.size, two, one, 1.7)
