"""Refinement of approximate eye positions in a visible image to the iris centres."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from station.algorithms.imaging.patches import (
    Patch,
    Region,
    apply_gaussian_blur,
    extract_patch,
    to_log_luminance,
)
from station.algorithms.imaging.types import Eyes, Floats, Image, Matrix

_IRIS_EYE_DISTANCE_PX = 80
# An iris is 11 to 12.5 mm across, and eyes are 54 to 74 mm apart.
# A smaller circle would fit between the pupil and the far side of a pale iris.
_RADII_PX = np.arange(6.5, 9.6, 0.75)


def _create_ray_directions(start_deg: float, stop_deg: float, count: int) -> Floats:
    side = np.radians(np.linspace(start_deg, stop_deg, count))
    angles = np.concatenate([side, np.pi - side])
    return np.column_stack([np.cos(angles), np.sin(angles)]).astype(np.float32)


# The eyelids hide the top and often the bottom of an iris, so only its sides are searched.
_RAYS = _create_ray_directions(-24, 48, 9)
# The lower lid would pull a fitted circle upwards.
_TRACED_RAYS = _create_ray_directions(-28, 32, 13)

_MIN_EDGE_SCORE = 0.25
"""Shadows and eyebrows score below this."""


@dataclass(frozen=True)
class IrisDetection:
    eyes: Eyes
    """The iris centres. An eye with no visible iris keeps its initial position."""
    edge_score: float
    """The lower of the two irises' scores."""

    @property
    def both_visible(self) -> bool:
        return self.edge_score >= _MIN_EDGE_SCORE


class _Circle(NamedTuple):
    centre: Matrix
    radius: float
    edge_score: float
    """The fraction of its left and right arcs that is a dark-to-light edge."""


def find_irises(image: Image, eyes: Eyes, search_radius: float) -> IrisDetection:
    """Locate the irises within `search_radius` eye distances of `eyes`, to sub-pixel precision."""
    patch, gradients, circles = _search_iris_circles(image, eyes, search_radius)
    points = []
    for u, (centre, radius, edge_score) in zip((-0.5, 0.5), circles, strict=True):
        expected = patch.to_pixel(u, 0)
        # The required score rises with the distance from the expected position.
        is_visible = edge_score >= min(
            0.15 + math.dist(centre, expected) / _IRIS_EYE_DISTANCE_PX, _MIN_EDGE_SCORE
        )
        points.append(_refine_circle_centre(gradients, centre, radius) if is_visible else expected)
    return IrisDetection(
        patch.to_image_eyes(np.array(points)), min(circle.edge_score for circle in circles)
    )


def _search_iris_circles(
    image: Image, eyes: Eyes, search_radius: float
) -> tuple[Patch, Image, list[_Circle]]:
    """Return the patch around the eyes, its x and y gradients, and each eye's best circle."""
    margin = search_radius + 0.2
    patch = extract_patch(
        image, eyes, Region(-0.5 - margin, -margin, 0.5 + margin, margin), _IRIS_EYE_DISTANCE_PX
    )
    levels = apply_gaussian_blur(to_log_luminance(patch.pixels), 0.9)
    gradients = np.stack([cv2.Sobel(levels, -1, 1, 0), cv2.Sobel(levels, -1, 0, 1)])
    magnitudes = np.hypot(*gradients) + 1e-6
    support = np.maximum(np.tensordot(_RAYS, gradients / magnitudes, 1), 0.01)
    for _ in range(3):
        support *= support
    # Edge strength saturates, so that a specular highlight cannot dominate.
    support *= magnitudes / (magnitudes + 4 * magnitudes.mean())
    search_radius_px = round(search_radius * _IRIS_EYE_DISTANCE_PX)
    circles = [
        _find_best_circle(support, patch.to_pixel(u, 0), search_radius_px) for u in (-0.5, 0.5)
    ]
    return patch, np.dstack(tuple(gradients)), circles


def _find_best_circle(support: Floats, initial_centre: Matrix, search_radius_px: int) -> _Circle:
    """Return the circle near `initial_centre` with the strongest dark-to-light side edges."""
    side = 2 * search_radius_px + 1
    corner = np.rint(initial_centre).astype(int) - search_radius_px
    windows = np.lib.stride_tricks.sliding_window_view(support, (side, side), axis=(1, 2))

    def sample_circles(radii: Matrix) -> Floats:
        starts = corner + np.rint(radii[:, None, None] * _RAYS).astype(int)
        return np.asarray(windows[np.arange(len(_RAYS)), starts[..., 1], starts[..., 0]])

    # An iris has a step edge, whereas the gradient of a socket's shadow continues outwards.
    votes = np.maximum(sample_circles(_RADII_PX) - sample_circles(_RADII_PX + 4), 0)
    halves = votes.reshape(len(_RADII_PX), 2, -1, side, side).mean(axis=2)
    scores = np.sqrt(halves[:, 0] * halves[:, 1])
    squared_offsets = ((np.indices((side, side)) / search_radius_px - 1) ** 2).sum(axis=0)
    size, row, column = np.unravel_index((scores - 0.08 * squared_offsets).argmax(), scores.shape)
    centre = corner + np.array([column, row], float)
    return _Circle(centre, float(_RADII_PX[size]), float(scores[size, row, column]))


def _refine_circle_centre(gradients: Image, centre: Matrix, radius: float) -> Matrix:
    """Return the centre of a circle fitted to the gradient maximum along each ray."""
    steps = np.linspace(-2, 2, 17)
    rays = _TRACED_RAYS
    design = np.column_stack([rays, np.ones(len(rays))])
    for _ in range(3):
        sample_points = centre + rays[:, None] * (radius + steps)[:, None]
        sampled = cv2.remap(
            gradients, sample_points.astype(np.float32), np.empty(0), cv2.INTER_LINEAR
        )
        outward = np.maximum(np.einsum("rsk,rk->rs", sampled, rays), 0)
        # An eyelid's edge crosses the ray obliquely, and gets a low weight.
        edges = (outward * (outward / (np.linalg.norm(sampled, axis=2) + 1e-6)) ** 4) ** 4 + 1e-20
        offsets = edges @ steps / edges.sum(axis=1)
        weights = edges.max(axis=1) ** 0.25 / (1 + (offsets / 0.6) ** 2)
        weighted = design.T * (weights / weights.mean())
        shift = np.linalg.solve(weighted @ design + 0.1 * np.eye(3), weighted @ offsets).clip(-1, 1)
        centre, radius = centre + shift[:2], radius + shift[2]
    return centre
