"""The arrays in the .npz files that Open3D's HashMap, HashSet and VoxelBlockGrid save."""

from __future__ import annotations

import contextlib
import math
import os
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ._errors import FormatError
from ._resource import File

_ATTRIBUTE = "attr_name_"  # followed by a name, it holds the number of that attribute's buffer


class SavedGrid(NamedTuple):
    voxel_size_m: float
    keys: Any
    tsdf: Any
    weights: Any
    colors: Any


def _name_of(file: File) -> str:
    return os.fsdecode(file) if isinstance(file, str | bytes | os.PathLike) else "the file"


@contextlib.contextmanager
def blaming(file: File) -> Iterator[None]:
    """Puts a refusal of the arrays down to the file that they came from."""
    try:
        yield
    except (ValueError, TypeError) as error:
        raise FormatError(f"{_name_of(file)} cannot be loaded: {error}") from None


def _read(file: File) -> dict[str, Any]:
    with contextlib.ExitStack() as stack:
        is_path = isinstance(file, str | bytes | os.PathLike)
        stream: Any = stack.enter_context(open(file, "rb")) if is_path else file  # type: ignore[arg-type]
        with blaming(file):
            try:
                archive = np.lib.npyio.NpzFile(stream)
                # Reading alone checks no checksum where a damaged header asks for too little.
                if archive.zip is not None and (damaged := archive.zip.testzip()):
                    raise ValueError(f"{damaged} fails its checksum")
                return {name: np.asarray(archive[name]) for name in archive.files}
            except MemoryError:
                raise
            except Exception as error:  # zipfile and NumPy raise a dozen kinds
                raise ValueError(f"it is cut, damaged or no .npz file ({error})") from None


def _take(arrays: dict[str, Any], name: str, kind: str) -> Any:
    if name not in arrays:
        raise ValueError(f"it has no array '{name}', which Open3D saves for a {kind}")
    return arrays[name]


def _number(arrays: dict[str, Any], name: str, kind: str, types: str = "iu") -> Any:
    array = _take(arrays, name, kind)
    if array.size != 1 or array.dtype.kind not in types:
        raise ValueError(f"its '{name}' is {array.dtype} of shape {array.shape}, not one number")
    return array.flat[0]


def _buffer(arrays: dict[str, Any], number: int, kind: str) -> Any:
    name = f"value_{number:03d}"
    values, keys = _take(arrays, name, kind), _take(arrays, "key", kind)
    if values.dtype.kind not in "biuf":
        raise ValueError(f"its '{name}' holds {values.dtype}, not numbers")
    if values.shape[:1] != keys.shape[:1]:
        raise ValueError(f"its '{name}' has the shape {values.shape}, and its keys {keys.shape}")
    return values


def read_map(file: File) -> tuple[Any, list[Any]]:
    """The keys, as (n, dims), and the values of each buffer."""
    arrays, kind = _read(file), "HashMap"
    with blaming(file):
        if "block_resolution" in arrays:
            raise ValueError("it holds a VoxelBlockGrid; use Grid.from_open3d")
        keys = _take(arrays, "key", kind)
        if not keys.ndim or keys.dtype.name not in ("int16", "int32", "int64"):
            raise ValueError(
                f"its keys are {keys.dtype} of shape {keys.shape}, not rows of integers"
            )
        values = [_buffer(arrays, i, kind) for i in range(_number(arrays, "n_values", kind))]
    return keys.reshape(len(keys), math.prod(keys.shape[1:])), values


def read_grid(file: File) -> SavedGrid:
    arrays, kind = _read(file), "VoxelBlockGrid"
    with blaming(file):
        if "n_values" in arrays:
            raise ValueError("it holds a HashMap or HashSet; use Map.from_open3d")
        side = int(_number(arrays, "block_resolution", kind))
        # The shortest decimal of that float32, so that 0.01 is 0.01 again.
        voxel_size_m = float(str(_number(arrays, "voxel_size", kind, "f")))
        attributes = {
            name.removeprefix(_ATTRIBUTE): _buffer(arrays, _number(arrays, name, kind), kind)
            for name in arrays
            if name.startswith(_ATTRIBUTE)
        }
        if not {"tsdf", "weight"} <= set(attributes):
            raise ValueError(
                f"its attributes are {sorted(attributes)}; 'tsdf' and 'weight' are needed"
            )
        if attributes["tsdf"].shape[1:4] != (side,) * 3:
            raise ValueError(
                f"its blocks are of side {side}, and its tsdf {attributes['tsdf'].shape}"
            )
        if not 0 < voxel_size_m < math.inf:
            raise ValueError(f"its voxel size is {voxel_size_m}")
    tsdf, weights = attributes.pop("tsdf"), attributes.pop("weight")
    colors = attributes.pop("color", None)
    if attributes:
        warnings.warn(f"the attributes {sorted(attributes)} are left out", stacklevel=3)
    return SavedGrid(voxel_size_m, arrays["key"], tsdf, weights, colors)
