"""The exposure and focus readings of a preview frame, and the size of the face in it."""

from dataclasses import dataclass

import cv2
import numpy as np

from station.algorithms.detection.faces import FaceDetector
from station.algorithms.detection.thermal import find_thermal_faces
from station.algorithms.imaging.defects import correct_bad_pixels
from station.algorithms.imaging.patches import apply_gaussian_blur, convert_to_grayscale
from station.algorithms.imaging.types import Floats, Image

_HISTOGRAM_BIN_COUNT = 64
_HISTOGRAM_SIDE_PX = 320
_FOCUS_WINDOW_PX = 512
_CLIPPED_LEVEL = 0.98


@dataclass(frozen=True, eq=False)
class SetupPreview:
    pixels: Image
    """The raw frame."""
    histogram: Floats
    """64 fractions that sum to 1: of the full scale, or for thermal of the frame's own range."""
    clipped_fraction: float
    """The fraction of pixels at full scale."""
    focus: float
    """Fine detail relative to coarse at the centre of the frame. It peaks at the best focus."""
    best_focus: float
    """The highest `focus` since the camera was opened."""


def measure_preview(
    modality: str, pixels: Image, bit_depth: int, previous_best_focus: float
) -> SetupPreview:
    """Measure a raw frame whose full scale is `2 ** bit_depth - 1`."""
    image = correct_bad_pixels(pixels) if modality == "thermal" else pixels
    stride = max(max(image.shape) // _HISTOGRAM_SIDE_PX, 1)
    levels = convert_to_grayscale(np.ascontiguousarray(image[::stride, ::stride]))
    full_scale = min(2**bit_depth - 1, np.iinfo(pixels.dtype).max)
    bounds = None if modality == "thermal" else (0, full_scale + 1)
    counts, _ = np.histogram(levels, _HISTOGRAM_BIN_COUNT, bounds)
    focus = _measure_focus(image)
    return SetupPreview(
        pixels,
        (counts / levels.size).astype(np.float32),
        float((levels >= _CLIPPED_LEVEL * full_scale).mean()),
        focus,
        max(focus, previous_best_focus),
    )


def measure_eye_distance_px(modality: str, pixels: Image) -> float | None:
    """Return the eye distance of the most prominent face, or None if there is none."""
    if modality == "thermal":
        faces = find_thermal_faces(correct_bad_pixels(pixels))
    else:
        faces = FaceDetector().find_faces(pixels)
    return faces[0].eyes.distance if faces else None


def _measure_focus(image: Image) -> float:
    """Return a ratio of gradients that depends on neither brightness nor contrast."""
    half_px = min(min(image.shape[:2]) // 3, _FOCUS_WINDOW_PX // 2)
    y, x = image.shape[0] // 2, image.shape[1] // 2
    window = image[y - half_px : y + half_px + 1, x - half_px : x + half_px + 1]
    levels = convert_to_grayscale(window).astype(np.float32)
    # The strongest gradients are edges, where noise matters least.
    fine, coarse = (
        float(np.percentile(_compute_gradient(apply_gaussian_blur(levels, sigma_px)), 99.5))
        for sigma_px in (1.0, 5.0)
    )
    return max(fine / (coarse + 0.01 * float(levels.std()) + 1e-6) - 1, 0.0)


def _compute_gradient(levels: Floats) -> Floats:
    slopes = cv2.Sobel(levels, -1, 1, 0), cv2.Sobel(levels, -1, 0, 1)
    return np.asarray(cv2.magnitude(*slopes), np.float32)
