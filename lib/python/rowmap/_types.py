# SPDX-License-Identifier: MIT
"""What the package's calls return. The members are those of the C structs."""

from typing import Any, NamedTuple, TypedDict
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from . import _structs


class Holder(NamedTuple):
    """The writer whose turn it is. `pid` is None unless it is known in this PID namespace."""

    pid: int | None
    stopped: bool
    text: str


class Lookups(NamedTuple):
    hits: int
    misses: int


class Stats(TypedDict):
    size: int
    capacity: int
    max_rows: int
    next_row: int
    free_rows: int
    resizes: int
    bytes: int
    huge_bytes: int
    seed: int
    uuid: str
    path: str
    simd: str
    backend: str
    keys: str
    layout: str
    grace_ms: int
    mode: int
    resizing: int
    fingerprint: int
    hits: int
    misses: int
    rows_left: int
    skipped_rows: int
    held_rows: int
    evictions: int
    origin_uuid: str
    origin_sequence: int
    lag_ms: int
    init_seed: int
    init_scale: float
    reserved_rows: int
    fields: int
    payload_bytes: int
    dim: int
    dtype: str
    optimizer: str
    evict: str
    admit_after: int
    sketch_bytes: int
    admit_window: int
    admit_late_percent: int
    role: str
    keeps_keys: bool
    grow: bool
    counts: bool
    generations: bool
    sealed: bool
    incomplete: bool
    replica: bool
    holding: bool
    connected: bool
    writable: bool
    holder: Holder | None


class MirrorStats(TypedDict):
    size: int
    capacity: int
    fingerprint: int
    device_bytes: int
    pinned_bytes: int
    syncs: int
    ids_sent: int
    erasures_sent: int
    vectors_sent: int
    keys_fetched: int
    device: int
    vectors: str
    name: str


class Snapshot(TypedDict):
    uuid: str
    sequence: int
    base_uuid: str
    base_sequence: int
    size: int
    next_row: int
    max_rows: int
    fingerprint: int
    time_ns: int
    bytes: int
    changes: int
    version: int
    keys: str
    fields: int
    dim: int
    dtype: str
    optimizer: str


class Report(TypedDict):
    ids: int
    erased_slots: int
    slots: int
    repairs: int
    faults: dict[str, int]
    probes: list[int]
    spread: list[int]


class Field(NamedTuple):
    name: str
    unknown: range


class Usage(NamedTuple):
    counts: NDArray[np.uint64]
    seen_ns: NDArray[np.uint64]
    born_ns: NDArray[np.uint64]


class Top(NamedTuple):
    ids: NDArray[np.uint64]
    rows: NDArray[np.int32]
    counts: NDArray[np.uint64]


class Evicted(NamedTuple):
    ids: NDArray[np.uint64]
    rows: NDArray[np.int32]


_NAMES = {
    "backend": _structs.BACKENDS,
    "keys": _structs.KEYS,
    "layout": _structs.LAYOUTS,
    "dtype": _structs.DTYPES,
    "optimizer": _structs.OPTIMIZERS,
    "evict": _structs.POLICIES,
    "vectors": _structs.GPU_VECTORS,
    "role": _structs.ROLES,
}


def describe(struct: _structs.Sized) -> Any:
    values = struct.as_dict()
    for name, value in values.items():
        if name in _NAMES:
            values[name] = _NAMES[name][value]
        elif name in ("grow", "incomplete"):
            values[name] = bool(value)
        elif name.endswith("uuid"):
            values[name] = str(UUID(bytes=bytes(value)))
        elif isinstance(value, bytes):
            values[name] = value.decode(errors="surrogateescape")
    return values
