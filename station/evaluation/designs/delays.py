"""Designs about the delay between gallery and probe."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from statistics import median_low

import numpy as np

from sessions.model import Shot
from station.evaluation import intervals
from station.evaluation.designs import exhibits
from station.evaluation.designs.base import Design
from station.evaluation.designs.exhibits import (
    create_label_getter,
    get_modality,
    group_by_modality,
    group_results,
)
from station.evaluation.results import Chart, Exhibit, Result
from station.evaluation.selection import (
    ShotDataset,
    Shots,
    exclude_shots,
    get_subjects,
    select_subjects,
    select_undisputed,
)
from station.evaluation.selector import Selector
from station.evaluation.trial import Trial

_DELAY_HEADING = "Delay in weeks"
_get_delay = exhibits.create_number_getter("delay")
_get_probe_week = exhibits.create_number_getter("probe week")


def _group_by_delay(dataset: ShotDataset, gallery: Shots, probes: Shots) -> dict[int, Shots]:
    references = {shot.subject: shot for shot in reversed(select_undisputed(gallery))}
    groups: dict[int, list[Shot]] = {}
    for shot in select_subjects(probes, references):
        groups.setdefault(dataset.get_delay_weeks(references[shot.subject], shot), []).append(shot)
    return {delay: tuple(groups[delay]) for delay in sorted(groups)}


class SessionAgainstLapse(Design):
    """The same subjects probed in the gallery's session and later (paper A, section 8)."""

    default_training = "disjoint"

    def create_trials(self) -> Iterable[Trial]:
        gallery, probes = self.select_gallery(), self.select_probes()
        visits = {shot.visit for shot in gallery}
        any_week = self.experiment.probe.replace_keys(visit=None, weeks=None)
        same_session = exclude_shots(
            (shot for shot in self.dataset.select_shots(any_week) if shot.visit in visits), gallery
        )
        by_delay = _group_by_delay(self.dataset, gallery, exclude_shots(probes, same_session))
        for delay, later in by_delay.items():
            if subjects := get_subjects(later) & get_subjects(same_session):
                for scenario, shots in (("same session", same_session), ("time lapse", later)):
                    split = self.splits.create_split(gallery, select_subjects(shots, subjects))
                    yield from self.create_single_and_fused_trials(
                        split, delay=str(delay), scenario=scenario
                    )

    def create_exhibits(self, results: Sequence[Result]) -> Iterable[Exhibit]:
        get_scenario = create_label_getter("scenario")
        yield Chart(
            "session-against-lapse",
            "Rank-1 of later probes by their delay, beside that of the same subjects' probes from "
            "the gallery's own visit. Bands are 95% intervals.",
            _DELAY_HEADING,
            "Rank-1",
            {
                name: exhibits.create_rank1_lines(group, get_scenario, _get_delay)
                for name, group in group_by_modality(results).items()
            },
        )
        yield exhibits.create_cross_table(
            "session-against-lapse",
            "Rank-1 in the same session and after a delay.",
            results,
            {_DELAY_HEADING: create_label_getter("delay"), "Probes": get_scenario},
            get_modality,
        )


class Delays(Design):
    """Rank-1 as a function of the delay (paper A, section 9)."""

    default_training = "disjoint"

    def create_trials(self) -> Iterable[Trial]:
        gallery = self.select_gallery()
        for delay, probes in _group_by_delay(self.dataset, gallery, self.select_probes()).items():
            yield from self.create_single_and_fused_trials(
                self.splits.create_split(gallery, probes), series="from enrolment", delay=str(delay)
            )

        probes_by_week = self._group_by_week(self.experiment.probe)
        for earlier, gallery in self._group_by_week(self.experiment.gallery).items():
            subjects = get_subjects(select_undisputed(gallery))
            for later, shots in probes_by_week.items():
                if (
                    later > earlier
                    and len(subjects) > 1
                    and (probes := select_subjects(shots, subjects))
                ):
                    by_delay = _group_by_delay(self.dataset, gallery, probes)
                    delay = median_low(weeks for weeks, group in by_delay.items() for _ in group)
                    labels = {"series": "week pairs", "delay": str(delay)}
                    labels |= {"gallery week": str(earlier), "probe week": str(later)}
                    with self.skip_if_unsupported(f"week {earlier} against week {later}"):
                        split = self.splits.create_split(gallery, probes)
                        yield from self.create_single_and_fused_trials(split, **labels)

    def create_exhibits(self, results: Sequence[Result]) -> Iterable[Exhibit]:
        from_enrolment = exhibits.select_by_labels(results, series="from enrolment")
        pairs = exhibits.select_by_labels(results, series="week pairs")
        groups = group_results(pairs, lambda result: (_get_delay(result), result.modality))
        pooled = sorted(map(_pool_results, groups.values()), key=_get_delay)
        if len(set(map(_get_delay, results))) > 1:
            series = {"from enrolment": from_enrolment, "all pairs of weeks": pooled}
            yield Chart(
                "delays",
                "Rank-1 by delay: against the gallery of first visits, and pooled over every pair "
                "of weeks with that delay. Bands are 95% intervals.",
                _DELAY_HEADING,
                "Rank-1",
                {
                    title: exhibits.create_rank1_lines(group, get_modality, _get_delay)
                    for title, group in series.items()
                    if group
                },
            )
        yield exhibits.create_cross_table(
            "delays",
            "Rank-1 by delay, with 95% intervals in brackets.",
            [*from_enrolment, *pooled],
            {
                "Gallery": create_label_getter("series"),
                _DELAY_HEADING: create_label_getter("delay"),
            },
            get_modality,
        )
        for name, group in group_by_modality(pairs).items():
            if len(set(map(_get_delay, group))) > 1:
                self.findings[name] = _format_trend(group)

        by_gallery_week = group_results(pairs, create_label_getter("gallery week"))
        if len(by_gallery_week) > 1:
            consecutive = [
                result
                for group in by_gallery_week.values()
                for result in group
                if _get_probe_week(result) == min(map(_get_probe_week, group))
            ]
            yield Chart(
                "next-week",
                "Rank-1 of each week's probes against a gallery from the week before.",
                "Week of the probes",
                "Rank-1",
                {"": exhibits.create_rank1_lines(consecutive, get_modality, _get_probe_week)},
            )

    def _group_by_week(self, selector: Selector) -> dict[int, Shots]:
        weeks = {shot.week for shot in self.dataset.shots}
        return {
            week: self.dataset.select_shots(selector.replace_keys(visit=None, weeks=(week,)))
            for week in sorted(weeks if selector.weeks is None else selector.weeks)
        }


def _pool_results(results: Sequence[Result]) -> Result:
    """Return the first result with the rank-1 of all their probes, for presentation only."""
    correct, subjects = exhibits.concatenate_outcomes(results)
    interval = intervals.compute_rate_interval(correct, subjects)
    return replace(results[0], rank1=float(correct.mean()), rank1_interval=interval)


def _format_trend(results: Sequence[Result]) -> str:
    correct, subjects = exhibits.concatenate_outcomes(results)
    delays = np.repeat(list(map(_get_delay, results)), [result.probes for result in results])
    slope, (low, high) = intervals.compute_slope(correct, delays.astype(float), subjects)
    return f"{slope:+z.3f} ({low:+z.3f} to {high:+z.3f})"
