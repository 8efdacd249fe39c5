"""Ordering with the callers' streams. Each test keeps a stream busy, so that a lapse shows."""

import numpy as np
import pytest
from conftest import Kit, to_host
from numpy.testing import assert_array_equal
from scene import CAMERA, frame_at, fused, saved

import voxhash

COUNT = 1 << 16
KEYS = np.arange(COUNT, dtype="int32")
CYCLES = 60_000_000
SPIN = """extern "C" __global__ void spin(long long cycles) {
  for (long long start = clock64(); clock64() - start < cycles;) {}
}"""


@pytest.fixture(params=["torch", "cupy"])
def kit(request):
    return Kit(request.param, "cuda", "cuda")


@pytest.fixture
def torch():
    return Kit("torch", "cuda", "cuda").module


def stall(kit):
    if kit.name == "torch":
        kit.module.cuda._sleep(CYCLES)
    else:
        kit.module.RawKernel(SPIN, "spin")((1,), (1,), (np.int64(CYCLES),))


def is_busy(kit):
    cuda = kit.module.cuda
    return not (
        cuda.current_stream().query() if kit.name == "torch" else cuda.get_current_stream().done
    )


def fixed_map(**options):
    return voxhash.Map(1, capacity=COUNT, fixed_capacity=True, device="cuda", **options)


def test_work_follows_the_current_stream_without_waiting(kit):
    m = fixed_map(values="int32")
    with kit.side_stream():
        source, keys = kit.put(KEYS), kit.put(0 * KEYS)
        for _ in range(2):  # the first round loads kernels, which waits
            m.clear()
            keys[:] = 0
            stall(kit)
            keys[:] = source
            indices = m.activate(keys).indices
            m.values()[:] = indices
        assert is_busy(kit)
    with kit.side_stream():  # another, which only the map has ordered after the first
        assert_array_equal(kit.get(m.values()), KEYS)
        assert len(m) == COUNT


def test_an_input_lives_until_the_stream_has_read_it(kit):
    m = fixed_map()
    m.activate(KEYS)
    for _ in range(2):
        keys, zeros = kit.put(KEYS), kit.put(0 * KEYS)
        to_host(zeros)
        side = kit.side_stream()
        with side:
            stall(kit)
            indices = m.find(keys)
        del keys
        reusers = [zeros - 1 for _ in range(8)]  # on the stream whose pool the keys came from
        with side:
            assert_array_equal(kit.get(indices), KEYS)
        del reusers


def test_dropped_cupy_inputs_do_not_pile_up():
    cupy = Kit("cupy", "cuda", "cuda").module
    m, pool = fixed_map(), cupy.get_default_memory_pool()
    before = pool.used_bytes()
    for _ in range(100):
        m.find(cupy.asarray(KEYS)).get()
    assert pool.used_bytes() - before < 16 * KEYS.nbytes
    m.wait()
    assert pool.used_bytes() <= before


def test_two_frameworks_on_two_streams_in_one_call():
    one, other = Kit("torch", "cuda", "cuda"), Kit("cupy", "cuda", "cuda")
    for first, second in ((one, other), (other, one)) * 2:
        m = fixed_map(values="int32")
        with one.side_stream(), other.side_stream():
            keys, source, values = first.put(KEYS), second.put(KEYS), second.put(0 * KEYS)
            stall(second)
            values[:] = source
            m.insert(keys, values)
            assert_array_equal(first.get(m.values()), KEYS)


def test_arrays_in_the_wrong_place(kit, torch):
    with pytest.raises(ValueError, match=r"`keys` is on cuda:0, and this object on the CPU"):
        voxhash.Map(1, device="cpu").find(kit.put(KEYS))
    assert fixed_map().find(torch.from_numpy(KEYS).pin_memory()).device.type == "cpu"


def test_a_torch_graph_replays_fusion(torch):
    put = Kit("torch", "cuda", "cuda").put
    frame, later = frame_at(0, put), frame_at(0.1, put)
    frame.world_from_camera, later.world_from_camera = map(
        put, (frame.world_from_camera, later.world_from_camera)
    )
    frame.color = frame.color.permute(2, 0, 1).contiguous().permute(1, 2, 0)  # to be packed
    grid = voxhash.Grid(0.02, fixed_capacity=True, device="cuda")

    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    grid.context.set_stream(stream)
    with torch.cuda.graph(graph, stream=stream):
        grid.fuse(frame)
        view = grid.raycast(CAMERA, frame.world_from_camera)
    graph.replay()

    for name in ("depth", "color", "world_from_camera"):
        getattr(frame, name).copy_(getattr(later, name))
    graph.replay()
    expected = fused(frame_at(0), frame_at(0.1))
    assert saved(grid) == saved(expected)
    assert_array_equal(
        to_host(view.depth_m), expected.raycast(CAMERA, to_host(frame.world_from_camera)).depth_m
    )


def test_memory_from_torch(torch):
    cuda, before = torch.cuda, torch.cuda.memory_allocated()
    context = voxhash.Context(
        "cuda",
        callbacks=(
            lambda count, stream: cuda.caching_allocator_alloc(count, stream=stream),
            lambda address, count, stream: cuda.caching_allocator_delete(address),
        ),
    )
    m = voxhash.Map(1, device=context)
    assert_array_equal(m.activate(KEYS).indices, KEYS)
    assert cuda.memory_allocated() - before >= context.info().bytes_in_use > 0
