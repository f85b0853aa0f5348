# SPDX-License-Identifier: MIT
"""Publishing a replica while deltas are applied to it."""

import signal
import subprocess
import time

import numpy as np
import pytest
from servers import Fleet, current
from servers import eventually as wait_until

import rowmap

ID_COUNT = 2_000_000


@pytest.mark.parametrize("is_killed", [False, True])
def test_half_applied_relay_is_not_published_and_keeps_its_lease(tmp_path, cli, is_killed):
    leader = rowmap.create("leader")
    leader.assign([-1])
    leader.save(tmp_path / "base")
    relay = rowmap.load("relay", tmp_path / "base", replica=True)
    leader.assign(np.arange(ID_COUNT))
    leader.save(tmp_path / "delta", since=tmp_path / "base")
    with Fleet(tmp_path) as fleet:
        fleet.serve()
        fleet.publish(name="relay")
        fleet.follow("a")
        replica = current("a", relay)
        fleet.start("applier", "rowmap", "apply", "relay", "delta")
        deadline = time.monotonic() + 60
        while len(relay) == 1:
            assert time.monotonic() < deadline, fleet.log("applier")
        fleet.running["applier"].send_signal(signal.SIGKILL if is_killed else signal.SIGSTOP)
        if is_killed:
            wait_until(lambda: 'cannot save map "relay"' in fleet.log("publisher"))

        second = subprocess.run(
            ["rowmap", "publish", "leader", fleet.url], capture_output=True, text=True, timeout=20
        )
        assert second.returncode == 1 and "already has a publisher" in second.stderr
        assert len(relay) < len(leader) and len(replica) == 1

        if is_killed:
            cli("apply", "relay", tmp_path / "delta")
        else:
            fleet.running["applier"].send_signal(signal.SIGCONT)
        current("a", leader)
        assert not replica.stale()


def test_relay_forwards_while_the_leader_writes_continuously(tmp_path):
    leader = rowmap.create("leader", evict="lru", max_rows=200_000, dim=8)
    (tmp_path / "downstream").mkdir()
    with Fleet(tmp_path) as upstream, Fleet(tmp_path / "downstream") as downstream:
        upstream.serve()
        downstream.serve()
        upstream.publish()
        upstream.follow("relay")
        current("relay", leader)
        downstream.publish(name="relay")
        downstream.follow("a")
        replica = current("a", leader)
        sequences, next_id, deadline = set(), 0, time.monotonic() + 60
        while len(sequences) < 10:
            assert time.monotonic() < deadline, f"the relay forwarded {len(sequences)} deltas"
            leader.assign(np.arange(next_id, next_id := next_id + 10_000))
            sequences.add(replica.stat()["origin_sequence"])
        current("a", leader)
        assert not replica.stale() and replica.check()["faults"] == {}
