"""The hash map of map.h."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

from . import _core, _open3d, _values
from ._devices import Device, context_for, filled
from ._frameworks import Array, ArrayKind, Shape, dtype_name
from ._lookups import ReadOnlyMap, leave_out
from ._resource import INDICES, INT32, File
from ._values import Values


class Activation(NamedTuple):
    indices: Array
    """Each key's buffer index, as int32; -1 for an entry that was left out."""
    is_new: Array
    """True at a new key's first appearance."""


class Reduction(NamedTuple):
    """A row for each index. What was not among the `outputs` is None."""

    counts: Array = None
    means: Array = None
    sums: Array = None
    mins: Array = None
    maxs: Array = None


_BOTH = Activation._fields
_ACTIVATION = _core.Outputs(Activation, {"indices": ("int32", ()), "is_new": ("bool", ())})
_COUNTS = {"counts": ("int32", ())}
_COUNTING = _core.Outputs(Reduction, _COUNTS)


@functools.cache
def _reducing(dtype: str, entry: Shape) -> _core.Outputs:
    if 0 in entry:
        raise ValueError("`values` has no channel")
    sums = "float32" if dtype == "float32" else "int64"
    dtypes = {"means": "float32", "sums": sums, "mins": dtype, "maxs": dtype}
    return _core.Outputs(Reduction, _COUNTS | {name: (of, entry) for name, of in dtypes.items()})


class Map(ReadOnlyMap):
    """A hash map from keys of `dims` integers to buffer indices.

    Every key is legal, and the same calls give the same indices on every device. An index holds
    until its key is erased or the map is compacted. A call that fails changes nothing.

    `values` lists the value buffers: "float32", ("uint8", 3), a list of such, or a dict of them by
    name. With `fixed_capacity`, batch calls never wait; a batch that does not fit gets -1 for
    every index, and the next `wait` raises FullError. Results are of the kind of array that a
    call is given. Calls that are given none use `arrays` or, without it, the kind given last.
    """

    def __init__(
        self,
        dims: int = 3,
        *,
        key_type: Literal["int16", "int32", "int64"] | Any = "int32",
        values: Values = None,
        capacity: int | None = None,
        fixed_capacity: bool = False,
        max_batch: int | None = None,
        max_channels: int | None = None,
        center: Sequence[int] | None = None,
        device: Device = "auto",
        arrays: ArrayKind | None = None,
    ) -> None:
        if dims == 0:  # which to the library means its default
            raise ValueError("`dims` is 0; give 1 to 6")
        buffers = _values.parse(values)
        options = filled(
            _core.MapOptions(),
            dims=dims,
            key_type=dtype_name(key_type),
            value_bytes=[buffer.bytes for buffer in buffers],
            capacity=capacity,
            fixed_capacity=fixed_capacity,
            max_batch=max_batch,
            max_channels=max_channels,
            center=center,
        )
        self._place(context_for(device, fixed_capacity=fixed_capacity), arrays)
        self._handle = _core.Handle(self._core)
        with self._call():
            _core.vh_map_create(self._core, options, self._handle)
        self._describe(buffers)

    @classmethod
    def load(
        cls,
        file: File,
        *,
        values: Values = None,
        device: Device = "auto",
        arrays: ArrayKind | None = None,
        **options: Any,
    ) -> Map:
        """Reads a saved map, with the constructor's options.

        A file has the sizes of the values but not their types. Without `values` they are uint8.
        """
        buffers = _values.parse(values)
        if "key_type" in options:
            options["key_type"] = dtype_name(options["key_type"])
        given = filled(_core.MapOptions(), value_bytes=[b.bytes for b in buffers], **options)
        loaded = cls.__new__(cls)
        loaded._place(context_for(device, fixed_capacity=given.fixed_capacity), arrays)
        loaded._load(file, given, _core.vh_map_load, _core.vh_map_deserialize)
        sizes = loaded._options().value_bytes
        loaded._describe(buffers or _values.parse([("uint8", size) for size in sizes if size]))
        return loaded

    @classmethod
    def from_open3d(cls, file: File, **options: Any) -> Map:
        """Reads the .npz of an Open3D HashMap or HashSet, with the constructor's options.

        Each key's index is its row in the file. `capacity` is raised to fit.
        """
        keys, values = _open3d.read_map(file)
        options["capacity"] = max(options.get("capacity") or 0, len(keys))
        buffers = [(array.dtype, array.shape[1:]) for array in values]
        loaded = cls(keys.shape[1], key_type=keys.dtype, values=buffers, **options)
        step = options.get("max_batch") or max(len(keys), 1)
        with _open3d.blaming(file):
            for at in range(0, len(keys), step):
                loaded.insert(keys[at : at + step], [array[at : at + step] for array in values])
            if len(loaded) != len(keys):
                raise ValueError("some of its keys are repeated")
        return loaded

    def _add(
        self,
        operation: str,
        keys: Array,
        values: Any,
        voxel_size_m: float | None,
        mask: Array,
        live: Array,
    ) -> Activation:
        with self._call() as call:
            batch, shape = self._batch(call, keys, voxel_size_m, mask, live)
            if operation != "activate":
                batch.values = self._inputs.pack(call, values, shape)
            added: Activation = call.outputs(batch, _ACTIVATION, _BOTH, shape)
            _core.vh_map_apply(self._handle, operation, batch)
        return added

    def activate(
        self,
        keys: Array,
        *,
        voxel_size_m: float | None = None,
        mask: Array = None,
        live_count: Array = None,
    ) -> Activation:
        """Gives each key an index, adding those that are absent.

        New keys take the lowest free indices in order of first appearance, with values of zero.
        """
        return self._add("activate", keys, None, voxel_size_m, mask, live_count)

    def voxelize(
        self, points: Array, voxel_size_m: float, *, mask: Array = None, live_count: Array = None
    ) -> Activation:
        """Activates the voxel of each point. One that is not finite, or out of range, gets -1."""
        return self._add("activate", points, None, voxel_size_m or 0, mask, live_count)

    def insert(
        self,
        keys: Array,
        values: Any = None,
        *,
        voxel_size_m: float | None = None,
        mask: Array = None,
        live_count: Array = None,
    ) -> Activation:
        """Activates, and gives each new key the values at its first appearance.

        `values` is an array, a list with an array or None for each buffer, or a dict of some.
        """
        return self._add("insert", keys, values, voxel_size_m, mask, live_count)

    def assign(
        self,
        keys: Array,
        values: Any,
        *,
        voxel_size_m: float | None = None,
        mask: Array = None,
        live_count: Array = None,
    ) -> Activation:
        """As `insert`, but old keys too take the values at their first appearance."""
        return self._add("assign", keys, values, voxel_size_m, mask, live_count)

    def erase(
        self,
        keys: Array,
        *,
        voxel_size_m: float | None = None,
        mask: Array = None,
        live_count: Array = None,
    ) -> Array:
        """Removes the keys that are present. Returns the index that each had, or -1."""
        return self._locate("erase", keys, voxel_size_m, mask, live_count)

    def erase_indices(
        self, indices: Array, *, mask: Array = None, live_count: Array = None
    ) -> None:
        """Removes the keys at these indices. Those that hold no key are passed over."""
        with self._call() as call:
            batch = _core.Batch()
            batch.keys = given = call.lead(indices, "indices", INT32, INDICES)
            batch.count = given.count
            leave_out(call, batch, given.batch_shape, mask, live_count)
            _core.vh_map_apply(self._handle, "erase_indices", batch)

    def reduce(
        self,
        indices: Array,
        values: Array = None,
        *,
        outputs: Iterable[str] | None = None,
        rows: int | None = None,
    ) -> Reduction:
        """Gathers a value, or a row of channels, for each index. No bit depends on their order.

        `outputs` names fields of Reduction, by default the counts and means. Each has `rows` rows,
        by default `self.rows`, for which it waits. Other indices, such as -1, are left out.
        """
        with self._call() as call:
            job = _core.Reduction()
            job.indices = lead = call.lead(indices, "indices", INT32, INDICES)
            job.count, each = lead.count, lead.batch_shape
            job.rows = rows = _core.vh_map_rows(self._handle) if rows is None else rows
            known = _COUNTING
            default: tuple[str, ...] = ("counts",)
            if given := call.input(values, "values", ("float32", "int32", "uint8"), (*each, -1)):
                call.refuse_gradient(values, "values")
                job.values, job.type, job.channels = given, given.dtype, given.length(len(each))
                known = _reducing(given.dtype, given.shape[len(each) : len(each) + 1])
                default = ("counts", "means")
            reduced: Reduction = call.outputs(
                job, known, default if outputs is None else outputs, (rows,)
            )
            _core.vh_map_reduce(self._handle, job)
        return reduced

    def clear(self) -> None:
        """Removes every key, keeping the capacity."""
        with self._call():
            _core.vh_map_clear(self._handle)

    def reserve(self, capacity: int) -> None:
        """Raises the capacity if it is lower, also a fixed one. Indices stay."""
        with self._call():
            _core.vh_map_reserve(self._handle, capacity)

    def compact(self) -> Array:
        """Renumbers the keys from 0, in order. Returns each old index's new one, or -1."""
        with self._call() as call:
            new_from_old = call.output((_core.vh_map_capacity(self._handle),), "int32")
            _core.vh_map_compact(self._handle, new_from_old)
        return new_from_old.object

    def shrink(self) -> None:
        """Lowers the capacity to `rows`. Indices stay, so compact first to free the most."""
        with self._call():
            _core.vh_map_shrink(self._handle)
