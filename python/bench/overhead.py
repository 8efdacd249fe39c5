"""What a call costs through Python, over the same call from C on the same object and arrays.

    python overhead.py [numpy|torch|cupy|jax] [cpu|cuda]

The inputs are tiny and the device is idle before each burst of calls, so a time is the host's
alone. Python's includes making and freeing the results. It needs a C compiler.
"""

import contextlib
import ctypes
import importlib
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import voxhash

COUNT, BURST, ROUNDS = 32, 20, 200
CAMERA = voxhash.Camera(8, 6, 40, 40, 3.5, 2.5)
IMAGES = ("depth_m", "normals", "vertices", "colors")


class Subject(ctypes.Structure):
    _fields_ = (
        ("pointers", ctypes.c_void_p * 11),
        ("count", ctypes.c_size_t),
        ("size", ctypes.c_int * 2),
        ("lens", ctypes.c_double * 9),
    )


def compile_baseline():
    ctypes.CDLL(voxhash._core.__file__, ctypes.RTLD_GLOBAL)  # lends it the library's symbols
    with tempfile.TemporaryDirectory() as folder:
        source, built = Path(__file__).with_name("baseline.c"), f"{folder}/baseline.so"
        flags = ["-O2", "-shared", "-fPIC", "-I", voxhash.get_include()]
        subprocess.run(["cc", *flags, source, "-o", built], check=True)
        return ctypes.CDLL(built)


def address(array):
    if isinstance(array, np.ndarray):
        return array.ctypes.data
    if hasattr(array, "unsafe_buffer_pointer"):
        return array.unsafe_buffer_pointer()
    return array.data_ptr() if hasattr(array, "data_ptr") else array.data.ptr


def median_us(bursts, wait):
    """The bursts take turns, so that a change in the machine's speed meets all alike."""
    times = [[] for _ in bursts]
    for _ in range(ROUNDS):
        for burst, taken in zip(bursts, times, strict=True):
            wait()
            start = time.perf_counter()
            burst()
            taken.append(time.perf_counter() - start)
    return [statistics.median(taken) / BURST * 1e6 for taken in times]


def measure(put, device):
    context = voxhash.Context(device, threads=1)
    fixed = {"fixed_capacity": True, "capacity": 256, "device": context}
    m = voxhash.Map(values=("float32", 3), max_channels=3, **fixed)
    grid = voxhash.Grid(0.1, **fixed)
    cells = np.arange(3 * COUNT, dtype="int32").reshape(-1, 3)
    keys, points, pose = put(cells), put(cells.astype("float32")), np.eye(4)
    depth, color = put(np.full((6, 8), 1000, "uint16")), put(np.ones((6, 8, 3), "uint8"))
    frame, indices = voxhash.Frame(depth, CAMERA, pose, color), m.activate(keys).indices
    grid.fuse(frame)
    esdf = voxhash.Esdf(grid, 0.5)
    esdf.update()

    arrays = (
        keys,
        points,
        indices,
        depth,
        color,
        pose,
        *(put(np.zeros(1999, "float32")) for _ in "ab"),
    )
    pointers = m.address, grid.address, esdf.address, *map(address, arrays)
    subject, baseline = Subject(pointers, COUNT, CAMERA[:2], CAMERA[2:]), compile_baseline()
    calls = {
        "find": lambda: m.find(keys),
        "activate": lambda: m.activate(keys),
        "insert": lambda: m.insert(keys, points),
        "voxelize": lambda: m.voxelize(points, 1),
        "reduce": lambda: m.reduce(indices, points, rows=COUNT),
        "len": lambda: len(m),
        "fuse": lambda: grid.fuse(frame),
        "raycast": lambda: grid.raycast(CAMERA, pose),
        "raycast x 4": lambda: grid.raycast(CAMERA, pose, outputs=IMAGES),
        "query": lambda: grid.query(points),
        "esdf query": lambda: esdf.query(points),
    }
    print(f"{'us a call':12}{'C':>8}{'Python':>8}{'more':>8}")
    for name, call in calls.items():

        def from_c(name=name):
            if baseline.repeat(ctypes.byref(subject), name.encode(), BURST):
                raise RuntimeError(f"{name} failed in C")

        def from_python(call=call):
            for _ in range(BURST):
                call()

        c, python = median_us([from_c, from_python], context.wait)
        print(f"{name:12}{c:8.1f}{python:8.1f}{python - c:8.1f}")


def main(framework="numpy", device="cpu"):
    module, stream = importlib.import_module(framework), contextlib.nullcontext()
    if (framework, device) == ("torch", "cuda"):
        stream = module.cuda.stream(module.cuda.Stream())
    elif framework == "cupy":
        stream = module.cuda.Stream(non_blocking=True)
    place = {"device": device} if framework == "torch" else {}
    if framework == "jax":
        place = {"device": module.devices(device)[0]}
    arrays = module.numpy if framework == "jax" else module
    print(f"{framework} {module.__version__} on {voxhash.Context(device).info().device_name}")
    with stream:
        measure(lambda array: arrays.asarray(array, **place), device)


if __name__ == "__main__":
    main(*sys.argv[1:])
