"""Tombstones: what was erased or revoked, in the form in which it reaches other copies.

A copy is kept in markers.json beside the catalogue, so that it survives the loss of the catalogue.
That file also identifies the study that a directory belongs to.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from sessions.filesystem import compute_sha256, iter_files, write_atomic
from sessions.storage.catalogue import Db, fetch_column, fetch_scalar, to_json
from sessions.storage.histories import (
    Histories,
    iter_history_entries,
    merge_histories,
    read_histories,
    validate_histories,
)
from sessions.storage.raw_files import get_shot_uuid
from sessions.validation import compute_image_tombstone, fold_subject_id

TOMBSTONES_FILENAME = "markers.json"

# A prefix, so that deleting a stray does not block a later import of the same image.
_STRAY_PREFIX = "stray:"


@dataclass(frozen=True)
class Tombstones:
    """The erasures and consent changes that a study or a backup knows of.

    Attributes:
        study: The study's UUID.
        backup: A backup's own UUID. Empty in a study.
        withdrawals: The earliest time at which each id was erased.
        erased: UUIDs of erased shots, and digests of erased images.
        evidence: By id and time of withdrawal, what identifies the person: enrolment UUIDs, shot
            UUIDs and image digests. Withdrawals from format 1 have none.
        histories: The facts that a stale copy needs in order to apply consent and withdrawals to
            the right subjects.
    """

    study: str = ""
    backup: str = ""
    withdrawals: dict[str, str] = field(default_factory=dict)
    erased: list[str] = field(default_factory=list)
    evidence: dict[str, dict[str, list[str]]] = field(default_factory=dict)
    histories: Histories = field(default_factory=dict)

    @classmethod
    def from_catalogue(cls, db: Db, *, backup: str = "") -> Self:
        """Read all tombstones of a catalogue. `backup` is the UUID of the backup they are for."""
        tombstones = cls(
            fetch_scalar(db, "SELECT study FROM state"),
            backup,
            dict(db.execute("SELECT id, at FROM withdrawals")),
            fetch_column(db, "SELECT mark FROM erased"),
            histories=read_histories(db),
        )
        for subject, at, mark in db.execute("SELECT subject, at, mark FROM withdrawal_evidence"):
            tombstones.evidence.setdefault(subject, {}).setdefault(at, []).append(mark)
        return tombstones

    @classmethod
    def read_file(cls, directory: Path) -> Self | None:
        """Return the tombstones of a study or a backup, or None if there is no valid file."""
        try:
            tombstones = cls(**json.loads((directory / TOMBSTONES_FILENAME).read_bytes()))
            validate_histories(tombstones.histories)
        except (OSError, ValueError, TypeError, AttributeError):
            return None
        return tombstones

    def write_file(self, directory: Path) -> None:
        """Replace the tombstones file in `directory` atomically."""
        write_atomic(directory / TOMBSTONES_FILENAME, to_json(self).encode())

    def includes(self, other: "Tombstones") -> bool:
        """Return whether these tombstones have every erasure and history entry of `other`."""
        return set(other._iter_entries()) <= set(self._iter_entries())

    def _iter_entries(self) -> Iterator[object]:
        yield from self.erased
        yield from (("withdrawal", subject) for subject in self.withdrawals)
        for subject, withdrawals in self.evidence.items():
            yield from (("evidence", subject, at) for at in withdrawals)
        yield from iter_history_entries(self.histories)

    def add_to_catalogue(self, db: Db) -> None:
        """Merge these tombstones into a catalogue. Call `apply_tombstones` afterwards."""
        db.executemany(
            "INSERT INTO withdrawals (id, folded, at) VALUES (?, ?, ?) "
            "ON CONFLICT DO UPDATE SET at = min(at, excluded.at)",
            [(subject, fold_subject_id(subject), at) for subject, at in self.withdrawals.items()],
        )
        db.executemany(
            "INSERT OR IGNORE INTO erased (mark) VALUES (?)", [(mark,) for mark in self.erased]
        )
        db.executemany(
            "INSERT OR IGNORE INTO withdrawal_evidence (subject, at, mark) VALUES (?, ?, ?)",
            [
                (subject, at, mark)
                for subject, withdrawals in self.evidence.items()
                for at, marks in withdrawals.items()
                for mark in marks
            ],
        )
        merge_histories(db, self.histories)


def _compute_file_tombstone(path: Path) -> str:
    return compute_image_tombstone(compute_sha256(path)) if path.is_file() else ""


def compute_stray_tombstone(path: Path) -> str:
    """Return the mark that makes `delete_erased_files` delete stray copies of the file `path`."""
    return _STRAY_PREFIX + _compute_file_tombstone(path)


def exclude_catalogued_files(db: Db, paths: list[str]) -> list[str]:
    """Return those of `paths` that are not named after a shot in the catalogue."""
    catalogued = set(fetch_column(db, "SELECT uuid FROM shots"))
    return [path for path in paths if get_shot_uuid(path) not in catalogued]


def is_of_erased_shot(db: Db, path: str) -> bool:
    """Return whether `path` is named after an erased shot."""
    query = (
        "SELECT 1 FROM erased WHERE mark = ?1 "
        "UNION ALL SELECT 1 FROM facts WHERE kind = 'shot' AND key = ?1"
    )
    return bool(fetch_scalar(db, query, get_shot_uuid(path).encode(errors="replace").decode()))


def delete_erased_files(db: Db, directory: Path) -> list[str]:
    """Delete the files that `db` has tombstones for from a study or a backup.

    Returns:
        The strays that remain, relative to `directory`.

    Raises:
        OSError: A file could not be deleted, as on Windows while it is open. All others are.
    """
    paths = list(iter_files(directory, "raw"))
    marks = set(fetch_column(db, "SELECT mark FROM erased"))
    strays, errors = [], []
    for path in exclude_catalogued_files(db, paths):
        try:
            if not is_of_erased_shot(db, path):
                mark = _compute_file_tombstone(directory / path) if marks else ""
                if marks.isdisjoint((mark, _STRAY_PREFIX + mark)):
                    strays.append(path)
                    continue
            (directory / path).unlink(missing_ok=True)
        except OSError as error:
            errors.append(error)
    if errors:
        raise errors[0]
    return sorted(strays)
