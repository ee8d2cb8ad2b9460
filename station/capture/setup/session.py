"""A setup session: a draft of rig.yaml, with its devices open for preview and adjustment."""

import copy
import tempfile
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from drivers.clock import Clock
from drivers.discovery import DeviceInventory, DiscoveredDevice, discover_devices
from drivers.errors import DeviceError
from drivers.interfaces import LAMPS
from drivers.lights.settings import SerialLightsSettings
from drivers.rig import Rig
from drivers.settings import PLACEHOLDER
from drivers.streaming.camera_stream import CameraStream
from station.algorithms.imaging.types import Image
from station.capture.calibration_guide import CalibrationGuide
from station.capture.devices import create_rig
from station.capture.diagnostics.geometry import check_optics
from station.capture.diagnostics.results import Level
from station.capture.setup.choices import CHOICES, CURRENT_CHOICE_NAME, ROLES, DeviceChoice, Role
from station.capture.setup.preview import SetupPreview, measure_eye_distance_px, measure_preview
from station.capture.setup.rig_draft import (
    OPTICS,
    DeviceControl,
    RigDraft,
    dump_settings,
    load_preset,
)
from station.context import StudyContext
from station.errors import StationError
from station.settings.shipped import list_shipped_names

_OFFERED_CHANNEL_COUNT = 8
_SIMULATED_SUBJECT = "setup"


@dataclass(frozen=True)
class OpticsCheck:
    ok: bool
    message: str
    eye_distance_px: Mapping[str, float]
    """Measured, for each camera that sees a face."""


class SetupSession:
    """Edits a study's rig. Nothing is written before `save`. Calls block; use one thread.

    Args:
        context: The open study, whose rig.yaml, if any, is the starting point.
        set_rig: Installs a rig file in the study.
        clock: The devices' clock. By default, the system clock.
        prompt_operator: Shows an instruction for manual lamps, and returns once it is carried out.

    Attributes:
        rig: The open rig or None. It is a new object each time the devices are reopened.
    """

    def __init__(
        self,
        context: StudyContext,
        set_rig: Callable[[Path], None],
        *,
        clock: Clock | None = None,
        prompt_operator: Callable[[str], object] | None = None,
    ) -> None:
        self.rig: Rig | None = None
        self._context = context
        self._set_rig = set_rig
        self._clock = clock
        self._prompt_operator = prompt_operator
        self._saved_values: dict[str, Any] = {}
        with suppress(StationError):  # Setup is the remedy for an invalid rig.yaml.
            self._saved_values = dump_settings(context.rig) if context.rig else {}
        self._draft = RigDraft(self._saved_values)
        self._choice_names: dict[Role, str | None] = {}
        self._reset_choice_names(None)
        self._best_focus: dict[str, float] = {}
        self._is_previewing = False
        self._exit_stack = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the devices. Unsaved changes stay in the draft."""
        self.rig, self._is_previewing = None, False
        self._best_focus.clear()
        self._exit_stack.close()

    @property
    def errors(self) -> dict[str, DeviceError]:
        """The current error of each open device that has one, by role."""
        if self.rig is None:
            return {}
        faults = {role: camera.fault for role, camera in self.rig.cameras.items()}
        faults["lights"] = self.rig.lights.fault
        return {role: fault for role, fault in faults.items() if fault}

    def detect_devices(self, network: bool = False) -> DeviceInventory:
        """List attached devices. With `network`, also broadcast a GigE Vision discovery."""
        names = self._draft.build_settings().producers if self._draft.has_camera else []
        producers = [(name, self._context.path) for name in names if PLACEHOLDER not in name]
        return discover_devices(producers, network=network)

    def list_presets(self) -> list[str]:
        return [name for name in list_shipped_names("rigs") if name != "replay"]

    def select_preset(self, name: str) -> None:
        """Replace the whole draft with a shipped rig."""
        self._draft = RigDraft(load_preset(name))
        self._reset_choice_names(name)
        self._reopen_devices()

    def list_choices(self, role: Role) -> list[DeviceChoice]:
        """List the devices for `role`, starting with that of rig.yaml if it has one."""
        choices = list(CHOICES[role])
        if section := self._saved_values.get(role):
            driver = section["driver"]
            kinds = next((each.kinds for each in choices if driver in each.kinds), ())
            kinds = ("serial port",) if "channels" in section else kinds
            choices.insert(0, DeviceChoice(CURRENT_CHOICE_NAME, f"As now ({driver})", None, kinds))
        return choices

    def get_choice(self, role: Role) -> DeviceChoice | None:
        """Return the selected device of `role`, or None if the rig has none."""
        name = self._choice_names[role]
        return next((choice for choice in self.list_choices(role) if choice.name == name), None)

    def select_device(
        self, role: Role, name: str | None, attached: DiscoveredDevice | None = None
    ) -> None:
        """Select a device for `role`, and reopen the devices if they are open.

        Args:
            role: "thermal", "visible" or "lights".
            name: A name from `list_choices`, or None for no such device.
            attached: The discovered device to use.

        Raises:
            StationError: `name` is unknown, or `attached` is of a kind that it cannot drive.
        """
        name = name or ("none" if role == "lights" else None)
        choice = next((each for each in self.list_choices(role) if each.name == name), None)
        if name and choice is None:
            raise StationError(f"There is no {role} device named {name!r}.")
        if attached and not (choice and attached.kind in choice.kinds):
            raise StationError(
                f"{attached.model} is a {attached.kind} device, which this choice cannot drive. "
                "Choose another model or device."
            )
        if choice and choice.preset:
            self._draft.apply_choice(role, choice)
        else:
            self._draft.set_section(role, self._saved_values[role] if choice else None)
        self._choice_names[role] = name
        if attached:
            self._draft.attach_device(role, attached)
        self._reopen_devices()

    def open_devices(self) -> list[DeviceError]:
        """Open the draft's devices with the lamps on, and return the errors of those that fail.

        Raises:
            StationError: The draft has no camera.
            StudyError: A capture is running.
        """
        self.close()
        rig = self._create_rig(self._draft)
        with ExitStack() as stack:
            stack.enter_context(self._context.record.lock_study("setup"))
            stack.enter_context(closing(rig)).open_available_devices()
            if rig.scene:
                rig.scene.seat(_SIMULATED_SUBJECT, 1)
            self._exit_stack = stack.pop_all()
        self.rig, self._is_previewing = rig, True
        if not (rig.lights.fault or rig.lights.is_manual):
            with suppress(DeviceError):  # `errors` reports it.
                self.switch_lamp(None)
        return rig.faults

    def list_controls(self, role: str) -> list[DeviceControl]:
        """List the settings of a role or of "optics", with the live controls of an open camera."""
        controls = self._draft.list_controls(role)
        if camera := self._get_camera(role):
            for control in camera.list_controls():
                minimum, maximum = control.limits or (None, None)
                controls.append(
                    DeviceControl(
                        control.name,
                        control.label,
                        control.value,
                        minimum,
                        maximum,
                        control.choices,
                    )
                )
        return controls

    def set_control(self, role: str, key: str, value: float | str) -> None:
        """Change one of `list_controls(role)`.

        Raises:
            StationError: `key` is unknown, or `value` is invalid.
            DeviceError: The camera rejects `value`.
        """
        camera = self._get_camera(role)
        if camera and key not in [control.key for control in self._draft.list_controls(role)]:
            camera.set_control(key, value)
            self._draft.set_section(role, dump_settings(camera.settings))
            return
        self._draft.set_control(role, key, value)
        if role == OPTICS and self.rig and not self.rig.scene:
            self.rig.settings = self._draft.build_settings()  # No real device reads the optics.
        else:
            self._reopen_devices()

    def read_preview(self, modality: str, *, trigger_still: bool = False) -> SetupPreview | None:
        """Wait for the camera's next frame and measure it. Return None if it gives none.

        A stills camera with no live view takes a picture only with `trigger_still`.
        """
        camera = self._get_camera(modality)
        pixels = self._read_pixels(modality, trigger_still)
        if camera is None or pixels is None:
            return None
        best_focus = self._best_focus.get(modality, 0.0)
        preview = measure_preview(modality, pixels, camera.info.bit_depth, best_focus)
        self._best_focus[modality] = preview.best_focus
        return preview

    def switch_lamp(self, lamp: str | None) -> None:
        """Switch on `lamp` alone, or with None every lamp."""
        rig = self._require_rig()
        if rig.settings.has_lamps:
            self._load_lights(self._draft)
            rig.lights.set_levels(dict.fromkeys([lamp] if lamp else LAMPS, 1.0))

    def list_channels(self) -> list[int]:
        """List the controller's first channels and those in use. Empty if it has no channels."""
        lights = self._draft.build_settings().lights if self._draft.has_camera else None
        if not isinstance(lights, SerialLightsSettings):
            return []
        offered = lights.channel_range[:_OFFERED_CHANNEL_COUNT]
        return sorted({*offered, *self.get_lamp_channels().values()})

    def get_lamp_channels(self) -> dict[str, int]:
        return dict(self._draft.values["lights"].get("channels", {}))

    def switch_channel(self, channel: int | None) -> None:
        """Switch on `channel` alone, so that the operator sees which lamp it is. None is off."""
        rig = self._require_rig()
        if channel is None:
            rig.lights.switch_off()
            return
        trial_draft = RigDraft(self._draft.values)
        trial_draft.assign_channel(LAMPS[0], channel)
        self._load_lights(trial_draft)
        rig.lights.set_levels({LAMPS[0]: 1.0})

    def assign_lamp(self, lamp: str, channel: int) -> None:
        """Record that `channel` drives `lamp`: "left", "centre" or "right"."""
        self._draft.assign_channel(lamp, channel)

    def check_optics(self) -> OpticsCheck:
        """Check that a face is large enough: as measured if one is in view, else as calculated."""
        rig, limits = self._require_rig(), self._context.settings.quality
        min_px = {
            "thermal": limits.min_thermal_inter_eye_distance_px,
            "visible": limits.min_inter_eye_distance_px,
        }
        results = {
            finding.topic.split()[0]: (
                finding.level is not Level.FAILED,
                f"{finding.message}. {finding.remedy}".strip(),
            )
            for finding in check_optics(rig, limits)
        }
        measured_px = {}
        for modality, camera in rig.cameras.items():
            pixels = None if camera.settings.aligned else self._read_pixels(modality, False)
            if pixels is not None and (distance_px := measure_eye_distance_px(modality, pixels)):
                # A live view is smaller than the camera's shots.
                measured_px[modality] = distance_px * camera.info.width / pixels.shape[1]
                is_ok = measured_px[modality] >= min_px[modality]
                text = f"the eyes in view are {measured_px[modality]:.0f} px apart"
                remedy = f", and {min_px[modality]:g} px is the minimum. Move the chair closer"
                results[modality] = is_ok, f"{text}{'' if is_ok else remedy}."
        lines = [f"{modality.capitalize()}: {text}" for modality, (_, text) in results.items()]
        lines += [str(error) for role, error in self.errors.items() if role != "lights"]
        is_ok = all(is_ok for is_ok, _ in results.values()) and len(lines) == len(results)
        return OpticsCheck(is_ok, "\n".join(lines), measured_px)

    def save(self) -> None:
        """Close the devices, and write rig.yaml if the draft differs from it.

        Raises:
            StationError: The draft has no camera.
            StudyError: The rig would mix simulated and real shots in this study.
        """
        values = dump_settings(self._draft.build_settings())
        self.close()
        if values != self._saved_values:
            with tempfile.TemporaryDirectory() as directory:
                path = Path(directory, "rig.yaml")
                path.write_text(self._draft.format_yaml(), encoding="utf-8")
                self._set_rig(path)
            self._saved_values = values

    def open_calibration_guide(self) -> CalibrationGuide:
        """Save the rig, reopen it, and create a calibration guide on it, to be entered."""
        self.save()
        if errors := self.open_devices():
            raise errors[0]
        return CalibrationGuide(self._context, self._require_rig())

    def _reset_choice_names(self, preset: str | None) -> None:
        for role in ROLES:
            section = self._draft.values.get(role)
            if section is None or (preset is None and role in self._saved_values):
                self._choice_names[role] = section and CURRENT_CHOICE_NAME
                continue
            choices = sorted(CHOICES[role], key=lambda choice: choice.preset != preset)
            names = (
                choice.name
                for choice in choices
                if choice.preset and load_preset(choice.preset)[role]["driver"] == section["driver"]
            )
            self._choice_names[role] = next(names, None)

    def _create_rig(self, draft: RigDraft) -> Rig:
        draft_context = copy.copy(self._context)
        draft_context.rig = draft.build_settings()
        return create_rig(draft_context, self._clock, self._prompt_operator)

    def _reopen_devices(self) -> None:
        if self._is_previewing and self._draft.has_camera:
            self.open_devices()
        elif self._is_previewing:
            self.close()
            self._is_previewing = True

    def _load_lights(self, draft: RigDraft) -> None:
        """Reopen the controller alone if its settings differ from those of `draft`."""
        rig = self._require_rig()
        if rig.lights.settings != draft.build_settings().lights:
            rig.lights.close()
            rig.lights = self._create_rig(draft).lights
            rig.lights.open()

    def _require_rig(self) -> Rig:
        if self.rig is None:
            raise StationError("No device is open. Choose a camera first.")
        return self.rig

    def _get_camera(self, role: str) -> CameraStream | None:
        camera = self.rig.cameras.get(role) if self.rig else None
        return camera if camera and not camera.fault else None

    def _read_pixels(self, modality: str, trigger_still: bool) -> Image | None:
        camera = self._get_camera(modality)
        if self.rig is None or camera is None:
            return None
        source = self.rig.live_cameras.get(modality, camera if trigger_still else None)
        after_s = self.rig.clock.now()
        if self.rig.clock.virtual:
            self.rig.clock.sleep(self.rig.lights.settled_s - after_s)
            after_s = self.rig.clock.now()
        try:
            return next(source.iter_frames_after(after_s)).pixels if source else None
        except DeviceError:  # `errors` reports it.
            return None
