"""YOLO text: a label file for each image, and settings that name the classes and the splits."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from bingped.datasets.dataset import Dataset
from bingped.datasets.formats._yolo_settings import (
    SUFFIXES,
    Settings,
    find_nearest_settings,
    get_label_directories,
    read_settings,
    read_split_lists,
)
from bingped.datasets.image_finder import normalize_stem
from bingped.datasets.layouts import (
    IMAGE_DIRECTORIES,
    SPLIT_DIRECTORIES,
    SPLIT_DIRECTORY,
    SPLIT_NAME,
    find_labels_root,
    get_image_directories,
    has_adjacent_images,
)
from bingped.datasets.parsing import yolo as yolo_rows
from bingped.datasets.parsing.directories import (
    ANY_DEPTH,
    filter_by_suffix,
    iter_files,
    list_label_candidates,
)
from bingped.datasets.request import Request
from bingped.datasets.samples import make_image_ids, make_sample, select_rows
from bingped.errors import BingpedError
from bingped.frames.suffixes import IMAGE_SUFFIXES, has_suffix
from bingped.runtime.progress import format_count

RANK = 60
LAYOUT = rf"[^/]+\.(ya?ml|data)|{SPLIT_DIRECTORIES}labels(_with_ids)?/.+\.txt|({SPLIT_DIRECTORY})+[^/]+\.txt"

Labels = dict[Path, Path | None]
"""The label file of each image. An image without objects needs none."""


def find(files: list[Path], root: Path) -> list[Path]:
    """The settings in `root` whose splits exist, or else the label files."""
    settings_files = [file for file in filter_by_suffix(files, *SUFFIXES) if root in (file, file.parent)]
    if root in settings_files:
        return settings_files if read_settings(root) else []
    return [file for file in settings_files if _list_split_paths(file)] or yolo_rows.find(files)


def has_images(files: list[Path], root: Path) -> bool:
    """Whether the settings name a path inside `root`, or the label files have images with them."""
    if settings_files := filter_by_suffix(files[:1], *SUFFIXES):
        return any(path.is_relative_to(root.resolve()) for path in _list_split_paths(settings_files[0]))
    if not has_adjacent_images(files, root):
        return False
    # `detect DIR/images --format yolo -o DIR/labels` leaves a directory of photos in a data set's layout.
    # Reading it as one must not omit any of them, or take results for labels.
    if {file.parent for file in files} == {root / "labels"}:
        stems = {normalize_stem(file.stem) for file in files}
        media = list(iter_files(root))
        return (
            all(path.parent.name in IMAGE_DIRECTORIES and path.parent.parent == root for path in media)
            and all(has_suffix(path.name, IMAGE_SUFFIXES) for path in media)
            and not stems.isdisjoint(normalize_stem(path.stem) for path in media)
            and not yolo_rows.has_scores(files)
        )
    return True


def read(files: list[Path], request: Request) -> Dataset:
    """A sample for each image, in pixels. That needs the size of each image that has a box."""
    settings, labels = _select_labels(files, request)
    paths = list(labels)
    rows = [yolo_rows.read_rows(file) if (file := labels[path]) else [] for path in paths]
    used_ids = {int(row[0]) for in_file in rows for row in in_file}
    # Without names, class 0 is the person, as in COCO's order.
    classes = settings.names or {id: str(id) if id else "person" for id in sorted(used_ids or {0})}
    if unknown := used_ids - classes.keys():
        raise BingpedError(
            f"{request.path}: a box has class {min(unknown)}, which {settings.file} does not list"
        )
    flags = request.get_flags_by_id(classes)

    samples = []
    tables = yolo_rows.parse_label_rows(rows, settings.keypoint_cells)
    sizes = _read_sizes(
        [path for path, table in zip(paths, tables, strict=True) if np.isin(table[:, 0], list(flags)).any()],
        request,
    )
    for path, id, table in zip(paths, make_image_ids(paths), tables, strict=True):
        table, ignore = select_rows(table, table[:, 0].tolist(), flags)
        size = sizes.get(path)
        boxes = (table[:, 1:] * np.array((size or (1, 1)) * 2)).round(6)
        samples.append(make_sample(labels[path], id, path, boxes, ignore, size=size))
    people = [id for id in flags if not flags[id]]
    return Dataset(
        request.name,
        samples,
        min(people, default=0) + 1,  # As in Ultralytics' predictions.json.
        "YOLO",
        classes=dict(settings.names.items()),
        person_ids=frozenset(people),
        keypoint_cells=settings.keypoint_cells,
    )


def _list_split_paths(file: Path) -> list[Path]:
    settings = read_settings(file)
    return settings.list_existing_paths() if settings else []


def _select_labels(files: list[Path], request: Request) -> tuple[Settings, Labels]:
    """The settings, and the images of the selected split with their label files."""
    settings = None
    if settings_files := filter_by_suffix(files, *SUFFIXES):
        preferred_files = [
            file for file in settings_files if file.stem.lower() in ("data", "dataset")
        ] or settings_files
        if len(preferred_files) > 1:
            raise BingpedError(
                f"{request.path}: holds {preferred_files[0].name} and {preferred_files[1].name}; name one"
            )
        if (settings := read_settings(preferred_files[0])) and settings.splits:
            labels = _select_by_settings(settings, request)
        else:
            request.path = preferred_files[0].parent
            files = yolo_rows.find(list_label_candidates(request.path))
    if not settings or not settings.splits:
        lists = read_split_lists(request.path) if request.path.is_dir() else None
        labels = _select_by_settings(lists, request) if lists else _select_by_directories(files, request)
    first = next(filter(None, labels.values()), None)
    if first is None:
        raise BingpedError(f"{request.name}: none of its {len(labels)} images has a label file")
    if settings and settings.names:
        return settings, labels
    nearest_settings = find_nearest_settings(first, request.path)
    return replace(nearest_settings, keypoint_cells=(settings or nearest_settings).keypoint_cells), labels


def _select_by_settings(settings: Settings, request: Request) -> Labels:
    """The images that the settings list for the selected split."""

    @cache
    def list_label_files(images: Path) -> dict[str, Path]:
        directories = reversed(get_label_directories(images))
        files = [
            file
            for path in directories
            for file in iter_files(path, 0, (".txt",))
            if yolo_rows.is_label(file)
        ]
        return {normalize_stem(file.stem): file for file in files} | {file.stem: file for file in files}

    def find_label(image: Path) -> Path | None:
        files = list_label_files(image.parent)
        return files.get(image.stem) or files.get(normalize_stem(image.stem))

    def pair_labels(split: str) -> Labels:
        return {image: find_label(image) for image in settings.list_split_images(split)}

    splits = list(settings.splits)
    # Skip a test split that is missing, as in many exports, or has no labels, as in benchmarks.
    if "test" in splits and len(splits) > 1 and not request.split:
        has_test_labels = all(map(settings.locate, settings.splits["test"])) and any(
            pair_labels("test").values()
        )
        splits = [split for split in splits if has_test_labels or split != "test"]
    splits = request.select_split(splits, lambda split: [split])
    labels = {image: file for split in splits for image, file in pair_labels(split).items()}
    entries = [path for split in splits for path in map(settings.locate, settings.splits[split]) if path]
    _check_unmatched_labels(labels, entries, request)
    if request.images.directory:
        return {request.images.find_label_image(file or image): file for image, file in labels.items()}
    return labels


def _check_unmatched_labels(labels: Labels, entries: list[Path], request: Request) -> None:
    """Report the label files that match no image. `entries` are the splits' directories or list files.

    It is an error if an image also lacks a label file, since its people would count as background.
    """
    matched = set(labels.values())
    unmatched: set[Path] = set()
    depths = dict.fromkeys({image.parent for image in labels}, 0)
    for directory, depth in (depths | {path: ANY_DEPTH for path in entries if not path.is_file()}).items():
        # A list file may select some of a directory's images. The labels of the others are not unmatched.
        if stems := {normalize_stem(image.stem) for image in iter_files(directory, depth, IMAGE_SUFFIXES)}:
            unmatched.update(
                file
                for label_directory in get_label_directories(directory)
                for file in yolo_rows.find(list(iter_files(label_directory, depth, (".txt",))))
                if file not in matched
                and (depth or normalize_stem(file.stem) not in stems)
                and file.stat().st_size
            )
    if not unmatched:
        return
    message = f"{format_count(len(unmatched), 'label file')} without an image, such as {min(unmatched)}"
    unlabelled = [image for image, file in labels.items() if file is None]
    if unlabelled and request.person is not None:
        raise BingpedError(
            f"{request.name}: has {message}, and {format_count(len(unlabelled), 'image')} without a "
            f"label file, such as {unlabelled[0]}; rename each label file after its image, or remove it"
        )
    request.notes.append(f"skipped {message}")


def _select_by_directories(files: list[Path], request: Request) -> Labels:
    """The images of these label files, and the images around them that have no label file."""
    files = request.select_files(files)
    labels: Labels = {request.images.find_label_image(file): file for file in files}
    if len(labels) < len(files):
        raise BingpedError(
            f"{request.path}: several label files belong to one image; name one directory of labels"
        )
    if not request.path.is_dir():
        return labels
    directories = {image.parent for image in labels}
    other_images = [
        image for directory in directories for image in request.images.list_images(directory).values()
    ]
    if not request.images.directory:
        for directory in {
            _get_labels_directory(directory, request.path) for directory in {file.parent for file in files}
        }:
            for root in get_image_directories(directory):
                other_images += _list_images_in_same_splits(root, directories)
    return {
        image: labels.get(image) for image in sorted({*other_images, *labels}, key=lambda path: path.parts)
    }


def _list_images_in_same_splits(root: Path, directories: set[Path]) -> list[Path]:
    """All images in `root` that are in the same splits as `directories`.

    A whole directory of images may have no objects, and then has no label directory.
    """
    get_splits = cache(lambda directory: SPLIT_NAME.findall(str(directory.relative_to(root)).lower()))
    selected_splits = [get_splits(directory) for directory in directories if directory.is_relative_to(root)]
    images = iter_files(root, suffixes=IMAGE_SUFFIXES) if selected_splits else ()
    return [image for image in images if get_splits(image.parent) in selected_splits]


def _get_labels_directory(directory: Path, root: Path) -> Path:
    """The `labels` directory above this one, unless the user named a directory inside it."""
    labels = find_labels_root(directory)
    return (
        labels.directory if labels and labels.directory.absolute().is_relative_to(root.absolute()) else root
    )


def _read_sizes(images: list[Path], request: Request) -> dict[Path, tuple[int, int]]:
    sizes = {image: size for image in images if (size := request.read_size(image))}
    if unknown := [image for image in images if image not in sizes]:
        subject = (
            f"{unknown[0]}:" if len(unknown) == 1 else f"{unknown[0]} (the first of {len(unknown):,} images):"
        )
        if unknown[0].is_file():
            raise BingpedError(f"{subject} is damaged or too large, and YOLO labels need its size")
        raise BingpedError(
            f"{subject} is missing, and YOLO labels need its size; give --images or evaluate --image-size"
        )
    return sizes
