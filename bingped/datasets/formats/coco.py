"""COCO JSON, with LVIS's mark for incomplete labels and the fields that CityPersons adds."""

import os
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from bingped.datasets.dataset import Dataset
from bingped.datasets.image_finder import ImageFinder
from bingped.datasets.layouts import SPLIT_DIRECTORIES
from bingped.datasets.parsing.coco import get_class_names, get_image_name, get_image_size
from bingped.datasets.parsing.directories import filter_by_suffix
from bingped.datasets.parsing.text import normalize_id, read_json, read_text, wrap_field_errors
from bingped.datasets.parsing.videos import CALTECH_BORDER, parse_video_frame
from bingped.datasets.request import Request
from bingped.datasets.samples import enclose_rotated_box, make_sample
from bingped.errors import BingpedError

RANK = 20
LAYOUT = rf"{SPLIT_DIRECTORIES}((ann?otation|label)[^/]*/)?[^/]+\.json"
_KEYS = re.compile(r'"(images|annotations|categories)"\s*:\s*\[')
_FILE_NAME = re.compile(r'"(file_name|im_name|coco_url)"\s*:\s*("(?:[^"\\]|\\.)*")')
_LABEL_FILE_NAME = re.compile(r"ann?otation|label|instances|coco|train|val|test", re.IGNORECASE)


def find(files: list[Path], root: Path) -> list[Path]:
    """The JSON files that have a list of images, annotations or categories near their start."""
    heads = ((file, read_text(file, 65536)) for file in filter_by_suffix(files, ".json"))
    return [file for file, head in heads if head.lstrip()[:1] == "{" and _KEYS.search(head)]


def has_images(files: list[Path], root: Path) -> bool:
    """Whether an image that one of the files lists is inside `root`.

    It must be in `images/` or `data/`, unless the file has a name that is usual for labels.
    """
    for file in files:
        with wrap_field_errors(file, "COCO labels"):
            fields = islice(_FILE_NAME.finditer(read_text(file)), 1000)
            names = [get_image_name({field[1]: orjson.loads(field[2])}) for field in fields]
        for path in ImageFinder().find_listed_images(file, names, _parse_split(file)):
            if path.is_relative_to(root) and os.path.isfile(path):  # noqa: PTH113 - it never raises.
                top_directory = path.relative_to(root).parts[0].lower()
                if top_directory in ("images", "data") or _LABEL_FILE_NAME.search(
                    str(file.relative_to(root))
                ):
                    return True
                break
    return False


def read(files: list[Path], request: Request) -> Dataset:
    """The data set of one file. CityPersons' and Caltech's frames get their benchmark's rules."""
    file = request.select_single_file(files)
    document = read_json(file)
    dataset = parse_dataset(document, file, request)
    if any("im_name" in image or "leftImg8bit" in get_image_name(image) for image in document["images"][:1]):
        if dataset.samples[0].video_frame:  # Caltech's frames, in CityPersons' form.
            return replace(dataset, border=CALTECH_BORDER)
        return replace(dataset, format="CityPersons", protocol="citypersons")
    return dataset


def parse_dataset(
    document: Any, file: Path, request: Request, occlusion: Mapping[int, float] | None = None
) -> Dataset:
    """The data set in `document`, which was read from `file`.

    `occlusion` gives the visibility for each value of the field of that name, if the benchmark defines it.
    """
    with wrap_field_errors(file, "COCO labels"):
        images, annotations = document["images"], document.get("annotations") or []
        ids, names = [image["id"] for image in images], list(map(get_image_name, images))
        sizes = list(map(get_image_size, images))
        non_exhaustive_ids = [list(image.get("not_exhaustive_category_ids") or ()) for image in images]
        image_ids, category_ids = (
            [a["image_id"] for a in annotations],
            [a.get("category_id") for a in annotations],
        )
        counts, classes = Counter(category_ids), get_class_names(document)
    if not classes:
        if len(set(map(normalize_id, counts))) > 1:
            raise BingpedError(f"{file}: has boxes of several categories, but no list that names them")
        classes = {1 if not category_ids or category_ids[0] is None else category_ids[0]: "person"}
    by_id = request.get_flags_by_id(classes)
    by_plain_id = {normalize_id(id): id for id in classes}
    if unknown := {normalize_id(id) for id in counts if id is not None} - by_plain_id.keys():
        raise BingpedError(f"{file}: a box has category {min(unknown)}, which is not listed")
    people = [id for id in by_id if not by_id[id]]
    flags = {id: False if id is None else by_id.get(by_plain_id[normalize_id(id)]) for id in counts}

    # Ids are compared verbatim, unless the two lists format them differently.
    normalize = str if set(map(str, image_ids)) <= set(map(str, ids)) else normalize_id
    rows: dict[str, list[list[float]]] = {normalize(id): [] for id in ids}
    if len(rows) < len(images):
        raise BingpedError(f"{file}: several images have the same id")
    with wrap_field_errors(file, "COCO labels"):
        # CVAT sets iscrowd on every mask, to say that it is run-length encoded.
        crowds = [
            a
            for a, id in zip(annotations, category_ids, strict=True)
            if flags[id] is False and a.get("iscrowd")
        ]
        has_cvat_masks = bool(crowds) and all(map(_is_cvat_mask, crowds))
        if has_cvat_masks:
            request.notes.append(f"{len(crowds)} CVAT masks with iscrowd=1 count as people")
        ignore_keys = ("ignore",) if has_cvat_masks else ("iscrowd", "ignore")
        for annotation, image_id, category in zip(annotations, image_ids, category_ids, strict=True):
            if (image_rows := rows.get(normalize(image_id))) is None:
                raise BingpedError(f"{file}: a box belongs to image {image_id!r}, which is not listed")
            if (region := flags[category]) is not None:
                x, y, width, height = map(float, annotation["bbox"])
                region = region or any(float(annotation.get(key) or 0) for key in ignore_keys)
                visibility = (
                    occlusion[annotation.get("occlusion", 0)] if occlusion else _get_visibility(annotation)
                )
                rotation = float(_get_attributes(annotation).get("rotation") or 0)
                image_rows.append(
                    [*enclose_rotated_box((x, y, x + width, y + height), rotation), region, visibility]
                )

    samples, person_ids = [], set(map(normalize_id, people))
    paths = request.images.find_listed_images(file, names, _parse_split(file))
    for id, path, size, incomplete, boxes in zip(
        ids, paths, sizes, non_exhaustive_ids, rows.values(), strict=True
    ):
        table = np.array(boxes, np.float64).reshape(-1, 6)
        labels = table[:, :4], *table[:, 4:].T
        exhaustive = person_ids.isdisjoint(map(normalize_id, incomplete))
        location = f"{file}, image {id}"
        samples.append(
            make_sample(
                location,
                id,
                path,
                *labels,
                size=size,
                video_frame=parse_video_frame(path),
                exhaustive=exhaustive,
            )
        )
    most_common_id = max(
        people,
        key=lambda id: sum(n for k, n in counts.items() if normalize_id(k) == normalize_id(id)),
        default=1,
    )
    return Dataset(
        str(file),
        samples,
        most_common_id,
        "COCO",
        other_ids=frozenset(classes.keys() - people),
        classes=classes,
        person_ids=frozenset(people),
    )


def _get_attributes(annotation: dict[str, Any]) -> dict[str, Any]:
    """Return the `attributes` object that CVAT adds, or an empty one."""
    return attributes if isinstance(attributes := annotation.get("attributes"), dict) else {}


def _is_cvat_mask(annotation: dict[str, Any]) -> bool:
    return "occluded" in _get_attributes(annotation) and isinstance(annotation.get("segmentation"), dict)


def _parse_split(file: Path) -> str:
    return file.stem.removesuffix("_gt").rpartition("_")[2]  # instances_val2017, val_gt


def _get_visibility(annotation: dict[str, Any]) -> float:
    values = (annotation.get(key) for key in ("vis_ratio", "visibility"))
    return next((value for value in values if isinstance(value, int | float)), 1.0)
