# SPDX-License-Identifier: MIT
"""Shared vectors, pooling and updates."""

import ctypes
import errno
import math
from ctypes import byref
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _arrays, _native, _structs, _tensors
from ._arrays import Floats, Ids, Keys, Shape, address
from ._base import Base, Fields
from ._c import Handle, Path, choice, error, lib
from ._frames import Missing, Opened
from ._views import VectorMemory, find_memory

Mode = Literal["sum", "mean"]
Optimizer = Literal["adagrad", "adam", "none"]


def _dtype_name(dtype: object) -> str:
    """Of a string, or of NumPy's or PyTorch's type."""
    name = np.dtype(dtype).name if isinstance(dtype, type) else str(dtype).removeprefix("torch.")
    return _structs.DTYPES[choice("dtype", name, _structs.DTYPES)]


def vector_settings(
    dtype: object, optimizer: Optimizer | None, grow: bool
) -> tuple[int, dict[str, int]]:
    """The flags and the members that `create` and `load` give for these."""
    flags, members = grow * _structs.GROW, {}
    if dtype is not None:
        flags |= _structs.HAS_DTYPE
        members["dtype"] = _structs.DTYPES.index(_dtype_name(dtype))
    if optimizer is not None:
        flags |= _structs.HAS_OPTIMIZER
        members["optimizer"] = choice("optimizer", optimizer, _structs.OPTIMIZERS)
    if members.get("dtype") and optimizer not in (None, "none"):
        raise ValueError(f"{optimizer} needs float32: the other types are for serving")
    return flags, members


def _apart(name: str, values: ArrayLike, shape: Shape) -> Floats:
    """A view of a map's vectors, through any handle, could change while it is read."""
    data = _arrays.floats(name, values, shape)
    return data.copy() if find_memory(data) else data


def _step(optimizer: Optimizer, fast: bool, **rates: float) -> _structs.Step:
    number = _structs.OPTIMIZERS.index(optimizer)
    return _structs.Step(optimizer=number, flags=fast * _structs.STEP_FAST, **rates)


def _borrow(matrix: ArrayLike) -> Floats:
    """A matrix may be huge, so it is never converted."""
    array = np.asarray(matrix)
    if array.dtype != np.float32 or array.ndim != 2:
        raise TypeError("the matrix must be float32, with two axes")
    rows, dim = array.strides
    if not array.flags.c_contiguous and (dim != 4 or rows < 4 * array.shape[1] or rows % 4):
        raise ValueError("each row of the matrix must be contiguous")
    return array


class VectorCalls(Base):
    def _raw(self, handle: Handle | None = None) -> _structs.Raw:
        raw = _structs.Raw()
        self._check(lib.rowmap_raw_vectors(handle or self._handle, byref(raw)))
        return raw

    def _get_dim(self) -> int:
        """The library raises the error for a map without vectors."""
        return self._fixed["dim"] or int(self._raw().dim)

    @property
    def dtype(self) -> str:
        """How the vectors are held: "float32", "float16", "bfloat16" or "int8"."""
        return self._fixed["dtype"]

    @property
    def adam_steps(self) -> int:
        """How many steps Adam has taken, in all processes."""
        return int(self._raw().steps)

    @property
    def vectors(self) -> NDArray[Any]:
        """The vectors, with no copy: all max_rows or, if they grow, those given out so far.

        The array stays valid as the map grows. Its memory is read-only: an assignment to float32
        vectors goes through `set_vectors`. A negative row raises IndexError; see `gather`.
        """
        item = {"float32": np.float32, "float16": np.float16}.get(self.dtype)
        if item is None:
            raise TypeError(
                f"NumPy cannot show {self.dtype} vectors (use get_vectors, gather or raw_vectors)"
            )
        return self._create_view(item)

    @property
    def raw_vectors(self) -> NDArray[np.uint8]:
        """The same rows as bytes, for any type. An int8 row ends with its scale and offset."""
        return self._create_view(np.uint8)

    def _create_view(self, dtype: type) -> NDArray[Any]:
        handle = self._handle
        memory = VectorMemory(handle, self.name, self._fixed["uuid"], self._raw(handle))
        return memory.create_view(dtype)

    def get_vectors(self, rows: ArrayLike, *, raw: bool = False) -> NDArray[Any]:
        """Copy these rows' vectors, as float32 or as `raw` bytes. None is half replaced."""
        given, dim = _arrays.integers("rows", rows, np.int32), self._get_dim()
        row_bytes = lib.rowmap_vector_bytes(_structs.DTYPES.index(self.dtype), dim)
        width, item = (row_bytes, "u1") if raw else (dim, "f4")
        out = np.empty((*given.shape, width), item)
        call = lib.rowmap_get_raw_vectors if raw else lib.rowmap_get_vectors
        self._check(call(self._handle, address(given), given.size, address(out)))
        return out

    def set_vectors(self, rows: ArrayLike, vectors: ArrayLike | None = None) -> None:
        """Write vectors, except to the free rows of erased keys. Without any, check the rows."""
        given = _arrays.integers("rows", rows, np.int32)
        shape = (*given.shape, self._get_dim())
        data = None if vectors is None else _apart("vectors", vectors, shape)
        self._check_values(
            lib.rowmap_set_vectors(self._handle, address(given), given.size, address(data))
        )

    def reset_optimizer(self, rows: ArrayLike) -> None:
        """Give these rows the optimizer's state of a new row, and leave their vectors."""
        given = _arrays.integers("rows", rows, np.int32)
        self._check(lib.rowmap_reset_optimizer(self._handle, address(given), given.size))

    def import_vectors(
        self, matrix: _tensors.Source, *, tensor: str | None = None, offset: int | None = None
    ) -> None:
        """Write a vector for every row that has been given out, or for some from `offset` on.

        `matrix` is an array, an .npy file, or a safetensors file, of which `tensor` chooses one.
        """
        if (memory := find_memory(matrix)) and memory.uuid == self._fixed["uuid"]:
            matrix = np.array(matrix)
        self._import(_tensors.Tensor(matrix, tensor), offset)

    def _import(self, source: _tensors.Tensor, offset: int | None) -> None:
        stats, first = self.stat(), offset or 0
        has = f"{source.label} has {source.rows} vectors of {source.dim}, but map {self.name!r} has"
        if source.dim != self._get_dim():
            raise ValueError(f"{has} dim {stats['dim']}")
        if not 0 <= first <= stats["max_rows"] - source.rows:
            raise ValueError(f"{has} max_rows {stats['max_rows']}, and the offset is {first}")
        if offset is None and source.rows < stats["next_row"]:
            raise ValueError(
                f"{has} {stats['next_row']} rows"
                " (is a header among the keys? To fill only some rows, give the first as offset=)"
            )
        errors: list[BaseException] = []

        def read_vectors(_: object, index: int, count: int, target: int) -> int:
            try:
                floats = np.ascontiguousarray(source.read(range(index, index + count)))
                ctypes.memmove(target, floats.ctypes.data, floats.nbytes)
            except BaseException as exception:
                errors.append(exception)
                return 0
            return count

        callback = _structs.READ_VECTORS(read_vectors)
        result = lib.rowmap_import_vectors(self._handle, first, source.rows, callback, None)
        if errors:
            raise errors[0]
        self._check_values(result)

    def export_vectors(
        self, file: Path, *, tensor: str | None = None, dtype: object = "float32", mode: int = 0
    ) -> None:
        """Write the rows given out as .npy, or as safetensors if `tensor` or the name says so.

        `mode` is the file's permissions. By default it is no more widely readable than the map.
        """
        shape = (self.stat()["next_row"], self._get_dim())
        floats = (self.get_vectors(np.arange(r.start, r.stop)) for r in _tensors.pieces(*shape))
        _tensors.write(self._handle, file, tensor, _dtype_name(dtype), shape, floats, mode)

    def _check_values(self, result: int) -> int:
        if -result in (errno.EBADR, errno.EINVAL):
            raise ValueError(error(result, self.name).strerror)
        return self._check(result)

    def _check_bags(self, result: int) -> int:
        if result == -errno.EINVAL:
            raise ValueError(
                "the offsets must rise from 0 to the number of keys, one more than there are bags"
            )
        return self._check(result)

    @staticmethod
    def _pooling(
        shape: Shape,
        offsets: ArrayLike | None,
        mode: Mode,
        weights: ArrayLike | None,
        matrix: ArrayLike | None = None,
    ) -> tuple[NDArray[np.int64] | None, str, Floats | None, Floats | None]:
        """Check and convert the arguments. The extension calls this for any in an unusual form."""
        name = _structs.POOLINGS[choice("mode", mode, _structs.POOLINGS)]
        ends = None if offsets is None else _arrays.integers("offsets", offsets, np.int64)
        if ends is not None and (ends.ndim != 1 or not ends.size):
            raise ValueError("the offsets must be one more than the bags")
        if weights is not None and mode != "sum":
            raise ValueError('weights need mode="sum"')
        scales = None if weights is None else _arrays.floats("weights", weights, shape)
        return ends, name, scales, None if matrix is None else _borrow(matrix)

    def pool(
        self,
        keys: Keys,
        offsets: ArrayLike | None = None,
        mode: Mode = "sum",
        *,
        weights: ArrayLike | None = None,
        matrix: ArrayLike | None = None,
        fields: Fields = None,
        missing: Missing = None,
        threads: int = 1,
    ) -> Floats:
        """One vector for each bag, from the map's vectors or those of `matrix`.

        Bag b is `keys[offsets[b]:offsets[b + 1]]`; without offsets, bags lie along the last axis.
        A column of lists has a bag for each list. Empty bags and keys with no row contribute zeros,
        and nulls are left out. Up to `threads` threads share a large batch, with the same result.
        """
        return _native.pool(self, keys, fields, missing, threads, offsets, mode, weights, matrix)

    def gather(
        self,
        keys: Keys,
        matrix: ArrayLike | None = None,
        fields: Fields = None,
        *,
        missing: Missing = None,
        threads: int = 1,
    ) -> Floats:
        """Each key's vector, or zeros if it has no row. `threads` is as for `pool`."""
        return _native.gather(self, keys, fields, missing, threads, matrix)

    def _update(
        self, ids: Ids | Opened, gradients: ArrayLike, step: _structs.Step, *pooling: Any
    ) -> int:
        each_key = np.ndim(gradients) == len(ids.shape) + 1
        offsets, mode, weights, _ = self._pooling(ids.shape, *pooling)
        if isinstance(ids, Opened):
            offsets = ids.bags(offsets)
        shape: Shape = ids.shape
        if offsets is not None:
            shape = (offsets.size - 1,)
        elif ids.shape and not each_key:
            shape = shape[:-1]
            offsets = np.arange(math.prod(shape) + 1) * ids.shape[-1]
        bags = _structs.Bags(
            ids=None if isinstance(ids, Opened) else address(ids),
            count=math.prod(ids.shape),
            offsets=address(offsets),
            bags=math.prod(shape),
            weights=address(weights),
            mode=_structs.POOLINGS.index(mode),
        )
        if isinstance(ids, Opened):
            _native.complete_bags(self, ids.capsule, bags)
        data = _apart("gradients", gradients, (*shape, self._get_dim()))
        return self._check_values(
            lib.rowmap_update(self._handle, byref(bags), address(data), byref(step))
        )

    def sgd(
        self,
        keys: Keys,
        gradients: ArrayLike,
        lr: float,
        *,
        offsets: ArrayLike | None = None,
        mode: Mode = "sum",
        weights: ArrayLike | None = None,
        fields: Fields = None,
        missing: Missing = None,
        fast: bool = False,
    ) -> int:
        """Step each key's vector, and return how many keys have one.

        There is a gradient for each key, or for each bag as `pool` has them. No racing step is
        lost. `fast` has no effect.
        """
        ids = self._ids_or_columns(keys, fields, missing)
        step = _step("none", fast, lr=lr)
        return self._update(ids, gradients, step, offsets, mode, weights)

    def adagrad(
        self,
        keys: Keys,
        gradients: ArrayLike,
        lr: float,
        eps: float = 1e-10,
        *,
        offsets: ArrayLike | None = None,
        mode: Mode = "sum",
        weights: ArrayLike | None = None,
        fields: Fields = None,
        missing: Missing = None,
        fast: bool = False,
    ) -> int:
        """As `sgd`, with row-wise Adagrad."""
        ids = self._ids_or_columns(keys, fields, missing)
        step = _step("adagrad", fast, lr=lr, eps=eps)
        return self._update(ids, gradients, step, offsets, mode, weights)

    def adam(
        self,
        keys: Keys,
        gradients: ArrayLike,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        *,
        offsets: ArrayLike | None = None,
        mode: Mode = "sum",
        weights: ArrayLike | None = None,
        fields: Fields = None,
        missing: Missing = None,
        fast: bool = False,
    ) -> int:
        """As `sgd`, with one step of torch.optim.SparseAdam, on a map with optimizer="adam"."""
        first, second = betas
        ids = self._ids_or_columns(keys, fields, missing)
        step = _step("adam", fast, lr=lr, eps=eps, beta1=first, beta2=second)
        return self._update(ids, gradients, step, offsets, mode, weights)
