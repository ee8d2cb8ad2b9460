"""Measures of a face in a visible image. Names follow ISO/IEC 29794-5 where it has one."""

import numpy as np

from station.algorithms.detection.pose import estimate_pose
from station.algorithms.imaging.patches import Patch, Region, downscale_image, extract_patch
from station.algorithms.imaging.types import Eyes, Floats, Image
from station.algorithms.inference import inputs
from station.algorithms.inference.network import run_ensemble, to_probability
from station.algorithms.quality.findings import Measures
from station.algorithms.quality.sharpness import SharpnessMeter

# Inside any head covering, and mostly above a beard.
_MIDFACE = Region(-0.75, -0.2, 0.75, 0.7)
_FACE = Region(-0.75, -0.65, 0.75, 0.7)
_FACE_EYE_DISTANCE_PX = 64
_CHEEK = Region(0.35, 0.3, 0.7, 0.6)
_FOREHEAD = Region(0.1, -0.65, 0.6, -0.45)
_NOSE_SIDE = Region(0.1, 0.2, 0.25, 0.55)
_EYE = Region(0.3, -0.08, 0.7, 0.08)
_SATURATION_LEVEL = 0.97

_BROAD_SMILE_SCORE = 8.0
_SMILE_ALLOWANCE = 2.0
"""Added to the logit of an open eye for a broad smile, which narrows the eyes."""

_SHARPNESS_REGION = Region(-0.9, -0.25, 0.9, 0.65)
_SHARPNESS_EYE_DISTANCE_PX = 128
# The eyes have fine detail in every face, whatever its skin, beard or covering.
_SHARPNESS_METER = SharpnessMeter(Region(-0.8, -0.14, 0.8, 0.14), _CHEEK, 1.0, 3.0, 0.1)
_SHARPNESS_SCALE = 0.5
# Below this eye distance, the pixel size limits the ratio of a focused image, by this power law.
_FULL_DETAIL_EYE_DISTANCE_PX = 60
_RESOLUTION_EXPONENT = 0.4


def get_white_level(image: Image, bit_depth: int | None) -> float:
    """Return the level of white. An unknown `bit_depth` is inferred from the highest value."""
    if image.dtype == np.uint8:
        return 255.0
    return float(2 ** (bit_depth or max(8, int(image.max()).bit_length())) - 1)


def measure_face(image: Image, eyes: Eyes, white_level: float) -> Measures:
    """Measure the face at `eyes` in the greyscale `image`."""
    face = extract_patch(image, eyes, _FACE, _FACE_EYE_DISTANCE_PX)
    saturated_fractions = (
        float((face[side] > _SATURATION_LEVEL * white_level).mean())
        for side in (_EYE, _EYE.mirrored)
    )
    smile_score = _measure_smile(image, eyes)
    return {
        "eyes_open": measure_eye_openness(image, eyes, smile_score),
        "head_pose_yaw_deg": estimate_pose("visible", image, eyes).yaw_deg,
        "sharpness": measure_sharpness(image, eyes),
        "occlusion": _measure_occlusion(image, eyes),
        "smile_score": smile_score,
        "eye_over_exposure": min(saturated_fractions),
        "illumination_imbalance": _measure_imbalance(face),
        **_measure_exposure(face[_MIDFACE] / white_level),
    }


def measure_frame(image: Image, white_level: float) -> Measures:
    """Measure the exposure of the whole `image`."""
    return _measure_exposure(downscale_image(image, 128 / max(image.shape))[0] / white_level)


def measure_backdrop(image: Image, white_level: float) -> Measures:
    """Measure the level of the two upper corners, which does not depend on the subject."""
    height, width = image.shape[:2]
    top, side = image[: height // 4 + 1], width // 8 + 1
    return {
        f"backdrop_{name}": float(np.median(downscale_image(corner, 16 / side)[0])) / white_level
        for name, corner in (("left", top[:, :side]), ("right", top[:, -side:]))
    }


def measure_sharpness(image: Image, eyes: Eyes) -> float:
    """Return the sharpness around `eyes`: about 1 for slight blur, and 1.5 to 2.5 in focus."""
    patch = extract_patch(image, eyes, _SHARPNESS_REGION, _SHARPNESS_EYE_DISTANCE_PX)
    attainable = min(eyes.distance / _FULL_DETAIL_EYE_DISTANCE_PX, 1) ** _RESOLUTION_EXPONENT
    return float(_SHARPNESS_SCALE * _SHARPNESS_METER.measure_ratio(patch) / attainable)


def measure_eye_openness(image: Image, eyes: Eyes, smile_score: float = 0.0) -> float:
    """Return the probability that an eye is open, for the less open of the two."""
    window = inputs.EYE_WINDOW
    left = window.extract_patch(image, eyes).pixels
    right = extract_patch(image, eyes, window.region.mirrored, window.eye_distance_px).pixels
    logits = run_ensemble("eye", [inputs.normalise_patch(eye) for eye in (left, right[:, ::-1])])
    allowance = _SMILE_ALLOWANCE * min(max(smile_score / _BROAD_SMILE_SCORE, 0), 1)
    return to_probability(float(logits.min()) + allowance)


def _measure_imbalance(face: Patch) -> float:
    """Return the right-to-left contrast, as a median that a highlight or a fringe cannot move."""
    contrasts = []
    for region in _CHEEK, _FOREHEAD, _NOSE_SIDE:
        left, right = (float(np.median(face[side])) for side in (region.mirrored, region))
        contrasts.append((right - left) / (right + left + 1e-6))
    return sorted(contrasts)[1]


def _measure_occlusion(image: Image, eyes: Eyes) -> float:
    channels = inputs.normalise_patch(inputs.OCCLUSION_WINDOW.extract_patch(image, eyes).pixels)
    return to_probability(float(run_ensemble("occlusion", [channels, channels[:, ::-1]]).mean()))


def _measure_smile(image: Image, eyes: Eyes) -> float:
    pixels = inputs.SMILE_WINDOW.extract_patch(image, eyes).pixels
    return float(run_ensemble("smile", [inputs.compute_gradient_histograms(pixels)]).mean())


def _measure_exposure(levels: Floats) -> Measures:
    darkest, brightest = np.percentile(levels, (1, 99))
    return {
        "highlights": float(brightest),
        "luminance_mean": float(levels.mean()),
        "dynamic_range": float(brightest - darkest),
        "over_exposure": float((levels > _SATURATION_LEVEL).mean()),
    }
