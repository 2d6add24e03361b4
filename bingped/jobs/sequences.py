"""A directory of images as a video, as MOTChallenge stores its sequences."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from bingped.datasets.parsing.videos import MAX_SEQUENCE_LENGTH, number_frames, read_seqinfo
from bingped.errors import BingpedError
from bingped.frames.source import Source
from bingped.frames.suffixes import IMAGE_SUFFIXES, has_suffix, make_natural_sort_key

# Numeric file names that fill less of their range, such as times of day, are not frame numbers.
_MIN_NUMBER_DENSITY = 0.9


def group_sequences(
    sources: Iterable[Source], fps: float | None = None, *, is_mot_output: bool = False
) -> Iterator[Source]:
    """Join the images of each directory into one video, named after it. Other sources pass through.

    With `is_mot_output`, numeric file names are always frame numbers, as they are in MOTChallenge's labels.
    """
    sources = list(sources)
    files_by_directory: dict[str, list[str]] = {}
    for source in filter(_is_image_file, sources):
        files_by_directory.setdefault(os.path.split(source.path)[0], []).append(source.path)
    for source in sources:
        if not _is_image_file(source):
            yield source
        elif files := files_by_directory.pop(directory := os.path.split(source.path)[0], None):
            yield _create_sequence(
                Path(directory), sorted(files, key=make_natural_sort_key), fps, is_mot_output
            )


def _is_image_file(source: Source) -> bool:
    if source.kind == "still" and source.piped:
        raise BingpedError(f"{source.name}: holds one image or none, but tracking needs a video")
    return source.kind == "still"


def _create_sequence(directory: Path, files: list[str], fps: float | None, is_mot_output: bool) -> Source:
    root = Path(os.path.normpath(directory / ".."))
    info = read_seqinfo(info_path := root / "seqinfo.ini")
    if info.get("imdir", "img1") != directory.absolute().name:
        indexed = _index_by_frame(
            directory, files, None, min_density=0 if is_mot_output else _MIN_NUMBER_DENSITY
        )
        return Source(files[0] if len(files) == 1 else str(directory), "video", fps=fps, files=indexed)
    try:
        fps, length = fps or float(info.get("framerate", 0)), int(info.get("seqlength", 0))
    except ValueError as error:
        raise BingpedError(f"{info_path}: invalid frameRate or seqLength: {error}") from error
    indexed = _index_by_frame(
        directory, files, min(length, MAX_SEQUENCE_LENGTH) if info else None, min_density=0
    )
    return Source(str(root), "video", fps=fps if 0 < fps < 1e4 else None, files=indexed)


def _index_by_frame(
    directory: Path, files: list[str], length: int | None, min_density: float
) -> tuple[str, ...]:
    """`files` at the indices that their numeric names give, with "" for the other frames.

    With a `length` from seqinfo.ini, even 0, a missing frame gets a path, and so fails when it is read.
    """
    stems = [Path(file).stem for file in files]
    if len(set(stems)) < len(stems) or not all(map(str.isdecimal, stems)):
        return tuple(files)
    all_stems = set(stems)
    with suppress(OSError):  # Reading the files reports the error.
        all_stems |= {path.stem for path in directory.iterdir() if has_suffix(path.name, IMAGE_SUFFIXES)}
    numbers = number_frames(set(filter(str.isdecimal, all_stems)))
    paths = {numbers[stem]: file for stem, file in zip(stems, files, strict=True)}
    if len(paths) < len(files) or len(paths) < min_density * (max(paths) - min(paths) + 1):
        return tuple(files)
    last = Path(files[-1])
    offset = numbers[last.stem] - int(last.stem)
    required_count = 0 if length is None else max(length, *paths)
    for number in set(range(1, required_count + 1)).difference(numbers.values()):
        paths[number] = str(last.with_stem(str(number - offset).zfill(len(last.stem))))
    return tuple(paths.get(number, "") for number in range(1, max(paths) + 1))
