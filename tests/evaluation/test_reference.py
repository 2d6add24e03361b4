"""Real labels and results, against the figures of the benchmarks' own evaluation code."""

import tarfile

import numpy as np
import pytest
import scipy.io

from bingped import load_dataset
from bingped.datasets.parsing.matfile import read_mat
from bingped.evaluation import load_results, miss_rate_curve

# Counted people, and dbEval 3.2.1's miss rates for ACF-Caltech and Perturbed.
CALTECH = {
    "Reasonable": (1014, 44.2191, 52.5897),
    "All": (3292, 79.6204, 82.6848),
    "Scale=large": (176, 22.6335, 29.8473),
    "Scale=near": (314, 25.5780, 39.0118),
    "Scale=medium": (1542, 72.7109, 76.4052),
    "Scale=far": (433, 100.0000, 99.7691),
    "Occ=none": (911, 41.8328, 50.9492),
    "Occ=partial": (102, 61.9130, 62.5072),
    "Occ=heavy": (273, 90.1979, 87.9588),
}


@pytest.fixture(scope="module")
def root(data, tmp_path_factory):
    directory = tmp_path_factory.mktemp("caltech")
    with tarfile.open(data / "caltech" / "test-set-without-images.tar.xz") as archive:
        archive.extractall(directory, filter="data")
    return directory


@pytest.fixture(scope="module")
def caltech(root):
    return load_dataset(root)


@pytest.fixture(scope="module")
def results(root, caltech):
    return [load_results(root / "res" / name, caltech) for name in ("ACF-Caltech", "Perturbed")]


@pytest.mark.parametrize("subset", CALTECH)
def test_caltech_miss_rates(caltech, results, subset):
    curves = [miss_rate_curve(caltech, boxes, subset) for boxes in results]
    actual = [curves[0].people.sum(), *(curve.miss_rate for curve in curves)]
    assert actual == pytest.approx(CALTECH[subset], abs=1e-4)


def test_caltech_frames_are_the_evaluated_ones(root, caltech):
    assert [sample.id for sample in caltech.samples] == (root / "test_frames.txt").read_text().split()


@pytest.mark.parametrize(("text_labels", "error"), [("annotations/set06/V000.txt", 1e-5), ("bbgt_test", 1)])
def test_text_forms_agree_with_the_vbb(root, caltech, text_labels, error):
    dataset = load_dataset(root / text_labels)
    assert (len(dataset.samples), dataset.border) == (61, caltech.border)
    for actual, binary in zip(dataset.samples, caltech.samples, strict=False):
        assert (actual.id, actual.video_frame, actual.ignore.tolist()) == (
            binary.id,
            binary.video_frame,
            binary.ignore.tolist(),
        )
        assert actual.xyxy == pytest.approx(binary.xyxy, abs=error)


def test_mat_reader_agrees_with_scipy_on_a_real_vbb(root):
    path = root / "annotations/set06/V000.vbb"
    reference_frames = scipy.io.loadmat(path)["A"][0, 0]["objLists"][0]
    for actual, expected in zip(read_mat(path)["A"][0]["objLists"], reference_frames, strict=True):
        for item, expected_item in zip(actual, expected.ravel(), strict=True):
            assert all(np.array_equal(item[field], expected_item[field]) for field in ("id", "pos", "posv"))


def test_one_set_is_scored_from_the_whole_result_directory(root, summaries):
    [by_split] = summaries(f"{root}:set09", root / "res/ACF-Caltech")
    [directory] = summaries(root / "annotations/set09", root / "res/ACF-Caltech/set09")
    assert by_split["miss_rate"] == directory["miss_rate"] < 100


@pytest.mark.parametrize(
    ("name", "expected"), [("inria-test", (589, 8.46, 97.79, 87.61)), ("street", (813, 26.11, 90.77, 70.23))]
)
def test_peer_results(data, summaries, name, expected):
    [actual] = summaries(data / name / "annotations.json", data / "peer-results" / f"yolox-nano-{name}.json")
    ten, hundred, _ = (at["recall_by_iou"] for at in actual["proposals"])
    assert (actual["people"], actual["miss_rate"], ten["0.5"], hundred["0.7"]) == pytest.approx(
        expected, abs=0.005
    )


@pytest.fixture(scope="module")
def new_annotations(data):
    """The repository jacky10113/Caltech_Pedestrian_Test, and its labels."""
    repository = data / "Caltech_Pedestrian_Test"
    if not repository.is_dir():
        pytest.skip("BINGPED_DATA has no checkout of jacky10113/Caltech_Pedestrian_Test")
    return repository, load_dataset(repository / "test_annotations_txt")


@pytest.mark.parametrize(
    "method",
    [
        *("Conditional-DETR", "DAB-DETR", "DAEAR-DETR", "DETR", "DINO-DETR", "Deformable-DETR"),
        *("F2DNet", "Faster-RCNN", "RT-DETR", "Swin-Transformer", "YOLOv8l", "YOLOv9e"),
    ],
)
def test_caltech_new_equals_the_published_miss_rates(new_annotations, method):
    repository, dataset = new_annotations
    results = load_results(repository / "CocoEvalResults" / method, dataset)
    for subset in ("Reasonable", "Small", "Occ=heavy"):
        table = (repository / "ResultsEval" / f"eval-new{subset}.txt").read_text()
        expected = float(dict(map(str.split, table.splitlines()))[method])
        assert miss_rate_curve(dataset, results, subset).miss_rate == pytest.approx(expected, abs=1e-4)
