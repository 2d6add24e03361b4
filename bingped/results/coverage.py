"""Rejecting results that lack frames: a frame that was never processed must not count as all missed."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from math import gcd, log10

import numpy as np

from bingped.boxes.geometry import compute_heights
from bingped.datasets import Dataset
from bingped.results.entries import Entry, MismatchError, ResultFile

# A detector may well give no box for a frame whose people are all shorter than this, in pixels.
_MIN_PERSON_HEIGHT = 50
_MIN_FRAME_COUNT = 20
# A threshold that leaves most frames with people empty does not leave this many surplus boxes in others.
_MIN_SURPLUS_BOXES = 3


def check_coverage(results: ResultFile, dataset: Dataset, entries: Mapping[int, Sequence[Entry]]) -> None:
    """Raise MismatchError if `results` lack frames of `dataset`. `entries` has theirs by sample index."""
    if results.entries and not entries:
        raise MismatchError("none of its frames is evaluated; Caltech's are 30, 60, ... if counted from 1")
    missing = [sample for index, sample in enumerate(dataset) if index not in entries]
    stride = _find_stride(dataset, sorted(entries))
    advice = "; if it was made with --every N, give evaluate the same option"
    if results.lists_empty_frames and missing:
        raise MismatchError(
            f"it lacks {len(missing)} of the {len(dataset)} labelled frames, such as {missing[0].id!r}"
            + advice * (stride > 1)
        )
    # The other formats list only boxes, so the pattern of frames with boxes is the only evidence.
    if stride > 1:
        raise MismatchError(f"it has boxes for only one in every {stride} labelled frames{advice}")
    videos = set(results.videos)
    for sample in missing if videos else ():
        if (video := sample.video_frame.video if sample.video_frame else sample.path) not in videos:
            raise MismatchError(f"it has no results for {video}" + advice * (len(entries) < len(missing)))
    if missing and _is_partial_run(dataset, entries):
        raise MismatchError(
            f"it has boxes for only {len(entries)} of the {len(dataset)} labelled frames, as from a run on "
            "some of them; score the same split, or write JSON Lines, which lists the frames without boxes"
        )


def _find_stride(dataset: Dataset, indices: list[int]) -> int:
    """Return N if only every Nth frame is among `indices`, too regularly for chance. Otherwise return 1."""
    videos = [frame and frame.video for frame in (dataset[index].video_frame for index in indices)]
    pairs = zip(pairwise(indices), pairwise(videos), strict=True)
    gaps = [second - first for (first, second), (video, next_video) in pairs if video == next_video]
    stride = gcd(*gaps) or 1
    # Each gap is a multiple of N by chance with probability 1 / N.
    if len(gaps) < 3 or len(gaps) * log10(stride) < 4:
        return 1
    covered = set(indices)  # Labels that are as sparse, such as keyframes, explain the pattern.
    return stride if any(len(s.people) for i, s in enumerate(dataset) if i not in covered) else 1


def _is_partial_run(dataset: Dataset, entries: Mapping[int, Sequence[Entry]]) -> bool:
    """Whether most frames with people have no boxes, and the others are consecutive or have surplus boxes."""
    if len(entries) < _MIN_FRAME_COUNT:
        return False
    occupied = [
        i for i, sample in enumerate(dataset) if (compute_heights(sample.people) >= _MIN_PERSON_HEIGHT).any()
    ]
    covered_count = sum(index in entries for index in occupied)
    if len(occupied) - covered_count <= max(covered_count, _MIN_FRAME_COUNT):
        return False
    index_range = range(min(entries), max(entries) + 1)
    is_consecutive = covered_count >= max(_MIN_FRAME_COUNT, 0.9 * sum(i in index_range for i in occupied))
    surplus = [sum(len(entry.boxes) for entry in entries[i]) - len(dataset[i].xyxy) for i in entries]
    return is_consecutive or bool(np.median(surplus) >= _MIN_SURPLUS_BOXES)
