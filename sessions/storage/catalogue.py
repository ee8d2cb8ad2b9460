"""The SQLite file: a connection pool, nested transactions, migration and error translation."""

import json
import os
import re
import shutil
import sqlite3
import threading
import uuid
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import fields, is_dataclass
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any

from sessions.errors import CorruptCatalogueError, StudyError, StudyLockedError
from sessions.filesystem import (
    CATALOGUE_FILENAME,
    create_disk_full_error,
    fsync_directory,
    open_private_file,
    replace_atomically,
    translate_os_errors,
)
from sessions.storage import schema

Db = sqlite3.Connection

REVISION = "(SELECT revision FROM state)"
ANY_OF = "IN (SELECT value FROM json_each(?))"
"""A condition whose one parameter is `to_json` of any number of values."""

_BUSY_TIMEOUT_S = 120.0
_NEARLY_FULL_BYTES = 1 << 20


def _convert_to_json_type(value: Any) -> Any:
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, set | frozenset):
        return sorted(value)
    if isinstance(value, date):
        return value.isoformat()
    return value.tolist() if hasattr(value, "tolist") else str(value)


to_json = json.JSONEncoder(
    ensure_ascii=False, sort_keys=True, separators=(",", ":"), default=_convert_to_json_type
).encode
"""Encodes canonical JSON: equal values give equal text on every station."""


def format_timestamp(at: datetime | None = None) -> str:
    """Return the stored form of `at` (by default now), which sorts chronologically."""
    return (at or datetime.now(UTC)).astimezone(UTC).isoformat(timespec="microseconds")


def parse_timestamp(text: str | None) -> datetime | None:
    """Parse a stored timestamp. NULL gives None."""
    return datetime.fromisoformat(text) if text else None


def fetch_column(db: Db, query: str, *parameters: object) -> list[Any]:
    """Return the first value of each row."""
    return [row[0] for row in db.execute(query, parameters)]


def fetch_scalar(db: Db, query: str, *parameters: object) -> Any:
    """Return the first value of the first row, or None."""
    with closing(db.execute(query, parameters)) as cursor:
        row = cursor.fetchone()
    return row[0] if row else None


def build_where_clause(conditions: Mapping[str, object]) -> tuple[str, list[object]]:
    """Return a WHERE clause and its parameters, omitting conditions whose parameter is None."""
    given = {clause: value for clause, value in conditions.items() if value is not None}
    return "WHERE " + (" AND ".join(given) or "1"), list(given.values())


def _apply_migrations(db: Db) -> None:
    for statements in schema.MIGRATIONS[fetch_scalar(db, "PRAGMA user_version") - 1 :]:
        for statement in statements:
            db.execute(statement)
    db.execute(f"PRAGMA user_version = {schema.get_current_format()}")


def create_catalogue(directory: Path) -> None:
    """Create an empty catalogue of the current format in `directory`, atomically."""
    with translate_os_errors(directory), translate_sqlite_errors(directory):
        with replace_atomically(directory / CATALOGUE_FILENAME) as partial:
            open_private_file(partial).close()  # SQLite gives its WAL the same permissions
            with closing(sqlite3.connect(partial, isolation_level=None)) as db:
                db.executescript(f"PRAGMA journal_mode = MEMORY; BEGIN; {schema.FORMAT_1}")
                db.execute("INSERT INTO state (study) VALUES (?)", (str(uuid.uuid4()),))
                _apply_migrations(db)
                db.executescript("PRAGMA journal_mode = WAL")
        fsync_directory(directory)


@contextmanager
def translate_sqlite_errors(
    directory: Path, corrupt_directory: Path | None = None
) -> Iterator[None]:
    """Convert SQLite's file errors into a `StudyError` about the catalogue in `directory`.

    Corruption is attributed to `corrupt_directory`, if given.
    """
    try:
        yield
    except UnicodeEncodeError as error:
        raise StudyError(
            f"{error.object[:40]!a} is not valid UTF-8 text. Type it again."
        ) from error
    except OverflowError as error:
        raise StudyError(f"A number is out of range ({error}). Give a smaller one.") from error
    except sqlite3.DatabaseError as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        path = directory / CATALOGUE_FILENAME
        is_unreadable = str(error).startswith(("Could not decode", "unsupported file format"))
        if is_unreadable or code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            raise _create_corruption_error(corrupt_directory or directory) from error
        if code == sqlite3.SQLITE_BUSY:
            raise StudyLockedError(f"{path} is locked by another process. Try again.") from error
        if code == sqlite3.SQLITE_FULL:
            raise create_disk_full_error(directory) from error
        if code in (sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY):
            if directory.is_dir() and shutil.disk_usage(directory).free < _NEARLY_FULL_BYTES:
                raise create_disk_full_error(directory) from error
            raise StudyError(
                f"{path}: {error}. Check that the disk is attached and that you have write access."
            ) from error
        raise


def build_sqlite_uri(path: Path) -> str:
    """Return the file URI of `path`. SQLite accepts no host, so a UNC host goes in the path."""
    return re.sub("^file://(?!/)", "file:////", path.absolute().as_uri())


def _create_corruption_error(directory: Path) -> CorruptCatalogueError:
    return CorruptCatalogueError(
        f"{directory / CATALOGUE_FILENAME} is missing or damaged. "
        f"Repair it with: station restore BACKUP {directory}"
    )


class Catalogue:
    """A pool of connections to one catalogue. Transactions nest within a thread.

    A catalogue of an older format is read through an upgraded in-memory copy, which leaves the file
    of a backup or a read-only study unchanged. The first write migrates the file.
    """

    def __init__(self, directory: Path, *, read_only: bool = False) -> None:
        self.directory = directory
        self.read_only = read_only
        self._idle_connections: list[Db] = []
        self._thread_state = threading.local()
        self._closed = False
        self._is_outdated = False
        self._memory_uri = f"file:{uuid.uuid4().hex}?mode=memory&cache=shared"
        self._memory_copy: Db | None = None
        self._memory_lock = threading.Lock()
        with translate_os_errors(directory):
            if not (directory / CATALOGUE_FILENAME).is_file():
                if (directory / "raw").is_dir():
                    raise _create_corruption_error(directory)
                raise StudyError(
                    f"{directory} is not a study. Create one with: station init DIRECTORY"
                )
        try:
            with self.borrow_connection() as db:
                if fetch_scalar(db, "PRAGMA application_id") != schema.APPLICATION_ID:
                    raise _create_corruption_error(directory)
                self.format: int = fetch_scalar(db, "PRAGMA user_version")
                if self.format > schema.get_current_format():
                    raise StudyError(
                        f"{directory} has format {self.format}, and this version of the station "
                        f"reads up to {schema.get_current_format()}. Upgrade the station."
                    )
                self.study_id: str = fetch_scalar(db, "SELECT study FROM state")
                self.backup_of: str | None = fetch_scalar(db, "SELECT backup_of FROM state")
        except BaseException as error:
            self.close()
            if isinstance(error, UnicodeDecodeError):  # SQLite quoted a corrupt schema in its error
                raise _create_corruption_error(directory) from error
            raise
        if self.format < schema.get_current_format():
            self._close_connections()
            self._is_outdated = True

    def close(self) -> None:
        """Close all connections. One that is borrowed closes when it is returned."""
        self._closed = True
        self._close_connections()

    def _close_connections(self) -> None:
        while self._idle_connections:
            self._idle_connections.pop().close()
        if self._memory_copy:
            self._memory_copy.close()
            self._memory_copy = None

    def _connect_to_memory_copy(self) -> Db:
        def connect_to_memory() -> Db:
            return sqlite3.connect(
                self._memory_uri, uri=True, isolation_level=None, check_same_thread=False
            )

        with self._memory_lock:
            if self._memory_copy is None:
                with closing(self._connect_to_file()) as source, closing(connect_to_memory()) as db:
                    source.backup(db)
                    try:
                        _apply_migrations(db)
                    except (sqlite3.OperationalError, sqlite3.IntegrityError) as error:
                        raise _create_corruption_error(self.directory) from error
                    self._memory_copy = connect_to_memory()  # keeps the database alive
        return connect_to_memory()

    def _connect_to_file(self) -> Db:
        path = self.directory / CATALOGUE_FILENAME
        # On a read-only disk SQLite cannot create the WAL index, and there can be no writer.
        is_immutable = not os.access(self.directory, os.W_OK) and not Path(f"{path}-wal").exists()
        db = sqlite3.connect(
            f"{build_sqlite_uri(path)}?{'immutable=1' if is_immutable else 'mode=rw'}",
            uri=True,
            timeout=_BUSY_TIMEOUT_S,
            isolation_level=None,
            check_same_thread=False,
        )
        try:
            db.executescript(
                "PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON; PRAGMA trusted_schema = OFF;"
                "PRAGMA cache_size = -32000; PRAGMA journal_size_limit = 8000000;"
            )
        except BaseException:
            db.close()
            raise
        return db

    @contextmanager
    def borrow_connection(self) -> Iterator[Db]:
        """Yield a connection for the caller's exclusive use, outside any transaction."""
        if self._closed:
            raise StudyError(f"The study {self.directory} is closed. Open it again.")
        with translate_sqlite_errors(self.directory):
            try:
                db = self._idle_connections.pop()
            except IndexError:
                db = (
                    self._connect_to_memory_copy() if self._is_outdated else self._connect_to_file()
                )
            try:
                yield db
            finally:
                db.rollback()
                self._idle_connections.append(db)
                if self._closed:
                    self.close()

    @contextmanager
    def read(self) -> Iterator[Db]:
        """Yield a connection in a read transaction, which blocks no writer."""
        if current := getattr(self._thread_state, "db", None):
            with translate_sqlite_errors(self.directory):
                yield current
            return
        with self.borrow_connection() as db:
            db.execute("BEGIN")
            with self._bind_connection(db, writing=False):
                yield db

    def check_writable(self) -> None:
        """Raise `StudyError` if the catalogue is read-only or a backup."""
        if self.read_only:
            raise StudyError(
                f"{self.directory} is a backup. "
                f"To work on it: station restore {self.directory} STUDY"
                if self.backup_of
                else f"{self.directory} was opened read-only."
            )

    @property
    def in_write_transaction(self) -> bool:
        """Whether this thread is inside `write`."""
        return getattr(self._thread_state, "writing", False)

    @contextmanager
    def write(self, *, durable: bool = True, attach: Path | None = None) -> Iterator[Db]:
        """Yield a connection in a write transaction, or in a savepoint if one is open.

        Args:
            durable: Whether to fsync at commit. Data that can be recomputed does not need it.
            attach: Another catalogue file, whose tables are then `theirs.shots` and so on.
        """
        self.check_writable()
        if self._is_outdated:
            self.migrate_schema()
        if self.in_write_transaction:
            db = self._thread_state.db
            with translate_sqlite_errors(self.directory):
                db.execute("SAVEPOINT nested")
                try:
                    yield db
                except BaseException:
                    if db.in_transaction:  # a full disk rolls everything back by itself
                        db.execute("ROLLBACK TO nested")
                    raise
                finally:
                    if db.in_transaction:
                        db.execute("RELEASE nested")
            return
        with self.borrow_connection() as db:
            db.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            if attach:
                db.execute("ATTACH ? AS theirs", (f"{build_sqlite_uri(attach)}?immutable=1",))
            try:
                db.execute("BEGIN IMMEDIATE")
                db.execute("UPDATE state SET revision = revision + 1")
                with self._bind_connection(db, writing=True):
                    yield db
                db.commit()
            finally:
                if attach:
                    db.rollback()
                    db.execute("DETACH theirs")

    @contextmanager
    def _bind_connection(self, db: Db, *, writing: bool) -> Iterator[None]:
        outer = getattr(self._thread_state, "db", None)
        self._thread_state.db, self._thread_state.writing = db, writing
        try:
            yield
        finally:
            self._thread_state.db, self._thread_state.writing = outer, False

    def migrate_schema(self) -> None:
        """Migrate the file to the current format in one transaction, if it is older."""
        if not self._is_outdated:
            return
        self.check_writable()
        self._close_connections()
        self._is_outdated = False
        try:
            with self.write() as db:
                _apply_migrations(db)
        except BaseException:
            self._close_connections()
            self._is_outdated = True
            raise
        self.format = schema.get_current_format()

    def write_snapshot(self, target: Path) -> None:
        """Write a consistent copy without deleted rows to `target`. Other writers may continue."""
        with translate_os_errors(target.parent):
            open_private_file(target).close()
        with (
            self.borrow_connection() as db,
            translate_sqlite_errors(target.parent, corrupt_directory=self.directory),
        ):
            db.execute("VACUUM INTO ?", (build_sqlite_uri(target),))

    def vacuum_database(self) -> None:
        """Rewrite the file and truncate the WAL, so that no deleted row stays readable.

        `secure_delete` zeroes a row in place, but not the copies that a page split left in unused
        space.
        """
        with self.borrow_connection() as db:
            db.execute("VACUUM")
        self.truncate_wal()

    def check_integrity(self) -> list[str]:
        """Return the corruption found in the file's structure, or else between its tables."""
        from sessions.storage.integrity import find_inconsistencies  # it imports this module

        with self.read() as db:
            results = fetch_column(db, "PRAGMA main.integrity_check(10)")
            return [text for text in results if text != "ok"] or find_inconsistencies(db)

    def truncate_wal(self) -> None:
        """Checkpoint and truncate the WAL. Raise `StudyLockedError` if a reader prevents it."""
        with self.borrow_connection() as db:
            if fetch_scalar(db, "PRAGMA wal_checkpoint(TRUNCATE)"):
                raise StudyLockedError(
                    f"Another program is reading {self.directory / CATALOGUE_FILENAME}. Close it: "
                    "the erasure finishes when the study is next opened."
                )
