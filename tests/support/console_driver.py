"""Drives the console by keyboard and mouse, and waits for what the window shows."""

import time

import yaml
from PySide6.QtCore import QEventLoop, Qt, QTimer
from PySide6.QtGui import QKeySequence
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QApplication

from station.console import application
from station.console.pages.welcome import StudyChoice, open_study
from station.console.widgets.profile import MIN_REVIEW_TIME_S

TYPING_INTERVAL_MS = 80
"""Slower than any barcode scanner."""


def process_events(duration_ms):
    """Run the event loop. `QTest.qWait` holds the GIL, which would stop the station's threads."""
    loop = QEventLoop()
    QTimer.singleShot(duration_ms, loop.quit)
    loop.exec()


def wait_until(condition, timeout_s=45):
    """Run the event loop until `condition()` is true, and return its value."""
    deadline_s = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline_s, f"the condition was false for {timeout_s} s"
        process_events(15)
    return result


def list_item_texts(list_widget):
    return [list_widget.item(index).text() for index in range(list_widget.count())]


def list_column_texts(table, column):
    return [table.get_text(row, column) for row in range(table.model().rowCount())]


def update_yaml(path, **changes):
    path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | changes))


def reduce_rig_load(rig):
    """Return the simulated rig's settings `rig` with low frame rates and fast lamps."""
    return rig | {
        "thermal": rig["thermal"] | {"rate_hz": 15},
        "visible": rig["visible"] | {"rate_hz": 10},
        "lights": rig["lights"] | {"settle_s": 0.1},
    }


class InputDriver:
    """Sends input to `window`, or to the dialog over it, and counts the keys and clicks."""

    def __init__(self, window):
        self.window = window
        self.input_count = 0

    @property
    def dialog(self):
        return QApplication.activeModalWidget()

    def _get_focus_widget(self):
        front_window = self.dialog or self.window
        if QApplication.activeWindow() is not front_window:  # There is no window manager.
            front_window.activateWindow()
            wait_until(front_window.isActiveWindow)
        return QApplication.activePopupWidget() or QApplication.focusWidget() or front_window

    def press_keys(self, *keys):
        for key in keys:
            combination = QKeySequence(key)[0]
            self.input_count += 1
            QTest.keyClick(
                self._get_focus_widget(), combination.key(), combination.keyboardModifiers()
            )
            process_events(1)

    def type_text(self, text, interval_ms=0):
        for character in text:
            QTest.sendKeyEvent(
                QTest.KeyAction.Click,
                self._get_focus_widget(),
                Qt.Key(ord(character.upper())),
                character,
                Qt.KeyboardModifier.NoModifier,
            )
            if interval_ms:
                process_events(interval_ms)

    def scan_barcode(self, text):
        self.type_text(text)
        QTest.keyClick(self._get_focus_widget(), Qt.Key.Key_Return)

    def click_widget(self, widget):
        wait_until(lambda: widget.isVisible() and widget.isEnabled())
        self._get_focus_widget()
        self.input_count += 1
        position = widget.rect().center()
        if widget.inherits("QCheckBox") or widget.inherits("QRadioButton"):
            position.setX(8)  # Only the indicator and the text are clickable.
        QTest.mouseClick(widget, Qt.MouseButton.LeftButton, pos=position)
        process_events(1)

    def click_button(self, text):
        """Click the visible button whose label starts with `text`."""

        def find_button():
            buttons = (self.dialog or self.window).findChildren(QAbstractButton)
            labels = ((button, button.text().replace("&", "")) for button in buttons)
            return next(
                (b for b, label in labels if b.isVisible() and label.startswith(text)), None
            )

        self.click_widget(wait_until(find_button))

    def select_option(self, combo_box, text):
        """Open `combo_box`, and click the option that starts with `text`."""
        wait_until(lambda: combo_box.findText(text, Qt.MatchFlag.MatchStartsWith) >= 0)
        self.click_widget(combo_box)
        view = combo_box.view()
        index = view.model().index(combo_box.findText(text, Qt.MatchFlag.MatchStartsWith), 0)
        view.setCurrentIndex(index)
        self.input_count += 1
        QTest.keyClick(view, Qt.Key.Key_Return)
        process_events(1)

    def wait_until_idle(self):
        process_events(1)

    def submit_dialog(self, *steps):
        """Fill in the open dialog and press Enter. A list holds keys, and a string is typed."""
        dialog = wait_until(lambda: self.dialog)
        if "photograph" in dialog.error_label.text():
            review_end_s = time.monotonic() + MIN_REVIEW_TIME_S  # A Qt timer may fire early.
            wait_until(lambda: time.monotonic() > review_end_s)
        for step in steps:
            self.press_keys(*step) if isinstance(step, list) else self.type_text(step)
        self.press_keys("Return")
        wait_until(lambda: self.dialog is not dialog or dialog.error_label.text())
        self.wait_until_idle()


class ConsoleDriver(InputDriver):
    """A console window on `study`, which is a path or a `StudyChoice`."""

    def __init__(self, study, size=(1366, 768)):
        application.create_application()
        choice = study if isinstance(study, StudyChoice) else StudyChoice(open_study(study))
        super().__init__(application.open_window(choice))
        self.study = choice.study
        self.window.resize(*size)
        self.window.show()
        self.controller, self.capture = self.window.controller, self.window.capture
        self.sounds = []
        self.controller.sound_player.sound_requested.connect(self.sounds.append)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.window.force_close()
        self.study.close()
        self.window.deleteLater()
        process_events(10)

    @property
    def scene(self):
        return self.controller.preview_worker.rig.scene

    @property
    def state(self):
        return self.capture.visit_controller.state

    def wait_until_idle(self):
        controller = self.controller
        workers = (controller.device_worker, controller.read_worker, controller.write_worker)
        wait_until(
            lambda: (
                controller.closing_event.is_set()
                or not (
                    self.capture.visit_controller.is_busy or any(w.pending_count for w in workers)
                )
            )
        )

    def run_command(self, *keys):
        """Press each key, and wait for its effect."""
        for key in keys:
            self.press_keys(key)
            self.wait_until_idle()

    def start_session(self, *, run_checks=False):
        start = self.window.start
        self.wait_until_idle()
        if not start.operator_edit.text():
            self.type_text("Tester")
        self.press_keys("Return")
        wait_until(lambda: start.task.is_running or start.proceed_button.isEnabled())
        if not run_checks:
            self.press_keys("Esc")
        wait_until(start.proceed_button.isEnabled)

    def open_capture_page(self):
        if self.controller.capture_run is None:
            self.start_session()
        self.press_keys("Return")
        wait_until(lambda: self.window.page is self.capture)
        wait_until(lambda: not self.controller.background_worker.pending_count)
        self.wait_until_idle()

    def choose_subject(self, subject):
        self.scan_barcode(subject)
        wait_until(lambda: self.capture.profile and self.capture.profile.subject.id == subject)

    def open_visit(self, subject):
        self.choose_subject(subject)
        self.run_command("Space")

    def capture_shot(self, count=1):
        self.run_command(*["Space"] * count)

    def finish_visit(self):
        for _ in range(12):
            if self.state.step is None:
                return
            self.capture_shot()
        raise AssertionError(f"the visit is incomplete after 12 triggers: {self.state}")
