"""Decoding text files whose encoding is not known."""

import locale

from sessions.errors import StudyError

# chardet mistakes Western European names for cp1250, cp1253, cp1257 and Mac Roman, so those are
# candidates only where they are the computer's own code page. With iso8859-10 among the candidates
# it settles a tie between cp1252 and cp1251 in favour of cp1252.
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp1251", "cp1254", "iso8859-10", "cp932", "gb18030", "cp949", "cp950"),
)


def decode_text(data: bytes, name: str, encoding: str | None = None) -> tuple[str, str]:
    """Return `data` as text, and the name of its encoding, which is detected unless given.

    Raises:
        StudyError: `encoding` is unknown, or the file `name` is not text in it.
    """
    import chardet

    candidates = (*_ENCODINGS, locale.getencoding())
    encoding = (
        encoding
        or chardet.detect(
            data, max_bytes=len(data), include_encodings=candidates, compat_names=False
        )["encoding"]
    )
    if encoding is None:
        raise StudyError(f"{name} is not a text file. Save it as CSV in UTF-8.")
    try:
        return data.decode(encoding).removeprefix("\ufeff"), encoding
    except LookupError as error:
        raise StudyError(f"{encoding!r} is not an encoding. Try cp1252 or utf-8.") from error
    except ValueError as error:
        raise StudyError(f"{name} is not {encoding} text. Save it as CSV in UTF-8.") from error
