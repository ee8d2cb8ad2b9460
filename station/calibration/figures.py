"""The figure of a calibration's errors, and the printable target."""

import io
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from sessions.filesystem import write_atomic
from station.algorithms.geometry import target
from station.algorithms.geometry.calibration_result import CalibrationSolution
from station.errors import StationError

_PAPERS_MM = {"a4": (297.0, 210.0), "letter": (279.4, 215.9)}
_MM_PER_INCH = 25.4
_PASS_COLOUR, _FAIL_COLOUR = "#2b6cb0", "#c05621"


def render_error_figure(solution: CalibrationSolution, limit_px: float) -> bytes:
    """Return a PNG of the held-out errors by position and by pair. It contains no camera image."""
    figure = Figure(figsize=(11, 4.6), layout="constrained")
    verdict = "not good enough" if solution.problems else "good"
    figure.suptitle(f"Calibration: {solution.rms_px:.2f} px RMS on held-out points, {verdict}")
    position_axes, pair_axes = figure.subplots(1, 2, width_ratios=(5, 4))
    width, height = solution.calibration.thermal.size
    gain = float(f"{width / 30 / max(solution.rms_px, 0.01):.1g}")
    colours = [_FAIL_COLOUR if view.rms_px > limit_px else _PASS_COLOUR for view in solution.views]
    for view, colour in zip(solution.views, colours, strict=True):
        points, arrows = view.thermal_px.T, gain * view.errors_px.T
        position_axes.plot(*points, ".", color=colour, markersize=3)
        position_axes.quiver(
            *points, *arrows, color=colour, angles="xy", scale_units="xy", scale=1, width=0.003
        )
    position_axes.set(
        xlim=(0, width),
        ylim=(height, 0),
        aspect="equal",
        title=f"From where a point is to where it was predicted, ×{gain:g}",
        xlabel="thermal pixels",
    )
    rows = range(len(solution.views))
    pair_axes.barh(rows, [view.rms_px for view in solution.views], color=colours)
    pair_axes.axvline(limit_px, color="black", linestyle="--", label=f"limit, {limit_px:g} px")
    labelled = slice(None, None, 1 + len(rows) // 25)
    labels = [f"{view.name[:20]}  ({view.distance_m:.2f} m)" for view in solution.views]
    pair_axes.set_yticks(rows[labelled], labels[labelled], parse_math=False)
    pair_axes.invert_yaxis()
    pair_axes.set(title="Each pair", xlabel="RMS error in thermal pixels")
    figure.legend(loc="outside lower right", frameon=False)
    return _encode_figure(figure, "png")


def write_target(path: Path, paper: str) -> None:
    """Write the printable target to `path`, for "a4" or "letter" `paper`."""
    if paper.lower() not in _PAPERS_MM:
        raise StationError(f"Unknown paper {paper!r}. Use one of: {', '.join(_PAPERS_MM)}.")
    write_atomic(path, _render_target_pdf(paper.lower()))


def _render_target_pdf(paper: str) -> bytes:
    """Return a one-page PDF of the station's target at true size."""
    width, height = _PAPERS_MM[paper]
    figure = Figure(figsize=(width / _MM_PER_INCH, height / _MM_PER_INCH))
    page = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0))
    page.set_axis_off()
    cells = target.render_pattern(1)
    corner = (np.array([width, height]) - target.CELL_MM * np.array(cells.shape[::-1])) / 2
    for row, column in np.argwhere(cells == 0):
        x, y = corner + target.CELL_MM * np.array([column, row])
        # The hairline edge keeps printers from leaving white seams between cells.
        page.add_patch(Rectangle((x, y), target.CELL_MM, target.CELL_MM, color="black", lw=0.1))
    caption = f"Print at 100%, not fitted to the page. Each marker is {target.MARKER_MM:g} mm wide."
    caption_y = height - corner[1] - 1
    page.text(width / 2, caption_y, caption, ha="center", va="bottom", size=7, color="0.5")
    return _encode_figure(figure, "pdf")


def _encode_figure(figure: Figure, file_format: str) -> bytes:
    data = io.BytesIO()
    figure.savefig(data, format=file_format, dpi=110)
    return data.getvalue()
