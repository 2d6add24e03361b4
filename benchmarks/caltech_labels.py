"""Add model-labelled ignore regions to a COCO copy of Caltech's training labels that has none.

python benchmarks/caltech_labels.py train.json IMAGE_DIRECTORY FP16-INT8/person-detection-0202.xml OUTPUT.json

Wherever Intel's detector finds an unlabelled person, a region is added. The copy also lacks visibility, so a
person behind a car would be a positive sample: a label on which the detector finds nobody becomes a region.
Images that are missing from IMAGE_DIRECTORY are left out.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np

from bingped.boxes import Boxes, geometry
from bingped.datasets import load_dataset
from bingped.experiments.baselines.networks import IntelPersonDetector

MIN_CONFIRMING_SCORE, MIN_CONFIRMING_IOU = 0.1, 0.45
MIN_REGION_SCORE = 0.3


def annotate_frame(gt_boxes: np.ndarray, detections: Boxes) -> list[dict[str, Any]]:
    """Return COCO annotations, without ids, for a frame's (N, 4) `gt_boxes` and the added regions."""
    ious = geometry.compute_pairwise_iou(gt_boxes, detections.xyxy[detections.scores > MIN_CONFIRMING_SCORE])
    is_confirmed = ious.max(axis=1, initial=0) >= MIN_CONFIRMING_IOU
    likely = detections.xyxy[detections.scores >= MIN_REGION_SCORE]
    nesting = np.maximum(
        geometry.compute_pairwise_ioa(likely, gt_boxes), geometry.compute_pairwise_ioa(gt_boxes, likely).T
    )
    regions = likely[
        ~((geometry.compute_pairwise_iou(likely, gt_boxes) >= 0.4) | (nesting >= 0.8)).any(axis=1)
    ]
    boxes = geometry.convert_xyxy_to_xywh(np.vstack([gt_boxes, regions])).round(1).tolist()
    return [
        {"bbox": box, "iscrowd": 0} if is_person else {"bbox": box, "iscrowd": 1, "model_labelled": True}
        for box, is_person in zip(boxes, [*is_confirmed, *[False] * len(regions)], strict=True)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("labels", "images", "xml", "output"):
        parser.add_argument(name, type=Path)
    arguments = parser.parse_args()
    if arguments.output.exists():
        parser.error(f"{arguments.output} exists already")
    dataset, detector = (
        load_dataset(arguments.labels, arguments.images, training=True),
        IntelPersonDetector(arguments.xml),
    )
    images, annotations = [], []
    for image_id, sample in enumerate((sample for sample in dataset if sample.path.is_file()), 1):
        images.append({"id": image_id, "file_name": sample.path.name})
        for annotation in annotate_frame(sample.xyxy, detector(sample.image())):
            annotations.append(
                {"id": len(annotations) + 1, "image_id": image_id, "category_id": 1} | annotation
            )
    document = {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "person"}]}
    arguments.output.write_text(json.dumps(document))
    region_count = sum(annotation["iscrowd"] for annotation in annotations)
    print(f"{len(images)} frames, {len(annotations) - region_count} people, {region_count} ignore regions")


if __name__ == "__main__":
    main()
