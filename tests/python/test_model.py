# SPDX-License-Identifier: MIT
"""Random sequences of every public operation, compared with a plain model after each step.

Each sequence has its own seed. $ROWMAP_SEED is the first, and $ROWMAP_MODEL_SEQUENCES their number.
"""

import collections
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from model_calls import CallOperations
from model_files import FileOperations
from model_harness import OPERATIONS, Disk

STEP_COUNT = 120
MOUNT_AND_RUN = """
mount -t tmpfs -o size=48m tmpfs "$1" && mount -t tmpfs -o size=16m tmpfs "$2" &&
    shift 2 && exec "$@"
"""


class Sequence(CallOperations, FileOperations):
    """Has every operation."""


def run_sequences(map_directory, file_directory, default_count, can_fill):
    """Returns how often each operation ran, and how often it met a full disk."""
    first_seed = int(os.environ.get("ROWMAP_SEED", random.randrange(2**32)))
    count = int(os.environ.get("ROWMAP_MODEL_SEQUENCES", default_count))
    print(f"ROWMAP_SEED={first_seed}", flush=True)
    disks = Disk(map_directory, can_fill), Disk(file_directory, can_fill)
    outcomes = collections.Counter()
    for seed in range(first_seed, first_seed + count):
        with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
            sequence = Sequence(seed, *disks, Path(scratch), outcomes)
            try:
                sequence.run(STEP_COUNT)
            except BaseException:
                print(*sequence.trace, f"To repeat: ROWMAP_SEED={seed}", sep="\n", flush=True)
                raise
        for disk in disks:
            disk.clear()
    print(dict(sorted(outcomes.items())))
    return outcomes


def test_random_sequences_match_model(maps, tmp_path, backend):
    outcomes = run_sequences(maps, tmp_path, 40 if backend == "shm" else 2, can_fill=False)
    if outcomes.total() > 30 * STEP_COUNT:
        assert not {method.__name__ for method, _, _ in OPERATIONS} - outcomes.keys()


def test_random_sequences_on_full_disks_match_model(tmp_path):
    if subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("this user may not create a mount namespace")
    directories = [tmp_path / "maps", tmp_path / "files"]
    for directory in directories:
        directory.mkdir()
    unshare = ["unshare", "-rm", "sh", "-c", MOUNT_AND_RUN, "sh", *directories]
    subprocess.run([*unshare, sys.executable, __file__, *directories], check=True)


if __name__ == "__main__":
    results = run_sequences(Path(sys.argv[1]), Path(sys.argv[2]), 40, can_fill=True)
    assert results.total() < 30 * STEP_COUNT or any("ENOSPC" in name for name in results)
