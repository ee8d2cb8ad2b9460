"""The status bar under the pages, and the error banner above them."""

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QFrame

from drivers.errors import DeviceError
from drivers.lights.service import LightingService
from drivers.streaming.camera_stream import CameraStream
from station.console.controller import ConsoleController
from station.console.messages import format_remedy
from station.console.theme import Severity
from station.console.widgets.basic import Label, Message, create_command, create_row

_REFRESH_INTERVAL_MS = 250
_LOW_DISK_VISIT_COUNT = 100


class Banner(QFrame):
    """Shows device faults until they are fixed, and one other message until it is dismissed."""

    def __init__(self, controller: ConsoleController) -> None:
        super().__init__()
        self.setObjectName("banner")
        self.label = Label("", "strong", wrap=True)
        self._faults = self._message = ""
        self._dismiss_button = create_command(self, "Dismiss", "F8", lambda: self.show_message(""))
        self.setLayout(create_row((self.label, 1), self._dismiss_button, margin=6))
        controller.error_occurred.connect(self.show_message)
        self.hide()

    def show_message(self, message: str) -> None:
        """Replace the dismissible message."""
        self._message = message
        self._update_text()

    def show_faults(self, faults: str) -> None:
        """Replace the list of device faults."""
        if faults != self._faults:
            self._faults = faults
            self._update_text()

    def _update_text(self) -> None:
        text = "\n".join(dict.fromkeys(filter(None, (self._faults, self._message))))
        self.label.setText(Severity.BAD.add_symbol(format_remedy(text)))
        self._dismiss_button.setVisible(bool(self._message))
        self.setVisible(bool(text))


class StatusBar(QFrame):
    """The state of each device and the free disk space. It reports device faults to `banner`."""

    def __init__(self, controller: ConsoleController, banner: Banner) -> None:
        super().__init__()
        self.setObjectName("bar")
        self._controller, self._banner = controller, banner
        self.labels = {name: Label("", "small") for name in ("thermal", "visible", "lamps", "disk")}
        *device_labels, disk_label = self.labels.values()
        self.setLayout(create_row(*device_labels, None, disk_label, margin=6, spacing=28))
        self._timer = QTimer(self, interval=_REFRESH_INTERVAL_MS)
        self._timer.timeout.connect(self._refresh_status)
        self._timer.start()
        self._refresh_status()

    def _refresh_status(self) -> None:
        controller = self._controller
        visit_count, rig = controller.remaining_visit_count, controller.preview_worker.rig
        if visit_count is not None:
            severity = Severity.WARNING if visit_count < _LOW_DISK_VISIT_COUNT else Severity.QUIET
            self.labels["disk"].set_message(f"Disk: room for {visit_count:,} visits", severity)
        # Setup shows each fault beside its device.
        faults = rig.faults if rig and controller.capture_run else ()
        self._banner.show_faults("\n".join(map(format_fault, faults)))
        if rig is None:
            self.labels["thermal"].set_message("The devices are not open.", Severity.QUIET)
            self.labels["visible"].clear()
            self.labels["lamps"].clear()
            return
        for modality in ("thermal", "visible"):
            status = _format_camera_status(modality.title(), rig.cameras.get(modality))
            self.labels[modality].set_message(*status)
        lights_status = _format_lights_status(rig.lights if rig.settings.has_lamps else None)
        self.labels["lamps"].set_message(*lights_status)


def format_fault(fault: DeviceError) -> str:
    """Return the device, the problem and the remedy as sentences."""
    return f"{fault.device.capitalize()}: {fault.problem}. {fault.remedy}"


def _format_camera_status(name: str, camera: CameraStream | None) -> Message:
    if camera is None:
        return f"{name}: none", Severity.QUIET
    if camera.fault:
        return f"{name}: disconnected", Severity.BAD
    if camera.settings.stills:
        return f"{name}: stills", Severity.GOOD
    statistics = camera.statistics
    text = f"{name}: {statistics.rate_hz or 0:.0f} Hz, {statistics.dropped_count:,} dropped"
    return text, Severity.WARNING if statistics.dropped_count else Severity.GOOD


def _format_lights_status(lights: LightingService | None) -> Message:
    if lights is None:
        return "Lamps: none", Severity.QUIET
    if lights.fault:
        return "Lamps: disconnected", Severity.BAD
    states = (f"{'●' if level else '○'} {lamp}" for lamp, level in lights.levels.items())
    return f"Lamps:  {'  '.join(states)}", Severity.GOOD
