"""The report's tables and charts of the collection: attendance, quality and registration."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date

import numpy as np

from sessions.model import Analysis, Shot, Status
from station.evaluation.results import Cell, Chart, Exhibit, Number, Series, Table

Weeks = Mapping[int, Sequence[Shot]]

_MEASURES = {
    "sharpness": ("Sharpness", ".2f"),
    "thermal_sharpness": ("Thermal sharpness", ".2f"),
    "inter_eye_distance_px": ("Eye distance, px", ".0f"),
    "cheek_chill_k": ("Cheek chill, K", ".1f"),
}


def create_exhibits(
    shots: Sequence[Shot], days: Mapping[int, Sequence[date]], conditions: set[str]
) -> Iterator[Exhibit]:
    """Yield the exhibits for `shots` of every status. A complete visit has all `conditions`."""
    weeks: dict[int, list[Shot]] = {week: [] for week in sorted({shot.week for shot in shots})}
    for shot in shots:
        weeks[shot.week].append(shot)
    yield from _create_attendance_exhibits(weeks, days, conditions)
    if any(shot.analysis for shot in shots):
        yield from _create_quality_exhibits(weeks)
    if any(shot.analysis and shot.analysis.registration for shot in shots):
        yield from _create_registration_exhibits(weeks)


def _select_accepted(shots: Sequence[Shot]) -> list[Shot]:
    return [shot for shot in shots if shot.status == Status.ACCEPTED]


def _format_dates(days: Sequence[date]) -> str | None:
    if not days:
        return None
    return str(min(days)) + (f" +{len(days) - 1}" if len(days) > 1 else "")


def _create_attendance_exhibits(
    weeks: Weeks, days: Mapping[int, Sequence[date]], conditions: set[str]
) -> Iterator[Exhibit]:
    rows: list[list[Cell]] = []
    earlier_subjects: set[str] = set()
    new_counts, returning_counts = [], []
    for week, shots in weeks.items():
        accepted = _select_accepted(shots)
        attendees = {shot.subject for shot in shots}
        captured = {(shot.subject, shot.condition) for shot in accepted}
        complete = sum(
            all((subject, name) in captured for name in conditions) for subject in attendees
        )
        statuses = Counter(shot.status for shot in shots)
        new_counts.append(len(attendees - earlier_subjects))
        returning_counts.append(len(attendees & earlier_subjects))
        earlier_subjects |= attendees
        rows.append(
            [
                *(
                    week,
                    _format_dates(days.get(week, ())),
                    len(attendees),
                    new_counts[-1],
                    complete,
                    len(accepted),
                ),
                statuses[Status.REFUSED] + statuses[Status.SUPERSEDED],
                sum(bool(shot.override) for shot in accepted),
                statuses[Status.EXCLUDED] + statuses[Status.PENDING],
                len({shot.subject for shot in shots if shot.disputed}),
            ]
        )
    yield Chart(
        "attendance",
        "Subjects who came each week.",
        "Week",
        "Subjects",
        {
            "": [
                Series("returning", [*weeks], returning_counts, "bars"),
                Series("new", [*weeks], new_counts, "bars"),
            ]
        },
        y_axis="count",
    )
    yield Table(
        "attendance",
        "Attendance and shots by week. +1 after a date is one more day. Retakes are shots that "
        "were refused or superseded, overrides were accepted against the quality verdict, and "
        "unused ones are excluded or unfinished.",
        [
            *("Week", "Date", "Visits", "New", "Complete", "Shots"),
            *("Retakes", "Overrides", "Unused", "Disputed"),
        ],
        rows,
    )


def _get_analyses(shots: Sequence[Shot]) -> list[Analysis]:
    return [shot.analysis for shot in shots if shot.analysis]


def _compute_percentage(
    analyses: Sequence[Analysis], predicate: Callable[[Analysis], object]
) -> Number | None:
    if not analyses:
        return None
    return Number(
        100 * sum(bool(predicate(analysis)) for analysis in analyses) / len(analyses), ".1f"
    )


def _compute_quantile(values: Sequence[float], quantile: float, spec: str) -> Number | None:
    return Number(float(np.quantile(values, quantile)), spec) if values else None


def _create_quality_exhibits(weeks: Weeks) -> Iterator[Exhibit]:
    analyses_by_week = {week: _get_analyses(shots) for week, shots in weeks.items()}
    measured = {
        name
        for analyses in analyses_by_week.values()
        for analysis in analyses
        for name in analysis.quality
    }
    measures = {name: style for name, style in _MEASURES.items() if name in measured}
    rows: list[list[Cell]] = []
    for week, shots in weeks.items():
        accepted = _get_analyses(_select_accepted(shots))
        faults = Counter(
            fault.code for analysis in analyses_by_week[week] for fault in analysis.faults
        )
        rows.append(
            [
                week,
                *(
                    _compute_percentage(analyses, lambda analysis: analysis.faults)
                    for analyses in (analyses_by_week[week], accepted)
                ),
                *(
                    _compute_quantile(
                        [
                            analysis.quality[name]
                            for analysis in accepted
                            if name in analysis.quality
                        ],
                        0.5,
                        spec,
                    )
                    for name, (_, spec) in measures.items()
                ),
                ", ".join(f"{code.replace('_', ' ')} {n}" for code, n in faults.most_common(3))
                or None,
            ]
        )
    yield Table(
        "quality",
        "Quality by week: the share of shots with a fault, the median measures of accepted shots, "
        "and the commonest faults with their counts.",
        [
            *("Week", "Faulty, % of taken", "Faulty, % of accepted"),
            *(heading for heading, _ in measures.values()),
            "Commonest faults",
        ],
        rows,
    )


def _create_registration_exhibits(weeks: Weeks) -> Iterator[Exhibit]:
    rows: list[list[Cell]] = []
    lines: dict[str, dict[int, float]] = {"median": {}, "95th percentile": {}}
    for week, shots in weeks.items():
        pairs = [
            analysis for analysis in _get_analyses(_select_accepted(shots)) if analysis.registration
        ]
        residuals = [analysis.residual_px for analysis in pairs if analysis.residual_px is not None]
        quantiles = [_compute_quantile(residuals, fraction, ".2f") for fraction in (0.5, 0.95)]
        for line, quantile in zip(lines.values(), quantiles, strict=True):
            if quantile:
                line[week] = quantile.value
        unsure = _compute_percentage(pairs, lambda analysis: analysis.registration == "unsure")
        calibrations = len({analysis.calibration for analysis in pairs if analysis.calibration})
        rows.append([week, len(pairs), unsure, *quantiles, calibrations])
    if lines["median"]:
        yield Chart(
            "registration",
            "The shift between the two images of a pair that the calibration did not foresee, and "
            "refinement corrected. A step marks a camera that was moved.",
            "Week",
            "Residual, thermal pixels",
            {"": [Series(name, [*line], [*line.values()]) for name, line in lines.items()]},
            y_axis="amount",
        )
    yield Table(
        "registration",
        "Registration of accepted pairs by week. An unsure pair keeps the calibration's transform.",
        ["Week", "Pairs", "Unsure, %", "Median residual, px", "95th percentile", "Calibrations"],
        rows,
    )
