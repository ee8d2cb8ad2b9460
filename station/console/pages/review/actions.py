"""The dialogs of the Review page's corrections."""

from collections.abc import Callable, Mapping
from functools import partial

from PySide6.QtWidgets import QCheckBox, QSpinBox, QWidget

from sessions.model import Export, Shot, Status, Subject, Visit
from sessions.validation import MAX_WEEK
from station.algorithms.imaging.types import Image
from station.analysis.analyser import read_pixels
from station.console.controller import ConsoleController
from station.console.display import convert_for_display
from station.console.pages.capture.questions import DISPUTE_RESOLUTION_REASONS
from station.console.pages.dialogs import open_action_dialog, show_recalls
from station.console.pages.erasure import ErasureDialogs
from station.console.pages.review.eye_editor import EyeEditor
from station.console.widgets import forms
from station.console.widgets.basic import create_button
from station.console.widgets.profile import SubjectPicker, format_subject


class ReviewActions:
    """Opens the correction dialogs over `parent`."""

    def __init__(self, parent: QWidget, controller: ConsoleController) -> None:
        self._parent, self._controller, self._study = parent, controller, controller.study
        self._open_dialog = partial(open_action_dialog, parent, controller)
        self.erasure = ErasureDialogs(parent, controller)

    def correct_eyes(self, shot: Shot) -> None:
        """Open the eye editor on `shot`."""

        def open_editor(images: Mapping[str, Image]) -> None:
            if images:
                EyeEditor(self._parent, self._controller, shot, images).open()

        self._controller.read_worker.submit_task(
            lambda: {
                name: convert_for_display(name, raw) for name, raw in read_pixels(shot).items()
            },
            open_editor,
        )

    def relabel_visit(self, visit: Visit) -> None:
        """Move `visit` to another subject or week, or swap it with another subject's."""
        picker = SubjectPicker(self._controller, visit.week)
        picker.select_subject(visit.subject)
        week_box, reason_edit = (
            QSpinBox(maximum=MAX_WEEK, value=visit.week),
            forms.create_line_edit(),
        )
        swap_box = QCheckBox("The two used each other's ids: swap their visits")
        swap_box.toggled.connect(week_box.setDisabled)

        def create_task() -> Callable[[], object] | None:
            if not (target := picker.confirm_subject(dialog)):
                return None
            operator, reason = self._controller.operator, reason_edit.text()
            if swap_box.isChecked():
                swap = partial(self._study.swap, operator=operator, reason=reason)
                return partial(swap, visit.subject, target.id, visit.week)
            relabel = partial(self._study.relabel, operator=operator, reason=reason)
            return partial(
                relabel, visit.subject, visit.week, to=target.id, to_week=week_box.value()
            )

        dialog = self._open_dialog(
            f"Relabel subject {visit.subject}, week {visit.week}",
            "The visit's shots move, and their identity checks are repeated.",
            {"Who it is": picker, "Week": week_box, "": swap_box, "Reason": reason_edit},
            "Relabel",
            create_task,
            lambda _: show_recalls(self._parent, self._controller, None),
        )

    def resolve_dispute(self, visit: Visit) -> None:
        """Confirm that `visit` is filed correctly."""
        reason_box = forms.create_reason_box(DISPUTE_RESOLUTION_REASONS)
        self._open_dialog(
            f"Week {visit.week} is subject {visit.subject}",
            "You confirm the label in spite of the flag. The visit then joins the gallery.",
            {"How you know": reason_box},
            "Confirm",
            lambda: partial(
                self._study.settle,
                visit.subject,
                visit.week,
                operator=self._controller.operator,
                reason=reason_box.currentText(),
            ),
        )

    def resolve_quarantine(self, subject: Subject) -> None:
        """Dismiss or confirm the withdrawal that quarantined `subject`."""
        reason_edit = forms.create_line_edit(placeholder="How you know")
        dialog = self._open_dialog(
            f"{format_subject(subject)} is quarantined",
            "Someone with this id withdrew in another study or backup. Until you decide whether "
            "that is this person, they are not captured, matched or exported.",
            {"Reason": reason_edit},
            "Another person: keep them",
            lambda: partial(
                self._study.dismiss_withdrawal,
                subject.id,
                operator=self._controller.operator,
                reason=reason_edit.text(),
            ),
        )

        def confirm_withdrawal() -> None:
            dialog.reject()
            self.erasure.withdraw_subject(subject)

        dialog.button_row.insertWidget(0, create_button("&Same person: erase…", confirm_withdrawal))

    def confirm_recall(self, export: Export) -> None:
        """Record that `export` has been recalled."""
        self._open_dialog(
            "Recall an export",
            f"{export.path}\nIt holds someone who no longer consents. Have every copy deleted.",
            {},
            "It has been recalled",
            lambda: partial(
                self._study.confirm_recall, export.uuid, operator=self._controller.operator
            ),
        )

    def toggle_exclusion(self, shot: Shot) -> None:
        """Exclude `shot` if it is accepted, and otherwise accept it."""
        verb, change = "Accept", self._study.include
        text = "It replaces any accepted shot of this condition."
        if shot.status is Status.ACCEPTED:
            verb, change = "Exclude", self._study.exclude
            text = "It stays on disk, but out of the gallery, experiments and exports."
        reason_edit = forms.create_line_edit()
        self._open_dialog(
            f"{verb} {shot.condition} of subject {shot.subject}, week {shot.week}",
            text,
            {"Reason": reason_edit},
            verb,
            lambda: partial(
                change, shot.uuid, operator=self._controller.operator, reason=reason_edit.text()
            ),
        )

    def erase_visit(self, visit: Visit, shot: Shot | None) -> None:
        """Ask whether to erase all of `visit` or only `shot`, and then for confirmation."""
        options = ["The whole visit", *([f"Only the selected {shot.condition}"] if shot else [])]
        extent_box = forms.create_combo_box(options)

        def submit_form(dialog: forms.FormDialog) -> None:
            only_shot = shot if extent_box.currentIndex() else None
            dialog.finish_submission()
            self.erasure.erase_visit(visit, only_shot)

        forms.FormDialog(
            self._parent,
            f"Erase from subject {visit.subject}, week {visit.week}",
            "For images of someone who did not consent. To set a poor shot aside, exclude it.",
            {"Erase": extent_box},
            "Continue",
            submit_form,
        ).open()
