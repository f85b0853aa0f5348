# SPDX-License-Identifier: MIT
"""Zero-copy NumPy views of a map's vectors.

The memory is mapped read-only. A store copies the rows that its index names, lets NumPy modify
the copy, and writes it with rowmap_set_vectors(), so that deltas, replicas and mirrors get it.
"""

import contextlib
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _structs, _tensors
from ._arrays import address, contiguous
from ._c import Handle, error, lib

Index = tuple[Any, ...]
Modifier = Callable[[Any, Index], object]


class StoreError(OSError, ValueError):
    """The map refused a store. ValueError is what NumPy raises for a read-only array."""


class VectorMemory:
    """The base object of every view. It keeps the handle, and so the mapping, alive."""

    def __init__(self, handle: Handle, name: str, uuid: str, raw: _structs.Raw) -> None:
        self.handle, self.name, self.uuid = handle, name, uuid
        self.address, self.row_bytes, self.dim = raw.data, raw.bytes, raw.dim
        self.dtype = _structs.DTYPES[raw.dtype]
        self.__array_interface__ = {
            "version": 3,
            "typestr": "|u1",
            "data": (raw.data, True),
            "shape": (raw.rows, raw.bytes),
        }

    def create_view(self, dtype: type) -> "VectorView":
        array: NDArray[Any] = np.asarray(self).view(dtype)
        return array.view(VectorView)

    def write_rows(self, rows: NDArray[Any], vectors: NDArray[Any]) -> None:
        rows, vectors = contiguous(rows, np.int32), contiguous(vectors, np.float32)
        result = lib.rowmap_set_vectors(self.handle, address(rows), rows.size, address(vectors))
        if result < 0:
            cause = error(result, self.name).strerror
            raise StoreError(-result, f"cannot store into the vectors: {cause}", self.name)


def find_memory(array: object) -> VectorMemory | None:
    """The map's memory that `array` is a view of, if any."""
    while isinstance(array, np.ndarray):
        array = array.base
    return array if isinstance(array, VectorMemory) else None


def _convert_component(component: Any) -> Any:
    """One component of an index as NumPy reads it: None, ..., a slice, an int or an array."""
    if component is None or component is Ellipsis or isinstance(component, slice):
        return component
    if not isinstance(component, np.ndarray | bool | np.bool_):
        with contextlib.suppress(TypeError):
            return operator.index(component)
    array = np.asarray(component)
    if array.dtype.kind == "b":
        return array
    if array.size and array.dtype.kind not in "iu":
        raise IndexError(f"expected an index of integers or booleans, found {array.dtype}")
    return array.astype(np.intp, copy=False)


def _convert_index(index: Any) -> Index:
    return tuple(map(_convert_component, index if isinstance(index, tuple) else (index,)))


def _is_mask(component: Any) -> bool:
    return isinstance(component, np.ndarray) and component.dtype.kind == "b"


def _count_axes(component: Any) -> int:
    if component is None or component is Ellipsis:
        return 0
    return int(component.ndim) if _is_mask(component) else 1


def _find_component(index: Index, axis: int | None, ndim: int) -> tuple[int, int] | None:
    """The position of the component that indexes `axis`, and the first axis that it indexes."""
    first_axis = 0
    for position, component in enumerate(index if axis is not None else ()):
        if component is Ellipsis:
            first_axis += ndim - sum(map(_count_axes, index))
        elif axis in range(first_axis, first_axis + _count_axes(component)):
            return position, first_axis
        else:
            first_axis += _count_axes(component)
    return None


def _check_not_negative(rows: Any) -> None:
    if isinstance(rows, slice) or _is_mask(rows):
        return
    lowest = rows if isinstance(rows, int) else rows.min(initial=0)
    if lowest < 0:
        raise IndexError(
            f"row {lowest} is negative: -1 means that a key is absent, not the last row"
            " (use gather(keys), which gives zeros for an absent key)"
        )


def _expand_mask(index: Index, position: int, shape: tuple[int, ...]) -> Index:
    """Replace the mask at `position`, which indexes the first axes of `shape`, by its indices."""
    mask = index[position]
    if mask.shape != shape[: mask.ndim]:
        raise IndexError(f"expected a mask of shape {shape[: mask.ndim]}, found {mask.shape}")
    return (*index[:position], *mask.nonzero(), *index[position + 1 :])


def _select_rows(index: Index, axis: int, shape: tuple[int, ...]) -> tuple[NDArray[Any], Index]:
    """The distinct indices that `index` selects on `axis`, and the index into just those."""
    found = _find_component(index, axis, len(shape))
    if found is None:
        return np.arange(shape[axis]), index
    position, first_axis = found
    component = index[position]
    if _is_mask(component):
        return _select_rows(_expand_mask(index, position, shape[first_axis:]), axis, shape)
    replacement: Any
    if isinstance(component, slice):
        selected, replacement = np.arange(*component.indices(shape[axis])), slice(None)
    else:
        _check_not_negative(component)
        selected, inverse = np.unique(component, return_inverse=True)
        replacement = inverse.reshape(np.shape(component))
        if selected.size and selected[-1] >= shape[axis]:
            raise IndexError(f"row {selected[-1]} is out of bounds for {shape[axis]} rows")
    return selected, (*index[:position], replacement, *index[position + 1 :])


def _unwrap(value: Any) -> Any:
    """Replace each VectorView by a plain array of the same memory."""
    if type(value) in (list, tuple):
        return type(value)(map(_unwrap, value))
    return np.asarray(value) if isinstance(value, VectorView) else value


def _wrap(value: Any) -> Any:
    """Replace each plain array of a map's memory by a VectorView. Copies stay plain."""
    if type(value) in (list, tuple):
        return type(value)(map(_wrap, value))
    return value.view(VectorView) if type(value) is np.ndarray and find_memory(value) else value


def _call_unwrapped(function: Any, args: Iterable[Any], kwargs: dict[str, Any]) -> Any:
    """Call a NumPy function on plain arrays. For a view in `out`, it writes to a copy."""
    out = kwargs.get("out")
    outputs = out if isinstance(out, tuple) else (out,)
    buffers = tuple(np.array(o) if isinstance(o, VectorView) else o for o in outputs)
    kwargs = {name: _unwrap(value) for name, value in kwargs.items()}
    if out is not None:
        kwargs["out"] = buffers if isinstance(out, tuple) else buffers[0]
    result = function(*map(_unwrap, args), **kwargs)
    for output, buffer in zip(outputs, buffers, strict=True):
        if output is buffer:
            continue
        output[...] = buffer
        if isinstance(result, tuple):
            result = tuple(output if item is buffer else item for item in result)
        elif result is buffer:
            result = output
    return _wrap(result)


def _copy_to(dst: Any, src: Any, *args: Any, **kwargs: Any) -> None:
    def copy(out: Any) -> None:
        np.copyto(out, _unwrap(src), *_unwrap(args), **kwargs)

    _call_unwrapped(copy, (), {"out": dst})


class VectorView(np.ndarray[Any, np.dtype[Any]]):
    """A map's vectors, or a part of them. Refuses negative rows, and stores by `set_vectors`."""

    # With dim 1, the strides cannot tell one row's values from a column of one row.
    _is_single_row = False

    def _find_row_axis(self) -> int | None:
        """The axis that steps from row to row, if there is one."""
        memory = find_memory(self)
        if memory is None or self._is_single_row:
            return None
        axes = [i for i, step in enumerate(self.strides) if step and not step % memory.row_bytes]
        return max(axes, key=lambda axis: self.shape[axis]) if axes else None

    def __getitem__(self, index: Any) -> Any:
        index = _convert_index(index)
        found = _find_component(index, self._find_row_axis(), self.ndim)
        rows = index[found[0]] if found else slice(None)
        _check_not_negative(rows)
        result = _wrap(np.asarray(self)[index])
        if isinstance(result, VectorView):
            result._is_single_row = self._is_single_row or isinstance(rows, int)
        return result

    def _locate(self, memory: VectorMemory, axis: int | None) -> tuple[int, int]:
        """The first element's row and byte offset. Only `axis` may cross from row to row."""
        row, offset = divmod(self.__array_interface__["data"][0] - memory.address, memory.row_bytes)
        spans = [(self.shape[i] - 1) * self.strides[i] for i in range(self.ndim) if i != axis]
        start = offset + sum(span for span in spans if span < 0)
        end = offset + sum(span for span in spans if span > 0) + self.itemsize
        if start < 0 or end > memory.row_bytes:
            raise ValueError(
                f"a view of shape {self.shape} that merges or splits the row axis is read-only"
                " (index Map.vectors by row, or use set_vectors)"
            )
        return row, offset

    def _modify(self, index: Index, modifier: Modifier) -> None:
        """Apply `modifier` to a copy of the rows that `index` names, and write them back."""
        memory = find_memory(self)
        if memory is None and not self.flags.writeable:
            raise ValueError("assignment destination is read-only")
        if memory is None or not self.size:
            modifier(np.array(self) if memory else np.asarray(self), index)
            return
        if memory.dtype != "float32":
            raise ValueError(f"a view of {memory.dtype} vectors is read-only (use set_vectors)")
        axis, shape, strides = self._find_row_axis(), list(self.shape), list(self.strides)
        first_row, offset = self._locate(memory, axis)
        rows = np.array([first_row])
        if axis is not None:
            selected, index = _select_rows(index, axis, self.shape)
            rows = first_row + selected * (strides[axis] // memory.row_bytes)
            shape[axis], strides[axis] = rows.size, memory.row_bytes
        # NumPy rejects an offset into an empty buffer, so copy at least one row.
        block = np.asarray(memory)[rows if rows.size else [first_row]]
        modifier(np.ndarray(shape, self.dtype, block.data, offset, strides), index)
        memory.write_rows(rows, block.view(np.float32))

    def _store_slice(self, memory: VectorMemory, value: Any) -> None:
        """Overwrite whole rows in chunks, so that no temporary has the size of the table."""
        source = np.asarray(value, np.float32)
        source = np.broadcast_to(source.copy() if find_memory(source) else source, self.shape)
        first_row, _ = self._locate(memory, 0)
        for chunk in _tensors.pieces(len(self), memory.dim):
            rows = np.arange(chunk.start, chunk.stop) + first_row
            memory.write_rows(rows, source[chunk.start : chunk.stop])

    def _has_whole_rows(self, memory: VectorMemory) -> bool:
        return (
            memory.dtype == "float32"
            and self.dtype == np.float32
            and self.shape[1:] == (memory.dim,)
            and self.strides == (memory.row_bytes, self.itemsize)
        )

    def __setitem__(self, index: Any, value: Any) -> None:
        memory, value = find_memory(self), _unwrap(value)
        is_slice = index is Ellipsis or isinstance(index, slice)
        if memory and is_slice and self[index]._has_whole_rows(memory) and np.ndim(value) <= 2:
            self[index]._store_slice(memory, value)
        else:
            self._modify(_convert_index(index), lambda copy, at: copy.__setitem__(at, value))

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        # ufunc.at ignores the writeable flag in some NumPy versions, and would fault.
        if method == "at" and isinstance(inputs[0], VectorView):
            view, index, operands = inputs[0], _convert_index(inputs[1]), _unwrap(inputs[2:])
            return view._modify(index, lambda copy, at: ufunc.at(copy, at, *operands))
        return _call_unwrapped(getattr(ufunc, method), inputs, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        def call(*args: Any, **kwargs: Any) -> Any:
            return np.ndarray.__array_function__(self, function, types, args, kwargs)

        if function is np.copyto:
            return _copy_to(*args, **kwargs)
        # These call the methods of their first argument, which check the rows.
        is_indexing = function in (np.take, np.take_along_axis, np.put_along_axis)
        if is_indexing and isinstance(args[0] if args else self, VectorView):
            return call(*args, **kwargs)
        return _call_unwrapped(call, args, kwargs)

    def take(self, indices: Any, axis: Any = None, out: Any = None, mode: Any = "raise") -> Any:
        row_axis = self._find_row_axis()
        is_flat = axis is None and self.ndim == 1
        if row_axis is not None and (is_flat or axis in (row_axis, row_axis - self.ndim)):
            _check_not_negative(np.asarray(indices).astype(np.intp))
        return _call_unwrapped(np.take, (self, indices, axis), {"out": out, "mode": mode})

    def item(self, *args: Any) -> Any:
        index = args[0] if len(args) == 1 and isinstance(args[0], tuple) else args
        if len(index) == self.ndim and (axis := self._find_row_axis()) is not None:
            _check_not_negative(operator.index(index[axis]))
        return np.asarray(self).item(*args)

    def fill(self, value: Any) -> None:
        self[...] = value

    def __reduce_ex__(self, protocol: Any) -> Any:
        return np.array(self).__reduce_ex__(protocol)


def _forward_method(name: str) -> None:
    def call(*args: Any, **kwargs: Any) -> Any:
        return _call_unwrapped(getattr(np.ndarray, name), args, kwargs)

    setattr(VectorView, name, call)


# ndarray's own versions return copies of the subclass, or index from the last row.
_FORWARDED_METHODS = (
    "__copy__ __deepcopy__ __reduce__ __repr__ __str__ argmax argmin argpartition argsort astype"
    " byteswap choose compress copy dot flatten ravel repeat reshape round"
)
for _name in _FORWARDED_METHODS.split():
    _forward_method(_name)
