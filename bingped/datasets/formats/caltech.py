"""The Caltech benchmark: .vbb labels, or their text exports, for every 30th frame of .seq videos."""

import re
from collections.abc import Callable
from math import inf
from pathlib import Path

import numpy as np

from bingped.boxes.geometry import convert_xywh_to_xyxy
from bingped.datasets.dataset import Dataset, Sample
from bingped.datasets.parsing.directories import filter_by_contents, filter_by_suffix, get_ancestor
from bingped.datasets.parsing.matfile import read_mat
from bingped.datasets.parsing.text import read_text, wrap_field_errors, wrap_read_errors
from bingped.datasets.parsing.videos import CALTECH_BORDER, VideoFrame, get_caltech_splits, get_video_name
from bingped.datasets.request import Request
from bingped.datasets.samples import compute_visibility, make_sample
from bingped.errors import BingpedError

RANK = 10
LAYOUT = r"(data-[^/]+/)?(annotation[^/]*/)?(set\d\d/)?([^/]+\.vbb|v\d{3}\.txt)"
STEP = 30
MAX_FRAMES = 10_000_000
_TEXT_HEADER = "% vbb version"
# The benchmark's copies of these sets have every frame evaluated, and no border rule.
_EVERY_FRAME = re.compile(r"/data-(inria|eth|tudbrussels)/", re.IGNORECASE)

Objects = list[tuple[str, np.ndarray]]
"""The label of each object in a frame, and the x, y, w, h of its full and then its visible box."""


def find(files: list[Path], root: Path) -> list[Path]:
    """The .vbb files, and the text exports that have no .vbb beside them."""
    binary_files = filter_by_suffix(files, ".vbb")
    text_files = filter_by_contents(files, ".txt", lambda head: head.lstrip().startswith(_TEXT_HEADER))
    return sorted({file.with_suffix(""): file for file in [*text_files, *binary_files]}.values())


def has_images(files: list[Path], root: Path) -> bool:
    """Whether videos or exported frames are beside the labels."""
    patterns = ("videos", "images", "set[0-9][0-9]/*.seq")
    return any(
        any(get_ancestor(file, levels).glob(pattern))
        for file in files[:1]
        for levels in (2, 3)
        for pattern in patterns
    )


def read(files: list[Path], request: Request) -> Dataset:
    """A sample for each evaluated frame of the selected videos."""
    names = {file: get_video_name(file.absolute()) for file in files}
    other_benchmark = _EVERY_FRAME.search(files[0].absolute().as_posix())
    step = 1 if other_benchmark else STEP

    def get_splits(file: Path) -> list[str]:
        splits = get_caltech_splits(names[file])
        if other_benchmark and splits:  # INRIA trains on set00; ETH and TUD-Brussels only test.
            splits[1] = "train" if (other_benchmark[1].lower(), splits[0]) == ("inria", "set00") else "test"
        return splits

    videos, samples = dict.fromkeys(names.values(), inf), []
    for file in request.select_split(files, get_splits, can_defer=False):
        with wrap_read_errors(file, "Caltech labels"), np.errstate(all="ignore"):
            if videos[names[file]] != inf:
                raise ValueError(f"another file has labels for {names[file]} too; name the directory of one")
            with wrap_field_errors(file, "Caltech labels"):
                length, get_objects = (_read_binary if file.suffix.lower() == ".vbb" else _read_text)(file)
                frames = {frame: get_objects(frame) for frame in range(step - 1, length, step)}
            videos[names[file]] = length
            locate = _make_frame_locator(file, names[file], request)
            for frame, objects in frames.items():
                flags = request.get_flags(["person", *(label for label, _ in objects)])
                samples.append(
                    _make_sample(file, VideoFrame(names[file], frame), *locate(frame), objects, flags)
                )
    if "cyclist" in request.class_names and not other_benchmark:
        raise BingpedError(f"{request.path}: these are KAIST's .vbb files; name its XML, bbGt or JSON labels")
    return Dataset(
        request.name,
        samples,
        format="Caltech",
        border=None if other_benchmark else CALTECH_BORDER,
        videos=videos,
    )


def _make_sample(
    file: Path,
    video_frame: VideoFrame,
    path: Path,
    frame: int | None,
    objects: Objects,
    flags: dict[str, bool],
) -> Sample:
    boxes = np.array([box for label, box in objects if label in flags]).reshape(-1, 8)
    return make_sample(
        file,
        _format_frame_id(*video_frame),
        path,
        convert_xywh_to_xyxy(boxes[:, :4]),
        [flags[label] for label, _ in objects if label in flags],
        compute_visibility(boxes[:, :4], boxes[:, 4:]),
        frame=frame,
        occluded=boxes[:, 4:].any(axis=1),
        video_frame=video_frame,
    )


def _format_frame_id(video: str, frame: int) -> str:
    return f"{video.replace('/', '_')}_I{frame:05}"


def _make_frame_locator(file: Path, video: str, request: Request) -> Callable[[int], tuple[Path, int | None]]:
    """Return a function from a frame index to its video and index, or else to its exported image."""
    root = get_ancestor(file, 3 if "/" in video else 2)
    directories = (
        [request.images.directory] if request.images.directory else [root / "videos", root, root / "images"]
    )
    sibling_videos = [] if request.images.directory else [file.with_suffix(".seq")]
    videos = [*(directory / f"{video}.seq" for directory in directories), *sibling_videos]
    if seq := next((path for path in videos if path.is_file()), None):
        return lambda frame: (seq, frame)

    # Searching is slow, so it is skipped where no frames were exported, as when only scoring results.
    if not request.images.directory and not (root / "images").is_dir():
        return lambda frame: (videos[0], frame)

    def locate_exported_frame(frame: int) -> tuple[Path, int | None]:
        image = request.images.find_exported_frame(request.images.directory or root, VideoFrame(video, frame))
        return (image, None) if image else (videos[0], frame)

    return locate_exported_frame


def _read_binary(file: Path) -> tuple[int, Callable[[int], Objects]]:
    """The number of frames, and a function that gives one frame's objects. Only that frame is decoded."""
    variables = read_mat(file)
    [video], _ = variables["A"], variables["vers"]  # A file truncated between its two variables lacks one.
    frames, labels = video["objLists"], list(video["objLbl"])
    if video["nFrame"].item() != len(frames):
        raise ValueError(f"it declares {video['nFrame'].item():g} frames, but holds {len(frames)}")

    def parse_object(item: dict[str, np.ndarray]) -> tuple[str, np.ndarray]:
        id = item["id"].item()
        if not 1 <= id <= len(labels):
            raise ValueError(f"an object has the unknown id {id:g}")
        visible = item["posv"].reshape(4) if item["posv"].size else np.zeros(4)
        return labels[int(id) - 1].strip(), np.concatenate([item["pos"].reshape(4), visible])

    return len(frames), lambda frame: [parse_object(item) for item in frames[frame]]


def _read_text(file: Path) -> tuple[int, Callable[[int], Objects]]:
    """The same for the text export of a .vbb file."""
    head, *blocks = re.split(r"lbl='", read_text(file))
    counts = dict(re.findall(r"\b(nFrame|n)=(\d+)", head))
    length = int(counts["nFrame"])
    if len(blocks) != int(counts["n"]) or length > MAX_FRAMES:
        raise ValueError(f"it declares {counts['n']} objects in {length} frames, but holds {len(blocks)}")
    tracks = []
    for block in blocks:
        span = dict(re.findall(r"\b(str|end)=(\d+)", block.partition("\n")[0]))
        lists = dict(re.findall(r"^\s*(\w+) ?=\[([^]]*)]", block, re.MULTILINE))
        frames = range(int(span["str"]) - 1, int(span["end"]))
        boxes = [
            np.array(lists[key].replace(";", " ").split(), float).reshape(-1, 4) for key in ("pos", "posv")
        ]
        if not len(frames) == len(boxes[0]) == len(lists["lock"].split()):
            raise ValueError("an object has not one box for each of its frames")
        tracks.append((block.partition("'")[0], frames, np.hstack(boxes)))
    return length, lambda frame: [
        (label, boxes[frame - frame_range[0]]) for label, frame_range, boxes in tracks if frame in frame_range
    ]
