"""The geometry and the normalisation of each network's input, shared with the training code."""

from dataclasses import dataclass

import cv2
import numpy as np

from station.algorithms.imaging.patches import (
    Patch,
    Region,
    apply_gaussian_blur,
    extract_patch,
    to_log_luminance,
)
from station.algorithms.imaging.types import Eyes, Floats, Image


@dataclass(frozen=True)
class InputWindow:
    """A square of the face, sampled at a fixed resolution."""

    centre_u: float
    centre_v: float
    """In eye distances from the midpoint of the eyes."""
    size_px: int
    eye_distance_px: float

    @property
    def region(self) -> Region:
        """The part of the face between the centres of the corner pixels."""
        half = (self.size_px - 1) / 2 / self.eye_distance_px
        u, v = self.centre_u, self.centre_v
        return Region(u - half, v - half, u + half, v + half)

    def extract_patch(self, image: Image, eyes: Eyes) -> Patch:
        """Sample this window of the face at `eyes` in `image`."""
        return extract_patch(image, eyes, self.region, self.eye_distance_px)


PROPOSAL_WINDOW = InputWindow(0.0, 0.35, 24, 7.0)
POSE_WINDOW = InputWindow(0.0, 0.35, 48, 14.0)
OCCLUSION_WINDOW = InputWindow(0.0, 0.55, 56, 24.0)
SMILE_WINDOW = InputWindow(0.0, 0.7, 72, 36.0)
EYE_WINDOW = InputWindow(-0.5, -0.04, 32, 44.0)
"""The eye on the image's left. The other eye is mirrored onto it."""

YAW_UNIT_DEG = 30.0
"""The yaw that a pose network reports as 1."""

_CELL_SIZE_PX = 6
_ANGLES = np.linspace(0, 2 * np.pi, 12, endpoint=False)
_ORIENTATIONS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)]).astype(np.float32)


def normalise_patch(pixels: Floats) -> Floats:
    """Return two channels (H, W, 2) that do not depend on the gain or offset of `pixels`.

    The first is the level relative to the middle of the patch, compressed so that a hot or bright
    background cannot dominate. The second is its local contrast.
    """
    margin = len(pixels) // 4
    middle = np.sort(pixels[margin:-margin, margin:-margin], axis=None)
    low, median, high = middle[[len(middle) // 8, len(middle) // 2, -len(middle) // 8]]
    spread = high - low + np.float32(1e-3 * np.ptp(pixels) + 1e-6)
    levels = np.arcsinh(2 * (pixels - median) / spread)
    return np.dstack([levels / 2, _compute_local_contrast(levels, 2.0, 0.05)])


def normalise_frame(pixels: Floats) -> Floats:
    """Return the fine and the coarse local contrast (H, W, 2) of a whole frame."""
    levels = pixels - pixels.mean()
    noise_floor = 0.03 * float(levels.std()) + 1e-6
    return np.dstack([_compute_local_contrast(levels, sigma, noise_floor) for sigma in (0.9, 2.2)])


def compute_gradient_histograms(pixels: Floats) -> Floats:
    """Return contrast-normalised histograms (rows, columns, 12) of a square patch's gradients."""
    size = len(pixels)
    levels = apply_gaussian_blur(to_log_luminance(pixels), 0.8)
    gradients = np.array([cv2.Sobel(levels, -1, 1, 0), cv2.Sobel(levels, -1, 0, 1)]).reshape(2, -1)
    magnitudes = np.hypot(*gradients) + np.float32(1e-6)
    cosines = np.maximum(_ORIENTATIONS @ (gradients / magnitudes), np.float32(1e-2))
    squares = cosines * cosines
    votes = (squares * squares * squares * magnitudes).reshape(-1, size, size)
    cell_centres = np.arange((_CELL_SIZE_PX - 1) / 2, size, _CELL_SIZE_PX)
    offsets = (np.arange(size) - cell_centres[:, None]) / (_CELL_SIZE_PX / 2)
    pooling = (np.exp(-np.minimum(offsets**2 / 2, 20))).astype(np.float32)
    histograms = np.moveaxis(pooling @ votes @ pooling.T, 0, 2)
    norms = np.sqrt(cv2.blur((histograms * histograms).sum(axis=2), (3, 3)))[..., None]
    return np.asarray(np.sqrt(histograms / (norms + 0.3 * norms.mean() + 1e-6)), np.float32)


def _compute_local_contrast(levels: Floats, sigma_px: float, noise_floor: float) -> Floats:
    detail = levels - apply_gaussian_blur(levels, sigma_px)
    amplitude = np.sqrt(apply_gaussian_blur(detail * detail, 1.3 * sigma_px))
    return np.asarray(detail / (amplitude + np.float32(noise_floor)))
