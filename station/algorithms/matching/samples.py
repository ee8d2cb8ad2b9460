"""Multi-modal samples, and labelled samples for training."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from station.algorithms.imaging.types import Floats
from station.algorithms.matching.interface import Matcher, Model

Sample = Mapping[str, Floats]
"""Features by modality. A modality with no face is absent."""


@dataclass(frozen=True, eq=False)
class TrainingSample:
    subject: str
    visit: str
    sample: Sample


def average_features(samples: Iterable[Sample]) -> Sample:
    """Return the mean features of each modality over several samples of one subject."""
    groups: dict[str, list[Floats]] = {}
    for sample in samples:
        for modality, vector in sample.items():
            groups.setdefault(modality, []).append(vector)
    return {modality: np.mean(vectors, axis=0) for modality, vectors in groups.items()}


def fit_model(
    matcher: Matcher, modality: str, examples: Sequence[TrainingSample]
) -> tuple[Model, set[str]]:
    """Fit on the `examples` that have `modality`. Return the model and their subjects."""
    usable = [example for example in examples if modality in example.sample]
    subjects = [example.subject for example in usable]
    features = np.array([example.sample[modality] for example in usable])
    return matcher.fit(features, subjects), set(subjects)


def get_subjects_with_modality(modality: str, examples: Sequence[TrainingSample]) -> set[str]:
    return {example.subject for example in examples if modality in example.sample}
