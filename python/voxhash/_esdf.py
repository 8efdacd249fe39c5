"""The Euclidean signed distance field of esdf.h."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any, NamedTuple

from . import _core
from ._devices import filled
from ._frameworks import Array
from ._grid import Grid
from ._resource import FLOAT32, POINTS, Resource


class Distances(NamedTuple):
    """What was not among the `outputs` is None."""

    distances_m: Array = None
    gradients: Array = None
    """They point away from obstacles, and are not normalised."""


_OUTPUTS = _core.Outputs(
    Distances, {"distances_m": ("float32", ()), "gradients": ("float32", (3,))}
)


class Esdf(Resource):
    """How far each point is from a grid's nearest surface, up to `range_m`.

    It is of the grid as that was at the field's creation, unpickling or last `update`.
    """

    def __init__(self, grid: Grid, range_m: float, *, min_views: int = 1) -> None:
        if not isinstance(grid, Grid):
            raise TypeError(f"`grid` is a {type(grid).__name__}; give a Grid")
        self._place_with(grid)
        self._grid, self._range_m, self._min_views = grid, range_m, min_views
        self._handle = _core.Handle(self._core, grid._handle)
        with self._call():
            options = filled(_core.EsdfOptions(), min_views=min_views)
            _core.vh_esdf_create(grid._handle, range_m, options, self._handle)
        self.update()

    @property
    def grid(self) -> Grid:
        return self._grid

    def update(self) -> None:
        """Takes in whatever has changed the grid, working only where it must. Waits."""
        with self._call():
            _core.vh_esdf_update(self._handle)

    def query(
        self, points: Array, *, outputs: Iterable[str] = ("distances_m", "gradients")
    ) -> Distances:
        """The field as of its last update, at (..., 3) points."""
        with self._call() as call:
            lead = call.lead(points, "points", FLOAT32, POINTS)
            call.refuse_gradient(points, "points")
            to = _core.Slice()  # for its two fields
            found: Distances = call.outputs(to, _OUTPUTS, outputs, lead.batch_shape)
            _core.vh_esdf_query(self._handle, lead, lead.count, to.distances_m, to.gradients)
        return found

    def slice(
        self,
        width: int,
        height: int,
        origin_m: Array,
        column_step_m: Array,
        row_step_m: Array,
        *,
        layers: int = 1,
        layer_step_m: Array = None,
        outputs: Iterable[str] = ("distances_m",),
    ) -> Distances:
        """Images of a plane: pixel [v, u] is at origin_m + u * column_step_m + v * row_step_m.

        For a robot with a height, each takes the least of `layers` points, `layer_step_m` apart.
        """
        job = _core.Slice()
        job.width, job.height, job.origin_m = width, height, origin_m
        job.column_step_m, job.row_step_m = column_step_m, row_step_m
        job.layers, job.layer_step_m = layers, layer_step_m
        with self._call() as call:
            found: Distances = call.outputs(
                job, _OUTPUTS, outputs, _core.image_shape(width, height)
            )
            _core.vh_esdf_slice(self._handle, job)
        return found

    def stats(self) -> _core.EsdfStats:
        """The field's extent and memory, and the work of the last update. Waits."""
        stats = _core.EsdfStats()
        with self._call():
            _core.vh_esdf_get_stats(self._handle, stats)
        return stats

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(Esdf, min_views=self._min_views), (self._grid, self._range_m)
