"""Today's queue, and the search field that receives every key of the Capture page."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

from PySide6.QtCore import QEvent, QObject, Qt, QTimer, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QMenu, QPushButton, QWidget

from sessions.operations.schedule import AppointmentStatus
from station.console.controller import ConsoleController
from station.console.pages.capture.queue_entries import (
    QueueEntry,
    format_due_time,
    format_queue_status,
    get_status_name,
    read_queue,
)
from station.console.pages.people.schedule_forms import open_absence_dialog
from station.console.pages.people.subject_forms import EnrolmentDialog
from station.console.theme import Severity
from station.console.widgets.basic import Label, Message, create_command, create_panel, create_row
from station.console.widgets.search import SearchEdit, SubjectIndex
from station.console.widgets.table import Table

_RELOAD_INTERVAL_MS = 20_000
# After this pause, Space is the pedal again and discards what was typed.
TYPING_TIMEOUT_S = 3.0
_ENTER_DEBOUNCE_S = 0.3


class QueuePanel(QWidget):
    """The subjects in order of their appointments, with their status."""

    subject_chosen = Signal(str)
    """With the id of a subject who was picked from the list, or has just been enrolled."""
    id_entered = Signal(str)
    """With an id that was typed or scanned in full."""
    pedal_pressed = Signal()

    def __init__(self, controller: ConsoleController) -> None:
        super().__init__()
        self._controller = controller
        self._index: SubjectIndex[QueueEntry] = SubjectIndex((), lambda entry: entry.subject)
        self._visible_entries: Sequence[QueueEntry] = ()
        self._picked_id: str | None = None
        self._seated_id: str | None = None
        self._last_edit_s = 0.0
        self.table = Table((0, 104), row_height_px=44)
        self.table.horizontalHeader().hide()
        self.table.doubleClicked.connect(self._choose_current_entry)
        self.table.selection_moved.connect(self._remember_selection)
        self.search_edit = SearchEdit(self.table)
        self.search_edit.textChanged.connect(self._restart_search)
        self.search_edit.returnPressed.connect(self._submit_search)
        self.search_edit.installEventFilter(self)
        self.counts_label = Label("", "small", wrap=True)

        menu = QMenu(self)
        for text, shortcut, action in (
            ("Restart time indoors", "Ctrl+T", self._restart_time_indoors),
            ("Clear time indoors", "Ctrl+Shift+T", self._clear_time_indoors),
            ("Excuse or move…", "Alt+X", self._excuse_absence),
        ):
            self.addAction(menu.addAction(text, shortcut, partial(self._apply_to_entry, action)))
        more_button = QPushButton("More")
        more_button.setMenu(menu)
        more_button.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        mark_indoors = partial(self._apply_to_entry, self._mark_indoors)
        buttons = create_row(
            create_command(self, "Indoors", "Ctrl+I", mark_indoors, stacked=True),
            create_command(self, "Walk-in…", "Ctrl+N", self._enrol_subject, stacked=True),
            more_button,
            spacing=6,
        )
        more_button.setMinimumHeight(44)
        self.setLayout(
            create_row(
                create_panel("Queue", self.search_edit, (self.table, 1), self.counts_label, buttons)
            )
        )
        self._timer = QTimer(self, interval=_RELOAD_INTERVAL_MS)
        self._timer.timeout.connect(lambda: self.reload_entries() if self.isVisible() else None)
        self._timer.start()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if not (isinstance(event, QKeyEvent) and event.type() == QEvent.Type.KeyPress):
            return False
        if event.key() == Qt.Key.Key_Space:
            text = self.search_edit.text()
            is_typing = time.monotonic() < self._last_edit_s + TYPING_TIMEOUT_S
            is_searching = is_typing or self._seated_id is None
            if text and (is_searching or self._controller.is_id_prefix(f"{text} ")):
                return False
        elif event.key() != Qt.Key.Key_PageDown:
            return False
        if not event.isAutoRepeat():
            self.search_edit.clear()
            self.pedal_pressed.emit()
        return True

    def reload_entries(self) -> None:
        """Read the queue again."""
        controller = self._controller
        controller.read_worker.submit_task(
            partial(read_queue, controller.study, controller.week), self._show_entries
        )

    def get_visit_week(self, subject: str) -> int:
        """Return the week that a visit of `subject` belongs to, which a make-up day changes."""
        entry = self._index.find_by_id(subject)
        return entry.appointment.week if entry else self._controller.week

    def set_seated_subject(self, subject: str | None) -> None:
        """Highlight `subject` unless the operator picks or searches for another."""
        self._seated_id, self._picked_id = subject, None
        self._filter_entries()

    def record_arrival(self, subject: str) -> None:
        """Start the time indoors of `subject`, unless it is running or they have been seated."""
        study, week = self._controller.study, self.get_visit_week(subject)
        self._submit_change(lambda: study.record_arrival(subject, week, restart=False))

    @property
    def _current_entry(self) -> QueueEntry | None:
        row = self.table.current_row
        return None if row is None else self._visible_entries[row]

    @property
    def _is_repeated_enter(self) -> bool:
        """Whether Enter directly follows a barcode, as it does if the scanner sends CR and LF."""
        is_recent = time.monotonic() < self._last_edit_s + _ENTER_DEBOUNCE_S
        return is_recent and self._picked_id is None and not self.search_edit.text()

    def _show_entries(self, index: SubjectIndex[QueueEntry]) -> None:
        self._index = index
        self._filter_entries()
        counts = Counter(entry.appointment.status for entry in index.items)
        text = ", ".join(f"{count} {get_status_name(status)}" for status, count in counts.items())
        self.counts_label.set_message(text or "Nobody is enrolled yet.", Severity.QUIET)

    def _remember_selection(self) -> None:
        self._picked_id = self._current_entry.subject.id if self._current_entry else None

    def _restart_search(self) -> None:
        self._picked_id, self._last_edit_s = None, time.monotonic()
        self._filter_entries()

    def _filter_entries(self) -> None:
        text = self.search_edit.text().strip()
        self._visible_entries = entries = self._index.search_items(text)
        highlighted_id = self._picked_id or (None if text else self._seated_id)
        row = next((i for i, e in enumerate(entries) if e.subject.id == highlighted_id), None)
        # Enter must never pick one of several subjects who merely resemble the text.
        is_next = (
            not text and entries and entries[0].appointment.status is AppointmentStatus.WAITING
        )
        if row is None and (is_next or self._index.find_unique(text)):
            row = 0
        self.table.set_contents(("", ""), len(entries), self._get_cell, row)

    def _get_cell(self, row: int, column: int) -> Message:
        entry = self._visible_entries[row]
        subject = entry.subject
        if column == 0:
            is_done = entry.appointment.status is AppointmentStatus.DONE
            severity = Severity.QUIET if is_done else Severity.PLAIN
            return "\n".join(filter(None, (subject.name, subject.id))), severity
        text, severity = format_queue_status(entry, len(self._controller.study.protocol.shots))
        if subject.id == self._seated_id and severity is not Severity.BAD:
            text, severity = "in the chair", Severity.PLAIN
        due_time = format_due_time(entry.appointment, self._controller.week)
        return "\n".join(filter(None, (text, due_time))), severity

    def _submit_search(self) -> None:
        entry = self._index.find_by_id(self.search_edit.text())
        if entry and self._picked_id in (None, entry.subject.id):
            self.search_edit.clear()
            self.id_entered.emit(entry.subject.id)
        elif self._current_entry and not self._is_repeated_enter:
            self._choose_current_entry()
        elif text := self.search_edit.text():
            problem = f"Nobody has the id or name '{text[:64]}'."
            message = "Choose one with ↓ and ↑." if self._visible_entries else problem
            self.counts_label.set_message(message, Severity.WARNING)

    def _choose_current_entry(self) -> None:
        self._apply_to_entry(lambda entry: self.subject_chosen.emit(entry.subject.id))

    def _apply_to_entry(self, action: Callable[[QueueEntry], object]) -> None:
        if entry := self._current_entry:
            self.search_edit.clear()
            self.set_seated_subject(self._seated_id)
            action(entry)

    def _submit_change(self, change: Callable[[], object]) -> None:
        self._controller.write_worker.submit_task(change, lambda _: self.reload_entries())

    def _mark_indoors(self, entry: QueueEntry) -> None:
        self.record_arrival(entry.subject.id)

    def _restart_time_indoors(self, entry: QueueEntry) -> None:
        study = self._controller.study
        self._submit_change(partial(study.record_arrival, entry.subject.id, entry.appointment.week))

    def _clear_time_indoors(self, entry: QueueEntry) -> None:
        study = self._controller.study
        self._submit_change(partial(study.clear_arrival, entry.subject.id, entry.appointment.week))

    def _excuse_absence(self, entry: QueueEntry) -> None:
        open_absence_dialog(self, self._controller, entry.subject, entry.appointment.week)

    def _enrol_subject(self) -> None:
        EnrolmentDialog(self, self._controller, self.subject_chosen.emit).open()
