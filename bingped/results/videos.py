"""Renaming the videos in results to the names that the labels use."""

import re
from dataclasses import replace

from bingped.datasets import Dataset
from bingped.datasets.parsing.videos import VideoFrame, get_video_name, strip_mot17_detector
from bingped.frames.suffixes import IMAGE_SUFFIXES, has_suffix
from bingped.results.entries import Entry, MismatchError, ResultFile

_BENCHMARK_VIDEO = re.compile(r"set\d\d/V\d{3}|V\d{3}$|MOT\d\d-\d\d|(ADL|ETH|KITTI|PETS09|TUD|Venice)-")


def align_video_names(results: ResultFile, dataset: Dataset) -> ResultFile:
    """The results, with their videos and frames named as in `dataset` wherever that is unambiguous."""
    if dataset.format == "KAIST" and results.videos and not _BENCHMARK_VIDEO.match(results.videos[0]):
        return _convert_kaist_numbers(results, dataset)
    results = _merge_mot17_copies(_restore_first_frames(results, dataset), dataset)
    # If results and labels are both of one video, its name does not matter, unless it is a benchmark's.
    names = {
        *results.videos,
        *(e.video_frame.video for e in results.entries if e.video_frame and not e.image),
    }
    loaded_videos = {sample.video_frame.video for sample in dataset.samples if sample.video_frame}
    if len(names) != 1 or len(set(map(strip_mot17_detector, dataset.videos))) != 1 or len(loaded_videos) != 1:
        return results
    [name], [label_video] = names, loaded_videos
    if _BENCHMARK_VIDEO.match(name) and not (
        label_video.endswith(name) or name.startswith(label_video) or name.endswith(label_video)
    ):
        return results
    return replace(
        results, entries=[_rename_video(e, label_video) for e in results.entries], videos=[label_video]
    )


def _restore_first_frames(results: ResultFile, dataset: Dataset) -> ResultFile:
    """Assign frame 0 to its video. It is parsed as an image if the source has no video suffix."""
    videos = {
        *dataset.videos,
        *(entry.video_frame.video for entry in results.entries if entry.video_frame and not entry.image),
    }

    def convert_entry(entry: Entry) -> Entry:
        if (
            entry.id is None
            and entry.image
            and not entry.video_frame
            and not has_suffix(entry.image.name, (*IMAGE_SUFFIXES, ".txt"))
        ):
            name = get_video_name(entry.image)
            return replace(entry, image=None, video_frame=VideoFrame(name, 0)) if name in videos else entry
        return entry

    return replace(results, entries=list(map(convert_entry, results.entries))) if videos else results


def _convert_kaist_numbers(results: ResultFile, dataset: Dataset) -> ResultFile:
    """KAIST's text has the whole test set in one file. Its first column is an image's id plus one."""
    entries = [
        replace(e, id=e.video_frame.number, video_frame=None) for e in results.entries if e.video_frame
    ]
    count = sum(
        isinstance(id, int) for id in (*dataset.unread_ids, *(sample.id for sample in dataset.samples))
    )
    last = max(
        (entry.video_frame.number + 1 for entry in results.entries if entry.video_frame), default=count
    )
    test_frame_count = max((s.id + 1 for s in dataset.samples if isinstance(s.id, int)), default=0)
    if count > 1000 and last < 0.9 * test_frame_count:
        raise MismatchError(
            f"its images end at number {last} of {count}; a file that numbers the day's or the night's "
            "images alone needs labels of only those"
        )
    return replace(results, entries=entries, videos=[])


def _merge_mot17_copies(results: ResultFile, dataset: Dataset) -> ResultFile:
    """MOT17's three copies of a sequence count once, so their results must agree."""
    if not any(video.startswith("MOT17") for video in dataset.videos):
        return results
    loaded_videos = {
        strip_mot17_detector(s.video_frame.video): s.video_frame.video
        for s in dataset.samples
        if s.video_frame
    }
    copies: dict[str, list[Entry]] = {
        video: [] for video in results.videos if strip_mot17_detector(video) in loaded_videos
    }
    others: list[Entry] = []
    for entry in results.entries:
        is_loaded = entry.video_frame and strip_mot17_detector(entry.video_frame.video) in loaded_videos
        (
            copies.setdefault(entry.video_frame.video, []) if entry.video_frame and is_loaded else others
        ).append(entry)
    if all(loaded_videos[strip_mot17_detector(video)] == video for video in copies):
        return results
    for original, label_video in loaded_videos.items():
        result_videos = [video for video in copies if strip_mot17_detector(video) == original]
        if (
            label_video in result_videos
            and sum(strip_mot17_detector(video) == original for video in dataset.videos) == 1
        ):
            result_videos = [label_video]
        if (
            len({b"".join(entry.boxes.xyxy.tobytes() for entry in copies[video]) for video in result_videos})
            > 1
        ):
            raise MismatchError(
                f"{' and '.join(result_videos)} are one sequence, with different results; keep one of them"
            )
        others += [
            replace(_rename_video(e, label_video), id=None, image=None)
            for video in result_videos[:1]
            for e in copies[video]
        ]
    videos = [loaded_videos.get(strip_mot17_detector(video), video) for video in results.videos]
    return replace(results, entries=others, videos=videos)


def _rename_video(entry: Entry, video: str) -> Entry:
    frame = entry.video_frame
    return (
        replace(entry, video_frame=VideoFrame(video, frame.number))
        if frame and frame.video != video
        else entry
    )
