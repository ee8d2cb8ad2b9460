"""dlib's pretrained face ResNet: a modern reference matcher for visible images."""

import threading
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from station.algorithms.imaging.normalise import crop_face
from station.algorithms.imaging.types import Floats
from station.algorithms.matching import distances
from station.algorithms.matching.arrays import normalise_rows
from station.errors import StationError

MODEL_FILE = "dlib_face_recognition_resnet_model_v1.dat"

_CROP_SIZE = (150, 150)
_CROP_EYES = (47.7, 47.1, 100.3, 47.1)
"""The eye positions in the network's training crops."""
_NETWORK_LOCK = threading.Lock()


class DeepModel:
    def compute_templates(self, features: Floats) -> Floats:
        return normalise_rows(features)

    def compute_distances(self, probes: Floats, gallery: Floats) -> Floats:
        return distances.compute_pairwise(probes, gallery, "mahcosine")

    def get_arrays(self) -> Sequence[Floats]:
        return ()


class DeepMatcher:
    key = "resnet1"
    eye_distance_px = _CROP_EYES[2] - _CROP_EYES[0]
    needs_colour = True
    feature_count = 128

    def __init__(self, models: Path | None) -> None:
        if models is None:
            raise StationError(
                f"The deep matcher needs dlib's {MODEL_FILE}. "
                "Set `models` in study.yaml to the directory that contains it."
            )
        self._network = _load_network(models / MODEL_FILE)

    def extract_features(self, image: NDArray[Any], eyes: Sequence[float] | None) -> Floats:
        planes = np.moveaxis(np.atleast_3d(image), -1, 0)
        face = np.dstack(
            [crop_face(plane, eyes, _CROP_SIZE, _CROP_EYES, smooth=True) for plane in planes]
        )
        if image.dtype != np.uint8:
            face *= 255 / max(face.max(), 1)
        chip = np.broadcast_to(face.round(), (*_CROP_SIZE, 3)).astype(np.uint8, order="C")
        with _NETWORK_LOCK:  # the network stores its layers' outputs, so it is not thread-safe
            return np.array(self._network.compute_face_descriptor(chip), np.float32)

    def fit(self, features: Floats, subjects: Sequence[str] | None = None) -> DeepModel:
        return DeepModel()

    def restore_model(self, arrays: Sequence[Floats]) -> DeepModel:
        return DeepModel()


@cache
def _load_network(path: Path) -> Any:
    try:
        from dlib import face_recognition_model_v1
    except ImportError as error:
        raise StationError("The deep matcher needs dlib. Run: pip install dlib-bin") from error
    try:
        return face_recognition_model_v1(str(path))
    except RuntimeError as error:
        raise StationError(
            f"{path} is missing or is not dlib's face ResNet. Put the unpacked file there."
        ) from error
