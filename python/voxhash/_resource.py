"""What maps, grids and the objects made from them have in common."""

from __future__ import annotations

import contextlib
import functools
import io
import os
from collections.abc import Callable, Iterator
from typing import IO, Any, TypeAlias

import numpy as np

from . import _core
from ._devices import Context
from ._frameworks import Array, ArrayKind, Shape, named, to_numpy

Path: TypeAlias = str | bytes | os.PathLike[str]
File: TypeAlias = Path | IO[bytes]
"""A path, or an open binary file."""

INT32, FLOAT32, FLOAT64, UINT8 = ("int32",), ("float32",), ("float64",), ("uint8",)


class Resource:
    """An object of the library. Each call to it stands in a `with self._call()`, which locks."""

    _handle: _core.Handle

    def _place(self, context: Context, arrays: ArrayKind | None) -> None:
        framework = named(arrays or "numpy")
        on_device = context.device != "cpu" and framework.name != "numpy"
        if framework.name == "cupy" and not on_device:
            raise ValueError("`arrays` is 'cupy', which needs a GPU, but the device is the CPU")
        self._context, self._core, self._arrays = context, context._core, arrays
        habit = _core.Habit(framework, on_device, arrays is not None)
        self._call = functools.partial(_core.Call, self._core, habit)

    def _place_with(self, parent: Resource) -> None:
        self._context, self._core, self._arrays = parent._context, parent._core, parent._arrays
        self._call = parent._call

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
        count = int(np.prod(shape)) * _core.dtype_bytes(dtype)
        _core.vh_context_copy(self._core, copy, address, count)
        return copy.object

    def _save(self, file: File, save: Callable[..., None], serialize: Callable[..., None]) -> None:
        with self._call():
            if hasattr(file, "write"):
                serialize(self._handle, functools.partial(_write_all, file))
            else:
                save(self._handle, encoded(file))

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


def saved_bytes(save: Callable[[File], None]) -> bytes:
    file = io.BytesIO()
    save(file)
    return file.getvalue()


def host_input(call: _core.Call, array: Array, name: str, shape: Shape) -> _core.Array | None:
    """Doubles that the library reads on the host, wherever the caller has them."""
    return None if array is None else call.input(to_numpy(array), name, FLOAT64, shape)
