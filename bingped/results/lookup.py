"""Finding the labelled frame that an entry belongs to: by id, by video and frame, or by name."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path, PurePath

import numpy as np

from bingped.datasets import Dataset, Sample
from bingped.datasets.parsing.text import normalize_id
from bingped.datasets.parsing.videos import VideoFrame, parse_video_frame
from bingped.frames.suffixes import IMAGE_SUFFIXES, has_suffix
from bingped.results.entries import Entry, MismatchError


def find_sample_indices(entries: list[Entry], dataset: Dataset) -> list[int | None]:
    """The index of each entry's sample. None for a frame that the labels know but do not evaluate."""
    samples, unknown_id = dataset.samples, None
    # A file name takes precedence over an id, unless the labels have no names.
    by_name = any(e.named for e in entries) and any(sample.path.name != str(sample.id) for sample in samples)
    if not by_name and all(entry.id is not None for entry in entries):
        for normalize in (str, normalize_id):
            ids: dict[str, int | None] = {normalize(id): None for id in dataset.unread_ids}
            ids |= {normalize(sample.id): index for index, sample in enumerate(samples)}
            unknown_id = next((entry.id for entry in entries if normalize(entry.id) not in ids), None)
            if unknown_id is None and len(ids) == len(samples) + len(dataset.unread_ids):
                return [ids[normalize(entry.id)] for entry in entries]

    by_frame = {sample.video_frame: index for index, sample in enumerate(samples) if sample.video_frame}
    # A file's name need not be its frame's number: some sequences count their images from 0.
    by_file_name = (
        {parse_video_frame(s.path) or s.video_frame: i for i, s in enumerate(samples)}
        if any(e.image for e in entries)
        else {}
    )
    names = _ImageNames(samples)

    def find_index(entry: Entry) -> int | None:
        if entry.video_frame and entry.video_frame in (known := by_file_name if entry.image else by_frame):
            return known[entry.video_frame]
        if entry.image and not (entry.video_frame and by_frame):
            if (index := names.find(entry.image, entry.id)) is not None:
                return index
            # Ultralytics saves the frames of clip.mp4 as clip_1.txt and so on.
            if (
                entry.relative
                and (frame := re.fullmatch(r"(.+)_(\d+)", entry.image.stem))
                and frame[1] in dataset.videos
            ):
                return find_index(
                    replace(entry, image=None, video_frame=VideoFrame(frame[1], int(frame[2]) - 1))
                )
        elif entry.video_frame and entry.video_frame.video in dataset.videos:
            _check_unlisted_frame(*entry.video_frame, dataset)
            return None
        if unknown_id is not None:
            raise MismatchError(
                f"the labels have no image id {unknown_id!r}; theirs are like {samples[0].id!r}"
            )
        hint = "; it is read as YOLO text, since its coordinates lie in 0..1" if entry.relative else ""
        raise MismatchError(f"the labels have no {entry.description}{hint}")

    return [find_index(entry) for entry in entries]


def _check_unlisted_frame(video: str, frame: int, dataset: Dataset) -> None:
    length = dataset.videos[video]
    if dataset.format == "MOTChallenge" and np.isfinite(length) and (frame < length or dataset.notes):
        raise MismatchError(
            f"{video} has no image for frame {frame + 1}; name its gt.txt to score all its frames"
        )
    if not 0 <= frame < length:
        raise MismatchError(f"{video} has only {length:g} frames, but the results have more")


class _ImageNames:
    """Finds a labelled image from a path on any machine: by its name, and then by its directories."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        self._samples = samples

    @cached_property
    def _paths(self) -> dict[int, Path]:
        return {index: s.path.absolute() for index, s in enumerate(self._samples) if s.frame is None}

    @cached_property
    def _indices_by_suffix(self) -> dict[tuple[str, ...], list[int]]:
        indices = defaultdict(list)
        for index, path in self._paths.items():
            for path_suffix in self._get_path_suffixes(path):
                indices[path_suffix].append(index)
        return indices

    def find(self, image: PurePath, id: object) -> int | None:
        indices = next(filter(None, map(self._indices_by_suffix.get, self._get_path_suffixes(image))), None)
        if not indices or len(indices) == 1:
            return indices[0] if indices else None
        same_suffix = [index for index in indices if self._paths[index].name == image.name]
        if len(same_suffix) > 1 and id is not None:
            same_suffix = [
                index for index in same_suffix if normalize_id(self._samples[index].id) == normalize_id(id)
            ]
        if len(same_suffix) != 1:
            raise MismatchError(f"{image} could be {self._paths[indices[0]]} or {self._paths[indices[1]]}")
        return same_suffix[0]

    @staticmethod
    def _get_path_suffixes(path: PurePath) -> list[tuple[str, ...]]:
        """Return the trailing components of `path`, longest first, without the file extension."""
        stem = path.stem if has_suffix(path.name, (*IMAGE_SUFFIXES, ".txt")) else path.name
        parts = (*path.parts[:-1], normalize_id(stem))
        return [parts[start:] for start in range(len(parts))]
