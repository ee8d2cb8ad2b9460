"""Printable cards with each subject's id as a barcode."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import matplotlib
import numpy as np
import zxingcpp
from matplotlib.ft2font import FT2Font
from PIL import Image, ImageDraw, ImageFont

from sessions.model import Progress, Subject
from sessions.parallel import iter_with_progress
from sessions.record import Record
from station.errors import StationError
from station.printing.output import get_printable_name, validate_output_path, write_document

MAX_CARD_COUNT = 2000

_DPI = 300
_PAPER_SIZES_PX = {"a4": (2480, 3508), "letter": (2550, 3300)}
_CARD_WIDTH_PX, _CARD_HEIGHT_PX = 1011, 638  # 85.6 × 54 mm, as a bank card
_COLUMN_COUNT, _ROW_COUNT = 2, 4
_MARGIN_PX = 30
_CONTENT_WIDTH_PX = _CARD_WIDTH_PX - 2 * _MARGIN_PX
_BARCODE_HEIGHT_PX = 340
# From 0.25 mm, which handheld scanners resolve, to 0.6 mm.
_MIN_MODULE_PX, _MAX_MODULE_PX = 3, 7


@cache
def _read_character_codes(font_path: str) -> frozenset[int]:
    try:
        return frozenset(FT2Font(font_path).get_charmap())
    except (OSError, RuntimeError):  # not a font that FreeType can scale
        return frozenset()


def _find_font(text: str) -> str:
    """Return the bundled font, or an installed one if `text` has characters that it lacks."""
    codes = set(map(ord, text))
    bundled = str(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"))
    if codes <= _read_character_codes(bundled):
        return bundled
    from matplotlib.font_manager import fontManager  # scans the system's fonts on first use

    installed = sorted(
        {font.fname for font in fontManager.ttflist if "Last Resort" not in font.name}
    )
    return next((path for path in installed if codes <= _read_character_codes(path)), bundled)


def _encode_modules(text: str, barcode_format: zxingcpp.BarcodeFormat) -> Image.Image:
    """Return the barcode of `text` with its quiet zone, at one pixel per module."""
    barcode = zxingcpp.create_barcode(text, barcode_format)
    return Image.fromarray(np.array(zxingcpp.write_barcode_to_image(barcode)))


def _render_barcode(subject_id: str) -> Image.Image:
    """Return a Code 128 barcode, or a QR code for an id that is too long or not ASCII."""
    if subject_id.isascii():
        modules = _encode_modules(subject_id, zxingcpp.BarcodeFormat.Code128)
        module_px = min(_CONTENT_WIDTH_PX // modules.width, _MAX_MODULE_PX)
        if module_px >= _MIN_MODULE_PX:
            size = (modules.width * module_px, _BARCODE_HEIGHT_PX)
            return modules.resize(size, Image.Resampling.NEAREST)
    modules = _encode_modules(subject_id, zxingcpp.BarcodeFormat.QRCode)
    side_px = _BARCODE_HEIGHT_PX // modules.width * modules.width
    return modules.resize((side_px, side_px), Image.Resampling.NEAREST)


def _draw_centred_text(card: Image.Image, text: str, y_px: int, max_size_px: int) -> None:
    font = ImageFont.truetype(_find_font(text), max_size_px)
    if (width_px := font.getlength(text)) > _CONTENT_WIDTH_PX:
        font = font.font_variant(size=max(int(max_size_px * _CONTENT_WIDTH_PX / width_px), 1))
    ImageDraw.Draw(card).text((card.width // 2, y_px), text, fill=0, font=font, anchor="mm")


def _render_card(subject: Subject, show_name: bool) -> Image.Image:
    card = Image.new("1", (_CARD_WIDTH_PX, _CARD_HEIGHT_PX), 1)
    ImageDraw.Draw(card).rectangle((0, 0, card.width - 1, card.height - 1), outline=0)
    if show_name:
        _draw_centred_text(card, get_printable_name(subject), 65, 56)
    barcode = _render_barcode(subject.id)
    card.paste(barcode, ((card.width - barcode.width) // 2, 120))
    _draw_centred_text(card, subject.id, 510, 64)
    if subject.slot:
        _draw_centred_text(card, str(subject.slot), 585, 42)
    return card


def _render_page(
    subjects: Sequence[Subject], size_px: tuple[int, int], show_names: bool
) -> Image.Image:
    """Render one page, and check that each card on it decodes as its subject's id."""
    page = Image.new("1", size_px, 1)
    left = (page.width - _COLUMN_COUNT * _CARD_WIDTH_PX) // 2
    top = (page.height - _ROW_COUNT * _CARD_HEIGHT_PX) // 2
    for index, subject in enumerate(subjects):
        row, column = divmod(index, _COLUMN_COUNT)
        x, y = left + column * _CARD_WIDTH_PX, top + row * _CARD_HEIGHT_PX
        page.paste(_render_card(subject, show_names), (x, y))
        printed = page.crop((x, y, x + _CARD_WIDTH_PX, y + _CARD_HEIGHT_PX)).convert("L")
        decoded = {barcode.text for barcode in zxingcpp.read_barcodes(printed)}
        if decoded != {subject.id}:
            raise StationError(
                f"The barcode of subject {subject.id} does not decode as that id. "
                "Print the other subjects' cards with --subject, and type this id by hand."
            )
    return page


def write_cards(
    record: Record,
    path: Path | str,
    subjects: Sequence[Subject],
    *,
    names: bool = False,
    paper: str = "a4",
    operator: str = "",
    progress: Progress | None = None,
) -> int:
    """Write a PDF with a card for each of `subjects`, and return the number of cards."""
    path = validate_output_path(record, path, (".pdf",))
    if paper.lower() not in _PAPER_SIZES_PX:
        raise StationError(f"The paper is {' or '.join(_PAPER_SIZES_PX)}, not {paper[:40]!r}.")
    if not 1 <= len(subjects) <= MAX_CARD_COUNT:
        raise StationError(
            f"A file takes from 1 to {MAX_CARD_COUNT:,} cards, not {len(subjects):,}. "
            "Enrol subjects first, or choose some with --subject."
        )
    page_size = _COLUMN_COUNT * _ROW_COUNT
    named_ids = [subject.id for subject in subjects if names and get_printable_name(subject)]
    with write_document(record, path, "cards", named_ids, operator) as partial_path:
        for start in iter_with_progress(range(0, len(subjects), page_size), progress):
            page = _render_page(
                subjects[start : start + page_size], _PAPER_SIZES_PX[paper.lower()], names
            )
            page.save(partial_path, "PDF", resolution=_DPI, append=start > 0, title="Subject cards")
    return len(subjects)
