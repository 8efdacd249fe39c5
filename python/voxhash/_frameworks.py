"""What differs between NumPy, PyTorch, CuPy and JAX: exporting, allocating, and streams.

No framework is imported before one of its arrays arrives. src/framework.cpp uses these classes.
"""

from __future__ import annotations

import functools
import importlib
import operator
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import numpy as np

Array: TypeAlias = Any
"""An array of NumPy, PyTorch, CuPy or JAX; as an input, also nested lists or any DLPack array."""

ArrayKind: TypeAlias = Literal["numpy", "torch", "cupy", "jax"]
Shape: TypeAlias = tuple[int, ...]


@functools.cache
def dtype_name(dtype: Any) -> str:
    """The name that all the frameworks give a dtype, such as "float32"."""
    text = str(dtype).removeprefix("torch.")
    return text if text == "bfloat16" or text != str(dtype) else np.dtype(dtype).name


def _private(module: Any, path: str) -> Any:
    """A framework's own quicker way, or None in a version that lacks it."""
    return functools.reduce(lambda found, name: getattr(found, name, None), path.split("."), module)


class Framework:
    """NumPy, and the base of the others."""

    name = "numpy"
    views_host, views_device = True, False  # where it can share memory that later changes
    has_streams = False  # without them, a call on device arrays waits
    takes_strides = False  # after the shape, in its allocators

    # Every call runs these, so where it can they are the framework's own functions, or None.
    export: Any = None  # (array), and (array, stream) without streams: gives a DLPack capsule
    address: Any = None  # (array), if that is quicker than exporting it
    block: Any = None  # (bytes): memory for several results, if that is quicker than one each
    place: Any = None  # (shape, dtype, block + offset): an array there
    settle: Any = None  # (arrays or None): waits until new ones can be written
    stream_handle: Any = None  # (ordinal), of the current stream
    record: Any = None  # (array, stream): keeps an input's memory until the stream has read it
    hold: Any = None  # (stream, inputs): without `record`, lets go of those that have been read
    held_bytes: Any = None  # (array): the memory that holding it keeps
    refuse_gradient: Any = None  # (array, name), of an input whose values reach a result

    def __init__(self) -> None:
        self.module: Any = importlib.import_module(self.name)
        self.results: Framework = self

    def wrap(self, exported: object) -> Array:
        return np.asarray(exported)

    def dtype(self, name: str) -> object:
        return np.dtype(name)

    def allocator(self, ordinal: int) -> Callable[..., Array]:
        """Makes arrays of a shape and dtype on that GPU or, for -1, on the host."""
        return np.empty

    def to_numpy(self, array: Array) -> Any:
        return np.asarray(array)

    def readable(self, array: Array, dtypes: tuple[str, ...], shape: Shape) -> Array:
        """For an array that DLPack does not show as aligned numbers: one that it does, if any."""
        read = np.asarray(array)
        if isinstance(array, list | tuple | range) and read.shape == (0,):
            return np.empty([0, *(max(length, 1) for length in shape[1:])], dtypes[0])
        if read.flags.aligned and read.dtype.isnative:
            return read
        return read.astype(read.dtype.newbyteorder("="))


class Lists(Framework):
    """Nested lists, and whatever else NumPy can read."""

    def __init__(self) -> None:
        self.results = named("numpy")

    def export(self, array: Array, stream: int) -> object:
        return array if isinstance(array, np.ndarray) else None


class Foreign(Lists):
    """Any other array that has DLPack."""

    def export(self, array: Array, stream: int) -> object:
        place = array.__dlpack_device__()[0]
        if getattr(place, "value", place) == 1:  # the host; Open3D's enum equals no number
            return array
        return array.__dlpack__(stream=stream or 1)  # DLPack's number for the default stream

    def to_numpy(self, array: Array) -> Any:
        return np.from_dlpack(array)

    def readable(self, array: Array, dtypes: tuple[str, ...], shape: Shape) -> Array:
        return array


class Torch(Framework):
    name = "torch"
    has_streams = views_device = takes_strides = True

    def __init__(self) -> None:
        super().__init__()
        torch = self.module
        self.export, self.address = torch.utils.dlpack.to_dlpack, torch.Tensor.data_ptr
        self.stream, self.record = torch.cuda.current_stream, torch.Tensor.record_stream
        self.stream_handle = _private(torch, "_C._cuda_getCurrentRawStream") or self._stream_handle

    def _stream_handle(self, ordinal: int) -> Any:
        if not self.module.backends.cuda.is_built():
            raise ValueError("this PyTorch has no CUDA, so create the object with device='cpu'")
        return self.stream(ordinal).cuda_stream

    def refuse_gradient(self, array: Array, name: str) -> None:
        if array.requires_grad and self.module.is_grad_enabled():
            raise ValueError(f"`{name}` requires a gradient, and none flows here; detach it")

    def wrap(self, exported: Any) -> Array:
        return self.module.from_dlpack(exported.__dlpack__())

    def dtype(self, name: str) -> object:
        return getattr(self.module, name)

    def allocator(self, ordinal: int) -> Callable[..., Array]:
        torch = self.module
        kind = "cpu" if ordinal < 0 else "cuda"
        # What torch.compile's own code calls, in a quarter of the time. It uses the current GPU.
        quick = _private(torch, f"_C._dynamo.guards._empty_strided_{kind}")
        if quick and (ordinal < 0 or torch.cuda.device_count() == 1):
            return quick  # type: ignore[no-any-return]
        device = torch.device(kind, None if ordinal < 0 else ordinal)

        def allocate(shape: Shape, strides: Shape, dtype: object) -> Array:
            if quick and torch.cuda.current_device() == ordinal:
                return quick(shape, strides, dtype)
            return torch.empty(shape, dtype=dtype, device=device)

        return allocate

    def readable(self, array: Array, dtypes: tuple[str, ...], shape: Shape) -> Array:
        return array.clone()

    def to_numpy(self, array: Array) -> Any:
        return array.detach().cpu().numpy()


class CuPy(Framework):
    name = "cupy"
    has_streams = views_device = True
    views_host = False

    def __init__(self) -> None:
        super().__init__()
        self.stream = self.module.cuda.get_current_stream
        self.export = operator.methodcaller("__dlpack__", stream=-1)  # no need to order streams
        self.address = operator.attrgetter("data.ptr")
        self.held_bytes = operator.attrgetter("data.mem.size")
        cuda, ndarray = self.module.cuda, self.module.ndarray
        self._has_one_gpu = cuda.runtime.getDeviceCount() == 1  # so that the current one is right
        self.block = cuda.alloc if self._has_one_gpu else None
        blank = ndarray.__base__.__new__

        def place(shape: Shape, dtype: object, memory: object = None) -> Array:
            """What ndarray's constructor does, in two thirds of the time."""
            array = blank(ndarray)
            array._init(shape, dtype, memory)
            return array

        self.place = place if hasattr(ndarray, "_init") else ndarray

    def stream_handle(self, ordinal: int) -> Any:
        return self.stream(ordinal).ptr

    def wrap(self, exported: object) -> Array:
        return self.module.from_dlpack(exported)

    def allocator(self, ordinal: int) -> Callable[..., Array]:
        cupy = self.module

        def allocate(shape: Shape, dtype: object) -> Array:
            with cupy.cuda.Device(ordinal):
                return cupy.ndarray(shape, dtype)

        return self.place if self._has_one_gpu else allocate

    def to_numpy(self, array: Array) -> Any:
        return array.get()

    def readable(self, array: Array, dtypes: tuple[str, ...], shape: Shape) -> Array:
        return array.copy()

    def hold(self, stream: Any, pending: list[Any]) -> None:
        """CuPy's pool knows only the stream that made an array, so inputs are kept in a list.

        An event in it follows all before it, since a context orders each stream after the last.
        """
        if stream.is_capturing():
            return
        event, read = self.module.cuda.Event, 0
        for place, item in enumerate(pending):
            if type(item) is event:
                if not item.done:
                    break
                read = place + 1
        with pending[-1].device:
            pending.append(stream.record(event(disable_timing=True)))
        del pending[:read]


class Jax(Framework):
    """JAX shows no stream, so calls wait on both sides. Its arrays never change, so no views."""

    name = "jax"
    views_host = False

    def export(self, array: Array, stream: int) -> object:
        return array if isinstance(array, np.ndarray) else array.block_until_ready().__dlpack__()

    def allocator(self, ordinal: int) -> Callable[..., Array]:
        jax = self.module
        on = jax.local_devices(backend="cpu" if ordinal < 0 else "cuda")
        device = next(d for d in on if ordinal in (-1, d.local_hardware_id))
        zeros = jax.jit(jax.numpy.zeros, static_argnums=(0, 1))

        def allocate(shape: Shape, dtype: Any) -> Array:
            if jax.dtypes.canonicalize_dtype(dtype) != dtype:
                raise TypeError(f"this result is of {dtype}, for which JAX needs `jax_enable_x64`")
            if ordinal < 0:  # this compiles nothing for each new shape, but to a GPU it is slow
                return jax.device_put(np.empty(shape, dtype), device).block_until_ready()
            with jax.default_device(device):
                return zeros(shape, dtype)

        return allocate

    def settle(self, arrays: tuple[Array, ...]) -> None:
        for array in arrays:
            if array is not None:
                array.block_until_ready()

    def address(self, array: Array) -> int:
        return int(array.unsafe_buffer_pointer()) if array.size else 0


@functools.cache
def named(name: str) -> Framework:
    for framework in (Framework, Torch, CuPy, Jax):
        if framework.name == name:
            return framework()
    raise ValueError(f"`arrays` is {name!r}; give 'numpy', 'torch', 'cupy' or 'jax'")


@functools.cache
def for_type(kind: type) -> Framework:
    bases = {f"{base.__module__.partition('.')[0]}.{base.__name__}" for base in kind.__mro__}
    if "numpy.MaskedArray" in bases:
        raise TypeError("a masked array's mask would be ignored; give its data, and a `mask`")
    for base in bases & {"numpy.ndarray", "torch.Tensor", "cupy.ndarray", "jaxlib.ArrayImpl"}:
        return named(base.partition(".")[0].removesuffix("lib"))
    if "jax.Tracer" in bases:
        raise TypeError("voxhash cannot be traced; call it outside jax.jit, grad and vmap")
    return Foreign() if hasattr(kind, "__dlpack__") else Lists()


def to_numpy(array: Array) -> Any:
    """For the small arrays that the library reads on the host."""
    return for_type(array.__class__).to_numpy(array)
