"""Decoding of a GenICam buffer's bytes to an image."""

import re
from typing import Any

import numpy as np
from harvesters.util.pfnc import Dictionary, dict_by_ints
from numpy.typing import NDArray

from drivers.cameras.genicam.transport import BufferLayout

_SINGLE_CHANNEL_FORMAT = re.compile(
    r"(Mono|Bayer(?:RG|GR|GB|BG))(8|10|12|14|16)(?:(?<=12)(?:p|Packed))?"
)
_CHANNEL_ORDERS = {
    "RGB8": "RGB",
    "RGB8Packed": "RGB",
    "BGR8": "BGR",
    "RGBa8": "RGBA",
    "BGRa8": "BGRA",
}
_BAYER_PATTERNS = {"BayerRG": "RGGB", "BayerGR": "GRBG", "BayerGB": "GBRG", "BayerBG": "BGGR"}


class PixelDecoder:
    """Decodes buffers of one layout. Mono keeps its values; colour and Bayer become 8-bit RGB.

    Raises:
        ValueError: The pixel format of `layout` is not supported. The message is its name.
    """

    def __init__(self, layout: BufferLayout) -> None:
        self.layout = layout
        self.format_name: str = dict_by_ints.get(layout.pixel_format, hex(layout.pixel_format))
        self._proxy = Dictionary.get_proxy(self.format_name)
        self._conversion: str | None
        if order := _CHANNEL_ORDERS.get(self.format_name):
            self._source_bits, self._channel_count = 8, len(order)
            self._conversion = None if order == "RGB" else f"COLOR_{order}2RGB"
        elif (match := _SINGLE_CHANNEL_FORMAT.fullmatch(self.format_name)) and self._proxy:
            self._source_bits, self._channel_count = int(match[2]), 1
            pattern = _BAYER_PATTERNS.get(match[1])
            self._conversion = pattern and f"COLOR_Bayer{pattern}2RGB"
        else:
            raise ValueError(self.format_name)
        self.bit_depth = 8 if self._conversion else self._source_bits
        self._stored_bits = (layout.pixel_format >> 16) & 0xFF  # Part of every PFNC code.
        self._row_bytes = -(-layout.width * self._stored_bits // 8)
        self.is_identity = not (
            self._conversion or self._stored_bits == 12 or layout.padding_bytes or layout.big_endian
        )
        """Whether the buffer's bytes are already those of the decoded array."""
        self.size_bytes = (
            (self._row_bytes + layout.padding_bytes) * layout.height - layout.padding_bytes
            if layout.padding_bytes
            else -(-layout.width * layout.height * self._stored_bits // 8)
        )

    def decode_buffer(self, data: memoryview) -> NDArray[Any]:
        """Return the image in the first `size_bytes` of `data`. It may be a view of `data`."""
        layout, channel_count = self.layout, self._channel_count
        if self._stored_bits == 12:
            pixels = self._unpack_12_bits(np.frombuffer(data, np.uint8))
        else:
            dtype = np.dtype(np.uint16 if self._source_bits > 8 else np.uint8)
            shape = (layout.height, layout.width * channel_count)
            strides = (self._row_bytes + layout.padding_bytes, dtype.itemsize)
            pixels = np.ndarray(shape, dtype, data, strides=strides)
            if layout.big_endian:
                pixels = pixels.byteswap()
        if channel_count > 1:
            pixels = pixels.reshape(layout.height, layout.width, channel_count)
        return self._convert_to_rgb(pixels, self._conversion) if self._conversion else pixels

    def _unpack_12_bits(self, data: NDArray[np.uint8]) -> NDArray[Any]:
        layout = self.layout
        if layout.padding_bytes:
            # harvesters would unpack the padding too, which shears the image.
            stride = self._row_bytes + layout.padding_bytes
            rows = np.ndarray((layout.height, self._row_bytes), np.uint8, data, strides=(stride, 1))
        else:
            rows = data[None, : self.size_bytes]
        rows = np.pad(rows, ((0, 0), (0, -rows.shape[1] % 3)))  # Three bytes hold two pixels.
        values: NDArray[Any] = self._proxy.expand(rows.ravel()).reshape(len(rows), -1)
        values = values[:, : layout.width * layout.height // len(rows)]
        return values.reshape(layout.height, layout.width)

    def _convert_to_rgb(self, pixels: NDArray[Any], conversion: str) -> NDArray[Any]:
        import cv2  # A thermal camera's process does not need OpenCV.

        if self._source_bits > 8:
            pixels = (pixels >> (self._source_bits - 8)).astype(np.uint8)
        return cv2.cvtColor(pixels, getattr(cv2, conversion))
