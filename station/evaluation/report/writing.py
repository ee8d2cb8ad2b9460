"""Assembles and writes the report of a study."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from statistics import fmean

from sessions.filesystem import (
    create_private_directory,
    replace_atomically,
    translate_os_errors,
    write_and_fsync,
)
from sessions.model import MODALITIES, Progress, Shot, Status
from sessions.parallel import ProgressRange
from station.context import StudyContext
from station.errors import StationError
from station.evaluation.designs.exhibits import format_eer_percent, group_by_modality, make_slug
from station.evaluation.disclosure import Disclosure
from station.evaluation.experiment import (
    SHIPPED_EXPERIMENTS,
    Experiment,
    ExperimentLike,
    resolve_experiment,
)
from station.evaluation.matcher_settings import ScoreFileSettings
from station.evaluation.messages import format_setup, format_training
from station.evaluation.report import collection, document
from station.evaluation.report.document import ReportHeader, Section
from station.evaluation.report.portraits import FaceRenderer
from station.evaluation.results import Cell, Evaluation, Number, Result, Table
from station.evaluation.runner import ExperimentRunner
from station.evaluation.selection import get_subjects

_FILE_LIST_NAME = "contents.txt"
_FIXED_SECTION_NAMES = ("summary", "collection", "faces", "method")


@dataclass(frozen=True)
class Report:
    path: Path
    files_directory: Path
    """Beside `path`, with each table as CSV and each chart as SVG."""
    ran: Mapping[str, Evaluation]
    skipped: Mapping[str, str]
    """By experiment, why the data could not support it."""


def write_report(
    context: StudyContext,
    out: Path | str,
    *,
    experiments: Sequence[ExperimentLike] | None = None,
    matcher: object = None,
    breakdown: object = None,
    score_files: Mapping[str, Path | str] | None = None,
    operator: str = "",
    progress: Progress | None = None,
) -> Report:
    """Run experiments and write one HTML file. `Study.report` documents the arguments.

    Nothing is written until everything is computed, so a cancelled call keeps an earlier report.
    """
    out, record = Path(out), context.record
    if out.is_dir() or out.suffix.lower() not in (".html", ".htm"):
        raise StationError(f"{out} cannot be the report. Name a file that ends in .html.")
    named = _resolve_experiments(experiments, matcher, breakdown, score_files or {})
    with translate_os_errors(out.parent):
        out.parent.mkdir(parents=True, exist_ok=True)
    disclosure = Disclosure.from_record(record)
    with ExperimentRunner(context, disclosure) as runner:
        for covariate in resolve_experiment({}, breakdown=breakdown).breakdown:
            runner.dataset.get_covariate(covariate)  # a typo would otherwise skip every experiment
        # Reusing the runner's objects parses each shot's details only once.
        parsed = {shot.uuid: shot for shot in runner.dataset.shots}
        shots = [parsed.get(shot.uuid, shot) for shot in record.shots.list_shots(status=None)]
        if not shots:
            raise StationError(f"{context.path} has no shots to report on. Capture or import some.")
        outcomes = runner.run_experiments(list(named.values()), ProgressRange(progress, 0, 0.9))
        ran, skipped, sections = {}, {}, []
        for (name, experiment), outcome in zip(named.items(), outcomes, strict=True):
            if isinstance(outcome, Evaluation):
                ran[name] = outcome
                sections.append(Section.from_evaluation(name, outcome))
            else:
                skipped[name] = outcome.reason
                title, text = experiment.title, experiment.description
                sections.append(Section(name, title, text, skip_reason=outcome.reason))
        sections = [
            *_create_summary_section(ran),
            _create_collection_section(context, runner, shots),
            *sections,
            _create_faces_section(FaceRenderer(runner), ran),
        ]
    header = _create_header(context, shots)
    files = document.render_files(sections, header.simulated, ProgressRange(progress, 0.9, 1))
    page = document.render_html(header, sections, files)
    ProgressRange(progress, 0, 1)(1, 1)

    if (
        runner.is_stale
        or disclosure.sharing_subjects - Disclosure.from_record(record).sharing_subjects
    ):
        raise StationError("A subject's consent changed while the report was made. Make it again.")
    directory = out.with_name(f"{out.stem}-files")
    with translate_os_errors(out.parent), replace_atomically(out) as partial:
        write_and_fsync(partial, page.encode())
        # Any sharing subject may be named in a table or shown. The others are in the counts.
        disclosed = [
            shot.uuid for shot in runner.dataset.shots if disclosure.allows_subject(shot.subject)
        ]
        record.exports.log_export(
            out, "report", shots=disclosed, subjects=get_subjects(shots), operator=operator
        )
        _write_files(directory, files)
    return Report(out, directory, ran, skipped)


def _resolve_experiments(
    experiments: Sequence[ExperimentLike] | None,
    matcher: object,
    breakdown: object,
    score_files: Mapping[str, Path | str],
) -> dict[str, Experiment]:
    """Return the experiments by unique section names that are safe in a file name."""
    if isinstance(experiments, str | Path | Mapping | Experiment):
        experiments = [experiments]
    added_files = {name: ScoreFileSettings.model_validate(x) for name, x in score_files.items()}
    named: dict[str, Experiment] = {}
    for source in SHIPPED_EXPERIMENTS if experiments is None else experiments:
        experiment = resolve_experiment(source, matcher, breakdown)
        if experiment.design == "matchers":
            files = experiment.score_files | added_files
            experiment = experiment.model_copy(update={"score_files": files})
        if not experiment.title:
            experiment = experiment.model_copy(update={"title": "Experiment"})
        name = make_slug(Path(source).stem if isinstance(source, str | Path) else experiment.title)
        while name in (*named, *_FIXED_SECTION_NAMES):
            name += "-again"
        named[name] = experiment
    if score_files and not any(experiment.design == "matchers" for experiment in named.values()):
        raise StationError("Score files need the experiment 'matchers'. Add it, or leave them out.")
    return named


def _create_header(context: StudyContext, shots: Sequence[Shot]) -> ReportHeader:
    accepted = [shot for shot in shots if shot.status == Status.ACCEPTED]
    modalities = {name for shot in accepted for name in shot.images}
    today = datetime.now(UTC).astimezone().date()
    return ReportHeader(
        study=context.path.resolve().name,
        byline=f"Made on {today} by station {version('face-station')}",
        simulated=bool(context.record.shots.simulated),
        facts={
            "Subjects": f"{len(get_subjects(shots)):,}",
            "Weeks": f"{len({shot.week for shot in shots}):,}",
            "Visits": f"{len({shot.visit for shot in shots}):,}",
            "Accepted shots": f"{len(accepted):,}",
            "Modalities": ", ".join(name for name in MODALITIES if name in modalities) or "none",
        },
    )


def _create_summary_section(ran: Mapping[str, Evaluation]) -> Iterator[Section]:
    def format_mean_rank1(results: Sequence[Result]) -> Number | None:
        rates = [result.rank1 for result in results]
        return Number(fmean(rates), note=f"{min(rates):.3f}–{max(rates):.3f}")

    def format_eer(results: Sequence[Result]) -> Number | None:
        number = format_eer_percent(results[0])
        return number and replace(number, note="")

    is_same_session = "verification" in ran and ran["verification"].same_session
    eer_heading = "EER %, same session" if is_same_session else "EER %, time lapse, neutral"
    columns, notes, trainings = {}, [], []
    for name, heading, format_cell in (
        ("same-session", "Rank-1, same session", format_mean_rank1),
        ("time-lapse", "Rank-1, time lapse", format_mean_rank1),
        ("verification", eer_heading, format_eer),
    ):
        if evaluation := ran.get(name):
            groups = group_by_modality(evaluation.results)
            columns[heading] = {modality: format_cell(group) for modality, group in groups.items()}
            notes.append(f"{heading}. {format_setup(evaluation.results)}")
            if training := format_training(evaluation.results):
                trainings.append(f" {evaluation.title}: t{training[1:]}")
    if columns:
        rows: list[list[Cell]] = [
            [modality, *(column.get(modality) for column in columns.values())]
            for modality in next(iter(columns.values()))
        ]
        caption = (
            "The main results. Rank-1 is the share of probes whose nearest subject is their own: "
            "the mean over all pairs of conditions, with their range in brackets."
            + "".join(trainings)
        )
        table = Table("summary", caption, ["Modality", *columns], rows, "range")
        yield Section("summary", "Summary", exhibits=[table], notes=notes)


def _create_collection_section(
    context: StudyContext, runner: ExperimentRunner, shots: Sequence[Shot]
) -> Section:
    days = {session.week: session.days for session in context.record.visits.list_sessions()}
    exhibits = list(collection.create_exhibits(shots, days, set(context.protocol.shots)))
    return Section("collection", "The collection", exhibits=exhibits, notes=runner.get_notes())


def _create_faces_section(renderer: FaceRenderer, ran: Mapping[str, Evaluation]) -> Section:
    figures = renderer.render_figures(ran)
    return Section(
        "faces",
        "Faces",
        "A face is shown, or goes into a mean or an eigenface, only where consent covers sharing.",
        face_figures=figures,
        notes=[] if figures else ["No face is shown: too few subjects allow sharing."],
    )


def _write_files(directory: Path, files: Mapping[str, bytes]) -> None:
    """Write `files`, and delete those of an earlier report. Any other file is kept."""
    create_private_directory(directory)
    file_list = directory / _FILE_LIST_NAME
    earlier_names = file_list.read_text(encoding="utf-8").split() if file_list.exists() else []
    for path in directory.iterdir():
        if path.name in earlier_names and path.name not in files:
            path.unlink()
    file_list.write_text("".join(f"{name}\n" for name in files), encoding="utf-8")
    for name, data in files.items():
        with replace_atomically(directory / name) as partial:
            partial.write_bytes(data)
