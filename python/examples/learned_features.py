"""Trains a feature for each voxel of a cloud in PyTorch, with a map for their rows."""

import torch  # type: ignore[import-not-found, unused-ignore]

import voxhash

device = "cuda" if torch.cuda.is_available() and voxhash.devices() else "cpu"
torch.manual_seed(0)
points = torch.rand(8, 1000, 3, device=device)
target = (points[..., :1] > 0.5).float()

voxels = voxhash.Map(device=device)
voxels.voxelize(points, voxel_size_m=0.25)
features = torch.nn.Embedding(voxels.rows, 1, device=device)
optimizer = torch.optim.Adam(features.parameters(), lr=0.3)
for _ in range(100):
    rows = voxels.find(points, voxel_size_m=0.25)  # (8, 1000, 3) points give (8, 1000) rows
    loss = (features(rows) - target).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

assert loss < 1e-3
print(f"{len(voxels)} features reached a loss of {loss.item():.1e}, on {voxels.device}")
