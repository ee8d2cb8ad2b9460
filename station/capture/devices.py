"""Construction of a study's rig from its rig file."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from drivers.clock import Clock, SystemClock
from drivers.interfaces import NativeFile
from drivers.replay import Recording
from drivers.rig import Rig
from sessions.formats.decoding import inspect_file
from sessions.formats.images import Pixels, read_image_bytes
from station.context import StudyContext
from station.errors import StationError
from station.exchange.manifest import read_manifest


def create_rig(
    context: StudyContext,
    clock: Clock | None = None,
    prompt_operator: Callable[[str], object] | None = None,
) -> Rig:
    """Return the closed rig. `prompt_operator` blocks until manual lamps are set."""
    if context.rig is None:
        raise StationError(
            f"{context.path} has no devices. Give it a rig with: station rig STUDY NAME_OR_FILE"
        )
    return Rig(
        context.rig,
        clock or SystemClock(),
        context.path,
        prompt_operator=prompt_operator,
        read_manifest=_iter_recordings,
    )


def _iter_recordings(manifest: Path) -> Iterator[Recording]:
    for row in read_manifest(manifest).rows:
        for modality, image in row.images.items():
            load = partial(_load_recording, modality, image.path)
            yield Recording(row.subject, row.week, row.condition, modality, load)


def _load_recording(modality: str, path: Path) -> tuple[Pixels, NativeFile | None]:
    data = read_image_bytes(path)
    decoded = inspect_file(modality, data, str(path))
    # Encoding a large photograph again as PNG takes many times as long as decoding it.
    is_plain = decoded.suffix in (".jpg", ".png") and not (decoded.encoding or decoded.frame)
    keeps_file = modality == "visible" and is_plain
    return decoded.pixels, NativeFile(data, decoded.suffix) if keeps_file else None
