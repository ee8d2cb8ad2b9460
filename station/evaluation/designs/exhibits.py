"""Grouping of results, and the tables and charts that several designs share."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from station.evaluation import metrics
from station.evaluation.metrics import Bools, Interval, McNemarResult
from station.evaluation.results import Cell, Chart, Number, Result, Series, Table

SIGNIFICANCE_LEVEL = 0.05
SUMMARY_CAPTION = "Identification and verification, with 95% intervals in brackets."
_MAX_PLOTTED_RANK = 25

Key = TypeVar("Key")
LabelGetter = Callable[[Result], str]


def get_modality(result: Result) -> str:
    return result.modality


def create_label_getter(key: str) -> LabelGetter:
    return lambda result: result.labels[key]


def create_number_getter(key: str) -> Callable[[Result], int]:
    return lambda result: int(result.labels[key])


def group_results(
    results: Iterable[Result], get_key: Callable[[Result], Key]
) -> dict[Key, list[Result]]:
    groups: dict[Key, list[Result]] = {}
    for result in results:
        groups.setdefault(get_key(result), []).append(result)
    return groups


def group_by_modality(results: Iterable[Result]) -> dict[str, list[Result]]:
    return group_results(results, get_modality)


def select_by_labels(results: Iterable[Result], **labels: str) -> list[Result]:
    return [result for result in results if labels.items() <= result.labels.items()]


def concatenate_outcomes(results: Sequence[Result]) -> tuple[Bools, list[str]]:
    """Return whether each probe of `results` has rank 1, and its subject."""
    correct = np.concatenate([result.outcomes.correct for result in results])
    return correct, [shot.subject for result in results for shot in result.outcomes.probes]


def make_slug(text: str) -> str:
    """Return `text` as a part of a file name."""
    return "-".join(re.findall(r"[a-z0-9]+", text.lower()))[:60] or "untitled"


def format_label(labels: Mapping[str, str], modality: str) -> str:
    """Return the name of a result in a table's first column."""
    parts = (
        f"{key} {value}" if len(value) < 3 or value.isdigit() else value
        for key, value in labels.items()
    )
    return ", ".join([*parts, modality])


def format_rate(rate: float, interval: Interval) -> Number:
    return Number(rate, note="{:.3f}–{:.3f}".format(*interval))


def format_percent(rate: float, interval: Interval | None) -> Number:
    return Number(100 * rate, ".2f", "–".join(f"{100 * bound:.2f}" for bound in interval or ()))


def format_rank1(result: Result) -> Number:
    return format_rate(result.rank1, result.rank1_interval)


def format_rank1_and_worst_rank(result: Result) -> Number:
    return Number(result.rank1, note=str(result.all_matched_rank or "never"))


def format_eer_percent(result: Result) -> Number | None:
    return None if result.eer is None else format_percent(result.eer, result.eer_interval)


def format_p_value(test: McNemarResult) -> Number:
    return Number(test.p, ".3f" if test.p >= 0.001 else ".0e", bold=test.p < SIGNIFICANCE_LEVEL)


def list_label_keys(results: Iterable[Result]) -> list[str]:
    return list(dict.fromkeys(key for result in results for key in result.labels))


def create_summary_table(name: str, caption: str, results: Sequence[Result]) -> Table:
    """Create a table with one row per result."""
    keys = list_label_keys(results)
    header = ["Modality", "Gallery images", "Probes", "Rank-1", "All matched at", "EER %"]
    rows: list[list[Cell]] = [
        [
            *map(result.labels.get, keys),
            *(result.modality, result.gallery, result.probes, format_rank1(result)),
            *(result.all_matched_rank, format_eer_percent(result)),
        ]
        for result in results
    ]
    return Table(name, caption, [*map(str.capitalize, keys), *header], rows)


def create_cross_table(
    name: str,
    caption: str,
    results: Sequence[Result],
    row_getters: Mapping[str, LabelGetter],
    get_column: LabelGetter,
    format_cell: Callable[[Result], Number] = format_rank1,
    *,
    mark_best: bool = False,
    sort_columns: bool = False,
) -> Table:
    """Create a pivot table. `row_getters` gives each leading column's heading and value."""
    headings = list(group_results(results, get_column))
    if sort_columns:
        headings.sort()
    groups = group_results(results, lambda result: tuple(f(result) for f in row_getters.values()))
    rows: list[list[Cell]] = []
    for row_labels, group in groups.items():
        cells = {get_column(result): format_cell(result) for result in group}
        if mark_best:
            best = max(cell.value for cell in cells.values())
            cells = {key: replace(cell, bold=cell.value == best) for key, cell in cells.items()}
        rows.append([*row_labels, *map(cells.get, headings)])
    note = "all matched at" if format_cell is format_rank1_and_worst_rank else "95% interval"
    return Table(name, caption, [*row_getters, *headings], rows, note)


def create_rank1_lines(
    results: Sequence[Result], get_line: LabelGetter, get_x: Callable[[Result], float]
) -> list[Series]:
    return [
        Series(
            name,
            [get_x(result) for result in group],
            [result.rank1 for result in group],
            intervals=[result.rank1_interval for result in group],
        )
        for name, unordered in group_results(results, get_line).items()
        for group in [sorted(unordered, key=get_x)]
    ]


def create_cmc_chart(results: Sequence[Result]) -> Chart:
    series = [
        Series(result.modality, range(1, len(rates) + 1), rates, "curve")
        for result in results
        for rates in [result.cmc[:_MAX_PLOTTED_RANK]]
    ]
    caption = "Cumulative match characteristic: the share of probes matched at a rank or better."
    return Chart("cmc", caption, "Rank", "Share of probes matched", {"": series})


def create_roc_chart(
    results: Sequence[Result], get_name: LabelGetter = get_modality, scope: str = ""
) -> Iterable[Chart]:
    """Yield a chart if any result has a ROC curve. `scope` qualifies its caption."""
    series = [
        Series(get_name(result), roc.false_accept, roc.false_reject, "curve")
        for result in results
        if (roc := result.roc)
    ]
    if series:
        yield Chart(
            "roc",
            f"Receiver operating characteristic{scope}, with every probe claiming each gallery "
            "subject in turn. Lower is better. The equal error rate lies on the dotted line.",
            "False accept rate",
            "False reject rate",
            {"": series},
            x_axis="log",
            y_axis="errors",
        )


def create_histograms(results: Sequence[Result], scope: str = "") -> Iterable[Chart]:
    """Yield a chart if any result is detailed. `scope` qualifies its caption."""
    panels = {
        result.modality: [
            Series("match", histogram.edges, histogram.mated_fractions, "histogram"),
            Series("non-match", histogram.edges, histogram.non_mated_fractions, "histogram"),
        ]
        for result in results
        if (histogram := result.distributions)
    }
    if panels:
        caption = (
            "Distances from probes to their own subject (match) and to all others (non-match)"
            f"{scope}. Errors arise where the two overlap."
        )
        yield Chart("distances", caption, "Distance", "Share", panels, "linear", y_axis="amount")


def compare_results(first: Result, second: Result, pair_by: str = "uuid") -> McNemarResult:
    """Run McNemar's test at rank 1, on the probes whose attribute `pair_by` occurs in both."""
    outcomes = [
        {
            getattr(shot, pair_by): is_correct
            for shot, is_correct in zip(
                result.outcomes.probes, result.outcomes.correct, strict=True
            )
        }
        for result in (first, second)
    ]
    common_keys = [key for key in outcomes[0] if key in outcomes[1]]
    return metrics.run_mcnemar_test(
        *(np.array([correct[key] for key in common_keys], bool) for correct in outcomes)
    )


def create_mcnemar_table(pairs: Iterable[tuple[Result, Result]]) -> Iterable[Table]:
    """Yield a table if there is a pair."""
    rows: list[list[Cell]] = [
        [
            *(format_label(result.labels, result.modality) for result in pair),
            *(test.pairs, test.only_first, test.only_second, format_p_value(test)),
        ]
        for pair in pairs
        for test in [compare_results(*pair)]
    ]
    if rows:
        yield Table(
            "mcnemar",
            "McNemar's exact test of the difference at rank 1, on the same probes. "
            f"Bold marks p < {SIGNIFICANCE_LEVEL}.",
            ["First", "Second", "Probes", "Only first right", "Only second right", "p"],
            rows,
        )
