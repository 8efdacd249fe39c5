"""A grid block by block: its map, rules of your own, and blocks.h."""

from __future__ import annotations

from collections.abc import Iterable

from . import _core
from ._frames import Channel, Frame, frame_input
from ._frameworks import Array, Shape, named, to_numpy
from ._lookups import Listing, ReadOnlyMap
from ._resource import INT32, UINT8, Path, Resource, encoded
from ._values import Buffer


class _BlockMap(ReadOnlyMap):
    def __init__(self, grid: Blocks) -> None:
        self._place_with(grid)
        self._grid = grid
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
        handle = _core.Handle(self._core, self._grid._handle)
        _core.vh_grid_map(self._grid._handle, handle)
        return handle


class Blocks(Resource):
    _channels: tuple[Channel, ...]
    _has_color: bool
    _has_budget: bool

    @property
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
            counted = call.input([0], "count", INT32, ())
            assert counted
            _core.vh_grid_touch(self._handle, job, None, 0, counted)
            length = int(counted.object[0])
            indices = call.output((length,), "int32")
            _core.vh_grid_touch(self._handle, job, indices, length, None)
        return indices.object

    def voxel_centers(self, indices: Array) -> Array:
        """The voxels' positions in metres, as [block, z, y, x, axis]; NaN for a free index."""
        with self._call() as call:
            given = call.lead(indices, "indices", INT32, (-1,))
            centres = call.output((given.length(0), 8, 8, 8, 3), "float32")
            _core.vh_grid_voxel_centers(self._handle, given, given.length(0), centres)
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
            sums = call.output((given.length(0), _core.vh_grid_block_bytes(self._handle)), "uint8")
            _core.vh_grid_get_blocks(self._handle, given, given.length(0), sums)
        return sums.object

    def add_blocks(self, keys: Array, sums: Array) -> None:
        """Adds, exactly, what `get_blocks` gave for a grid of the same options."""
        with self._call() as call:
            given = call.lead(keys, "keys", INT32, (-1, 3))
            shape = (given.length(0), _core.vh_grid_block_bytes(self._handle))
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

        def record() -> bytes:
            key, sums = next(remaining, (None, None))
            if key is None:
                raise ValueError(f"`blocks` has fewer than `count`, {count}")
            host = named("numpy")
            head = host.convert(to_numpy(key), "key", INT32, (3,)).tobytes()
            return bytes(
                head.ljust(16) + host.convert(to_numpy(sums), "sums", UINT8, (size,)).tobytes()
            )

        with self._call():
            _core.vh_grid_save_blocks(self._handle, record, count, halvings, encoded(path))

    def erase_blocks(self, keys: Array) -> None:
        """Removes those of the blocks that are present."""
        with self._call() as call:
            given = call.lead(keys, "keys", INT32, (-1, 3))
            _core.vh_grid_erase_blocks(self._handle, given, given.length(0))
