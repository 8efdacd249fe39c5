"""Has Open3D write the .npz files of this folder. Those here come from version 0.20.

Each grid is the scene, fused from six views. Beside it is Open3D's own mesh of that grid.
"""

from pathlib import Path

import numpy as np
import open3d as o3d
import open3d.core as o3c
from scene import CAMERA, PATCH_M, VOXEL_M, views

HERE = Path(__file__).parent

# Name: block side, truncation in voxels, type of weights and colours, whether it has colours.
# Open3D cannot fuse uint16 weights without colours.
GRIDS = {
    "grid16_float32": (16, 8.0, o3c.float32, True),
    "grid16_uint16": (16, 8.0, o3c.uint16, True),
    "grid8_uint16": (8, 4.0, o3c.uint16, True),
    "grid8_float32_plain": (8, 8.0, o3c.float32, False),
}


def write_grid(name, side, truncation, dtype, colored):
    # Not in the usual order, since readers must go by the names.
    attributes = [("weight", dtype, 1), ("tsdf", o3c.float32, 1), ("color", dtype, 3)]
    columns = zip(*attributes[: 2 + colored], strict=True)
    grid = o3d.t.geometry.VoxelBlockGrid(*columns, VOXEL_M, side, 64)
    # To keep the files small, only the blocks around the patch.
    corners = PATCH_M / VOXEL_M + 7 * (np.indices((3, 3, 3)).reshape(3, -1).T - 1)
    blocks = o3c.Tensor(np.unique(corners // side, axis=0).astype(np.int32))
    # Open3D rounds projections down, where the scene's pixel centres are whole numbers.
    intrinsic = o3c.Tensor(CAMERA + np.outer([0.5, 0.5, 0], [0, 0, 1]))
    for depth, color, pose in views():
        images = [o3d.t.geometry.Image(image) for image in (depth, color)[: 1 + colored]]
        extrinsic = o3c.Tensor(np.linalg.inv(pose))
        grid.integrate(blocks, *images, intrinsic, extrinsic, 1000.0, 3.0, truncation)
    grid.save(str(HERE / f"{name}.npz"))
    mesh = grid.extract_triangle_mesh(weight_threshold=0)
    arrays = {
        "positions": mesh.vertex.positions.numpy(),
        "triangles": mesh.triangle.indices.numpy(),
    }
    if colored:
        arrays["colors"] = mesh.vertex.colors.numpy()
    np.savez_compressed(HERE / f"{name}_mesh.npz", **arrays)


def write_maps():
    """Each value follows from its key, so the tests need no second copy."""
    keys = (np.arange(60).reshape(20, 3) ** 3 - 9000).astype(np.int32)
    two = o3c.HashMap(4, o3c.int32, [3], [o3c.uint8, o3c.float32], [[3], [2, 2]])
    values = [keys.astype(np.uint8), keys[:, [0, 1, 2, 0]].reshape(20, 2, 2).astype(np.float32)]
    two.insert(o3c.Tensor(keys), [o3c.Tensor(array) for array in values])
    two.erase(o3c.Tensor(keys[15:]))
    two.save(str(HERE / "map_two_values.npz"))

    keys = np.array([[-(2**63)], [0], [2**63 - 1]])
    wide = o3c.HashMap(4, o3c.int64, [1], o3c.int64, [1])
    wide.save(str(HERE / "map_empty.npz"))
    wide.insert(o3c.Tensor(keys), o3c.Tensor(keys // 2))
    wide.save(str(HERE / "map_int64.npz"))

    short = o3c.HashSet(4, o3c.int16, [4])
    short.insert(o3c.Tensor(np.arange(-10, 10, dtype=np.int16).reshape(5, 4)))
    short.save(str(HERE / "set_int16.npz"))


if __name__ == "__main__":
    for name, settings in GRIDS.items():
        write_grid(name, *settings)
    write_maps()
