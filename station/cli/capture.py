"""The commands that capture shots and reprocess them."""

from pathlib import Path
from typing import Annotated

import typer

from station.cli.options import JsonOption, OperatorOption, StudyArgument, open_study
from station.cli.output import (
    is_interactive,
    print_message,
    print_result,
    prompt_for_lights,
    show_progress,
)
from station.errors import StationError

app = typer.Typer()


@app.command("console")
def open_console(
    study: Annotated[Path | None, typer.Argument(metavar="[STUDY]", help="Its directory.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Open the operator's console."""
    from station.console.launch import launch_console

    opened = launch_console(study)
    if as_json:
        print_result(as_json, {"study": opened}, "")


@app.command("capture")
def capture_visit(
    study: StudyArgument,
    subject: Annotated[str, typer.Argument(metavar="SUBJECT", help="The subject's id.")],
    operator: OperatorOption,
    week: Annotated[
        int | None, typer.Option(help="The session.", show_default="proposed from the date")
    ] = None,
    retake: Annotated[
        list[str] | None, typer.Option(metavar="CONDITION", help="Take this shot again.")
    ] = None,
    room_temperature: Annotated[
        float | None, typer.Option(min=-50, max=60, metavar="CELSIUS", help="Kept with each shot.")
    ] = None,
    yes: Annotated[
        bool, typer.Option("--yes", help="No prompts. A refused shot is accepted, and logged.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Run one subject's visit in the terminal, or continue it."""
    from sessions.model import Scope
    from station.cli import terminal

    with open_study(study) as opened:
        person = opened.record.subjects.require_consent(subject, Scope.CAPTURE)
        retakes = [opened.protocol.get_step(condition).condition for condition in retake or ()]
        # Even --yes waits for real manual lamps, or its shots would have the wrong lighting.
        skips_lamp_prompts = yes and opened.rig and opened.rig.simulated
        with opened.sitting(
            week=week,
            operator=operator,
            room_temperature_c=room_temperature,
            ask=print_message if skips_lamp_prompts else prompt_for_lights,
            listener=terminal.print_event,
        ) as run:
            suffix = " (SIMULATED)" if run.rig.simulated else ""
            print_message(f"Subject {person.id}, week {run.week}{suffix}")
            if warning := run.clock_warning:
                print_message(f"warning: {warning}")
            # The name is for the operator only, and must not reach a log.
            label = person.name if person.name and is_interactive() else f"subject {person.id}"
            if not (yes or terminal.prompt_for_consent(label)):
                raise StationError("Consent was not confirmed, so nothing was taken.")
            with show_progress("Preparing the checks") as progress:
                run.process_pending_shots(progress, excluded_subject=person.id)
            override = "capture --yes" if yes else ""
            with run.visit(person.id, override=override, hold_on_alarm=not yes) as visit:
                for condition in reversed(retakes):
                    visit.retake(condition)
                if yes:
                    terminal.run_unattended_visit(visit)
                else:
                    terminal.ask_questions(visit, opened.protocol.questions)
                    terminal.run_attended_visit(visit)
                state = visit.state
            summary = terminal.format_visit_summary(state)
            print_result(as_json, terminal.build_visit_json(state), summary)
            # Retraining now, while this subject leaves, saves the next one the wait.
            opened.recognition.refresh_gallery(wait=True)
            run.recheck_stale_shots()
    if state.missing:
        raise typer.Exit(1)


@app.command("reprocess")
def reprocess_shots(
    study: StudyArgument,
    subject: Annotated[list[str] | None, typer.Option(help="Only this subject.")] = None,
    week: Annotated[list[int] | None, typer.Option(help="Only this week.")] = None,
    calibration: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Use this one.", show_default="what fits each shot best"),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Rebuild eyes, registration, quality and checks from the raw images."""
    with open_study(study) as opened, show_progress("Reprocessing") as progress:
        result = opened.reprocess(
            subjects=subject or None, weeks=week or None, calibration=calibration, progress=progress
        )
    print_result(
        as_json,
        {"shots": result.shots, "recalibrated": result.recalibrated, "eyes_moved": result.moved},
        f"Reprocessed {result.shots} shots; {result.recalibrated} took another calibration. "
        f"Eyes moved in {result.moved}, and the checks are up to date.",
    )
    if result.unreadable:
        heading = f"{len(result.unreadable)} shots were left as they were. Run: station verify"
        raise StationError("\n".join((heading, *result.unreadable[:20])))
