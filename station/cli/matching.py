"""The commands that train the matcher, identify people and recompute identity checks."""

import math
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from station.cli.options import JsonOption, StudyArgument, open_study
from station.cli.output import (
    format_table,
    is_interactive,
    print_message,
    print_result,
    show_progress,
)
from station.errors import StationError

if TYPE_CHECKING:
    from station.capture.live import LiveIdentifier
    from station.recognition.results import Identity, Verification
    from station.study import Study

app = typer.Typer()

_UNATTENDED_TIMEOUT_S = 10.0


@app.command("train")
def train_matcher(study: StudyArgument, as_json: JsonOption = False) -> None:
    """Retrain the face spaces and thresholds now. Capture also does so as the study grows."""
    from station.recognition.messages import TOO_FEW_SUBJECTS_MESSAGE

    with open_study(study) as opened, show_progress("Training") as progress:
        result = opened.train(progress)
    if not result.subjects:
        raise StationError(
            "There is nothing to train on: the study has no accepted shot with a face, of a "
            "subject whose consent covers matching. Capture or import some first."
        )
    counts = ", ".join(f"{count} {modality}" for modality, count in result.subjects.items())
    thresholds = ", ".join(f"{name} {score:.1f}" for name, score in result.thresholds.items())
    text = f"Trained on {result.trained_on} of {result.shots} shots. Subjects: {counts}.\n"
    text += f"A name needs a score of: {thresholds}." if thresholds else TOO_FEW_SUBJECTS_MESSAGE
    print_result(as_json, asdict(result), text)


@app.command("recheck")
def recheck_shots(
    study: StudyArgument,
    subject: Annotated[str | None, typer.Option(help="Check all of this subject's visits.")] = None,
    week: Annotated[int | None, typer.Option(help="Check all of this week's visits.")] = None,
    all_visits: Annotated[
        bool, typer.Option("--all", help="Check every visit, imported ones too.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Recompute the checks that a correction invalidated, or those of chosen visits."""
    with open_study(study) as opened, show_progress("Checking") as progress:
        result = opened.recheck(
            subjects=subject, weeks=week, all_visits=all_visits, progress=progress
        )
    listing = " No visit is disputed."
    if rows := [(visit.subject, visit.week, visit.message) for visit in result.disputed]:
        listing = f" Disputed:\n{format_table(('subject', 'week', 'message'), rows)}"
    print_result(as_json, asdict(result), f"Checked {result.shots} shots.{listing}")


@app.command("identify")
def identify_face(
    study: StudyArgument,
    visible: Annotated[Path | None, typer.Option(metavar="FILE", help="A visible image.")] = None,
    thermal: Annotated[Path | None, typer.Option(metavar="FILE", help="A thermal image.")] = None,
    aligned: Annotated[
        bool | None,
        typer.Option(help="The files are face crops.", show_default="as the study's images"),
    ] = None,
    live: Annotated[bool, typer.Option("--live", help="Use the study's cameras.")] = False,
    thermal_only: Annotated[
        bool, typer.Option("--thermal-only", help="Live, in the dark: the lamps stay off.")
    ] = False,
    seconds: Annotated[
        float | None,
        typer.Option(
            min=0,
            help="Live: watch for this long.",
            show_default="until Ctrl-C; in a script, until the first settled answer",
        ),
    ] = None,
    seat: Annotated[
        str | None,
        typer.Option(metavar="SUBJECT", help="Live, on a simulated rig: who sits down."),
    ] = None,
    claim: Annotated[
        str | None, typer.Option(metavar="SUBJECT", help="Verify this id. Exit 1 unless confirmed.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Say who is in an image or in front of the cameras, or verify a claimed id."""
    if live == bool(visible or thermal):
        raise typer.BadParameter("give either --live, or --visible, --thermal or both")
    if not live and (thermal_only or seconds is not None or seat):
        raise typer.BadParameter("--thermal-only, --seconds and --seat go with --live")
    if live and aligned is not None:
        raise typer.BadParameter("--aligned is for files; a rig file declares it for a camera")
    if seconds is not None and math.isnan(seconds):
        raise typer.BadParameter("--seconds must be a number")

    from sessions.model import Scope
    from station.recognition.results import Verification

    with open_study(study) as opened:
        if claim is not None:
            opened.record.subjects.require_consent(claim, Scope.MATCHING)
        with show_progress("Preparing the gallery") as progress:
            opened.recognition.prepare_gallery(progress)
        if live:
            with opened.watch(thermal_only=thermal_only, ask=print_message) as identifier:
                _seat_simulated_subject(opened, identifier, seat, claim)
                is_attended = is_interactive() and not as_json
                result = _identify_live(opened, identifier, seconds, claim, is_attended)
        elif claim is not None:
            result = opened.verify_claim(claim, visible, thermal, aligned=aligned)
        else:
            result = opened.identify(visible, thermal, aligned=aligned)
        data = asdict(result) | {"simulated": bool(opened.record.shots.simulated)}

    if isinstance(result, Verification):
        print_result(as_json, data, result.message)
        raise typer.Exit(0 if result.accepted else 1)
    rows = [
        (each.subject, f"{each.score:.1f}", f"{each.confidence:.0%}") for each in result.candidates
    ]
    listing = f"\n{format_table(('candidate', 'score', 'confidence'), rows)}" if rows else ""
    print_result(as_json, data, result.message + listing)


def _seat_simulated_subject(
    study: "Study", identifier: "LiveIdentifier", seat: str | None, claim: str | None
) -> None:
    from sessions.validation import validate_subject_id

    rig, actor = identifier.rig, identifier.rig.subject_actor
    if actor is None:
        if seat:
            raise StationError("--seat is for a simulated or replayed rig. Ask them to sit down.")
        return
    visits = [visit for visit in study.visits() if visit.shots]
    subject = validate_subject_id(seat or claim or (visits[0].subject if visits else "stranger"))
    week = max((each.week for each in visits if rig.scene or each.subject == subject), default=1)
    # A replay has only the weeks that were recorded.
    actor.seat(subject, week + 1 if rig.scene else week)
    actor.cue(study.protocol.shots[0])
    print_message(f"SIMULATED: {subject} sits down.")


def _identify_live(
    study: "Study",
    identifier: "LiveIdentifier",
    duration_s: float | None,
    claim: str | None,
    is_attended: bool,
) -> "Identity | Verification":
    """Print each settled answer that differs from the previous one, and return the last."""
    from station.capture.reconnect import retry_on_disconnect
    from station.cli.terminal import print_event
    from station.recognition.results import NO_FACE_MESSAGE, Identity

    rig, printed_message = identifier.rig, ""
    result: Identity | Verification = Identity(None, NO_FACE_MESSAGE)
    if claim:
        result = identifier.verify_claim(claim)
    stops_when_settled = duration_s is None and not is_attended
    if duration_s is None:
        duration_s = math.inf if is_attended else _UNATTENDED_TIMEOUT_S
    deadline_s = rig.clock.now() + duration_s
    timeout_s = study.settings.capture.reconnect_s
    with suppress(KeyboardInterrupt):
        while True:
            answer = retry_on_disconnect(
                rig, identifier.answer, timeout_s=timeout_s, listener=print_event
            )
            result = identifier.verify_claim(claim) if claim else answer.identity
            is_final = answer.settled or not answer.identity.candidates
            if is_final and result.message != printed_message:
                print_message(printed_message := result.message)
            if rig.clock.now() >= deadline_s or (answer.settled and stops_when_settled):
                break
    return result
