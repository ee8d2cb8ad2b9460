"""Commands for appointments: the semester plan, the queue, absences, and printed documents."""

from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from station.cli.corrections import SubjectArgument, WeekOption
from station.cli.listings import serialise_visit
from station.cli.options import DAY_FORMATS, JsonOption, OperatorOption, StudyArgument, open_study
from station.cli.output import format_table, print_result, show_progress

if TYPE_CHECKING:
    from sessions.operations.schedule import Appointment

app = typer.Typer()

CurrentWeekOption = Annotated[
    int | None, typer.Option(min=0, max=9999, show_default="today's", help="The session's week.")
]


def _format_remarks(appointment: "Appointment") -> str:
    note = appointment.visit.note.splitlines() if appointment.visit else []
    return "; ".join(filter(None, ("make-up" * appointment.is_makeup, appointment.reason, *note)))


def print_appointments(appointments: list["Appointment"], as_json: bool) -> None:
    """Print `appointments` as a table or as JSON."""
    data: list[dict[str, Any]] = [
        vars(each) | {"visit": each.visit and serialise_visit(each.visit)} for each in appointments
    ]
    rows = [
        (
            *(each.subject, each.week, each.status.replace("_", " "), each.day or ""),
            f"{each.start:%H:%M}" if each.start else "",
            "" if each.indoors_s is None else f"{each.indoors_s // 60:.0f} min",
            _format_remarks(each),
        )
        for each in appointments
    ]
    header = ("subject", "week", "status", "day", "time", "indoors", "remarks")
    print_result(as_json, data, format_table(header, rows))


@app.command("plan")
def plan_semester(
    study: StudyArgument,
    *,
    start: Annotated[datetime, typer.Option(formats=DAY_FORMATS, help="The first day.")],
    weeks: Annotated[int, typer.Option(help="The number of weekly sessions.")],
    weekdays: Annotated[
        str | None, typer.Option(show_default="that of --start", help="Such as Tue,Thu or Mon-Fri.")
    ] = None,
    holiday: Annotated[
        list[str] | None, typer.Option(help="A date, or a range such as 2027-03-08..2027-03-12.")
    ] = None,
    first_week: Annotated[
        int | None, typer.Option(show_default="the next", help="The number of the first session.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the plan.")] = False,
    operator: OperatorOption,
    as_json: JsonOption = False,
) -> None:
    """Plan the days of a semester's sessions."""
    with open_study(study) as opened:
        sessions = opened.plan_semester(
            start.date(),
            weeks,
            weekdays=weekdays,
            holidays=holiday or (),
            first_week=first_week,
            dry_run=dry_run,
            operator=operator,
        )
    rows = [(each.week, "  ".join(f"{day:%a} {day}" for day in each.days)) for each in sessions]
    print_result(as_json, list(map(asdict, sessions)), format_table(("week", "days"), rows))


@app.command("queue")
def show_queue(
    study: StudyArgument, week: CurrentWeekOption = None, as_json: JsonOption = False
) -> None:
    """Show today's queue in order of slot, with who is waiting and who is late."""
    with open_study(study) as opened:
        print_appointments(
            opened.get_queue(opened.propose_week() if week is None else week), as_json
        )


@app.command("arrive")
def record_arrival(
    study: StudyArgument,
    subject: SubjectArgument,
    *,
    week: CurrentWeekOption = None,
    clear: Annotated[bool, typer.Option("--clear", help="Make the time indoors unknown.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Start or restart a subject's time indoors."""
    with open_study(study) as opened:
        week = opened.propose_week() if week is None else week
        key, arrived_at = opened.subject(subject).id, None
        if clear:
            opened.clear_arrival(key, week)
        else:
            arrived_at = opened.record_arrival(key, week).arrived_at
    text = f"Subject {key}, week {week}: time indoors {'cleared' if clear else 'starts now'}."
    print_result(as_json, {"subject": key, "week": week, "arrived_at": arrived_at}, text)


@app.command("excuse")
def excuse_absence(
    study: StudyArgument,
    subject: SubjectArgument,
    *,
    week: WeekOption,
    makeup_day: Annotated[
        datetime | None, typer.Option(formats=DAY_FORMATS, help="Move the appointment to this day.")
    ] = None,
    makeup_time: Annotated[
        datetime | None, typer.Option(formats=["%H:%M"], help="The time on the make-up day.")
    ] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Expect them at their slot again.")] = False,
    reason: Annotated[str, typer.Option(help="Why, for the audit log.")] = "",
    operator: OperatorOption,
    as_json: JsonOption = False,
) -> None:
    """Excuse a subject's absence in one week, or move them to a make-up day."""
    if undo and (makeup_day or makeup_time):
        raise typer.BadParameter("give either --makeup-day or --undo")
    with open_study(study) as opened:
        if undo:
            opened.clear_absence(subject, week, operator=operator)
        else:
            opened.excuse_absence(
                subject,
                week,
                makeup_day=makeup_day.date() if makeup_day else None,
                makeup_time=makeup_time.time() if makeup_time else None,
                reason=reason,
                operator=operator,
            )
        print_appointments(
            [a for a in opened.list_subject_weeks(subject) if a.week == week], as_json
        )


@app.command("cards")
def write_cards(
    study: StudyArgument,
    out: Annotated[Path, typer.Argument(help="The PDF file to write.")],
    *,
    subject: Annotated[list[str] | None, typer.Option(help="Only this subject.")] = None,
    names: Annotated[
        bool, typer.Option("--names", help="Print names too. The file enters the export log.")
    ] = False,
    paper: Annotated[str, typer.Option(help="a4 or letter.")] = "a4",
    operator: OperatorOption,
    as_json: JsonOption = False,
) -> None:
    """Write printable cards with each subject's id as a barcode."""
    with open_study(study) as opened, show_progress("Writing cards") as progress:
        count = opened.write_cards(
            out,
            subjects=subject or None,
            names=names,
            paper=paper,
            operator=operator,
            progress=progress,
        )
    print_result(as_json, {"path": out, "cards": count}, f"Wrote {count:,} cards to {out}.")


@app.command("attendance-sheet")
def write_attendance_sheet(
    study: StudyArgument,
    out: Annotated[Path, typer.Argument(help="The .xlsx or .csv file to write.")],
    *,
    week: Annotated[list[int] | None, typer.Option(help="Only this week.")] = None,
    operator: OperatorOption,
    as_json: JsonOption = False,
) -> None:
    """Write the named attendance sheet for paying volunteers. It enters the export log."""
    with open_study(study) as opened:
        count = opened.write_attendance_sheet(out, weeks=week or None, operator=operator)
    text = f"Wrote the attendance of {count:,} subjects to {out}. It has names: keep it private."
    print_result(as_json, {"path": out, "subjects": count}, text)
