"""PASCAL VOC XML, one file per image, with the splits in ImageSets/Main."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bingped.datasets.dataset import Dataset
from bingped.datasets.layouts import SPLIT_DIRECTORIES, SPLIT_DIRECTORY, has_adjacent_images
from bingped.datasets.parsing.directories import filter_by_contents, get_ancestor
from bingped.datasets.parsing.text import read_xml, wrap_read_errors
from bingped.datasets.request import Request
from bingped.datasets.samples import enclose_rotated_box, make_image_ids, make_sample
from bingped.datasets.unsupported import get_conversion_hint
from bingped.errors import BingpedError

RANK = 40
LAYOUT = rf"(voc[^/]*/)*{SPLIT_DIRECTORIES}(ann?otation|label)[^/]*/.+\.xml|({SPLIT_DIRECTORY})+[^/]+\.xml"
_CORNERS = ("xmin", "ymin", "xmax", "ymax")


class _Object(NamedTuple):
    name: str
    xyxy: list[float]
    difficult: bool
    occluded: bool


has_images = has_adjacent_images


def find(files: list[Path], root: Path) -> list[Path]:
    """The XML files whose root is `<annotation>`."""
    return filter_by_contents(files, ".xml", lambda head: "<annotation>" in head or "<annotation " in head)


def read(files: list[Path], request: Request) -> Dataset:
    """A sample for each file of the selected split. Difficult people are ignore regions."""
    files = request.select_listed_files(files, get_ancestor(files[0], 2) / "ImageSets" / "Main")
    images = [_read_file(file) for file in files]
    flags = request.get_flags(item.name for *_, objects in images for item in objects)

    samples = []
    for file, id, (image_name, size, objects) in zip(files, make_image_ids(files), images, strict=True):
        selected = [item for item in objects if item.name in flags]
        # <filename> is often stale after a rename, so the label file's stem takes precedence.
        image = request.images.find_label_image(file, Path(image_name).stem)
        boxes, ignore = (
            [item.xyxy for item in selected],
            [flags[item.name] or item.difficult for item in selected],
        )
        occluded = np.array([item.occluded for item in selected], bool)
        samples.append(make_sample(file, id, image, boxes, ignore, size=size, occluded=occluded))
    return Dataset(request.name, samples, format="PASCAL VOC")


def _read_file(file: Path) -> tuple[str, tuple[int, int], list[_Object]]:
    with wrap_read_errors(file, "PASCAL VOC labels"):
        root = read_xml(file)
        width, height = (int(float(root.findtext(f"size/{side}") or 0)) for side in ("width", "height"))
        if root.find("object/polygon/pt") is not None and root.find("object/bndbox") is None:
            raise BingpedError(get_conversion_hint([file]) or f"{file}: has outlines, and no boxes")
        return (
            root.findtext("filename", "").strip(),
            (width, height),
            list(map(_parse_object, root.findall("object"))),
        )


def _parse_object(element: Any) -> _Object:
    # Only direct children count: a person's <part> has a name and a box of its own.
    fields = {child.tag: (child.text or "").strip() for child in [*element, *element.iterfind("bndbox/*")]}
    if missing := [key for key in ("name", *_CORNERS) if key not in fields]:
        raise ValueError(f"an object has no <{missing[0]}>")
    x1, y1, x2, y2 = (float(fields[key].replace(",", ".")) for key in _CORNERS)
    difficult, occluded = (fields.get(key, "").lower() in ("1", "true") for key in ("difficult", "occluded"))
    rotation = float(element.findtext("attributes/attribute[name='rotation']/value") or 0)  # From CVAT.
    xyxy = enclose_rotated_box((x1 - 1, y1 - 1, x2, y2), rotation)  # From 1, and inclusive.
    return _Object(fields["name"], xyxy, difficult, occluded)
