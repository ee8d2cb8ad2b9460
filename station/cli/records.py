"""Commands for subjects, consent and notes. It also registers the other record commands."""

from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any

import typer

from station.cli.corrections import SubjectArgument, WeekOption, print_recalls
from station.cli.options import DAY_FORMATS, JsonOption, OperatorOption, StudyArgument, open_study
from station.cli.output import (
    format_table,
    is_interactive,
    print_message,
    print_result,
    sanitise_text,
)
from station.cli.schedule import print_appointments
from station.errors import StationError

if TYPE_CHECKING:
    from sessions.model import Subject

app = typer.Typer()
subject_app = typer.Typer(help="Enrol, find, show or edit one subject.", no_args_is_help=True)
app.add_typer(subject_app, name="subject")

_SCOPES_HELP = "What they consent to: any of capture, matching and sharing, or all, or none."

FormOption = Annotated[str | None, typer.Option(help="The version of the consent form.")]
SignedOption = Annotated[
    datetime | None,
    typer.Option(formats=DAY_FORMATS, show_default="today", help="When it was signed."),
]
RetainOption = Annotated[
    datetime | None,
    typer.Option(formats=DAY_FORMATS, help="The last day on which data may be kept."),
]
CovariatesOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="COLUMN=VALUE", help="A covariate. An empty value removes it."),
]
ContactOption = Annotated[str | None, typer.Option(help="Kept like the name, and never exported.")]
SlotOption = Annotated[
    str | None, typer.Option(help="The weekly appointment, such as 'Tue 14:30'.")
]
ReasonOption = Annotated[str, typer.Option(help="Why, for the audit log.")]


def _parse_assignments(assignments: list[str] | None, option: str = "--set") -> dict[str, str]:
    parts = [assignment.partition("=") for assignment in assignments or ()]
    if not all(key.strip() and separator for key, separator, _ in parts):
        raise typer.BadParameter("write COLUMN=VALUE", param_hint=option)
    return {key: value for key, _, value in parts}


def _serialise_subject(subject: "Subject") -> dict[str, Any]:
    data = asdict(subject)
    data["consent"] |= {
        "scopes": sorted(subject.consent.scopes),
        "expired": subject.consent.expired,
    }
    slot = str(subject.slot) if subject.slot else None
    return data | {"email": subject.email, "phone": subject.phone, "slot": slot}


def _print_subject(subject: "Subject", as_json: bool, names: Sequence[str] = ()) -> None:
    from sessions.repositories.subjects import format_consent

    data = _serialise_subject(subject) | ({"names": names} if len(names) > 1 else {})
    optional_rows = {
        "Quarantined": "yes (see: station flags)" * subject.quarantined,
        "Also known as": ", ".join(subject.aliases),
        "Slot": subject.slot,
    }
    rows = [
        ("Name", " | ".join(names) or subject.name),
        ("Consent", format_consent(subject.consent) + " (expired)" * subject.consent.expired),
        *((label, value) for label, value in optional_rows.items() if value),
        *subject.contacts.items(),
        *subject.covariates.items(),
    ]
    print_result(as_json, data, format_table(("Subject", subject.id), rows))


@subject_app.command("add")
def add_subject(
    study: StudyArgument,
    subject: Annotated[
        str | None, typer.Argument(help="Their id. Leave it out to give a walk-in one.")
    ] = None,
    *,
    scopes: Annotated[str, typer.Option(help=_SCOPES_HELP)],
    name: Annotated[str, typer.Option(help="Kept in the catalogue alone.")] = "",
    email: ContactOption = None,
    phone: ContactOption = None,
    slot: SlotOption = None,
    form: FormOption = None,
    signed: SignedOption = None,
    retain_until: RetainOption = None,
    covariates: CovariatesOption = None,
    operator: OperatorOption,
    as_json: JsonOption = False,
) -> None:
    """Enrol a subject, with the consent that they signed."""
    with open_study(study) as opened:
        if subject is None and is_interactive():
            for duplicate in opened.find_duplicates(name, email=email or "", phone=phone or ""):
                question = (
                    f"Is this subject {duplicate.id}, {duplicate.name}, who is enrolled already?"
                )
                if typer.confirm(sanitise_text(question), default=True, err=True):
                    raise StationError(f"Nobody was enrolled. Use the id {duplicate.id}.")
        added = opened.add_subject(
            subject,
            name,
            scopes=scopes,
            form_version=form or "",
            signed_on=(signed or datetime.now().astimezone()).date(),
            retain_until=retain_until.date() if retain_until else None,
            covariates=_parse_assignments(covariates),
            email=email or "",
            phone=phone or "",
            slot=slot,
            operator=operator,
        )
    _print_subject(added, as_json)


@subject_app.command("show")
def show_subject(
    study: StudyArgument, subject: SubjectArgument, as_json: JsonOption = False
) -> None:
    """Show a subject's name, consent, slot, contact details and covariates."""
    with open_study(study) as opened:
        _print_subject(opened.subject(subject), as_json, opened.list_names(subject))


@subject_app.command("search")
def search_subjects(
    study: StudyArgument,
    text: Annotated[str, typer.Argument(help="Part of an id, name, email or phone number.")],
    as_json: JsonOption = False,
) -> None:
    """Find subjects, ignoring case and accents."""
    with open_study(study) as opened:
        subjects = opened.search_subjects(text)
    rows = [(each.id, each.name, each.slot or "", each.email) for each in subjects]
    table = format_table(("id", "name", "slot", "email"), rows) if rows else "No subject matches."
    print_result(as_json, list(map(_serialise_subject, subjects)), table)


@subject_app.command("weeks")
def show_subject_weeks(
    study: StudyArgument, subject: SubjectArgument, as_json: JsonOption = False
) -> None:
    """Show a subject's attendance in every session."""
    with open_study(study) as opened:
        print_appointments(opened.list_subject_weeks(subject), as_json)


@subject_app.command("edit")
def edit_subject(
    study: StudyArgument,
    subject: SubjectArgument,
    *,
    name: Annotated[str | None, typer.Option(help="Their name.")] = None,
    email: ContactOption = None,
    phone: ContactOption = None,
    slot: SlotOption = None,
    covariates: CovariatesOption = None,
    reason: ReasonOption = "",
    operator: OperatorOption,
    as_json: JsonOption = False,
) -> None:
    """Change a subject's name, contact details, slot or covariates. Empty text removes one."""
    if {name, email, phone, slot} == {None} and not covariates:
        raise typer.BadParameter("give --name, --email, --phone, --slot or --set")
    with open_study(study) as opened:
        updated = opened.update_subject(
            subject,
            name=name,
            covariates=_parse_assignments(covariates),
            email=email,
            phone=phone,
            slot=slot,
            operator=operator,
            reason=reason,
        )
    _print_subject(updated, as_json)


@app.command("consent")
def set_consent(
    study: StudyArgument,
    subject: SubjectArgument,
    *,
    scopes: Annotated[str | None, typer.Option(help=_SCOPES_HELP)] = None,
    form: FormOption = None,
    signed: SignedOption = None,
    retain_until: RetainOption = None,
    reason: ReasonOption = "",
    operator: OperatorOption,
    as_json: JsonOption = False,
) -> None:
    """Change a subject's consent. What is not given stays as it is."""
    from sessions.operations.withdrawal import format_unpurged_lines

    if scopes is None and not (form or signed or retain_until):
        raise typer.BadParameter("give --scopes, --form, --signed or --retain-until")
    with open_study(study) as opened:
        updated = opened.set_consent(
            subject,
            scopes=scopes,
            form_version=form or None,
            signed_on=signed.date() if signed else None,
            retain_until=retain_until.date() if retain_until else None,
            operator=operator,
            reason=reason,
        )
        print_recalls(opened, updated.id)
        unpurged = [each.path for each in opened.status().backups if not each.purged]
    for line in format_unpurged_lines((path, "Attach its disk.") for path in unpurged):
        print_message(line)
    _print_subject(updated, as_json)


@app.command("note")
def add_note(
    study: StudyArgument,
    text: Annotated[str, typer.Argument(help="A subject's full name is stored as their id.")],
    *,
    subject: Annotated[str | None, typer.Option(help="Whom it is about.")] = None,
    week: Annotated[int | None, typer.Option(help="The session that it is about.")] = None,
    operator: OperatorOption,
    as_json: JsonOption = False,
) -> None:
    """Add a note to the audit log."""
    with open_study(study) as opened:
        opened.note(text, subject=subject, week=week, operator=operator)
    print_result(as_json, {"ok": True}, "Noted.")


@app.command("annotate")
def annotate_visit(
    study: StudyArgument,
    subject: SubjectArgument,
    *,
    week: WeekOption,
    note: Annotated[str | None, typer.Option(help="The visit's note. Empty removes it.")] = None,
    answer: Annotated[
        list[str] | None,
        typer.Option(metavar="QUESTION=ANSWER", help="An answer to a question of the protocol."),
    ] = None,
    operator: OperatorOption,
    as_json: JsonOption = False,
) -> None:
    """Set a visit's note, or its answers to the protocol's questions."""
    if note is None and not answer:
        raise typer.BadParameter("give --note or --answer")
    answers = _parse_assignments(answer, "--answer")
    with open_study(study) as opened:
        key = opened.subject(subject).id
        visit = opened.annotate_visit(key, week, note=note, answers=answers, operator=operator)
    stored_note, covariates = (visit.note, visit.covariates) if visit else ("", {})
    data = {"subject": key, "week": week, "note": stored_note, "covariates": covariates}
    rows = [("Week", week), ("Note", stored_note), *covariates.items()]
    print_result(as_json, data, format_table(("Subject", key), rows))
