"""The commands that run experiments and write the report."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from station.cli.options import JsonOption, OperatorOption, StudyArgument, open_study
from station.cli.output import format_table, print_result, show_progress

if TYPE_CHECKING:
    from station.evaluation.results import Evaluation

app = typer.Typer()

_MAX_LISTED_COUNT = 5
_LINE_WIDTH = 100

MatcherOption = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="Replace the experiment's matcher: csu, pca, deep, an installed entry point, "
        "arcface:FILE.onnx, sface:FILE.onnx, or a YAML file that describes an ONNX model.",
    ),
]
BreakdownOption = Annotated[
    list[str] | None,
    typer.Option(metavar="COVARIATE", help="Add results by this covariate. Repeat for more."),
]


@app.command("evaluate")
def evaluate_experiment(
    study: StudyArgument,
    experiment: Annotated[
        str,
        typer.Argument(
            metavar="EXPERIMENT", help="A YAML file, or a name from: station experiments"
        ),
    ],
    scores: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            dir_okay=False,
            help="Write the last result's scores here as Bob's CSV, and the others beside it.",
        ),
    ] = None,
    matcher: MatcherOption = None,
    breakdown: BreakdownOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run one experiment on the study."""
    with open_study(study) as opened, show_progress("Evaluating") as progress:
        evaluation = opened.evaluate(
            experiment, matcher=matcher, breakdown=breakdown, scores=scores, progress=progress
        )
    print_result(as_json, evaluation.as_dict(), "\n\n".join(_format_paragraphs(evaluation)))


def _format_paragraphs(evaluation: "Evaluation") -> Iterator[str]:
    from textwrap import fill

    from station.evaluation.messages import format_exceptions, format_setup

    yield evaluation.title + (" (SIMULATED data)" if evaluation.simulated else "")
    for table in evaluation.tables:
        grid = format_table(table.header, table.format_rows())
        yield f"{fill(table.caption, _LINE_WIDTH)}\n{grid}"
    for text in (
        format_setup(evaluation.results),
        *evaluation.notes,
        *format_exceptions(evaluation.left_out, _MAX_LISTED_COUNT, "--json lists them all"),
        *(f"Scores: {file}" for file in evaluation.score_files[-_MAX_LISTED_COUNT:]),
    ):
        yield fill(text, _LINE_WIDTH, break_long_words=False, break_on_hyphens=False)


@app.command("report")
def write_report(
    study: StudyArgument,
    operator: OperatorOption,
    out: Annotated[Path, typer.Option(metavar="FILE.html", help="Where to write it.")],
    experiment: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME_OR_FILE", help="Run this, and not all the shipped ones. Repeat for more."
        ),
    ] = None,
    matcher: MatcherOption = None,
    breakdown: BreakdownOption = None,
    score_file: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[MODALITY:]FILE",
            help="An external matcher's scores, to compare with ours. With a modality they are "
            "also fused. Repeat for more.",
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Write one HTML file about the collection and every shipped experiment."""
    from station.evaluation.matcher_settings import ScoreFileSettings

    texts = score_file or ()
    score_files = {ScoreFileSettings.model_validate(text).file.stem: text for text in texts}
    if len(score_files) < len(texts):
        raise typer.BadParameter(
            "A score file's name labels its matcher, so the names must differ."
        )
    with open_study(study) as opened, show_progress("Report") as progress:
        report = opened.report(
            out,
            experiments=experiment or None,
            matcher=matcher,
            breakdown=breakdown,
            score_files=score_files,
            operator=operator,
            progress=progress,
        )
    data = {
        "path": report.path,
        "files": report.files_directory,
        "ran": [*report.ran],
        "skipped": report.skipped,
    }
    lines = [
        f"Wrote {report.path} with {len(report.ran)} experiment(s).",
        f"Its tables and figures are also in {report.files_directory}.",
        *(f"Not run: {name}. {reason}" for name, reason in report.skipped.items()),
    ]
    print_result(as_json, data, "\n".join(lines))


@app.command("experiments")
def list_experiments(as_json: JsonOption = False) -> None:
    """List the shipped experiments, with the files to copy and edit."""
    from station.evaluation.experiment import SHIPPED_EXPERIMENTS, load_experiment
    from station.settings.shipped import get_config_directory

    directory = get_config_directory() / "experiments"
    files = {name: directory / f"{name}.yaml" for name in SHIPPED_EXPERIMENTS}
    rows = [
        {"name": name, "title": load_experiment(file).title, "file": file}
        for name, file in files.items()
    ]
    text = format_table(["Name", "Experiment"], [(row["name"], row["title"]) for row in rows])
    print_result(as_json, rows, f"{text}\n\nThe files are in {directory}")
