"""Commands that correct the record."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from station.cli.listings import format_conflict_lines, serialise_shot, serialise_visit
from station.cli.options import JsonOption, OperatorOption, StudyArgument, open_study
from station.cli.output import print_message, print_result

if TYPE_CHECKING:
    from sessions.model import Shot, Visit
    from station.study import Study

app = typer.Typer()

SubjectArgument = Annotated[str, typer.Argument(metavar="SUBJECT", help="The subject's id.")]
WeekOption = Annotated[int, typer.Option(min=0, max=9999, help="The visit's week.")]
ShotArgument = Annotated[str, typer.Argument(help="The shot's UUID, or its start.")]
ReasonOption = Annotated[str, typer.Option(help="Why, for the audit log.")]


def print_recalls(study: "Study", *subjects: str) -> list[dict[str, Any]]:
    """Print the shared exports that `subjects` do not consent to, and return them for JSON."""
    from sessions.operations.withdrawal import format_recall_lines

    exports = dict.fromkeys(export for key in subjects for export in study.list_recalls(key))
    for line in format_recall_lines(exports):
        print_message(line)
    return list(map(asdict, exports))


def _print_visits(study: "Study", visits: Sequence["Visit"], as_json: bool) -> None:
    keys = [(visit.subject, visit.week) for visit in visits]
    lines = [
        f"Subject {visit.subject}, week {visit.week} has {visit.accepted} accepted shots"
        + (", and is disputed." if visit.disputed else ".")
        for visit in visits
    ]
    lines += format_conflict_lines(c for c in study.list_conflicts() if (c.subject, c.week) in keys)
    recalls = print_recalls(study, *(visit.subject for visit in visits))
    data = {"visits": list(map(serialise_visit, visits)), "recalls": recalls}
    print_result(as_json, data, "\n".join(lines))


def _print_shot(shot: "Shot", outcome: str, as_json: bool) -> None:
    text = f"Subject {shot.subject}, week {shot.week}, {shot.condition}: {outcome}."
    print_result(as_json, serialise_shot(shot), text)


@app.command("relabel")
def relabel_visit(
    study: StudyArgument,
    subject: SubjectArgument,
    *,
    week: WeekOption,
    to: Annotated[str | None, typer.Option(help="The subject whom it shows.")] = None,
    to_week: Annotated[int | None, typer.Option(help="The correct week.")] = None,
    shot: Annotated[list[str] | None, typer.Option(help="Move only this shot.")] = None,
    reason: ReasonOption,
    operator: OperatorOption,
    as_json: JsonOption = False,
) -> None:
    """Move a visit to another subject or week."""
    if to is None and to_week is None:
        raise typer.BadParameter("give --to or --to-week")
    with open_study(study) as opened:
        visit = opened.relabel(
            subject,
            week,
            to=to,
            to_week=to_week,
            shots=shot or None,
            operator=operator,
            reason=reason,
        )
        _print_visits(opened, [visit], as_json)


@app.command("swap")
def swap_visits(
    study: StudyArgument,
    first: SubjectArgument,
    second: Annotated[str, typer.Argument(metavar="OTHER", help="The other subject's id.")],
    *,
    week: WeekOption,
    reason: ReasonOption,
    operator: OperatorOption,
    as_json: JsonOption = False,
) -> None:
    """Exchange the visits of two subjects who used each other's ids."""
    with open_study(study) as opened:
        visits = opened.swap(first, second, week, operator=operator, reason=reason)
        _print_visits(opened, visits, as_json)


@app.command("settle")
def resolve_dispute(
    study: StudyArgument,
    subject: SubjectArgument,
    *,
    week: WeekOption,
    reason: ReasonOption,
    operator: OperatorOption,
    as_json: JsonOption = False,
) -> None:
    """Confirm that a disputed visit shows its subject, which admits it to the gallery."""
    with open_study(study) as opened:
        visit = opened.settle(subject, week, operator=operator, reason=reason)
        _print_visits(opened, [visit], as_json)


@app.command("join")
def join_subjects(
    study: StudyArgument,
    keep: Annotated[str, typer.Argument(help="The id to keep.")],
    other: Annotated[str, typer.Argument(help="The same person's other id.")],
    *,
    reason: ReasonOption,
    operator: OperatorOption,
    as_json: JsonOption = False,
) -> None:
    """Join two ids of one person. The narrower consent applies."""
    from sessions.repositories.subjects import format_consent

    with open_study(study) as opened:
        joined = opened.join(keep, other, operator=operator, reason=reason)
        recalls = print_recalls(opened, joined.id)
    data = {
        "subject": joined.id,
        "aliases": joined.aliases,
        "scopes": sorted(joined.consent.scopes),
        "recalls": recalls,
    }
    text = f"{other} is now subject {joined.id}. Consent: {format_consent(joined.consent)}."
    print_result(as_json, data, text)


@app.command("separate")
def separate_subject(
    study: StudyArgument,
    subject: Annotated[str, typer.Argument(help="The id that was joined into another.")],
    *,
    reason: ReasonOption,
    operator: OperatorOption,
    as_json: JsonOption = False,
) -> None:
    """Undo a join. Each id returns to its own consent."""
    from sessions.repositories.subjects import format_consent

    with open_study(study) as opened:
        joined = opened.subject(subject)
        separated = opened.separate(subject, operator=operator, reason=reason)
        recalls = print_recalls(opened, separated.id, joined.id)
    text = f"{separated.id} is a separate subject. Consent: {format_consent(separated.consent)}."
    print_result(as_json, {"subject": separated.id, "recalls": recalls}, text)


@app.command("exclude")
def exclude_shot(
    study: StudyArgument,
    shot: ShotArgument,
    *,
    reason: ReasonOption,
    operator: OperatorOption,
    as_json: JsonOption = False,
) -> None:
    """Keep a shot out of the gallery, experiments and exports. Its files stay."""
    with open_study(study) as opened:
        updated = opened.exclude(opened.find_shot(shot).uuid, operator=operator, reason=reason)
    _print_shot(updated, "excluded", as_json)


@app.command("include")
def include_shot(
    study: StudyArgument,
    shot: ShotArgument,
    *,
    reason: ReasonOption,
    operator: OperatorOption,
    as_json: JsonOption = False,
) -> None:
    """Accept a shot that was excluded, refused or superseded."""
    with open_study(study) as opened:
        updated = opened.include(opened.find_shot(shot).uuid, operator=operator, reason=reason)
    _print_shot(updated, "accepted", as_json)


EyesOption = Annotated[
    tuple[float, float, float, float] | None,
    typer.Option(metavar="X1 Y1 X2 Y2", help="In that image, the image-left eye first."),
]


@app.command("eyes")
def correct_eyes(
    study: StudyArgument,
    shot: ShotArgument,
    *,
    visible: EyesOption = None,
    thermal: EyesOption = None,
    undo: Annotated[bool, typer.Option("--undo", help="Remove all corrections.")] = False,
    reason: ReasonOption,
    operator: OperatorOption,
    as_json: JsonOption = False,
) -> None:
    """Set a shot's eye positions manually. Reprocessing keeps them."""
    positions = {name: at for name, at in (("visible", visible), ("thermal", thermal)) if at}
    if bool(positions) == undo:
        raise typer.BadParameter("give --visible or --thermal, or else --undo")
    with open_study(study) as opened:
        target = opened.find_shot(shot)
        eyes = positions or dict.fromkeys(target.images)
        updated = opened.set_eyes(target.uuid, eyes, operator=operator, reason=reason)
    _print_shot(updated, "eyes as found" if undo else "eyes placed", as_json)
