import json

import numpy as np
import pytest

from bingped import Proposer
from bingped.runtime.model_file import locate_model


@pytest.fixture(params=["svm", "plain", "compact", "full"])
def mode(request):
    return request.param


def load(mode, **options):
    if mode == "svm":
        from bingped.svm import SvmDetector

        return SvmDetector.load(**options)
    from frp import Detector

    return Detector.load(mode=mode, **options)


def assert_same(result, people):
    line = json.loads(result.stdout)
    assert len(line["scores"]) == len(people) > 0
    assert np.allclose(line["boxes"], people.xyxy, atol=0.006) and np.allclose(line["scores"], people.scores)


def test_each_mode_gives_the_python_calls_people(bingped, scene_photo, mode):
    result = bingped("detect", scene_photo, "--mode", mode, "--min-score", 0, "--draw", "people.png")
    assert_same(result, load(mode)(scene_photo, min_score=0))


def test_the_options_reach_the_proposer_and_the_detector(bingped, scene_photo, mode):
    both = {"cfrp_threshold": 0, "sfrp_threshold": 0}
    thresholds = {"compact": {"sfrp_threshold": 0}, "full": both}.get(mode, {})
    options = [f"--{name.replace('_', '-')}={value}" for name, value in thresholds.items()]
    options += ["--model=paper", "--min-height=100", "--top=7", "--min-score=0"]
    detector = load(mode, proposer=Proposer.load("paper", min_height=100), **thresholds)
    assert_same(bingped("detect", scene_photo, "--mode", mode, *options), detector(scene_photo, 7, 0))


def test_every_job_count_gives_the_same_bytes(bingped, photos, mode):
    arguments = "detect", photos, "--mode", mode, "--min-score", 0, "--end", 20
    assert bingped(*arguments, "--jobs", 1).stdout == bingped(*arguments, "--jobs", 3).stdout != ""


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        (["--mode", "svm", "--cfrp-threshold", 0.5], 1, "no effect"),
        (["--mode", "plain", "--cfrp-threshold", 0.5], 1, "no effect"),
        (["--detector", "nope.npz"], 1, "nope.npz: no such model"),
        (["--mode", "svm", "--detector", locate_model("paper", "proposer")], 1, "'svm' is needed"),
        (["--min-score", 50], 2, "--min-score"),
        (["--mode", "fast"], 2, "compact"),
    ],
)
def test_invalid_options_are_named(bingped, scene_photo, options, status, cause):
    assert cause in bingped("detect", scene_photo, *options, status=status).stderr
