"""The input and the result of an export format's writer."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sessions.model import MODALITIES, Progress, Shot
from sessions.parallel import choose_worker_count
from sessions.record import Record
from station.exchange.exporting.disclosure import DisclosurePolicy
from station.exchange.exporting.options import ExportOptions
from station.exchange.exporting.package import ExportDirectory

LABEL_COLUMNS = ("subject", "week", "condition", "shot_id", "simulated")

# Hugging Face's loader assigns a file to a split if a directory name contains one of these words.
_SPLIT_KEYWORD = re.compile(
    r"(?<![A-Za-z])(train(ing)?|val(id(ation)?)?|dev|test(ing)?|eval(uation)?)(?![A-Za-z])"
)


@dataclass(frozen=True)
class ExportContext:
    """What a writer exports, and where. Writers take every ID from `disclosure`."""

    record: Record
    shots: Sequence[Shot]
    """In order of exported subject ID, week and saving."""
    directory: ExportDirectory
    disclosure: DisclosurePolicy
    options: ExportOptions
    progress: Progress | None

    def choose_worker_count(self) -> int:
        """Return the number of threads for writing the images of `shots`."""
        images = (image for shot in self.shots for image in shot.images.values())
        return choose_worker_count([image.size_bytes for image in images])

    def group_by_modality(self) -> dict[str, list[Shot]]:
        """Return the shots that have each modality, omitting modalities that no shot has."""
        groups = {name: [shot for shot in self.shots if name in shot.images] for name in MODALITIES}
        return {name: shots for name, shots in groups.items() if shots}

    def filter_shots(self, written: Iterable[Shot]) -> list[Shot]:
        """Return each shot of `written` once, in the order of `shots`."""
        uuids = {shot.uuid for shot in written}
        return [shot for shot in self.shots if shot.uuid in uuids]

    def get_labels(self, shot: Shot) -> tuple[object, ...]:
        """Return the values of `LABEL_COLUMNS`."""
        return (
            self.disclosure.get_subject_id(shot),
            shot.week,
            shot.condition,
            self.disclosure.get_shot_id(shot),
            "yes" if shot.simulated else "no",
        )

    def get_transform(self, shot: Shot) -> tuple[tuple[float, ...], ...] | None:
        """Return the visible-to-thermal transform, if `shot` is exported co-registered."""
        return shot.analysis.transform if self.options.coregistered and shot.analysis else None

    def get_file_stem(self, shot: Shot) -> str:
        """Return a portable relative path that sorts by subject, week and condition."""
        subject_id = self.disclosure.get_subject_id(shot)
        name = re.sub(r"[^A-Za-z0-9_-]", "_", subject_id)
        name = _SPLIT_KEYWORD.sub(lambda match: match[0].upper(), name)
        if name != subject_id:
            name += "." + hashlib.sha256(subject_id.encode()).hexdigest()[:8]
        # The prefix keeps an ID such as CON from being a name that Windows reserves.
        shot_id = self.disclosure.get_shot_id(shot)
        return f"subject-{name}/week{shot.week:02}_{shot.condition}_{shot_id}"


@dataclass(frozen=True)
class WriteResult:
    """What a writer exported."""

    shots: Sequence[Shot]
    """The shots of which at least one image was written."""
    omitted: Sequence[tuple[Shot, str]]
    """Each with the reason. A shot that lost only one of its images is also in `shots`."""
    guide: str
    """The file layout, in Markdown for the datasheet."""
