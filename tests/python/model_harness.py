# SPDX-License-Identifier: MIT
"""The state of one random sequence of operations, and the choice of their arguments."""

import errno
import os
import random
from dataclasses import asdict

import numpy as np
from model_checks import INIT_SEED, KeySpace, Subject, assert_equal
from reference_map import LONG_GRACE, SHORT_GRACE, ReferenceMap, Settings

import rowmap

LARGE_MAX_ROWS = 1200
NARROW_DTYPES = ["float16", "bfloat16", "int8"]
OPERATIONS = []


def operation(weight, needs=None):
    """Register a method. `needs` names a setting that the map must have."""

    def register(method):
        OPERATIONS.append((method, weight, needs))
        return method

    return register


def choose_settings(rng):
    is_large = rng.random() < 0.1
    dim = rng.choice([0, 8, 8, 8]) * (4 if is_large else 1)
    dtype = rng.choice(["float32"] * 5 + NARROW_DTYPES) if dim else None
    optimizer = rng.choice(["adagrad", "adam", "none"]) if dtype == "float32" else dtype and "none"
    evict = rng.choice([None, None, None, "lru", "lfu", "age"])
    return Settings(
        max_rows=LARGE_MAX_ROWS if is_large else rng.choice([12, 24, 40, 70]),
        keys=rng.choice(["int", "string"]),
        fields=rng.choice([0, 0, 2, 3]),
        reserved_rows=rng.choice([0, 0, 3]),
        dim=dim,
        dtype=dtype,
        optimizer=optimizer,
        grow=bool(dim) and rng.random() < 0.5,
        init_scale=rng.choice([0, 0.5]) if dim else 0,
        payload_bytes=rng.choice([0, 12]),
        counts=bool(evict) or rng.random() < 0.5,
        generations=True,
        evict=evict,
        grace=rng.choice([0, 0, 0, SHORT_GRACE, LONG_GRACE]),
    )


class Disk:
    """A directory. If it is a tmpfs of its own, it can be filled."""

    def __init__(self, directory, can_fill):
        self.directory, self.can_fill = directory, can_fill
        self.filler = directory / "filler"

    def fill(self, free_pages):
        self.free()
        stats = os.statvfs(self.directory)
        with open(self.filler, "wb") as file:
            if stats.f_bavail > free_pages:
                os.posix_fallocate(file.fileno(), 0, (stats.f_bavail - free_pages) * stats.f_frsize)

    def free(self):
        self.filler.unlink(missing_ok=True)

    def is_full(self):
        return self.filler.exists()

    def list_files(self):
        return {path.name: path.stat().st_ino for path in self.directory.iterdir()}

    def clear(self):
        for path in self.directory.iterdir():
            path.unlink()


class DiskFull(Exception):
    """A call failed on a filled disk. The comparison that follows shows that it changed nothing."""


class Harness:
    def __init__(self, seed, map_disk, file_disk, scratch_directory, outcomes):
        self.rng, self.numpy_rng = random.Random(seed), np.random.default_rng(seed)
        self.map_disk, self.file_disk, self.outcomes = map_disk, file_disk, outcomes
        self.scratch_directory = scratch_directory
        self.path = map_disk.directory / "leader.rowmap"
        settings = choose_settings(self.rng)
        self.trace = [repr(settings)]
        self.space = KeySpace(self.rng, settings, scratch_directory)
        self.erased_patterns, self.snapshots = {}, {}
        self.leader = self.replica = None
        self.set_leader(rowmap.create(self.path, **self.get_options(settings)), settings)

    def run(self, step_count):
        is_large = self.settings.max_rows == LARGE_MAX_ROWS
        for _ in range(step_count // 3 if is_large else step_count):
            usable = [o for o in OPERATIONS if not o[2] or getattr(self.settings, o[2])]
            (method, _, _), *_ = self.rng.choices(usable, [weight for _, weight, _ in usable])
            self.trace.append(method.__name__)
            try:
                method(self)
                self.outcomes[method.__name__] += 1
            except DiskFull:
                self.log("ENOSPC")
                self.outcomes[f"{method.__name__} ENOSPC"] += 1
            self.leader.compare()
            self.fill_or_free_disks()
        self.leader.check_file()

    @property
    def handle(self):
        return self.leader.handle

    @property
    def model(self):
        return self.leader.model

    @property
    def settings(self):
        return self.leader.model.settings

    def log(self, *details):
        self.trace[-1] += " " + " ".join(str(detail)[:400] for detail in details)

    def fill_or_free_disks(self):
        for disk in (self.map_disk, self.file_disk):
            chance = self.rng.random()
            free_pages = self.rng.choice([0, 0, 1, 2, 5, self.rng.randrange(100)])
            if disk.can_fill and chance < 0.04:
                self.trace.append(f"fill {disk.directory.name}, leaving {free_pages} pages")
                disk.fill(free_pages)
            elif chance > 0.85 and disk.is_full():
                self.trace.append(f"free {disk.directory.name}")
                disk.free()

    def get_options(self, settings):
        options = asdict(settings) | {"seed": self.rng.getrandbits(32), "capacity": 4}
        if settings.dim:
            options["init_seed"] = INIT_SEED
        return options | {"layout": self.rng.choice(["packed", "separate"])}

    def create_subject(self, handle, model):
        return Subject(handle, model, self.space, self.erased_patterns)

    def set_leader(self, handle, settings=None, model=None):
        previous = self.leader
        model = model or ReferenceMap(settings, self.space.get_initial_vector)
        self.leader, self.chain = self.create_subject(handle, model), []
        if previous:
            assert previous.handle.stale()
            self.assert_writes_refused(previous, errno.ESTALE)
            self.save_and_verify(previous)

    def call(self, errors, function, *args, **kwargs):
        """Expect one of `errors`, or success if that is empty. A failure leaves no file behind."""
        disks = self.map_disk, self.file_disk
        before = [disk.list_files() for disk in disks]
        try:
            result = function(*args, **kwargs)
        except OSError as error:
            assert_equal("files after a failure", [disk.list_files() for disk in disks], before)
            if error.errno == errno.ENOSPC and any(disk.is_full() for disk in disks):
                raise DiskFull from error
            if error.errno not in errors:
                raise
            self.log(errno.errorcode[error.errno])
            return None
        assert not errors, f"succeeded, expected {[errno.errorcode[e] for e in errors]}"
        return result

    def choose_keys(self, present_share=0.3, fields=None):
        """Keys of one field, or records of all fields."""
        rng, space = self.rng, self.space
        if fields is None:
            all_fields = range(space.field_count)
            fields = all_fields if rng.random() < 0.3 else [rng.choice(all_fields)]
        present = {f: [key for key in self.model.entries if key[0] == f] for f in fields}
        count = rng.randint(1, max(self.settings.max_rows // 3 // len(fields), 1))
        return [
            rng.choice(present[field])
            if present[field] and rng.random() < present_share
            else (field, rng.choice(space.values[field]))
            for _ in range(count)
            for field in fields
        ]

    def choose_rows(self, end=None):
        end = self.settings.max_rows if end is None else end
        end = min(end, self.model.next_row + self.rng.choice([1, 3, 3, end]))
        return self.rng.sample(range(end), self.rng.randint(1, max(end // 4, 1)))

    def choose_pairs(self):
        """Keys and rows for a put: mostly new, some present, and at times a conflict."""
        rng, model, max_rows = self.rng, self.model, self.settings.max_rows
        keys = list(dict.fromkeys(self.choose_keys(0.1, [rng.randrange(self.space.field_count)])))
        keys = keys[: rng.choice([1, 3, len(keys)])]
        end = min(model.next_row + len(keys) + 2, max_rows)
        rows = [row for row in range(end) if row not in model.owners]
        if rng.random() < 0.7:
            rows = [row for row in rows if not model.get_put_errors(None, row)]
        rng.shuffle(rows)
        rows = [model.find(k) if k in model.entries else (rows or [0]).pop() for k in keys]
        if rng.random() < 0.2:
            rows[rng.randrange(len(rows))] = rng.randrange(max_rows + 1)
        pairs = [pair for pair in zip(keys, rows, strict=True) if not self.may_be_held(pair[1])]
        return [key for key, _ in pairs], [row for _, row in pairs]

    def may_be_held(self, row):
        free = self.model.free_rows.get(row)
        return free and free.may_wait and self.model.is_holding and not free.is_held

    def create_vectors(self, count):
        return self.numpy_rng.uniform(-4, 4, (count, self.settings.dim)).astype(np.float32)

    def create_payloads(self, count):
        """As the model takes them, and as the map does."""
        size = self.settings.payload_bytes
        if not size or self.rng.random() < 0.2:
            return [bytes(size)] * count, None
        array = self.numpy_rng.integers(256, size=(count, size), dtype=np.uint8)
        return list(map(bytes, array)), array

    def call_directly_or_by_ring(self, name, keys):
        arguments = self.space.get_arguments(keys)
        if self.rng.random() < 0.7:
            return getattr(self.handle, name)(*arguments)
        self.log("by ring")
        with self.handle.ring() as ring:
            return getattr(ring, name)(*arguments).result()

    def find(self, keys):
        return self.handle.find(*self.space.get_arguments(keys)).ravel().tolist()

    def assert_writes_refused(self, subject, *errors):
        handle, model, space = subject.handle, subject.model, self.space
        absent = space.get_arguments([next(k for k in space.keys if k not in model.entries)])
        present = space.get_arguments(list(model.entries)[:1])
        vector, row = np.ones((1, model.settings.dim)), min(model.owners, default=0)
        writes = [
            (handle.assign, *absent),
            (handle.put, absent[0], [model.settings.max_rows - 1], absent[1]),
            (handle.set_meta, "a", "refused"),
            (handle.set_unknown, None),
            *[(handle.erase, *present)] * bool(model.entries),
            *[(handle.restore, file) for file in list(self.snapshots)[:1]],
        ]
        if model.settings.dim:
            writes.append((handle.set_vectors, [row], vector))
            writes.append((lambda: handle.import_vectors(vector, offset=row),))
        if model.settings.dtype == "float32" and model.entries:
            writes.append((handle.vectors.__setitem__, row, 1))
            writes.append((lambda: handle.sgd(present[0], vector, 1, fields=present[1]),))
        if model.settings.optimizer in ("adagrad", "adam") and model.entries:
            writes.append((handle.reset_optimizer, [row]))
        if model.is_sealed:
            errors += (errno.EROFS,)
        function, *arguments = self.rng.choice(writes)
        self.log("refuse", function.__name__)
        self.call(errors, function, *arguments)
        subject.compare()

    def save_and_verify(self, subject):
        """Through the scratch directory, which is never full."""
        file, path = self.scratch_directory / "copy.rms", self.scratch_directory / "copy.rowmap"
        subject.handle.save(file)
        subject.assert_no_erased_data(file.name, file.read_bytes())
        with rowmap.load(path, file, replace=True) as handle:
            self.create_subject(handle, subject.model.save()).compare()
