"""Opening a workbook of any supported format. Each format's library is imported on first use."""

import io
import warnings
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from sessions.errors import StudyError
from sessions.formats.sheets import NumberedRow, Sheet

_ZIP_SIGNATURE = b"PK\x03\x04"
_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"
_ENCRYPTED_STREAM_NAME = "EncryptedPackage".encode("utf-16-le")
_REMEDY = "Save it as .xlsx or CSV."

SheetIndex = Mapping[str, tuple[bool, Callable[[], Sheet]]]
"""By sheet name: whether the sheet is visible, and a function that opens it."""


def is_workbook(data: bytes) -> bool:
    """Return whether `data` starts with the signature of a workbook container."""
    return data.startswith((_ZIP_SIGNATURE, _OLE_SIGNATURE))


def read_sheets(
    data: bytes, path: Path, sheet_name: str | None, max_bytes: int
) -> tuple[dict[str, Sheet], tuple[str, ...]]:
    """Open every visible sheet of an xlsx, xls or ods workbook, or only `sheet_name`.

    Returns:
        The opened sheets by name, and the names of all visible sheets.

    Raises:
        StudyError: The workbook is unreadable, lacks `sheet_name`, or unpacks to over `max_bytes`.
    """
    with _translate_parser_errors(path):
        index = _index_sheets(data, path, max_bytes)
        visible_names = tuple(name for name, (is_visible, _) in index.items() if is_visible)
        names = visible_names if sheet_name is None else (sheet_name,)
        if sheet_name is not None and sheet_name not in index:
            raise StudyError(f"{path} has no sheet {sheet_name!r}. It has: {', '.join(index)}.")
        if not names:
            raise StudyError(f"{path} has no visible worksheet that can be read. {_REMEDY}")
        sheets = {name: index[name][1]() for name in names}
    return {
        name: replace(sheet, rows=_iter_checked_rows(sheet.rows, path))
        for name, sheet in sheets.items()
    }, visible_names


def _index_sheets(data: bytes, path: Path, max_bytes: int) -> SheetIndex:
    password_error = StudyError(f"{path} is encrypted. Save a copy without the password.")
    if data.startswith(_OLE_SIGNATURE):
        if _ENCRYPTED_STREAM_NAME in data:
            raise password_error
        from sessions.formats.xls import index_xls_sheets

        return index_xls_sheets(data)
    archive = zipfile.ZipFile(io.BytesIO(data))
    if sum(member.file_size for member in archive.infolist()) > max_bytes:
        raise StudyError(f"{path} unpacks to over {max_bytes // 10**6} MB. Save it as CSV.")
    members = archive.namelist()
    if "xl/workbook.bin" in members:
        raise StudyError(f"{path} is a binary Excel workbook (.xlsb). {_REMEDY}")
    if any(member.endswith(".iwa") for member in members):
        raise StudyError(f"{path} is an Apple Numbers document. Export it as .xlsx or CSV.")
    if "META-INF/manifest.xml" in members:
        if b"encryption-data" in archive.read("META-INF/manifest.xml"):
            raise password_error
        from sessions.formats.ods import index_ods_sheets

        return index_ods_sheets(archive)
    from sessions.formats.xlsx import index_xlsx_sheets

    return index_xlsx_sheets(data, archive, path)


@contextmanager
def _translate_parser_errors(path: Path) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # about features that openpyxl skips
            yield
    except StudyError:
        raise
    except Exception as error:  # the libraries pass on whatever their zip and XML parsers raise
        raise StudyError(
            f"{path} is damaged, has a password, or is not an xlsx, xls or ods workbook. {_REMEDY}"
        ) from error


def _iter_checked_rows(rows: Iterator[NumberedRow], path: Path) -> Iterator[NumberedRow]:
    while True:
        with _translate_parser_errors(path):
            row = next(rows, None)
        if row is None:
            return
        yield row
