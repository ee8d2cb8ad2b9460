"""Building a manifest from the paths of the image files in a directory."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from sessions import validation
from sessions.formats.cells import DateParser, parse_integer
from sessions.formats.images import check_format_supported
from sessions.formats.signatures import PICTURE_SUFFIXES
from sessions.formats.tables import RowErrorCollector
from sessions.text import format_truncated_list
from station.errors import StationError
from station.exchange.manifest import DEFAULT_CONDITION, Manifest, ManifestImage, ManifestRow

DEFAULT_PATTERN = "{subject}/**/*"
_MAX_FILE_COUNT = 500_000
_MAX_WILDCARD_COUNT = 10
_SYSTEM_NAMES = {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin"}
_MODALITY_WORDS = {
    word: modality
    for modality, words in {
        "visible": "visible visual vis rgb color colour photo vl v",
        "thermal": "thermal therm infrared lwir flir ir th t",
        "range": "range depth 3d",
    }.items()
    for word in words.split()
}
_SUFFIXES = {
    "visible": PICTURE_SUFFIXES | {".npy"},
    "thermal": PICTURE_SUFFIXES | {".npy", ".csv", ".tsv", ".txt", ".asc"},
    "range": PICTURE_SUFFIXES | {".abs", ".gz"},
}
_FIELD_PATTERNS = {
    "subject": r"[^/]+?",
    "week": r"\d+",
    "date": r"\d{8}|\d{4}[-_.]\d\d?[-_.]\d\d?"
    r"|\d\d?[-_. ]?(?:[a-z]{3,9}|[-.]\d\d?[-.])[-_. ]?\d{2,4}",
    "condition": r"f[a-z][-_ ]l[a-z]|[^/]+?",
    "modality": "|".join(_MODALITY_WORDS),
}
_PATTERN_TOKEN = re.compile(r"\{([^{}]*)\}|\*\*/|\*+|.", re.DOTALL)


@dataclass(frozen=True)
class _MatchedFile:
    """A file that fits the pattern. `pair_key` is its path without the modality."""

    name: str
    fields: Mapping[str, str]
    modality: str
    pair_key: str


def find_manifest(directory: Path) -> Path | None:
    """Return the manifest in `directory`, or None if its subdirectories can be subjects.

    Raises:
        StationError: `directory` is a study, or an export that has no manifest.
    """
    paths = {path.name.casefold(): path for path in directory.glob("*")}
    for suffix in ("csv", "xlsx", "xls", "ods"):
        if path := paths.get(f"manifest.{suffix}"):
            return path
    if "catalogue.sqlite" in paths:
        raise StationError(f"{directory} is a study. Add its shots with `station merge`.")
    if {"datasheet.md", "sha256sums"} <= paths.keys():
        raise StationError(
            f"{directory} is an export with no manifest.csv. Export with --format folder, or "
            "give a --pattern."
        )
    return None


def read_directory(
    directory: Path, pattern: str | None, modality: str | None, day_first: bool | None
) -> Manifest:
    """Return a row for each image, or pair of images, under `directory` that fits `pattern`.

    Args:
        directory: The root of the files.
        pattern: A relative path with fields and wildcards. By default, each subdirectory is a
            subject.
        modality: Modality of the files if `pattern` has no such field; by default visible.
        day_first: Whether 03-04-2026 is 3 April; by default the other dates decide.

    Raises:
        StationError: `pattern` is invalid, or no file fits it.
        StudyError: A path holds an invalid label.
    """
    regex = _compile_pattern(pattern or DEFAULT_PATTERN)
    if modality and "modality" in regex.groupindex:
        raise StationError("Give either --modality or {modality} in the pattern, not both.")
    names = sorted(_iter_file_names(directory), key=_get_natural_sort_key)
    suffix = PurePosixPath(pattern or "").suffix.casefold()
    matches = {name: _match_file(regex, name, modality or "visible", suffix) for name in names}
    files = [file for file in matches.values() if file]
    unmatched = tuple(name for name, file in matches.items() if not file)
    if not files:
        for name in unmatched:
            check_format_supported(b"", str(directory / name))
        expected = f"fits {pattern}" if pattern else "is in a subdirectory named for a subject"
        raise StationError(
            f"No image under {directory} {expected}. It holds: "
            f"{format_truncated_list(unmatched, 5) or 'no files'}. Add a manifest.csv, or give a "
            '--pattern such as "{subject}_*.png".'
        )
    if modality is None and "modality" not in regex.groupindex:
        _check_no_thermal_directory(files)

    groups = _pair_files(files)
    labels = {number: group[0].name for number, group in enumerate(groups, 1)}
    dates = DateParser((file.fields.get("date", "") for file in files), day_first)
    errors = RowErrorCollector(directory, labels)
    rows = []
    for number, group in enumerate(groups, 1):
        with errors.catch_row_errors(number):
            rows.append(_build_row(number, group, directory, dates))
    errors.raise_if_any()
    return Manifest(directory, tuple(rows), unmatched_files=unmatched, row_labels=labels)


def _compile_pattern(pattern: str) -> re.Pattern[str]:
    text = unicodedata.normalize("NFC", pattern).replace("\\", "/").removeprefix("./")
    parts: list[str] = []
    fields: list[str] = []
    for token in _PATTERN_TOKEN.finditer(text):
        field = token[1]
        if token[0] in ("{", "}") or (field is not None and field not in (*_FIELD_PATTERNS, "*")):
            raise StationError(
                f"The pattern {pattern!r} has {token[0]}, which is not a field. "
                f"The fields are {', '.join(f'{{{name}}}' for name in _FIELD_PATTERNS)} and *."
            )
        if field is None or field == "*":
            wildcard = "(?:[^/]+/)*" if token[0] == "**/" else "[^/]*"
            parts.append(wildcard if "*" in token[0] else re.escape(token[0]))
        elif field not in fields:
            parts.append(f"(?P<{field}>{_FIELD_PATTERNS[field]})")
        elif field == "modality":  # as in thermal/001_ir.png
            parts.append(f"(?P<modality_{len(fields)}>{_FIELD_PATTERNS[field]})")
        else:
            parts.append(f"(?P={field})")
        fields += [field] if field else []
    if "subject" not in fields:
        raise StationError(f"The pattern {pattern!r} has no {{subject}}. Add that field.")
    if len(fields) + len(re.findall(r"\*+", text)) > _MAX_WILDCARD_COUNT:
        raise StationError(f"A pattern takes at most {_MAX_WILDCARD_COUNT} fields and wildcards.")
    return re.compile("".join(parts), re.IGNORECASE)


def _iter_file_names(directory: Path) -> Iterator[str]:
    """Yield the relative path of each file that is not hidden, following each link once."""

    def raise_error(error: OSError) -> None:
        raise StationError(f"{error.filename} cannot be listed: {error.strerror}.") from error

    visited, file_count = set(), 0
    for parent, directories, files in os.walk(directory, onerror=raise_error, followlinks=True):
        path = Path(parent)
        if (resolved := path.resolve()) in visited:
            directories.clear()
            continue
        visited.add(resolved)
        directories[:] = sorted(filter(_is_listed, directories))
        if (file_count := file_count + len(files)) > _MAX_FILE_COUNT:
            raise StationError(
                f"{directory} has over {_MAX_FILE_COUNT:,} files. Import it in parts."
            )
        prefix = path.relative_to(directory)
        yield from ((prefix / name).as_posix() for name in files if _is_listed(name))


def _is_listed(name: str) -> bool:
    return not name.startswith(".") and name.casefold() not in _SYSTEM_NAMES


def _get_natural_sort_key(name: str) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def _match_file(
    regex: re.Pattern[str], name: str, default_modality: str, pattern_suffix: str
) -> _MatchedFile | None:
    text = unicodedata.normalize("NFC", name)
    if (match := regex.fullmatch(text)) is None:
        return None
    groups = [group for group in regex.groupindex if group.startswith("modality")]
    modalities = {_MODALITY_WORDS.get(match[group].casefold(), "") for group in groups}
    modality = min(modalities, default=default_modality)
    suffix = PurePosixPath(text).suffix.casefold()
    is_image = suffix in _SUFFIXES.get(modality, ()) or (suffix and suffix == pattern_suffix)
    if len(modalities) > 1 or not modality or not is_image:
        return None
    for start, stop in sorted((match.span(group) for group in groups), reverse=True):
        text = text[:start] + "\0" + text[stop:]
    return _MatchedFile(name, match.groupdict(), modality, text)


def _check_no_thermal_directory(files: list[_MatchedFile]) -> None:
    """Reject files that would default to visible although their path says thermal."""
    for file in files:
        if re.search(r"(?:^|[\W_])(?:thermal|lwir|ir)(?:[\W_]|$)", file.name, re.IGNORECASE):
            raise StationError(
                f"{file.name} seems to be a thermal image. Give --modality, or a --pattern such as "
                '"{subject}/{modality}/*".'
            )


def _pair_files(files: list[_MatchedFile]) -> list[list[_MatchedFile]]:
    """Group files that differ only in modality, and in their ending if that is unambiguous."""
    by_stem: dict[str, list[_MatchedFile]] = defaultdict(list)
    for file in files:
        by_stem[file.pair_key.rpartition(".")[0]].append(file)
    groups = []
    for candidates in by_stem.values():
        by_name: dict[str, list[_MatchedFile]] = defaultdict(list)
        for file in candidates:
            by_name["" if _has_distinct_modalities(candidates) else file.pair_key].append(file)
        for group in by_name.values():
            groups += [group] if _has_distinct_modalities(group) else [[file] for file in group]
    return groups


def _has_distinct_modalities(files: list[_MatchedFile]) -> bool:
    return len({file.modality for file in files}) == len(files)


def _build_row(
    number: int, files: list[_MatchedFile], directory: Path, dates: DateParser
) -> ManifestRow:
    fields = files[0].fields
    day = fields.get("date")
    return ManifestRow(
        number,
        validation.validate_subject_id(fields["subject"]),
        validation.validate_week(parse_integer(fields.get("week", "1"), "week")),
        validation.parse_condition(fields.get("condition", DEFAULT_CONDITION)),
        {file.modality: ManifestImage(directory / file.name) for file in files},
        has_week="week" in fields,
        day=dates.parse_date(day, "date", is_deadline=False) if day else None,
    )
