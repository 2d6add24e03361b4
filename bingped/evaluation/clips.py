"""Grouping of correlated video frames into clips, for the block bootstrap."""

import re
from collections import Counter

import numpy as np

from bingped.datasets import Dataset, Sample, VideoFrame

# With fewer clips, an interval is unstable. With more, a clip is shorter than a person's track.
MIN_CLIP_COUNT = 20
# Frames as CVAT (frame_000012), Roboflow (walk_mp4-12_jpg.rf.HASH) and MOT conversions name them.
_EXPORTED_FRAME = re.compile(
    r"(.*frame|.+[._](?:mp4|avi|mov|mkv)|MOT\d\d-\d\d.*?)[-_ ]?(\d+)(?:_\w+\.rf\.\w+)?", re.I
)


def assign_clips(dataset: Dataset) -> np.ndarray:
    """(N,) the clip of each sample, numbered from 0.

    A photo is a clip, and so is a video. A video with more than 1 / MIN_CLIP_COUNT of all frames is split
    into several.
    """
    length = -(-len(dataset.samples) // MIN_CLIP_COUNT)
    frame_counts: Counter[str] = Counter()
    numbers: dict[object, int] = {}
    clips = np.empty(len(dataset.samples), int)
    frames = map(_infer_video_frame, dataset)
    for index, frame in sorted(enumerate(frames), key=lambda pair: pair[1] or ("", 0)):
        key: object = index
        if frame:
            key = frame.video, frame_counts[frame.video] // length
            frame_counts[frame.video] += 1
        clips[index] = numbers.setdefault(key, len(numbers))
    return clips


def _infer_video_frame(sample: Sample) -> VideoFrame | None:
    if sample.video_frame is None and (match := _EXPORTED_FRAME.fullmatch(sample.path.stem)):
        return VideoFrame(str(sample.path.with_name(match[1])), int(match[2]))
    return sample.video_frame
