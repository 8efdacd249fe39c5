"""A patch of a coloured ball that faces along -(1, 1, 1), with a hole in what is seen of it."""

import numpy as np

VOXEL_M = 0.02
RADIUS_M = 0.4
PATCH_M = np.array([0.013, -0.167, 0.151])
CENTRE_M = PATCH_M + RADIUS_M / np.sqrt(3)
SIDE = 128
CAMERA = np.array([[400, 0, 63.5], [0, 400, 63.5], [0, 0, 1]])


def views():
    """Yields depth in millimetres, colour and world_from_camera."""
    v, u = np.indices((SIDE, SIDE))
    rays = np.stack([u, v, np.ones_like(u)], axis=-1) @ np.linalg.inv(CAMERA).T
    for lean in np.concatenate([np.eye(3), -np.eye(3)]):
        forward = (1 + lean / 4) / np.linalg.norm(1 + lean / 4)
        right = np.cross(forward, [0, 0, 1]) / np.linalg.norm(forward[:2])
        pose = np.eye(4)
        pose[:3] = np.stack([right, np.cross(forward, right), forward, PATCH_M - forward], axis=1)
        turned, ahead = rays @ pose[:3, :3].T, CENTRE_M - pose[:3, 3]
        a, b = (turned**2).sum(axis=-1), turned @ ahead
        depth = (b - np.sqrt(b * b - a * (ahead @ ahead - RADIUS_M**2))) / a
        offsets = turned * depth[..., None] - forward
        depth[np.linalg.norm(offsets - [0.05, -0.05, 0], axis=-1) < 0.04] = 0
        color = (128 + 500 * offsets).clip(0, 255).round().astype(np.uint8)
        yield (1000 * depth).round().astype(np.uint16), color, pose
