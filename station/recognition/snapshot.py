"""The gallery's snapshot in the study's cache, from which a process starts without any image."""

import io
import zipfile
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from station.algorithms.matching.gallery import Gallery, MeanFeatures
from station.algorithms.matching.scorer import Scorer
from station.algorithms.matching.thresholds import Thresholds
from station.recognition.feature_store import FeatureStore
from station.recognition.gallery_state import GalleryState, TrainingManifest

_VERSION = 3
"""Increment it with any change to training, to the thresholds or to this layout."""


@dataclass(frozen=True)
class _Header:
    revision: int
    epoch: int
    day: date
    manifest: TrainingManifest
    outdated_shots: set[str]
    subject_by_shot: dict[str, str]
    subjects: list[str]
    subjects_by_modality: dict[str, list[str]]
    """By modality, the subjects of its rows of mean features."""
    training_subjects: dict[str, set[str]]
    thresholds: Thresholds


_HEADER = TypeAdapter(_Header)


def save_snapshot(state: GalleryState, feature_store: FeatureStore) -> None:
    """Store `state`, unless an erasure has happened since it was read."""
    gallery, scorer = state.gallery, state.gallery.scorer
    if state.revision is None or not scorer.models:
        return
    subjects_by_modality = {
        modality: [subject for subject, means in gallery.means.items() if modality in means]
        for modality in feature_store.matchers
    }
    header = _Header(
        state.revision,
        state.epoch,
        state.day,
        state.manifest,
        state.outdated_shots,
        state.subject_by_shot,
        gallery.subjects,
        subjects_by_modality,
        dict(scorer.training_subjects),
        scorer.thresholds,
    )
    arrays: dict[str, Any] = {"header": np.frombuffer(_HEADER.dump_json(header), np.uint8)}
    for modality, subjects in subjects_by_modality.items():
        arrays[f"means-{modality}"] = np.array(
            [gallery.means[subject][modality] for subject in subjects]
        )
    for modality, model in scorer.models.items():
        arrays[f"templates-{modality}"] = gallery.get_templates(modality)
        arrays |= {
            f"model-{modality}-{index}": array for index, array in enumerate(model.get_arrays())
        }
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, **arrays)
    cache = feature_store.record.cache
    cache.write_shared(_get_file_name(feature_store), file.getvalue(), state.epoch)
    cache.remove_shared("gallery-*.npz", keep=_get_file_name(feature_store))
    state.unsaved_subjects.clear()


def load_snapshot(feature_store: FeatureStore) -> GalleryState:
    """Return the stored state, or an empty one if the snapshot is missing or invalid."""
    data = feature_store.record.cache.read_shared(_get_file_name(feature_store))
    if data is None:
        return GalleryState()
    try:
        with np.load(io.BytesIO(data)) as file:
            arrays = dict(file)
        header = _HEADER.validate_json(arrays["header"].tobytes())
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile):
        return GalleryState()
    # After a restore of an older catalogue, the snapshot is ahead of the record.
    if header.revision > feature_store.record.shots.get_revision():
        return GalleryState()

    means: dict[str, dict[str, MeanFeatures]] = {subject: {} for subject in header.subjects}
    for modality, subjects in header.subjects_by_modality.items():
        for subject, row in zip(subjects, arrays[f"means-{modality}"], strict=True):
            means[subject][modality] = row
    models = {
        modality: feature_store.matchers[modality].restore_model(
            [array for name, array in arrays.items() if name.startswith(f"model-{modality}-")]
        )
        for modality in header.training_subjects
    }
    templates = {modality: arrays[f"templates-{modality}"] for modality in models}
    return GalleryState(
        Gallery(Scorer(models, header.training_subjects, header.thresholds), means, templates),
        header.subject_by_shot,
        header.revision,
        header.epoch,
        header.day,
        header.manifest,
        header.outdated_shots,
    )


def _get_file_name(feature_store: FeatureStore) -> str:
    return f"gallery-{_VERSION}-{feature_store.method}.npz"
