# SPDX-License-Identifier: MIT
"""Snapshots, deltas and rollout. A file is a path or a descriptor."""

import ctypes
import errno
import fcntl
import os
from ctypes import byref
from typing import Any, Literal
from uuid import UUID

from . import _structs
from ._base import Base
from ._c import Path, Progress, check, choice, lib, reporting, text, unsigned
from ._types import Snapshot, describe

File = Path | int


def for_file(name: str, file: File) -> tuple[Any, bytes | int]:
    """The library's call for this kind of file, and its argument."""
    if isinstance(file, int):
        # The library's EBADF would be put into words as a map that is open read-only.
        wrong, use = (os.O_RDONLY, "writing") if name == "save" else (os.O_WRONLY, "reading")
        if fcntl.fcntl(unsigned("the descriptor", file, 31), fcntl.F_GETFL) & os.O_ACCMODE == wrong:
            raise OSError(errno.EBADF, f"the descriptor is not open for {use}", str(file))
        return getattr(lib, f"rowmap_{name}_fd"), file
    return getattr(lib, f"rowmap_{name}"), text(file)


def inspect(file: File) -> Snapshot:
    """Describe a snapshot or a delta."""
    (call, argument), info = for_file("inspect", file), _structs.Snapshot()
    check(call(argument, byref(info)), str(file))
    described: Snapshot = describe(info)
    return described


def _to_struct(since: Snapshot | File) -> _structs.Snapshot:
    """The members that identify an earlier file and its base. Only uuid and sequence are needed."""
    earlier = inspect(since) if isinstance(since, str | os.PathLike | int) else since
    base = _structs.Snapshot(uuid=tuple(UUID(earlier["uuid"]).bytes), sequence=earlier["sequence"])
    if earlier.keys() >= {"base_uuid", "base_sequence", "version"}:
        base.base_uuid = tuple(UUID(earlier["base_uuid"]).bytes)
        base.base_sequence, base.version = earlier["base_sequence"], earlier["version"]
    return base


class SnapshotCalls(Base):
    def save(
        self,
        file: File,
        since: Snapshot | File | None = None,
        progress: Progress | None = None,
        *,
        drop_state: bool = False,
        mode: int = 0,
    ) -> Snapshot:
        """Write a consistent snapshot while writers run, or a delta `since` an earlier one.

        `drop_state` leaves out the optimizer's state, which servers do not need. `mode` is
        the file's permissions. By default it is no more widely readable than the map. A delta never
        replaces a file that it depends on: that raises FileExistsError.
        """
        (call, argument), info = for_file("save", file), _structs.Snapshot()
        base = None if since is None else _to_struct(since)
        with reporting(progress) as report:
            options = _structs.SaveOptions(since=base and ctypes.addressof(base), progress=report)
            options.flags = drop_state * _structs.DROP_STATE
            options.mode = unsigned("mode", mode, 9)
            check(call(self._handle, argument, byref(options), byref(info)), str(file))
        described: Snapshot = describe(info)
        return described

    def apply(self, file: File) -> None:
        """Bring a loaded map up to date with a delta. Repeating one changes nothing."""
        call, argument = for_file("apply", file)
        check(call(self._handle, argument), str(file))

    def restore(self, file: File) -> None:
        """Give the rows that a snapshot has its keys and vectors, in place of any others."""
        call, argument = for_file("restore", file)
        check(call(self._handle, argument), str(file))

    def seal(self) -> None:
        """Refuse every later write, for good."""
        self._check(lib.rowmap_seal(self._handle))

    def link(self, replace: bool = False) -> None:
        """Give a map that was created `unnamed` its name, in one step."""
        self._check(lib.rowmap_link(self._handle, _structs.REPLACE if replace else 0))

    def stale(self) -> bool:
        """Whether the name now stands for another map, or none. If so, open it again."""
        return bool(lib.rowmap_stale(self._handle))

    @property
    def fingerprint(self) -> int:
        """Of which key has which row, however the map came by them."""
        return self.stat()["fingerprint"]

    @property
    def meta(self) -> dict[str, str]:
        """A copy of the user's key-value pairs."""
        pairs = (_structs.Meta * _structs.MAX_META)()
        n = lib.rowmap_get_meta(self._handle, pairs)
        return {os.fsdecode(pair.key): os.fsdecode(pair.value) for pair in pairs[:n]}

    def set_meta(self, key: str, value: str | None) -> None:
        """Store a pair, such as a model's version, or with None remove it."""
        stored = None if value is None else text(value)
        self._check(lib.rowmap_set_meta(self._handle, text(key), stored))

    def report_feed(
        self, role: Literal["none", "publisher", "follower"], connected: bool, time_ns: int
    ) -> None:
        """For a program that replicates the map: say up to which time it is current."""
        number, until = choice("role", role, _structs.ROLES), unsigned("time_ns", time_ns)
        self._check(lib.rowmap_report_feed(self._handle, number, connected, until))
