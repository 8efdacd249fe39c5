"""The names, dtypes and shapes of a map's value buffers, of which the library knows only sizes."""

from __future__ import annotations

import math
import operator
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

from . import _core
from ._frameworks import Array, Shape, dtype_name

Values: TypeAlias = Any
"""One buffer as a dtype or as (dtype, shape); several in a list, or by name in a dict."""


class Buffer(NamedTuple):
    """One of a map's value buffers."""

    name: str | int
    dtype: str
    shape: Shape
    """Of one key's element."""

    @property
    def bytes(self) -> int:
        return _core.dtype_bytes(self.dtype) * math.prod(self.shape)


def _buffer(name: str | int, spec: Any) -> Buffer:
    if isinstance(spec, Buffer):
        return spec
    dtype, shape = spec if isinstance(spec, tuple) else getattr(spec, "subdtype", ()) or (spec, ())
    if isinstance(shape, str):
        raise TypeError(f"a buffer is (dtype, shape), not {spec}; give several in a list")
    lengths = tuple(map(operator.index, shape if hasattr(shape, "__len__") else [shape]))
    if min(lengths, default=1) < 1:
        raise ValueError(f"value buffer {name!r} has the shape {lengths}, which holds nothing")
    return Buffer(name, dtype_name(dtype), lengths)


def parse(values: Values) -> tuple[Buffer, ...]:
    if isinstance(values, Mapping):
        return tuple(_buffer(name, spec) for name, spec in values.items())
    if isinstance(values, tuple) and all(isinstance(spec, Buffer) for spec in values):
        values = list(values)
    specs = [] if values is None else values if isinstance(values, list) else [values]
    return tuple(_buffer(number, spec) for number, spec in enumerate(specs))


def number_of(buffers: tuple[Buffer, ...], name: str | int) -> int:
    for number, buffer in enumerate(buffers):
        if name in (number, buffer.name):
            return number
    raise KeyError(f"there is no value buffer {name!r}; the map has {[b.name for b in buffers]}")


_CONTAINERS = (list, tuple, dict)


class Inputs:
    """Reads the `values` of a batch."""

    def __init__(self, buffers: tuple[Buffer, ...]) -> None:
        self._buffers = buffers
        self._forms = tuple((f"values[{b.name!r}]", (b.dtype,), b.shape) for b in buffers)

    def _one_for_each(self, values: Any) -> tuple[Array, ...]:
        buffers = self._buffers
        if isinstance(values, dict):
            arrays = [None] * len(buffers)
            for name, array in values.items():
                arrays[number_of(buffers, name)] = array
            return tuple(arrays)
        if values is None:
            return (None,) * len(buffers)
        # With one buffer, a list is that buffer's numbers, unless it holds just the array.
        if len(buffers) != 1 or (
            len(values) == 1 and getattr(values[0], "ndim", 0) > len(buffers[0].shape)
        ):
            return tuple(values)
        return (values,)

    def pack(self, call: _core.Call, values: Any, shape: Shape) -> int:
        """The list of arrays that vh_batch takes."""
        is_several = values is None or isinstance(values, _CONTAINERS)
        arrays = self._one_for_each(values) if is_several else (values,)
        if len(arrays) != len(self._forms):
            raise ValueError(
                f"`values` has {len(arrays)} arrays for {len(self._forms)} value buffers"
            )
        return call.columns(arrays, self._forms, shape)
