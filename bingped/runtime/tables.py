"""Rows of values as plain text, Markdown, LaTeX and CSV.

A row is a dict, and a column that it lacks stays empty. All floats in a column have the same number of
decimals. `decimals` sets that number, for all columns or by name. By default it is 0, 1 or 2: enough to show
three digits of the smallest value, where two decimals can.
"""

import csv
import re
from collections.abc import Iterable, Mapping, Sequence
from math import isfinite
from pathlib import Path
from typing import Any, NamedTuple

from bingped.errors import BingpedError
from bingped.runtime.files import check_writable, write_atomically

Row = dict[str, Any]
Rows = Sequence[Mapping[str, Any]]
Decimals = int | Mapping[str, int] | None

_CSV_DECIMALS = 4
_MINUS = "\N{MINUS SIGN}"
# What Markdown would read as markup. Code spans match first and stay whole. An underscore in a word is safe.
_MARKUP = re.compile(r"((?<!`)`[^`]+`(?!`))|[\\`*<\[&$~]|(?<![^\W_])_|_(?![^\W_])")
# What tabulate does not escape. LaTeX would read a [ or * that starts a row as an argument of the \\ before.
_LATEX = str.maketrans(
    {"|": r"\textbar{}", "[": "{[}", "*": "{*}", "`": r"\`{}", '"': r"\texttt{\char34}", _MINUS: "$-$"}
)


class Interval(NamedTuple):
    """A cell that reads "1.2 to 3.4". In CSV it is two columns."""

    low: float
    high: float


def format_text_table(rows: Rows, decimals: Decimals = None) -> str:
    """The table in aligned columns, for a terminal."""
    return _format_table(rows, _format_cells(rows, decimals), "plain")


def format_markdown_table(rows: Rows, decimals: Decimals = None) -> str:
    """The table in Markdown, with aligned columns. Any markup in a cell is escaped, except code spans."""
    return _format_table(
        rows, [list(map(escape_markdown, line)) for line in _format_cells(rows, decimals)], "pipe"
    )


def format_latex_table(rows: Rows, decimals: Decimals = None) -> str:
    """The table as a LaTeX `tabular` for the booktabs package."""
    table = _format_table(rows, _format_cells(rows, decimals, _MINUS), "latex_booktabs")
    return re.sub("-(?=-)", "-{}", table.translate(_LATEX))


def format_code_span(text: str) -> str:
    """A user's text, such as a path, as a Markdown code span."""
    return "`" + _collapse_whitespace(text.replace("`", "'")) + "`"


def escape_markdown(text: str) -> str:
    """`text` on which Markdown has no effect, except for its code spans."""
    return _MARKUP.sub(lambda match: match[1] or "\\" + match[0], text).replace("|", r"\|")


def map_display_names(methods: Iterable[str], names: Sequence[str]) -> dict[str, str]:
    """A map from each method's name to the name to show. The user's `names` replace the first ones."""
    defaults = list(methods)
    if len(names) > len(defaults):
        raise BingpedError(
            f"{len(names)} names were given, for these {len(defaults)} methods: {'; '.join(defaults)}"
        )
    display_names = [*names, *defaults[len(names) :]]
    if len(set(display_names)) < len(display_names) or not all(name.strip() for name in display_names):
        raise BingpedError(f"each method needs a unique name, got: {'; '.join(display_names)}")
    return dict(zip(defaults, display_names, strict=True))


def check_table_path(path: Path) -> None:
    """Reject a path that `write_table` could not write, before any work is done."""
    if path.suffix.lower() not in (".csv", ".md", ".tex"):
        raise BingpedError(f"{path}: a table needs the suffix .csv, .md or .tex")
    check_writable(path)


def write_table(path: Path, rows: Rows, decimals: Decimals = None, title: str = "") -> None:
    """CSV, Markdown or LaTeX, by the suffix. The title is a heading in Markdown, and a comment in LaTeX."""
    check_table_path(path)
    title = _collapse_whitespace(title)
    if path.suffix.lower() == ".csv":
        _write_csv(path, rows)
    elif path.suffix.lower() == ".md":
        write_page(
            path, (title and f"# {escape_markdown(title)}\n\n") + format_markdown_table(rows, decimals)
        )
    else:
        write_page(path, (title and f"% {title}\n") + format_latex_table(rows, decimals))


def write_page(path: Path, text: str) -> None:
    """Write `text` and a line end to a file, which is replaced only once all is written."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text + "\n", encoding="utf-8")


def _write_csv(path: Path, rows: Rows) -> None:
    """Write the table with at least four decimals, since programs read it. An interval is two columns."""
    flat: list[Row] = [{} for _ in rows]
    interval_columns = {name for row in rows for name, value in row.items() if isinstance(value, Interval)}
    for row, cells in zip(rows, flat, strict=True):
        for name, value in row.items():
            if name in interval_columns:
                cells[f"{name}, low"], cells[f"{name}, high"] = map(float, value) if value else (None, None)
            else:
                cells[name] = value
    decimals = {name: max(_choose_decimals(name, flat), _CSV_DECIMALS) for name in _get_column_names(flat)}
    with (
        write_atomically(path) as temporary_path,
        temporary_path.open("w", encoding="utf-8", newline="") as file,
    ):
        writer = csv.writer(file, lineterminator="\n")
        for row in [{name: name for name in decimals}, *flat]:
            writer.writerow(_format_cell(_escape_formula(row.get(name)), decimals[name]) for name in decimals)


def _format_table(rows: Rows, cells: list[list[str]], style: str) -> str:
    from tabulate import tabulate

    texts = [any(isinstance(row.get(name), str) for row in rows) for name in _get_column_names(rows)]
    alignments = ["left" if text else "right" for text in texts]
    return tabulate(cells[1:], cells[0], style, disable_numparse=True, colalign=alignments)


def _format_cells(rows: Rows, decimals: Decimals, minus: str = "-") -> list[list[str]]:
    """The header and the rows as text."""
    requested = (
        dict.fromkeys(_get_column_names(rows), decimals) if isinstance(decimals, int) else decimals or {}
    )
    counts = {name: requested.get(name, _choose_decimals(name, rows)) for name in _get_column_names(rows)}
    return [
        [_format_cell(row.get(name), counts[name], minus) for name in counts]
        for row in [{name: name for name in counts}, *rows]
    ]


def _get_column_names(rows: Rows) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row))


def _choose_decimals(name: str, rows: Rows) -> int:
    cells = (row.get(name) for row in rows)
    values = (value for cell in cells for value in (cell if isinstance(cell, Interval) else [cell]))
    sizes = [abs(value) for value in values if isinstance(value, float) and isfinite(value) and value]
    if name == "threshold":  # Shown in full, because users type it back in.
        return next((n for n in range(9) if all(abs(round(s, n) - s) <= 1e-6 * s for s in sizes)), 9)
    smallest = min(sizes, default=1)
    return 0 if smallest >= 99.95 else 1 if smallest >= 9.995 else 2


def _format_cell(value: Any, decimals: int, minus: str = "-") -> str:
    if isinstance(value, Interval):
        return " to ".join(_format_cell(float(end), decimals, minus) for end in value)
    if isinstance(value, float):
        return "" if value != value else f"{value:z.{decimals}f}".replace("-", minus)
    return "" if value is None else _collapse_whitespace(str(value))


def _collapse_whitespace(text: str) -> str:
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())


def _escape_formula(value: Any) -> Any:
    """Put a quote before text that a spreadsheet would run as a formula."""
    return (
        f"'{value}"
        if isinstance(value, str) and _collapse_whitespace(value).startswith(tuple("=+-@"))
        else value
    )
