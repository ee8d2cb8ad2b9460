"""The steps of the setup: devices, image, lamps, optics and calibration."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import QTimer, Signal
from PySide6.QtWidgets import QWidget

from drivers.discovery import DeviceInventory, DiscoveredDevice
from drivers.interfaces import LAMPS
from station.capture.setup.choices import ROLES, DeviceChoice, Role
from station.capture.setup.rig_draft import OPTICS
from station.capture.setup.session import OpticsCheck, SetupSession
from station.console.controller import ConsoleController
from station.console.pages.calibrate import CalibrationDialog, open_target_dialog
from station.console.pages.setup.control import SetupController, SetupSnapshot
from station.console.pages.setup.controls import ControlForm, is_text_control
from station.console.theme import Severity
from station.console.widgets.basic import (
    Label,
    create_button,
    create_column,
    create_container,
    create_note,
    create_row,
)
from station.console.widgets.forms import create_combo_box, create_form_layout
from station.console.widgets.status import format_fault

_ROLE_TITLES = {"thermal": "Thermal camera", "visible": "Visible camera", "lights": "Lamps"}
_OPTICS_CHECK_INTERVAL_MS = 1000


class SetupStep(QWidget):
    """One step. `title` names its tab."""

    title = ""

    def __init__(self, setup: SetupController) -> None:
        super().__init__()
        self._setup = setup

    def is_applicable(self, snapshot: SetupSnapshot) -> bool:
        """Return whether the rig of `snapshot` has anything to do in this step."""
        return snapshot.has_camera

    def update_view(self, snapshot: SetupSnapshot) -> None:
        """Show `snapshot`."""

    def _create_control_form(self, role: str) -> ControlForm:
        return ControlForm(
            lambda key, value: self._setup.submit_action(
                lambda session: session.set_control(role, key, value)
            )
        )


class _DeviceSelector(QWidget):
    """The model, the attached device and the address of one role."""

    def __init__(self, setup: SetupController, role: Role, control_form: ControlForm) -> None:
        super().__init__()
        self._setup, self._role = setup, role
        self._choices: Sequence[DeviceChoice | None] = ()
        self._discovered: Sequence[DiscoveredDevice] = ()
        self.model_box, self.attached_box = create_combo_box([]), create_combo_box([])
        self.model_box.activated.connect(self._select_model)
        self.attached_box.activated.connect(self._select_attached_device)
        self.control_form, self.status_label = control_form, Label("", "small", wrap=True)
        self.setLayout(
            create_column(
                Label(_ROLE_TITLES[role].upper(), "caption"),
                create_row((self.model_box, 1), (self.attached_box, 1)),
                control_form,
                self.status_label,
                spacing=5,
            )
        )

    def update_view(self, snapshot: SetupSnapshot) -> None:
        role = self._role
        # The lights have "No lamps" among their choices.
        self._choices = [*[None] * (role != "lights"), *snapshot.choices[role]]
        selected, error = snapshot.selected[role], snapshot.errors.get(role)
        self.model_box.clear()
        self.model_box.addItems([choice.label if choice else "None" for choice in self._choices])
        self.model_box.setCurrentIndex(
            self._choices.index(selected) if selected in self._choices else -1
        )
        self.control_form.update_view(list(filter(is_text_control, snapshot.controls[role])))
        self.status_label.set_message(format_fault(error) if error else "", Severity.BAD)
        self.status_label.setVisible(error is not None)
        self.show_devices(self._discovered)

    def show_devices(self, devices: Sequence[DiscoveredDevice]) -> None:
        self._discovered, previous_text = devices, self.attached_box.currentText()
        labels = [f"{each.model} ({each.serial or each.where})" for each in self._list_matches()]
        self.attached_box.clear()
        self.attached_box.setPlaceholderText("Which one?" if labels else "None detected")
        self.attached_box.addItems(labels)
        self.attached_box.setCurrentIndex(self.attached_box.findText(previous_text))
        self.attached_box.setVisible(bool(self._choice and self._choice.kinds))

    @property
    def _choice(self) -> DeviceChoice | None:
        index = self.model_box.currentIndex()
        return self._choices[index] if index >= 0 else None

    def _list_matches(self) -> list[DiscoveredDevice]:
        kinds = self._choice.kinds if self._choice else ()
        return [device for device in self._discovered if device.kind in kinds]

    def _select_model(self) -> None:
        self.attached_box.setCurrentIndex(-1)
        self._select_device(None)

    def _select_attached_device(self, index: int) -> None:
        self._select_device(self._list_matches()[index])

    def _select_device(self, attached: DiscoveredDevice | None) -> None:
        role, name = self._role, self._choice.name if self._choice else None
        self._setup.submit_action(lambda session: session.select_device(role, name, attached))


class DevicesStep(SetupStep):
    """Detects what is attached, and chooses a device for each role."""

    title = "Devices"

    def __init__(self, setup: SetupController) -> None:
        super().__init__(setup)
        self.preset_box = create_combo_box([])
        self.preset_box.setPlaceholderText("Optional: all three at once")
        self.preset_box.textActivated.connect(self._select_preset)
        self.selectors = {
            role: _DeviceSelector(setup, role, self._create_control_form(role)) for role in ROLES
        }
        self.inventory_label = Label("", "small", wrap=True)
        network_button = create_button("Search the network too", partial(self.detect_devices, True))
        network_button.setToolTip("Broadcasts a GigE Vision request on each network interface.")
        self.setLayout(
            create_column(
                create_form_layout({"Preset": self.preset_box}),
                *self.selectors.values(),
                create_row(create_button("Detect devices", self.detect_devices), network_button),
                self.inventory_label,
                None,
                spacing=14,
            )
        )

    def is_applicable(self, snapshot: SetupSnapshot) -> bool:
        """Return True."""
        return True

    def update_view(self, snapshot: SetupSnapshot) -> None:
        """Show the choices of `snapshot`."""
        if not self.preset_box.count():
            self.preset_box.addItems(snapshot.presets)
        for selector in self.selectors.values():
            selector.update_view(snapshot)

    def detect_devices(self, network: bool = False) -> None:
        """List the attached devices, and with `network` the GigE cameras too."""
        self.inventory_label.set_message("Detecting…", Severity.QUIET)
        self._setup.submit_action(
            lambda session: session.detect_devices(network), self._show_inventory
        )

    def _select_preset(self, name: str) -> None:
        self.preset_box.setCurrentIndex(-1)
        self._setup.submit_action(lambda session: session.select_preset(name))

    def _show_inventory(self, inventory: DeviceInventory) -> None:
        for selector in self.selectors.values():
            selector.show_devices(inventory.devices)
        lines = [f"{device.model} ({device.kind}, {device.where})" for device in inventory.devices]
        headline = "Detected:" if lines else "No camera or serial port was detected."
        self.inventory_label.set_message(
            "\n".join((headline, *lines, *inventory.notes)), Severity.QUIET
        )


class ImageStep(SetupStep):
    """Adjusts exposure, white balance and focus, beside the meters."""

    title = "Image"

    def __init__(self, setup: SetupController) -> None:
        super().__init__(setup)
        self.forms = {role: self._create_control_form(role) for role in ("visible", "thermal")}
        self._notes = {
            role: create_note("It has no controls here. Use its lens.") for role in self.forms
        }
        self._sections = {
            role: create_container(
                create_column(Label(_ROLE_TITLES[role].upper(), "caption"), form, self._notes[role])
            )
            for role, form in self.forms.items()
        }
        advice = create_note(
            "Seat someone in the chair. Set the exposure so that no part of the face is at full "
            "scale. Turn the focus past its peak, and back until the meter is full. Prefer fixed "
            "values: automatic ones change with the lamps."
        )
        self.setLayout(create_column(advice, *self._sections.values(), None, spacing=14))

    def update_view(self, snapshot: SetupSnapshot) -> None:
        """Show each camera's controls."""
        for role, form in self.forms.items():
            controls = [each for each in snapshot.controls[role] if not is_text_control(each)]
            form.update_view(controls)
            self._notes[role].setVisible(not controls)
            self._sections[role].setVisible(snapshot.selected[role] is not None)


class LampsStep(SetupStep):
    """Switches each channel, and assigns it to the lamp that lights up."""

    title = "Lamps"

    def __init__(self, setup: SetupController) -> None:
        super().__init__(setup)
        self.channel_box = create_combo_box([])
        self.channel_box.setPlaceholderText("Switch on a channel")
        self.channel_box.textActivated.connect(
            lambda text: setup.submit_action(lambda session: session.switch_channel(int(text)))
        )
        self._assign_buttons = [
            create_button(f"It is {lamp}", partial(self._assign_lamp, lamp)) for lamp in LAMPS
        ]
        self.channel_form = self._create_control_form("lights")
        self._assignment = create_container(
            create_column(
                Label("ASSIGN", "caption"),
                create_note("Switch on a channel, and say which lamp lights up."),
                self.channel_box,
                create_row(*self._assign_buttons),
                self.channel_form,
            )
        )
        test_buttons = [
            create_button(
                lamp.title() if lamp else "All",
                partial(setup.submit_action, partial(SetupSession.switch_lamp, lamp=lamp)),
            )
            for lamp in (*LAMPS, None)
        ]
        self.setLayout(
            create_column(
                create_note("Left and right are as seen from behind the cameras."),
                self._assignment,
                Label("TEST", "caption"),
                create_row(*test_buttons),
                None,
                spacing=10,
            )
        )

    def is_applicable(self, snapshot: SetupSnapshot) -> bool:
        """Return whether the rig has lamps."""
        return snapshot.has_lamps

    def update_view(self, snapshot: SetupSnapshot) -> None:
        """Show the channels, if the controller has any."""
        channel_text = self.channel_box.currentText()
        self.channel_box.clear()
        self.channel_box.addItems([str(channel) for channel in snapshot.channels])
        self.channel_box.setCurrentIndex(self.channel_box.findText(channel_text))
        for button in self._assign_buttons:
            button.setEnabled(self.channel_box.currentIndex() >= 0)
        controls = snapshot.controls["lights"]
        self.channel_form.update_view([each for each in controls if not is_text_control(each)])
        self._assignment.setVisible(bool(snapshot.channels))

    def _assign_lamp(self, lamp: str) -> None:
        channel = int(self.channel_box.currentText())
        self._setup.submit_action(lambda session: session.assign_lamp(lamp, channel))


class OpticsStep(SetupStep):
    """Edits the geometry, and checks continuously that a face is large enough."""

    title = "Optics"

    def __init__(self, setup: SetupController) -> None:
        super().__init__(setup)
        self.form, self.result_label = self._create_control_form(OPTICS), Label(wrap=True)
        advice = create_note("Seat someone in the chair to measure the size of a face.")
        self.setLayout(create_column(advice, self.form, self.result_label, None, spacing=14))
        self._timer = QTimer(self, interval=_OPTICS_CHECK_INTERVAL_MS)
        self._timer.timeout.connect(self._check_optics)

    def update_view(self, snapshot: SetupSnapshot) -> None:
        """Show the optics."""
        self.form.update_view(snapshot.controls[OPTICS])

    def showEvent(self, event: object) -> None:
        self.result_label.set_message("Checking…", Severity.QUIET)
        self._timer.start()
        self._check_optics()

    def hideEvent(self, event: object) -> None:
        self._timer.stop()

    def _check_optics(self) -> None:
        self._setup.submit_query(SetupSession.check_optics, self._show_result)

    def _show_result(self, check: OpticsCheck) -> None:
        headline = "The face is large enough." if check.ok else "Shots would be refused."
        severity = Severity.GOOD if check.ok else Severity.BAD
        self.result_label.set_message(f"{headline}\n{check.message}", severity)


class CalibrationStep(SetupStep):
    """Prints the target, and calibrates the two cameras."""

    title = "Calibration"

    calibrated = Signal()

    def __init__(self, setup: SetupController, controller: ConsoleController) -> None:
        super().__init__(setup)
        self._controller = controller
        advice = create_note(
            "Calibration aligns the two cameras. Print the target, glue it to a flat board, warm "
            "it, and hold it where the prompts say. Each view is taken once the target is still. "
            "Calibrating saves the setup first."
        )
        buttons = create_row(
            create_button("Print the target…", partial(open_target_dialog, self, controller)),
            create_button("Calibrate…", self._open_calibration),
        )
        self.setLayout(create_column(advice, buttons, None, spacing=14))

    def is_applicable(self, snapshot: SetupSnapshot) -> bool:
        """Return whether the rig has two cameras that see one scene."""
        return snapshot.is_registered

    def _open_calibration(self) -> None:
        dialog = CalibrationDialog(self, self._controller, self._setup.create_calibration_guide)
        dialog.accepted.connect(self.calibrated)
        dialog.open()
