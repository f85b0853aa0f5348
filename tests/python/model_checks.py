# SPDX-License-Identifier: MIT
"""Comparing a real map with its ReferenceMap, and searching files for erased data."""

import errno
import mmap
import os
import string

import numpy as np

import rowmap

INIT_SEED = 7
EXTENT_BYTES = 2 << 20
# The manual's bound on each value's rounding error, relative to its size or its vector's range.
ROUNDING = {"float32": 0, "float16": 2**-11, "bfloat16": 2**-8, "int8": 1 / 510}


class KeySpace:
    """The keys of one sequence: twice as many as the map has rows."""

    def __init__(self, rng, settings, directory):
        self.settings, self.directory = settings, directory
        self.field_count = max(settings.fields, 1)
        common = ["a", "naïve"] if settings.keys == "string" else [0, 1, 2**64 - 1]
        count = 2 * settings.max_rows // self.field_count
        self.values = [
            list(dict.fromkeys(common + [self.create_value(rng) for _ in range(count)]))
            for _ in range(self.field_count)
        ]
        self.keys = [(field, v) for field, values in enumerate(self.values) for v in values]
        with self.create_scratch_map() as scratch:
            self.ids = dict(zip(self.keys, self.call_all(scratch.ids).tolist(), strict=True))
        self.keys_by_id = {id: key for key, id in self.ids.items()}
        self.initial_vectors, self.buckets = {}, {}

    def create_value(self, rng):
        if self.settings.keys != "string":
            return rng.getrandbits(rng.choice([47, 64]))
        return "k" + "".join(rng.choices(string.ascii_letters, k=rng.choice([4, 6, 15, 40, 300])))

    def create_scratch_map(self, **options):
        keys, fields = self.settings.keys, self.settings.fields
        path = self.directory / "scratch.rowmap"
        return rowmap.create(path, keys=keys, fields=fields, unnamed=True, **options)

    def get_arguments(self, keys):
        """`keys` is either of one field, or records of all fields."""
        values, fields = [value for _, value in keys], {field for field, _ in keys}
        if len(fields) <= 1:
            return values, min(fields, default=0) if self.settings.fields else None
        width = self.field_count
        return [values[i : i + width] for i in range(0, len(values), width)], None

    def call_all(self, method):
        fields = range(self.field_count) if self.settings.fields else [None]
        return np.concatenate([method(self.values[field or 0], field) for field in fields])

    def get_initial_vector(self, key, dtype):
        """It depends only on the id and the seed, so a map with no history shows it."""
        if dtype not in self.initial_vectors:
            scale = self.settings.init_scale
            options = {"dim": self.settings.dim, "init_scale": scale, "init_seed": INIT_SEED}
            with self.create_scratch_map(dtype=dtype, max_rows=len(self.keys), **options) as other:
                vectors = other.get_vectors(self.call_all(other.assign))
            assert vectors.any(axis=1).all() and np.abs(vectors).max() <= scale * 1.01
            self.initial_vectors[dtype] = dict(zip(self.keys, vectors, strict=True))
        return self.initial_vectors[dtype][key]

    def get_bucket(self, key, rows):
        """The row of an absent key, which is the same in every map."""
        if len(rows) <= 1:
            return rows[0] if rows else -1
        if len(rows) not in self.buckets:
            with self.create_scratch_map(max_rows=8, unknown=range(len(rows))) as other:
                buckets = self.call_all(other.lookup).tolist()
            self.buckets[len(rows)] = dict(zip(self.keys, buckets, strict=True))
        return rows[self.buckets[len(rows)][key]]

    def get_patterns(self, key):
        """The byte strings that reveal `key`, and that no file has by chance."""
        value, patterns = key[1], [self.ids[key].to_bytes(8, "little")]
        if isinstance(value, str):
            patterns += [value.encode()[:12], value.encode()[-12:]]
        else:
            patterns.append(value.to_bytes(8, "little"))
        return patterns[:1] + [pattern for pattern in patterns if pattern not in patterns[0]]


def assert_equal(what, actual, expected):
    if isinstance(actual, list) and isinstance(expected, list) and len(actual) == len(expected):
        pairs = enumerate(zip(actual, expected, strict=True))
        differences = {index: pair for index, pair in pairs if pair[0] != pair[1]}
        assert not differences, f"{what}, as index: (actual, expected): {differences}"
    assert actual == expected, f"{what}: found {actual}, expected {expected}"


def assert_close(what, actual, expected, dtype="float32"):
    assert actual.shape == expected.shape, f"{what} has the shape {actual.shape}"
    size = np.ptp(expected, axis=-1, keepdims=True) if dtype == "int8" else np.abs(expected)
    tolerance = size * ROUNDING[dtype] + 1e-4 * (1 + np.abs(expected)) * expected.any(-1)[:, None]
    for row in np.flatnonzero(~(np.abs(actual - expected) <= tolerance + 1e-6).all(axis=-1)):
        raise AssertionError(f"{what}[{row}] is {actual[row]}, expected {expected[row]}")


def read_allocated_bytes(path):
    """A map's file is mostly holes."""
    chunks, end = [], 0
    with open(path, "rb", buffering=0) as file:
        while True:
            try:
                start = os.lseek(file.fileno(), end, os.SEEK_DATA)
            except OSError as error:
                assert error.errno == errno.ENXIO
                break
            end = os.lseek(file.fileno(), start, os.SEEK_HOLE)
            chunks.append(os.pread(file.fileno(), end - start, start))
    return b"".join(chunks)


def read_module_map(path, allocated_bytes):
    """The module reports no holes. Each array starts an extent, and fits in `allocated_bytes`."""
    length = min(allocated_bytes, EXTENT_BYTES)
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as image:
        return b"".join(image[i : i + length] for i in range(0, len(image), EXTENT_BYTES))


def find_patterns(data, patterns):
    """Search only the 256-byte blocks that are not zeros, and their neighbors."""
    blocks = np.frombuffer(data + bytes(-len(data) % 256), np.uint64).reshape(-1, 32)
    is_used = blocks.any(axis=1)
    data = blocks[is_used | np.roll(is_used, 1) | np.roll(is_used, -1)].tobytes()
    return [pattern for pattern in patterns if pattern in data]


class Subject:
    """A handle and its model."""

    def __init__(self, handle, model, space, erased_patterns):
        self.handle, self.model, self.space = handle, model, space
        self.erased_patterns = erased_patterns
        self.all_rows = np.arange(model.settings.max_rows)
        self.compared_payloads, self.vector_history = {}, {}
        self.tickets = []

    def lookup(self, keys):
        model, get_bucket = self.model, self.space.get_bucket
        return [
            model.find(key) if key in model.entries else get_bucket(key, model.unknown[key[0]])
            for key in keys
        ]

    def compare(self):
        self.compare_keys()
        self.compare_stats()
        self.compare_row_details()
        self.compare_eviction_log()
        self.record_erased_data()
        if self.model.settings.dim:
            self.compare_vectors()

    def compare_keys(self):
        handle, model, space = self.handle, self.model, self.space
        expected = [model.find(key) for key in space.keys]
        assert_equal("find", space.call_all(handle.find).tolist(), expected)
        assert_equal("lookup", space.call_all(handle.lookup).tolist(), self.lookup(space.keys))
        ids, found = (array.tolist() for array in handle.reverse(self.all_rows))
        owners = {row: space.keys_by_id.get(id) for row, id in enumerate(ids) if found[row]}
        assert_equal("reverse", owners, model.owners)

    def find_free_rows(self, count):
        """A loaded copy gives them out first."""
        space, file = self.space, self.space.directory / "free.rms"
        absent = [key for key in space.keys if key not in self.model.entries][:count]
        self.handle.save(file)
        with rowmap.load(space.directory / "free.rowmap", file, replace=True) as copy:
            return {copy.assign(*space.get_arguments([key])).item() for key in absent}

    def compare_stats(self):
        handle, model, stats = self.handle, self.model, self.handle.stat()
        if stats["free_rows"] > len(model.free_rows) and model.past_bucket_rows:
            model.add_free_rows(self.find_free_rows(stats["free_rows"]))
        expected = {
            "size": len(model.entries),
            "next_row": model.next_row,
            "free_rows": len(model.free_rows),
            "rows_left": model.settings.max_rows - model.next_row + len(model.free_rows),
            "holding": model.is_holding,
            "sealed": model.is_sealed,
        }
        if not any(free.may_wait for free in model.free_rows.values()):
            expected["held_rows"] = sum(free.is_held for free in model.free_rows.values())
        assert_equal("stat", {name: stats[name] for name in expected}, expected)
        assert_equal("meta", handle.meta, model.meta)
        unknown = [handle.field(field).unknown for field in range(len(model.unknown))]
        assert_equal("unknown", unknown, model.unknown)

    def compare_row_details(self):
        handle, model, settings = self.handle, self.model, self.model.settings
        generations = handle.generations(self.all_rows).tolist()
        assert_equal("generations", generations, model.generations.tolist())
        if settings.counts:
            expected = [0] * settings.max_rows
            for entry in model.entries.values():
                expected[entry.row] = entry.count
            assert_equal("counts", handle.usage(self.all_rows).counts.tolist(), expected)
            assert_equal("top", handle.top(3).counts.tolist(), self.get_top_counts(3))
        if settings.payload_bytes:
            actual = self.space.call_all(lambda *keys: handle.payloads(*keys)[1])
            entries, zeros = model.entries, bytes(settings.payload_bytes)
            expected = [entries[k].payload if k in entries else zeros for k in self.space.keys]
            assert_equal("payloads", list(map(bytes, actual)), expected)

    def get_top_counts(self, most):
        return sorted((entry.count for entry in self.model.entries.values()), reverse=True)[:most]

    def read_eviction_log(self, cursor):
        (ids, rows), end = self.handle.evictions(cursor)
        keys = map(self.space.keys_by_id.get, ids.tolist())
        return list(zip(keys, rows.tolist(), strict=True)), end

    def compare_eviction_log(self):
        log = self.model.eviction_log
        if self.model.settings.evict:
            oldest = max(len(log) - self.model.settings.max_rows, 0)
            expected = [entry for entry in log[oldest:] if entry], len(log)
            assert_equal("evictions", self.read_eviction_log(oldest), expected)

    def compare_vectors(self):
        handle, model = self.handle, self.model
        actual, dtype = handle.get_vectors(self.all_rows), model.settings.dtype
        assert_close("vectors", actual, model.vectors, dtype)
        # Take over the rounding, or its errors would add up.
        model.vectors[:] = actual
        raw = handle.get_vectors(self.all_rows, raw=True)
        for row, key in model.owners.items():
            self.vector_history.setdefault(key, set()).add(raw[row].tobytes())
        visible_rows = model.next_row if model.settings.grow else model.settings.max_rows
        assert np.array_equal(handle.raw_vectors, raw[:visible_rows])
        assert_equal("adam_steps", handle.adam_steps, model.adam_steps)

    def adopt_usage(self):
        """For the calls after which the manual does not define counts and times."""
        model = self.model
        if model.settings.counts:
            counts, seen, born = (array.tolist() for array in self.handle.usage(self.all_rows))
            ticks = {time: tick for tick, time in enumerate(sorted({*seen, *born}), model.clock)}
            for entry in model.entries.values():
                entry.count = counts[entry.row]
                entry.last_use, entry.birth = ticks[seen[entry.row]], ticks[born[entry.row]]
            model.clock += len(ticks)

    def record_erased_data(self):
        """Of each key that has gone: its id, text and payload, and each vector that it has had."""
        for key, payload in self.compared_payloads.items():
            if key not in self.model.entries:
                vectors = sorted(self.vector_history.pop(key, ()))
                patterns = [*self.space.get_patterns(key), payload, *vectors]
                self.erased_patterns.update((p, key) for p in patterns if len(set(p)) >= 7)
        self.compared_payloads = {key: entry.payload for key, entry in self.model.entries.items()}

    def assert_no_erased_data(self, what, data, has_eviction_log=False):
        """`data` has nothing of a key that was erased from any map, unless this map has it too."""
        model, space = self.model, self.space
        present = {p for p, key in self.erased_patterns.items() if key in model.entries}
        if model.settings.dim:
            present.update(map(bytes, self.handle.get_vectors(self.all_rows, raw=True)))
        if has_eviction_log and model.settings.evict:
            # The log's ring buffer has one spare entry.
            log = filter(None, model.eviction_log[-model.settings.max_rows - 1 :])
            present.update(space.get_patterns(key)[0] for key, _ in log)
        recent = [pattern for pattern in self.erased_patterns if pattern not in present][-300:]
        found = {p.hex(): self.erased_patterns[p] for p in find_patterns(data, recent)}
        assert not found, f"{what} has data of erased keys: {found}"

    def check_file(self):
        handle, model = self.handle, self.model
        assert_equal("check", handle.check()["faults"], {})
        rows = list(model.owners)[-20:]
        assert_equal("keys_at", handle.keys_at(rows), [model.owners[row][1] for row in rows])
        stats = handle.stat()
        if stats["backend"] == "kernel":
            data = read_module_map(stats["path"], stats["bytes"])
        else:
            data = read_allocated_bytes(stats["path"])
        self.assert_no_erased_data("the map's file", data, has_eviction_log=True)
        ids = [self.space.get_patterns(model.owners[row])[0] for row in rows]
        assert_equal("live ids in the map's file", find_patterns(data, ids), ids)
