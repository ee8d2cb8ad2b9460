"""Renders the report's sections as one HTML page, and as a file for each table and chart."""

import base64
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import jinja2

from sessions.formats.tables import format_csv
from sessions.model import Progress
from station.evaluation import messages
from station.evaluation.designs.exhibits import format_eer_percent, format_rank1, list_label_keys
from station.evaluation.report.portraits import FaceFigure
from station.evaluation.results import Cell, Chart, Evaluation, Exhibit, Number, Result, Table

_MAX_LISTED_EXCEPTIONS = 8


@dataclass(frozen=True)
class Section:
    name: str
    """Its anchor, and the prefix of its file names."""
    title: str
    text: str = ""
    exhibits: Sequence[Exhibit] = ()
    face_figures: Sequence[FaceFigure] = ()
    notes: Sequence[str] = ()
    data: Sequence[Table] = ()
    """Long tables, which are collapsed on screen and are not printed."""
    skip_reason: str = ""

    @classmethod
    def from_evaluation(cls, name: str, evaluation: Evaluation) -> Self:
        exceptions = messages.format_exceptions(
            evaluation.left_out, _MAX_LISTED_EXCEPTIONS, f"{name}_left-out.csv has all"
        )
        return cls(
            name,
            evaluation.title,
            evaluation.description,
            evaluation.exhibits,
            notes=[messages.format_setup(evaluation.results), *evaluation.notes, *exceptions],
            data=list(_create_data_tables(evaluation)),
        )

    def get_file_name(self, exhibit: Exhibit) -> str:
        stem = self.name if exhibit.name == self.name else f"{self.name}_{exhibit.name}"
        return stem + (".svg" if isinstance(exhibit, Chart) else ".csv")


@dataclass(frozen=True)
class ReportHeader:
    study: str
    byline: str
    simulated: bool
    facts: Mapping[str, str]


def _create_data_tables(evaluation: Evaluation) -> Iterator[Table]:
    keys = list_label_keys(evaluation.results)
    label_header = [*map(str.capitalize, keys), "Modality"]

    def get_labels(result: Result) -> list[Cell]:
        return [*map(result.labels.get, keys), result.modality]

    yield Table(
        "all-results",
        "Every result, with its counts and settings",
        [
            *label_header,
            *("Gallery images", "Gallery subjects", "Folds", "Probe count", "Rank-1"),
            *("All matched at", "EER %", "Trained on", "Training images", "Overlap with gallery"),
            "Settings",
        ],
        [
            [
                *get_labels(result),
                *(result.gallery, result.gallery_subjects, result.folds, result.probes),
                *(format_rank1(result), result.all_matched_rank, format_eer_percent(result)),
                *(result.training, result.training_images, result.training_overlap),
                messages.format_settings(result),
            ]
            for result in evaluation.results
        ],
    )
    if detailed := [result for result in evaluation.results if result.distributions]:
        yield Table(
            "cmc-points",
            "Points of the CMC curves",
            [*label_header, "Rank", "Identification rate"],
            [
                [*get_labels(result), rank, Number(rate, ".4f")]
                for result in detailed
                for rank, rate in enumerate(result.cmc.tolist(), 1)
            ],
        )
        yield Table(
            "roc-points",
            "Points of the ROC curves",
            [*label_header, "False accept rate", "False reject rate"],
            [
                [*get_labels(result), Number(far, ".4g"), Number(frr, ".4g")]
                for result in detailed
                if (roc := result.roc)
                for far, frr in zip(
                    roc.false_accept.tolist(), roc.false_reject.tolist(), strict=True
                )
            ],
        )
    if evaluation.left_out:
        yield Table(
            "left-out",
            "Every shot that was left out or missed",
            ["Role", "Reason", "Subject", "Week", "Condition", "Shot"],
            [list(vars(exception).values()) for exception in evaluation.left_out],
        )


def render_files(
    sections: Sequence[Section], simulated: bool, progress: Progress
) -> dict[str, bytes]:
    """Return every table as CSV and every chart as SVG, by file name."""
    from station.evaluation.report import figures  # matplotlib is slow to import

    exhibits = {
        section.get_file_name(exhibit): exhibit
        for section in sections
        for exhibit in (*section.exhibits, *section.data)
    }
    files = {}
    for done, (name, exhibit) in enumerate(exhibits.items()):
        progress(done, len(exhibits))
        if isinstance(exhibit, Chart):
            files[name] = figures.render_svg(exhibit, simulated)
        else:
            header, rows = exhibit.flatten_columns()
            if simulated:
                header, rows = [*header, "Simulated"], [[*row, "yes"] for row in rows]
            # Excel needs the byte order mark to read UTF-8.
            files[name] = format_csv(header, rows).encode("utf-8-sig")
    return files


def render_html(
    header: ReportHeader, sections: Sequence[Section], files: Mapping[str, bytes]
) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    environment.tests["chart"] = lambda value: isinstance(value, Chart)
    environment.tests["number_cell"] = lambda value: isinstance(value, Number)
    return environment.get_template("report.html").render(
        header=header, sections=sections, files=files, find_numeric_columns=_find_numeric_columns
    )


def _find_numeric_columns(table: Table) -> list[bool]:
    """Return whether each column holds no text, and so is aligned to the right."""
    return [
        not any(isinstance(row[index], str) for row in table.rows)
        for index in range(len(table.header))
    ]
