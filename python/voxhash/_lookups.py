"""The calls of map.h that only read a map."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from . import _core, _values
from ._devices import Device, context_for
from ._frameworks import Array, Shape
from ._resource import FLOAT32, INT32, File, Resource
from ._values import Buffer

if TYPE_CHECKING:
    from ._map import Map


class Listing(NamedTuple):
    """The answer of a call that was given a `max_count`, so that it need not wait."""

    indices: Array
    """`max_count` entries, of which the first `live_count` mean something."""
    live_count: Array
    """One int32: how many there are, which may pass `max_count`."""


class Bounds(NamedTuple):
    """The box around all keys, ends included."""

    min: tuple[int, ...]
    max: tuple[int, ...]


class ReadOnlyMap(Resource):
    """The calls that leave a map's keys as they are. `Grid.map` has only these.

    A call that takes `keys` takes a (..., dims) array of integers or, with `voxel_size_m`, of
    points, whose keys are floor(point / voxel_size_m). Results have the shape (...). False in
    `mask` leaves an entry out, and so does a position from `live_count` on, which may be an array
    on the device.
    """

    def _describe(self, buffers: tuple[Buffer, ...]) -> None:
        options = self._options()
        self._keys_shape, self._key_types = (..., options.dims), (options.key_type,)
        self._buffers, self._inputs = buffers, _values.Inputs(buffers)
        self._is_on_device = self.device != "cpu"

    def _options(self) -> _core.MapOptions:
        options = _core.MapOptions()
        with self._call():
            _core.vh_map_get_options(self._handle, options)
        return options

    @property
    def dims(self) -> int:
        return self._keys_shape[1]

    @property
    def key_type(self) -> str:
        return self._key_types[0]

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        """The name, dtype and element's shape of each value buffer."""
        return self._buffers

    @property
    def options(self) -> dict[str, Any]:
        """The arguments that would create a map like this one."""
        options = _core.fields_of(self._options())
        del options["value_bytes"]
        return options | {"values": self._buffers, "center": options["center"][: self.dims]}

    @property
    def capacity(self) -> int:
        """Every index is below this."""
        with self._call():
            return _core.vh_map_capacity(self._handle)

    @property
    def rows(self) -> int:
        """The highest index in use, plus one. It is len() unless keys were erased. Waits."""
        with self._call():
            return _core.vh_map_rows(self._handle)

    def __len__(self) -> int:
        """The number of keys. Waits."""
        with self._call():
            return _core.vh_map_size(self._handle)

    def _batch(
        self, call: _core.Call, keys: Array, voxel_size_m: float | None, mask: Array, live: Array
    ) -> tuple[_core.Batch, Shape]:
        batch = _core.Batch()
        if voxel_size_m is None:
            batch.keys = lead = call.lead(keys, "keys", self._key_types, self._keys_shape)
        else:
            batch.points = lead = call.lead(keys, "points", FLOAT32, self._keys_shape)
            batch.voxel_size_m = voxel_size_m
        batch.count, shape = lead.count, lead.batch_shape
        if mask is not None or live is not None:
            leave_out(call, batch, shape, mask, live)
        return batch, shape

    def _locate(
        self, operation: str, keys: Array, voxel_size_m: float | None, mask: Array, live: Array
    ) -> Array:
        with self._call() as call:
            batch, shape = self._batch(call, keys, voxel_size_m, mask, live)
            batch.indices = indices = call.output(shape, "int32")
            _core.vh_map_apply(self._handle, operation, batch)
        return indices.object

    def find(
        self,
        keys: Array,
        *,
        voxel_size_m: float | None = None,
        mask: Array = None,
        live_count: Array = None,
    ) -> Array:
        """Each key's index, or -1."""
        return self._locate("find", keys, voxel_size_m, mask, live_count)

    def find_neighbors(
        self,
        keys: Array,
        offsets: int | Array = 27,
        *,
        voxel_size_m: float | None = None,
        mask: Array = None,
        live_count: Array = None,
    ) -> Array:
        """The index of each key plus each offset, or -1, in a (..., offsets) array.

        `offsets` is an array of `dims` columns, or 27, 26 or 6 for the standard neighbours along
        the last three coordinates, with x fastest.
        """
        with self._call() as call:
            batch, shape = self._batch(call, keys, voxel_size_m, mask, live_count)
            if isinstance(offsets, int | np.integer):
                batch.offset_count = offsets
            elif given := call.input(offsets, "offsets", INT32, self._keys_shape):
                batch.offsets, batch.offset_count = given, given.count
            batch.indices = indices = call.output((*shape, batch.offset_count), "int32")
            _core.vh_map_apply(self._handle, "find_neighbors", batch)
        return indices.object

    def active_indices(self, max_count: int | None = None) -> Array:
        """The indices in use, ascending. With `max_count` it returns a Listing, without waiting."""
        with self._call() as call:
            count = _core.vh_map_size(self._handle) if max_count is None else max_count
            indices, in_use = call.output((count,), "int32"), call.output((1,), "int32")
            _core.vh_map_active_indices(self._handle, indices, count, in_use)
        return indices.object if max_count is None else Listing(indices.object, in_use.object)

    def _view(self, address_in: Any, shape: Shape, dtype: str, writable: bool) -> Array:
        with self._call() as call:
            handle = self._handle
            pin = _core.Handle(self._core, handle)
            _core.vh_map_pin(handle, pin)
            shape = (_core.vh_map_capacity(handle), *shape)
            on_device = self._is_on_device
            view = self._share(
                call, address_in(handle), shape, dtype, pin, on_device=on_device, writable=writable
            )
        if on_device and isinstance(view, np.ndarray):
            view.flags.writeable = False  # a write to this copy would be lost
        return view

    def keys(self) -> Array:
        """A view of the key at each index of the capacity. Never write to it.

        Rows at free indices mean nothing. While a view lives, a call that would move or renumber
        the storage raises BufferError. JAX gets a copy instead, as NumPy does from a GPU.
        """
        return self._view(_core.vh_map_keys, (self.dims,), self.key_type, False)

    def values(self, buffer: str | int = 0) -> Array:
        """A view, as `keys` gives, of a value buffer by name or number. It may be written."""
        number = _values.number_of(self._buffers, buffer)
        _, dtype, shape = self._buffers[number]
        return self._view(lambda handle: _core.vh_map_values(handle, number), shape, dtype, True)

    def bounds(self) -> Bounds | None:
        """The box around all keys, or None if there is none. Waits."""
        ends = np.empty((2, self.dims), np.int64)
        with self._call():
            _core.vh_map_bounds(self._handle, *map(_core.address_of, ends))
        low, high = map(tuple, ends.tolist())
        return Bounds(low, high) if low <= high else None

    def stats(self) -> _core.MapStats:
        """The map's size, memory and probe lengths. Waits."""
        stats = _core.MapStats()
        with self._call():
            _core.vh_map_get_stats(self._handle, stats)
        return stats

    def clone(self, device: Device = None) -> Map:
        """A copy with the same indices and options, here or on another device."""
        from ._map import Map  # which derives from this class

        fixed = self._options().fixed_capacity
        context = self._context if device is None else context_for(device, fixed_capacity=fixed)
        clone = Map.__new__(Map)
        clone._place(context, None)
        clone.__setstate__(self.__getstate__())
        clone._handle = _core.Handle(clone._core)
        with self._call_with(clone):
            _core.vh_map_clone(self._handle, clone._core, clone._handle)
        clone._describe(self._buffers)
        return clone

    def save(self, file: File) -> None:
        """Writes keys, values and indices. A path's old file is replaced only by a whole one."""
        self._save(file, _core.vh_map_save, _core.vh_map_serialize)

    def __reduce__(self) -> tuple[Any, ...]:
        from ._map import Map

        return self._pickle(Map.load)

    def __repr__(self) -> str:
        return (
            f"<voxhash.{type(self).__name__} of {self.dims} x {self.key_type} keys and "
            f"{len(self._buffers)} value buffers, capacity {self.capacity}, on {self.device}>"
        )


def leave_out(
    call: _core.Call, batch: _core.Batch, shape: Shape, mask: Array, live_count: Array
) -> None:
    batch.mask = call.input(mask, "mask", ("bool",), shape)
    batch.live_count = call.input(live_count, "live_count", INT32, ())
