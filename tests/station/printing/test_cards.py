from contextlib import closing

import pypdfium2
import pytest
import zxingcpp

from station import StationError
from station.printing import cards

IDS = ["007", "7", "W-N59T3-CEZQ3", "S27-005", "a b", "=1+1", "Zoë", "学生12", "x" * 64]


def decode_pages(path):
    """Rasterise the PDF with an independent renderer, at the 200 dpi of a cheap printer."""
    with closing(pypdfium2.PdfDocument(path)) as document:
        images = [page.render(scale=200 / 72, grayscale=True).to_pil() for page in document]
        sizes = [round(length) for length in document[0].get_size()]
    return [{barcode.text for barcode in zxingcpp.read_barcodes(image)} for image in images], sizes


def test_cards_decode_from_rendered_pdf(empty_study, tmp_path):
    for subject in IDS:
        empty_study.add_subject(subject, "Ana Díaz", scopes="all", slot="Tue 9:00")
    assert empty_study.write_cards(tmp_path / "cards.pdf", subjects=IDS) == 9
    assert decode_pages(tmp_path / "cards.pdf") == ([set(IDS[:8]), {IDS[8]}], [595, 842])
    assert empty_study.record.exports.list_exports() == []


def test_named_cards_are_listed_on_withdrawal(empty_study, tmp_path):
    for subject in "ab":
        empty_study.add_subject(subject, f"Name {subject}", scopes="all")
    empty_study.write_cards(tmp_path / "cards.pdf", subjects="a", names=True, paper="letter")
    assert [len(empty_study.withdraw(subject).exports) for subject in "ab"] == [1, 0]


def test_undecodable_card_writes_no_file(empty_study, tmp_path, monkeypatch):
    empty_study.add_subject("007", scopes="all")
    wrong_barcode = cards._render_barcode("008")
    monkeypatch.setattr(cards, "_render_barcode", lambda _: wrong_barcode)
    with pytest.raises(StationError, match="007 does not decode"):
        empty_study.write_cards(tmp_path / "cards.pdf")
    assert [path.name for path in tmp_path.iterdir()] == ["study"]
