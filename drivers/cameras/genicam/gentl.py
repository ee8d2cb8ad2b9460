"""The transport of the `genicam` driver: a GenTL producer, through harvesters."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

from drivers.cameras.genicam.transport import BufferLayout, DiscoveredCamera, RawBuffer

# By default harvesters polls the producer every millisecond, which doubles its CPU time.
_EVENT_TIMEOUT_MS = 50
_BIG_ENDIAN = 2  # GenTL's PIXELENDIANNESS_BIG.


@contextmanager
def open_transport(
    open_acquirer: Callable[[], AbstractContextManager[tuple[Any, DiscoveredCamera]]],
    buffer_count: int,
) -> Iterator["GenTLTransport"]:
    """Wrap the harvesters acquirer that `open_acquirer` yields. Call this in a child process."""
    with open_acquirer() as (acquirer, camera):
        yield GenTLTransport(acquirer, camera, buffer_count)


class GenTLTransport:
    """A `Transport` over a harvesters `ImageAcquirer`."""

    def __init__(self, acquirer: Any, camera: DiscoveredCamera, buffer_count: int) -> None:
        from genicam import gentl  # The station's own process must not load this library.

        self.camera = camera
        self._gentl_error = gentl.GenericException
        self._acquirer = acquirer
        self._node_map = acquirer.remote_device.node_map
        self._buffer_count = buffer_count
        self._buffer: Any = None
        self._is_supported: dict[str, bool] = {}

    def list_features(self) -> Iterable[str]:
        return [node.node.name for node in self._node_map.nodes]

    def has_feature(self, name: str) -> bool:
        return hasattr(self._node_map, name)

    def is_command(self, name: str) -> bool:
        return hasattr(getattr(self._node_map, name), "execute")

    def list_choices(self, name: str) -> Sequence[str]:
        return tuple(getattr(getattr(self._node_map, name), "symbolics", ()))

    def get_limits(self, name: str) -> tuple[float, float] | None:
        node = getattr(self._node_map, name)
        return (node.min, node.max) if hasattr(node, "min") else None

    def read_value(self, name: str) -> Any:
        return getattr(self._node_map, name).value

    def write_value(self, name: str, value: Any) -> None:
        getattr(self._node_map, name).value = value

    def execute_command(self, name: str) -> None:
        getattr(self._node_map, name).execute()

    def start_acquisition(self) -> None:
        acquirer = self._acquirer
        self._width, self._height = self._read_integer("Width"), self._read_integer("Height")
        self._ticks_per_s = self._read_integer("GevTimestampTickFrequency") or self._query_info(
            acquirer.device, "timestamp_frequency"
        )
        acquirer.num_buffers = max(self._buffer_count, acquirer.min_num_buffers)
        acquirer.timeout_period_on_update_event_data_call = _EVENT_TIMEOUT_MS
        acquirer.start()

    def fetch_buffer(self, timeout_s: float) -> RawBuffer | None:
        if self._buffer is not None:
            self._buffer.parent.queue_buffer(self._buffer)
        buffer = self._buffer = self._acquirer.try_fetch(timeout=timeout_s, is_raw=True)
        if buffer is None:
            return None
        query = self._query_info
        layout = BufferLayout(
            query(buffer, "pixel_format") or self._node_map.PixelFormat.get_int_value(),
            query(buffer, "width") or self._width,
            query(buffer, "height") or self._height,
            query(buffer, "padding_x"),
            query(buffer, "pixel_endianness") == _BIG_ENDIAN,
        )
        start, end = query(buffer, "image_offset"), query(buffer, "size_filled") or None
        device_time_ns = query(buffer, "timestamp_ns")
        if not device_time_ns and self._ticks_per_s:
            device_time_ns = query(buffer, "timestamp") * 10**9 // self._ticks_per_s
        data = memoryview(buffer.raw_buffer).cast("B")[start:end]
        return RawBuffer(layout, data, query(buffer, "frame_id"), device_time_ns)

    def _read_integer(self, name: str) -> int:
        with suppress(Exception):  # The feature is missing or unreadable.
            return int(self.read_value(name))
        return 0

    def _query_info(self, module: Any, name: str) -> int:
        """Return an optional GenTL info value, or 0. An unsupported one is queried only once."""
        if self._is_supported.get(name, True):
            try:
                value = int(getattr(module, name))
            except self._gentl_error:
                self._is_supported.setdefault(name, False)
            else:
                self._is_supported[name] = True
                return value
        return 0
