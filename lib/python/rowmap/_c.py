# SPDX-License-Identifier: MIT
"""The calls of <rowmap.h>, and what crosses between them and Python."""

import ctypes
import errno
import operator
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from . import _native, _structs
from ._native import Handle as Handle

Path = str | os.PathLike[str]
Progress = Callable[[int, int], object]

_TYPES: dict[str, Any] = {
    "-": None,
    "i": ctypes.c_int,
    "l": ctypes.c_int64,
    "n": ctypes.c_size_t,
    "p": ctypes.c_void_p,
    "q": ctypes.c_uint64,
    "s": ctypes.c_char_p,
    "u": ctypes.c_uint32,
    "z": ctypes.c_ssize_t,
}
# The result, a colon, and the arguments.
_CALLS = {
    "-:p": "output_discard ring_destroy gpu_close",
    "-:p l": "set_timeout",
    "-:u p": "gpu_free gpu_fence_free",
    "i:": "gpu_count",
    "i:i p": "inspect_fd",
    "i:p i": "apply_fd restore_fd",
    "i:p": "output_commit seal stale ring_submit ring_fd ring_is_uring end_epoch",
    "i:p i i q": "report_feed",
    "i:p i p": "get_field",
    "i:p i p p": "save_fd",
    "i:p i s": "set_field_name",
    "i:p i u u": "set_unknown",
    "i:p n n p p": "import_vectors",
    "i:p p": "list stat holder check get_meta raw_vectors hold gpu_stat gpu_wait",
    "i:p p n": "reset_optimizer",
    "i:p p n p": "get_vectors get_raw_vectors set_vectors usage generations"
    " ring_prep_erase ring_prep_touch",
    "i:p p n p p": "ring_prep_lookup ring_prep_assign",
    "i:p p p": "reported_lookups ring_create gpu_open",
    "i:p p p p": "gpu_lookup",
    "i:p p p p p p": "gpu_pool",
    "i:p p u u": "ring_reap",
    "i:p q": "release",
    "i:p q p": "id_value",
    "i:p q p p": "resize_progress",
    "i:p s": "set_simd apply restore",
    "i:p s p p": "save",
    "i:p s u p": "output_open",
    "i:p s s": "set_meta",
    "i:p u": "report_lookups link",
    "i:s": "destroy is_map upgrade",
    "i:s i p": "open path",
    "i:s i p p": "load_fd",
    "i:s p": "inspect",
    "i:s p p": "create",
    "i:s s p p": "load",
    "i:u n p": "gpu_alloc",
    "i:u p": "gpu_capturing gpu_fence_passed",
    "i:u p p": "gpu_fence gpu_after",
    "i:u p p n p": "gpu_upload gpu_download",
    "n:i n": "vector_bytes",
    "q:p": "get_erase_version",
    "q:s n": "string_id",
    "s:": "version",
    "s:i": "strerror cause fault_name",
    "u:p q": "id_field",
    "z:i n p n p": "encode_vectors",
    "z:p i q n p p": "evict",
    "z:p n p p p": "top",
    "z:p p n p": "put",
    "z:p p n p p": "reverse find_payloads evictions",
    "z:p p p p": "update gpu_assign",
    "z:p q p n": "id_string",
    "z:p u p": "gpu_sync",
}

lib = ctypes.CDLL(_native.__file__)
for _signature, _names in _CALLS.items():
    _result, _arguments = _signature.split(":")
    for _name in _names.split():
        _call = getattr(lib, f"rowmap_{_name}")
        _call.restype = _TYPES[_result]
        _call.argtypes = [_TYPES[letter] for letter in _arguments.split()]


class MapFull(OSError):
    """All of max_rows are in use. From an assign, `rows` has the batch's, with -1 if refused."""

    rows: Any = None


def error(result: int, subject: str, rows: object = None) -> OSError:
    message = lib.rowmap_cause(result).decode(errors="backslashreplace")
    if result != -errno.E2BIG:
        return OSError(-result, message, subject)
    full = MapFull(-result, message, subject)
    full.rows = rows
    return full


def check(result: int, subject: str, rows: object = None) -> int:
    if result < 0:
        raise error(result, subject, rows)
    return result


def text(value: Path) -> bytes:
    encoded = os.fsencode(value)
    if b"\0" in encoded:
        raise ValueError(f"{value!r} has a NUL")
    return encoded


def unsigned(name: str, value: int, bits: int = 64) -> int:
    number = operator.index(value)
    if not 0 <= number < 1 << bits:
        raise ValueError(f"{name} is out of range: {value}")
    return number


def choice(name: str, value: str, choices: tuple[str, ...]) -> int:
    if value not in choices:
        raise ValueError(f"{name} is {value!r}, not one of {', '.join(choices)}")
    return choices.index(value)


@contextmanager
def reporting(progress: Progress | None) -> Iterator[Any]:
    """A C callback. If `progress` raises, the call is cancelled and that exception comes out."""
    raised: list[BaseException] = []
    report = partial(_native.report, raised, progress)
    try:
        yield _structs.PROGRESS(report) if progress else _structs.PROGRESS(0)
    finally:
        if raised:
            raise raised[0] from None
