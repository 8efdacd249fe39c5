"""Which arrays pass as they are, which are converted, and which are refused."""

import enum
import pickle
import tracemalloc

import numpy as np
import pytest
from conftest import Kit

import voxhash

KEYS = np.array([[1, 2, 3], [4, 5, 6], [7, 8, 9]], "int32")


def map_of_keys(device="cpu", **options):
    m = voxhash.Map(device=device, **options)
    m.activate(KEYS)
    return m


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16", "uint32", "int64", "uint64"])
def test_other_integers_are_converted(kit, dtype):
    assert kit.get(map_of_keys(kit.device).find(kit.put(KEYS, dtype))).tolist() == [0, 1, 2]


def test_long_arrays_are_converted_and_checked(kit):
    m, cells = voxhash.Map(device=kit.device), np.arange(800_000, dtype="uint32").reshape(-1, 4)
    assert (kit.get(m.activate(kit.put(cells)[:, :3]).indices) == np.arange(200_000)).all()
    assert (kit.get(m.find(kit.put(cells)[::9, :3])) == np.arange(0, 200_000, 9)).all()
    cells[123_456, 2] = 2**31
    with pytest.raises(ValueError, match="int32 cannot hold"):
        m.erase(kit.put(cells)[:, :3])
    assert len(m) == 200_000


def test_strided_arrays_are_converted(kit):
    m = map_of_keys(kit.device)
    assert kit.get(m.find(kit.put(KEYS)[::2])).tolist() == [0, 2]
    assert kit.get(m.find(kit.put(KEYS.T.copy()).T)).tolist() == [0, 1, 2]
    assert kit.get(m.find(kit.put(np.hstack([KEYS + 1, KEYS]))[:, 3:])).tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("value", "dtype", "key_type"),
    [
        (2**32 + 1, "int64", "int32"),
        (2**31, "uint32", "int32"),
        (2**63, "uint64", "int64"),
        (-(2**15) - 1, "int32", "int16"),
    ],
)
def test_keys_that_would_wrap_are_refused(kit, value, dtype, key_type):
    m = voxhash.Map(1, key_type=key_type, device=kit.device)
    with pytest.raises(ValueError, match=f"`keys` holds {dtype} values that {key_type} cannot"):
        m.activate(kit.put([0, value], dtype))
    assert len(m) == 0


def test_what_would_be_lost_or_misread_is_refused(kit):
    m = map_of_keys(kit.device, values="uint8")
    with pytest.raises(TypeError, match="`keys` is of float32; give int32"):
        m.find(kit.put(KEYS, "float32"))
    with pytest.raises(TypeError, match="`indices` is of bool"):
        m.erase_indices(kit.put([True, False]))
    with pytest.raises(ValueError, match="uint8 cannot hold"):
        m.assign(kit.put(KEYS), kit.put([1, -1, 1], "int8"))
    with pytest.raises(ValueError, match=r"`keys` has the shape \(3, 2\); give \(\.\.\., 3\)"):
        m.find(kit.put(KEYS[:, :2]))
    with pytest.raises(ValueError, match=r"`mask` has the shape \(2,\); give \(3,\)"):
        m.find(kit.put(KEYS), mask=kit.put([True, False]))


def test_results_have_the_leading_axes_of_the_keys(kit):
    m, keys = voxhash.Map(values=("int32", 3), device=kit.device), np.stack([KEYS, KEYS[::-1] + 3])
    mask = np.array([[1, 1, 1], [1, 0, 1]], bool)
    indices = m.insert(kit.put(keys), kit.put(-keys), mask=kit.put(mask)).indices
    assert kit.get(indices).tolist() == [[0, 1, 2], [3, -1, 1]]
    assert kit.get(m.values())[3].tolist() == [-10, -11, -12]
    assert kit.get(m.find_neighbors(kit.put(keys), [[3, 3, 3]]))[0].tolist() == [[1], [2], [3]]
    assert kit.get(m.reduce(indices, kit.put(keys)).means).tolist() == [
        *KEYS.tolist(),
        [10, 11, 12],
    ]
    assert kit.get(m.reduce(indices, indices).means).tolist() == [0, 1, 2, 3]
    assert (kit.get(m.find(kit.put(KEYS[2]))).tolist(), m.find((9, 9, 9))) == (2, -1)
    m.erase_indices(indices)
    assert len(m) == 0


def test_float64_is_rounded_unless_that_would_show(kit):
    m = voxhash.Map(1, device=kit.device)
    assert kit.get(m.voxelize(kit.put([0.5, np.nan], "float16"), 1).indices).tolist() == [0, -1]
    points = kit.put([0.1, -32000.3, np.nan, np.inf], "float64")
    indices = m.voxelize(points, 1).indices
    assert kit.get(indices).tolist() == [0, 1, -1, -1]
    assert kit.get(m.reduce(indices, points).means) == pytest.approx([0.1, -32000.3], abs=0.001)
    for far in (kit.put([np.nan, 5000000.2], "float64"), [5000000.2], [1e300]):
        with pytest.raises(ValueError, match="subtract an origin"):
            m.voxelize(far, 0.05)


@pytest.mark.parametrize(
    ("value", "dtype"), [(2**31 - 1, "float32"), (2**24 + 1, "float32"), (-(2**31), "float16")]
)
def test_integers_become_floats_only_if_exact(kit, value, dtype):
    m = voxhash.Map(1, values=dtype, device=kit.device)
    m.insert([1], kit.put([-2048], "int32"))
    with pytest.raises(ValueError, match=f"{dtype} cannot hold"):
        m.insert([2], kit.put([value], "int32"))


def test_a_view_may_be_an_input_of_its_own_map(kit):
    keys = np.arange(5000, dtype="int32")
    m = voxhash.Map(1, values="int32", capacity=5000, device=kit.device)
    m.insert(kit.put(keys), kit.put(keys))
    m.assign(kit.put(keys[::-1]), m.values())
    assert (kit.get(m.values()) == keys[::-1]).all()
    m.reserve(10000)  # so no view is still held


def test_odd_inputs_on_the_host():
    class Place(enum.Enum):  # as Open3D's is
        CPU = 1

    class OnlyDLPack:
        def __init__(self, array):
            self.array = array

        def __dlpack__(self, **options):
            return self.array.__dlpack__(**options)

        def __dlpack_device__(self):
            return Place.CPU, 0

    m = map_of_keys()
    unaligned = np.frombuffer(b"\0" + KEYS.tobytes(), "int32", offset=1).reshape(3, 3)
    read_only = np.frombuffer(KEYS.tobytes(), "int32").reshape(3, 3)
    odd = [
        KEYS.astype(">i4"),
        unaligned,
        read_only,
        KEYS.tolist(),
        memoryview(KEYS),
        KEYS[..., None],
    ]
    for keys in (*odd, OnlyDLPack(KEYS), OnlyDLPack(KEYS.astype("int64"))):
        assert m.find(keys).tolist() == [0, 1, 2]
    assert m.find(KEYS[::-1]).tolist() == [2, 1, 0]
    assert m.find(np.broadcast_to(KEYS[1], (2, 3))).tolist() == [1, 1]
    assert m.find([[0.1, 0.2, 0.3]], voxel_size_m=0.099).tolist() == [0]
    for nonsense in (None, "keys", [[1.0, 2, 3]], [[2**70, 0, 0]], KEYS.astype(object), {}):
        with pytest.raises(TypeError, match="`keys`"):
            m.find(nonsense)


def test_a_masked_array_is_refused():
    with pytest.raises(TypeError, match="mask"):
        map_of_keys().find(np.ma.masked_equal(KEYS, 5))


def test_keys_and_results_are_not_copied():
    keys, m = np.zeros((100_000, 3), "int32"), map_of_keys()
    tracemalloc.start()
    indices = m.find(keys)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert indices.nbytes <= peak < 1.5 * indices.nbytes


def test_a_length_is_read_anew_in_each_call():
    m, rows = map_of_keys(), np.array(1)
    assert m.reduce([2], rows=rows).counts.tolist() == [0]
    rows += 2
    assert m.reduce([2], rows=rows).counts.tolist() == [0, 0, 1]


def test_results_are_apart_and_outlive_each_other(kit):
    m, keys = voxhash.Map(1, device=kit.device), np.arange(1000, dtype="int32")
    first = m.activate(kit.put(keys))
    indices, is_new = m.activate(kit.put(keys + 500))
    del indices
    m.activate(kit.put(keys + 1000))
    assert (kit.get(first.indices) == keys).all()
    assert kit.get(first.is_new).all()
    assert (kit.get(is_new) == (keys >= 500)).all()


def test_arrays_chooses_the_kind_where_a_call_is_given_none(kit):
    m = map_of_keys(kit.device, arrays=kit.name)
    assert isinstance(m.find(KEYS), np.ndarray)
    assert kit.get(m.active_indices()).tolist() == [0, 1, 2]
    m = map_of_keys(kit.device)
    m.find(kit.put(KEYS))
    m.erase([[1, 2, 3]])  # a list is no kind
    for each in (m, m.clone(), pickle.loads(pickle.dumps(m))):
        assert kit.get(each.active_indices()).tolist() == [1, 2]


def test_gradients_are_not_dropped_in_silence():
    torch = Kit("torch", "cpu", "cpu").module
    m = voxhash.Map(key_type=torch.int64, values=(torch.bfloat16, 3), device=torch.device("cpu"))
    points = torch.ones(2, 3, requires_grad=True)
    indices = m.voxelize(points, 1).indices
    with pytest.raises(ValueError, match="detach"):
        m.reduce(indices, points)
    grid = voxhash.Grid(0.1, device="cpu")
    for query in (grid.query, voxhash.Esdf(grid, 1).query):
        with pytest.raises(ValueError, match="`points` requires a gradient"):
            query(points)
    with torch.no_grad():
        m.assign(points, points, voxel_size_m=1)
    assert m.values()[0].tolist() == [1, 1, 1]


def test_a_call_stands_outside_what_torch_compiles():
    torch = Kit("torch", "cpu", "cpu").module
    find = torch.compiler.disable(map_of_keys().find)
    compiled = torch.compile(lambda keys: find(keys + 3) * 2, backend="eager")
    assert compiled(torch.asarray(KEYS)).tolist() == [2, 4, -2]


def test_jax_is_told_what_it_lacks():
    kit = Kit("jax", "cpu", "cpu")
    m, indices = map_of_keys(), kit.put([0, 1], "int32")
    with pytest.raises(TypeError, match="jax_enable_x64"):
        m.reduce(indices, indices, outputs="sums")
    with pytest.raises(TypeError, match="cannot be traced"):
        kit.module.jit(m.find)(kit.put(KEYS))
