"""The map's calls, against a dict."""

import copy
import io
import itertools
import pickle

import numpy as np
import pytest
from conftest import to_host
from numpy.testing import assert_allclose, assert_array_equal
from scene import saved

import voxhash

KEYS = [[1, 2, 3], [-4, 5, 6], [1, 2, 3], [2**31 - 1, 0, -(2**31)]]


def test_random_batches_agree_with_a_dict(kit):
    rng = np.random.default_rng(1)
    m, model = voxhash.Map(dims=2, capacity=8, device=kit.device), {}
    for _ in range(6):
        keys = rng.integers(-6, 6, (60, 2), "int32")
        free = (i for i in itertools.count() if i not in model.values())
        fresh = []
        for key in map(tuple, keys):
            fresh.append(key not in model)
            if fresh[-1]:
                model[key] = next(free)
        indices, is_new = m.activate(kit.put(keys))
        assert kit.get(indices).tolist() == [model[tuple(key)] for key in keys]
        assert kit.get(is_new).tolist() == fresh

        keys = rng.integers(-6, 6, (60, 2), "int32")
        expected = [model.get(tuple(key), -1) for key in keys]
        assert kit.get(m.find(kit.put(keys))).tolist() == expected
        assert kit.get(m.erase(kit.put(keys))).tolist() == expected
        model = {key: index for key, index in model.items() if index not in expected}
        assert (len(m), m.stats().size, m.rows) == (len(model), len(model), max(model.values()) + 1)
        assert kit.get(m.active_indices()).tolist() == sorted(model.values())
        assert m.bounds() == (tuple(np.min(list(model), 0)), tuple(np.max(list(model), 0)))


def test_values_by_position_and_by_name(kit):
    m = voxhash.Map(values={"color": ("uint8", 3), "height": "float32"}, device=kit.device)
    keys, colors = kit.put(KEYS, "int32"), np.arange(12, dtype="uint8").reshape(4, 3)
    m.insert(keys, [kit.put(colors), None])
    m.insert(keys, {"height": kit.put([9, 9, 9, 9], "float32")})
    assert kit.get(m.values("height"))[:3].tolist() == [0, 0, 0]
    m.assign(keys, {"height": kit.put([0.5, 1.5, 2.5, 3.5], "float32")})
    assert kit.get(m.values(1))[:3].tolist() == [0.5, 1.5, 3.5]
    assert_array_equal(kit.get(m.values("color"))[:3], colors[[0, 1, 3]])
    assert_array_equal(kit.get(m.keys())[:3], np.array(KEYS)[[0, 1, 3]])
    with pytest.raises(KeyError, match=r"weight.*color"):
        m.values("weight")
    with pytest.raises(ValueError, match="1 arrays for 2"):
        m.insert(keys, kit.put(colors))
    with pytest.raises(ValueError, match=r"values\['color'\].*\(3, 3\).*\(4, 3\)"):
        m.insert(keys, {"color": kit.put(colors[:3])})


@pytest.mark.parametrize(
    "values", [[[1, 2]], [np.array([[1, 2]])], np.array([[1, 2]]), [np.array([1, 2])]]
)
def test_one_buffer_takes_an_array_a_list_of_it_or_its_rows(values):
    m = voxhash.Map(values=np.dtype(("int16", (2,))), device="cpu")
    m.insert([[0, 0, 0]], values)
    assert m.values()[0].tolist() == [1, 2]


def test_neighbours_masks_and_live_counts(kit):
    m = voxhash.Map(device=kit.device)
    keys = kit.put([[0, 0, 0], [1, 0, 0], [7, 7, 7], [0, 1, 0]], "int32")
    added = m.activate(keys, mask=kit.put([True, True, False, True]))
    assert kit.get(added.indices).tolist() == [0, 1, -1, 2]
    assert kit.get(m.find(keys, live_count=kit.put([1], "int32"))).tolist() == [0, -1, -1, -1]
    around = kit.get(m.find_neighbors(keys))
    assert around.shape == (4, 27)
    assert {place: index for place, index in enumerate(around[0]) if index >= 0} == {
        13: 0,
        14: 1,
        16: 2,
    }
    assert kit.get(m.find_neighbors(keys, [[-1, 1, 0]])).tolist() == [[-1], [2], [-1], [-1]]
    listing = m.active_indices(max_count=8)
    assert kit.get(listing.live_count).tolist() == [3]
    m.erase_indices(listing.indices, live_count=2)
    assert kit.get(m.compact())[:4].tolist() == [-1, -1, 0, -1]
    m.shrink()
    assert m.capacity == 1
    m.clear()
    assert (len(m), m.bounds()) == (0, None)


def test_down_sampling(kit):
    points = np.random.default_rng(2).uniform(-1, 1, (500, 3)).astype("float32")
    voxels = np.floor(points / np.float32(0.5))
    m = voxhash.Map(device=kit.device)
    indices = m.voxelize(kit.put(points), 0.5).indices
    rows = kit.get(indices)
    assert_array_equal(kit.get(m.keys())[rows], voxels)
    assert_array_equal(kit.get(m.find(kit.put(points), voxel_size_m=0.5)), rows)
    groups = [points[rows == row] for row in range(64)]
    reduced = m.reduce(indices, kit.put(points))
    assert kit.get(reduced.counts).tolist() == [len(group) for group in groups]
    assert_allclose(kit.get(reduced.means), [group.mean(0) for group in groups], atol=1e-6)
    reduced = m.reduce(indices, kit.put(points[:, 0]), outputs=["mins", "maxs", "sums"], rows=9)
    assert reduced.means is None
    assert_array_equal(kit.get(reduced.mins), [group[:, 0].min() for group in groups[:9]])
    assert_array_equal(kit.get(reduced.maxs), [group[:, 0].max() for group in groups[:9]])
    assert_allclose(kit.get(reduced.sums), [group[:, 0].sum() for group in groups[:9]], atol=1e-5)
    with pytest.raises(ValueError, match=r"'means'.*counts"):
        m.reduce(indices, outputs="means")


def test_empty_batches(kit):
    m = voxhash.Map(values="float32", device=kit.device)
    keys, points = kit.put(np.zeros((0, 3), "int32")), kit.put(np.zeros((0, 3), "float32"))
    assert kit.get(m.insert(keys, points[:, 0]).is_new).shape == (0,)
    assert kit.get(m.find_neighbors(keys, 6)).shape == (0, 6)
    assert kit.get(m.reduce(m.voxelize(points, 1).indices, points).means).shape == (0, 3)
    assert m.find([]).shape == (0,)


def test_a_fixed_capacity_reports_overflow_to_its_own_map(device):
    full, other = (
        voxhash.Map(capacity=2, max_batch=4, fixed_capacity=True, device=device) for _ in "ab"
    )
    assert full.activate(KEYS).indices.tolist() == [-1] * 4
    other.wait()
    with pytest.raises(voxhash.FullError, match="reserve"):
        full.wait()
    full.reserve(3)
    assert full.activate(KEYS).indices.tolist() == [0, 1, 0, 2]
    full.wait()


def test_a_view_pins_its_map(kit):
    m = voxhash.Map(values="int32", capacity=2, device=kit.device)
    keys = kit.put(KEYS, "int32")
    m.insert(keys[:1], [7])
    view = m.values()[:1]
    if kit.name == "jax" or kit.place != kit.device:  # a copy, which cannot be written
        with pytest.raises((TypeError, ValueError), match=r"read-only|immutable"):
            view[0] = 8
    else:
        view[0] = 8
        assert to_host(m.clone("cpu").values())[0] == 8
        m.activate(keys[:2])
        for moving in (lambda: m.activate(keys), lambda: m.reserve(9), m.compact):
            with pytest.raises(BufferError, match="reserve"):
                moving()
        assert len(m) == 2
        del view
    m.find(m.keys()[:1])
    m.activate(keys)
    assert len(m) == 3


def test_a_view_keeps_its_map_and_no_more():
    context = voxhash.Context("cpu")
    m = voxhash.Map(device=context)
    m.activate(KEYS)
    keys = m.keys()
    del m
    assert context.info().bytes_in_use > 0
    assert keys[1].tolist() == KEYS[1]
    assert not keys.flags.writeable
    del keys
    assert context.info().bytes_in_use == 0


def test_copies_keep_indices_types_and_options(device, tmp_path):
    m = voxhash.Map(2, key_type="int64", values={"v": ("float16", (2, 1))}, capacity=7,
                    fixed_capacity=True, max_channels=2, center=(8, -4), device=device)  # fmt: skip
    keys = [[2**40, 1], [3, 4], [5, 6]]
    m.insert(keys, np.arange(6).reshape(3, 2, 1))
    m.erase([[3, 4]])
    m.save(tmp_path / "é.vhm")
    for twin in (
        pickle.loads(pickle.dumps(m)),
        copy.deepcopy(m),
        m.clone(),
        voxhash.Map.load(tmp_path / "é.vhm", device=device, **m.options),
    ):
        assert (twin.options, twin.device) == (m.options, m.device)
        assert twin.find(keys).tolist() == [0, -1, 2]
        assert twin.values("v")[2].tolist() == [[4], [5]]
    assert m.options["center"] == (8, -4)
    assert saved(m) == (tmp_path / "é.vhm").read_bytes()
    assert voxhash.Map.load(io.BytesIO(saved(m))).buffers == ((0, "uint8", (4,)),)


def test_files_that_fail(tmp_path):
    m = voxhash.Map(values="int32", device="cpu")
    with pytest.raises(FileNotFoundError, match="absent"):
        voxhash.Map.load(tmp_path / "absent")
    with pytest.raises(voxhash.FormatError, match="cut short"):
        voxhash.Map.load(io.BytesIO(saved(m)[:-1]))
    with pytest.raises(ValueError, match="another shape"):
        voxhash.Map.load(io.BytesIO(saved(m)), values="int64")
    with pytest.raises(TypeError, match="no option `capasity`"):
        voxhash.Map.load(io.BytesIO(saved(m)), capasity=3)
    with pytest.raises(ValueError, match="null byte"):
        m.save(f"{tmp_path}/a\0b")
    with pytest.raises(TypeError, match="string argument expected"):
        m.save(io.StringIO())


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"dims": 7}, ValueError, "`dims` is 7; give 1 to 6"),
        ({"dims": 0}, ValueError, "`dims` is 0"),
        ({"dims": 2**32 + 3}, ValueError, "`dims`.*smaller"),
        ({"capacity": -1}, ValueError, "`capacity`.*negative"),
        ({"capacity": 1.5}, TypeError, "`capacity`.*integer"),
        ({"key_type": "uint8"}, ValueError, "`key_type`.*'int16'"),
        ({"values": ["int8"] * 17}, ValueError, "at most 16"),
        ({"values": [("int8", 0)]}, ValueError, "holds nothing"),
        ({"values": ("int8", "int8")}, TypeError, "in a list"),
        ({"values": "complex64"}, TypeError, "complex64"),
        ({"device": "gpu"}, ValueError, "'cuda:N'"),
        ({"device": "cuda:99"}, voxhash.NoDeviceError, "."),
        ({"arrays": "tensorflow"}, ValueError, "'torch'"),
    ],
)
def test_bad_options_are_named(options, error, words):
    with pytest.raises(error, match=words):
        voxhash.Map(**{"device": "cpu"} | options)
