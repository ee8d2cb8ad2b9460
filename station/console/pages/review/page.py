"""The Review page: every subject in every week, and what needs a decision."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TypeVar

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QTabWidget

from sessions.model import Subject, Visit
from station.console.controller import ConsoleController
from station.console.pages.base import Page
from station.console.pages.review.actions import ReviewActions
from station.console.pages.review.detail import SubjectDetail
from station.console.pages.review.overview import Flag, Overview, read_overview
from station.console.theme import Severity
from station.console.widgets.basic import (
    Message,
    create_column,
    create_command,
    create_note,
    create_panel,
    create_row,
)
from station.console.widgets.profile import format_subject
from station.console.widgets.search import SearchEdit
from station.console.widgets.table import Table

Selected = TypeVar("Selected")

_LEGEND = "Accepted shots:  ✓ complete   ▲ partial or overridden   ? unsure   ✕ disputed"


class ReviewPage(Page):
    """A grid of subjects and weeks, or the flagged list, beside the selected visit.

    Attributes:
        buttons: The corrections, by the key of their Alt shortcut.
    """

    title = "Review"
    shortcut = "F4"

    def __init__(self, controller: ConsoleController) -> None:
        super().__init__(controller)
        self._overview = Overview()
        self._subjects: Sequence[Subject] = ()
        self._flags: Sequence[Flag] = ()
        self._subject: Subject | None = None
        self._week: int | None = None
        self._actions = actions = ReviewActions(self, controller)
        self.grid, self.flag_table = Table(), Table((190, 52, 0))
        self.detail = SubjectDetail(controller)
        self.grid.horizontalHeader().setDefaultSectionSize(44)
        self.grid.verticalHeader().setFixedWidth(230)
        self.grid.verticalHeader().setTextElideMode(Qt.TextElideMode.ElideRight)
        self.search_edit = SearchEdit(self.grid)
        self.search_edit.textChanged.connect(self._restart_search)
        self.tabs = QTabWidget()
        for widget in (self.tabs, self.tabs.tabBar()):
            widget.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        for table, key in ((self.grid, "G"), (self.flag_table, "F")):
            self.tabs.addTab(table, "Subjects × weeks (Alt+G)")
            self.addAction("", f"Alt+{key}", partial(self.tabs.setCurrentWidget, table))
            table.selection_moved.connect(self._update_selection)
        self.tabs.currentChanged.connect(self._update_selection)

        commands: dict[str, tuple[str, Callable[[], object]]] = {
            "Z": ("Enlarge", self.detail.open_viewer),
            "E": ("Eyes…", lambda: _apply_if_selected(actions.correct_eyes, self.detail.shot)),
            "X": (
                "Exclude or accept…",
                lambda: _apply_if_selected(actions.toggle_exclusion, self.detail.shot),
            ),
            "L": ("Relabel…", lambda: _apply_if_selected(actions.relabel_visit, self._visit)),
            "S": ("Resolve…", self._resolve_flag),
            "D": ("Erase…", lambda: _apply_if_selected(self._erase_visit, self._visit)),
            "Del": (
                "Withdraw…",
                lambda: _apply_if_selected(actions.erasure.withdraw_subject, self._subject),
            ),
        }
        self.buttons = {
            key: create_command(self, text, f"Alt+{key}", action, stacked=True)
            for key, (text, action) in commands.items()
        }
        *correction_buttons, erase_button, withdraw_button = self.buttons.values()
        button_row = create_row(*correction_buttons, None, erase_button, withdraw_button, spacing=6)
        list_panel = create_panel("", self.search_edit, (self.tabs, 1), create_note(_LEGEND))
        detail_column = create_column((self.detail, 1), button_row)
        self.setLayout(create_row((list_panel, 1), (detail_column, 1), margin=10, spacing=10))

    def activate_page(self) -> None:
        """Reload the tables, and give the search field the focus."""
        self.reload_data()
        self.search_edit.setFocus()
        self.search_edit.selectAll()

    def reload_data(self) -> None:
        """Read the overview again."""
        self.controller.read_worker.submit_task(
            partial(read_overview, self.controller.study), self._show_overview
        )

    @property
    def _visits(self) -> Mapping[int, Visit]:
        return self._overview.visits.get(self._subject.id, {}) if self._subject else {}

    @property
    def _visit(self) -> Visit | None:
        return None if self._week is None else self._visits.get(self._week)

    @property
    def _flag(self) -> Flag | None:
        row = self.flag_table.current_row
        is_shown = self.tabs.currentWidget() is self.flag_table
        return self._flags[row] if is_shown and row is not None else None

    def _show_overview(self, overview: Overview) -> None:
        self._overview = overview
        self._fill_tables()

    def _restart_search(self, text: str) -> None:
        if text:
            self._subject = None
        self._fill_tables()

    def _fill_tables(self) -> None:
        overview, text = self._overview, self.search_edit.text()
        self._subjects = subjects = overview.index.search_items(text)
        rows = {subject.id: row for row, subject in enumerate(subjects)}
        selected_id, weeks = self._subject.id if self._subject else "", overview.weeks
        past_count = sum(week <= self.controller.week for week in weeks)
        column = weeks.index(self._week) if self._week in weeks else max(past_count - 1, 0)
        self.grid.set_contents(
            [str(week) for week in weeks],
            [format_subject(subject) for subject in subjects],
            self._get_grid_cell,
            rows.get(selected_id, 0),
            column,
        )
        self._flags = flags = [
            flag
            for flag in overview.flags
            if not text or (flag.subject and flag.subject.id in rows)
        ]
        keys = [(flag.subject.id if flag.subject else "", flag.week) for flag in flags]
        row = keys.index((selected_id, self._week)) if (selected_id, self._week) in keys else 0
        self.flag_table.set_contents(
            ("Subject", "Week", "Why"), len(flags), self._get_flag_cell, row
        )
        self.tabs.setTabText(1, f"Flagged: {len(flags)} (Alt+F)")
        self._update_selection()

    def _get_grid_cell(self, row: int, column: int) -> Message:
        overview = self._overview
        key = self._subjects[row].id, overview.weeks[column]
        if (visit := overview.visits.get(key[0], {}).get(key[1])) is None:
            return "", Severity.QUIET
        return str(visit.accepted), overview.visit_flags.get(key, ("", Severity.GOOD))[1]

    def _get_flag_cell(self, row: int, column: int) -> Message:
        flag = self._flags[row]
        if column == 0:
            return format_subject(flag.subject) if flag.subject else "", Severity.PLAIN
        return (
            flag.message
            if column == 2
            else ("" if flag.week is None else str(flag.week), Severity.PLAIN)
        )

    def _update_selection(self) -> None:
        flag, row, table = self._flag, self.grid.current_row, self.tabs.currentWidget()
        self.search_edit.target = table
        self._subject, self._week = (flag.subject, flag.week) if flag else (None, None)
        if table is self.grid and row is not None:
            self._subject = self._subjects[row]
            self._week = self._overview.weeks[self.grid.currentIndex().column()]
        self.detail.update_view(self._subject, self._week, list(self._visits.values()))
        preconditions = {"S": self._get_resolution(), "Del": self._subject}
        for key, button in self.buttons.items():
            button.setEnabled(bool(preconditions.get(key, self._visit)))

    def _get_resolution(self) -> Callable[[], object] | None:
        """Return the action that clears the selection's flag, if a dialog can."""
        actions, flag, subject, visit = self._actions, self._flag, self._subject, self._visit
        if flag and flag.stray_paths:
            return partial(actions.erasure.erase_stray_files, flag.stray_paths)
        if flag and flag.export:
            return partial(actions.confirm_recall, flag.export)
        if subject and subject.quarantined:
            return partial(actions.resolve_quarantine, subject)
        if visit and (visit.disputed or visit.unsure or visit in self._overview.misdated_visits):
            return partial(actions.resolve_dispute, visit)
        return None

    def _erase_visit(self, visit: Visit) -> None:
        self._actions.erase_visit(visit, self.detail.shot)

    def _resolve_flag(self) -> None:
        if resolution := self._get_resolution():
            resolution()


def _apply_if_selected(action: Callable[[Selected], object], selected: Selected | None) -> None:
    if selected is not None:
        action(selected)
