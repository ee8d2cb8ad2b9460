"""Anti-aliased perspective warping."""

import cv2
import numpy as np
from numpy.typing import ArrayLike

from station.algorithms.geometry.calibration import Size, get_image_size, transform_points
from station.algorithms.imaging.types import Image, Matrix


def create_translation(shift: ArrayLike) -> Matrix:
    matrix = np.eye(3)
    matrix[:2, 2] = shift
    return matrix


def create_scaling(scale: float) -> Matrix:
    """Return the transform of pixel centres for an image resized by `scale`."""
    return create_translation((scale - 1) / 2) @ np.diag([scale, scale, 1.0])


def warp_image(image: Image, transform: ArrayLike, size: Size, *, extend: bool = False) -> Image:
    """Warp `image` by `transform` into a frame of `size`, keeping its type and channels.

    Downscaling is anti-aliased. Pixels outside `image` are zero, or with `extend` repeat its edge.
    """
    matrix = np.asarray(transform, np.float64).reshape(3, 3)
    width, height = size
    corners = transform_points(
        np.linalg.inv(matrix), [(0, 0), (width, 0), (width, height), (0, height)]
    )
    reduction = np.sqrt(cv2.contourArea(corners.astype(np.float32)) / (width * height))
    margin = 2 * reduction + 2
    limits = np.array(get_image_size(image))
    left, top = np.clip(corners.min(axis=0) - margin, 0, limits - 1).astype(int)
    right, bottom = np.clip(corners.max(axis=0) + margin, 1, limits).astype(int)
    cropped = image[top:bottom, left:right]
    matrix = matrix @ create_translation((left, top))
    # Halving is by far OpenCV's fastest area averaging.
    while reduction > 1.5 and min(cropped.shape[:2]) >= 2:
        rows, columns = cropped.shape[0] // 2, cropped.shape[1] // 2
        even = cropped[: 2 * rows, : 2 * columns]
        cropped = cv2.resize(even, (columns, rows), interpolation=cv2.INTER_AREA)
        matrix = matrix @ create_scaling(2)
        reduction /= 2
    border = cv2.BORDER_REPLICATE if extend else cv2.BORDER_CONSTANT
    return cv2.warpPerspective(cropped, matrix, size, flags=cv2.INTER_LINEAR, borderMode=border)
