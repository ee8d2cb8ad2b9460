"""The default matcher: Gabor features, with their nuisance components attenuated by PCA.

Eigenfaces discard the residual, which describes subjects outside the training set poorly. This
matcher keeps it. The components are those of within-subject variation, and each is attenuated in
proportion to that variation.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from station.algorithms.imaging.types import Floats
from station.algorithms.matching import distances, gabor
from station.algorithms.matching.arrays import normalise_rows
from station.algorithms.matching.facespace import FaceSpace
from station.algorithms.matching.settings import Distance, MatcherOptions

_BETWEEN_CLASS_WEIGHT = 0.4
"""The weight of between-subject variation, so that no common trait dominates."""
_RIDGE = 0.15
"""The variance assumed for directions outside the training set, in mean eigenvalues."""
_SHIFTED_FACE_COUNT = 32
_SHIFT_CELLS = 0.7


@dataclass(frozen=True, eq=False)
class PcaModel:
    mean: Floats
    basis: Floats
    damping: Floats
    """The fraction of each component that is removed."""
    distance: Distance = "mahcosine"

    def compute_templates(self, features: Floats) -> Floats:
        centred = np.asarray(features, np.float32) - self.mean
        centred -= (centred @ self.basis.T * self.damping) @ self.basis
        return normalise_rows(centred) if self.distance == "mahcosine" else centred

    def compute_distances(self, probes: Floats, gallery: Floats) -> Floats:
        return distances.compute_pairwise(probes, gallery, self.distance)

    def get_arrays(self) -> Sequence[Floats]:
        return self.mean, self.basis, self.damping


@dataclass(frozen=True)
class PcaMatcher:
    """`drop_leading` removes components; `drop_trailing` leaves components unattenuated."""

    options: MatcherOptions
    weights: gabor.FeatureWeights
    key = "gabor4"
    eye_distance_px = gabor.EYE_DISTANCE_PX
    needs_colour = False
    feature_count = gabor.FEATURE_COUNT

    def extract_features(self, image: NDArray[Any], eyes: Sequence[float] | None) -> Floats:
        return gabor.extract_features(image, eyes, self.weights)

    def fit(self, features: Floats, subjects: Sequence[str] | None = None) -> PcaModel:
        options = self.options
        mean = features.mean(axis=0, dtype=np.float64).astype(np.float32)
        variations = _compute_nuisance_vectors(features, mean, subjects)
        space = FaceSpace.fit(variations, options.keep or 1).trimmed(0, options.drop_trailing)
        damping = np.zeros_like(space.eigenvalues)
        if distances.is_whitened(options.distance) and damping.size:
            ridge = _RIDGE * np.einsum("ij,ij->", variations, variations) / len(variations)
            # The residual is assumed to have the variance of the last component.
            damping = 1 - np.sqrt((space.eigenvalues[-1] + ridge) / (space.eigenvalues + ridge))
        damping[: options.drop_leading] = 1
        return PcaModel(mean, space.basis, damping, options.distance)

    def restore_model(self, arrays: Sequence[Floats]) -> PcaModel:
        mean, basis, damping = arrays
        return PcaModel(mean, basis, damping, self.options.distance)


def _compute_nuisance_vectors(
    features: Floats, mean: Floats, subjects: Sequence[str] | None
) -> Floats:
    """Return directions of variation that carry little identity, one per row."""
    rows = features - mean
    if subjects is not None:
        _, subject_indices, counts = np.unique(
            np.asarray(subjects), return_inverse=True, return_counts=True
        )
        for group in np.split(np.argsort(subject_indices, kind="stable"), np.cumsum(counts)[:-1]):
            rows[group] -= (1 - _BETWEEN_CLASS_WEIGHT) * rows[group].mean(axis=0)
    # Eye positions are inexact, and a small study has too few images to learn that.
    sample = np.linspace(0, len(rows) - 1, min(len(rows), _SHIFTED_FACE_COUNT)).astype(int)
    return np.concatenate([rows, _SHIFT_CELLS * gabor.compute_shift_gradients(features[sample])])
