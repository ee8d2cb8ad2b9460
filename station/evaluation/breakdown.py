"""Results by group of subjects: the values of a covariate, or folds."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from sessions.model import Shot
from station.evaluation import intervals
from station.evaluation.designs import exhibits
from station.evaluation.designs.base import Design
from station.evaluation.results import Cell, Result, Table
from station.evaluation.trial import Trial
from station.exchange.covariates import parse_number

ScoredTrials = Sequence[tuple[Trial, Result]]

_POOLED_LABELS = {"gallery", "probe", "delay", "gallery week", "probe week"}
_MAX_NUMERIC_LEVELS = 6
"""A numeric covariate with more distinct values is divided at its quartiles."""


def create_breakdown_tables(
    design: Design, scored: ScoredTrials, score_trial: Callable[[Trial], Result]
) -> Iterator[Table]:
    """Yield a table for each covariate of the experiment's `breakdown`, and one for its `folds`."""
    probes = [shot for _, result in scored for shot in result.outcomes.probes]
    min_count = design.dataset.disclosure.min_group_subjects
    for name in design.experiment.breakdown:
        groups = _group_by_value(design.dataset.get_covariate(name), probes)
        caption = (
            f"Results by {name} of the probes, against the same gallery, pooled over "
            "conditions and delays. In brackets are 95% intervals."
        )
        if min_count > 1:
            caption += (
                f" Groups of under {min_count} subjects are suppressed, and so is the next "
                "smallest if their rate would follow from the total."
            )
        rows = list(_iter_rows(groups, scored, score_trial, min_count))
        yield _create_table(f"by-{exhibits.make_slug(name)}", caption, name, rows)
    if design.experiment.folds:
        folds = {
            str(number): {shot.visit for shot in probes if shot.subject in subjects}
            for number, subjects in enumerate(design.splits.fold_subjects, 1)
        }
        caption = "Results of each fold of subjects, with 95% intervals in brackets."
        yield _create_table(
            "folds", caption, "Fold", list(_iter_rows(folds, scored, score_trial, 1))
        )


def _create_table(name: str, caption: str, heading: str, rows: Sequence[list[Cell]]) -> Table:
    header = ["Result", heading, "Probe subjects", "Probe count", "Rank-1", "EER %"]
    if all(row[-1] is None for row in rows):
        header, rows = header[:-1], [row[:-1] for row in rows]
    return Table(name, caption, header, rows)


def _group_by_value(values: Mapping[str, str], probes: Sequence[Shot]) -> dict[str, set[str]]:
    """Return visit UUIDs by group name, given a covariate's values by visit UUID."""
    subjects = {shot.visit: shot.subject for shot in probes}
    stated = {visit: values[visit] for visit in subjects if visit in values}
    numbers = {
        visit: number
        for visit, text in stated.items()
        if (number := parse_number(text)) is not None
    }
    groups: dict[str, set[str]] = {}
    if len(set(numbers.values())) > _MAX_NUMERIC_LEVELS:
        sample = [number for _, number in {(subjects[v], x) for v, x in numbers.items()}]
        cuts = np.unique(np.quantile(sample, (0.25, 0.5, 0.75), method="higher"))
        middle = (f"{low:g} to under {high:g}" for low, high in pairwise(cuts))
        bands = [f"under {cuts[0]:g}", *middle, f"{cuts[-1]:g} or more"]
        groups = {band: set() for band in bands}
        stated |= {visit: bands[cuts.searchsorted(x, "right")] for visit, x in numbers.items()}
    spellings: dict[str, str] = {}
    for visit, text in sorted(stated.items(), key=lambda item: item[1].casefold()):
        groups.setdefault(spellings.setdefault(text.casefold(), text), set()).add(visit)
    groups.setdefault("not stated", set()).update(subjects.keys() - stated.keys())
    return groups


def _iter_rows(
    groups: Mapping[str, set[str]],
    scored: ScoredTrials,
    score_trial: Callable[[Trial], Result],
    min_subject_count: int,
) -> Iterator[list[Cell]]:
    pools: dict[str, list[tuple[Trial, Result]]] = {}
    for trial, result in scored:
        labels = {key: value for key, value in result.labels.items() if key not in _POOLED_LABELS}
        pools.setdefault(exhibits.format_label(labels, result.modality), []).append((trial, result))
    for label, pool in pools.items():
        correct, subjects = exhibits.concatenate_outcomes([result for _, result in pool])
        visits = [shot.visit for _, result in pool for shot in result.outcomes.probes]
        masks = {
            value: np.array([visit in members for visit in visits])
            for value, members in groups.items()
        }
        subjects_by_value = {
            value: set(np.array(subjects)[mask]) for value, mask in masks.items() if mask.any()
        }
        suppressed = _choose_suppressed_groups(subjects_by_value, min_subject_count)
        for value in (value for value in subjects_by_value if value not in suppressed):
            is_member, members = masks[value], groups[value]
            member_subjects = np.array(subjects)[is_member]
            subject_count = len(subjects_by_value[value])
            interval = intervals.compute_rate_interval(correct[is_member], member_subjects)
            eer = None
            if len(pool) == 1 and (trial := pool[0][0]).detailed:
                result = score_trial(replace(trial, split=trial.split.restrict_probes(members)))
                eer = exhibits.format_eer_percent(result)
            rank1 = exhibits.format_rate(float(correct[is_member].mean()), interval)
            yield [label, value, subject_count, int(is_member.sum()), rank1, eer]
        if suppressed:  # a rare value may itself identify someone
            yield [label, f"{len(suppressed)} group(s) suppressed", None, None, None, None]


def _choose_suppressed_groups(
    subjects_by_value: Mapping[str, set[str]], min_subject_count: int
) -> set[str]:
    """Return the small groups, and as many more as it takes to hide their pooled rate.

    That rate follows from the other groups and the total.
    """
    suppressed: set[str] = set()
    subjects: set[str] = set()
    for value, members in sorted(subjects_by_value.items(), key=lambda item: len(item[1])):
        if len(members) < min_subject_count or 0 < len(subjects) < min_subject_count:
            suppressed.add(value)
            subjects |= members
    return suppressed
