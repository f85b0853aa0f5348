# SPDX-License-Identifier: MIT
"""A state_dict that release 0.1.0 saved loads into new maps, and gives the same outputs."""

import torch
from model import build_model
from stored import DATA_DIRECTORY, read_expected


def test_state_dict():
    expected = read_expected("state_dict.pt")
    ids = torch.tensor(expected.pop("ids"))
    model = build_model().eval()
    model.load_state_dict(torch.load(DATA_DIRECTORY / "state_dict.pt", weights_only=True))
    assert {name: module(ids).tolist() for name, module in model.items()} == expected
