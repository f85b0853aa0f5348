# SPDX-License-Identifier: MIT
"""Updates from raw ids, against PyTorch's on a copy of the vectors, given the rows."""

from collections.abc import Iterator

import numpy as np
from common import Array, Line, distinct_ids, race, random, require, versus
from pooling import BAG, BAGS, ROWS, make_batches, make_map, memory_line

RATE = 0.01


def make_gradients(dim: int) -> Array:
    """One for each id."""
    return random.standard_normal((BAGS * BAG, dim), np.float32)


def sgd(ids: Array, dim: int) -> Iterator[Line]:
    import torch

    m, batches, gradients = make_map(ids, dim=dim), make_batches(ids, 4), make_gradients(dim)
    weights, values = torch.from_numpy(m.vectors.copy()), torch.from_numpy(gradients)
    rows = torch.from_numpy(m.lookup(batches)).long()
    m.sgd(batches[0], gradients, RATE)
    require(m.gather(batches[0, :100]).all(), "a step")
    weights.index_add_(0, rows[0], values, alpha=-RATE)
    require(np.abs(m.gather(batches[0]) - weights[rows[0]].numpy()).max() < 1e-6, "the same step")
    ours, theirs = race(
        lambda: [m.sgd(batch, gradients, RATE) for batch in batches],
        lambda: [weights.index_add_(0, these, values, alpha=-RATE) for these in rows],
    )
    yield versus(f"`sgd`, dimension {dim}, against `index_add_`", batches.size, ours, theirs, 2)


def adam(ids: Array, dim: int) -> Iterator[Line]:
    import torch

    m = make_map(ids, dim=dim, optimizer="adam")
    batches, gradients = make_batches(ids, 2), make_gradients(dim)
    weights = torch.nn.Parameter(torch.from_numpy(m.vectors.copy()))
    values = torch.from_numpy(gradients)
    optimizer = torch.optim.SparseAdam([weights], lr=RATE)
    rows = torch.from_numpy(m.lookup(batches)).long()

    def step(these: torch.Tensor) -> None:
        weights.grad = torch.sparse_coo_tensor(these[None], values, weights.shape)
        optimizer.step()

    m.adam(batches[0], gradients, RATE)
    require(m.gather(batches[0, :100]).all(), "a step")
    step(rows[0])
    expected = weights.detach()[rows[0]].numpy()
    require(np.abs(m.gather(batches[0]) - expected).mean() < 1e-6, "the same step")
    ours, theirs = race(
        lambda: [m.adam(batch, gradients, RATE) for batch in batches],
        lambda: list(map(step, rows)),
    )
    work = f"`adam`, dimension {dim}, against `SparseAdam`"
    yield versus(work, batches.size, ours, theirs, 2)
    yield memory_line(m, make_map(ids).stat()["bytes"], 12 * dim, "float32 with Adam's moments")


def run(scale: float) -> Iterator[Line]:
    import torch

    torch.set_num_threads(1)
    ids = distinct_ids(0, int(ROWS * scale))
    for dim in (64, 128):
        yield from sgd(ids, dim)
        yield from adam(ids, dim)
