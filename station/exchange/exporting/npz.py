"""The `npz` export: normalised faces and their labels, in one NumPy archive for each modality."""

import tempfile
import zipfile
from collections.abc import Callable, Mapping, Sequence
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from sessions.model import Shot
from sessions.parallel import ProgressRange
from station.algorithms.imaging.normalise import HEIGHT, WIDTH, get_face_mask
from station.exchange.exporting.context import ExportContext, WriteResult
from station.exchange.exporting.temperatures import write_temperatures
from station.exchange.manifest import COVARIATE_PREFIX
from station.exchange.normalised import FaceBatchReader

_FACE_BYTES = 4 * HEIGHT * WIDTH
_GUIDE = """\
Each modality has an archive, such as `visible.npz`, which `numpy.load` reads with no pickles.

- `faces` is float32 (N, 150, 130), normalised as CSU does it: eyes at (30, 45) and (100, 45), an
  elliptical `mask`, the histogram equalised, then mean 0 and standard deviation 1.
- `labels` is an integer for each face, which means the same subject in every archive here.
- `subject`, `week`, `condition`, `tags`, `shot_id` and `simulated` have a value for each face.
  Pair the modalities by `shot_id`: an image with no face has no row.
"""


def write_npz(context: ExportContext) -> WriteResult:
    """Write the normalised face of every image that has one."""
    groups = context.group_by_modality()
    # Progress counts an image twice: when it is normalised, and when it is archived.
    reader = FaceBatchReader(
        context.record, 2 * sum(map(len, groups.values())), ProgressRange(context.progress, 0, 0.9)
    )
    written: list[Shot] = []
    for modality, shots in groups.items():
        archived: list[Shot] = []
        # An array's header states its length, which is known only after the last batch.
        with tempfile.TemporaryFile(dir=context.directory.path) as pixel_file:
            for batch_shots, faces in reader.iter_batches(shots, modality):
                archived += batch_shots
                pixel_file.write(np.ascontiguousarray(faces, "<f4").data)
            if archived:
                arrays = _build_label_arrays(context, archived)
                with context.directory.open_stream(f"{modality}.npz") as file:
                    _write_archive(file, pixel_file, len(archived), arrays, reader.advance_progress)
        reader.advance_progress(len(shots) - len(archived))
        written += archived
    written = context.filter_shots(written)
    guide = _GUIDE + write_temperatures(context, written, ProgressRange(context.progress, 0.9, 1))
    return WriteResult(written, reader.omitted, guide)


def _build_label_arrays(context: ExportContext, shots: Sequence[Shot]) -> dict[str, NDArray[Any]]:
    disclosure = context.disclosure
    subjects = dict.fromkeys(shot.subject for shot in context.shots)
    labels = {subject: index for index, subject in enumerate(subjects)}
    arrays = {
        "labels": np.array([labels[shot.subject] for shot in shots], np.int64),
        "subject": np.array([disclosure.get_subject_id(shot) for shot in shots]),
        "week": np.array([shot.week for shot in shots], np.int64),
        "condition": np.array([shot.condition for shot in shots]),
        "tags": np.array([" ".join(shot.tags) for shot in shots]),
        "shot_id": np.array([disclosure.get_shot_id(shot) for shot in shots]),
        "simulated": np.array([shot.simulated for shot in shots]),
        "mask": get_face_mask(),
    }
    columns = zip(*map(disclosure.get_covariates, shots), strict=True)
    for name, values in zip(disclosure.covariates, columns, strict=True):
        arrays[COVARIATE_PREFIX + name] = np.array(values)
    return arrays


def _write_archive(
    file: IO[bytes],
    pixel_file: IO[bytes],
    face_count: int,
    arrays: Mapping[str, NDArray[Any]],
    advance_progress: Callable[[int], None],
) -> None:
    with zipfile.ZipFile(file, "w") as archive:

        def open_member(name: str) -> IO[bytes]:
            # A new ZipInfo has a fixed date, so that the same faces give the same bytes.
            return archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True)

        with open_member("faces") as member:
            header = {"descr": "<f4", "fortran_order": False, "shape": (face_count, HEIGHT, WIDTH)}
            npy.write_array_header_1_0(member, header)
            pixel_file.seek(0)
            while chunk := pixel_file.read(16 * _FACE_BYTES):
                member.write(chunk)
                advance_progress(len(chunk) // _FACE_BYTES)
        for name, array in arrays.items():
            with open_member(name) as member:
                npy.write_array(member, array, allow_pickle=False)
