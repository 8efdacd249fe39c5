"""A spatial hash map and a TSDF grid, on the GPU or the CPU, for NumPy, PyTorch, CuPy and JAX."""

import os as _os

from . import _core
from ._core import ContextInfo, CudaInfo, DeviceInfo, EsdfStats, GridStats, MapStats
from ._devices import (
    Context,
    check_health,
    check_requirements,
    cuda_info,
    device_info,
    devices,
    select_device,
)
from ._errors import FormatError, FullError, NoDeviceError
from ._esdf import Distances, Esdf
from ._frames import Camera, Channel, ChannelImage, Frame, Scan
from ._grid import Grid
from ._lookups import Bounds, Listing, ReadOnlyMap
from ._map import Activation, Map, Reduction
from ._meshes import Mesh, MeshPart, MeshUpdate
from ._reading import ChannelValues, Occupancy, Query, Raycast
from ._tracker import Step, Tracker, Tracking
from ._values import Buffer

__version__: str = _core.vh_version()


def get_include() -> str:
    """The folder of the C headers, for extensions that are handed an object's `address`."""
    return _os.path.join(_os.path.dirname(__file__), "include")


__all__ = [
    "Activation", "Bounds", "Buffer", "Camera", "Channel", "ChannelImage", "ChannelValues",
    "Context", "ContextInfo", "CudaInfo", "DeviceInfo", "Distances", "Esdf", "EsdfStats",
    "FormatError", "Frame", "FullError", "Grid", "GridStats", "Listing", "Map", "MapStats", "Mesh",
    "MeshPart", "MeshUpdate", "NoDeviceError", "Occupancy", "Query", "Raycast", "ReadOnlyMap",
    "Reduction", "Scan", "Step", "Tracker", "Tracking", "check_health", "check_requirements",
    "cuda_info", "device_info", "devices", "get_include", "select_device",
]  # fmt: skip

# So that pickles and tracebacks hold the public names, which last.
for _public in map(globals().get, __all__):
    if isinstance(_public, type):
        _public.__module__ = __name__
