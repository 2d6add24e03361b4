"""Plots of miss rate, precision and recall, and the figures and line styles that all plots share."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from bingped.errors import BingpedError
from bingped.evaluation.miss_rate import Curve
from bingped.evaluation.recall import Overlaps
from bingped.evaluation.report import Report
from bingped.runtime.extras import name_missing_extra
from bingped.runtime.files import check_writable, write_atomically

with name_missing_extra():
    from matplotlib import rc_context
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D
    from matplotlib.ticker import LogLocator, NullFormatter
    from matplotlib.transforms import ScaledTranslation

PLOTS = ("miss-rate", "precision-recall", "recall")
_SUFFIXES = (".png", ".pdf", ".svg", ".svgz", ".eps", ".ps", ".jpg", ".jpeg", ".tif", ".tiff", ".webp")
# A $ in a name is no formula. Publishers refuse Type 3 fonts, which are Matplotlib's default; 42 is TrueType.
_SETTINGS: Any = {"text.parse_math": False, "text.usetex": False, "pdf.fonttype": 42, "ps.fonttype": 42}
# Okabe and Ito's colors, which the color-blind can tell apart. The three cycles have no common factor.
_COLORS = ("#56B4E9", "#D55E00", "#000000", "#E69F00", "#0072B2", "#CC79A7", "#009E73")
_DASHES = ("-", (0, (4, 2)), (0, (5, 1.5, 1, 1.5)), (0, (2, 2)), (0, (9, 3)))
_MARKERS = "os^Dv<P>X"
_MARKER_GAP = 0.2  # Along a curve, as a fraction of the axes' side.
_PANEL_WIDTH, _PANEL_HEIGHT = 5.2, 4.8  # Inches, without the legend.
_LEGEND_OFFSET = 0.55  # Inches below the axes, which leaves space for the tick labels and the axis label.
_TITLE_CHARACTERS_PER_PANEL, _LEGEND_CHARACTERS = 60, 48


def check_plot_path(path: Path) -> None:
    """Reject a path that a plot could not be saved to, before any work is done."""
    if path.suffix.lower() not in _SUFFIXES:
        raise BingpedError(f"{path}: a plot needs the suffix of an image, such as .png, .svg or .pdf")
    check_writable(path)


def choose_plots(names: str | None, known: Sequence[str] = PLOTS) -> list[str]:
    """The plots in a user's comma-separated list, or for None all of them."""
    selected = list(known) if names is None else names.lower().replace("_", "-").replace(",", " ").split()
    if not selected or not set(selected) <= set(known):
        raise BingpedError(f"no plot is called {names!r}; choose from {', '.join(known)}")
    return selected


@contextmanager
def open_figure(path: Path, width: float, height: float, dpi: int) -> Iterator[Figure]:
    """Yield a figure of this size in inches, and save it to `path` when the block ends. No window opens."""
    check_plot_path(path)
    with rc_context(_SETTINGS):
        yield (canvas := Figure(figsize=(width, height), dpi=dpi))
        with write_atomically(path) as temporary_path:
            canvas.savefig(temporary_path)


@contextmanager
def open_panels(path: Path, panels: int = 1, title: str = "", row_count: int = 1) -> Iterator[list[Axes]]:
    """`open_figure` with `row_count` rows of `panels` axes, which it yields in row-major order."""
    with open_figure(path, _PANEL_WIDTH * panels, _PANEL_HEIGHT * row_count, dpi=130) as canvas:
        canvas.set_layout_engine("constrained")
        if title:  # Matplotlib's `wrap=True` parses $...$ as a formula, whatever `text.parse_math` says.
            canvas.suptitle(_wrap_text(title, _TITLE_CHARACTERS_PER_PANEL * panels), fontsize="medium")
        grid = canvas.subplots(row_count, panels, squeeze=False)
        yield list(grid.flat)
        # The figure grows by the height of its legends, so that the axes keep their size.
        legend_heights = (
            max(
                (
                    legend.get_window_extent().height
                    for axes in row
                    if (legend := axes.get_legend()) and legend.get_gid() == "below"
                ),
                default=0,
            )
            for row in grid
        )
        canvas.set_figheight(canvas.get_figheight() + sum(legend_heights) / canvas.dpi)


def _wrap_text(text: str, width: int) -> str:
    return "\n".join(textwrap.fill(line, width) for line in text.splitlines())


def get_line_style(index: int) -> dict[str, Any]:
    """Arguments of `Axes.plot` for line number `index`, which differs from the others in grey too."""
    return {
        "color": _COLORS[index % len(_COLORS)],
        "linestyle": _DASHES[index % len(_DASHES)],
        "marker": _MARKERS[index % len(_MARKERS)],
        "markerfacecolor": "white",
        "markersize": 5.5,
        "linewidth": max(2.4 - 0.35 * index, 1.1),  # Earlier lines show from under later ones.
    }


def draw_curve(axes: Axes, x: Any, y: Any, index: int, count: int) -> Line2D:
    """Draw curve number `index` of `count`. The axes must already have their scales and limits.

    Each curve has its markers at other points, so that curves that coincide can all be seen.
    """
    points = np.column_stack([x, y]).astype(float)
    if not len(points):
        return axes.plot([], [], **get_line_style(index))[0]
    to_axes = axes.transScale + axes.transLimits
    axes_points = to_axes.transform(points)
    is_visible = (np.abs(axes_points[1:] + axes_points[:-1] - 1) <= 1).all(
        axis=1
    )  # By the middle of each segment.
    arc_lengths = np.append(0, (is_visible * np.hypot(*np.diff(axes_points, axis=0).T)).cumsum())
    marker_offsets = arc_lengths[-1:]
    if arc_lengths[-1]:
        gap = min(max(_MARKER_GAP, 0.03 * count), arc_lengths[-1])
        marker_offsets = np.arange(gap * (index + 0.5) / count, arc_lengths[-1], gap)
    insert_indices = np.searchsorted(arc_lengths, marker_offsets)
    marker_points = to_axes.inverted().transform(
        np.column_stack([np.interp(marker_offsets, arc_lengths, side) for side in axes_points.T])
    )
    marker_indices = (insert_indices + np.arange(len(insert_indices))).tolist()
    return axes.plot(
        *np.insert(points, insert_indices, marker_points, axis=0).T,
        markevery=marker_indices,
        **get_line_style(index),
    )[0]


def plot_reports(
    path: Path,
    subsets: Sequence[Sequence[Report]],
    iou: float = 0.5,
    plots: Sequence[str] = PLOTS,
    title: str | None = None,
) -> None:
    """Save a row of `plots` for each subset. `subsets` has every method's report for each of them."""
    first = subsets[0][0]
    if title is None:
        labels = Path(*Path(first.dataset.name).parts[-2:])
        title = f"{labels}: {first.curve.subset.protocol} protocol, {len(first.dataset)} images"
    # With one plot for each subset, up to three subsets share a row.
    column_count = len(plots) if len(plots) > 1 else min(len(subsets), 3)
    with open_panels(path, column_count, title, -(-len(subsets) * len(plots) // column_count)) as panels:
        for reports in subsets:
            curves = {report.name: report.curve for report in reports}
            for plot in plots:
                axes, curve = panels.pop(0), reports[0].curve
                axes.set_title(f"{curve.subset.name}, {curve.people.sum()} people", fontsize="medium")
                if plot == "recall":
                    plot_recall(axes, {report.name: report.overlaps for report in reports}, iou)
                else:
                    (plot_miss_rate if plot == "miss-rate" else plot_precision_recall)(axes, curves)
        for unused_axes in panels:
            unused_axes.set_axis_off()


def plot_miss_rate(axes: Axes, curves: Mapping[str, Curve]) -> None:
    """Miss rate against FPPI, log-log. A curve that ends early continues dotted, at its last value."""
    left, right = 1e-3, 10
    bottom = max(0.7 * min(40, *(curve.get_miss_rate(right) for curve in curves.values())), 0.8)
    axes.axvspan(0.01, 1, color="0.95", zorder=0)
    axes.set(xscale="log", yscale="log", xlabel="false positives per image", ylabel="miss rate (%)")
    axes.set_xticks(ticks := [0.001, 0.01, 0.1, 1, 10], [f"{tick:g}" for tick in ticks])
    axes.set_yticks(ticks := [1, 2, 5, 10, 20, 30, 40, 50, 64, 80, 100], [f"{tick:g}" for tick in ticks])
    axes.set(xlim=(left, right), ylim=(bottom, 104))
    lines = []
    for index, curve in enumerate(curves.values()):
        # Each detection moves along one axis only, so the corners make steps by themselves.
        corners = _get_vertex_mask(curve)
        fppi = np.append(0, curve.fppi)[corners].clip(0.99 * left, 1.01 * right)
        miss_rates = np.append(100, 100 - curve.recall)[corners].clip(0.99 * bottom)
        lines.append(draw_curve(axes, fppi, miss_rates, index, len(curves)))
        if curve.ends_early:
            axes.plot([fppi[-1], 1], miss_rates[[-1, -1]], ":", color=lines[-1].get_color(), linewidth=1)
    rates = {name: curve.miss_rate for name, curve in curves.items()}
    _add_grid_and_legend(axes, lines, rates, "log-average miss rate", descending=False)


def plot_precision_recall(axes: Axes, curves: Mapping[str, Curve]) -> None:
    """Precision against recall, with the AP of each curve in the legend."""
    axes.set(xlim=(0, 100), ylim=(0, 102), xlabel="recall (%)", ylabel="precision (%)")
    lines = []
    for index, curve in enumerate(curves.values()):
        corners = _get_vertex_mask(curve)[1:]
        lines.append(draw_curve(axes, curve.recall[corners], curve.precision[corners], index, len(curves)))
    _add_grid_and_legend(
        axes, lines, {name: curve.average_precision for name, curve in curves.items()}, "AP", descending=True
    )


def plot_recall(axes: Axes, overlaps: Mapping[str, Overlaps], iou: float = 0.5) -> None:
    """Recall against budget. Each line ends where its boxes run out."""
    max_box_count = max(10, *(method.box_counts.max() for method in overlaps.values()))
    axes.set(xscale="log", xlabel="boxes per image", ylabel=f"recall at IoU {iou:g} (%)")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if max_box_count <= 1000 else (1,)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set(xlim=(1, 1.2 * max_box_count), ylim=(0, 102))
    lines = []
    for index, method in enumerate(overlaps.values()):
        budgets = np.unique(np.geomspace(1, max(method.box_counts.max(), 1), 100).round().astype(int))
        lines.append(
            draw_curve(axes, budgets, [method.recall(k, iou) for k in budgets], index, len(overlaps))
        )
    recalls = {name: method.recall(None, iou) for name, method in overlaps.items()}
    _add_grid_and_legend(axes, lines, recalls, "with all boxes", descending=True)


def _get_vertex_mask(curve: Curve) -> np.ndarray:
    """A mask of the origin and the points that shape the line. A run of false positives needs two."""
    hit = np.concatenate([[True], curve.hits, [True]])
    return hit[:-1] | hit[1:]


def _add_grid_and_legend(
    axes: Axes, lines: list[Line2D], values: Mapping[str, float], title: str, descending: bool
) -> None:
    """Add the grid, and a legend below the axes that is sorted by each line's value."""
    axes.grid(color="0.85")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_minor_formatter(NullFormatter())
    entries = sorted(
        zip(lines, values.items(), strict=True), key=lambda entry: entry[1][1], reverse=descending
    )
    has_tie = len({f"{value:.1f}" for value in values.values()}) < len(set(values.values()))
    legend = axes.legend(
        [line for line, _ in entries],
        [_wrap_text(f"{value:.{1 + has_tie}f}%  {name}", _LEGEND_CHARACTERS) for _, (name, value) in entries],
        title=title,
        loc="upper left",
        bbox_to_anchor=(0, 0),
        bbox_transform=axes.transAxes + ScaledTranslation(0, -_LEGEND_OFFSET, axes.figure.dpi_scale_trans),
        borderaxespad=0,
        fontsize="small",
        alignment="left",
        handlelength=4.5,
    )
    legend.set_gid("below")
