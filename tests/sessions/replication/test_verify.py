from sessions.replication.verify import verify_study
from tests.support.records import (
    dump_record,
)
from tests.support.replication import flip_bit, get_image_path


def test_verify_invalid_and_stray_files_are_listed_and_repaired(two_subject_record, backup_path):
    before = dump_record(two_subject_record)
    flip_bit(get_image_path(two_subject_record, "a"))
    get_image_path(two_subject_record, "b").unlink()
    (two_subject_record.path / "raw" / "holiday.jpg").write_bytes(b"mine")
    result = verify_study(two_subject_record)
    assert not result.ok
    assert [(bad.subject, bad.problem) for bad in result.bad_files] == [
        ("a", "damaged"),
        ("b", "missing"),
    ]
    repaired = verify_study(two_subject_record, repair=True)
    assert (repaired.ok, len(repaired.repaired), repaired.strays) == (True, 2, ("raw/holiday.jpg",))
    assert dump_record(two_subject_record) == before


def test_verify_corrupt_backup_copy_is_not_used_for_repair(two_subject_record, backup_path):
    path = get_image_path(two_subject_record, "a")
    flip_bit(backup_path / path.relative_to(two_subject_record.path))
    path.unlink()
    assert (verify_study(two_subject_record, repair=True).ok, path.exists()) == (False, False)
