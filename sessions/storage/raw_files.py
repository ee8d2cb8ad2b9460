"""The raw image files that a catalogue lists: their paths, integrity and backup state."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from sessions.errors import StudyError
from sessions.filesystem import create_private_directory, has_hash
from sessions.storage.catalogue import ANY_OF, Db, build_where_clause, fetch_column, to_json

RAW_PATH_PATTERN = re.compile(r"raw/[0-9a-f]{2}/[0-9a-f-]{36}\.[a-z]+(\.[a-z0-9]{1,8}){1,2}")


def build_raw_path(shot: str, modality: str, suffix: str) -> str:
    """Return the path of one image of a shot, relative to the study directory."""
    return validate_raw_path(f"raw/{shot[:2]}/{shot}.{modality}{suffix.lower()}")


def validate_raw_path(path: str) -> str:
    """Return `path` if it is a valid path in raw/. It may come from another station's catalogue."""
    if not RAW_PATH_PATTERN.fullmatch(path):
        raise StudyError(f"{path!r} is not a valid path for a raw image file.")
    return path


def create_raw_directories(study: Path, paths: Iterable[str]) -> list[Path]:
    """Create the directories of `paths`. Return those to fsync after the files are moved in."""
    raw = create_private_directory(study / "raw")
    directories = [study / name for name in {path.rpartition("/")[0] for path in paths}]
    created = [
        create_private_directory(directory) for directory in directories if not directory.is_dir()
    ]
    return directories + [raw] * bool(created)


def get_filename(path: str) -> str:
    """Return the last component of a POSIX path."""
    return path.rpartition("/")[2]


def get_shot_uuid(path: str) -> str:
    """Return the UUID that a file in raw/ or cache/shots/ is named after."""
    return get_filename(path)[:36]


class RawFile(NamedTuple):
    """One image file, as the catalogue describes it."""

    path: str
    """Relative to the study directory."""
    shot: str
    sha256: str
    size_bytes: int

    def is_intact(self, directory: Path) -> bool:
        """Return whether the copy in `directory`, a study or a backup, has the right hash."""
        return has_hash(f"{directory}/{self.path}", self.sha256)


def list_raw_files(db: Db, shots: Iterable[str] | None = None) -> list[RawFile]:
    """Return the files of `shots`, or of all shots if it is None."""
    clause, parameters = build_where_clause(
        {f"shot {ANY_OF}": None if shots is None else to_json(list(shots))}
    )
    return [
        RawFile(validate_raw_path(file["path"]), shot, file["sha256"], file["size_bytes"])
        for shot, images in db.execute(f"SELECT shot, images FROM details {clause}", parameters)
        for image in json.loads(images).values()
        for file in filter(None, (image, image.get("sidecar")))
    ]


def list_latest_local_shots(db: Db, count: int) -> list[str]:
    """Return the UUIDs of the last `count` shots that this station captured, newest first."""
    return fetch_column(
        db, "SELECT uuid FROM shots WHERE local = 1 ORDER BY rowid DESC LIMIT ?", count
    )


def mark_backed_up(db: Db, backup_id: str, shots: Iterable[str]) -> None:
    """Record that the backup `backup_id` has the files of `shots`. Unknown shots are ignored."""
    db.execute(
        "REPLACE INTO backed_up_shots (shot, backup) "
        f"SELECT uuid, ? FROM shots WHERE uuid {ANY_OF}",
        (backup_id, to_json(list(shots))),
    )


def unmark_backed_up(db: Db, backup_id: str) -> None:
    """Count the shots whose last backup was `backup_id` as not backed up."""
    db.execute("DELETE FROM backed_up_shots WHERE backup = ?", (backup_id,))
