"""A grid block by block: its map, rules of your own, and blocks.h."""

from __future__ import annotations

import functools
from collections.abc import Iterable

import numpy as np

from . import _core
from ._devices import Context
from ._frames import Channel, Frame, frame_input
from ._frameworks import Array, Shape, to_numpy
from ._lookups import Listing, ReadOnlyMap
from ._resource import INDICES, INT32, UINT8, Path, Resource, encoded
from ._values import Buffer

_USUAL_TOUCH = 1 << 14  # blocks. A frame of more is marked again, once their number is known


class _BlockMap(ReadOnlyMap):
    def __init__(self, grid: Blocks) -> None:
        self._place_with(grid)
        self._grid = grid._handle  # not the grid, which holds this
        sums = 2 if grid._has_color else 1
        sizes = [size for size in self._options().value_bytes if size]
        # Signed, because the frameworks have few operations on uint64.
        kinds: list[tuple[str, Shape]] = [("int64", (8, 8, 8))] * sums
        kinds += [("uint8", (size,)) for size in sizes[sums:]]
        self._describe(tuple(Buffer(number, *kind) for number, kind in enumerate(kinds)))
        if grid._has_budget:
            self._is_on_device = False

    @property
    def _handle(self) -> _core.Handle:  # type: ignore[override]
        handle = _core.Handle(self._core, self._grid)
        _core.vh_grid_map(self._grid, handle)
        return handle


class Blocks(Resource):
    _channels: tuple[Channel, ...]
    _has_color: bool
    _has_budget: bool

    @functools.cached_property
    def map(self) -> ReadOnlyMap:
        """The map from block coordinates to voxels. A view of it pins the grid.

        `map.values(0)[index, z, y, x]` packs a voxel's sums, as vh_grid_map describes.
        """
        return _BlockMap(self)

    def touch(self, frame: Frame, max_count: int | None = None) -> Array:
        """Allocates the blocks that fusing the frame would update, and lists their indices.

        Given `max_count`, it does not wait for their number, and returns a Listing.
        """
        with self._call() as call:
            job = frame_input(call, frame, self._channels)
            if max_count is not None:
                indices, count = call.output((max_count,), "int32"), call.output((1,), "int32")
                _core.vh_grid_touch(self._handle, job, indices, max_count, count)
                return Listing(indices.object, count.object)
            room, counted = 0, np.array(_USUAL_TOUCH, np.int32)
            while counted > room:
                room = int(counted)
                indices = call.output((room,), "int32")
                _core.vh_grid_touch(self._handle, job, indices, room, _core.address_of(counted))
        return indices.object[: int(counted)]

    def voxel_centers(self, indices: Array) -> Array:
        """The voxels' positions in metres, as [block, z, y, x, axis]; NaN for a free index."""
        with self._call() as call:
            given = call.lead(indices, "indices", INT32, INDICES)
            centres = call.output((*given.batch_shape, 8, 8, 8, 3), "float32")
            _core.vh_grid_voxel_centers(self._handle, given, given.count, centres)
        return centres.object

    def list_blocks(self, *, observed: bool = False) -> Array:
        """The blocks' keys in z, y, x order; with `observed`, not those that are all zero."""
        with self._call() as call:
            count = _core.vh_grid_list_blocks(self._handle, observed, None, 0)
            keys = call.output((count, 3), "int32")
            _core.vh_grid_list_blocks(self._handle, observed, keys, count)
        return keys.object

    def get_blocks(self, keys: Array) -> Array:
        """A row of bytes with the sums of each block; zeros for an absent one."""
        with self._call() as call:
            given = call.lead(keys, "keys", INT32, (-1, 3))
            sums = call.output((given.count, _core.vh_grid_block_bytes(self._handle)), "uint8")
            _core.vh_grid_get_blocks(self._handle, given, given.count, sums)
        return sums.object

    def add_blocks(self, keys: Array, sums: Array) -> None:
        """Adds, exactly, what `get_blocks` gave for a grid of the same options."""
        with self._call() as call:
            given = call.lead(keys, "keys", INT32, (-1, 3))
            shape = (given.count, _core.vh_grid_block_bytes(self._handle))
            _core.vh_grid_add_blocks(
                self._handle, given, shape[0], call.input(sums, "sums", UINT8, shape)
            )

    def save_blocks(
        self, path: Path, blocks: Iterable[tuple[Array, Array]], count: int, *, halvings: int = 0
    ) -> None:
        """Saves a grid like this one that is never whole in memory.

        `blocks` yields `count` observed blocks in z, y, x order, each as its key and its sums.
        """
        remaining, size = iter(blocks), _core.vh_grid_block_bytes(self._handle)
        host = Context("cpu")

        def record() -> tuple[object, object]:
            key, sums = next(remaining, (None, None))
            if key is None:
                raise ValueError(f"`blocks` has fewer than `count`, {count}")
            with host._call() as call:
                head = call.input(to_numpy(key), "key", INT32, (3,))
                return head, call.input(to_numpy(sums), "sums", UINT8, (size,))

        with self._call():
            _core.vh_grid_save_blocks(self._handle, record, count, halvings, encoded(path))

    def erase_blocks(self, keys: Array) -> None:
        """Removes those of the blocks that are present."""
        with self._call() as call:
            given = call.lead(keys, "keys", INT32, (-1, 3))
            _core.vh_grid_erase_blocks(self._handle, given, given.count)
