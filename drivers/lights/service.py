"""Read-back, settling time and reconnection for any light controller driver."""

import threading
from contextlib import suppress

from drivers.clock import Clock
from drivers.errors import DeviceError, DeviceLost, create_not_open_error
from drivers.interfaces import LAMPS, LampLevels, Lights, LightsInfo
from drivers.settings import LightsSettings

DEVICE_NAME = "lights"


class LightingService:
    """Thread-safe control of the lamps."""

    name = DEVICE_NAME
    info: LightsInfo

    def __init__(
        self, controller: Lights, settings: LightsSettings, clock: Clock, *, is_manual: bool = False
    ) -> None:
        self.settings = settings
        self.is_manual = is_manual
        self.levels: LampLevels = dict.fromkeys(LAMPS, 0.0)
        """The levels last requested."""
        self.switched_s = 0.0
        """When the last change was sent to the controller, on the station's clock."""
        self.settled_s = 0.0
        """When the lamps reach `levels`, on the station's clock."""
        self.fault: DeviceError | None = None
        self.reconnect_count = 0
        self._controller = controller
        self._clock = clock
        self._is_open = self._is_applied = False
        self._lock = threading.RLock()

    def open(self) -> None:
        """Connect to the controller, or raise `DeviceError`."""
        with self._lock:
            try:
                self.settings.reject_placeholders(DEVICE_NAME)
                self._connect_controller()
            except DeviceError as error:
                self.fault = error
                raise
            self._is_open, self.fault = True, None

    def close(self) -> None:
        """Switch the lamps off and release the controller."""
        with self._lock:
            if self.fault:
                self.switch_off()
            self._is_open = False
            self._controller.close()

    def set_levels(self, levels: LampLevels) -> None:
        """Set the lamps to `levels`, or confirm that they have them, and update `settled_s`.

        A controller that fails is reconnected once. If that fails too, `DeviceLost` is raised.
        """
        if unknown := sorted(levels.keys() - set(LAMPS)):
            problem = f"no lamp is called {unknown[0]}"
            raise DeviceError(DEVICE_NAME, problem, f"Use {', '.join(LAMPS)}.")
        requested = {lamp: float(levels.get(lamp, 0.0)) for lamp in LAMPS}
        with self._lock:
            if not self._is_open:
                raise self.fault or create_not_open_error(DEVICE_NAME)
            if requested != self.levels:
                self.levels, self._is_applied = requested, False
            if not self.fault:
                with suppress(DeviceLost):
                    self._apply_levels()
                    return
            self._reconnect_controller()
            if self.fault:
                raise self.fault

    def switch_off(self) -> None:
        """Switch all lamps off if possible. This never raises, and never prompts the operator."""
        if not self.is_manual:
            with suppress(DeviceError):
                self.set_levels({})

    def try_reconnect(self) -> bool:
        """Return whether the lamps are operational, after one attempt to restore `levels`."""
        with self._lock:
            if self.fault and self._is_open:
                self._reconnect_controller()
            return self.fault is None

    def _connect_controller(self) -> None:
        self._is_applied = False
        try:
            self._controller.open()
            self.info = self._controller.describe()
        except BaseException:
            self._controller.close()
            raise

    def _reconnect_controller(self) -> None:
        self._controller.close()
        try:
            self._connect_controller()
            self._apply_levels()
        except DeviceError as error:
            self.fault = DeviceLost(DEVICE_NAME, error.problem, error.remedy)
        else:
            self.fault = None
            self.reconnect_count += 1

    def _apply_levels(self) -> None:
        if self._is_applied and self._find_mismatched_lamp():  # A power loss reset the controller.
            self._is_applied = False
        if not self._is_applied:
            self.switched_s = self._clock.now()
        # Unchanged levels are sent too: without read-back, only a write detects a disconnection.
        self._controller.set(self.levels)
        if not self._is_applied:
            self.settled_s = self._clock.now() + self.settings.settle_s
            if lamp := self._find_mismatched_lamp():
                raise DeviceLost(
                    DEVICE_NAME,
                    f"the controller did not switch the {lamp} lamp",
                    "Check the controller, and that lamp's channel in the rig file.",
                )
            self._is_applied = True

    def _find_mismatched_lamp(self) -> str | None:
        reported = self._controller.read_back()
        if reported is None:
            return None
        return next(
            (lamp for lamp in LAMPS if (reported.get(lamp, 0) > 0) != (self.levels[lamp] > 0)), None
        )
