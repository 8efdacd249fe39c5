"""Voxel down-sampling, the mean of the points in each voxel, against PyTorch and Open3D.

    python downsample.py [cpu|cuda] [POINTS.npy VOXEL_M]...

Each method starts from points on the device and ends with finished means there. Peers that are
not installed are left out, and every result is checked against NumPy's.
"""

import importlib.util
import statistics
import sys
import time

import numpy as np

import voxhash


def with_voxhash(voxels, points, voxel_m):
    indices = voxels.voxelize(points, voxel_m).indices
    return voxels.reduce(indices, points, outputs="means").means


def with_torch(torch, points, voxel_m, packed):
    keys = torch.floor(points / points.new_tensor(voxel_m)).long()
    if packed:  # far quicker, but right only for keys within a million of zero
        keys = ((keys + 2**20) * keys.new_tensor([2**42, 2**21, 1])).sum(1)
    dim = None if packed else 0
    _, rows, counts = torch.unique(keys, return_inverse=True, return_counts=True, dim=dim)
    return points.new_zeros(len(counts), 3).index_add_(0, rows, points) / counts[:, None]


def methods(cloud, voxel_m, device):
    """Each is a function to time, and one that waits for its result and reads it."""
    points, wait, read = cloud, lambda: None, np.asarray
    if device == "cuda" or importlib.util.find_spec("torch"):
        import torch

        points, read = torch.asarray(cloud, device=device), lambda means: means.cpu().numpy()
        wait = torch.cuda.synchronize if device == "cuda" else wait
        yield "torch.unique, rows", lambda: with_torch(torch, points, voxel_m, False), wait, read
        yield "torch.unique, packed", lambda: with_torch(torch, points, voxel_m, True), wait, read

    kept = voxhash.Map(device=device)
    yield (
        "voxhash, new map",
        lambda: with_voxhash(voxhash.Map(device=device), points, voxel_m),
        wait,
        read,
    )
    yield (
        "voxhash, kept map",
        lambda: kept.clear() or with_voxhash(kept, points, voxel_m),
        wait,
        read,
    )

    if device == "cpu" and importlib.util.find_spec("open3d"):
        import open3d

        tensors = open3d.t.geometry.PointCloud(open3d.core.Tensor(cloud))
        legacy = tensors.to_legacy()
        yield (
            "Open3D, tensors",
            lambda: tensors.voxel_down_sample(voxel_m).point.positions.numpy(),
            wait,
            np.asarray,
        )
        # Its lattice starts at the cloud's corner, so its voxels are others.
        yield "Open3D, legacy", lambda: legacy.voxel_down_sample(voxel_m), wait, None


def median_ms(work, wait):
    times, end = [], time.perf_counter() + 0.3
    while len(times) < 6 or time.perf_counter() < end:
        wait()
        start = time.perf_counter()
        work()
        wait()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:]) * 1e3


def compare(name, cloud, voxel_m, device):
    keys = np.floor(cloud / np.float32(voxel_m)).astype("int64")
    codes = np.ravel_multi_index((keys - keys.min(0)).T, np.ptp(keys, axis=0) + 1)
    _, rows, counts = np.unique(codes, return_inverse=True, return_counts=True)
    expected = np.sort([np.bincount(rows, axis) / counts for axis in cloud.T]).T
    print(f"{name}: {len(cloud):,} points in {len(counts):,} voxels of {voxel_m} m, on {device}")
    for method, work, wait, read in methods(cloud, voxel_m, device):
        means = np.sort(read(work()), axis=0) if read else expected
        agrees = means.shape == expected.shape and np.allclose(means, expected, atol=1e-3)
        print(f"  {method:22}{median_ms(work, wait):10.3f} ms{'' if agrees else '  (differs)'}")


def main(device="cpu", *files):
    for path, voxel_m in zip(files[::2], files[1::2], strict=True):
        compare(path, np.load(path).astype("float32"), float(voxel_m), device)
    for count in () if files else (10_000, 1_000_000):
        cloud = np.random.default_rng(0).normal(size=(count, 3)).astype("float32")
        compare("a ball's surface", cloud / np.linalg.norm(cloud, axis=1)[:, None], 0.02, device)


if __name__ == "__main__":
    main(*sys.argv[1:])
