"""The `bob` export: images, and protocols that `bob.bio.base.database.CSVDatabase` reads."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from sessions.model import Shot
from sessions.parallel import ProgressRange, iter_with_progress, map_parallel
from station.exchange.exporting.context import LABEL_COLUMNS, ExportContext, WriteResult
from station.exchange.exporting.image_files import encode_plain_png, read_verified_image
from station.exchange.exporting.protocols import (
    PROTOCOL_GUIDE,
    ProtocolSplit,
    iter_cross_spectral_protocols,
    iter_protocols,
)
from station.exchange.exporting.temperatures import get_shot_scale, write_temperatures

_GUIDE = """\
- `images/` holds upright PNG files with their values unchanged. A matrix of
  temperatures becomes hundredths of a kelvin.
- `protocols/MODALITY_PROTOCOL/` and `protocols/cross-spectral_FOLD/` hold
  `train/for_background_model.csv`, `dev/for_enrolling.csv` and `dev/for_probing.csv`. `protocols`
  is `CSVDatabase`'s `dataset_protocols_path`. `path` is relative to this directory. `reye` is the
  subject's right eye, on the image's left. Face crops with no eyes have protocols of their own,
  such as `MODALITY-aligned_PROTOCOL`.
- A gallery template is named after its subject, and a probe's after its shot.
- `shots.csv` lists every image, with its week and condition.
"""
# Bob lists the subject's right eye first, which is the image-left one.
_EYE_COLUMNS = ("reye_x", "reye_y", "leye_x", "leye_y")

Rows = Mapping[tuple[str, str], tuple[object, ...]]
"""The cells of a protocol's row, by shot UUID and modality."""


def write_bob(context: ExportContext) -> WriteResult:
    """Write every visible and thermal image that has eyes or is an aligned face crop."""
    groups: dict[tuple[str, bool], list[Shot]] = defaultdict(list)
    omitted = []
    for modality, shots in context.group_by_modality().items():
        for shot in shots:
            if modality == "range":
                omitted.append((shot, "range: Bob has no format for scans"))
            elif (has_eyes := shot.eyes(modality) is not None) or shot.images[modality].aligned:
                groups[modality, has_eyes].append(shot)
            else:
                omitted.append((shot, f"{modality}: no face found"))
    items = [(shot, modality) for (modality, _), shots in groups.items() for shot in shots]
    get_path = partial(_get_image_path, context)

    def write_image(item: tuple[Shot, str]) -> None:
        shot, modality = item
        png = encode_plain_png(shot.images[modality], modality, read_verified_image(shot, modality))
        context.directory.write_file(get_path(shot, modality), png)

    unscaled = [
        (shot, name) for shot, name in items if name != "thermal" or not get_shot_scale(shot)
    ]
    map_parallel(
        write_image,
        unscaled,
        ProgressRange(context.progress, 0, 0.6),
        context.choose_worker_count(),
    )
    guide = _GUIDE + write_temperatures(
        context,
        [shot for shot, modality in items if modality == "thermal"],
        ProgressRange(context.progress, 0.6, 0.8),
        partial(get_path, modality="thermal"),
    )
    context.directory.write_csv(
        "shots.csv",
        ("path", "modality", *LABEL_COLUMNS),
        ((get_path(shot, name), name, *context.get_labels(shot)) for shot, name in items),
    )

    rows = {
        (shot.uuid, modality): (
            get_path(shot, modality),
            context.disclosure.get_subject_id(shot),
            *(shot.eyes(modality) or ()),
        )
        for shot, modality in items
    }
    protocols = list(_iter_all_protocols(groups))
    for protocol in iter_with_progress(protocols, ProgressRange(context.progress, 0.8, 1)):
        _write_protocol(context, rows, *protocol)
    written = context.filter_shots(shot for shot, _ in items)
    return WriteResult(written, omitted, f"{guide}\n{PROTOCOL_GUIDE}")


def _get_image_path(context: ExportContext, shot: Shot, modality: str) -> str:
    return f"images/{context.get_file_stem(shot)}_{modality}.png"


def _iter_all_protocols(
    groups: Mapping[tuple[str, bool], Sequence[Shot]],
) -> Iterator[tuple[ProtocolSplit, str, str, bool]]:
    """Yield each protocol with its gallery modality, its probe modality and whether it has eyes."""
    for (modality, has_eyes), shots in groups.items():
        for split in iter_protocols(shots):
            yield split, modality, modality, has_eyes
        if modality == "visible":
            for split in iter_cross_spectral_protocols(
                shots, groups.get(("thermal", has_eyes), ())
            ):
                yield split, "visible", "thermal", has_eyes


def _write_protocol(
    context: ExportContext,
    rows: Rows,
    split: ProtocolSplit,
    gallery_modality: str,
    probe_modality: str,
    has_eyes: bool,
) -> None:
    modalities = list(dict.fromkeys((gallery_modality, probe_modality)))
    prefix = gallery_modality if len(modalities) == 1 else "cross-spectral"
    path = f"protocols/{prefix}{'' if has_eyes else '-aligned'}_{split.name}"
    header = ("path", "subject_id", *(_EYE_COLUMNS if has_eyes else ()))
    disclosure, write_csv = context.disclosure, context.directory.write_csv
    train = (rows[shot.uuid, modality] for shot in split.train for modality in modalities)
    gallery = (
        (*rows[shot.uuid, gallery_modality], disclosure.get_subject_id(shot))
        for shot in split.gallery
    )
    probes = (
        (*rows[shot.uuid, probe_modality], disclosure.get_shot_id(shot)) for shot in split.probes
    )
    write_csv(f"{path}/train/for_background_model.csv", header, train)
    write_csv(f"{path}/dev/for_enrolling.csv", (*header, "template_id"), gallery)
    write_csv(f"{path}/dev/for_probing.csv", (*header, "template_id"), probes)
