"""A synthetic thermal head, and the file formats in which cameras and scripts save one."""

import io
import struct

import numpy as np
import tifffile

from tests.support.sheets import encode_with_pillow

_Y, _X = np.indices((48, 64))
HEAD_CELSIUS = 22 + 13 * np.exp(-((((_X - 32) / 15) ** 2 + ((_Y - 26) / 17) ** 2) ** 2))
HEAD = np.rint((HEAD_CELSIUS - 22) * 18 + 10).astype(np.uint8)

_R1, _R2, _B, _F, _O = 16384.0, 0.03125, 1400.0, 1.0, -7000
FLIR_COUNTS = np.rint(_R1 / (_R2 * (np.exp(_B / (HEAD_CELSIUS + 273.15)) - _F)) - _O).astype("u2")
FLIR_KELVIN = _B / np.log(_R1 / (_R2 * (FLIR_COUNTS.astype(float) + _O)) + _F)


def encode_npy(values):
    file = io.BytesIO()
    np.save(file, values)
    return file.getvalue()


def encode_tiff(values, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, values, **options)
    return file.getvalue()


def encode_flir_jpeg(storage="raw"):
    """Return a 128×96 JPEG that embeds `FLIR_COUNTS` of a black body; none if `storage` is None."""
    camera_record = bytearray(832)
    struct.pack_into("<6f", camera_record, 32, 1, 0, 293, 293, 293, 1)
    struct.pack_into("<3f", camera_record, 88, _R1, _B, _F)
    struct.pack_into("<if", camera_record, 776, _O, _R2)
    records = {32: bytes(camera_record)}
    if storage:
        samples = FLIR_COUNTS.byteswap() if storage == "png" else FLIR_COUNTS
        content = (
            samples.astype("<u2").tobytes() if storage == "raw" else encode_with_pillow(samples)
        )
        records[1] = struct.pack("<3H26x", 2, 64, 48) + content
    directory, offset = b"", 64 + 32 * len(records)
    for record_type, content in records.items():
        directory += struct.pack(">H10xII12x", record_type, offset, len(content))
        offset += len(content)
    header = struct.pack(">4s16x3I32x", b"FFF", 100, 64, len(records))
    segment = b"FLIR\0\x01\0\0" + header + directory + b"".join(records.values())
    picture = encode_with_pillow(np.kron(HEAD, np.ones((2, 2), np.uint8)), "JPEG")
    return picture[:2] + b"\xff\xe1" + struct.pack(">H", len(segment) + 2) + segment + picture[2:]
