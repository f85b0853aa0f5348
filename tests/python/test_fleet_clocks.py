# SPDX-License-Identifier: MIT
"""Hosts whose wall clocks disagree, or jump."""

import signal
import time

import pytest
from clocks import build_clock_setter
from servers import Fleet, current, eventually

import rowmap

DAY = 86_400


@pytest.fixture
def fleet(tmp_path):
    with Fleet(tmp_path) as fleet:
        fleet.serve()
        yield fleet


@pytest.fixture(scope="module")
def skewed(tmp_path_factory):
    """Sets a host's clock, and gives the environment of a process on that host."""
    return build_clock_setter(tmp_path_factory.mktemp("clocks"), "REALTIME")


def roll_out(ids):
    leader = rowmap.create("leader", unnamed=True)
    leader.assign(ids)
    leader.link(replace=True)
    return leader


def is_current_as_of_now(m):
    began = time.monotonic()
    eventually(
        lambda: m.stat()["connected"] and m.stat()["lag_ms"] < 1000 * (time.monotonic() - began)
    )


@pytest.mark.parametrize("skew", [DAY, -DAY])
def test_the_leaders_clock_neither_orders_maps_nor_pins_a_lag(fleet, skewed, skew):
    leader = roll_out([1])
    fleet.publish(**skewed("leader", skew))
    fleet.follow("a")
    is_current_as_of_now(current("a", leader))
    skewed("leader", -skew)
    leader = roll_out([2, 1])
    replica = current("a", leader)
    is_current_as_of_now(replica)
    fleet.stop("publisher")
    time.sleep(0.6)
    assert 590 <= replica.stat()["lag_ms"] < 1000 * DAY / 2


def test_a_step_of_a_hosts_own_clock_does_not_last(fleet, skewed):
    leader = roll_out([1])
    fleet.publish(**skewed("leader", DAY))
    fleet.follow("a", **skewed("follower", DAY))
    replica = current("a", leader)
    for m in (leader, replica):
        # This process has the clock as it is after the step, and nobody has reported since.
        eventually(lambda m=m: m.stat()["lag_ms"] > 1000 * DAY / 2)
    skewed("leader", 0)
    skewed("follower", 0)
    for m in (leader, replica):
        is_current_as_of_now(m)


def test_a_later_map_is_known_as_such_without_its_publisher(fleet, skewed):
    leader = roll_out([1])
    fleet.publish(**skewed("leader", DAY))
    fleet.follow("a")
    current("a", leader)
    fleet.stop("a", signal.SIGTERM)
    skewed("leader", -DAY)
    fleet.follow("b")
    for ids in ([2, 1], [3, 2, 1]):
        leader = roll_out(ids)
        current("b", leader)
    fleet.stop("publisher", signal.SIGTERM)
    fleet.start("a")
    current("a", leader)


def test_an_old_dump_from_a_fast_clock_undoes_no_rollout(fleet, skewed):
    leader = roll_out([1])
    fleet.publish(**skewed("leader", DAY))
    eventually(lambda: fleet.redis("hget", "vocab:head", "credit"))
    fleet.redis("save")
    skewed("leader", 0)
    leader = roll_out([2, 1])
    fleet.follow("a")
    replica = current("a", leader)
    fleet.stop("publisher")
    fleet.stop("redis")
    fleet.serve()
    eventually(lambda: "earlier map" in fleet.log("a"))
    assert not replica.stale()
