# SPDX-License-Identifier: MIT
"""publish and follow, with a Redis or a Valkey of their own on loopback."""

import json
import os
import random
import signal
import threading
import time

import numpy as np
import pytest
from servers import SETUPS, Fleet, current, eventually

import rowmap


@pytest.fixture(params=SETUPS)
def fleet(request, tmp_path):
    with Fleet(tmp_path, request.param) as fleet:
        yield fleet


@pytest.fixture
def plain_fleet(tmp_path):
    with Fleet(tmp_path) as fleet:
        yield fleet


def test_a_float32_trainer_feeds_an_int8_follower(plain_fleet):
    leader = rowmap.create("leader", dim=3, optimizer="adam")
    leader.set_vectors(leader.assign([7]), [[0, 3.2, 255]])
    plain_fleet.follow("a", "--dtype", "int8")
    plain_fleet.publish("--drop-state")
    plain_fleet.serve()
    replica = current("a", leader)
    assert replica.dtype == "int8" and replica.gather([7]).tolist() == [[0, 3, 255]]
    leader.adam([7], [[0, -1, 0]], lr=2)
    eventually(lambda: replica.gather([7]).tolist() == [[0, 5, 255]])

    plain_fleet.stop("a")
    plain_fleet.follow("a", "--dtype", "float16")
    eventually(replica.stale)
    assert current("a", leader).dtype == "float16"


def test_a_follower_keeps_its_type_until_a_rollout(plain_fleet, tmp_path):
    leader = rowmap.create("leader", dim=2)
    leader.save(tmp_path / "empty")
    replica = rowmap.load("a", tmp_path / "empty", dtype="int8", replica=True)
    leader.assign([7])
    plain_fleet.serve()
    plain_fleet.publish()
    plain_fleet.follow("a")
    assert current("a", leader).dtype == "int8" and replica.stale()

    for key, dtype in enumerate(["float16", "float32"]):
        rowmap.build_snapshot(tmp_path / "model", [[key]], vectors=[[0.1, 0.2]], dtype=dtype)
        leader = rowmap.load("leader", tmp_path / "model", replace=True)
        replica = current("a", leader)
        assert replica.dtype == dtype and np.array_equal(replica.vectors, leader.vectors)


@pytest.mark.parametrize("base_is_unfit", [False, True])
def test_a_narrow_follower_gets_past_a_vector_that_was_mended(plain_fleet, base_is_unfit):
    fleet, leader = plain_fleet, rowmap.create("leader", dim=3)
    # Enough rows that the base outweighs the deltas, and so stays in Redis with all of them.
    leader.assign(np.arange(5000))
    fleet.serve()
    fleet.publish()
    fleet.follow("whole")
    fleet.follow("a", "--dtype", "float16")
    whole, replica = current("whole", leader), current("a", leader)
    if base_is_unfit:
        leader.set_vectors([33], [[1, 1e6, 1]])
        assert fleet.running["a"].wait(60) == 1
        assert 'cannot update map "a": row 33' in fleet.log("a")
    else:
        fleet.stop("a")
        leader.set_vectors([33], [[1, 1e6, 1]])
    eventually(lambda: whole.gather([33])[0, 1] == 1e6)
    assert not replica.gather([33]).any()

    leader.set_vectors([33], [[1, 2, 3]])
    for name in ("a", "new"):
        fleet.follow(name, "--dtype", "float16")

        def is_mended(name=name):
            assert fleet.running[name].poll() is None, fleet.log(name)
            return os.path.exists(rowmap.path(name)) and rowmap.open(name).gather([33])[0, 1] == 2

        eventually(is_mended)


def test_a_replica_follows_and_outlasts_redis(fleet, cli, backend):
    leader = rowmap.create("leader", keys="string", max_rows=200_000, dim=2)
    words = [f"a word that is hashed {n}" for n in range(10_000)]
    leader.assign(words)
    fleet.follow("a")
    fleet.publish()
    fleet.serve()
    replica = current("a", leader)
    assert replica.stat()["backend"] == backend
    with pytest.raises(OSError, match="replica"):
        replica.assign(["mine"])

    leader.assign(["new"])
    leader.erase(words[:1])
    leader.sgd(["new"], [[1, 2]], lr=-1)
    leader.set_meta("step", "9")
    eventually(lambda: replica.meta == {"step": "9"} and replica.fingerprint == leader.fingerprint)
    assert replica.gather(["new"]).tolist() == [[1, 2]]
    assert replica.keys_at([0, 1]) == [None, words[1]]
    eventually(lambda: replica.stat()["connected"] and leader.stat()["connected"])
    assert json.loads(cli("stat", "a", "--json"))["role"] == "follower"
    assert 'role="publisher"' in cli("metrics")

    eventually(
        lambda: (
            len(
                set(
                    fleet.redis("zrange", "vocab:followers", "0", "0", "withscores").split()[1:]
                    + [fleet.redis("hget", "vocab:head", "sequence")]
                )
            )
            == 1
        )
    )
    fleet.stop("redis")
    leader.assign(["while it was down"])
    for m in (replica, leader):
        eventually(lambda m=m: not m.stat()["connected"] and m.stat()["lag_ms"] > 500)
    assert replica["new"] == leader["new"]
    fleet.serve()
    current("a", leader)
    assert not replica.stale(), "an empty Redis costs no rebuild"

    fleet.stop("a")
    leader.assign(["while it was dead"])
    fleet.start("a")
    current("a", leader)
    assert not replica.stale(), "nor does a kill"
    assert fleet.stop("a", signal.SIGTERM) == fleet.stop("publisher", signal.SIGTERM) == 0
    assert fleet.redis("exists", "vocab:lease") == "0"


def has_use(replica, leader):
    rows = np.arange(len(leader))
    return np.array_equal(replica.usage(rows), leader.usage(rows))


@pytest.mark.parametrize("fleet", ["redis"], indirect=True)
def test_use_reaches_followers_coarsely(fleet):
    leader, ids = rowmap.create("leader", evict="lru", max_rows=100_000, dim=2), np.arange(100_000)
    leader.assign(ids)
    fleet.serve()
    fleet.publish("--carry-use", "1h")
    fleet.follow("a")
    replica = current("a", leader)

    def touch_and_write(mark):
        leader.touch(ids)
        leader.set_meta("mark", mark)
        eventually(lambda: replica.meta.get("mark") == mark)

    # Touches alone get through. These are so many that the next must wait for minutes.
    fleet.stop("publisher", signal.SIGTERM)
    leader.touch(ids)
    fleet.start("publisher")
    eventually(lambda: has_use(replica, leader))
    for step in range(20):
        touch_and_write(str(step))
    assert 36 * len(ids) <= int(fleet.redis("hget", "vocab:head", "use_bytes")) < 10 * 36 * len(ids)
    eventually(lambda: has_use(replica, leader))  # once the writes have stopped

    leader.touch(ids)
    assert fleet.stop("publisher", signal.SIGTERM) == 0
    eventually(lambda: has_use(replica, leader))

    # What one publisher has left out, the next one sends.
    fleet.publish("--carry-use", "never")
    touch_and_write("never")
    fleet.stop("publisher", signal.SIGTERM)
    assert not has_use(replica, leader)
    fleet.publish("--carry-use", "200ms")
    for _ in range(3):
        eventually(lambda: has_use(replica, leader))
        leader.touch(ids)


def test_trimming_and_rebuilding(fleet):
    leader = rowmap.create("leader")
    fleet.serve()
    fleet.publish()
    fleet.follow("a")
    fleet.follow("b", "--mode", "600")
    current("a", leader)
    old = current("b", leader)
    fleet.stop("b")
    leader.assign(range(100_000))
    current("a", leader)
    assert fleet.redis("xlen", "vocab") != "0", "b is still waited for"
    # Only now, or on a slow machine a would fall behind too, and ask for a base that is kept.
    fleet.stop("publisher", signal.SIGTERM)
    fleet.publish("--retain", "300ms")
    eventually(lambda: fleet.redis("xlen", "vocab") == fleet.redis("xlen", "vocab:base") == "0")
    fleet.follow("b")
    assert current("b", leader).stat()["mode"] == 0o600
    assert old.stale() and len(old) == 0 and "rebuilding" in fleet.log("b")

    leader = rowmap.create("leader", unnamed=True)
    leader.assign([5])
    leader.seal()
    leader.link(replace=True)
    assert current("a", leader)[5] == current("b", leader)[5] == 0
    rowmap.destroy("a")
    current("a", leader)


@pytest.mark.parametrize("entries", ["vocab", "vocab:base"])
def test_lost_entries_are_made_good(fleet, entries):
    leader = rowmap.create("leader")
    leader.assign(range(100_000))
    fleet.serve()
    fleet.publish()
    eventually(lambda: fleet.redis("hget", "vocab:head", "credit"))
    # Between publishers: a change made while a delta is being taken is in the next one too.
    fleet.stop("publisher", signal.SIGTERM)
    leader.assign([-1])
    fleet.start("publisher")
    eventually(lambda: fleet.redis("xlen", "vocab") == "1")
    assert fleet.redis("xdel", entries, first_id(fleet, entries)) == "1"
    fleet.follow("a")
    current("a", leader)


def test_an_old_dump_undoes_no_rollout(fleet):
    old = rowmap.create("leader")
    old.assign([7, 9])
    fleet.serve()
    fleet.publish()
    fleet.follow("a")
    current("a", old)
    fleet.redis("save")
    leader = rowmap.create("leader", unnamed=True)
    leader.assign([9, 7])
    leader.link(replace=True)
    replica = current("a", leader)
    fleet.stop("publisher")
    fleet.stop("redis")
    fleet.serve()
    eventually(lambda: "earlier map" in fleet.log("a"))
    fleet.start("publisher")
    assert not replica.stale()
    leader.assign([8])
    current("a", leader)


@pytest.mark.parametrize("sealed", [False, True])
def test_a_full_redis_is_recovered_from(fleet, sealed):
    leader = rowmap.create("leader")
    fleet.serve("--maxmemory", "6mb")
    fleet.publish()
    fleet.follow("a")
    current("a", leader)
    fleet.stop("a")
    fleet.running["publisher"].send_signal(signal.SIGSTOP)
    for first in range(0, 700_000, 350_000):
        leader.assign(np.arange(first, first + 350_000))
        if first and sealed:
            leader.seal()
        fleet.running["publisher"].send_signal(signal.SIGCONT)
        eventually(
            lambda at=first: (
                "OOM" in fleet.log("publisher")
                if at
                else fleet.redis("hget", "vocab:head", "credit").startswith("-")
            )
        )
    if sealed:
        fleet.redis("config", "set", "maxmemory", "0")
    fleet.start("a")
    current("a", leader)


def first_id(fleet, key):
    return fleet.redis("eval", "return redis.call('XRANGE', KEYS[1], '-', '+')[1][1]", "1", key)


def test_what_is_refused(fleet, cli):
    leader = rowmap.create("leader")
    fleet.serve()
    fleet.publish()
    fleet.follow("a")
    current("a", leader)
    rowmap.create("other").assign([1])
    access = fleet.access("publisher")
    for name in ("leader", "other"):
        assert "already has a publisher" in cli("publish", name, fleet.url, *access, status=1)
    assert "not a replica" in cli("follow", "other", fleet.url, status=1)
    fleet.redis("set", "vocab:2", "mine")
    assert "something else" in cli("publish", "other", fleet.url + ":2", *access, status=1)
    assert fleet.redis("get", "vocab:2") == "mine" and len(rowmap.open("other")) == 1
    for url, cause in (
        ("http://127.0.0.1/s", "scheme"),
        ("redis://127.0.0.1:70000/s", "port"),
        ("redis://127.0.0.1:1", "no stream"),
        ("redis://[::1/s", "host"),
    ):
        assert cause in cli("follow", "b", url, status=2)


def test_the_password_is_never_printed(plain_fleet, cli, tmp_path):
    fleet = plain_fleet
    leader, file = rowmap.create("leader"), tmp_path / "password"
    fleet.serve("--requirepass", "s3cret %s")
    said = [cli("publish", "leader", fleet.url, status=1)]
    assert "wants a password" in said[0]
    file.write_text("s3cret, but wrong\n")
    said.append(cli("follow", "a", fleet.url, "--password-file", file, status=1))
    assert "does not accept" in said[1]
    for mistake in ([fleet.url.replace("//", "//:s3cret@")], [fleet.url, "--password=s3cret"]):
        said.append(cli("follow", "a", *mistake, status=2))
    file.write_bytes(b"s3cret %s\r\n")
    fleet.publish(ROWMAP_REDIS_PASSWORD="s3cret %s")
    fleet.follow("a", "--password-file", file)
    current("a", leader)
    assert "s3cret" not in "".join([*said, fleet.log("a"), fleet.log("publisher")])


def watch(name, ids):
    """A batch is no instant, so two ids that show one row in it are looked at again, in turn."""
    m = rowmap.open(name)
    rows = m.find(ids)
    shared, counts = np.unique(rows[rows >= 0], return_counts=True)
    for row in shared[counts > 1]:
        first, second = ids[rows == row][:2]
        generation = m.generations(row)
        again = [m.find(key) for key in (first, second, first)]
        assert again != [row] * 3 or m.generations(row) != generation, f"two ids on row {row}"
    assert m.check()["faults"] == {}
    return len(shared)


# It is slow, so CI runs it on one server only.
@pytest.mark.parametrize("fleet", SETUPS[1:] or SETUPS, indirect=True)
def test_chaos(fleet):
    seed = int(os.environ.get("ROWMAP_SEED", random.randrange(2**32)))
    print(f"ROWMAP_SEED={seed}")
    chance, draws = random.Random(seed), np.random.default_rng(seed)
    leader = rowmap.create("leader", grace=0, generations=True)
    ids, replicas = np.arange(60_000), ["a", "b", "c"]
    done, failures, seen = threading.Event(), [], dict.fromkeys(replicas, 0)

    def churn():
        leader.erase(draws.choice(ids, 500))
        leader.assign(draws.choice(ids, 1000))

    def look():
        for name in replicas:
            seen[name] += watch(name, ids)

    def repeat(job):
        try:
            while not done.wait(0.005):
                job()
        except BaseException as failure:
            failures.append(failure)

    fleet.serve()
    fleet.publish("--retain", "500ms")
    for name in replicas:
        fleet.follow(name)
        current(name, leader)
    threads = [threading.Thread(target=repeat, args=[job]) for job in (churn, look)]
    victims = [*fleet.running, *replicas * 2] * int(os.environ.get("ROWMAP_CHAOS_ROUNDS", 2))
    chance.shuffle(victims)
    dump, emptied = fleet.folder / "dump.rdb", False
    try:
        for thread in threads:
            thread.start()
        for victim in victims:
            # Redis comes back empty the first time, and afterwards with an old state.
            if victim == "redis" and emptied:
                eventually(lambda: fleet.redis("save") == "OK")
            time.sleep(chance.uniform(0, 0.4))
            fleet.stop(victim)
            time.sleep(chance.choice([0, 0, 0.1, 1.2]))
            assert dump.exists() <= emptied
            emptied |= victim == "redis"
            fleet.start(victim)
            # Else most kills would strike a fleet that is only waiting for a lease to run out.
            if victim in ("redis", "publisher"):
                began = time.time()
                eventually(lambda at=began: time.time() - leader.stat()["lag_ms"] / 1000 > at)
    finally:
        done.set()
        for thread in threads:
            thread.join()
    assert not failures and all(seen.values())
    for name in replicas:
        assert np.array_equal(current(name, leader).find(ids), leader.find(ids))
        assert watch(name, ids) == len(leader)
