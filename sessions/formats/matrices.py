"""Matrices of temperatures or counts: NumPy's .npy, and text as camera software exports it."""

import csv
import io
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby

import numpy as np

from sessions.errors import StudyError
from sessions.formats.images import (
    MAX_MATRIX_PIXELS,
    Frame,
    ImageError,
    Pixels,
    check_size,
    create_damage_error,
    get_frame_index,
)
from sessions.formats.text import decode_text

MAX_TEXT_BYTES = 50_000_000
_MAX_LINE_COUNT = 100_000
_MAX_LINE_LENGTH = 100_000
_MIN_SIDE = 4  # a shorter run of numbers belongs to a header
_UNIT_PATTERNS = {
    "celsius": r"[°º] ?C\b|℃|(?i:celsius|\bdeg\.? ?C\b)|[(\[]C[)\]]|(?i:units?)\W+C\b",
    "fahrenheit": r"[°º] ?F\b|℉|(?i:fahrenheit|\bdeg\.? ?F\b)|[(\[]F[)\]]|(?i:units?)\W+F\b",
    "kelvin": r"(?i:\bkelvin)|[(\[]K[)\]]|(?i:units?)\W+K\b",
    "counts": r"(?i:units?\W+(?:raw )?counts)",
}
_UNIT_SUFFIX = re.compile(r"(?<=\d) ?(?:[°º] ?[CF]?|[℃℉CFK])")
_NUMBER = re.compile(r"[-+]?(?:\d[\d.,]*|[.,]\d+)(?:[eE][-+]?\d+)?|(?i:nan|-?inf)")

_Block = list[tuple[int, Pixels]]
"""Consecutive rows of numbers, each with its line number."""


def decode_npy(data: bytes, name: str, frame: int) -> Frame:
    """Decode an array (H, W), (H, W, 1, 3 or 4 channels) or (frames, H, W[, channels])."""
    file = io.BytesIO(data)
    try:
        is_version_1 = np.lib.format.read_magic(file) == (1, 0)
        read_header = getattr(np.lib.format, f"read_array_header_{1 if is_version_1 else 2}_0")
        shape, is_fortran_order, dtype = read_header(file)
    except Exception as error:  # the header is parsed as Python, with that parser's errors
        raise create_damage_error(name) from error
    has_channels = len(shape) == 4 or (len(shape) == 3 and shape[2] in (1, 3, 4))
    stack_shape = (*shape, 1) if not has_channels else shape
    stack_shape = (1, *stack_shape) if len(stack_shape) == 3 else stack_shape
    if dtype.kind not in "uif" or len(stack_shape) != 4 or stack_shape[3] not in (1, 3, 4):
        raise ImageError(
            f"{name} holds an array of shape {shape} and type {dtype}, which is not an image. "
            "Save a numeric array of shape (height, width)."
        )
    frame_count, height, width, channel_count = stack_shape
    check_size(name, width if frame_count else 0, height, MAX_MATRIX_PIXELS)
    if len(data) - file.tell() < math.prod(shape) * dtype.itemsize:
        raise create_damage_error(name)
    array = np.frombuffer(data, dtype, math.prod(shape), file.tell())
    stack = array.reshape(stack_shape, order="F" if is_fortran_order else "C")
    values = stack[
        get_frame_index(name, frame, frame_count), ..., 0 if channel_count == 1 else slice(3)
    ]
    return Frame(values.astype(dtype.newbyteorder("="), order="C"), frame_count)


def decode_text_matrix(data: bytes, name: str, frame: int) -> Frame:
    """Decode delimited text, skipping header lines, row labels, and row and column numbers."""
    if len(data) > MAX_TEXT_BYTES:
        raise ImageError(
            f"{name} is too large: the limit for text is {MAX_TEXT_BYTES // 10**6} MB."
        )
    try:
        text, _ = decode_text(data, name)
    except StudyError as error:
        raise ImageError(str(error)) from error
    lines = re.split(r"\r{0,2}\n|\r", text, maxsplit=_MAX_LINE_COUNT)
    if len(lines) > _MAX_LINE_COUNT or max(map(len, lines)) > _MAX_LINE_LENGTH:
        raise ImageError(
            f"{name} is too large: the limits are {_MAX_LINE_COUNT:,} lines of "
            f"{_MAX_LINE_LENGTH:,} characters. Export one line for each row of pixels."
        )
    blocks = list(_iter_blocks(lines, _detect_separator(lines), name))
    first_line_number = next((block[0][0] for block in blocks if len(block) >= _MIN_SIDE), 0)
    frames = [_build_matrix(block, name) for block in blocks if len(block) >= _MIN_SIDE]
    if not frames:
        raise ImageError(
            f"{name} holds no matrix of at least {_MIN_SIDE}×{_MIN_SIDE} numbers. "
            "Export the image with one line for each row of pixels."
        )
    shapes = sorted({matrix.shape for matrix in frames})
    fragments = [row for block in blocks if len(block) < _MIN_SIDE for _, row in block]
    if len(shapes) > 1 or any(len(r) == shapes[0][1] and not _is_numbering(r) for r in fragments):
        raise ImageError(
            f"{name} holds blocks of numbers of different sizes. "
            "Remove the text that interrupts the matrix."
        )
    header = "\n".join(line[:500] for line in lines[:first_line_number])
    units = [unit for unit, pattern in _UNIT_PATTERNS.items() if re.search(pattern, header)]
    values = frames[get_frame_index(name, frame, len(frames))]
    return Frame(values, len(frames), units[0] if len(units) == 1 else "")


def _detect_separator(lines: list[str]) -> str:
    line = max(lines[:500], key=lambda text: sum(map(text.count, "0123456789"))).strip()
    for separator in "\t;|":
        if line.count(separator) >= _MIN_SIDE - 1:
            return separator
    return " " if len(re.findall(r"\d +[-+\d]", line)) >= _MIN_SIDE - 1 else ","


def _iter_blocks(lines: list[str], separator: str, name: str) -> Iterator[_Block]:
    """Yield the runs of numeric rows between lines of text."""
    rows: _Block = []
    for number, line in enumerate(lines, 1):
        label, values = _parse_line(line, separator, f"{name}, line {number}")
        is_text = values is None and any(map(str.isalnum, line))
        if is_text or label.casefold().startswith("frame"):
            yield from _split_at_empty_lines(rows)
            rows = []
        if values is not None:
            rows.append((number, values))
    yield from _split_at_empty_lines(rows)


def _split_at_empty_lines(rows: _Block) -> list[_Block]:
    """Split `rows` if its empty lines separate frames, which repeat a height, or a header."""
    groups = groupby(enumerate(rows), lambda item: item[1][0] - item[0])
    blocks = [[row for _, row in group] for _, group in groups]
    heights = [len(block) for block in blocks if len(block) >= _MIN_SIDE]
    has_one_width = len({len(block[-1][1]) for block in blocks}) == 1
    return [rows] if has_one_width and len(set(heights)) == len(heights) else blocks


def _parse_line(line: str, separator: str, location: str) -> tuple[str, Pixels | None]:
    """Return a line's label and numbers; None if it is not a row of the matrix."""
    line = line.strip("\x1a\0").replace("−", "-")
    if separator == " ":
        cells = line.split()
    elif '"' in line:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    else:
        cells = line.split(separator)
    while cells and not cells[-1].strip():
        cells.pop()
    label = ""
    if cells and not _is_number(cells[0]):
        label = cells.pop(0).strip()
    if len(cells) < _MIN_SIDE:
        return label, None
    joined = "\n".join(cells).replace(",", ".")
    if not cells[0].strip()[-1].isdigit():
        joined = _UNIT_SUFFIX.sub("", joined)
    with suppress(ValueError):
        return label, np.array(joined.split("\n"), np.float64)
    invalid = [cell for cell in cells if not _is_number(cell)]
    if 2 * len(invalid) >= len(cells):
        return label, None
    if invalid:
        raise ImageError(f"{location}: {invalid[0][:20]!r} is not a number. Export the file again.")
    raise ImageError(f"{location}: a number has two separators. Export it without digit grouping.")


def _is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(_UNIT_SUFFIX.sub("", cell.strip())) is not None


def _build_matrix(block: _Block, name: str) -> Pixels:
    if _is_numbering(block[0][1]) or _is_numbering(block[0][1][1:]):
        is_data = all(_is_numbering(row - row[0]) for _, row in block[1:3])  # a test gradient
        block = block if is_data else block[1:]
    width = len(block[0][1])
    for number, row in block:
        if len(row) != width:
            raise ImageError(
                f"{name}, line {number}: {len(row)} values, where line {block[0][0]} has {width}. "
                "Export the file again."
            )
    matrix = np.stack([row for _, row in block])
    return np.ascontiguousarray(matrix[:, 1:]) if _is_numbering(matrix[:, 0]) else matrix


def _is_numbering(values: Pixels) -> bool:
    return values[0] in (0, 1) and bool((np.diff(values) == 1).all())
