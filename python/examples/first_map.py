"""Gives keys indices, keeps a value for each, and down-samples points."""

import numpy as np

import voxhash

m = voxhash.Map(dims=3, values={"height": "float32"})
keys = np.array([[1, 2, 3], [-7, 0, 9], [1, 2, 3]], dtype=np.int32)
indices, is_new = m.activate(keys)  # [0, 1, 0] and [True, True, False]
m.assign(keys, {"height": [0.5, 1.5, 2.5]})
heights = m.values("height")[m.find(keys)]  # [0.5, 1.5, 0.5]: the first of equal keys wins
m.erase(keys[:1])

assert (indices.tolist(), is_new.tolist()) == ([0, 1, 0], [True, True, False])
assert (heights.tolist(), len(m)) == ([0.5, 1.5, 0.5], 1)

points = np.random.default_rng(0).random((100_000, 3), dtype=np.float32)

voxels = voxhash.Map()
rows = voxels.voxelize(points, voxel_size_m=0.25).indices
means = voxels.reduce(rows, points).means  # one row for each voxel

assert means.shape == (64, 3)
print(f"{len(points)} points became {len(means)}, on {voxels.device}")
