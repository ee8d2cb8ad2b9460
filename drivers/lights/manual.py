"""Lamps that the operator switches by hand."""

from collections.abc import Callable

from drivers.interfaces import LAMPS, LampLevels, LightsInfo

OperatorPrompt = Callable[[str], object]
"""Shows an instruction to the operator, and blocks until it is confirmed."""


class ManualLights:
    """Prompts the operator once for each change of the levels."""

    def __init__(self, prompt_operator: OperatorPrompt) -> None:
        self._prompt_operator = prompt_operator
        self._confirmed_states = ""

    def open(self) -> None:
        self._confirmed_states = ""

    def describe(self) -> LightsInfo:
        return LightsInfo("manual", "switched by hand", None)

    def set(self, levels: LampLevels) -> None:
        states = ", ".join(f"{lamp} {_format_level(levels.get(lamp, 0))}" for lamp in LAMPS)
        if states != self._confirmed_states:
            self._confirmed_states = ""  # A cancelled prompt leaves the state unknown.
            self._prompt_operator(f"Set the lamps: {states}.")
            self._confirmed_states = states

    def read_back(self) -> LampLevels | None:
        return None

    def close(self) -> None:
        """Do nothing: the operator may have left."""


def _format_level(level: float) -> str:
    return {0.0: "OFF", 1.0: "ON"}.get(level, f"at {level:.0%}")
