"""The Enttec DMX USB Pro. It has been tested on a fake serial device, and not on hardware."""

from contextlib import suppress
from dataclasses import replace

from drivers.errors import DeviceError
from drivers.interfaces import LampLevels
from drivers.lights.port import SerialLights, create_reply_error
from drivers.lights.settings import EnttecSettings

_START, _END = b"\x7e", b"\xe7"
_GET_PARAMETERS, _RECEIVED_DMX, _SEND_DMX, _GET_SERIAL = 3, 5, 6, 10
_CHANNEL_COUNT = 512
_MAX_MESSAGE_COUNT = 8


class EnttecLights(SerialLights):
    """Dimmed lamps on three DMX channels."""

    def __init__(self, settings: EnttecSettings) -> None:
        super().__init__(settings, "enttec", "Enttec DMX USB Pro")
        self._settings = settings

    def open(self) -> None:
        super().open()
        # This request stops the output, so it is sent only here.
        digits = self._query_widget(_GET_SERIAL, b"", reply_bytes=4)[::-1].hex()
        self._info = replace(self._info, serial=self._settings.serial or digits)

    def set(self, levels: LampLevels) -> None:
        self._send_levels(levels)
        self._query_widget(_GET_PARAMETERS, b"\0\0", reply_bytes=5)  # DMX data gets no reply.

    def read_back(self) -> LampLevels | None:
        return None

    def _switch_off(self) -> None:
        with suppress(DeviceError):
            self._send_levels({})

    def _send_levels(self, levels: LampLevels) -> None:
        settings = self._settings
        universe = bytearray(1 + _CHANNEL_COUNT)  # Index 0 is the start code.
        for channel, value in settings.fixed.items():
            universe[channel] = value
        for lamp, channel in settings.channels:
            universe[channel] = round(levels.get(lamp, 0.0) * settings.full)
        with self._send_request(_encode_message(_SEND_DMX, bytes(universe))):
            pass

    def _query_widget(self, label: int, data: bytes, reply_bytes: int) -> bytes:
        with self._send_request(_encode_message(label, data)) as port:
            for _ in range(_MAX_MESSAGE_COUNT):
                reply = port.read(4)
                if len(reply) == 4 and reply.startswith(_START):
                    reply += port.read(min(int.from_bytes(reply[2:], "little"), 600) + 1)
                payload = reply[4:-1]
                if reply == _encode_message(label, payload) and len(payload) >= reply_bytes:
                    return payload[:reply_bytes]
                # The widget also forwards the DMX packets that it receives.
                if reply != _encode_message(_RECEIVED_DMX, payload):
                    break
        raise create_reply_error(reply)


def _encode_message(label: int, data: bytes) -> bytes:
    return _START + bytes([label]) + len(data).to_bytes(2, "little") + data + _END
