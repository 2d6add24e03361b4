"""KITTI's object labels: label_2/ beside image_2/, with a text file for each image."""

from pathlib import Path

from bingped.datasets.dataset import Dataset
from bingped.datasets.layouts import SPLIT_DIRECTORIES, has_adjacent_images
from bingped.datasets.parsing import kitti
from bingped.datasets.request import Request
from bingped.datasets.samples import convert_occlusion_grades, make_image_ids, make_sample, select_rows

RANK = 35
LAYOUT = rf"{SPLIT_DIRECTORIES}label(_2|s)/[^/]+\.txt"

has_images = has_adjacent_images


def find(files: list[Path], root: Path) -> list[Path]:
    """The text files whose rows have a class and 14 numbers."""
    return kitti.find(files)


def read(files: list[Path], request: Request) -> Dataset:
    """A sample for each file, with its truncation, and its occlusion grades as visibility."""
    files = request.select_files(files)
    tables = [kitti.read_file(file) for file in files]
    flags = request.get_flags(name for names, _ in tables for name in names)
    samples = []
    for file, id, (names, table) in zip(files, make_image_ids(files), tables, strict=True):
        table, ignore = select_rows(table, names, flags)
        labels = table[:, 3:7], ignore, convert_occlusion_grades(table[:, 1])
        samples.append(
            make_sample(file, id, request.images.find_label_image(file), *labels, truncation=table[:, 0])
        )
    return Dataset(request.name, samples, format="KITTI", protocol="kitti")
