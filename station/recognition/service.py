"""Identity checks, identification and verification on a study's one gallery."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

import numpy as np

from sessions.errors import NotFoundError
from sessions.formats.decoding import decode_file
from sessions.model import ACTIVE_STATUSES, Check, Progress, Scope, Shot, Status, Verdict
from station.algorithms.imaging.types import Image
from station.algorithms.matching.decisions import Candidate, CandidateList, DecisionPolicy
from station.algorithms.matching.samples import Sample, average_features
from station.context import StudyContext
from station.errors import StationError
from station.recognition import messages
from station.recognition.feature_store import FeatureStore
from station.recognition.gallery_manager import GalleryManager
from station.recognition.probe_extraction import ProbeExtractor
from station.recognition.results import NO_FACE_MESSAGE, Identity, TrainingResult, Verification
from station.recognition.training import get_holdout_gallery
from station.recognition.visit_history import build_time_lapse_check

ImageSource = Image | Path | str | None
"""An image's pixels, or the path of its file."""


class RecognitionService:
    """Thread-safe. Each result reflects every change that any process has committed."""

    def __init__(self, context: StudyContext) -> None:
        self.is_capturing = False
        """Whether a capture run of this process, which then holds the study's lock, uses it."""
        self._context = context
        self._record = context.record
        self._settings = context.settings.matching
        self._feature_store = FeatureStore(context)
        self._gallery_manager = GalleryManager(self._feature_store)
        self._postponed_uuids: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Cancel any training, and store the snapshot from which the next process starts."""
        self._gallery_manager.close()

    @contextmanager
    def mark_capturing(self) -> Iterator[None]:
        """Set `is_capturing` within the block."""
        self.is_capturing = True
        try:
            yield
        finally:
            self.is_capturing = False
            self._gallery_manager.open_visit = None

    @contextmanager
    def enable_background_training(self) -> Iterator[None]:
        """Retrain on a background thread within the block, so that no check waits for it.

        Leaving the block cancels that thread and marks the checks still postponed as stale.
        """
        try:
            with self._gallery_manager.enable_background_training():
                yield
        finally:
            while self._postponed_uuids:
                with suppress(NotFoundError):
                    # A revision older than every correction makes the repository mark it stale.
                    self._record.shots.set_checks(self._postponed_uuids.pop(), (), as_of=-1)

    def prepare_gallery(self, progress: Progress | None = None) -> None:
        """Load the gallery, and retrain now if that is due."""
        self._gallery_manager.prepare_gallery(progress)

    def refresh_gallery(self, *, wait: bool = False) -> None:
        """Run the postponed checks and retrain if that is due. Call it when a visit ends.

        Args:
            wait: Block until background training has finished.
        """
        if wait:
            self._gallery_manager.wait_for_training()
        uuids, self._postponed_uuids = list(self._postponed_uuids), set()
        if uuids:
            for shot in self._record.shots.list_shots(uuids=uuids, status=ACTIVE_STATUSES):
                self.recheck_shot(shot.uuid)
        self._gallery_manager.open_visit = None
        self._gallery_manager.retrain_if_due()
        if wait:
            self._gallery_manager.wait_for_training()

    def train_gallery(self, progress: Progress | None = None) -> TrainingResult:
        """Retrain now, whether or not it is due."""
        self._gallery_manager.train_gallery(progress)
        with self._gallery_manager.lock_gallery() as state:
            subject_counts = dict(state.count_subjects())
            thresholds = {
                name: limits.shot.get_identification_threshold(
                    max(subject_counts.get(modality, 0) for modality in name.split("+")),
                    self._settings.false_name_rate,
                )
                for name, limits in state.gallery.scorer.thresholds.limits.items()
            }
            return TrainingResult(
                self._feature_store.method,
                subject_counts,
                len(state.subject_by_shot),
                len(state.manifest.shots),
                thresholds,
            )

    def check_shot(
        self, shot: Shot, pixels: Mapping[str, Image] | None = None
    ) -> tuple[Check, ...]:
        """Compute the same-session and time-lapse checks of an analysed shot, without storing them.

        Args:
            shot: A shot of the visit that is being captured.
            pixels: Its raw images by modality, which saves decoding them.
        """
        self._gallery_manager.open_visit = shot.visit
        return self._run_checks(shot, pixels, ())

    def recheck_shot(self, uuid: str, holdout_uuids: Collection[str] = ()) -> None:
        """Recompute and store a shot's checks. A shot that was erased meanwhile is skipped.

        Args:
            uuid: The shot's UUID.
            holdout_uuids: Further shots to leave out if a model must be trained without this
                visit, so that the model serves their rechecks too.
        """
        revision = self._record.shots.get_revision()
        with suppress(NotFoundError):
            checks = self._run_checks(self._record.shots.get_shot(uuid), None, holdout_uuids)
            self._record.shots.set_checks(uuid, checks, as_of=revision)

    def list_other_candidates(self, shots: Sequence[Shot]) -> tuple[Candidate, ...]:
        """Rank the subjects whom one visit's `shots` resemble, without the visit's own subject."""
        if not shots:
            return ()
        consented = self._record.shots.list_shots(
            uuids=[shot.uuid for shot in shots], status=None, scope=Scope.MATCHING
        )
        samples = list(filter(None, map(self._feature_store.get_sample, consented)))
        with self._gallery_manager.try_lock_gallery() as state:
            if state is None or not samples:
                return ()
            policy = DecisionPolicy(state.gallery, self._settings)
            return policy.identify_subject(samples, excluded_subject=shots[0].subject).candidates

    def identify_images(
        self,
        visible: ImageSource = None,
        thermal: ImageSource = None,
        *,
        aligned: bool | None = None,
    ) -> Identity:
        """Identify the person in the images among the subjects whose consent covers matching.

        `aligned` says that they are face crops. By default they are if the study's own images are.
        """
        sample = self._extract_sample(visible, thermal, aligned)
        if not sample:
            return Identity(None, NO_FACE_MESSAGE)
        candidate_list = self.rank_candidates([sample])
        return Identity.from_candidate_list(candidate_list, candidate_list.subject)

    def verify_images(
        self,
        subject: str,
        visible: ImageSource = None,
        thermal: ImageSource = None,
        *,
        aligned: bool | None = None,
    ) -> Verification:
        """Verify that the images show `subject`. `aligned` is as in `identify_images`."""
        self._record.subjects.require_consent(subject, Scope.MATCHING)
        sample = self._extract_sample(visible, thermal, aligned)
        return self.verify_samples(subject, [sample] if sample else [])

    def create_probe_extractor(self) -> ProbeExtractor:
        """Create the extractor of the samples that `rank_candidates` and `verify_samples` take."""
        return ProbeExtractor(self._context, self._feature_store.matchers)

    def rank_candidates(self, samples: Sequence[Sample]) -> CandidateList:
        with self._gallery_manager.lock_gallery() as state:
            return DecisionPolicy(state.gallery, self._settings).identify_subject(samples)

    def verify_samples(self, subject: str, samples: Sequence[Sample]) -> Verification:
        subject = self._record.subjects.require_consent(subject, Scope.MATCHING).id
        if not samples:
            return Verification(subject, False, NO_FACE_MESSAGE)
        with self._gallery_manager.lock_gallery() as state:
            means = state.gallery.means.get(subject, {})
            reference = {modality: mean.astype(np.float32) for modality, mean in means.items()}
            policy = DecisionPolicy(state.gallery, self._settings)
            decision = policy.verify_claim(subject, samples, reference)
        return Verification.from_decision(subject, decision)

    def _run_checks(
        self, shot: Shot, pixels: Mapping[str, Image] | None, holdout_uuids: Collection[str]
    ) -> tuple[Check, ...]:
        consented = self._record.shots.list_shots(
            subject=shot.subject, status=None, scope=Scope.MATCHING
        )
        if all(other.uuid != shot.uuid for other in consented):
            return messages.build_undecided_checks(Verdict.NOT_CHECKED, messages.NO_CONSENT_MESSAGE)
        store = self._feature_store
        sample = store.get_sample(shot, pixels)
        if not sample:
            return messages.build_undecided_checks(Verdict.NOT_CHECKED, messages.NO_FACE_MESSAGE)

        active = [
            other
            for other in consented
            if other.status in ACTIVE_STATUSES and other.uuid != shot.uuid
        ]
        visit_shots = [other for other in active if other.visit == shot.visit]
        # A retake is not compared with the shot that it replaces, which may be why it was taken.
        visit_samples = [
            other_sample
            for other in visit_shots
            if other.imported or other.condition != shot.condition
            if (other_sample := store.get_sample(other))
        ]
        reference = average_features(
            store.get_sample(other)
            for other in active
            if other.week < shot.week and other.status is Status.ACCEPTED and not other.disputed
        )
        with self._gallery_manager.try_lock_gallery() as state:
            if state is None:
                self._postponed_uuids.add(shot.uuid)
                return messages.build_undecided_checks(Verdict.NO_DATA, messages.REBUILDING_MESSAGE)
            scored_uuids = [shot.uuid, *(other.uuid for other in visit_shots)]
            gallery = get_holdout_gallery(state, store, scored_uuids, holdout_uuids)
            policy = DecisionPolicy(gallery, self._settings)
            same_session, time_lapse = policy.verify_visit_shot(
                shot.subject, sample, visit_samples, reference
            )
            return (
                messages.build_check(messages.SAME_SESSION, same_session, store.method),
                build_time_lapse_check(
                    self._record, policy, shot, [sample, *visit_samples], time_lapse, store.method
                ),
            )

    def _extract_sample(
        self, visible: ImageSource, thermal: ImageSource, aligned: bool | None
    ) -> Sample:
        sources = {"visible": visible, "thermal": thermal}
        pixels = {
            modality: _load_pixels(modality, source)
            for modality, source in sources.items()
            if source is not None
        }
        if not pixels:
            raise StationError("Give a visible image, a thermal image or both.")
        self.prepare_gallery()
        with self._gallery_manager.lock_gallery() as state:
            aligned_modalities: Collection[str] = state.manifest.aligned
        if aligned is not None:
            aligned_modalities = list(pixels) if aligned else ()
        return self.create_probe_extractor().extract_probe(pixels, aligned_modalities).sample


def _load_pixels(modality: str, source: Image | Path | str) -> Image:
    if isinstance(source, str | Path):
        return decode_file(modality, Path(source))
    has_image_shape = source.ndim == 2 or source.shape[2:] == (3,)
    if not (has_image_shape and source.size and source.dtype in (np.uint8, np.uint16)):
        raise StationError(
            f"The {modality} image is {source.dtype} of shape {source.shape}. "
            "Give uint8 or uint16 pixels, as (height, width) or RGB (height, width, 3)."
        )
    return source
