"""A proposer inside someone else's program."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from bingped import Proposer
from bingped.datasets.scenes import draw_scene


@pytest.fixture(scope="module")
def images():
    return [draw_scene(seed, 200 + 40 * seed, 240, people=2).image for seed in range(4)]


def assert_same(results, expected):
    for actual_boxes, expected_boxes in zip(results, expected, strict=True):
        assert len(expected_boxes) > 0
        np.testing.assert_array_equal(actual_boxes.xyxy, expected_boxes.xyxy)
        np.testing.assert_array_equal(actual_boxes.scores, expected_boxes.scores)


@pytest.mark.parametrize("model", ["paper", "default"])
def test_a_used_proposer_pickles_with_its_options(model, images):
    proposer = Proposer.load(model, min_height=70)
    expected = [proposer(image) for image in images]
    assert_same(map(pickle.loads(pickle.dumps(proposer)), images), expected)


@pytest.mark.parametrize("model", ["paper", "default"])
def test_eight_threads_share_a_new_proposer(model, images):
    with ThreadPoolExecutor(8) as threads:
        results = list(threads.map(Proposer.load(model), images * 16))
    assert_same(results, [*map(Proposer.load(model), images)] * 16)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_dataloader_workers_give_what_their_parent_gives(start, images):
    data = pytest.importorskip("torch.utils.data")
    proposer = Proposer.load()
    expected = [proposer(image) for image in images]  # Used before the fork, as in a real program.
    workers = {"num_workers": 2, "multiprocessing_context": start, "timeout": 120}
    assert_same(data.DataLoader(images, batch_size=None, collate_fn=proposer, **workers), expected)


def test_the_hosts_thread_counts_and_environment_stay():
    pytest.importorskip("torch")
    program = """
import os, cv2, torch
cv2.setNumThreads(3)
torch.set_num_threads(3)
threads = lambda: {name: value for name, value in os.environ.items() if "THREAD" in name}
before = threads()
import bingped, bingped.datasets.scenes
assert len(bingped.Proposer.load()(bingped.datasets.scenes.draw_scene().image))
assert (cv2.getNumThreads(), torch.get_num_threads(), threads()) == (3, 3, before)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
