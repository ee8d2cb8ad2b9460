"""Relay boards, with the commands of the rig file. Tested on fakes, and not on hardware."""

import time
from contextlib import suppress

from drivers.errors import DeviceError
from drivers.interfaces import LampLevels
from drivers.lights.port import SerialLights, create_reply_error, get_relay_states
from drivers.lights.settings import RelaySettings

# A board that sends no reply drops a command that arrives while it executes the previous one.
_COMMAND_INTERVAL_S = 0.02
_MAX_REPLY_BYTES = 256


class RelayLights(SerialLights):
    """Lamps on three relays."""

    def __init__(self, settings: RelaySettings) -> None:
        super().__init__(settings, "relays", "relay board")
        self._settings = settings
        self._commands = settings.commands

    def open(self) -> None:
        super().open()
        try:
            self.read_back()
        except DeviceError:  # A partial earlier command may have corrupted this one.
            self.read_back()

    def set(self, levels: LampLevels) -> None:
        for channel, is_on in get_relay_states(levels, self._settings).items():
            self._send_command(
                self._commands.switch_on if is_on else self._commands.switch_off, channel
            )

    def read_back(self) -> LampLevels | None:
        commands = self._commands
        if commands.read is None:
            return None
        level_by_reply = {
            commands.encode_command(commands.reply_on): 1.0,
            commands.encode_command(commands.reply_off): 0.0,
        }
        levels = {}
        for lamp, channel in self._settings.channels:
            reply = self._send_command(commands.read, channel)
            if reply not in level_by_reply:
                raise create_reply_error(reply)
            levels[lamp] = level_by_reply[reply]
        return levels

    def _switch_off(self) -> None:
        for _, channel in self._settings.channels:
            with suppress(DeviceError):  # A board whose replies are corrupt may still switch.
                self._send_command(self._commands.switch_off, channel)

    def _send_command(self, template: str, channel: int) -> bytes:
        """Send a command, and return the reply without its echo and terminator."""
        commands = self._commands
        message = commands.encode_command(template, channel)
        with self._send_request(message) as port:
            if commands.reply_end is None:
                time.sleep(_COMMAND_INTERVAL_S)
                return b""
            terminator = commands.encode_command(commands.reply_end)
            reply = port.read_until(terminator, _MAX_REPLY_BYTES)
        whitespace = b" \r\n" if commands.format == "text" else b""
        echo = message.strip(whitespace) if commands.echo else b""
        body = reply.removesuffix(terminator).strip(whitespace)
        if not (reply.endswith(terminator) and body.startswith(echo)):
            raise create_reply_error(reply)
        return body.removeprefix(echo).strip(whitespace)
