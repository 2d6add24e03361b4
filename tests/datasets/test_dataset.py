import pytest

from bingped import load_dataset
from bingped.datasets.parsing.videos import number_frames


def test_dataset_is_a_sequence_of_samples(scene_dataset):
    dataset = load_dataset(scene_dataset)
    assert (len(dataset), dataset[-1].id, list(dataset)) == (20, 20, dataset.samples)
    subset = dataset[::5][1:]
    assert ([sample.id for sample in subset], subset.format) == ([6, 11, 16], "COCO")
    assert len(subset.excluded_samples) == 17


def test_repr_is_one_line(scene_dataset):
    dataset = load_dataset(scene_dataset)
    assert repr(dataset) == f"Dataset('{scene_dataset}', format='COCO', frames=20, people=80)"
    assert repr(dataset[0]) == f"Sample(id=1, path='{dataset[0].path}', people=4, regions=0)"


@pytest.mark.parametrize(
    "expected",
    [
        {"000090": 90, "000129": 129},
        {"0": 1, "10": 11},
        {"f10": 2, "f9": 1},
        {"1700000000500": 2, "1700000000000": 1},
    ],
)
def test_number_frames(expected):
    assert number_frames(list(expected)) == expected
