"""How data sets lay out their directories: where the splits, the labels and the images usually are."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from bingped.datasets.parsing.directories import LABEL_DIRECTORY, group_by_directory, iter_files
from bingped.frames.suffixes import IMAGE_SUFFIXES

IMAGE_DIRECTORIES = ("images", "JPEGImages", "PNGImages", "pos", "Images", "PICTURES", "image_2")
SPLIT_NAME = re.compile(r"(?<![a-z])(trainval|train|test|val)(?:ing|id|idation)?(?![a-z])")
# For the formats' `LAYOUT`: a directory that is named for a split, and any number of such directories.
SPLIT_DIRECTORY = rf"[^/]*{SPLIT_NAME.pattern}[^/]*/"
SPLIT_DIRECTORIES = rf"(?:{SPLIT_DIRECTORY})*"


class LabelsRoot(NamedTuple):
    """The `directory` that holds all labels, and a path `below` it."""

    directory: Path
    below: Path


def normalize_split(name: str) -> str:
    """Return "val" for val, valid and Validation, and likewise for the other splits."""
    name = name.strip().lower()
    return match[1] if (match := SPLIT_NAME.fullmatch(name)) else name


def find_labels_root(directory: Path) -> LabelsRoot | None:
    """Split `set/labels/val/cam1` into `set/labels` and `val/cam1`. None without a label directory."""
    for path in (directory, directory.absolute()):
        if root := next(
            (parent for parent in (path, *path.parents) if LABEL_DIRECTORY.match(parent.name)), None
        ):
            return LabelsRoot(root, path.relative_to(root))
    return None


def get_image_directories(labels: Path) -> list[Path]:
    """`set/images/val`, `set/JPEGImages/val` and so on, for `set/labels/val`. They need not exist."""
    root = find_labels_root(labels)
    return [root.directory.parent / name / root.below for name in IMAGE_DIRECTORIES] if root else []


def has_adjacent_images(files: list[Path], root: Path) -> bool:
    """`has_images` for formats with a label file for each image.

    Either a directory of images is beside the directory of labels, or the labels are among the images. The
    second counts only if every directory in `root` is named for a split, as in Roboflow's exports.
    """
    for first, *_ in group_by_directory(files):
        labels = find_labels_root(first.parent.relative_to(root)) if first.parent != root else None
        if labels and not labels.directory.is_absolute():
            if any(((root / labels.directory).parent / name).is_dir() for name in IMAGE_DIRECTORIES):
                return True
        elif any(iter_files(first.parent, 0, IMAGE_SUFFIXES)):
            return all(SPLIT_NAME.fullmatch(path.name.lower()) for path in iter_media_directories(root))
    return False


def iter_media_directories(root: Path) -> Iterator[Path]:
    """The directories directly in `root` that hold an image or video at any depth."""
    return (path for path in root.glob("[!.]*") if path.name != "__MACOSX" and any(iter_files(path)))
