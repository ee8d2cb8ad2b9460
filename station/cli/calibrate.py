"""`station calibrate` and `station target`."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from station.cli.options import JsonOption, OperatorOption, StudyArgument, YesOption, open_study
from station.cli.output import (
    format_table,
    print_message,
    print_result,
    prompt_for_lights,
    prompt_for_text,
    show_progress,
)

if TYPE_CHECKING:
    from sessions.model import StoredCalibration
    from station.calibration.store import CalibrationCandidate
    from station.capture.calibration_guide import CalibrationGuide
    from station.capture.events import CaptureEvent

app = typer.Typer()


class Paper(StrEnum):
    A4 = "a4"
    LETTER = "letter"


@app.command("calibrate")
def calibrate_cameras(
    study: StudyArgument,
    operator: OperatorOption,
    pairs: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Use images named NN_thermal.* and NN_visible.*."),
    ] = None,
    points: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Use a table of points clicked in the --pairs images."),
    ] = None,
    views: Annotated[int, typer.Option(min=5, max=200, help="How many views to take live.")] = 12,
    side_mm: Annotated[
        float | None,
        typer.Option(min=2, max=1000, help="The side of a marker or a square, as printed."),
    ] = None,
    override: Annotated[
        str, typer.Option(metavar="REASON", help="Accept a poor calibration, and log why.")
    ] = "",
    picture: Annotated[
        Path | None,
        typer.Option(metavar="FILE.png", help="Where to draw the errors.", show_default=False),
    ] = None,
    history: Annotated[bool, typer.Option("--list", help="Only list the calibrations.")] = False,
    yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Measure the geometry of the two cameras, from views of a heated target."""
    if points and not pairs:
        raise typer.BadParameter("give the images that were clicked too, with --pairs DIR")
    if picture and (picture.suffix.lower() != ".png" or not picture.parent.is_dir()):
        raise typer.BadParameter("--picture must be a .png file in a directory that exists")
    with open_study(study) as opened:
        if history:
            _print_history(opened.list_calibrations(), as_json)
            return
        if points and pairs:
            candidate = opened.calibration_from_points(points, pairs)
        elif pairs:
            with show_progress("Finding the target") as progress:
                candidate = opened.calibration_from_pairs(pairs, side_mm=side_mm, progress=progress)
        else:
            candidate = opened.calibration_from_rig(
                view_count=views,
                side_mm=side_mm,
                capture_views=None if yes else _capture_views_interactively,
                show_message=print_message,
                ask=print_message if yes else prompt_for_lights,
                listener=_print_disconnection,
            )
            # Live views would be lost by running the command again with --override.
            if candidate.solution.problems and sys.stdin.isatty() and not (yes or override):
                print_message("\n".join(candidate.solution.problems))
                override = prompt_for_text("To accept it anyway, give a reason; Enter discards it:")

        calibration_id = None
        if not candidate.solution.problems or override.strip():
            calibration_id = opened.accept_calibration(
                candidate, operator=operator, override=override
            )
        picture = picture or opened.path / "calibration.png"
        opened.write_calibration_figure(candidate, picture)
    _print_result(candidate, calibration_id, picture, as_json)
    if calibration_id is None:
        raise typer.Exit(1)


@app.command("target")
def write_target_pdf(
    file: Annotated[Path, typer.Argument(metavar="FILE.pdf", help="Where to write it.")],
    paper: Annotated[Paper, typer.Option(case_sensitive=False)] = Paper.A4,
    as_json: JsonOption = False,
) -> None:
    """Write the calibration target, to be printed at its true size."""
    if file.suffix.lower() != ".pdf" or not file.parent.is_dir():
        raise typer.BadParameter("the target must be a .pdf file in a directory that exists")

    from station.study import Study

    Study.write_target(file, paper)
    advice = "Print it at 100%, glue it to a flat board, and warm it under a halogen lamp."
    print_result(as_json, {"file": file}, f"Wrote {file}. {advice}")


def _print_disconnection(event: "CaptureEvent") -> None:
    from station.capture.events import DeviceDisconnected

    if isinstance(event, DeviceDisconnected):
        print_message(f"{event.error} Waiting for it; the views so far are kept.")


def _capture_views_interactively(guide: "CalibrationGuide") -> None:
    from station.algorithms.geometry.calibration_solver import MIN_VIEW_COUNT

    while not guide.is_complete:
        answer = prompt_for_text(
            f"{guide.prompt}\nEnter takes it, s asks for another position, d is done:"
        ).lower()
        if answer == "d":
            if len(guide.observations) >= MIN_VIEW_COUNT:
                return
            print_message(f"A calibration needs at least {MIN_VIEW_COUNT} views. Ctrl-C cancels.")
        elif answer == "s":
            guide.skip_position()
        elif reason := guide.capture_view():
            print_message(f"Not taken: {reason}")


def _print_result(
    candidate: "CalibrationCandidate", calibration_id: str | None, picture: Path, as_json: bool
) -> None:
    solution = candidate.solution
    rows = [(v.name, len(v.thermal_px), v.distance_m, v.rms_px) for v in solution.views]
    keys = ("pair", "points", "distance_m", "rms_px")
    data = {
        "pairs_used": len(rows),
        "rms_px": solution.rms_px,
        "accepted": calibration_id is not None,
        "id": calibration_id,
        "problems": solution.problems,
        "pairs": [dict(zip(keys, row, strict=True)) for row in rows],
        "skipped": candidate.skipped,
        "picture": picture,
    }
    verdict = "Not accepted; nothing changes. To use it anyway, add: --override REASON"
    if calibration_id:
        manner = " by override" if solution.problems else ""
        verdict = f"Accepted{manner}, as calibration {calibration_id}."
    lines = [
        format_table(
            keys,
            [
                (name, count, f"{distance_m:.2f}", f"{rms:.2f}")
                for name, count, distance_m, rms in rows
            ],
        ),
        *(f"Pair {name} was left out: {reason}" for name, reason in candidate.skipped.items()),
        f"Held-out error: {solution.rms_px:.2f} thermal pixels RMS. Picture: {picture}",
        *solution.problems,
        verdict,
    ]
    print_result(as_json, data, "\n".join(lines))


def _print_history(calibrations: "list[StoredCalibration]", as_json: bool) -> None:
    keys = ("id", "created_at", "operator", "source", "pairs_used", "rms_px", "override")
    rows = [
        (
            *(stored.id, stored.created_at.isoformat(timespec="seconds"), stored.operator),
            *(stored.data["source"], len(stored.data["pairs"]), round(stored.data["rms_px"], 3)),
            stored.override,
        )
        for stored in calibrations
    ]
    text = format_table(keys, rows) if rows else "The cameras have not been calibrated."
    print_result(as_json, [dict(zip(keys, row, strict=True)) for row in rows], text)
