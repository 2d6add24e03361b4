"""Results as tables: CSV with a header, and the text of Caltech, KAIST, KITTI, MOTChallenge and YOLO."""

import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import numpy as np

from bingped.boxes.geometry import convert_xywh_to_xyxy
from bingped.datasets.parsing import kitti, yolo
from bingped.datasets.parsing.directories import filter_by_contents
from bingped.datasets.parsing.table import Table
from bingped.datasets.parsing.text import normalize_id
from bingped.datasets.parsing.videos import VideoFrame, get_video_name, group_rows_by_frame, parse_video_frame
from bingped.errors import BingpedError
from bingped.results.entries import (
    Entry,
    ResultFile,
    group_indices,
    make_boxes,
    make_entry,
    normalize_category,
    split_by_category,
)

_LABELLED_ROW = re.compile(r"\s*[a-z?]+([ \t,;]+-?\d[\d.e+-]*){5}\s*$", re.IGNORECASE | re.MULTILINE)


def read_text_files(path: Path, files: list[Path], keypoint_cells: int) -> ResultFile:
    """Read `files`, which are `path` itself or the text files in that directory."""
    if not files:
        raise BingpedError(f"{path}: holds no result files, such as set06/V000.txt or det.txt")
    # Logs and notes may be beside the files that a benchmark names.
    # TrackEval writes its summary beside a tracker's `data/`.
    files = [f for f in files if not f.name.endswith("_summary.txt")] or files
    files = [f for f in files if f.name.lower() == "det.txt" or "/" in get_video_name(f.absolute())] or files
    per_frame = all(parse_video_frame(file.absolute()) for file in files)
    per_video = not per_frame and (
        files[0].name.lower() == "det.txt" or "/" in get_video_name(files[0].absolute())
    )
    if not per_video and (per_image := yolo.find(files)):
        return _read_yolo(path, per_image, keypoint_cells)
    if per_image := kitti.find(files):
        return ResultFile(path, [entry for file in per_image for entry in _read_kitti(file)])
    if per_frame:
        read = (
            _read_kaist_frame
            if filter_by_contents(files, ".txt", _LABELLED_ROW.match)
            else _read_caltech_frame
        )
        return ResultFile(path, [entry for file in files for entry in read(file)], lists_empty_frames=True)
    entries: list[Entry] = []
    videos = []
    for file in files:
        table = Table(file, "results")
        if table.named_columns.keys() & {"image", "image_id"}:
            entries += _read_source_table(table, file)
        elif not table.named_columns and {"source", "image"} & {name.lower() for name in table.header}:
            raise table.make_error("it needs the columns x1, y1, x2, y2 or x, y, w, h")
        else:
            videos.append(get_video_name(file.absolute()))
            entries += _read_video_table(table, file, videos[-1])
    return ResultFile(path, entries, videos=videos)


def _read_named_columns(table: Table, *required: str) -> dict[str, np.ndarray]:
    is_tracked = table.named_columns.keys() >= {"frame", "track"}  # Many trackers give no score.
    if missing := [
        name for name in (*required, *["score"] * (not is_tracked)) if name not in table.named_columns
    ]:
        raise table.make_error(f"it has no column {missing[0]}")
    columns = table.read_named_columns(
        text_columns=("class", "frame") if "frame" not in required else ("class",)
    )
    if "class" in columns and (blank := columns["class"] == "").any() and not blank.all():
        raise table.make_error("has no class, and others have", int(blank.argmax()))
    return {"score": np.ones(len(table))} | columns


def _read_source_table(table: Table, file: Path) -> Iterator[Entry]:
    """A table whose header names a column for the image or video."""
    columns = _read_named_columns(table)
    # In a table of images, a column `id` numbers the rows.
    ids = columns.get("track") if "frame" in columns else None
    boxes = make_boxes(columns["xyxy"], columns["score"], file, ids)
    blank = np.full(len(boxes), "", object)
    keys = (columns.get(name, blank).tolist() for name in ("image", "image_id", "frame", "class"))
    for (source, id, frame, category), rows in group_indices(zip(*keys, strict=True)).items():
        if not (number := normalize_id(frame) or "0").isdecimal() or not (source + id).strip():
            raise table.make_error("needs an image, or a video and a frame number from 0", rows[0])
        fields = {"id": None if source else id.strip(), "category": normalize_category(category)}
        yield make_entry(boxes[rows], (source or id).strip(), int(number), **fields)


def _read_video_table(table: Table, file: Path, name: str) -> Iterator[Entry]:
    """One video's rows of frame, x, y, w, h, score. MOT has an id after the frame, and pixels from 1."""
    if table.named_columns:
        columns = _read_named_columns(table, "frame")
        frames, scores, classes = columns["frame"], columns["score"], columns.get("class")
        xyxy, ids = columns["xyxy"] - ("track" in columns), columns.get("track")
    else:
        rows = table.read_numbers(6)
        is_mot = rows.shape[1] > 6
        if not is_mot and len(rows) and "/" not in name and _may_have_id_column(rows):
            raise table.make_error(
                "its six columns could be frame,id,x,y,w,h or frame,x,y,w,h,score; "
                "add the right one as a header"
            )
        x_column, origin = (2, 1) if is_mot else (1, 0)
        frames, scores, ids = rows[:, 0], rows[:, x_column + 4], rows[:, 1] if is_mot else None
        xyxy = convert_xywh_to_xyxy(rows[:, x_column : x_column + 4]) - origin
        # Trackers put a class where MOT15 has a world coordinate, or -1.
        classes = (
            rows[:, 7] if rows.shape[1] > 7 and not (rows[:, 7] % 1).any() and rows[:, 7].max() >= 0 else None
        )
    if ids is not None and len(set(ids.tolist())) == 1 and len(np.unique(frames)) < len(frames):
        ids = None  # One id for several boxes of a frame is a detector's placeholder.
    all_boxes = make_boxes(xyxy, scores, file, None if ids is None else ids.tolist())
    for frame, indices in group_rows_by_frame(
        np.column_stack([frames, np.arange(len(frames))]), file
    ).items():
        indices = indices[:, 0].astype(int)
        categories = () if classes is None else classes[indices].tolist()
        for category, boxes in split_by_category(all_boxes[indices], categories):
            yield Entry(boxes, video_frame=VideoFrame(name, frame), category=category)


def _may_have_id_column(rows: np.ndarray) -> bool:
    """Whether, in (N, 6) rows, the second column could be an id and the last a height in pixels."""
    return bool(not (rows[:, 1] % 1).any() and (rows[:, 5] > 1).all())


def _read_caltech_frame(file: Path) -> Iterator[Entry]:
    rows = Table(file, "Caltech results").read_numbers(5)
    if rows.shape[1] != 5:
        raise BingpedError(f"{file}: the results of one Caltech frame need rows of x, y, w, h, score")
    yield Entry(
        make_boxes(convert_xywh_to_xyxy(rows[:, :4]), rows[:, 4], file),
        video_frame=parse_video_frame(file.absolute()),
    )


def _read_kaist_frame(file: Path) -> Iterator[Entry]:
    """Rows of a class, corners and a score. The benchmark's MATLAB kit moves the corners by one pixel."""
    names, rows = Table(file, "KAIST results").read_labelled_rows((5,))
    table = np.array(rows).reshape(-1, 5)
    for category, boxes in split_by_category(make_boxes(table[:, :4] + 1, table[:, 4], file), names):
        yield Entry(boxes, video_frame=parse_video_frame(file.absolute()), category=category)


def _read_kitti(file: Path) -> Iterator[Entry]:
    names, table = kitti.read_file(file)
    for category, boxes in split_by_category(make_boxes(table[:, 3:7], table[:, 7], file), names):
        yield Entry(boxes, image=PurePosixPath(file.as_posix()), category=category)


def _read_yolo(path: Path, files: list[Path], keypoint_cells: int) -> ResultFile:
    entries = []
    tables = yolo.parse_result_rows(list(map(yolo.read_rows, files)), keypoint_cells, path)
    for file, table in zip(files, tables, strict=True):
        image = PurePosixPath(file.as_posix())
        for category, boxes in split_by_category(
            make_boxes(table[:, 1:5], table[:, 5], file, table[:, 6].tolist()), table[:, 0].tolist()
        ):
            entries.append(
                Entry(
                    boxes, image=image, video_frame=parse_video_frame(image), category=category, relative=True
                )
            )
    return ResultFile(path, entries, first_class=0)
