# SPDX-License-Identifier: MIT
"""Access to the stored fixtures."""

import json
import subprocess
from pathlib import Path

import pytest
from contents import run_optimizer_step

import rowmap

DATA_DIRECTORY = Path(__file__).resolve().parent / "data/0.1.0"
MAP_NAMES = ["early", "evicting", "follower", "int8", "integers", "killed", "leader", "replica"]
MAP_NAMES += ["resizing", "sealed", "strings"]


def read_expected(file_name):
    return json.loads((DATA_DIRECTORY / f"{file_name}.json").read_text())


def extract_map(name):
    """Returns the path of a layout 1 map in $ROWMAP_DIR."""
    path = Path(rowmap.path(name))
    archive = DATA_DIRECTORY / f"{name}.tar.xz"
    subprocess.run(["tar", "--no-same-owner", "-xpf", archive, "-C", path.parent], check=True)
    return path


def assert_matches(description, expected):
    assert description == {key: expected[key] for key in description}


def assert_optimizer_state(m, expected):
    assert run_optimizer_step(m) == pytest.approx(expected["after_step"], rel=1e-5, abs=1e-6)
