"""Reading a result file or directory, in the format that its contents show."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from bingped.datasets import Dataset
from bingped.datasets.parsing.directories import filter_by_suffix, list_label_candidates
from bingped.datasets.parsing.sizes import Size
from bingped.datasets.parsing.videos import get_video_name, parse_video_frame
from bingped.errors import BingpedError
from bingped.frames.suffixes import has_suffix
from bingped.results.entries import ResultFile
from bingped.results.json_files import is_json, is_json_lines, read_coco, read_json_lines
from bingped.results.text_files import read_text_files


def read_result_file(path: Path, keypoint_cells: int = 0) -> ResultFile:
    """All entries of a file or directory. `keypoint_cells` is the labels', which pose results may share."""
    if not path.exists():
        raise BingpedError(f"{path}: no such file or directory")
    if path.is_dir():
        return read_text_files(path, filter_by_suffix(list_label_candidates(path), ".txt"), keypoint_cells)
    if not path.is_file():
        raise BingpedError(f"{path}: is a pipe or device; save the results to a file first")
    if has_suffix(path.name, (".pkl", ".mat")):
        raise BingpedError(f"{path}: proposal files for other detectors are not read back; write .jsonl too")
    if is_json_lines(path):
        return read_json_lines(path)
    if is_json(path):
        return read_coco(path)
    return read_text_files(path, [path], keypoint_cells)


def expand_method_directories(path: Path, dataset: Dataset) -> list[Path]:
    """Return the subdirectories of `path` if they have results for the same frames, or else `[path]`."""
    files = filter_by_suffix(list_label_candidates(path), ".txt") if path.is_dir() else []
    stem_counts = Counter(sample.path.stem for sample in dataset)
    names_by_directory = defaultdict(set)
    for file in files:
        name = get_video_name(file.absolute())
        if (name in dataset.videos or stem_counts[name] == 1) and file.parent != path:
            names_by_directory[path / file.relative_to(path).parts[0]].add(name)
        elif frame := parse_video_frame(file.absolute()):
            names_by_directory[path / file.relative_to(path).parts[0]].add(str(frame))
    name_sets = names_by_directory.values()
    return sorted(names_by_directory) if len(name_sets) > 1 and set.intersection(*name_sets) else [path]


class DeclaredSizes(dict[str, Size]):
    """Image sizes by name, for labels that lack them: as the result files state them, or else `default`.

    The files are not read until a size is requested.
    """

    def __init__(self, paths: Iterable[Path], default: Size | None = None) -> None:
        self._paths, self._default = paths, default

    @cached_property
    def _declared_sizes(self) -> dict[str, Size]:
        paths = (path for path in self._paths if path.is_file() and (is_json_lines(path) or is_json(path)))
        entries = (entry for path in paths for entry in read_result_file(path).entries)
        return {entry.image.stem: entry.size for entry in entries if entry.image and entry.size}

    def __missing__(self, name: str) -> Size:
        if size := self._declared_sizes.get(name) or self._default:
            return size
        raise KeyError(name)
