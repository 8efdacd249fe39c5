"""What an Open3D user does with a HashMap, step by step."""

import tempfile
from pathlib import Path

import numpy as np

import voxhash


def entries(table: voxhash.Map) -> dict[int, int]:
    used = table.active_indices()
    return dict(zip(table.keys()[used, 0].tolist(), table.values()[used].tolist(), strict=True))


# Insert. Of equal keys the first wins, and every one of them gets the index.
stock = voxhash.Map(dims=1, key_type="int64", values="int64", capacity=6, device="cpu")
parts = np.array([[71], [52], [33], [52], [94]])
indices, is_new = stock.insert(parts, np.array([7, 5, 3, 999, 9]))
assert indices.tolist() == [0, 1, 2, 1, 3]
assert parts[is_new, 0].tolist() == [71, 52, 33, 94]

# Find and erase. An absent key gives -1, so the mask is `indices >= 0`.
found = stock.find([[33], [8], [52]])
assert stock.values()[found[found >= 0]].tolist() == [3, 5]
assert (stock.erase([[71], [8]]) >= 0).tolist() == [True, False]

# Activate, and then write the values in place. New ones start as zero.
indices, is_new = stock.activate([[15], [94]])
stock.values()[indices] += 1
assert entries(stock) == {15: 1, 52: 5, 33: 3, 94: 10}

# Grow. Indices stay, whether the map grows by itself or through `reserve`.
before = stock.find(parts)
stock.activate(np.arange(100, 120)[:, None])
stock.reserve(500)
assert (stock.find(parts) == before).all()
assert (len(stock), stock.capacity) == (24, 500)

# Several values for each key.
voxels = voxhash.Map(dims=3, values={"color": ("uint8", 3), "weight": "float32"}, device="cpu")
voxels.insert([[4, 0, -2], [4, 1, -2]], {"color": [[9, 8, 7], [1, 2, 3]], "weight": [0.5, 0.25]})
(index,) = voxels.find([[4, 1, -2]])
assert voxels.values("color")[index].tolist() == [1, 2, 3]
assert voxels.values("weight")[index] == 0.25

# A set is a map without values.
seen = voxhash.Map(dims=1, device="cpu")
assert seen.activate([[6], [2], [6], [4]]).is_new.tolist() == [True, True, False, True]

# Save and load. The indices are saved too.
with tempfile.TemporaryDirectory() as folder:
    stock.save(Path(folder, "stock.vhm"))
    again = voxhash.Map.load(Path(folder, "stock.vhm"), values="int64", device="cpu")
assert entries(again) == entries(stock)
print(f"{len(again)} keys")
