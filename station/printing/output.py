"""Writes a document atomically, and logs it for recall if it has subjects' names."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from sessions.filesystem import (
    open_private_file,
    replace_atomically,
    resolve_path,
    translate_os_errors,
)
from sessions.model import Subject
from sessions.record import Record
from station.errors import StationError


def get_printable_name(subject: Subject) -> str:
    """Return the name, or nothing for a subject who is quarantined or past the retention date."""
    return "" if subject.quarantined or subject.consent.expired else subject.name


def validate_output_path(record: Record, path: Path | str, suffixes: Collection[str]) -> Path:
    """Return the absolute `path`, which must be outside the study and end in one of `suffixes`."""
    resolved = resolve_path(path)
    if resolved.suffix.lower() not in suffixes:
        raise StationError(
            f"{path} has the wrong suffix. End its name with {' or '.join(suffixes)}."
        )
    if resolved.is_relative_to(resolve_path(record.path)):
        raise StationError(f"{path} is inside the study. Choose a path outside it.")
    if not resolved.parent.is_dir():
        raise StationError(
            f"There is no directory {resolved.parent}. Create it, or choose another."
        )
    return resolved


@contextmanager
def write_document(
    record: Record, path: Path, format: str, named_ids: Collection[str], operator: str
) -> Iterator[Path]:
    """Yield an empty owner-only file that replaces `path` on success.

    If `named_ids` is not empty, the document enters the export log before it becomes visible.
    """
    entry = None
    try:
        with translate_os_errors(path), replace_atomically(path) as partial_path:
            open_private_file(partial_path).close()
            yield partial_path
            if named_ids:
                entry = record.exports.log_export(
                    path, format, shots=(), subjects=named_ids, operator=operator, internal=True
                )
    except BaseException:
        if entry:
            record.exports.delete_export(entry)
        raise
