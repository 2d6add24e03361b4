"""Caltech's frames in any label format: their video frame numbers, their splits and their protocol."""

from dataclasses import replace
from math import inf

from bingped.datasets.dataset import Dataset
from bingped.datasets.parsing.videos import get_caltech_splits, parse_video_frame
from bingped.datasets.request import Request

# The benchmark's labels always have ignore regions among this many frames.
_MIN_FRAMES_WITH_IGNORE_REGIONS = 500
_CONVERSION_NOTE = (
    "the images are named as Caltech's frames, but these labels lack the benchmark's ignore regions or "
    "visibility, so the figures are not comparable with published ones; use its .vbb or bbGt files"
)


def apply_caltech_conventions(dataset: Dataset, request: Request) -> Dataset:
    """If every image is named like `set06_V000_I00029.jpg`, apply the splits and check the protocol.

    Other data sets are returned unchanged.
    """
    if dataset.format in ("Caltech", "KAIST"):
        return dataset
    samples, splits = [], {}
    for sample in dataset:
        frame = sample.video_frame or parse_video_frame(sample.path)
        if frame is None or not get_caltech_splits(frame.video):
            return dataset
        samples.append(sample := replace(sample, video_frame=frame))
        splits[sample] = get_caltech_splits(frame.video)
    videos = {sample.video_frame.video: inf for sample in samples if sample.video_frame}
    dataset = replace(dataset, samples=samples, videos=videos | dict(dataset.videos))

    has_ignore_regions = len(samples) < _MIN_FRAMES_WITH_IGNORE_REGIONS or any(
        s.ignore.any() for s in samples
    )
    if dataset.border is None or not has_ignore_regions:
        request.notes.append(_CONVERSION_NOTE)
        dataset = replace(dataset, protocol="custom", border=None)

    is_test_set = request.split is None and all("test" in names for names in splits.values())
    if request.is_split_deferred or is_test_set:  # Training on the test set must be asked for by name.
        name = request.name if request.is_split_deferred else dataset.name
        selected = request.select_split(samples, splits.__getitem__, can_defer=False)
        dataset = replace(dataset.select_samples(selected), name=name)
    return dataset
