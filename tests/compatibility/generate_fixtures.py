# SPDX-License-Identifier: MIT
"""usage: generate_fixtures.py OUTPUT_DIRECTORY PACKAGE_OF_C99C9B0

Generated data/0.1.0. Never regenerate those files: every later release must read them unchanged.

Run it with PyTorch 2.4 or later, with the Python package of commit 17da564 on $PYTHONPATH and its
command on $PATH. The second argument is the directory with the package of the earlier commit
c99c9b0, whose maps leave the end of the control page zero.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from contents import assign_new_keys, describe_contents, describe_live_map, run_optimizer_step
from model import build_model

import rowmap

sys.path.append(str(Path(__file__).resolve().parents[1] / "python"))
from servers import Fleet, current  # noqa: E402

OUTPUT_DIRECTORY = Path(sys.argv[1]).resolve()
RANDOM = np.random.default_rng(1)
EARLY_MAP = """
import sys, numpy as np, rowmap
m = rowmap.create("early", max_rows=16, dim=2, init_scale=1, evict="lru", admit_after=2, unknown=0)
m.vectors[0] = 7, 8
m.put([77], [0])
for key in range(100, 120):
    m.assign([key]), m.assign([key]), m.touch([77])
m.adagrad([118, 119], np.ones((2, 2)), 0.1)
m.save(sys.argv[1] + "/early.rms")
m.erase([110, 108])
m.assign([9000, 9003])
m.save(sys.argv[1] + "/early.delta", since=sys.argv[1] + "/early.rms")
"""


def write_expected(file_name, expected):
    lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in expected.items()]
    (OUTPUT_DIRECTORY / f"{file_name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def archive_map(name):
    command = ["tar", "--sparse", "--owner=0", "--group=0", "--numeric-owner", "-cJf"]
    command += [OUTPUT_DIRECTORY / f"{name}.tar.xz", "-C", os.environ["ROWMAP_DIR"]]
    subprocess.run([*command, f"{name}.rowmap"], check=True)


def store_map(name, archived=False):
    """Also records the results of later writes, which reveal the state that no call reads."""
    if not archived:
        archive_map(name)
    with rowmap.open(name) as m:
        assert m.check()["faults"] == {}
        expected = describe_live_map(m)
        if not (expected["sealed"] or expected["replica"]):
            expected["after_step"] = run_optimizer_step(m)
            expected["new_rows"] = assign_new_keys(m)
    write_expected(f"{name}.rowmap", expected)


def record_snapshot_and_delta(name):
    with rowmap.load("loaded", OUTPUT_DIRECTORY / f"{name}.rms", replace=True) as m:
        write_expected(f"{name}.rms", describe_contents(m))
        m.apply(OUTPUT_DIRECTORY / f"{name}.delta")
        contents = describe_contents(m)
        write_expected(f"{name}.delta", contents | {"after_step": run_optimizer_step(m)})


def save_around(m, change):
    """Saves a snapshot, calls `change`, and saves the delta."""
    snapshot = m.save(OUTPUT_DIRECTORY / f"{m.name}.rms")
    change()
    m.save(OUTPUT_DIRECTORY / f"{m.name}.delta", since=snapshot)
    record_snapshot_and_delta(m.name)


def generate_integers():
    """Format 1. The ids 0 and 2^63, an unordered free list, and a hold with 3 rows released."""
    m = rowmap.create("integers", layout="separate", grace=0, mode=0o640, generations=True)
    m.assign(np.array([5, 0, 2**63, 2**64 - 1, *range(0xE7A5ED00, 0xE7A5ED28)], np.uint64))
    save_around(m, lambda: m.erase([0xE7A5ED09, 0xE7A5ED02, 0xE7A5ED14]))
    m.hold()
    m.erase([0xE7A5ED05, 0xE7A5ED01])
    store_map("integers")


def generate_strings():
    """Format 2. Fields, payloads, Adam, unknown rows, a direct store, and erased keys."""
    options = {"keys": "string", "fields": ["city", "user"], "payload_bytes": 6, "counts": True}
    options |= {"dim": 3, "optimizer": "adam", "init_scale": 1, "reserved_rows": 2, "grace": 0}
    m = rowmap.create("strings", meta={"model": "v7"}, **options)
    m.set_unknown(1, "city")
    m.set_unknown(range(2, 4), "user")
    m.set_vectors([1, 2], RANDOM.random((2, 3)))
    cities = ["Oslo", "Rio de Janeiro", "Llanfairpwllgwyngyllgogerychwyrndrobwll", "東京都千代田区"]
    m.assign(cities, "city", payloads=np.arange(24, dtype=np.uint8).reshape(4, 6))
    users = [f"user {index} " + "ERASED" * 9 for index in range(3)]
    m.assign(users, "user", payloads=np.frombuffer(b"ERASED" * 3, np.uint8).reshape(3, 6))
    m.adam(cities + cities[:1], RANDOM.random((5, 3)), 0.1, fields="city")
    m.adam(users, RANDOM.random((3, 3)), 0.1, fields="user")
    m.set_vectors(m.find(users, "user"), np.tile(np.frombuffer(b"ERASED" * 2, "f4"), (3, 1)))

    def change():
        m.erase(users[::-1], "user")
        # This key reuses a key fragment, and leaves the erased key's text in the rest of it.
        m.assign(["a short key"], "user", payloads=np.ones((1, 6), np.uint8))
        m.adam(cities[1:3], RANDOM.random((2, 3)), 0.1, fields="city")

    save_around(m, change)
    m.vectors[3] = 1, 2, 3
    store_map("strings")


def generate_evicting():
    """Format 1. A preallocated table, an eviction log, Adagrad, and ids that await admission."""
    options = {"evict": "lfu", "admit_after": 2, "sketch_bytes": 4096, "dim": 2, "init_scale": 1}
    m = rowmap.create("evicting", 16, max_rows=16, **options)

    def admit_keys(keys):
        for key in keys:
            m.assign([key] * (2 + key % 3))
            m.adagrad([key], RANDOM.random((1, 2)), 0.1)

    admit_keys(range(100, 160))
    save_around(m, lambda: admit_keys(range(160, 165)))
    m.assign([9001, 9002, 9005])
    store_map("evicting")


def generate_reduced_precision():
    """Format 2. An int8 map, a sealed float16 copy of it, and a replica that lacks its delta."""
    m = rowmap.create("int8", max_rows=64, dim=5, dtype="int8", grace=0)
    m.set_vectors(m.assign(np.arange(20) * 7), RANDOM.random((20, 5)))
    save_around(m, lambda: (m.erase([14, 7]), m.set_vectors([9], RANDOM.random((1, 5)))))
    store_map("int8")
    rowmap.load("sealed", OUTPUT_DIRECTORY / "int8.rms", seal=True, dtype="float16", mode=0o444)
    store_map("sealed")
    rowmap.load("replica", OUTPUT_DIRECTORY / "int8.rms", replica=True)
    store_map("replica")


def generate_resizing():
    """Archived after the first of three copy steps."""
    m = rowmap.create("resizing", 20000)
    m.assign(np.arange(200) * 1001)
    m.resize(40000, lambda done, total: archive_map("resizing") if done == total - 2 else None)
    store_map("resizing", archived=True)


def generate_killed():
    """Its writer was killed while it owned the writer lock and had rows that no id had yet."""
    m = rowmap.create("killed", 4096, keys="string", grace=0)
    m.assign([f"a stable key, {index}" for index in range(20)])
    keys = [f"a transient key, {index}" for index in range(40)]
    if not (writer := os.fork()):
        while True:
            m.assign(keys)
            m.erase(keys)
    while True:
        time.sleep(0.001)
        os.kill(writer, signal.SIGSTOP)
        os.waitpid(writer, os.WUNTRACED)
        stats = m.stat()
        if stats["skipped_rows"] > 5 and m.reverse(np.arange(60))[1].sum() > stats["size"]:
            break
        os.kill(writer, signal.SIGCONT)
    os.kill(writer, signal.SIGKILL)
    os.waitpid(writer, 0)
    store_map("killed")


def generate_early():
    environment = os.environ | {"PYTHONPATH": sys.argv[2]}
    subprocess.run([sys.executable, "-c", EARLY_MAP, OUTPUT_DIRECTORY], env=environment, check=True)
    record_snapshot_and_delta("early")
    store_map("early")


def generate_stream(directory):
    """Redis's append-only file, the leader, and a follower's replica that lacks the last delta."""
    leader = rowmap.create("leader", keys="string", dim=2, init_scale=1, counts=True, grace=0)
    leader.assign([f"a key of the base, {index}" for index in range(20)])
    with Fleet(directory) as fleet:
        fleet.serve("--appendonly", "yes", "--appendfsync", "always")
        fleet.publish()
        fleet.follow("follower")
        current("follower", leader)
        leader.erase(["a key of the base, 3"])
        current("follower", leader)
        fleet.stop("follower", signal.SIGTERM)
        leader.assign(["a key of the last delta", "another key of the last delta"])
        fleet.stop("publisher", signal.SIGTERM)
        (log,) = directory.glob("appendonlydir/*.incr.aof")
        shutil.copy(log, OUTPUT_DIRECTORY / "stream.aof")
    write_expected("stream.aof", describe_contents(leader))
    store_map("leader")
    store_map("follower")


def generate_state_dict():
    model = build_model()
    ids = torch.tensor([[70, 2**62], [90, 70], [0, -5]])
    optimizer = torch.optim.SGD(model.parameters(), 0.5)
    sum(module(ids).square().sum() for module in model.values()).backward()
    optimizer.step()
    torch.save(model.state_dict(), OUTPUT_DIRECTORY / "state_dict.pt")
    expected = {name: module(ids).tolist() for name, module in model.eval().items()}
    write_expected("state_dict.pt", expected | {"ids": ids.tolist()})


with tempfile.TemporaryDirectory(dir="/dev/shm") as map_directory:
    os.environ["ROWMAP_DIR"] = map_directory
    generate_integers()
    generate_strings()
    generate_evicting()
    generate_reduced_precision()
    generate_resizing()
    generate_killed()
    generate_early()
    generate_stream(Path(map_directory))
    generate_state_dict()
