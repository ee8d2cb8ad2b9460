"""Dialogs that erase a subject, a visit, a shot or stray files, after a typed confirmation."""

from collections.abc import Callable, Sequence
from functools import partial

from PySide6.QtWidgets import QCheckBox, QWidget

from sessions.errors import AmbiguousSubjectError
from sessions.model import Shot, Subject, Visit
from sessions.operations.withdrawal import (
    Withdrawal,
    format_erasure_preview,
    format_withdrawal_report,
)
from sessions.text import format_truncated_list
from station.console.controller import ConsoleController, RigOwner
from station.console.pages.dialogs import open_action_dialog
from station.console.widgets import forms
from station.console.widgets.basic import create_column
from station.console.widgets.profile import format_subject
from station.errors import StationError


class ErasureDialogs:
    """Opens the erasure dialogs over `parent`."""

    def __init__(self, parent: QWidget, controller: ConsoleController) -> None:
        self._parent, self._controller, self._study = parent, controller, controller.study

    def withdraw_subject(self, subject: Subject, names: Sequence[str] = ()) -> None:
        """Erase `subject`. If the id has several names and `names` is empty, ask which is meant."""
        study, operator = self._study, self._controller.operator
        erase = study.confirm_withdrawal if subject.quarantined else study.withdraw

        def handle_error(error: Exception) -> None:
            if isinstance(error, AmbiguousSubjectError) and not names:
                self._choose_names(subject, error)
            else:
                self._controller.report_error(error)

        self._preview_erasure(
            f"Withdraw {format_subject(subject)}",
            subject.id,
            partial(study.preview_withdrawal, subject.id, names=names),
            partial(erase, subject.id, names=names, operator=operator),
            handle_error,
        )

    def erase_visit(self, visit: Visit, shot: Shot | None) -> None:
        """Erase `visit`, or only `shot` of it if that is given."""
        shots, extent = ([shot.uuid], shot.condition) if shot else (None, "the visit")
        study, operator = self._study, self._controller.operator
        self._preview_erasure(
            f"Erase {extent} of {visit.subject}, week {visit.week}",
            visit.subject,
            partial(study.preview_visit_erasure, visit.subject, visit.week, shots=shots),
            partial(study.erase_visit, visit.subject, visit.week, shots=shots, operator=operator),
            self._controller.report_error,
        )

    def erase_stray_files(self, paths: Sequence[str]) -> None:
        """Delete the raw files `paths`, which belong to no shot."""
        listing = format_truncated_list(paths, 8, "\n")
        self._confirm_erasure(
            f"Delete {len(paths):,} stray files",
            "These raw files belong to no shot, so no withdrawal reaches them. Deleting them "
            f"cannot be undone.\n{listing}",
            "delete",
            partial(self._study.erase_strays, paths, operator=self._controller.operator),
        )

    def _choose_names(self, subject: Subject, error: AmbiguousSubjectError) -> None:
        boxes = {name: QCheckBox(name.replace("&", "&&")) for name in error.names}

        def submit_form(dialog: forms.FormDialog) -> None:
            if not (names := [name for name, box in boxes.items() if box.isChecked()]):
                raise StationError("Tick the person who withdraws.")
            dialog.finish_submission()
            self.withdraw_subject(subject, names)

        forms.FormDialog(
            self._parent,
            f"The id {subject.id} has more than one name",
            "Tick each name of the person who withdraws.",
            {"Names": create_column(*boxes.values())},
            "Continue",
            submit_form,
        ).open()

    def _preview_erasure(
        self,
        title: str,
        confirmation: str,
        preview: Callable[[], Withdrawal],
        erase: Callable[[], Withdrawal],
        on_error: Callable[[Exception], object],
    ) -> None:
        if self._controller.rig_owner is RigOwner.VISIT:
            self._controller.error_occurred.emit("End the visit first, and then erase.")
            return

        def show_preview(plan: Withdrawal) -> None:
            text = "\n".join(format_erasure_preview(plan, show_names=True))
            self._confirm_erasure(title, text, confirmation, erase)

        self._controller.read_worker.submit_task(preview, show_preview, on_error)

    def _confirm_erasure(
        self, title: str, text: str, confirmation: str, erase: Callable[[], Withdrawal]
    ) -> None:
        confirmation_edit = forms.IdLineEdit()

        def create_task() -> Callable[[], Withdrawal]:
            if confirmation_edit.text().strip() != confirmation:
                raise StationError(f"Type {confirmation} to confirm. Nothing was erased.")
            return erase

        def show_report(result: Withdrawal) -> None:
            forms.open_notice(self._parent, "Erased", "\n".join(format_withdrawal_report(result)))

        fields = {f"Type {confirmation}": confirmation_edit}
        open_action_dialog(
            self._parent, self._controller, title, text, fields, "Erase", create_task, show_report
        )
