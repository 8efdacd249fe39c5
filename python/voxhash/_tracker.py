"""Camera tracking, as in track.h."""

from __future__ import annotations

import functools
from typing import Any, Literal, NamedTuple

import numpy as np

from . import _core
from ._devices import filled
from ._frames import Camera, Frame, frame_input
from ._frameworks import Array
from ._grid import Grid
from ._reading import Raycast, raycast_job
from ._resource import Resource, host_input


class Tracking(NamedTuple):
    """How a frame aligned, as vh_tracking has it."""

    state: Literal["good", "degenerate", "lost"]
    world_from_camera: Any
    """A 4 x 4 NumPy array: of this frame if it is good, else of the last one that was."""
    overlap: float
    inliers: float
    residual_m: float
    constraint: float
    iterations: int


class Step(NamedTuple):
    result: Tracking | None
    """None if the step did not wait."""
    view: Raycast | None


def _tracking(result: Any) -> Tracking:
    return Tracking(
        result.state,
        np.array(result.world_from_camera).reshape(4, 4),
        result.overlap,
        result.inliers,
        result.residual_m,
        result.constraint,
        result.iterations,
    )


class Tracker(Resource):
    """Finds a camera's pose by aligning each frame to a grid. Frames' own poses are ignored.

    Options left None take the defaults of vh_tracker_options. A pickled tracker resumes at rest.
    """

    def __init__(
        self,
        grid: Grid,
        world_from_camera: Array = None,
        *,
        ignore_color: bool = False,
        min_inliers: float | None = None,
        min_overlap: float | None = None,
        min_constraint: float | None = None,
    ) -> None:
        if not isinstance(grid, Grid):
            raise TypeError(f"`grid` is a {type(grid).__name__}; give a Grid")
        self._place_with(grid)
        self._grid = grid
        self._options: dict[str, Any] = {
            "ignore_color": ignore_color,
            "min_inliers": min_inliers,
            "min_overlap": min_overlap,
            "min_constraint": min_constraint,
        }
        self._handle = _core.Handle(self._core, grid._handle)
        with self._call() as call:
            options = filled(_core.TrackerOptions(), **self._options)
            options.world_from_camera = self._pose(call, world_from_camera)
            _core.vh_tracker_create(grid._handle, options, self._handle)

    @property
    def grid(self) -> Grid:
        return self._grid

    @staticmethod
    def _pose(call: _core.Call, world_from_camera: Array) -> _core.Array | None:
        return host_input(call, world_from_camera, "world_from_camera", (4, 4))

    def set_pose(self, world_from_camera: Array) -> None:
        """Puts the camera at rest at a pose: after a loop closure, or from another sensor."""
        with self._call() as call:
            _core.vh_tracker_set_pose(self._handle, self._pose(call, world_from_camera))

    def track(self, frame: Frame, *, wait: bool = True) -> Any:
        """A frame's Tracking, or None without `wait`. The grid does not change."""
        result = _core.Tracking() if wait else None
        with self._call() as call:
            job = frame_input(call, frame, self._grid._channels, posed=False)
            _core.vh_tracker_track(self._handle, job, result)
        return _tracking(result) if wait else None

    def step(
        self, frame: Frame, view: Camera | None = None, *, wait: bool = True, **raycast: Any
    ) -> Step:
        """One step of SLAM: tracks the frame, and fuses it if it is good.

        Given a `view`, it then casts the grid from the new pose, with `Grid.raycast`'s options.
        """
        if raycast and view is None:
            raise TypeError(f"{list(raycast)} are options of a ray cast; give a camera as `view`")
        result = _core.Tracking() if wait else None
        with self._call() as call:
            job = frame_input(call, frame, self._grid._channels, posed=False)
            cast, images = (None, None) if view is None else raycast_job(call, view, **raycast)
            _core.vh_tracker_step(self._handle, job, cast, result)
        return Step(_tracking(result) if wait else None, images)

    def result(self) -> Tracking:
        """The latest frame's result. Waits."""
        result = _core.Tracking()
        with self._call():
            _core.vh_tracker_get_result(self._handle, result)
        return _tracking(result)

    def __reduce__(self) -> tuple[Any, ...]:
        pose = self.result().world_from_camera
        return functools.partial(Tracker, **self._options), (self._grid, pose)
