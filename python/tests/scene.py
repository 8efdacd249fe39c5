"""A ball in the corner of a room, whose distances and colours are known everywhere."""

import io

import numpy as np

import voxhash

VOXEL_M = 0.02
CAMERA = voxhash.Camera(96, 72, 90, 90, 47.5, 35.5)
CENTRE, RADIUS_M = np.array([0.0, 0.0, 1.2]), 0.25
WALLS = np.array([0.55, 0.4, 1.7])  # the room is where x, y and z are below these
BALL_COLOR, WALL_COLOR = (200, 40, 10), (30, 90, 220)


def pose_at(x, y=0.0, z=0.0):
    pose = np.eye(4)
    pose[:3, 3] = x, y, z
    return pose


def distance_m(points):
    return np.minimum(np.linalg.norm(points - CENTRE, axis=-1) - RADIUS_M, (WALLS - points).min(-1))


def rays():
    v, u = np.mgrid[: CAMERA.height, : CAMERA.width]
    return np.stack([(u - CAMERA.cx) / CAMERA.fx, (v - CAMERA.cy) / CAMERA.fy, 0 * u + 1], -1)


def render(pose):
    """The depth in metres, and whether each pixel sees the ball."""
    ray, eye = rays(), pose[:3, 3]
    wall = np.where(ray > 0, (WALLS - eye) / ray, np.inf).min(-1)
    a, b = (ray * ray).sum(-1), ray @ (CENTRE - eye)
    gap = b * b - a * (((CENTRE - eye) ** 2).sum() - RADIUS_M**2)
    return np.where(gap > 0, (b - np.sqrt(abs(gap))) / a, wall).astype("float32"), gap > 0


def frame_at(x, put=np.asarray, **options):
    depth, on_ball = render(pose_at(x))
    color = np.where(on_ball[..., None], BALL_COLOR, WALL_COLOR).astype("uint8")
    return voxhash.Frame(put(depth), CAMERA, pose_at(x), put(color), **options)


def fused(*frames, device="cpu", **options):
    grid = voxhash.Grid(VOXEL_M, device=device, **{"capacity": 512} | options)
    for frame in frames:
        grid.fuse(frame)
    return grid


def saved(map_or_grid):
    file = io.BytesIO()
    map_or_grid.save(file)
    return file.getvalue()
