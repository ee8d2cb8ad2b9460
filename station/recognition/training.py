"""Training on a bounded sample of the gallery, so that it costs the same in a study of any size."""

import zlib
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from sessions.model import Progress, Shot
from station.algorithms.matching.gallery import Gallery
from station.algorithms.matching.samples import TrainingSample
from station.algorithms.matching.scorer import Scorer
from station.recognition.feature_store import FeatureStore
from station.recognition.gallery_state import GalleryState, TrainingManifest

_MAX_SHOT_COUNT = 600
_MAX_SUBJECT_COUNT = 300
"""For the threshold trials. Those outside the training set represent unseen subjects."""
_SHOTS_PER_VISIT = 4


def train_gallery(
    state: GalleryState,
    feature_store: FeatureStore,
    progress: Progress,
    open_visit: str | None = None,
) -> GalleryState:
    """Return `state` with new models. `open_visit` is excluded from the training set."""
    means = {subject: each for subject, each in state.gallery.means.items() if each}
    # A pseudo-random order that is the same in every process.
    cohort = sorted(means, key=lambda subject: zlib.crc32(subject.encode()))[:_MAX_SUBJECT_COUNT]
    shots: list[Shot] = []
    for subject in cohort:
        subject_shots = [
            shot
            for shot in feature_store.list_gallery_shots([subject])
            if state.subject_by_shot.get(shot.uuid) == subject and shot.visit != open_visit
        ]
        # Additional subjects improve the model more than additional shots per subject.
        selected = _select_shots(
            subject_shots, max(_MAX_SHOT_COUNT // len(cohort), _SHOTS_PER_VISIT)
        )
        if len(shots) + len(selected) > _MAX_SHOT_COUNT:
            break
        shots += selected

    references = {
        subject: {modality: mean.astype(np.float32) for modality, mean in means[subject].items()}
        for subject in cohort
    }
    scorer = Scorer.train_with_thresholds(
        feature_store.matchers, _build_training_samples(feature_store, shots), references, progress
    )
    manifest = TrainingManifest(
        frozenset(shot.uuid for shot in shots),
        len(state.subject_by_shot),
        frozenset(modality for modality in scorer.models if _is_mostly_aligned(shots, modality)),
    )
    gallery = Gallery.from_mean_features(scorer, means, progress)
    return replace(state, gallery=gallery, manifest=manifest, outdated_shots=set(), holdout=None)


def get_holdout_gallery(
    state: GalleryState,
    feature_store: FeatureStore,
    shots: Collection[str],
    extra_shots: Collection[str] = (),
) -> Gallery:
    """Return a gallery trained without `shots`. A new one also omits `extra_shots`."""
    training_shots = state.manifest.shots.intersection(shots)
    if not training_shots:
        return state.gallery
    if state.holdout is None or not training_shots <= state.holdout[0]:
        held_out = training_shots.union(extra_shots)
        remaining = [
            uuid for uuid in state.manifest.shots - held_out if uuid in state.subject_by_shot
        ]
        samples = _build_training_samples(
            feature_store,
            feature_store.record.shots.list_shots(uuids=remaining) if remaining else [],
        )
        scorer = Scorer.fit_models(feature_store.matchers, samples, state.gallery.scorer.thresholds)
        state.holdout = held_out, Gallery.from_mean_features(scorer, state.gallery.means)
    return state.holdout[1]


def _select_shots(shots: Sequence[Shot], max_count: int) -> list[Shot]:
    """Select shots evenly over one subject's visits, rotating through the conditions.

    At least two visits are used, to cover the variation between weeks that checks must tolerate.
    """
    visits = [list(visit) for _, visit in groupby(shots, key=lambda shot: shot.visit)]
    visit_count = min(max(max_count // _SHOTS_PER_VISIT, 2), len(visits))
    selected = []
    for rotation, position in enumerate(np.linspace(0, len(visits) - 1, visit_count)):
        visit = visits[round(position)]
        shot_count = min(max_count // visit_count, len(visit))
        selected += [
            visit[(index * len(visit) // shot_count + rotation) % len(visit)]
            for index in range(shot_count)
        ]
    return selected


def _build_training_samples(
    feature_store: FeatureStore, shots: Iterable[Shot]
) -> list[TrainingSample]:
    samples = (
        TrainingSample(shot.subject, shot.visit, feature_store.get_sample(shot)) for shot in shots
    )
    return [sample for sample in samples if sample.sample]


def _is_mostly_aligned(shots: Iterable[Shot], modality: str) -> bool:
    flags = [shot.images[modality].aligned for shot in shots if modality in shot.images]
    return 2 * sum(flags) > len(flags)
