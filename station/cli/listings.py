"""Commands that list the contents of the catalogue."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any

import typer

from station.cli.options import DAY_FORMATS, JsonOption, StudyArgument, open_study
from station.cli.output import format_table, print_result

if TYPE_CHECKING:
    from sessions.model import Shot, Visit
    from sessions.operations.conflicts import Conflict
    from sessions.operations.summary import Flags

app = typer.Typer()

SubjectFilter = Annotated[str | None, typer.Option(help="Only this subject.")]
WeekFilter = Annotated[int | None, typer.Option(min=0, max=9999, help="Only this week.")]

_VISIT_ADVICE = {
    "disputed": "is disputed. Look at it, then `settle`, `relabel` or `swap`",
    "held": "may show someone else, whom no check can name any more. Look at it, then `erase`, "
    "`relabel` or `settle`",
    "unsure": "has an unsure check. Look at it, then `settle`",
    "unfinished": "has a shot that was never assessed. `capture` or `reprocess` finishes it",
    "misdated": "began on a date that contradicts the record. Check the computer's clock, then "
    "`settle` it, or plan that date with `session --add-day`",
}


def format_local_time(at: datetime | None) -> str:
    """Return `at` in local time to the minute, or nothing for None."""
    return f"{at.astimezone():%Y-%m-%d %H:%M}" if at else ""


def serialise_visit(visit: "Visit") -> dict[str, Any]:
    """Return the `--json` form of a visit."""
    return vars(visit) | {"conditions": sorted(visit.conditions)}


def serialise_shot(shot: "Shot") -> dict[str, Any]:
    """Return the `--json` form of a shot."""
    return {name: value for name, value in vars(shot).items() if not name.startswith("_")} | {
        "images": {name: asdict(image) for name, image in shot.images.items()},
        "eyes": {name: shot.eyes(name) for name in shot.images},
        "eyes_by": {name: shot.eyes_by(name) for name in shot.images},
        "checks": [vars(check) for check in shot.checks],
        "faults": [vars(fault) for fault in shot.analysis.faults] if shot.analysis else [],
    }


def format_conflict_lines(conflicts: Iterable["Conflict"]) -> list[str]:
    """Return two lines for each conflict: its values, then its effect and remedy."""
    lines = []
    for each in conflicts:
        location = f"subject {each.subject}" + ("" if each.week is None else f", week {each.week}")
        values = " | ".join(each.values) or "the stations differ"
        shots = f" (shots {' '.join(uuid[:8] for uuid in each.shots)})" if each.shots else ""
        lines += [
            f"Conflict over {each.kind}, {location}: {values}{shots}",
            f"  For now {each.meanwhile}. Settle it with {each.remedy}.",
        ]
    return lines


def _format_visit_flags(visit: "Visit") -> str:
    counts = {
        "pending": visit.pending,
        "refused": visit.refused,
        "overridden": visit.overrides,
        "unsure": visit.unsure,
        "to recheck": visit.stale,
    }
    state = ["disputed"] if visit.disputed else ["settled"] * visit.settled
    return ", ".join(state + [f"{count} {name}" for name, count in counts.items() if count])


def _format_annotations(visit: "Visit") -> str:
    answers = [f"{question}={answer}" for question, answer in visit.covariates.items()]
    return "; ".join([*answers, *visit.note.splitlines()])


def _format_id_row(label: str, subjects: Sequence[str]) -> tuple[str, str]:
    return label, f"{len(subjects)}  {', '.join(subjects)}"


@app.command("status")
def show_status(study: StudyArgument, as_json: JsonOption = False) -> None:
    """Show the study's counts, disk space, backups and flags."""
    with open_study(study) as opened:
        result, flags = opened.status(), opened.flags()
    counts = {
        name: int(value) if isinstance(value, int) else len(value)
        for name, value in vars(flags).items()
    }
    flag_summary = ", ".join(f"{count} {name}" for name, count in counts.items() if count)
    shots = ", ".join(f"{count} {name}" for name, count in sorted(result.shots.items()))
    backups = [
        ("Backup", f"{each.path}  {format_local_time(each.at) or 'unfinished'}")
        for each in result.backups
    ]
    rows = [
        (
            "Subjects",
            f"{result.subjects}" + f", and {result.withdrawn} erased" * bool(result.withdrawn),
        ),
        ("Sessions", result.sessions),
        ("Visits", result.visits),
        ("Shots", shots or 0),
        ("Disk", f"room for {result.visits_remaining:,} more visits"),
        *(backups or [("Backup", "none yet")]),
        (
            "Flags",
            f"{flag_summary.replace('_', ' ')} (see: station flags)" if flag_summary else "none",
        ),
    ]
    title = f"{study}" + " (SIMULATED)" * bool(result.simulated)
    print_result(as_json, asdict(result) | {"flags": counts}, format_table(("Study", title), rows))


@app.command("sessions")
def list_sessions(study: StudyArgument, as_json: JsonOption = False) -> None:
    """List the sessions, with their days and attendance."""
    with open_study(study) as opened:
        result, visit_counts = opened.sessions(), opened.count_visits_by_week()
    data = [asdict(each) | {"visits": visit_counts.get(each.week, 0)} for each in result]
    rows = [
        (each.week, visit_counts.get(each.week, 0), " ".join(map(str, each.days)))
        for each in result
    ]
    print_result(as_json, data, format_table(("week", "visits", "days"), rows))


@app.command("session")
def show_session(
    study: StudyArgument,
    week: Annotated[int | None, typer.Argument(min=0, max=9999, show_default="today's")] = None,
    add_day: Annotated[
        list[datetime] | None, typer.Option(formats=DAY_FORMATS, help="Plan a day of the session.")
    ] = None,
    remove_day: Annotated[
        list[datetime] | None, typer.Option(formats=DAY_FORMATS, help="Cancel a day.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Show one session: its days, no-shows, partial visits, overrides and disputes."""
    with open_study(study) as opened:
        week = opened.propose_week() if week is None else week
        conditions = opened.protocol.shots
        if add_day or remove_day:
            opened.set_session_days(
                week,
                add=[day.date() for day in add_day or ()],
                remove=[day.date() for day in remove_day or ()],
            )
        result = opened.session_summary(week, conditions)
    groups = {
        "done": [visit.subject for visit in result.done],
        "partial": [visit.subject for visit in result.partial],
        "waiting": [visit.subject for visit in result.waiting],
        "expected": list(result.expected),
        "excused": list(result.excused),
        "no_shows": list(result.no_shows),
        "disputes": [visit.subject for visit in result.disputes],
    }
    rows = [
        ("Days", " ".join(map(str, result.days)) or "none yet"),
        *(_format_id_row(name.replace("_", "-").capitalize(), ids) for name, ids in groups.items()),
        ("Overrides", len(result.overrides)),
        *(("", f"{shot.subject} {shot.condition}: {shot.override}") for shot in result.overrides),
    ]
    overrides = [serialise_shot(shot) for shot in result.overrides]
    data = {"week": week, "days": result.days, **groups, "overrides": overrides}
    print_result(as_json, data, format_table(("Week", str(week)), rows))


@app.command("visits")
def list_visits(
    study: StudyArgument,
    subject: SubjectFilter = None,
    week: WeekFilter = None,
    as_json: JsonOption = False,
) -> None:
    """List visits."""
    with open_study(study) as opened:
        key = None if subject is None else opened.subject(subject).id
        result = opened.visits(subject=key, week=week)
    rows = [
        (
            each.subject,
            each.week,
            each.accepted,
            format_local_time(each.confirmed_at),
            _format_visit_flags(each),
            _format_annotations(each),
        )
        for each in result
    ]
    header = ("subject", "week", "accepted", "consent confirmed", "flags", "notes")
    print_result(as_json, [serialise_visit(visit) for visit in result], format_table(header, rows))


def _format_shot_remarks(shot: "Shot") -> str:
    checks = [f"{check.kind}: {check.verdict}" for check in shot.checks]
    faults = [fault.code for fault in shot.analysis.faults] if shot.analysis else []
    override = [f"accepted anyway: {shot.override}"] * bool(shot.override)
    return "; ".join(["checks to be recomputed"] * shot.checks_stale + checks + faults + override)


@app.command("shots")
def list_shots(
    study: StudyArgument,
    subject: SubjectFilter = None,
    week: WeekFilter = None,
    condition: Annotated[list[str] | None, typer.Option(help="Only this condition.")] = None,
    status: Annotated[
        str | None, typer.Option(help="pending, accepted, refused, superseded or excluded.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """List shots. Commands that take a shot accept the start of its UUID."""
    from sessions.model import Status
    from station.exchange.selection import Selection

    if status and status not in list(Status):
        raise typer.BadParameter(f"choose from {', '.join(Status)}", param_hint="--status")
    with open_study(study) as opened:
        selection = Selection(subject, week, condition or None, statuses=status or None)
        result = opened.list_shot_metadata(selection)
    if as_json:
        print_result(True, [serialise_shot(shot) for shot in result], "")
        return
    rows = [
        (s.uuid[:8], s.subject, s.week, s.condition, s.status, _format_shot_remarks(s))
        for s in result
    ]
    print_result(
        False,
        None,
        format_table(("shot", "subject", "week", "condition", "status", "remarks"), rows),
    )


def format_flag_lines(flags: "Flags") -> list[str]:
    """Return one instruction for each flag."""
    from sessions.operations import withdrawal
    from sessions.storage.backups import format_same_disk_warning

    lines = [
        *withdrawal.format_quarantine_lines(flags.quarantined),
        *(
            f"Subject {key} is past the retention date. `expire` erases it."
            for key in flags.expired
        ),
        *(
            f"Subject {visit.subject}, week {visit.week} {advice}."
            for kind, advice in _VISIT_ADVICE.items()
            for visit in getattr(flags, kind)
            if kind != "disputed" or visit not in flags.held
        ),
        *format_conflict_lines(flags.conflicts),
        *(
            f"{line} (then: `recall --done`)"
            for line in withdrawal.format_recall_lines(flags.recalls)
        ),
        *(
            f"The backup {each.path} holds what was erased or revoked. Attach it, then `backup`."
            for each in flags.unpurged
        ),
        *withdrawal.format_stray_lines(flags.strays),
    ]
    if flags.erasure_unfinished:
        lines.append("An erasure is unfinished. Close other programs, then run `flags` again.")
    if flags.stale_checks:
        lines.append(
            f"The checks of {flags.stale_checks} shots are stale. `recheck` recomputes them."
        )
    if flags.unbacked_shots:
        lines.append(f"{flags.unbacked_shots:,} shots are not backed up. `backup` copies them.")
    return [*lines, *map(format_same_disk_warning, flags.same_disk_backups)]


@app.command("flags")
def show_flags(study: StudyArgument, as_json: JsonOption = False) -> None:
    """Show what needs attention: disputes, conflicts, recalls, backups and data to erase."""
    with open_study(study) as opened:
        flags = opened.flags()
    data = asdict(flags) | {
        kind: list(map(serialise_visit, getattr(flags, kind))) for kind in _VISIT_ADVICE
    }
    print_result(as_json, data, "\n".join(format_flag_lines(flags)) or "Nothing needs attention.")


@app.command("audit")
def list_events(
    study: StudyArgument,
    subject: SubjectFilter = None,
    week: WeekFilter = None,
    action: Annotated[str | None, typer.Option(help="Only this action, such as note.")] = None,
    as_json: JsonOption = False,
) -> None:
    """List the audit log and the notes: who did what, when and why."""
    with open_study(study) as opened:
        events = opened.audit(subject=subject, week=week, action=action)
    rows = [
        (
            *(format_local_time(event.at), event.operator, event.action),
            (event.subject or "") + (f" (from {event.other})" if event.other else ""),
            "" if event.week is None else event.week,
            " ".join(": ".join(filter(None, (event.detail, event.reason))).split()),
        )
        for event in events
    ]
    header = ("when", "who", "action", "subject", "week", "what and why")
    print_result(as_json, [vars(event) for event in events], format_table(header, rows))
