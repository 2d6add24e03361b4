"""The options of `load_dataset`: the split, the person classes and the image directory."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from bingped.datasets.image_finder import ImageFinder, normalize_stem
from bingped.datasets.layouts import SPLIT_NAME, normalize_split
from bingped.datasets.parsing.classes import get_ignore_flags, normalize_class_name
from bingped.datasets.parsing.directories import group_by_directory
from bingped.datasets.parsing.sizes import Size
from bingped.datasets.parsing.text import read_text
from bingped.datasets.parsing.videos import get_caltech_splits
from bingped.errors import BingpedError
from bingped.frames.headers import read_image_size
from bingped.runtime.progress import format_count

_DEFAULT_SPLITS = {"training": ("train", "trainval"), "validation": ("val",), "testing": ("test", "val")}


@dataclass
class Request:
    """The arguments of `load_dataset`, as a format's reader sees them.

    The reader sets the other fields: `regions` are further classes that its benchmark ignores,
    `has_splits` says that it chose a split, `class_names` are the classes that it encountered, and `notes`
    are for the user. `is_split_deferred` means that the split is to be selected among the frames, by their
    names.
    """

    path: Path
    split: str | None = None
    images: ImageFinder = field(default_factory=ImageFinder)
    purpose: str = "testing"
    sizes: Mapping[str, Size] = field(default_factory=dict)
    person: Sequence[str] | None = ()
    regions: Sequence[str] = ()
    has_splits: bool = False
    is_split_deferred: bool = False
    class_names: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        """The path and the split, as the user would write them."""
        return f"{self.path}:{self.split}" if self.split else str(self.path)

    def select_split[T](
        self, items: Sequence[T], get_splits: Callable[[T], Iterable[str]], can_defer: bool = True
    ) -> list[T]:
        """The items of the split that the user named, or else of the default split for the purpose.

        If no split fits, all items are kept. But test data is never used for training or validation unless it
        is named. With `can_defer`, a Caltech split that no item has keeps the items that may contain it.
        """
        self.has_splits, self.is_split_deferred = True, False
        item_splits = [set(get_splits(item)) for item in items]
        known = sorted(set().union(*item_splits))
        defaults = _DEFAULT_SPLITS[self.purpose]
        self.split = self.split or next((split for split in defaults if split in known), None)
        if self.split:
            requested = set(map(normalize_split, self.split.split(",")))
            if (
                can_defer
                and not requested <= set(known)
                and (containers := _get_containers(requested, known))
            ):
                self.is_split_deferred = True
                return [
                    item for item, names in zip(items, item_splits, strict=True) if names & containers
                ] or list(items)
            if not requested <= set(known):
                raise BingpedError(
                    f"{self.path}: has no split {self.split!r}; it has {', '.join(known) or 'none'}"
                )
            return [item for item, names in zip(items, item_splits, strict=True) if names & requested]
        if "test" in known:
            raise BingpedError(
                f"{self.path}: holds test data and no {self.purpose} data; "
                f"name a split, as in {self.path}:{known[0]}"
            )
        return list(items)

    def get_path_splits(self, path: Path) -> list[str]:
        """The words train, val and test in `path`, below the directory that the user named."""
        return SPLIT_NAME.findall(str(path.relative_to(self.path)).lower()) if self.path.is_dir() else []

    def select_files(self, files: Sequence[Path]) -> list[Path]:
        """`select_split` among files that are sorted into directories by split."""
        directories = self.select_split(
            list(group_by_directory(files)), lambda group: self.get_path_splits(group[0].parent)
        )
        return [file for group in directories for file in group]

    def select_listed_files(self, files: Sequence[Path], list_directory: Path) -> list[Path]:
        """`select_split` among label files by the image lists, such as `val.txt`, in `list_directory`.

        The files keep the list's order, by which Fast R-CNN matches proposals to images. Without lists, this
        is `select_files`.
        """
        lists = [list_directory / f"{split}.txt" for split in ("train", "val", "trainval", "test")]
        lists = list(filter(Path.is_file, lists))
        if not lists or not self.path.is_dir() or len({file.parent for file in files}) > 1:
            return self.select_files(files)
        by_stem = {normalize_stem(file.stem): file for file in files} | {file.stem: file for file in files}
        listed = {
            path.stem: {
                name: by_stem.get(name) or by_stem.get(normalize_stem(name))
                for name in filter(None, map(str.strip, read_text(path).splitlines()))
            }
            for path in lists
        }
        splits = self.select_split(
            [split for split in listed if any(listed[split].values())], lambda split: [split]
        )
        if not self.split:
            return list(files)
        selected = {name: file for split in splits for name, file in listed[split].items()}
        if missing := [name for name, file in selected.items() if file is None]:
            count = format_count(len(missing), "listed image")
            self.notes.append(f"skipped {count} without a label file, such as {missing[0]}")
        return list(dict.fromkeys(filter(None, selected.values())))

    def select_single_file(self, files: Sequence[Path]) -> Path:
        """`select_split` among files that each hold a whole data set."""
        files = self.select_split(files, self.get_path_splits)
        # test.json is preferred to test_seg.json, which has the same boxes with outlines added.
        variants = {file.with_stem(f"{file.stem}_seg") for file in files}
        first, *others = (file for file in files if file not in variants)
        if others:
            raise BingpedError(
                f"{self.path}: holds several label files; name one, such as {first} or {others[0]}"
            )
        return first

    def get_flags(self, names: Iterable[str]) -> dict[str, bool]:
        """`get_ignore_flags` for these classes. They are remembered for `check_classes`."""
        names = set(names)
        self.class_names |= names
        return get_ignore_flags(names, self.person or (), self.regions)

    def get_flags_by_id[T](self, classes: Mapping[T, str]) -> dict[T, bool]:
        """`get_flags` by class id. `person` may hold an id, unless that is the name of another class."""
        names = set(map(normalize_class_name, classes.values()))
        by_id = {str(id): name for id, name in classes.items() if str(id) not in names}
        self.person = self.person and [by_id.get(name.strip(), name) for name in self.person]
        flags = self.get_flags(classes.values())
        return {id: flags[name] for id, name in classes.items() if name in flags}

    def check_classes(self) -> None:
        """Reject labels that have no class for a person, and note each `person` name that no class has."""
        if self.person is None or not self.class_names:
            return
        if False not in get_ignore_flags(self.class_names, self.person).values():
            listed = ", ".join(map(repr, sorted(self.class_names)[:20]))
            raise BingpedError(
                f"{self.path}: no class is called {' or '.join(self.person or ('person', 'pedestrian'))}; "
                f"the classes are {listed}. Say which is a person with --person NAME"
            )
        known = set(map(normalize_class_name, self.class_names))
        self.notes += [
            f"no class is called {name!r}" for name in self.person if normalize_class_name(name) not in known
        ]

    def read_size(self, image: Path) -> Size | None:
        """The width and height from the image's header, or else as the user or the results state them."""
        with suppress(KeyError):
            return read_image_size(image) or self.sizes[image.stem]
        return None


def _get_containers(splits: set[str], known_splits: list[str]) -> set[str]:
    """Return the splits of files that may contain `splits` of Caltech's frames. Empty if there are none."""
    if all(re.fullmatch(r"set\d\d", split) for split in splits):
        containers = {get_caltech_splits(f"{split}/")[1] for split in splits}
        return containers | {"val"} if "train" in containers or "test" not in known_splits else containers
    return splits if not known_splits and splits <= {"train", "test"} else set()
