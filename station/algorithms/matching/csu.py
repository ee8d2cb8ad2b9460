"""Eigenfaces as defined by CSU's evaluation system, which both papers used."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from station.algorithms.imaging.normalise import EYES, get_face_mask, normalise_face
from station.algorithms.imaging.types import Floats
from station.algorithms.matching import distances
from station.algorithms.matching.facespace import FaceSpace
from station.algorithms.matching.settings import Distance, MatcherOptions


@dataclass(frozen=True, eq=False)
class CsuModel:
    space: FaceSpace
    distance: Distance = "mahcosine"

    def compute_templates(self, features: Floats) -> Floats:
        coordinates = self.space.project(features)
        return distances.scale_coordinates(coordinates, self.space.eigenvalues, self.distance)

    def compute_distances(self, probes: Floats, gallery: Floats) -> Floats:
        return distances.compute_pairwise(probes, gallery, self.distance)

    def get_arrays(self) -> Sequence[Floats]:
        return self.space.mean, self.space.basis, self.space.eigenvalues


@dataclass(frozen=True)
class CsuMatcher:
    options: MatcherOptions
    eye_distance_px = EYES[2] - EYES[0]
    needs_colour = False
    feature_count = int(get_face_mask().sum())

    @property
    def key(self) -> str:
        return "csu1" if self.options.equalise else "csu1plain"

    def extract_features(self, image: NDArray[Any], eyes: Sequence[float] | None) -> Floats:
        return normalise_face(image, eyes, equalise=self.options.equalise)

    def fit(self, features: Floats, subjects: Sequence[str] | None = None) -> CsuModel:
        options = self.options
        # With one eigenvector a cosine is only a sign, and most distances tie.
        keep = options.keep or max(0.6, 2 / max(len(features) - 1, 2))
        space = FaceSpace.fit(features, keep)
        return CsuModel(
            space.trimmed(options.drop_leading, options.drop_trailing), options.distance
        )

    def restore_model(self, arrays: Sequence[Floats]) -> CsuModel:
        return CsuModel(FaceSpace(*arrays), self.options.distance)
