"""DATASHEET.md, which tells the recipient what an export holds and on what terms."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from sessions.model import MODALITIES, Shot
from station.exchange.exporting.context import ExportContext, WriteResult
from station.exchange.exporting.package import CHECKSUMS_FILE
from station.exchange.exporting.temperatures import get_shot_scale
from station.settings.protocol import Protocol
from station.settings.study import StudySettings

DATASHEET_FILE = "DATASHEET.md"
_NOT_RECORDED = "not recorded"


def render_datasheet(
    context: ExportContext, result: WriteResult, settings: StudySettings, protocol: Protocol
) -> str:
    """Return the datasheet. It has no date or path, so the same shots give the same text."""
    shots = result.shots
    modalities = [name for name in MODALITIES if any(name in shot.images for shot in shots)]
    title = settings.title or f"{' and '.join(modalities).capitalize()} face images"
    sections = [
        f"# {_escape_markdown(title)}",
        "**SIMULATED.** These are of a simulated, test or replayed camera." * shots[0].simulated,
        _format_table(("", ""), _list_summary_rows(context, shots)),
        "## Protocol",
        _format_table(
            ("Condition", "Shots", "Prompt", "Lamps"), _list_protocol_rows(shots, protocol)
        ),
        "## Cameras",
        _format_table(
            ("Modality", "Camera", "Images", "Size", "Bits", "With temperatures"),
            _list_camera_rows(shots),
        ),
        "## Terms",
        "\n".join(f"- {term}" for term in _list_terms(context, shots)),
        "## Licence",
        settings.licence.strip() or "The study states no licence. Ask it before any further use.",
        *(["## Citation", _format_code_block(settings.citation)] if settings.citation else []),
        "## Files",
        result.guide.rstrip(),
        f"Check the copy with `sha256sum -c {CHECKSUMS_FILE}`.",
    ]
    return "\n\n".join(filter(None, sections)) + "\n"


def _list_summary_rows(context: ExportContext, shots: Sequence[Shot]) -> list[tuple[str, object]]:
    days = sorted(shot.taken_at.date() for shot in shots if shot.taken_at)
    weeks = sorted({shot.week for shot in shots})
    values = {
        "Format": context.options.format,
        "Subjects": len({shot.subject for shot in shots}),
        "Shots": len(shots),
        "Weeks": f"{len(weeks)}, from {weeks[0]} to {weeks[-1]}",
        "Taken": days and f"{days[0]} to {days[-1]}",
        "Statuses": _format_counts(shot.status for shot in shots),
        "Quality faults": _format_counts(
            fault.code for shot in shots if shot.analysis for fault in shot.analysis.faults
        ),
        "Accepted by override": sum(bool(shot.override) for shot in shots),
        "In visits whose identity is disputed": sum(shot.disputed for shot in shots),
        "Covariates": ", ".join(context.disclosure.covariates),
    }
    return [(name, value) for name, value in values.items() if value]


def _list_protocol_rows(shots: Sequence[Shot], protocol: Protocol) -> list[tuple[object, ...]]:
    """Describe each condition as it was captured. The protocol says nothing of imported shots."""

    def get_prompt(shot: Shot) -> str:
        current = None if shot.imported else protocol.prompts.get(shot.condition.partition("-")[0])
        return str(shot.capture.extra.get("prompt") or current or _NOT_RECORDED)

    counts = Counter(
        (shot.condition, get_prompt(shot), _format_lamps(shot.capture.lamps)) for shot in shots
    )
    return [(name, count, prompt, lamps) for (name, prompt, lamps), count in sorted(counts.items())]


def _format_lamps(levels: Mapping[str, float]) -> str:
    lit = ", ".join(f"{lamp} {level:.0%}" for lamp, level in sorted(levels.items()) if level)
    return lit or ("all off" if levels else _NOT_RECORDED)


def _list_camera_rows(shots: Sequence[Shot]) -> list[tuple[object, ...]]:
    groups: dict[tuple[str, str, int], list[Shot]] = defaultdict(list)
    for shot in shots:
        for modality in shot.images:
            frame = shot.capture.frames.get(modality)
            model, bit_depth = (frame.model, frame.bit_depth or 0) if frame else ("", 0)
            groups[modality, model, bit_depth].append(shot)
    return [
        (
            modality,
            model or _NOT_RECORDED,
            len(group),
            _format_sizes(shot.images[modality].size for shot in group),
            bit_depth or "",
            sum(bool(get_shot_scale(s)) for s in group) if modality == "thermal" else "",
        )
        for (modality, model, bit_depth), group in sorted(groups.items())
    ]


def _list_terms(context: ExportContext, shots: Sequence[Shot]) -> list[str]:
    terms = [
        "**For use inside the lab only.** These subjects consented to matching. Do not pass it on."
        if context.options.internal
        else "Every subject here consented to sharing.",
        "Subjects are known by id alone. A face still identifies a person, so guard these files.",
        "If the study tells you that a subject has withdrawn, delete all that is theirs.",
    ]
    if recipient := context.options.recipient:
        terms.append(f"The ids are pseudonyms that only {_escape_markdown(recipient)} receives.")
    consents = [context.disclosure.subjects[key].consent for key in {s.subject for s in shots}]
    if deadline := min(filter(None, (consent.retain_until for consent in consents)), default=None):
        terms.append(f"The first subject's data must be deleted after {deadline}.")
    return terms


def _format_sizes(sizes: Iterable[tuple[int, int]]) -> str:
    ordered = sorted(sizes)
    return " to ".join(dict.fromkeys(f"{w}×{h}" for w, h in (ordered[0], ordered[-1])))


def _format_counts(values: Iterable[str]) -> str:
    return ", ".join(f"{value} ({count})" for value, count in sorted(Counter(values).items()))


def _format_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = ["| " + " | ".join(map(_escape_markdown, row)) + " |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def _format_code_block(text: str) -> str:
    return "\n".join(f"    {line}".rstrip() for line in text.strip().splitlines())


def _escape_markdown(value: object) -> str:
    """Return `value` on one line, in a form that cannot end a table cell or start markup."""
    return re.sub(r"[\\|<`*\[]", r"\\\g<0>", " ".join(str(value).split()))
