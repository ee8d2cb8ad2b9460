import numpy as np
import pytest

from drivers.simulated import truth
from station.algorithms.geometry.calibration import transform_points
from station.calibration.overlay import get_overlay_geometry
from station.context import StudyContext


def test_overlay_guide_centres_are_one_scene_point_between_the_image_centres(tmp_path):
    with StudyContext.create(tmp_path / "study", rig="simulated-small") as context:
        geometry = get_overlay_geometry(context, truth.SMALL, (320, 240))
    visible, thermal = geometry.guide_centres["visible"], geometry.guide_centres["thermal"]
    assert transform_points(geometry.transform, visible)[0] == pytest.approx(thermal)
    # Half of the parallax of a 10 cm baseline at 1.5 m, through a 24° lens.
    assert thermal == pytest.approx((160 + 160 / np.tan(np.radians(12)) / 30, 120), abs=0.5)
