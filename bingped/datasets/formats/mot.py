"""MOTChallenge: SEQUENCE/gt/gt.txt, with seqinfo.ini where there is one."""

import re
from collections.abc import Sequence
from math import inf
from pathlib import Path
from typing import Any

import numpy as np

from bingped.boxes.geometry import convert_xywh_to_xyxy
from bingped.datasets.dataset import Dataset, Sample, TrackLabels
from bingped.datasets.layouts import SPLIT_DIRECTORIES, SPLIT_NAME, iter_media_directories
from bingped.datasets.parsing.directories import filter_by_suffix, get_ancestor
from bingped.datasets.parsing.table import Table
from bingped.datasets.parsing.text import read_text, wrap_read_errors
from bingped.datasets.parsing.videos import (
    MAX_SEQUENCE_LENGTH,
    VideoFrame,
    get_video_name,
    group_rows_by_frame,
    number_frames,
    read_seqinfo,
    strip_mot17_detector,
)
from bingped.datasets.request import Request
from bingped.datasets.samples import make_sample
from bingped.errors import BingpedError

RANK = 70
LAYOUT = rf"{SPLIT_DIRECTORIES}([^/]+/)?(gt/)?gt\.txt"
# Pedestrians count. People on vehicles, static people, distractors, reflections and crowds are ignored.
_CLASSES = {1: "pedestrian", 2: "person on vehicle", 3: "car", 4: "bicycle", 5: "motorbike"}
_CLASSES |= {6: "non-motorised vehicle", 7: "static person", 8: "distractor", 12: "reflection", 13: "crowd"}
_CROWD = 13
_REGIONS = (2, 7, 8, 12, _CROWD)
_ROW = re.compile(r'^[\s"]*\d[\d.eE+]*([ \t,;|"]+[-+]?\d[\d.eE+-]*){5}', re.MULTILINE)


def find(files: list[Path], root: Path) -> list[Path]:
    """The files called gt.txt, or a named table with six or more numbers in a row."""
    if root.is_file():
        return [
            file
            for file in filter_by_suffix(files, ".txt", ".csv", ".tsv")
            if _ROW.search(read_text(file, 2048))
        ]
    return [file for file in filter_by_suffix(files, "gt.txt") if file.name.lower() == "gt.txt"]


def has_images(files: list[Path], root: Path) -> bool:
    """Whether the files belong to sequences, and `root` holds no other directories of images."""

    def is_sequence(directory: Path) -> bool:
        return (directory / "img1").is_dir() or (directory / "seqinfo.ini").is_file()

    return any(is_sequence(_get_sequence_directory(file)) for file in files) and (
        is_sequence(root)
        or all(is_sequence(f) or SPLIT_NAME.search(f.name.lower()) for f in iter_media_directories(root))
    )


def read(files: list[Path], request: Request) -> Dataset:
    """A sample for each frame of each sequence. MOT17's three copies of a sequence are read once."""
    videos, samples = {get_video_name(file.absolute()): inf for file in files}, []
    first_copies: dict[str, Path] = {}
    for file in request.select_files(files):
        name = get_video_name(file.absolute())
        if videos[name] != inf:
            raise BingpedError(
                f"{request.path}: holds two sequences called {name}; name the directory of one"
            )
        original = first_copies.setdefault(strip_mot17_detector(name), file)
        if original == file:
            sequence = _read_sequence(file, name, request)
            videos[name] = max(
                (sample.video_frame.number + 1 for sample in sequence if sample.video_frame), default=0
            )
            samples += sequence
        elif read_text(file).split() != read_text(original).split():
            raise BingpedError(
                f"{file} and {original} label one sequence, but differ; name the directory of one"
            )
    people = frozenset(id for id, region in _get_class_flags(files[0], "", request).items() if not region)
    return Dataset(request.name, samples, format="MOTChallenge", videos=videos, person_ids=people)


def _get_sequence_directory(file: Path) -> Path:
    return get_ancestor(file, 2 if file.absolute().parent.name.lower() == "gt" else 1)


def _read_sequence(file: Path, name: str, request: Request) -> list[Sample]:
    directory = _get_sequence_directory(file)
    ini = directory / "seqinfo.ini"
    info = read_seqinfo(ini)
    numbers, ids, xyxy, consider_flags, classes, visibility = _read_columns(file)
    with wrap_read_errors(ini, "sequence information"):
        length = int(info.get("seqlength", numbers.max(initial=0)))
        size = int(info.get("imwidth", 0)), int(info.get("imheight", 0))

    flags = _get_class_flags(file, name, request, np.unique(classes).astype(int).tolist())
    ignore = np.isin(classes, [id for id in flags if flags[id]]) | (consider_flags == 0)
    is_labelled = np.isin(classes, list(flags))
    rows = np.column_stack([numbers, xyxy - 1, ignore, np.where(visibility < 0, 1, visibility)])
    frames = group_rows_by_frame(rows[is_labelled], file)
    # TrackEval has no regions: a crowd is neither a target nor a distractor.
    distractor_classes = [id for id in flags if flags[id] and id != _CROWD]
    objects = np.column_stack(
        [numbers, xyxy - 1, ids, is_labelled & ~ignore, np.isin(classes, distractor_classes)]
    )
    objects_by_frame = (
        group_rows_by_frame(objects, file) if len(ids) and (ids[is_labelled & ~ignore] >= 0).all() else None
    )

    image_directory = directory / info.get("imdir", "img1")
    if named := request.images.directory:
        image_directory = next(
            filter(Path.is_dir, [named / name / image_directory.name, named / name, named])
        )
    paths = request.images.list_images(image_directory)
    images = {number - 1: paths[stem] for stem, number in number_frames(paths).items()}
    if not numbers.max(initial=0) <= max(length, max(images, default=0) + 1) <= MAX_SEQUENCE_LENGTH:
        raise BingpedError(
            f"{file}: has frames past the end of the sequence, or past {MAX_SEQUENCE_LENGTH:,}"
        )
    if images and request.path.is_dir():
        if missing_count := len(frames.keys() - images.keys()):
            request.notes.append(f"{missing_count} labelled frames of {name} have no image, and are omitted")
    else:
        suffix = info.get("imext", ".jpg")
        images = {
            frame: image_directory / f"{frame + 1:06}{suffix}"
            for frame in range(length)
            if frame not in images
        } | images

    samples = []
    for frame in sorted(images):
        boxes = frames.get(frame, rows[:0, 1:])
        labels, id = (boxes[:, :4], boxes[:, 4], boxes[:, 5]), f"{name}/{frame + 1:06}"
        tracks = None
        if objects_by_frame is not None:
            table = objects_by_frame.get(frame, objects[:0, 1:])
            tracks = TrackLabels(table[:, :4], table[:, 4].astype(int), table[:, 5] > 0, table[:, 6] > 0)
        fields: dict[str, Any] = {"size": size, "video_frame": VideoFrame(name, frame), "tracks": tracks}
        samples.append(make_sample(file, id, images[frame], *labels, **fields))
    return samples


def _read_columns(file: Path) -> tuple[np.ndarray, ...]:
    """For N rows: frame numbers, ids, (N, 4) corners, the flags to consider a box, classes and visibility."""
    table = Table(file, "MOTChallenge labels")
    if "frame" in table.named_columns:
        named = table.read_named_columns(text_columns=())
        optional_columns = (
            named.get(key, np.ones(len(named["xyxy"]))) for key in ("score", "class", "visibility")
        )
        consider_flags, classes, visibility = optional_columns
        names, ids = np.unique(named.get("track", np.full(len(classes), "-1")), return_inverse=True)
        ids[names[ids] == "-1"] = -1
        return (
            named["frame"],
            ids,
            named["xyxy"],
            consider_flags,
            np.where(classes < 0, 1, classes),
            visibility,
        )
    rows = table.read_numbers(6)
    if rows.shape[1] > 7 and (rows[:, 7] % 1).any():  # A world coordinate, since no class has decimals.
        rows = rows[:, :7]
    elif rows.shape[1] >= 10 and not file.with_name("labels.txt").is_file():
        # MOT15 ends with world coordinates, or one placeholder three times.
        last = rows[:, 7:]
        if rows.shape[1] > 10 or not ((last[:, 0] < 0).all() or (last == last[:1, :1]).all()):
            raise table.make_error(
                f"it has {rows.shape[1]} columns, but does not end with MOT15's world coordinates. "
                "If the eighth is a class, as in VisDrone, save the file as annotations/SEQUENCE.txt"
            )
        rows = rows[:, :7]
    consider_flags, classes, visibility = np.pad(rows, ((0, 0), (0, 3)), constant_values=1)[:, 6:9].T
    return (
        rows[:, 0],
        rows[:, 1],
        convert_xywh_to_xyxy(rows[:, 2:6]),
        consider_flags,
        np.where(classes < 0, 1, classes),
        visibility,
    )


def _get_class_flags(
    file: Path, name: str, request: Request, used_ids: Sequence[int] = ()
) -> dict[int, bool]:
    """The ignore flag of each class id: by CVAT's labels.txt if there is one, else by the benchmark's."""
    listing = file.with_name("labels.txt")
    if listing != file and listing.is_file():
        return request.get_flags_by_id(dict(enumerate(filter(str.strip, read_text(listing).splitlines()), 1)))
    regions = (*_REGIONS, 6) if name.startswith("MOT20") else _REGIONS
    return dict.fromkeys(regions, True) | request.get_flags_by_id({id: str(id) for id in used_ids} | _CLASSES)
