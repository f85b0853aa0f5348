# SPDX-License-Identifier: MIT
"""What is measured. Each suite checks its results too."""

import os
import shutil
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from common import RUNS, Line, distinct_ids, race, random, require, versus
from device import Device, Tensor
from targets import BATCH, CHANGES, DIM, IDS, LOOKUP, POOLING, SYNC, THROUGH_HOST

import rowmap

BATCHES = 8  # different ones, so that the device's cache cannot keep what they read
BAG = 25
TABLE_BYTES = 40  # for each id in a mirror

Step = Callable[[int], object]


def each_batch(step: Step) -> Callable[[], None]:
    def work() -> None:
        for number in range(BATCHES):
            step(number)

    return work


def seconds_a_batch(device: Device, *steps: Step, repeats: int, as_graphs: bool) -> list[float]:
    def timed(step: Step) -> Callable[[], None]:
        step(0)
        device.wait()
        work = device.captured(each_batch(step)) if as_graphs else each_batch(step)

        def run() -> None:
            for _ in range(repeats):
                work()
            device.wait()

        return run

    return [seconds / repeats / BATCHES for seconds in race(*map(timed, steps))]


def filled(n: int, dim: int = 0) -> rowmap.Map:
    """Id i of distinct_ids() has row i."""
    room = n + n // 100
    options: dict[str, Any] = dict(max_rows=room, dim=dim, optimizer="none") if dim else {}
    m = rowmap.create(f"of-{dim}", room, **options)
    for first in range(0, n, BATCH):
        count = min(BATCH, n - first)
        rows = m.assign(distinct_ids(first, count))
        if dim:
            m.set_vectors(rows, random.random((count, 1), "f4") + np.arange(dim, dtype="f4"))
    return m


def sync_line(device: Device, g: rowmap.Mirror, work: str, change: Callable[[int], int]) -> Line:
    """From the call until the device has the changes."""
    times = []
    for run in range(RUNS + 1):
        changed = change(run)
        device.wait()
        start = time.perf_counter()
        sent = g.sync()
        device.wait()
        times.append(time.perf_counter() - start)
        require(sent == changed, f"a sync sent {sent} of {changed} changes")
    seconds = statistics.median(times[1:])
    return Line(work, f"{seconds * 1e3:.2f} ms", f"{SYNC.value:g} ms", seconds * 1e3 <= SYNC.value)


def lookups(device: Device, scale: float) -> Iterator[Line]:
    n, batch, repeats = int(IDS * scale), int(BATCH * scale), max(int(20 * scale), 1)
    m, ids = filled(n), distinct_ids(0, n)
    g, rows = m.gpu(), random.integers(0, n, (BATCHES, batch))
    keys, read = list(device.put(ids[rows])), device.random_reads(n * TABLE_BYTES)
    require(np.array_equal(g.lookup(keys[0]).cpu().numpy(), rows[0]), "lookup")

    def ours(number: int) -> Tensor:
        return g.lookup(keys[number])

    def through_host(number: int) -> Tensor:
        return device.put(m.lookup(keys[number].cpu().numpy()))

    times = seconds_a_batch(device, ours, lambda i: read(keys[i]), repeats=repeats, as_graphs=True)
    yield versus(LOOKUP.work, batch, times[0], times[1], LOOKUP.value)
    (called,) = seconds_a_batch(device, ours, repeats=repeats, as_graphs=False)
    (hosts,) = seconds_a_batch(device, through_host, repeats=1, as_graphs=False)
    yield versus(THROUGH_HOST.work, batch, called, hosts, THROUGH_HOST.value)
    one = keys[0][:1]
    (least,) = seconds_a_batch(device, lambda _: g.lookup(one), repeats=repeats, as_graphs=False)
    yield Line("a call from Python, for one id", f"{least * 1e6:.1f} µs")

    half = max(int(CHANGES * scale) // 2, 1)
    doomed = iter(ids[random.choice(n, (2 * (RUNS + 1), half), replace=False)])

    def churn(_: int) -> int:
        before = len(m)
        m.assign(distinct_ids(m.stat()["next_row"], half))
        return len(m) - before + m.erase(next(doomed))

    def churn_and_end_epoch(run: int) -> int:
        changed = churn(run)
        m.end_epoch()
        return changed

    yield sync_line(device, g, f"{SYNC.work}: new ids and erasures", churn)
    g.close()
    with rowmap.open(m.name, writable=False) as reader, reader.gpu() as h:
        yield sync_line(device, h, f"{SYNC.work}: the same, read-only", churn_and_end_epoch)
        require(h.stat()["fingerprint"] == m.stat()["fingerprint"], "the mirror after its syncs")
    rowmap.destroy(m.name)


def pooling(device: Device, scale: float) -> Iterator[Line]:
    wanted, batch = int(IDS * scale), int(BATCH * scale) // BAG * BAG
    # The device holds the vectors twice: for the mirror, and for EmbeddingBag.
    room = min(device.free_bytes() // 2, shutil.disk_usage(os.environ["ROWMAP_DIR"]).free)
    n = min(wanted, int(room * 0.75) // (4 * DIM + 2 * TABLE_BYTES))
    note = "" if n == wanted else f" (there is room for only {n:,} ids)"
    m, ids = filled(n, DIM), distinct_ids(0, n)
    g, rows = m.gpu(vectors="device"), random.integers(0, n, (BATCHES, batch))
    keys, there = list(device.put(ids[rows])), list(device.put(rows))
    offsets = device.put(np.arange(0, batch + 1, BAG))
    weights = device.put(m.get_vectors(np.arange(n)))
    bag = torch.nn.functional.embedding_bag

    def ours(number: int) -> Tensor:
        return g.pool(keys[number], offsets)

    def theirs(number: int) -> Tensor:
        return bag(there[number], weights, offsets, mode="sum", include_last_offset=True)

    require(torch.allclose(ours(0), theirs(0), rtol=1e-5), "pooling")
    times = seconds_a_batch(device, ours, theirs, repeats=max(int(5 * scale), 1), as_graphs=False)
    yield versus(POOLING.work + note, batch, times[0], times[1], POOLING.value)

    def rewrite(_: int) -> int:
        changed = random.choice(n, max(int(CHANGES * scale), 1), replace=False)
        m.set_vectors(changed, random.random((len(changed), DIM), "f4"))
        return len(changed)

    yield sync_line(device, g, f"{SYNC.work}: vectors of {DIM} floats{note}", rewrite)
    g.close()
    try:
        g = m.gpu(vectors="host")
    except OSError as error:
        yield Line("pooling over the bus", f"not measured: {error.strerror}")
        return
    hosts = m.pool(ids[rows[0]].reshape(-1, BAG))
    require(np.allclose(ours(0).cpu().numpy(), hosts, rtol=1e-5), "pooling over the bus")
    (seconds,) = seconds_a_batch(device, ours, repeats=1, as_graphs=False)
    yield Line(f"pooling over the bus{note}", f"{batch / seconds / 1e6:.1f} M ids/s")
