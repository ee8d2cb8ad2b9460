"""The fields of a roster, and the headings under which people keep them."""

import re
from collections.abc import Sequence
from datetime import date

from sessions.errors import StudyError
from sessions.formats.consent_columns import (
    BOOLEAN_FIELDS,
    CONSENT_ALIASES,
    CONSENT_FIELDS,
    classify_consent_column,
)
from sessions.formats.headers import COVARIATE, IGNORE, TableSchema
from sessions.model import WEEKDAY_NAMES, Slot
from sessions.validation import parse_slot

CONTACT_FIELDS = ("email", "phone")
NAME_FIELDS = ("first_name", "middle_name", "name", "last_name")
"""In the order in which they are joined into a name."""
_OPTIONAL_FIELDS = (
    "name",
    "first_name",
    "middle_name",
    "last_name",
    *CONSENT_FIELDS,
    *CONTACT_FIELDS,
    "slot",
)
ROSTER_FIELDS = ("id", *_OPTIONAL_FIELDS, COVARIATE, IGNORE)
"""Every meaning that a column of a roster can be given."""

_SUBJECT_WORDS = ("subject", "participant", "volunteer", "student", "person", "subj", "record")
ID_HEADINGS = (
    *("id", "subject", "subject_id", "participant_id", "participant"),
    *(
        f"{word}_{suffix}"
        for word in _SUBJECT_WORDS
        for suffix in ("id", "number", "no", "nr", "num", "code", "identifier", "id_number")
    ),
    *("id_number", "id_no", "identifier", "study_id", "study_number", "pid", "sid", "user_id"),
    *("pseudonym", "matrikelnummer", "code"),
)
"""Headings of a subject id column, in order of preference."""
_NAME_HEADINGS = {
    "name": ("full_name", *(f"{word}_name" for word in _SUBJECT_WORDS), "nom", "nombre", "naam"),
    "first_name": ("given_name", "given_names", "forename", "first", "vorname", "prénom", "prenom"),
    "middle_name": ("middle_names", "middle_initial"),
    "last_name": ("surname", "family_name", "last", "nachname", "apellido", "apellidos"),
}
_NAME_HEADING = re.compile(
    rf"(?:(?:{'|'.join(_SUBJECT_WORDS)}|your|legal|recipient)_?(?:s_)?)?"
    r"(?:(first|given|middle|last|family)|full)?_?name(?:_s|s|_last_first|_first_last)?"
)
_SLOT_HEADING = re.compile(
    r"(?:(?:weekly|session|visit|appointment)_)?(?:(?:time_?)?slot|(?:week_?)?day|time|day_time)"
    r"|(?:weekly_)?appointment"
)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\dT?")
_SECONDS = re.compile(r"(?<=\d:\d\d):\d\d")


def read_slot(texts: Sequence[str]) -> Slot | None:
    """Parse the slot columns of a row, such as a day and a time. A date gives its weekday."""
    text = " ".join(sorted(texts, key=lambda each: ":" in each or each[:1].isdigit()))
    text = _ISO_DATE.sub(
        lambda m: f"{WEEKDAY_NAMES[date.fromisoformat(m[0][:10]).weekday()]} ", text
    )
    return parse_slot(_SECONDS.sub("", text))


def _is_slot(text: str) -> bool:
    try:
        return not text.isdigit() and read_slot([text]) is not None
    except (ValueError, StudyError):
        return False


def _classify_column(name: str, field: str, values: Sequence[str]) -> str:
    if _SLOT_HEADING.fullmatch(name):  # "Day" and "Time" also head other values
        return "slot" if 2 * sum(map(_is_slot, values)) > len(values) else ""
    if not field and (match := _NAME_HEADING.fullmatch(name)):
        part = {"given": "first", "family": "last"}.get(match[1], match[1])
        return f"{part}_name" if part else "name"
    return classify_consent_column(name, field, values)


ROSTER_SCHEMA = TableSchema(
    kind="roster",
    required=("id",),
    aliases={
        **dict.fromkeys(ID_HEADINGS, "id"),
        **{heading: field for field, headings in _NAME_HEADINGS.items() for heading in headings},
        **CONSENT_ALIASES,
    },
    max_rows=100_000,
    max_bytes=20_000_000,
    optional=_OPTIONAL_FIELDS,
    repeatable=(*BOOLEAN_FIELDS, *CONTACT_FIELDS, "slot"),
    classify=_classify_column,
)
