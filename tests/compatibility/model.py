# SPDX-License-Identifier: MIT
"""The model whose state_dict is stored, with one module for each kind of entry."""

import torch

import rowmap
from rowmap.torch import Embedding, EmbeddingBag, Lookup


def build_model():
    shared_map = rowmap.create("shared", max_rows=8)
    vector_map = rowmap.create("vectors", max_rows=8, dim=2, optimizer="adam", init_scale=1)
    lookup = Lookup(rowmap.create("lookup", max_rows=8, reserved_rows=1), assign=True, unknown=0)
    modules = {
        "parameter": EmbeddingBag(shared_map, 3, mode="sum"),
        "same_map": Embedding(shared_map, 2),
        "map_vectors": Embedding(vector_map, 2),
        "lookup": torch.nn.Sequential(lookup, torch.nn.Embedding(8, 2)),
    }
    return torch.nn.ModuleDict(modules)
