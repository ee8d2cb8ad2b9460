"""The Finish page: the session's open items, rank-1 by week, backup, export and the report."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TypeVar

from PySide6.QtWidgets import QCheckBox, QFileDialog

from sessions.operations.summary import Flags, SessionSummary
from sessions.replication.backup import BackupResult, BackupStatus
from sessions.replication.verify import VerificationResult
from sessions.text import format_truncated_list
from station.analysis.reprocess import ReprocessResult
from station.console.controller import ConsoleController
from station.console.jobs import run_job, write_report
from station.console.pages.base import Page
from station.console.pages.dialogs import create_output_edit
from station.console.pages.rates import RatesPanel
from station.console.theme import Severity
from station.console.widgets import forms
from station.console.widgets.basic import (
    Label,
    Message,
    MessageList,
    create_column,
    create_command,
    create_panel,
    create_row,
)
from station.console.widgets.progress_task import ProgressTask
from station.exchange.exporting.exporter import ExportResult, format_exclusions
from station.exchange.selection import ExportFormat, Selection
from station.study import Study

Result = TypeVar("Result")

_MAX_LISTED_IDS = 80
_MAX_LISTED_PROBLEMS = 5


@dataclass(frozen=True)
class _SessionState:
    summary: SessionSummary
    flags: Flags
    backup_status: BackupStatus
    last_backup_path: str


def _read_session_state(study: Study, week: int) -> _SessionState:
    backups = study.status().backups
    summary = study.session_summary(week, study.protocol.shots)
    last_backup_path = str(backups[0].path) if backups else ""
    return _SessionState(summary, study.flags(), study.get_backup_status(), last_backup_path)


def format_unbacked_count(count: int) -> str:
    """Return a sentence that states how many shots are in no backup."""
    return f"{count:,} {'shot is' if count == 1 else 'shots are'} not backed up"


def format_backups(backups: Sequence[BackupResult]) -> Message:
    """Return the outcome of `backups`, which is empty if no known backup was in reach."""
    if not backups:
        return "No known backup is in reach. Connect its disk, or choose one.", Severity.WARNING
    if failed_count := sum(len(backup.failed) for backup in backups):
        return f"{failed_count} files are NOT backed up. Run: station verify", Severity.BAD
    lines = [f"{each.shots:,} shots are backed up and verified in {each.path}" for each in backups]
    warnings = [warning for backup in backups for warning in backup.warnings]
    return "\n".join(lines + warnings), Severity.WARNING if warnings else Severity.GOOD


class FinishPage(Page):
    """Opening this page during a capture run backs up to any known backup in reach."""

    title = "Finish"
    shortcut = "F5"

    def __init__(self, controller: ConsoleController) -> None:
        super().__init__(controller)
        self.headline_label, self.summary_list = Label("", "title"), MessageList()
        self.backup_label = Label("", "strong", wrap=True)
        self.rates_panel = RatesPanel(controller)
        self.task = ProgressTask(controller.background_worker)
        self.task.finished.connect(self.reload_data)
        self._last_backup_path = ""
        commands = {
            "B": ("Back up…", self.prompt_backup),
            "E": ("Export…", self._prompt_export),
            "R": ("Report…", self._prompt_report),
            "V": ("Verify…", self._prompt_verification),
            "P": ("Reprocess…", self._prompt_reprocessing),
        }
        buttons = [
            create_command(self, text, f"Alt+{key}", action, primary=key == "B", stacked=True)
            for key, (text, action) in commands.items()
        ]
        session_panel = create_panel(
            "This session", self.headline_label, (self.summary_list, 1), margin=16
        )
        data_panel = create_panel(
            "The study's data",
            self.backup_label,
            create_row(*buttons, None),
            self.task,
            margin=16,
            spacing=10,
        )
        right_column = create_column(data_panel, (self.rates_panel, 1))
        self.setLayout(create_row((session_panel, 2), (right_column, 3), margin=12, spacing=12))

    def activate_page(self) -> None:
        """Reload the page. The last outcome is cleared, since it may no longer hold."""
        controller = self.controller
        if not self.task.is_running:
            self.task.outcome_label.clear()
        self.setFocus()
        controller.read_worker.submit_task(
            partial(_read_session_state, controller.study, controller.week), self._start_page_tasks
        )

    def deactivate_page(self) -> None:
        """Stop computing the rates."""
        self.rates_panel.task.cancel_task()

    def reload_data(self) -> None:
        """Read the summary and the flags again."""
        controller = self.controller
        controller.read_worker.submit_task(
            partial(_read_session_state, controller.study, controller.week), self._show_state
        )

    def prompt_backup(self) -> None:
        """Ask for a directory, and back up to it."""
        path_edit = forms.PathEdit(
            QFileDialog.FileMode.Directory, self._last_backup_path, "A folder on another disk"
        )
        self._open_task_dialog(
            "Back up",
            "Only what is new is copied, and each copy is verified.",
            {"Folder": path_edit},
            lambda: partial(Study.backup, directory=path_edit.get_path()),
            lambda backup: format_backups([backup]),
        )

    def _start_page_tasks(self, state: _SessionState) -> None:
        self._show_state(state)
        study = self.controller.study
        if self.controller.capture_run and state.flags.unbacked_shots and not self.task.is_running:
            self.task.start_task(
                "Backing up",
                partial(run_job, study, Study.backup_if_reachable),
                format_backups,
            )
        if self.isVisible():
            self.rates_panel.compute_rates()

    def _show_state(self, state: _SessionState) -> None:
        summary, self._last_backup_path = state.summary, state.last_backup_path
        self.headline_label.setText(f"Week {summary.week}: {len(summary.done)} complete")
        self.summary_list.set_messages(
            (
                *_iter_flag_lines(state.flags),
                *_iter_summary_lines(summary, self.controller.study.protocol.shots),
            )
        )
        if count := state.flags.unbacked_shots:
            self.backup_label.set_message(f"{format_unbacked_count(count)}.", Severity.BAD)
        elif warnings := state.backup_status.warnings:
            self.backup_label.set_message("\n".join(warnings), Severity.WARNING)
        else:
            self.backup_label.set_message("No shot lacks a backup.", Severity.GOOD)

    def _prompt_export(self) -> None:
        controller = self.controller
        path_edit = forms.PathEdit(QFileDialog.FileMode.AnyFile, placeholder="A new folder")
        format_box = forms.create_combo_box(list(ExportFormat))
        recipient_edit = forms.create_line_edit(placeholder="Optional: gives them ids of their own")
        covariates_edit = forms.create_line_edit(placeholder="Optional: names, separated by commas")
        week_box = QCheckBox(f"Only week {controller.week}")
        internal_box = QCheckBox(
            "For use inside the lab: include those who did not consent to sharing"
        )

        def create_task() -> Callable[..., ExportResult]:
            return partial(
                Study.export,
                path=path_edit.get_path(),
                format=format_box.currentText(),
                selection=Selection(weeks=controller.week if week_box.isChecked() else None),
                internal=internal_box.isChecked(),
                covariates=covariates_edit.text().replace(",", " ").split(),
                pseudonymise=recipient_edit.text().strip() or None,
                operator=controller.operator,
            )

        def format_result(result: ExportResult) -> Message:
            headline = f"{result.shots:,} shots are in {result.path}"
            return "\n".join((headline, *format_exclusions(result.left_out))), Severity.GOOD

        fields: forms.Fields = {
            "Folder": path_edit,
            "Format": format_box,
            "Recipient": recipient_edit,
            "Covariates": covariates_edit,
            "": create_column(week_box, internal_box),
        }
        self._open_task_dialog(
            "Export", "An export holds no names.", fields, create_task, format_result
        )

    def _prompt_report(self) -> None:
        controller = self.controller
        path_edit = create_output_edit(
            controller, f"report-{datetime.now().astimezone():%Y-%m-%d}.html"
        )
        self._open_task_dialog(
            "Write the report",
            "It runs the papers' experiments, and shows a face only where consent covers sharing.",
            {"File": path_edit},
            lambda: partial(write_report, path=path_edit.get_path(), operator=controller.operator),
            _format_report,
        )

    def _prompt_verification(self) -> None:
        repair_box = QCheckBox("Repair damaged files from a backup")
        self._open_task_dialog(
            "Verify",
            "Every raw file is read and compared with its checksum.",
            {"": repair_box},
            lambda: partial(Study.verify, repair=repair_box.isChecked()),
            _format_verification,
        )

    def _prompt_reprocessing(self) -> None:
        controller = self.controller
        week_box = QCheckBox(f"Only week {controller.week}")
        week_box.setChecked(True)
        self._open_task_dialog(
            "Reprocess",
            "Eyes, registration and quality are computed again from the raw images, as is needed "
            "after a new calibration. Your corrections and decisions are kept.",
            {"": week_box},
            lambda: partial(
                Study.reprocess, weeks=controller.week if week_box.isChecked() else None
            ),
            _format_reprocessing,
        )

    def _open_task_dialog(
        self,
        title: str,
        text: str,
        fields: forms.Fields,
        create_task: Callable[[], Callable[..., Result]],
        format_result: Callable[[Result], Message],
    ) -> None:
        """Open a form. `create_task` reads it, and returns a job for `run_job`."""

        def submit_form(dialog: forms.FormDialog) -> None:
            if self.task.is_running:
                dialog.show_error("Another task is still running. Try again when it has ended.")
                return
            task = partial(run_job, self.controller.study, create_task())
            self.rates_panel.task.cancel_task()  # It occupies the same worker.
            self.task.start_task(title, task, format_result)
            dialog.finish_submission()

        forms.FormDialog(self, title, text, fields, title, submit_form).open()


def _format_report(result: tuple[Path, int]) -> Message:
    path, experiment_count = result
    return f"The report, with {experiment_count} experiments, is {path}", Severity.GOOD


def _format_verification(result: VerificationResult) -> Message:
    problems = [
        *(f"The catalogue is damaged: {problem}" for problem in result.catalogue_problems),
        *(
            f"{file.subject}, week {file.week}, {file.condition}: a file is {file.problem}"
            for file in result.bad_files
        ),
    ]
    if not result.ok:
        return format_truncated_list(problems, _MAX_LISTED_PROBLEMS, "\n"), Severity.BAD
    return (
        f"All {result.files:,} files are intact; {len(result.repaired):,} were repaired.",
        Severity.GOOD,
    )


def _format_reprocessing(result: ReprocessResult) -> Message:
    headline = (
        f"{result.shots:,} shots were reprocessed; {result.recalibrated:,} changed calibration."
    )
    problems = format_truncated_list(result.unreadable, _MAX_LISTED_PROBLEMS, "\n")
    return f"{headline}\n{problems}".strip(), Severity.BAD if problems else Severity.GOOD


def _iter_flag_lines(flags: Flags) -> Iterator[Message]:
    for items, text in (
        (flags.quarantined, "Quarantined subjects"),
        (flags.expired, "Subjects past their retention date"),
        (flags.held, "Visits that may show someone who withdrew"),
        (flags.recalls, "Exports to recall"),
        (flags.strays, "Files that belong to no shot"),
        (flags.conflicts, "Conflicts from a merge"),
        (flags.misdated, "Visits whose date contradicts their week"),
    ):
        if items:
            yield f"{text}: {len(items):,}. See “Flagged” on the Review page.", Severity.BAD
    for backup in flags.unpurged:
        yield f"An erasure has not reached {backup.path}. Connect it, and back up.", Severity.BAD


def _iter_summary_lines(summary: SessionSummary, conditions: Sequence[str]) -> Iterator[Message]:
    for visit in summary.disputes:
        yield f"Disputed: {visit.subject}. Resolve or relabel it in Review.", Severity.BAD
    for visit in summary.partial:
        missing = ", ".join(each for each in conditions if each not in visit.conditions)
        yield f"Partial: {visit.subject} lacks {missing}.", Severity.WARNING
    for shot in summary.overrides:
        yield f"Override: {shot.subject} {shot.condition}, “{shot.override}”", Severity.WARNING
    if not (summary.disputes or summary.partial or summary.overrides):
        yield "No dispute, partial visit or override.", Severity.GOOD
    for label, ids, severity in (
        ("Still waiting", [visit.subject for visit in summary.waiting], Severity.WARNING),
        ("Still expected", summary.expected, Severity.QUIET),
        ("Excused", summary.excused, Severity.QUIET),
        ("Did not come", summary.no_shows, Severity.QUIET),
    ):
        if ids:
            yield f"{label} ({len(ids)}): {format_truncated_list(ids, _MAX_LISTED_IDS)}", severity
