"""Canonical correlation analysis between the face spaces of two modalities."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from station.algorithms.imaging.types import Floats
from station.algorithms.matching.arrays import normalise_rows
from station.algorithms.matching.facespace import FaceSpace
from station.algorithms.matching.fusion import average_by_label

_RIDGE = 10.0
"""Added to each eigenvalue before whitening, in mean eigenvalues."""


@dataclass(frozen=True, eq=False)
class CanonicalProjection:
    """Maps one modality's features into the space that both modalities share."""

    mean: Floats
    weights: Floats
    """(features, canonical components)."""

    def compute_templates(self, features: Floats) -> Floats:
        """Return unit vectors, whose dot product across modalities is a similarity."""
        return normalise_rows((features - self.mean) @ self.weights)


def fit_cca(
    features: Sequence[Floats], subjects: Sequence[Sequence[str]]
) -> list[CanonicalProjection]:
    """Fit ridge-regularised CCA in which all images of one subject correspond to each other.

    Correlating subjects' means, and not simultaneous pairs, keeps pose and expression out of the
    shared space, and needs no paired shots.

    Args:
        features: For each of two modalities, one training image per row.
        subjects: For each modality, the subject of each row. Both have the same set of subjects.

    Returns:
        The projection of each modality.
    """
    spaces = [FaceSpace.fit(rows, keep=1) for rows in features]
    gains, means = [], []
    for space, rows, labels in zip(spaces, features, subjects, strict=True):
        ridge = _RIDGE * space.eigenvalues.sum() / max(len(space.eigenvalues), 1)
        gains.append(1 / np.sqrt(space.eigenvalues + ridge))
        means.append(average_by_label(space.project(rows) * gains[-1], labels, axis=0)[1])
    left, correlations, right = np.linalg.svd(means[0].T @ means[1], full_matrices=False)
    count = min(len(means[0]) - 1, len(correlations))
    return [
        CanonicalProjection(
            space.mean,
            space.basis.T
            @ np.asarray(gain[:, None] * axes[:, :count] * correlations[:count] ** 0.5, np.float32),
        )
        for space, gain, axes in zip(spaces, gains, (left, right.T), strict=True)
    ]
