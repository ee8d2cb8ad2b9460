from datetime import date

import pytest

from sessions.errors import CorruptCatalogueError
from sessions.model import Consent
from sessions.record import Record
from sessions.replication.verify import verify_study
from tests.support.records import enrol_subject

CONSENT = Consent(frozenset({"capture", "sharing"}), "v1", None, date(2999, 5, 5))


@pytest.mark.parametrize(
    "stored",
    [b"capture sharing", b'"sharing"]', b'"2999-05-05"', b"v12999-05-05"],
    ids=["derived scope", "scope fact", "retention fact", "derived retention"],
)
def test_flipped_bit_in_consent_fails_verification(tmp_path, stored):
    with Record.create(tmp_path) as record:
        enrol_subject(record, "a", consent=CONSENT)
        record.catalogue.vacuum_database()
    data = bytearray((tmp_path / "catalogue.sqlite").read_bytes())
    assert data.count(stored) == 1
    data[data.index(stored) + 4] ^= 1
    (tmp_path / "catalogue.sqlite").write_bytes(data)
    with Record.open(tmp_path) as record:
        assert "consent" in verify_study(record).catalogue_problems[0]


def test_unknown_stored_scope_raises_on_read(record):
    enrol_subject(record, "a", consent=CONSENT)
    with record.catalogue.write() as db:
        db.execute("UPDATE subjects SET scopes = 'capture sharinf'")
    with pytest.raises(CorruptCatalogueError, match="station restore"):
        record.subjects.list_subjects()
