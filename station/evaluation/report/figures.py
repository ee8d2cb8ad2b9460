"""Renders charts as SVG. It does not use pyplot, so any thread may call it."""

import io
import threading
import warnings
from collections.abc import Sequence
from itertools import cycle
from typing import Any

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from station.evaluation.results import Chart, Series

_WIDTH_IN = 7.0
_TEXT_COLOUR, _GRID_COLOUR = "#1c2430", "#dde1e6"
# Okabe and Ito's colours, which colour-blind readers can tell apart. Markers and dashes differ
# too, for printing in grey.
_MODALITY_STYLES = (
    ("#0072b2", "o", "-"),
    ("#d55e00", "s", "--"),
    ("#009e73", "^", "-."),
    (_TEXT_COLOUR, "D", "-"),
    ("#cc79a7", "v", (0, (1, 1.2))),
    ("#56b4e9", "P", (0, (6, 1.5, 1, 1.5, 1, 1.5))),
    ("#e69f00", "X", (0, (3, 1))),
)
_MODALITY_LABELS = (
    *("visible", "thermal", "range", "fused"),
    *("visible + thermal", "visible + range", "thermal + range"),
)
"""Each of these has the same style in every figure."""
_OTHER_STYLES = (
    (_TEXT_COLOUR, "o", "-"),
    ("#7f93b2", "s", "--"),
    ("#7b4fa3", "^", "-."),
    ("#8c6d31", "v", (0, (1, 1.2))),
    ("#b2182b", "P", (0, (3, 1))),
)
_STYLE: dict[Any, Any] = {
    "font.family": "sans-serif",
    "font.sans-serif": ["Arial", "Helvetica", "Liberation Sans", "DejaVu Sans"],
    "font.size": 9,
    "text.parse_math": False,
    "text.color": _TEXT_COLOUR,
    "axes.titlesize": 9.5,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": _GRID_COLOUR,
    "grid.linewidth": 0.6,
    "lines.linewidth": 1.4,
    "lines.markersize": 4,
    "svg.fonttype": "none",
    "svg.hashsalt": "station",
}
_TICK_FORMAT = "{x:g}"
_RENDER_LOCK = threading.Lock()
"""Matplotlib's settings are global."""


def render_svg(chart: Chart, simulated: bool) -> bytes:
    with _RENDER_LOCK, matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # The text stays text, which the reader's browser draws with its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        data = io.BytesIO()
        _create_figure(chart, simulated).savefig(data, format="svg", metadata={"Date": None})
        return data.getvalue()


def _create_figure(chart: Chart, simulated: bool) -> Figure:
    panel_count = len(chart.panels)
    columns = 2 if panel_count == 4 else min(panel_count, 3)
    rows = -(-panel_count // columns)
    figure = Figure((_WIDTH_IN, 0.95 + 1.6 * rows), dpi=72)
    FigureCanvasSVG(figure)
    figure.set_layout_engine(layout := ConstrainedLayoutEngine())
    grid = figure.subplots(rows, columns, sharey=True, squeeze=False)
    all_series = [series for panel in chart.panels.values() for series in panel]
    styles = _assign_styles(list(dict.fromkeys(series.label for series in all_series)))
    legend: dict[str, Artist] = {}
    for axes, (title, panel) in zip(grid.flat, chart.panels.items(), strict=False):
        baseline = np.zeros(len(panel[0].y))
        for series in panel:
            legend[series.label] = _draw_series(axes, series, styles[series.label], baseline)
        axes.set_title(title)
        _configure_x_axis(axes, chart, panel)
    for axes in grid.flat[panel_count:]:
        axes.remove()
    for axes in grid[:, 0]:
        axes.set_ylabel(chart.y_label)
    _configure_y_axis(grid[0, 0], chart, all_series)

    if not chart.categories:
        is_legend_beside = panel_count == 1
        figure.legend(
            [*legend.values()],
            [*legend],
            loc="outside right center" if is_legend_beside else "outside lower center",
            ncols=1 if is_legend_beside else 5,
            frameon=False,
            handlelength=2.8,
        )
    if simulated:
        figure.suptitle("SIMULATED", x=0.995, ha="right", size=7, weight="bold", color="#9a3412")
    layout.execute(figure)
    figure.set_layout_engine(None)  # otherwise savefig would lay the figure out again
    return figure


def _assign_styles(labels: Sequence[str]) -> dict[str, Any]:
    other_labels = [label for label in labels if label not in _MODALITY_LABELS]
    modality_styles = dict(zip(_MODALITY_LABELS, _MODALITY_STYLES, strict=True))
    styles = _OTHER_STYLES[1:] if "fused" in labels else _OTHER_STYLES  # the first is as dark
    return modality_styles | dict(zip(other_labels, cycle(styles), strict=False))


def _draw_series(axes: Axes, series: Series, style: Any, baseline: Any) -> Artist:
    """Draw one series. Bars are stacked on `baseline`, which they update."""
    colour, marker, dashes = style
    x, y = np.asarray(series.x, float), np.asarray(series.y, float)
    if series.style == "bars":
        bars = axes.bar(x, y, min(0.7, 0.15 * len(x)), baseline.copy(), color=colour, alpha=0.7)
        baseline += y
        return bars.patches[0]
    if series.style == "histogram":
        filled = dashes != "-"
        return axes.stairs(y, x, fill=filled, color=colour, alpha=0.55 if filled else 1, lw=1.2)
    if series.intervals:
        low, high = np.transpose(series.intervals)
        if len(x) > 1:
            axes.fill_between(x, low, high, color=colour, alpha=0.11, linewidth=0)
        else:
            axes.vlines(x, low, high, color=colour, alpha=0.35, linewidth=4)
    return axes.plot(
        x,
        y,
        color=colour,
        linestyle="none" if series.style == "dots" else dashes,
        marker=marker if series.style in ("points", "dots") else "",
        drawstyle="steps-post" if series.style == "steps" else "default",
    )[0]


def _configure_x_axis(axes: Axes, chart: Chart, panel: Sequence[Series]) -> None:
    axes.grid(axis="y")
    axes.set_xlabel(chart.x_label)
    x = np.concatenate([np.asarray(series.x, float) for series in panel])
    if chart.categories:
        axes.set_xticks(range(len(chart.categories)), chart.categories)
    elif chart.x_axis == "integer":
        axes.xaxis.set_major_locator(
            MaxNLocator("auto", integer=True, min_n_ticks=1, steps=[1, 2, 5, 10])
        )
        if np.ptp(x) == 0:
            axes.set_xlim(x[0] - 0.9, x[0] + 0.9)
        axes.margins(x=0.03)
    elif chart.x_axis == "log":
        smallest = x.min(where=x > 0, initial=x.max() or 0.1)
        axes.set_xscale("log")
        if x.max() <= 1:
            axes.set_xlim(0.8 * min(max(smallest, 1e-4), 0.1), 1)
        is_narrow = x.max() / smallest < 100
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if is_narrow else (1,)))
        axes.xaxis.set_major_formatter(_TICK_FORMAT)
        axes.xaxis.set_minor_formatter(NullFormatter())
    else:
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 4, 5, 10]))
    if chart.y_axis == "errors":
        diagonal = np.geomspace(*axes.get_xlim())
        axes.plot(diagonal, diagonal, color="#6b7480", linewidth=0.8, linestyle=":")


def _configure_y_axis(axes: Axes, chart: Chart, all_series: Sequence[Series]) -> None:
    if chart.y_axis == "rate":
        low = min(float(np.min(series.intervals or series.y)) for series in all_series)
        span = max(1 - low, 0.05)
        axes.set_ylim(1 - 1.06 * span, 1 + 0.04 * span)
    elif chart.y_axis == "errors":
        # Logarithmic, with a short linear range so that a curve can reach zero.
        smallest_rate = min(
            np.min(series.y, where=np.asarray(series.y) > 0, initial=0.1) for series in all_series
        )
        axes.set_yscale(
            "symlog",
            linthresh=(linear_range := 10 ** np.floor(np.log10(2 * smallest_rate))),
            linscale=0.5,
        )
        axes.set_ylim(-0.08 * linear_range, 1)
        axes.yaxis.set_major_formatter(_TICK_FORMAT)
    else:
        axes.set_ylim(0, 1.05 * axes.get_ylim()[1])
        axes.yaxis.set_major_locator(
            MaxNLocator(5, integer=chart.y_axis == "count", steps=[1, 2, 5, 10])
        )
