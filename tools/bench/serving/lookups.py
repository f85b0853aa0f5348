# SPDX-License-Identifier: MIT
"""From an array of ids to an array of rows in Python, and what 16 workers need for that."""

import multiprocessing
from collections.abc import Iterator

import numpy as np
import pandas as pd
from common import MIB, Array, Line, distinct_ids, memory, race, random, require, versus

import rowmap

BATCH, BATCHES, WORKERS = 65_536, 32, 16


def make_dict(n: int) -> dict[int, int]:
    return dict(zip(distinct_ids(0, n).tolist(), range(n), strict=True))


def dict_bytes(n: int) -> int:
    before = memory("RssAnon")
    table = make_dict(n)
    return memory("RssAnon") - before if table else 0


def private_bytes(n: int) -> int:
    """What a worker adds to its own memory by opening the map and looking every id up."""
    before = memory("RssAnon") + memory("VmPTE")
    shared = rowmap.open("m", writable=False)
    for first in range(0, n, 4096):
        shared.lookup(distinct_ids(first, 4096))
    return memory("RssAnon") + memory("VmPTE") - before


def run(scale: float) -> Iterator[Line]:
    n = int(10e6 * scale)
    ids = distinct_ids(0, n)
    shared, index, table = rowmap.create("m", n), pd.Index(ids), make_dict(n)
    shared.assign(ids)
    rows = random.integers(n, size=(BATCHES, BATCH))
    batches = ids[rows]

    def by_dict(batch: Array) -> Array:
        return np.fromiter(map(table.__getitem__, batch.tolist()), np.int32, batch.size)

    for call in (shared.lookup, index.get_indexer, by_dict):
        require(np.array_equal(call(batches[0]), rows[0]), "a lookup")
    ours, pandas, plain = race(
        lambda: [shared.lookup(batch)[0] for batch in batches],
        lambda: [index.get_indexer(batch)[0] for batch in batches],
        lambda: [by_dict(batch)[0] for batch in batches],
    )
    yield versus("`lookup` against `get_indexer`", rows.size, ours, pandas, 5)
    yield versus("`lookup` against a `dict`", rows.size, ours, plain, 50)

    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        dicts = WORKERS * pool.apply(dict_bytes, [n])
        together = shared.stat()["bytes"] + sum(pool.map(private_bytes, [n] * WORKERS, 1))
    measured = f"1/{dicts / together:.0f} ({together / MIB:,.0f} against {dicts / MIB:,.0f} MiB)"
    yield Line("16 workers' memory against 16 dicts", measured, "1/30", together * 30 < dicts)
