"""Fuses a depth image of a wall, and reads it back as a mesh, an image and distances."""

import numpy as np

import voxhash

depth = np.full((120, 160), 1500, dtype=np.uint16)  # millimetres
color = np.full((120, 160, 3), 200, dtype=np.uint8)
world_from_camera = np.eye(4)

camera = voxhash.Camera(width=160, height=120, fx=140, fy=140, cx=79.5, cy=59.5)
grid = voxhash.Grid(voxel_size_m=0.02)
grid.fuse(voxhash.Frame(depth, camera, world_from_camera, color))
mesh = grid.extract_mesh()  # positions, normals, colors, triangles
view = grid.raycast(camera, world_from_camera, outputs=["depth_m", "colors"])

esdf = voxhash.Esdf(grid, range_m=1.0)
distances_m, gradients = esdf.query([[0.0, 0.0, 1.0]])

assert abs(mesh.positions[:, 2] - 1.5).max() < 0.001
assert abs(view.depth_m[60, 80] - 1.5) < 0.001
assert abs(distances_m[0] - 0.5) < 0.02
print(f"{len(mesh.triangles)} triangles, on {grid.device}")
