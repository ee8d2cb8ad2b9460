"""`station import`, and the options for reading tables."""

import re
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sessions.model import CAMERA_MODALITIES, MODALITIES
from station.cli.options import JsonOption, OperatorOption, StudyArgument, open_study
from station.cli.output import format_table, print_message, print_result, show_progress

if TYPE_CHECKING:
    from station.exchange.importing.results import ImportResult

app = typer.Typer()

DayFirstOption = Annotated[
    bool | None,
    typer.Option(
        "--day-first/--month-first", help="How to read 03/04/2026, if the file does not show it."
    ),
]
EncodingOption = Annotated[str | None, typer.Option(help="Encoding of a CSV file, such as cp1252.")]
ColumnOption = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="HEADING=FIELD",
        help="Read a column as this field, as a covariate, or ignore it. Can be repeated.",
    ),
]
SheetOption = Annotated[str | None, typer.Option(help="The worksheet to read.")]


def parse_column_options(options: list[str] | None) -> dict[str, str]:
    """Return the field for each heading in the `--column` values `options`."""
    columns = {}
    for option in options or ():
        heading, _, field = option.rpartition("=")
        if not heading or not field:
            raise typer.BadParameter(f"--column {option!r} is not of the form HEADING=FIELD.")
        columns[heading] = field
    return columns


@app.command("import")
def import_shots(
    study: StudyArgument,
    source: Annotated[
        Path,
        typer.Argument(
            metavar="MANIFEST",
            help="A manifest, a directory of images, an export or a CSU eye file.",
        ),
    ],
    operator: OperatorOption,
    pattern: Annotated[
        str | None,
        typer.Option(
            help="The paths in a directory, with the fields {subject}, {week}, {date}, "
            "{condition}, {modality} and *.",
            show_default="a subdirectory for each subject",
        ),
    ] = None,
    modality: Annotated[
        str | None,
        typer.Option(
            metavar="|".join(CAMERA_MODALITIES),
            help="Modality of the images of a directory or an eye file.",
            show_default="visible",
        ),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the first rows as read, and change nothing.")
    ] = False,
    scopes: Annotated[
        str | None,
        typer.Option(
            help="What new subjects consented to, such as matching,sharing. "
            "Never more than the manifest states.",
            show_default="as the manifest states, or else matching",
        ),
    ] = None,
    allow_repeats: Annotated[
        bool,
        typer.Option("--allow-repeats", help="Add images that the study has under other labels."),
    ] = False,
    thermal_unit: Annotated[
        str,
        typer.Option(
            help="Unit of thermal matrices: celsius, fahrenheit, kelvin, centikelvin or counts.",
            show_default="detected",
        ),
    ] = "",
    palette: Annotated[
        str,
        typer.Option(
            help="Palette of thermal pictures, such as white-hot, black-hot, iron or jet.",
            show_default="detected",
        ),
    ] = "",
    columns: ColumnOption = None,
    day_first: DayFirstOption = None,
    encoding: EncodingOption = None,
    sheet: SheetOption = None,
    images: Annotated[Path | None, typer.Option(help="CSU: the directory of the images.")] = None,
    lists: Annotated[
        list[str] | None,
        typer.Option("--list", metavar="TAG=FILE", help="CSU: tag the images of an .srt list."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Add shots from files. If any row has a problem, nothing changes. It is safe to repeat."""
    matches = [re.fullmatch(r"(?:([\w-]+)=)?(.*)", each, re.DOTALL) for each in lists or ()]
    with (
        open_study(study, read_only=dry_run) as opened_study,
        show_progress("Importing") as progress,
    ):
        result = opened_study.import_shots(
            source,
            pattern=pattern,
            modality=modality,
            scopes=scopes,
            allow_repeats=allow_repeats,
            thermal_unit=thermal_unit,
            palette=palette,
            columns=parse_column_options(columns),
            day_first=day_first,
            encoding=encoding,
            sheet=sheet,
            image_folder=images,
            lists={each[1] or Path(each[2]).stem: Path(each[2]) for each in matches if each},
            dry_run=dry_run,
            operator=operator,
            progress=progress,
        )
    for notice in result.list_notices():
        print_message(notice)
    print_result(as_json, asdict(result), _format_result(result))


def _format_result(result: "ImportResult") -> str:
    verb = "Would import" if result.dry_run else "Imported"
    text = f"{verb} {result.imported} shots, with {result.new_subjects} new subjects."
    if result.already_present:
        text += f" {result.already_present} were in the study already"
        text += f", and the file changes {result.amended} of them." if result.amended else "."
    if not result.dry_run:
        return text
    modalities = [name for name in MODALITIES if any(name in row.files for row in result.preview)]
    rows = [
        [row.subject, row.week, row.condition, f"{row.time:%Y-%m-%d %H:%M}" if row.time else ""]
        + [row.files.get(name, "") for name in modalities]
        for row in result.preview
    ]
    table = format_table(("subject", "week", "condition", "time", *modalities), rows)
    return f"{table}\n{text} Nothing was changed."
