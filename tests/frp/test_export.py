"""The exported graph against the NumPy code that it restates, and against `Detector` as a whole."""

import cv2
import numpy as np
import onnx
import pytest
from bingped.cli.main import app
from typer.testing import CliRunner

from bingped import BingpedError, Boxes
from bingped.boxes import geometry
from bingped.boxes.box_regression import apply_deltas
from bingped.boxes.nms import compute_nms_indices
from bingped.evaluation import miss_rate_curve
from bingped.experiments.baselines.openvino import import_openvino
from bingped.frames.pyramid import CropShape, Pyramid
from bingped.runtime.graph_builder import GraphBuilder
from bingped.runtime.network import import_onnxruntime
from frp import Detector
from frp.export import boxes, export_onnx
from frp.export.pyramid import GraphPyramid


def load_graph(path, runtime="onnxruntime"):
    if runtime == "openvino":
        settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
        model = import_openvino().compile_model(path, "CPU", settings)
        return lambda image: Boxes(*model(image.copy()).to_tuple())
    options = import_onnxruntime().SessionOptions()
    options.intra_op_num_threads = 1
    session = import_onnxruntime().InferenceSession(path, options)
    return lambda image: Boxes(*session.run(["boxes", "scores"], {"image": image}))


def evaluate_graph(build_output, *arrays):
    """Run `build_output` on graph inputs, which unlike constants are not evaluated while it is built."""
    graph, inputs = GraphBuilder(), {f"input_{i}": np.asarray(a, np.float32) for i, a in enumerate(arrays)}
    tensors = [graph.add_input(name, onnx.TensorProto.FLOAT, a.shape) for name, a in inputs.items()]
    model = graph.build_model("test", {"output": (build_output(*tensors).to_floats(), None)})
    return import_onnxruntime().InferenceSession(model.SerializeToString()).run(None, inputs)[0]


def assert_same_people(actual, expected):
    assert len(actual) == len(expected) > 0
    assert geometry.compute_pairwise_iou(expected.xyxy, actual.xyxy).max(axis=1).min() > 0.8
    assert (np.diff(actual.scores) <= 0).all()


@pytest.fixture(scope="module")
def detector():
    return Detector.load()


@pytest.fixture(scope="module")
def random_boxes():
    rng = np.random.default_rng(0)
    heights = np.exp(rng.uniform(3, 6.5, (60, 1)))
    sizes = heights * rng.uniform([0.2, 1], [0.8, 1], (60, 2))
    return geometry.build_boxes(rng.uniform(0, [640, 480], (60, 2)), sizes).astype(np.float32)


@pytest.mark.parametrize("gain", [1, 0.3])
@pytest.mark.parametrize("is_mirrored", [False, True])
def test_crops_equal_the_pyramids(detector, scene, random_boxes, gain, is_mirrored):
    image = (scene.image[:-1, :-3] * gain).astype(np.uint8)
    other_shape = CropShape(16, 32, 25, adjust_gamma=True, repeat=2)
    for shape in (detector.config.roi_crop, detector.classifier.crop, other_shape):
        actual = evaluate_graph(
            lambda planes, size, xyxy, shape=shape: GraphPyramid(planes, size).sample_crops(
                xyxy, shape, is_mirrored
            ),
            image.transpose(2, 0, 1)[None],
            image.shape[1::-1],
            random_boxes,
        )
        assert np.abs(actual - Pyramid(image).extract_crops(random_boxes, shape, is_mirrored)).mean() < 2


def test_box_regression_equals_the_kernels(detector, random_boxes):
    outputs, crop = (
        np.random.default_rng(1).normal(0, 3, (60, 5)).astype(np.float32),
        detector.config.roi_crop,
    )
    actual = evaluate_graph(
        lambda xyxy, deltas, size: boxes.apply_deltas(xyxy, deltas, crop, size),
        random_boxes,
        outputs[:, 1:],
        [640, 480],
    )
    np.testing.assert_allclose(actual, apply_deltas(random_boxes, outputs, 640, 480, crop.stretch), atol=0.01)


def test_matrix_nms_equals_greedy_nms(random_boxes):
    expected = compute_nms_indices(random_boxes, 0.5, over_smaller=True)[0]
    assert (
        np.flatnonzero(evaluate_graph(lambda xyxy: boxes.mark_unnested(xyxy, 0.5), random_boxes)).tolist()
        == expected.tolist()
    )


@pytest.mark.parametrize(
    ("runtime", "precision"), [("onnxruntime", "int8"), ("onnxruntime", "float"), ("openvino", "int8")]
)
def test_one_graph_finds_the_detectors_people_at_any_size(detector, scene, tmp_path, runtime, precision):
    export_onnx(detector, tmp_path / "d.onnx", precision=precision)
    model = onnx.load(tmp_path / "d.onnx")
    onnx.checker.check_model(model, full_check=True)
    assert {node.domain for node in model.graph.node} == {""}
    assert any("Quantize" in node.op_type for node in model.graph.node) == (precision == "int8")
    run_graph = load_graph(tmp_path / "d.onnx", runtime)
    x1, y1, x2, y2 = scene.xyxy[geometry.compute_heights(scene.xyxy).argmax()].astype(int)
    close_up = cv2.resize(
        scene.image[y1 - 20 : y2 + 20, x1 - 40 : x2 + 40], None, fx=9, fy=9
    )  # A coarse pass.
    for image in (scene.image, scene.image[31:, 1:] // 3, close_up):
        assert_same_people(run_graph(image), detector(image))
    for shape in ((1, 1), (39, 200), (480, 640), (3, 4000)):
        assert len(run_graph(np.full((*shape, 3), 90, np.uint8))) == 0


@pytest.mark.parametrize("mode", ["compact", "full"])
def test_the_filters_of_a_mode_are_exported(detector, scene, tmp_path, mode):
    threshold = {"compact": "sfrp_threshold", "full": "cfrp_threshold"}[mode]
    export_onnx(detector.with_options(mode=mode), tmp_path / "d.onnx", size=(640, 480))
    assert_same_people(load_graph(tmp_path / "d.onnx")(scene.image), detector(scene.image))
    export_onnx(detector.with_options(**{threshold: 1}), tmp_path / "d.onnx", size=(640, 480), min_score=0)
    assert len(load_graph(tmp_path / "d.onnx")(scene.image)) == 0


def test_the_commands_options_reach_the_graph(scene, tmp_path):
    path = tmp_path / "d.onnx"
    export_onnx(Detector.load(min_height=200), path, precision="float", min_score=0.01)
    expected = load_graph(path)(scene.image)
    options = "--precision float --size 640x480 --channels rgb --min-height 200 --min-score 0.01 --overwrite"
    assert CliRunner().invoke(app, ["export", "-o", str(path), *options.split()]).exit_code == 0
    assert [d.dim_value for d in onnx.load(path).graph.input[0].type.tensor_type.shape.dim] == [480, 640, 3]
    actual = load_graph(path)(scene.image[..., ::-1].copy())
    np.testing.assert_allclose(actual.xyxy, expected.xyxy, atol=0.01)
    assert len(actual) and geometry.compute_heights(actual.xyxy).min() > 120


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("-o d.npz", ".onnx"),
        ("-o old.onnx", "--overwrite"),
        ("-o d.onnx --size 640", "--size"),
        ("-o d.onnx --size 0x9", "size"),
    ],
)
def test_a_bad_option_writes_nothing(options, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old.onnx").write_text("old")
    result = CliRunner().invoke(app, ["export", *options.split()])
    assert result.exit_code == 1 and cause in result.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_detector_without_a_frame_network_is_refused(tmp_path):
    with pytest.raises(BingpedError, match="no frame network"):
        export_onnx(Detector.load(proposer="upright"), tmp_path / "d.onnx")


@pytest.mark.slow
def test_the_miss_rate_is_close_to_the_detectors(test_set, detector, tmp_path):
    export_onnx(detector, tmp_path / "d.onnx", min_score=0)
    run_graph, dataset = load_graph(tmp_path / "d.onnx"), test_set("street")
    images = [sample.image() for sample in dataset]
    expected = miss_rate_curve(dataset, detector(images, min_score=0)).miss_rate
    assert miss_rate_curve(dataset, list(map(run_graph, images))).miss_rate <= expected + 1.5
