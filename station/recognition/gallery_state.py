"""A gallery that is updated incrementally from a study's record."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Self

from sessions.model import Progress, Scope
from sessions.parallel import limit_blas_threads, map_parallel
from station.algorithms.matching.gallery import Gallery, MeanFeatures
from station.algorithms.matching.samples import Sample, average_features
from station.algorithms.matching.scorer import Scorer
from station.algorithms.matching.thresholds import MIN_SUBJECT_COUNT, Thresholds
from station.recognition.feature_store import FeatureStore

_MAX_INCREMENTAL_SHOT_COUNT = 2000
"""Above this many changed shots, reading every subject again is no slower."""
_RETRAIN_DIVISOR = 5
"""Retraining is due once a fifth of the gallery is new, or of the training set has changed."""


def create_empty_gallery(means: Mapping[str, Mapping[str, MeanFeatures]] | None = None) -> Gallery:
    return Gallery(Scorer({}, {}, Thresholds({}, {})), means or {}, {})


@dataclass(frozen=True)
class TrainingManifest:
    """What a gallery's models were trained on."""

    shots: frozenset[str] = frozenset()
    gallery_shot_count: int = 0
    aligned: frozenset[str] = frozenset()
    """The modalities in which most of those images were face crops."""


@dataclass(eq=False)
class GalleryState:
    """A gallery, and the revision of the record that it reflects. Not thread-safe."""

    gallery: Gallery = field(default_factory=create_empty_gallery)
    subject_by_shot: dict[str, str] = field(default_factory=dict)
    """The subject of each shot in the gallery."""
    revision: int | None = None
    """The record's revision at the last update, or None before the first."""
    epoch: int = 0
    day: date = date.min
    manifest: TrainingManifest = TrainingManifest()
    outdated_shots: set[str] = field(default_factory=set)
    """The training shots that have changed since the training."""
    unsaved_subjects: set[str] = field(default_factory=set)
    """The subjects whose references have changed since the last snapshot."""
    holdout: tuple[frozenset[str], Gallery] | None = None
    """Some training shots, and a second gallery whose models were trained without them."""

    def copy_without_models(self) -> Self:
        """Return a copy with no models, for another thread to train."""
        gallery, subject_by_shot = (
            create_empty_gallery(self.gallery.means),
            dict(self.subject_by_shot),
        )
        return replace(
            self,
            gallery=gallery,
            subject_by_shot=subject_by_shot,
            outdated_shots=set(),
            unsaved_subjects=set(),
            holdout=None,
        )

    def apply_changes(
        self, feature_store: FeatureStore, progress: Progress, workers: int | None = None
    ) -> None:
        """Apply the changes since `revision`. If `progress` cancels, the next call applies them."""
        record = feature_store.record
        epoch, today = record.cache.get_epoch(), date.today()  # noqa: DTZ011
        if epoch != self.epoch or (today != self.day and self._has_expired_subject(feature_store)):
            # The models are discarded too, since they hold data of every training subject.
            vars(self).update(vars(GalleryState(epoch=epoch)))
            feature_store.clear_cache()
        self.day = today

        changes = None if self.revision is None else record.shots.get_changes(self.revision)
        revision = changes.revision if changes else record.shots.get_revision()
        changed = changes.shots if changes else ()
        if changes and len(changed) <= _MAX_INCREMENTAL_SHOT_COUNT:
            subjects = self._list_affected_subjects(feature_store, changed)
        else:
            subjects = sorted({*self.gallery.subjects, *_list_consenting_subjects(feature_store)})
        with limit_blas_threads():
            entries = map_parallel(
                lambda subject: _read_reference(feature_store, subject), subjects, progress, workers
            )

        self.outdated_shots |= self.manifest.shots.intersection(changed)
        for shot in changed:
            self.subject_by_shot.pop(shot, None)
        for subject, (shots, sample) in zip(subjects, entries, strict=True):
            self.subject_by_shot.update(dict.fromkeys(shots, subject))
            self._set_reference(subject, sample)
        self.revision = revision

    def count_subjects(self) -> dict[str, int]:
        """Count the subjects that have a reference, by modality."""
        counts: dict[str, int] = defaultdict(int)
        for means in self.gallery.means.values():
            for modality in means:
                counts[modality] += 1
        return counts

    def lacks_models(self, min_subject_count: int = 1) -> bool:
        """Return whether there are no models despite `min_subject_count` subjects."""
        return (
            not self.gallery.scorer.models
            and max(self.count_subjects().values(), default=0) >= min_subject_count
        )

    @property
    def is_retraining_due(self) -> bool:
        """Whether the gallery has changed enough to justify retraining."""
        manifest, scorer = self.manifest, self.gallery.scorer
        growth = len(self.subject_by_shot) - manifest.gallery_shot_count
        if growth <= 0 and not self.outdated_shots:
            return False
        has_new_modality = any(
            modality
            not in (
                scorer.thresholds.norms if subject_count >= MIN_SUBJECT_COUNT else scorer.models
            )
            for modality, subject_count in self.count_subjects().items()
        )
        return (
            has_new_modality
            or _RETRAIN_DIVISOR * growth >= manifest.gallery_shot_count
            or _RETRAIN_DIVISOR * len(self.outdated_shots) >= len(manifest.shots)
        )

    def _set_reference(self, subject: str, sample: Sample) -> None:
        if sample or subject in self.gallery.means:
            self.unsaved_subjects.add(subject)
            self.gallery.set_reference(subject, sample)
            if self.holdout:
                self.holdout[1].set_reference(subject, sample)

    def _list_affected_subjects(
        self, feature_store: FeatureStore, shots: Collection[str]
    ) -> list[str]:
        """List the current and the previous subjects of `shots`."""
        current_ids = (
            {
                shot.subject
                for shot in feature_store.record.shots.list_shots(uuids=shots, status=None)
            }
            if shots
            else set()
        )
        return sorted(
            current_ids
            | {self.subject_by_shot[shot] for shot in shots if shot in self.subject_by_shot}
        )

    def _has_expired_subject(self, feature_store: FeatureStore) -> bool:
        """Return whether a retention date has passed, which changes no revision."""
        enrolled_ids = {subject for subject, means in self.gallery.means.items() if means}
        return bool(enrolled_ids) and not enrolled_ids <= _list_consenting_subjects(feature_store)


def _list_consenting_subjects(feature_store: FeatureStore) -> set[str]:
    return {subject.id for subject in feature_store.record.subjects.list_subjects(Scope.MATCHING)}


def _read_reference(feature_store: FeatureStore, subject: str) -> tuple[list[str], Sample]:
    # For an ID that was joined into another, the repository lists the other's shots.
    shots = [
        shot for shot in feature_store.list_gallery_shots([subject]) if shot.subject == subject
    ]
    return [shot.uuid for shot in shots], average_features(map(feature_store.get_sample, shots))
