"""Comparators that compute distances with a matcher. Each trains only on a cache miss."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from sessions.model import Shot
from station.algorithms.imaging.types import Floats
from station.algorithms.matching import distances
from station.algorithms.matching.cca import CanonicalProjection, fit_cca
from station.algorithms.matching.csu import CsuMatcher
from station.algorithms.matching.custom import CustomMatcher, TrainingError
from station.algorithms.matching.facespace import FaceSpace
from station.algorithms.matching.fusion import DistanceScale, average_by_label
from station.algorithms.matching.interface import Model
from station.algorithms.matching.settings import MatcherOptions
from station.evaluation.engine import DistanceEngine
from station.evaluation.experiment import UnsupportedExperimentError
from station.evaluation.metrics import Ints
from station.evaluation.score_file import ScoreFile, ScoreFileComparator
from station.evaluation.selection import (
    Shots,
    get_subjects,
    hash_shots,
    select_subjects,
    select_undisputed,
)
from station.evaluation.splits import Fold
from station.evaluation.trial import Comparator, Method
from station.recognition.faces import FeatureSpec

_BATCH_SIZE = 400
"""Images per call of a custom matcher."""
_LARGE_BATCH_SIZE = 1600
"""Templates per comparison, for the built-in matchers."""
_MAX_SCALE_IMAGE_COUNT = 500


def create_comparator(engine: DistanceEngine, method: Method, fold: Fold) -> Comparator:
    if isinstance(method.matcher, ScoreFile):
        return ScoreFileComparator(method.matcher, fold.gallery)
    if method.projection == "cca":
        return CcaComparator(engine, method, fold)
    is_csu = isinstance(method.matcher, MatcherOptions) and method.matcher.matcher == "csu"
    if is_csu and not method.projection:
        return EigenfaceComparator(engine, method, fold)
    return MatcherComparator(engine, method, fold)


class _TemplateComparator(ABC):
    """Compares probe templates with gallery templates, and averages by subject."""

    def __init__(self, engine: DistanceEngine, method: Method, fold: Fold) -> None:
        assert not isinstance(method.matcher, ScoreFile)
        self._engine, self._method, self._matcher = engine, method, method.matcher
        self._probe_spec = engine.get_feature_spec(self._matcher, method.modality, method.eye_seed)
        self._gallery_spec = engine.get_feature_spec(
            self._matcher, method.gallery_modality, method.eye_seed
        )
        self._specs = {spec.modality: spec for spec in (self._gallery_spec, self._probe_spec)}
        self.gallery = engine.select_usable(self._gallery_spec, select_undisputed(fold.gallery))
        self.subjects = sorted(get_subjects(self.gallery))
        self._is_trained = method.projection == "cca" or _is_trainable(self._matcher, method)
        train = select_undisputed(fold.train) if self._is_trained else ()
        self._training_shots = {
            modality: engine.select_usable(spec, train) for modality, spec in self._specs.items()
        }
        self.train = max(self._training_shots.values(), key=len)
        for modality, shots in self._training_shots.items():
            if self._is_trained and len(shots) < 2 <= len(self.subjects):
                raise UnsupportedExperimentError(
                    f"The training set has {len(shots)} usable {modality} face(s), and needs two "
                    "at least."
                )
        self._training_key = tuple(map(hash_shots, self._training_shots.values()))
        self._key = method, self._training_key, hash_shots(self.gallery)

    @cached_property
    def scale(self) -> DistanceScale:
        """The range of distances within the gallery."""
        sample = self.gallery[:_MAX_SCALE_IMAGE_COUNT]
        return DistanceScale.from_distances(self.compute_distances(sample))

    def get_failure_reason(self, shot: Shot, modality: str) -> str | None:
        return self._engine.get_failure_reasons(self._specs[modality], (shot,))[shot.uuid]

    def compute_distances(self, probes: Shots) -> Floats:
        self._engine.report_progress()
        reasons = self._engine.get_failure_reasons(self._probe_spec, probes)
        is_usable = [not reasons[shot.uuid] for shot in probes]
        shape = len(probes), len(self.subjects)
        if not any(is_usable) or not self.subjects:
            return np.full(shape, np.inf, np.float32)
        rows = self._get_distance_rows(self._engine.get_shot_indices(probes)[is_usable])
        if all(is_usable):
            return rows
        padded = np.full(shape, np.inf, np.float32)
        padded[is_usable] = rows
        return padded

    @abstractmethod
    def compute_templates(self, spec: FeatureSpec, indices: Ints) -> Floats:
        """Return the templates of usable shots."""

    @abstractmethod
    def _compare_templates(self, probes: Floats, gallery: Floats) -> Floats:
        """Return the (probes, gallery) distances."""

    @property
    def _is_linear(self) -> bool:
        """Whether the mean distance to some templates equals the distance to their mean."""
        return self._matcher.distance in ("mahcosine", "cosine")

    def _get_distance_rows(self, indices: Ints) -> Floats:
        engine = self._engine
        if isinstance(self._matcher, MatcherOptions) and not self._method.projection:
            engine.distance_cache.load_distances(
                engine.distances,
                self._key,
                self._probe_spec,
                self._matcher,
                (self.train, self.gallery),
            )
        return engine.distances.get_rows(self._key, indices, self._compute_distance_rows)

    def _compute_distance_rows(self, indices: Ints) -> Floats:
        labels = [shot.subject for shot in self.gallery]
        batch_size = _BATCH_SIZE if isinstance(self._matcher, CustomMatcher) else _LARGE_BATCH_SIZE

        def average_subjects(values: Floats, axis: int) -> Floats:
            if labels == self.subjects:
                return values
            return average_by_label(values, labels, axis)[1].astype(np.float32)

        def enrol_gallery() -> Floats:
            templates = _map_batches(
                partial(self.compute_templates, self._gallery_spec),
                self._engine.get_shot_indices(self.gallery),
                batch_size,
            )
            return average_subjects(templates, 0) if self._is_linear else templates

        def compare_batch(batch: Ints) -> Floats:
            probes = self.compute_templates(self._probe_spec, batch)
            size_bytes = probes[0].nbytes * len(labels)
            gallery = self._engine.get_or_create_model(self._key, size_bytes, enrol_gallery)
            rows = self._compare_templates(probes, gallery)
            return rows if self._is_linear else average_subjects(rows, 1)

        return _map_batches(compare_batch, indices, batch_size)

    def _get_training_features(self, modality: str) -> Floats:
        indices = self._engine.get_shot_indices(self._training_shots[modality])
        return self._engine.get_features(self._specs[modality], indices)

    @property
    def _model_bytes(self) -> int:
        return 4 * len(self.train) * self._probe_spec.matcher.feature_count


class MatcherComparator(_TemplateComparator):
    """Any `Matcher`. Across modalities, one model is trained on the images of both."""

    def compute_templates(self, spec: FeatureSpec, indices: Ints) -> Floats:
        engine, matcher = self._engine, self._matcher

        def compute_rows(missing: Ints) -> Floats:
            transform = self._get_model().compute_templates
            if isinstance(matcher, CustomMatcher):  # A user's model may not be thread-safe.
                return transform(engine.get_features(spec, missing))
            return engine.transform_features(spec, missing, transform)

        if not isinstance(matcher, CustomMatcher):
            return compute_rows(indices)
        table: Hashable = matcher, spec.kind
        if self._is_trained:
            table = table, self._method, self._training_key
        else:
            engine.distance_cache.load_features(
                engine.templates, table, spec, matcher, compute_rows
            )
        return engine.templates.get_rows(table, indices, compute_rows)

    def _compare_templates(self, probes: Floats, gallery: Floats) -> Floats:
        return self._get_model().compute_distances(probes, gallery)

    def _get_model(self) -> Model:
        key = self._method, self._training_key
        return self._engine.get_or_create_model(key, self._model_bytes, self._fit_model)

    def _fit_model(self) -> Model:
        matcher = self._gallery_spec.matcher
        if matcher.feature_count != self._probe_spec.matcher.feature_count:
            raise UnsupportedExperimentError(
                f"The matcher {self._method.matcher_name} has different features in each modality. "
                "Use 'projection: cca'."
            )
        if not self._is_trained:
            return matcher.fit(np.empty((0, matcher.feature_count), np.float32))
        features = np.concatenate(list(map(self._get_training_features, self._specs)))
        labels = [shot.subject for shots in self._training_shots.values() for shot in shots]
        try:
            return matcher.fit(features, labels)
        except TrainingError as error:
            raise UnsupportedExperimentError(str(error)) from error


class EigenfaceComparator(_TemplateComparator):
    """The `csu` matcher. Variants of distance or dropped eigenvectors share their projections."""

    def __init__(self, engine: DistanceEngine, method: Method, fold: Fold) -> None:
        super().__init__(engine, method, fold)
        assert isinstance(method.matcher, MatcherOptions)
        self._options = method.matcher
        self._base_options = self._options.model_copy(
            update={"distance": "mahcosine", "drop_leading": 0, "drop_trailing": 0}
        )
        self._space_key = self._probe_spec.kind, self._base_options, self._training_key

    @property
    def space(self) -> FaceSpace:
        """The face space before any eigenvector is dropped."""

        def fit_space() -> FaceSpace:
            features = self._get_training_features(self._method.modality)
            return CsuMatcher(self._base_options).fit(features).space

        return self._engine.get_or_create_model(self._space_key, self._model_bytes, fit_space)

    @property
    def _eigenvalues(self) -> Floats:
        """Kept when `space` is evicted, since cached coordinates need nothing else of it."""
        known = self._engine.eigenvalues
        if self._space_key not in known:
            known[self._space_key] = self.space.eigenvalues
        return known[self._space_key]

    def select_usable(self, shots: Shots) -> Shots:
        return self._engine.select_usable(self._probe_spec, shots)

    def get_coordinates(self, indices: Ints) -> Floats:
        def project_features(missing: Ints) -> Floats:
            return self._engine.transform_features(self._probe_spec, missing, self.space.project)

        return self._engine.templates.get_rows(self._space_key, indices, project_features)

    def compute_templates(self, spec: FeatureSpec, indices: Ints) -> Floats:
        options, count = self._options, len(self._eigenvalues)
        kept = slice(options.drop_leading, max(count - options.drop_trailing, 0))
        eigenvalues = self._eigenvalues[kept]
        if count and not len(eigenvalues):
            raise UnsupportedExperimentError(
                f"The {spec.modality} face space has {count} eigenvector(s), and "
                "drop_leading and drop_trailing leave none. Drop fewer."
            )
        coordinates = self.get_coordinates(indices)[:, kept]
        return distances.scale_coordinates(coordinates, eigenvalues, options.distance)

    def _compare_templates(self, probes: Floats, gallery: Floats) -> Floats:
        return distances.compute_pairwise(probes, gallery, self._options.distance)

    def _get_distance_rows(self, indices: Ints) -> Floats:
        if self._options == self._base_options:
            return super()._get_distance_rows(indices)
        return self._compute_distance_rows(indices)  # from cached coordinates, which is fast


class CcaComparator(_TemplateComparator):
    """Compares two modalities by the cosine in their canonical correlation space."""

    _is_linear = True

    def __init__(self, engine: DistanceEngine, method: Method, fold: Fold) -> None:
        super().__init__(engine, method, fold)
        self._paired_subjects = set.intersection(*map(get_subjects, self._training_shots.values()))
        if len(self._paired_subjects) < 2:
            raise UnsupportedExperimentError(
                f"CCA needs two training subjects with usable {' and '.join(self._specs)} faces, "
                f"and there are {len(self._paired_subjects)}."
            )
        # A custom matcher's feature vectors are crops, so CCA takes that matcher's templates.
        self._encoders = {
            modality: MatcherComparator(
                engine,
                replace(method, modality=modality, gallery_modality=modality, projection=None),
                fold,
            )
            for modality in self._specs
            if isinstance(self._matcher, CustomMatcher)
        }

    def compute_templates(self, spec: FeatureSpec, indices: Ints) -> Floats:
        key = self._method, self._training_key
        projections = self._engine.get_or_create_model(
            key, self._model_bytes, self._fit_projections
        )
        transform = projections[spec.modality].compute_templates
        if self._encoders:
            return transform(self._get_vectors(spec, indices))
        return self._engine.transform_features(spec, indices, transform)

    def _compare_templates(self, probes: Floats, gallery: Floats) -> Floats:
        return distances.compute_pairwise(probes, gallery, "mahcosine")

    def _get_vectors(self, spec: FeatureSpec, indices: Ints) -> Floats:
        if encoder := self._encoders.get(spec.modality):
            return _map_batches(partial(encoder.compute_templates, spec), indices, _BATCH_SIZE)
        return self._engine.get_features(spec, indices)

    def _fit_projections(self) -> dict[str, CanonicalProjection]:
        vectors, labels = [], []
        for modality, spec in self._specs.items():
            shots = select_subjects(self._training_shots[modality], self._paired_subjects)
            vectors.append(self._get_vectors(spec, self._engine.get_shot_indices(shots)))
            labels.append([shot.subject for shot in shots])
        return dict(zip(self._specs, fit_cca(vectors, labels), strict=True))


def _is_trainable(matcher: MatcherOptions | CustomMatcher, method: Method) -> bool:
    if isinstance(matcher, CustomMatcher):
        return matcher.is_trainable
    return matcher.matcher != "deep" or method.modality != "visible"


def _map_batches(function: Callable[[Ints], Floats], indices: Ints, batch_size: int) -> Floats:
    starts = range(0, len(indices), batch_size)
    batches = [function(indices[start : start + batch_size]) for start in starts]
    return batches[0] if len(batches) == 1 else np.concatenate(batches)
