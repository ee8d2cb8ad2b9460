"""The chart of rank-1 by week."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtWidgets import QWidget

from station.console import theme
from station.console.controller import ConsoleController
from station.console.jobs import run_job
from station.console.theme import Severity
from station.console.widgets.basic import Message, create_panel, create_row
from station.console.widgets.progress_task import ProgressTask
from station.evaluation.evaluation import WeeklyRank1
from station.study import Study

_PLOT_STYLES = {
    "visible": ("o", theme.ACCENT),
    "thermal": ("t1", "#f2a261"),
    "fused": ("s", theme.TEXT),
}
_SERIES_OFFSET_WEEKS = 0.07  # Equal rates would otherwise hide each other.


class RatesPanel(QWidget):
    """Plots each week's rank-1 rate. The plot is hidden until there is a rate."""

    def __init__(self, controller: ConsoleController) -> None:
        super().__init__()
        self._controller = controller
        # The page's other task has the Esc shortcut, and an ambiguous shortcut does nothing.
        self.task = ProgressTask(controller.background_worker, shortcut="")
        self.plot = theme.create_plot("week", "rank-1")
        self.plot.addLegend(offset=(10, -10), colCount=3, labelTextColor=theme.TEXT)
        self.plot.hide()
        caption = "Rank-1 against each subject's first shot"
        self.setLayout(
            create_row(create_panel(caption, self.task, (self.plot, 100), None, margin=16))
        )

    def compute_rates(self) -> None:
        """Start computing the rates, unless that is already running."""
        if not self.task.is_running:
            task = partial(run_job, self._controller.study, Study.weekly_rank1)
            self.task.start_task("Matching", task, self._plot_rates)

    def _plot_rates(self, rates: Sequence[WeeklyRank1]) -> Message:
        self.plot.clear()
        self.plot.setVisible(bool(rates))
        if not rates:
            return "There is no rate until subjects return in a second week.", Severity.QUIET
        for index, (modality, (symbol, colour)) in enumerate(_PLOT_STYLES.items(), start=-1):
            if series := [rate for rate in rates if rate.modality == modality]:
                self.plot.plot(
                    [rate.week + _SERIES_OFFSET_WEEKS * index for rate in series],
                    [rate.rank1 for rate in series],
                    name=modality,
                    pen=colour,
                    symbol=symbol,
                    symbolSize=11,
                    symbolBrush=colour,
                    symbolPen=None,
                )
        weeks = sorted({rate.week for rate in rates})
        self.plot.getAxis("bottom").setTicks([[(week, str(week)) for week in weeks]])
        min_rate = min(0.8, *(rate.rank1 - 0.1 for rate in rates))
        self.plot.setRange(xRange=(weeks[0] - 0.5, weeks[-1] + 0.5), yRange=(min_rate, 1.0))
        week = self._controller.week if self._controller.week in weeks else weeks[-1]
        week_rates = [rate for rate in rates if rate.week == week]
        figures = ", ".join(f"{rate.modality} {rate.rank1:.3f}" for rate in week_rates)
        return f"Week {week}, {week_rates[0].probes} probes: {figures}", Severity.PLAIN
