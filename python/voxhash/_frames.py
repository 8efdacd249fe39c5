"""What is fused into a grid: frames of a camera, and scans of points."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal, NamedTuple, TypeAlias

from . import _core
from ._frameworks import Array, Shape, to_numpy
from ._resource import FLOAT64, UINT8, host_input

ColorType: TypeAlias = Literal["rgb8", "bgr8", "rgba8", "bgra8"]


class Camera(NamedTuple):
    """x right, y down, z forward, with pixel centres at integers and OpenCV's distortion."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    k1: float = 0.0
    k2: float = 0.0
    p1: float = 0.0
    p2: float = 0.0
    k3: float = 0.0

    @classmethod
    def from_matrix(cls, width: int, height: int, matrix: Array, distortion: Array = ()) -> Camera:
        """From a 3 x 3 intrinsic matrix and up to five of OpenCV's distortion coefficients."""
        k = to_numpy(matrix).astype(float)
        if k.shape != (3, 3) or k[0, 1] or k[1, 0] or k[2].tolist() != [0, 0, 1]:
            raise ValueError("`matrix` must be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]]")
        coefficients = to_numpy(distortion).ravel().tolist()
        if any(coefficients[5:]):
            raise ValueError("`distortion` has more than k1, k2, p1, p2 and k3")
        return cls(width, height, *k[[0, 1, 0, 1], [0, 1, 2, 2]].tolist(), *coefficients[:5])


class Channel(NamedTuple):
    """A class label or a feature vector for each voxel, as in channel.h."""

    kind: Literal["labels", "features"]
    size: int
    """Classes or components."""
    cell_voxels: int = 1
    """The side of the cube of voxels that share a value: 1, 2 or 4."""
    max_value: float = 0.0
    """For features, and needed: components are clamped to plus or minus this."""


class ChannelImage(NamedTuple):
    """Stands for an image in `Frame.channel_images` that spans the colour camera's view."""

    data: Array
    spans_color: bool = False


@dataclass(slots=True)
class Frame:
    """A depth image and what goes with it, as vh_frame has them. The arrays are not copied.

    `depth` is (height, width): uint16 in millimetres or float32 in metres, unless
    `depth_units_per_m` says otherwise. Readings past `max_depth_m`, by default 4, are ignored.
    `world_from_camera` is 4 x 4, in metres. `color` is (height, width, 3) uint8, or has 4 columns
    for the types with alpha. False in `mask` drops a reading. `channel_images` has an image or
    None for the grid's first channels: (h, w) labels or (h, w, size) features, of any h and w.
    """

    depth: Array
    camera: Camera
    world_from_camera: Array = None
    color: Array = None
    _: KW_ONLY
    depth_units_per_m: float | None = None
    max_depth_m: float | None = None
    color_type: ColorType = "rgb8"
    color_camera: Camera | None = None
    color_from_depth: Array = None
    mask: Array = None
    channel_images: Sequence[Array | ChannelImage] = ()


@dataclass(slots=True)
class Scan:
    """Points that a sensor at `origin_m` saw, in any order, as vh_scan has them.

    `points` is (n, 3), of float32 or float64. `color` is (n, 3) uint8, or has 4 columns for the
    types with alpha. `channel_values` has (n,) labels, (n, size) features or None for the grid's
    first channels.
    """

    points: Array
    world_from_scan: Array = None
    color: Array = None
    _: KW_ONLY
    origin_m: Array = None
    min_range_m: float | None = None
    max_range_m: float | None = None
    color_type: ColorType = "rgb8"
    channel_values: Sequence[Array] = ()


def pose_input(call: _core.Call, pose: Array, name: str) -> _core.Array:
    """A pose that may be on the host or on the device."""
    given = call.input(pose, name, FLOAT64, (4, 4))
    if given is None:
        raise TypeError(f"`{name}` is None; give a 4 x 4 pose")
    return given


def _add_color(
    call: _core.Call, job: _core.Frame | _core.Scan, source: Frame | Scan, shape: Shape
) -> None:
    job.color_type = source.color_type
    shape += (4 if "a" in source.color_type else 3,)
    if color := call.input(source.color, "color", UINT8, shape, 1):
        job.color, job.color_stride_bytes = color, color.stride_bytes(0)


def _channel_input(
    call: _core.Call, data: Array, name: str, channel: Channel, shape: Shape
) -> _core.Array | None:
    dtypes: tuple[str, ...] = ("int32", "uint8", "uint16", "int64")
    if channel.kind == "features":
        dtypes += ("float32", "float16")
    shape += (channel.size if channel.kind == "features" else 1,)
    array = call.input(data, name, dtypes, shape, len(shape))
    call.refuse_gradient(data, name)
    return array


def _with_channels(
    given: Sequence[Array], name: str, channels: tuple[Channel, ...]
) -> Iterable[tuple[Array, Channel]]:
    if len(given) > len(channels):
        raise ValueError(
            f"`{name}` has {len(given)} entries, and the grid {len(channels)} channels"
        )
    return zip(given, channels, strict=False)


def _point_values(call: _core.Call, data: Array, channel: Channel, count: int) -> _core.PointValues:
    values = _core.PointValues()
    if array := _channel_input(call, data, "channel_values", channel, (count,)):
        values.data, values.type = array, array.dtype
        values.point_stride_bytes = array.stride_bytes(0)
        values.component_stride_bytes = array.stride_bytes(1)
    return values


def _channel_image(
    call: _core.Call, given: Array | ChannelImage, channel: Channel
) -> _core.ChannelImage:
    image = _core.ChannelImage()
    data, image.spans_color = given if isinstance(given, ChannelImage) else (given, False)
    if array := _channel_input(call, data, "channel_images", channel, (-1, -1)):
        image.data, image.type = array, array.dtype
        image.height, image.width = array.length(0), array.length(1)
        image.row_stride_bytes = array.stride_bytes(0)
        image.pixel_stride_bytes = array.stride_bytes(1)
        image.component_stride_bytes = array.stride_bytes(2)
    return image


def frame_input(
    call: _core.Call, frame: Frame, channels: tuple[Channel, ...], *, posed: bool = True
) -> _core.Frame:
    if not isinstance(frame, Frame):
        raise TypeError(f"give a voxhash.Frame(depth, camera, ...), not a {type(frame).__name__}")
    job = _core.Frame()
    job.camera = camera = frame.camera
    if camera is None:
        raise TypeError("`camera` is None; give a voxhash.Camera")
    shape = (camera[1], camera[0])
    job.depth = depth = call.lead(frame.depth, "depth", ("uint16", "float32"), shape, 1)
    job.depth_type, job.depth_stride_bytes = depth.dtype, depth.stride_bytes(0)
    job.depth_units_per_m, job.max_depth_m = frame.depth_units_per_m, frame.max_depth_m
    if posed:
        job.world_from_camera = pose_input(call, frame.world_from_camera, "world_from_camera")
    if frame.mask is not None and (
        mask := call.input(frame.mask, "mask", ("uint8", "bool"), shape, 1)
    ):
        job.mask, job.mask_stride_bytes = mask, mask.stride_bytes(0)
    if frame.color_camera is not None and any(frame.color_camera):  # zeros are the default
        job.color_camera = camera = frame.color_camera
    if frame.color is not None:
        _add_color(call, job, frame, (camera[1], camera[0]))
    if frame.color_from_depth is not None and (
        matrix := host_input(call, frame.color_from_depth, "color_from_depth", (4, 4))
    ):
        job.color_from_depth = matrix.object.ravel()
    if count := len(frame.channel_images):
        pairs = _with_channels(frame.channel_images, "channel_images", channels)
        job.channel_images = call.pack([_channel_image(call, *pair) for pair in pairs])
        job.channel_image_count = count
    return job


def scan_input(call: _core.Call, scan: Scan, channels: tuple[Channel, ...]) -> _core.Scan:
    if not isinstance(scan, Scan):
        raise TypeError(f"give a voxhash.Scan(points, ...), not a {type(scan).__name__}")
    job = _core.Scan()
    job.points = points = call.lead(scan.points, "points", ("float32", "float64"), (-1, 3), 1)
    job.count = count = points.length(0)
    job.point_type, job.point_stride_bytes = points.dtype, points.stride_bytes(0)
    job.world_from_scan = call.input(scan.world_from_scan, "world_from_scan", FLOAT64, (4, 4))
    job.origin_m, job.min_range_m = scan.origin_m, scan.min_range_m
    job.max_range_m = scan.max_range_m
    if scan.color is not None:
        _add_color(call, job, scan, (count,))
    if len(scan.channel_values):
        pairs = _with_channels(scan.channel_values, "channel_values", channels)
        job.channel_values = call.pack([_point_values(call, *pair, count) for pair in pairs])
        job.channel_value_count = len(scan.channel_values)
    return job
