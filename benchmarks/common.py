"""What the scripts share: the location of the data, and saving a page of results."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from dataclasses import replace
from pathlib import Path

import cv2

from bingped.datasets import Dataset, load_dataset
from bingped.experiments.sweep import Sweep
from bingped.runtime.tables import write_page

if "BINGPED_DATA" not in os.environ:
    sys.exit("Set BINGPED_DATA to the directory of third-party data.")
DATA = Path(os.environ["BINGPED_DATA"]).resolve()
BINGPED = Path(sys.executable).with_name("bingped")
RESULTS = Path(__file__).resolve().parent / "results"
TEST_SETS = ("inria-test", "street", "drive", "photos", "night")
COMPLETED = ("inria-test", "street", "dashcam-val")

cv2.setNumThreads(1)


def load_benchmark_set(name: str, original: bool = False) -> Dataset:
    """With its completed labels, if it has some and the `original` ones are not asked for."""
    completed = DATA / "completed" / f"{name}.json"
    labels = completed if name in COMPLETED and not original else DATA / name
    return replace(load_dataset(labels, DATA / name / "images"), name=name)


def load_test_sets() -> list[Dataset]:
    return [load_benchmark_set(name) for name in TEST_SETS]


@contextmanager
def enter_temporary_directory() -> Iterator[None]:
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        yield


def format_sweep_section(sweep: Sweep, set_name: str, image_name: str) -> str:
    """Write the sweep's plot as `image_name`, and return its table with that plot below."""
    report = replace(sweep.build_report(), title=f"{sweep.title}, {set_name}")
    report.save_plots(RESULTS / image_name)
    return f"{report.format_markdown(level=2)}\n\n![{report.title}]({image_name})"


def save_page(name: str, title: str, *paragraphs: str) -> None:
    page = "\n\n".join([f"# {title}", f"Written by `benchmarks/{name}.py`.", *paragraphs])
    write_page(RESULTS / f"{name}.md", page)
    print(page)
