# SPDX-License-Identifier: MIT
"""A map as the manual describes it, in plain Python. It does not import rowmap.

A key is a (field, value) pair. Where the manual allows several results, such as ties in an eviction
policy, a method takes the real map's choice and asserts that it is one of them.
"""

import copy
import errno
from dataclasses import dataclass, replace

import numpy as np

# In seconds. The short period may end at any moment, and the long one outlasts any test.
SHORT_GRACE, LONG_GRACE = 0.003, 3600


@dataclass(frozen=True)
class Settings:
    """Keywords of rowmap.create()."""

    max_rows: int
    keys: str
    fields: int
    reserved_rows: int
    dim: int
    dtype: str | None
    optimizer: str | None
    grow: bool
    init_scale: float
    payload_bytes: int
    counts: bool
    generations: bool
    evict: str | None
    grace: float


@dataclass
class Entry:
    row: int
    payload: bytes
    count: int
    last_use: int
    birth: int


@dataclass
class FreeRow:
    """`order` is its position in the queue, or None where the manual does not define one."""

    order: int | None
    freed_at: int = 0
    in_grace: bool = False
    is_held: bool = False
    may_wait: bool = False

    def must_wait(self):
        return self.in_grace or self.is_held


class ReferenceMap:
    def __init__(self, settings, get_initial_vector):
        self.settings, self.get_initial_vector = settings, get_initial_vector
        self.entries, self.owners, self.free_rows = {}, {}, {}
        self.next_row = settings.reserved_rows
        self.generations = np.zeros(settings.max_rows, np.int64)
        self.vectors = np.zeros((settings.max_rows, settings.dim))
        self.vector_is_set = np.zeros(settings.max_rows, bool)
        self.reset_all_optimizer_state()
        self.has_state = True
        self.unknown = [range(0)] * max(settings.fields, 1)
        self.erased_unknown_rows, self.past_bucket_rows = set(), set()
        self.meta = {}
        self.clock, self.is_holding, self.is_sealed = 0, False, False
        self.eviction_log = []

    def copy(self):
        result = copy.copy(self)
        for name, value in vars(self).items():
            if isinstance(value, dict | list | set | np.ndarray):
                setattr(result, name, value.copy())
        result.entries = {key: copy.copy(entry) for key, entry in self.entries.items()}
        result.free_rows = {row: copy.copy(free) for row, free in self.free_rows.items()}
        return result

    def advance_clock(self):
        self.clock += 1
        return self.clock

    # Keys and rows

    def find(self, key):
        return self.entries[key].row if key in self.entries else -1

    def is_unknown_row(self, row):
        return any(row in rows for rows in self.unknown)

    def is_bucket_row(self, row):
        is_bucket = any(row in rows and len(rows) > 1 for rows in self.unknown)
        return is_bucket and row >= self.settings.reserved_rows

    def insert(self, key, row, payload, count):
        if self.generations[row] or not self.vector_is_set[row]:
            self.initialize_vector(key, row)
        self.free_rows.pop(row, None)
        self.erased_unknown_rows.discard(row)
        self.entries[key] = Entry(row, payload, count, self.clock, self.clock)
        self.owners[row] = key
        self.generations[row] += 1
        self.next_row = max(self.next_row, row + 1)

    def free_row(self, row):
        now, grace = self.advance_clock(), self.settings.grace
        free = FreeRow(now, now, grace == LONG_GRACE, self.is_holding, grace == SHORT_GRACE)
        self.free_rows[row] = free
        if self.generations[row]:
            self.clear_vector(row)

    def remove(self, key):
        row = self.entries.pop(key).row
        del self.owners[row]
        if not self.is_unknown_row(row):
            self.clear_vector(row)
        if row < self.settings.reserved_rows:
            return
        if self.is_unknown_row(row):
            self.erased_unknown_rows.add(row)
        else:
            self.free_row(row)

    def get_assignable_rows(self):
        """The rows that the next new key may get. -1 stands for a full map."""
        ready = {row: free for row, free in self.free_rows.items() if not free.must_wait()}
        rows = {row for row, free in ready.items() if free.order is None}
        if ordered := [(free.order, row) for row, free in ready.items() if free.order is not None]:
            rows.add(min(ordered)[1])
        if all(free.may_wait for free in ready.values()):
            rows.add(self.next_row if self.next_row < self.settings.max_rows else -1)
        return rows

    def assign(self, keys, payloads, actual_rows, victims):
        """`victims` has the keys that the real map evicted, in order."""
        new_keys = {key for key in keys if key not in self.entries}
        supply = self.settings.max_rows - self.next_row + len(self.free_rows)
        shortfall = max(len(new_keys) - supply, 0) if self.settings.evict else 0
        self.evict(shortfall, self.settings.evict, victims[:shortfall], spared=set(keys))
        self.advance_clock()
        for key, payload, row in zip(keys, payloads, actual_rows, strict=True):
            if key in self.entries:
                assert row == self.find(key), f"{key} has row {self.find(key)}, not {row}"
                self.count_use(key)
                continue
            allowed = self.get_assignable_rows()
            assert row in allowed, f"{key} got row {row}, expected one of {allowed}"
            if row >= 0:
                self.insert(key, row, payload, count=1)
        # While freed rows wait, the map also evicts ahead of its need.
        if extra := victims[shortfall:]:
            assert self.settings.grace or self.is_holding, f"evicted {extra} without need"
            assert len(extra) <= 1 + self.settings.max_rows // 16
            self.evict(len(extra), self.settings.evict, extra, spared=set(keys))

    def get_put_errors(self, key, row):
        """Each errno that applies to this pair."""
        if not 0 <= row < self.settings.max_rows:
            return {errno.EDOM}
        if self.find(key) == row:
            return set()
        is_held = row in self.free_rows and self.free_rows[row].is_held
        errors = {errno.EALREADY} if key in self.entries else set()
        if row in self.owners or is_held or self.is_bucket_row(row):
            errors.add(errno.EADDRINUSE)
        return errors

    def put(self, keys, rows, payloads):
        """Stop at the first conflict. Returns the number of new keys, and the conflict's errors."""
        self.advance_clock()
        new_count = 0
        for key, row, payload in zip(keys, rows, payloads, strict=True):
            if errors := self.get_put_errors(key, row):
                return new_count, errors
            if key not in self.entries:
                self.insert(key, row, payload, count=0)
                new_count += 1
        return new_count, set()

    def erase(self, keys):
        present = [key for key in dict.fromkeys(keys) if key in self.entries]
        for key in present:
            self.remove(key)
        erased = set(keys)
        self.eviction_log = [None if e and e[0] in erased else e for e in self.eviction_log]
        return len(present)

    def get_unknown_with(self, rows, field):
        return [rows if field in (None, f) else other for f, other in enumerate(self.unknown)]

    def get_set_unknown_errors(self, rows, field):
        if rows.stop > self.settings.max_rows:
            return {errno.EDOM}
        buckets = {row for r in self.get_unknown_with(rows, field) if len(r) > 1 for row in r}
        has_key = any(row >= self.settings.reserved_rows for row in buckets & self.owners.keys())
        free_rows = [self.free_rows[row] for row in rows if row in self.free_rows]
        waits = any(self.is_holding or free.must_wait() for free in free_rows)
        return {errno.EADDRINUSE} if has_key or waits else set()

    def set_unknown(self, rows, field):
        self.replace_unknown(self.get_unknown_with(rows, field))
        if not rows or rows.stop <= self.next_row:
            return
        unused = range(self.next_row, rows.start)
        max_rows = self.settings.max_rows
        if len(unused) > max_rows - rows.stop or len(unused) > max(max_rows // 8, 1):
            self.free_rows.update((row, FreeRow(None)) for row in unused)
        self.next_row = rows.stop

    def replace_unknown(self, unknown):
        self.unknown = list(unknown)
        self.past_bucket_rows.update(*(rows for rows in unknown if len(rows) > 1))
        for row in list(filter(self.is_unknown_row, self.free_rows)):
            del self.free_rows[row]
            self.erased_unknown_rows.add(row)
        for row in sorted(self.erased_unknown_rows):
            if not self.is_unknown_row(row):
                self.erased_unknown_rows.remove(row)
                self.free_row(row)

    def add_free_rows(self, actual_rows):
        """When a range for unknown ids has an erased row, its other rows may be freed with it."""
        assert actual_rows >= self.free_rows.keys(), f"the free rows are {actual_rows}"
        for row in actual_rows - self.free_rows.keys():
            assert row in self.past_bucket_rows and not self.is_unknown_row(row), f"{row} is free"
            may_wait = bool(self.settings.grace) or self.is_holding
            self.free_rows[row] = FreeRow(None, may_wait=may_wait)

    def set_meta(self, key, value):
        self.meta.pop(key, None)
        if value is not None:
            self.meta[key] = value

    # Counts, eviction and holds

    def count_use(self, key):
        self.entries[key].count += 1
        self.entries[key].last_use = self.clock

    def touch(self, keys):
        self.advance_clock()
        present = [key for key in keys if key in self.entries]
        for key in present:
            self.count_use(key)
        return len(present)

    def get_rank(self, key, policy):
        entry = self.entries[key]
        ranks = {"lru": entry.last_use, "lfu": (entry.count, entry.last_use), "age": entry.birth}
        return ranks[policy]

    def evict(self, most, policy, victims, spared=()):
        """Assert that `victims` are the first `most` keys in the policy's order, and evict them."""
        candidates = {
            key
            for key, entry in (self.entries.items() if most else ())
            if entry.row >= self.settings.reserved_rows
            and not self.is_unknown_row(entry.row)
            and key not in spared
        }
        assert candidates >= set(victims), f"may not evict {set(victims) - candidates}"
        expected = sorted(self.get_rank(key, policy) for key in candidates)[:most]
        actual = sorted(self.get_rank(key, policy) for key in victims)
        assert actual == expected, f"evicted the {policy} ranks {actual}, expected {expected}"
        for key in victims:
            self.eviction_log.append((key, self.find(key)))
            self.remove(key)

    def hold(self):
        self.is_holding = True
        return self.advance_clock()

    def release(self, ticket):
        self.is_holding &= ticket is not None
        for free in self.free_rows.values():
            free.is_held &= ticket is not None and free.freed_at > ticket
        if not self.settings.grace:
            self.end_grace()

    def end_grace(self):
        for free in self.free_rows.values():
            free.may_wait &= self.is_holding

    # Vectors

    def reset_all_optimizer_state(self):
        self.state = np.zeros((self.settings.max_rows, 2, self.settings.dim))
        self.adam_steps = 0

    def clear_vector(self, row):
        self.vectors[row], self.state[row], self.vector_is_set[row] = 0, 0, False

    def initialize_vector(self, key, row):
        self.clear_vector(row)
        if self.settings.init_scale:
            self.vectors[row] = self.get_initial_vector(key, self.settings.dtype)

    def set_vectors(self, rows, vectors):
        for row, vector in zip(rows, vectors, strict=True):
            if row not in self.free_rows or not self.generations[row]:
                self.vectors[row], self.vector_is_set[row] = vector, True

    def update(self, optimizer, rows, gradients, lr, eps):
        steps = [(row, g) for row, g in zip(rows, gradients, strict=True) if row >= 0]
        self.vector_is_set[[row for row, _ in steps]] = True
        if optimizer == "adam":
            self.step_adam(steps, lr, eps)
            return
        for row, gradient in steps:
            divisor = 1
            if optimizer == "adagrad":
                self.state[row] += np.mean(gradient**2)
                divisor = np.sqrt(self.state[row, 0]) + eps
            self.vectors[row] -= lr * gradient / divisor

    def step_adam(self, steps, lr, eps, beta1=0.9, beta2=0.999):
        sums = {}
        for row, gradient in steps:
            sums[row] = sums.get(row, 0) + gradient
        # A growing map has no optimizer state until it has its first row.
        self.adam_steps += bool(not self.settings.grow or self.next_row or self.vector_is_set.any())
        if not sums:
            return
        rate = lr * np.sqrt(1 - beta2**self.adam_steps) / (1 - beta1**self.adam_steps)
        for row, gradient in sums.items():
            first, second = self.state[row]
            first += (1 - beta1) * (gradient - first)
            second += (1 - beta2) * (gradient**2 - second)
            self.vectors[row] -= rate * first / (np.sqrt(second) + eps)

    # Snapshots. A snapshot is a copy of the map.

    def save(self, drop_state=False):
        snapshot = self.copy()
        snapshot.is_holding, snapshot.is_sealed, snapshot.eviction_log = False, False, []
        for free in snapshot.free_rows.values():
            free.in_grace = free.is_held = free.may_wait = False
        snapshot.has_state = not drop_state
        if drop_state:
            snapshot.reset_all_optimizer_state()
        return snapshot

    def load(self, dtype, optimizer):
        loaded = self.copy()
        loaded.settings = replace(self.settings, dtype=dtype, optimizer=optimizer)
        if optimizer != self.settings.optimizer:
            loaded.reset_all_optimizer_state()
        return loaded

    def forget_free_order(self):
        """After a restore or a delta, free rows are in any order, and may wait for one another."""
        for free in self.free_rows.values():
            free.order, free.may_wait = None, bool(self.settings.grace) or self.is_holding

    def has_metadata(self):
        return bool(self.meta) or any(self.unknown)

    def restore(self, snapshot, clears_metadata, keyless_rows):
        """`clears_metadata` is whether a snapshot whose metadata is empty replaces the map's.

        `keyless_rows` are those that had a key before the real restore, and have none after it.
        """
        used_rows = {*np.flatnonzero(snapshot.generations).tolist(), *snapshot.free_rows}
        used_rows |= snapshot.erased_unknown_rows
        # A snapshot may list a whole range for unknown ids as erased, if one row of it is.
        used_rows |= set(filter(snapshot.is_unknown_row, snapshot.past_bucket_rows & keyless_rows))
        for key, entry in list(self.entries.items()):
            is_displaced = entry.row in used_rows or key in snapshot.entries
            saved = snapshot.entries.get(key)
            stays = saved and (saved.row, saved.payload) == (entry.row, entry.payload)
            if is_displaced and not stays:
                self.remove(key)
        for key, entry in snapshot.entries.items():
            if key not in self.entries:
                self.insert(key, entry.row, entry.payload, entry.count)
        for row in used_rows - self.owners.keys() - self.free_rows.keys():
            if row >= self.settings.reserved_rows:
                self.free_rows[row] = FreeRow(None)
                self.erased_unknown_rows.discard(row)
        erased_rows = np.flatnonzero(snapshot.generations > self.generations).tolist()
        self.generations = np.maximum(self.generations, snapshot.generations)
        self.next_row = max(self.next_row, snapshot.next_row)
        source = snapshot if snapshot.has_metadata() or clears_metadata else self
        self.replace_unknown(source.unknown)
        self.meta = dict(source.meta)
        self.forget_free_order()
        for row in {*self.free_rows, *erased_rows} - self.owners.keys():
            if self.generations[row] and not self.is_unknown_row(row):
                self.clear_vector(row)
        if snapshot.settings.dim:
            self.restore_vectors(snapshot)

    def restore_vectors(self, snapshot):
        """A snapshot also names the vectors of reserved and unknown rows that were never set."""
        shared_rows = {*range(self.settings.reserved_rows)}.union(*self.unknown)
        shared_rows &= {*range(snapshot.next_row)}
        has_state = snapshot.has_state and snapshot.settings.optimizer == self.settings.optimizer
        for row in range(self.settings.max_rows):
            is_saved = row in snapshot.owners or row in shared_rows or snapshot.vector_is_set[row]
            is_erased = row in self.free_rows and self.generations[row]
            if is_saved and not is_erased and self.owners.get(row) == snapshot.owners.get(row):
                self.vectors[row] = snapshot.vectors[row]
                self.vector_is_set[row] |= snapshot.vector_is_set[row]
                self.state[row] = snapshot.state[row] if has_state else 0
        if has_state:
            self.adam_steps = snapshot.adam_steps
