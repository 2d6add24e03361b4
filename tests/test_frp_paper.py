"""benchmarks/frp_paper.py, with a few training steps on drawn frames."""

from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import torch
from torchvision.models import resnet18

from bingped import load_dataset


@pytest.fixture
def import_stage(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    return lambda name: import_module(f"frp_experiment.{name}")


def test_classifier_has_the_papers_input_and_parameter_count(import_stage):
    classifier = import_stage("classifier").PedestrianClassifier()
    assert classifier(torch.zeros(2, 64, 64, 3, dtype=torch.uint8)).shape == (2,)
    assert round(sum(parameter.numel() for parameter in classifier.parameters()), -4) == 710_000


@pytest.mark.slow
def test_cached_stages_equal_inference_on_one_frame(import_stage, scene_dataset, monkeypatch, tmp_path):
    from safetensors.torch import save_file

    report, experiments = import_stage("report"), import_stage("experiment")
    monkeypatch.setattr(import_stage("detectors"), "RPN_STEP_COUNT", 4)
    monkeypatch.setattr(import_stage("classifier"), "STEP_COUNT", 4)
    monkeypatch.setattr(import_stage("roi_networks"), "STEP_COUNT", 4)
    monkeypatch.setattr(experiments, "TFRP_THRESHOLDS", (0.99,))
    torch.manual_seed(0)
    save_file(resnet18().state_dict(), tmp_path / "resnet.safetensors")
    dataset = load_dataset(scene_dataset)[:2]
    benchmarks = import_stage("benchmark")
    splits = dict.fromkeys(("train", "validation", "test"), dataset)
    benchmark = benchmarks.Benchmark(benchmarks.CONFIGS["citypersons"], splits, tmp_path)

    for experiment in import_module("frp_paper").build_experiments(
        benchmark, tmp_path / "resnet.safetensors"
    ):
        plain = experiments.Variant(experiment.training_configs[0])
        # Each threshold is a median of its scores, so both filters remove some boxes and keep others.
        half_scores = experiment.load_predictions(plain.training, 0, "test")["scores"][:, 1:]
        full = replace(
            plain,
            cfrp_threshold=float(experiment.load_classifier_scores("test").quantile(0.5)),
            sfrp_threshold=float(half_scores.amin(dim=1).quantile(0.5)),
        )
        network, image = experiment.load_network(plain.training, 0), benchmark.load_image(dataset[0])
        counts = []
        for variant in (plain, full):
            expected = report.detect_people(experiment, network, variant, image)
            actual = experiment.compute_detections(variant, 0, "test")[0]
            np.testing.assert_allclose(actual.xyxy * benchmark.config.scale, expected.xyxy, atol=0.01)
            counts.append(len(actual))
        assert counts[0] > counts[1] > 0
