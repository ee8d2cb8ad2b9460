import pytest

from sessions.errors import NotFoundError
from sessions.model import Consent
from sessions.operations.corrections import join_subjects, relabel_visit, swap_visits
from sessions.operations.summary import get_flags
from sessions.operations.withdrawal import format_recall_lines, withdraw_subject
from tests.support.records import enrol_subject, save_captured_shot


@pytest.fixture
def record(record):
    enrol_subject(record, "sharer")
    enrol_subject(record, "private", consent=Consent(frozenset({"capture", "matching"})))
    uuid = save_captured_shot(record, "sharer").uuid
    save_captured_shot(record, "private")
    pseudonyms = {"P-1": [uuid], "P-2": []}
    record.exports.log_export("shared", "npz", shots=[uuid], recipient="Lab", pseudonyms=pseudonyms)
    record.exports.log_export("internal", "csu", shots=[uuid], internal=True)
    record.exports.log_export("report", "report", shots=[], subjects=["private"])
    return record


@pytest.mark.parametrize(
    "correct",
    [
        lambda record: relabel_visit(record, "sharer", 1, to="private", reason="wrong card"),
        lambda record: swap_visits(record, "sharer", "private", 1, reason="wrong cards"),
        lambda record: join_subjects(record, "sharer", "private", reason="one person"),
    ],
    ids=["relabel", "swap", "join"],
)
def test_correction_to_subject_without_sharing_lists_shared_export(record, correct):
    assert record.exports.list_recalls() == []
    correct(record)
    (line,) = format_recall_lines(record.exports.list_recalls("private"))
    assert line.endswith("shared; Lab knows them as P-1")


def test_recall_stays_flagged_until_confirmed(record):
    assert [export.format for export in withdraw_subject(record, "private").exports] == ["report"]
    withdraw_subject(record, "sharer")
    assert [export.format for export in get_flags(record).recalls] == ["npz", "csu", "report"]
    record.exports.confirm_recall("shared")
    record.exports.confirm_recall(get_flags(record).recalls[0].uuid[:8])
    assert [export.format for export in get_flags(record).recalls] == ["report"]
    with pytest.raises(NotFoundError):
        record.exports.confirm_recall("shared")
