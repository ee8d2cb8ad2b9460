"""Incremental, verified backups, which can be made during a session."""

import os
import uuid
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from sessions.errors import NotFoundError, StudyError
from sessions.filesystem import (
    CATALOGUE_FILENAME,
    PARTIAL_SUFFIX,
    create_private_directory,
    resolve_path,
    restrict_permissions,
    translate_os_errors,
)
from sessions.model import Progress
from sessions.operations.withdrawal import format_unpurged_lines
from sessions.record import Record
from sessions.storage.backups import (
    KnownBackup,
    format_same_disk_warning,
    is_own_backup,
    is_same_disk,
    list_known_backups,
    list_same_disk_backups,
)
from sessions.storage.catalogue import Catalogue
from sessions.storage.mirror import purge_backups, synchronise_backup
from sessions.storage.raw_files import unmark_backed_up
from sessions.storage.tombstones import TOMBSTONES_FILENAME, Tombstones


@dataclass(frozen=True)
class BackupResult:
    """The outcome of one backup."""

    ok: bool
    path: Path
    private: bool
    """False if its file system has no permissions, so that others can read it."""
    shots: int
    """The accepted and pending shots that it holds."""
    files_copied: int
    bytes_copied: int
    failed: tuple[str, ...]
    """Files that are missing or corrupt in the study, and that the backup lacks too."""
    backups_waiting: tuple[tuple[Path, str], ...]
    """Other backups that lack an erasure or a narrowing of consent, with the reason."""
    same_disk: bool
    """It is on the study's own disk."""
    registered: bool
    """False if a read-only study could not record it, so that a withdrawal would not find it."""

    @property
    def warnings(self) -> list[str]:
        """Messages for the operator who made the backup."""
        lines = format_unpurged_lines(self.backups_waiting)
        if not self.private:
            lines.append("Its disk has no file permissions: whoever has the disk can read it.")
        if self.same_disk:
            lines.append(format_same_disk_warning(self.path))
        if not self.registered:
            lines.append(
                "The study is read-only, so it has no record of this backup. Back up to it again "
                "once the study is writable, or withdrawals will not reach it."
            )
        return lines


@dataclass(frozen=True)
class BackupStatus:
    """How much of a study the loss of its disk would destroy."""

    unbacked_shots: int
    """Shots of any status that are in no backup."""
    reachable: tuple[Path, ...]
    """The backups that an automatic backup would update now, the latest first."""
    same_disk: tuple[Path, ...]
    """The study's backups, if all of them are on its own disk."""

    @property
    def warnings(self) -> list[str]:
        """A message for each backup in `same_disk`."""
        return [format_same_disk_warning(path) for path in self.same_disk]


def get_backup_status(record: Record) -> BackupStatus:
    """Count the shots that are in no backup, and find the reachable backups."""
    return BackupStatus(
        unbacked_shots=record.shots.count_unbacked_shots(),
        reachable=tuple(_list_own_reachable(record.catalogue)),
        same_disk=tuple(list_same_disk_backups(record.catalogue)),
    )


def create_backup(
    record: Record,
    directory: Path | str | None = None,
    *,
    full: bool = False,
    progress: Progress | None = None,
) -> BackupResult:
    """Copy what is new to a backup, and verify each file as it is read and after it is written.

    Args:
        record: The study, which may be read-only.
        directory: A new or empty directory, or an earlier backup. By default the latest reachable.
        full: Verify all files of an earlier backup, not only those whose size or time changed.
        progress: Progress callback.

    Raises:
        StudyError: `directory` holds other data or is in the study, or no backup is reachable.
    """
    study = record.catalogue
    if study.backup_of:
        study.check_writable()
    if study.read_only and _is_writable(record.path):
        # A withdrawal must find every backup, so it is recorded wherever the disk allows.
        with closing(Catalogue(record.path)) as writable:
            return create_backup(Record(writable), directory, full=full, progress=progress)
    target = resolve_path(directory) if directory else _find_latest_reachable(study)
    if target.is_relative_to(record.path.resolve()):
        raise StudyError(f"{target} is inside the study. Back up to another disk.")
    backup = _register_backup(study, target)
    try:
        shot_count, result = synchronise_backup(study, backup, full=full, progress=progress)
    finally:  # includes `backup`, if a subject withdrew in the meantime
        unpurged = {} if study.read_only else purge_backups(study)
    failed_uuids = [file.shot for file in result.failed]
    unerased = {shot.uuid for shot in record.shots.list_shots(uuids=failed_uuids, status=None)}
    failed_paths = tuple(file.path for file in result.failed if file.shot in unerased)
    return BackupResult(
        ok=not failed_paths,
        path=target,
        private=restrict_permissions(target),
        shots=shot_count,
        files_copied=len(result.copied),
        bytes_copied=sum(file.size_bytes for file in result.copied),
        failed=failed_paths,
        backups_waiting=tuple(unpurged.items()),
        same_disk=is_same_disk(target, record.path),
        registered=any((b.id, b.path) == (backup.id, target) for b in list_known_backups(study)),
    )


def update_reachable_backups(
    record: Record, *, progress: Progress | None = None
) -> list[BackupResult]:
    """Back up to each of the study's own backups that is reachable, which may be none.

    Raises:
        StudyError: A backup failed. The others were still updated.
    """
    results, errors = [], []
    for path in _list_own_reachable(record.catalogue):
        try:
            results.append(create_backup(record, path, progress=progress))
        except StudyError as error:
            errors.append(error)
    if errors:
        raise errors[0]
    return results


def forget_backup(record: Record, directory: Path | str, *, operator: str = "") -> None:
    """Remove a destroyed backup from the study's list, so that no purge waits for it.

    Raises:
        StudyError: The study has no such backup, or it still exists.
    """
    path = resolve_path(directory)
    backups = [backup for backup in list_known_backups(record.catalogue) if backup.path == path]
    if not backups:
        raise NotFoundError(f"The study has no backup {path}. List them with: station status")
    destroyed = [backup for backup in backups if not backup.is_reachable()]
    if not destroyed:
        raise StudyError(f"The backup {path} is still there. Delete it first.")
    with record.catalogue.write() as db:
        for backup in destroyed:
            db.execute("DELETE FROM backups WHERE id = ? AND path = ?", (backup.id, str(path)))
            unmark_backed_up(db, backup.id)
        record.audit_log.log_event("forget backup", operator=operator, detail=str(path))


def claim_directory(directory: Path, tombstones: Tombstones) -> None:
    """Mark a new or empty directory as a study's by writing `tombstones` to it.

    Raises:
        StudyError: `directory` holds other files, or its parent does not exist.
    """
    with translate_os_errors(directory):
        if not directory.parent.is_dir():
            raise NotFoundError(f"There is no directory {directory.parent}. Is its disk attached?")
        filenames = {entry.name for entry in create_private_directory(directory).iterdir()}
        if filenames - {TOMBSTONES_FILENAME + PARTIAL_SUFFIX}:
            raise StudyError(
                f"{directory} holds other files, which are left as they are. "
                "Choose a new or empty directory."
            )
        restrict_permissions(directory)
    tombstones.write_file(directory)


def _is_writable(study_directory: Path) -> bool:
    paths = (study_directory, study_directory / CATALOGUE_FILENAME)
    return all(os.access(path, os.W_OK) for path in paths)


def _register_backup(study: Catalogue, directory: Path) -> KnownBackup:
    """Record a backup before any image is copied, so that a withdrawal finds a partial one too."""
    tombstones = Tombstones.read_file(directory)
    is_new = tombstones is None or not tombstones.backup or tombstones.study != study.study_id
    if tombstones is None or is_new:
        tombstones = Tombstones(study.study_id, backup=str(uuid.uuid4()))
        claim_directory(directory, tombstones)
    entries = [backup for backup in list_known_backups(study) if backup.id == tombstones.backup]
    if known := next((backup for backup in entries if backup.path == directory), None):
        return known
    if not study.read_only:
        with study.write() as db:
            moved = [(each.id, str(each.path)) for each in entries if not each.is_reachable()]
            db.executemany("DELETE FROM backups WHERE id = ? AND path = ?", moved)
            db.execute(
                "REPLACE INTO backups (id, path, erased) SELECT ?, ?, erased * ? FROM state",
                (tombstones.backup, str(directory), is_new),
            )
    return KnownBackup(tombstones.backup, directory, None, is_new)


def _find_latest_reachable(study: Catalogue) -> Path:
    backups = list_known_backups(study)
    for backup in backups:
        if backup.is_reachable():
            return backup.path
    raise NotFoundError(
        f"The last backup, {backups[0].path}, is out of reach. Attach its disk, or name another."
        if backups
        else "The study has no backup yet. Name a directory for it, on another disk."
    )


def _list_own_reachable(study: Catalogue) -> list[Path]:
    """Omit the backups of another copy of the study, which a restored copy also lists."""
    reachable = filter(KnownBackup.is_reachable, list_known_backups(study))
    return [backup.path for backup in reachable if is_own_backup(study, backup.path)]
