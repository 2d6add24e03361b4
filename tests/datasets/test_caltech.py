import numpy as np
import pytest
import scipy.io
from hypothesis import given, settings
from hypothesis import strategies as st

from bingped import BingpedError, load_dataset
from bingped.datasets import is_dataset
from bingped.datasets.parsing.matfile import read_mat

UNSET = [0, 0, 0, 0]
LABELS = ["person", "people", "person?", "person-fa"]
OBJECTS = [
    (1, np.array([10, 20, 200, 250], np.uint8), np.array([10, 20, 200, 125], np.uint8)),
    (1, [1.5, 2.5, 30, 60], [1.5, 2.5, 30, 60]),
    *((id, [50, 60, 20, 40], UNSET) for id in (2, 3, 4)),
]
MAX_CHECKED_FRAMES = [[]] * 29 + [OBJECTS] + [[]] * 31
VBB_TEXT = """% vbb version=1.400000
nFrame=31 n=1
log=[0 ]

-----------------------------------
lbl='person' str=29 end=30 hide=0
pos =[1 2 3 4; 10.5 20 30 60; ]
posv=[0 0 0 0; 10.5 20 30 15; ]
occl=[0 1 ]
lock=[0 0 ]
"""
fuzz = settings(max_examples=200, deadline=None, derandomize=True, database=None)


@pytest.fixture(scope="module")
def originals(tmp_path_factory, write_vbb):
    path = tmp_path_factory.mktemp("vbb") / "V000.vbb"
    return path, [
        write_vbb(path, LABELS, MAX_CHECKED_FRAMES, compress).read_bytes() for compress in (False, True)
    ]


@pytest.fixture
def root(tmp_path, write_vbb):
    for name in ("set00", "set05", "set06", "set10"):
        write_vbb(tmp_path / "annotations" / name / "V000.vbb", LABELS, MAX_CHECKED_FRAMES)
    return tmp_path


def get_set_names(dataset):
    return sorted({sample.id[:5] for sample in dataset.samples})


@pytest.mark.parametrize("compress", [False, True])
def test_vbb_keeps_regions_and_visibility_and_drops_person_fa(tmp_path, write_vbb, compress):
    first, second = load_dataset(
        write_vbb(tmp_path / "set06" / "V003.vbb", LABELS, MAX_CHECKED_FRAMES, compress)
    ).samples
    assert (first.id, first.frame, second.frame, len(second.xyxy)) == ("set06_V003_I00029", 29, 59, 0)
    assert first.people.tolist() == [[10, 20, 210, 270], [1.5, 2.5, 31.5, 62.5]]
    assert first.regions.tolist() == [[50, 60, 70, 100]] * 2
    assert first.visibility.tolist() == [0.5, 1, 1, 1]
    assert first.occluded.tolist() == [True, True, False, False]


def test_text_export(tree):
    [sample] = load_dataset(tree({"V000.txt": VBB_TEXT}) / "V000.txt").samples
    assert (sample.xyxy.tolist(), sample.visibility.tolist()) == ([[10.5, 20, 40.5, 80]], [0.25])


def test_text_export_truncated_anywhere_is_rejected(tree):
    for end in range(len(VBB_TEXT.rstrip())):
        with pytest.raises(BingpedError, match=r"V000\.txt"):
            load_dataset(tree({"V000.txt": VBB_TEXT[:end]}) / "V000.txt")


def test_root_gives_test_sets_unless_training_or_told(root):
    assert (
        get_set_names(load_dataset(root))
        == get_set_names(load_dataset(f"{root}:test", training=True))
        == ["set06", "set10"]
    )
    assert (
        get_set_names(load_dataset(root, training=True))
        == get_set_names(load_dataset(f"{root}:train"))
        == ["set00", "set05"]
    )
    assert get_set_names(load_dataset(f"{root}:set00,set10")) == ["set00", "set10"]
    assert is_dataset(root) and is_dataset(f"{root}:train")
    with pytest.raises(BingpedError, match="no split 'set07'; it has set00"):
        load_dataset(f"{root}:set07")


def test_training_rejects_a_directory_of_test_sets(root):
    with pytest.raises(BingpedError, match="test data and no training data"):
        load_dataset(root / "annotations" / "set06", training=True)
    with pytest.raises(BingpedError, match="test data and no validation data"):
        load_dataset(root, validation=True)


def test_benchmark_copy_of_inria_has_every_frame_and_no_border(tmp_path, write_vbb):
    for name in ("set00", "set01"):
        write_vbb(tmp_path / "data-INRIA" / "annotations" / name / "V000.vbb", LABELS, MAX_CHECKED_FRAMES)
    dataset = load_dataset(tmp_path / "data-INRIA")
    assert (get_set_names(dataset), len(dataset.samples), dataset.border) == (["set01"], 61, None)


def test_exported_frames_replace_a_video(root, tree):
    tree({"images/set06_V000_I00029.png": (8, 6), "images/test/set10/V000/I00029.jpg": (4, 2)})
    samples = load_dataset(root).samples
    assert (samples[0].image().shape, samples[2].image().shape) == ((6, 8, 3), (2, 4, 3))
    with pytest.raises(BingpedError, match=r"V000\.seq: no such file"):
        samples[1].image()


@fuzz
@given(compressed=st.booleans(), draw=st.data())
def test_vbb_truncated_anywhere_is_rejected(originals, compressed, draw):
    path, contents = originals[0], originals[1][compressed]
    path.write_bytes(contents[: draw.draw(st.integers(0, len(contents) - 1))])
    with pytest.raises(BingpedError, match=r"V000\.vbb"):
        load_dataset(path)


@pytest.mark.parametrize("compressed", [False, True])
def test_vbb_truncated_around_its_last_variable_is_rejected(originals, compressed):
    path, contents = originals[0], originals[1][compressed]
    for removed_count in range(1, 100):
        path.write_bytes(contents[:-removed_count])
        with pytest.raises(BingpedError, match=r"V000\.vbb"):
            load_dataset(path)


@fuzz
@given(compressed=st.booleans(), draw=st.data())
def test_damaged_vbb_gives_a_named_error_or_every_frame(originals, compressed, draw):
    path, contents = originals[0], bytearray(originals[1][compressed])
    changes = st.tuples(st.integers(0, len(contents) - 1), st.integers(0, 255))
    for offset, value in draw.draw(st.lists(changes, min_size=1, max_size=4)):
        contents[offset] = value
    path.write_bytes(contents)
    try:
        assert len(load_dataset(path).samples) == 2
    except BingpedError as error:
        assert "V000.vbb" in str(error)


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8"])
def test_mat_reader_reads_what_scipy_writes(tmp_path, cells, dtype):
    matrix = np.arange(-3, 3).astype(dtype).reshape(2, 3)
    scipy.io.savemat(tmp_path / "m.mat", {"one": matrix[0, 0], "all": {"cells": cells([matrix, "Rhône"])}})
    variables = read_mat(tmp_path / "m.mat")
    numbers, text = variables["all"][0]["cells"]
    assert np.array_equal(numbers, matrix.astype(float))
    assert (text, variables["one"].item()) == ("Rhône", float(matrix[0, 0]))
