"""Fast single-stage detectors, run from their makers' files on one thread of OpenVINO.

Each is a callable from a BGR frame to its people, best first. Threads may share one.
"""

import hashlib
from abc import ABC, abstractmethod
from copy import copy
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np

from bingped.boxes import Boxes
from bingped.boxes.nms import apply_nms
from bingped.errors import BingpedError
from bingped.experiments.baselines.openvino import CompiledModel, import_openvino, read_model
from bingped.runtime.network import sigmoid

_INTEL_BY_SIDE = {384: "0201", 512: "0202"}


class BaselineNetwork(ABC):
    """A peer's detector. It gives low scores too, for a full curve. `min_score` is its maker's default."""

    name: str
    min_score: float

    def __init__(self, weights: str | Path) -> None:
        self._path = _find_xml(Path(weights))

    @abstractmethod
    def __call__(self, bgr: np.ndarray) -> Boxes: ...

    @property
    def identity(self) -> str:
        """Text that changes with its weights, settings and runtime, for `CachedPredictor`."""
        files = self._path, self._path.with_suffix(".bin")
        digest = hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
        return f"{self.name} {digest} {import_openvino().__version__}"


class IntelPersonDetector(BaselineNetwork):
    """person-detection-0201 or -0202 of the Open Model Zoo. Its graph holds its threshold and NMS."""

    min_score = 0.5

    def __init__(self, weights: str | Path) -> None:
        super().__init__(weights)
        model = read_model(self._path)
        self._side = model.input(0).partial_shape.get_max_shape()[-1]
        if self._side not in _INTEL_BY_SIDE or not _find_nodes(model, "DetectionOutput"):
            raise BingpedError(f"{self._path}: is not Intel's person-detection-0201 or -0202")
        self.name = f"Intel {_INTEL_BY_SIDE[self._side]}"
        self._network = CompiledModel(model)

    def __call__(self, bgr: np.ndarray) -> Boxes:
        (table,) = self._network(cv2.resize(bgr, (self._side, self._side)))
        # A row is image, class, score and corners from 0 to 1. After an image of -1 the rows are stale.
        rows = table.reshape(-1, 7)
        rows = rows[: np.argmax(np.append(rows[:, 0], -1) < 0)]
        return Boxes(rows[:, 3:] * np.tile(bgr.shape[1::-1], 2), rows[:, 2]).sort_by_score()


class Yolo11(BaselineNetwork):
    """Ultralytics' YOLO11n, as exported for OpenVINO.

    The export takes a 640x640 square, where Ultralytics' own code pads a frame only to multiples of 32.
    To give it that speed, the graph is cut before its fixed grid of anchors and reshaped for each frame size.
    """

    name = "YOLO11n"
    min_score = 0.25
    _STRIDES, _BINS, _PADDING = (8, 16, 32), 16, 114
    _MIN_LOGIT = float(np.log(0.003 / 0.997))

    def __init__(self, weights: str | Path, side: int = 640) -> None:
        """`side` is the length to which a frame's longer side is resized."""
        super().__init__(weights)
        self.name = Yolo11.name if side == 640 else f"{Yolo11.name} at {side}"
        self._side, self._nms_iou = side, 0.5
        self._heads = self._extract_heads(read_model(self._path))
        self._networks: dict[tuple[int, ...], CompiledModel] = {}

    @property
    def identity(self) -> str:
        """This includes the settings of the decoding."""
        return f"{super().identity} {self._side} {self._MIN_LOGIT:g} {self._nms_iou}"

    def with_nms_iou(self, overlap: float) -> Self:
        """A copy with NMS at another IoU than 0.5. It shares the graphs, which take seconds to compile."""
        other = copy(self)
        other._nms_iou = overlap
        return other

    def __call__(self, bgr: np.ndarray) -> Boxes:
        scale = self._side / max(bgr.shape[:2])
        width, height = (max(round(length * scale), 1) for length in bgr.shape[1::-1])
        rgb = cv2.cvtColor(cv2.resize(bgr, (width, height)), cv2.COLOR_BGR2RGB)
        below, right = -height % self._STRIDES[-1], -width % self._STRIDES[-1]
        rgb = cv2.copyMakeBorder(rgb, 0, below, 0, right, cv2.BORDER_CONSTANT, value=[self._PADDING] * 3)
        if rgb.shape not in self._networks:
            self._networks[rgb.shape] = CompiledModel(self._reshape_model(*rgb.shape[:2]), divisor=255)
        outputs = iter(self._networks[rgb.shape](rgb))
        levels = [self._decode_level(next(outputs), next(outputs), stride) for stride in self._STRIDES]
        xyxy, logits = map(np.concatenate, zip(*levels, strict=True))
        return apply_nms(Boxes(xyxy / scale, sigmoid(logits)).sort_by_score(), self._nms_iou)

    def _decode_level(
        self, sides: np.ndarray, logits: np.ndarray, stride: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """A cell gives its distance to each side of the box as a distribution over whole cells."""
        cells = np.flatnonzero(logits > self._MIN_LOGIT)
        bins = sides.reshape(4, self._BINS, -1)[:, :, cells]
        weights = np.exp(bins - bins.max(axis=1, keepdims=True))
        distances = (np.arange(self._BINS) @ weights / weights.sum(axis=1)).T
        rows, columns = np.divmod(cells, logits.shape[-1])
        centers = np.column_stack([columns, rows]) + 0.5
        xyxy = np.hstack([centers - distances[:, :2], centers + distances[:, 2:]])
        return xyxy * stride, logits.ravel()[cells]

    def _extract_heads(self, model: Any) -> Any:
        """For each stride, the graph's box distributions and its logits for class 0, `person`."""
        opset, sums = import_openvino("openvino.opset13"), _find_nodes(model, "Add")

        def find_head(branch: str, level: int) -> Any:
            for node in sums:
                if node.friendly_name.endswith(f".{branch}.{level}.2/aten::_convolution/Add"):
                    return node.output(0)
            raise BingpedError(f"{self._path}: is not Ultralytics' YOLO11 exported for OpenVINO")

        outputs = []
        for level in range(len(self._STRIDES)):
            person = opset.slice(find_head("cv3", level), start=[0], stop=[1], step=[1], axes=[1])
            outputs += [find_head("cv2", level), person.output(0)]
        return import_openvino().Model(outputs, model.get_parameters())

    def _reshape_model(self, height: int, width: int) -> Any:
        """The attention block folds the coarsest grid into a row and back, at sizes that are built in."""
        model, grid = self._heads.clone(), [height // self._STRIDES[-1], width // self._STRIDES[-1]]
        shapes = {node: list(node.output(0).shape) for node in _find_nodes(model, "Reshape")}
        model.reshape([1, 3, -1, -1])
        for node, shape in shapes.items():
            if "attn" in node.friendly_name:
                shape[2:] = grid if shape[2] == shape[3] else [shape[2], grid[0] * grid[1]]
                constant = import_openvino("openvino.opset13").constant(np.array(shape))
                node.input(1).replace_source_output(constant.output(0))
        model.reshape([1, 3, height, width])
        return model


def _find_nodes(model: Any, kind: str) -> list[Any]:
    return [node for node in model.get_ops() if node.get_type_name() == kind]


def _find_xml(weights: Path) -> Path:
    """A model is an .xml file and the .bin beside it. Ultralytics names the directory that holds them."""
    paths = sorted(weights.glob("*.xml")) if weights.is_dir() else [weights.with_suffix(".xml")]
    if len(paths) != 1:
        raise BingpedError(f"{weights}: holds {len(paths)} .xml files; name the model's own")
    for file in (weights, paths[0], paths[0].with_suffix(".bin")):
        if not file.exists():
            raise BingpedError(f"{file}: no such file")
    return paths[0]
