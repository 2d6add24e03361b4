"""The whole graph: its input and outputs, the RoI stage, and the final scores and NMS."""

from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np

import bingped
from bingped.errors import BingpedError
from bingped.frames.arrays import Channels, check_pixel_count
from bingped.runtime.arguments import check_count, check_type
from bingped.runtime.files import check_writable, write_atomically
from bingped.runtime.graph_builder import GraphBuilder, Tensor, TensorProto, concatenate, onnx
from bingped.runtime.network import Network
from frp.detector import Detector
from frp.export import boxes
from frp.export.proposals import MAX_CANDIDATES, build_proposals, sum_features
from frp.export.pyramid import GraphPyramid

Precision = Literal["int8", "float"]
# The RoI network's outputs for a mirrored crop: the x delta changes sign, and the two halves swap.
_MIRROR_SIGNS, _MIRROR_ORDER = [1, -1, 1, 1, 1, 1, 1], np.array([0, 1, 2, 3, 4, 6, 5])


def export_onnx(
    detector: Detector,
    path: str | Path,
    *,
    precision: Precision = "int8",
    size: tuple[int, int] | None = None,
    channels: Channels = "bgr",
    min_score: float | None = None,
) -> None:
    """Write `detector`, with its mode, thresholds and heights, to the ONNX file `path`.

    The input `image` is (H, W, 3) uint8 in the order `channels`. `size` fixes its width and height. The
    outputs are `boxes`, (N, 4) x1, y1, x2, y2 in its pixels, and `scores`, (N,), in decreasing order.
    """
    check_type("detector", detector, Detector, "an frp.Detector")
    _check_options(precision, size, channels)
    min_score = detector.resolve_min_score(min_score)
    check_writable(Path(path))
    graph = GraphBuilder()
    frame = _add_image_input(graph, size, channels, precision)
    xyxy, scores = _DetectorGraph(detector, frame, precision).build_detections(min_score)
    model = graph.build_model("detector", {"boxes": (xyxy, ["count", 4]), "scores": (scores, ["count"])})
    model.producer_name, model.producer_version = "bingped", bingped.__version__
    settings = {
        "mode": detector.mode,
        "precision": precision,
        "channels": channels,
        "min_score": f"{min_score:g}",
    }
    onnx.helper.set_model_props(model, settings)
    with write_atomically(Path(path)) as temporary_path:
        temporary_path.write_bytes(model.SerializeToString())


def _check_options(precision: str, size: tuple[int, int] | None, channels: str) -> None:
    if precision not in ("int8", "float"):
        raise BingpedError(f"precision must be 'int8' or 'float', got {precision!r}")
    if channels not in ("bgr", "rgb"):
        raise BingpedError(f"channels must be 'bgr' or 'rgb', got {channels!r}")
    if size is not None:
        if np.shape(size) != (2,):
            raise BingpedError(f"size must be (width, height), got {size!r}")
        for side in size:
            check_count("each side of size", side, minimum=1)
        check_pixel_count(*size, "size")


def _add_image_input(
    graph: GraphBuilder, size: tuple[int, int] | None, channels: Channels, precision: Precision
) -> GraphPyramid:
    shape: list[int | str] = [int(size[1]), int(size[0]), 3] if size else ["height", "width", 3]
    image = graph.add_input("image", TensorProto.UINT8, shape)
    # Bytes are transposed several times faster, but TensorRT takes them only as the input of a cast.
    planes = (image if precision == "int8" else image.to_floats())[None].apply("Transpose", perm=(0, 3, 1, 2))
    if channels == "rgb":
        planes = planes.apply("Gather", np.array([2, 1, 0]), axis=1)
    dynamic_size = image.apply("Shape").apply("Gather", np.array([1, 0])).to_floats()
    return GraphPyramid(planes.to_floats(), graph.add_constant(list(size)) if size else dynamic_size)


class _DetectorGraph:
    def __init__(self, detector: Detector, frame: GraphPyramid, precision: Precision) -> None:
        self._detector, self._frame, self._precision = detector, frame, precision
        self._procedure = detector.config

    def build_detections(self, min_score: float) -> tuple[Tensor, Tensor]:
        """`Detector.run_roi_heads` and `Detector.postprocess_detections`."""
        detector, procedure = self._detector, self._procedure
        xyxy, prior = self._build_proposals()
        gate: Tensor | float = 0
        is_valid = None
        if detector.mode == "full":
            crops = self._frame.sample_crops(xyxy, detector.classifier.crop)
            logits = self._run_network("classifier", detector.classifier.network, crops)[:, 0]
            gate = sum_features([1, logits, prior], detector.cfrp_weights)
            is_valid = gate.apply("Sigmoid") >= detector.cfrp_threshold
            indices = boxes.find_indices(is_valid, keep_first=True)
            xyxy, prior, gate, is_valid = xyxy[indices], prior[indices], gate[indices], is_valid[indices]
        xyxy, outputs = self._add_mirrored_pass(*self._run_roi_network(xyxy))
        size, weaker_half = boxes.compute_size_prior(xyxy), outputs[:, 5].at_most(outputs[:, 6])
        features: list[Tensor | float] = [1, outputs[:, 0], prior, size, gate, weaker_half, prior * size]
        scores = sum_features(features, detector.weights[detector.mode]).apply("Sigmoid")
        if procedure.size_penalty:
            scores *= sum_features([1, size], np.array(procedure.size_penalty)).apply("Sigmoid")
        is_valid = scores >= min_score if is_valid is None else is_valid & (scores >= min_score)
        if detector.mode in ("compact", "full"):
            is_valid &= weaker_half.apply("Sigmoid") >= detector.sfrp_threshold
        # Rejected boxes go last and are removed after NMS, so that no tensor before the outputs is empty.
        scores = is_valid.select(scores, -0.5)
        order = boxes.compute_nms_indices(xyxy, scores, procedure.nms_iou, MAX_CANDIDATES)
        xyxy, scores = xyxy[order], scores[order]
        indices = boxes.find_indices(boxes.mark_unnested(xyxy, procedure.nms_iomin) & (scores >= 0))
        return xyxy[indices], scores[indices]

    def _build_proposals(self) -> tuple[Tensor, Tensor]:
        proposer = self._procedure.configure_proposer(self._detector.proposer)
        if not proposer.frame_network:
            raise BingpedError(
                "this detector's proposer has no frame network, and BING cannot be exported; "
                "use the proposer 'default'"
            )
        run_network = partial(self._run_network, "frame", proposer.frame_network.network)
        return build_proposals(self._frame, run_network, proposer, self._procedure)

    def _run_roi_network(self, xyxy: Tensor, is_mirrored: bool = False) -> tuple[Tensor, Tensor]:
        """`Detector.run_roi_network`."""
        detector, crop = self._detector, self._procedure.roi_crop
        network = detector.baseline_roi if detector.mode == "baseline" else detector.roi
        outputs = self._run_network("roi", network, self._frame.sample_crops(xyxy, crop, is_mirrored))
        if is_mirrored:
            outputs = outputs.apply("Gather", _MIRROR_ORDER, axis=1) * _MIRROR_SIGNS
        return boxes.apply_deltas(xyxy, outputs[:, 1:5], crop, self._frame.size), outputs

    def _add_mirrored_pass(self, xyxy: Tensor, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """Average the boxes whose logit is in the procedure's range with a second, mirrored pass."""
        low, high = self._procedure.flip_tta_logit_range
        if low >= high:
            return xyxy, outputs
        is_selected = (outputs[:, 0] > low) & (outputs[:, 0] < high)
        indices = boxes.find_indices(is_selected, keep_first=True)
        rows = concatenate([xyxy, outputs], axis=1)
        mirrored_rows = concatenate(list(self._run_roi_network(xyxy[indices], is_mirrored=True)), axis=1)
        means = rows.apply("ScatterND", indices[:, None], (rows[indices] + mirrored_rows) / 2)
        rows = is_selected[:, None].select(means, rows)
        return rows[:, :4], rows[:, 4:]

    def _run_network(self, name: str, network: Network, pixels: Tensor) -> Tensor:
        if self._precision == "float":
            # The graph's first node is a cast to float, so it takes floats as well as bytes.
            serialized = network.build_float_graph()
        else:
            serialized = network.integer_graph or network.graph
            pixels = (pixels + 0.5).apply("Cast", to=TensorProto.UINT8)
        return pixels.graph.add_model(name, onnx.load_from_string(serialized), pixels)
