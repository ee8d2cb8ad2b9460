"""Upright face patches at a fixed resolution.

Face coordinates are (u, v) in eye distances, rightwards and downwards from the eyes' midpoint.
"""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from station.algorithms.imaging.types import Eyes, Floats, Image, Matrix


class Region(NamedTuple):
    """A rectangle on the face, in eye distances."""

    left: float
    top: float
    right: float
    bottom: float

    @property
    def mirrored(self) -> "Region":
        return Region(-self.right, self.top, -self.left, self.bottom)


@dataclass(frozen=True, eq=False)
class Patch:
    pixels: Floats
    region: Region
    eye_distance_px: float
    to_image: Matrix
    """2×3, from the patch's pixels to the image's."""

    def to_pixel(self, u: float, v: float) -> Matrix:
        """Convert face coordinates to the patch's pixel coordinates (x, y)."""
        return np.asarray(np.subtract((u, v), self.region[:2]) * self.eye_distance_px)

    def get_slices(self, subregion: Region) -> tuple[slice, slice]:
        """Return the rows and the columns that `subregion` covers."""
        left, top = np.rint(self.to_pixel(subregion.left, subregion.top)).astype(int)
        right, bottom = np.rint(self.to_pixel(subregion.right, subregion.bottom)).astype(int)
        return slice(top, bottom + 1), slice(left, right + 1)

    def __getitem__(self, subregion: Region) -> Floats:
        return self.pixels[self.get_slices(subregion)]

    def to_image_eyes(self, points: Matrix) -> Eyes:
        """Convert two `points` in patch pixels to eye positions in the source image."""
        return Eyes.from_points(points @ self.to_image[:, :2].T + self.to_image[:, 2])


def convert_to_grayscale(image: Image) -> Image:
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) if image.ndim == 3 else image


def downscale_image(image: Image, scale: float) -> tuple[Floats, Matrix]:
    """Return a greyscale copy scaled by `scale` (at most 1), and its pixel size in `image`."""
    height, width = image.shape[:2]
    scale = min(scale, 1.0)
    size = max(1, round(width * scale)), max(1, round(height * scale))
    image = convert_to_grayscale(image)
    # Halving has a fast path in OpenCV; area averaging by any other factor is ten times slower.
    while image.shape[1] >= 2 * size[0] and image.shape[0] >= 2 * size[1]:
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2))
    small = cv2.resize(image.astype(np.float32), size, interpolation=cv2.INTER_AREA)
    return np.asarray(small, np.float32), np.array([width / size[0], height / size[1]])


def halve_to_size(image: Image, max_size_px: int) -> tuple[Image, int]:
    """Halve a greyscale `image` until no side exceeds `max_size_px`. Also return the factor."""
    factor = 1
    while max(image.shape) > max_size_px and min(image.shape) >= 2:
        height, width = image.shape[0] // 2, image.shape[1] // 2
        image = cv2.resize(image[: 2 * height, : 2 * width], (width, height))
        factor *= 2
    return image, factor


def extract_patch(image: Image, eyes: Eyes, region: Region, eye_distance_px: float) -> Patch:
    """Resample `region` of the face at `eyes` in greyscale, without aliasing.

    The patch has `eye_distance_px` pixels between the eyes. Outside `image`, edge pixels repeat.
    """
    dx, dy = eyes.x2 - eyes.x1, eyes.y2 - eyes.y1
    axes = np.array([[dx, -dy], [dy, dx]])
    to_image = np.column_stack([axes / eye_distance_px, eyes.centre + axes @ region[:2]])
    width = round((region.right - region.left) * eye_distance_px) + 1
    height = round((region.bottom - region.top) * eye_distance_px) + 1

    corners = to_image @ [[-2, width + 1, -2, width + 1], [-2, -2, height + 1, height + 1], [1] * 4]
    last = np.array(image.shape[1::-1]) - 1
    start = np.clip(np.floor(corners.min(axis=1)) - 2, 0, last).astype(int)
    stop = np.clip(np.ceil(corners.max(axis=1)) + 2, 0, last).astype(int) + 1
    scale = eye_distance_px / max(eyes.distance, 1e-6)
    source, pixel_size = downscale_image(
        image[start[1] : stop[1], start[0] : stop[0]], scale if scale < 0.7 else 1
    )
    to_source = to_image / pixel_size[:, None]
    to_source[:, 2] += (0.5 - start) / pixel_size - 0.5
    pixels = cv2.warpAffine(
        source,
        to_source,
        (width, height),
        flags=cv2.WARP_INVERSE_MAP | (cv2.INTER_CUBIC if scale > 1.3 else cv2.INTER_LINEAR),
        borderMode=cv2.BORDER_REPLICATE,
    )
    return Patch(np.maximum(pixels, 0, dtype=np.float32), region, eye_distance_px, to_image)


def apply_gaussian_blur(pixels: Floats, sigma_px: float) -> Floats:
    return np.asarray(cv2.GaussianBlur(pixels, (0, 0), sigma_px), np.float32)


def to_log_luminance(pixels: Floats) -> Floats:
    """Return log levels, in which contrast does not depend on skin tone or exposure."""
    return np.asarray(np.log(pixels + np.float32(0.1 * pixels.mean() + 1e-3)))


def stretch_contrast(pixels: Floats, sample: Floats | None = None) -> Image:
    """Convert `pixels` to 8 bits, using the range of `sample` (by default, of `pixels`)."""
    ordered = np.sort(pixels if sample is None else sample, axis=None)
    tail_count = len(ordered) // 200
    low, high = ordered[tail_count], ordered[-1 - tail_count]
    return np.asarray(
        np.clip((pixels - low) * (215 / max(high - low, 1e-6)) + 20, 0, 255), np.uint8
    )
