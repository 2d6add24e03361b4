"""Finding the images and videos in a directory, and counting the other files."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from bingped.frames.directories import list_directory
from bingped.frames.suffixes import MEDIA_SUFFIXES, has_suffix, make_natural_sort_key
from bingped.runtime.progress import format_count

# A directory that holds this file was written by --draw, so later runs must not take it for input.
DRAWN_MARK = ".bingped-drawn"
_MAX_LISTED_SUFFIXES = 5
_MOT_DIRECTORIES = frozenset({"det", "gt"})


class SkippedFiles:
    """The files that a directory walk skipped. There can be millions, so one per suffix is stored."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._examples: dict[str, str] = {}

    def add(self, path: str) -> None:
        """Count one more file."""
        suffix = Path(path).suffix.lower()
        self.counts[suffix] += 1
        self._examples.setdefault(suffix, path)

    def __str__(self) -> str:
        common = self.counts.most_common(_MAX_LISTED_SUFFIXES)
        examples = [
            self._examples[suffix] + (f" and {n - 1:,} more like it" if n > 1 else "") for suffix, n in common
        ]
        return (
            f"Skipped {format_count(self.counts.total(), 'file')} that did not look like an image or video: "
            f"{', '.join(examples)}{', ...' * (len(self.counts) > len(common))}. "
            "Name a file to have it tried."
        )


def iter_media_files(
    directory: str, skipped: SkippedFiles, parents: frozenset[Path] = frozenset()
) -> Iterator[str]:
    """The images and videos in `directory` and below it, in natural order. Other files go to `skipped`.

    An unreadable directory is yielded itself, so that reading it fails with a message.
    The paths are strings, since making a Path for each of millions of files is slow.
    """
    real_path = Path(directory).resolve()
    if real_path in parents:  # A symbolic link cycle.
        return
    try:
        directories, files, special = list_directory(directory)
    except OSError:
        yield directory
        return
    prefix = "" if directory == "." else directory.rstrip(os.sep) + os.sep
    if "seqinfo.ini" in files or ("img1" in directories and not _MOT_DIRECTORIES.isdisjoint(directories)):
        # A MOTChallenge sequence always has label files, so they are not reported. MOT15 also has
        # preview images in det/, which are not frames.
        skipped, directories = SkippedFiles(), [name for name in directories if name not in _MOT_DIRECTORIES]
    names, others = [name + os.sep for name in directories], list(special)
    for name in files:
        (names if has_suffix(name, MEDIA_SUFFIXES) else others).append(name)
    for name in others:
        skipped.add(prefix + name)
    for name in sorted(names, key=make_natural_sort_key):
        if not name.endswith(os.sep):
            yield prefix + name
        elif not os.access(prefix + name + DRAWN_MARK, os.F_OK):
            yield from iter_media_files(prefix + name, skipped, parents | {real_path})
