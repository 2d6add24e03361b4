import csv

import pytest

from bingped import BingpedError
from bingped.runtime.tables import Interval, format_latex_table, format_markdown_table, write_table

ROWS = [
    {"method": "007", "threshold": -0.125, "ms": 250.0, "rate": 4.126, "change": Interval(-0.001, 12.0)},
    {"method": "1e3", "threshold": 0.5, "ms": 1234.56, "rate": 100.0, "boxes": 7},
]


def parse_cells(table):
    return [[cell.strip() for cell in line[1:-1].split(" | ")] for line in table.splitlines()[2:]]


def test_a_column_has_one_precision_and_text_is_no_number():
    assert parse_cells(format_markdown_table(ROWS)) == [
        ["007", "-0.125", "250", "4.13", "0.00 to 12.00", ""],
        ["1e3", "0.500", "1235", "100.00", "", "7"],
    ]
    assert parse_cells(format_markdown_table(ROWS, {"rate": 1}))[0][2:4] == ["250", "4.1"]


def test_markdown_keeps_text():
    [[cell]] = parse_cells(format_markdown_table([{"a": "x|y\n<b> *z* _u_ my_net [l](u) `a*|b`"}]))
    assert cell == r"x\|y \<b> \*z\* \_u\_ my_net \[l](u) `a*\|b`"


def test_latex_keeps_text():
    table = format_latex_table([{"50%": r"[1] a_b & \input{x} | --", "change": -1.5}])
    assert r"50\%" in table and r"\toprule" in table and "$-$1.50" in table
    assert r"{[}1] a\_b \& \textbackslash{}input\{x\} \textbar{} -{}-" in table


def test_csv_holds_no_formula_and_splits_intervals(tmp_path):
    write_table(tmp_path / "t.CSV", [{"=name": " =1+1", "x": -1.0, "gap": Interval(-2, 0.5)}])
    with (tmp_path / "t.CSV").open() as file:
        header, row = csv.reader(file)
    assert header == ["'=name", "x", "gap, low", "gap, high"]
    assert row == ["' =1+1", "-1.0000", "-2.0000", "0.5000"]


def test_the_suffix_names_the_format(tmp_path):
    write_table(tmp_path / "t.tex", ROWS, title="A\n\\title")
    assert (tmp_path / "t.tex").read_text().startswith("% A \\title\n\\begin{tabular}{lrrrrr}")
    with pytest.raises(BingpedError, match=r"\.csv, \.md or \.tex"):
        write_table(tmp_path / "t.xlsx", ROWS)
