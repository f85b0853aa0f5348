# SPDX-License-Identifier: MIT
"""Shares the fixtures, the TAP report and the Redis helpers of tests/python."""

import sys
from pathlib import Path

import pytest

TESTS_DIRECTORY = Path(__file__).resolve().parents[1]
sys.path += [str(TESTS_DIRECTORY), str(TESTS_DIRECTORY / "python")]
pytest.register_assert_rewrite("stored")

from python.conftest import cli, maps, pytest_terminal_summary  # noqa: E402, F401
