# SPDX-License-Identifier: MIT
"""The operations on keys, rows and vectors. Each runs on a real map and on its model."""

import errno
import time

import numpy as np
from model_checks import assert_close, assert_equal
from model_harness import DiskFull, Harness, operation
from reference_map import SHORT_GRACE

import rowmap


class CallOperations(Harness):
    # Keys and rows

    @operation(16)
    def assign(self):
        keys = self.choose_keys()
        self.log(keys)
        if self.settings.evict:
            # Without memory it evicts for keys too, which depends on the size of the key store.
            self.map_disk.free()
        payloads, array = self.create_payloads(len(keys))
        is_full = False
        try:
            if array is None:
                rows = self.call((), self.call_directly_or_by_ring, "assign", keys)
            else:
                rows = self.call((), self.handle.assign, *self.space.get_arguments(keys), array)
            rows = rows.ravel().tolist()
        except rowmap.MapFull as error:
            is_full, rows = True, error.rows.ravel().tolist()
        except DiskFull:
            done = [e for e in zip(keys, payloads, self.find(keys), strict=True) if e[2] >= 0]
            self.model.assign(*([entry[i] for entry in done] for i in range(3)), victims=[])
            self.leader.adopt_usage()
            raise
        victims = []
        if self.settings.evict:
            log, _ = self.leader.read_eviction_log(len(self.model.eviction_log))
            victims = [key for key, _ in log]
            self.outcomes["automatic eviction"] += bool(victims)
        self.log("->", rows, victims)
        assert_equal("MapFull", is_full, -1 in rows)
        self.model.assign(keys, payloads, rows, victims)

    @operation(2)
    def lookup(self):
        keys = self.choose_keys(0.5)
        rows = self.call_directly_or_by_ring("lookup", keys)
        assert_equal("lookup", rows.ravel().tolist(), self.leader.lookup(keys))
        key = keys[0] if self.settings.fields else keys[0][1]
        assert_equal("get", self.handle.get(key, -1), self.model.find(keys[0]))

    @operation(6)
    def put(self):
        keys, rows = self.choose_pairs()
        self.log(rows, keys)
        payloads, array = self.create_payloads(len(keys))
        values, field = self.space.get_arguments(keys)
        expected = self.model.copy()
        new_count, errors = expected.put(keys, rows, payloads)
        try:
            result = self.call(errors, self.handle.put, values, rows, field, array)
        except DiskFull:
            done = [a == b for a, b in zip(self.find(keys), rows, strict=True)]
            count = [*done, False].index(False)
            self.model.put(keys[:count], rows[:count], payloads[:count])
            raise
        self.leader.model = expected
        assert_equal("put", result, None if errors else new_count)

    @operation(9)
    def erase(self):
        keys = self.choose_keys(0.6)
        self.log([self.model.find(key) for key in keys], keys)
        assert_equal("erase", self.call_directly_or_by_ring("erase", keys), self.model.erase(keys))

    @operation(3)
    def set_unknown(self):
        rng, model, max_rows = self.rng, self.model, self.settings.max_rows
        first = rng.choice([rng.randrange(max_rows), model.next_row, rng.randrange(4)])
        rows = range(first, first + rng.choice([0, 1, 1, 3])) or range(0)
        field = rng.choice([None, *range(self.settings.fields)])
        self.log(rows, field)
        frees = [model.free_rows[row] for row in rows if row in model.free_rows]
        if not model.is_holding and any(free.may_wait and not free.must_wait() for free in frees):
            return
        errors = model.get_set_unknown_errors(rows, field)
        self.call(errors, self.handle.set_unknown, rows, field)
        if not errors:
            model.set_unknown(rows, field)

    @operation(2)
    def set_meta(self):
        key, value = self.rng.choice("abc"), self.rng.choice(["1", "two", "drei é"])
        value = None if key in self.model.meta and self.rng.random() < 0.5 else value
        self.log(key, value)
        self.call((), self.handle.set_meta, key, value)
        self.model.set_meta(key, value)

    @operation(2)
    def resize(self):
        size = len(self.model.entries)
        capacity = self.rng.choice([size, max(size - 1, 0), self.rng.randrange(3 * size + 9)])
        self.log(capacity)
        self.call(() if capacity >= max(size, 1) else [errno.ERANGE], self.handle.resize, capacity)

    # Counts, eviction and holds

    @operation(3, "counts")
    def touch(self):
        keys = self.choose_keys(0.7)
        self.log(keys)
        assert_equal("touch", self.call_directly_or_by_ring("touch", keys), self.model.touch(keys))

    @operation(3, "counts")
    def evict(self):
        most = self.rng.randint(0, self.settings.max_rows // 4)
        policy = self.rng.choice(["lru", "lfu", "age"])
        assert not self.handle.evict(most, policy, min_age=3600).ids.size
        ids, rows = self.handle.evict(most, policy)
        self.log(most, policy, "->", rows)
        victims = [self.space.keys_by_id[id] for id in ids.tolist()]
        assert_equal("evicted rows", rows.tolist(), [self.model.find(key) for key in victims])
        self.model.evict(most, policy, victims)

    @operation(2)
    def hold(self):
        self.leader.tickets.append((self.handle.hold(), self.model.hold()))

    @operation(4)
    def release(self):
        actual, expected = self.rng.choice([(None, None), *self.leader.tickets[-2:]])
        self.log(actual)
        self.handle.release(actual)
        self.model.release(expected)
        if actual is None:
            self.leader.tickets.clear()

    @operation(6, "grace")
    def wait_for_grace_period(self):
        if self.settings.grace == SHORT_GRACE:
            # The module's clock may tick as seldom as every 10 ms.
            time.sleep(SHORT_GRACE + 0.02)
            self.model.end_grace()

    # Vectors

    @operation(5, "dim")
    def set_vectors(self):
        rows = self.choose_rows()
        rows += self.rng.choice([[], [], [], rows[:1], [self.settings.max_rows], [-1]])
        self.log(rows)
        vectors = self.create_vectors(len(rows))
        is_valid = 0 <= rows[-1] < self.settings.max_rows
        self.call(() if is_valid else [errno.EDOM], self.handle.set_vectors, rows, vectors)
        if is_valid:
            self.model.set_vectors(rows, vectors)

    @operation(4, "dim")
    def store_through_view(self):
        if self.settings.dtype != "float32" or not len(view := self.handle.vectors):
            return
        rows, vectors = self.choose_rows(len(view)), self.create_vectors(len(view))
        row, column = rows[0], self.rng.randrange(self.settings.dim)
        statement, named_rows = self.rng.choice(
            [
                ("v[rows] = x[rows]", rows),
                ("v[rows, column] = x[rows, 0]", rows),
                ("v[np.isin(range(len(v)), rows)] -= x[0]", rows),
                ("np.add.at(v, rows * 2, x[0])", rows),
                ("v[row][column] = 5", [row]),
                ("v[row : row + 3] *= 0.5", list(range(len(view))[row : row + 3])),
            ]
        )
        self.log(statement, rows)
        expected = self.model.vectors[: len(view)].copy()
        variables = {"np": np, "x": vectors, "rows": rows, "row": row, "column": column}
        exec(statement, variables | {"v": expected})
        self.call((), exec, statement, variables | {"v": view})
        self.model.set_vectors(named_rows, expected[named_rows])

    @operation(1, "dim")
    def reset_optimizer(self):
        rows = self.choose_rows()
        self.log(rows)
        self.call((), self.handle.reset_optimizer, rows)
        self.model.state[rows] = 0

    def choose_bags(self):
        """Keys, the keywords of `pool`, and each key's factor in each bag."""
        keys = self.choose_keys(0.8, [self.rng.randrange(self.space.field_count)])
        offsets = [0, *sorted(self.rng.choices(range(len(keys) + 1), k=3)), len(keys)]
        mode = self.rng.choice(["sum", "mean"])
        weights = self.numpy_rng.uniform(-2, 2, len(keys)).astype(np.float32)
        weights = weights if mode == "sum" and self.rng.random() < 0.5 else None
        factors = np.zeros((4, len(keys)))
        for bag, (start, end) in enumerate(zip(offsets, offsets[1:], strict=False)):
            factors[bag, start:end] = 1 if mode == "sum" else 1 / max(end - start, 1)
        values, field = self.space.get_arguments(keys)
        keywords = {"offsets": offsets, "mode": mode, "weights": weights, "fields": field}
        return keys, values, keywords, factors if weights is None else factors * weights

    @operation(2, "dim")
    def pool(self):
        keys, values, keywords, factors = self.choose_bags()
        rows = np.array(self.leader.lookup(keys))
        vectors = np.where(rows[:, None] >= 0, self.model.vectors[rows], 0)
        assert_close("gather", self.handle.gather(values, fields=keywords["fields"]), vectors)
        assert_close("pool", self.handle.pool(values, **keywords), factors @ vectors)

    @operation(7, "dim")
    def update(self):
        own, is_narrow = self.settings.optimizer, self.settings.dtype != "float32"
        optimizer = self.rng.choice(["sgd", "adagrad", "adam"] + [own] * 4 * (own != "none"))
        keys, values, keywords, factors = self.choose_bags()
        rows, gradients = self.leader.lookup(keys), self.create_vectors(4)
        self.log(optimizer, rows)
        errors = [errno.ENOTSUP] if is_narrow or optimizer not in ("sgd", own) else []
        keywords |= {"lr": 0.125} if optimizer == "sgd" else {"lr": 0.125, "eps": 0.01}
        found = self.call(errors, getattr(self.handle, optimizer), values, gradients, **keywords)
        if not errors:
            assert_equal("keys found", found, sum(key in self.model.entries for key in keys))
            self.model.update(optimizer, rows, factors.T @ gradients, lr=0.125, eps=0.01)
            self.outcomes[optimizer] += 1
