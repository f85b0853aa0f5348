# SPDX-License-Identifier: MIT
"""From a trained model's vocabularies to a snapshot."""

import errno
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from . import _frames
from ._arrays import Keys
from ._map import Kind, create, temporary
from ._snapshots import File
from ._tensors import Source, Tensor


def _as_column(words: Any) -> Any:
    """An encoder's array may have a NaN, or be integers beside another field's strings."""
    return _frames.Column(words) if isinstance(words, np.ndarray) else words


def _has_text(words: Any) -> bool:
    if isinstance(words, list | tuple):
        return bool(words) and isinstance(words[0], str | bytes)
    with temporary() as integers:
        try:
            integers.find(_as_column(words))
        except TypeError:
            return bool(len(words))
    return False


def _by_field(vectors: Any, labels: list[Any]) -> list[Any] | None:
    """A matrix for each field, in their order, or None if this is one matrix."""
    if isinstance(vectors, Mapping):
        if odd := [
            label for label in (*labels, *vectors) if (label in vectors) != (label in labels)
        ]:
            raise ValueError(f"{odd[0]!r} is in only one of the vocabularies and the vectors")
        return [vectors[label] for label in labels]
    if not isinstance(vectors, list | tuple) or not all(
        isinstance(item, str | os.PathLike) or np.ndim(item) == 2 for item in vectors
    ):
        return None
    if len(vectors) != len(labels):
        raise ValueError(f"there are {len(labels)} vocabularies, but {len(vectors)} matrices")
    return list(vectors)


def _place(
    vectors: Any, tensor: str | None, labels: list[Any], ranges: list[range], unknown_rows: int
) -> list[tuple[int, Tensor]]:
    """Each matrix with its first row. One of any other height has slipped against the keys."""
    if (sources := _by_field(vectors, labels)) is None:
        whole, height = Tensor(vectors, tensor), ranges[-1].stop + unknown_rows
        if whole.rows != height:
            raise ValueError(
                f"{whole.label} has {whole.rows} vectors, but the vocabularies have {height} rows,"
                " with the reserved and the unknown ones"
            )
        return [(0, whole)]
    matrices = [Tensor(source, tensor) for source in sources]
    for label, rows, matrix in zip(labels, ranges, matrices, strict=True):
        if matrix.rows not in (len(rows), len(rows) + unknown_rows):
            raise ValueError(
                f"vocabulary {label!r} has {len(rows)} keys, but {matrix.rows} vectors"
            )
        if matrix.dim != matrices[0].dim:
            raise ValueError(
                f"the vectors of {label!r} have dim {matrix.dim}, but those of {labels[0]!r} have"
                f" {matrices[0].dim} (all of a map's have one length)"
            )
    return [(rows.start, matrix) for rows, matrix in zip(ranges, matrices, strict=True)]


def build_snapshot(
    file: File,
    vocabularies: Mapping[str, Keys] | Sequence[Keys],
    *,
    reserved_rows: int = 0,
    unknown_rows: int = 0,
    keys: Kind | None = None,
    meta: Mapping[str, str] | None = None,
    vectors: Mapping[str, Source] | Sequence[Source] | Source | None = None,
    tensor: str | None = None,
    dtype: object = None,
    mode: int = 0,
) -> list[range]:
    """Write a snapshot with a field for each vocabulary, such as an encoder's `classes_`.

    After the reserved rows come the first field's keys in their order, then its `unknown_rows` for
    absent keys, then the next field's. Returns the rows of each field's keys.

    A vocabulary may be any column. The row of a null in it stays unused.

    `vectors` is one matrix for all those rows, or one for each field, with or without its unknown
    rows. A matrix is what `import_vectors` takes, as is `tensor`. They are stored as `dtype`.

    `mode` is the file's permissions. By default only its owner can read it, also when it replaces
    a file that others could read.
    """
    if (names := _frames.column_names(vocabularies)) is not None:
        table: Any = vocabularies
        vocabularies = {name: table[name] for name in names}
    named = isinstance(vocabularies, Mapping)
    lists: list[Any] = list(
        vocabularies.values() if isinstance(vocabularies, Mapping) else vocabularies
    )
    labels: list[Any] = list(vocabularies) if named else list(range(len(lists)))
    if not lists or any(isinstance(words, str | bytes | Mapping | set) for words in lists):
        raise TypeError(
            "give a list or an array of keys, in the order of their rows, for each field"
        )
    if keys is None:
        keys = "string" if any(map(_has_text, lists)) else "int"

    ranges, start = [], reserved_rows
    for words in lists:
        ranges.append(range(start, start + len(words)))
        start = ranges[-1].stop + unknown_rows
    if vectors is None and (tensor is not None or dtype is not None):
        raise ValueError("tensor and dtype need vectors")
    placed = [] if vectors is None else _place(vectors, tensor, labels, ranges, unknown_rows)
    with create(
        "vocabularies",
        sum(map(len, lists)),
        keys=keys,
        fields=labels if named else len(lists),
        reserved_rows=reserved_rows,
        meta=meta,
        max_rows=max(start, 1) if placed else 0,
        dim=placed[0][1].dim if placed else 0,
        dtype=dtype,
        unnamed=True,
    ) as stage:
        for field, (label, words, rows) in enumerate(zip(labels, lists, ranges, strict=True)):
            try:
                stage.put(_as_column(words), np.arange(rows.start, rows.stop), field)
            except TypeError as error:
                raise TypeError(f"in vocabulary {label!r}, {error}") from None
            except OSError as error:
                if error.errno != errno.EALREADY:
                    raise
                raise ValueError(f"vocabulary {label!r} repeats {error.filename}") from None
            stage.set_unknown(range(rows.stop, rows.stop + unknown_rows), field)
        for first, matrix in placed:
            stage._import(matrix, first)
        stage.save(file, mode=mode)
    return ranges
