# SPDX-License-Identifier: MIT
"""Matrices in arrays, .npy files and safetensors files, read and written piece by piece."""

import ctypes
import errno
import json
import math
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _structs
from ._arrays import Floats, address
from ._c import Handle, Path, check, lib, text, unsigned

Source = ArrayLike | Path

_PIECE_FLOATS = 1 << 18
_MAX_HEADER = 100_000_000  # the format's own limit
# NumPy has no bfloat16, so its bits go as integers.
_SAFETENSORS = {"F32": "<f4", "F16": "<f2", "BF16": "<u2", "F64": "<f8"}
_NAMES = {"float32": "F32", "float16": "F16", "bfloat16": "BF16"}


def pieces(rows: int, dim: int) -> Iterator[range]:
    step = max(_PIECE_FLOATS // dim, 1)
    return (range(first, min(first + step, rows)) for first in range(0, rows, step))


def encode(dtype: str, floats: Floats, first_row: int) -> NDArray[np.uint8]:
    """The vectors' bytes in this type."""
    (rows, dim), code = floats.shape, _structs.DTYPES.index(dtype)
    raw = np.empty((rows, lib.rowmap_vector_bytes(code, dim)), np.uint8)
    fit = lib.rowmap_encode_vectors(code, dim, address(floats), rows, address(raw))
    if fit < rows:
        raise ValueError(
            f"the vector for row {first_row + fit} has a value that {dtype} cannot hold:"
            " it is too large, or not finite"
        )
    return raw


class Tensor:
    """A matrix that is never converted as a whole. An array of one axis is one column."""

    def __init__(self, source: Source, name: str | None = None) -> None:
        self._bfloat16 = False
        if isinstance(source, str | os.PathLike):
            self.label = os.fspath(source)
            array = self._map_file(name)
        elif name is not None:
            raise ValueError("tensor= is for a safetensors file")
        else:
            self.label, array = "the matrix", _array_of(source)
        if array.ndim not in (1, 2) or 0 in array.shape[1:]:
            raise ValueError(f"{self.label} has the shape {array.shape}, not that of a matrix")
        self._array = array if array.ndim == 2 else array[:, None]
        self.rows, self.dim = self._array.shape
        self.is_wide = array.itemsize > 4

    def _map_file(self, name: str | None) -> NDArray[Any]:
        if not stat.S_ISREG(os.stat(self.label).st_mode):
            raise ValueError(f"{self.label} is not a regular file")
        with open(self.label, "rb") as file:
            is_npy, header = file.read(6) == b"\x93NUMPY", _read_header(file, self.label)
        if header is not None:
            return self._map_safetensors(*header, name)
        if not is_npy:
            raise ValueError(
                f"{self.label} is not an .npy file or a safetensors file"
                " (write one with numpy.save, not savez or torch.save)"
            )
        if name is not None:
            raise ValueError(f"{self.label} is an .npy file, which has no named tensors")
        try:
            array: np.memmap[Any, Any] = np.load(self.label, mmap_mode="r")
        except Exception as error:  # NumPy lets its parser's own errors through
            raise ValueError(f"{self.label} is truncated or altered: {error}") from None
        if array.offset + array.nbytes != os.path.getsize(self.label):
            raise ValueError(f"{self.label} is truncated or altered: its size is not its shape's")
        if array.dtype.kind != "f":
            raise ValueError(f"{self.label} holds {array.dtype}, and not floats")
        return array

    def _map_safetensors(
        self, start: int, header: dict[str, Any], name: str | None
    ) -> NDArray[Any]:
        if name is None and len(header) == 1:
            (name,) = header
        if name is None or name not in header:
            wish = "needs tensor=" if name is None else f"has no tensor {name!r}"
            raise ValueError(f"{self.label} {wish} (it has {_list_names(header)})")
        data = np.memmap(self.label, np.uint8, "r")[start:]
        if not _is_sound(header, data.size):
            raise ValueError(f"{self.label} is truncated or altered: its size is not its tensors'")
        kind, shape, (begin, end) = (
            header[name][key] for key in ("dtype", "shape", "data_offsets")
        )
        self.label = f"tensor {name!r} of {self.label}"
        if kind not in _SAFETENSORS:
            raise ValueError(f"{self.label} holds {kind!r}, and not F16, BF16, F32 or F64")
        if math.prod(shape) * np.dtype(_SAFETENSORS[kind]).itemsize != end - begin:
            raise ValueError(f"{self.label} is altered: its size is not its shape's")
        self._bfloat16 = kind == "BF16"
        return data[begin:end].view(_SAFETENSORS[kind]).reshape(shape)

    def read(self, rows: range) -> Floats:
        piece = self._array[rows.start : rows.stop]
        if self._bfloat16:
            return np.ascontiguousarray(piece.astype(np.uint32) << 16).view(np.float32)
        with np.errstate(over="ignore"):
            floats = np.array(piece, np.float32, order="C")
        if self.is_wide and (lost := np.isinf(floats) & np.isfinite(piece)).any():
            row = rows.start + lost.any(1).argmax()
            raise ValueError(f"row {row} of {self.label} has a value that float32 cannot hold")
        return floats


def _array_of(source: Any) -> NDArray[Any]:
    if hasattr(source, "detach"):  # a PyTorch parameter, in any type and on any device
        source = source.detach().cpu()
        source = source.float() if str(source.dtype) == "torch.bfloat16" else source
    array = np.asarray(source)
    if array.dtype.kind not in "fiu":
        raise TypeError(f"the matrix holds {array.dtype}, and not numbers")
    return array


def _no_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        raise ValueError("a name repeats")
    return members


def _read_header(file: IO[bytes], label: str) -> tuple[int, dict[str, Any]] | None:
    """Where a safetensors file's data starts, and its tensors. None for any other file."""
    file.seek(0)
    start = file.read(9)
    length = int.from_bytes(start[:8], "little")
    if start[8:] != b"{" or length > _MAX_HEADER or start.startswith(b"\x93NUMPY"):
        return None
    file.seek(8)
    try:
        header = json.loads(file.read(length), object_pairs_hook=_no_repeats)
    except (ValueError, RecursionError):
        raise ValueError(f"the header of {label} is truncated or altered") from None
    header.pop("__metadata__", None)
    return 8 + length, header


def _are_sizes(values: object) -> bool:
    return isinstance(values, list) and all(isinstance(n, int) and n >= 0 for n in values)


def _is_entry(entry: object) -> bool:
    if not isinstance(entry, dict) or not isinstance(entry.get("dtype"), str):
        return False
    span: Any = entry.get("data_offsets")
    return _are_sizes(entry.get("shape")) and _are_sizes(span) and len(span) == 2


def _is_sound(header: dict[str, Any], data_bytes: int) -> bool:
    """Each entry is well formed, and together they fill the data with no gap or overlap."""
    if not all(map(_is_entry, header.values())):
        return False
    spans = [entry["data_offsets"] for entry in header.values()]
    edges = [0, *(edge for span in sorted(spans) for edge in span), data_bytes]
    return edges[::2] == edges[1::2]


def _list_names(header: dict[str, Any]) -> str:
    names = [repr(name) for name in header]
    more = f" and {len(names) - 8} more" if len(names) > 8 else ""
    return ", ".join(names[:8]) + more or "none"


def _refuse_to_lose(path: str, name: str | None) -> None:
    if name is None or not os.path.isfile(path):
        return
    others: dict[str, Any] = {}
    with suppress(ValueError, PermissionError), open(path, "rb") as old:
        _, others = _read_header(old, path) or (0, {})
    others.pop(name, None)
    if others:
        cause = f"the file has other tensors, which would be lost: {_list_names(others)}"
        raise OSError(errno.EEXIST, cause, path)


@contextmanager
def _open_output(handle: Handle, path: str, mode: int) -> Iterator[IO[bytes]]:
    """A file for the map's data, which is committed unless the block raises."""
    output, arguments = ctypes.c_void_p(), (text(path), unsigned("mode", mode, 9))
    try:
        fd = check(lib.rowmap_output_open(handle, *arguments, ctypes.byref(output)), path)
        with open(fd, "wb", closefd=False) as file:
            yield file
    except BaseException:
        lib.rowmap_output_discard(output)
        raise
    check(lib.rowmap_output_commit(output), path)


def _write_header(file: IO[bytes], name: str | None, dtype: str, shape: tuple[int, int]) -> None:
    descr = _SAFETENSORS[_NAMES[dtype]]
    if name is None:
        npy: Any = np.lib.format
        npy.write_array_header_1_0(file, {"descr": descr, "fortran_order": False, "shape": shape})
        return
    span = [0, math.prod(shape) * np.dtype(descr).itemsize]
    entry = {"dtype": _NAMES[dtype], "shape": shape, "data_offsets": span}
    header = json.dumps({name: entry}, separators=(",", ":"), ensure_ascii=False).encode()
    header += b" " * (-len(header) % 8)
    file.write(len(header).to_bytes(8, "little") + header)


def write(
    handle: Handle,
    file: Path,
    name: str | None,
    dtype: str,
    shape: tuple[int, int],
    floats: Iterable[Floats],
    mode: int,
) -> None:
    """Write safetensors if there is a `name` or the file's name says so, and else .npy."""
    path = os.fspath(file)
    if name is not None and (path.lower().endswith(".npy") or name == "__metadata__"):
        raise ValueError("tensor= needs a safetensors file, and a name other than __metadata__")
    if name is None and path.lower().endswith(".safetensors"):
        name = "weight"
    if dtype not in _NAMES or (name is None and dtype == "bfloat16"):
        raise ValueError("a file holds float32 or float16, and a safetensors file bfloat16 too")
    _refuse_to_lose(path, name)
    with _open_output(handle, path, mode) as out:
        _write_header(out, name, dtype, shape)
        row = 0
        for piece in floats:
            out.write(encode(dtype, piece, row).data)
            row += len(piece)
