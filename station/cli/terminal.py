"""A visit at the terminal: its prompts, its keys and the output for each shot."""

from collections.abc import Mapping
from dataclasses import asdict

from sessions.model import Shot, Status, Verdict
from station.capture.assessment import get_rejection_message, get_warning_message
from station.capture.events import CaptureEvent, DeviceDisconnected, DeviceReconnected, ShotSaved
from station.capture.runner import VisitRunner
from station.capture.visit_state import VisitState
from station.cli.output import print_message, prompt_for_text
from station.errors import USER_ERRORS, format_error
from station.settings.protocol import Question


def print_event(event: CaptureEvent) -> None:
    match event:
        case ShotSaved(shot):
            print_message(f"saved {shot.subject} week {shot.week} {shot.condition} {shot.uuid}")
        case DeviceDisconnected(error):
            print_message(f"waiting for the {error}")
        case DeviceReconnected(device):
            print_message(f"{device}: reconnected.")


def format_shot(shot: Shot) -> str:
    rejection = get_rejection_message(shot)
    if shot.status is Status.REFUSED:
        return f"  {shot.condition} REFUSED. {rejection}"
    suffix = f" by override. {rejection}" if rejection else "."
    lines = [f"  {shot.condition} {shot.status}{suffix}"]
    if warning := get_warning_message(shot):
        lines.append(f"  !! {warning}")
    for check in shot.checks:
        mark = "!!" if check.verdict is Verdict.ALARM else "  "
        lines.append(f"  {mark} {check.kind}: {check.message}")
    return "\n".join(lines)


def format_visit_summary(state: VisitState) -> str:
    total_count = len(state.conditions)
    accepted_count = total_count - len(state.missing)
    lines = [
        f"Subject {state.subject}, week {state.week}: {accepted_count} of {total_count} shots."
    ]
    if state.missing:
        lines.append(f"Still missing: {', '.join(state.missing)}.")
    if state.verdict:
        lines.append(state.verdict.message)
    if state.alarm:
        lines.append(state.alarm)
    return "\n".join(lines)


def build_visit_json(state: VisitState) -> dict[str, object]:
    shots = [condition.accepted for condition in state.conditions if condition.accepted]
    return {
        "subject": state.subject,
        "week": state.week,
        "shots": [
            {
                "shot_id": shot.uuid,
                "condition": shot.condition,
                "override": shot.override,
                "faults": get_rejection_message(shot),
                "checks": [asdict(check) for check in shot.checks],
            }
            for shot in shots
        ],
        "missing": state.missing,
        "verdict": state.verdict and asdict(state.verdict),
        "alarm": state.alarm,
    }


def run_unattended_visit(visit: VisitRunner) -> None:
    while visit.prepare():
        print_message(format_shot(visit.trigger()))


def run_attended_visit(visit: VisitRunner) -> None:
    while True:
        try:
            if not _handle_next_key(visit):
                return
        except USER_ERRORS as error:
            print_message(f"error: {format_error(error)}")
            if prompt_for_text("Enter tries again, q ends the visit:").lower() == "q":
                return


def ask_questions(visit: VisitRunner, questions: Mapping[str, Question]) -> None:
    """Ask each of the protocol's `questions` that the visit has no answer to."""
    for key, question in questions.items():
        choices = {choice.casefold(): choice for choice in question.choices}
        while key not in visit.state.answers:
            answer = prompt_for_text(f"{question.prompt} [{'/'.join(question.choices)}, or Enter]")
            if not answer:
                break
            if choice := choices.get(answer.casefold()):
                visit.answer_question(key, choice)


def prompt_for_consent(label: str) -> bool:
    answer = prompt_for_text(f"Has {label} confirmed their consent today? [y/N]")
    return answer.lower() in ("y", "yes")


def _handle_next_key(visit: VisitRunner) -> bool:
    """Prompt for one key and act on it. Return False when the visit ends."""
    step, state = visit.prepare(), visit.state
    key = prompt_for_text(_format_menu(visit, state)).lower()
    if key == "q" or not (key or step or state.is_held):
        return False
    if key == "r":
        conditions = ", ".join(condition.step.condition for condition in state.conditions)
        visit.retake(prompt_for_text(f"Which of {conditions}?"))
    elif key == "i":
        subject = prompt_for_text("The right id:")
        if prompt_for_consent(subject):
            visit.relabel(subject, "wrong id, corrected during the visit")
    elif key == "v" and state.disputed:
        visit.resolve_dispute(prompt_for_text("How do you know that the id is right?"))
    elif state.is_held:
        if key == "c":
            visit.acknowledge_alarm()
    elif not key:
        print_message(format_shot(visit.trigger()))
    elif key == "a" and step and state.refused:
        print_message(format_shot(visit.accept(step.condition, prompt_for_text("Reason:"))))
    elif key == "s" and step:
        visit.skip()
    elif key == "u" and state.skipped:
        visit.undo_skip()
    else:
        print_message(f"'{key}' is not one of the keys.")
    return True


def _format_menu(visit: VisitRunner, state: VisitState) -> str:
    if state.is_held and state.verdict:
        heading = f"IDENTITY ALARM. {state.verdict.message}"
        if candidates := visit.list_candidates():
            heading += f" Best matches: {', '.join(each.subject for each in candidates)}."
        keys = ["v confirms the id", "c continues with the visit disputed"]
    elif state.step:
        heading = f"{state.step.condition}: {state.step.prompt}"
        keys = ["Enter retakes it, a accepts it anyway" if state.refused else "Enter takes it"]
        keys.append("s skips it")
    else:
        heading, keys = format_visit_summary(state), ["Enter ends the visit"]
    if state.skipped and not state.is_held:
        keys.append("u undoes the last skip")
    keys += ["r retakes an earlier shot", "i fixes a wrong id", "q stops"]
    return f"\n{heading}\n{', '.join(keys)}:"
