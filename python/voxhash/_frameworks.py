"""What differs between NumPy, PyTorch, CuPy and JAX: allocating, converting, and streams.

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

# How far float64 may move as it becomes float32. Coordinates within 32 km of the origin pass;
# those of a map projection, which would lose decimetres, and timestamps do not.
_ROUNDING = 0.001


def dtype_name(dtype: Any) -> str:
    """The name that all the frameworks give a dtype, such as "float32"."""
    text = str(dtype).removeprefix("torch.")
    return text if text == "bfloat16" or text != str(dtype) else np.dtype(dtype).name


def _family(dtype: str) -> str:
    return next((family for family in ("int", "float", "bool") if family in dtype), "")


def _choose_dtype(name: str, given: str, dtypes: tuple[str, ...]) -> str:
    """Integers may stand for floats and for truth values, but neither of those for anything."""
    family = _family(given)
    usable = [dtype for dtype in (given, *dtypes) if dtype in dtypes and _family(dtype) == family]
    if not usable and family != "int":
        raise TypeError(f"`{name}` is of {given}; give {' or '.join(dtypes)}")
    return (usable or dtypes)[0]


def _check_shape(name: str, given: Shape, shape: Shape) -> None:
    axes = max(len(given), len(shape))
    padded = zip((*given, *[1] * axes)[:axes], (*shape, *[1] * axes), strict=False)
    if any(wanted not in (-1, length) for length, wanted in padded):
        raise ValueError(f"`{name}` has the shape {given}; give {str(shape).replace('-1', 'n')}")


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
    stream_handle: Any = None  # (ordinal), of the current stream
    record: Any = None  # (array, stream): keeps an input's memory until the stream has read it
    hold: Any = None  # (stream, inputs): without `record`, lets go of those that have been read
    held_bytes: Any = None  # (array): the memory that holding it keeps
    check_values: Any = None  # (array, name), of an input whose values reach a result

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

    def cast(self, array: Array, dtype: str) -> Array:
        """A packed and aligned copy."""
        return array.astype(dtype, order="C")

    def to_numpy(self, array: Array) -> Any:
        return np.asarray(array)

    def convert(self, array: Array, name: str, dtypes: tuple[str, ...], shape: Shape) -> Array:
        """Copies an array that the library cannot take as it is, or says why that will not do."""
        given = dtype_name(array.dtype)
        dtype = _choose_dtype(name, given, dtypes)
        _check_shape(name, tuple(array.shape), shape)
        with np.errstate(all="ignore"):
            copy = self.cast(array, dtype)
            if given == dtype or self._is_kept(array, copy, given, dtype):
                return copy
        if (given, dtype) == ("float64", "float32"):
            raise ValueError(
                f"`{name}` holds float64 values that float32 would move by more than {_ROUNDING}; "
                "subtract an origin from them, or round them yourself"
            )
        raise ValueError(
            f"`{name}` holds {given} values that {dtype} cannot hold exactly; "
            + ("round them to it yourself" if "float" in dtype else "keep them within its range")
        )

    def _is_kept(self, array: Array, copy: Array, given: str, dtype: str) -> bool:
        if (given, dtype) == ("float64", "float32"):
            return not (abs(copy - array) > _ROUNDING).any()  # NaN and infinities give NaN
        if "float" in given and (dtype == "float64" or (dtype == "float32" and "16" in given)):
            return True
        if "float" not in given + dtype and np.can_cast(given, dtype):
            return True
        same = self.cast(copy, given) == array
        if "float" in given:
            same = same | (array != array)  # NaN
        elif "float" in dtype:  # a cast back from beyond the integers' range may stop at its end
            limits, wide = np.iinfo(given), self.cast(copy, "float32") if "16" in dtype else copy
            same = same & (wide >= float(limits.min)) & (wide < float(limits.max + 1))
        elif given.startswith("u") and dtype.startswith("i"):  # a wrap would be undone above
            same = same & (copy >= 0)
        elif given.startswith("i") and dtype.startswith("u"):
            same = same & (array >= 0)
        return bool(same.all())


class Lists(Framework):
    """Nested lists, and whatever else NumPy can read."""

    def __init__(self) -> None:
        self.results = named("numpy")

    def export(self, array: Array, stream: int) -> object:
        return array if isinstance(array, np.ndarray) else None

    def convert(self, array: Array, name: str, dtypes: tuple[str, ...], shape: Shape) -> Array:
        read = np.asarray(array)
        if isinstance(array, list | tuple | range) and read.shape == (0,):
            read = np.empty([0, *(max(length, 1) for length in shape[1:])], dtypes[0])
        return super().convert(read, name, dtypes, shape)


class Foreign(Lists):
    """Any other array that has DLPack. It is converted only if it is on the host."""

    def _is_on_host(self, array: Array) -> bool:
        place = array.__dlpack_device__()[0]
        return bool(getattr(place, "value", place) == 1)  # Open3D's enum equals no number

    def export(self, array: Array, stream: int) -> object:
        if isinstance(array, np.ndarray) or self._is_on_host(array):
            return array
        return array.__dlpack__(stream=stream or 1)  # DLPack's number for the default stream

    def to_numpy(self, array: Array) -> Any:
        return np.from_dlpack(array)

    def convert(self, array: Array, name: str, dtypes: tuple[str, ...], shape: Shape) -> Array:
        if not self._is_on_host(array):
            raise TypeError(f"`{name}` must be packed, of {dtypes[0]}, and of the shape {shape}")
        return super().convert(np.from_dlpack(array), name, dtypes, shape)


class Torch(Framework):
    name = "torch"
    has_streams = views_device = takes_strides = True

    def __init__(self) -> None:
        super().__init__()
        torch = self.module
        self.export, self.address = torch.utils.dlpack.to_dlpack, torch.Tensor.data_ptr
        self.stream, self.record = torch.cuda.current_stream, torch.Tensor.record_stream
        self.stream_handle = getattr(torch._C, "_cuda_getCurrentRawStream", self._refuse_gpu)

    def _refuse_gpu(self, ordinal: int) -> None:
        raise ValueError("this PyTorch has no CUDA, so create the object with device='cpu'")

    def check_values(self, array: Array, name: str) -> None:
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
        quick = getattr(torch._C._dynamo.guards, f"_empty_strided_{kind}", None)
        if quick and (ordinal < 0 or torch.cuda.device_count() == 1):
            return quick  # type: ignore[no-any-return]
        device = torch.device(kind, None if ordinal < 0 else ordinal)

        def allocate(shape: Shape, strides: Shape, dtype: object) -> Array:
            if quick and torch._C._cuda_getDevice() == ordinal:
                return quick(shape, strides, dtype)
            return torch.empty(shape, dtype=dtype, device=device)

        return allocate

    def cast(self, array: Array, dtype: str) -> Array:
        torch = self.module
        packed = torch.contiguous_format
        return array.detach().to(getattr(torch, dtype), memory_format=packed, copy=True)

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
            if not self._has(dtype.name):
                raise TypeError(f"this result is of {dtype}, for which JAX needs `jax_enable_x64`")
            if ordinal < 0:  # this compiles nothing for each new shape, but to a GPU it is slow
                return jax.device_put(np.empty(shape, dtype), device).block_until_ready()
            with jax.default_device(device):
                return zeros(shape, dtype).block_until_ready()

        return allocate

    def address(self, array: Array) -> int:
        return int(array.unsafe_buffer_pointer()) if array.size else 0

    def cast(self, array: Array, dtype: str) -> Array:
        if self._has(dtype):
            return array.astype(dtype)
        return np.asarray(array).astype(dtype)  # a pose, say, where JAX has no float64

    def _has(self, dtype: str) -> bool:
        return bool(self.module.dtypes.canonicalize_dtype(dtype) == dtype)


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
