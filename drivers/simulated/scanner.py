"""Range scans of a subject, with the holes and spikes of a laser scanner."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from drivers.simulated.features import build_facial_features
from drivers.simulated.geometry import Pose, intersect_rays
from drivers.simulated.head import SIDES
from drivers.simulated.person import Face

_SIZE = (640, 480)
_MM_PER_PIXEL = 0.9
_MM_PER_COUNT = 0.05
_EYES_MM = 1500.0
_NOISE_MM = 0.15
_HALF_WINDOW_PX = (120, 170)
"""The half size of the window around the head, outside which there is no return."""


@dataclass(frozen=True, eq=False)
class RangeScan:
    counts: NDArray[np.uint16]
    """Distance along parallel rays. Zero is a hole."""
    landmarks: tuple[float, ...]
    """x and y of the image-left and image-right outer eye corners, the chin and the nose tip."""
    mm_per_count: float = _MM_PER_COUNT
    mm_per_pixel: float = _MM_PER_PIXEL


def render_range_scan(face: Face, pose: Pose, rng: np.random.Generator) -> RangeScan:
    """Render a scan centred on the eyes. Only the angles of `pose` are used."""
    features, person = build_facial_features(face, 1.0), face.appearance.person
    canvas, rotation = features.head.canvas, pose.rotation
    x, y = np.meshgrid(
        *(np.arange(-half, half, dtype=np.float32) * _MM_PER_PIXEL for half in _HALF_WINDOW_PX)
    )
    # A ray is (x, y, t) in the world. In the head's axes it crosses relief zero at t = to_level.
    (xx, xy, xz), (yx, yy, yz), (tx, ty, tz) = rotation.tolist()
    to_level = -(x * xz + y * yz) / tz
    level = x * xx + y * yx + to_level * tx, x * xy + y * yy + to_level * ty
    columns, rows, height = intersect_rays(
        canvas, features.relief, level, (tx / tz, ty / tz), iteration_count=10
    )
    depth_mm = _EYES_MM + to_level - height / tz

    def sample_along_rays(values: NDArray[Any]) -> NDArray[Any]:
        return cv2.remap(values, columns, rows, cv2.INTER_LINEAR)

    # Hair scatters the laser, and a surface at a grazing angle gives no return.
    absorbed = 0.85 * features.head.hair
    for eye in features.eyes:
        eye.brow.add_to(absorbed, 0.3)
        canvas.create_blob(eye.x, 0, 3, 3).add_to(absorbed, 1)
    patchy = cv2.resize(rng.random((x.shape[0] // 3, x.shape[1] // 3), np.float32), x.shape[::-1])
    valid = (sample_along_rays(features.head.cover) > 0.9) & (
        patchy > sample_along_rays(absorbed) + 0.06
    )
    valid &= np.abs(sample_along_rays(features.relief) - height) < 0.5

    depth_mm += _NOISE_MM * rng.standard_normal(x.shape, np.float32)
    spikes = rng.choice(x.size, x.size // 1000, replace=False)
    depth_mm.flat[spikes] += rng.choice(SIDES, spikes.size) * rng.uniform(8, 40, spikes.size)
    centre = np.array(_SIZE) // 2
    (left, top), (right, bottom) = centre - _HALF_WINDOW_PX, centre + _HALF_WINDOW_PX
    counts = np.zeros(_SIZE[::-1], np.uint16)
    counts[top:bottom, left:right] = np.rint(depth_mm / _MM_PER_COUNT) * valid

    corners = [
        (side * (person.eye_x + person.eye_half_width), 0.9 - person.eye_slant) for side in SIDES
    ]
    landmarks_mm = [*corners, (0, person.chin_y - 14), (person.nose_bend, person.nose_y - 2)]
    points_mm = np.array(
        [(*landmark, -canvas.sample_map(features.relief, *landmark)) for landmark in landmarks_mm]
    )
    pixels = (points_mm @ rotation.T)[:, :2] / _MM_PER_PIXEL + centre
    return RangeScan(counts, tuple(pixels.ravel().tolist()))
