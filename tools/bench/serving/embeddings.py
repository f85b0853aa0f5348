# SPDX-License-Identifier: MIT
"""rowmap.torch on raw ids, beside torch.nn.EmbeddingBag given the rows. Needs PyTorch 2.4."""

import argparse
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from common import Line, distinct_ids, random, report, require

import rowmap
from rowmap.torch import EmbeddingBag

FIELDS, BATCH, DIM, RATE = 26, 4096, 64, 0.01
BATCHES, ROUNDS = 8, 5

Step = Callable[[int], object]


def in_turns(steps: dict[str, Step]) -> dict[str, float]:
    """The median milliseconds of the processor for one batch. The first round only warms up."""
    times: dict[str, list[float]] = {name: [] for name in steps}
    for _ in range(ROUNDS + 1):
        for name, step in steps.items():
            for batch in range(BATCHES):
                start = time.process_time()
                step(batch)
                times[name].append(time.process_time() - start)
    return {name: 1000 * float(np.median(taken[BATCHES:])) for name, taken in times.items()}


def training(module: Any, inputs: Any, gradient: Any) -> Step:
    optimizer = torch.optim.SGD(module.parameters(), RATE)

    def step(batch: int) -> None:
        optimizer.zero_grad()
        module.train()(inputs[batch]).view_as(gradient).backward(gradient)
        optimizer.step()

    return step


def inference(module: Any, inputs: Any) -> Step:
    def step(batch: int) -> None:
        with torch.inference_mode():
            module.eval()(inputs[batch])

    return step


def line(work: str, ours: float, theirs: float, most: float) -> Line:
    measured = f"{ours / theirs:.2f}× the time ({ours:.1f} against {theirs:.1f} ms)"
    return Line(work, measured, f"at most {most:g}×", ours <= most * theirs)


def run(scale: float) -> Iterator[Line]:
    records = max(int(1_000_000 * scale), FIELDS) // FIELDS + 1
    size, batch = records * FIELDS, max(int(BATCH * scale), 1)
    keys = distinct_ids(0, size).reshape(records, FIELDS)
    maps = [rowmap.temporary(max_rows=size, fields=FIELDS, dim=dim) for dim in (0, DIM)]
    for m in maps:
        m.assign(keys)
    picks = random.integers(records, size=(BATCHES, batch, FIELDS)) * FIELDS + np.arange(FIELDS)
    all_rows, all_ids = torch.from_numpy(picks), torch.from_numpy(keys.ravel()[picks])

    theirs = torch.nn.EmbeddingBag(size, DIM, mode="sum", sparse=True)
    in_parameter = EmbeddingBag(maps[0], DIM, mode="sum", sparse=True)
    in_parameter.weight.data.copy_(theirs.weight.data)
    in_map = EmbeddingBag(maps[1], DIM, mode="sum", optimizer="sgd", lr=RATE)
    maps[1].import_vectors(theirs.weight.data.numpy())

    for bags, ids, rows in (
        ("a bag for each field", all_ids[..., None], all_rows.view(BATCHES, -1, 1)),
        ("a bag for each record", all_ids, all_rows),
    ):
        gradient = torch.randn(rows.shape[1], DIM)
        ours = dict(parameter=in_parameter, map=in_map)
        steps = {name: training(module, ids, gradient) for name, module in ours.items()}
        ms = in_turns(steps | dict(nn=training(theirs, rows, gradient)))
        yield line(f"training, in a parameter, {bags}", ms["parameter"], ms["nn"], 1.25)
        yield line(f"training, in the map, {bags}", ms["map"], ms["nn"], 0.7)

        steps = {name: inference(module, ids) for name, module in ours.items()}
        ms = in_turns(steps | dict(nn=inference(theirs, rows)))
        yield line(f"inference, in a parameter, {bags}", ms["parameter"], ms["nn"], 1)
        yield line(f"inference, in the map, {bags}", ms["map"], ms["nn"], 1)
        wanted = theirs(rows[0])
        for name, module in ours.items():
            got = module(ids[0]).view_as(wanted)
            require(torch.allclose(got, wanted, atol=1e-3), f"the weights in the {name}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="of every size")
    parser.add_argument("--threads", type=int, default=1, help="times are the sum of all")
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    report(run(args.scale))


if __name__ == "__main__":
    main()
