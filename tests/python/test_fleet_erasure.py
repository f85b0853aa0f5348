# SPDX-License-Identifier: MIT
"""Redis loses an erased key's data within --retain. Tests advance the publisher's clock."""

import signal
import struct

import numpy as np
import pytest
from clocks import build_clock_setter
from servers import SETUPS, Fleet, current
from servers import eventually as wait_until

import rowmap

RETAIN_SECONDS = 600
KEY, PAYLOAD, VECTOR = "erased-user@example.com", b"private payload!", [1.234, 5.678, 9.012, 3.456]
SECRETS = {
    "text": KEY.encode(),
    "id": struct.pack("<Q", rowmap.string_id(KEY) % 2**64),
    "payload": PAYLOAD,
    "vector": struct.pack("<4f", *VECTOR),
}


@pytest.fixture(params=SETUPS)
def fleet(request, tmp_path):
    with Fleet(tmp_path, request.param) as fleet:
        fleet.serve("--rdbcompression", "no")
        yield fleet


on_one_server = pytest.mark.parametrize("fleet", ["redis"], indirect=True)


@pytest.fixture(scope="module")
def set_uptime_offset(tmp_path_factory):
    set_offset = build_clock_setter(tmp_path_factory.mktemp("clocks"), "BOOTTIME")
    return lambda seconds: set_offset("leader", seconds)


def create_leader(**options):
    """The base is larger than a test's deltas, so only an erase makes the publisher delete it."""
    leader = rowmap.create("leader", keys="string", dim=4, payload_bytes=len(PAYLOAD), **options)
    leader.assign([f"user number {index}" for index in range(5000)])
    return leader


def add_secret_key(leader):
    leader.assign([KEY], payloads=[PAYLOAD])
    leader.set_vectors(leader.lookup([KEY]), [VECTOR])


def find_secrets(fleet):
    """A dump has every value, and also the deleted stream entries that Redis still stores."""
    assert fleet.redis("save") == "OK"
    dump = (fleet.folder / "dump.rdb").read_bytes()
    return {name for name, secret in SECRETS.items() if secret in dump}


def get_head_field(fleet, name):
    return fleet.redis("hget", "vocab:head", name)


def wait_for_base(fleet):
    wait_until(lambda: get_head_field(fleet, "credit"))
    return get_head_field(fleet, "base")


def wait_for_rounds(fleet):
    for _ in range(3):
        previous = get_head_field(fleet, "time")
        wait_until(lambda previous=previous: get_head_field(fleet, "time") != previous)


@pytest.mark.parametrize("file", ["base", "delta"])
def test_idle_stream_loses_an_erased_key_despite_a_stuck_follower(fleet, set_uptime_offset, file):
    leader = create_leader()
    if file == "base":
        add_secret_key(leader)
    fleet.publish(**set_uptime_offset(0))
    for name in ("healthy", "stuck"):
        fleet.follow(name)
    healthy, stuck = current("healthy", leader), current("stuck", leader)
    fleet.stop("stuck")
    if file == "delta":
        add_secret_key(leader)
    wait_until(lambda: find_secrets(fleet) == set(SECRETS))
    leader.erase([KEY])
    current("healthy", leader)
    wait_for_rounds(fleet)
    set_uptime_offset(RETAIN_SECONDS)
    wait_until(lambda: not find_secrets(fleet))

    fleet.start("stuck")
    wait_until(stuck.stale)
    assert current("stuck", leader).lookup([KEY]).tolist() == [-1]
    assert not find_secrets(fleet) and not healthy.stale()


@on_one_server
@pytest.mark.parametrize("removal", ["evict", "reuse", "reserved row", "unknown row"])
def test_each_kind_of_removal_expires_the_base(fleet, set_uptime_offset, removal):
    """The key is removed while no publisher runs, and the map's size is the same afterwards."""
    options = {"evict": "age", "max_rows": 5001} if removal == "evict" else {}
    options |= {"reserved_rows": 1} if removal == "reserved row" else {}
    leader = rowmap.create("leader", keys="string", grace=0, **options)
    if removal.endswith("row"):
        leader.put([KEY], [0])
    if removal == "unknown row":
        leader.set_unknown(0)
    leader.assign([KEY])
    leader.assign([f"user number {index}" for index in range(5000)])
    fleet.publish(**set_uptime_offset(0))
    wait_for_base(fleet)
    fleet.stop("publisher", signal.SIGTERM)
    if removal == "evict":
        leader.evict(1)
    else:
        leader.erase([KEY])
    leader.put(["next owner"], [0])
    assert len(leader) == 5001 and find_secrets(fleet) == {"text", "id"}
    fleet.publish(**set_uptime_offset(RETAIN_SECONDS))
    wait_until(lambda: not find_secrets(fleet))


@on_one_server
def test_restart_of_the_publisher_does_not_extend_retention(fleet, set_uptime_offset):
    leader = create_leader()
    fleet.publish(**set_uptime_offset(0))
    fleet.follow("stuck")
    current("stuck", leader)
    fleet.stop("stuck")
    add_secret_key(leader)
    fleet.stop("publisher", signal.SIGTERM)
    leader.erase([KEY])
    assert find_secrets(fleet) == set(SECRETS)
    fleet.publish(**set_uptime_offset(RETAIN_SECONDS))
    wait_until(lambda: not find_secrets(fleet))


def test_trimmed_delta_shares_no_node_with_a_later_one(fleet, set_uptime_offset):
    leader = create_leader()
    fleet.publish(**set_uptime_offset(0))
    fleet.follow("stuck")
    current("stuck", leader)
    add_secret_key(leader)
    wait_until(lambda: find_secrets(fleet) == set(SECRETS))
    wait_for_rounds(fleet)
    fleet.stop("stuck")
    set_uptime_offset(RETAIN_SECONDS // 2)
    wait_for_rounds(fleet)
    leader.erase([KEY])
    wait_for_rounds(fleet)
    set_uptime_offset(RETAIN_SECONDS)
    wait_until(lambda: not find_secrets(fleet))
    assert fleet.redis("xlen", "vocab") != "0"


@on_one_server
def test_upload_that_a_full_redis_blocks_is_deleted(fleet, set_uptime_offset):
    leader = rowmap.create("leader", keys="string")
    fleet.publish(**set_uptime_offset(0))
    wait_for_base(fleet)
    fleet.stop("publisher", signal.SIGTERM)
    keys = [KEY, *(f"{index:0200}" for index in range(30_000))]
    leader.assign(keys)
    fleet.redis("config", "set", "maxmemory", "4mb")
    fleet.publish(**set_uptime_offset(0))
    wait_until(lambda: "is full" in fleet.log("publisher"))
    assert find_secrets(fleet) == {"text", "id"}
    leader.erase([KEY])
    set_uptime_offset(RETAIN_SECONDS)
    wait_until(lambda: not find_secrets(fleet))


@on_one_server
def test_base_of_a_map_that_loses_no_key_is_kept(fleet, set_uptime_offset):
    leader = create_leader(reserved_rows=1)
    leader.erase(["user number 0"])
    fleet.publish(**set_uptime_offset(0))
    base = wait_for_base(fleet)
    leader.put(["a new user"], [6000])
    leader.sgd(["user number 1"], np.ones((1, 4), np.float32), lr=1)
    fleet.stop("publisher", signal.SIGTERM)
    fleet.publish(**set_uptime_offset(10 * RETAIN_SECONDS))
    wait_for_rounds(fleet)
    fleet.follow("a")
    current("a", leader)
    assert get_head_field(fleet, "base") == base


@on_one_server
def test_operator_deletes_the_data_of_a_dead_publisher(fleet):
    leader = create_leader()
    add_secret_key(leader)
    fleet.publish()
    fleet.follow("a")
    replica = current("a", leader)
    fleet.stop("publisher")
    leader.erase([KEY])
    assert find_secrets(fleet) == set(SECRETS)
    fleet.redis("unlink", "vocab", "vocab:base")
    assert not find_secrets(fleet)
    fleet.start("publisher")
    fleet.follow("new")
    for name in ("a", "new"):
        assert current(name, leader).lookup([KEY]).tolist() == [-1]
    assert not replica.stale()
