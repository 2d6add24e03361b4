"""CrowdHuman's .odgt: a JSON line for each image. Its full boxes are used, with their visible fraction."""

from pathlib import Path

import numpy as np

from bingped.boxes.geometry import convert_xywh_to_xyxy
from bingped.datasets.dataset import Dataset
from bingped.datasets.layouts import IMAGE_DIRECTORIES, SPLIT_DIRECTORIES
from bingped.datasets.parsing.coco import get_image_size
from bingped.datasets.parsing.directories import filter_by_suffix
from bingped.datasets.parsing.text import iter_json_lines, wrap_field_errors, wrap_read_errors
from bingped.datasets.request import Request
from bingped.datasets.samples import compute_visibility, make_sample
from bingped.errors import BingpedError

RANK = 17
LAYOUT = rf"{SPLIT_DIRECTORIES}(annotations?/)?annotation[^/]*\.odgt"


def find(files: list[Path], root: Path) -> list[Path]:
    """The .odgt files."""
    return filter_by_suffix(files, ".odgt")


def has_images(files: list[Path], root: Path) -> bool:
    """Whether a directory of images is in `root`, or one level down."""
    return any(any(root.glob(f"{prefix}{name}")) for name in IMAGE_DIRECTORIES for prefix in ("", "*/"))


def read(files: list[Path], request: Request) -> Dataset:
    """A sample for each line. Every tag but person is an ignore region."""
    file = request.select_single_file(files)
    ids, records = [], []
    for location, line in iter_json_lines(file):
        with wrap_field_errors(location, "CrowdHuman labels"):
            ids.append(str(line["ID"]))
            tags, rows = [], []
            for box in line["gtboxes"]:
                (x, y, w, h), (vx, vy, vw, vh) = box["fbox"], box.get("vbox") or box["fbox"]
                rows.append((x, y, w, h, vx, vy, vw, vh, (box.get("extra") or {}).get("ignore", 0)))
                tags.append(str(box["tag"]))
            records.append((location, tags, np.array(rows, np.float64).reshape(-1, 9), get_image_size(line)))
    if len(set(ids)) < len(ids):
        raise BingpedError(f"{file}: several lines have the same ID")
    flags = request.get_flags({"person", *(tag for _, tags, _, _ in records for tag in tags)})
    paths = request.images.find_listed_images(file, [f"{id}.jpg" for id in ids], file.stem.rpartition("_")[2])
    samples = []
    for id, path, (location, tags, table, size) in zip(ids, paths, records, strict=True):
        ignore = np.array([flags.get(tag, True) for tag in tags], bool) | (table[:, 8] != 0)
        with wrap_read_errors(location, "CrowdHuman labels"):
            visibility = compute_visibility(table[:, :4], table[:, 4:8].clip([-np.inf] * 2 + [0] * 2))
        size = size or request.read_size(path)
        samples.append(
            make_sample(location, id, path, convert_xywh_to_xyxy(table[:, :4]), ignore, visibility, size=size)
        )
    return Dataset(str(file), samples, format="CrowdHuman", protocol="crowdhuman")
