"""Meshes of a grid: mesh.h, and the parts of blocks.h."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from . import _core
from ._devices import Context, filled
from ._frameworks import Array, Shape, named, to_numpy
from ._reading import ChannelValues, Reading
from ._resource import FLOAT32, INDICES, INT32, POINTS

_COUNTS = ("first_vertex", "vertex_count", "first_triangle", "triangle_count")
PIECE = np.dtype([("key", "int32", 3), *((name, "uint32") for name in _COUNTS)])


class Mesh(NamedTuple):
    """Welded triangles, counter-clockwise when seen from free space."""

    positions: Array
    normals: Array
    colors: Array
    """uint8; None with `depth_only`."""
    triangles: Array


class MeshUpdate(NamedTuple):
    """A viewer drops the removed pieces, and puts each other one in place of any with its key."""

    mesh: Mesh
    """The pieces end to end. Vertex numbers count from each piece's own first."""
    pieces: Any
    """NumPy records of key, first_vertex, vertex_count, first_triangle and triangle_count."""
    removed: Any
    """A NumPy array of keys."""


class MeshPart(NamedTuple):
    """The vertices and triangles of a box of blocks, in NumPy arrays, as vh_mesh_part has them."""

    mesh: Mesh
    pieces: Any
    """Records as in a MeshUpdate: the box's own `piece_count`, and then the borrowed ones."""
    piece_count: int

    def renumbered(self, first_vertices: Array) -> Mesh:
        """`mesh` with the whole mesh's vertex numbers, given each piece's first vertex there."""
        pieces = np.ascontiguousarray(self.pieces, PIECE).view("int32")
        context = Context("cpu")  # which must outlive the call
        with context._call() as call:
            firsts = call.lead(
                to_numpy(first_vertices), "first_vertices", INT32, (len(self.pieces),)
            )
            triangles = call.lead(np.array(self.mesh.triangles), "triangles", INT32, (-1, 3))
            records = call.lead(pieces.reshape(-1, 7), "pieces", INT32, (-1, 7))
            _core.vh_mesh_part_renumber(records, triangles, firsts)
        return self.mesh._replace(triangles=triangles.object)


_Reader = Callable[[int, Shape, str], Array]


def _numpy_views(call: _core.Call, owner: _core.Handle) -> _Reader:
    return lambda at, shape, dtype: call.view(named("numpy"), at, shape, dtype, False, True, owner)


def _pieces(call: _core.Call, owner: _core.Handle, address: int, count: int) -> Any:
    return _numpy_views(call, owner)(address, (count * PIECE.itemsize,), "uint8").view(PIECE)


class Meshing(Reading):
    _has_color: bool

    def _mesh(self, mesh: _core.Mesh, read: _Reader) -> Mesh:
        shape = (mesh.vertex_count, 3)
        return Mesh(
            read(mesh.positions, shape, "float32"),
            read(mesh.normals, shape, "float32"),
            read(mesh.colors, shape, "uint8") if self._has_color else None,
            read(mesh.triangles, (mesh.triangle_count, 3), "int32"),
        )

    def _reader(self, call: _core.Call, owner: _core.Handle) -> _Reader:
        """Device arrays are copied, since only their framework can tell when they are free."""
        if call.on_device:
            return lambda at, shape, dtype: self._copy(call, at, shape, dtype)
        return lambda at, shape, dtype: self._share(call, at, shape, dtype, owner, on_device=False)

    def _mesh_options(self, call: _core.Call, min_views: int) -> _core.MeshOptions:
        return filled(_core.MeshOptions(), min_views=min_views, on_device=call.on_device)

    def extract_mesh(self, *, min_views: int = 1, points_only: bool = False) -> Mesh:
        """Marching cubes over the voxels that have `min_views` samples. Waits."""
        with self._call() as call:
            made = _core.Handle(self._core)
            options = filled(self._mesh_options(call, min_views), points_only=points_only)
            _core.vh_grid_extract_mesh(self._handle, options, made)
            return self._mesh(_core.mesh_of(made), self._reader(call, made))

    def update_mesh(self, *, min_views: int = 1) -> MeshUpdate:
        """Meshes the blocks that have changed since the last update. Waits."""
        with self._call() as call:
            made = _core.Handle(self._core)
            _core.vh_grid_update_mesh(self._handle, self._mesh_options(call, min_views), made)
            update = _core.update_of(made)
            return MeshUpdate(
                self._mesh(update.mesh, self._reader(call, made)),
                _pieces(call, made, update.pieces, update.piece_count).copy(),
                _numpy_views(call, made)(update.removed, (update.removed_count, 3), "int32").copy(),
            )

    def extract_part(self, min_key: Array, max_key: Array, *, min_views: int = 1) -> MeshPart:
        """Meshes the blocks with min_key <= key < max_key, to be joined with other boxes'."""
        with self._call() as call:
            made = _core.Handle(self._core)
            box = call.input(
                [to_numpy(min_key), to_numpy(max_key)], "min_key, max_key", INT32, (2, 3)
            )
            options = filled(_core.MeshOptions(), min_views=min_views)
            _core.vh_grid_extract_part(self._handle, options, box, made)
            part = _core.part_of(made)
            pieces = _pieces(call, made, part.pieces, part.piece_count + part.borrowed_count)
            return MeshPart(
                self._mesh(part.mesh, _numpy_views(call, made)), pieces, part.piece_count
            )

    def mesh_channel(
        self, mesh: Mesh, channel: int = 0, *, outputs: Iterable[str] | None = None
    ) -> ChannelValues:
        """A channel at each vertex of a mesh of this grid, as `query_channel` gives it."""
        with self._call() as call:
            positions = call.lead(mesh.positions, "positions", FLOAT32, POINTS)
            given = filled(_core.Mesh(), positions=positions, vertex_count=positions.count)
            job, values = self._channel_job(call, channel, outputs, positions.batch_shape)
            _core.vh_grid_mesh_channel(self._handle, given, job)
        return values

    def mark_changed(self, indices: Array) -> None:
        """Tells mesh updates and distance fields of your own writes to these blocks of `map`."""
        with self._call() as call:
            given = call.lead(indices, "indices", INT32, INDICES)
            _core.vh_grid_mark_changed(self._handle, given, given.count)

    def mark_all_changed(self) -> None:
        """Makes the next update give every piece, as a new viewer needs."""
        with self._call():
            _core.vh_grid_mark_all_changed(self._handle)
