"""Replaces names in free text with ids, and removes erased subjects from it."""

import re
from collections.abc import Callable, Iterable
from functools import cache, partial

from sessions.storage.catalogue import Db
from sessions.storage.identity import list_all_names
from sessions.text import strip_accents
from sessions.validation import validate_text

REDACTION_MARKER = "[erased]"

Redactor = Callable[[str], str]

# From the CJK blocks on, scripts put no space between words, and a name has few characters.
_FIRST_UNSPACED = "\u2e80"
_LETTER = f"[^\\W_{_FIRST_UNSPACED}-\U0010ffff]"


class GeneratedText(str):
    """Text that the program wrote. It contains no name, so `redact_names` skips it."""


def _compile_word_pattern(patterns: Iterable[str], flags: int = re.IGNORECASE) -> re.Pattern[str]:
    longest_first = sorted(set(patterns), key=lambda pattern: (-len(pattern), pattern))
    return re.compile(f"(?<!{_LETTER})(?:{'|'.join(longest_first) or '(?!)'})(?!{_LETTER})", flags)


def _create_redactor(patterns: Iterable[str]) -> Redactor:
    return cache(partial(_compile_word_pattern(patterns).sub, REDACTION_MARKER))


def redact_names(db: Db, text: str) -> str:
    """Return `text` in its stored form, with the id in place of each current or former name."""
    if isinstance(text, GeneratedText) or not (text := validate_text(text)):
        return str(text)
    folded = text.casefold()
    matches = [pair for pair in list_all_names(db) if pair[1].casefold() in folded]
    for subject, name in sorted(matches, key=lambda pair: -len(pair[1])):
        if len(name) > 2:
            # A one-word name is case-sensitive, since it may be a common word too, as Will is.
            pattern = _compile_word_pattern([re.escape(name)], re.IGNORECASE if " " in name else 0)
            text = pattern.sub(subject.replace("\\", r"\\"), text)
    return text


def _list_spellings(names: Iterable[str]) -> set[str]:
    return {spelling for name in names for spelling in (name, strip_accents(name))}


def create_full_name_redactor(names: Iterable[str]) -> Redactor:
    """Return a redactor for data values, which matches only `names` of several words, in full.

    One word of a name, such as White, is more likely to be a value in its own right.
    """
    return _create_redactor(re.escape(name) for name in _list_spellings(names) if " " in name)


def create_redactors(
    ids: Iterable[str], names: Iterable[str], contacts: Iterable[str] = ()
) -> tuple[Redactor, Redactor]:
    """Return one redactor for free text, and one for fields that name a person, as `operator` does.

    Both match whole names, ids that are not numbers, and `contacts` (email addresses and phone
    numbers). The first also matches each word of a name, and numeric ids.
    """
    certain, likely = [], []
    for name in _list_spellings(names):
        words = re.findall(r"\w+", name)
        if words and (len(name) > 2 or name >= _FIRST_UNSPACED):
            orders = (words, words[-1:] + words[:-1], words[1:] + words[:1])
            certain += [re.escape(name), *(r"[\W_]+".join(order) for order in orders)]
        likely += [word for word in words if len(word) > 2 or word >= _FIRST_UNSPACED]
    for contact in contacts:
        if "@" in contact:
            certain.append(re.escape(contact))
        elif len(digits := re.findall(r"\d", contact)) >= 6:
            certain.append(r"[ ()./-]*".join(digits))
    for subject in ids:
        if len(subject) < 3:
            likely.append(f"(?:subject|id|#) ?{re.escape(subject)}")
        else:
            (likely if subject.isdigit() else certain).append(re.escape(subject))
    return _create_redactor(certain + likely), _create_redactor(certain)
