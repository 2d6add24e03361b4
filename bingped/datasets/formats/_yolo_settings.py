"""YOLO data set configuration: Ultralytics' data.yaml, Darknet's obj.data, or plain lists."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from math import prod
from pathlib import Path, PurePosixPath

from bingped.datasets.layouts import SPLIT_NAME, find_labels_root, normalize_split
from bingped.datasets.parsing.directories import ANY_DEPTH, get_ancestor, iter_files, walk_directory
from bingped.datasets.parsing.text import read_text, wrap_field_errors
from bingped.datasets.parsing.yolo import CLASS_LISTS, is_label
from bingped.errors import BingpedError
from bingped.frames.suffixes import IMAGE_SUFFIXES, has_suffix

SUFFIXES = (".yaml", ".yml", ".data")
_SPLITS = ("train", "val", "test")


@dataclass(frozen=True)
class Settings:
    """The parsed contents of the settings `file`.

    `names` has the class names by id. `splits` has the directories or list files of each split, as they are
    written. They are relative to `root`. `keypoint_cells` is how many numbers follow the box in a pose row.
    """

    file: Path
    names: dict[int, str] = field(default_factory=dict)
    splits: dict[str, list[str]] = field(default_factory=dict)
    root: str = ""
    keypoint_cells: int = 0

    def locate(self, entry: str) -> Path | None:
        """Resolve a directory or list file that the settings name. Return None if it does not exist."""
        return _resolve_path(
            entry, self.file.parent / self.root, self.file.parent, Path(self.root or self.file.parent)
        )

    def list_existing_paths(self) -> list[Path]:
        """Return the splits' directories and list files that exist."""
        entries = (entry for split in self.splits.values() for entry in split)
        return [path.resolve() for path in map(self.locate, entries) if path]

    def list_split_images(self, split: str) -> list[Path]:
        """The split's images. If their directory is missing, their names are taken from the label files."""
        matches: list[Path] = []
        for entry in self.splits[split]:
            path = self.locate(entry)
            if path is None:
                raise BingpedError(
                    f"{self.file}: its {split} split is {entry}, which is not there; "
                    "correct that, or name a directory of labels"
                )
            if path.is_file():
                matches += self._read_image_list(path)
            else:
                labels = next(filter(Path.is_dir, get_label_directories(path)))
                matches += list(iter_files(path, suffixes=IMAGE_SUFFIXES)) or [
                    (path / directory.relative_to(labels) / name).with_suffix(".jpg")
                    for directory, names in walk_directory(labels, ANY_DEPTH)
                    for name in names
                    if is_label(Path(name))
                ]
        return list(dict.fromkeys(matches))

    def _read_image_list(self, file: Path) -> Iterator[Path]:
        resolve_directory = cache(
            lambda name: _resolve_path(name, file.parent, self.file.parent / self.root, Path())
        )
        for line in read_text(file).replace("\\", "/").splitlines():
            if has_suffix(line := line.strip(' \t"'), IMAGE_SUFFIXES):
                listed_directory, _, name = line.rpartition("/")
                if (directory := resolve_directory(listed_directory)) is None:
                    raise BingpedError(
                        f"{file}: lists {line}, but neither that directory nor its labels exist"
                    )
                yield directory / name


def get_label_directories(images: Path) -> list[Path]:
    """Return the candidate label directories: `images` with `labels` substituted in its path, and itself."""
    parts = images.parts
    indices = [i for i, component in enumerate(parts) if component.lower() in ("images", "jpegimages")]
    return [*(Path(*parts[:i], "labels", *parts[i + 1 :]) for i in indices[-1:]), images]


def read_settings(file: Path) -> Settings | None:
    """Read a data.yaml or obj.data. Return None if the file is neither."""
    text = read_text(file, 1 << 20)
    if file.suffix.lower() == ".data":
        pairs = dict(re.findall(r"^\s*(\w+)\s*=\s*(.*?)\s*$", text, re.MULTILINE))
        if "names" not in pairs:
            return None
        listing = _resolve_path(pairs["names"], file.parent)
        return Settings(
            file, _read_class_names(listing) if listing and listing.is_file() else {}, _parse_splits(pairs)
        )
    if not re.search(r"^[\s\"']*(names|nc)[\"']?\s*:", text, re.MULTILINE):
        return None
    import yaml

    with wrap_field_errors(file, "YOLO settings"):
        try:
            document = yaml.load(text, yaml.BaseLoader)  # Strings only: a class "no" is not False.
        except yaml.YAMLError as error:
            raise ValueError(" ".join(str(error).split())) from error
        if not isinstance(document, dict) or not document.keys() & {"names", "nc"}:
            return None
        names = document.get("names") or []
        names = [names] if isinstance(names, str) else names
        classes = {
            int(i): n.strip() for i, n in (names.items() if isinstance(names, dict) else enumerate(names))
        }
        cells = prod(map(int, document.get("kpt_shape") or [0]))
        return Settings(
            file, classes, _parse_splits(document), document.get("path", "").replace("\\", "/"), cells
        )


def find_nearest_settings(label: Path, root: Path) -> Settings:
    """The nearest settings or list of classes in the ancestors of `label`."""
    labels = find_labels_root(label.parent)
    depth = len(label.relative_to(root).parts) if label.is_relative_to(root) else 0
    levels = max(3, depth, len(labels.below.parts) + 2 if labels else 0)
    is_in_split = bool(labels and SPLIT_NAME.fullmatch(labels.directory.parent.name.lower()))
    listed = None
    for level in range(1, levels + 2):
        directory = get_ancestor(label, level)
        # The last directory may hold other data sets. It is this one's if the labels are in a split, as in
        # set/val/labels. Otherwise, as for set/night/labels, its settings must name a path in here.
        is_own_directory = level <= levels or is_in_split
        file = (
            next(filter(Path.is_file, (directory / name for name in CLASS_LISTS)), None)
            if is_own_directory
            else None
        )
        listed = listed or (file and Settings(file, _read_class_names(file)))
        for matches in filter(
            None, map(read_settings, filter(Path.is_file, sorted(directory.glob("*.y*ml"))))
        ):
            names, dataset_root = (
                listed.names if listed else matches.names,
                get_ancestor(label, levels).resolve(),
            )
            if (names or matches.keypoint_cells) and (
                is_own_directory
                or any(path.is_relative_to(dataset_root) for path in matches.list_existing_paths())
            ):
                return Settings(matches.file, names, keypoint_cells=matches.keypoint_cells)
    return listed or Settings(label)


def read_split_lists(directory: Path) -> Settings | None:
    """Settings for a directory that has none, but has `train.txt` and the like, which list images."""
    lists = {
        file.stem: file.name
        for file in sorted(directory.glob("*.txt"))
        if normalize_split(file.stem) in _SPLITS
        and file.is_file()
        and has_suffix(read_text(file, 4096).strip().partition("\n")[0].strip(), IMAGE_SUFFIXES)
    }
    return Settings(directory / "train.txt", splits=_parse_splits(lists)) if lists else None


def _read_class_names(file: Path) -> dict[int, str]:
    return dict(enumerate(filter(None, map(str.strip, read_text(file).splitlines()))))


def _parse_splits(document: dict[str, str]) -> dict[str, list[str]]:
    return {
        normalize_split(key): [
            entry.replace("\\", "/") for entry in ([value] if isinstance(value, str) else value)
        ]
        for key, value in document.items()
        if normalize_split(key) in _SPLITS and value and value not in ("null", "~")
    }


def _resolve_path(entry: str, *bases: Path) -> Path | None:
    """Resolve `entry` against `bases`, as written or with leading directories removed.

    The prefix may be from another machine, CVAT's `data/` or Roboflow's `../`.
    """
    parts = PurePosixPath(entry).parts
    path_suffixes = [Path(*parts[start:]) for start in range(1, len(parts))]
    if SPLIT_NAME.search(entry.lower()):  # Without the split's name, it would be the directory of all splits.
        path_suffixes = [
            path_suffix
            for path_suffix in path_suffixes
            if SPLIT_NAME.search(str(path_suffix).lower()) or path_suffix.suffix
        ]
    # Roboflow's ../train/images is beside the settings, whatever is above them.
    sibling_paths = (
        [base.joinpath(*parts[1:]) for base in bases[:1]] if parts[:1] == ("..",) and len(parts) > 2 else []
    )
    for path in (
        *sibling_paths,
        *(base / entry for base in bases),
        *(b / path_suffix for path_suffix in path_suffixes for b in bases[:2]),
    ):
        path = Path(os.path.normpath(path))
        if any(map(os.path.exists, get_label_directories(path))):
            return path
    return None
