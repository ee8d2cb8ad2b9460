"""Drives a setup session on the device thread, without blocking the GUI thread."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from PySide6.QtCore import QObject, Signal

from drivers.errors import DeviceError
from station.capture.calibration_guide import CalibrationGuide
from station.capture.setup.choices import ROLES, DeviceChoice
from station.capture.setup.rig_draft import OPTICS, DeviceControl
from station.capture.setup.session import SetupSession
from station.capture.shot_builder import is_registered
from station.console.controller import ConsoleController
from station.console.workers import ErrorHandler

Result = TypeVar("Result")


@dataclass(frozen=True)
class SetupSnapshot:
    """The state of the session after an action. Each mapping is by role unless it says otherwise.

    Attributes:
        channels: The light controller's channels. Empty if it has none.
        lamp_channels: The channel of each lamp.
    """

    presets: Sequence[str]
    choices: Mapping[str, Sequence[DeviceChoice]]
    selected: Mapping[str, DeviceChoice | None]
    controls: Mapping[str, Sequence[DeviceControl]]
    errors: Mapping[str, DeviceError]
    channels: Sequence[int]
    lamp_channels: Mapping[str, int]
    has_camera: bool
    has_lamps: bool
    is_registered: bool


class SetupController(QObject):
    """Runs actions on the session in order, and emits `updated` with a snapshot after each."""

    updated = Signal(object)

    def __init__(self, controller: ConsoleController, on_error: ErrorHandler) -> None:
        super().__init__()
        self._controller, self._on_error = controller, on_error
        self._session: SetupSession | None = None  # Accessed on the device thread only.
        self._pending_queries: set[object] = set()

    def open_session(self, preset: str | None) -> None:
        """Close any capture run, and start from the shipped rig `preset` or the study's own."""
        controller = self._controller

        def open_session() -> None:
            self._session = controller.device_stack.enter_context(
                controller.study.open_setup(ask=controller.prompt_for_lights)
            )
            controller.device_stack.callback(self._forget_session)

        controller.close_devices()
        controller.device_worker.submit_task(open_session, on_error=self._on_error)
        self.submit_action(lambda session: session.select_preset(preset) if preset else None)

    def submit_action(
        self,
        action: Callable[[SetupSession], Result],
        on_result: Callable[[Result], object] | None = None,
        *,
        keep_devices_open: bool = True,
    ) -> None:
        """Call `action` with the session, then open the draft's devices if none is open."""

        def run_action() -> tuple[Result] | None:
            if (session := self._session) is None:
                return None
            try:
                result = action(session)
                if keep_devices_open and session.rig is None and _has_camera(session):
                    session.open_devices()
                return (result,)
            finally:  # After an error too, so that a rejected value is not left on screen.
                self._publish_state(session)

        def deliver_result(outcome: tuple[Result] | None) -> None:
            if outcome and on_result:
                on_result(*outcome)

        self._controller.device_worker.submit_task(run_action, deliver_result, self._on_error)

    def submit_query(
        self, query: Callable[[SetupSession], Result], on_result: Callable[[Result], object]
    ) -> None:
        """Call the read-only `query` with the open session, unless that query is still queued."""

        def deliver_result(outcome: tuple[Result] | None) -> None:
            self._pending_queries.discard(query)
            if outcome:
                on_result(*outcome)

        def report_error(error: Exception) -> None:
            self._pending_queries.discard(query)
            self._on_error(error)

        if query not in self._pending_queries:
            self._pending_queries.add(query)
            self._controller.device_worker.submit_task(
                lambda: (query(self._session),) if self._session and self._session.rig else None,
                deliver_result,
                report_error,
            )

    def create_calibration_guide(self) -> CalibrationGuide:
        """Save the rig, and return a guide on it. Call on the device thread."""
        assert self._session
        try:
            return self._session.open_calibration_guide()
        finally:
            self._publish_state(self._session)

    def _forget_session(self) -> None:
        self._session = None
        self._controller.preview_worker.set_rig(None)

    def _publish_state(self, session: SetupSession) -> None:
        controller, rig = self._controller, session.rig
        if controller.preview_worker.rig is not rig:
            controller.preview_worker.set_rig(rig)
        snapshot = SetupSnapshot(
            presets=session.list_presets(),
            choices={role: session.list_choices(role) for role in ROLES},
            selected={role: session.get_choice(role) for role in ROLES},
            controls={role: session.list_controls(role) for role in (*ROLES, OPTICS)},
            errors=session.errors,
            channels=session.list_channels(),
            lamp_channels=session.get_lamp_channels(),
            has_camera=_has_camera(session),
            has_lamps=rig is not None and rig.settings.has_lamps,
            is_registered=rig is not None and is_registered(rig),
        )
        controller.device_worker.post_callback(lambda: self.updated.emit(snapshot))


def _has_camera(session: SetupSession) -> bool:
    return any(session.get_choice(role) for role in ROLES if role != "lights")
