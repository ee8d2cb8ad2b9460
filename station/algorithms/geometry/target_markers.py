"""Detection of ArUco markers, with sub-pixel refinement."""

from contextlib import suppress

import cv2
import numpy as np
from numpy.typing import NDArray

from station.algorithms.geometry import target
from station.algorithms.geometry.calibration import transform_points
from station.algorithms.geometry.warping import warp_image
from station.algorithms.imaging.types import Points

ByteImage = NDArray[np.uint8]
MarkerCorners = dict[int, Points]
"""The four corners of each marker, by its id."""

_DICTIONARIES = (
    target.DICTIONARY,
    cv2.aruco.DICT_ARUCO_ORIGINAL,
    cv2.aruco.DICT_4X4_1000,
    cv2.aruco.DICT_5X5_1000,
    cv2.aruco.DICT_6X6_1000,
    cv2.aruco.DICT_7X7_1000,
    cv2.aruco.DICT_APRILTAG_36h11,
)
_CELL_PX = 8
_BORDER_PX = 4
_TERMINATION_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 20, 1e-5)


def detect_dictionary_and_markers(image: ByteImage) -> tuple[int, MarkerCorners]:
    """Return the dictionary that decodes the most markers in either polarity, and those markers."""
    best: tuple[int, MarkerCorners, ByteImage] = target.DICTIONARY, {}, image
    for variant, dictionary in ((r, d) for r in (image, ~image) for d in _DICTIONARIES):
        markers = _detect_corners(variant, dictionary)
        if len(markers) > len(best[1]):
            best = dictionary, markers, variant
        # A wrong dictionary decodes one or two markers by chance, never this many.
        if len(markers) >= target.ROWS * target.COLUMNS:
            break
    dictionary, markers, variant = best
    return dictionary, _refine_corners(variant, dictionary, markers)


def find_markers(image: ByteImage, dictionary: int) -> MarkerCorners:
    """Return the dark-on-light markers of `dictionary` in `image`."""
    return _refine_corners(image, dictionary, _detect_corners(image, dictionary))


def compute_marker_centre(corners: Points) -> Points:
    """Return the intersection of a marker's diagonals, which glare and heat spread do not move."""
    a, b, c, d = np.column_stack([corners, np.ones(4)])
    crossing = np.cross(np.cross(a, c), np.cross(b, d))
    return np.asarray(crossing[:2] / crossing[2])


def _detect_corners(image: ByteImage, dictionary: int) -> MarkerCorners:
    detector = cv2.aruco.ArucoDetector(cv2.aruco.getPredefinedDictionary(dictionary))
    corners, ids, _ = detector.detectMarkers(image)
    if not corners:
        return {}
    return {
        int(marker): np.asarray(quadrilateral, np.float64).reshape(4, 2)
        for marker, quadrilateral in zip(ids.ravel(), corners, strict=True)
    }


def _refine_corners(image: ByteImage, dictionary: int, outlines: MarkerCorners) -> MarkerCorners:
    """Refine `outlines` by aligning each marker's whole pattern with `image`.

    The corners themselves are too rounded in a thermal image to be located precisely.
    """
    codes = cv2.aruco.getPredefinedDictionary(dictionary)
    side = (codes.markerSize + 2) * _CELL_PX
    square = np.array([(0, 0), (side, 0), (side, side), (0, side)]) + _BORDER_PX - 0.5
    # The patch is wider than the pattern, so that the pattern can move within it.
    search_margin = _CELL_PX
    patch_px = side + 2 * (_BORDER_PX + search_margin)
    aligned = {}
    for marker, corners in outlines.items():
        pattern = np.pad(codes.generateImageMarker(marker, side), _BORDER_PX, constant_values=255)
        to_patch = cv2.getPerspectiveTransform(
            corners.astype("f4"), (square + search_margin).astype("f4")
        )
        patch = warp_image(image, to_patch, (patch_px, patch_px), extend=True)
        start = np.array([(1, 0, search_margin), (0, 1, search_margin), (0, 0, 1)], np.float32)
        with suppress(cv2.error):  # no convergence: this was not that marker
            _, refinement = cv2.findTransformECC(
                pattern, patch, start, cv2.MOTION_HOMOGRAPHY, _TERMINATION_CRITERIA
            )
            aligned[marker] = transform_points(np.linalg.inv(to_patch) @ refinement, square)
    return aligned
