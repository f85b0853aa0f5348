# SPDX-License-Identifier: MIT
"""The mode, group and owner of a new replica, and of a rebuilt one."""

import os
import stat

import pytest
from servers import Fleet, current
from servers import eventually as wait_until

import rowmap

WORKER_UID, WORKER_GID = 54321, 54322
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can set any owner and group")


@pytest.fixture
def fleet(tmp_path):
    with Fleet(tmp_path) as fleet:
        rowmap.create("leader", mode=0o666).assign([0])
        fleet.serve()
        fleet.publish()
        yield fleet


def start_follower(fleet, *options, umask="022", wrapper=()):
    shell = ("sh", "-c", f'umask {umask} && exec "$@"', "sh")
    fleet.start("a", *shell, *wrapper, "rowmap", "follow", "a", fleet.url, *options)
    return current("a", rowmap.open("leader"))


def replace_leader():
    leader = rowmap.create("leader", unnamed=True)
    leader.assign([len(rowmap.open("leader")), *range(-len(rowmap.open("leader")), 0)])
    leader.link(replace=True)
    return leader


def rebuild_replica():
    current("a", replace_leader())


def get_permissions():
    status = os.stat(rowmap.path("a"))
    return stat.S_IMODE(status.st_mode), status.st_uid, status.st_gid


@pytest.mark.parametrize("umask", ["000", "077"])
def test_new_replica_is_private_and_a_rebuild_keeps_the_current_mode(fleet, umask):
    start_follower(fleet, umask=umask)
    assert get_permissions()[0] == 0o600
    for mode in (0o664, 0o640, 0o600, 0o666):
        os.chmod(rowmap.path("a"), mode)
        rebuild_replica()
        assert get_permissions()[0] == mode


@pytest.mark.parametrize(("option", "rebuilt_mode"), [("--mode", 0o660), ("--initial-mode", 0o600)])
def test_mode_options(fleet, option, rebuilt_mode):
    start_follower(fleet, option, "660")
    assert get_permissions()[0] == 0o660
    os.chmod(rowmap.path("a"), 0o600)
    rebuild_replica()
    assert get_permissions()[0] == rebuilt_mode


@needs_root
def test_rebuild_keeps_the_owner_and_group(fleet):
    start_follower(fleet)
    os.chown(rowmap.path("a"), WORKER_UID, WORKER_GID)
    os.chmod(rowmap.path("a"), 0o640)
    rebuild_replica()
    assert get_permissions() == (0o640, WORKER_UID, WORKER_GID)


@needs_root
@pytest.mark.parametrize("is_group_inherited", [False, True])
def test_follower_outside_the_group_locks_no_worker_out(fleet, maps, is_group_inherited):
    replica = start_follower(fleet, wrapper=("setpriv", "--bounding-set=-chown"))
    os.chown(rowmap.path("a"), -1, WORKER_GID)
    os.chmod(rowmap.path("a"), 0o640)
    if is_group_inherited:
        os.chown(maps, -1, WORKER_GID)
        os.chmod(maps, 0o2700)
    replace_leader()
    wait_until(lambda: replica.stale() or fleet.running["a"].poll() is not None)
    assert get_permissions() == (0o640, 0, WORKER_GID)
    assert replica.stale() == is_group_inherited
    assert (f"its group {WORKER_GID} and mode 640" in fleet.log("a")) != is_group_inherited
