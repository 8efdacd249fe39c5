"""What maps, grids and the objects made from them have in common."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import io
import math
import os
from collections.abc import Callable, Iterator
from typing import IO, Any, TypeAlias

from . import _core
from ._devices import Context
from ._frameworks import Array, ArrayKind, Shape, named, to_numpy

Path: TypeAlias = str | bytes | os.PathLike[str]
File: TypeAlias = Path | IO[bytes]
"""A path, or an open binary file."""

INT32, FLOAT32, FLOAT64, UINT8 = ("int32",), ("float32",), ("float64",), ("uint8",)
INDICES, POINTS = (...,), (..., 3)


class Resource:
    """An object of the library. Each call to it stands in a `with self._call()`, which locks."""

    _handle: _core.Handle

    def _place(self, context: Context, arrays: ArrayKind | None) -> None:
        if arrays == "cupy" and context.device == "cpu":
            raise ValueError("`arrays` is 'cupy', which needs a GPU, but the device is the CPU")
        self._context, self._core = context, context._core
        self._take_habit(arrays or "numpy", False, arrays is not None)

    def _take_habit(self, kind: str, on_device: bool, fixed: bool) -> None:
        on_device = (kind != "numpy" if fixed else on_device) and self._core.ordinal >= 0
        self._habit = _core.Habit(named(kind), on_device, fixed)
        self._call = functools.partial(_core.Call, self._core, self._habit)

    def _place_with(self, parent: Resource) -> None:
        self._context, self._core = parent._context, parent._core
        self._habit, self._call = parent._habit, parent._call

    def __getstate__(self) -> tuple[str, bool, bool]:
        """A copy gives the same kind of arrays, where it can."""
        return self._habit.framework.name, self._habit.on_device, self._habit.fixed

    def __setstate__(self, state: tuple[str, bool, bool]) -> None:
        kind = state[0]
        if (kind != "cupy" or self.device != "cpu") and importlib.util.find_spec(kind):
            self._take_habit(*state)

    @contextlib.contextmanager
    def _call_with(self, other: Resource) -> Iterator[_core.Call]:
        """Locks two contexts, in an order that every thread agrees on."""
        first, second = sorted((self, other), key=lambda resource: resource._core.address)
        with first._call() as one, second._call() as two:
            yield one if first is self else two

    @property
    def context(self) -> Context:
        return self._context

    @property
    def device(self) -> str:
        """Where the object is: "cpu", or "cuda:0" and so on."""
        return self._context.device

    @property
    def address(self) -> int:
        """The C object, such as the vh_map, for C extensions."""
        with self._call():
            return self._handle.address

    def wait(self) -> None:
        """Waits for the work so far. Raises FullError, once, if a fixed capacity refused any."""
        self._context.wait()

    def __repr__(self) -> str:
        return f"<voxhash.{type(self).__name__} on {self.device}>"

    def _share(
        self,
        call: _core.Call,
        address: int,
        shape: Shape,
        dtype: str,
        owner: _core.Handle,
        *,
        on_device: bool,
        writable: bool = True,
    ) -> Array:
        """The library's memory as the caller's kind of array: a view if it can be, else a copy."""
        framework = call.framework
        if framework.views_device if on_device else framework.views_host:
            writable |= framework.name != "numpy"  # no other has read-only arrays
            return call.view(framework, address, shape, dtype, on_device, writable, owner)
        return self._copy(call, address, shape, dtype)

    def _copy(self, call: _core.Call, address: int, shape: Shape, dtype: str) -> Array:
        copy = call.output(shape, dtype)
        count = math.prod(shape) * _core.dtype_bytes(dtype)
        _core.vh_context_copy(self._core, copy, address, count)
        return copy.object

    def _save(self, file: File, save: Callable[..., None], serialize: Callable[..., None]) -> None:
        with self._call():
            if hasattr(file, "write"):
                serialize(self._handle, functools.partial(_write_all, file))
            else:
                save(self._handle, encoded(file))

    def _pickle(self, load: Callable[..., Resource]) -> tuple[Any, ...]:
        """What `__reduce__` returns: a call of the public `load`, which later versions keep."""
        own: Any = self
        file = _Contents()
        with self._call():
            own.save(file)
            loader = functools.partial(load, device=self._context, **own.options)
        file.seek(0)
        return loader, (file,), self.__getstate__()

    def _load(
        self,
        file: File,
        options: object,
        load: Callable[..., None],
        deserialize: Callable[..., None],
    ) -> None:
        self._handle = _core.Handle(self._core)
        data = file.read() if hasattr(file, "read") else None
        if not isinstance(data, bytes | None):
            raise TypeError("`file` is open for text; open it with mode 'rb'")
        with self._call():
            if data is None:
                load(self._core, encoded(file), options, self._handle)
            else:
                deserialize(self._core, data, len(data), options, self._handle)


class _Contents(io.BytesIO):
    """Comes back from a pickle as a plain BytesIO, with no further copy of its bytes."""

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return io.BytesIO, (self.getvalue(),)


def _write_all(file: Any, data: bytes) -> None:
    """A file without a buffer, such as a socket's, may take only a part."""
    if not isinstance(file, io.RawIOBase):
        file.write(data)
        return
    rest = memoryview(data)
    while rest:
        if not (count := file.write(rest)):
            raise BlockingIOError("`file` took no bytes; give one that blocks")
        rest = rest[count:]


def encoded(path: Any) -> bytes:
    name = os.fsencode(path)
    if b"\0" in name:
        raise ValueError("a path cannot hold a null byte")
    return name


def host_input(call: _core.Call, array: Array, name: str, shape: Shape) -> _core.Array | None:
    """Doubles that the library reads on the host, wherever the caller has them."""
    return None if array is None else call.input(to_numpy(array), name, FLOAT64, shape)
