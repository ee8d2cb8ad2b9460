"""Eyes from dlib's 68 landmarks, for users who have the `deep` extra and its model."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from station.algorithms.imaging.patches import Region, extract_patch, stretch_contrast
from station.algorithms.imaging.types import Eyes, Image
from station.errors import StationError

MODEL_FILE = "shape_predictor_68_face_landmarks.dat"

_HEAD = Region(-1.8, -1.4, 1.8, 2.4)
# The box of dlib's own detector, which the model was trained to start from.
_BOX = Region(-1.15, -0.6, 1.15, 1.7)
_HEAD_PX = 56
# The upper eyelid covers more of the iris, so its centre is above the outline's.
_IRIS_OFFSET = 0.025


@cache
def _load_predictor(path: Path) -> Any:
    """Load the 100 MB model at `path` once. Prediction does not modify it."""
    try:
        import dlib
    except ImportError as error:
        raise StationError(
            "study.yaml sets `models`, but dlib is not installed. "
            "Run `pip install dlib-bin`, or remove `models` from study.yaml."
        ) from error
    try:
        return dlib.shape_predictor(str(path))
    except RuntimeError as error:
        raise StationError(
            f"{path} is missing or is not dlib's landmark model. "
            "Put the unpacked file there, or remove `models` from study.yaml."
        ) from error


class DlibEyeLocator:
    def __init__(self, models: Path) -> None:
        self._predict = _load_predictor(models / MODEL_FILE)

    def locate_eyes(self, image: Image, initial_eyes: Eyes) -> Eyes:
        """Estimate the iris centres from the eye outlines near `initial_eyes`."""
        from dlib import rectangle

        patch = extract_patch(image, initial_eyes, _HEAD, _HEAD_PX)
        model_input = stretch_contrast(patch.pixels, patch[_BOX])
        rows, columns = patch.get_slices(_BOX)
        box = np.array([columns.start, rows.start, columns.stop, rows.stop])
        outlines = []
        # The model returns whole pixels and depends on its start box, so take a median.
        for dx, dy in (0, 0), (-4, -4), (4, -4), (-4, 4), (4, 4):
            shape = self._predict(
                model_input, rectangle(*(box + np.array([dx, dy, dx, dy])).tolist())
            )
            outlines.append([(shape.part(i).x, shape.part(i).y) for i in range(36, 48)])
        centres = np.median(np.reshape(outlines, (-1, 2, 6, 2)).mean(axis=2), axis=0)
        return patch.to_image_eyes(centres - (0, _IRIS_OFFSET * _HEAD_PX))
