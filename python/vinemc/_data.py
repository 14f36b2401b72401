"""Between Python's containers and the flat arrays of the native module."""

import json
import math
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Path: TypeAlias = str | os.PathLike[str]
Values: TypeAlias = dict[str, Array | str | None]


class Table(Protocol):
    """A data frame or a structured array."""

    def __getitem__(self, name: Any, /) -> Any: ...


Data: TypeAlias = Mapping[str, Any] | Table | Path | None


def given(data: Data, declared: Collection[str]) -> Values | Path:
    return data if isinstance(data, str | os.PathLike) else values({} if data is None else data, declared)


def values(table: Mapping[str, Any] | Table, declared: Collection[str]) -> Values:
    """Converts the declared variables. The other names serve to suggest spellings."""
    converted: Values = {}
    for name in _names(table):
        if name in converted and name in declared:
            raise ValueError(f"the data has two columns named {name}")
        converted[str(name)] = _cells(table[name]) if name in declared else None
    return converted


def _names(table: Any) -> Iterable[Any]:
    if hasattr(table, "keys"):
        return list(table.keys())
    for owner, attribute in [(table, "column_names"), (table, "columns"), (getattr(table, "dtype", None), "names")]:
        if (names := getattr(owner, attribute, None)) is not None:
            return list(names)
    raise TypeError(f"data must be a dict, a data frame or a file's path, not {type(table).__name__}")


def _cells(value: Any) -> Array | str:
    """An array of int64 or float64 in C order, or JSON for anything else."""
    try:
        array = value if np.ma.is_masked(value) else np.asarray(value)
    except ValueError:
        return _json(value)  # Ragged, which the JSON reader can explain.
    if np.ma.is_masked(array) or array.dtype.kind not in "biufmM":
        return _json(array)
    if array.dtype.kind in "mM":
        return _json(array.astype(str))
    return np.asarray(array, np.int64 if np.can_cast(array.dtype, np.int64) else np.float64, order="C")


def _json(value: Any) -> str:
    return json.dumps(value, default=lambda item: item.tolist() if hasattr(item, "tolist") else str(item))


def split(rows: Array, shapes: Mapping[str, Sequence[int]]) -> dict[str, Array]:
    """Cuts the last axis, where each variable's first index is fastest, into variables of these shapes."""
    arrays, start, leading = {}, 0, rows.ndim - 1
    for name, shape in shapes.items():
        end = start + math.prod(shape)
        backward = rows[..., start:end].reshape(*rows.shape[:-1], *reversed(shape), 1)[..., 0]
        arrays[name] = backward.transpose([*range(leading), *reversed(range(leading, backward.ndim))]).copy()
        start = end
    return arrays


def names(variables: str | Iterable[str] | None) -> list[str] | None:
    """One name, several, or None for all."""
    if variables is None:
        return None
    return [variables] if isinstance(variables, str) else list(variables)
