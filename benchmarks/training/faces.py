"""The labelled faces that the networks are trained on: real ones and simulated ones."""

import csv
from dataclasses import dataclass, replace

import cv2
import numpy as np

from drivers.simulated import truth
from station.algorithms.imaging.defects import correct_bad_pixels
from station.algorithms.imaging.patches import convert_to_grayscale
from station.algorithms.imaging.types import Eyes
from tests.support.cross_validation import get_fold

SIMULATOR_SEED = 9100
"""No test or benchmark uses this seed, so their simulated subjects are unseen."""
IRIS_LANDMARKS = [468, 473]
# Each eyelid from the outer to the inner corner: (upper, lower) for the eye on each side.
EYELID_LANDMARKS = (
    ([33, 246, 161, 160, 159, 158, 157, 173, 133], [33, 7, 163, 144, 145, 153, 154, 155, 133]),
    (
        [263, 466, 388, 387, 386, 385, 384, 398, 362],
        [263, 249, 390, 373, 374, 380, 381, 382, 362],
    ),
)
MAX_CLOSED_EYELID_RATIO = 0.145
MIN_OPEN_EYELID_RATIO = 0.195
# The mesh misplaces the eyes behind these glasses.
_MISLABELLED_PREFIXES = "speakingfaces/position_02", "speakingfaces/position_22"


@dataclass(frozen=True, eq=False)
class LabelledFace:
    """A greyscale image of one face, with its labels."""

    name: str
    dataset: str
    subject: str
    image: np.ndarray
    eyes: Eyes
    yaw_deg: float
    tags: frozenset
    """The condition's expression (FA or FB), and any manifest tags or simulated faults."""
    landmarks: np.ndarray | None = None
    """The mesh (478, 3) in eye distances, with the eyes at (-0.5, 0) and (0.5, 0)."""

    @property
    def fold(self):
        """The index of the ensemble member that is not trained on this subject."""
        return get_fold(self.dataset, self.subject)

    @property
    def eyelid_ratios(self):
        """The height of each eye's opening divided by its width."""
        points = self.landmarks[:, :2]
        return [
            np.linalg.norm(points[upper[4]] - points[lower[4]])
            / np.linalg.norm(points[upper[0]] - points[upper[-1]])
            for upper, lower in EYELID_LANDMARKS
        ]


def load_real_faces(data_directory, labels_file):
    """Return the visible and the thermal faces that `benchmarks.training.label_faces` labelled."""
    faces = {"visible": [], "thermal": []}
    labels = dict(np.load(labels_file))
    for dataset in sorted({name.partition("/")[0] for name in labels}):
        with (data_directory / dataset / "manifest.csv").open(encoding="utf-8") as file:
            rows = list(csv.DictReader(file))
        for row in rows:
            names = {key: f"{dataset}/{row[key]}" for key in faces if row.get(key)}
            labelled_name = next(iter(names.values()))
            if labelled_name not in labels or labelled_name.startswith(_MISLABELLED_PREFIXES):
                continue
            eyes, landmarks = _align_landmarks(labels[labelled_name])
            across = landmarks[[263, 454, 291]].sum(axis=0) - landmarks[[33, 234, 61]].sum(axis=0)
            yaw_deg = float(np.degrees(np.arctan2(across[2], across[0])))
            tags = frozenset([row["condition"][:2], *row.get("tags", "").split()])
            for modality, name in names.items():
                image = cv2.imread(str(data_directory / name), cv2.IMREAD_GRAYSCALE)
                labelled = eyes, yaw_deg, tags, landmarks
                faces[modality].append(
                    LabelledFace(name, dataset, row["subject"], image, *labelled)
                )
    return faces


def render_simulated_faces(subject_count):
    """Return visible and thermal faces of simulated subjects, three shots of each."""
    faces = {"visible": [], "thermal": []}
    for index, subject in enumerate(truth.subjects(subject_count, seed=SIMULATOR_SEED)):
        fault = ("blink", "turned", "glasses", "blink", "cold-face", "no-smile")[index % 6]
        lightings = ("LM", "LF") if index % 2 else ("LF", "LM")
        shots = (
            (f"FA-{lightings[0]}", []),
            (f"FB-{lightings[1]}", []),
            (f"{'FB' if index % 4 < 2 else 'FA'}-{lightings[0]}", [fault]),
        )
        for condition, faults in shots:
            pair = truth.pair(subject, 1, condition, faults=faults, seed=SIMULATOR_SEED)
            expression = "FA" if "no-smile" in faults else condition[:2]
            face = LabelledFace(
                f"{subject}/{condition}",
                "simulated",
                subject,
                convert_to_grayscale(pair.visible),
                Eyes(*pair.visible_eyes),
                -pair.state.list_posed_subjects()[-1].head.yaw_deg,
                frozenset([expression, *faults]),
            )
            thermal = correct_bad_pixels(pair.thermal)
            faces["visible"].append(face)
            faces["thermal"].append(replace(face, image=thermal, eyes=Eyes(*pair.thermal_eyes)))
    return faces


def _align_landmarks(points_px):
    left, right = points_px[IRIS_LANDMARKS, :2] @ (1, 1j)
    aligned = (points_px[:, :2] @ (1, 1j) - (left + right) / 2) / (right - left)
    depths = points_px[:, 2] / abs(right - left)
    eyes = Eyes.from_points(points_px[IRIS_LANDMARKS, :2])
    return eyes, np.column_stack([aligned.real, aligned.imag, depths])
