"""Finding the files that may hold labels or results, and the images beside them."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby, islice
from pathlib import Path

from bingped.datasets.parsing.text import read_text
from bingped.frames.directories import list_directory
from bingped.frames.suffixes import MEDIA_SUFFIXES, has_suffix

ANY_DEPTH = 64
LABEL_DIRECTORY = re.compile(r"(ann?otation|labels?(_2|_with_ids)?$|bbgt)", re.IGNORECASE)
_LAYOUT_DEPTH = 4  # No format keeps its directory of labels deeper than this.
_DOCUMENTATION_PREFIXES = ("readme", "license", "licence", "notes.")


def walk_directory(
    directory: Path, depth: int, _parents: tuple[Path, ...] = ()
) -> Iterator[tuple[Path, list[str]]]:
    """This directory and those down to `depth` levels below it, each with its sorted file names.

    A directory of labels is walked to any depth. Unreadable directories and symbolic link cycles are skipped.
    """
    try:
        if depth and (real_path := Path(os.path.realpath(directory))) in _parents:
            return
        listing = list_directory(directory)
    except OSError:
        return
    yield directory, sorted(listing.files)
    for name in sorted(listing.directories) if depth else ():
        labels = LABEL_DIRECTORY.match(name) or LABEL_DIRECTORY.match(directory.name)
        yield from walk_directory(
            directory / name, ANY_DEPTH if labels else depth - 1, (*_parents, real_path)
        )


def list_label_candidates(path: Path) -> list[Path]:
    """The file itself, or the files in the directory, that could hold labels or results."""
    return [
        directory / name
        for directory, names in (
            walk_directory(path, _LAYOUT_DEPTH) if path.is_dir() else [(path.parent, [path.name])]
        )
        for name in names
        if not has_suffix(name, MEDIA_SUFFIXES) and not name.lower().startswith(_DOCUMENTATION_PREFIXES)
    ]


def iter_files(
    directory: Path, depth: int = ANY_DEPTH, suffixes: tuple[str, ...] = MEDIA_SUFFIXES
) -> Iterator[Path]:
    """The images and videos in `directory`, down to `depth` levels below it."""
    return (
        subdirectory / name
        for subdirectory, names in walk_directory(directory, depth)
        for name in names
        if has_suffix(name, suffixes)
    )


def get_ancestor(file: Path, levels: int) -> Path:
    """The directory `levels` up from a file, even if a relative path is too short to name it."""
    return Path(os.path.normpath(file.joinpath(*[".."] * levels)))


def filter_by_suffix(files: list[Path], *suffixes: str) -> list[Path]:
    """The files whose names end in one of these lower-case `suffixes`, in any letter case."""
    return [file for file in files if str(file).lower().endswith(suffixes)]


def group_by_directory(files: Iterable[Path]) -> Iterator[list[Path]]:
    """Split the files into runs that are in one directory."""
    return (list(group) for _, group in groupby(files, lambda file: str(file).rpartition(os.sep)[0]))


def _read_head(file: Path) -> str:
    """Return the start of a file. Without its NUL characters, the ASCII text of UTF-16 is recognizable."""
    return read_text(file, 2048).replace("\0", "")


def filter_by_contents(files: list[Path], suffix: str, matches_format: Callable[[str], object]) -> list[Path]:
    """Return the files with `suffix` from each directory where one of the first five `matches_format`.

    A directory is selected as a whole, so that a corrupt file in it is reported and not skipped.
    """
    matching_groups, blank_groups = [], []
    for group in group_by_directory(filter_by_suffix(files, suffix)):
        heads = list(islice(filter(str.strip, map(_read_head, group)), 5))
        if not heads:
            blank_groups.append(group)
        elif any(map(matches_format, heads)):
            matching_groups.append(group)
    # A directory of blank files beside directories of labels stands for frames without objects.
    parents = {group[0].parent.parent for group in matching_groups}
    parents = {path for path in parents if path.absolute().name.lower().startswith(("label", "annotation"))}
    matching_groups += [group for group in blank_groups if group[0].parent.parent in parents]
    return [file for group in matching_groups for file in group]
