"""What an Open3D user does with a VoxelBlockGrid, step by step."""

import tempfile
from pathlib import Path

import numpy as np

import voxhash

# A stand-in for a recording, as Open3D takes one: an orange wall at z = 1.2 m.
intrinsic = np.array([[150, 0, 79.5], [0, 150, 59.5], [0, 0, 1]])
extrinsics = [np.eye(4) + np.eye(4, k=3) * shift for shift in (-0.1, -0.05, 0, 0.05, 0.1)]
depth = np.full((120, 160), 1200, np.uint16)
color = np.full((120, 160, 3), (240, 120, 20), np.uint8)

# Integrate. Fusing allocates its own blocks, and takes the inverse of an extrinsic.
camera = voxhash.Camera.from_matrix(160, 120, intrinsic)
grid = voxhash.Grid(0.02, truncation_voxels=8)
frames = [voxhash.Frame(depth, camera, np.linalg.inv(e), color, max_depth_m=3) for e in extrinsics]
for frame in frames:
    grid.fuse(frame)

# Extract. Open3D's weight_threshold of 3 keeps weights above 3.
mesh = grid.extract_mesh(min_views=4)
points = grid.extract_mesh(min_views=4, points_only=True).positions
assert np.allclose(points[:, 2], 1.2, atol=1e-3)

# Ray cast, and interpolate something of your own through the voxels around each hit.
pose = frames[2].world_from_camera
view = grid.raycast(camera, pose, outputs=["depth_m", "colors", "voxels", "voxel_weights"])
heights = grid.voxel_centers(np.arange(grid.map.rows))[..., 1].ravel()
height_image = (heights[view.voxels] * view.voxel_weights).sum(axis=-1)
assert np.isclose(height_image[90, 80], (90 - camera.cy) / camera.fy * 1.2, atol=1e-3)
assert view.colors[90, 80].tolist() == [240, 120, 20]

# Read the attributes of every voxel.
centres = grid.voxel_centers(grid.map.active_indices()).reshape(-1, 3)
voxels = grid.query(centres, outputs=["distances_m", "weights", "colors"])
assert np.isclose(voxels.weights.max(), len(frames))

# Integrate by a rule of your own. This one trusts the middle of the image more.
own = voxhash.Grid(0.02, truncation_voxels=8, depth_only=True)
for frame, extrinsic in zip(frames, extrinsics, strict=True):
    blocks = own.touch(frame)
    x, y, z = np.moveaxis(own.voxel_centers(blocks) @ extrinsic[:3, :3].T + extrinsic[:3, 3], -1, 0)
    u = np.rint(camera.fx * x / z + camera.cx).astype(int)
    v = np.rint(camera.fy * y / z + camera.cy).astype(int)
    readings = depth[v.clip(0, 119), u.clip(0, 159)] / 1000
    tsdf = np.minimum((readings - z) / (8 * 0.02), 1)
    seen = (z > 0) & (u >= 0) & (u < 160) & (v >= 0) & (v < 120) & (readings > 0) & (tsdf >= -1)
    weights = seen * np.where(abs(u - camera.cx) < 40, 3, 1)
    own.import_blocks(own.map.keys()[blocks], tsdf.astype("float32"), weights, lattice="centers")
assert np.allclose(own.extract_mesh().positions[:, 2], 1.2, atol=1e-3)
assert np.allclose(own.query([[0, 0, 1.2]], outputs=["weights"]).weights, 3 * len(frames))

# Save and load.
with tempfile.TemporaryDirectory() as folder:
    grid.save(Path(folder, "wall.vhg"))
    again = voxhash.Grid.load(Path(folder, "wall.vhg"))
assert np.array_equal(again.extract_mesh(min_views=4).triangles, mesh.triangles)
print(f"{len(mesh.triangles)} triangles")
