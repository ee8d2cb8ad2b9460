"""Reading an image set that is described in CSU's format: an eye file, and lists of image names."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

from sessions import validation
from sessions.formats.cells import parse_numbers
from sessions.formats.signatures import PICTURE_SUFFIXES
from sessions.formats.tables import RowErrorCollector, read_text
from station.exchange.manifest import DEFAULT_CONDITION, Manifest, ManifestImage, ManifestRow

_MAX_BYTES = 50_000_000
_SUBJECT_ID_LENGTH = 5  # CSU's tools take the id from the start of an image name
_EYE_LINE = re.compile(rb"\s*[^\s,;]+(?:[ \t]+[\d.-]+){4}[ \t]*(?:[\r\n]|$)")


def is_eye_file(path: Path) -> bool:
    """Return whether `path` starts with a line of the form `name x1 y1 x2 y2`."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _EYE_LINE.match(file.read(1000)) is not None


def read_eye_file(
    path: Path, image_directory: Path | None, lists: Mapping[str, Path], modality: str
) -> Manifest:
    """Return a row for each line of the eye file, tagged with the `lists` that name it.

    Images are searched by name under `image_directory`, or else beside the eye file. The format
    has no weeks or conditions, so every shot has the defaults.
    """
    directory = image_directory or path.parent
    files = defaultdict(list)
    for file in sorted(directory.rglob("*")):
        if file.suffix.lower() in PICTURE_SUFFIXES:
            files[file.stem].append(file)
    lines = list(_iter_lines(path))
    tags = _read_tags(lists, {words[0] for _, words in lines}, path)

    errors = RowErrorCollector(path)
    rows: dict[str, ManifestRow] = {}
    for number, (name, *words) in lines:
        with errors.catch_row_errors(number):
            eyes = parse_numbers(" ".join(words), "the rest of the line")
            if len(eyes) != 4:
                raise ValueError("write a name and four numbers: name x1 y1 x2 y2")
            if name in rows:
                raise ValueError(f"{name} is also in row {rows[name].number}. Keep one")
            if len(files[name]) != 1:
                raise ValueError(
                    f"{len(files[name])} images under {directory} are called {name}. "
                    "Name the right directory with --images"
                )
            image = ManifestImage(files[name][0], (eyes[0], eyes[1], eyes[2], eyes[3]))
            subject = validation.validate_subject_id(name[:_SUBJECT_ID_LENGTH])
            rows[name] = ManifestRow(
                number,
                subject,
                1,
                DEFAULT_CONDITION,
                {modality: image},
                tuple(tags[name]),
                bool(lists),
            )
    errors.raise_if_any()
    return Manifest(path, tuple(rows.values()))


def _iter_lines(path: Path) -> Iterator[tuple[int, list[str]]]:
    text, _ = read_text(path, _MAX_BYTES)
    for number, line in enumerate(text.splitlines(), 1):
        if words := line.split():
            yield number, words


def _read_tags(
    lists: Mapping[str, Path], image_names: set[str], eye_file: Path
) -> dict[str, list[str]]:
    tags: dict[str, list[str]] = defaultdict(list)
    for tag, path in lists.items():
        errors = RowErrorCollector(path)
        for number, words in _iter_lines(path):
            for word in words:
                name = word if word in image_names else Path(word).stem
                if name not in image_names:
                    errors.add_error(
                        number, f"{name} is not in {eye_file.name}. Add its eyes there"
                    )
                elif tag not in tags[name]:
                    tags[name].append(tag)
        errors.raise_if_any()
    return tags
