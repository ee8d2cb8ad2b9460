"""Resolving the file names that a table lists, whichever system wrote them."""

import unicodedata
from contextlib import suppress
from pathlib import Path


class PathResolver:
    """Resolves names against `directory`, in any Unicode normalisation and with either slash."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._listings: dict[Path, dict[str, str]] = {}

    def resolve_path(self, name: str) -> Path:
        """Return the path of `name`, with each component spelt as it is on disk."""
        relative_path = Path(name.replace("\\", "/"))
        if name.isascii():
            return self._directory / relative_path
        path = self._directory
        for part in relative_path.parts:
            names = self._list_names(path)
            path /= names.get(part) or names.get(unicodedata.normalize("NFC", part), part)
        return path

    def _list_names(self, directory: Path) -> dict[str, str]:
        """Return the entries of `directory` by their own name and by its NFC form."""
        if directory not in self._listings:
            names = []
            with suppress(OSError, ValueError):
                names = [entry.name for entry in directory.iterdir()]
            normalised = {unicodedata.normalize("NFC", name): name for name in names}
            self._listings[directory] = normalised | {name: name for name in names}
        return self._listings[directory]
