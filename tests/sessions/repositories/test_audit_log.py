from tests.support.records import (
    enrol_subject,
)


def test_log_event_stores_id_for_full_name(record):
    enrol_subject(record, "007", "Ana Díaz")
    enrol_subject(record, "008", "Will")
    record.audit_log.log_event("note", reason="ANA DÍAZ will come with Will")
    assert record.audit_log.list_events(action="note")[0].reason == "007 will come with 008"
