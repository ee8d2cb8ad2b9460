from datetime import date

import openpyxl
import pytest

from sessions.errors import StudyError
from sessions.formats.tables import TableError
from sessions.model import Consent
from sessions.operations.corrections import join_subjects
from sessions.operations.roster_import import (
    RosterOptions,
    get_attendance,
    import_roster,
    preview_roster,
)
from sessions.operations.withdrawal import withdraw_subject
from sessions.record import Record
from tests.support.records import enrol_subject, find_files_containing, save_captured_shot


@pytest.fixture
def record(tmp_path):
    with Record.create(tmp_path / "study") as record:
        yield record


@pytest.fixture
def import_text(record, tmp_path):
    def run_import(text, **options):
        (tmp_path / "roster.csv").write_text(text, encoding="utf-8")
        return import_roster(record, tmp_path / "roster.csv", RosterOptions(**options))

    return run_import


def get_scopes(record):
    return {each.id: set(each.consent.scopes) for each in record.subjects.list_subjects()}


def test_import_roster_consent_and_covariate_columns_are_stored(record, import_text):
    import_text(
        "ID,Name,Scopes,Form version,Consent date,Retention date,Age\n"
        "007,Zoë Ång,capture matching,v2,15/01/2026,01/06/2099,21\n"
    )
    subject = record.subjects.get_subject("007")
    assert (subject.name, subject.covariates) == ("Zoë Ång", {"age": "21"})
    expected = frozenset({"capture", "matching"})
    assert subject.consent == Consent(expected, "v2", date(2026, 1, 15), date(2099, 6, 1))


def test_import_roster_two_name_columns_form_one_name(record, import_text):
    import_text("id,first name,last name\n1,Ann,Lee\n")
    assert (record.subjects.get_subject("1").name, record.subjects.get_subject("1").covariates) == (
        "Ann Lee",
        {},
    )


def test_import_roster_no_consent_columns_take_scopes_option_only(record, import_text):
    assert import_text("id,name\n1,Ann\n2,Bo\n").without_consent == ("1", "2")
    assert get_scopes(record) == {"1": set(), "2": set()}
    import_text("id,name\n1,Ann\n2,Bo\n", scopes="capture")
    assert get_scopes(record) == {"1": {"capture"}, "2": {"capture"}}


@pytest.mark.parametrize(
    "text",
    [
        "id,name,consent\n1,Ann,yes\n2,Bo,no\n3,Cy,\n",
        "id,name,capture,matching,sharing\n1,Ann,x,Yes,no\n2,Bo,no,no,no\n3,Cy,,,\n",
        "id,name,scopes\n1,Ann,capture;matching\n2,Bo,none\n3,Cy,\n",
    ],
)
def test_import_roster_scopes_option_does_not_override_row(record, import_text, text):
    import_text(text, scopes="capture,matching")
    assert get_scopes(record) == {"1": {"capture", "matching"}, "2": set(), "3": set()}


def test_import_roster_single_scope_column_leaves_others_to_option(record, import_text):
    import_text("id,name,sharing\n1,Ann,yes\n2,Bo,\n", scopes="capture,sharing")
    assert get_scopes(record) == {"1": {"capture", "sharing"}, "2": {"capture"}}


def test_import_roster_repeated_changes_nothing(record, import_text):
    text = "id,name,scopes,age\n1,Ann,all,20\n1,Ann,all,20\n2,Bo,none,\n"
    import_text(text)
    before = record.subjects.list_subjects(), record.audit_log.list_events()
    result = import_text(text)
    assert (result.added, result.updated, result.unchanged) == (0, 0, 2)
    assert (record.subjects.list_subjects(), record.audit_log.list_events()) == before


@pytest.mark.parametrize("remaining", [set(), {"capture"}])
def test_import_roster_old_file_does_not_undo_revocation(record, import_text, remaining):
    text = "id,name,scopes\n1,Ann,capture sharing\n"
    import_text(text)
    record.subjects.update_subject("1", consent=Consent(frozenset(remaining)))
    assert import_text(text).consent_kept == ("1",)
    assert get_scopes(record) == {"1": remaining}
    import_text(text, widen_consent=True)
    assert get_scopes(record) == {"1": {"capture", "sharing"}}


def test_import_roster_narrower_scopes_do_not_extend_retention(record, import_text):
    import_text("id,name,scopes,retain_until\n1,Ann,all,2098-01-01\n")
    import_text("id,name,scopes,retain_until\n1,Ann,capture,2099-01-01\n")
    consent = record.subjects.get_subject("1").consent
    assert (consent.scopes, consent.retain_until) == ({"capture"}, date(2098, 1, 1))


def test_import_roster_invalid_rows_are_all_listed(record, import_text):
    enrol_subject(record, "007", "Ann Lee")
    enrol_subject(record, "s1", "Bo Ek")
    with pytest.raises(TableError) as error:
        import_text(
            "id,name,scopes,consent_date\n"
            "fine,Cy,all,\n,Di,all,\nb,Ed,shareing,\nc,Fa,all,soon\nfine,Gu,all,\nFINE,Hy,all,\n"
            "7,Ann Lee,all,\nS1,Bo Ek,all,\n007,Someone Else,all,\n1.2E+11,Io,all,\nd,#N/A,all,\n"
            "e,,,\n"
        )
    causes = ["id is empty", "not a scope", "not a date", "also in row 2", "only by case"]
    causes += ["leading zeros", "only by case", "--rename", "into a number", "#N/A", "no name"]
    lines = str(error.value).splitlines()[1:]
    for number, (line, cause) in enumerate(zip(lines, causes, strict=True), 3):
        assert line.startswith(f"  row {number}: ") and cause in line
    assert set(get_scopes(record)) == {"007", "s1"}


def test_import_roster_withdrawn_subject_is_skipped(record, import_text):
    text = "id,name\n1,Quintessa Vandermeer\n2,Bo\n"
    import_text(text)
    withdraw_subject(record, "1")
    assert import_text(text).withdrawn == ("1",)
    assert not find_files_containing(record.path, "Quintessa")


def test_get_attendance_counts_accepted_conditions_by_week(record):
    enrol_subject(record, "007", "Ann")
    enrol_subject(record, "b", "Bo")
    for week, condition in (1, "FA-LM"), (1, "FB-LM"), (3, "FA-LM"):
        save_captured_shot(record, "007", week, condition)
    header = ["id", "week_1", "week_3", "weeks_attended"]
    assert get_attendance(record) == (header, [["007", 2, 1, 2], ["b", 0, 0, 0]])


@pytest.mark.parametrize("widen", [False, True])
def test_import_roster_joined_ids_get_narrower_consent(record, import_text, widen):
    import_text("id,name,scopes,age\n1,Ann,all,20\n2,Ann,all,21\n")
    join_subjects(record, "1", "2", reason="enrolled twice")
    for _ in range(2):
        import_text("id,name,scopes,age\n1,Ann,capture,20\n2,Ann,all,21\n", widen_consent=widen)
        assert get_scopes(record) == {"1": {"capture"}}
        assert record.subjects.get_subject("1").covariates == {"age": "20"}


@pytest.mark.parametrize(
    "heading",
    [
        "Consented",
        "Consent given?",
        "Consent (Y/N)",
        "Consent signed",
        "Informed consent",
        "Signed",
        "Consent form",
        "Consent to participate",
        "Consent to sharing",
        "OK to share?",
        "Data sharing",
    ],
)
def test_import_roster_refusal_under_usual_heading_overrides_scopes_option(
    record, import_text, heading
):
    import_text(f"ID,Name,{heading}\n1,Ann,Yes\n2,Bo,No\n3,Cy,\n", scopes="all")
    assert ["sharing" in scopes for scopes in get_scopes(record).values()] == [True, False, False]


@pytest.mark.parametrize(
    ("heading", "value"),
    [
        *(("Consent to recontact", "no"), ("Do not share", "x"), ("No consent", "x")),
        *(("Retention (years)", "5"), ("Photos OK", "no"), ("Einwilligung", "nein")),
        *(("Q7", "No"), ("Notes", "withdrew by phone"), ("Status", "Declined"), ("", "no")),
    ],
)
def test_import_roster_possible_consent_column_needs_column_option(
    record, import_text, heading, value
):
    text = f"id,{heading},name\n1,{value},Ann\n"
    with pytest.raises(TableError, match=r'--column ".*=FIELD"'):
        import_text(text, scopes="all")
    assert not record.subjects.list_subjects()
    result = import_text(text, columns={heading or "column 2": "ignore"})
    assert list(result.columns.values()) == ["id", "ignore", "name"]


def test_import_roster_column_option_assigns_fields(record, import_text):
    columns = {"Badge": "id", "publish?": "sharing", "Consent": "covariate"}
    import_text("Badge,Publish?,Consent\n7,no,verbal\n", scopes="all", columns=columns)
    assert get_scopes(record) == {"7": {"capture", "matching"}}
    assert record.subjects.get_subject("7").covariates == {"consent": "verbal"}


@pytest.mark.parametrize(
    ("columns", "cause"),
    [({"age": "sharring"}, "cannot be read as"), ({"agee": "ignore"}, "has no column 'agee'")],
)
def test_import_roster_mistyped_column_option_is_rejected(import_text, columns, cause):
    with pytest.raises(StudyError, match=cause):
        import_text("id,age\n1,20\n", columns=columns)


def test_import_roster_ordinary_covariates_are_not_taken_for_consent(record, import_text):
    import_text("id,Glasses,Agreeableness,Design,Day\n1,no,3,B,12\n")
    assert len(record.subjects.get_subject("1").covariates) == 4


@pytest.mark.parametrize(
    "text",
    [
        "id,consent,Consent signed\n1,yes,yes\n2,yes,no\n",
        "id,Consented\n1,31 Jan 2026\n2,\n",
        "id,consent\n1,I agree\n2,I do not agree\n",
        "id,Consent,,\n,Capture,Matching,Sharing\n1,y,y,y\n2,n,n,n\n",
        ",,,Consented\nid,first name,last name,\n1,A,B,yes\n2,C,D,no\n",
        "id,Withdrawn\n1,\n2,2026-02-01\n",
    ],
)
def test_import_roster_other_consent_forms_keep_refusal(record, import_text, text):
    import_text(text, scopes="all")
    assert get_scopes(record) == {"1": {"capture", "matching", "sharing"}, "2": set()}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id,consent\n1,✓\n2,x\n", "both x and check marks"),
        ("id,consent\n1,yes but no sharing\n", "Write yes or no"),
        ("id,consent\n1,refused 3 Jan 2026\n", "Write yes or no"),
        (",Opted out of,\nid,matching,sharing\n1,,x\n", "'sharing' may state consent"),
        ("id,scopes,sharing\n1,all,no\n", "own column says no"),
        ("id,scopes\n1,all\nPrinted on Monday,\n2,all\n", "a heading or a note"),
        ("Participant,Age\nAnn Lee,20\nBo Ek,21\n", "seems to hold names"),
        ("Badge,Name\n1,Ann\n", "HEADING=id"),
    ],
)
def test_import_roster_ambiguous_cell_is_rejected(import_text, text, cause):
    with pytest.raises(TableError, match=cause):
        import_text(text, scopes="all")


def test_import_roster_withdrawn_row_revokes_scopes_and_stores_no_name(record, import_text):
    import_text("id,name,scopes,consent_date\n1,Ann,all,2026-03-01\n")
    result = import_text("id,name,withdrawn,consent_date\n1,Ann,yes,2026-01-01\n2,Quintessa,x,\n")
    assert result.marked_withdrawn == ("1", "2")
    import_text("id\n1\n2\n", scopes="all")
    assert get_scopes(record) == {"1": set(), "2": set()}
    assert not find_files_containing(record.path, "Quintessa")


def test_import_roster_refusal_of_unasked_subject_binds_later_imports(record, import_text):
    for text in ("id\n1\n", "id,consent\n1,no\n"):
        import_text(text)
    assert import_text("id\n1\n", scopes="all").consent_kept == ("1",)


@pytest.mark.parametrize(
    ("header", "cells", "name"),
    [
        ("Student ID,Name", "Ana Diaz", "Ana Diaz"),
        ("Subject number,Firstname,Lastname", "Ana,Diaz", "Ana Diaz"),
        ("Participant #,Name,Surname", "Ana,Diaz", "Ana Diaz"),
        ("SubjectID,Family name,Given name(s)", "Diaz,Ana", "Ana Diaz"),
        ("ID,Full name,First name,Last name", "Ana Diaz,Ana,Diaz", "Ana Diaz"),
        ("id,scopes", "all", ""),
    ],
)
def test_import_roster_usual_headings_give_id_and_name(record, import_text, header, cells, name):
    import_text(f"{header}\n001,{cells}\n")
    subject = record.subjects.get_subject("001")
    assert (subject.name, subject.covariates) == (name, {})


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("Slot", "Tuesday 2:30 pm"),
        ("Time,Day", "14:30:00,Tue"),
        ("Appointment", "2026-03-03T14:30:00"),
    ],
)
def test_import_roster_contacts_and_slot_are_not_covariates(record, import_text, header, cells):
    text = f"id,E-mail,Reach,{header}\n1,ann@example.org,555 0100,{cells}\n"
    import_text(text, columns={"Reach": "phone"})
    subject = record.subjects.get_subject("1")
    assert (subject.email, subject.phone) == ("ann@example.org", "555 0100")
    assert (str(subject.slot), subject.covariates) == ("Tue 14:30", {})
    assert import_text(text, columns={"Reach": "phone"}).unchanged == 1


def test_import_roster_hidden_refusal_of_known_subject_is_rejected(record, import_text, tmp_path):
    workbook = openpyxl.Workbook()
    for cells in (("id", "sharing"), ("1", "yes"), ("2", "no")):
        workbook.active.append(cells)
    workbook.active.row_dimensions[3].hidden = True
    workbook.save(path := tmp_path / "roster.xlsx")
    result = import_roster(record, path, RosterOptions())
    assert set(get_scopes(record)) == {"1"}
    assert "hidden rows were not read: 3" in result.list_notices()[0]
    import_text("id,scopes\n2,all\n")
    with pytest.raises(TableError, match="row 3: this hidden row narrows"):
        import_roster(record, path, RosterOptions())


def test_preview_roster_reports_errors_and_changes_nothing(record, tmp_path):
    (path := tmp_path / "roster.csv").write_text("Badge,Name,Publish\n7,Ann,no\n", "utf-8")
    preview = preview_roster(record, path, RosterOptions())
    assert [column.samples for column in preview.columns] == [("7",), ("Ann",), ("no",)]
    assert len(preview.errors) == 2 and preview.columns[2].problem
    options = RosterOptions("all", columns={"Badge": "id", "Publish": "sharing"})
    preview = preview_roster(record, path, options)
    assert (preview.errors, record.subjects.list_subjects()) == ((), [])
    assert preview.subjects[0].consent.scopes == {"capture", "matching"}
    assert import_roster(record, path, options) == preview.result
