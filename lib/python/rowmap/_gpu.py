# SPDX-License-Identifier: MIT
"""Mirror: a map on a GPU."""

import ctypes
import errno
import math
import operator
import re
from ctypes import byref
from typing import Any, Literal, NoReturn, Self

from numpy import uint32
from numpy.typing import ArrayLike

from . import _arrays, _launch, _structs, _types
from ._arrays import Shape
from ._base import Base, Fields
from ._c import Handle, check, choice, error, lib, unsigned
from ._device import DEFAULT_STREAM, DeviceArray, Memory, Stream
from ._launch import Array, Launch, choose_stream
from ._vectors import Mode

Placement = Literal["auto", "device", "host", "none"]

_KEY_TYPES = {
    "int64": _structs.GPU_KEYS_64,
    "uint64": _structs.GPU_KEYS_64,
    "int32": _structs.GPU_KEYS_INT32,
    "uint32": _structs.GPU_KEYS_UINT32,
}
_KEYS_SIZE, _BAGS_SIZE = ctypes.sizeof(_structs.GpuKeys), ctypes.sizeof(_structs.GpuBags)


def gpu_count() -> int:
    """How many GPUs there are, or 0 if there is no driver. Call it only after any fork."""
    count = lib.rowmap_gpu_count()
    return 0 if -count in (errno.ELIBACC, errno.ENXIO) else check(count, "cuda")


def _ordinal(device: object) -> int:
    if hasattr(device, "__index__") and not isinstance(device, bool):
        return unsigned("device", operator.index(device), 31)
    named = re.fullmatch(r"cuda(?::(\d+))?", "cuda" if device is None else str(device))
    if not named:
        raise ValueError(f'device is {device!r}, not a GPU such as 0 or "cuda:0"')
    if named[1]:
        return _ordinal(int(named[1]))
    torch = _launch.torch_in_use()
    return int(torch.cuda.current_device()) if torch else 0


class _Open:
    """The library's mirror. Each call holds this, so a close() meanwhile frees nothing under it."""

    _close = lib.rowmap_gpu_close  # the module's names may go first when Python exits

    def __init__(self, handle: Handle, name: str, device: int) -> None:
        self._as_parameter_ = ctypes.c_void_p()
        self.map = Base(handle, name)  # a view of its own, which closing the map leaves open
        self.memory = Memory(device)
        self.field_lists: dict[tuple[int, ...], DeviceArray] = {}  # kept, for graphs

    def __del__(self) -> None:
        self._close(self)
        self.memory.close()


class Mirror:
    """A copy of a map on one GPU, which follows the map at each `sync`. `Map.gpu` makes one.

    The calls are the map's, for arrays on the device: tensors, or anything with `__dlpack__`. They
    queue their work and return. A tensor gives a tensor, on PyTorch's current stream. Any other
    array gives a DeviceArray, on `stream`. With `out`, the result goes there instead.

    Keys are integers. With `ids=True` they are what `Map.ids` gave, which a map of strings needs.
    """

    def __init__(self, map: Base, device: object, vectors: Placement, capacity: int) -> None:
        self.name, self.device = map.name, _ordinal(device)
        place = choice("vectors", vectors, _structs.GPU_VECTORS)
        options = _structs.GpuOptions(capacity=capacity, device=self.device, vectors=place)
        gpu = _Open(map._handle, map.name, self.device)
        self._check(lib.rowmap_gpu_open(gpu.map._handle, byref(options), byref(gpu._as_parameter_)))
        self._open: _Open | None = gpu

    @property
    def _gpu(self) -> _Open:
        gpu = self._open
        if gpu is None:
            raise ValueError(f"the mirror of map {self.name!r} is closed")
        return gpu

    def _check(self, result: int, rows: object = None) -> int:
        if result >= 0:
            return result
        if result == -errno.EINVAL:
            raise ValueError(error(result, self.name).strerror)
        raise error(result, self.name, rows)

    def _keys(
        self, gpu: _Open, launch: Launch, keys: Array, fields: Fields, ids: bool, flags: int = 0
    ) -> tuple[_structs.GpuKeys, Shape]:
        start, shape, dtype, _ = launch.view(_launch.KEYS, keys)
        count = math.prod(shape)
        batch = _structs.GpuKeys(_KEYS_SIZE, start, count, None, 0, 0, _KEY_TYPES[dtype], flags)
        if ids:
            if fields is not None:
                raise ValueError("ids=True excludes fields, since an id has its field in it")
            batch.flags |= _structs.GPU_IDS
        elif gpu.map._fixed["keys"] == "string":
            raise TypeError("this map's keys are strings (pass what Map.ids gives, with ids=True)")
        elif numbers := gpu.map._columns(keys, shape, fields):
            batch.columns = len(numbers)
            if numbers == list(range(numbers[0], numbers[0] + len(numbers))):
                batch.first_field = numbers[0]
            else:
                batch.fields = self._field_list(gpu, tuple(numbers), launch.stream).address
        return batch, shape

    def _field_list(self, gpu: _Open, numbers: tuple[int, ...], stream: int) -> DeviceArray:
        if numbers in gpu.field_lists:
            return gpu.field_lists[numbers]
        if lib.rowmap_gpu_capturing(self.device, stream) == 1:
            raise RuntimeError("call once with these fields before a graph captures the call")
        uploaded = gpu.memory.upload(_arrays.contiguous(numbers, uint32), stream)
        return gpu.field_lists.setdefault(numbers, uploaded)

    def _rows(
        self,
        call: Any,
        flags: int,
        keys: Array,
        fields: Fields,
        ids: bool,
        out: Array,
        stream: Stream,
    ) -> Array:
        gpu = self._gpu
        launch = Launch(gpu.memory, keys, stream)
        batch, shape = self._keys(gpu, launch, keys, fields, ids, flags)
        out, start = launch.result(_launch.ROWS_OUT, shape, out)
        try:
            self._check(call(gpu, byref(batch), start, launch.stream), out)
        finally:
            launch.finish(out)
        return out

    def lookup(
        self,
        keys: Array,
        fields: Fields = None,
        *,
        ids: bool = False,
        out: Array = None,
        stream: Stream = None,
    ) -> Array:
        """Each key's row at the last sync, as int32. An absent key gets what `Map.lookup` gives."""
        return self._rows(lib.rowmap_gpu_lookup, 0, keys, fields, ids, out, stream)

    def find(
        self,
        keys: Array,
        fields: Fields = None,
        *,
        ids: bool = False,
        out: Array = None,
        stream: Stream = None,
    ) -> Array:
        """As `lookup`, but an absent key always gets -1."""
        return self._rows(lib.rowmap_gpu_lookup, _structs.GPU_FIND, keys, fields, ids, out, stream)

    def assign(
        self,
        keys: Array,
        fields: Fields = None,
        *,
        ids: bool = False,
        out: Array = None,
        stream: Stream = None,
    ) -> Array:
        """As `Map.assign`. This syncs and waits for the stream, so a graph cannot capture it.

        Only the keys that the mirror lacks go to the host, unless the map counts uses. With
        `ids=True` the map cannot keep a new key that is too long to be its own id.
        """
        return self._rows(lib.rowmap_gpu_assign, 0, keys, fields, ids, out, stream)

    @staticmethod
    def _bags(
        launch: Launch, shape: Shape, offsets: Array, mode: Mode, weights: Array
    ) -> tuple[_structs.GpuBags, Shape]:
        bags = _structs.GpuBags(_BAGS_SIZE, mode=choice("mode", mode, _structs.POOLINGS))
        if weights is not None:
            if mode != "sum":
                raise ValueError('weights need mode="sum"')
            bags.weights, given, _, _ = launch.view(_launch.WEIGHTS, weights)
            if given != shape:
                raise ValueError(f"the weights have the shape {given}, not {shape}")
        if offsets is None:
            bags.bags, bags.width = math.prod(shape[:-1]), shape[-1] if shape else 1
            return bags, shape[:-1]
        start, given, dtype, _ = launch.view(_launch.OFFSETS, offsets)
        if len(given) != 1 or not given[0]:
            raise ValueError("the offsets must be one more than the bags")
        bags.bags = given[0] - 1
        setattr(bags, "offsets" if dtype == "int64" else "offsets32", start)
        return bags, (bags.bags,)

    @staticmethod
    def _matrix(launch: Launch, matrix: Array) -> _structs.Matrix:
        start, shape, _, strides = launch.view(_launch.MATRIX, matrix)
        if len(shape) != 2:
            raise TypeError("the matrix must be float32, with two axes")
        rows, dim = shape
        if strides and ((strides[1] != 1 and dim != 1) or strides[0] < dim):
            raise ValueError("each row of the matrix must be contiguous")
        return _structs.Matrix(start, rows, dim, strides[0] if strides else dim)

    def _vectors(
        self,
        keys: Array,
        pooling: tuple[Array, Mode, Array] | None,
        matrix: Array,
        fields: Fields,
        ids: bool,
        out: Array,
        stream: Stream,
    ) -> Array:
        gpu, bags, table = self._gpu, None, None
        launch = Launch(gpu.memory, keys, stream)
        batch, shape = self._keys(gpu, launch, keys, fields, ids)
        if pooling:
            bags, shape = self._bags(launch, shape, *pooling)
        if matrix is not None:
            table = self._matrix(launch, matrix)
        dim = table.dim if table else gpu.map._fixed["dim"]
        out, start = launch.result(_launch.FLOATS_OUT, (*shape, dim), out)
        arguments = byref(batch), bags and byref(bags), table and byref(table)
        try:
            self._check(lib.rowmap_gpu_pool(gpu, *arguments, start, launch.stream))
        finally:
            launch.finish(out)
        return out

    def gather(
        self,
        keys: Array,
        matrix: Array = None,
        fields: Fields = None,
        *,
        ids: bool = False,
        out: Array = None,
        stream: Stream = None,
    ) -> Array:
        """Each key's vector as float32, from the map's or `matrix`, or zeros if it has no row."""
        return self._vectors(keys, None, matrix, fields, ids, out, stream)

    def pool(
        self,
        keys: Array,
        offsets: Array = None,
        mode: Mode = "sum",
        *,
        weights: Array = None,
        matrix: Array = None,
        fields: Fields = None,
        ids: bool = False,
        out: Array = None,
        stream: Stream = None,
    ) -> Array:
        """As `Map.pool`. Wrong offsets show only on the device: as NaNs, and in the next `wait`."""
        return self._vectors(keys, (offsets, mode, weights), matrix, fields, ids, out, stream)

    def sync(self, *, all_vectors: bool = False, stream: Stream = None) -> int:
        """Send the device what has changed in the map, and return how many changes that was.

        Earlier calls see the old state, and later ones the new. So do graphs on the same stream.
        `all_vectors` sends or compares unmodified vectors too: slower, with the same result.
        """
        flags = _structs.GPU_ALL_VECTORS if all_vectors else 0
        return self._check(
            lib.rowmap_gpu_sync(self._gpu, flags, choose_stream(stream, self.device))
        )

    def wait(self, stream: Stream = None) -> None:
        """Wait for the stream. Then raise, once, any fault that a kernel found in its arrays."""
        gpu = self._gpu
        self._check(lib.rowmap_gpu_wait(gpu, choose_stream(stream, self.device)))
        gpu.memory.let_go()

    def upload(self, array: ArrayLike, stream: Stream = None) -> DeviceArray:
        """Copy numbers to the device, and wait for that. For programs with no other way there."""
        number = DEFAULT_STREAM if stream is None else choose_stream(stream, self.device)
        return self._gpu.memory.upload(array, number)

    def stat(self) -> _types.MirrorStats:
        """Describe the mirror as of its last sync. Does not wait for the device."""
        stats = _structs.GpuStats()
        self._check(lib.rowmap_gpu_stat(self._gpu, byref(stats)))
        described: _types.MirrorStats = _types.describe(stats)
        return described

    def close(self) -> None:
        """Wait for the mirror's work, and free its memory. No graph that uses it may run again."""
        self._open = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __len__(self) -> int:
        return self.stat()["size"]

    def __bool__(self) -> bool:
        return True

    def __reduce__(self) -> NoReturn:
        raise TypeError("a mirror cannot be pickled or copied (pickle the map, and call gpu again)")

    def __repr__(self) -> str:
        return (
            f"<rowmap.Mirror {self.name!r} on cuda:{self.device}{'' if self._open else ', closed'}>"
        )
