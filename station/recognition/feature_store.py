"""The feature samples of a study's shots, for identity checks and identification."""

import logging
from collections.abc import Iterable, Mapping
from functools import lru_cache

from sessions.formats.images import ImageError
from sessions.model import CAMERA_MODALITIES, Scope, Shot
from station.algorithms.imaging.types import Image
from station.algorithms.matching.matchers import create_matcher
from station.algorithms.matching.samples import Sample
from station.algorithms.matching.settings import MatcherOptions
from station.context import StudyContext
from station.recognition.faces import (
    PREPROCESSING_VERSION,
    Failure,
    FeatureSpec,
    extract_features,
    preprocess_image,
)

_log = logging.getLogger(__name__)

_CACHED_SHOT_COUNT = 256


class FeatureStore:
    """Thread-safe. It keeps the samples of recently read shots in memory."""

    def __init__(self, context: StudyContext) -> None:
        settings = context.settings
        options = MatcherOptions(matcher=settings.matching.matcher)
        self.record = context.record
        self.matchers = {
            modality: create_matcher(options, modality, settings.models)
            for modality in CAMERA_MODALITIES
        }
        self._specs = [
            FeatureSpec(modality, matcher) for modality, matcher in self.matchers.items()
        ]
        # Each check reads the subject's whole history, and the gallery reads it again.
        self._read_cached_sample = lru_cache(_CACHED_SHOT_COUNT)(
            lambda shot: self._read_sample(shot, {})
        )
        self.method = f"{'+'.join(spec.kind for spec in self._specs)}.{PREPROCESSING_VERSION}"

    def list_gallery_shots(self, subjects: Iterable[str]) -> list[Shot]:
        """List the accepted, undisputed shots of `subjects` whose consent covers matching."""
        return self.record.shots.list_shots(subjects=subjects, scope=Scope.MATCHING, disputed=False)

    def get_sample(self, shot: Shot, pixels: Mapping[str, Image] | None = None) -> Sample:
        """Return the features by modality, omitting any image that is flat or unreadable.

        `pixels` are the shot's raw images by modality, which saves decoding them.
        """
        if not pixels:
            return self._read_cached_sample(shot)
        return self._read_sample(
            shot,
            {modality: preprocess_image(modality, image) for modality, image in pixels.items()},
        )

    def clear_cache(self) -> None:
        self._read_cached_sample.cache_clear()

    def _read_sample(self, shot: Shot, decoded_images: dict[str, Image]) -> Sample:
        sample = {}
        for spec in self._specs:
            try:
                features = extract_features(self.record, shot, spec, decoded_images)
            except ImageError as error:
                _log.warning("Left out of matching: %s Run: station verify", error)
                continue
            if not isinstance(features, Failure) and features.any():
                sample[spec.modality] = features
        return sample
