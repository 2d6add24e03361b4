"""Validation of labelled boxes against their images."""

from itertools import islice

import numpy as np

from bingped.boxes.geometry import compute_areas, convert_xyxy_to_xywh
from bingped.datasets.dataset import Dataset
from bingped.datasets.parsing.box_checks import CORNERS_MESSAGE, check_rows, could_be_corners
from bingped.datasets.parsing.sizes import check_size
from bingped.errors import BingpedError
from bingped.frames.headers import read_image_size


def check_labels(dataset: Dataset) -> None:
    """Reject labels that lie in 0..1, are all duplicated, or give corners in place of width and height."""
    labelled = [sample for sample in dataset.samples if len(sample.xyxy)]
    check_rows((np.column_stack([s.xyxy, s.ignore, s.visibility]) for s in labelled), dataset.name)
    if dataset.format == "YOLO" or not could_be_corners(sample.xyxy for sample in labelled):
        return
    # Corners that are read as a width and height make boxes that reach far past the image's edge.
    outside: list[bool] = []
    for sample in islice(labelled, 200):
        if size := sample.size or read_image_size(sample.path):
            if (convert_xyxy_to_xywh(sample.xyxy)[:, 2:] > 1.05 * np.array(size)).any():
                return
            # Only the right and bottom edges are evidence: a person may be truncated by the other two.
            outside.extend(
                compute_areas(np.minimum(sample.xyxy, size * 2)) < 0.75 * compute_areas(sample.xyxy)
            )
    if outside and np.mean(outside) >= 0.2:
        raise BingpedError(
            f"{dataset.name}: {CORNERS_MESSAGE}: as read, many reach far past their image's edge"
        )


def check_sizes(dataset: Dataset) -> None:
    """Reject labels that state a different size than their image has. Only the images' headers are read."""
    for sample in dataset.samples if dataset.format != "YOLO" else ():  # YOLO labels state no size.
        if sample.size and sample.frame is None:
            check_size(sample.path, sample.size, read_image_size(sample.path))
