# SPDX-License-Identifier: MIT
"""Lookup: from ids to rows, for PyTorch's own embeddings. It works from PyTorch 1.13 on."""

import operator
import warnings
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._base import Fields
from .._c import MapFull
from .._map import Map
from . import _checkpoint, _kernels, _unknown
from ._module import HAS_OPERATORS, MapModule, State, plain_fields, setting
from ._settings import Settings

if HAS_OPERATORS:
    from ._operators import ops


def _settings(unknown: int | None, fields: Fields, ids: bool = False) -> Settings:
    row = None if unknown is None else operator.index(unknown)
    return Settings(plain_fields(fields), ids, needs_rows=True, unknown=row)


class Lookup(MapModule):
    """Turns a tensor of ids into one of rows, for torch.nn's Embedding or EmbeddingBag.

    With `assign`, absent ids get rows while the module is training. An id that is left with no row
    gets `unknown`, or raises KeyError if that is None, since -1 would index the last row. As a
    DataLoader's collate_fn it also takes a list of tensors, numbers or strings.
    """

    unknown, fields = setting("unknown"), setting("fields")

    def __init__(
        self,
        map: Map,
        *,
        assign: bool = False,
        unknown: int | None = None,
        fields: Fields = None,
        ids: bool = False,
        process_group: Any = None,
        mirror: bool = False,
    ) -> None:
        super().__init__(map, _settings(unknown, fields, ids), process_group)
        self.assign, self._table.settings.mirror = assign, mirror
        if assign and unknown is not None:
            _unknown.check_row(map, self.unknown)

    def forward(self, ids: Tensor) -> Tensor:
        assign = bool(self.assign and self.training)
        if not isinstance(ids, Tensor):
            if not (isinstance(ids, list | tuple) and len(ids) and isinstance(ids[0], Tensor)):
                return self._look_up_objects(ids, assign)
            ids = torch.stack(ids)
        if HAS_OPERATORS:
            return ops.rows(ids, None, self._name_in_graph(assign), "keys", assign, assign)
        if torch.jit.is_tracing():
            raise RuntimeError(
                "a trace would keep the example's rows for every input (use PyTorch 2.4 or later)"
            )
        return _kernels.rows(ids, None, self._name, "keys", assign, assign)

    def _look_up_objects(self, keys: Any, assign: bool) -> Tensor:
        map, fields = self.map, self.fields
        if self._table.settings.ids or (assign and self.process_group is not None):
            raise TypeError(f"with ids or process_group, pass a tensor, not {type(keys).__name__}")

        with _unknown.guarding(map, self.unknown if assign else None):
            try:
                rows = map.assign(keys, fields) if assign else map.lookup(keys, fields)
            except MapFull as full:
                rows = map.lookup(keys, fields)
                self._table.report_full(full, rows)
        rows = _unknown.fill(rows, self.unknown, lambda at: repr(np.array(keys, object).flat[at]))
        return torch.from_numpy(rows).long()

    def _load_map(self, state: State, missing: list[str]) -> None:
        if "vocabulary" in state:
            _checkpoint.load(self.map, state.pop("vocabulary"))
            return
        warnings.warn(
            f"the checkpoint has no vocabulary, so nothing shows that map {self.map.name!r} gives"
            " ids the rows that its weights were trained with",
            stacklevel=1,
        )

    def extra_repr(self) -> str:
        return f"{self.map.name!r}, assign={self.assign}, unknown={self.unknown}"
