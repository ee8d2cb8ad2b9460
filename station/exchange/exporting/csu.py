"""The `csu` export, for CSU's Face Identification Evaluation System."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from string import ascii_lowercase

from sessions.model import Shot
from sessions.parallel import ProgressRange, map_parallel
from sessions.repositories.subject_numbers import assign_subject_numbers
from station.algorithms.imaging.normalise import HEIGHT, WIDTH
from station.errors import StationError
from station.exchange.exporting.context import LABEL_COLUMNS, ExportContext, WriteResult
from station.exchange.exporting.protocols import (
    PROTOCOL_GUIDE,
    iter_cross_spectral_protocols,
    iter_protocols,
)
from station.exchange.exporting.temperatures import write_temperatures
from station.exchange.normalised import FaceBatchReader

_GUIDE = """\
CSU's tools take the first five characters of a name as the subject, so subjects are numbered. A
subject has the same number in every export of this study to you. `names.csv` gives each name's
subject, week, condition and shot. Each modality has a directory:

- `sfi/` holds the normalised faces, ready for `csuSubspaceTrain` and `csuSubspaceProject`.
- `eyes.txt` has the eyes in each source image, where they are known.
- `all.srt` lists every face. `lists/PROTOCOL/` holds `train.srt`, `gallery.srt` and `probe.srt`.
- `cross-spectral/` has both modalities in one `sfi/`, with `v` or `t` after each name.
"""
_SFI_HEADER = f"CSU_SFI {WIDTH} {HEIGHT} 1\n".encode()
_NUMBER_DIGITS = 5
_CROSS_SPECTRAL = "cross-spectral"


def write_csu(context: ExportContext) -> WriteResult:
    """Write the normalised face of every image that has one, and the protocols' image lists."""
    names = _assign_names(context)
    groups = context.group_by_modality()
    reader = FaceBatchReader(
        context.record, sum(map(len, groups.values())), ProgressRange(context.progress, 0, 0.9)
    )
    written: dict[str, list[Shot]] = defaultdict(list)
    for modality, shots in groups.items():
        for batch_shots, faces in reader.iter_batches(shots, modality):
            written[modality] += batch_shots
            files = [
                (f"{modality}/sfi/{names[shot.uuid]}.sfi", _SFI_HEADER + face.tobytes())
                for shot, face in zip(batch_shots, faces.astype(">f4"), strict=True)
            ]
            map_parallel(lambda file: context.directory.write_file(*file), files)
    for modality, shots in written.items():
        _write_modality_lists(context, modality, shots, names)
    _write_cross_spectral_lists(context, written["visible"], written["thermal"], names)
    shots = context.filter_shots(shot for shots in written.values() for shot in shots)
    rows = ((names[shot.uuid], *context.get_labels(shot)) for shot in shots)
    context.directory.write_csv("names.csv", ("name", *LABEL_COLUMNS), rows)
    guide = _GUIDE + write_temperatures(context, shots, ProgressRange(context.progress, 0.9, 1))
    return WriteResult(shots, reader.omitted, f"{guide}\n{PROTOCOL_GUIDE}")


def _assign_names(context: ExportContext) -> dict[str, str]:
    """Return a name such as 00001aa by shot UUID: the subject's number, then a base-26 index."""
    pseudonymiser = context.disclosure.pseudonymiser
    shot_counts = Counter(shot.subject for shot in context.shots)
    numbers = assign_subject_numbers(
        context.record.catalogue, pseudonymiser.namespace if pseudonymiser else "", shot_counts
    )
    if max(numbers.values()) >= 10**_NUMBER_DIGITS:
        raise StationError("CSU's names hold at most 99,999 subjects. Use another format.")
    letter_count = 2
    while 26**letter_count < max(shot_counts.values()):
        letter_count += 1
    indices: Counter[str] = Counter()
    names = {}
    for shot in context.shots:
        index = indices[shot.subject]
        letters = (ascii_lowercase[index // 26**n % 26] for n in reversed(range(letter_count)))
        names[shot.uuid] = f"{numbers[shot.subject]:0{_NUMBER_DIGITS}}{''.join(letters)}"
        indices[shot.subject] += 1
    return names


def _write_image_list(context: ExportContext, path: str, names: Iterable[str]) -> None:
    """Write an .srt file, which has one line of image files for each subject."""
    files = defaultdict(list)
    for name in names:
        files[name[:_NUMBER_DIGITS]].append(f"{name}.sfi")
    context.directory.write_lines(path, map(" ".join, files.values()))


def _write_modality_lists(
    context: ExportContext, modality: str, shots: Sequence[Shot], names: Mapping[str, str]
) -> None:
    lists = {"all.srt": shots}
    for split in iter_protocols(shots):
        lists[f"lists/{split.name}/train.srt"] = split.train
        lists[f"lists/{split.name}/gallery.srt"] = split.gallery
        lists[f"lists/{split.name}/probe.srt"] = split.probes
    for path, listed in lists.items():
        _write_image_list(context, f"{modality}/{path}", (names[shot.uuid] for shot in listed))
    context.directory.write_lines(
        f"{modality}/eyes.txt",
        (
            " ".join([names[shot.uuid], *(f"{value:g}" for value in eyes)])
            for shot in shots
            if (eyes := shot.eyes(modality))
        ),
    )


def _write_cross_spectral_lists(
    context: ExportContext,
    visible_shots: Sequence[Shot],
    thermal_shots: Sequence[Shot],
    names: Mapping[str, str],
) -> None:
    """Write the cross-spectral folds. CSU's tools read all images from one directory."""
    sources: dict[str, str] = {}
    for split in iter_cross_spectral_protocols(visible_shots, thermal_shots):
        for role, shots, modalities in (
            ("train", split.train, ("visible", "thermal")),
            ("gallery", split.gallery, ("visible",)),
            ("probe", split.probes, ("thermal",)),
        ):
            listed = {
                names[shot.uuid] + modality[0]: f"{modality}/sfi/{names[shot.uuid]}.sfi"
                for shot in shots
                for modality in modalities
            }
            _write_image_list(context, f"{_CROSS_SPECTRAL}/lists/{split.name}/{role}.srt", listed)
            sources |= listed
    for name, source in sources.items():
        context.directory.link_file(f"{_CROSS_SPECTRAL}/sfi/{name}.sfi", source)
    if sources:
        _write_image_list(context, f"{_CROSS_SPECTRAL}/all.srt", sorted(sources))
