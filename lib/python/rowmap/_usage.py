# SPDX-License-Identifier: MIT
"""Counts, eviction and row reuse."""

import ctypes
import errno
from ctypes import byref
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _arrays, _native, _structs
from ._arrays import Keys, address
from ._base import Base, Fields
from ._c import choice, lib, unsigned
from ._types import Evicted, Top, Usage

Policy = Literal["lru", "lfu", "age"]


class UsageCalls(Base):
    def _room(self, most: int | None, limit: int) -> Evicted:
        n = limit if most is None else min(unsigned("most", most), limit)
        return Evicted(np.empty(n, np.uint64), np.empty(n, np.int32))

    def touch(self, keys: Keys, fields: Fields = None) -> int:
        """Count one use of each key, and return how many were present."""
        return _native.touch(self, keys, fields)

    def usage(self, rows: ArrayLike) -> Usage:
        """Each row's count, last use and birth, or zeros if it has no key."""
        given = _arrays.integers("rows", rows, np.int32)
        out = np.empty((*given.shape, 3), np.uint64)
        self._check(lib.rowmap_usage(self._handle, address(given), given.size, address(out)))
        return Usage(out[..., 0], out[..., 1], out[..., 2])

    def generations(self, rows: ArrayLike) -> NDArray[np.uint32]:
        """How often each row has been given out. When it changes, reset your own weights."""
        given = _arrays.integers("rows", rows, np.int32)
        out = np.empty(given.shape, np.uint32)
        self._check(lib.rowmap_generations(self._handle, address(given), given.size, address(out)))
        return out

    def top(self, most: int = 10) -> Top:
        """The most used ids, hottest first."""
        ids, rows = self._room(most, self.stat()["size"])
        counts = np.empty_like(ids)
        n = self._check(
            lib.rowmap_top(self._handle, ids.size, address(ids), address(rows), address(counts))
        )
        return Top(ids[:n], rows[:n], counts[:n])

    def evict(self, most: int | None, policy: Policy = "lru", min_age: float = 0) -> Evicted:
        """Erase ids in the policy's order, sparing those of the last `min_age` seconds."""
        ids, rows = self._room(most, self.stat()["size"])
        order = 1 + choice("policy", policy, _structs.POLICIES[1:])
        age_ms = unsigned("min_age", round(min_age * 1000))
        n = self._check(
            lib.rowmap_evict(self._handle, order, age_ms, ids.size, address(ids), address(rows))
        )
        return Evicted(ids[:n], rows[:n])

    def evictions(self, cursor: int = 0) -> tuple[Evicted, int]:
        """On a map that evicts by itself: its evictions from `cursor` on, and the next cursor.

        If some are forgotten, OverflowError's second argument is the oldest cursor that is left.
        """
        at = ctypes.c_uint64(unsigned("cursor", cursor))
        ids, rows = self._room(max(self.stat()["evictions"] - cursor, 0), 1 << 20)
        n = lib.rowmap_evictions(self._handle, byref(at), ids.size, address(ids), address(rows))
        if n == -errno.EOVERFLOW:
            raise OverflowError(lib.rowmap_strerror(n).decode(), at.value)
        self._check(n)
        return Evicted(ids[:n], rows[:n]), at.value

    def hold(self) -> int:
        """Keep freed rows from reuse until they are released, and return a ticket."""
        ticket = ctypes.c_uint64()
        self._check(lib.rowmap_hold(self._handle, byref(ticket)))
        return ticket.value

    def release(self, ticket: int | None = None) -> None:
        """Release the rows freed before a ticket was taken; or with None, all, ending the hold."""
        value = _structs.END_HOLD if ticket is None else unsigned("ticket", ticket)
        self._check(lib.rowmap_release(self._handle, value))
