"""The results of experiments, and the tables and charts that present them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Literal, Self

import numpy as np

from sessions.model import Shot
from station.algorithms.imaging.types import RealArray
from station.evaluation.metrics import Bools, Interval, Roc, compute_cmc


@dataclass(frozen=True)
class ShotException:
    """A shot that was left out, or was counted in an unusual way."""

    role: str
    reason: str
    subject: str
    week: int
    condition: str
    shot: str

    @classmethod
    def from_shot(cls, shot: Shot, role: str, reason: str) -> Self:
        return cls(role, reason, shot.subject, shot.week, shot.condition, shot.uuid)


@dataclass(frozen=True, eq=False)
class ScoreDistributions:
    """The distances behind a detailed result."""

    edges: RealArray
    mated_fractions: RealArray
    non_mated_fractions: RealArray
    """Histograms over `edges`."""
    non_mated_count: int
    rank1_distances: RealArray
    non_mated_minima: RealArray
    """The arguments of `metrics.compute_open_set_rate`."""


@dataclass(frozen=True, eq=False)
class ProbeOutcomes:
    """The outcome of each probe, in the order of the folds."""

    probes: tuple[Shot, ...]
    ranks: RealArray
    best_non_mated: tuple[str, ...]
    """The nearest gallery subject other than the probe's own."""
    gallery: tuple[Shot, ...]

    @property
    def correct(self) -> Bools:
        return np.asarray(self.ranks == 1)


@dataclass(frozen=True, eq=False)
class Result:
    """The figures of one trial. Counts are totals over its folds unless stated otherwise."""

    modality: str
    """One modality, "fused" for all of the experiment's, or several joined by " + "."""
    labels: Mapping[str, str]
    """What distinguishes this result from the experiment's others."""
    gallery: int
    """Images with a face, in the modality that has most."""
    gallery_subjects: int
    folds: int
    ranked_subjects: int
    """The gallery subjects of the largest fold: the number that a probe is ranked among."""
    probes: int
    probe_subjects: int
    rank1: float
    rank1_interval: Interval
    all_matched_rank: int | None
    """None if some probe could not be compared with its own subject."""
    eer: float | None
    """None if scores are normalised per probe, which is valid for ranks only."""
    eer_interval: Interval | None
    strangers: int
    """Non-mated probes."""
    open_set: Mapping[str, float]
    """The true-positive identification rate, by false-positive identification rate."""
    modalities: tuple[str, ...]
    settings: Mapping[str, object]
    training: str
    training_images: int
    """Of the largest fold."""
    training_overlap: str
    """What training shares with the gallery: "images", "subjects" or "none"."""
    probes_seen: int
    """Probes that are also training or gallery images."""
    roc: Roc | None = field(repr=False)
    """None if `eer` is."""
    outcomes: ProbeOutcomes = field(repr=False)
    distributions: ScoreDistributions | None = field(repr=False)
    left_out: Sequence[ShotException] = field(repr=False)

    @property
    def cmc(self) -> RealArray:
        """The fraction of probes with rank at most 1, 2, … `ranked_subjects`."""
        return compute_cmc(self.outcomes.ranks, self.ranked_subjects)

    def as_dict(self) -> dict[str, object]:
        values = {item.name: getattr(self, item.name) for item in fields(self) if item.repr}
        roc = self.roc and {
            "false_accept_rate": self.roc.false_accept.tolist(),
            "false_reject_rate": self.roc.false_reject.tolist(),
        }
        return values | {"cmc": self.cmc.tolist(), "roc": roc}


@dataclass(frozen=True)
class Number:
    """A numeric table cell with its format."""

    value: float
    spec: str = ".3f"
    note: str = ""
    """Follows the value in brackets."""
    bold: bool = False

    @property
    def text(self) -> str:
        return format(self.value, self.spec)

    def __str__(self) -> str:
        return f"{self.text} ({self.note})" if self.note else self.text


Cell = str | int | Number | None


@dataclass(frozen=True)
class Table:
    name: str
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    note: str = "95% interval"
    """The meaning of its numbers' notes."""

    def format_rows(self) -> list[list[str]]:
        return [["–" if cell is None else str(cell) for cell in row] for row in self.rows]

    def flatten_columns(self) -> tuple[list[str], list[list[object]]]:
        """Return the header and rows with plain numbers, and with notes in separate columns."""
        columns: list[tuple[str, list[object]]] = []
        for index, heading in enumerate(self.header):
            cells = [row[index] for row in self.rows]
            values = [round(cell.value, 9) if isinstance(cell, Number) else cell for cell in cells]
            columns.append((heading, list(values)))
            notes = [cell.note if isinstance(cell, Number) else "" for cell in cells]
            if any(notes):
                columns.append((f"{heading} ({self.note})", list(notes)))
        rows = zip(*(cells for _, cells in columns), strict=True)
        return [heading for heading, _ in columns], [list(row) for row in rows]


@dataclass(frozen=True, eq=False)
class Series:
    label: str
    x: Sequence[float] | RealArray
    y: Sequence[float] | RealArray
    style: Literal["points", "dots", "curve", "steps", "histogram", "bars"] = "points"
    """Points are joined, and dots are not. A histogram's `x` has its edges. Bars are stacked."""
    intervals: Sequence[Interval] = ()


@dataclass(frozen=True)
class Chart:
    name: str
    caption: str
    x_label: str
    y_label: str
    panels: Mapping[str, Sequence[Series]]
    """By title. They share the y axis."""
    x_axis: Literal["linear", "integer", "log"] = "integer"
    categories: Sequence[str] = ()
    """Tick labels for x = 0, 1, …"""
    y_axis: Literal["rate", "errors", "amount", "count"] = "rate"


Exhibit = Table | Chart


@dataclass(frozen=True)
class Evaluation:
    """The outcome of one experiment."""

    title: str
    description: str
    results: Sequence[Result]
    exhibits: Sequence[Exhibit]
    notes: Sequence[str]
    left_out: Sequence[ShotException]
    simulated: bool
    same_session: bool = False
    """Whether FB probes of the first visit replaced later visits, of which there were none."""
    score_files: Sequence[Path] = ()

    @property
    def tables(self) -> list[Table]:
        return [exhibit for exhibit in self.exhibits if isinstance(exhibit, Table)]

    def as_dict(self) -> dict[str, object]:
        tables = {table.name: table.flatten_columns() for table in self.tables}
        return {
            "title": self.title,
            "simulated": self.simulated,
            "results": [result.as_dict() for result in self.results],
            "tables": {
                name: [dict(zip(header, row, strict=True)) for row in rows]
                for name, (header, rows) in tables.items()
            },
            "notes": list(self.notes),
            "left_out": [vars(exception) for exception in self.left_out],
            "score_files": list(map(str, self.score_files)),
        }
