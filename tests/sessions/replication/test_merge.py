import shutil
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import date
from itertools import permutations

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from sessions.errors import ConsentError, StudyError, StudyLockedError
from sessions.model import (
    Analysis,
    CaptureMetadata,
    Check,
    Consent,
    FrameMetadata,
    Subject,
    Verdict,
)
from sessions.operations.conflicts import list_conflicts
from sessions.operations.corrections import (
    add_note,
    exclude_shot,
    include_shot,
    join_subjects,
    relabel_visit,
    resolve_dispute,
    separate_subject,
    swap_visits,
)
from sessions.operations.shot_erasure import erase_visit
from sessions.operations.withdrawal import (
    confirm_withdrawal,
    dismiss_withdrawal,
    erase_expired_subjects,
    withdraw_subject,
)
from sessions.record import Record
from sessions.replication.backup import create_backup
from sessions.replication.merge import merge_studies
from sessions.replication.verify import verify_study
from tests.support.records import (
    FULL_CONSENT,
    build_new_shot,
    dump_record,
    enrol_subject,
    find_files_containing,
    list_image_hashes,
    save_captured_shot,
)


@pytest.fixture
def two_stations(create_record):
    """Return two stations that enrolled one roster and share one shot."""
    local, remote = create_record("here"), create_record("there")
    for record in (local, remote):
        for subject, name in (("a", "Ana Díaz"), ("b", "Bo Li"), ("c", "Cy Young")):
            enrol_subject(record, subject, name)
    save_captured_shot(local, "a")
    merge_studies(remote, [local.path])
    return local, remote


def merge_both_ways(local, remote):
    result = merge_studies(local, [remote.path])
    merge_studies(remote, [local.path])
    assert dump_record(local) == dump_record(remote)
    return result


def list_conflict_kinds(result):
    return [conflict.kind for conflict in result.conflicts]


def test_merge_shared_roster_gives_one_subject_and_visit(two_stations):
    local, remote = two_stations
    save_captured_shot(remote, "a", condition="FB-LM")
    save_captured_shot(remote, "b")
    result = merge_both_ways(local, remote)
    assert (result.subjects, result.shots, result.conflicts) == (0, 2, [])
    assert [(visit.subject, visit.accepted) for visit in local.visits.list_visits()] == [
        ("a", 2),
        ("b", 1),
    ]
    audit = local.audit_log.list_events()
    assert merge_studies(local, [remote.path]).shots == 0
    assert local.audit_log.list_events(action="confirm") == [
        event for event in audit if event.action == "confirm"
    ]


def test_merge_one_sided_changes_win(two_stations):
    local, remote = two_stations
    uuid = local.shots.list_shots()[0].uuid
    relabel_visit(local, "a", 1, to="b", reason="wrong id")
    remote.shots.correct_eyes(uuid, "thermal", (1, 2, 3, 4))
    remote.shots.set_analysis(uuid, Analysis("newer"))
    remote.subjects.update_subject("c", consent=Consent(frozenset({"capture"})))
    assert merge_both_ways(local, remote).conflicts == []
    shot = local.shots.get_shot(uuid)
    assert (shot.subject, shot.eyes("thermal"), shot.analysis.method) == (
        "b",
        (1, 2, 3, 4),
        "newer",
    )
    assert local.subjects.get_subject("c").consent.scopes == {"capture"}


def test_merge_conflicting_labels_dispute_shot_until_relabelled(two_stations):
    local, remote = two_stations
    relabel_visit(local, "a", 1, to="b", reason="it is b")
    relabel_visit(remote, "a", 1, to="c", reason="it is c")
    (conflict,) = merge_both_ways(local, remote).conflicts
    assert conflict.values == ("subject b, week 1", "subject c, week 1")
    assert local.shots.list_shots(scope="sharing") == local.shots.list_shots(disputed=False) == []
    relabel_visit(remote, "b", 1, to="c", reason="we looked")
    assert merge_both_ways(local, remote).conflicts == []
    assert [shot.subject for shot in local.shots.list_shots(scope="sharing")] == ["c"]


def test_merge_conflicting_consents_give_intersection_without_erasure(two_stations):
    local, remote = two_stations
    local.subjects.update_subject("a", consent=Consent(frozenset({"capture", "matching"})))
    remote.subjects.update_subject(
        "a", consent=replace(FULL_CONSENT, retain_until=date(2020, 1, 1))
    )
    assert list_conflict_kinds(merge_both_ways(local, remote)) == ["consent"]
    assert local.subjects.get_subject("a").consent.scopes == {"capture", "matching"}
    assert local.subjects.get_subject("a").consent.expired
    assert erase_expired_subjects(local).subjects == ()


def test_merge_unrecorded_consent_is_no_conflict(two_stations):
    local, remote = two_stations
    enrol_subject(local, "d", consent=Consent())
    enrol_subject(remote, "d")
    assert merge_both_ways(local, remote).conflicts == []
    assert local.subjects.get_subject("d").consent == FULL_CONSENT


def test_merge_one_id_with_two_names_blocks_matching(two_stations):
    local, remote = two_stations
    for record, name, week in ((local, "Dee Dee", 1), (remote, "Eve Adams", 2)):
        enrol_subject(record, "d", name)
        save_captured_shot(record, "d", week)
    assert list_conflict_kinds(merge_both_ways(local, remote)) == ["name"]
    assert local.shots.list_shots(subject="d", scope="matching") == []
    assert local.subjects.list_names("d") == ["Dee Dee", "Eve Adams"]
    local.subjects.update_subject("d", name="Dee Dee")
    assert len(local.shots.list_shots(subject="d", scope="matching", disputed=False)) == 2


def test_merge_case_variants_and_duplicate_shots_are_conflicts(two_stations):
    local, remote = two_stations
    enrol_subject(local, "x1")
    enrol_subject(remote, "X1")
    for record in two_stations:
        save_captured_shot(record, "b")
    assert list_conflict_kinds(merge_both_ways(local, remote)) == ["case", "double"]
    join_subjects(local, "X1", "x1", reason="one person")
    resolve_dispute(local, "b", 1, reason="keep both")
    assert list_conflicts(local) == []


def test_merge_same_imported_files_are_conflict(two_stations):
    shared = build_new_shot("c")
    for record in two_stations:
        with record.shots.open_import_batch() as batch:
            batch.add_shot(shared)
            batch.add_shot(build_new_shot("c"))
    assert [len(conflict.shots) for conflict in merge_both_ways(*two_stations).conflicts] == [2]


def test_merge_withdrawal_applies_in_both_directions(two_stations, tmp_path):
    local, remote = two_stations
    save_captured_shot(remote, "a", 2)
    relabel_visit(remote, "a", 1, to="b", reason="a mistake")
    add_note(remote, "Díaz was late")
    traces = ("Díaz", *list_image_hashes(remote.shots.list_shots()))
    withdraw_subject(local, "a")
    assert merge_studies(local, [remote.path]).still_holding == [remote.path]
    assert find_files_containing(local.path, *traces) == []
    assert merge_studies(remote, [local.path]).erased == ["a"]
    assert find_files_containing(tmp_path, *traces) == []
    assert local.shots.list_shots(status=None) == remote.shots.list_shots(status=None) == []


def test_merge_withdrawal_follows_remote_join(two_stations):
    local, remote = two_stations
    save_captured_shot(local, "b")
    join_subjects(remote, "b", "a", reason="one person")
    withdraw_subject(local, "a")
    assert merge_both_ways(local, remote).erased == ["b"]
    assert (
        [subject.id for subject in local.subjects.list_subjects()],
        local.shots.list_shots(),
    ) == (
        ["c"],
        [],
    )


def test_merge_invalidates_checks_and_marks_calibrations_foreign(two_stations):
    local, remote = two_stations
    shot = save_captured_shot(remote, "b")
    remote.shots.set_checks(shot.uuid, [Check("time-lapse", Verdict.ALARM, "unlike b")])
    key = remote.calibrations.add_calibration({"k": 1})
    merge_studies(local, [remote.path])
    assert (local.shots.list_stale_shots(), local.shots.get_shot(shot.uuid).checks) == (
        [shot.uuid],
        (),
    )
    assert local.visits.get_visit("b", 1).disputed
    assert (
        local.calibrations.list_calibrations(),
        local.calibrations.get_calibration(key).data,
    ) == (
        [],
        {"k": 1},
    )
    assert shot.uuid not in [each.uuid for each in local.shots.list_latest_shots(9)]


def test_merge_alarm_naming_subject_outside_merged_gallery_stays_disputed(two_stations):
    local, remote = two_stations
    enrol_subject(local, "d", "Dee Dee")
    enrol_subject(remote, "d", "Eve Adams")
    uuid = save_captured_shot(remote, "b").uuid
    remote.shots.set_checks(uuid, [Check("time-lapse", Verdict.ALARM, "", "d")])
    merge_studies(local, [remote.path])
    local.shots.set_checks(uuid, [Check("time-lapse", Verdict.NO_DATA, "")])
    assert local.shots.get_shot(uuid).disputed


def test_merge_newer_analysis_brings_thermal_decoding(two_stations):
    local, remote = two_stations
    uuid = remote.shots.list_shots()[0].uuid
    capture = CaptureMetadata("op", frames={"thermal": FrameMetadata(planck=(1.0, 2.0, 1.0, 0.0))})
    remote.shots.set_image_decoding(uuid, "thermal", encoding="flir", size=(8, 6), capture=capture)
    remote.shots.set_analysis(uuid, Analysis("newer"))
    merge_studies(local, [remote.path])
    shot = local.shots.get_shot(uuid)
    assert (shot.images["thermal"].encoding, shot.images["thermal"].size) == ("flir", (8, 6))
    assert shot.capture.frames == capture.frames and verify_study(local).ok


def test_merge_corrupt_file_defers_its_shot(two_stations):
    local, remote = two_stations
    save_captured_shot(remote, "b")
    path = save_captured_shot(remote, "c").images["thermal"].path
    intact_bytes = path.read_bytes()
    path.write_bytes(b"rot")
    result = merge_studies(local, [remote.path])
    assert (result.shots, result.failed, verify_study(local).ok) == (1, [path], True)
    path.write_bytes(intact_bytes)
    assert merge_studies(local, [remote.path]).shots == 1


def test_merge_dry_run_or_refusal_changes_nothing(two_stations, create_record):
    local, remote = two_stations
    before = dump_record(local)
    save_captured_shot(remote, "b")
    withdraw_subject(remote, "a")
    result = merge_studies(local, [remote.path], dry_run=True)
    assert (result.shots, result.erased) == (1, ["a"])
    simulated = create_record("simulated")
    simulated.subjects.add_subject(Subject("s", consent=FULL_CONSENT))
    save_captured_shot(simulated, "s", simulated=True)
    for sources in ([remote.path, simulated.path], [local.path], [remote.path, local.path / "raw"]):
        with pytest.raises(StudyError):
            merge_studies(local, sources)
    with local.lock_study("capture"), pytest.raises(StudyLockedError):
        merge_studies(local, [remote.path])
    assert dump_record(local) == before


@pytest.fixture
def unrelated_studies(create_record, tmp_path):
    """Return a backed-up study with 001, and a pilot from which another 001 has withdrawn."""
    main, pilot = create_record("main"), create_record("pilot")
    for record, name in ((main, "Ana Díaz"), (pilot, "Bob Stone")):
        enrol_subject(record, "001", name)
        save_captured_shot(record, "001")
    create_backup(main, tmp_path / "backup")
    withdraw_subject(pilot, "001")
    return main, pilot


@pytest.mark.parametrize("target_index", [0, 1])
def test_merge_withdrawal_without_shared_evidence_quarantines(unrelated_studies, target_index):
    target, source = unrelated_studies[target_index], unrelated_studies[1 - target_index]
    result = merge_studies(target, [source.path])
    assert (result.erased, result.quarantined, result.still_holding) == ([], ["001"], [])
    assert len(target.shots.list_shots()) == 1 and verify_study(target).ok
    assert target.shots.list_shots(scope="matching") == []
    with pytest.raises(ConsentError):
        save_captured_shot(target, "001", 2)


def test_merge_after_dismissal_does_not_quarantine_again(unrelated_studies, tmp_path):
    main, pilot = unrelated_studies
    merge_studies(main, [pilot.path])
    assert len(list(tmp_path.glob("backup/raw/*/*"))) == 2
    dismiss_withdrawal(main, "001", reason="another person")
    assert merge_both_ways(main, pilot).quarantined == []
    assert len(pilot.shots.list_shots(scope="sharing")) == 1


def test_merge_confirmed_withdrawal_erases_study_and_backup(unrelated_studies, tmp_path):
    main, pilot = unrelated_studies
    merge_studies(main, [pilot.path])
    confirm_withdrawal(main, "001")
    assert find_files_containing(tmp_path, "Díaz") == list(tmp_path.glob("*/raw/*/*")) == []


@pytest.mark.parametrize("mistake", ["label", "join"])
def test_merge_station_with_since_corrected_mistake_erases_only_withdrawn_subject(
    two_stations, mistake
):
    local, remote = two_stations
    if mistake == "label":
        uuid = save_captured_shot(local, "a", 2).uuid
        merge_studies(remote, [local.path])
        relabel_visit(local, "a", 2, to="b", reason="wrong card")
    else:
        uuid = save_captured_shot(local, "b").uuid
        join_subjects(local, "b", "a", reason="mistake")
        merge_studies(remote, [local.path])
        separate_subject(local, "a", reason="two people")
    withdraw_subject(local, "a")
    merge_both_ways(local, remote)
    assert [(shot.uuid, shot.subject) for shot in remote.shots.list_shots()] == [(uuid, "b")]


def test_merge_consent_of_other_person_with_same_id_does_not_outlive_them(create_record):
    local, remote = create_record("local"), create_record("remote")
    for record, name in ((local, "Ana Díaz"), (remote, "Bob Stone")):
        enrol_subject(record, "001", name, replace(FULL_CONSENT, scopes=frozenset({"capture"})))
        save_captured_shot(record, "001")
    remote.subjects.update_subject("001", consent=FULL_CONSENT)
    merge_studies(local, [remote.path])
    withdraw_subject(local, "001", names=["Bob Stone"])
    assert (len(local.shots.list_shots()), local.shots.list_shots(scope="sharing")) == (1, [])


def test_merge_erased_visit_erases_its_shots_but_not_its_subject(two_stations):
    local, remote = two_stations
    erase_visit(remote, "a", 1)
    result = merge_studies(local, [remote.path])
    assert (result.erased_shots, result.erased, result.quarantined) == (1, [], [])
    assert local.subjects.get_subject("a").name == "Ana Díaz"


def test_merge_remote_refusal_lists_local_export_for_recall(two_stations, tmp_path):
    local, remote = two_stations
    local.exports.log_export(tmp_path / "sent", "folder", shots=[local.shots.list_shots()[0].uuid])
    remote.subjects.update_subject("a", consent=Consent(frozenset({"capture"})))
    (recall,) = merge_studies(local, [remote.path]).recalls
    assert recall.path == str(tmp_path / "sent")


def test_merge_of_withdrawal_after_relabel_to_that_subject_leaves_no_id(two_stations):
    local, remote = two_stations
    save_captured_shot(local, "b")
    merge_both_ways(local, remote)
    withdraw_subject(remote, "a")
    relabel_visit(local, "b", 1, to="a", to_week=2, reason="wrong card")
    result = merge_studies(local, [remote.path])
    assert (result.erased, result.quarantined) == (["a"], [])
    assert local.subjects.list_withdrawn_ids() == {"a"}


def apply_action(record, action, first, second, week):
    shots = record.shots.list_shots(subject=first, status=None)
    arguments = {"reason": "because"}
    actions = {
        "capture": lambda: save_captured_shot(record, first, week),
        "relabel": lambda: relabel_visit(record, first, 1, to=second, to_week=week, **arguments),
        "swap": lambda: swap_visits(record, first, second, 1, **arguments),
        "join": lambda: join_subjects(record, first, second, **arguments),
        "separate": lambda: separate_subject(record, first, **arguments),
        "settle": lambda: resolve_dispute(record, first, week, **arguments),
        "exclude": lambda: shots and exclude_shot(record, shots[0].uuid, **arguments),
        "include": lambda: shots and include_shot(record, shots[0].uuid, **arguments),
        "eyes": lambda: (
            shots and record.shots.correct_eyes(shots[0].uuid, "visible", (1, week, 9, 1))
        ),
        "consent": lambda: record.subjects.update_subject(
            first, consent=replace(FULL_CONSENT, form_version=second)
        ),
        "rename": lambda: record.subjects.update_subject(first, name=f"Name {second}"),
        "withdraw": lambda: withdraw_subject(record, first),
    }
    with suppress(StudyError):
        actions[action]()


ACTIONS = "capture relabel swap join separate settle exclude include eyes consent rename withdraw"
STEP = st.tuples(
    st.integers(0, 2),
    st.sampled_from(ACTIONS.split()),
    st.sampled_from("abc"),
    st.sampled_from("abc"),
    st.integers(1, 2),
)


@settings(max_examples=12, phases=[Phase.generate])  # shrinking whole studies takes minutes
@given(steps=st.lists(STEP, min_size=6, max_size=14))
def test_merge_any_order_or_repetition_gives_same_result(tmp_path_factory, steps):
    directory = tmp_path_factory.mktemp("stations")
    with Record.create(directory / "0") as record:
        for subject in "abc":
            enrol_subject(record, subject)
            save_captured_shot(record, subject)
    for number in "12":
        shutil.copytree(directory / "0", directory / number)
    with ExitStack() as stack:
        records = [stack.enter_context(Record.open(directory / number)) for number in "012"]
        for station, *step in steps:
            apply_action(records[station], *step)
    results = []
    for first, *others in list(permutations("012"))[::2]:
        with Record.open(shutil.copytree(directory / first, directory / f"from {first}")) as record:
            merge_studies(record, [directory / number for number in others])
            results.append(dump_record(record))
            merge_studies(record, [directory / others[0]])
            assert dump_record(record) == results[0]
            verification = verify_study(record)
            assert (verification.ok, verification.strays) == (True, ())


def test_join_of_unmatchable_alias_keeps_lookalike_disputed(two_stations):
    record, _ = two_stations
    enrol_subject(record, "d", consent=Consent(frozenset({"capture"})))
    uuid = save_captured_shot(record, "b").uuid
    record.shots.set_checks(uuid, [Check("time-lapse", Verdict.ALARM, "", "a")])
    join_subjects(record, "a", "d", reason="one person")
    assert record.shots.set_checks(uuid, []).disputed
