"""Commands that erase data, and that follow an erasure up."""

from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from station.cli.corrections import SubjectArgument
from station.cli.options import JsonOption, OperatorOption, StudyArgument, YesOption, open_study
from station.cli.output import print_message, print_result, show_progress
from station.errors import StationError

if TYPE_CHECKING:
    from sessions.operations.withdrawal import Withdrawal
    from station.study import Study

app = typer.Typer()

_ERASURE_ACTIONS = ("withdraw", "expire", "erase")

ReasonOption = Annotated[str, typer.Option(help="For the audit log. Nobody has to give one.")]
NameOption = Annotated[
    list[str] | None,
    typer.Option("--name", help="Whose data to erase, if merged stations give the id two names."),
]


def _confirm_erasure(lines: list[str]) -> None:
    print_message("\n".join(lines))
    with suppress(typer.Abort):
        if typer.confirm("Continue?", err=True):
            return
    raise StationError("Nothing was erased. With --yes, no question is asked.")


def _confirm_plan(plan: "Withdrawal") -> None:
    from sessions.operations.withdrawal import format_erasure_preview

    _confirm_erasure(format_erasure_preview(plan))


def _run_erasure(study: "Study", erase_data: Callable[[], "Withdrawal"], as_json: bool) -> None:
    """Call `erase_data` and print its result. If interrupted, say whether it committed."""
    from sessions.operations.withdrawal import format_recall_lines, format_withdrawal_report

    event_count = len(study.audit(action=_ERASURE_ACTIONS))
    study.open_recheck_progress = nullcontext  # one progress bar at a time
    try:
        with show_progress("Erasing"):
            result = erase_data()
    except (KeyboardInterrupt, SystemExit):
        if len(study.audit(action=_ERASURE_ACTIONS)) == event_count:
            print_message("Interrupted. Nothing was erased by this command.")
        else:
            print_message(
                "Interrupted after the data was erased from the catalogue. Its files and backups "
                "follow when the study is next opened: run `station flags` now."
            )
            for line in format_recall_lines(study.list_recalls()):
                print_message(line)
        raise
    print_result(as_json, asdict(result), "\n".join(format_withdrawal_report(result)))
    if result.unfinished:
        raise typer.Exit(1)


@app.command("withdraw")
def withdraw_subject(
    study: StudyArgument,
    subject: SubjectArgument,
    *,
    names: NameOption = None,
    reason: ReasonOption = "",
    yes: YesOption = False,
    operator: OperatorOption,
    as_json: JsonOption = False,
) -> None:
    """Erase a subject permanently from the study and its backups."""
    with open_study(study) as opened:
        if not yes:
            _confirm_plan(opened.preview_withdrawal(subject, names=names or ()))
        _run_erasure(
            opened,
            lambda: opened.withdraw(subject, names=names or (), operator=operator, reason=reason),
            as_json,
        )


@app.command("expire")
def erase_expired(
    study: StudyArgument,
    *,
    yes: YesOption = False,
    operator: OperatorOption,
    as_json: JsonOption = False,
) -> None:
    """Erase everyone whose retention date has passed, as a withdrawal does."""
    with open_study(study) as opened:
        if not yes and (plan := opened.preview_expiry()).subjects:
            _confirm_plan(plan)
        _run_erasure(opened, lambda: opened.erase_expired(operator=operator), as_json)


@app.command("erase")
def erase_files(
    study: StudyArgument,
    subject: Annotated[str | None, typer.Argument(help="The id that the visit is under.")] = None,
    *,
    week: Annotated[int | None, typer.Option(min=0, max=9999, help="The visit's week.")] = None,
    shot: Annotated[list[str] | None, typer.Option(help="Erase only this shot.")] = None,
    strays: Annotated[
        bool, typer.Option("--strays", help="Erase the files in raw/ that belong to no shot.")
    ] = False,
    file: Annotated[list[Path] | None, typer.Option(help="Erase only this stray file.")] = None,
    reason: ReasonOption = "",
    yes: YesOption = False,
    operator: OperatorOption,
    as_json: JsonOption = False,
) -> None:
    """Erase one visit, one shot or stray files permanently from the study and its backups."""
    if strays or file:
        if subject is not None or week is not None or shot:
            raise typer.BadParameter("give either SUBJECT and --week, or --strays")
        with open_study(study) as opened:
            paths = opened.list_strays(file or None)
            if paths and not yes:
                _confirm_erasure([*paths, f"This permanently erases these {len(paths):,} files."])
            _run_erasure(
                opened,
                lambda: opened.erase_strays(paths, operator=operator, reason=reason),
                as_json,
            )
        return
    if subject is None or week is None:
        raise typer.BadParameter("give SUBJECT and --week, or --strays")
    with open_study(study) as opened:
        if not yes:
            _confirm_plan(opened.preview_visit_erasure(subject, week, shots=shot or None))
        _run_erasure(
            opened,
            lambda: opened.erase_visit(
                subject, week, shots=shot or None, operator=operator, reason=reason
            ),
            as_json,
        )


@app.command("quarantine")
def resolve_quarantine(
    study: StudyArgument,
    subject: SubjectArgument,
    *,
    confirm: Annotated[
        bool, typer.Option("--confirm", help="It is the person who withdrew: erase them.")
    ] = False,
    dismiss: Annotated[
        bool, typer.Option("--dismiss", help="It is someone else: release them. Needs --reason.")
    ] = False,
    names: NameOption = None,
    reason: Annotated[str, typer.Option(help="Why, for the audit log.")] = "",
    yes: YesOption = False,
    operator: OperatorOption,
    as_json: JsonOption = False,
) -> None:
    """Confirm or dismiss a withdrawal that another study recorded under a subject's id."""
    if confirm == dismiss:
        raise typer.BadParameter("give either --confirm or --dismiss")
    with open_study(study) as opened:
        if dismiss:
            key = opened.dismiss_withdrawal(subject, operator=operator, reason=reason).id
            text = f"Subject {key} is released from quarantine."
            print_result(as_json, {"subject": key, "quarantined": False}, text)
            return
        if not yes and opened.subject(subject).quarantined:
            _confirm_plan(opened.preview_withdrawal(subject, names=names or ()))
        _run_erasure(
            opened,
            lambda: opened.confirm_withdrawal(
                subject, names=names or (), operator=operator, reason=reason
            ),
            as_json,
        )


@app.command("recall")
def list_recalls(
    study: StudyArgument,
    *,
    done: Annotated[
        list[str] | None,
        typer.Option(metavar="EXPORT", help="This export, by path or UUID, has been recalled."),
    ] = None,
    operator: OperatorOption,
    as_json: JsonOption = False,
) -> None:
    """List the exports that hold erased or unshareable data, or mark some as recalled."""
    from sessions.operations.withdrawal import format_recall_lines

    with open_study(study) as opened:
        if done:
            opened.confirm_recall(done, operator=operator)
        exports = opened.list_recalls()
    lines = [
        f"{export.uuid[:8]}  {line}"
        for export, line in zip(exports, format_recall_lines(exports), strict=True)
    ]
    print_result(
        as_json, list(map(asdict, exports)), "\n".join(lines) or "No export awaits recall."
    )
