"""The Setup page: its steps beside the live views."""

from functools import partial

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtWidgets import QApplication, QStackedWidget, QTabWidget

from sessions.model import CAMERA_MODALITIES
from station.capture.setup.preview import SetupPreview
from station.capture.setup.session import SetupSession
from station.console.controller import ConsoleController, RigOwner
from station.console.messages import format_error
from station.console.pages.base import Page
from station.console.pages.setup import steps
from station.console.pages.setup.control import SetupController, SetupSnapshot
from station.console.pages.setup.controls import ImageMeter
from station.console.theme import Severity
from station.console.widgets.basic import (
    Label,
    create_button,
    create_column,
    create_command,
    create_container,
    create_panel,
    create_row,
    create_scroll_area,
)
from station.console.widgets.live_view import LiveViewRow

_METER_INTERVAL_MS = 250


class SetupPage(Page):
    """Leads through the setup. While it runs, the other pages are unavailable."""

    title = "Setup"
    shortcut = "F10"
    shows_previews = True

    finished = Signal()
    rig_previewed = Signal(bool)
    """With whether the rig is simulated."""

    def __init__(self, controller: ConsoleController) -> None:
        super().__init__(controller)
        self._setup = setup = SetupController(controller, self._show_error)
        self.devices_step, self.image_step = steps.DevicesStep(setup), steps.ImageStep(setup)
        self.lamps_step, self.optics_step = steps.LampsStep(setup), steps.OpticsStep(setup)
        self.calibration_step = steps.CalibrationStep(setup, controller)
        self._steps = (
            *(self.devices_step, self.image_step, self.lamps_step),
            *(self.optics_step, self.calibration_step),
        )
        self.tabs = QTabWidget()
        for step in self._steps:
            step.setContentsMargins(0, 12, 8, 0)
            self.tabs.addTab(create_scroll_area(step), step.title)
        self.tabs.currentChanged.connect(self._update_buttons)
        self.error_label = Label(wrap=True)
        self.next_button = create_command(self, "Next", "Alt+N", self._show_next_step, primary=True)
        self.save_button = create_command(self, "Save and close", "Alt+S", self._save_setup)
        button_row = create_row(
            create_button("Cancel", self._end_setup), None, self.save_button, self.next_button
        )
        step_panel = create_panel("", (self.tabs, 1), self.error_label, button_row, margin=14)
        step_panel.setFixedWidth(540)

        self.view_row = LiveViewRow(controller, *CAMERA_MODALITIES)
        self.meters = {modality: ImageMeter() for modality in CAMERA_MODALITIES}
        self._still_button = create_button("Take a test picture", self._take_test_picture)
        self._placeholder = Label("Choose a camera to see it here.", "note")
        self._placeholder.setAlignment(Qt.AlignmentFlag.AlignCenter)
        preview_column = create_column(
            (self._placeholder, 1),
            (self.view_row, 1),
            create_row(*((meter, 1) for meter in self.meters.values())),
            create_row(self._still_button, None),
        )
        self._wizard = create_container(create_row(step_panel, (preview_column, 1), spacing=12))
        self.begin_button = create_button("Change the devices", self.begin_setup, primary=True)
        introduction = create_column(
            None,
            Label("Choose the cameras and lamps, adjust them live, and calibrate.", "title"),
            Label("A running session stops. You start it again on the Start page."),
            create_row(self.begin_button, None),
            None,
            spacing=14,
        )
        self._stack = QStackedWidget()
        self._stack.addWidget(create_container(create_row(None, introduction, None)))
        self._stack.addWidget(self._wizard)
        self.setLayout(create_row(self._stack, margin=12))

        self.calibration_step.calibrated.connect(self._save_setup)
        setup.updated.connect(self._show_snapshot)
        self._meter_timer = QTimer(self, interval=_METER_INTERVAL_MS)
        self._meter_timer.timeout.connect(self._read_meters)

    def activate_page(self) -> None:
        """Focus the button that begins the setup."""
        self.begin_button.setFocus()

    def begin_setup(self, preset: str | None = None) -> None:
        """Open the study's devices, or those of the shipped rig `preset`, for adjustment."""
        if self.controller.rig_owner is RigOwner.SETUP or not self.controller.claim_rig(
            RigOwner.SETUP
        ):
            return
        self.error_label.clear()
        self.tabs.setCurrentIndex(0)
        self._stack.setCurrentWidget(self._wizard)
        self._setup.open_session(preset)
        self.devices_step.detect_devices()
        self._meter_timer.start()

    def _end_setup(self, _: None = None) -> None:
        self._meter_timer.stop()
        self._stack.setCurrentIndex(0)
        self.controller.release_rig(RigOwner.SETUP)
        self.controller.close_devices()
        self.finished.emit()

    def _save_setup(self) -> None:
        self.setFocus()  # Commits a field that is being edited.
        self._setup.submit_action(SetupSession.save, self._end_setup, keep_devices_open=False)

    def _find_next_step(self) -> int | None:
        later_indices = range(self.tabs.currentIndex() + 1, self.tabs.count())
        return next(filter(self.tabs.isTabEnabled, later_indices), None)

    def _show_next_step(self) -> None:
        if (index := self._find_next_step()) is None:
            self._save_setup()
        else:
            self.tabs.setCurrentIndex(index)

    def _update_buttons(self) -> None:
        is_last_step = self._find_next_step() is None and self.tabs.currentIndex() > 0
        self.next_button.setText("Save and close (Alt+N)" if is_last_step else "Next (Alt+N)")
        self.save_button.setVisible(not is_last_step)

    def _show_snapshot(self, snapshot: SetupSnapshot) -> None:
        self.error_label.clear()
        for index, step in enumerate(self._steps):
            step.update_view(snapshot)
            self.tabs.setTabEnabled(index, step.is_applicable(snapshot))
        rig = self.controller.preview_worker.rig
        self.rig_previewed.emit(rig is not None and rig.simulated)
        for modality, meter in self.meters.items():
            meter.setVisible(rig is not None and modality in rig.cameras)
        self._still_button.setVisible(rig is not None and len(rig.live_cameras) < len(rig.cameras))
        self._placeholder.setVisible(rig is None)
        self.view_row.setVisible(rig is not None)
        for button in (self.next_button, self.save_button):
            button.setEnabled(snapshot.has_camera)
        self._update_buttons()

    def _show_error(self, error: Exception) -> None:
        self.error_label.set_message(format_error(error), Severity.BAD)

    def _read_meters(self) -> None:
        is_idle = not self.controller.device_worker.pending_count
        if is_idle and QApplication.activeModalWidget() is None:
            self._setup.submit_query(_read_previews, self._show_meters)

    def _take_test_picture(self) -> None:
        self._setup.submit_action(partial(_read_previews, trigger_still=True), self._show_meters)

    def _show_meters(self, previews: dict[str, SetupPreview | None]) -> None:
        for modality, preview in previews.items():
            self.meters[modality].update_view(preview)


def _read_previews(
    session: SetupSession, trigger_still: bool = False
) -> dict[str, SetupPreview | None]:
    return {
        modality: session.read_preview(modality, trigger_still=trigger_still)
        for modality in CAMERA_MODALITIES
    }
