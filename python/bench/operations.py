"""Times every public operation through Python, beside the C calls that it makes.

    python operations.py [--only REGEX] [numpy|torch|cupy|jax]:[cpu|cuda]...

Times are medians in microseconds. "C" is the time inside the library, so an input that needs
converting is compared with the same call on one that does not. With small inputs, 32 keys or
32 x 24 pixels, a time is the host's alone and includes freeing the results. With large ones, a
million keys or 640 x 480 pixels, it includes the wait for the device. JAX's calls wait by
themselves, so its "C" leaves that out.
"""

import argparse
import contextlib
import dataclasses
import importlib
import pickle
import re
import statistics
import subprocess
import sys
import tempfile
from time import perf_counter

import numpy as np

import voxhash
from voxhash import _core

# A row is "statement", or "preparation -> statement". An indented one has the "C" of that above.
ROWS = """
Map(device=context)
Map(device=context).activate(keys)
m.find(keys)
  m.find(keys_int64)
  m.find(keys_strided)
m.find(points, voxel_size_m=1)
  m.find(points_float64, voxel_size_m=1)
  m.find(points_strided, voxel_size_m=1)
m.find_neighbors(keys, 6)
m.activate(keys)
m.voxelize(points, 1)
m.insert(keys, points)
m.assign(keys, points)
m.reduce(indices, points, rows=count)
  m.reduce(indices_int64, points_float64, rows=count)
m.active_indices()
len(m)
m.rows
m.bounds()
m.stats()
m.keys()
m.values()
m.clone()
m.save(path + "m")
Map.load(path + "m", device=context)
pickle.dumps(m)
data = pickle.dumps(m) -> pickle.loads(data)
c = m.clone() -> c.erase(keys)
c = m.clone() -> c.erase_indices(indices)
c = m.clone() -> c.compact()
c = m.clone() -> c.shrink()
c = m.clone() -> c.reserve(2 * m.capacity)
c = m.clone() -> c.clear()
Grid(voxel_m, device=context)
g.fuse(frame)
  g.fuse(frame_int32_depth)
  g.fuse(frame_planar_color)
  g.fuse(frame_float32_pose)
g.fuse_batch([frame] * 4)
g.fuse(frame) -> g.remove_frame(frame)
g.move_frame(frame, pose)
g.check_pose(pose)
g.fuse_scan(scan)
g.fuse_scan(scan) -> g.remove_scan(scan)
g.touch(frame, 10000)
  g.touch(frame)
g.raycast(camera, pose)
g.raycast(camera, pose, outputs=("depth_m", "vertices", "normals", "colors"))
g.query(surface)
  g.query(surface_float64)
g.query_occupancy(surface)
g.extract_mesh()
g.mark_all_changed() -> g.update_mesh()
g.extract_part([-99] * 3, [99] * 3)
g.mark_changed(block_indices)
g.voxel_centers(block_indices)
g.map.find(blocks)
g.list_blocks()
g.get_blocks(blocks)
g.stats()
g.save(path + "g")
Grid.load(path + "g", device=context)
Grid.load_part(path + "g", 0, 2, device=context)
g.save_blocks(path + "b", zip(host_blocks, host_sums), len(host_blocks))
pickle.dumps(g)
data = pickle.dumps(g) -> pickle.loads(data)
spare.clear() -> spare.add_blocks(blocks, sums)
spare.clear() -> spare.merge(g)
spare.clear() -> spare.import_blocks(blocks, tsdf, tsdf, lattice="centers")
spare.fuse(frame) -> spare.erase_blocks(blocks)
spare.fuse(frame) -> spare.erase_box([0, 0, 0], [9, 9, 9])
spare.fuse(frame) -> spare.erase_ball([0, 0, 0], 2)
spare.fuse(frame) -> spare.decay(0.5)
spare.prune()
spare.clear()
spare.reserve(1)
labelled.fuse(frame_with_labels)
labelled.query_channel(surface)
labelled.raycast(camera, pose, channel=0)
labelled.mesh_channel(mesh)
Tracker(g)
tracker.set_pose(pose)
tracker.track(frame)
tracker.step(frame, camera)
tracker.result()
Esdf(g, 8 * voxel_m)
g.mark_all_changed() -> esdf.update()
esdf.query(surface)
esdf.slice(camera.width, camera.height, [-1, 0, 1], [0.004, 0, 0], [0, 0, 0.004])
esdf.stats()
"""


def scene(put, context, count, width, voxel_m):
    """The names that the rows use."""
    from voxhash import Camera, Channel, Esdf, Frame, Grid, Map, Scan, Tracker

    cells = np.random.default_rng(0).integers(-500, 500, (count, 4), "int32")
    keys, keys_int64 = (put(cells[:, :3].astype(t)) for t in ("int32", "int64"))
    points, points_float64 = (put(cells[:, :3].astype(t)) for t in ("float32", "float64"))
    keys_strided, points_strided = put(cells)[:, :3], put(cells.astype("float32"))[:, :3]
    m = Map(values=("float32", 3), capacity=max(2 * count, 4096), device=context)
    indices = m.insert(keys, points).indices
    indices_int64 = put(np.arange(count))

    height, pose = width * 3 // 4, np.eye(4)
    camera = Camera(width, height, width, width, width / 2, height / 2)
    v, u = np.mgrid[:height, :width] / width
    z = 2 + 0.2 * np.sin(9 * u) * np.cos(11 * v)
    cloud = np.dstack([(u - 0.5) * z, (v - 0.375) * z, z]).reshape(-1, 3)[:count]
    surface, surface_float64 = put(cloud.astype("float32")), put(cloud)
    planes, millimetres = (np.stack([u, v, u]) * 255).astype("uint8"), (z * 1000).astype("uint16")
    frame = Frame(put(millimetres), camera, pose, put(np.dstack(planes).copy()))
    frame_int32_depth = dataclasses.replace(frame, depth=put(millimetres.astype("int32")))
    frame_planar_color = dataclasses.replace(frame, color=put(planes).swapaxes(0, 2).swapaxes(0, 1))
    frame_float32_pose = dataclasses.replace(frame, world_from_camera=put(pose.astype("float32")))
    frame_with_labels = dataclasses.replace(frame, channel_images=[put(planes[0] // 32)])
    scan = Scan(surface)
    g, spare = Grid(voxel_m, device=context), Grid(voxel_m, device=context)
    labelled = Grid(voxel_m, channels=[Channel("labels", 8)], device=context)
    g.fuse(frame), labelled.fuse(frame_with_labels)
    tracker, esdf, mesh = Tracker(g), Esdf(g, 8 * voxel_m), g.extract_mesh()
    host_blocks = np.array(g.list_blocks(observed=True).tolist(), "int32")
    host_sums, blocks = g.get_blocks(host_blocks), put(host_blocks)
    sums, block_indices = g.get_blocks(blocks), g.map.find(blocks)
    tsdf = put(np.ones((len(host_blocks), 8, 8, 8), "float32"))
    return {"pickle": pickle, **locals()}


@contextlib.contextmanager
def clocked(spent):
    """Lists the time of each C call. Copying a result is the binding's own cost."""

    def clock(function):
        def call(*arguments):
            start = perf_counter()
            result = function(*arguments)
            spent.append(perf_counter() - start)
            return result

        return call

    calls = {name: call for name, call in vars(_core).items() if re.match("vh_(?!.*copy)", name)}
    vars(_core).update({name: clock(call) for name, call in calls.items()})
    yield
    vars(_core).update(calls)


def measure(row, names, is_large, seconds):
    """Returns the time in C and the whole time, taken in turns."""
    preparation, _, statement = row.strip().rpartition(" -> ")
    prepare, run = compile(preparation, row, "exec"), eval(f"lambda: {statement}", names)
    wait, spent = names["context"].wait, []

    def once():
        exec(prepare, names)
        wait()
        spent.clear()
        start = perf_counter()
        result = run()
        if is_large:
            wait()
        else:
            del result
        return perf_counter() - start, sum(spent)

    once()
    whole, in_c, end = [], [], perf_counter() + seconds
    while len(whole) < 3 or perf_counter() < end:
        repeats = 1 if is_large else 5
        whole += [once()[0] for _ in range(repeats)]
        with clocked(spent):
            in_c += [once()[1] for _ in range(repeats)]
    return statistics.median(in_c) * 1e6, statistics.median(whole) * 1e6


def table(framework, device, only, seconds):
    module, context = importlib.import_module(framework), voxhash.Context(device)
    place = {"device": device} if framework == "torch" else {}
    if framework == "jax":
        module, place = module.numpy, {"device": module.devices(device)[0]}

    def put(array):
        return module.asarray(array, **place)

    print(f"\n{framework} on {context.info().device_name}")
    print(f"{'small: C':>59}{'Python':>9}{'more':>8}{'large: C':>11}{'Python':>9}{'ratio':>7}")
    with tempfile.TemporaryDirectory() as folder:
        small = scene(put, context, 32, 32, 0.2) | {"path": f"{folder}/small"}
        large = scene(put, context, 1_000_000, 640, 0.01) | {"path": f"{folder}/large"}
        for row in filter(re.compile(only).search, ROWS.strip().splitlines()):
            small_c, small_us = measure(row, small, False, seconds)
            large_c, large_us = measure(row, large, True, seconds)
            if not row.startswith(" "):
                c = small_c, large_c
            label = re.sub(r"\S.* -> ", "", row) + (" of a grid" * ("dumps(g) ->" in row))
            print(
                f"{label:50.50}{c[0]:9.1f}{small_us:9.1f}{small_us - c[0]:8.1f}"
                f"{c[1]:11.0f}{large_us:9.0f}{large_us / c[1]:7.2f}"
            )


def start_up(device):
    steps = ["import numpy", "import voxhash", f"m = voxhash.Map(device={device!r})"]
    steps += ["m.activate([[1, 2, 3]])"] * 2
    report = "print(f'{(clock() - start) * 1e6:.0f}')"
    script = "".join(f"start = clock(); {step}; {report}\n" for step in steps)
    script = "from time import perf_counter as clock\n" + script
    times = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    print("\nIn a new process")
    for step, time in zip(steps, times, strict=True):
        print(f"{step:50}{time:>18}")


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("kinds", nargs="*", default=["numpy:cpu"])
    parser.add_argument("--only", default="", help="the rows; an indented one needs that above")
    parser.add_argument("--seconds", type=float, default=0.1, help="for each figure")
    arguments = parser.parse_args()
    kinds = [kind.split(":") for kind in arguments.kinds]
    for framework, device in kinds:
        table(framework, device, arguments.only, arguments.seconds)
    if not arguments.only:
        for device in sorted({device for _, device in kinds}):
            start_up(device)


if __name__ == "__main__":
    main()
