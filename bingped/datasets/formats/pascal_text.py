"""The "PASCAL Annotation Version 1.00" text of INRIA Person and Penn-Fudan."""

import re
from pathlib import Path

from bingped.datasets.dataset import Dataset, Sample
from bingped.datasets.layouts import SPLIT_DIRECTORIES, has_adjacent_images
from bingped.datasets.parsing.directories import filter_by_contents, get_ancestor
from bingped.datasets.parsing.text import read_text, wrap_read_errors
from bingped.datasets.request import Request
from bingped.datasets.samples import make_image_ids, make_sample

RANK = 50
LAYOUT = rf"{SPLIT_DIRECTORIES}annotations?/[^/]+\.txt"
_LABEL = re.compile(r'.*?"(?:pas)?(.*?)".*')
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")

has_images = has_adjacent_images


def find(files: list[Path], root: Path) -> list[Path]:
    """The text files that have the title of the format."""
    return filter_by_contents(files, ".txt", lambda head: "pascal annotation version" in head.lower())


def read(files: list[Path], request: Request) -> Dataset:
    """A sample for each file. For training, INRIA's images without people are added."""
    files = request.select_files(files)
    samples = [_read_file(file, id, request) for file, id in zip(files, make_image_ids(files), strict=True)]
    if request.purpose == "training" and request.path.is_dir():
        # INRIA's images without people have no label files. Its test protocol omits them.
        for directory in sorted({get_ancestor(file, 2) / "neg" for file in files}):
            samples += [
                make_sample(path, f"neg/{stem}", path, [])
                for stem, path in request.images.list_images(directory).items()
            ]
    return Dataset(request.name, samples, format="PASCAL text")


def _read_file(file: Path, id: str, request: Request) -> Sample:
    text = read_text(file)
    lines = [line.strip("# \t").lower().rpartition(":") for line in text.splitlines()]

    def parse_numbers(start: str) -> list[list[float]]:
        return [list(map(float, _NUMBER.findall(value))) for key, _, value in lines if key.startswith(start)]

    with wrap_read_errors(file, "PASCAL text labels"):
        labels = [key for key, _, _ in lines if key.startswith("bounding box")]
        if [count[:1] for count in parse_numbers("objects with ground truth")] != [[len(labels)]]:
            raise ValueError(f"it holds {len(labels)} boxes, which is not the number that it states")
        [(left, top)] = parse_numbers("top left pixel") or [[1, 1]]
        [(width, height, *_)] = parse_numbers("image size") or [[0, 0]]
        boxes = [
            (x1 - left, y1 - top, x2 - left + 1, y2 - top + 1)
            for x1, y1, x2, y2 in parse_numbers("bounding box")
        ]
    # PASperson and PASpersonWalking are people, and PAScar is a car.
    names = ["person" if re.search("person|pedestrian", key) else _LABEL.sub(r"\1", key) for key in labels]
    flags = request.get_flags(["person", *names])
    people = [box for box, name in zip(boxes, names, strict=True) if flags.get(name) is False]
    image = request.images.find_label_image(file)
    exhaustive = "might be other objects" not in text
    return make_sample(file, id, image, people, size=(int(width), int(height)), exhaustive=exhaustive)
