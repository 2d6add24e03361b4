"""Parsing of delimited text with any separator, decimal commas, title rows and a header."""

import csv
import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from io import StringIO
from pathlib import Path

import numpy as np

from bingped.boxes.geometry import build_boxes, convert_xywh_to_xyxy
from bingped.datasets.parsing.text import read_text
from bingped.errors import BingpedError

# A row of data has two numbers at the start, or four in a row anywhere. So a damaged first row is no title.
_NUMBER_ROW = re.compile(
    r'^[\s"]*\d+[\s,;|"]+-?\d|(?:(?<![\s,;|"])[\s,;|"]+[-+]?\.?\d[\d.eE+-]*(?![^\s,;|"])){4}'
)
_WORD = re.compile(r"[^\W\d]\w*")
_THOUSANDS = re.compile(r"[1-9],\d{3}")
_SPACED = re.compile(r'\d"?\s+"?[-+]?\.?\d')
# What a column holds, and the names for it in a header, in order of precedence.
_COLUMN_NAMES = {
    "image": "source image file filename imagename imagepath path img",
    "image_id": "imageid",
    "frame": "frame frameid frameindex framenumber",
    "track": "trackid targetid trackerid objectid personid identity track id",
    "x1": "x1 xmin left x bbleft bboxleft bboxx",
    "y1": "y1 ymin top y bbtop bboxtop bboxy",
    "x2": "x2 xmax right",
    "y2": "y2 ymax bottom",
    "cx": "cx xc xcenter xcentre centerx",
    "cy": "cy yc ycenter ycentre centery",
    "width": "w bbwidth bboxwidth bboxw width",
    "height": "h bbheight bboxheight bboxh height",
    "score": "score conf confidence flag consider notignored",
    "class": "classname categoryname label name class category cls classid categoryid objectcategory",
    "visibility": "visibility vis",
}
_BOX_COLUMNS = (("x1", "y1", "x2", "y2"), ("x1", "y1", "width", "height"), ("cx", "cy", "width", "height"))


class Table:
    """The rows of a text file, from the first one with numbers. The lines before it are `titles`.

    `expected` names the format in error messages. With `limit`, only the complete lines among the first
    `limit` characters are read.
    """

    def __init__(self, path: Path, expected: str, limit: int = -1) -> None:
        self._path, self._expected = path, expected
        self._text = read_text(path, limit)
        if len(self._text) == limit:
            self._text = self._text.rpartition("\n")[0]
        lines = [line for line in StringIO(self._text) if line.strip(' \t,;|"\n')]
        start = next((i for i, line in enumerate(lines) if _NUMBER_ROW.search(line)), len(lines))
        self.titles, self._lines = lines[:start], lines[start:]
        # A row of units or dashes may be between the header and the numbers.
        self._header = header = next((t for t in self.titles[::-1] if len(set(_WORD.findall(t))) >= 4), "")
        if header and header in self._lines:  # Concatenated files.
            self._lines = [line for line in self._lines if line != header]
        self._separator = _detect_separator(header, self._lines[0] if self._lines else header)
        self._decimal_marks: set[str] = set()

    def __len__(self) -> int:
        return len(self._lines)

    @cached_property
    def header(self) -> list[str]:
        """The cells of the header, or none if the file has no header."""
        return self._split_lines([self._header])[0] if self._header else []

    @cached_property
    def named_columns(self) -> dict[str, int]:
        """Column indices by key of `_COLUMN_NAMES`. Empty if the header has no box columns."""
        words = [re.sub(r"[\W_]+|\(.*\)", "", name.lower()) for name in self.header]
        columns_by_key = {
            key: words.index(name)
            for key, names in _COLUMN_NAMES.items()
            for name in reversed(names.split())
            if name in words
        }
        return columns_by_key if any(columns_by_key.keys() >= set(box) for box in _BOX_COLUMNS) else {}

    def make_error(self, problem: str, row: int | None = None) -> BingpedError:
        """An error to raise for the whole file, or for data row number `row`, which it quotes."""
        if row is None:
            return BingpedError(f"{self._path}: not valid {self._expected}: {problem}")
        line = self._lines[row]
        number = StringIO(self._text).readlines().index(line) + 1
        return BingpedError(
            f"{self._path}, line {number}: not valid {self._expected}: the row {line.strip()!r:.99} {problem}"
        )

    def read_rows(self) -> list[list[float]]:
        """The rows as numbers. They may differ in length."""
        return self._parse_floats(self._split_lines(self._lines))

    def read_labelled_rows(self, counts: Collection[int]) -> tuple[list[str], list[list[float]]]:
        """The class names and the numbers of rows that hold a name and then one of `counts` numbers."""
        rows = self._split_lines(self._lines)
        for index, row in enumerate(rows):
            if len(row) - 1 not in counts:
                raise self.make_error(f"needs a label and {' or '.join(map(str, counts))} numbers", index)
        if not rows and any(re.match(r"\s*[\w?-]+[\s,;]+\d", title) for title in self.titles):
            raise self.make_error(f"its rows need a label and {min(counts)} numbers")
        return [row[0] for row in rows], self._parse_floats([row[1:] for row in rows])

    def read_numbers(self, min_count: int) -> np.ndarray:
        """(N, K) finite numbers, where K is at least `min_count`. An empty file gives no rows."""
        width = len(self._split_lines(self._lines[:1])[0]) if self else min_count
        if width < min_count or (not self and self.titles and not self.named_columns):
            raise self.make_error(f"its rows need {min_count} numbers")
        return np.column_stack(self._read_columns(width, range(width)))

    def read_named_columns(self, text_columns: Collection[str]) -> dict[str, np.ndarray]:
        """Return the `named_columns`, each (N,), and the (N, 4) corners of the boxes under "xyxy".

        Frame, score, class and visibility are numbers, unless they are listed in `text_columns`.
        """
        box = next(box for box in _BOX_COLUMNS if self.named_columns.keys() >= set(box))
        numeric = [
            self.named_columns[key]
            for key in (*box, "frame", "score", "class", "visibility")
            if key in self.named_columns and key not in text_columns
        ]
        columns = self._read_columns(len(self.header), numeric)
        columns_by_key = {key: columns[index] for key, index in self.named_columns.items()}
        coordinates = np.column_stack([columns_by_key[key] for key in box])
        if "cx" in box:
            return columns_by_key | {"xyxy": build_boxes(coordinates[:, :2], coordinates[:, 2:])}
        return columns_by_key | {"xyxy": convert_xywh_to_xyxy(coordinates) if "width" in box else coordinates}

    def _read_columns(self, width: int, numeric: Collection[int]) -> list[np.ndarray]:
        dtype = [(str(index), float if index in numeric else object) for index in range(width)]
        table = np.empty(0, dtype)
        with suppress(ValueError):  # Decimal commas and bad rows fail here, and are read cell by cell.
            if self:
                table = np.loadtxt(self._lines, dtype, None, self._separator, ndmin=1, quotechar='"')
        columns = [table[name] for name, _ in dtype]
        if self and not len(table):
            columns = self._read_columns_by_cell(width, numeric)
        for column in (columns[index] for index in numeric):
            if not np.isfinite(column).all():
                raise self.make_error("has a number that is not finite", int(np.isfinite(column).argmin()))
        return columns

    def _read_columns_by_cell(self, width: int, numeric: Collection[int]) -> list[np.ndarray]:
        rows = self._split_lines(self._lines)
        for index, row in enumerate(rows):
            if not max(numeric) < len(row) <= width:
                raise self.make_error(f"has {len(row)} cells, and the first has {width}", index)
        numbers = np.array(self._parse_floats([[row[index] for index in numeric] for row in rows]))
        columns = dict(zip(numeric, numbers.T, strict=True))
        return [
            columns[i] if i in columns else np.array([row[i] if i < len(row) else "" for row in rows], object)
            for i in range(width)
        ]

    def _split_lines(self, lines: Sequence[str]) -> list[list[str]]:
        if self._separator is None and '"' not in self._text:
            return [line.split() for line in lines]
        spaced = lines if self._separator else (line.replace("\t", " ").strip() for line in lines)
        try:
            cells = csv.reader(spaced, delimiter=self._separator or " ", skipinitialspace=True)
            rows = [[cell.strip() for cell in row] for row in cells]
        except csv.Error as error:
            raise self.make_error(str(error)) from error
        for row in rows:
            while row and not row[-1]:
                row.pop()
        return rows

    def _parse_floats(self, rows: Sequence[Iterable[str]]) -> list[list[float]]:
        with suppress(ValueError):
            return [list(map(float, row)) for row in rows]
        numbers = [[self._parse_float(cell, index) for cell in row] for index, row in enumerate(rows)]
        commas = [(index, cell) for index, row in enumerate(rows) for cell in row if "," in cell]
        if commas and all(_THOUSANDS.fullmatch(cell) for _, cell in commas):
            raise self.make_error(
                f"has {commas[0][1]}, whose comma may mark thousands or decimals", commas[0][0]
            )
        return numbers

    def _parse_float(self, cell: str, row: int) -> float:
        self._decimal_marks.update(character for character in ",." if character in cell)
        if len(self._decimal_marks) > 1:
            raise self.make_error(f"has {cell}, but the numbers use both , and . and so are ambiguous", row)
        try:
            return float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
        except ValueError:
            raise self.make_error(
                f"has {cell!r:.30} for a number" if cell else "has an empty cell", row
            ) from None


def _detect_separator(header: str, row: str) -> str | None:
    """Return the separator, or None for whitespace. The header decides, as text cells may contain any."""
    for character in "\t;|," if header else "":
        if header.count(character) >= 3 and row.count(character) >= 3:
            return character
    if ";" in row or "|" in row:
        return ";" if ";" in row else "|"
    return "," if "," in row and not _SPACED.search(row) else None
