"""Recognising a data set from its path."""

import os
import pkgutil
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType

from bingped.datasets import formats
from bingped.datasets.caltech_frames import apply_caltech_conventions
from bingped.datasets.dataset import Dataset
from bingped.datasets.image_finder import ImageFinder
from bingped.datasets.parsing.directories import iter_files, list_label_candidates
from bingped.datasets.parsing.text import read_text
from bingped.datasets.request import Request
from bingped.datasets.unsupported import get_conversion_hint
from bingped.datasets.validation import check_labels
from bingped.errors import BingpedError
from bingped.frames.directories import cache_listings

FormatMatch = tuple[ModuleType, list[Path]]
"""A format's module, and the label files in that format."""


@cache_listings()
def load_dataset(
    path: str | os.PathLike[str],
    images: str | os.PathLike[str] | None = None,
    *,
    training: bool = False,
    validation: bool = False,
    sizes: Mapping[str, tuple[int, int]] | None = None,
    person: str | Sequence[str] | None = (),
) -> Dataset:
    """Read the labels in a file or directory, whatever their format. No image is decoded.

    - `path` may end in a split, as in `caltech:train` or `caltech:set06,set07`. Without one, a directory with
        several splits gives its test split. With `training` or `validation` it gives that split, and never
        the test split.
    - `images` is the directory of the images, if they are not where the format usually has them.
    - `sizes` gives width and height by image name (without suffix), for labels that lack their images.
    - `person` has the names or ids of the classes that are people, if they have unusual names. None means
        that only the frames are needed, so labels without people are no error.
    """
    location, split = _parse_dataset_path(path)
    if not location.exists():
        raise BingpedError(f"{location}: no such file or directory")
    if not location.is_dir() and not location.is_file():
        raise BingpedError(f"{location}: is a pipe or device; save the labels to a file first")
    if images is not None and not Path(images).is_dir():
        raise BingpedError(f"{images}: no such directory of images")
    purpose = "training" if training else "validation" if validation else "testing"
    names = [person] if isinstance(person, str) else person
    finder = ImageFinder(Path(images) if images else None)
    request = Request(location, split, finder, purpose, {} if sizes is None else sizes, names)
    candidates = list_label_candidates(location)
    format_match = _detect_by_layout(location, candidates) or _detect_by_contents(location, candidates)
    if not format_match:
        if location.is_file() and re.match(r'\s*\[\s*{.*"bbox"', read_text(location, 4096), re.DOTALL):
            raise BingpedError(f"{location}: is a list of COCO results, not labels")
        known = ", ".join(sorted(module.__name__.rpartition(".")[2] for module in _load_formats()))
        raise BingpedError(
            get_conversion_hint(candidates) or f"{location}: holds no labels in a known format ({known})"
        )
    module, files = format_match
    dataset: Dataset = module.read(files, request)
    if not dataset.samples:
        raise BingpedError(f"{location}: the labels describe no images")
    dataset = apply_caltech_conventions(dataset, request)
    if request.is_split_deferred or (split and not request.has_splits):
        raise BingpedError(f"{location}: has no split {split!r}")
    request.check_classes()
    if names is not None:
        check_labels(dataset)
    return replace(dataset, split=request.split, person_names=request.person or (), notes=request.notes)


def is_dataset(path: str | os.PathLike[str]) -> bool:
    """Whether `path` refers to labels rather than images or videos.

    A directory with images or videos is a data set only if it is laid out as one of the formats, and none of
    them is directly in it. Isolated label files among photos never make a data set.
    """
    location, split = _parse_dataset_path(path)
    if not location.is_dir():
        files = list_label_candidates(location) if location.is_file() else []
        return bool(_detect_by_contents(location, files) or get_conversion_hint(files))
    if not split and any(iter_files(location, 0)):
        return False
    candidates = list_label_candidates(location)
    if _detect_by_layout(location, candidates):
        return True
    return bool((split or not any(iter_files(location))) and _detect_by_contents(location, candidates))


def describe_dataset_input(path: str | os.PathLike[str], dataset: Dataset) -> str:
    """The message that a job took `path` for a data set, with the number of images that this omits."""
    split = f", split {dataset.split}" if dataset.split else ""
    note = (
        f"{os.fspath(path)} is read as a {dataset.format} data set{split}: {len(dataset.samples):,} frames."
    )
    # Not `resolve`: symbolic links must not be followed.
    sample_paths = {os.path.abspath(sample.path) for sample in dataset.samples}  # noqa: PTH100
    files = iter_files(_parse_dataset_path(path)[0])
    if count := sum(os.path.abspath(file) not in sample_paths for file in files):  # noqa: PTH100
        note += f" Omitted: {count:,} of the images and videos in it; name their directories to search them."
    return note


def _parse_dataset_path(path: str | os.PathLike[str]) -> tuple[Path, str | None]:
    location, _, split = os.fspath(path).rpartition(":")
    if location and not Path(path).exists() and Path(location).exists():
        return Path(location), split
    return Path(path), None


@cache
def _load_formats() -> list[ModuleType]:
    names = (module.name for module in pkgutil.iter_modules(formats.__path__) if module.name[0] != "_")
    return sorted(
        (import_module(f"{formats.__name__}.{name}") for name in names), key=lambda module: module.RANK
    )


def _detect_by_layout(root: Path, candidates: list[Path]) -> FormatMatch | None:
    """The first format whose label files and images are where that format has them."""
    if not root.is_dir():
        return None
    start = len(str(root / "x")) - 1
    names = [str(file)[start:].lower().replace(os.sep, "/") for file in candidates]
    for module in _load_formats():
        matches_layout = re.compile(module.LAYOUT).fullmatch
        layout_files = [file for file, name in zip(candidates, names, strict=True) if matches_layout(name)]
        if layout_files and (files := module.find(layout_files, root)) and module.has_images(files, root):
            return module, files
    return None


def _detect_by_contents(root: Path, candidates: list[Path]) -> FormatMatch | None:
    """The first format that recognises any of the files, wherever they lie."""
    for module in _load_formats() if candidates else ():
        if files := module.find(candidates, root):
            return module, files
    return None
