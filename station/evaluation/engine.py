"""Shared state of a run: matchers, features, models and distances, each computed once.

Models, templates and distances are held within a memory budget. Features stay on disk.
"""

import math
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from sessions.model import Progress, Shot
from sessions.parallel import limit_blas_threads, map_parallel
from sessions.worker_pool import map_with_workers
from station.algorithms.imaging.types import Floats
from station.algorithms.matching.custom import CustomMatcher
from station.algorithms.matching.interface import Matcher
from station.algorithms.matching.matchers import create_matcher
from station.algorithms.matching.settings import MatcherOptions
from station.context import StudyContext
from station.errors import StationError
from station.evaluation.distance_cache import DistanceCache
from station.evaluation.experiment import UnsupportedExperimentError
from station.evaluation.matcher_loader import load_matcher
from station.evaluation.matcher_settings import MatcherChoice, OnnxSettings, ScoreFileSettings
from station.evaluation.metrics import Ints
from station.evaluation.row_cache import RowCache
from station.evaluation.score_file import ScoreFile
from station.evaluation.selection import ShotDataset, Shots
from station.evaluation.trial import Trial
from station.recognition import faces
from station.recognition.faces import Failure, FeatureSpec

Value = TypeVar("Value")

_MB = 1 << 20
_BATCH_SIZE = 200
_MIN_POOL_SHOT_COUNT = 400
"""From this many shots, extraction in worker processes repays starting them."""
_MIN_MODEL_COUNT = 6
"""One fold of a fused trial needs a model and a gallery for three modalities, at any size."""


@dataclass(frozen=True)
class MemoryBudget:
    """Limits of the cached arrays. The shots and the results need memory beyond these."""

    models_mb: int = 200
    templates_mb: int = 256
    distances_mb: int = 512


class DistanceEngine:
    """Computes and caches what the comparators of a run share.

    Args:
        context: The open study.
        dataset: The shots of the run. A shot's index in it is its row in every cache.
        epoch: The study cache's epoch from before `dataset` was read.
        budget: The memory limits.
    """

    def __init__(
        self, context: StudyContext, dataset: ShotDataset, epoch: int, budget: MemoryBudget
    ) -> None:
        self._context, self._dataset = context, dataset
        shots = dataset.shots
        self._shot_indices = {shot.uuid: index for index, shot in enumerate(shots)}
        self.templates = RowCache(len(shots), budget.templates_mb * _MB)
        self.distances = RowCache(len(shots), budget.distances_mb * _MB)
        self.distance_cache = DistanceCache(context.record.cache, epoch, shots, self._shot_indices)
        self._models: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._free_model_bytes = budget.models_mb * _MB
        self.eigenvalues: dict[Hashable, Floats] = {}
        self._custom_matchers: dict[Hashable, CustomMatcher] = {}
        self._score_files: dict[Hashable, ScoreFile] = {}
        self._specs: dict[Hashable, FeatureSpec] = {}
        self._failure_reasons: dict[str, dict[str, str | None]] = {}
        self.progress_callback: Callable[[], None] | None = None

    def report_progress(self) -> None:
        """Call the callback, which may raise to cancel a long trial."""
        if self.progress_callback:
            self.progress_callback()

    def close(self) -> None:
        """Free the arrays now: reference cycles would keep them until a full collection."""
        for cache in (self.templates, self.distances, self._models):
            cache.clear()

    def get_custom_matcher(self, choice: MatcherChoice) -> CustomMatcher:
        key = choice if isinstance(choice, str | OnnxSettings) else id(choice)
        if key not in self._custom_matchers:
            self._custom_matchers[key] = load_matcher(choice)
        return self._custom_matchers[key]

    def get_score_file(self, name: str, settings: ScoreFileSettings) -> ScoreFile:
        if (name, settings) not in self._score_files:
            self._score_files[name, settings] = ScoreFile(name, settings, self._dataset)
        return self._score_files[name, settings]

    def get_feature_spec(
        self, matcher: MatcherOptions | CustomMatcher, modality: str, eye_seed: int | None = None
    ) -> FeatureSpec:
        key = matcher, modality, eye_seed
        if key not in self._specs:
            self._specs[key] = FeatureSpec(
                modality, self._create_matcher(matcher, modality), eye_seed
            )
        return self._specs[key]

    def prepare_features(self, trials: Iterable[Trial], progress: Progress | None = None) -> None:
        """Put all features that `trials` need in the study's cache, decoding each image once."""
        specs: dict[str, FeatureSpec] = {}
        uuids: dict[str, set[str]] = {}
        folds = {
            (fold.key, method): fold
            for trial in trials
            for fold in trial.split.folds
            for method in trial.methods
        }
        visited = set()
        for (fold_key, method), fold in folds.items():
            if isinstance(method.matcher, ScoreFile):
                continue
            for modality in {method.modality, method.gallery_modality}:
                spec = self.get_feature_spec(method.matcher, modality, method.eye_seed)
                specs[spec.kind] = spec
                for key, shots in zip(
                    fold_key, (fold.train, fold.gallery, fold.probes), strict=True
                ):
                    if (spec.kind, key) not in visited:
                        visited.add((spec.kind, key))
                        uuids.setdefault(spec.kind, set()).update(shot.uuid for shot in shots)
        self._extract_features(specs, uuids, progress)

    def get_failure_reasons(self, spec: FeatureSpec, shots: Shots) -> Mapping[str, str | None]:
        """Return why each shot has no features, or None, by UUID. It covers at least `shots`."""
        reasons = self._failure_reasons.setdefault(spec.kind, {})
        if missing := {shot.uuid for shot in shots if shot.uuid not in reasons}:
            self._extract_features({spec.kind: spec}, {spec.kind: missing}, None)
        return reasons

    def select_usable(self, spec: FeatureSpec, shots: Shots) -> Shots:
        reasons = self.get_failure_reasons(spec, shots)
        return tuple(shot for shot in shots if not reasons[shot.uuid])

    def get_shot_indices(self, shots: Shots) -> Ints:
        return np.array([self._shot_indices[shot.uuid] for shot in shots], np.intp)

    def get_features(self, spec: FeatureSpec, indices: Ints) -> Floats:
        """Read features from the study's cache. The system keeps its recent files in memory."""
        self.report_progress()
        return self._read_features(spec, indices)

    def transform_features(
        self, spec: FeatureSpec, indices: Ints, transform: Callable[[Floats], Floats]
    ) -> Floats:
        """Apply the thread-safe `transform` in batches: one thread reads while others multiply."""
        batches = np.array_split(indices, math.ceil(len(indices) / _BATCH_SIZE))
        with limit_blas_threads() if len(batches) > 1 else nullcontext():
            results = map_parallel(
                lambda batch: transform(self._read_features(spec, batch)),
                batches,
                lambda *_: self.report_progress(),
            )
        return np.concatenate(results)

    def get_or_create_model(
        self, key: Hashable, size_bytes: int, create: Callable[[], Value]
    ) -> Value:
        """Return the large value cached under `key`, evicting the least recently used ones."""
        if key not in self._models:
            self._models[key] = create(), size_bytes
            self._free_model_bytes -= size_bytes
        self._models.move_to_end(key)
        # A custom matcher may be slow to train, so the models of both folds are kept.
        min_count = _MIN_MODEL_COUNT * (2 if self._custom_matchers else 1)
        while len(self._models) > min_count and self._free_model_bytes < 0:
            _, (_, evicted_bytes) = self._models.popitem(last=False)
            self._free_model_bytes += evicted_bytes
        value: Value = self._models[key][0]
        return value

    def _read_features(self, spec: FeatureSpec, indices: Ints) -> Floats:
        shots = [self._dataset.shots[index] for index in indices.tolist()]
        return faces.extract_feature_matrix(self._context.record, shots, spec).vectors

    def _create_matcher(self, matcher: MatcherOptions | CustomMatcher, modality: str) -> Matcher:
        if isinstance(matcher, CustomMatcher):
            return matcher
        models = self._context.settings.models if matcher.matcher == "deep" else None
        try:
            return create_matcher(matcher, modality, models)
        except StationError as error:
            raise UnsupportedExperimentError(str(error)) from None

    def _extract_features(
        self,
        specs: Mapping[str, FeatureSpec],
        uuids: Mapping[str, set[str]],
        progress: Progress | None,
    ) -> None:
        reasons = {kind: self._failure_reasons.setdefault(kind, {}) for kind in specs}
        pending = {kind: uuids[kind] - reasons[kind].keys() for kind in specs}

        def extract_shot(shot: Shot) -> None:
            needed = [spec for kind, spec in specs.items() if shot.uuid in pending[kind]]
            results = faces.store_features(self._context.record, shot, needed, {})
            for spec, result in zip(needed, results, strict=True):
                reasons[spec.kind][shot.uuid] = (
                    result.reason if isinstance(result, Failure) else None
                )

        requested = set().union(*pending.values())
        shots = [shot for shot in self._dataset.shots if shot.uuid in requested]
        is_large = len(shots) >= _MIN_POOL_SHOT_COUNT
        map_with_workers(extract_shot, shots, progress, uses_processes=is_large)
