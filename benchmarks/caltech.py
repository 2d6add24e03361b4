"""The shipped models and YOLO11n on all 4024 test frames of Caltech, with the original and the new labels.

python benchmarks/caltech.py IMAGES VBB_LABELS NEW_LABELS --yolo yolo11n.xml

IMAGES holds the exported frames, VBB_LABELS the `annotations/` of set06 to set10, and NEW_LABELS the bbGt
text files of Zhang et al.
"""

import argparse
from pathlib import Path

from bingped.cli.console import console
from common import save_page

from bingped import Proposer, load_dataset
from bingped.evaluation import miss_rate_curve, proposal_overlaps
from bingped.experiments import methods
from bingped.experiments.baselines.networks import Yolo11
from bingped.runtime.parallel import map_in_threads
from bingped.runtime.tables import Row, format_markdown_table
from frp import Detector


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("images", "vbb_labels", "new_labels"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--yolo", type=Path)
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    original, new = (
        load_dataset(path, arguments.images) for path in (arguments.vbb_labels, arguments.new_labels)
    )
    assert [sample.path for sample in original] == [sample.path for sample in new]
    all_methods = [
        methods.Method("bingped extract", proposer := Proposer.load(), proposals=proposer),
        methods.build_detector_method("bingped detect", Detector.load()),
    ]
    if arguments.yolo:
        all_methods += [methods.build_network_method(Yolo11(arguments.yolo, side)) for side in (640, 320)]
    rows: list[Row] = []
    for method in all_methods:
        predict = method.detections or method.proposals
        results = map_in_threads(lambda sample, predict=predict: predict(sample.image()), new.samples)
        boxes, row = list(console.track(results, method.name, len(new))), {"method": method.name}
        for name, labels in (("original", original), ("new", new)):
            row[f"miss rate, {name}"] = (
                miss_rate_curve(labels, boxes).miss_rate if method.detections else None
            )
            row[f"recall@100, {name}"] = (
                proposal_overlaps(labels, boxes).recall(100) if method.proposals else None
            )
        rows.append(row)
    note = (
        f"All {len(new)} test frames, Reasonable subset, in percent. "
        "The original labels use the protocol `caltech`, and the new ones `caltech-new`. "
        "Recall is at IoU 0.5."
    )
    save_page("caltech", "The shipped models on Caltech", note, format_markdown_table(rows))


if __name__ == "__main__":
    main()
