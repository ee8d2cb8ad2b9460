"""Finding a calibration target, ArUco or checkerboard, in both images of a pair."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from station.algorithms.geometry.calibration import Size, get_image_size, transform_points
from station.algorithms.geometry.target_markers import (
    ByteImage,
    MarkerCorners,
    compute_marker_centre,
    detect_dictionary_and_markers,
    find_markers,
)
from station.algorithms.geometry.warping import create_scaling, warp_image
from station.algorithms.imaging.normalise import compute_luminance
from station.algorithms.imaging.types import Floats, Image, Matrix, Points

MIN_POINT_COUNT = 6

_VISIBLE_WIDTH_PX = 1024
_THERMAL_WIDTH_PX = 960
# Gaussian sigmas. A pair is blurred if it exceeds both, in visible and in thermal pixels.
_MAX_BLUR_VISIBLE_PX = 1.5
_MAX_BLUR_THERMAL_PX = 0.9


class TargetNotFoundError(Exception):
    """A pair cannot be used for calibration. The message gives the operator the reason."""


@dataclass(frozen=True, eq=False)
class TargetObservation:
    """The same points of the target in both images: marker centres, or a checkerboard's corners."""

    sizes: tuple[Size, Size]
    """The sizes of the visible and of the thermal image."""
    visible_px: Points
    thermal_px: Points
    squares: Points | None = None
    """A checkerboard's column and row for each point."""
    markers: MarkerCorners | None = None
    """The visible corners of the marker at each point, in the points' order."""
    dictionary: int | None = None


def find_target(visible: Image, thermal: Image) -> TargetObservation:
    """Locate the target in a pair. The thermal image may have either polarity, or false colour.

    Raises:
        TargetNotFoundError: An image is blurred, or shows too little of the target.
    """
    sizes = get_image_size(visible), get_image_size(thermal)
    scaled_visible, to_visible = _resize_to_width(visible, min(visible.shape[1], _VISIBLE_WIDTH_PX))
    scaled_thermal, to_thermal = _resize_to_width(thermal, _THERMAL_WIDTH_PX)
    thermal_pixel = scaled_visible.shape[1] / thermal.shape[1]
    if _estimate_blur_px(scaled_visible) > max(
        _MAX_BLUR_VISIBLE_PX, _MAX_BLUR_THERMAL_PX * thermal_pixel
    ):
        raise TargetNotFoundError("the visible image is blurred")
    visible_bytes = _stretch_contrast(scaled_visible)
    dictionary, markers = detect_dictionary_and_markers(visible_bytes)
    if len(markers) >= MIN_POINT_COUNT:
        return _match_markers(markers, dictionary, scaled_thermal, sizes, to_visible, to_thermal)
    grid = _find_checkerboard(visible_bytes)
    if grid is None:
        raise TargetNotFoundError("the visible image shows no target, or too little of one")
    for variant in _iter_thermal_variants(scaled_thermal):
        other = _find_checkerboard(variant)
        if other is not None and sorted(other.shape) == sorted(grid.shape):
            return TargetObservation(
                sizes,
                transform_points(to_visible, grid),
                transform_points(to_thermal, _match_grid_orientation(grid, other)),
                squares=np.indices(grid.shape[:2], np.float64)[::-1].reshape(2, -1).T,
            )
    raise TargetNotFoundError("the thermal image does not show the whole checkerboard; is it warm?")


def find_target_points(visible: Image, thermal: Image) -> tuple[Points, Points]:
    """Return the marker centres that each image shows on its own, for live feedback."""
    scaled, to_visible = _resize_to_width(visible, min(visible.shape[1], _VISIBLE_WIDTH_PX))
    dictionary, visible_markers = detect_dictionary_and_markers(_stretch_contrast(scaled))
    scaled, to_thermal = _resize_to_width(thermal, _THERMAL_WIDTH_PX)
    thermal_markers = _find_thermal_markers(scaled, dictionary, visible_markers)
    visible_px, thermal_px = (
        transform_points(transform, [compute_marker_centre(corners) for corners in found.values()])
        for transform, found in ((to_visible, visible_markers), (to_thermal, thermal_markers))
    )
    return visible_px, thermal_px


def _find_thermal_markers(
    thermal: Floats, dictionary: int, expected: MarkerCorners
) -> MarkerCorners:
    """Search filtered variants of `thermal` until every marker of `expected` is found."""
    markers: MarkerCorners = {}
    for variant in _iter_thermal_variants(thermal):
        markers = find_markers(variant, dictionary) | markers
        if expected and markers.keys() >= expected.keys():
            break
    return markers


def _match_markers(
    markers: MarkerCorners,
    dictionary: int,
    scaled_thermal: Floats,
    sizes: tuple[Size, Size],
    to_visible: Matrix,
    to_thermal: Matrix,
) -> TargetObservation:
    thermal_markers = _find_thermal_markers(scaled_thermal, dictionary, markers)
    ids = np.array(sorted(markers.keys() & thermal_markers.keys()))
    if len(ids) < MIN_POINT_COUNT:
        mirrored = (
            find_markers(np.fliplr(candidate).copy(), dictionary)
            for candidate in _iter_thermal_variants(scaled_thermal)
        )
        if any(len(found.keys() & markers.keys()) >= MIN_POINT_COUNT for found in mirrored):
            raise TargetNotFoundError(
                "the thermal image is mirrored; switch that off in the camera"
            )
        raise TargetNotFoundError(
            f"the thermal image shows {len(ids)} of the {len(markers)} markers; "
            "is the target warm, in focus and in view?"
        )
    visible_px = transform_points(
        to_visible, [compute_marker_centre(markers[marker]) for marker in ids]
    )
    thermal_px = transform_points(
        to_thermal, [compute_marker_centre(thermal_markers[marker]) for marker in ids]
    )
    # A marker that was misread, or outlined wrongly, does not lie in the plane of the others.
    side_px = np.median(
        [np.linalg.norm(thermal_markers[marker][0] - thermal_markers[marker][1]) for marker in ids]
    )
    limit_px = float(0.06 * side_px * to_thermal[0, 0])
    is_inlier = cv2.findHomography(visible_px, thermal_px, cv2.RANSAC, limit_px)[1].ravel() > 0
    if is_inlier.sum() < MIN_POINT_COUNT:
        raise TargetNotFoundError("the markers do not lie in one plane; is the target flat?")
    corners = {
        int(marker): transform_points(to_visible, markers[marker]) for marker in ids[is_inlier]
    }
    return TargetObservation(
        sizes, visible_px[is_inlier], thermal_px[is_inlier], markers=corners, dictionary=dictionary
    )


def _resize_to_width(image: Image, width: int) -> tuple[Floats, Matrix]:
    """Return `image` in greyscale at `width`, and the transform back to its own pixels."""
    scale = width / image.shape[1]
    size = width, max(round(image.shape[0] * scale), 1)
    return compute_luminance(
        warp_image(image, create_scaling(scale), size, extend=True)
    ), create_scaling(1 / scale)


def _stretch_contrast(image: Floats) -> ByteImage:
    low, high = np.percentile(image[::4, ::4], (0.2, 99.8))
    return np.asarray(np.clip((image - low) * (255 / max(high - low, 1e-6)), 0, 255), np.uint8)


def _iter_thermal_variants(thermal: Floats) -> Iterator[ByteImage]:
    """Yield `thermal` in both polarities, high-pass filtered at several scales."""
    for window_px in (61, 31, 121):
        flat = _stretch_contrast(thermal - cv2.blur(thermal, (window_px, window_px)))
        yield ~flat
        yield flat


def _estimate_blur_px(image: Floats) -> float:
    """Estimate the Gaussian blur of the sharpest edges from how much further blur weakens them."""

    def measure_peak_gradient(sigma_px: float) -> float:
        smooth = cv2.GaussianBlur(image, (0, 0), sigma_px)
        magnitudes = cv2.magnitude(cv2.Scharr(smooth, -1, 1, 0), cv2.Scharr(smooth, -1, 0, 1))
        return float(np.percentile(magnitudes[::2, ::2], 99.9))

    fine, coarse = 1.0, 2.5
    ratio = (measure_peak_gradient(fine) / max(measure_peak_gradient(coarse), 1e-6)) ** 2
    if ratio <= 1:  # no edges at all
        return 0.0
    return float(np.sqrt(max((coarse**2 - ratio * fine**2) / (ratio - 1), 0)))


def _find_checkerboard(image: ByteImage) -> Points | None:
    """Return the inner corners (rows, columns, 2) of a checkerboard of any size, or None."""
    flags = cv2.CALIB_CB_LARGER
    found, corners, meta = cv2.findChessboardCornersSBWithMeta(image, (4, 3), flags)
    return np.asarray(corners, np.float64).reshape(*meta.shape, 2) if found else None


def _match_grid_orientation(grid: Points, other: Points) -> Points:
    """Reorder the corners of `other` to match `grid`, assuming both cameras have the same roll."""
    orientations = [
        candidate[::down, ::across]
        for candidate in (other, other.swapaxes(0, 1))
        for down in (1, -1)
        for across in (1, -1)
        if candidate.shape == grid.shape
    ]
    centred = grid - grid.mean(axis=(0, 1))
    return max(orientations, key=lambda orientation: float((orientation * centred).sum()))
