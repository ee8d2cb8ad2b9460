"""Measures of a face in a thermal image."""

import numpy as np

from station.algorithms.detection.pose import estimate_pose
from station.algorithms.imaging.defects import estimate_noise_level
from station.algorithms.imaging.patches import Region, apply_gaussian_blur, extract_patch
from station.algorithms.imaging.types import Eyes, Image
from station.algorithms.inference.network import to_probability
from station.algorithms.quality.findings import InputImage, Measures
from station.algorithms.quality.sharpness import SharpnessMeter

_HEAD = Region(-1.6, -1.0, 1.6, 1.7)
_HEAD_EYE_DISTANCE_PX = 32
_FACE = Region(-0.8, -0.9, 0.8, 1.4)
_EYE = Region(0.3, -0.12, 0.7, 0.15)
_EYE_CORNERS = Region(-0.4, -0.15, 0.4, 0.15)
_CHEEK = Region(0.4, 0.35, 0.75, 0.65)
_NOSE = Region(-0.1, 0.4, 0.1, 0.65)
_SHARPNESS_METER = SharpnessMeter(Region(-1.5, -0.9, 1.5, 1.6), _CHEEK, 0.8, 2.0, 0.02)
_MAX_BARE_EYE_COLDNESS = 0.2
"""Warmer eyes are not behind glass, so the pose network need not run."""
_ZERO_CELSIUS_K = 273.15


def measure_thermal_face(
    counts: Image, eyes: Eyes, source: InputImage, *, needs_yaw: bool
) -> Measures:
    """Measure the face at `eyes` in `counts`, which is `source` with its bad pixels corrected.

    The measures in kelvin and Celsius are absent unless `source` has a kelvin scale.
    """
    head = extract_patch(counts, eyes, _HEAD, _HEAD_EYE_DISTANCE_PX)
    background_level = float(np.percentile(counts[::4, ::4], 10))
    skin_level = float(np.percentile(head[_FACE], 90))
    # The inner corners of the eyes stay near core temperature in any weather.
    core_level = max(skin_level, float(apply_gaussian_blur(head[_EYE_CORNERS], 1.0).max()))

    def measure_deficit(region: Region) -> float:
        """Return how far the warmer side is below `core_level`: hair may cover the other."""
        return core_level - max(float(np.median(head[side])) for side in (region, region.mirrored))

    measures = {
        "thermal_contrast": (skin_level - background_level) / estimate_noise_level(counts),
        "thermal_sharpness": max(_SHARPNESS_METER.measure_ratio(head) - 1, 0.0),
        "eye_coldness": measure_deficit(_EYE) / max(skin_level - background_level, 1e-6),
    }
    if needs_yaw or measures["eye_coldness"] > _MAX_BARE_EYE_COLDNESS:
        pose = estimate_pose("thermal", counts, eyes, mirror=False)
        measures["glasses_probability"] = to_probability(pose.glasses_logit)
        if needs_yaw:
            measures["head_pose_yaw_deg"] = pose.yaw_deg
    if kelvin_per_count := source.kelvin_per_count:
        measures["cheek_chill_k"] = measure_deficit(_CHEEK) * kelvin_per_count
        measures["nose_chill_k"] = measure_deficit(_NOSE) * kelvin_per_count
        measures["skin_c"] = skin_level * kelvin_per_count + source.kelvin_offset - _ZERO_CELSIUS_K
    return measures
