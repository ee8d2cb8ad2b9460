"""The covariates of subjects and of visits, as they apply to shots."""

import math
from collections.abc import Iterable

from sessions.formats.tables import normalise_heading
from sessions.model import Shot
from sessions.record import Record

_MISSING_VALUES = {"", "NA", "N/A", "n/a", "NaN", "nan"}
"""What R, pandas and spreadsheets write for no value."""


def read_covariates(record: Record, shots: Iterable[Shot]) -> dict[str, dict[str, str]]:
    """Return the stated values by normalised covariate name, and then by visit UUID.

    A visit's own answer takes precedence over its subject's covariate of the same name.
    """
    by_subject = {subject.id: subject.covariates for subject in record.subjects.list_subjects()}
    by_visit = record.visits.get_covariates()
    covariates: dict[str, dict[str, str]] = {}
    for visit, key in {shot.visit: (shot.subject, shot.week) for shot in shots}.items():
        for name, value in (*by_subject.get(key[0], {}).items(), *by_visit.get(key, {}).items()):
            if value.strip() not in _MISSING_VALUES:
                covariates.setdefault(normalise_heading(name), {})[visit] = value.strip()
    return covariates


def parse_number(text: str) -> float | None:
    """Return a covariate's numeric value, or None if it has none. A decimal comma is accepted."""
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        return None
    return number if math.isfinite(number) else None
