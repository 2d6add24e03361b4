"""The KAIST multispectral benchmark: its test JSON, or XML or bbGt files for single frames."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from math import inf
from pathlib import Path

import numpy as np

from bingped.boxes.geometry import convert_xywh_to_xyxy
from bingped.datasets.dataset import Dataset, Sample
from bingped.datasets.formats import bbgt, coco
from bingped.datasets.layouts import SPLIT_DIRECTORIES, find_labels_root
from bingped.datasets.parsing.directories import filter_by_contents, filter_by_suffix, group_by_directory
from bingped.datasets.parsing.text import read_json, read_text, read_xml, wrap_field_errors
from bingped.datasets.parsing.videos import VideoFrame, get_caltech_splits, parse_video_frame
from bingped.datasets.request import Request
from bingped.datasets.samples import convert_occlusion_grades, make_sample, select_rows
from bingped.errors import BingpedError
from bingped.frames.headers import read_image_size

RANK = 18
LAYOUT = rf"{coco.LAYOUT}|{SPLIT_DIRECTORIES}annotation[^/]*/.*set\d\d[/_]v\d{{3}}.*\.(xml|txt)"
SIZE = (640, 512)
STEP = 20
_NIGHT = ("set03", "set04", "set05", "set09", "set10", "set11")
_FRAME_IN_JSON = re.compile(r'"(im|file)_name"\s*:\s*"[^"]*set\d\d\\?[/_]V\d{3}')
_XML = re.compile(r"<annotation>.*(KAIST|<occlusion>)", re.DOTALL)
# In bbGt text, only KAIST has cyclists and occlusion 2, and only Caltech has visible boxes.
_KAIST_ROW = re.compile(r"^\W*(cyclist\b|[a-z?]+([\s,;]+[-\d.]+){4}[\s,;]+2\b)", re.MULTILINE | re.IGNORECASE)
_CALTECH_ROW = re.compile(r"^\W*[a-z?]+([\s,;]+[-\d.]+){7}[\s,;]+[1-9]", re.MULTILINE | re.IGNORECASE)


def find(files: list[Path], root: Path) -> list[Path]:
    """The JSON, XML or bbGt files that label KAIST's frames."""
    if matches := [file for file in coco.find(files, root) if _is_json(file)]:
        return matches
    directories = group_by_directory(filter_by_suffix(files, ".xml", ".txt"))
    frames = [
        f for group in directories if _parse_frame(group[len(group) // 2]) for f in group if _parse_frame(f)
    ]
    if matches := filter_by_contents(frames, ".xml", _XML.search):
        return matches
    matches = bbgt.find(frames, root)
    return matches if matches and _is_bbgt(matches) else []


def has_images(files: list[Path], root: Path) -> bool:
    """Whether `images/` or the sets themselves are in `root`."""
    return (root / "images").is_dir() or any(root.glob("set[0-9][0-9]"))


def read(files: list[Path], request: Request) -> Dataset:
    """The selected frames. The split `lwir` selects the thermal images."""
    words = (request.split or "").lower().split(",")
    thermal, request.regions = "lwir" in words, ("cyclist",)
    request.split = ",".join(word for word in words if word != "lwir") or None
    if files[0].suffix.lower() == ".json":
        dataset = _read_json(files, request, thermal)
    else:
        dataset = _read_frames(files, request, thermal)
    if thermal:
        request.split = ",".join(filter(None, [request.split, "lwir"]))
    return replace(dataset, name=request.name, format="KAIST", protocol="kaist")


def _parse_frame(file: Path) -> VideoFrame | None:
    frame = parse_video_frame(file.absolute())
    return frame if frame and "/" in frame.video else None


def _is_json(file: Path) -> bool:
    if not re.search(r'KAIST|"occlusion"|"height"\s*:\s*512\b', read_text(file, 65536)):
        return False
    return bool(_FRAME_IN_JSON.search(read_text(file)))


def _is_bbgt(files: list[Path]) -> bool:
    """Caltech's frames have the same names, so the rows, the frames' numbers or an image decide."""
    for file in files[:: len(files) // 300 + 1]:
        text = read_text(file)
        if _KAIST_ROW.search(text) or _CALTECH_ROW.search(text):
            return bool(_KAIST_ROW.search(text))
    frames = [frame for file in files if (frame := _parse_frame(file))]
    if size := read_image_size(_make_image_locator(files[0], Request(files[0]), thermal=False)(frames[0])):
        return size == SIZE
    steps = np.gcd.reduce([number + 1 for _, number in frames])
    return bool(steps % STEP == 0 and steps % 30) or "kaist" in str(files[0].absolute()).lower()


def _get_splits(video: str) -> list[str]:
    """The splits that a video belongs to, such as set09, test, test-night and night."""
    directory, split = get_caltech_splits(video)
    time = "night" if directory in _NIGHT else "day"
    return [directory, split, f"{split}-{time}", *([time] if split == "test" else [])]


def _make_image_locator(label: Path, request: Request, thermal: bool) -> Callable[[VideoFrame], Path]:
    """Images are in `set06/V000/visible/` and `lwir/`, or in one directory with the video in their names."""
    labels = find_labels_root(label.parent)
    dataset_root = labels.directory.parent if labels else label.parent
    roots = (
        [request.images.directory]
        if request.images.directory
        else [dataset_root / "images", dataset_root, label.parent / "images"]
    )
    spectra = ["lwir"] if thermal else ["visible", "", "lwir"]

    @cache
    def list_candidates(video: str) -> list[tuple[dict[str, Path], str]]:
        flat_name = f"{video.replace('/', '_')}_I{{:05}}"
        return [
            (request.images.list_images(directory), name)
            for spectrum in spectra
            for root in roots
            for directory, name in (
                (root / video / spectrum, "I{:05}"),
                (root / spectrum, flat_name),
                (root, f"{flat_name}_{spectrum}"),
            )
            if request.images.list_images(directory)
        ]

    def find_image(frame: VideoFrame) -> Path:
        video, number = frame
        matches = (images.get(name.format(number)) for images, name in list_candidates(video))
        return next(filter(None, matches), None) or roots[0] / f"{video}/{spectra[0]}/I{number:05}.jpg"

    return find_image


def _read_json(files: list[Path], request: Request, thermal: bool) -> Dataset:
    file = files[0] if len(files) == 1 else request.select_single_file(files)
    grades = dict(enumerate(convert_occlusion_grades(np.arange(3)).tolist()))
    full_dataset = coco.parse_dataset(read_json(file), file, request, grades)
    frames = {sample: sample.video_frame for sample in full_dataset.samples if sample.video_frame}
    if len(frames) < len(full_dataset.samples):
        raise BingpedError(f"{file}: KAIST's images need names such as set06/V000/I00019")
    locate_image = _make_image_locator(file, request, thermal)
    samples = [
        s if s.path.suffix and s.path.is_file() else replace(s, path=locate_image(frames[s]))
        for s in request.select_split(
            full_dataset.samples, lambda sample: _get_splits(frames[sample].video), can_defer=False
        )
    ]
    unread_ids = frozenset({sample.id for sample in full_dataset.samples} - {sample.id for sample in samples})
    return replace(
        full_dataset,
        samples=samples,
        unread_ids=unread_ids,
        videos={video: inf for video, _ in frames.values()},
    )


def _read_frames(files: list[Path], request: Request, thermal: bool) -> Dataset:
    # The paired labels have a directory for each spectrum.
    spectrum_files = [
        file for file in files if file.parent.name != ("visible" if thermal else "lwir")
    ] or files
    labels: dict[VideoFrame, Path] = {}
    for file in spectrum_files:
        if (frame := _parse_frame(file)) and labels.setdefault(frame, file) != file:
            raise BingpedError(f"{labels[frame]} and {file} label one frame; name the directory of one")
    test_frames = sorted(frame for frame in labels if "test" in _get_splits(frame.video))
    # Some copies label every frame, but the benchmark tests only every 20th.
    if any(all((video, n) in labels for n in range(STEP)) for video, number in test_frames if not number):
        test_frames = [frame for frame in test_frames if (frame.number + 1) % STEP == 0]
    # Results number the test frames in this order, as the JSON labels do.
    ids: dict[VideoFrame, int | str] = {frame: index for index, frame in enumerate(test_frames)}
    ids |= {f: f"{f.video}/I{f.number:05}" for f in sorted(labels) if "train" in _get_splits(f.video)}
    frames = request.select_split(list(ids), lambda frame: _get_splits(frame.video), can_defer=False)
    read_file = _read_xml if files[0].suffix.lower() == ".xml" else bbgt.read_file
    tables = [read_file(labels[frame]) for frame in frames]
    flags = request.get_flags({"person", *(name for names, _ in tables for name in names)})
    samples: list[Sample] = []
    locate_image = _make_image_locator(files[0], request, thermal)
    for frame, (names, table) in zip(frames, tables, strict=True):
        table, ignore = select_rows(table, names, flags)
        boxes = (
            convert_xywh_to_xyxy(table[:, :4]),
            ignore | (table[:, -1] != 0),
            convert_occlusion_grades(table[:, 4]),
        )
        samples.append(
            make_sample(labels[frame], ids[frame], locate_image(frame), *boxes, size=SIZE, video_frame=frame)
        )
    unread_ids = frozenset(ids.values()) - {sample.id for sample in samples}
    return Dataset("", samples, unread_ids=unread_ids, videos={video: inf for video, _ in labels})


def _read_xml(file: Path) -> tuple[list[str], np.ndarray]:
    """The names, and rows of x, y, w, h, occlusion and ignore. Some copies give corners, without a shift."""
    names, rows = [], []
    with wrap_field_errors(file, "KAIST labels"):
        for item in read_xml(file).iterfind("object"):
            fields = {child.tag: (child.text or "").strip() for child in [*item, *item.iterfind("bndbox/*")]}
            corners = "xmin" in fields
            x, y, w, h = (
                float(fields[key]) for key in (("xmin", "ymin", "xmax", "ymax") if corners else "xywh")
            )
            flag_values = (float(fields.get(key) or 0) for key in ("occlusion", "difficult"))
            rows.append([x, y, w - x * corners, h - y * corners, *flag_values])
            names.append(fields["name"])
    return names, np.array(rows).reshape(-1, 6)
