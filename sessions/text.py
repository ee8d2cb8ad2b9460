"""Text helpers for searching and for messages."""

import unicodedata
from collections.abc import Sequence

# Latin letters that Unicode does not decompose into a base letter and a combining mark.
_BASE_LETTERS = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ħ": "h", "ı": "i", "æ": "ae", "œ": "oe", "þ": "th"}
    | dict.fromkeys("'’ʼ", "")
)


def strip_accents(text: str) -> str:
    """Return `text` without combining marks."""
    decomposed = unicodedata.normalize("NFKD", text)
    return "".join(character for character in decomposed if not unicodedata.combining(character))


def fold_text(text: str) -> str:
    """Return a search key for `text` that ignores case, accents and apostrophes."""
    return (text if text.isascii() else strip_accents(text)).casefold().translate(_BASE_LETTERS)


def format_truncated_list(
    items: Sequence[object], max_count: int = 10, separator: str = ", "
) -> str:
    """Join the first `max_count` of `items` with `separator`, and append "and N more"."""
    text = separator.join(map(str, items[:max_count]))
    if len(items) <= max_count:
        return text
    gap = separator if "\n" in separator else " "
    return f"{text}{gap}and {len(items) - max_count:,} more"
