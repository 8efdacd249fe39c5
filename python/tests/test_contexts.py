"""Devices, allocators, threads and processes."""

import gc
import io
import os
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scene import frame_at, fused, saved

import voxhash


def test_a_memory_limit_can_change(device):
    context = voxhash.Context(device)
    context.set_memory_limit(1 << 10)
    with pytest.raises(MemoryError):
        voxhash.Map(capacity=1 << 16, device=context)
    context.set_memory_limit(None)
    assert voxhash.Map(capacity=1 << 16, device=context).capacity == 1 << 16


def test_devices_agree_with_the_choice_of_one():
    found, context = voxhash.devices(), voxhash.Context()
    assert len(found) == voxhash.cuda_info().device_count
    if context.device == "cpu":
        assert context.info().why_cpu
        with pytest.raises(voxhash.NoDeviceError) as caught:
            voxhash.check_health()
        assert caught.value.diagnosis not in (None, "healthy")
    else:
        assert context.device == voxhash.select_device()
        assert context.info().device_name in repr(found)
    for check in (voxhash.select_device, voxhash.check_requirements):
        with pytest.raises(voxhash.NoDeviceError):
            check(min_total_bytes=1 << 60)


def test_a_limit_on_memory(device):
    context = voxhash.Context(device, allocator="caching", memory_limit_bytes=1 << 20)
    for each in (context, pickle.loads(pickle.dumps(context))):
        with pytest.raises(MemoryError, match="limit"):
            voxhash.Map(capacity=1 << 20, device=each)
    voxhash.Map(device=context)
    assert context.info().cached_bytes > 0
    context.trim()
    assert context.info().cached_bytes == 0


def test_an_allocator_in_python():
    held = {}

    def allocate(count, stream):
        memory = np.empty(count + 64, "uint8")
        address = -(-memory.ctypes.data // 64) * 64
        held[address] = memory
        return address if count < 1 << 20 else held.pop(address) is None

    context = voxhash.Context("cpu", callbacks=(allocate, lambda at, count, stream: held.pop(at)))
    m = voxhash.Map(device=context)
    assert m.activate([[1, 2, 3]]).indices.tolist() == [0]
    with pytest.raises(MemoryError):
        m.reserve(1 << 20)
    assert held
    del m
    assert not held


def test_threads_share_one_map(kit):
    m = voxhash.Map(1, capacity=1, device=kit.device)

    def work(number):
        keys = kit.put(np.arange(3000) + 3000 * number, "int32")
        with kit.side_stream():
            kit.get(keys)
            for _ in range(8):
                m.erase(keys)
                indices, is_new = m.activate(keys)
                assert kit.get(is_new).all()
                voxhash.Map(device=m.context)  # and is destroyed while others are in their calls
            return kit.get(indices)

    with ThreadPoolExecutor(4) as pool:
        indices = np.concatenate(list(pool.map(work, range(4))))
    assert len(m) == len(set(indices)) == 12000
    assert m.find(np.arange(12000)).tolist() == indices.tolist()


def test_threads_merge_two_grids_both_ways_and_fuse_into_one():
    one, other, shared, frame = fused(), fused(), fused(capacity=1), frame_at(0)

    def work(grids):
        for _ in range(5):
            grids[0].merge(grids[1])
            shared.fuse(frame)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(work, [(one, other), (other, one)]))
    assert saved(shared) == saved(fused(*[frame] * 10))


def test_other_threads_run_during_a_call():
    m, keys = voxhash.Map(1, device="cpu"), np.arange(1 << 20, dtype="int32")
    go, events = threading.Event(), []
    thread = threading.Thread(target=lambda: (go.wait(), events.append("ran")))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # so that only giving up the GIL lets the thread run
    try:
        thread.start()
        go.set()
        for _ in range(1000):
            if not events:
                m.find(keys)
        assert events
    finally:
        sys.setswitchinterval(interval)
        thread.join()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_worker_can_use_a_map_that_has_run_on_threads():
    script = """
import os, signal, sys, numpy, voxhash
m, keys = voxhash.Map(1, device=voxhash.Context("cpu", threads=2)), numpy.arange(200000)
m.activate(keys)
if not os.fork():
    signal.alarm(60)
    os._exit(int((m.find(keys) != keys).any()))
sys.exit(os.wait()[1] != 0)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_interpreter_ends_while_daemon_threads_are_in_calls():
    script = """
import threading, numpy, voxhash
m, keys, busy = voxhash.Map(1, device="cpu"), numpy.zeros(2000, "int32"), threading.Semaphore(0)
def work():
    while True:
        m.activate(keys)
        busy.release()
for _ in range(2):
    threading.Thread(target=work, daemon=True).start()
for _ in range(100):
    busy.acquire()
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_during_a_call_is_an_error_and_no_deadlock():
    script = """
import os, signal, threading, voxhash
m, inside = voxhash.Map(device="cpu"), threading.Event()
class Stalled:
    def write(self, data):
        inside.set()
        threading.Event().wait()
threading.Thread(target=m.save, args=[Stalled()], daemon=True).start()
inside.wait()
if not os.fork():
    signal.alarm(60)
    len(m)
os.wait()
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert b"forked while another thread was in a call" in ended.stderr


def test_files_that_take_little_or_call_back():
    grid, taken = fused(frame_at(0)), bytearray()

    class Narrow(io.RawIOBase):
        def write(self, data):
            taken.extend(data[:1000])
            return len(data[:1000])

    class Meddling:
        def write(self, data):
            grid.clear()

    with pytest.raises(RuntimeError, match="being saved"):
        grid.save(Meddling())
    grid.save(Narrow())
    assert taken == saved(fused(frame_at(0)))


def test_a_pickle_joins_the_shared_context_only_if_it_left_one(device):
    for fixed in (False, True):
        m = voxhash.Map(fixed_capacity=fixed, device=device)
        shares = pickle.loads(pickle.dumps(m)).context is m.context
        assert shares == (device == "cuda" and not fixed)


def test_a_pickle_opens_where_its_gpu_is_absent():
    m = voxhash.Map(1, device="cpu")
    m.activate([5, 7])
    elsewhere = pickle.dumps(m, protocol=0).replace(b"Vcpu\n", b"Vcuda:99\n", 1)
    with pytest.warns(UserWarning, match="not cuda:99"):
        assert pickle.loads(elsewhere).find([7]).tolist() == [1]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_worker_makes_its_maps_on_the_cpu():
    script = """
import os, signal, sys, voxhash
kept = voxhash.Map(1)
if not os.fork():
    signal.alarm(60)
    m = voxhash.Map(1)
    os._exit(int(m.activate([5, 7]).indices[1] != 1 or m.device != "cpu"))
sys.exit(os.wait()[1] != 0)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_statistics_pickle():
    grid = fused(frame_at(0))
    stats, info = pickle.loads(pickle.dumps((grid.stats(), grid.context.info())))
    assert (stats.blocks, info.device_name) == (len(grid.map), "CPU")


def test_results_and_children_outlive_their_grid(device):
    context = voxhash.Context(device)
    grid = fused(frame_at(0), device=context)
    mesh, tracker, blocks = grid.extract_mesh(), voxhash.Tracker(grid), grid.map
    expected, count = mesh.positions.copy(), grid.stats().blocks
    del grid
    gc.collect()
    assert tracker.track(frame_at(0)).overlap > 0.5
    assert len(blocks) == count
    del tracker, blocks
    assert (mesh.positions == expected).all()
    del mesh
    assert context.info().bytes_in_use == 0
