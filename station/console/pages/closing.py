"""The dialog that closing the console shows while shots are not backed up."""

from collections.abc import Sequence

from PySide6.QtCore import QTimer, Signal
from PySide6.QtWidgets import QWidget

from sessions.replication.backup import BackupResult
from station.console.controller import ConsoleController
from station.console.jobs import run_job
from station.console.pages.finish import format_backups, format_unbacked_count
from station.console.theme import Severity
from station.console.widgets.basic import Message, create_button, create_column
from station.console.widgets.forms import FormDialog
from station.console.widgets.progress_task import ProgressTask
from station.study import Study


class ClosingDialog(FormDialog):
    """Backs up to any known backup in reach, and closes the console if that covers every shot."""

    close_confirmed = Signal()
    backup_requested = Signal()

    def __init__(self, parent: QWidget, controller: ConsoleController, unbacked_count: int) -> None:
        self.task = ProgressTask(controller.background_worker, "Stop", shortcut="")
        super().__init__(
            parent,
            format_unbacked_count(unbacked_count),
            "If this disk fails they are lost, and they cannot be taken again.",
            create_column(self.task),
            "Back up…",
            self._request_backup,
            cancel_text="Stay (Esc)",
        )
        self.close_button = create_button("&Close anyway", self.close_confirmed.emit)
        self.button_row.insertWidget(0, self.close_button)
        self.submit_button.setFocus()
        self.finished.connect(self.task.cancel_task)
        study = controller.study
        self.task.start_task(
            "Backing up",
            lambda progress: (
                run_job(study, Study.backup_if_reachable, progress),
                study.record.shots.count_unbacked_shots(),
            ),
            self._show_backups,
        )

    def _show_backups(self, result: tuple[Sequence[BackupResult], int]) -> Message:
        backups, unbacked_count = result
        text, severity = format_backups(backups)
        if unbacked_count:
            self.title_label.setText(format_unbacked_count(unbacked_count))
        elif severity is Severity.GOOD:
            QTimer.singleShot(0, self, self.close_confirmed.emit)
        else:
            self.title_label.setText("Backed up, with a warning")
            self.text_label.clear()
        return text, severity

    def _request_backup(self, _: FormDialog) -> None:
        self.finish_submission()
        self.backup_requested.emit()
