"""WiderPerson: `Annotations/NAME.jpg.txt` has the box count, then rows of class, x1, y1, x2, y2."""

import re
from pathlib import Path

import numpy as np

from bingped.datasets.dataset import Dataset
from bingped.datasets.layouts import SPLIT_DIRECTORIES, has_adjacent_images
from bingped.datasets.parsing.directories import filter_by_contents, get_ancestor
from bingped.datasets.parsing.table import Table
from bingped.datasets.request import Request
from bingped.datasets.samples import make_image_ids, make_sample, select_rows

RANK = 54
LAYOUT = rf"{SPLIT_DIRECTORIES}annotations?/[^/]+\.txt"
_CLASSES = {1: "pedestrian", 2: "rider", 3: "partially visible person", 4: "ignore region", 5: "crowd"}
_START = re.compile(r"\s*[1-9]\d*[ \t]*\n\s*[1-5]([ \t]+-?\d+){4}[ \t]*$", re.MULTILINE)

has_images = has_adjacent_images


def find(files: list[Path], root: Path) -> list[Path]:
    """Return the text files that start with a box count and a row of five integers."""
    return filter_by_contents(files, ".txt", _START.match)


def read(files: list[Path], request: Request) -> Dataset:
    """Return a sample for each file of the split. Every class but pedestrian is an ignore region."""
    files = request.select_listed_files(files, get_ancestor(files[0], 2))
    flags = request.get_flags_by_id(_CLASSES)
    images, samples = [request.images.find_label_image(file) for file in files], []
    for file, image, id in zip(files, images, make_image_ids(images), strict=True):
        table = Table(file, "WiderPerson labels")
        if [title.strip() for title in table.titles] != [str(len(table))]:
            raise table.make_error(f"its first line must be the box count, {len(table)}")
        rows = table.read_numbers(5) if len(table) else np.empty((0, 5))
        if rows.shape[1] != 5 or not set(rows[:, 0].tolist()) <= _CLASSES.keys():
            raise table.make_error("its rows need a class from 1 to 5, and four corners")
        rows, ignore = select_rows(rows, rows[:, 0].tolist(), flags)
        samples.append(make_sample(file, id, image, rows[:, 1:], ignore))
    return Dataset(request.name, samples, format="WiderPerson")
