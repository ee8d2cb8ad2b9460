"""Designs with one gallery and one probe set: identification, verification and open set."""

from collections.abc import Iterable, Sequence
from itertools import combinations

import numpy as np

from station.evaluation import metrics
from station.evaluation.designs import exhibits
from station.evaluation.designs.base import Design
from station.evaluation.experiment import UnsupportedExperimentError
from station.evaluation.results import (
    Cell,
    Chart,
    Exhibit,
    Number,
    Result,
    Series,
    ShotException,
    Table,
)
from station.evaluation.scoring import OPEN_SET_FPIRS
from station.evaluation.selection import get_subjects
from station.evaluation.trial import Trial
from station.evaluation.trial_scores import NON_MATED_REASON

_FALSE_ACCEPT_RATES = (0.01, 0.001)


class Single(Design):
    """Each modality and their fusion, with every curve."""

    def create_trials(self) -> Iterable[Trial]:
        return self.create_single_and_fused_trials(self.create_default_split(), True)

    def create_exhibits(self, results: Sequence[Result]) -> Iterable[Exhibit]:
        caption = exhibits.SUMMARY_CAPTION
        if self.experiment.is_cross_spectral:
            caption += f" Rank-1 by chance is {results[0].folds / results[0].gallery_subjects:.3f}."
        yield exhibits.create_summary_table("summary", caption, results)
        if any(result.open_set for result in results):
            yield _create_open_set_table(results)
        yield exhibits.create_cmc_chart(results)
        yield from exhibits.create_roc_chart(results)
        yield from exhibits.create_histograms(results)


class Verification(Design):
    """Error rates of every subset of the modalities (paper B, IV and V)."""

    def create_trials(self) -> Iterable[Trial]:
        return self.create_combination_trials(self.create_default_split())

    def create_exhibits(self, results: Sequence[Result]) -> Iterable[Exhibit]:
        rows: list[list[Cell]] = [
            [
                result.modality,
                exhibits.format_rank1(result),
                exhibits.format_eer_percent(result),
                *(_format_false_reject_rate(result, rate) for rate in _FALSE_ACCEPT_RATES),
            ]
            for result in results
        ]
        yield Table(
            "errors",
            "Error rates, with 95% intervals in brackets. FRR is the false reject rate, and FAR "
            "the false accept rate. A dash marks a FAR too small for the comparisons to measure.",
            ["Modality", "Rank-1", "EER %"]
            + [f"FRR % at FAR {100 * rate:g}%" for rate in _FALSE_ACCEPT_RATES],
            rows,
        )
        yield from exhibits.create_roc_chart(results)
        yield exhibits.create_cmc_chart(results)
        unimodal = [result for result in results if len(result.modalities) == 1]
        increments = [
            (superset, subset)
            for superset in results
            for subset in results
            if set(subset.modalities) < set(superset.modalities)
            and len(superset.modalities) == len(subset.modalities) + 1
        ]
        yield from exhibits.create_mcnemar_table([*combinations(unimodal, 2), *increments])


def _format_false_reject_rate(result: Result, false_accept_rate: float) -> Number | None:
    distributions = result.distributions
    if not result.roc or not distributions or distributions.non_mated_count * false_accept_rate < 1:
        return None
    return exhibits.format_percent(result.roc.get_false_reject_rate(false_accept_rate), None)


class OpenSet(Design):
    """Identification with probes of subjects who are not enrolled."""

    def create_trials(self) -> Iterable[Trial]:
        if get_subjects(self.select_probes()) <= get_subjects(self.select_gallery()):
            raise UnsupportedExperimentError(
                "Every probe is of a subject in the gallery, so none is non-mated. Give the "
                "gallery selector a 'share' of the subjects."
            )
        return self.create_single_and_fused_trials(self.create_default_split(), True)

    def collect_exceptions(self, results: Sequence[Result]) -> list[ShotException]:
        exceptions = super().collect_exceptions(results)
        return [exception for exception in exceptions if exception.reason != NON_MATED_REASON]

    def create_exhibits(self, results: Sequence[Result]) -> Iterable[Exhibit]:
        yield _create_open_set_table(results)
        series = []
        for result in results:
            if (scores := result.distributions) and result.strangers:
                counts = np.unique(np.geomspace(1, result.strangers, 150).astype(int))
                fpirs = counts / result.strangers
                tpirs = [
                    metrics.compute_open_set_rate(
                        scores.rank1_distances, scores.non_mated_minima, x
                    )
                    for x in fpirs
                ]
                series.append(Series(result.modality, fpirs, tpirs, "steps"))
        if series:
            yield Chart(
                "open-set",
                "Open-set identification as the threshold varies. Higher is better.",
                "False-positive identification rate",
                "True-positive identification rate",
                {"": series},
                "log",
            )


def _create_open_set_table(results: Sequence[Result]) -> Table:
    rows: list[list[Cell]] = [
        [
            *(result.modality, result.gallery_subjects, result.probes, result.strangers),
            *(None if rate is None else Number(rate) for rate in rates),
            Number(result.rank1),
        ]
        for result in results
        for rates in [[result.open_set.get(str(fpir)) for fpir in OPEN_SET_FPIRS]]
    ]
    return Table(
        "open-set",
        "The share of enrolled subjects' probes that are identified correctly, at a threshold that "
        "accepts the given share of strangers' (non-mated) probes. A dash marks too few of those.",
        ["Modality", "Enrolled", "Their probes", "Strangers' probes"]
        + [f"At {100 * fpir:g}%" for fpir in OPEN_SET_FPIRS]
        + ["No threshold"],
        rows,
    )
