"""`station roster`: importing and listing subjects, and their attendance."""

from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from station.cli.importing import (
    ColumnOption,
    DayFirstOption,
    EncodingOption,
    SheetOption,
    parse_column_options,
)
from station.cli.options import DAY_FORMATS, JsonOption, OperatorOption, StudyArgument, open_study
from station.cli.output import (
    format_table,
    print_message,
    print_result,
    show_progress,
)

app = typer.Typer()
roster = typer.Typer(
    help="Import and list the subjects, and their attendance.", no_args_is_help=True
)
app.add_typer(roster, name="roster")

_DEFAULT_HELP = "Used for rows that do not state it."


@roster.command("import")
def import_roster_file(
    study: StudyArgument,
    file: Annotated[Path, typer.Argument(help="CSV, xlsx, xls or ods, with an id column.")],
    operator: OperatorOption,
    scopes: Annotated[
        str | None,
        typer.Option(help="What everyone signed for, such as capture,matching. " + _DEFAULT_HELP),
    ] = None,
    consent_form: Annotated[str, typer.Option(help="The form's version. " + _DEFAULT_HELP)] = "",
    consent_date: Annotated[
        datetime | None, typer.Option(formats=DAY_FORMATS, help=_DEFAULT_HELP)
    ] = None,
    retain_until: Annotated[
        datetime | None, typer.Option(formats=DAY_FORMATS, help=_DEFAULT_HELP)
    ] = None,
    rename: Annotated[bool, typer.Option("--rename", help="Take new names for known ids.")] = False,
    widen_consent: Annotated[
        bool, typer.Option("--widen-consent", help="Let the file widen consent that is on record.")
    ] = False,
    columns: ColumnOption = None,
    day_first: DayFirstOption = None,
    encoding: EncodingOption = None,
    sheet: SheetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Add and update subjects from a roster. If any row has a problem, nothing changes."""
    with open_study(study) as opened_study, show_progress("Importing") as progress:
        result = opened_study.import_roster(
            file,
            scopes=scopes,
            consent_form=consent_form,
            consent_date=consent_date.date() if consent_date else None,
            retain_until=retain_until.date() if retain_until else None,
            rename=rename,
            widen_consent=widen_consent,
            columns=parse_column_options(columns),
            day_first=day_first,
            encoding=encoding,
            sheet=sheet,
            operator=operator,
            progress=progress,
        )
    print_message(format_table(("Column", "Read as"), result.columns.items()))
    for notice in result.list_notices():
        print_message(notice)
    text = f"{result.added} added, {result.updated} updated, {result.unchanged} unchanged."
    print_result(as_json, asdict(result), text)


@roster.command("list")
def list_subjects(study: StudyArgument, as_json: JsonOption = False) -> None:
    """List the subjects, with their names and consent."""
    from sessions.repositories.subjects import format_consent

    with open_study(study, read_only=True) as opened_study:
        subjects = opened_study.subjects()
    data = [
        {
            "id": each.id,
            "name": each.name,
            "scopes": sorted(each.consent.scopes),
            "consent_form": each.consent.form_version,
            "consent_date": each.consent.signed_on,
            "retain_until": each.consent.retain_until,
            "expired": each.consent.expired,
            "aliases": each.aliases,
            "covariates": each.covariates,
            "email": each.email,
            "phone": each.phone,
            "slot": str(each.slot or ""),
            "quarantined": each.quarantined,
        }
        for each in subjects
    ]
    rows = [
        (each.id, each.name, "EXPIRED: " * each.consent.expired + format_consent(each.consent))
        for each in subjects
    ]
    print_result(as_json, data, format_table(("id", "name", "consent"), rows))


@roster.command("attendance")
def show_attendance(
    study: StudyArgument,
    out: Annotated[Path | None, typer.Option(help="Write it to this CSV file.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Count the conditions that each subject completed in each week, without names."""
    from sessions.formats import tables

    if out and out.suffix.lower() != ".csv":
        raise typer.BadParameter("the attendance is a CSV file, so end its name with .csv")
    with open_study(study, read_only=True) as opened_study:
        header, rows = opened_study.attendance()
    if out:
        tables.save_csv(out, header, rows)
    text = (
        f"Wrote the attendance of {len(rows)} subjects to {out}."
        if out
        else format_table(header, rows)
    )
    print_result(as_json, [dict(zip(header, row, strict=True)) for row in rows], text)
