import json
import re
import shutil
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
import torch
from bingped.cli.main import app
from typer.testing import CliRunner

from bingped import BingpedError, Proposer, load_dataset
from bingped.boxes import geometry
from bingped.datasets import scenes
from bingped.evaluation import miss_rate_curve, proposal_overlaps
from bingped.frames.pyramid import Pyramid, convert_to_gray
from bingped.proposals.window_cnn import CROP
from bingped.runtime import extras
from bingped.runtime.model_file import locate_model, open_model
from bingped.runtime.progress import SILENT
from bingped.training import fitting, samples
from bingped.training.comparison import compare_proposers
from bingped.training.context import RunContext
from bingped.training.proposer import train_proposer, window_networks
from bingped.training.run import Run
from frp import Detector
from frp.training.recipe import Recipe, train_detector


def invoke_train(*arguments):
    return CliRunner().invoke(app, ["train", *map(str, arguments)])


@pytest.fixture(scope="module")
def held_out_set(tmp_path_factory):
    return load_dataset(scenes.write_dataset(tmp_path_factory.mktemp("unseen"), count=6, seed=1000))


def predict_dataset(method, dataset, **options):
    return [method(sample.image(), **options) for sample in dataset.samples]


def test_the_paper_recipe_learns_and_repeats_on_any_cores(scene_dataset, held_out_set, tmp_path, monkeypatch):
    for name, core_count in (("a", 1), ("b", 3)):
        monkeypatch.setattr(samples, "get_cpu_count", lambda core_count=core_count: core_count)
        assert (
            invoke_train("proposer", scene_dataset, "--recipe", "paper", "-o", tmp_path / name).exit_code == 0
        )
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "b"]
    first, second = Proposer.load(tmp_path / "a"), Proposer.load(tmp_path / "b")
    np.testing.assert_array_equal(first.template, second.template)
    assert proposal_overlaps(held_out_set, predict_dataset(first, held_out_set, top=200)).recall(200) > 75


def test_the_default_recipe_learns(scene_dataset, held_out_set, tmp_path):
    result = invoke_train("proposer", scene_dataset, "--effort", 0.08, "-o", tmp_path / "new/directory/m.npz")
    assert result.exit_code == 0, result.output
    assert "Trained on 18 frames with 72 people" in result.output and "On 2 held-out frames" in result.output
    proposer = Proposer.load(tmp_path / "new/directory/m.npz")
    assert proposal_overlaps(held_out_set, predict_dataset(proposer, held_out_set)).recall(20) > 80


def widen_boxes(dataset):
    """A labelling convention that no shipped model follows. Its boxes are as wide as seated people's."""
    return dataset.select_samples(
        [replace(s, xyxy=geometry.apply_aspect_ratio(s.xyxy, 0.65)) for s in dataset]
    )


def compute_mean_aspect(model, dataset):
    """The mean width over height of each frame's four best boxes."""
    widths, heights = geometry.compute_sizes(
        np.concatenate([boxes.xyxy[:4] for boxes in predict_dataset(model, dataset)])
    ).T
    return (widths / heights).mean()


def test_fine_tuning_teaches_a_detector_other_boxes(scene_dataset, held_out_set, tmp_path):
    tuning = Run([widen_boxes(load_dataset(scene_dataset))], tmp_path / "m.npz", start="detector", effort=0.1)
    train_detector(tuning, recipe=Recipe(tfrp_threshold=1))
    old, new = Detector.load(), Detector.load(tmp_path / "m.npz")
    assert (new.mode, new.classifier.tfrp_threshold) == (old.mode, 1)
    assert compute_mean_aspect(new, held_out_set) > 1.04 * compute_mean_aspect(old, held_out_set)


@pytest.mark.slow
def test_fine_tuning_teaches_a_proposer_other_boxes(scene_dataset, held_out_set, tmp_path):
    train_proposer(
        Run([widen_boxes(load_dataset(scene_dataset))], tmp_path / "m.npz", start="default", effort=0.4)
    )
    old, new = Proposer.load(), Proposer.load(tmp_path / "m.npz")
    assert compute_mean_aspect(new, held_out_set) > 1.04 * compute_mean_aspect(old, held_out_set)


@pytest.mark.slow
def test_a_detector_learns_from_random_weights(scene_dataset, held_out_set, tmp_path):
    recipe = Recipe(steps=6000, batch_size=2, rate=0.004)
    train_detector(
        Run([load_dataset(scene_dataset)], tmp_path / "m.npz"), "upright", recipe, from_scratch=True
    )
    detector = Detector.load(tmp_path / "m.npz")
    assert detector.proposer.frame_network
    assert (
        miss_rate_curve(held_out_set, predict_dataset(detector, held_out_set, min_score=0)).get_miss_rate(1)
        < 15
    )


@pytest.mark.slow
def test_a_new_detector_keeps_its_proposer(scene_dataset, held_out_set, tmp_path):
    result = invoke_train(
        "detector", scene_dataset, "--model", "upright", "--effort", 0.06, "-o", tmp_path / "m.npz"
    )
    assert result.exit_code == 0, result.output
    np.testing.assert_equal(
        Proposer.load(tmp_path / "m.npz").to_file().arrays, Proposer.load("upright").to_file().arrays
    )


@pytest.mark.slow
def test_a_model_tuned_on_small_people_searches_for_them(tmp_path):
    dataset = load_dataset(scenes.write_dataset(tmp_path / "set", count=10, width=160, height=72))
    assert max(geometry.compute_heights(sample.xyxy).max() for sample in dataset) < 40
    messages, progress = [], InterruptingProgress(None)
    progress.log_message = messages.append
    with suppress(BingpedError):  # Twenty steps may leave it worse, and saved under another name.
        train_detector(
            Run([dataset], tmp_path / "m.npz", start="detector", progress=progress),
            recipe=Recipe(tuning_steps=1),
        )
    (path,) = tmp_path.glob("m*.npz")
    assert Detector.load(path).proposer.search.min_height == 20
    assert any("On 2 held-out frames" in message for message in messages)


def test_a_worse_model_does_not_replace_the_one_that_it_started_from(scene_dataset, tmp_path):
    path = shutil.copy(locate_model("paper", "proposer"), tmp_path / "mine.npz")
    original, start = path.read_bytes(), Proposer.load(path)
    empty_proposer = replace(start, bing=replace(start.bing, threshold=1e3))
    tuning = Run([load_dataset(scene_dataset)], path, start=path)
    for name in ("mine.worse.npz", "mine.worse1.npz"):
        with pytest.raises(BingpedError, match=f"worse than .* saved as .*{name}"):
            tuning.execute(
                "proposer", {}, lambda _: empty_proposer.to_file(), False, compare_proposers(start)
            )
        assert path.read_bytes() == original and Proposer.load(tmp_path / name).bing.threshold == 1e3


@pytest.mark.parametrize(
    ("start", "expected"),
    [(None, [range(18), range(18, 20), []]), ("paper", [range(14), range(14, 16), range(16, 20)])],
)
def test_held_out_frames_are_consecutive_and_serve_one_purpose(scene_dataset, tmp_path, start, expected):
    splits = Run([load_dataset(scene_dataset)], tmp_path / "m.npz", start=start).split()
    assert [[sample.id - 1 for sample in dataset] for (dataset,) in splits] == [list(ids) for ids in expected]


class InterruptingProgress:
    def __init__(self, description, index=0):
        self.description, self.index, self.descriptions = description, index, []

    def track(self, items, description, total=None):
        self.descriptions.append(description)
        for index, item in enumerate(items):
            if (description, index) == (self.description, self.index):
                raise KeyboardInterrupt
            yield item

    def log_message(self, message):
        pass


def test_a_resumed_fit_ends_with_the_weights_of_an_uninterrupted_one(tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "_CHECKPOINT_SECONDS", -1)
    steps, messages = [], []

    def fit_weights(directory, progress):
        directory.mkdir(exist_ok=True)
        context = RunContext(directory, 0, progress)
        network = fitting.initialize_network(context, lambda: window_networks.Mlp((32, 32)))

        def compute_losses(batch):
            steps.append(directory.name)
            return {"square": network(batch["cells"]).square().mean()}

        def draw_batch(rng):
            return {"cells": rng.integers(0, 16, (8, *window_networks.PATCH_SHAPE))}

        objective = fitting.Objective(draw_batch, compute_losses, validate=lambda: {"error": 0.25})
        fitting.fit_network(context, "net", network, objective, fitting.Schedule(10, 0.01))
        return fitting.copy_weights(network)

    interrupting_progress = InterruptingProgress("net", index=6)
    interrupting_progress.log_message = messages.append
    with pytest.raises(KeyboardInterrupt):
        fit_weights(tmp_path / "resumed", interrupting_progress)
    np.testing.assert_equal(
        fit_weights(tmp_path / "resumed", SILENT), fit_weights(tmp_path / "uninterrupted", SILENT)
    )
    assert steps.count("resumed") == 10
    assert re.fullmatch(r"net, step 6 of 10: square [\d.]+; validation: error 0.250", messages[-1])


def test_checkpoints_resume_their_own_run_only(scene_dataset, tmp_path):
    first = Run(
        [load_dataset(scene_dataset)], tmp_path / "m.npz", effort=0.02, progress=InterruptingProgress("MLP")
    )
    with pytest.raises(KeyboardInterrupt):
        train_proposer(first)
    with pytest.raises(BingpedError, match="other data or options"):
        train_proposer(replace(first, seed=1))
    second_progress = InterruptingProgress("MLP")
    with pytest.raises(KeyboardInterrupt):
        train_proposer(replace(first, progress=second_progress))
    assert "Template" in first.progress.descriptions and "Template" not in second_progress.descriptions


def test_the_integer_cnn_matches_torch(scene):
    with open_model("default", "proposer") as file:
        network = window_networks.build_cnn(tuple(file.settings["training"]["recipe"]["cnn_widths"])).eval()
        fitting.load_weights(network, file.select_arrays("cnn"))
    proposer = Proposer.load()
    crops = Pyramid(convert_to_gray(scene.image)).extract_crops(proposer(scene.image).xyxy, CROP)
    expected = network(torch.from_numpy(crops)).detach().numpy()
    assert (np.abs(proposer.reranker.cnn(crops) - expected).mean(axis=0) < 0.12 * expected.std(axis=0)).all()


def test_the_integer_mlp_matches_torch():
    with open_model("default", "proposer") as file:
        network = window_networks.Mlp(tuple(file.settings["training"]["recipe"]["mlp_widths"])).eval()
        fitting.load_weights(network, file.select_arrays("mlp"))
    proposer = Proposer.load()
    features = proposer.compute_features(Pyramid(scenes.draw_scene().image))
    patches = features.extract_patches(proposer.bing.scan(features).cells)
    expected = network(torch.from_numpy(patches)).detach().numpy()
    assert np.abs(proposer.reranker.mlp(patches) - expected).mean() < 0.03 * expected.std(axis=0).max()


def test_bad_input_fails_before_training_and_leaves_nothing(scene_dataset, tmp_path, monkeypatch):
    labels = shutil.copytree(scene_dataset.parent, tmp_path / "set") / scene_dataset.name
    before, output = labels.read_bytes(), tmp_path / "m.npz"

    def assert_fails(message, *arguments):
        result = invoke_train(*arguments)
        assert result.exit_code == 1 and message in result.output
        assert [path.name for path in tmp_path.iterdir()] == ["set"]

    assert_fails("is not a model", "proposer", labels, "-o", labels)
    assert labels.read_bytes() == before
    assert_fails("cannot be written", "detector", labels, "-o", labels / "m.npz")
    assert_fails("recipe 'paper'", "proposer", labels, "--from", "paper", "--recipe", "default", "-o", output)
    assert_fails(
        "exclude each other", "detector", labels, "--from", "detector", "--from-scratch", "-o", output
    )
    assert_fails("only with --from-scratch", "detector", labels, "--teacher", tmp_path, "-o", output)
    (labels.parent / "images" / "scene_007.jpg").write_bytes(b"")
    assert_fails("scene_007.jpg", "detector", labels, "-o", output)
    for name in ("scene_003.jpg", "scene_004.jpg"):
        (labels.parent / "images" / name).unlink()
    assert_fails("2 of 20 images are missing", "detector", labels, "-o", output)
    coco = json.loads(before)
    labels.write_text(json.dumps(coco | {"annotations": [a | {"iscrowd": 1} for a in coco["annotations"]]}))
    assert_fails("boxes are ignore regions", "proposer", labels, "-o", output)
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    assert_fails("[train]", "detector", scene_dataset, "-o", output)
