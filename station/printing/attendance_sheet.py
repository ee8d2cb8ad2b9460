"""The named attendance sheet, by which volunteers are paid."""

from collections.abc import Collection, Sequence
from pathlib import Path

from sessions.formats.tables import format_csv
from sessions.operations.schedule import Appointment, AppointmentStatus, list_appointments
from sessions.record import Record
from station.errors import StationError
from station.printing.output import get_printable_name, validate_output_path, write_document

_ATTENDED = (AppointmentStatus.DONE, AppointmentStatus.PARTIAL)


def _format_cell(appointment: Appointment) -> str:
    visit, status = appointment.visit, appointment.status
    if visit is None or status not in _ATTENDED:
        return {AppointmentStatus.EXCUSED: "excused", AppointmentStatus.NO_SHOW: "absent"}.get(
            status, ""
        )
    text = f"{visit.confirmed_at.astimezone():%Y-%m-%d}" if visit.confirmed_at else "attended"
    return (
        text + " (partial)" * (status is AppointmentStatus.PARTIAL) + " (disputed)" * visit.disputed
    )


def _write_workbook(path: Path, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    from openpyxl import Workbook
    from openpyxl.styles import Font
    from openpyxl.utils import get_column_letter

    workbook = Workbook()
    sheet = workbook.worksheets[0]
    sheet.title, sheet.freeze_panes, sheet.print_title_rows = "Attendance", "C2", "1:1"
    sheet.page_setup.orientation = "landscape"
    for row in (header, *rows):
        sheet.append(list(row))
    for number, cells in enumerate(sheet.iter_cols(), 1):
        cells[0].font = Font(bold=True)
        width = max(len(str(cell.value or "")) for cell in cells)
        sheet.column_dimensions[get_column_letter(number)].width = width + 3
        for cell in cells:
            if isinstance(cell.value, str):
                cell.data_type = "s"  # text that starts with = would be stored as a formula
    sheet.column_dimensions[get_column_letter(len(header))].width = 30  # for signatures
    with path.open("wb") as file:
        workbook.save(file)


def write_attendance_sheet(
    record: Record,
    path: Path | str,
    *,
    weeks: Collection[int] | None = None,
    conditions: Collection[str] | None = None,
    operator: str = "",
) -> int:
    """Write each subject's name and attendance in `weeks` as CSV or XLSX. Return the row count.

    A visit that lacks one of `conditions` is marked as partial, and counts as attended.
    """
    path = validate_output_path(record, path, (".xlsx", ".csv"))
    with record.catalogue.read():
        known_weeks = [session.week for session in record.visits.list_sessions()]
        if unknown := set(weeks or ()).difference(known_weeks):
            raise StationError(f"The study has no week {min(unknown)}. See: station sessions")
        selected = [week for week in known_weeks if weeks is None or week in weeks]
        subjects = record.subjects.list_subjects()
        columns = [list_appointments(record, week, conditions=conditions) for week in selected]
    header = ["id", "name", *(f"week {week}" for week in selected), "visits", "signature"]
    rows: list[list[object]] = []
    for subject, *appointments in zip(subjects, *columns, strict=True):
        name = get_printable_name(subject) or "(name withheld)" * bool(subject.name)
        visit_count = sum(each.status in _ATTENDED for each in appointments)
        rows.append([subject.id, name, *map(_format_cell, appointments), visit_count, ""])
    ids = [subject.id for subject in subjects]
    with write_document(record, path, "attendance sheet", ids, operator) as partial_path:
        if path.suffix.lower() == ".xlsx":
            _write_workbook(partial_path, header, rows)
        else:  # Excel reads UTF-8 only after a byte order mark
            partial_path.write_bytes(format_csv(header, rows).encode("utf-8-sig"))
    return len(rows)
