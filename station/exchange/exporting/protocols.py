"""Training, gallery and probe lists for matchers outside the station."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from sessions.model import Shot

_GALLERY_CONDITION = "FA-LF"
_FOLD_COUNT = 2

PROTOCOL_GUIDE = """\
| Protocol | Gallery | Probes |
|---|---|---|
| `time-lapse` | FA-LF of each subject's first visit | Every shot of later visits |
| `time-lapse_A_B` | Condition A of the first visit | Condition B of later visits |
| `same-session_A_B` | Condition A of the first visit | Condition B of that visit |
| `tags` | Shots tagged `gallery` | Shots tagged `probe` |
| `cross-spectral`, `fold1` and `fold2` | One visible image of the first visit, FA-LF if there is \
one | The thermal images of that subject's other shots |

Within one modality, training is on the shots tagged `train` (but for the probes, except in `tags`),
or else on the gallery. Each cross-spectral fold tests half of the subjects, and trains on the pairs
of the other half. These are not the folds of the station's own experiment.
A protocol with no probes is not written.
"""


@dataclass(frozen=True)
class ProtocolSplit:
    """The shots of one protocol."""

    name: str
    train: Sequence[Shot]
    gallery: Sequence[Shot]
    probes: Sequence[Shot]


def iter_protocols(shots: Sequence[Shot]) -> Iterator[ProtocolSplit]:
    """Yield each single-modality protocol for which `shots` give a gallery and a probe."""
    tagged = {tag: [shot for shot in shots if tag in shot.tags] for tag in ("gallery", "probe")}
    train = [shot for shot in shots if "train" in shot.tags]
    if all(tagged.values()):
        yield ProtocolSplit("tags", train or tagged["gallery"], tagged["gallery"], tagged["probe"])

    first, later = _split_by_first_visit(shots)
    designs = [("time-lapse", _GALLERY_CONDITION, later)]
    for enrolled, probed in product(sorted({shot.condition for shot in shots}), repeat=2):
        name = f"{enrolled}_{probed}"
        designs.append((f"time-lapse_{name}", enrolled, _filter_by_condition(later, probed)))
        if enrolled != probed:
            designs.append((f"same-session_{name}", enrolled, _filter_by_condition(first, probed)))

    for name, condition, candidates in designs:
        gallery = _index_first_by_subject(_filter_by_condition(first, condition))
        if probes := [shot for shot in candidates if shot.subject in gallery]:
            probe_uuids = {shot.uuid for shot in probes}
            references = list(gallery.values())
            training = [shot for shot in train if shot.uuid not in probe_uuids]
            yield ProtocolSplit(name, training or references, references, probes)


def iter_cross_spectral_protocols(
    visible_shots: Sequence[Shot], thermal_shots: Sequence[Shot]
) -> Iterator[ProtocolSplit]:
    """Yield the subject-disjoint folds that match thermal probes against a visible gallery.

    Args:
        visible_shots: The shots whose visible image is usable.
        thermal_shots: The shots whose thermal image is usable.

    Yields:
        Folds whose `train` shots have both images.
    """
    first, _ = _split_by_first_visit(visible_shots)
    references = _index_first_by_subject(first)
    references |= _index_first_by_subject(_filter_by_condition(first, _GALLERY_CONDITION))
    visible_uuids = {shot.uuid for shot in visible_shots}
    pairs = [shot for shot in thermal_shots if shot.uuid in visible_uuids]
    subjects = [key for key in _index_first_by_subject(thermal_shots) if key in references]
    for index in range(_FOLD_COUNT):
        gallery = {subject: references[subject] for subject in subjects[index::_FOLD_COUNT]}
        train = [shot for shot in pairs if shot.subject not in gallery]
        probes = [
            shot
            for shot in thermal_shots
            if shot.subject in gallery and shot.uuid != gallery[shot.subject].uuid
        ]
        if train and probes:
            yield ProtocolSplit(f"fold{index + 1}", train, list(gallery.values()), probes)


def _split_by_first_visit(shots: Sequence[Shot]) -> tuple[list[Shot], list[Shot]]:
    """Return the shots of each subject's earliest week, and all the others."""
    first_weeks: dict[str, int] = {}
    for shot in shots:
        first_weeks[shot.subject] = min(shot.week, first_weeks.get(shot.subject, shot.week))
    first = [shot for shot in shots if shot.week == first_weeks[shot.subject]]
    return first, [shot for shot in shots if shot.week != first_weeks[shot.subject]]


def _index_first_by_subject(shots: Sequence[Shot]) -> dict[str, Shot]:
    first_shots: dict[str, Shot] = {}
    for shot in shots:
        first_shots.setdefault(shot.subject, shot)
    return first_shots


def _filter_by_condition(shots: Sequence[Shot], condition: str) -> list[Shot]:
    return [shot for shot in shots if shot.condition == condition]
