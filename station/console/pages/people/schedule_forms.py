"""Dialogs for absences, visit notes, the semester's plan, and the printed lists."""

import calendar
from collections.abc import Callable, Sequence
from datetime import date, datetime, time, timedelta
from functools import partial
from typing import cast

from PySide6.QtWidgets import QCheckBox, QRadioButton, QSpinBox, QTimeEdit, QWidget

from sessions.model import Session, Subject, Visit
from sessions.operations.schedule import MAX_PLANNED_WEEKS
from sessions.validation import MAX_WEEK
from station.console.controller import ConsoleController
from station.console.messages import format_error
from station.console.pages.dialogs import create_output_edit, open_action_dialog, open_print_notice
from station.console.theme import Severity
from station.console.widgets.basic import Label, MessageList, create_column, create_row
from station.console.widgets.forms import (
    DateEdit,
    Fields,
    FormDialog,
    create_combo_box,
    create_form_layout,
    create_line_edit,
)
from station.console.widgets.profile import format_subject

_DEFAULT_WEEK_COUNT = 12


def format_day(day: date) -> str:
    """Return `day` with its weekday, such as "Tue 2027-01-12"."""
    return f"{calendar.day_abbr[day.weekday()]} {day}"


def open_absence_dialog(
    parent: QWidget, controller: ConsoleController, subject: Subject, week: int
) -> None:
    """Excuse `subject` from `week`, move them to a make-up day, or undo either."""
    study = controller.study
    excuse_button, move_button = QRadioButton("&Excuse the absence"), QRadioButton("&Move to")
    undo_button = QRadioButton("&Undo an earlier excuse or move")
    excuse_button.setChecked(True)
    day_edit = DateEdit(datetime.now().astimezone().date() + timedelta(days=1))
    time_edit = QTimeEdit()
    time_edit.setDisplayFormat("HH:mm")
    time_edit.setSpecialValueText("any time")
    for edit in (day_edit, time_edit):
        edit.dateTimeChanged.connect(lambda: move_button.setChecked(True))
    reason_edit = create_line_edit(placeholder="Optional")

    def create_task() -> Callable[[], object]:
        if undo_button.isChecked():
            return partial(study.clear_absence, subject.id, week, operator=controller.operator)
        start = cast(time, time_edit.time().toPython())
        return partial(
            study.excuse_absence,
            subject.id,
            week,
            makeup_day=day_edit.day if move_button.isChecked() else None,
            makeup_time=start if move_button.isChecked() and start != time.min else None,
            reason=reason_edit.text().strip(),
            operator=controller.operator,
        )

    options = create_column(
        excuse_button, create_row(move_button, day_edit, time_edit, None), undo_button
    )
    title = f"Week {week} of {format_subject(subject)}"
    text = "An excused absence is not a no-show. A moved one is in the queue on the make-up day."
    fields: Fields = {"Reason": reason_edit, "": options}
    open_action_dialog(parent, controller, title, text, fields, "Save", create_task)


def open_visit_note_dialog(parent: QWidget, controller: ConsoleController, visit: Visit) -> None:
    """Edit the note of `visit`, and its answers to the protocol's questions."""
    questions = controller.study.protocol.questions
    boxes = {key: create_combo_box(["", *each.choices]) for key, each in questions.items()}
    note_edit = create_line_edit(visit.note, "Optional")
    layout = create_form_layout({})
    for key, box in boxes.items():
        box.setCurrentText(visit.covariates.get(key, ""))
        layout.addRow(Label(questions[key].prompt, wrap=True), box)
    layout.addRow(Label("Note"), note_edit)
    open_action_dialog(
        parent,
        controller,
        f"Visit of {visit.subject}, week {visit.week}",
        "Answers become covariates of the visit.",
        layout,
        "Save",
        lambda: partial(
            controller.study.annotate_visit,
            visit.subject,
            visit.week,
            note=note_edit.text().strip(),
            answers={key: box.currentText() or None for key, box in boxes.items()},
            operator=controller.operator,
        ),
    )


class SemesterDialog(FormDialog):
    """Plans the days of a semester's sessions, with a preview that follows the inputs."""

    def __init__(self, parent: QWidget, controller: ConsoleController) -> None:
        self._controller = controller
        today = datetime.now().astimezone().date()
        self._day_edit = DateEdit(today)
        self._count_box = QSpinBox(minimum=1, maximum=MAX_PLANNED_WEEKS, value=_DEFAULT_WEEK_COUNT)
        self._first_week_box = QSpinBox(minimum=0, maximum=MAX_WEEK)
        self._first_week_box.setSpecialValueText("the next one")
        self.weekday_boxes = [QCheckBox(name) for name in calendar.day_abbr]
        self.weekday_boxes[today.weekday()].setChecked(True)
        self._holidays_edit = create_line_edit(placeholder="2027-03-08..2027-03-12, 2027-04-02")
        self.preview_list = MessageList()
        self.preview_list.setMinimumHeight(200)
        fields: Fields = {
            "First day": self._day_edit,
            "Weeks": self._count_box,
            "Holidays": self._holidays_edit,
            "Days": create_row(*self.weekday_boxes),
            "Number from": self._first_week_box,
            "Plan": self.preview_list,
        }
        text = "A week that is all holiday is skipped, and takes no number."
        super().__init__(
            parent, "Plan the semester", text, fields, "Save the plan", self._save_plan
        )
        for signal in (
            self._day_edit.dateChanged,
            self._count_box.valueChanged,
            self._first_week_box.valueChanged,
            self._holidays_edit.textChanged,
            *(box.toggled for box in self.weekday_boxes),
        ):
            signal.connect(self._preview_plan)
        self._preview_plan()

    def _create_task(self, *, dry_run: bool) -> Callable[[], list[Session]]:
        return partial(
            self._controller.study.plan_semester,
            self._day_edit.day,
            self._count_box.value(),
            weekdays=[index for index, box in enumerate(self.weekday_boxes) if box.isChecked()],
            holidays=self._holidays_edit.text(),
            first_week=self._first_week_box.value() or None,
            dry_run=dry_run,
            operator=self._controller.operator,
        )

    def _preview_plan(self) -> None:
        self._controller.read_worker.submit_task(
            self._create_task(dry_run=True), self._show_plan, self._show_plan_error
        )

    def _show_plan(self, sessions: Sequence[Session]) -> None:
        self.preview_list.set_messages(
            (f"Week {session.week}: {', '.join(map(format_day, session.days))}", Severity.PLAIN)
            for session in sessions
        )

    def _show_plan_error(self, error: Exception) -> None:
        self.preview_list.set_messages([(format_error(error), Severity.WARNING)])

    def _save_plan(self, _: FormDialog) -> None:
        self.accepted.connect(self._controller.poll_record)
        self._controller.write_worker.submit_task(
            self._create_task(dry_run=False), self.finish_submission, self.show_error
        )


def open_cards_dialog(
    parent: QWidget, controller: ConsoleController, listed_subjects: Sequence[Subject]
) -> None:
    """Write barcode cards for `listed_subjects`."""
    path_edit, names_box = (
        create_output_edit(controller, "cards.pdf"),
        QCheckBox("Print &names too"),
    )
    open_action_dialog(
        parent,
        controller,
        "Barcode cards",
        f"One card for each of the {len(listed_subjects):,} subjects in the list. "
        "To print fewer, search first.",
        {"File": path_edit, "": names_box},
        "Save",
        lambda: partial(
            controller.study.write_cards,
            path_edit.get_path(),
            subjects=[subject.id for subject in listed_subjects],
            names=names_box.isChecked(),
            operator=controller.operator,
        ),
        lambda count: open_print_notice(
            parent, path_edit.last_path, f"Cards: {count:,}. Print them at 100%."
        ),
    )


def open_attendance_dialog(parent: QWidget, controller: ConsoleController) -> None:
    """Write the named attendance sheet."""
    path_edit = create_output_edit(controller, "attendance.xlsx")
    weeks_box = create_combo_box(["All weeks", f"Only week {controller.week}"])
    open_action_dialog(
        parent,
        controller,
        "Attendance sheet",
        "For paying volunteers. It holds names, so it is entered in the export log.",
        {"File": path_edit, "Weeks": weeks_box},
        "Save",
        lambda: partial(
            controller.study.write_attendance_sheet,
            path_edit.get_path(),
            weeks=[controller.week] if weeks_box.currentIndex() else None,
            operator=controller.operator,
        ),
        lambda count: open_print_notice(parent, path_edit.last_path, f"Subjects: {count:,}."),
    )
