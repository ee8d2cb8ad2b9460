"""The backups that a study knows of, and how well they protect it."""

import os
import sys
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from sessions.errors import StudyError
from sessions.filesystem import CATALOGUE_FILENAME
from sessions.storage.catalogue import Catalogue, Db, parse_timestamp
from sessions.storage.tombstones import Tombstones


@dataclass(frozen=True)
class KnownBackup:
    """One entry of the study's list of backups."""

    id: str
    path: Path
    at: datetime | None
    """When a backup to it last finished."""
    purged: bool
    """It has every erasure and every narrowing of consent."""

    def is_reachable(self) -> bool:
        """Return whether `path` holds this backup now. Disks that rotate may share a path."""
        tombstones = Tombstones.read_file(self.path)
        return tombstones is not None and tombstones.backup == self.id


def list_known_backups(study: Catalogue) -> list[KnownBackup]:
    """Return the study's backups, the latest first."""
    with study.read() as db:
        rows = db.execute(
            "SELECT id, path, at, backups.erased >= state.erased FROM backups, state "
            "ORDER BY at DESC"
        )
        return [
            KnownBackup(backup_id, Path(path), parse_timestamp(at), bool(is_purged))
            for backup_id, path, at, is_purged in rows
        ]


def record_synchronisation(
    db: Db, backup: KnownBackup, erased_revision: int, finished_at: str | None = None
) -> None:
    """Record that `backup` has the tombstones up to `erased_revision`, and when it was finished."""
    db.execute(
        "UPDATE backups SET erased = ?, at = coalesce(?, at) WHERE id = ? AND path = ?",
        (erased_revision, finished_at, backup.id, str(backup.path)),
    )


def is_own_backup(study: Catalogue, directory: Path) -> bool:
    """Return False if another existing copy of `study` wrote the backup in `directory`."""
    owner = study.directory
    with suppress(StudyError), closing(Catalogue(directory, read_only=True)) as catalogue:
        owner = Path(catalogue.backup_of or owner)
    with suppress(OSError):
        return (owner / CATALOGUE_FILENAME).samefile(study.directory / CATALOGUE_FILENAME)
    return True


def list_same_disk_backups(study: Catalogue) -> list[Path]:
    """Return the finished backups if every one of them is on the study's own disk."""
    paths = [backup.path for backup in list_known_backups(study) if backup.at]
    return paths if all(is_same_disk(path, study.directory) for path in paths) else []


def format_same_disk_warning(path: Path) -> str:
    """Return the warning for a backup that would be lost together with its study."""
    return f"The backup {path} is on the study's own disk. Back up to another disk too."


def is_same_disk(first: Path, second: Path) -> bool:
    """Return whether two paths exist on one file system or, on Linux, on partitions of one disk."""
    try:
        return _identify_disk(first) == _identify_disk(second)
    except OSError:
        return False


def _identify_disk(path: Path) -> object:
    device = path.stat().st_dev
    if sys.platform == "linux":
        node = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}").resolve()
        if node.exists():
            return node.parent if (node / "partition").exists() else node
    return device
