# SPDX-License-Identifier: MIT
"""One publisher for a stream, under each eviction policy of Redis."""

import re
import signal
import time

import pytest
from servers import SETUPS, Fleet, current
from servers import eventually as wait_until

import rowmap

OTHER_TOKEN = "0123456789abcdef" * 2


@pytest.fixture(params=SETUPS)
def fleet(request, tmp_path):
    with Fleet(tmp_path, request.param) as fleet:
        yield fleet


on_one_server = pytest.mark.parametrize("fleet", ["redis"], indirect=True)


@pytest.fixture
def leader():
    rowmap.create("other").assign([9, 7])
    leader = rowmap.create("leader")
    leader.assign([7, 9])
    return leader


def start_second_publisher(fleet):
    fleet.start("second", "rowmap", "publish", "other", fleet.url, *fleet.access("publisher"))
    return fleet.running["second"]


def assert_second_publisher_is_refused(fleet, leader, action=lambda: None):
    """action() runs repeatedly until the second publisher has exited or taken the stream."""
    second, uuid = start_second_publisher(fleet), leader.stat()["uuid"].replace("-", "")

    def has_exited():
        action()
        assert fleet.redis("hget", "vocab:head", "uuid") in (uuid, "")
        return second.poll() is not None

    wait_until(has_exited)
    assert second.returncode == 1 and "already has a publisher" in fleet.log("second")


@pytest.mark.parametrize("policy", ["volatile-lru", "volatile-ttl"])
def test_full_redis_keeps_the_lease(fleet, leader, policy):
    fleet.serve("--maxmemory-policy", policy)
    # Released versions documented an ACL without this permission.
    if fleet.managed:
        assert fleet.redis("acl", "setuser", "publisher", "-info") == "OK"
    fleet.publish()
    fleet.follow("a")
    replica = current("a", leader)
    assert fleet.redis("config", "set", "maxmemory", "1") == "OK"
    assert_second_publisher_is_refused(fleet, leader)
    assert re.search(r"evicted_keys:0\s", fleet.redis("info", "stats"))
    fleet.redis("config", "set", "maxmemory", "0")
    leader.assign([8])
    assert current("a", leader).lookup([7, 9, 8]).tolist() == [0, 1, 2] and not replica.stale()


def test_allkeys_policy_is_refused(fleet, leader):
    fleet.serve("--maxmemory-policy", "allkeys-lru")
    fleet.publish()
    assert fleet.running["publisher"].wait(20) == 1
    assert "maxmemory-policy allkeys-lru" in fleet.log("publisher")
    assert fleet.redis("dbsize") == "0"


@on_one_server
def test_deleted_lease_key_does_not_end_the_lease(fleet, leader):
    fleet.serve()
    fleet.publish("--interval", "1s")
    wait_until(lambda: fleet.redis("hget", "vocab:head", "credit"))
    assert_second_publisher_is_refused(fleet, leader, lambda: fleet.redis("del", "vocab:lease"))


@on_one_server
def test_publisher_recreates_a_deleted_head(fleet, leader):
    fleet.serve()
    fleet.publish()
    fleet.follow("a")
    current("a", leader)
    fleet.redis("del", "vocab:head")
    leader.assign([8])
    current("a", leader)


@on_one_server
@pytest.mark.parametrize("is_evicted", [False, True])
def test_lease_with_a_ttl_is_respected_until_it_is_not_renewed(fleet, leader, is_evicted):
    """A publisher of 0.1.0 renews by setting the key with a TTL, and leaves the head alone."""
    fleet.serve()
    fleet.publish()
    wait_until(lambda: fleet.redis("hget", "vocab:head", "credit"))
    fleet.stop("publisher", signal.SIGTERM)
    fleet.redis("hset", "vocab:head", "token", OTHER_TOKEN)
    fleet.redis("hdel", "vocab:head", "renewals")

    def renew_lease():
        fleet.redis("set", "vocab:lease", OTHER_TOKEN, "px", "1" if is_evicted else "3000")

    renew_lease()
    assert_second_publisher_is_refused(fleet, leader, renew_lease)
    fleet.start("publisher")
    leader.assign([8])
    fleet.follow("a")
    current("a", leader)


@on_one_server
def test_lease_of_a_stopped_process_expires_after_the_timeout(fleet, leader):
    fleet.serve()
    fleet.publish()
    fleet.follow("a")
    current("a", leader)
    first = fleet.running["publisher"]
    first.send_signal(signal.SIGSTOP)
    start_time = time.monotonic()
    start_second_publisher(fleet)
    current("a", rowmap.open("other"))
    assert time.monotonic() - start_time >= 3
    first.send_signal(signal.SIGCONT)
    assert first.wait(60) == 1 and "already has a publisher" in fleet.log("publisher")
