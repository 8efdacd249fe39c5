"""Scans, distance fields, occupancy, channels and budgets."""

import pickle

import numpy as np
import pytest
from conftest import to_host
from numpy.testing import assert_allclose, assert_array_equal
from scene import CAMERA, VOXEL_M, distance_m, frame_at, fused, pose_at, rays, render, saved

import voxhash
from voxhash import Channel, Occupancy

ON_BALL, ON_WALL = (0, 0, 0.95), (-0.6, -0.4, 1.7)


def test_scans(kit):
    frame = frame_at(0.1)
    points = (rays() * frame.depth[..., None]).reshape(-1, 3).astype("float32")
    color = frame.color.reshape(-1, 3)
    with_reflectance = kit.put(np.hstack([points, points[:, :1]]))
    scan = voxhash.Scan(with_reflectance[:, :3], pose_at(0.1), kit.put(color))
    grid, expected = fused(device=kit.device), fused()
    grid.fuse_scan(scan)
    assert np.median(abs(distance_m(kit.get(grid.extract_mesh().positions)))) < VOXEL_M / 4
    expected.fuse_scan(voxhash.Scan(points[::-1], pose_at(0.1), color[::-1]))
    assert saved(grid) == saved(expected)
    grid.remove_scan(scan)
    grid.fuse_scan(voxhash.Scan(points.astype("float64"), origin_m=(0, 0, -9), max_range_m=5))
    assert saved(grid) == saved(fused())


def test_distance_fields(kit):
    grid = fused(frame_at(0, kit.put), device=kit.device)
    esdf = voxhash.Esdf(grid, range_m=0.4)
    points = kit.put([[0, 0, 0.75], [0, 0, 0.1]], "float32")
    distances_m, gradients = map(kit.get, esdf.query(points))
    assert_allclose(distances_m, [0.2, 0.4], atol=VOXEL_M)
    assert gradients[0, 2] < -0.9
    image = kit.get(esdf.slice(3, 2, (0, 0, 0.75), (0, 0, 0.05), (-0.1, 0, 0)).distances_m)
    assert_allclose(image[0], [0.2, 0.15, 0.1], atol=VOXEL_M)
    assert esdf.stats().tiles > 0
    assert_array_equal(kit.get(pickle.loads(pickle.dumps(esdf)).query(points)[0]), distances_m)
    with pytest.raises(ValueError, match="width"):
        esdf.slice(10**9, 10**9, (0, 0, 0), (1, 0, 0), (0, 1, 0))
    grid.clear()
    assert_array_equal(kit.get(esdf.query(points[None]).distances_m), [distances_m])
    esdf.update()
    assert_allclose(kit.get(esdf.query(points).distances_m), [0.4, 0.4])


def test_occupancy_carving_and_decay(kit):
    grid = fused(frame_at(0, kit.put), device=kit.device, carve=True)
    points = kit.put([[0, 0, 0.5], [0, 0, 0.97], [0, 0, 1.3]], "float32")
    states = [Occupancy.FREE, Occupancy.OCCUPIED, Occupancy.UNKNOWN]
    assert kit.get(grid.query_occupancy(points)).tolist() == states
    twin = pickle.loads(pickle.dumps(grid))
    twin.fuse(voxhash.Frame(np.full((72, 96), 1700), CAMERA, np.eye(4)))  # the ball has left
    assert kit.get(twin.query_occupancy(points)).tolist() == [Occupancy.FREE] * 3
    grid.decay(0.5)
    assert grid.stats().blocks == 0


def test_channels(kit):
    on_ball = render(np.eye(4))[1]
    planes = np.where(on_ball, [[[0.5]], [[-1]]], 0).astype("float32")  # as a network gives them
    images = [kit.put(2 * on_ball, "uint8"), kit.put(planes).swapaxes(0, 2).swapaxes(0, 1)]
    channels = (Channel("labels", 3), Channel("features", 2, cell_voxels=2, max_value=1))
    grid = fused(frame_at(0, kit.put, channel_images=images), device=kit.device, channels=channels)
    points = kit.put([ON_BALL, ON_WALL, (9, 9, 9)], "float32")
    for each in (grid, pickle.loads(pickle.dumps(grid))):
        assert each.options["channels"] == channels
        assert kit.get(each.query_channel(points).labels).tolist() == [2, 0, -1]
        features = kit.get(each.query_channel(points, 1).features)
        assert_allclose(features, [[0.5, -1], [0, 0], [0, 0]], atol=1e-4)
    labels = kit.get(grid.raycast(CAMERA, np.eye(4), channel=0).channel.labels)
    assert np.mean(labels == 2 * on_ball) > 0.9
    mesh = grid.extract_mesh()
    labels = kit.get(grid.mesh_channel(mesh).labels)
    assert kit.get(mesh.positions)[labels == 2, 2].max() < 1.3
    with pytest.raises(ValueError, match="`channel` is 2"):
        grid.query_channel(points, 2)

    grid.clear()
    cloud = (rays() * render(np.eye(4))[0][..., None]).reshape(-1, 3)
    values = [kit.put(on_ball.ravel(), "int16"), kit.put(planes.reshape(2, -1)).T]
    grid.fuse_scan(voxhash.Scan(kit.put(cloud, "float32"), channel_values=values))
    assert kit.get(grid.query_channel(points).labels).tolist() == [1, 0, -1]
    assert_allclose(kit.get(grid.query_channel(points, 1).features), features)


def test_a_budget_changes_no_result(kit):
    frames = [frame_at(0, kit.put) for _ in range(12)]
    for i, frame in enumerate(frames):
        frame.world_from_camera = pose_at(3 * i)
    grid = fused(*frames, device=kit.device, memory_budget_bytes=6 << 20)
    unlimited = fused(*frames, device=kit.device)
    assert grid.stats().blocks_paged_out > 0
    assert saved(grid) == saved(unlimited) == saved(pickle.loads(pickle.dumps(grid)))
    points = kit.put([ON_BALL, ON_WALL], "float32")
    for read in (
        lambda g: g.extract_mesh().positions,
        lambda g: g.query(points).distances_m,
        lambda g: g.raycast(CAMERA, np.eye(4)).depth_m,
        lambda g: g.map.find(g.list_blocks()) >= 0,
    ):
        assert_array_equal(kit.get(read(grid)), kit.get(read(unlimited)))
    assert len(grid.map) == len(unlimited.map)
    index = int(grid.map.active_indices()[0])
    assert to_host(grid.map.find(grid.map.keys()[index : index + 1])).tolist() == [index]
