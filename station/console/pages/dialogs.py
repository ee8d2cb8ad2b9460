"""Dialogs whose submission is one call to the study."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QFileDialog, QLayout, QWidget

from sessions.model import Export
from sessions.operations.withdrawal import format_recall_lines
from station.console.controller import ConsoleController
from station.console.widgets.forms import (
    Fields,
    FormDialog,
    PathEdit,
    open_confirmation,
    open_notice,
)

Result = TypeVar("Result")


def open_action_dialog(
    parent: QWidget,
    controller: ConsoleController,
    title: str,
    text: str,
    fields: Fields | QLayout,
    submit_text: str,
    create_task: Callable[[], Callable[[], Result] | None],
    on_result: Callable[[Result], object] | None = None,
) -> FormDialog:
    """Open a form whose submission runs a task on the write worker.

    The dialog closes if the task succeeds, and shows the error if it fails.

    Args:
        parent: Parent of the dialog.
        controller: Owner of the worker.
        title: Heading of the dialog.
        text: Explanation under the heading.
        fields: The inputs.
        submit_text: Label of the default button.
        create_task: Reads `fields` on the GUI thread, and returns the task. It returns None if it
            has called `show_error` instead.
        on_result: Called with the task's result after the dialog has closed.
    """

    def finish_task(result: Result) -> None:
        dialog.finish_submission()
        controller.poll_record()
        if on_result:
            on_result(result)

    def submit_form(_: FormDialog) -> None:
        if task := create_task():
            controller.write_worker.submit_task(task, finish_task, dialog.show_error)

    dialog = FormDialog(parent, title, text, fields, submit_text, submit_form)
    dialog.open()
    return dialog


def create_output_edit(controller: ConsoleController, suffix: str) -> PathEdit:
    """Return a field for a new file, by default beside the study and named STUDY-`suffix`."""
    return PathEdit(QFileDialog.FileMode.AnyFile, f"{controller.study.path}-{suffix}")


def open_print_notice(parent: QWidget, path: Path, advice: str) -> None:
    """Report that `path` was written, and offer to open it in the system's viewer."""

    def open_file() -> None:
        QDesktopServices.openUrl(QUrl.fromLocalFile(path.absolute()))

    open_confirmation(parent, "Saved", f"{path}\n{advice}", "Open", open_file, "Close")


def show_recalls(parent: QWidget, controller: ConsoleController, subject: str | None) -> None:
    """List any exports that await a recall: those of `subject`, or all if that is None."""

    def show_exports(exports: Sequence[Export]) -> None:
        if exports:
            open_notice(parent, "Recall these exports", "\n".join(format_recall_lines(exports)))

    controller.read_worker.submit_task(
        partial(controller.study.list_recalls, subject), show_exports
    )
