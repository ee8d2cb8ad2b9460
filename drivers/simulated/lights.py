"""A controller for the scene's lamps."""

from drivers.interfaces import LAMPS, LampLevels, LightsInfo
from drivers.simulated.scene import Scene
from drivers.simulated.settings import SimulatedLightsSettings


class SimulatedLights:
    """Like a real controller, it reads back the commanded levels, even of a failed lamp."""

    def __init__(self, settings: SimulatedLightsSettings, scene: Scene) -> None:
        self._info = LightsInfo(settings.driver, "Simulated dimmer", "SIM-LIGHTS")
        self._scene = scene
        self._connection = scene.connections["lights"]
        self._levels = dict.fromkeys(LAMPS, 0.0)
        scene.switch_lamps(self._levels, at_once=True)

    def open(self) -> None:
        self._connection.connect()

    def describe(self) -> LightsInfo:
        return self._info

    def set(self, levels: LampLevels) -> None:
        self._connection.require_connection()
        self._switch_lamps(levels)

    def read_back(self) -> LampLevels:
        self._connection.require_connection()
        return dict(self._levels)

    def close(self) -> None:
        self._switch_lamps({})
        self._connection.disconnect()

    def _switch_lamps(self, levels: LampLevels) -> None:
        self._levels = {lamp: float(levels.get(lamp, 0.0)) for lamp in LAMPS}
        self._scene.switch_lamps(self._levels)
