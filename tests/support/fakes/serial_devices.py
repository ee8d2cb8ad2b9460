"""Fake serial devices on pseudo-terminals, so that the real drivers exchange real bytes."""

import asyncio
import os
import select
import struct
import threading
from binascii import crc_hqx
from contextlib import contextmanager

import pytest

from drivers.rig_settings import RigSettings
from station.settings import yaml_loader
from station.settings.shipped import find_shipped_file


class FakeSerialDevice:
    """A serial port at `path`, with a device that replies on a thread."""

    preset_name = ""

    def __init__(self, path):
        self.path = path
        self.received = b""
        self.corrupt_reply_count = 0
        """How many of the next replies to corrupt."""
        self.is_mute = False
        self.on_channels = set()
        """The channels that are switched on."""
        self._thread = None
        self._lock = threading.Lock()

    def create_settings(self, **changes):
        """Return the light settings of the preset, on this port."""
        lights = yaml_loader.load_model(
            find_shipped_file("rigs", self.preset_name), RigSettings
        ).lights
        overrides = {"serial": None, "port": str(self.path), "settle_s": 0.01, "timeout_s": 0.3}
        return type(lights).model_validate(lights.model_dump() | overrides | changes)

    def get_lit_lamps(self):
        """Return the lamps that are on, once every received command has been executed."""
        channels = self.create_settings().channels
        while True:
            with self._lock:
                if not (self._thread and select.select([self._device_descriptor], [], [], 0.01)[0]):
                    return {lamp for lamp, channel in channels if channel in self.on_channels}

    def connect_port(self):
        tty = pytest.importorskip("tty", reason="Windows and Wine have no pseudo-terminals")
        self._device_descriptor, self._port_descriptor = os.openpty()
        tty.setraw(self._port_descriptor)
        self._pending = b""
        self._disconnected = threading.Event()
        self._thread = threading.Thread(target=self._serve_requests)
        self._thread.start()
        self.path.symlink_to(os.ttyname(self._port_descriptor))

    def disconnect_port(self):
        if self._thread:
            self.path.unlink()
            self._disconnected.set()
            self._thread.join()
            self._thread = None
            os.close(self._device_descriptor)
            os.close(self._port_descriptor)

    def __enter__(self):
        self.connect_port()
        return self

    def __exit__(self, *_):
        self.disconnect_port()

    def _serve_requests(self):
        while not self._disconnected.is_set():
            if select.select([self._device_descriptor], [], [], 0.02)[0]:
                with self._lock:
                    data = os.read(self._device_descriptor, 4096)
                    self.received += data
                    self._pending += data
                    while self._pending and (request := self._pop_request()):
                        self._send_reply(self._handle_request(request))

    def _pop_bytes(self, size):
        if size is None or len(self._pending) < size:
            return None
        request, self._pending = self._pending[:size], self._pending[size:]
        return request

    def _send_reply(self, reply):
        if reply and self.corrupt_reply_count:
            self.corrupt_reply_count -= 1
            reply = bytes(byte ^ 0x55 for byte in reply[:-1]) + reply[-1:]
        if reply and not self.is_mute:
            os.write(self._device_descriptor, reply)


class FakeEnttec(FakeSerialDevice):
    preset_name = "flir-a35"
    universe = b""

    def _pop_request(self):
        head = self._pending[:4]
        return self._pop_bytes(5 + head[2] + 256 * head[3] if len(head) == 4 else None)

    def _handle_request(self, request):
        assert (request[0], request[-1]) == (0x7E, 0xE7)
        if request[1] == 6:
            self.universe = request[4:-1]
            self.on_channels = {channel for channel, level in enumerate(self.universe) if level}
            return b""
        if request[1] == 3:
            return bytes.fromhex("7E 03 05 00 44 01 09 01 28 E7")
        self.on_channels = set()  # Any other request stops the output.
        return bytes.fromhex("7E 0A 04 00 78 56 34 12 E7")


class FakeNumato(FakeSerialDevice):
    preset_name = "boson"
    stuck_channels = frozenset()

    def _pop_request(self):
        return self._pop_bytes(self._pending.index(b"\r") + 1 if b"\r" in self._pending else None)

    def _handle_request(self, request):
        _, verb, number = request.split()
        channel, state = int(number), b""
        if verb == b"read":
            state = b"on\n\r" if channel in self.on_channels else b"off\n\r"
        elif channel not in self.stuck_channels:
            self.on_channels = (
                self.on_channels | {channel} if verb == b"on" else self.on_channels - {channel}
            )
        return request.rstrip() + b"\n\r" + state + b">"


class FakeLcus(FakeSerialDevice):
    preset_name = "purethermal"

    def _pop_request(self):
        return self._pop_bytes(4)

    def _handle_request(self, request):
        start, channel, state, checksum = request
        if start == 0xA0 and checksum == (start + channel + state) % 256:
            self.on_channels = (
                self.on_channels | {channel} if state else self.on_channels - {channel}
            )
        return b""


class FakeModbus(FakeSerialDevice):
    """pymodbus's own server replies, on a second pseudo-terminal behind this one."""

    preset_name = "flir-a315"

    def __enter__(self):
        tty = pytest.importorskip("tty", reason="Windows and Wine have no pseudo-terminals")
        self._bus, self._server_end = os.openpty()
        tty.setraw(self._server_end)
        self._server = _run_modbus_server(os.ttyname(self._server_end))
        self._server.__enter__()
        return super().__enter__()

    def __exit__(self, *_):
        self.disconnect_port()
        self._server.__exit__(None, None, None)
        os.close(self._bus)
        os.close(self._server_end)

    def _pop_request(self):
        return self._pop_bytes(8)

    def _handle_request(self, request):
        reply = self._query_server(request)
        coils = self._query_server(bytes.fromhex("01 01 00 00 00 08 3D CC"))[3]
        self.on_channels = {coil for coil in range(8) if coils >> coil & 1}
        return reply

    def _query_server(self, request):
        os.write(self._bus, request)
        return os.read(self._bus, 256) if select.select([self._bus], [], [], 2)[0] else b""


@contextmanager
def _run_modbus_server(port):
    from pymodbus.server import ModbusSerialServer
    from pymodbus.simulator import DataType, SimData, SimDevice

    async def start():
        coils, inputs = ([SimData(0, values=[False] * 16, datatype=DataType.BITS)] for _ in "ab")
        holding, readings = ([SimData(0, datatype=DataType.REGISTERS)] for _ in "ab")
        server = ModbusSerialServer(SimDevice(1, (coils, inputs, holding, readings)), port=port)
        await server.serve_forever(background=True)
        return server

    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(start())
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield
    finally:
        asyncio.run_coroutine_threadsafe(server.shutdown(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


class FakeBoson(FakeSerialDevice):
    """A Boson's command port. `values` holds the data of each setter by its function ID."""

    SETTERS = (0x00050014, 0x003E0001, 0x000E000D, 0x00420077, 0x00420079)

    def __init__(self, path, radiometric=True):
        super().__init__(path)
        self.radiometric = radiometric
        self.values = {}
        self.read_only = set()
        self.functions = []

    def _pop_request(self):
        return self._pop_bytes(self._pending.index(0xAE) + 1 if 0xAE in self._pending else None)

    def _handle_request(self, request):
        body = request[1:-1].replace(b"\x9e\x81", b"\x8e").replace(b"\x9e\xa1", b"\xae")
        body = body.replace(b"\x9e\x91", b"\x9e")
        assert (request[0], crc_hqx(body[:-2], 0x1D0F)) == (0x8E, int.from_bytes(body[-2:]))
        function, status, data = int.from_bytes(body[5:9]), 0, b""
        self.functions.append(function)
        if function >> 16 in (0x3E, 0x42) and not self.radiometric:
            status = 0x161
        elif function == 0x0042007D:
            data = struct.pack(">i", 1)
        elif function in self.SETTERS and function not in self.read_only:
            self.values[function] = body[13:-2]
        elif function - 1 in self.SETTERS:
            data = self.values.get(function - 1, struct.pack(">f", 100))
        reply = body[:9] + status.to_bytes(4) + data
        reply = (reply + crc_hqx(reply, 0x1D0F).to_bytes(2)).replace(b"\x9e", b"\x9e\x91")
        return b"\x8e" + reply.replace(b"\x8e", b"\x9e\x81").replace(b"\xae", b"\x9e\xa1") + b"\xae"


FAKE_CONTROLLERS = {
    "enttec": FakeEnttec,
    "modbus": FakeModbus,
    "numato": FakeNumato,
    "lcus": FakeLcus,
}
