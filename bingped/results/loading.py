"""Matching results to labelled frames, and rejecting results that belong to other labels."""

import os
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from bingped.boxes import Boxes
from bingped.datasets import Dataset, Sample
from bingped.datasets.parsing.box_checks import check_rows
from bingped.datasets.parsing.sizes import Size, check_size
from bingped.datasets.parsing.text import normalize_id
from bingped.errors import BingpedError
from bingped.frames.headers import read_image_size
from bingped.results.categories import select_person_categories
from bingped.results.coverage import check_coverage
from bingped.results.entries import Entry, MismatchError, ResultFile
from bingped.results.files import read_result_file
from bingped.results.lookup import find_sample_indices
from bingped.results.plausibility import MAX_CHECKED_FRAMES, check_box_format, count_matched_people
from bingped.results.videos import align_video_names


def load_results(
    path: str | os.PathLike[str],
    dataset: Dataset,
    category: int | str | None = None,
    sizes: Mapping[str, Size] | None = None,
) -> list[Boxes]:
    """One `Boxes` for each sample of `dataset`, from a result file or directory.

    `category` is the results' id or name for a person, or several with commas between. `sizes` gives width
    and height by image name, for YOLO results whose images are missing.
    """
    return match_results(read_result_file(Path(path), dataset.keypoint_cells), dataset, category, sizes)


def match_results(
    results: ResultFile,
    dataset: Dataset,
    category: int | str | None = None,
    sizes: Mapping[str, Size] | None = None,
) -> list[Boxes]:
    """`load_results` for a file that has been read already."""
    path = results.path
    # The results may also have the frames that a slice excludes. Those get the last indices.
    unsliced = replace(dataset, samples=[*dataset, *dataset.excluded_samples], excluded_samples=())
    try:
        results = align_video_names(results, unsliced)
        entries_by_index: dict[int, list[Entry]] = defaultdict(list)
        for entry, index in zip(results.entries, find_sample_indices(results.entries, unsliced), strict=True):
            if index is not None and index < len(dataset):
                entries_by_index[index].append(entry)
        check_coverage(results, dataset, entries_by_index)
        boxes = _collect_boxes(results, entries_by_index, dataset, category, {} if sizes is None else sizes)
    except MismatchError as error:
        raise BingpedError(f"{path} does not fit {dataset.name}: {error}") from None
    check_rows((np.column_stack([frame.xyxy, frame.scores]) for frame in boxes), path)
    check_box_format(boxes, dataset, path)
    return boxes


def _collect_boxes(
    results: ResultFile,
    entries_by_index: dict[int, list[Entry]],
    dataset: Dataset,
    category: int | str | None,
    sizes: Mapping[str, Size],
) -> list[Boxes]:
    samples = dataset.samples
    entries_by_index = {
        index: _scale_to_pixels(entries, samples[index], results.path, sizes)
        for index, entries in entries_by_index.items()
    }
    checked_indices = [index for index in entries_by_index if not samples[index].ignore.all()]
    checked_indices = checked_indices[:: len(checked_indices) // MAX_CHECKED_FRAMES + 1]

    def count_matches(category: str) -> int:
        return count_matched_people(
            (samples[i].people, entry.boxes.xyxy)
            for i in checked_indices
            for entry in entries_by_index[i]
            if entry.category == category
        )

    people = {None, *select_person_categories(results, dataset, category, count_matches)}
    return [
        _concatenate_entries(
            [entry for entry in entries_by_index.get(index, ()) if entry.category in people], sample
        )
        for index, sample in enumerate(samples)
    ]


def _scale_to_pixels(
    entries: list[Entry], sample: Sample, source: Path, sizes: Mapping[str, Size]
) -> list[Entry]:
    """One frame's entries with their boxes in pixels, after checking any size that they state."""
    declared_size = entries[0].size
    if not declared_size and not entries[0].relative:
        return entries
    size = sample.size or (read_image_size(sample.path) if sample.frame is None else None)
    check_size(sample.path, size, declared_size, f"the results in {source} state")
    if declared_size:
        return entries
    with suppress(KeyError):
        size = size or sizes[sample.path.stem]
    if not size:
        raise MismatchError(f"YOLO results need the size of {sample.id!r}; give --images or --image-size")
    return [replace(e, boxes=replace(e.boxes, xyxy=e.boxes.xyxy * np.array(size * 2))) for e in entries]


def _concatenate_entries(entries: list[Entry], sample: Sample) -> Boxes:
    """One frame's boxes, from all its entries."""
    if len(entries) < 2:
        return entries[0].boxes if entries else Boxes.empty()
    # Two formats of one id may give two entries. Two files or lines for one frame are an error.
    has_same_id = all(e.id is not None and normalize_id(e.id) == normalize_id(entries[0].id) for e in entries)
    if not has_same_id and len({entry.category for entry in entries}) < len(entries):
        raise MismatchError(
            f"it has results for {sample.id!r} twice, the second time as {entries[-1].description}"
        )
    return Boxes.concatenate([entry.boxes for entry in entries])
