"""The People page: find a subject, and see or change their details, weeks and history."""

from collections.abc import Callable, Sequence
from functools import partial

from sessions.model import Subject
from station.console.controller import ConsoleController
from station.console.pages.base import Page
from station.console.pages.erasure import ErasureDialogs
from station.console.pages.people import schedule_forms, subject_forms
from station.console.pages.people.detail import PersonDetail
from station.console.pages.people.roster_dialog import RosterDialog
from station.console.theme import Severity
from station.console.widgets.basic import (
    Label,
    Message,
    create_column,
    create_command,
    create_panel,
    create_row,
)
from station.console.widgets.profile import format_consent
from station.console.widgets.search import SearchEdit, SubjectIndex
from station.console.widgets.table import Table

_COLUMN_NAMES = ("Name", "Id", "Slot", "Consent")


class PeoplePage(Page):
    """Lists the subjects beside the details of the selected one."""

    title = "People"
    shortcut = "F9"

    def __init__(self, controller: ConsoleController) -> None:
        super().__init__(controller)
        self._index: SubjectIndex[Subject] = SubjectIndex((), lambda subject: subject)
        self._visible_subjects: Sequence[Subject] = ()
        self._selected_id: str | None = None
        self.table, self.detail = Table((0, 140, 92, 104)), PersonDetail(controller)
        self.table.selection_moved.connect(self._update_selection)
        self.search_edit, self.count_label = SearchEdit(self.table), Label("", "note")
        self.search_edit.textChanged.connect(self._restart_search)

        roster_commands: dict[str, tuple[str, Callable[[], object]]] = {
            "Ctrl+N": ("Enrol…", self._enrol_subject),
            "Alt+I": ("Import roster…", lambda: RosterDialog(self, controller).open()),
            "Alt+P": (
                "Plan semester…",
                lambda: schedule_forms.SemesterDialog(self, controller).open(),
            ),
            "Alt+B": ("Barcodes…", self._write_cards),
            "Alt+T": (
                "Attendance…",
                partial(schedule_forms.open_attendance_dialog, self, controller),
            ),
        }
        subject_commands: dict[str, tuple[str, Callable[[Subject], object]]] = {
            "Alt+E": ("Edit…", partial(subject_forms.open_edit_dialog, self, controller)),
            "Ctrl+O": ("Consent…", partial(subject_forms.open_consent_dialog, self, controller)),
            "Alt+X": ("Excuse or move…", self._excuse_absence),
            "Alt+Q": ("Visit note…", self._edit_visit_note),
            "Alt+J": ("Join…", partial(subject_forms.open_join_dialog, self, controller)),
            "Alt+Del": ("Withdraw…", ErasureDialogs(self, controller).withdraw_subject),
        }
        roster_buttons = [
            create_command(self, text, shortcut, action, stacked=True)
            for shortcut, (text, action) in roster_commands.items()
        ]
        self.buttons = {
            shortcut: create_command(
                self, text, shortcut, partial(self._apply_to_subject, action), stacked=True
            )
            for shortcut, (text, action) in subject_commands.items()
        }
        self.detail.week_selected.connect(self._update_buttons)
        list_panel = create_panel("", self.search_edit, (self.table, 1), self.count_label)
        *edit_buttons, withdraw_button = self.buttons.values()
        self.setLayout(
            create_row(
                (create_column((list_panel, 1), create_row(*roster_buttons, None, spacing=6)), 1),
                (
                    create_column(
                        (self.detail, 1),
                        create_row(*edit_buttons, None, withdraw_button, spacing=6),
                    ),
                    1,
                ),
                margin=10,
                spacing=10,
            )
        )
        self._update_buttons()

    def activate_page(self) -> None:
        """Reload the list, and give the search field the focus."""
        self.reload_data()
        self.search_edit.setFocus()
        self.search_edit.selectAll()

    def reload_data(self) -> None:
        """Read the subjects again."""
        study = self.controller.study
        self.controller.read_worker.submit_task(
            lambda: SubjectIndex(study.subjects(), lambda subject: subject), self._show_subjects
        )

    @property
    def _subject(self) -> Subject | None:
        row = self.table.current_row
        return None if row is None else self._visible_subjects[row]

    def _show_subjects(self, index: SubjectIndex[Subject]) -> None:
        self._index = index
        self._filter_subjects()

    def _restart_search(self, text: str) -> None:
        if text:
            self._selected_id = None
        self._filter_subjects()

    def _filter_subjects(self) -> None:
        self._visible_subjects = subjects = self._index.search_items(self.search_edit.text())
        row = next((i for i, each in enumerate(subjects) if each.id == self._selected_id), 0)
        self.table.set_contents(_COLUMN_NAMES, len(subjects), self._get_cell, row)
        total_count = len(self._index.items)
        text = f"{len(subjects):,} of {total_count:,} subjects"
        self.count_label.setText(text if total_count else "Import a roster, or enrol a subject.")
        self._update_selection()

    def _get_cell(self, row: int, column: int) -> Message:
        subject = self._visible_subjects[row]
        if column < len(_COLUMN_NAMES) - 1:
            return (subject.name, subject.id, str(subject.slot or ""))[column], Severity.PLAIN
        if subject.quarantined:
            return "quarantined", Severity.BAD
        if format_consent(subject.consent)[1] is Severity.BAD:
            return "expired" if subject.consent.expired else "none", Severity.WARNING
        return ", ".join(
            scope[0].upper() for scope in sorted(subject.consent.scopes)
        ), Severity.QUIET

    def _update_selection(self) -> None:
        if self._subject:
            self._selected_id = self._subject.id
        self.detail.update_view(self._subject)
        self._update_buttons()

    def _update_buttons(self) -> None:
        week = self.detail.selected_week
        preconditions = {"Alt+Q": week and week.visit}
        for shortcut, button in self.buttons.items():
            button.setEnabled(bool(self._subject and preconditions.get(shortcut, True)))

    def _apply_to_subject(self, action: Callable[[Subject], object]) -> None:
        if self._subject:
            self.search_edit.selectAll()
            action(self._subject)

    def _enrol_subject(self) -> None:
        subject_forms.EnrolmentDialog(self, self.controller, self._select_subject).open()

    def _select_subject(self, subject: str) -> None:
        self.search_edit.setText(subject)
        self.search_edit.selectAll()

    def _write_cards(self) -> None:
        schedule_forms.open_cards_dialog(self, self.controller, self._visible_subjects)

    def _excuse_absence(self, subject: Subject) -> None:
        appointment = self.detail.selected_week
        week = appointment.week if appointment else self.controller.week
        schedule_forms.open_absence_dialog(self, self.controller, subject, week)

    def _edit_visit_note(self, _: Subject) -> None:
        if (week := self.detail.selected_week) and week.visit:
            schedule_forms.open_visit_note_dialog(self, self.controller, week.visit)
