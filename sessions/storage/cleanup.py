"""The second phase of an erasure or a narrowing of consent: files, caches, free pages and backups.

The transaction of the first phase marks a cleanup as pending, and `Record.open` runs a pending one,
so an interrupted erasure always completes.
"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from sessions.errors import DiskFullError, StudyError
from sessions.filesystem import acquire_file_lock, translate_os_errors
from sessions.storage.cache import Cache
from sessions.storage.catalogue import Catalogue, fetch_scalar
from sessions.storage.mirror import purge_backups
from sessions.storage.staging import recover_staging_directories
from sessions.storage.tombstones import Tombstones, delete_erased_files

CORRUPT_CATALOGUE_DIRECTORY = "damaged"
"""Where a restore moves the catalogue that it replaces."""


@dataclass(frozen=True)
class CleanupResult:
    """What a cleanup left undone.

    Attributes:
        backups: Why each backup was not purged.
        strays: Files in raw/ that belong to no shot.
        error: Why the cleanup is still pending, or empty if it finished.
    """

    backups: dict[Path, str] = field(default_factory=dict)
    strays: tuple[str, ...] = ()
    error: str = ""


def run_cleanup(catalogue: Catalogue, timeout_s: float = 600) -> CleanupResult:
    """Propagate the catalogue's tombstones to files, caches and backups.

    The change is committed already, so a failure is returned and not raised. A failed step does not
    prevent the others: on Windows one open file must not keep the rest in place.
    """
    study = catalogue.directory
    message = f"Another process is finishing an erasure in {study}. Wait for it to end."
    errors: list[str] = []
    backups: dict[Path, str] = {}
    strays: list[str] = []

    @contextmanager
    def collect_errors() -> Iterator[None]:
        try:
            with translate_os_errors(study):
                yield
        except StudyError as error:
            errors.append(str(error))

    with (
        collect_errors(),
        acquire_file_lock(study / "locks" / "erasure", timeout_s, lambda: message),
    ):
        with catalogue.read() as db:
            revision = fetch_scalar(db, "SELECT erased FROM state")
            tombstones = Tombstones.from_catalogue(db)
            with collect_errors(), suppress(DiskFullError):  # retried after the deletions
                tombstones.write_file(study)
            with collect_errors():
                strays = delete_erased_files(db, study)
        with collect_errors():
            recover_staging_directories(catalogue)
        with collect_errors(), suppress(FileNotFoundError):
            shutil.rmtree(study / CORRUPT_CATALOGUE_DIRECTORY)
        with collect_errors():
            if Tombstones.read_file(study) != tombstones:
                tombstones.write_file(study)
        with collect_errors():
            backups = purge_backups(catalogue)
        with collect_errors():
            Cache(catalogue).purge_files()
        catalogue.vacuum_database()
        if not errors:
            with catalogue.write() as db:
                db.execute("UPDATE state SET cleaned = ?", (revision,))
    return CleanupResult(backups, tuple(strays), errors[0] if errors else "")


def run_pending_cleanup(catalogue: Catalogue, timeout_s: float = 600) -> CleanupResult:
    """Run a cleanup if one is pending. Inside a transaction, leave it to the outermost caller."""
    if catalogue.in_write_transaction:
        return CleanupResult()
    with catalogue.read() as db:
        is_pending = fetch_scalar(db, "SELECT erased > cleaned FROM state")
    return run_cleanup(catalogue, timeout_s) if is_pending else CleanupResult()
