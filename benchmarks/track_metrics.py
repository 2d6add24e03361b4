"""Scoring tracks on a clip: TrackEval's metrics, the count of people, line crossings and latency."""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from clips import HEIGHT, ID, VISIBILITY, Clip
from trackeval.datasets import MotChallenge2DBox
from trackeval.metrics import CLEAR, HOTA, Identity

from bingped import Boxes
from bingped.boxes import geometry
from bingped.results import FrameResult
from bingped.writers import write_results
from frp import PeopleCounter

LINE_POSITIONS = (0.25, 0.5, 0.75)
JUDGED_FRAME_COUNT = 5
_MAX_UNLABELLED_IOU = 0.3


def compute_identity_metrics(clip: Clip, tracks: Sequence[Boxes]) -> dict[str, float]:
    """IDF1, HOTA and MOTA in percent, by TrackEval, from the file that `--format mot` writes."""
    with tempfile.TemporaryDirectory() as directory:
        results = (FrameResult("clip", n, n, *clip.size, boxes) for n, boxes in enumerate(tracks))
        write_results(results, Path(directory, "tracker", "data", "clip.txt"), "mot")
        np.savetxt(Path(directory, "gt.txt"), clip.labels, "%.10g", ",")
        reader = MotChallenge2DBox(
            {
                **{"GT_FOLDER": directory, "GT_LOC_FORMAT": "{gt_folder}/gt.txt", "SKIP_SPLIT_FOL": True},
                **{"TRACKERS_FOLDER": directory, "TRACKERS_TO_EVAL": ["tracker"], "PRINT_CONFIG": False},
                **{"BENCHMARK": clip.benchmark, "SEQ_INFO": {"clip": len(tracks)}},
            }
        )
        data = reader.get_preprocessed_seq_data(reader.get_raw_seq_data("tracker", "clip"), "pedestrian")
    metrics = {"IDF1": Identity, "HOTA": HOTA, "MOTA": CLEAR}
    return {
        name: 100 * float(np.mean(metric({"PRINT_CONFIG": False}).eval_sequence(data)[name]))
        for name, metric in metrics.items()
    }


def count_tracks(clip: Clip, tracks: Sequence[Boxes]) -> tuple[list[int], np.ndarray]:
    """The counted ids, and the crossings of each vertical line of `LINE_POSITIONS` in each direction."""
    width, height = clip.size
    lines = {f"x{x}": (x * width, -height, x * width, 2 * height) for x in LINE_POSITIONS}
    counter = PeopleCounter(lines, fps=clip.fps)
    for boxes in tracks:
        counter.update(boxes, clip.size)
    counter.finish()
    return list(counter.people), np.array([[n.in_count, n.out_count] for n in counter.totals.values()])


def count_unlabelled_people(
    clip: Clip, tracks: Sequence[Boxes], ids: Sequence[int], judge: Callable[[np.ndarray], Boxes]
) -> int:
    """How many of `ids` are mostly on no counted label, but on a person that `judge` detects in a crop."""
    gt_tracks, count = clip.get_gt_tracks(), 0

    def is_confirmed(index: int, xyxy: np.ndarray) -> bool:
        margin = 1.5 * geometry.compute_heights(xyxy)[0]
        x1, y1, x2, y2 = (
            (geometry.compute_centers(xyxy)[0] + [[-margin], [margin]]).ravel().clip(0).astype(int)
        )
        crop = clip.loaders[index]()[y1:y2, x1:x2]
        # A square crop keeps one input shape, which the judge compiles once.
        side = max(crop.shape[:2])
        crop = np.pad(crop, ((0, side - crop.shape[0]), (0, side - crop.shape[1]), (0, 0)))
        return bool((geometry.compute_pairwise_iou(xyxy, judge(crop).shifted(x1, y1).xyxy) >= 0.5).any())

    for id in ids:
        samples = [
            (n, boxes.xyxy[boxes.ids == id])
            for n, boxes in enumerate(tracks)
            if len(boxes) and id in boxes.ids
        ]
        unlabelled = [
            (n, xyxy)
            for n, xyxy in samples
            if geometry.compute_pairwise_iou(xyxy, gt_tracks[n].xyxy).max(initial=0) < _MAX_UNLABELLED_IOU
        ]
        if len(unlabelled) > len(samples) / 2:
            positions = (np.arange(JUDGED_FRAME_COUNT) + 0.5) / JUDGED_FRAME_COUNT * len(unlabelled)
            count += np.mean([is_confirmed(*unlabelled[int(position)]) for position in positions]) > 0.5
    return int(count)


def compute_latencies(clip: Clip, tracks: Sequence[Boxes]) -> list[float]:
    """For each person who enters after the first frame, the seconds from being visible to having a box.

    Visible is 50 px tall, 65% unoccluded and 80% inside the frame. A person who never has a box gets inf.
    """
    labels, frame_indices, xyxy, latencies = clip.labels, clip.frame_indices, clip.xyxy, []
    is_visible = clip.is_person & (labels[:, HEIGHT] >= 50) & (labels[:, VISIBILITY] >= 0.65)
    is_visible &= clip.compute_inside_fractions() >= 0.8
    for id in np.unique(labels[is_visible, ID]):
        if first_index := frame_indices[is_visible & (labels[:, ID] == id)].min():
            is_later = (labels[:, ID] == id) & (frame_indices >= first_index)
            rows = zip(frame_indices[is_later], xyxy[is_later], strict=True)
            matched = (
                n
                for n, box in rows
                if (geometry.compute_pairwise_iou(box[None], tracks[n].xyxy) >= 0.5).any()
            )
            latencies.append((min(matched, default=np.inf) - first_index) / clip.fps)
    return latencies
