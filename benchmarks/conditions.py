"""The `default` proposer on unusual input: degraded copies, small people, other heights.

python benchmarks/conditions.py
"""

from collections import defaultdict
from collections.abc import Callable, Iterator

import cv2
import numpy as np
from common import load_benchmark_set, load_test_sets, save_page

from bingped import Boxes, Proposer
from bingped.datasets import Dataset
from bingped.evaluation import proposal_overlaps
from bingped.experiments.timing import describe_machine, load_timing_frames, measure_median_times
from bingped.runtime.tables import Row, format_markdown_table

DEGRADATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "unchanged": lambda bgr: bgr,
    "RGB passed as BGR": lambda bgr: cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB),
    "grey": lambda bgr: cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY),
    "dark: values / 4": lambda bgr: bgr >> 2,
    "blurred: sigma 2 px": lambda bgr: cv2.GaussianBlur(bgr, (0, 0), 2),
    "JPEG quality 10": lambda bgr: np.asarray(
        cv2.imdecode(cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, 10])[1], cv2.IMREAD_COLOR)
    ),
}


def compute_recalls(labels: Dataset, proposals: list[Boxes], prefix: str = "") -> Row:
    overlaps = proposal_overlaps(labels, proposals)
    return {f"{prefix}IoU {iou}": overlaps.recall(100, iou) for iou in (0.5, 0.7)}


def measure_degradations(proposer: Proposer) -> list[Row]:
    rows: dict[str, Row] = {name: {"copy": name} for name in DEGRADATIONS}
    for labels in load_test_sets():
        proposals = defaultdict(list)
        for sample in labels.samples:
            bgr = sample.image()
            for name, degrade in DEGRADATIONS.items():
                proposals[name].append(proposer(degrade(bgr)))
        for name, row in rows.items():
            row |= compute_recalls(labels, proposals[name], f"{labels.name}, ")
    return list(rows.values())


def measure_small_people(proposer: Proposer) -> Iterator[Row]:
    street = load_benchmark_set("street")
    half_size_images = [
        cv2.resize(s.image(), None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA) for s in street.samples
    ]
    for height in (40, 24):
        # Boxes go back to full size, so that the same people count.
        proposals = [
            Boxes(2 * b.xyxy, b.scores)
            for b in map(proposer.with_options(min_height=height), half_size_images)
        ]
        yield {"frames": "street at half size", "--min-height": height} | compute_recalls(street, proposals)


def measure_height_ranges(proposer: Proposer, frames: list[np.ndarray]) -> Iterator[Row]:
    ranges = [(40, None), (20, None), (24, None), (80, None), (40, 120), (80, 160)]
    times = measure_median_times(
        {r: proposer.with_options(min_height=r[0], max_height=r[1]) for r in ranges}, frames
    )
    for (low, high), ms in times.items():
        yield {"--min-height": low, "--max-height": high, "ms": ms, "ratio": ms / times[40, None]}


def main() -> None:
    default, frames = Proposer.load(), load_timing_frames(load_benchmark_set("street"), 30)
    save_page(
        "conditions",
        "Other conditions",
        f"The model is `default`. Times are medians on one thread of {describe_machine()}.",
        "## Degraded copies: recall@100",
        format_markdown_table(measure_degradations(default)),
        "## Small people: recall@100",
        format_markdown_table(list(measure_small_people(default))),
        "## Time by range of heights, 640x480",
        format_markdown_table(list(measure_height_ranges(default, frames))),
    )


if __name__ == "__main__":
    main()
