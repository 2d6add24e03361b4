"""Finding the images that labels belong to."""

import unicodedata
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

from bingped.datasets.layouts import (
    IMAGE_DIRECTORIES,
    find_labels_root,
    get_image_directories,
    normalize_split,
)
from bingped.datasets.parsing.directories import get_ancestor, iter_files
from bingped.datasets.parsing.videos import VideoFrame, get_caltech_splits
from bingped.frames.suffixes import IMAGE_SUFFIXES, has_suffix


def normalize_stem(stem: str) -> str:
    """Return the key by which a label file matches its image when their stems differ.

    Label Studio percent-encodes names, macOS decomposes accents, Windows ignores letter case, and some tools
    keep the image's suffix, as in `a.jpg.txt`.
    """
    stem = unicodedata.normalize("NFC", unquote(stem)).casefold()
    return stem.rpartition(".")[0] if has_suffix(stem, IMAGE_SUFFIXES) else stem


class ImageFinder:
    """Looks in `directory` if the user named one, and otherwise in the default directories near the labels.

    Evaluation needs no images, so a missing image is no error. It gets the path at which it would be found.
    """

    def __init__(self, directory: Path | None = None) -> None:
        self.directory = directory
        self._listings: dict[Path, dict[str, Path]] = {}
        self._normalized_listings: dict[Path, dict[str, Path]] = {}
        self._image_directories: dict[Path, list[Path]] = {}

    def list_images(self, directory: Path) -> dict[str, Path]:
        """The images directly in `directory`, by name without suffix."""
        if directory not in self._listings:
            self._listings[directory] = {path.stem: path for path in iter_files(directory, 0, IMAGE_SUFFIXES)}
        return self._listings[directory]

    def find_label_image(self, label: Path, *stems: str) -> Path:
        """The image that has the label file's name, or else one of the names `stems`."""
        parent = label.parent
        if (directories := self._image_directories.get(parent)) is None:
            directories = self._get_candidate_directories(label)
            directories = self._image_directories[parent] = (
                list(filter(self.list_images, directories)) or directories[:1]
            )
        images = (
            find_image(directory, stem)
            for stem in (label.stem, *stems)
            for find_image in (self._find_exact, self._find_normalized)
            for directory in directories
        )
        name = label.stem if has_suffix(label.stem, IMAGE_SUFFIXES) else f"{label.stem}.jpg"
        return next(filter(None, images), None) or directories[0] / name

    def find_exported_frame(self, root: Path, frame: VideoFrame) -> Path | None:
        """Return the image of a Caltech frame in `root` or `root/images`, or in their split's directory."""
        splits = ("", *get_caltech_splits(frame.video)[1:], "val")
        for directory in (root / parent / split for parent in ("", "images") for split in splits):
            stem = f"I{frame.number:05}"
            image = self._find_exact(directory, f"{frame.video.replace('/', '_')}_{stem}")
            if image := image or self._find_exact(directory / frame.video, stem):
                return image
        return None

    def _find_exact(self, directory: Path, stem: str) -> Path | None:
        return self.list_images(directory).get(stem)

    def _find_normalized(self, directory: Path, stem: str) -> Path | None:
        if directory not in self._normalized_listings:
            images = self.list_images(directory).items()
            self._normalized_listings[directory] = {normalize_stem(name): path for name, path in images}
        return self._normalized_listings[directory].get(normalize_stem(stem))

    def find_listed_images(self, label: Path, names: Sequence[str], split: str) -> list[Path]:
        """The images `names`, which one label file lists for a whole `split`, such as val2017.

        The names may be paths on another machine. Leading directories are removed until the images are found.
        """
        roots = (
            [self.directory]
            if self.directory
            else [label.parent / "images", label.parent, get_ancestor(label, 2)]
        )
        aliases = dict.fromkeys([split, *(["val", "valid"] if normalize_split(split) == "val" else [])])
        split_directories = [
            f"{prefix}{name}" for prefix in ("", "images/", "leftImg8bit/", "data/") for name in aliases
        ]
        subdirectories = ["", *split_directories, "images", "data", "Images", f"CrowdHuman_{split}/Images"]
        directories = [root / name for root in roots for name in subdirectories]
        probe_names = names[:: len(names) // 20 + 1]
        # Joining an absolute path would bypass the directory that the user named.
        full_path_counts = [] if self.directory and any(name.startswith("/") for name in probe_names) else [0]
        for component_count in (
            *full_path_counts,
            *range(max((name.count("/") for name in probe_names), default=0), 0, -1),
        ):
            path_suffixes = [_get_path_suffix(name, component_count) for name in probe_names]
            for directory in filter(Path.is_dir, directories):
                if any(_is_file(directory / path_suffix) for path_suffix in path_suffixes):
                    path_suffixes = [_get_path_suffix(name, component_count) for name in names]
                    if len(set(path_suffixes)) == len(set(names)):
                        return [directory / path_suffix for path_suffix in path_suffixes]
                    break
        return [directories[0] / name for name in names]

    def _get_candidate_directories(self, label: Path) -> list[Path]:
        """Return the candidate image directories for `label`, in order of priority."""
        directory = label.parent
        if not self.directory:
            siblings = [get_ancestor(label, 2) / name for name in IMAGE_DIRECTORIES]
            return [
                directory,
                *get_image_directories(directory),
                get_ancestor(label, 3) / "images" / directory.name,
                *siblings,
            ]
        root = find_labels_root(directory)
        subdirectories = (root.below if root and root.below.parts else Path(directory.name)).parts
        nested = [self.directory.joinpath(*subdirectories[start:]) for start in range(len(subdirectories))]
        return [*nested, self.directory] if any(map(self.list_images, nested)) else [self.directory]


def _get_path_suffix(name: str, component_count: int) -> str:
    """Return the last `component_count` components of `name`, or all of them for 0."""
    return "/".join(name.lstrip("/").split("/")[-component_count:]) if component_count else name


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:  # Another user's directory, or a URL that is too long for a name.
        return False
