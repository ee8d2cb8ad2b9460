"""The demo: a simulated study, in the console or in the terminal."""

import itertools
import tempfile
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from station.cli.options import JsonOption
from station.cli.output import (
    format_table,
    is_interactive,
    print_message,
    print_result,
    show_progress,
)
from station.errors import StationError

if TYPE_CHECKING:
    from station.capture.events import CaptureEvent
    from station.capture.visit_state import VisitState
    from station.study import Study

app = typer.Typer()


@app.command("demo")
def run_demo(
    headless: Annotated[bool, typer.Option("--headless", help="Stay in the terminal.")] = False,
    directory: Annotated[
        Path | None,
        typer.Option("--dir", help="The new study's directory.", show_default="a temporary one"),
    ] = None,
    subjects: Annotated[int, typer.Option(min=1, max=5000)] = 12,
    weeks: Annotated[int, typer.Option(min=1, max=200)] = 3,
    seed: Annotated[int, typer.Option(min=0, max=2**31, help="Determines the faces.")] = 0,
    as_json: JsonOption = False,
) -> None:
    """Run a simulated study. It needs no hardware."""
    from station.console.launch import has_display, launch_console, require_qt
    from station.demo import semester

    is_windowed = not headless and has_display()
    if is_windowed:
        require_qt()  # Fail before the earlier weeks are simulated.
    directory = directory or Path(tempfile.mkdtemp(prefix="station-demo-"))
    with semester.create_demo_study(directory, subjects, seed) as study:
        print_message(f"SIMULATED study of {subjects} subjects over {weeks} weeks, in {study.path}")
        visits = _capture_weeks(study, weeks)
        if not is_windowed:
            _print_results(study, weeks, visits, as_json)
            return
        shot_count = len(study.shots())
    launch_console(directory, scenario_seed=seed)
    data = {"study": directory, "shots": shot_count}
    print_result(as_json, data, f"The simulated study is in {directory}")


def _capture_weeks(study: "Study", week_count: int) -> list["VisitState"]:
    from station.capture.events import ShotSaved
    from station.cli import terminal
    from station.demo import semester

    visits: list[VisitState] = []
    shot_count = week_count * len(study.subjects()) * len(study.protocol.shots)
    shot_numbers = itertools.count(1)
    with show_progress("Shots") as progress:

        def handle_event(event: "CaptureEvent") -> None:
            if not is_interactive():
                terminal.print_event(event)
            if isinstance(event, ShotSaved):
                progress(next(shot_numbers), shot_count)

        semester.run_weeks(study, week_count, handle_event, visits.append)
    return visits


def _print_results(
    study: "Study", week_count: int, visits: list["VisitState"], as_json: bool
) -> None:
    shots = study.record.shots.list_shots()
    counts = Counter((check.kind, str(check.verdict)) for shot in shots for check in shot.checks)
    kinds, verdicts = (sorted({key[index] for key in counts}) for index in (0, 1))
    checks = {kind: {verdict: counts[kind, verdict] for verdict in verdicts} for kind in kinds}
    check_rows = ([kind, *row.values()] for kind, row in checks.items())
    last_week_rows = [
        (visit.subject, visit.verdict.message)
        for visit in visits
        if visit.week == week_count and visit.verdict
    ]
    override_count = sum(bool(shot.override) for shot in shots)
    results, rank1_text = _evaluate_matchers(study, week_count)
    sections = (
        f"{len(shots)} SIMULATED shots are in {study.path}. "
        f"The quality check objected to {override_count}.",
        "Checks of all shots\n" + format_table(["check", *verdicts], check_rows),
        f"Visits of week {week_count}\n" + format_table(["subject", "result"], last_week_rows),
        rank1_text,
    )
    data = {
        "study": study.path,
        "simulated": True,
        "shots": len(shots),
        "overrides": override_count,
        "checks": checks,
        "results": results,
    }
    print_result(as_json, data, "\n\n".join(sections))


def _evaluate_matchers(study: "Study", week_count: int) -> tuple[list[dict[str, object]], str]:
    """Return the rank-1 rate of each matcher and modality, as JSON rows and as a table."""
    conditions = study.protocol.shots
    selectors = {
        "gallery": {"visit": "first", "conditions": conditions[:1]},
        "probe": {"visit": "later"} if week_count > 1 else {"conditions": conditions[1:]},
    }
    try:
        rows = [
            (matcher, result.modality, result.probes, result.rank1)
            for matcher in ("csu", "pca")
            for result in study.evaluate({"matcher": matcher, **selectors}).results
        ]
    except StationError as error:
        return [], f"No rank-1 table: {error}"
    table = format_table(
        ["matcher", "modality", "probes", "rank-1"], ([*row[:3], f"{row[3]:.3f}"] for row in rows)
    )
    text = (
        f"Rank-1 of {'later weeks' if week_count > 1 else 'the other shots'} against one shot of "
        f"week 1 (SIMULATED). csu is the papers' matcher, and pca is the station's.\n{table}"
    )
    keys = ("matcher", "modality", "probes", "rank1")
    return [dict(zip(keys, row, strict=True)) for row in rows], text
