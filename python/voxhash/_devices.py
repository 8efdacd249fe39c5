"""The machine's devices, and contexts on them."""

from __future__ import annotations

import os
import re
import threading
import warnings
from collections.abc import Callable
from typing import Any, Literal, TypeAlias, TypeVar

from . import _core
from ._errors import NoDeviceError
from ._frameworks import named

Device: TypeAlias = Any
"""One of "auto", "cpu", "cuda", "cuda:1", a GPU's number, a torch.device, or a `Context`."""

Struct = TypeVar("Struct")


def filled(struct: Struct, **fields: object) -> Struct:
    """Sets a C struct's fields, of which None leaves the default."""
    for name, value in fields.items():
        if not hasattr(struct, name):
            raise TypeError(f"there is no option `{name}`")
        setattr(struct, name, value)
    return struct


def cuda_info() -> _core.CudaInfo:
    """The versions of CUDA that this build and this machine have, and the number of GPUs."""
    info = _core.CudaInfo()
    _core.vh_cuda_get_info(info)
    return info


def device_info(ordinal: int = 0) -> _core.DeviceInfo:
    """A GPU's name, memory and limits. This starts CUDA on it."""
    info = _core.DeviceInfo()
    _core.vh_device_get_info(ordinal, info)
    return info


def devices() -> list[_core.DeviceInfo]:
    """`device_info` of each CUDA GPU, by ordinal. If there is none, `check_health` says why."""
    return [device_info(ordinal) for ordinal in range(cuda_info().device_count)]


def check_health(ordinal: int = 0) -> None:
    """Runs a kernel on a GPU, or raises NoDeviceError with the cause and its remedy."""
    _core.vh_device_check_health(ordinal)


def check_requirements(ordinal: int = 0, **requirements: int) -> None:
    """Raises NoDeviceError unless the GPU meets the requirements, as `select_device` names them."""
    _core.vh_device_check_requirements(ordinal, filled(_core.DeviceRequirements(), **requirements))


def select_device(*, round_robin: bool = False, **requirements: int) -> str:
    """The best healthy GPU, or each in turn, as "cuda:0"; else NoDeviceError.

    The requirements are `min_compute_capability` (86 for 8.6), `min_total_bytes` and
    `min_free_bytes`.
    """
    wanted = filled(_core.DeviceRequirements(), **requirements)
    return f"cuda:{_core.vh_device_select(round_robin, wanted)}"


def _parse(device: Device) -> tuple[str, int]:
    text = f"cuda:{device}" if isinstance(device, int) else str(device)
    if text in ("auto", "cpu"):
        return text, 0
    if text == "cuda":
        return text, max(cuda_info().current_device, 0)
    if match := re.fullmatch(r"cuda:(\d+)", text):
        return "cuda", int(match[1])
    raise ValueError(f"`device` is {device!r}; give 'auto', 'cpu', 'cuda' or 'cuda:N'")


def _handle_of(stream: Any) -> int:
    """Of a stream of PyTorch or CuPy, or of a number."""
    return int(getattr(stream, "cuda_stream", getattr(stream, "ptr", stream)) or 0)


class Context:
    """A device, a stream and an allocator. Give one as `device` to choose more than the device.

    The objects of one context take one call at a time. Options left None take the defaults of
    vh_context_options. `callbacks` is a pair of functions, `allocate(bytes, stream) -> address`
    and `release(address, bytes, stream)`.
    """

    def __init__(
        self,
        device: Device = "auto",
        *,
        stream: object = None,
        allocator: Literal["auto", "plain", "cuda_pool", "caching"] = "auto",
        threads: int | None = None,
        memory_limit_bytes: int | None = None,
        cache_limit_bytes: int | None = None,
        callbacks: tuple[Callable[[int, int], int], Callable[[int, int, int], object]]
        | None = None,
    ) -> None:
        kind, ordinal = _parse(device)
        self._is_shared = False
        self._asked = device if isinstance(device, int) else str(device)
        self._options: dict[str, Any] = {
            "allocator": allocator,
            "threads": threads,
            "memory_limit_bytes": memory_limit_bytes,
            "cache_limit_bytes": cache_limit_bytes,
        }
        options = filled(_core.ContextOptions(), device=kind, ordinal=ordinal, **self._options)
        options.stream = _handle_of(stream)
        self._core = _core.Context(options, stream, callbacks)
        self._habit = _core.Habit(named("numpy"), False, True)

    def _call(self) -> _core.Call:
        return _core.Call(self._core, self._habit)

    @property
    def device(self) -> str:
        """The device that was chosen: "cpu", or "cuda:0" and so on."""
        return "cpu" if self._core.ordinal < 0 else f"cuda:{self._core.ordinal}"

    @property
    def address(self) -> int:
        """The vh_context, for C extensions."""
        return self._core.address

    def info(self) -> _core.ContextInfo:
        """The device's name, why "auto" chose no GPU, and the bytes in use and cached."""
        return _core.vh_context_get_info(self._core)

    def set_stream(self, stream: object) -> None:
        """Moves later work to a stream, until an array of PyTorch or CuPy brings its own."""
        with self._call():
            self._core.set_stream(_handle_of(stream), stream)

    def wait(self) -> None:
        """Waits for the work so far. Raises FullError, once, if a fixed capacity refused any."""
        with self._call():
            _core.vh_context_wait(self._core)
            self._core.pending.clear()

    def set_memory_limit(self, limit_bytes: int | None) -> None:
        """Replaces `memory_limit_bytes`. It cannot go below the bytes in use."""
        with self._call():
            _core.vh_context_set_memory_limit(self._core, limit_bytes or 0)
        self._options["memory_limit_bytes"] = limit_bytes

    def trim(self) -> None:
        """Gives cached memory back to the system."""
        with self._call():
            _core.vh_context_trim(self._core)

    def __reduce__(self) -> tuple[Any, ...]:
        """The stream and callbacks are of this process, and stay behind."""
        return Context._unpickle, (self._asked, None if self._is_shared else self._options)

    @classmethod
    def _unpickle(cls, device: Device, options: dict[str, Any] | None) -> Context:
        try:
            return context_for(device) if options is None else cls(device, **options)
        except NoDeviceError as error:
            context = cls()
            warnings.warn(f"unpickled on {context.device}, not {device}: {error}", stacklevel=2)
            return context

    def __repr__(self) -> str:
        return f"voxhash.Context({self.device!r})"


_shared = threading.local()


def context_for(device: Device, *, fixed_capacity: bool = False) -> Context:
    """A thread's growing objects on a GPU share a context, for its cache of memory.

    Any other object has its own: on the CPU that costs nothing, and with a fixed capacity the
    errors that it latches and the stream that it is captured on must be its own.
    """
    if isinstance(device, Context):
        return device
    if fixed_capacity:
        return Context(device)
    contexts: dict[tuple[str, int], Context] = vars(_shared)  # type: ignore[assignment]
    place = _parse(device)
    context = contexts.get(place) or Context(device)
    if context.device != "cpu":
        contexts[place], context._is_shared = context, True
    return context


_inherited: list[Context] = []


def _after_fork() -> None:
    """CUDA does not survive a fork, so the child neither uses nor destroys the shared contexts."""
    _core.note_fork()
    _inherited.extend(vars(_shared).values())
    vars(_shared).clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_core.end_idle_threads, after_in_child=_after_fork)
