import cv2
import numpy as np
import pytest

from drivers.simulated import truth
from station.algorithms.imaging.types import Eyes
from station.algorithms.quality.ghost import measure_ghost_contrast
from station.algorithms.quality.settings import QualityLimits

MAX_CONTRAST = QualityLimits().max_ghost_contrast


@pytest.mark.parametrize("week", [1, 2, 3])
def test_ghost_is_detected_with_and_without_subject(week):
    seated = truth.pair("A", week, faults=["ghost"])
    empty = truth.pair("A", week, faults=["ghost", "empty-chair"])
    assert measure_ghost_contrast(seated.thermal, Eyes(*seated.thermal_eyes)) > MAX_CONTRAST
    assert measure_ghost_contrast(empty.thermal) > MAX_CONTRAST


@pytest.mark.parametrize("faults", [[], ["empty-chair"], ["radiator", "mug"], ["cold-face"]])
def test_scene_without_ghost_passes(faults):
    assert measure_ghost_contrast(truth.pair("A", faults=faults).thermal) < MAX_CONTRAST


@pytest.mark.parametrize("edge_sigma_px", [1, 20])
def test_cold_window_or_draught_is_not_a_ghost(edge_sigma_px):
    counts = truth.pair("A").thermal.astype(np.float32)
    window = np.zeros_like(counts)
    window[20:120, 40:170] = 400
    is_backdrop = counts < 1250
    counts -= cv2.GaussianBlur(window, (0, 0), edge_sigma_px) * is_backdrop
    assert measure_ghost_contrast(counts.clip(0).astype(np.uint16)) < MAX_CONTRAST


def test_real_frames_have_no_ghost(real_data):
    paths = [*real_data.glob("thermal-raw/*.png"), *real_data.glob("speakingfaces/pos*thermal.png")]
    contrasts = [
        measure_ghost_contrast(cv2.imread(str(path), cv2.IMREAD_ANYDEPTH)) for path in paths
    ]
    assert len(contrasts) == 12
    assert max(contrasts) < MAX_CONTRAST
