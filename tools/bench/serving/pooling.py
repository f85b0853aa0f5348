# SPDX-License-Identifier: MIT
"""Fused pooling in each type, against finding the rows first and then calling PyTorch."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from common import Array, Line, distinct_ids, race, random, require, versus

import rowmap

ROWS, BAGS, BAG, BATCHES = 4_000_000, 2048, 26, 12
OFFSETS = np.arange(BAGS + 1) * BAG
NARROW = {"float16": 1.6, "bfloat16": 1.6, "int8": 2.2}


def make_map(ids: Array, **settings: Any) -> rowmap.Map:
    """On AVX2 if the processor has it, since the targets are for that."""
    m = rowmap.create("m", len(ids), unnamed=True, **settings)
    m.assign(ids)
    with contextlib.suppress(OSError):
        m.set_simd("avx2")
    return m


def make_batches(ids: Array, count: int = BATCHES) -> Array:
    return np.asarray(ids[random.integers(len(ids), size=(count, BAGS * BAG))])


def each(batches: Array, pool: Callable[[Array], Array]) -> Callable[[], object]:
    return lambda: [len(pool(batch)) for batch in batches]


def fused(m: rowmap.Map) -> Callable[[Array], Array]:
    return lambda batch: m.pool(batch, OFFSETS)


def unfused(find: Callable[[Array], Array], bag: Any) -> Callable[[Array], Array]:
    import torch

    def pool(batch: Array) -> Array:
        rows = torch.from_numpy(find(batch))
        return np.asarray(bag(rows, torch.from_numpy(OFFSETS).to(rows.dtype)))

    return pool


def share_with_torch(view: Array) -> Any:
    """A tensor of the same memory, only to be read. PyTorch warns about a read-only array."""
    import torch

    interface = {**view.__array_interface__, "data": (view.ctypes.data, False)}
    owner = type("Owner", (), {"__array_interface__": interface, "view": view})()
    return torch.from_numpy(np.asarray(owner))


def against_pytorch(m: rowmap.Map, ids: Array, index: pd.Index) -> Iterator[Line]:
    import torch

    # The same memory, so that EmbeddingBag has huge pages too.
    weights = share_with_torch(m.vectors)
    bag = torch.nn.EmbeddingBag.from_pretrained(weights, mode="sum", include_last_offset=True)
    pools = [fused(m), unfused(index.get_indexer, bag), unfused(m.lookup, bag)]
    batches = make_batches(ids)
    for pool in pools[1:]:
        require(np.allclose(pool(batches[0]), pools[0](batches[0]), atol=1e-4), "a sum")
    ours, pandas, own = race(*(each(batches, pool) for pool in pools))
    work = f"`pool`, dimension {weights.shape[1]}, against"
    yield versus(f"{work} `get_indexer` and `EmbeddingBag`", batches.size, ours, pandas, 2)
    yield versus(f"{work} `lookup` and `EmbeddingBag`", batches.size, ours, own, 1)


def quantized_bag(m: rowmap.Map) -> Callable[[Any, Any], Any]:
    """It takes int8 rows just as the map has them."""
    import torch

    rows = share_with_torch(m.raw_vectors)
    pool = torch.ops.quantized.embedding_bag_byte_rowwise_offsets
    return lambda indices, offsets: pool(rows, indices, offsets, include_last_offset=True)


def memory_line(m: rowmap.Map, table_bytes: int, row_bytes: int, kind: str) -> Line:
    over = m.stat()["bytes"] / (table_bytes + len(m) * row_bytes) - 1
    measured = f"{over:.1%} over the vectors and the table"
    return Line(f"memory, {kind}, dimension {m.stat()['dim']}", measured, "5%", over <= 0.05)


def narrow(wide: rowmap.Map, ids: Array, dtype: str, table_bytes: int) -> Iterator[Line]:
    dim, batches = wide.stat()["dim"], make_batches(ids)
    m = make_map(ids, dim=dim, dtype=dtype)
    m.import_vectors(wide.vectors, offset=0)
    pools = [fused(m), fused(wide)]
    if dtype == "int8":
        pools.append(unfused(m.lookup, quantized_bag(m)))
    for pool in pools[1:]:
        require(np.allclose(pool(batches[0]), pools[0](batches[0]), atol=0.1), f"a sum of {dtype}")
    ours, float32, *theirs = race(*(each(batches, pool) for pool in pools))
    work = f"`pool` of {dtype}, dimension {dim}, against"
    yield versus(f"{work} float32", batches.size, ours, float32, NARROW[dtype])
    for quantized in theirs:
        yield versus(
            f"{work} `lookup` and quantized `EmbeddingBag`", batches.size, ours, quantized, 1
        )
    yield memory_line(m, table_bytes, m.raw_vectors.shape[1], dtype)


def measure(ids: Array, index: pd.Index, dim: int) -> Iterator[Line]:
    m = make_map(ids, dim=dim, init_scale=1)
    yield from against_pytorch(m, ids, index)
    if dim >= 64:
        table_bytes = make_map(ids).stat()["bytes"]
        yield memory_line(m, table_bytes, 4 * dim + 4, "float32 with Adagrad's sum")
        for dtype in NARROW:
            yield from narrow(m, ids, dtype, table_bytes)


def run(scale: float) -> Iterator[Line]:
    import torch

    torch.set_num_threads(1)
    ids = distinct_ids(0, int(ROWS * scale))
    index = pd.Index(ids)
    for dim in (16, 64, 128):
        yield from measure(ids, index, dim)
