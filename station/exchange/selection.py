"""Filters on shots, visits and subjects, and the one parser of their values."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import StrEnum
from itertools import product
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, cast

from sessions.model import Event, Scope, Shot, Status, Subject, Visit
from sessions.validation import parse_condition, validate_subject_id, validate_week
from station.errors import StationError

if TYPE_CHECKING:  # the CLI imports this module at start-up, before any study is opened
    from sessions.record import Record

Filter: TypeAlias = str | int | float | Iterable[Any] | None
"""A value or an iterable of values, NumPy's included. None is no filter; empty matches nothing."""

Value = TypeVar("Value")
Member = TypeVar("Member", bound=StrEnum)

_WEEK_RANGE = re.compile(r"\s*(\d{1,4})\s*(?:-\s*(\d{1,4})\s*)?")


class ExportFormat(StrEnum):
    """The layouts that an export can have."""

    FOLDER = "folder"
    CSU = "csu"
    BOB = "bob"
    NPZ = "npz"
    IMAGEFOLDER = "imagefolder"


class QualityFilter(StrEnum):
    """A filter on the quality verdict, regardless of the operator's decision."""

    ANY = "any"
    GOOD = "good"
    """Analysed, with no fault that refuses a shot."""
    FAULTY = "faulty"

    def matches_shot(self, shot: Shot) -> bool:
        """Return whether `shot` passes this filter."""
        if self is QualityFilter.ANY:
            return True
        is_good = shot.analysis is not None and not any(f.refuses for f in shot.analysis.faults)
        return is_good == (self is QualityFilter.GOOD)


@dataclass(frozen=True, init=False)
class Selection:
    """The shots that match every filter. Within one filter, any value matches.

    Each filter takes a string, a number, a NumPy value or an iterable of those. None applies no
    filter, and an empty iterable matches nothing.

    Args:
        subjects: Subject IDs. A number stands for its decimal text, so 7 is "7" and not "007".
        weeks: Week numbers, or text such as "1-4" or "1,5".
        conditions: Conditions in any accepted spelling, such as "FA-LM" or "fa_lm".
        tags: Tags, of which a shot needs at least one.
        quality: "any", "good" or "faulty".
        statuses: Shot statuses.

    Raises:
        StationError: A value has the wrong type, or is not a known status or quality.
        StudyError: A subject ID, week or condition is malformed.
    """

    subjects: tuple[str, ...] | None
    weeks: tuple[int, ...] | None
    conditions: tuple[str, ...] | None
    tags: tuple[str, ...] | None
    quality: QualityFilter
    statuses: tuple[Status, ...] | None

    def __init__(
        self,
        subjects: Filter = None,
        weeks: Filter = None,
        conditions: Filter = None,
        tags: Filter = None,
        quality: str | None = QualityFilter.ANY,
        statuses: Filter = Status.ACCEPTED,
    ) -> None:
        vars(self).update(  # a frozen dataclass rejects assignment
            subjects=_parse_filter(subjects, parse_subject_id),
            weeks=_parse_filter(_expand_week_ranges(weeks), parse_week),
            conditions=_parse_filter(
                conditions, lambda v: parse_condition(_parse_text(v, "condition"))
            ),
            tags=_parse_filter(tags, lambda value: _parse_text(value, "tag")),
            quality=_parse_member(
                QualityFilter.ANY if quality is None else quality, QualityFilter, "quality"
            ),
            statuses=_parse_filter(statuses, lambda value: _parse_member(value, Status, "status")),
        )

    def resolve_subject_ids(self, record: "Record") -> list[str] | None:
        """Return the current ID of each selected subject, or None if there is no such filter.

        Raises:
            NotFoundError: The study has no subject with one of the IDs.
        """
        if self.subjects is None:
            return None
        return [record.subjects.get_subject(subject_id).id for subject_id in self.subjects]

    def list_shots(
        self, record: "Record", *, scope: str | None = None, outside: str | None = None
    ) -> list[Shot]:
        """Return the matching shots in order of subject, week and saving.

        Args:
            record: The study's record.
            scope: Keep only shots whose subject's consent covers this scope.
            outside: Keep only shots whose subject's consent does not cover this scope.
        """
        shots = record.shots.list_shots(
            subjects=self.resolve_subject_ids(record),
            weeks=self.weeks,
            conditions=self.conditions,
            status=self.statuses,
            scope=scope,
            outside=outside,
        )
        return [shot for shot in shots if self._matches_tags_and_quality(shot)]

    def list_visits(
        self, record: "Record", *, disputed: bool | None = None, flagged: bool | None = None
    ) -> list[Visit]:
        """Return the visits of the selected subjects and weeks, in order of subject and week."""
        visits = {
            (visit.subject, visit.week): visit
            for subject, week in self._list_subject_weeks()
            for visit in record.visits.list_visits(
                subject=subject, week=week, disputed=disputed, flagged=flagged
            )
        }
        return [visits[key] for key in sorted(visits)]

    def list_events(self, record: "Record", actions: Filter = None) -> list[Event]:
        """Return the audit events of the selected subjects, weeks and `actions`, oldest first."""
        names = _parse_filter(actions, lambda value: _parse_text(value, "action"))
        events = {
            event.uuid: event
            for subject, week in self._list_subject_weeks()
            for action in ([None] if names is None else names)
            for event in record.audit_log.list_events(subject=subject, week=week, action=action)
        }
        return sorted(events.values(), key=lambda event: (event.at, event.uuid))

    def _list_subject_weeks(self) -> list[tuple[str | None, int | None]]:
        """Return the arguments of the indexed queries that together cover the selection."""
        subjects = (None,) if self.subjects is None else self.subjects
        return list(product(subjects, (None,) if self.weeks is None else self.weeks))

    def _matches_tags_and_quality(self, shot: Shot) -> bool:
        if self.tags is not None and set(self.tags).isdisjoint(shot.tags):
            return False
        return self.quality.matches_shot(shot)


@dataclass(frozen=True)
class Exclusion:
    """The number of one subject's selected shots that were left out for one reason."""

    subject: str
    reason: str
    shots: int


def select_subjects(record: "Record", scopes: Filter = None) -> list[Subject]:
    """Return the subjects whose consent covers one of `scopes` today, in order of ID.

    Raises:
        StationError: A value is not a scope.
    """
    parsed = _parse_filter(scopes, lambda value: _parse_member(value, Scope, "scope"))
    if parsed is None:
        return record.subjects.list_subjects()
    subjects = {each.id: each for scope in parsed for each in record.subjects.list_subjects(scope)}
    return [subjects[subject_id] for subject_id in sorted(subjects)]


def count_exclusions(omitted: Iterable[tuple[Shot, str]]) -> tuple[Exclusion, ...]:
    """Group (shot, reason) pairs by subject and reason, in sorted order."""
    counts = Counter((shot.subject, reason) for shot, reason in omitted)
    return tuple(Exclusion(*key, count) for key, count in sorted(counts.items()))


def partition_by_consent(
    record: "Record", selection: Selection, scope: str
) -> tuple[list[Shot], list[tuple[Shot, str]]]:
    """Return the selected shots that `scope` covers, and the others with the reason for each."""
    with record.catalogue.read():
        allowed = selection.list_shots(record, scope=scope)
        denied = selection.list_shots(record, outside=scope)
        reasons = {
            subject_id: record.subjects.get_subject(subject_id).get_denial_reason(scope)
            for subject_id in {shot.subject for shot in denied}
        }
    return allowed, [(shot, reasons[shot.subject] or "the visit is disputed") for shot in denied]


def check_filter_values(record: "Record", selection: Selection) -> None:
    """Raise `StationError` if no shot has one of the selected conditions or tags.

    Beside values that match, a mistyped one would otherwise omit its shots unnoticed.
    """
    shots = record.shots.list_shots(status=None) if selection.conditions or selection.tags else []
    for name, requested, known in (
        ("condition", selection.conditions, {shot.condition for shot in shots}),
        ("tag", selection.tags, {tag for shot in shots for tag in shot.tags}),
    ):
        if unknown := set(requested or ()) - known:
            raise StationError(
                f"No shot has the {name} {min(unknown)!r}. "
                f"The study has: {', '.join(sorted(known)) or 'none'}."
            )


def parse_subject_id(value: object) -> str:
    """Return the subject ID that a string, an integer or a NumPy scalar stands for."""
    return validate_subject_id(_parse_text(value, "subject"))


def parse_week(value: object) -> int:
    """Return the week number that a whole number, its text or a NumPy scalar stands for."""
    value = _unwrap_numpy(value)
    if isinstance(value, str) and re.fullmatch(r"\s*\d{1,9}\s*", value):
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, Real):
        raise StationError(
            f"Invalid week {value!r}. Use a number such as 3, or a range such as 1-4."
        )
    return validate_week(cast(int, value))


def _parse_filter(values: Filter, parse: Callable[[object], Value]) -> tuple[Value, ...] | None:
    return None if values is None else tuple(dict.fromkeys(map(parse, _list_values(values))))


def _unwrap_numpy(value: Any) -> Any:
    """Convert a NumPy or pandas value to Python's types without importing either library."""
    return value.tolist() if hasattr(value, "tolist") else value


def _list_values(values: object) -> list[object]:
    values = _unwrap_numpy(values)
    if isinstance(values, Iterable) and not isinstance(values, str | bytes):
        return [_unwrap_numpy(value) for value in values]
    return [values]


def _expand_week_ranges(weeks: Filter) -> list[object] | None:
    if weeks is None:
        return None
    expanded: list[object] = []
    for value in _list_values(weeks):
        for part in value.split(",") if isinstance(value, str) else [value]:
            match = _WEEK_RANGE.fullmatch(part) if isinstance(part, str) else None
            # Anything that is not an ascending range is left for `parse_week` to check.
            expanded += (match and range(int(match[1]), int(match[2] or match[1]) + 1)) or [part]
    return expanded


def _parse_text(value: object, name: str) -> str:
    value = _unwrap_numpy(value)
    if isinstance(value, bool) or not isinstance(value, str | Integral):
        raise StationError(f"Invalid {name} {value!r}. Use a string or an integer.")
    return str(value)


def _parse_member(value: object, members: type[Member], name: str) -> Member:
    try:
        return members(_parse_text(value, name).strip().lower())
    except ValueError:
        raise StationError(f"Unknown {name} {value!r}. Use one of: {', '.join(members)}.") from None
