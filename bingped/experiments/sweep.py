"""What a sweep of any threshold gives: a table with its best trade-off marked, and a plot."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from matplotlib.axes import Axes

from bingped.boxes import Boxes
from bingped.datasets import Dataset
from bingped.evaluation import Subset, miss_rate_curve
from bingped.evaluation.plots import get_line_style
from bingped.experiments.report import ExperimentReport
from bingped.runtime.tables import Row

FPPI = 0.1
MISS_RATE_AT_FPPI, LOG_AVERAGE = f"missed at {FPPI} FPPI", "log-average miss rate"
# The best trade-off may exceed the lowest log-average miss rate by this many points.
RATE_TOLERANCE = 1.0
PLOTS = ("threshold", "time")
SEARCH_RATE, SEARCH_MS, SAME_FRAMES = "search miss rate", "search ms", "ours, same frames"


def compute_miss_rates(dataset: Dataset, detections: Sequence[Boxes], subset: Subset) -> Row:
    """The table's two miss rates, for one `Boxes` for each sample."""
    curve = miss_rate_curve(dataset, detections, subset)
    return {MISS_RATE_AT_FPPI: curve.get_miss_rate(FPPI), LOG_AVERAGE: curve.miss_rate}


@dataclass(frozen=True)
class Sweep:
    """A row for each threshold, lowest first, and `baselines`, which are rows for other methods.

    Each row has at least "method", both miss rates and "ms".
    """

    title: str
    rows: list[Row]
    baselines: list[Row]
    notes: list[str]

    @property
    def best(self) -> Row:
        """The row of the highest threshold, and so the least work, whose miss rate is near the lowest."""
        min_miss_rate = min(row[LOG_AVERAGE] for row in self.rows)
        return [row for row in self.rows if row[LOG_AVERAGE] <= min_miss_rate + RATE_TOLERANCE][-1]

    @property
    def table(self) -> list[Row]:
        """All rows, with the best one marked."""
        return [row | {"best": "yes" if row is self.best else ""} for row in self.rows] + self.baselines

    def build_report(self) -> ExperimentReport:
        """The table, with notes, and plots of the miss rate against threshold and against time."""
        notes = [
            *self.notes,
            f'"Missed" is FN / (FN + TP) at the score that gives {FPPI} false positives per image.',
            f"Best is the highest threshold within {RATE_TOLERANCE:g} point of the lowest {LOG_AVERAGE}.",
        ]
        plots = dict(
            zip(PLOTS, (partial(self._plot_miss_rate, x=x) for x in ("threshold", "ms")), strict=True)
        )
        return ExperimentReport(self.title, self.table, notes, plots)

    def _plot_miss_rate(self, axes: Axes, x: str) -> None:
        method = self.rows[0]["method"]
        lines = {
            f"{method}, log-average": (x, LOG_AVERAGE),
            f"{method}, at {FPPI} FPPI": (x, MISS_RATE_AT_FPPI),
        }
        if SEARCH_RATE in self.rows[0] and SAME_FRAMES not in self.rows[0]:
            lines["selective search + SVM, log-average"] = SEARCH_MS if x == "ms" else x, SEARCH_RATE
        for index, (label, columns) in enumerate(lines.items()):
            axes.plot(
                *([row[column] for row in self.rows] for column in columns),
                label=label,
                **get_line_style(index),
            )
        for index, row in enumerate(self.baselines if x == "ms" else (), len(lines)):
            marker_style: dict[str, Any] = get_line_style(index) | {"linestyle": "", "markersize": 8}
            axes.plot(row[x], row[LOG_AVERAGE], label=f"{row['method']}, log-average", **marker_style)
        axes.plot(
            self.best[x], self.best[LOG_AVERAGE], "*", color="0.2", markersize=13, label="best trade-off"
        )
        axes.set(xlabel=x, ylabel="miss rate (%)", ylim=(0, 102))
        if x == "ms":
            axes.set_xlabel("ms per 640x480 frame, one thread")
            if axes.dataLim.x1 > 10 * axes.dataLim.x0:
                axes.set_xscale("log")
                axes.xaxis.set_major_formatter("{x:g}")
        axes.grid(color="0.9")
        # Matplotlib would leave out a label that starts with an underscore, unless it is handed in.
        axes.legend(
            axes.lines, [str(line.get_label()) for line in axes.lines], fontsize="small", handlelength=4
        )
