"""`Record`: opens and locks a study, and owns its repositories."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Self

from sessions.errors import StudyError, StudyLockedError
from sessions.filesystem import (
    CATALOGUE_FILENAME,
    PARTIAL_SUFFIX,
    SETTINGS_FILES,
    acquire_file_lock,
    create_private_directory,
    open_private_file,
    resolve_path,
    restrict_permissions,
    translate_os_errors,
)
from sessions.repositories.audit_log import AuditLog
from sessions.repositories.calibrations import CalibrationRepository
from sessions.repositories.exports import ExportRepository
from sessions.repositories.shots import ShotRepository
from sessions.repositories.subjects import SubjectRepository
from sessions.repositories.visits import VisitRepository
from sessions.storage import schema
from sessions.storage.cache import Cache
from sessions.storage.catalogue import Catalogue, create_catalogue
from sessions.storage.cleanup import run_pending_cleanup
from sessions.storage.mirror import purge_backups
from sessions.storage.staging import recover_staging_directories
from sessions.storage.tombstones import TOMBSTONES_FILENAME, Tombstones


class Record:
    """A study's catalogue, raw files and caches. Safe for concurrent threads and processes."""

    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue
        self.path = catalogue.directory
        self.cache = Cache(catalogue)
        self.audit_log = AuditLog(catalogue)
        self.exports = ExportRepository(catalogue, self.audit_log)
        self.calibrations = CalibrationRepository(catalogue, self.audit_log)
        self.subjects = SubjectRepository(catalogue, self.audit_log)
        self.visits = VisitRepository(catalogue, self.audit_log, self.subjects)
        self.shots = ShotRepository(catalogue, self.audit_log, self.subjects, self.visits)

    @classmethod
    def create(cls, path: Path | str) -> Self:
        """Create a record in a directory that is new, or has only a study's settings files."""
        directory = _make_absolute(path)
        with translate_os_errors(directory):
            filenames = {entry.name for entry in create_private_directory(directory).iterdir()}
            if CATALOGUE_FILENAME in filenames:
                raise StudyError(
                    f"{directory} is a study already. Use it, or choose a new directory."
                )
            if filenames - {*SETTINGS_FILES, CATALOGUE_FILENAME + PARTIAL_SUFFIX}:
                raise StudyError(f"{directory} holds other files. Choose a new or empty directory.")
            restrict_permissions(directory)
            create_catalogue(directory)
            for name in ("raw", "cache"):
                create_private_directory(directory / name)
        return cls.open(directory)

    @classmethod
    def open(cls, path: Path | str, *, read_only: bool = False) -> Self:
        """Open a study, migrate it and run crash recovery. A backup opens read-only, unchanged."""
        record = cls(Catalogue(_make_absolute(path)))
        catalogue = record.catalogue
        try:
            is_writable = not catalogue.backup_of and os.access(record.path, os.W_OK)
            if is_writable and catalogue.format < schema.get_current_format():
                with record.lock_study("migration"):
                    catalogue.migrate_schema()
            if read_only or not is_writable:
                catalogue.read_only = True
            else:
                restrict_permissions(record.path)  # a copy may have lost its permissions
                with suppress(StudyError):  # must not prevent reading; `flags` reports it
                    if not (record.path / TOMBSTONES_FILENAME).exists():
                        with catalogue.write() as db:
                            Tombstones.from_catalogue(db).write_file(record.path)
                    recover_staging_directories(catalogue)
                    run_pending_cleanup(catalogue, timeout_s=0)
                    purge_backups(catalogue)  # one may be reachable again
        except BaseException:
            record.close()
            raise
        return record

    def close(self) -> None:
        """Close the catalogue."""
        self.catalogue.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Make this thread's calls atomic. It blocks other writers, so keep it short."""
        with self.catalogue.write():
            yield
        run_pending_cleanup(self.catalogue)

    def lock_study(self, purpose: str) -> AbstractContextManager[None]:
        """Take the lock of a capture, merge, restore or migration, or raise `StudyLockedError`."""
        self.catalogue.check_writable()
        return lock_study_directory(self.path, purpose)

    def get_lock_purpose(self) -> str | None:
        """Return the purpose for which any process holds the study lock, or None."""
        try:
            with acquire_file_lock(self.path / "locks" / "hold", 0.02, str):
                return None
        except StudyLockedError:
            return _read_lock_purpose(self.path)


def _make_absolute(path: Path | str) -> Path:
    resolve_path(path)  # validates only: messages keep the spelling that the user gave
    return Path(path).absolute()


def _read_lock_purpose(study: Path) -> str:
    with suppress(OSError):
        if purpose := (study / "locks" / "purpose").read_text(encoding="utf-8"):
            return purpose
    return "command"


@contextmanager
def lock_study_directory(study: Path, purpose: str) -> Iterator[None]:
    """Hold the lock of the directory `study`, and record `purpose` for other processes."""

    def get_timeout_message() -> str:
        holder = _read_lock_purpose(study)
        return f"Another {holder} is using {study}. Wait for it to end, or close it."

    # The timeout outlasts a concurrent `get_lock_purpose`.
    with acquire_file_lock(study / "locks" / "hold", 0.2, get_timeout_message):
        with suppress(OSError), open_private_file(study / "locks" / "purpose") as file:
            file.write(purpose.encode())
        yield
