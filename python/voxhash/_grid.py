"""The TSDF grid of grid.h, scan.h and submap.h."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, TypeAlias

from . import _core, _open3d
from ._blocks import Blocks
from ._devices import Device, context_for, filled
from ._frames import Channel, Frame, Scan, frame_input, pose_input, scan_input
from ._frameworks import Array, ArrayKind
from ._meshes import Meshing
from ._resource import FLOAT32, INT32, File, Path, encoded, host_input

Side: TypeAlias = Literal["inside", "outside"]


def _options(
    call: _core.Call, channels: Sequence[Channel] = (), **fields: Any
) -> _core.GridOptions:
    options = filled(_core.GridOptions(), **fields)
    if channels:
        structs = [filled(_core.Channel(), **Channel(*each)._asdict()) for each in channels]
        options.channels, options.channel_count = call.pack(structs), len(structs)
    return options


class Grid(Meshing, Blocks):
    """A sparse grid of truncated signed distances, in blocks of 8 x 8 x 8 voxels.

    A voxel holds integer sums, so neither the order of frames nor the device changes a bit, unless
    `carve`, `max_weight` or `decay` is used. A call that fails changes nothing.

    Options left None take the defaults of vh_grid_options. With `fixed_capacity`, a frame that
    does not fit is dropped, and the next `wait` raises FullError. Results are of the kind of array
    that a call is given. Calls that are given none, such as `raycast` and `extract_mesh`, use
    `arrays` or, without it, the kind of the depth or points given last.
    """

    def __init__(
        self,
        voxel_size_m: float,
        *,
        truncation_voxels: float | None = None,
        depth_only: bool = False,
        capacity: int | None = None,
        fixed_capacity: bool = False,
        max_pixels: int | None = None,
        max_points: int | None = None,
        free_space: bool = False,
        carve: bool = False,
        max_weight: int | None = None,
        free_space_capacity: int | None = None,
        channels: Sequence[Channel] = (),
        memory_budget_bytes: int | None = None,
        device: Device = "auto",
        arrays: ArrayKind | None = None,
    ) -> None:
        self._place(context_for(device, fixed_capacity=fixed_capacity), arrays)
        self._handle = _core.Handle(self._core)
        with self._call() as call:
            options = _options(
                call,
                channels,
                truncation_voxels=truncation_voxels,
                depth_only=depth_only,
                capacity=capacity,
                fixed_capacity=fixed_capacity,
                max_pixels=max_pixels,
                max_points=max_points,
                free_space=free_space,
                carve=carve,
                max_weight=max_weight,
                free_space_capacity=free_space_capacity,
                memory_budget_bytes=memory_budget_bytes,
            )
            _core.vh_grid_create(self._core, voxel_size_m, options, self._handle)
        self._describe()

    @classmethod
    def load(
        cls, file: File, *, device: Device = "auto", arrays: ArrayKind | None = None, **options: Any
    ) -> Grid:
        """Reads a saved grid, with the constructor's options. Those that it has must agree."""
        calls = _core.vh_grid_load, _core.vh_grid_deserialize
        return cls._loaded(
            lambda grid, given: grid._load(file, given, *calls), device, arrays, options
        )

    @classmethod
    def load_part(
        cls,
        path: Path,
        part: int,
        parts: int,
        *,
        device: Device = "auto",
        arrays: ArrayKind | None = None,
        **options: Any,
    ) -> Grid:
        """Reads share `part`, from 0, of `parts` equal shares of a file's blocks."""

        def read(grid: Grid, given: _core.GridOptions) -> None:
            grid._handle = _core.Handle(grid._core)
            _core.vh_grid_load_part(grid._core, encoded(path), part, parts, given, grid._handle)

        return cls._loaded(read, device, arrays, options)

    @classmethod
    def _loaded(
        cls,
        read: Callable[[Grid, _core.GridOptions], None],
        device: Device,
        arrays: ArrayKind | None,
        options: dict[str, Any],
    ) -> Grid:
        loaded = cls.__new__(cls)
        fixed = bool(options.get("fixed_capacity"))
        loaded._place(context_for(device, fixed_capacity=fixed), arrays)
        with loaded._call() as call:
            read(loaded, _options(call, **options))
        loaded._describe()
        return loaded

    @classmethod
    def from_open3d(cls, file: File, *, truncation_voxels: float = 8, **options: Any) -> Grid:
        """Reads the .npz of an Open3D VoxelBlockGrid, with the constructor's options.

        The file does not record its truncation: give the `trunc_voxel_multiplier` that fused it.
        """
        voxel_size_m, *arrays = _open3d.read_grid(file)
        options.setdefault("depth_only", arrays[-1] is None)
        grid = cls(voxel_size_m, truncation_voxels=truncation_voxels, **options)
        with _open3d.blaming(file):
            grid.import_blocks(*arrays, lattice="corners")
        return grid

    def _describe(self) -> None:
        options = self.options
        self._channels, self._has_color = options["channels"], not options["depth_only"]
        self._has_budget = bool(options["memory_budget_bytes"])

    def save(self, file: File) -> None:
        """Equal voxels give equal bytes. A path's old file is replaced only by a whole one."""
        self._save(file, _core.vh_grid_save, _core.vh_grid_serialize)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._pickle(Grid.load)

    def __repr__(self) -> str:
        return f"<voxhash.Grid of {self.voxel_size_m:g} m voxels on {self.device}>"

    @property
    def voxel_size_m(self) -> float:
        return _core.vh_grid_voxel_size_m(self._handle)

    @property
    def options(self) -> dict[str, Any]:
        """The keyword arguments that would create a grid like this one."""
        options = _core.GridOptions()
        with self._call():
            _core.vh_grid_get_options(self._handle, options)
        fields = _core.fields_of(options)
        channels = [_core.channel_of(options, i) for i in range(fields.pop("channel_count"))]
        return fields | {"channels": tuple(Channel(**_core.fields_of(each)) for each in channels)}

    def stats(self) -> _core.GridStats:
        """The number of blocks, the capacity and the memory held. Waits."""
        stats = _core.GridStats()
        with self._call():
            _core.vh_grid_get_stats(self._handle, stats)
        return stats

    def fuse(self, frame: Frame) -> None:
        """Allocates the blocks that the frame sees, and adds its samples to their voxels."""
        with self._call() as call:
            _core.vh_grid_fuse(self._handle, frame_input(call, frame, self._channels))

    def fuse_batch(self, frames: Iterable[Frame]) -> None:
        """Fuses up to 256 frames, all or none, in less time than one by one."""
        frames = list(frames)
        with self._call() as call:
            jobs = [frame_input(call, frame, self._channels) for frame in frames]
            _core.vh_grid_fuse_batch(self._handle, call.pack(jobs), len(jobs))

    def remove_frame(self, frame: Frame) -> None:
        """Takes back the samples that `fuse` adds for this frame."""
        with self._call() as call:
            _core.vh_grid_remove_frame(self._handle, frame_input(call, frame, self._channels))

    def move_frame(self, frame: Frame, new_world_from_camera: Array) -> None:
        """Removes the frame at its pose and fuses it at another: both, or neither."""
        with self._call() as call:
            job = frame_input(call, frame, self._channels)
            pose = pose_input(call, new_world_from_camera, "new_world_from_camera")
            _core.vh_grid_move_frame(self._handle, job, pose)

    def check_pose(self, world_from_camera: Array) -> None:
        """Raises ValueError, saying why, unless the grid would take this pose."""
        with self._call() as call:
            pose = host_input(call, world_from_camera, "world_from_camera", (4, 4))
            _core.vh_grid_check_pose(self._handle, pose)

    def fuse_scan(self, scan: Scan) -> None:
        """Gives each voxel near a scan's points one sample."""
        with self._call() as call:
            _core.vh_grid_fuse_scan(self._handle, scan_input(call, scan, self._channels))

    def remove_scan(self, scan: Scan) -> None:
        """Takes back the samples that `fuse_scan` adds for this scan."""
        with self._call() as call:
            _core.vh_grid_remove_scan(self._handle, scan_input(call, scan, self._channels))

    def merge(self, other: Grid, grid_from_other: Array = None) -> None:
        """Adds the samples of a grid on any device: exactly, if their voxels coincide. Waits."""
        if not isinstance(other, Grid):
            raise TypeError(f"`other` is a {type(other).__name__}; give a Grid")
        with self._call_with(other) as call:
            pose = host_input(call, grid_from_other, "grid_from_other", (4, 4))
            _core.vh_grid_merge(self._handle, other._handle, pose)

    def import_blocks(
        self,
        keys: Array,
        tsdf: Array,
        weights: Array,
        colors: Array = None,
        *,
        lattice: Literal["corners", "centers"],
        voxel_size_m: float | None = None,
        truncation_voxels: float | None = None,
    ) -> None:
        """Adds blocks of running means, as `merge` would add a grid that held them. Waits.

        `tsdf`, from -1 to 1, and `weights` are [block, z, y, x], and `colors`, from 0 to 255, has
        a last axis of 3. Voxel i is at i * size on Open3D's lattice, "corners", and at
        (i + 0.5) * size on ours, "centers". The size and truncation default to the grid's.
        """
        with self._call() as call:
            job = _core.TsdfBlocks()
            job.lattice = lattice
            job.voxel_size_m = self.voxel_size_m if voxel_size_m is None else voxel_size_m
            job.truncation_voxels = truncation_voxels or self.options["truncation_voxels"]
            rows = call.input(keys, "keys", INT32, (-1, 3))
            means = call.input(tsdf, "tsdf", FLOAT32, (-1, -1, -1, -1))
            if not (rows and means and means.length(1)):
                raise TypeError("`keys` or `tsdf` is None, or the blocks have no voxel")
            job.keys, job.count, job.tsdf, job.block_side = rows, rows.count, means, means.length(1)
            shape, types = (job.count, *[job.block_side] * 3), ("float32", "uint16")
            if means.shape[:4] != shape:
                raise ValueError(f"`tsdf` has the shape {means.shape}; give {shape}")
            if given := call.input(weights, "weights", types, shape):
                job.weights, job.weight_type = given, given.dtype
            if given := call.input(colors, "colors", types, (*shape, 3)):
                job.colors, job.color_type = given, given.dtype
            _core.vh_grid_import(self._handle, job)

    def erase_box(self, min_m: Array, max_m: Array, side: Side = "inside") -> None:
        """Removes the blocks whose centres are on that side of a box."""
        with self._call() as call:
            ends = host_input(call, min_m, "min_m", (3,)), host_input(call, max_m, "max_m", (3,))
            _core.vh_grid_erase_box(self._handle, *ends, side)

    def erase_ball(self, center_m: Array, radius_m: float, side: Side = "inside") -> None:
        """Removes the blocks whose centres are on that side of a ball."""
        with self._call() as call:
            centre = host_input(call, center_m, "center_m", (3,))
            _core.vh_grid_erase_ball(self._handle, centre, radius_m, side)

    def decay(self, keep: float) -> None:
        """Keeps this share of each voxel's samples, and frees the blocks that are left empty."""
        with self._call():
            _core.vh_grid_decay(self._handle, keep)

    def prune(self) -> None:
        """Frees the blocks that hold no sample. No mesh, query or file changes."""
        with self._call():
            _core.vh_grid_prune(self._handle)

    def clear(self) -> None:
        """Removes every block, keeping the capacity."""
        with self._call():
            _core.vh_grid_clear(self._handle)

    def reserve(self, blocks: int) -> None:
        """Raises the capacity if it is lower, also a fixed one."""
        with self._call():
            _core.vh_grid_reserve(self._handle, blocks)
