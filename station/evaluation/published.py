"""The table of a study's results beside the papers' figures."""

from collections.abc import Mapping, Sequence

from station.evaluation.experiment import PublishedResult
from station.evaluation.results import Result, Table


def create_published_table(
    rows: Sequence[PublishedResult], results: Sequence[Result], findings: Mapping[str, str]
) -> Table:
    return Table(
        "published",
        "This study beside the papers. Theirs is another data set, of other people and cameras: "
        "compare the patterns, not the digits.",
        ["Measure", "This study", "The papers (another data set)", "Source"],
        [[row.what, _format_value(row, results, findings), row.value, row.source] for row in rows],
    )


def _format_value(
    row: PublishedResult, results: Sequence[Result], findings: Mapping[str, str]
) -> str | None:
    """Return the finding, or the range of the results that `row` selects."""
    if row.measure not in ("rank1", "eer"):
        return findings.get(row.measure)
    values = [
        value
        for result in results
        if set(row.modalities or result.modalities) == set(result.modalities)
        and row.labels.items() <= result.labels.items()
        and (value := result.rank1 if row.measure == "rank1" else result.eer) is not None
    ]
    spec = ".3f" if row.measure == "rank1" else ".2%"
    bounds = (format(get_bound(values), spec) for get_bound in (min, max) if values)
    return "–".join(dict.fromkeys(bounds)) or None
