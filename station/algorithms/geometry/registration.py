"""Refinement of the calibration for one pair, from the edges that both images show.

A region that is bright in one image may be dark in the other, so only edge orientations are
compared, without magnitude or sign. The best shift is decomposed into a lean, which moves the face
along the cameras' baseline, and an unexplained residual.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from station.algorithms.geometry.calibration import Calibration, transform_points
from station.algorithms.geometry.registration_settings import RegistrationSettings
from station.algorithms.geometry.warping import create_scaling, create_translation, warp_image
from station.algorithms.imaging.normalise import compute_luminance
from station.algorithms.imaging.types import Floats, Image, Matrix, Points

_MAX_EYE_DISTANCE_PX = 40.0
"""Larger faces are downscaled to this, which bounds the run time."""
_MIN_EYE_DISTANCE_PX = 6.0
_FACE_BOX = np.array([(-1.9, -2.0), (1.9, 2.5)])
"""Corners, in eye distances from between the eyes."""
_SMOOTHING_PX = 0.7
_THERMAL_NOISE_POWER_FACTOR = 12.0
_VISIBLE_NOISE_POWER_FACTOR = 6.0
_HEAD_WEIGHT = 0.9
"""The weight of the whole head and its outline. The eyes, nose and mouth have 1 more."""
_DETAIL_SIGMA = 0.19
"""In eye distances."""
_SCORE_SCALE = 1.25
"""Puts the default `min_score` between the real mated and non-mated pairs."""
_SECOND_PEAK_DISTANCE_PX = 5
_MAX_SECOND_PEAK_RATIO = 0.92
"""A match is unsure if a shift over `_SECOND_PEAK_DISTANCE_PX` away reaches this ratio."""


@dataclass(frozen=True, eq=False)
class Registration:
    transform: Matrix
    """From visible to thermal pixels, for the plane of the eyes."""
    refined: bool
    """False if the match is unsure. `transform` is then the calibration's."""
    score: float
    """From 0 to 1: the geometric mean of the correlations of all edges and of their detail."""
    residual_px: float | None = None
    """The part of the shift that no lean explains. The transform includes it. None if unsure."""
    distance_m: float | None = None

    def to_thermal(self, visible_px: Sequence[float] | Points) -> Points:
        """Map `visible_px` (rows, or `x1, y1, x2, y2, ...`) to rows of thermal x and y."""
        return transform_points(self.transform, visible_px)


def register_pair(
    visible: Image,
    thermal: Image,
    calibration: Calibration,
    eyes: Sequence[float] | None,
    settings: RegistrationSettings,
) -> Registration:
    """Align the face at `eyes` (visible `x1, y1, x2, y2`) in the two images."""
    expected = calibration.compute_transform(anchor_points=eyes)
    if eyes is None:
        return Registration(expected, False, 0.0)
    thermal_eyes = transform_points(expected, eyes)
    eye_distance_px = float(np.linalg.norm(thermal_eyes[1] - thermal_eyes[0]))
    if eye_distance_px < _MIN_EYE_DISTANCE_PX:
        return Registration(expected, False, 0.0)
    parallax = _ParallaxModel.from_calibration(calibration, eyes, settings.max_lean_m)

    # The working frame contains only the face, at the position that the calibration predicts.
    scale = min(1.0, _MAX_EYE_DISTANCE_PX / eye_distance_px)
    midpoint = transform_points(create_scaling(scale), thermal_eyes).mean(axis=0)
    first, last = np.round(midpoint + _FACE_BOX * eye_distance_px * scale).astype(int)
    to_work = create_translation(-first) @ create_scaling(scale)
    width, height = (last - first).tolist()
    shifts = scale * (parallax.endpoints_px - parallax.nominal_px)
    low = np.floor(shifts.min(axis=0) - scale * settings.max_shift_px - 1).astype(int)
    high = np.ceil(shifts.max(axis=0) + scale * settings.max_shift_px + 1).astype(int)
    extra_x, extra_y = (high - low).tolist()
    scene_size = width + extra_x, height + extra_y
    scene = _compute_orientation_field(
        warp_image(thermal, create_translation(-low) @ to_work, scene_size, extend=True),
        _THERMAL_NOISE_POWER_FACTOR,
    )
    depth_m, weights = _create_head_model(transform_points(to_work, thermal_eyes), width, height)
    along_x, along_y = (scale * parallax.px_per_m).tolist()
    rows, columns = np.indices((height, width), np.float32)
    parallax_map = columns - along_x * depth_m, rows - along_y * depth_m
    warped_visible = compute_luminance(
        warp_image(visible, to_work @ expected, (width, height), extend=True)
    )
    face = _compute_orientation_field(
        cv2.remap(warped_visible, *parallax_map, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE),
        _VISIBLE_NOISE_POWER_FACTOR,
    )

    scores = _correlate_orientations(scene, face, weights)
    _, peak, _, (x, y) = cv2.minMaxLoc(scores)
    # Any face matches the outline of any other. Only the same face matches its detail too.
    detail = _correlate_detail(scene[y : y + height, x : x + width], face)
    score = min(_SCORE_SCALE * math.sqrt(max(peak, 0) * max(detail, 0)), 1.0)
    is_interior = 0 < x < extra_x and 0 < y < extra_y
    is_unique = _find_second_peak(scores, x, y) <= _MAX_SECOND_PEAK_RATIO * peak
    if score < settings.min_score or not is_interior or not is_unique:
        return Registration(expected, False, score)

    shift = low + np.array([x, y]) + _interpolate_peak(scores[y - 1 : y + 2, x - 1 : x + 2])
    transform, residual_px, distance_m = parallax.decompose_shift(shift / scale)
    return Registration(transform, True, score, residual_px, distance_m)


@dataclass(frozen=True, eq=False)
class _ParallaxModel:
    """The thermal position of the eyes' midpoint as a function of the subject's distance."""

    calibration: Calibration
    visible_px: Points
    distances_m: Points
    """The nearest and the furthest."""
    endpoints_px: Points
    nominal_px: Points

    @classmethod
    def from_calibration(
        cls, calibration: Calibration, eyes: Sequence[float], lean_m: float
    ) -> "_ParallaxModel":
        nominal_m = calibration.subject_distance_m
        # The endpoints must differ even with `lean_m` = 0, because they define the parallax.
        lean_m = float(np.clip(lean_m, 1e-3, nominal_m / 2))
        midpoint = np.reshape(eyes, (2, 2)).mean(axis=0)
        distances_m = np.array([nominal_m - lean_m, nominal_m + lean_m, nominal_m])
        positions = calibration.to_thermal([midpoint] * 3, distances_m)
        return cls(calibration, midpoint, distances_m[:2], positions[:2], positions[2])

    @property
    def px_per_m(self) -> Points:
        return np.asarray((self.endpoints_px[1] - self.endpoints_px[0]) / np.ptp(self.distances_m))

    def decompose_shift(self, shift_px: Points) -> tuple[Matrix, float, float | None]:
        """Return the transform for `shift_px`, its residual, and the distance if observable."""
        observed = self.nominal_px + shift_px
        near, far = self.endpoints_px
        squared_length = float((far - near) @ (far - near))
        distance_m = None
        if squared_length > 1:
            # Parallax is linear in the inverse of distance.
            fraction = (observed - near) @ (far - near) / squared_length
            distance_m = 1 / float(np.interp(fraction, (0, 1), 1 / self.distances_m))
        lean_transform = self.calibration.compute_transform(distance_m, self.visible_px)
        residual = observed - transform_points(lean_transform, self.visible_px)[0]
        return create_translation(residual) @ lean_transform, float(np.hypot(*residual)), distance_m


def _create_head_model(eyes_px: Points, width: int, height: int) -> tuple[Floats, Floats]:
    """Return, for each pixel, an average head's depth behind the eyes in metres, and a weight.

    With a 10 cm baseline, the outline of a head has over a pixel less parallax than its eyes.
    Compensating for it lets the outline, the strongest edge, contribute to the eyes' position.
    """
    left, right = eyes_px @ (1, 1j)
    pixels = np.arange(width) + 1j * np.arange(height)[:, None]
    face_coordinates = ((pixels - (left + right) / 2) / (right - left)).astype(np.complex64)
    x, y = face_coordinates.real, face_coordinates.imag  # in eye distances, which are about 63 mm
    radius = np.sqrt((x / 1.2) ** 2 + ((y - 0.15) / 1.85) ** 2)
    skull_m = 0.045 * (1 - np.sqrt(np.maximum(1 - radius**2, 0))) - 0.005
    nose_m = 0.015 * np.exp(-np.minimum((x / 0.25) ** 2 + ((y - 0.6) / 0.35) ** 2, 20))
    head = np.clip((1.3 - radius) / 0.15, 0, 1)
    features = np.exp(-np.minimum(np.square(np.square(radius / 0.7)), 20))
    return skull_m - nose_m, _HEAD_WEIGHT * head + features


def _compute_orientation_field(image: Image, noise_power_factor: float) -> Floats:
    """Return each gradient as a vector at twice its angle, of length near 1 for a strong edge.

    A gradient with `noise_power_factor` times the median power has half that length.
    """
    smooth = cv2.GaussianBlur(compute_luminance(image), (0, 0), _SMOOTHING_PX)
    x, y = cv2.Scharr(smooth, -1, 1, 0), cv2.Scharr(smooth, -1, 0, 1)
    power = x * x + y * y
    power += noise_power_factor * np.median(power[::2, ::2]) + 1e-6
    return np.asarray(cv2.merge([(x * x - y * y) / power, 2 * x * y / power]), np.float32)


def _correlate_orientations(scene: Floats, face: Floats, weights: Floats) -> Floats:
    """Return the weighted cosine similarity of `face` and `scene` at each offset."""
    weighted = face * weights[..., None]
    products = cv2.matchTemplate(scene, weighted, cv2.TM_CCORR)
    lengths = cv2.matchTemplate(
        cv2.transform(scene * scene, np.ones((1, 2))), weights, cv2.TM_CCORR
    )
    return np.asarray(products / np.sqrt(np.maximum(lengths * (weighted * face).sum(), 1.0)))


def _correlate_detail(scene: Floats, face: Floats) -> float:
    """Return the cosine similarity of two aligned fields, less their local mean orientations."""
    sigma_px = _DETAIL_SIGMA * face.shape[1] / np.ptp(_FACE_BOX[:, 0])
    first, second = (field - cv2.GaussianBlur(field, (0, 0), sigma_px) for field in (scene, face))
    return float((first * second).sum() / (cv2.norm(first) * cv2.norm(second) + 1e-6))


def _find_second_peak(scores: Floats, x: int, y: int) -> float:
    """Return the highest score further than `_SECOND_PEAK_DISTANCE_PX` from (`x`, `y`)."""
    search_mask = np.ones(scores.shape, np.uint8)
    cv2.circle(search_mask, (x, y), _SECOND_PEAK_DISTANCE_PX, 0, cv2.FILLED)
    return cv2.minMaxLoc(scores, search_mask)[1]


def _interpolate_peak(scores: Floats) -> Points:
    """Return the offset of the maximum of a paraboloid fitted to 3×3 `scores`."""
    across, down = scores[1], scores[:, 1]
    gradient = np.array([across[2] - across[0], down[2] - down[0]]) / 2
    cross_term = (scores[0, 0] + scores[2, 2] - scores[0, 2] - scores[2, 0]) / 4
    hessian = np.array([(across @ (1, -2, 1), cross_term), (cross_term, down @ (1, -2, 1))])
    return np.asarray(np.linalg.lstsq(-hessian, gradient)[0].clip(-1, 1), np.float64)
