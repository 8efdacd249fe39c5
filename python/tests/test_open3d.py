"""Files that Open3D wrote; open3d/write.py says how."""

import io
import runpy
from pathlib import Path

import numpy as np
import pytest

import voxhash

FILES = Path(__file__).parent / "open3d"
SCENE = runpy.run_path(str(FILES / "scene.py"))
VOXEL_M, CENTRE_M, RADIUS_M = SCENE["VOXEL_M"], SCENE["CENTRE_M"], SCENE["RADIUS_M"]
TRUNCATIONS = {"grid16_float32": 8, "grid16_uint16": 8, "grid8_uint16": 4, "grid8_float32_plain": 8}


def nearest_on(positions, triangles, points):
    """The offset, in voxels, from each point to the nearest of many samples of a mesh."""
    shares = np.array([(i, j, 12 - i - j) for i in range(13) for j in range(13 - i)]) / 12
    corners = positions[triangles]
    gaps = np.linalg.norm(points[:, None] - corners.mean(axis=1), axis=-1)
    near = corners[np.argpartition(gaps, 12)[:, :12]]
    offsets = (shares @ near).reshape(len(points), -1, 3) - points[:, None]
    return offsets[np.arange(len(points)), (offsets**2).sum(axis=-1).argmin(axis=1)] / VOXEL_M


def changed(name, **arrays):
    """One of the files with some arrays replaced, or dropped where they are None."""
    with np.load(FILES / f"{name}.npz") as saved:
        merged = {**saved, **arrays}
    file = io.BytesIO()
    np.savez(file, **{key: array for key, array in merged.items() if array is not None})
    return io.BytesIO(file.getvalue())


@pytest.mark.parametrize("name", TRUNCATIONS)
def test_our_mesh_lies_on_theirs(name, device):
    grid = voxhash.Grid.from_open3d(
        FILES / f"{name}.npz", truncation_voxels=TRUNCATIONS[name], device=device
    )
    assert grid.voxel_size_m == VOXEL_M
    ours = grid.extract_mesh()
    with np.load(FILES / f"{name}_mesh.npz") as saved:
        theirs = dict(saved)
    lost = nearest_on(ours.positions, ours.triangles, theirs["positions"])
    added = nearest_on(theirs["positions"], theirs["triangles"], ours.positions)
    # A shift of half a voxel would show as 0.5 in each.
    assert abs(lost.mean(axis=0)).max() < 0.03
    assert np.linalg.norm(lost, axis=1).max() < 0.15
    assert np.linalg.norm(added, axis=1).max() < 2  # rims grow a little
    if "colors" in theirs:
        gaps = np.linalg.norm(ours.positions[:, None] - theirs["positions"], axis=-1)
        assert abs(ours.colors - 255 * theirs["colors"][gaps.argmin(axis=1)]).mean() < 5
    else:
        assert ours.colors is None


@pytest.mark.parametrize("name", ["grid16_float32", "grid8_uint16"])
def test_fusing_on_adds_to_the_same_field(name, device):
    options = {"truncation_voxels": TRUNCATIONS[name], "device": device}
    grid = voxhash.Grid.from_open3d(FILES / f"{name}.npz", **options)
    alone = voxhash.Grid(VOXEL_M, **options)
    start = io.BytesIO()
    grid.save(start)
    camera = voxhash.Camera.from_matrix(SCENE["SIDE"], SCENE["SIDE"], SCENE["CAMERA"])
    frames = [voxhash.Frame(depth, camera, pose, color) for depth, color, pose in SCENE["views"]()]
    alone.fuse_batch(frames)
    points = alone.extract_mesh().positions
    points += (CENTRE_M - points) * VOXEL_M / RADIUS_M  # a voxel deep, where the scale shows

    def read(source):
        return source.query(points, outputs=["distances_m", "weights"])

    before = read(grid)
    grid.fuse_batch(frames)
    after, expected = read(grid), read(alone)
    assert np.median(abs(before.distances_m - expected.distances_m)) < 0.2 * VOXEL_M
    assert np.median(abs(after.distances_m - expected.distances_m)) < 0.1 * VOXEL_M
    assert np.median(after.weights) == pytest.approx(2 * np.median(expected.weights))

    for frame in frames:
        grid.remove_frame(frame)
    end = io.BytesIO()
    grid.save(end)
    assert end.getvalue() == start.getvalue()


@pytest.mark.parametrize(
    "options",
    [
        {"depth_only": True},
        {"fixed_capacity": True},
        {"free_space": True, "carve": True},
        {"channels": [voxhash.Channel("labels", 4)]},
        {"memory_budget_bytes": 64 << 20},
    ],
    ids=lambda options: next(iter(options)),
)
def test_any_kind_of_grid_takes_the_same_surface(options, device):
    path = FILES / "grid16_uint16.npz"
    plain = voxhash.Grid.from_open3d(path, device="cpu").extract_mesh()
    mesh = voxhash.Grid.from_open3d(path, device=device, **options).extract_mesh()
    assert np.array_equal(mesh.positions, plain.positions)


def test_blocks_come_in_any_kind_of_array_but_must_be_cubes(kit):
    floor = np.broadcast_to((np.arange(4) - 1.25)[:, None, None] / 4, (1, 4, 4, 4))
    keys, tsdf = kit.put([[0, 0, 2]], "int32"), kit.put(floor, "float32")
    weights = kit.put(np.full(floor.shape, 99), "int32")
    grid = voxhash.Grid(0.1, device=kit.device, arrays="numpy")
    with pytest.raises(ValueError, match="tsdf"):
        grid.import_blocks(keys, tsdf[:, :, :3], weights, lattice="corners")
    with pytest.raises(ValueError, match="weights"):
        grid.import_blocks(keys, tsdf, weights[:, :3], lattice="corners")
    grid.import_blocks(keys, tsdf, weights, lattice="corners")
    assert grid.extract_mesh().positions[:, 2] == pytest.approx([0.925] * 25, abs=1e-4)


def test_other_attributes_are_left_out_with_a_warning():
    file = changed("grid8_uint16", attr_name_color=None, attr_name_label=np.int32([2]))
    with pytest.warns(UserWarning, match="label"):
        assert voxhash.Grid.from_open3d(file, device="cpu").options["depth_only"]


def test_maps_keep_their_keys_values_and_types(device):
    two = voxhash.Map.from_open3d(FILES / "map_two_values.npz", device=device)
    keys = np.arange(60).reshape(20, 3) ** 3 - 9000
    found = two.find(keys)
    assert sorted(found[:15]) == list(range(15))
    assert (found[15:] == -1).all()
    assert two.buffers == ((0, "uint8", (3,)), (1, "float32", (2, 2)))
    assert np.array_equal(two.values(0)[found[:15]], keys[:15] % 256)
    assert np.array_equal(two.values(1)[found[:15]].reshape(15, 4), keys[:15, [0, 1, 2, 0]])

    wide = voxhash.Map.from_open3d(str(FILES / "map_int64.npz"), device=device)
    keys = np.array([[-(2**63)], [0], [2**63 - 1]])
    assert np.array_equal(wide.values()[wide.find(keys)], keys // 2)

    empty = voxhash.Map.from_open3d(FILES / "map_empty.npz", device=device)
    assert (len(empty), empty.buffers) == (0, wide.buffers)

    options = {"device": device, "capacity": 2, "fixed_capacity": True, "max_batch": 2}
    short = voxhash.Map.from_open3d(FILES / "set_int16.npz", **options)
    assert (short.dims, short.key_type, short.buffers, len(short)) == (4, "int16", (), 5)
    with np.load(FILES / "set_int16.npz") as saved:
        assert np.array_equal(short.keys(), saved["key"])


@pytest.mark.parametrize(
    ("name", "arrays", "message"),
    [
        ("grid8_uint16", {"attr_name_tsdf": None}, "'tsdf' and 'weight' are needed"),
        ("grid8_uint16", {"value_001": None}, "no array 'value_001'"),
        ("grid8_uint16", {"key": np.zeros((3, 3), "int32")}, "and its keys"),
        ("grid8_uint16", {"block_resolution": np.int64([16])}, "side 16"),
        ("grid8_uint16", {"voxel_size": np.float32([np.nan])}, "voxel size is nan"),
        ("grid8_uint16", {"voxel_size": np.array(["small"])}, "not one number"),
        ("grid16_uint16", {"key": np.zeros((2, 3), "int32")}, "given twice"),
        ("grid16_uint16", {"value_001": np.full((2, 16, 16, 16, 1), 7.0)}, "tsdf of 7"),
        ("grid16_uint16", {"value_002": np.zeros((2, 16, 16, 16, 4))}, "colors"),
        ("map_int64", {"key": np.zeros((3, 1), "int64")}, "repeated"),
        ("map_int64", {"key": np.zeros((3, 1))}, "not rows of integers"),
        ("map_int64", {"value_000": np.array(["a", "b", "c"])}, "not numbers"),
        ("map_int64", {"n_values": np.int64([2])}, "no array 'value_001'"),
        ("map_int64", {"value_000": np.array([None] * 3)}, "no .npz file"),
    ],
)
def test_inconsistent_files_are_refused(name, arrays, message):
    kind = voxhash.Grid if name.startswith("grid") else voxhash.Map
    with pytest.raises(voxhash.FormatError, match=message):
        kind.from_open3d(changed(name, **arrays), device="cpu")


def test_files_of_another_kind_are_refused_by_name(tmp_path):
    voxhash.Grid(0.01, device="cpu").save(tmp_path / "ours.vhg")
    for load, path, message in [
        (voxhash.Grid.from_open3d, FILES / "map_int64.npz", "use Map.from_open3d"),
        (voxhash.Map.from_open3d, FILES / "grid8_uint16.npz", "use Grid.from_open3d"),
        (voxhash.Grid.from_open3d, FILES / "grid8_uint16_mesh.npz", "saves for a VoxelBlockGrid"),
        (voxhash.Grid.from_open3d, tmp_path / "ours.vhg", "no .npz file"),
        (voxhash.Grid.load, FILES / "grid8_uint16.npz", "from_open3d"),
    ]:
        with pytest.raises(voxhash.FormatError, match=f"{path.name}.*{message}"):
            load(path, device="cpu")
    with pytest.raises(FileNotFoundError):
        voxhash.Map.from_open3d(tmp_path / "absent.npz")


def test_a_cut_or_damaged_file_is_refused_or_loads_the_same():
    whole = (FILES / "map_two_values.npz").read_bytes()

    def contents(data):
        saved = io.BytesIO()
        voxhash.Map.from_open3d(io.BytesIO(data), device="cpu").save(saved)
        return saved.getvalue()

    expected, refused = contents(whole), 0
    for at in range(len(whole)):
        with pytest.raises(voxhash.FormatError):
            contents(whole[:at])
        try:
            assert contents(whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :]) == expected
        except voxhash.FormatError:
            refused += 1
    assert refused > len(whole) / 2
