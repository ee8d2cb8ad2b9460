"""Verifies a study or a backup against its hashes, and repairs its files from other copies."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from sessions.errors import NotFoundError, StudyError
from sessions.filesystem import iter_files, resolve_path, translate_os_errors
from sessions.model import Progress, Subject
from sessions.parallel import ProgressRange, choose_worker_count, iter_with_progress, map_parallel
from sessions.record import Record
from sessions.storage.backups import list_known_backups
from sessions.storage.catalogue import fetch_scalar
from sessions.storage.derived_tables import IN_USE
from sessions.storage.raw_files import RawFile, list_raw_files
from sessions.storage.staging import open_staging_directory

CORRUPTION_ERRORS = (StudyError, sqlite3.Error, ValueError, LookupError, TypeError, AttributeError)
"""The exceptions that reading a corrupt row may raise."""


@dataclass(frozen=True)
class InvalidFile:
    """A raw file that does not match its hash, with the labels of its shot."""

    path: str
    problem: str
    """Either "missing" or "damaged"."""
    subject: str
    week: int
    condition: str
    shot: str


@dataclass(frozen=True)
class VerificationResult:
    """The state of a study or a backup, after any repair."""

    ok: bool
    shots: int = 0
    """Accepted or pending."""
    files: int = 0
    size_bytes: int = 0
    bad_files: tuple[InvalidFile, ...] = ()
    repaired: tuple[str, ...] = ()
    strays: tuple[str, ...] = ()
    """Files in raw/ that belong to no shot. They are not changed, and do not make `ok` false."""
    catalogue_problems: tuple[str, ...] = ()
    """If there are any, no file was checked."""


def find_catalogue_problems(record: Record, progress: Progress | None = None) -> list[str]:
    """Check the catalogue's structure, then parse every value, which SQLite does not check."""
    problems: list[str] = []
    subjects: list[Subject] = []

    @contextmanager
    def collect_errors() -> Iterator[None]:
        try:
            yield
        except CORRUPTION_ERRORS as error:
            problems.append(f"it cannot be read: {error}")

    with collect_errors():
        if problems := record.catalogue.check_integrity():
            return problems
        record.visits.list_sessions()
        record.visits.list_visits()
        record.audit_log.list_events()
        record.exports.list_exports(containing=())
        record.calibrations.list_calibrations(local=None)
        list_known_backups(record.catalogue)
        subjects = record.subjects.list_subjects()
    for subject in iter_with_progress(subjects, progress):
        with collect_errors(), record.catalogue.read() as db:
            shots = record.shots.list_shots(subject=subject.id, status=None)
            list_raw_files(db, [shot.uuid for shot in shots])
            for shot in shots:
                _ = shot.images, shot.capture, shot.analysis, shot.checks, shot.corrected_eyes
    return problems[:1]


def verify_study(
    record: Record,
    *,
    repair: bool = False,
    sources: Sequence[Path | str] = (),
    progress: Progress | None = None,
) -> VerificationResult:
    """Check the catalogue, and every raw file against its SHA-256. A session may continue.

    Args:
        record: A study or a backup.
        repair: Replace invalid files by intact copies from the study's reachable backups.
        sources: Further backups or studies to repair from. Giving any implies `repair`.
        progress: Progress callback.

    Raises:
        NotFoundError: One of `sources` is neither a backup nor a study.
    """
    source_paths = [resolve_path(source) for source in sources]
    for path in source_paths:
        if not (path / "raw").is_dir():
            raise NotFoundError(f"{path} is neither a backup nor a study. Check the path.")
    catalogue, directory = record.catalogue, record.path
    existing_paths = set(iter_files(directory, "raw"))
    if problems := find_catalogue_problems(record, ProgressRange(progress, 0, 0.3)):
        return VerificationResult(ok=False, catalogue_problems=tuple(problems))
    with catalogue.read() as db:
        files = list_raw_files(db)
        shot_count = fetch_scalar(db, f"SELECT count(*) FROM shots WHERE {IN_USE}")
    outcomes = map_parallel(
        lambda file: file.is_intact(directory),
        files,
        ProgressRange(progress, 0.3, 1),
        choose_worker_count([file.size_bytes for file in files]),
    )
    invalid = [file for file, is_intact in zip(files, outcomes, strict=True) if not is_intact]
    repaired = []
    if invalid and (repair or source_paths):
        source_paths += [backup.path for backup in list_known_backups(catalogue)]
        repaired = _repair_files(record, invalid, source_paths)
    bad_files = _describe_invalid_files(record, set(invalid) - set(repaired))
    return VerificationResult(
        ok=not bad_files,
        shots=shot_count,
        files=len(files),
        size_bytes=sum(file.size_bytes for file in files),
        bad_files=bad_files,
        repaired=tuple(file.path for file in repaired),
        strays=tuple(sorted(existing_paths - {file.path for file in files})),
    )


def _describe_invalid_files(record: Record, files: set[RawFile]) -> tuple[InvalidFile, ...]:
    """Omit the files of shots that were erased during the verification."""
    listed = record.shots.list_shots(uuids={file.shot for file in files}, status=None)
    shots = {shot.uuid: shot for shot in listed}
    described = [
        InvalidFile(
            path=file.path,
            problem="damaged" if (record.path / file.path).exists() else "missing",
            subject=shot.subject,
            week=shot.week,
            condition=shot.condition,
            shot=shot.uuid,
        )
        for file in files
        if (shot := shots.get(file.shot))
    ]
    return tuple(sorted(described, key=lambda file: (file.subject, file.week, file.path)))


def _repair_files(record: Record, files: list[RawFile], directories: list[Path]) -> list[RawFile]:
    """Replace each of `files` by its first intact copy in `directories`. Return those replaced."""
    with open_staging_directory(record.catalogue) as staging, translate_os_errors(record.path):
        outcomes = map_parallel(
            lambda file: any(staging.copy_file(source, file) for source in directories), files
        )
        staged = {file for file, is_staged in zip(files, outcomes, strict=True) if is_staged}
        with record.catalogue.write() as db:
            unerased = sorted(staged.intersection(list_raw_files(db, {f.shot for f in staged})))
            staging.commit_files(file.path for file in unerased)
    return unerased
