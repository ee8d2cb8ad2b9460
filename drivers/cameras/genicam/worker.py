"""The child process of a GenICam camera: configuration, decoding and forwarding of frames."""

import math
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, suppress
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from drivers.cameras.genicam.counters import FrameIdUnwrapper, TimestampValidator
from drivers.cameras.genicam.features import FeatureMap
from drivers.cameras.genicam.pixels import PixelDecoder
from drivers.cameras.genicam.shared_ring_buffer import (
    FrameHeader,
    FrameShape,
    RingSemaphores,
    SharedRingBuffer,
)
from drivers.cameras.genicam.transport import BufferLayout, Transport
from drivers.cameras.settings import (
    FeatureValue,
    GenICamThermalSettings,
    GenTLSettings,
    GigeSettings,
)
from drivers.errors import DeviceError, DeviceLost
from drivers.interfaces import CameraControl, CameraInfo

TransportFactory = Callable[[], AbstractContextManager[Transport]]

_FETCH_TIMEOUT_S = 0.05
_COMMAND_POLL_INTERVAL_S = 0.1
_TEMPERATURE_INTERVAL_S = 5.0
_SLOW_COMMAND_S = 0.05
_QUEUED_FETCH_S = 0.003
"""A fetch that returns sooner found its frame already queued."""
_MAX_QUEUED_FRAMES = 1024
_FIRST_FRAME_TIMEOUT_S = 3.0
_DEFAULT_RATE_HZ = 60.0
_AUTO_FEATURES = {
    "gain": "GainAuto",
    "exposure": "ExposureAuto",
    "white_balance": "BalanceWhiteAuto",
}
_NUMERIC_CONTROLS = {"ExposureTime": "Exposure (µs)", "Gain": "Gain"}


def stream_frames(
    connection: Connection,
    device: str,
    settings: GenTLSettings | GigeSettings,
    open_transport: TransportFactory,
    semaphores: RingSemaphores,
) -> None:
    """Stream until `connection` closes. Each message calls a method of `FrameSource` by name."""
    with open_transport() as transport:
        source = FrameSource(device, settings, transport)
        shape = source.start_acquisition()
        connection.send((source.describe_camera(), shape))
        ring = SharedRingBuffer(shape, semaphores, connection.recv())
        source.discard_queued_frames()
        connection.send(None)
        next_poll_s = 0.0
        while True:
            if frame := source.fetch_frame():
                ring.write_frame(*frame)
            if (now_s := time.perf_counter()) >= next_poll_s:
                next_poll_s = now_s + _COMMAND_POLL_INTERVAL_S
                if connection.poll():
                    reply = _call_method(source, *connection.recv())
                    if time.perf_counter() - now_s > _SLOW_COMMAND_S:
                        source.discard_queued_frames()
                    connection.send(reply)


def send_features(connection: Connection, device: str, open_transport: TransportFactory) -> None:
    """Send the value of every readable feature."""
    with open_transport() as transport:
        values = FeatureMap(device, transport).read_all_values()
    connection.send(values)


def _call_method(source: "FrameSource", name: str, *arguments: object) -> object:
    try:
        return getattr(source, name)(*arguments)
    except DeviceError as error:  # A rejected value is reported, and streaming continues.
        return error


class FrameSource:
    """A configured camera that yields decoded frames, over either transport."""

    def __init__(
        self, device: str, settings: GenTLSettings | GigeSettings, transport: Transport
    ) -> None:
        self._device = device
        self._settings = settings
        self._thermal = settings if isinstance(settings, GenICamThermalSettings) else None
        self._transport = transport
        self._features = FeatureMap(device, transport)
        self._recorded_features: list[str] = []
        self._decoder: PixelDecoder | None = None
        self._image_bytes: slice | None = None
        """The image's range in a buffer, if the buffers need no decoding."""
        self._frame_ids = FrameIdUnwrapper()
        self._timestamps = TimestampValidator()
        self._temperature = math.nan
        self._next_temperature_s = 0.0

    def start_acquisition(self) -> FrameShape:
        """Write the rig file's features, start streaming, and return the first frame's shape."""
        settings, features, thermal = self._settings, self._features, self._thermal
        with suppress(DeviceError):  # A killed client may have left the camera streaming.
            features.write_value("AcquisitionStop", True)
        with suppress(DeviceError):
            features.write_value("AcquisitionMode", "Continuous")
        self._write_features(settings.features)
        for name in settings.record:
            self._recorded_features.append(features.require_feature(name, allow_raw=True))
        if thermal:
            for name in filter(None, (thermal.shutter_command, thermal.temperature_feature)):
                features.require_feature(name)
        self._transport.start_acquisition()
        deadline_s = time.perf_counter() + settings.silence_s + _FIRST_FRAME_TIMEOUT_S
        while self.fetch_frame() is None:
            if time.perf_counter() > deadline_s:
                raise DeviceLost(
                    self._device,
                    "opened but sent no complete frame",
                    "Switch its trigger mode off. On GigE, check the firewall and the packet size.",
                )
        return self._shape

    def describe_camera(self) -> CameraInfo:
        """Read the recorded features, and return them with the frame format."""
        read_value, thermal, decoder = self._features.read_value, self._thermal, self._decoder
        assert decoder
        if thermal and len(self._shape.dimensions) > 2:
            problem = f"sends colour frames ({decoder.format_name}), not counts"
            raise DeviceError(self._device, problem, "Set PixelFormat to a Mono format.")
        values = {name: read_value(name) for name in self._recorded_features}
        values["PixelFormat"] = decoder.format_name
        if not thermal and (exposure_us := read_value("ExposureTime")):
            values["exposure_ms"] = exposure_us / 1000
        for name, feature in _AUTO_FEATURES.items():
            if read_value(feature) == "Continuous":
                values[name] = "auto"
        camera = self._transport.camera
        return CameraInfo(
            self._settings.driver,
            camera.model,
            camera.serial,
            self._shape.dimensions[1],
            self._shape.dimensions[0],
            min(decoder.bit_depth, thermal.bit_depth) if thermal else decoder.bit_depth,
            self._settings.rate_hz or read_value("AcquisitionFrameRate") or _DEFAULT_RATE_HZ,
            thermal.kelvin_per_count if thermal else None,
            thermal.kelvin_offset if thermal else 0.0,
            {name: value for name, value in values.items() if value is not None},
            simulated=(camera.address or "").startswith("127."),
        )

    def list_controls(self) -> list[CameraControl]:
        """Return the exposure, gain and white balance controls that a visible camera has."""
        if self._thermal:
            return []
        features, controls = self._features, []
        for standard_name, label in _NUMERIC_CONTROLS.items():
            name = features.find_feature(standard_name, allow_raw=True)
            if name and (value := features.read_value(name)) is not None:
                controls.append(CameraControl(name, label, value, self._transport.get_limits(name)))
        if mode := features.read_value("BalanceWhiteAuto"):
            choices = ("Off", "Continuous")
            controls.append(CameraControl("BalanceWhiteAuto", "White balance", mode, None, choices))
        return controls

    def set_control(self, name: str, value: float | str) -> dict[str, FeatureValue]:
        """Write a control with its automatic mode off, and return the features written."""
        values: dict[str, FeatureValue] = {}
        auto_feature = "ExposureAuto" if name.startswith("Exposure") else "GainAuto"
        if name != "BalanceWhiteAuto" and self._features.read_value(auto_feature):
            values[auto_feature] = "Off"
        is_integer = isinstance(self._features.read_value(name), int)
        values[name] = round(value) if is_integer and not isinstance(value, str) else value
        self._write_features(values)
        return values

    def execute_command(self, name: str) -> None:
        """Execute a command feature. A failure ends the process, so the camera is reconnected."""
        self._transport.execute_command(name)

    def discard_queued_frames(self) -> None:
        """Discard the frames that queued during a pause, whose arrival times would be late."""
        for _ in range(_MAX_QUEUED_FRAMES):
            start_s = time.perf_counter()
            buffer = self._transport.fetch_buffer(_FETCH_TIMEOUT_S)
            if buffer is None or time.perf_counter() - start_s > _QUEUED_FETCH_S:
                return

    def fetch_frame(self) -> tuple[FrameHeader, memoryview] | None:
        """Return the next frame's header and bytes, valid until the next call, or None."""
        buffer = self._transport.fetch_buffer(_FETCH_TIMEOUT_S)
        if buffer is None:
            return None
        arrived_s, thermal = time.perf_counter(), self._thermal
        decoder = self._decoder = self._decoder or self._create_decoder(buffer.layout)
        if buffer.layout != decoder.layout:
            problem = "changed its frame size or pixel format while streaming"
            raise DeviceLost(self._device, problem, "Close any other program that controls it.")
        if len(buffer.data) < decoder.size_bytes:
            return None  # The gap in the frame ids counts it as dropped.
        if self._image_bytes:  # Bypassing NumPy saves a tenth of the CPU time.
            data = buffer.data[self._image_bytes]
        else:
            data = np.ascontiguousarray(self._decode_image(decoder, buffer.data)).data.cast("B")
        if thermal and thermal.temperature_feature and arrived_s >= self._next_temperature_s:
            self._next_temperature_s = arrived_s + _TEMPERATURE_INTERVAL_S
            value = self._features.read_value(thermal.temperature_feature)
            self._temperature = value if isinstance(value, int | float) else math.nan
        header = FrameHeader(
            self._frame_ids.unwrap_id(buffer.frame_id),
            arrived_s,
            self._timestamps.validate_timestamp_ns(buffer.device_time_ns, arrived_s),
            self._temperature,
        )
        return header, data

    def _decode_image(self, decoder: PixelDecoder, data: memoryview) -> NDArray[Any]:
        rows_above, rows_below = self._settings.skip_rows
        pixels = decoder.decode_buffer(data)[rows_above : decoder.layout.height - rows_below]
        self._shape = FrameShape(pixels.shape, pixels.dtype.str)
        if self._thermal and self._thermal.mask and pixels.itemsize > 1:
            return pixels & self._thermal.mask
        if decoder.is_identity:
            start = rows_above * pixels[0].nbytes
            self._image_bytes = slice(start, start + pixels.nbytes)
        return pixels

    def _write_features(self, values: Mapping[str, FeatureValue]) -> None:
        for name, value in values.items():
            self._features.write_value(name, value)
            if name not in self._recorded_features:
                self._recorded_features.append(name)

    def _create_decoder(self, layout: BufferLayout) -> PixelDecoder:
        if layout.width < 1 or layout.height <= sum(self._settings.skip_rows):
            problem = f"sends frames of only {layout.width}×{layout.height}"
            raise DeviceError(self._device, problem, "Set Width and Height, and check skip_rows.")
        try:
            return PixelDecoder(layout)
        except ValueError as error:
            raise DeviceError(
                self._device,
                f"sends the unsupported pixel format {error}",
                "Set PixelFormat under features to a Mono, Bayer or RGB8 format.",
            ) from None
