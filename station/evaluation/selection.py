"""The shots that experiments may use, and the selection of subsets."""

import hashlib
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from itertools import groupby, starmap, zip_longest
from typing import Self

from sessions.formats.tables import normalise_heading
from sessions.model import MODALITIES, Scope, Shot
from sessions.record import Record
from station.evaluation.disclosure import Disclosure
from station.evaluation.experiment import UnsupportedExperimentError
from station.evaluation.selector import Bounds, Selector
from station.exchange.covariates import parse_number, read_covariates
from station.exchange.selection import QualityFilter

Shots = tuple[Shot, ...]


def shuffle_subjects(subjects: Iterable[str], seed: int) -> list[str]:
    """Return a seeded order that sorts by a hash of each id, so new subjects do not disturb it."""
    return sorted(set(subjects), key=lambda id_: hashlib.sha256(f"{seed} {id_}".encode()).digest())


def interleave_subjects(shots: Shots, seed: int) -> Shots:
    """Order shots round-robin by subject, so that any prefix has the most subjects.

    Each subject starts at a different offset, so that a prefix also mixes the conditions.
    """
    by_subject = {id_: list(group) for id_, group in groupby(shots, lambda shot: shot.subject)}
    queues = [by_subject[subject] for subject in shuffle_subjects(by_subject, seed)]
    rotated = [
        queue[index % len(queue) :] + queue[: index % len(queue)]
        for index, queue in enumerate(queues)
    ]
    return tuple(shot for round_ in zip_longest(*rotated) for shot in round_ if shot)


def get_subjects(shots: Iterable[Shot]) -> set[str]:
    return {shot.subject for shot in shots}


def select_subjects(shots: Iterable[Shot], subjects: Collection[str]) -> Shots:
    return tuple(shot for shot in shots if shot.subject in subjects)


def exclude_shots(shots: Iterable[Shot], excluded: Iterable[Shot]) -> Shots:
    uuids = {shot.uuid for shot in excluded}
    return tuple(shot for shot in shots if shot.uuid not in uuids)


def select_undisputed(shots: Iterable[Shot]) -> Shots:
    return tuple(shot for shot in shots if not shot.disputed)


def hash_shots(shots: Shots) -> str:
    return hashlib.sha256("".join([shot.uuid for shot in shots]).encode()).hexdigest()


@dataclass(frozen=True, eq=False)
class ShotDataset:
    """The accepted shots of subjects who consented to matching, by subject, week and time."""

    shots: Shots
    session_dates: Mapping[int, date]
    covariates: Mapping[str, Mapping[str, str]]
    """By normalised covariate name, then by visit UUID. Empty values are absent."""
    disclosure: Disclosure
    training_subject_count: int = 0
    """Subjects tagged `train` who were removed from this dataset."""

    @classmethod
    def from_record(cls, record: Record, disclosure: Disclosure | None = None) -> Self:
        sessions = record.visits.list_sessions()
        shots = tuple(record.shots.list_shots(scope=Scope.MATCHING))
        return cls(
            shots,
            {session.week: min(session.days) for session in sessions if session.days},
            read_covariates(record, shots),
            disclosure or Disclosure(),
        )

    @cached_property
    def modalities(self) -> tuple[str, ...]:
        return tuple(name for name in MODALITIES if any(name in shot.images for shot in self.shots))

    @cached_property
    def tagged_training_shots(self) -> Shots:
        """The shots of subjects whose shots are all tagged `train`, if two others remain."""
        tested = get_subjects(shot for shot in self.shots if "train" not in shot.tags)
        shots = tuple(shot for shot in self.shots if shot.subject not in tested)
        return shots if len(tested) > 1 and len(shots) > 1 else ()

    def exclude_training_subjects(self) -> "ShotDataset":
        if not (training := self.tagged_training_shots):
            return self
        shots = exclude_shots(self.shots, training)
        return replace(self, shots=shots, training_subject_count=len(get_subjects(training)))

    def get_covariate(self, name: str) -> Mapping[str, str]:
        """Return the values of one covariate by visit UUID."""
        if (values := self.covariates.get(normalise_heading(name))) is None:
            raise UnsupportedExperimentError(
                f"No subject has the covariate {name!r}. The study has: "
                f"{', '.join(sorted(self.covariates)) or 'none'}. Import covariates with a roster."
            )
        return values

    def select_shots(self, selector: Selector) -> Shots:
        key = selector.model_dump_json()
        if key not in self._selections:
            shots = self.shots
            for predicate in self._iter_predicates(selector):
                shots = tuple(filter(predicate, shots))
            limit = selector.per_subject
            self._selections[key] = select_earliest(shots, limit) if limit else shots
        return self._selections[key]

    def require_shots(self, role: str, selector: Selector) -> Shots:
        """Select shots for `role`, raising `UnsupportedExperimentError` if there are none."""
        suffix = ""
        if self.training_subject_count:
            suffix = (
                f" {self.training_subject_count} subjects tagged train are reserved for training, "
                "since the experiment has no 'train' selector."
            )
        if selector.subjects and (absent := set(selector.subjects) - get_subjects(self.shots)):
            names = ", ".join(self.disclosure.format_subjects(absent)[:10])
            raise UnsupportedExperimentError(
                f"The {role} selector names {names}, but no such subject has accepted shots and "
                f"consent to matching. Check the ids.{suffix}"
            )
        shots = self.select_shots(selector)
        min_count = self.disclosure.min_group_subjects
        if selector.covariates and min_count > 1 and len(get_subjects(shots)) < min_count:
            raise UnsupportedExperimentError(
                f"The {role} selector's covariates match fewer than {min_count} subjects, so the "
                "report suppresses the result. Use station evaluate to see it."
            )
        if not shots:
            raise UnsupportedExperimentError(
                f"The {role} selector {selector} matches no shot. The study has "
                f"{self._format_contents(selector)}.{suffix}"
            )
        return shots

    def get_delay_weeks(self, earlier: Shot, later: Shot) -> int:
        """Return the delay from dates if both are known, and otherwise from week numbers."""
        first, second = (
            shot.taken_at.date() if shot.taken_at else self.session_dates.get(shot.week)
            for shot in (earlier, later)
        )
        return round((second - first).days / 7) if first and second else later.week - earlier.week

    @property
    def has_later_visits(self) -> bool:
        return bool(self.select_shots(Selector(visit="later")))

    @cached_property
    def _selections(self) -> dict[str, Shots]:
        return {}

    @cached_property
    def _first_weeks(self) -> dict[str, int]:
        """By subject. A disputed visit may show someone else, so it is nobody's first."""
        return {shot.subject: shot.week for shot in reversed(select_undisputed(self.shots))}

    def _format_contents(self, selector: Selector) -> str:
        contents: dict[str, set[str] | set[int]] = {
            "tags": {tag for shot in self.shots for tag in shot.tags},
            "weeks": {shot.week for shot in self.shots},
            "conditions": {shot.condition for shot in self.shots},
        }
        if selector.measures:
            contents["measures"] = {name for shot in self.shots for name in _get_measures(shot)}
        parts = [
            f"{name} {', '.join(map(str, sorted(values)[:40]))}"
            for name, values in contents.items()
            if values
        ]
        if selector.visit == "later" and not self.has_later_visits:
            parts.append("no subject has come back for a second week")
        return "; ".join(parts)

    def _iter_predicates(self, selector: Selector) -> Iterable[Callable[[Shot], bool]]:
        first_weeks, weeks, conditions = self._first_weeks, selector.weeks, selector.conditions
        if conditions is not None:
            yield lambda shot: shot.condition in conditions
        if weeks is not None:
            yield lambda shot: shot.week in weeks
        if selector.tag is not None:
            yield lambda shot: selector.tag in shot.tags
        if selector.visit == "first":
            yield lambda shot: shot.week == first_weeks.get(shot.subject, shot.week)
        if selector.visit == "later":
            yield lambda shot: shot.week > first_weeks.get(shot.subject, shot.week)
        if selector.subjects is not None or selector.share:
            subjects = self._filter_subjects(selector)
            yield lambda shot: shot.subject in subjects
        if selector.covariates:
            visits = set.intersection(*starmap(self._filter_visits, selector.covariates.items()))
            yield lambda shot: shot.visit in visits
        if selector.modality is not None:
            yield lambda shot: selector.modality in shot.images
        if selector.quality != "any":
            yield QualityFilter(selector.quality).matches_shot
        if selector.measures:
            yield lambda shot: all(
                bounds.contains_value(_get_measures(shot).get(name))
                for name, bounds in selector.measures.items()
            )

    def _filter_visits(self, covariate: str, expected: Bounds | Sequence[str]) -> set[str]:
        values = self.get_covariate(covariate)
        return {visit for visit, value in values.items() if _matches_value(value, expected)}

    def _filter_subjects(self, selector: Selector) -> set[str]:
        subjects = get_subjects(self.shots)
        if selector.share is not None:
            order = shuffle_subjects(subjects, selector.seed)
            sample = set(order[: int(selector.share * len(order) + 0.5)])
            subjects = subjects - sample if selector.rest else sample
        if selector.subjects is not None:
            subjects &= set(selector.subjects)
        return subjects


def _get_measures(shot: Shot) -> Mapping[str, float]:
    return shot.analysis.quality if shot.analysis else {}


def _matches_value(value: str, expected: Bounds | Sequence[str]) -> bool:
    if isinstance(expected, Bounds):
        return expected.contains_value(parse_number(value))
    return value.casefold() in {text.strip().casefold() for text in expected}


def select_earliest(shots: Shots, limit: int) -> Shots:
    """Keep each subject's first `limit` images per modality: an import may store them apart."""
    counts: Counter[tuple[str, str]] = Counter()
    selected = []
    for shot in shots:
        keys = [(shot.subject, modality) for modality in shot.images]
        if any(counts[key] < limit for key in keys):
            selected.append(shot)
            counts.update(() if shot.disputed else keys)
    return tuple(selected)
