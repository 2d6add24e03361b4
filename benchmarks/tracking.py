"""`track` beside ByteTrack after `detect`, YOLO11n and Intel 0202: identities, counts, latency and time.

python benchmarks/tracking.py VIDEOS --yolo yolo11n.xml --intel person-detection-0202.xml

VIDEOS holds the four MOTChallenge sequences. The peers' boxes are cached on disk. It needs
`pip install --no-deps trackers trackeval pydeprecate`; with their dependencies they bring a second OpenCV.
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path

import clips
import numpy as np
import track_metrics
from bingped.cli.console import console
from clips import Clip
from common import save_page

from bingped import Boxes
from bingped.experiments.baselines.networks import Yolo11
from bingped.experiments.methods import Method, load_baseline_networks
from bingped.experiments.timing import LARGE_FRAME_SIZE, describe_machine
from bingped.jobs.local import keep_freed_memory
from bingped.runtime.tables import Row, format_markdown_table
from frp import Detector, Tracker, TrackRefiner

VIDEOS = ("PETS09-S2L1", "TUD-Stadtmitte", "KITTI-17", "MOT16-09")
TRACK, ONLINE, DETECT = "bingped track", "bingped track --online", "bingped detect"
# The threshold that Ultralytics ships. With 0.1, YOLO11n loses 4 points of IDF1 on MOT16-09.
BYTETRACK_MIN_SCORE = 0.25
# Methods alternate in blocks of frames. A detector's time hardly varies, so only a few frames are timed.
BLOCK_LENGTH, TIMED_FRAME_COUNT = 30, 5
MAX_LATENCY = 1 / 3
VARIANTS = {
    "mirrored": clips.mirror_clip,
    "reversed": clips.reverse_clip,
    "grey": clips.remove_color,
    "every fourth frame": partial(clips.subsample_clip, every=4),
}
STRESS_FRAME_COUNT = 200
STRESS_CONDITIONS = {
    "original": lambda clip: clip,
    "panning": partial(clips.add_camera_motion, fraction=clips.PAN_FRACTION, period=clips.PAN_PERIOD),
    "shaking": partial(clips.add_camera_motion, fraction=clips.SHAKE_FRACTION, period=clips.SHAKE_PERIOD),
    "cuts": clips.add_cuts,
    "corrupt frames": clips.add_corruption,
    "60 frames/s": lambda clip: replace(clip, fps=60),
}

Judge = Callable[[np.ndarray], Boxes] | None
Scores = dict[str, float]


@dataclass
class Run:
    """By method: each frame's boxes, and the CPU milliseconds of the timed calls."""

    clip: Clip
    boxes: dict[str, list[Boxes]] = field(default_factory=lambda: defaultdict(list))
    times: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))

    def time_call[T](self, name: str, function: Callable[..., T], *arguments: object) -> T:
        start_time = time.process_time()
        result = function(*arguments)
        self.times[name].append(1000 * (time.process_time() - start_time))
        return result


def run_methods(
    clip: Clip, detector: Detector, scored: Sequence[Method] = (), timed: Sequence[Method] = ()
) -> Run:
    """Run our tracker and the `scored` detectors on every frame, and the `timed` ones on a few.

    Frames get the timestamps that the command gives them, since even rounding can change the schedule.
    """
    run, tracker = Run(clip), Tracker(detector, clip.fps)
    for start in console.track(range(0, len(clip.loaders), BLOCK_LENGTH), clip.name):
        images = [load() for load in clip.loaders[start : start + BLOCK_LENGTH]]
        run.boxes[ONLINE] += [
            run.time_call(ONLINE, tracker, image, n / clip.fps) for n, image in enumerate(images, start)
        ]
        for method in scored:
            run.boxes[method.name] += map(method.detections, images)
        for method in timed:
            method.run(images[0])  # Loads its code and weights into the CPU's caches.
            for image in images[-TIMED_FRAME_COUNT:]:
                run.time_call(method.name, method.run, image)
    run.boxes[TRACK] = run.time_call(TRACK, refine_tracks, clip, run.boxes[ONLINE], detector.min_score)
    return run


def refine_tracks(clip: Clip, tracks: Sequence[Boxes], min_score: float) -> list[Boxes]:
    refiner = TrackRefiner(clip.fps, min_score)
    blocks = [refiner.update(boxes, clip.size, n / clip.fps) for n, boxes in enumerate(tracks)]
    return [boxes for block in blocks for boxes in block] + refiner.finish()


def run_bytetrack(detections: Sequence[Boxes], fps: float) -> list[Boxes]:
    from trackers import ByteTrackTracker

    tracker, tracks = ByteTrackTracker(frame_rate=fps), []
    for boxes in detections:
        people = tracker.update(boxes[boxes.scores >= BYTETRACK_MIN_SCORE].to_supervision())
        people = people[people.tracker_id >= 0]
        tracks.append(
            Boxes(people.xyxy, people.confidence, people.tracker_id) if len(people) else Boxes.empty()
        )
    return tracks


def score_tracks(clip: Clip, tracks: Sequence[Boxes], judge: Judge) -> Scores:
    (ids, crossings), (gt_ids, gt_crossings) = (
        track_metrics.count_tracks(clip, t) for t in (tracks, clip.get_gt_tracks())
    )
    unlabelled_count = track_metrics.count_unlabelled_people(clip, tracks, ids, judge) if judge else 0
    return track_metrics.compute_identity_metrics(clip, tracks) | {
        "count": len(ids),
        "unlabelled": unlabelled_count,
        "count error": 100 * abs(len(ids) / len(gt_ids) - 1),
        "net count error": 100 * abs((len(ids) - unlabelled_count) / len(gt_ids) - 1),
        "crossings": int(crossings.sum()),
        "labelled crossings": int(gt_crossings.sum()),
        "miscounted crossings": int(np.abs(crossings - gt_crossings).sum()),
    }


def summarize_scores(videos: Sequence[Scores]) -> Row:
    """Means over the videos. Crossings are summed first, since one video has only a few."""
    names = "IDF1", "HOTA", "MOTA", "count error", "net count error"
    crossings, labelled, miscounted = (
        sum(scores[f"{prefix}crossings"] for scores in videos) for prefix in ("", "labelled ", "miscounted ")
    )
    return {name: float(np.mean([scores[name] for scores in videos])) for name in names} | {
        "crossing error": 100 * abs(crossings / labelled - 1),
        "by line and direction": 100 * miscounted / labelled,
    }


def format_by_video(name: str, scores: Mapping[str, Sequence[Scores]], videos: Sequence[Clip]) -> str:
    """A row for each method, of the figure `name`."""
    rows = [
        {name: method, **{clip.name: figures[name] for clip, figures in zip(videos, values, strict=True)}}
        for method, values in scores.items()
    ]
    return format_markdown_table(rows, 1)


def summarize_times(run: Run) -> Row:
    online, frame_count = run.times[ONLINE], len(run.clip.loaders)
    mean = (sum(online) + sum(run.times[TRACK])) / frame_count
    others = {name: float(np.mean(times)) for name, times in run.times.items() if name not in (TRACK, ONLINE)}
    row = {"video": run.clip.name, "size": "{}x{}".format(*run.clip.size), "track, ms": mean}
    row |= {"slowest frame, ms": max(online), **{f"{name}, ms": value for name, value in others.items()}}
    return row | (
        {f"speed-up over {Yolo11.name}": others[Yolo11.name] / mean} if Yolo11.name in others else {}
    )


def summarize_latencies(seconds: Sequence[float]) -> Row:
    prompt_count = sum(latency <= MAX_LATENCY + 1e-9 for latency in seconds)
    return {
        "arrivals": len(seconds),
        "boxed within 1/3 s": prompt_count,
        "median, s": float(np.median(seconds)),
    }


def measure_videos(
    videos: Sequence[Clip], detector: Detector, methods: Sequence[Method], judge: Judge
) -> list[str]:
    scores, latencies, times = defaultdict(list), defaultdict(list), []
    for clip in videos:
        run = run_methods(clip, detector, methods, methods)
        times.append(summarize_times(run))
        tracks = {name: run.boxes[name] for name in (TRACK, ONLINE)}
        for method in methods:
            tracks[f"ByteTrack after {method.name}"] = online = run_bytetrack(
                run.boxes[method.name], clip.fps
            )
            tracks[f"ByteTrack after {method.name}, refined"] = refine_tracks(
                clip, online, BYTETRACK_MIN_SCORE
            )
        for name, boxes in tracks.items():
            scores[name].append(score_tracks(clip, boxes, judge))
            latencies[name] += track_metrics.compute_latencies(clip, boxes)
    labels = {"labels": [score_tracks(clip, clip.get_gt_tracks(), None) for clip in videos]}
    return [
        "## Summary",
        "In percent. `track` refines a file's tracks with later frames, and `--online` does not. The rows "
        "marked refined give ByteTrack the same `TrackRefiner`, whose settings were chosen for our tracker.",
        format_markdown_table([{"": name, **summarize_scores(values)} for name, values in scores.items()], 1),
        "- A labelled person or an id counts if it lasts a second. The count error is the mean of the "
        "videos' relative errors.\n"
        "- The labels omit some real people. The net count error leaves out ids that are mostly on no "
        f"counted label and that YOLO11n confirms, in most of {track_metrics.JUDGED_FRAME_COUNT} enlarged "
        "crops. Those ids are model-labelled, and still lower the other scores.\n"
        "- Crossings are of three vertical lines, at a quarter, half and three quarters of the width. The "
        "same counter runs on the labels. The crossing error is that of the total; the last column sums "
        "the absolute errors of each video, line and direction.",
        "## By video",
        *(format_by_video(name, scores, videos) for name in ("IDF1", "HOTA", "MOTA")),
        format_by_video("count", labels | scores, videos),
        format_by_video("unlabelled", scores, videos),
        format_by_video("crossings", labels | scores, videos),
        "## Time",
        "Mean CPU time for a decoded frame. `track` is timed on every frame, with its refinement, and a "
        f"detector on {TIMED_FRAME_COUNT} in {BLOCK_LENGTH}, alternating. A detector's time excludes "
        "ByteTrack.",
        format_markdown_table(times, 1),
        "## Latency",
        "From the first frame in which an arriving person is 50 px tall, 65% visible and 80% inside, to "
        "their first box at IoU 0.5. The 2015 sequences label no visibility, so an occluded person counts "
        "as visible.",
        format_markdown_table(
            [
                {"": name, **summarize_latencies(values)}
                for name, values in latencies.items()
                if "refined" not in name
            ],
            2,
        ),
    ]


def measure_variants(videos: Sequence[Clip], detector: Detector, judge: Judge) -> list[str]:
    rows = []
    for variant, transform in VARIANTS.items():
        runs = [run_methods(transform(clip), detector) for clip in videos]
        for name in (TRACK, ONLINE):
            summary = summarize_scores([score_tracks(run.clip, run.boxes[name], judge) for run in runs])
            rows.append({"videos": variant, "method": name, **summary})
    return ["## Mirrored, reversed, grey and subsampled", format_markdown_table(rows, 1)]


def measure_stress(videos: Sequence[Clip], detector: Detector) -> list[str]:
    rows = []
    for original in (clip for clip in videos if clip.fps >= 25):
        for condition, transform in STRESS_CONDITIONS.items():
            run = run_methods(transform(clips.subsample_clip(original, 1, STRESS_FRAME_COUNT)), detector)
            refined, online = (score_tracks(run.clip, run.boxes[name], None) for name in (TRACK, ONLINE))
            row = {"video": original.name, "condition": condition, "IDF1": refined["IDF1"]}
            row |= {"IDF1, online": online["IDF1"], "count error": refined["count error"]}
            rows.append(row | {"ms": summarize_times(run)["track, ms"]})
    return [
        "## Harder video",
        f"The first {STRESS_FRAME_COUNT} frames at most. Panning is a crop that moves over "
        f"{clips.PAN_FRACTION:.0%} of the frame and back in {clips.PAN_PERIOD} s, and shaking one that "
        f"moves over {clips.SHAKE_FRACTION:.0%} in {clips.SHAKE_PERIOD} s. A cut comes every "
        f"{clips.SHOT_DURATION} s, to the mirrored scene, whose people count as new. One frame a second is "
        "corrupt: grey or smeared. 60 frames/s is the same frames played faster.",
        format_markdown_table(rows, 1),
    ]


def measure_empty_scene(original: Clip, detector: Detector, methods: Sequence[Method]) -> list[str]:
    run = run_methods(clips.create_empty_clip(original, LARGE_FRAME_SIZE, 300), detector, timed=methods)
    return [
        "## An empty scene",
        f"10 s of the median of {original.name}'s frames, enlarged, with noise of 2 grey levels.",
        format_markdown_table([summarize_times(run) | {"boxes": sum(map(len, run.boxes[ONLINE]))}], 1),
    ]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("directory", type=Path, metavar="VIDEOS")
    parser.add_argument("--yolo", type=Path)
    parser.add_argument("--intel", type=Path, action="append", default=[])
    trial = parser.add_argument_group("for trials; with any of these, the page is printed and not saved")
    trial.add_argument("--detector", help="a detector's file")
    trial.add_argument("--videos", nargs="+", choices=VIDEOS)
    trial.add_argument(
        "--only", choices=["videos", "variants", "stress", "empty"], help="one part of the page"
    )
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    videos = [clips.load_clip(arguments.directory / name) for name in arguments.videos or VIDEOS]
    keep_freed_memory()
    detector = Detector.load(arguments.detector)
    Tracker(detector).warm_up()
    peers = load_baseline_networks(arguments.yolo, arguments.intel, console)
    methods = [Method(DETECT, detector, detections=partial(detector, min_score=0)), *peers]

    def detect_with_yolo(image: np.ndarray) -> Boxes:
        boxes = peers[0].detections(image)
        return boxes[boxes.scores >= Yolo11.min_score]

    judge = detect_with_yolo if arguments.yolo else None
    sections = {
        "videos": partial(measure_videos, videos, detector, methods, judge),
        "variants": partial(measure_variants, videos, detector, judge),
        "stress": partial(measure_stress, videos, detector),
        "empty": partial(measure_empty_scene, videos[0], detector, methods),
    }
    paragraphs = [
        text for name, measure in sections.items() if arguments.only in (None, name) for text in measure()
    ]
    if arguments.detector or arguments.videos or arguments.only:
        print("\n\n".join(paragraphs))
        return
    introduction = (
        f"Four MOTChallenge sequences (Leal-Taixé, Milan et al.), on one thread of {describe_machine()}. The "
        "tracker's settings were chosen on these videos and their mirrored and reversed versions, so "
        f"expect lower scores on others. IDF1, HOTA and MOTA are TrackEval {version('trackeval')}'s, which "
        f"removes distractors for MOT16-09. ByteTrack is that of trackers {version('trackers')}, with its "
        f"defaults and the video's frame rate, on boxes that score {BYTETRACK_MIN_SCORE} or more."
    )
    save_page("tracking", "Tracking", introduction, *paragraphs)


if __name__ == "__main__":
    main()
