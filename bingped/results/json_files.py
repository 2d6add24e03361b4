"""Results as JSON: COCO's, our JSON Lines, and CrowdHuman's lines."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from bingped.boxes.geometry import convert_xywh_to_xyxy
from bingped.datasets.parsing import coco
from bingped.datasets.parsing.text import (
    iter_json_lines,
    normalize_id,
    read_json,
    read_text,
    wrap_field_errors,
)
from bingped.errors import BingpedError
from bingped.frames.suffixes import has_suffix
from bingped.results.entries import ResultFile, make_boxes, make_entry, normalize_category, split_by_category

# Keys of a JSON line that may hold a class for each box, names first.
_CLASS_KEYS = (
    *("class_names", "names", "labels", "classes", "categories", "class_ids", "category_ids"),
    *("class_name", "label", "class", "cls", "class_id", "category_id"),
)
_TRACK_KEYS = ("ids", "track_ids", "track_id", "tracker_id")


def is_json_lines(path: Path) -> bool:
    """Whether the file has a JSON object for each frame, judging by its suffix or its start."""
    return has_suffix(path.name, (".jsonl", ".odgt")) or bool(
        re.match(r'\s*{.*"(scores|boxes|dtboxes)"', read_text(path, 4096), re.DOTALL)
    )


def is_json(path: Path) -> bool:
    """Whether the file is JSON, judging by its suffix or its start."""
    return path.suffix.lower() == ".json" or read_text(path, 4096).lstrip()[:1] in ("[", "{")


def read_json_lines(path: Path) -> ResultFile:
    """Read our own lines, or CrowdHuman's, which have an `ID` and a list of `dtboxes`."""
    entries = []
    for location, row in iter_json_lines(path):
        with wrap_field_errors(location, "JSON Lines results"):
            if crowdhuman := "dtboxes" in row:
                detections, source = row["dtboxes"], f"{row['ID']}.jpg"
                rows, scores = [box["box"] for box in detections], [box["score"] for box in detections]
                classes, ids = [box.get("tag") for box in detections], None
            else:
                rows, scores, source = row["boxes"], row["scores"], str(row["source"])
                classes = next((row[key] for key in _CLASS_KEYS if isinstance(row.get(key), list)), [])
                ids = next((row[key] for key in _TRACK_KEYS if isinstance(row.get(key), list)), None)
            table, values = np.array(rows, float).reshape(len(rows), 4), np.array(scores, float)
            frame, size, classes = (
                int(row.get("frame") or 0),
                coco.get_image_size(row),
                list(map(str, classes)),
            )
            if classes and len(classes) != len(rows):
                raise ValueError("it has not one class for each box")
        boxes = make_boxes(convert_xywh_to_xyxy(table) if crowdhuman else table, values, location, ids)
        for category, category_boxes in split_by_category(
            boxes, [None if name == "None" else name for name in classes]
        ):
            entries.append(make_entry(category_boxes, source, frame, size=size, category=category))
    return ResultFile(path, entries, lists_empty_frames=True)


def read_coco(path: Path) -> ResultFile:
    """Read a list of boxes, or a whole COCO file, whose own lists then say what its ids mean."""
    document = read_json(path)
    rows: dict[tuple[Any, Any, Any], list[tuple[float, ...]]] = defaultdict(list)
    track_ids = defaultdict(list)
    with wrap_field_errors(path, "COCO results"):
        coco_document = document if isinstance(document, dict) else {"annotations": document}
        for item in coco_document["annotations"]:
            x, y, width, height = item["bbox"]
            key = item["image_id"], item.get("file_name"), item.get("category_id")
            rows[key].append((x, y, width, height, item["score"]))
            if "track_id" in item:
                track_ids[key].append(item["track_id"])
        tables = [np.array(group, float).reshape(len(group), 5) for group in rows.values()]
        listed = {str(image["id"]): image for image in coco_document.get("images") or ()}
        names = {
            id: coco.get_image_name(image)
            for id, image in listed.items()
            if image.keys() & {"file_name", "im_name"}
        }
        sizes = {id: coco.get_image_size(image) for id, image in listed.items()}
        has_names = all("name" in category for category in coco_document.get("categories") or ())
        classes = (
            {normalize_id(id): name for id, name in coco.get_class_names(coco_document).items()}
            if has_names
            else {}
        )
    by_plain_id, entries = {normalize_id(id): id for id in listed}, []
    for (id, name, category), table in zip(rows, tables, strict=True):
        ids = track_ids.get((id, name, category))
        boxes = make_boxes(convert_xywh_to_xyxy(table[:, :4]), table[:, 4], f"{path}, image {id}", ids)
        listed_id = str(id) if str(id) in listed else by_plain_id.get(normalize_id(id), "")
        if listed and not listed_id:
            raise BingpedError(f"{path}: a box belongs to image {id!r}, which is not listed")
        name = name or names.get(listed_id)
        # Where frames have no ids, `extract` writes `photo.jpg` or `clip.mp4#12`.
        video = re.fullmatch(r"(.+)#(\d+)", str(id))
        source, frame = (video[1], int(video[2])) if video else (str(name or id), 0)
        fields = {
            "id": id,
            "category": normalize_category(category),
            "size": sizes.get(listed_id),
            "named": bool(name),
        }
        entries.append(make_entry(boxes, source, frame, **fields))
    # Ultralytics names the file in each box, and counts classes from 1.
    ultralytics = not listed and all(name for _, name, _ in rows)
    return ResultFile(path, entries, classes=classes, first_class=1 if ultralytics else None)
