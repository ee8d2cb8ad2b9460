"""Validation and normalisation of ids, names, weeks, conditions and other user input."""

import hashlib
import math
import re
import unicodedata
import uuid
from collections.abc import Iterable, Sequence
from datetime import time

from sessions.errors import StudyError
from sessions.model import WEEKDAY_NAMES, Eyes, Scope, Slot

MAX_ID_LENGTH = 64
MAX_NAME_LENGTH = 200
MAX_TEXT_LENGTH = 10_000
MAX_WEEK = 9999

# Part of the stored format: all stations derive the same UUID from the same id and week.
_UUID_NAMESPACE = uuid.UUID("6c0f7a52-3f0e-4f6b-9d55-0b8f5d1c2e47")
# Control characters, lone surrogates, line separators and bidirectional overrides.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\u2028-\u202e\u2066-\u2069]")
_SLOT_TIME = r"(\d{1,2})(?:[:.h](\d\d)(?::00)?|(?= ?[ap]))(?: ?([ap])\.?m\b\.?)?"


def validate_subject_id(text: str) -> str:
    """Return the id in its stored form. Any printable text is valid: ids name no file."""
    if not isinstance(text, str):
        raise StudyError(f"A subject id must be text, so that 007 is not 7: quote {text!r}.")
    subject_id = unicodedata.normalize("NFC", text).strip()
    if not subject_id:
        raise StudyError("The subject id is empty. Give each subject an id.")
    if len(subject_id) > MAX_ID_LENGTH:
        raise StudyError(f"The id {subject_id[:20]!r}... is over {MAX_ID_LENGTH} characters long.")
    if not subject_id.isprintable():
        raise StudyError(f"The id {subject_id!r} contains an invisible character. Type it again.")
    return subject_id


def fold_subject_id(subject: str) -> str:
    """Return a key that is equal for ids that differ only by case."""
    return unicodedata.normalize("NFKC", subject).casefold()


def validate_name(text: str) -> str:
    """Return the name in its stored form: NFC, with single spaces."""
    name = " ".join(unicodedata.normalize("NFC", text).split())
    if len(name) > MAX_NAME_LENGTH or _UNPRINTABLE.search(name):
        raise StudyError(f"A name must have at most {MAX_NAME_LENGTH} printable characters.")
    return name


def validate_text(text: str) -> str:
    """Return a note, a reason or an operator name in its stored form: valid UTF-8, NFC."""
    if len(text) > MAX_TEXT_LENGTH:
        raise StudyError(f"A note or reason must have at most {MAX_TEXT_LENGTH:,} characters.")
    return unicodedata.normalize("NFC", text.encode(errors="replace").decode()).strip()


def validate_week(week: int) -> int:
    """Return `week` as an `int`. It must be integral and from 0 to `MAX_WEEK`."""
    try:
        if 0 <= week <= MAX_WEEK and week == int(week):
            return int(week)
    except TypeError:
        week = repr(week)  # type: ignore[assignment]
    raise StudyError(f"Week {week} is not a whole number from 0 to {MAX_WEEK}.")


def parse_condition(text: str) -> str:
    """Normalise a condition: `FA|LM`, `FALM` and `fa_lm` give `FA-LM`. Custom codes are valid."""
    parts = re.split(r"[\s|_/–—-]+", text.strip().upper())
    condition = re.sub(r"^(F[A-Z])(L[A-Z])$", r"\1-\2", "-".join(parts))
    if len(condition) > 32 or not re.fullmatch(r"[A-Z0-9]+(-[A-Z0-9]+)*", condition):
        raise StudyError(
            f"{text[:40]!r} is not a condition. Write one such as FA-LM, FB-LM, FA-LF or FB-LF."
        )
    return condition


def parse_scopes(scopes: str | Iterable[str]) -> frozenset[str]:
    """Parse a list of scopes, or text such as "capture, matching", "all" or "none"."""
    words = re.findall(r"[^\s,;|+/]+", scopes) if isinstance(scopes, str) else scopes
    requested = frozenset(str(word).lower() for word in words)
    known = frozenset(scope.value for scope in Scope)
    if requested in ({"all"}, {"none"}):
        return known if "all" in requested else frozenset()
    if unknown := requested - known:
        raise StudyError(
            f"{min(unknown)[:40]!r} is not a scope of consent. "
            "The scopes are capture, matching and sharing."
        )
    return requested


def parse_scope(scope: str) -> str:
    """Return the name of exactly one scope."""
    if len(scopes := parse_scopes([scope])) != 1:
        raise StudyError(f"{scope!r} is not one scope. Choose capture, matching or sharing.")
    return min(scopes)


def parse_weekday(text: str) -> int:
    """Return the index (0 is Monday) of an English weekday name or abbreviation."""
    word = text.strip(" .,").casefold()
    for index, name in enumerate(WEEKDAY_NAMES):
        if len(word) >= 2 and f"{name.casefold()}s".startswith(word):
            return index
    raise StudyError(f"{text[:40]!r} is not a weekday. Write one such as Tue or Tuesday.")


def parse_slot(text: str) -> Slot | None:
    """Parse a weekly appointment such as "Tue 14:30", "Tuesday 2:30 pm", "14:30" or "Tue".

    Returns:
        The slot, or None for empty `text`. A range such as "14:30-14:45" gives its start.
    """
    normalised = " ".join(text.casefold().split())
    if not normalised:
        return None
    pattern = rf"([a-z]+)?[., ]*(?:at |@ ?)?(?:{_SLOT_TIME}(?: ?(?:[-–]|to) ?{_SLOT_TIME})?)?"
    try:
        if not (match := re.fullmatch(pattern, normalised)) or not any(match.groups()):
            raise ValueError
        day, hour, minute, meridiem, end_hour, _, end_meridiem = match.groups()
        start = None
        if hour:
            hours = int(hour)
            if end_meridiem and not meridiem:  # "2:00-2:15 pm", but "11:45-12:00 pm"
                crosses_noon = hours % 12 > int(end_hour) % 12
                meridiem = "a" if crosses_noon else end_meridiem
            if meridiem and hours <= 12:
                hours = hours % 12 + 12 * (meridiem == "p")
            start = time(hours, int(minute or 0))
        return Slot(parse_weekday(day) if day else None, start)
    except (ValueError, StudyError):
        raise StudyError(
            f"{text[:40]!r} is not an appointment slot. Write one such as 'Tue 14:30' or '14:30'."
        ) from None


def validate_eyes(eyes: Sequence[float], size: tuple[int, int]) -> Eyes:
    """Return `eyes` as floats. They must lie inside `size` (width, height), image-left first."""
    if len(eyes) != 4 or not all(map(math.isfinite, eyes)):
        raise StudyError("Eyes are four numbers: x1 y1 x2 y2, the image-left eye first.")
    x1, y1, x2, y2 = map(float, eyes)
    width, height = size
    for x, y in ((x1, y1), (x2, y2)):
        if not (-0.5 <= x <= width - 0.5 and -0.5 <= y <= height - 0.5):
            raise StudyError(
                f"The eye at ({x:g}, {y:g}) is outside the {width}×{height} image. "
                "Give pixels of the upright image."
            )
    if x1 >= x2:
        raise StudyError(f"The first eye (x = {x1:g}) must be left of the second (x = {x2:g}).")
    return x1, y1, x2, y2


def validate_uuid(text: str) -> str:
    """Return the canonical form of a UUID, which is safe in a file name."""
    try:
        return str(uuid.UUID(text))
    except ValueError:
        raise StudyError(f"{text[:60]!r} is not a UUID.") from None


def compute_image_tombstone(sha256: str) -> str:
    """Return a 64-bit digest that recognises an erased image without revealing its hash."""
    return hashlib.sha256(f"erased:{sha256}".encode()).hexdigest()[:16]


def derive_subject_uuid(subject: str) -> str:
    """Return the UUID that every station derives from the id `subject`."""
    return str(uuid.uuid5(_UUID_NAMESPACE, f"subject:{subject}"))


def derive_visit_uuid(subject: str, week: int) -> str:
    """Return the UUID that every station derives from `subject` and `week`."""
    return str(uuid.uuid5(_UUID_NAMESPACE, f"visit:{week}:{subject}"))
