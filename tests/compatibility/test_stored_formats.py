# SPDX-License-Identifier: MIT
"""Files, live maps and a Redis stream that release 0.1.0 wrote open with all their contents."""

import subprocess

import pytest
from contents import describe_contents, describe_live_map
from servers import Fleet, eventually
from stored import (
    DATA_DIRECTORY,
    MAP_NAMES,
    assert_matches,
    assert_optimizer_state,
    extract_map,
    read_expected,
)

import rowmap

FILE_VERSIONS = {"early": 1, "evicting": 1, "integers": 1, "int8": 2, "strings": 2}


@pytest.mark.parametrize("name", FILE_VERSIONS)
def test_snapshot_and_delta(name):
    snapshot, delta = DATA_DIRECTORY / f"{name}.rms", DATA_DIRECTORY / f"{name}.delta"
    assert snapshot.read_bytes()[8] == delta.read_bytes()[8] == FILE_VERSIONS[name]
    m = rowmap.load("loaded", snapshot)
    assert_matches(describe_contents(m), read_expected(snapshot.name))
    m.apply(delta)
    assert_matches(describe_contents(m), read_expected(delta.name))
    assert_optimizer_state(m, read_expected(delta.name))
    assert m.check()["faults"] == {}


# The counters of "killed" are right only after a repair, which needs write access.
@pytest.mark.parametrize("name", [name for name in MAP_NAMES if name != "killed"])
def test_layout_1_map_opens_read_only(name):
    extract_map(name)
    m = rowmap.open(name, writable=False)
    assert_matches(describe_live_map(m), read_expected(f"{name}.rowmap"))


def load_stream(fleet):
    fleet.serve()
    with open(DATA_DIRECTORY / "stream.aof") as commands:
        subprocess.run(["redis-cli", "-p", fleet.port, "--pipe"], stdin=commands, check=True)


def wait_for_fingerprint(name, fingerprint):
    eventually(lambda: name in dict(rowmap.list_maps()))
    replica = rowmap.open(name, writable=False)
    eventually(lambda: replica.fingerprint == fingerprint)
    return replica


def test_new_follower_loads_stream(tmp_path):
    expected = read_expected("stream.aof")
    with Fleet(tmp_path) as fleet:
        load_stream(fleet)
        fleet.follow("new")
        replica = wait_for_fingerprint("new", expected["fingerprint"])
        sequence = int(fleet.redis("hget", "vocab:head", "sequence"))
        eventually(lambda: replica.stat()["origin_sequence"] == sequence)
        assert_matches(describe_contents(replica), expected)


def test_upgraded_leader_and_follower_continue_stream(tmp_path):
    for name in "leader", "follower":
        extract_map(name)
        rowmap.upgrade(name)
    leader, replica = rowmap.open("leader"), rowmap.open("follower")
    with Fleet(tmp_path) as fleet:
        load_stream(fleet)
        fleet.follow("follower")
        wait_for_fingerprint("follower", leader.fingerprint)
        fleet.publish()
        leader.assign(["a key after the upgrade"])
        eventually(lambda: replica.fingerprint == leader.fingerprint or replica.stale())
        assert not replica.stale(), "the follower must not rebuild"
        eventually(lambda: describe_contents(replica) == describe_contents(leader))
