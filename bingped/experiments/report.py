"""An experiment's report, and its output files: a page, tables and plots."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from matplotlib.axes import Axes

from bingped.errors import BingpedError
from bingped.evaluation.plots import check_plot_path, choose_plots, open_panels
from bingped.runtime.files import check_writable
from bingped.runtime.tables import (
    Row,
    check_table_path,
    escape_markdown,
    format_markdown_table,
    write_page,
    write_table,
)


@dataclass(frozen=True)
class ExperimentReport:
    """The result of an experiment.

    `rows` is the main table, and `details` has further tables by heading. Each of `plots` draws on one axes.
    """

    title: str
    rows: list[Row]
    notes: list[str]
    plots: Mapping[str, Callable[[Axes], None]]
    details: Mapping[str, list[Row]] | None = None

    def format_markdown(self, level: int = 1) -> str:
        """The tables and notes as a page, under a heading of that `level`."""
        heading_marker = "#" * level
        parts = [f"{heading_marker} {escape_markdown(' '.join(self.title.split()))}"] if self.title else []
        parts += [format_markdown_table(self.rows), "\n".join(f"- {note}" for note in self.notes)]
        parts += [
            f"{heading_marker}# {heading}\n\n{format_markdown_table(rows)}"
            for heading, rows in (self.details or {}).items()
        ]
        return "\n\n".join(parts)

    def save_plots(self, path: Path, names: Sequence[str] | None = None) -> None:
        """Save the named plots, or all, side by side."""
        with open_panels(path, len(names or self.plots), self.title) as panels:
            for axes, name in zip(panels, names or self.plots, strict=True):
                self.plots[name](axes)


@dataclass(frozen=True)
class Outputs:
    """The output paths of a report.

    `directory` gets all files, with names that start with `stem`. `table` and `plot` are single files.
    `curves` is the user's list of the plots to draw.
    """

    stem: str
    directory: Path | None = None
    table: Path | None = None
    plot: Path | None = None
    curves: str | None = None

    def check(self, plots: Sequence[str]) -> None:
        """Refuse bad outputs before the work is done. `plots` names those that the report will have."""
        if self.curves is not None and not (self.directory or self.plot):
            raise BingpedError("--curves chooses what is drawn, so it needs --plot or -o")
        choose_plots(self.curves, plots)
        if self.table:
            check_table_path(self.table)
        if self.plot:
            check_plot_path(self.plot)
        for suffix in (".md", ".csv", ".tex", ".png") if self.directory else ():
            check_writable(self._get_path(suffix))

    def write(self, report: ExperimentReport) -> None:
        """Write every output that was asked for."""
        plots = choose_plots(self.curves, list(report.plots))
        if self.table:
            write_table(self.table, report.rows, title=report.title)
        if self.plot:
            report.save_plots(self.plot, plots)
        if self.directory:
            write_page(self._get_path(".md"), report.format_markdown())
            details = {f"-{heading.lower()}": rows for heading, rows in (report.details or {}).items()}
            for name_suffix, rows in {"": report.rows, **details}.items():
                for suffix in ".csv", ".tex":
                    write_table(self._get_path(name_suffix + suffix), rows, title=report.title)
            report.save_plots(self._get_path(".png"), plots)

    def _get_path(self, suffix: str) -> Path:
        assert self.directory
        return self.directory / f"{self.stem}{suffix}"
