"""The command `export`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from sessions.model import Status
from station.cli.options import JsonOption, OperatorOption, StudyArgument, open_study
from station.cli.output import print_message, print_result, show_progress
from station.errors import StationError
from station.exchange.selection import ExportFormat, QualityFilter, Selection

app = typer.Typer()

_FILTER_HELP = "Only this one. Can be repeated."


@app.command("export")
def export_shots(
    study_path: StudyArgument,
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty directory.")],
    operator: OperatorOption,
    format: Annotated[ExportFormat, typer.Option()] = ExportFormat.FOLDER,
    internal: Annotated[
        bool, typer.Option("--internal", help="For the lab's own use: needs consent to matching.")
    ] = False,
    subject: Annotated[list[str] | None, typer.Option(help=_FILTER_HELP)] = None,
    week: Annotated[list[str] | None, typer.Option(help="Such as 3, 1-4 or 1,5.")] = None,
    condition: Annotated[list[str] | None, typer.Option(help=_FILTER_HELP)] = None,
    tag: Annotated[list[str] | None, typer.Option(help=_FILTER_HELP)] = None,
    quality: Annotated[
        QualityFilter, typer.Option(help="By the quality verdict.")
    ] = QualityFilter.ANY,
    status: Annotated[
        list[Status] | None, typer.Option(help=_FILTER_HELP, show_default="accepted")
    ] = None,
    raw_only: Annotated[
        bool, typer.Option("--raw-only", help="Do not warp visible images into the thermal frame.")
    ] = False,
    notes: Annotated[
        bool, typer.Option("--notes", help="Add operators' names and their reasons for overrides.")
    ] = False,
    covariate: Annotated[
        list[str] | None,
        typer.Option(help="Add this roster column or visit question. Can be repeated."),
    ] = None,
    pseudonymise: Annotated[
        str | None,
        typer.Option(metavar="RECIPIENT", help="Use ids that only this recipient receives."),
    ] = None,
    splits: Annotated[
        str | None,
        typer.Option(help="imagefolder: subject-disjoint splits, such as train=0.8,test=0.2."),
    ] = None,
    temperature_range: Annotated[
        tuple[float, float] | None,
        typer.Option(
            metavar="LOW HIGH",
            help="imagefolder: the °C of the 8-bit levels 0 and 255.",
            show_default="20 40",
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Export the shots of subjects who consented to sharing, with no names."""
    from station.exchange.exporting.exporter import EmptyExportError, format_exclusions
    from station.exchange.exporting.options import parse_splits

    try:
        selection = Selection(subject, week, condition, tag, quality, status or Status.ACCEPTED)
        fractions = None if splits is None else parse_splits(splits)
    except StationError as error:
        raise typer.BadParameter(str(error)) from None
    with open_study(study_path) as study, show_progress("Exporting") as progress:
        try:
            result = study.export(
                directory,
                format,
                selection,
                internal=internal,
                coregistered=not raw_only,
                notes=notes,
                covariates=covariate or (),
                pseudonymise=pseudonymise,
                splits=fractions,
                temperature_range_c=temperature_range,
                operator=operator,
                progress=progress,
            )
        except EmptyExportError as error:
            if as_json:
                left_out = list(map(asdict, error.left_out))
                print_result(as_json, {"shots": 0, "left_out": left_out}, "")
            raise
    for line in format_exclusions(result.left_out):
        print_message(line)
    noun = "SIMULATED shots" if result.simulated else "shots"
    text = f"Exported {result.shots} {noun} of {result.subjects} subjects to {result.path}."
    print_result(as_json, asdict(result), text)
