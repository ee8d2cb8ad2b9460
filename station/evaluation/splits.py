"""Training, gallery and probe sets, and their division into folds of subjects."""

from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass, replace
from functools import cached_property

from station.evaluation.experiment import Experiment, TrainingSource, UnsupportedExperimentError
from station.evaluation.selection import (
    ShotDataset,
    Shots,
    exclude_shots,
    get_subjects,
    hash_shots,
    interleave_subjects,
    select_earliest,
    select_subjects,
    select_undisputed,
    shuffle_subjects,
)
from station.evaluation.selector import Selector

MAX_TRAINING_COUNT = 1000
"""For a training set that no selector gives. The cost of each projection is proportional to it."""
_MIN_TRAINING_COUNT = 20
_MIN_FOLD_SUBJECTS = 2


@dataclass(frozen=True, eq=False)
class Fold:
    """Probes that are ranked against one gallery, by a model from one training set."""

    train: Shots
    gallery: Shots
    probes: Shots

    @cached_property
    def key(self) -> tuple[str, str, str]:
        return hash_shots(self.train), hash_shots(self.gallery), hash_shots(self.probes)


@dataclass(frozen=True, eq=False)
class DatasetSplit:
    """The shots of one trial. The results of its folds are pooled."""

    folds: tuple[Fold, ...]
    training: str
    """Describes the training set."""
    joined: bool = False
    """Whether the probes of a visit are scored together, as one."""

    @property
    def key(self) -> Hashable:
        return tuple(fold.key for fold in self.folds), self.joined

    @cached_property
    def overlap(self) -> str:
        """What a training set shares with its gallery: "images", "subjects" or "none"."""
        if any(exclude_shots(fold.gallery, fold.train) != fold.gallery for fold in self.folds):
            return "images"
        shared = (get_subjects(fold.train) & get_subjects(fold.gallery) for fold in self.folds)
        return "subjects" if any(shared) else "none"

    @cached_property
    def seen_probes(self) -> Shots:
        """Probes that are also training or gallery images of their fold, and so score too well."""
        return tuple(
            shot
            for fold in self.folds
            for shot in exclude_shots(
                fold.probes, exclude_shots(fold.probes, fold.train + fold.gallery)
            )
        )

    def restrict_probes(self, visits: Collection[str]) -> "DatasetSplit":
        folds = (
            replace(fold, probes=tuple(shot for shot in fold.probes if shot.visit in visits))
            for fold in self.folds
        )
        return replace(self, folds=tuple(folds))


@dataclass(frozen=True)
class TrainingRule:
    description: str
    select_shots: Callable[[Shots, int], Shots]
    """Returns the training set, given a fold's gallery and the fold's index."""


class SplitFactory:
    """Assigns subjects to folds once, and builds the splits of one experiment.

    Attributes:
        study_dataset: The dataset that was given.
        dataset: The shots that may be gallery images or probes.
        fixed_train: The shots of the `train` selector or of the subjects tagged `train`.
        fold_subjects: The subjects of each fold. Without folds, one set of all subjects.
        is_fallback: Whether too few subjects turned disjoint training into gallery training.
    """

    def __init__(
        self, experiment: Experiment, dataset: ShotDataset, default_source: TrainingSource
    ) -> None:
        self._experiment, self.study_dataset = experiment, dataset
        if experiment.train:
            self.fixed_train = dataset.require_shots("train", experiment.train)
            self.dataset = dataset
        else:
            self.fixed_train = dataset.tagged_training_shots
            self.dataset = dataset.exclude_training_subjects()
        if experiment.folds or experiment.is_cross_spectral:
            default_source = "disjoint"
        is_disjoint = not self.fixed_train and (experiment.training or default_source) == "disjoint"

        # Ignoring the conditions gives the experiments of a study the same folds and face spaces.
        selector = experiment.gallery.replace_keys(conditions=None, per_subject=None)
        enrolled = get_subjects(select_undisputed(self.dataset.select_shots(selector)))
        fold_count = experiment.folds or (2 if is_disjoint else 1)
        self.is_fallback = fold_count > 1 and len(enrolled) < _MIN_FOLD_SUBJECTS * fold_count
        if self.is_fallback:
            if experiment.folds or experiment.is_cross_spectral:
                raise UnsupportedExperimentError(
                    f"{fold_count} folds need {_MIN_FOLD_SUBJECTS * fold_count} gallery subjects, "
                    f"and there are {len(enrolled)}. Add subjects, or use fewer folds."
                )
            is_disjoint, fold_count = False, 1
        order = shuffle_subjects(enrolled, experiment.seed)
        order += shuffle_subjects(get_subjects(self.dataset.shots) - enrolled, experiment.seed)
        self.fold_subjects = [set(order[index::fold_count]) for index in range(fold_count)]
        self._is_disjoint = is_disjoint

    @property
    def trains_on_gallery(self) -> bool:
        return not self.fixed_train and not self._is_disjoint

    def create_split(
        self,
        gallery: Shots,
        probes: Shots,
        *,
        rule: TrainingRule | None = None,
        joined: bool = False,
    ) -> DatasetSplit:
        """Divide `gallery` and `probes` by fold, and train as `rule` or the experiment says.

        Raises:
            UnsupportedExperimentError: A probe is a training or gallery image of its fold, and
                the experiment does not allow overlap.
        """
        rule = rule or self.get_default_rule(gallery)
        folds = []
        for index, subjects in enumerate(self.fold_subjects):
            fold_gallery = select_subjects(gallery, subjects)
            train = rule.select_shots(fold_gallery, index)
            folds.append(Fold(train, fold_gallery, select_subjects(probes, subjects)))
        split = DatasetSplit(tuple(folds), rule.description, joined)
        if (seen := split.seen_probes) and not self._experiment.allow_overlap:
            role = "training" if exclude_shots(seen[:1], gallery) else "gallery"
            subject = self.dataset.disclosure.format_subject(seen[0].subject)
            raise UnsupportedExperimentError(
                f"{len(seen)} probe(s) are also training or gallery images, which would inflate "
                f"the result: {subject}, week {seen[0].week}, {seen[0].condition} is a {role} "
                "image. Choose selectors that do not overlap, or set 'allow_overlap: true'."
            )
        return split

    def get_default_rule(self, gallery: Shots, matcher: object = None) -> TrainingRule:
        """Return the experiment's training rule for `matcher`, or else for its own matcher."""
        if self.fixed_train:
            selector = self._experiment.train
            source = f"the selector {selector}" if selector else "the subjects tagged train"
            return TrainingRule(source, lambda *_: self.fixed_train)
        if self._is_disjoint:
            is_eigenface = (matcher or self._experiment.matcher) == "csu"
            is_paper_a = is_eigenface and not self._experiment.is_cross_spectral
            sets = self._eigenface_training_sets if is_paper_a else self._disjoint_training_sets
            return TrainingRule(
                f"other subjects, cross-fitted in {len(self.fold_subjects)} folds",
                lambda _, index: sets[index],
            )
        is_large = len(gallery) > MAX_TRAINING_COUNT * len(self.fold_subjects)
        return TrainingRule(
            "part of the gallery" if is_large else "the gallery",
            lambda shots, _: self.limit_training_set(shots),
        )

    def limit_training_set(self, shots: Shots) -> Shots:
        if len(shots) <= MAX_TRAINING_COUNT:
            return shots
        return interleave_subjects(shots, self._experiment.seed)[:MAX_TRAINING_COUNT]

    def select_other_subjects(self, fold_index: int) -> Shots:
        """Return the undisputed shots of all subjects outside a fold."""
        subjects = self.fold_subjects[fold_index]
        return select_undisputed(
            shot for shot in self.dataset.shots if shot.subject not in subjects
        )

    @cached_property
    def _disjoint_training_sets(self) -> list[Shots]:
        """By fold: all shots of the other subjects, which show within-subject variation."""
        indices = range(len(self.fold_subjects))
        return [self.limit_training_set(self.select_other_subjects(index)) for index in indices]

    @cached_property
    def _eigenface_training_sets(self) -> list[Shots]:
        """By fold: one first-visit image of each other subject, as in paper A.

        Near-duplicates add eigenvectors of noise, which whitening amplifies. So a set that is too
        small is filled from other visits before it takes a second shot of one visit.
        """
        seed, training_sets = self._experiment.seed, []
        first_visits = self.dataset.select_shots(Selector(visit="first"))
        for index in range(len(self.fold_subjects)):
            others = self.select_other_subjects(index)
            later = exclude_shots(others, first_visits)
            first = interleave_subjects(exclude_shots(others, later), seed)
            train = select_earliest(first, 1)[:MAX_TRAINING_COUNT]
            if len(train) < _MIN_TRAINING_COUNT:
                one_per_visit = tuple({shot.visit: shot for shot in later}.values())
                for spare in (interleave_subjects(one_per_visit, seed), first, later):
                    train += exclude_shots(spare, train)
                train = train[:_MIN_TRAINING_COUNT]
            training_sets.append(train)
        return training_sets
