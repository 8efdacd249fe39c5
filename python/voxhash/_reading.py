"""Reading a grid at points and from cameras: raycast.h, occupancy.h and channel.h."""

from __future__ import annotations

import enum
import functools
from collections.abc import Iterable
from typing import NamedTuple

from . import _core
from ._frames import Camera, Channel
from ._frameworks import Array, Shape
from ._resource import FLOAT32, FLOAT64, POINTS, Resource


class Occupancy(enum.IntEnum):
    UNKNOWN = 0
    FREE = 1
    OCCUPIED = 2


class ChannelValues(NamedTuple):
    """A channel at each point, pixel or vertex. What was not among the `outputs` is None."""

    labels: Array = None
    """The class with the most votes, or -1."""
    confidences: Array = None
    features: Array = None
    """The mean vector, or every class's share of the votes."""
    weights: Array = None


class Raycast(NamedTuple):
    """Images that are zero where a ray hit nothing. What was not among the `outputs` is None."""

    depth_m: Array = None
    vertices: Array = None
    normals: Array = None
    colors: Array = None
    voxels: Array = None
    """The eight around each hit, as 512 * index in `Grid.map` + place in the block, or -1."""
    voxel_weights: Array = None
    channel: ChannelValues | None = None


class Query(NamedTuple):
    """The grid at each point. What was not among the `outputs` is None."""

    observed: Array = None
    distances_m: Array = None
    gradients: Array = None
    weights: Array = None
    colors: Array = None
    voxels: Array = None
    """As for a Raycast."""
    voxel_weights: Array = None


_SCALAR, _VECTOR = ("float32", ()), ("float32", (3,))
_SURFACE = {
    "colors": ("uint8", (3,)),
    "voxels": ("int64", (8,)),
    "voxel_weights": ("float32", (8,)),
}
_RAYCAST = _core.Outputs(
    Raycast, {"depth_m": _SCALAR, "vertices": _VECTOR, "normals": _VECTOR, **_SURFACE}
)
_FIELD = {"distances_m": _SCALAR, "gradients": _VECTOR, "weights": _SCALAR}
_QUERY = _core.Outputs(Query, {"observed": ("bool", ()), **_FIELD, **_SURFACE})


@functools.cache
def _channel_outputs(size: int) -> _core.Outputs:
    votes = {"labels": ("int32", ()), "confidences": _SCALAR, "weights": _SCALAR}
    return _core.Outputs(ChannelValues, {**votes, "features": ("float32", (size,))})


def raycast_job(
    call: _core.Call,
    camera: Camera,
    outputs: Iterable[str] = ("depth_m", "normals"),
    min_depth_m: float | None = None,
    max_depth_m: float | None = None,
    min_views: int = 1,
    in_camera_frame: bool = False,
) -> tuple[_core.Raycast, Raycast]:
    job = _core.Raycast()
    job.camera = camera
    if min_depth_m or max_depth_m or min_views != 1 or in_camera_frame:
        job.min_depth_m, job.max_depth_m = min_depth_m, max_depth_m
        job.min_views, job.in_camera_frame = min_views, in_camera_frame
    return job, call.outputs(job, _RAYCAST, outputs, _core.image_shape(camera[0], camera[1]))


class Reading(Resource):
    _channels: tuple[Channel, ...]

    def _channel_job(
        self, call: _core.Call, channel: int, outputs: Iterable[str] | None, shape: Shape
    ) -> tuple[_core.ChannelValues, ChannelValues]:
        if not 0 <= channel < len(self._channels):
            raise ValueError(f"`channel` is {channel}, and the grid has {len(self._channels)}")
        kind, size = self._channels[channel][:2]
        if outputs is None:
            outputs = ("labels", "confidences") if kind == "labels" else ("features",)
        job = _core.ChannelValues()
        job.channel = channel
        return job, call.outputs(job, _channel_outputs(size), outputs, shape)

    def raycast(
        self,
        camera: Camera,
        world_from_camera: Array,
        *,
        outputs: Iterable[str] = ("depth_m", "normals"),
        min_depth_m: float | None = None,
        max_depth_m: float | None = None,
        min_views: int = 1,
        in_camera_frame: bool = False,
        channel: int | None = None,
        channel_outputs: Iterable[str] | None = None,
    ) -> Raycast:
        """The surface as a camera sees it. `outputs` names the fields of Raycast to fill.

        With `channel`, the result also has that channel at each hit, as `query_channel` gives it.
        """
        with self._call() as call:
            pose = call.lead_weakly(world_from_camera, "world_from_camera", FLOAT64, (4, 4))
            job, images = raycast_job(
                call, camera, outputs, min_depth_m, max_depth_m, min_views, in_camera_frame
            )
            job.world_from_camera = pose
            if channel is None:
                _core.vh_grid_raycast(self._handle, job)
            else:
                shape = _core.image_shape(camera[0], camera[1])
                values, at_hits = self._channel_job(call, channel, channel_outputs, shape)
                _core.vh_grid_raycast_channel(self._handle, job, values)
                images = images._replace(channel=at_hits)
        return images

    def query(
        self,
        points: Array,
        *,
        outputs: Iterable[str] = ("observed", "distances_m"),
        min_views: int = 1,
    ) -> Query:
        """Interpolates at (..., 3) points. `outputs` names the fields of Query to fill.

        The distances are those that were fused, up to the truncation. `Esdf` has Euclidean ones.
        """
        with self._call() as call:
            job = _core.Query()
            job.points = lead = call.lead(points, "points", FLOAT32, POINTS)
            call.refuse_gradient(points, "points")
            job.count, job.min_views = lead.count, min_views
            found: Query = call.outputs(job, _QUERY, outputs, lead.batch_shape)
            _core.vh_grid_query(self._handle, job)
        return found

    def query_occupancy(self, points: Array, *, min_views: int = 1) -> Array:
        """An Occupancy for each point, as uint8. Open space is known only with `free_space`."""
        with self._call() as call:
            job = _core.OccupancyQuery()
            job.points = lead = call.lead(points, "points", FLOAT32, POINTS)
            job.count, job.min_views = lead.count, min_views
            job.states = states = call.output(lead.batch_shape, "uint8")
            _core.vh_grid_query_occupancy(self._handle, job)
        return states.object

    def query_channel(
        self, points: Array, channel: int = 0, *, outputs: Iterable[str] | None = None
    ) -> ChannelValues:
        """A channel at (..., 3) points: by default labels and confidences, or else features."""
        with self._call() as call:
            lead = call.lead(points, "points", FLOAT32, POINTS)
            call.refuse_gradient(points, "points")
            job, values = self._channel_job(call, channel, outputs, lead.batch_shape)
            _core.vh_grid_query_channel(self._handle, lead, lead.count, job)
        return values
