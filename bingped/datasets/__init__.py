"""Labelled images in the field's formats, read into one type.

`formats` has a reader for each format. `parsing` has what they share with the readers of results.
"""

from bingped.datasets.dataset import Dataset, Sample
from bingped.datasets.loading import describe_dataset_input, is_dataset, load_dataset
from bingped.datasets.parsing.videos import VideoFrame
from bingped.datasets.validation import check_sizes

__all__ = [
    "Dataset",
    "Sample",
    "VideoFrame",
    "check_sizes",
    "describe_dataset_input",
    "is_dataset",
    "load_dataset",
]
