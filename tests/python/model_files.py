# SPDX-License-Identifier: MIT
"""The operations on a whole map and its files. Each runs on a real map and on its model."""

import contextlib
import csv
import errno
import io
import pickle
import subprocess
import warnings
from dataclasses import replace

import numpy as np
from model_checks import assert_equal
from model_harness import NARROW_DTYPES, DiskFull, Harness, operation
from reference_map import ReferenceMap

import rowmap


class FileOperations(Harness):
    # Imports and exports

    def run_command(self, *arguments):
        """Returns the output. A failure raises OSError with ENOSPC, or else with EINVAL."""
        done = subprocess.run(["rowmap", *map(str, arguments)], capture_output=True, text=True)
        assert done.returncode in (0, 1), done
        if done.returncode:
            raise self.convert_message(done.stderr)
        return done.stdout

    def convert_message(self, message):
        is_full = "no space left" in message.lower()
        return OSError(errno.ENOSPC if is_full else errno.EINVAL, message)

    def import_file(self, file, **options):
        if self.rng.random() < 0.5 and not options.get("replace"):
            flags = [f"--{name}={value}" for name, value in options.items()]
            return self.run_command("import", self.path, file, *flags)
        try:
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                return rowmap.import_vocabulary(self.path, file, **options)
        except rowmap.VocabularyError as error:
            raise self.convert_message(str(error)) from None

    def write_input(self, lines):
        path = self.scratch_directory / "input"
        path.write_text("".join(f"{line}\n" for line in lines))
        return path

    def write_table(self, keys, rows):
        first = 0 if self.settings.fields else 1
        records = [("field", "key", "row"), *((*k, r) for k, r in zip(keys, rows, strict=True))]
        return self.write_input(",".join(map(str, record[first:])) for record in records)

    def import_pairs(self, keys, rows, file, **options):
        """Returns whether the keys went in."""
        expected = self.model.copy()
        _, errors = expected.put(keys, rows, [bytes(self.settings.payload_bytes)] * len(keys))
        self.call([errno.EINVAL] if errors else (), self.import_file, file, **options)
        if not errors:
            expected.state[[row for row in rows if row not in self.model.owners]] = 0
            self.leader.model = expected
        return not errors

    @operation(3)
    def import_table(self):
        keys, rows = self.choose_pairs()
        self.log(rows, keys)
        if keys:
            self.import_pairs(keys, rows, self.write_table(keys, rows), format="csv")

    @operation(2, "dim")
    def import_word_vectors(self):
        rng, model = self.rng, self.model
        field = rng.randrange(self.space.field_count)
        first = rng.choice([model.next_row, *list(model.free_rows)[:1], rng.randrange(9)])
        absent = [key for key in self.space.keys if key[0] == field and key not in model.entries]
        keys = rng.sample(absent, min(len(absent), rng.randint(1, self.settings.max_rows // 6)))
        rows = range(first, first + len(keys))
        if not keys or any(map(self.may_be_held, rows)):
            return
        owners = [model.owners.get(row, (None,)) for row in rows]
        keys = [o if o[0] == field else key for o, key in zip(owners, keys, strict=True)]
        self.log(rows, keys)
        vectors = self.create_vectors(len(keys))
        lines = [" ".join(map(str, [k[1], *v])) for k, v in zip(keys, vectors, strict=True)]
        file = self.write_input([f"{len(keys)} {self.settings.dim}", *lines])
        options = {"field": field} if self.settings.fields else {}
        if self.import_pairs(keys, rows, file, format="word2vec", offset=first, **options):
            self.model.set_vectors(rows, vectors)

    @operation(0.3)
    def import_as_replacement(self):
        keys = self.rng.sample(self.space.keys, self.settings.max_rows // 3)
        rows = self.rng.sample(range(self.settings.max_rows // 2), len(keys))
        self.log(rows, keys)
        file, options = self.write_table(keys, rows), self.get_options(self.settings)
        handle = self.call((), self.import_file, file, format="csv", replace=True, **options)
        self.set_leader(handle, self.settings)
        self.model.put(keys, rows, [bytes(self.settings.payload_bytes)] * len(keys))

    @operation(1.5, "dim")
    def import_vectors(self):
        max_rows, file = self.settings.max_rows, self.scratch_directory / "input.npy"
        offset = self.rng.randrange(max_rows)
        vectors = self.create_vectors(self.rng.randint(1, max_rows - offset))
        by_command = self.rng.random() < 0.5
        self.log(offset, len(vectors), "by command" * by_command)
        np.save(file, vectors)
        if by_command:
            self.call((), self.run_command, "import-vectors", self.path, file, "--offset", offset)
        else:
            self.call((), self.handle.import_vectors, file, offset=offset)
        self.model.set_vectors(range(offset, offset + len(vectors)), vectors)

    @operation(1)
    def export_keys(self):
        output = self.run_command("export", self.path, "--format", "csv")
        convert = str if self.settings.keys == "string" else lambda text: int(text) % 2**64
        exported = {
            int(record["row"]): (int(record.get("field", 0)), convert(record["key"]))
            for record in csv.DictReader(io.StringIO(output))
        }
        assert_equal("export", exported, self.model.owners)

    @operation(1, "dim")
    def export_vectors(self):
        file = self.file_disk.directory / "vectors.npy"
        with self.expect_no_partial_write(file):
            if self.rng.random() < 0.5:
                self.call((), self.run_command, "export-vectors", self.path, file)
            else:
                self.call((), self.handle.export_vectors, file)
        assert np.array_equal(np.load(file), self.model.vectors[: self.model.next_row])

    # Snapshots and deltas

    @contextlib.contextmanager
    def expect_no_partial_write(self, file):
        before = file.exists() and file.read_bytes()
        try:
            yield
        except DiskFull:
            assert before == (file.exists() and file.read_bytes()), f"{file} was changed"
            raise

    def save_file(self, subject, file, **options):
        with self.expect_no_partial_write(file):
            self.call((), subject.handle.save, file, **options)
        subject.assert_no_erased_data(file.name, file.read_bytes())
        return subject.model.save(options.get("drop_state", False))

    @operation(4)
    def save(self):
        file = self.file_disk.directory / f"{self.rng.randrange(3)}.rms"
        drop_state = self.rng.random() < 0.2
        self.log(file.name, "drop_state" * drop_state)
        self.snapshots[file] = self.save_file(self.leader, file, drop_state=drop_state)

    def choose_type(self, snapshot):
        """Keywords for rowmap.load() and ReferenceMap.load()."""
        dtype, optimizer = snapshot.settings.dtype, snapshot.settings.optimizer
        if dtype and self.rng.random() < 0.25:
            dtype = self.rng.choice(["float32"] * 3 + NARROW_DTYPES)
            optimizer = self.rng.choice(["adagrad", "adam"]) if dtype == "float32" else "none"
        return {"dtype": dtype, "optimizer": optimizer}

    @operation(2)
    def load(self):
        if not self.snapshots:
            return
        file, snapshot = self.rng.choice(list(self.snapshots.items()))
        options, destroys = self.choose_type(snapshot), self.rng.random() < 0.3
        self.log(file.name, options, "after destroy" * destroys)
        self.call([errno.EEXIST], rowmap.load, self.path, file)
        if destroys:
            self.map_disk.free()
            rowmap.destroy(self.path)
        handle = self.call((), rowmap.load, self.path, file, replace=not destroys, **options)
        self.set_leader(handle, model=snapshot.load(**options))

    def restore_file(self, file, snapshot, may_clear_metadata):
        model, before = self.model, self.model.copy()
        try:
            self.call((), self.handle.restore, file)
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
            self.log("EADDRINUSE")
            rows = [*filter(model.is_bucket_row, snapshot.owners)]
            rows += filter(snapshot.is_bucket_row, model.owners)
            assert rows, "no key is in a row for unknown ids"
            return
        unknown = [self.handle.field(field).unknown for field in range(self.space.field_count)]
        clears_metadata = may_clear_metadata and not self.handle.meta and not any(unknown)
        _, has_key = self.handle.reverse(self.leader.all_rows)
        model.restore(snapshot, clears_metadata, {row for row in model.owners if not has_key[row]})
        assert not any(map(model.is_bucket_row, model.owners)), "unknown ids share a key's row"
        self.leader.adopt_usage()
        model.generations[:] = self.handle.generations(self.leader.all_rows)
        for row, key in model.owners.items():
            is_new = before.owners.get(row) != key
            assert not is_new or model.generations[row] != before.generations[row], (
                f"row {row} has another key and still the generation {before.generations[row]}"
            )

    @operation(2)
    def restore(self):
        if self.snapshots:
            file, snapshot = self.rng.choice(list(self.snapshots.items()))
            self.log(file.name)
            self.restore_file(file, snapshot, may_clear_metadata=True)

    @operation(1.5)
    def restore_vocabulary(self):
        """From another map, which has no vectors, and has skipped and free rows."""
        no_vectors = {"dim": 0, "dtype": None, "optimizer": None, "grow": False, "init_scale": 0}
        settings = replace(self.settings, **no_vectors)
        source, file = ReferenceMap(settings, None), self.scratch_directory / "vocabulary.rms"
        path, options = self.scratch_directory / "source.rowmap", self.get_options(settings)
        with rowmap.create(path, unnamed=True, **options) as handle:
            for row in self.choose_rows()[:40]:
                other = self.rng.choice(self.space.keys)
                key = self.rng.choice([self.model.owners.get(row, other), other])
                values, field = self.space.get_arguments([key])
                payloads, array = self.create_payloads(1)
                if not source.put([key], [row], payloads)[1]:
                    handle.put(values, [row], field, array)
                if self.rng.random() < 0.2:
                    assert_equal("erase", handle.erase(values, field), source.erase([key]))
            handle.save(file)
        self.log(source.owners, "free", list(source.free_rows))
        self.restore_file(file, source.save(), may_clear_metadata=False)

    @operation(1)
    def use_damaged_snapshot(self):
        if not self.snapshots:
            return
        data = bytearray(self.rng.choice(list(self.snapshots)).read_bytes())
        position = self.rng.randrange(128, len(data))
        data[position] ^= 1
        file = self.scratch_directory / "damaged.rms"
        file.write_bytes(data[: self.rng.choice([position, len(data)])])
        self.call([errno.EBADE], self.handle.restore, file)
        self.call([errno.EBADE], rowmap.load, self.path, file, replace=True)

    @operation(0.5)
    def save_delta_over_its_base(self):
        if self.chain:
            file = self.chain[-1][0]
            before = file.read_bytes()
            with contextlib.suppress(OSError):
                self.handle.save(file, since=file)
            assert file.read_bytes() == before, f"{file.name} was overwritten"

    def create_replica(self):
        self.chain = []
        file, path = self.file_disk.directory / "base.rms", self.path.with_stem("replica")
        snapshot = self.save_file(self.leader, file)
        options = self.choose_type(snapshot)
        self.log("base", options)
        handle = self.call((), rowmap.load, path, file, replace=True, replica=True, **options)
        self.replica = self.create_subject(handle, snapshot.load(**options))
        self.chain = [(file, snapshot)]

    def apply_delta(self, handle, file):
        try:
            self.call((), handle.apply, file)
        except DiskFull:
            self.log("ENOSPC, and again")
            self.map_disk.free()
            handle.apply(file)

    @operation(7)
    def replicate(self):
        if not 0 < len(self.chain) < 7:
            self.create_replica()
        else:
            file = self.file_disk.directory / f"{len(self.chain)}.delta"
            snapshot = self.save_file(self.leader, file, since=self.chain[-1][0])
            self.chain.append((file, snapshot))
            for _ in range(self.rng.choice([1, 1, 2])):
                self.apply_delta(self.replica.handle, file)
            settings = self.replica.model.settings
            self.replica.model = snapshot.load(settings.dtype, settings.optimizer)
            self.outcomes["apply"] += 1
        self.replica.compare()
        assert_equal("fingerprint", self.replica.handle.fingerprint, self.handle.fingerprint)
        if self.rng.random() < 0.3:
            self.replica.check_file()
            self.assert_writes_refused(self.replica, errno.EREMOTE)

    @operation(0.7)
    def recover_from_deltas(self):
        if len(self.chain) < 2:
            return
        (base, _), *deltas = self.chain
        handle = self.call((), rowmap.load, self.path, base, replace=True)
        if len(deltas) > 1 and rowmap.inspect(deltas[0][0])["changes"]:
            self.call([errno.ENOLINK], handle.apply, deltas[-1][0])
        for file, _ in deltas:
            self.apply_delta(handle, file)
        model = deltas[-1][1].copy()
        model.forget_free_order()
        self.set_leader(handle, model=model)

    # Handles

    @operation(1)
    def reopen(self):
        with rowmap.open(self.path, writable=False) as reader:
            self.assert_writes_refused(self.create_subject(reader, self.model), errno.EBADF)
        self.leader.handle = pickle.loads(pickle.dumps(self.handle))

    @operation(0.5)
    def seal_and_replace(self):
        self.handle.seal()
        self.model.is_sealed = True
        self.assert_writes_refused(self.leader)
        self.map_disk.free()
        file = self.scratch_directory / "sealed.rms"
        snapshot = self.save_file(self.leader, file)
        self.set_leader(rowmap.load(self.path, file, replace=True), model=snapshot)

    @operation(3)
    def check_files(self):
        self.leader.check_file()
        self.save_and_verify(self.leader)
