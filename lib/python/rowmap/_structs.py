# SPDX-License-Identifier: MIT
"""The structs and constants of the headers, with which a test compares them."""

import ctypes
from ctypes import c_char, c_char_p, c_double, c_float, c_size_t, c_ssize_t, c_void_p
from ctypes import c_uint8 as u8
from ctypes import c_uint16 as u16
from ctypes import c_uint32 as u32
from ctypes import c_uint64 as u64
from typing import Any

BACKENDS = ("auto", "kernel", "shm")
DTYPES = ("float32", "float16", "bfloat16", "int8")
GPU_VECTORS = ("auto", "device", "host", "none")
KEYS = ("int", "hex", "string")
LAYOUTS = ("auto", "packed", "separate")
OPTIMIZERS = ("adagrad", "adam", "none")
POLICIES = ("none", "lru", "lfu", "age")
POOLINGS = ("sum", "mean")
ROLES = ("none", "publisher", "follower")

HAS_SEED, HAS_GRACE, UNNAMED, DROP_KEYS, COUNTS, GENERATIONS = (1 << bit for bit in range(6))
GROW, HAS_DTYPE, HAS_OPTIMIZER = (1 << bit for bit in range(6, 9))
STEP_FAST = DROP_STATE = 1
REPLACE, IF_ABSENT, SEAL, REPLICA, READ_ONLY = (1 << bit for bit in range(5))
RING_SQPOLL, RING_ASYNC, RING_MAX_DEPTH = 1, 2, 4096
ARROW_NULL_IS_UNKNOWN, ARROW_ONE_FIELD, ARROW_UNORDERED = 1, 2, 4
GPU_KEYS_64, GPU_KEYS_INT32, GPU_KEYS_UINT32 = range(3)
GPU_IDS, GPU_FIND, GPU_ALL_VECTORS = 1, 2, 1
ALL_FIELDS = -1
DEFAULT_GRACE_MS = 60_000
END_HOLD = 2**64 - 1
MAX_ADMIT_AFTER = 255
MAX_DIM = 65536
MAX_FIELDS = 1024
MAX_GRACE_MS = 7 * 24 * 3600 * 1000
MAX_KEY = 65535
MAX_META = 16
MAX_PATH = 4096
MAX_PAYLOAD = 1024
MAX_ROWS = 2**31 - 1
MAX_SKETCH = 2**30

READ_VECTORS = ctypes.CFUNCTYPE(c_size_t, c_void_p, c_size_t, c_size_t, c_void_p)
PROGRESS = ctypes.CFUNCTYPE(ctypes.c_int, c_void_p, u64, u64)
VISIT = ctypes.CFUNCTYPE(ctypes.c_int, c_void_p, c_char_p, c_char_p)


def members(*runs: tuple[str, Any]) -> list[tuple[str, Any]]:
    return [(name, kind) for names, kind in runs for name in names.split()]


class Sized(ctypes.Structure):
    """A struct that starts with its size. It refuses a number that ctypes would truncate."""

    def __init__(self, **values: Any) -> None:
        super().__init__(ctypes.sizeof(self), **values)
        for name, value in values.items():
            stored = getattr(self, name)
            if isinstance(stored, int) and stored != value:
                raise ValueError(f"{name} is out of range: {value}")

    def as_dict(self) -> dict[str, Any]:
        names = (field[0] for field in self._fields_[1:])
        return {name: getattr(self, name) for name in names if name != "reserved"}


class Options(Sized):
    _fields_ = members(
        ("size", c_size_t),
        ("capacity max_rows seed", u64),
        ("flags keys backend layout mode grace_ms reserved_rows fields payload_bytes dim", u32),
        ("init_seed", u64),
        ("init_scale", c_float),
        ("evict admit_after sketch_bytes", u32),
        ("reserved", u32),
        ("dtype optimizer", u16),
    )


class Stats(Sized):
    _fields_ = members(
        ("struct_size", c_size_t),
        ("size capacity max_rows next_row free_rows resizes bytes huge_bytes seed", u64),
        ("uuid", u8 * 16),
        ("path simd", c_char_p),
        ("backend keys layout grace_ms mode resizing", u32),
        ("fingerprint hits misses rows_left skipped_rows held_rows evictions", u64),
        ("origin_uuid", u8 * 16),
        ("origin_sequence lag_ms init_seed", u64),
        ("init_scale", c_float),
        ("reserved_rows fields payload_bytes dim evict admit_after role", u32),
        ("keeps_keys counts generations sealed replica holding connected writable", ctypes.c_bool),
        ("sketch_bytes incomplete admit_window admit_late_percent", u32),
        ("dtype optimizer", u16),
        ("grow", u32),
    )


class Holder(Sized):
    _fields_ = members(
        ("struct_size", c_size_t), ("pid", ctypes.c_int32), ("stopped", u32), ("text", c_char * 160)
    )


class Report(Sized):
    _fields_ = members(
        ("struct_size", c_size_t),
        ("ids erased_slots slots repairs", u64),
        ("faults probes", u64 * 16),
        ("spread", u64 * 64),
    )


class Field(ctypes.Structure):
    _fields_ = members(("unknown_first unknown_count", u32), ("name", c_char * 56))


class Meta(ctypes.Structure):
    _fields_ = members(("key", c_char * 64), ("value", c_char * 192))


class Snapshot(Sized):
    _fields_ = members(
        ("struct_size", c_size_t),
        ("uuid", u8 * 16),
        ("sequence", u64),
        ("base_uuid", u8 * 16),
        ("base_sequence size next_row max_rows fingerprint time_ns bytes changes", u64),
        ("version keys fields dim dtype optimizer", u32),
    )


class SaveOptions(Sized):
    _fields_ = members(
        ("size", c_size_t),
        ("since", c_void_p),
        ("progress", PROGRESS),
        ("arg", c_void_p),
        ("uses_since", u64),
        ("use_bytes", c_void_p),
        ("flags", u64),
        ("mode reserved", u32),
    )


class LoadOptions(Sized):
    _fields_ = members(
        ("size", c_size_t),
        ("capacity max_rows", u64),
        ("flags backend layout mode", u32),
        ("progress", PROGRESS),
        ("arg", c_void_p),
        ("reserved", u32),
        ("dtype optimizer", u16),
    )


class Raw(Sized):
    _fields_ = members(
        ("struct_size", c_size_t),
        ("data", c_void_p),
        ("rows dim bytes", c_size_t),
        ("steps", u64),
        ("dtype writable", u32),
    )


class Step(Sized):
    _fields_ = members(
        ("size", c_size_t), ("optimizer flags", u32), ("lr eps beta1 beta2", c_double)
    )


class Bags(Sized):
    _fields_ = members(
        ("size", c_size_t),
        ("ids", c_void_p),
        ("count", c_size_t),
        ("offsets", c_void_p),
        ("bags", c_size_t),
        ("weights", c_void_p),
        ("mode pad", u32),
    )


class RingOptions(Sized):
    _fields_ = members(("size", c_size_t), ("depth flags", u32))


class Completion(ctypes.Structure):
    _fields_ = members(("user", c_size_t), ("result", c_ssize_t))


class Matrix(ctypes.Structure):
    _fields_ = members(("data", c_void_p), ("rows dim stride", c_size_t))


class GpuOptions(Sized):
    _fields_ = members(("size", c_size_t), ("capacity", u64), ("device vectors", u32))


class GpuStats(Sized):
    _fields_ = members(
        ("struct_size", c_size_t),
        ("size capacity fingerprint device_bytes pinned_bytes", u64),
        ("syncs ids_sent erasures_sent vectors_sent keys_fetched", u64),
        ("device vectors", u32),
        ("name", c_char * 128),
    )


# Every launch makes these two, so they do without the checks of Sized.
class GpuKeys(ctypes.Structure):
    _fields_ = members(
        ("size", c_size_t),
        ("values", c_void_p),
        ("count", c_size_t),
        ("fields", c_void_p),
        ("columns first_field type flags", u32),
    )


class GpuBags(ctypes.Structure):
    _fields_ = members(
        ("size", c_size_t),
        ("offsets offsets32", c_void_p),
        ("bags", c_size_t),
        ("weights", c_void_p),
        ("mode width", u32),
    )
