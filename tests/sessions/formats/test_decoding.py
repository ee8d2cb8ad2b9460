import csv
import io
import struct
from contextlib import suppress

import numpy as np
import pytest
import tifffile
from matplotlib import colormaps
from PIL import Image

from sessions.formats.decoding import DecodingHints, decode_file, inspect_file
from sessions.formats.images import ImageError, read_capture_time
from sessions.formats.palettes import parse_palette
from sessions.formats.png import encode_png
from sessions.formats.thermal import parse_thermal_unit
from tests.support.sheets import encode_with_pillow, generate_noise
from tests.support.thermal_files import (
    FLIR_COUNTS,
    FLIR_KELVIN,
    HEAD,
    HEAD_CELSIUS,
    encode_flir_jpeg,
    encode_npy,
    encode_tiff,
)


def decode_thermal(data, name="face", **hints):
    return inspect_file("thermal", data, name, DecodingHints(**hints)).thermal


def format_matrix(separator=",", decimal=".", line="{row}\n", suffix=""):
    rows = (
        separator.join(f"{v:.2f}{suffix}".replace(".", decimal) for v in r) for r in HEAD_CELSIUS
    )
    return "".join(line.format(row=row, index=index) for index, row in enumerate(rows))


@pytest.mark.parametrize("storage", ["raw", "png", "big-endian png"])
def test_inspect_file_flir_jpeg_gives_counts_and_temperatures(storage):
    thermal = decode_thermal(encode_flir_jpeg(storage))
    assert np.array_equal(thermal.values, FLIR_COUNTS)
    assert thermal.kelvin == pytest.approx(FLIR_KELVIN, abs=0.001)
    is_skin = HEAD_CELSIUS > 30
    linear_kelvin = thermal.count_scale.convert_to_kelvin(thermal.counts)
    assert linear_kelvin[is_skin] == pytest.approx(FLIR_KELVIN[is_skin], abs=0.1)


def test_inspect_file_flir_jpeg_without_counts_needs_palette():
    data = encode_flir_jpeg(None)
    with pytest.raises(ImageError, match="FLIR JPEG whose radiometric data"):
        decode_thermal(data)
    assert decode_thermal(data, palette="white-hot").values.shape == (96, 128)
    assert decode_file("visible", data).shape == (96, 128)


def test_inspect_file_flir_display_picture_is_not_a_visible_image():
    with pytest.raises(ImageError, match="Import it as thermal"):
        decode_file("visible", encode_flir_jpeg("raw"))


@pytest.mark.parametrize("encode", [encode_npy, encode_tiff])
@pytest.mark.parametrize(
    "values", [HEAD_CELSIUS, HEAD_CELSIUS + 273.15, (HEAD_CELSIUS * 1.8 + 32).astype(">f4")]
)
def test_inspect_file_temperature_matrix_unit_is_inferred(encode, values):
    thermal = decode_thermal(encode(values))
    assert thermal.kelvin == pytest.approx(HEAD_CELSIUS + 273.15, abs=1e-4)
    assert thermal.counts == pytest.approx(100 * (HEAD_CELSIUS + 273.15), abs=0.51)
    assert thermal.count_scale == pytest.approx((0.01, 0), abs=1e-9)


@pytest.mark.parametrize("values", [HEAD_CELSIUS + 25, (HEAD_CELSIUS - 22) / 13])
def test_inspect_file_implausible_temperatures_need_unit(values):
    with pytest.raises(ImageError, match="--thermal-unit"):
        decode_thermal(encode_npy(values))
    thermal = decode_thermal(encode_npy(values), unit=parse_thermal_unit("°C"))
    assert thermal.kelvin == pytest.approx(values + 273.15, abs=1e-4)
    with pytest.raises(ImageError, match="median temperature of"):
        decode_thermal(encode_npy(values), unit="kelvin")


def test_inspect_file_masked_temperatures_stay_nan():
    values = np.where(HEAD > 100, HEAD_CELSIUS, np.nan)
    thermal = decode_thermal(encode_npy(values))
    assert np.array_equal(np.isnan(thermal.kelvin), HEAD <= 100)
    assert thermal.counts.min() > 29_000


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (format_matrix()[:3840] + ",,\n" + format_matrix()[3840:], "utf-8-sig"),
        (format_matrix(" ", line="  {row}\r\r\n"), "ascii"),
        (format_matrix(";", ",", "{row};\n\n"), "ascii"),
        ("File:;a.jpg\n\nFrame 1" + format_matrix(";", ",", ";{row}\r\n"), "ascii"),
        (
            "Filename = C:\\1.seq\nUnits = Temperature (C)\n\n" + format_matrix() + "Max,35\n",
            "ascii",
        ),
        ("[Settings]\nTempUnit=°C\n[Data]\n" + format_matrix("\t", ","), "cp1252"),
        (
            ",".join(["", *map(str, range(64))]) + "\n" + format_matrix(line="{index},{row}\n"),
            "utf-16",
        ),
        (format_matrix('","', ",", '"{row}"\n'), "ascii"),
        (format_matrix(";", suffix=" °C"), "utf-8"),
    ],
    ids=range(9),
)
def test_inspect_file_text_matrix_in_any_layout_gives_temperatures(text, encoding):
    assert decode_thermal(text.encode(encoding)).kelvin == pytest.approx(
        HEAD_CELSIUS + 273.15, abs=0.006
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (format_matrix()[:-50], "line 48: 56 values, where line 1 has 64"),
        (format_matrix().replace("22.00", "err", 2), "line 1: 'err' is not a number"),
        (format_matrix(line="{row}\n")[:3840] + "Page 2\n" + format_matrix(), "different sizes"),
        ("1,2,30.5\n" * 100, "no matrix"),
    ],
    ids=range(4),
)
def test_inspect_file_broken_text_matrix_is_rejected(text, cause):
    with pytest.raises(ImageError, match=cause):
        decode_thermal(text.encode())


@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        *(("u2", {"compression": name}) for name in ("lzw", "zlib", "lzma", "zstd", "packbits")),
        ("u2", {"compression": "jpeg2000", "compressionargs": {"reversible": True}}),
        ("u2", {"bigtiff": True, "byteorder": ">", "tile": (16, 16)}),
        ("u2", {"bitspersample": 12}),
        ("u2", {"photometric": "miniswhite"}),
        *((dtype, {}) for dtype in ("i2", "i4", "u4", "f4")),
    ],
)
def test_inspect_file_tiff_layout_gives_stored_counts(dtype, options):
    counts = generate_noise(1, dtype=dtype, top=4096)
    thermal = decode_thermal(encode_tiff(counts, **options))
    assert np.array_equal(thermal.values, counts) and thermal.counts.dtype == np.uint16


def test_inspect_file_negative_counts_keep_values_and_order():
    values = generate_noise(1, dtype=np.int16, top=4096) - 2000
    thermal = decode_thermal(encode_tiff(values))
    assert np.array_equal(thermal.values, values)
    assert np.ptp(thermal.counts.astype(int) - values) == 0


COLOUR = generate_noise(2, (8, 6, 3), np.uint16, 65536)
COLOUR_8 = (COLOUR >> 8).astype(np.uint8)


@pytest.mark.parametrize(
    ("samples", "options", "expected"),
    [
        (np.moveaxis(COLOUR, 2, 0), {"photometric": "rgb", "planarconfig": "separate"}, COLOUR),
        (np.dstack([COLOUR, COLOUR[..., 0]]), {"photometric": "rgb"}, COLOUR),
        (COLOUR[..., :2], {"photometric": "minisblack", "extrasamples": [2]}, COLOUR[..., 0]),
        (np.dstack([~COLOUR_8, 0 * COLOUR_8[..., 0]]), {"photometric": "separated"}, COLOUR_8),
        (COLOUR / 65535, {"photometric": "rgb"}, COLOUR),
        (~HEAD, {"photometric": "miniswhite"}, HEAD),
        (HEAD > 99, {"photometric": "minisblack"}, 255 * (HEAD > 99)),
        (HEAD, {"colormap": 257 * np.tile(np.arange(256, dtype="u2")[::-1], (3, 1))}, ~HEAD),
    ],
    ids=range(8),
)
def test_decode_file_tiff_photometric_gives_displayed_picture(samples, options, expected):
    assert np.array_equal(decode_file("visible", encode_tiff(samples, **options)), expected)


@pytest.mark.parametrize("options", [{"compression": "jpeg"}, {}])
def test_decode_file_ycbcr_tiff_gives_rgb(options):
    file = io.BytesIO()
    Image.new("RGB", (32, 32), (200, 140, 110)).convert("YCbCr").save(file, "TIFF", **options)
    assert decode_file("visible", file.getvalue())[9, 9].tolist() == pytest.approx(
        (200, 140, 110), abs=3
    )


def encode_animation(frames, kind):
    file = io.BytesIO()
    first, *others = map(Image.fromarray, frames)
    first.save(file, kind, save_all=True, append_images=others, lossless=True)
    return file.getvalue()


@pytest.mark.parametrize("kind", ["TIFF", "PNG", "GIF", "WEBP", "npy", "csv"])
def test_inspect_file_frame_selects_one_of_several(kind):
    frames = np.stack([HEAD, HEAD + 1, HEAD + 2])
    if kind == "csv":
        lines = (["Frame", *(",".join(map(str, row)) for row in frame)] for frame in frames)
        data = "\n".join(map("\n".join, lines)).encode()
    else:
        data = encode_npy(frames) if kind == "npy" else encode_animation(frames, kind)
    decoded = inspect_file("thermal", data, "stack", DecodingHints(frame=2))
    assert (decoded.frame, decoded.frame_count) == (2, 3)
    assert np.array_equal(decoded.pixels, frames[1])
    with pytest.raises(ImageError, match="no frame 4: its frames are 1 to 3"):
        decode_thermal(data, frame=4)


def test_inspect_file_tiff_thumbnail_is_not_a_frame():
    file = io.BytesIO()
    with tifffile.TiffWriter(file) as writer:
        writer.write(HEAD[::4, ::4], subfiletype=1)
        writer.write(HEAD)
    decoded = inspect_file("thermal", file.getvalue(), "face")
    assert (decoded.frame_count, decoded.size) == (1, (64, 48))


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
@pytest.mark.parametrize(
    "palette", ["jet", "jet_r", "turbo", "inferno", "rainbow", "gray_r", "copper"]
)
def test_inspect_file_false_colour_is_inverted(palette, kind):
    levels = np.array(Image.fromarray(HEAD).resize((192, 144), Image.Resampling.BICUBIC))
    data = encode_with_pillow(colormaps[palette](levels, bytes=True)[..., :3], kind)
    assert np.corrcoef(decode_thermal(data).values.ravel(), levels.ravel())[0, 1] > 0.99


@pytest.mark.parametrize("palette", ["flag", "tab20"])
def test_inspect_file_unknown_palette_needs_its_name(palette):
    data = encode_png(colormaps[palette](HEAD, bytes=True)[..., :3])
    with pytest.raises(ImageError, match="unknown palette"):
        decode_thermal(data)
    with pytest.raises(ImageError, match="not in the palette jet"):
        decode_thermal(data, palette="jet")
    assert decode_thermal(data, palette=parse_palette("Brightness")).values.shape == HEAD.shape


def test_inspect_file_stated_polarity_overrides_detection():
    assert np.array_equal(decode_thermal(encode_png(np.dstack([HEAD] * 3))).values, HEAD)
    for palette, stored in (("White hot", ~HEAD), ("black_hot", HEAD)):
        thermal = decode_thermal(encode_png(stored), palette=parse_palette(palette))
        assert np.array_equal(thermal.values, ~HEAD)


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.dat", b"FFF\0" + bytes(99), "FLIR sequence .* Export"),
        ("a.dat", b"\0\0\0\x18ftypmp42", "video.*ffmpeg"),
        ("a.tif", encode_tiff(HEAD, extratags=[(50706, "B", 4, (1, 4, 0, 0))]), "camera RAW"),
        ("a.NEF", encode_tiff(HEAD), "camera RAW"),
        ("a.jpg", b"FUJIFILMCCD-RAW", "camera RAW"),
        ("a.is2", b"PK\x03\x04", "Fluke"),
    ],
    ids=range(6),
)
def test_inspect_file_unsupported_format_is_rejected_by_name(name, data, cause):
    with pytest.raises(ImageError, match=cause):
        decode_thermal(data, name)


def test_inspect_file_oversized_file_is_rejected_from_header():
    tiff = encode_tiff(HEAD)
    for tag, size in ((256, 64), (257, 48)):
        tiff = tiff.replace(*(struct.pack("<HHII", tag, 4, 1, n) for n in (size, 50_000)))
    npy = encode_npy(HEAD).replace(b"(48, 64), }    ", b"(9000, 9000), }")
    heif = b"\0\0\0\x10ftypheic\0\0\0\0\0\0\0\x14ispe" + struct.pack(">4xII", 30_000, 30_000)
    for data in (tiff, npy, heif, b"1," * 100_000):
        with pytest.raises(ImageError, match="too large"):
            decode_thermal(data)


def test_inspect_file_sample_files_give_expected_values(real_data):
    with (real_data / "formats" / "expected.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if "RAW" not in row["note"]]
    for row in rows:
        decoded = inspect_file(
            row["modality"], (real_data / "formats" / row["file"]).read_bytes(), ""
        )
        assert decoded.size == (int(row["width"]), int(row["height"]))
        if row["value_min"]:
            expected = int(row["value_min"]), int(row["value_max"])
            assert (decoded.pixels.min(), decoded.pixels.max()) == expected
        if row["kelvin_min"]:
            kelvin, expected = decoded.thermal.kelvin, (row["kelvin_min"], row["kelvin_max"])
            assert [kelvin.min(), kelvin.max()] == pytest.approx(
                list(map(float, expected)), abs=0.01
            )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "data",
    [encode_tiff(HEAD, compression="lzw"), encode_npy(HEAD_CELSIUS), encode_flir_jpeg("png")],
    ids=["tiff", "npy", "flir"],
)
def test_inspect_file_corrupted_header_gives_pixels_or_image_error(data):
    random = np.random.default_rng(1)
    for _ in range(40):
        corrupted = bytearray(data)
        corrupted[random.integers(200)] = random.integers(256)
        assert read_capture_time(bytes(corrupted)) is None
        with suppress(ImageError):
            assert decode_file("thermal", bytes(corrupted)).ndim == 2
