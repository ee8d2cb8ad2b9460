"""Range scans of a head given by a formula, ray-cast in any pose, so the right image is known."""

import numpy as np
from scipy.spatial.transform import Rotation

from station.algorithms.imaging.range_image import RangeScan

LANDMARKS_MM = np.array([(-45.0, 0.0), (45.0, 0.0), (0.0, 105.0), (0.0, 38.0)])


def compute_height_mm(x, y, nose_mm=24.0):
    """Return the face's height towards the viewer; x is right and y down from the eyes."""

    def compute_bump(at_x, at_y, width, length):
        return np.exp(-(((x - at_x) / width) ** 2) - ((y - at_y) / length) ** 2)

    skull = -0.009 * x**2 - 0.0022 * (y - 25) ** 2
    nose = nose_mm * compute_bump(0, 38, 13, 14) + 9 * compute_bump(0, 14, 8, 20)
    sockets = compute_bump(-31, 0, 17, 11) + compute_bump(31, 0, 17, 11)
    return (
        skull
        + nose
        - 9 * sockets
        + 6 * compute_bump(0, 68, 22, 7)
        + 9 * compute_bump(0, 102, 20, 13)
    )


def render_scan(angles_deg=(0, 0, 0), seed=None, mm_per_pixel=0.7, nose_mm=24.0):
    """Return a scan and its landmarks. A `seed` adds noise, spikes and holes. Z points away."""
    rotation = Rotation.from_euler("xyz", angles_deg, degrees=True).as_matrix()
    half = round(130 / mm_per_pixel)
    y, x = np.mgrid[-half:half, -half:half] * mm_per_pixel
    depth = np.zeros_like(x)
    for _ in range(25):
        head = np.dstack([x, y, depth]) @ rotation
        residual = -compute_height_mm(head[..., 0], head[..., 1] + 40, nose_mm) - head[..., 2]
        depth = np.clip(depth + 0.7 * residual, -200, 200)
    valid = (np.abs(residual) < 0.05) & ((head[..., 0] / 74) ** 2 + (head[..., 1] / 105) ** 2 < 1)

    landmarks_mm = np.column_stack(
        [LANDMARKS_MM - (0, 40), -compute_height_mm(*LANDMARKS_MM.T, nose_mm)]
    )
    landmarks = (landmarks_mm @ rotation.T)[:, :2] / mm_per_pixel + half
    if seed is not None:
        rng = np.random.default_rng(seed)
        depth += rng.normal(0, 0.2, depth.shape)
        spiked = rng.random(depth.shape) < 0.004
        depth += spiked * rng.choice([-60, -20, 20, 60], depth.shape)
        for centre_x, centre_y in rng.uniform(-60, 60, (6, 2)):
            valid &= np.hypot(x - centre_x, y - centre_y) > 4
        depth -= 40 * (np.hypot(x - 30, y - 20) < 2.5)
    points = np.dstack([x, y, depth + 1500]).astype(np.float32)
    points[~valid] = -999999
    return RangeScan(points, valid), tuple(landmarks.ravel())
