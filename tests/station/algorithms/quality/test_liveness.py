import cv2
import numpy as np
import pytest

from drivers.simulated import truth
from station.algorithms.imaging.defects import correct_bad_pixels
from station.algorithms.imaging.types import Eyes
from station.algorithms.quality.liveness import Liveness, assess_liveness

KELVIN_SCALE = (0.02, 273.15)


def assess_simulated(subject, faults, kelvin_scale):
    pair = truth.pair(subject, faults=faults)
    return assess_liveness(correct_bad_pixels(pair.thermal), Eyes(*pair.thermal_eyes), kelvin_scale)


@pytest.mark.parametrize("faults", [[], ["glasses"], ["cold-face"], ["turned"], ["radiator"]])
def test_seated_person_is_live(faults):
    assert assess_simulated("A", faults, KELVIN_SCALE) is Liveness.LIVE


@pytest.mark.parametrize("kelvin_scale", [KELVIN_SCALE, None])
@pytest.mark.parametrize("fault", ["photograph", "warm-screen"])
def test_portrait_is_not_live(fault, kelvin_scale):
    assert Liveness.LIVE not in {assess_simulated(each, [fault], kelvin_scale) for each in "ABC"}


@pytest.mark.parametrize("eyes", [None, Eyes(140, 100, 170, 100), Eyes(400, 100, 430, 100)])
def test_empty_frame_is_not_warm(eyes):
    counts = np.random.default_rng(0).normal(1100, 3, (240, 320)).astype(np.uint16)
    assert assess_liveness(counts, eyes) is Liveness.NOT_WARM


def test_smooth_warm_oval_has_no_structure():
    oval = cv2.ellipse(np.zeros((240, 320)), (155, 110), (36, 52), 0, 0, 360, 600, cv2.FILLED)
    counts = np.random.default_rng(0).normal(1100 + cv2.blur(oval, (3, 3)), 3).astype(np.uint16)
    assert assess_liveness(counts, Eyes(140, 100, 170, 100)) is Liveness.NO_STRUCTURE


def test_real_thermal_heads_are_live(real_data):
    paths = sorted(real_data.glob("puj-t360/*.tiff"))[::5]
    heads = (cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in paths)
    assert {assess_liveness(head, None) for head in heads} == {Liveness.LIVE}
