"""Convert the public copies of the training data to the COCO data sets of a training from scratch.

    python -m bingped.models.prepare_data SOURCES FP16-INT8/person-detection-0202.xml OUTPUT_DIRECTORY

docs/training.md lists what SOURCES holds. Training images are downscaled as far as their people allow,
so that all of them fit in a GPU's memory. Validation images are links to the originals.

The street sets leave people unlabelled, and training would take those for background. Wherever Intel's
detector finds an unlabelled person, an ignore region is added and marked `model_labelled`.
"""

import json
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np

from bingped.boxes import Boxes, geometry
from bingped.datasets import load_dataset
from bingped.experiments.baselines.networks import IntelPersonDetector

type Labeller = Callable[[np.ndarray], Boxes]

# Intel's detector is right about half of the time at this score, and a needless region costs little.
_MIN_REGION_SCORE = 0.3
_EMPTY_IMAGE_FRACTION = 0.35
# COCO labels a crowd region after about a dozen people, and the YOLO copy of train2017 lacks those regions.
_MIN_CROWD_SIZE = 11
# The data's notes exclude lower COCO image ids from training.
_MIN_COCO_ID = 1000
_VOC_CORNERS = "xmin", "ymin", "xmax", "ymax"
_MIN_SIDE, _MAX_SIDE, _PERSON_HEIGHT, _JPEG_QUALITY = 384, 640, 90, 68


@dataclass(frozen=True)
class Record:
    """An image with (N, 4) boxes and (N,) ignore flags. The last `region_count` are model-labelled."""

    path: Path
    image: np.ndarray
    xyxy: np.ndarray
    ignore: np.ndarray
    exhaustive: bool = True
    region_count: int = 0


def is_sampled(name: str, box_count: int) -> bool:
    """True for each image with people, and for a fixed fraction of the others."""
    return box_count > 0 or zlib.crc32(name.encode()) % 1000 < 1000 * _EMPTY_IMAGE_FRACTION


def read_yolo_boxes(path: Path) -> np.ndarray:
    """(N, 4) corners of class 0, as fractions of the image size."""
    lines = [line.split()[1:5] for line in path.read_text().splitlines() if line.startswith("0 ")]
    rows = np.array(lines, float).reshape(-1, 4)
    return geometry.build_boxes(rows[:, :2], rows[:, 2:])


def read_stored_pixels(path: Path) -> np.ndarray:
    """BGR pixels without the EXIF rotation, which the labels of COCO and VOC do not follow."""
    return np.asarray(cv2.imread(str(path), cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION))


def load_yolo_record(path: Path, fractions: np.ndarray) -> Record:
    """The image at `path`, with the boxes of `read_yolo_boxes`."""
    image = read_stored_pixels(path)
    return Record(path, image, fractions * (image.shape[1::-1] * 2), np.zeros(len(fractions), bool))


def iterate_coco_train(sources: Path) -> Iterator[Record]:
    """The copies of COCO train2017 that have labels and their original size."""
    paths = {re.sub(r".*_", "", path.stem): path for path in sorted(sources.glob("coco/images/train2017/*"))}
    for label_path in sorted(sources.glob("coco/labels/train2017/*.txt")):
        boxes, name = read_yolo_boxes(label_path), label_path.stem
        if name in paths and int(name) >= _MIN_COCO_ID and is_sampled(name, len(boxes)):
            record = load_yolo_record(paths[name], boxes)
            if max(record.image.shape) >= 400:
                yield replace(record, exhaustive=len(boxes) < _MIN_CROWD_SIZE)


def iterate_coco_validation(sources: Path) -> Iterator[Record]:
    """COCO val2017 without every tenth image by name. Those are the test set `photos`."""
    paths = sorted(sources.glob("coco-val2017/images/*/*.jpg"), key=lambda path: path.name)
    for path in (path for index, path in enumerate(paths) if index % 10 != 9):
        label_path = sources / "coco-val2017/labels" / path.parent.name / f"{path.stem}.txt"
        record = load_yolo_record(path, read_yolo_boxes(label_path))
        # This copy lost the crowd flag. COCO puts a crowd's region last, after a dozen single people.
        indices = np.arange(len(record.xyxy))
        yield replace(record, ignore=indices == max(len(indices) - 1, 12))


def iterate_voc(root: Path) -> Iterator[Record]:
    """PASCAL VOC. Images of 2012 outside `trainval` label only some people, and 2007_* repeat VOC 2007."""
    complete_names = set((root / "ImageSets/Main/trainval.txt").read_text().split())
    # `load_dataset` reads one image set, and the incompletely labelled images are in none.
    for label_path in sorted(root.glob("Annotations/*.xml")):
        name, path = label_path.stem, root / f"JPEGImages/{label_path.stem}.jpg"
        people = ElementTree.parse(label_path).findall("object[name='person']")
        if not name.startswith("2007_") and path.exists() and is_sampled(name, len(people)):
            corners = [[person.findtext(f"bndbox/{key}") for key in _VOC_CORNERS] for person in people]
            xyxy = np.array(corners, float).reshape(-1, 4) - [1, 1, 0, 0]
            ignore = np.array([person.findtext("difficult") == "1" for person in people], bool)
            yield Record(
                path, read_stored_pixels(path), xyxy, ignore, root.name == "VOC2007" or name in complete_names
            )


def iterate_inria(sources: Path, labeller: Labeller) -> Iterator[Record]:
    """INRIA's training set. In its images without people, what `labeller` finds is a hard negative."""
    for sample in load_dataset(sources / "inria-train").samples:
        record = Record(sample.path, sample.image(), sample.xyxy, sample.ignore, sample.exhaustive)
        yield add_ignore_regions(record, labeller(record.image)) if len(record.xyxy) else record


def iterate_hazy(sources: Path, labeller: Labeller) -> Iterator[Record]:
    """The hazy streets, without the copies that are stored on their side or upside down."""
    for split in ("TRAIN", "TEMP_TEST"):
        for sample in load_dataset(sources / f"hazy_person/PICTURES_LABELS_{split}").samples:
            widths, heights = geometry.compute_sizes(sample.xyxy).T
            if (widths < heights).any():
                image = sample.image()
                upright, inverted = labeller(image), labeller(image[::-1].copy())
                if upright.scores.max(initial=0) >= inverted.scores.max(initial=0):
                    yield add_ignore_regions(Record(sample.path, image, sample.xyxy, sample.ignore), upright)


def iterate_caltech(sources: Path, labeller: Labeller, pattern: str) -> Iterator[Record]:
    """The Caltech frames whose names match `pattern`.

    This copy has no visibility and no groups, so a label on which `labeller` finds nobody is ignored.
    """
    root = sources / "caltech/CaltechPedestrian_Dataset"
    for label_path in sorted(root.glob(f"labels/train/{pattern}.txt")):
        boxes, path = read_yolo_boxes(label_path), root / f"images/train/{label_path.stem}.jpg"
        if path.exists() and is_sampled(path.stem, len(boxes)):
            record = load_yolo_record(path, boxes)
            # Two enlarged windows on the horizon band show the labeller the small people.
            windows = ((labeller(record.image[60:400, x : x + 360].copy()), x) for x in (0, 280))
            detections = Boxes.concatenate([Boxes(b.xyxy + [x, 60] * 2, b.scores) for b, x in windows])
            best_ious = geometry.compute_pairwise_iou(
                record.xyxy, detections.xyxy[detections.scores > 0.03]
            ).max(1, initial=0)
            ignore = (best_ious <= 0.45) | (geometry.compute_heights(record.xyxy) < 30)
            yield add_ignore_regions(replace(record, ignore=ignore), detections)


def add_ignore_regions(record: Record, detections: Boxes) -> Record:
    """`record` with a region for each likely detection that is not on, inside or around a labelled box."""
    xyxy = detections.xyxy[detections.scores >= _MIN_REGION_SCORE]
    overlapping = geometry.compute_pairwise_iou(xyxy, record.xyxy) >= 0.4
    nested = (
        np.maximum(
            geometry.compute_pairwise_ioa(xyxy, record.xyxy),
            geometry.compute_pairwise_ioa(record.xyxy, xyxy).T,
        )
        >= 0.8
    )
    regions = xyxy[~(overlapping | nested).any(axis=1)]
    ignore = np.append(record.ignore, np.ones(len(regions), bool))
    return replace(record, xyxy=np.vstack([record.xyxy, regions]), ignore=ignore, region_count=len(regions))


def downscale_record(record: Record) -> Record:
    """The smallest copy in which 70% of the people are `_PERSON_HEIGHT` tall, within the side's limits."""
    heights, side = geometry.compute_heights(record.xyxy[~record.ignore]), max(record.image.shape)
    heights = heights[heights >= 24]
    required_scale = _PERSON_HEIGHT / np.percentile(heights, 30) if len(heights) else 0
    scale = min(_MAX_SIDE / side, max(float(required_scale), _MIN_SIDE / side))
    if scale > 0.93 and side <= _MAX_SIDE:
        return record
    image = cv2.resize(record.image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    factors = np.divide(image.shape[1::-1], record.image.shape[1::-1])
    return replace(record, image=image, xyxy=record.xyxy * np.tile(factors, 2))


def write_dataset(records: Iterable[Record], output_directory: Path, link: bool = False) -> None:
    """Write a COCO data set to the new `output_directory`. With `link`, the images are not encoded again."""
    (output_directory / "images").mkdir(parents=True)
    images: list[dict[str, object]] = []
    annotations: list[dict[str, object]] = []
    for image_id, record in enumerate(records, 1):
        path = output_directory / "images" / f"{image_id:06}.jpg"
        if link:
            path.symlink_to(record.path.resolve())
        else:
            options = [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY, cv2.IMWRITE_JPEG_OPTIMIZE, 1]
            cv2.imwrite(str(path), record.image, options)
        height, width = record.image.shape[:2]
        flags = {} if record.exhaustive else {"not_exhaustive_category_ids": [1]}
        images.append({"id": image_id, "file_name": path.name, "width": width, "height": height} | flags)
        for index, box in enumerate(
            geometry.convert_xyxy_to_xywh(record.xyxy).astype(float).round(1).tolist()
        ):
            entry = {"id": len(annotations) + 1, "image_id": image_id, "category_id": 1, "bbox": box}
            mark = {"model_labelled": True} if index >= len(record.xyxy) - record.region_count else {}
            annotations.append(entry | {"iscrowd": int(record.ignore[index])} | mark)
    document = {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "person"}]}
    (output_directory / "annotations.json").write_text(json.dumps(document))


def prepare_datasets(sources: Path, labeller: Labeller, output_directory: Path) -> None:
    """Write the six training sets and the three validation sets. Those that exist already are skipped."""
    dashcam = load_dataset(sources / "completed/dashcam-val.json", sources / "dashcam-val/images")
    datasets = {
        "coco": map(downscale_record, iterate_coco_train(sources)),
        "voc2007": map(downscale_record, iterate_voc(sources / "VOC2007")),
        "voc2012": map(downscale_record, iterate_voc(sources / "VOC2012")),
        "inria": map(downscale_record, iterate_inria(sources, labeller)),
        "hazy": map(downscale_record, iterate_hazy(sources, labeller)),
        "caltech": iterate_caltech(sources, labeller, "set0[0-4]*"),
        "caltech-val": iterate_caltech(sources, labeller, "set05*"),
        "coco-val": iterate_coco_validation(sources),
        "dashcam-val": (Record(s.path, s.image(), s.xyxy, s.ignore) for s in dashcam.samples),
    }
    for name, records in datasets.items():
        if not (output_directory / name).exists():
            write_dataset(records, output_directory / name, link=name.endswith("-val"))


if __name__ == "__main__":
    source_directory, xml_path, target_directory = map(Path, sys.argv[1:])
    prepare_datasets(source_directory, IntelPersonDetector(xml_path), target_directory)
