# SPDX-License-Identifier: MIT
"""Describes a map as JSON values. The generator and the tests call the same functions."""

import numpy as np

# Members of stat() that a snapshot preserves, and those that only a live map has.
SAVED_STATS = ["size", "max_rows", "next_row", "free_rows", "skipped_rows", "fingerprint"]
SAVED_STATS += ["keys", "grace_ms", "reserved_rows", "fields", "payload_bytes", "dim", "dtype"]
SAVED_STATS += ["optimizer", "grow", "init_scale", "init_seed", "evict", "admit_after"]
SAVED_STATS += ["sketch_bytes", "keeps_keys", "counts", "generations"]
LIVE_STATS = ["uuid", "seed", "layout", "mode", "sealed", "replica", "holding", "held_rows"]
LIVE_STATS += ["evictions", "origin_uuid", "origin_sequence", "role"]


def describe_contents(m):
    """Everything that a snapshot preserves and that a read-only handle can read."""
    stats = m.stat()
    rows = np.arange(stats["next_row"])
    ids, found = m.reverse(rows)
    ids, live_rows = ids[found], rows[found]
    fields = [m.field(index) for index in range(stats["fields"] or 1)]
    contents = {name: stats[name] for name in SAVED_STATS}
    contents |= {
        "meta": m.meta,
        "field_settings": [[f.name, list(f.unknown)] for f in fields],
        "rows": live_rows.tolist(),
        "ids": ids.tolist(),
        "key_values": m.keys_at(live_rows),
    }
    if stats["payload_bytes"]:
        field_indexes = [m.field_of(id) if stats["fields"] else None for id in ids]
        contents["payloads"] = [
            m.payloads([key], field_index)[1].tobytes().hex()
            for key, field_index in zip(contents["key_values"], field_indexes, strict=True)
        ]
    if stats["generations"]:
        contents["row_generations"] = m.generations(rows).tolist()
    if stats["counts"]:
        contents["usage"] = [column.tolist() for column in m.usage(live_rows)]
    if stats["dim"]:
        # An erased row's vector is not part of the contents.
        unused_rows = rows[m.generations(rows) == 0]
        unknown_rows = [row for f in fields for row in f.unknown]
        vector_rows = sorted({*live_rows.tolist(), *unused_rows.tolist(), *unknown_rows})
        contents["vectors"] = m.get_vectors(vector_rows, raw=True).tobytes().hex()
        contents["adam_steps"] = m.adam_steps
    return contents


def describe_live_map(m):
    stats = m.stat()
    description = describe_contents(m) | {name: stats[name] for name in LIVE_STATS}
    if stats["evict"] != "none":
        log, _ = m.evictions(max(stats["evictions"] - stats["max_rows"], 0))
        description["eviction_log"] = [log.ids.tolist(), log.rows.tolist()]
    return description


def run_optimizer_step(m):
    """Returns the live keys' vectors after one step, which depend on the optimizer's state."""
    stats = m.stat()
    if stats["optimizer"] == "none":
        return []
    ids, found = m.reverse(np.arange(stats["next_row"]))
    for id in ids[found]:
        field_index = m.field_of(id) if stats["fields"] else None
        step = getattr(m, stats["optimizer"])
        step([m.key_of(id)], np.full((1, stats["dim"]), 0.25), 0.5, fields=field_index)
    return m.get_vectors(np.flatnonzero(found)).ravel().tolist()


def assign_new_keys(m):
    """Returns the rows of new keys, which depend on the free list, the hold and the sketch."""
    stats = m.stat()
    field_index = 0 if stats["fields"] else None
    keys = range(9000, 9008)
    if stats["keys"] == "string":
        keys = [f"a key that is new, {key}" for key in keys]
    return [int(m.assign([key], field_index)[0]) for key in keys]
