"""The grid's calls, against an analytic scene and against each other."""

import dataclasses
import io
import pickle

import numpy as np
import pytest
from conftest import to_host
from numpy.testing import assert_allclose, assert_array_equal
from scene import BALL_COLOR, CAMERA, VOXEL_M, distance_m, frame_at, fused, pose_at, render, saved

import voxhash

NEAR_BALL = np.array([[0, 0, 0.93], [0, 0, 0.97], [0, 0, 0.3]], "float32")


def test_fusing_meshing_casting_and_querying(kit):
    grid = fused(*(frame_at(x, kit.put) for x in (-0.1, 0, 0.1)), device=kit.device)
    assert saved(grid) == saved(fused(*map(frame_at, (0.1, 0, -0.1))))

    positions, normals, colors, triangles = map(kit.get, grid.extract_mesh())
    assert np.median(abs(distance_m(positions))) < VOXEL_M / 10
    assert (triangles.min(), triangles.max()) == (0, len(positions) - 1)
    nearest = np.argmin(positions[:, 2] + 9 * np.hypot(*positions[:, :2].T))
    assert tuple(colors[nearest]) == BALL_COLOR
    assert normals[nearest, 2] < -0.95
    assert kit.get(grid.extract_mesh(points_only=True).triangles).shape == (0, 3)
    assert kit.get(grid.extract_mesh(min_views=4).positions).shape == (0, 3)

    pose = pose_at(0.05)
    view = grid.raycast(CAMERA, kit.put(pose, "float32"), outputs=["depth_m", "colors", "vertices"])
    assert np.median(abs(kit.get(view.depth_m) - render(pose)[0])) < VOXEL_M / 10
    assert tuple(kit.get(view.colors)[36, 44]) == BALL_COLOR
    assert abs(distance_m(kit.get(view.vertices)[36, 44])) < VOXEL_M / 4
    assert view.normals is None
    assert not kit.get(grid.raycast(CAMERA, pose, max_depth_m=0.5).depth_m).any()

    found = grid.query(kit.put(NEAR_BALL), outputs=["observed", "distances_m", "weights"])
    assert kit.get(found.observed).tolist() == [True, True, False]
    assert_allclose(kit.get(found.distances_m), [0.02, -0.02, 0], atol=0.003)
    assert_allclose(kit.get(found.weights), [3, 3, 0], atol=1e-5)


def test_each_form_of_a_frame_gives_the_same_voxels(kit):
    plain = frame_at(0)
    plain.depth = np.round(plain.depth * 1024) / 1024
    counts = (plain.depth * 1024).astype("uint16")
    wide = np.pad(plain.depth, [(0, 0), (3, 5)], constant_values=1)
    bgra = np.dstack([plain.color[..., ::-1], counts.astype("uint8")])
    doubled = CAMERA._replace(width=192, height=144, fx=180, fy=180, cx=95, cy=71)
    expected = saved(fused(plain))
    for changes in (
        {"depth": kit.put(counts), "depth_units_per_m": 1024},
        {"depth": kit.put(counts[..., None], "int32"), "depth_units_per_m": 1024},
        {"depth": kit.put(wide)[:, 3:-5], "mask": kit.put(counts > 0)},
        {"color": kit.put(bgra), "color_type": "bgra8"},
        {"color": kit.put(plain.color.transpose(1, 0, 2).copy()).swapaxes(0, 1)},
        {
            "color": kit.put(plain.color.repeat(2, 0).repeat(2, 1)),
            "color_camera": doubled,
            "color_from_depth": kit.put(np.eye(4), "float32"),
        },
        {"camera": voxhash.Camera.from_matrix(96, 72, [[90, 0, 47.5], [0, 90, 35.5], [0, 0, 1]])},
    ):
        grid = fused(dataclasses.replace(plain, **changes), device=kit.device)
        assert saved(grid) == expected, list(changes)
    for changes in ({"mask": kit.put(counts == 0)}, {"max_depth_m": 0.1}):
        assert fused(dataclasses.replace(plain, **changes), device=kit.device).stats().blocks == 0


@pytest.mark.parametrize(
    ("changes", "error", "words"),
    [
        ({"depth": np.ones((96, 72), "float32")}, ValueError, r"`depth`.*give \(72, 96\)"),
        ({"depth": np.full((72, 96), 70000)}, ValueError, "uint16 cannot hold"),
        ({"color": np.ones((72, 96, 3))}, TypeError, "`color` is of float64; give uint8"),
        ({"color": np.ones((72, 96, 4), "uint8")}, ValueError, r"give \(72, 96, 3\)"),
        ({"color_type": "rgb"}, ValueError, "'rgb8'"),
        ({"world_from_camera": None}, TypeError, "4 x 4"),
        ({"world_from_camera": np.eye(4)[:3]}, ValueError, r"give \(4, 4\)"),
        ({"world_from_camera": 2 * np.eye(4)}, ValueError, "world_from_camera|pose"),
        ({"camera": np.eye(3)}, TypeError, "voxhash.Camera"),
        ({"channel_images": [np.ones((2, 2))]}, ValueError, "0 channels"),
    ],
)
def test_bad_frames_are_named(changes, error, words):
    with pytest.raises(error, match=words):
        fused(dataclasses.replace(frame_at(0), **changes))


def test_batches_removal_moves_and_merges_are_exact(device):
    first, second = frame_at(0), frame_at(0.1)
    expected = saved(fused(first, second))
    misplaced = dataclasses.replace(second, world_from_camera=pose_at(0.3))
    grid = fused(device=device)
    grid.fuse_batch(frame for frame in (first, first, misplaced))
    grid.remove_frame(first)
    grid.move_frame(misplaced, pose_at(0.1))
    grid.prune()
    assert saved(grid) == expected
    assert grid.stats().blocks == len(grid.list_blocks(observed=True))

    grid = fused(first, device=device)
    grid.merge(fused(dataclasses.replace(second, world_from_camera=pose_at(0.26))), pose_at(-0.16))
    assert_allclose(
        grid.extract_mesh().positions.mean(0),
        fused(first, second).extract_mesh().positions.mean(0),
        atol=0.01,
    )
    grid.clear()
    grid.merge(fused(first, second))
    assert saved(grid) == expected
    with pytest.raises(ValueError, match=r"rigid|rotation"):
        grid.check_pose(np.diag([2, 2, 2, 1]))


def test_erasing(device):
    grid = fused(frame_at(0), device=device)
    centres = (grid.list_blocks() + 0.5) * 8 * VOXEL_M
    grid.erase_box([0, -np.inf, -9], [9, 9, 9])
    grid.erase_ball((0, 0, 1.2), 0.6, side="outside")
    kept = (centres[:, 0] < 0) & (np.linalg.norm(centres - (0, 0, 1.2), axis=1) <= 0.6)
    assert_allclose((grid.list_blocks() + 0.5) * 8 * VOXEL_M, centres[kept])


def test_blocks_move_between_grids_and_parts_join(kit):
    whole, copy = fused(frame_at(0, kit.put), device=kit.device), fused(device=kit.device)
    keys = whole.list_blocks(observed=True)
    copy.add_blocks(keys, whole.get_blocks(keys))
    assert saved(copy) == saved(whole)
    copy.erase_blocks(keys[1:])
    assert_array_equal(kit.get(copy.list_blocks()), kit.get(keys)[:1])

    parts = [whole.extract_part([-99, -99, z], [99, 99, z + 99]) for z in (-92, 7)]
    parts = pickle.loads(pickle.dumps(parts))  # as from other processes
    own = np.concatenate([part.pieces[: part.piece_count] for part in parts])
    firsts = dict(
        zip(map(bytes, own["key"]), own["vertex_count"].cumsum() - own["vertex_count"], strict=True)
    )
    meshes = [p.renumbered([firsts[bytes(key)] for key in p.pieces["key"]]) for p in parts]
    for joined, expected in zip(zip(*meshes, strict=True), whole.extract_mesh(), strict=True):
        assert_array_equal(np.concatenate(joined), kit.get(expected))
    for cut in (parts[1].pieces[1:], parts[1].pieces[:1]):
        with pytest.raises(ValueError, match="damaged"):
            parts[1]._replace(pieces=cut).renumbered([0] * len(cut))


def test_rules_of_your_own_and_mesh_updates(device):
    frame, grid = frame_at(0), fused(device=device, depth_only=True)
    indices = grid.touch(frame)
    listing = grid.touch(frame, max_count=3)
    assert (listing.indices.tolist(), listing.live_count[0]) == (indices[:3].tolist(), len(indices))
    grid.fuse(frame)
    centres = grid.voxel_centers(indices)
    assert_allclose(
        centres[:, 0, 0, 1], (8 * grid.map.keys()[indices] + (1.5, 0.5, 0.5)) * VOXEL_M, atol=1e-6
    )
    samples = grid.map.values()[indices] >> 24 & 0xFFFF
    assert_array_equal(grid.query(centres.reshape(-1, 3)).observed, samples.ravel() == 1)
    assert_array_equal(grid.map.find(grid.map.keys()[indices]), indices)

    update = grid.update_mesh()
    assert update.pieces["triangle_count"].sum() == len(grid.extract_mesh().triangles)
    assert update.mesh.colors is None
    assert len(grid.update_mesh().pieces) == 0
    grid.mark_changed(grid.map.find(update.pieces["key"][:1]))
    assert 0 < len(grid.update_mesh().pieces) < len(update.pieces)
    grid.mark_all_changed()
    assert_array_equal(grid.update_mesh().pieces["key"], update.pieces["key"])
    grid.clear()
    assert sorted(grid.update_mesh().removed.tolist()) == sorted(update.pieces["key"].tolist())


def test_touching_very_many_blocks():
    grid = voxhash.Grid(0.0015, depth_only=True, device="cpu")
    indices = grid.touch(frame_at(0))
    assert len(indices) > 1 << 14
    assert_array_equal(indices, grid.touch(frame_at(0), len(indices)).indices)


def test_a_ray_cast_follows_its_pose_or_else_the_frames(kit):
    expected = fused(frame_at(0)).raycast(CAMERA, np.eye(4)).depth_m
    for put_frame, pose in ((np.asarray, kit.put(np.eye(4), "float32")), (kit.put, np.eye(4))):
        grid = fused(frame_at(0, put_frame), device=kit.device)
        assert_array_equal(kit.get(grid.raycast(CAMERA, pose).depth_m), expected)


def test_a_view_pins_its_grid():
    grid = fused(capacity=4)
    view = grid.map.values()
    for growing in (lambda: grid.fuse(frame_at(0)), lambda: grid.reserve(5)):
        with pytest.raises(BufferError, match="reserve"):
            growing()
    del view
    grid.fuse(frame_at(0))
    assert len(grid.map) == grid.stats().blocks > 4


def test_pickles_and_files(device, tmp_path):
    options = {"truncation_voxels": 3, "fixed_capacity": True, "max_pixels": 9000}
    grid = fused(frame_at(0), device=device, **options)
    grid.save(tmp_path / "grid")
    loaded = voxhash.Grid.load(str(tmp_path / "grid"), device=device, **grid.options)
    for twin in (pickle.loads(pickle.dumps(grid)), loaded):
        assert (twin.options, twin.voxel_size_m, twin.device) == (
            grid.options,
            VOXEL_M,
            grid.device,
        )
        twin.fuse(frame_at(0.1))
        assert saved(twin) == saved(fused(frame_at(0), frame_at(0.1), truncation_voxels=3))
    assert options.items() <= grid.options.items()
    with pytest.raises(voxhash.FormatError, match="not a saved voxhash grid"):
        voxhash.Grid.load(io.BytesIO(saved(grid.map)))


def test_one_file_for_many_grids(device, tmp_path):
    whole = fused(frame_at(0), device=device)
    whole.save(tmp_path / "whole")
    shares = [voxhash.Grid.load_part(tmp_path / "whole", i, 2, device=device) for i in (0, 1)]
    keys = [share.list_blocks() for share in shares]
    blocks = [
        (key, share.get_blocks(key[None])[0])
        for share, own in zip(shares, keys, strict=True)
        for key in own
    ]
    assert abs(len(keys[0]) - len(keys[1])) <= 1
    whole.save_blocks(tmp_path / "joined", blocks, len(blocks))
    with pytest.raises(ValueError, match="fewer than `count`"):
        whole.save_blocks(tmp_path / "joined", blocks[:-1], len(blocks))
    assert (tmp_path / "joined").read_bytes() == saved(whole)


def test_tracking(kit):
    grid = fused(device=kit.device)
    tracker = voxhash.Tracker(grid, pose_at(0.2))
    for x in (0.2, 0.21, 0.22):
        frame = dataclasses.replace(frame_at(x, kit.put), world_from_camera=None)
        result, view = tracker.step(frame, CAMERA, outputs="depth_m")
        assert result.state == "good"
        assert_allclose(result.world_from_camera, pose_at(x), atol=0.005)
    assert_array_equal(
        kit.get(view.depth_m), to_host(grid.raycast(CAMERA, result.world_from_camera).depth_m)
    )

    before, twin = saved(grid), pickle.loads(pickle.dumps(tracker))
    assert tracker.track(frame_at(0.23, kit.put), wait=False) is None
    for result in (tracker.result(), twin.track(frame_at(0.23))):
        assert_allclose(result.world_from_camera, pose_at(0.23), atol=0.005)
    tracker.set_pose(kit.put(pose_at(9), "float32"))
    assert pickle.loads(pickle.dumps(tracker)).result().world_from_camera[0, 3] == 9
    assert tracker.step(frame).result.state == "lost"
    assert saved(grid) == saved(twin.grid) == before
