# SPDX-License-Identifier: MIT
"""Saving and loading, against assigning the same ids to a presized map."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from common import MIB, RUNS, Line, distinct_ids, memory, race, require, versus

import rowmap


def extra_bytes(work: Callable[[Callable[[int, int], None]], object]) -> int:
    """The most private memory that it has at any report of progress."""
    samples = [memory("RssAnon")]
    work(lambda done, total: samples.append(memory("RssAnon")))
    return max(samples) - samples[0]


def run(scale: float) -> Iterator[Line]:
    n = int(25e6 * scale)
    ids, file = distinct_ids(0, n), Path(os.environ["ROWMAP_DIR"], "snapshot")
    source = rowmap.create("source", n)
    source.assign(ids)
    times = []
    with tempfile.TemporaryDirectory(dir=".") as disk:
        for _ in range(RUNS):
            marks = [time.perf_counter()]
            fresh = rowmap.create("fresh", n)
            marks.append(time.perf_counter())
            for first in range(0, n, 65_536):
                fresh.assign(ids[first : first + 65_536])
            marks.append(time.perf_counter())
            source.save(file)
            marks.append(time.perf_counter())
            loaded = rowmap.load("loaded", file)
            marks.append(time.perf_counter())
            source.save(Path(disk, "snapshot"))
            marks.append(time.perf_counter())
            require(loaded.fingerprint == fresh.fingerprint, "a loaded map")
            times.append([end - start for start, end in zip(marks, marks[1:], strict=False)])
            for m in (fresh, loaded):
                rowmap.destroy(m.name)
                m.close()
            file.unlink()
    create, assign, save, load, durable = np.median(times, axis=0).tolist()
    yield versus("`load` against creating a map and assigning", n, load, create + assign, 1)
    yield versus("`load` against assigning alone", n, load, assign, 1)
    yield versus("`save` to tmpfs against assigning", n, save, assign, 2)
    yield versus("`save` to disk, with its fsync, against assigning", n, durable, assign, 2)
    for name, extra in (
        ("save", extra_bytes(lambda report: source.save(file, progress=report))),
        ("load", extra_bytes(lambda report: rowmap.load("loaded", file, progress=report))),
    ):
        yield Line(
            f"`{name}`'s memory beyond the map",
            f"{extra / MIB:.1f} MiB",
            "64 MiB",
            extra <= 64 * MIB,
        )
    yield from deltas(source, n)


def delta_cost(m: rowmap.Map, n: int, changes: int) -> tuple[float, int]:
    """Half of the changes are erases all over the map, and half are new ids."""
    with open(os.devnull, "wb") as sink:
        base = m.save(sink.fileno())
        m.erase(distinct_ids(0, n)[changes % 7 :: n // (changes // 2)])
        m.assign(distinct_ids(n + changes, changes // 2))
        (seconds,) = race(lambda: m.save(sink.fileno(), base))
        return seconds, m.save(sink.fileno(), base)["bytes"]


def deltas(large: rowmap.Map, n: int) -> Iterator[Line]:
    small = rowmap.create("small", n // 25)
    small.assign(distinct_ids(0, n // 25))
    for changes in (max(n // 25_000, 2), n // 2500):
        (little, _), (much, size) = (
            delta_cost(small, n // 25, changes),
            delta_cost(large, n, changes),
        )
        work = f"a delta of {changes:,} changes, to {n:,} ids against {n // 25:,}"
        measured = (
            f"{much * 1e3:.2f} against {little * 1e3:.2f} ms; {size / changes:.0f} bytes a change"
        )
        yield Line(work, measured, "under 5×, for 25× the map", much < 5 * little)
