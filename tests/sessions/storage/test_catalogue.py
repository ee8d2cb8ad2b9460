import sqlite3
from contextlib import closing

import pytest

from sessions.errors import (
    CorruptCatalogueError,
    StudyError,
)
from sessions.record import Record
from sessions.storage import schema
from tests.support.records import (
    find_files_containing,
)


def test_open_newer_format_raises_without_writing(tmp_path):
    Record.create(tmp_path).close()
    with closing(sqlite3.connect(tmp_path / "catalogue.sqlite")) as db:
        db.execute("PRAGMA user_version = 99")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    with pytest.raises(StudyError, match="format 99"):
        Record.open(tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


def test_failed_migration_rolls_back(tmp_path, monkeypatch):
    Record.create(tmp_path).close()
    step = "ALTER TABLE state ADD COLUMN novelty TEXT"
    migrations = schema.MIGRATIONS
    monkeypatch.setattr(schema, "MIGRATIONS", (*migrations, (step, "a mistake")))
    with pytest.raises(sqlite3.OperationalError):
        Record.open(tmp_path)
    assert find_files_containing(tmp_path, "novelty") == []
    monkeypatch.setattr(schema, "MIGRATIONS", (*migrations, (step,)))
    with Record.open(tmp_path) as record:
        assert record.catalogue.format == len(migrations) + 2


@pytest.mark.parametrize("content", [b"", b"not a database at all, but long enough" * 200])
def test_open_corrupt_catalogue_raises_with_remedy(tmp_path, content):
    (tmp_path / "catalogue.sqlite").write_bytes(content)
    with pytest.raises(CorruptCatalogueError, match="station restore"):
        Record.open(tmp_path)
