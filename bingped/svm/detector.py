"""A cascade of linear SVMs: a coarse one scores every proposal, and finer ones score the best of them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from bingped.boxes import Boxes
from bingped.boxes.box_regression import apply_deltas
from bingped.boxes.counts import scale_count_by_area
from bingped.boxes.nms import apply_nms
from bingped.errors import BingpedError
from bingped.frames.batches import map_images
from bingped.frames.images import Channels
from bingped.proposals.proposer import Proposer
from bingped.runtime.kernel import kernel, report_compilation
from bingped.runtime.model_file import ModelFile, open_model
from bingped.runtime.network import sigmoid
from bingped.runtime.public_api import PublicApi
from bingped.runtime.settings import read_setting
from bingped.svm.hog import PLANE_COUNT, Pyramids, Window

# NMS between passes drops only near copies, by IoU. The last one also drops a box that lies inside another.
_PASS_NMS_IOU, _FINAL_NMS_IOMIN = 0.8, 0.65
_BATCH_SIZE = 64  # The features of one batch fit in the CPU cache.


@dataclass(frozen=True, eq=False)
class Svm:
    """A linear SVM and a linear box regressor on the HOG features of a window.

    `weights` is (K + 4, window.size) and `biases` is (K + 4,). The first K rows are the components of the
    SVM, and a window gets the highest of their margins. The last four rows give the box deltas.
    """

    window: Window
    weights: np.ndarray = field(repr=False)
    biases: np.ndarray

    def __post_init__(self) -> None:
        outputs = self.biases.size
        if outputs < 5 or (self.weights.shape, self.biases.ndim) != ((outputs, self.window.size), 1):
            raise ValueError(
                f"weights.shape is {self.weights.shape}, expected ({outputs}, {self.window.size})"
            )

    @classmethod
    def from_file(cls, file: ModelFile, name: str) -> Self:
        """The SVM that a model file holds under `name`."""
        weights, biases = (file.arrays[f"{name}/{part}"].astype(np.float32) for part in ("weights", "biases"))
        return cls(
            Window.from_settings(read_setting(file.settings, name, dict)),
            weights.reshape(biases.size, -1),
            biases,
        )

    def __call__(self, frame: Pyramids, xyxy: np.ndarray) -> Boxes:
        """The (N, 4) windows after box regression, with their margins as scores, in the order given."""
        outputs = np.empty((len(xyxy), len(self.biases)), np.float32)
        for start in range(0, len(xyxy), _BATCH_SIZE):
            _project(
                self.window.compute_features(frame, xyxy[start : start + _BATCH_SIZE]),
                self.weights,
                outputs[start:],
            )
        outputs += self.biases
        refined_xyxy = apply_deltas(xyxy, np.ascontiguousarray(outputs[:, -5:]), frame.width, frame.height)
        return Boxes(refined_xyxy, outputs[:, :-4].max(axis=1))


@kernel
def _project(features: np.ndarray, weights: np.ndarray, outputs: np.ndarray) -> None:
    """Write `features @ weights.T` to `outputs`, with a fixed order of additions.

    BLAS and reassociated sums round differently on each CPU. A last digit can move the next pass's crop by
    1/256 px, which changes its pixels and then its box by tenths of a pixel.
    """
    lane_count = np.uint64(features.shape[1] // PLANE_COUNT)
    partial_sums = np.empty((len(weights), lane_count), np.float32)
    for n in range(len(features)):
        for output in range(len(weights)):
            for lane in range(lane_count):  # This loop vectorizes, and the inner one is unrolled.
                total = np.float32(0)
                for plane in range(PLANE_COUNT):
                    i = np.uint64(plane) * lane_count + lane
                    total += features[n, i] * weights[output, i]
                partial_sums[output, lane] = total
        for output in range(len(weights)):
            total = np.float32(0)
            for lane in range(lane_count):
                total += partial_sums[output, lane]
            outputs[n, output] = total


@dataclass(frozen=True, eq=False)
class SvmDetector(metaclass=PublicApi, public=("load", "__call__", "classify", "warm_up")):
    """A proposer and a cascade of SVMs.

    Each of `passes` is the name of an SVM and the number of windows that it scores in a 640x480 frame. A pass
    takes the best regressed windows of the pass before. The last SVM then scores its best `rescore_count`
    boxes once more. `slope * margin + offset` is the log-odds of a person.

    A call uses one thread and changes nothing, so threads may share a detector. It pickles.
    """

    proposer: Proposer
    svms: Mapping[str, Svm]
    passes: Sequence[tuple[str, int]]
    slope: float = 1.0
    offset: float = 0.0
    rescore_count: int = 0
    min_score: ClassVar[float] = 0.5

    @classmethod
    def load(cls, path: str | Path | None = None, *, proposer: str | Path | Proposer | None = None) -> Self:
        """Load the shipped model, or the model file `path`.

        Without `proposer`, the detector uses the proposer that it was trained on. Its window sizes are
        continued up to the whole frame, unless you pass a `Proposer` object, which is used as it is.
        """
        with open_model(path or "svm", "svm") as file:
            settings = file.settings
            passes = read_setting(settings, "passes", tuple[tuple[str, int], ...])
            rescore_count = read_setting(settings, "rescore_count", int)
            if min(count for _, count in passes) < 1 or rescore_count < 0:
                raise ValueError(f"invalid window counts: passes={passes}, rescore_count={rescore_count}")
            svms = {name: Svm.from_file(file, name) for name, _ in passes}
            source = proposer or Proposer.from_file(file.extract_model("proposer"))
            slope, offset = read_setting(settings, "calibration", tuple[float, float])
        if not isinstance(proposer, Proposer):
            proposer = source if isinstance(source, Proposer) else Proposer.load(source)
            # The paper's sizes end at 320 px. Larger ones are worth 4 points on enlarged validation photos.
            proposer = proposer.with_options(max_height=proposer.search.max_height or np.inf)
        return cls(proposer, svms, [(name, count) for name, count in passes], slope, offset, rescore_count)

    def to_file(self) -> ModelFile:
        """The model file, which includes the proposer."""
        settings: dict[str, Any] = {
            "calibration": [self.slope, self.offset],
            "passes": self.passes,
            "rescore_count": self.rescore_count,
        }
        arrays: dict[str, np.ndarray] = {}
        for name, svm in self.svms.items():
            settings[name] = svm.window.to_settings()
            arrays |= {f"{name}/weights": svm.weights, f"{name}/biases": svm.biases}
        return ModelFile("svm", settings, arrays).embed_model(self.proposer.to_file())

    def with_proposer(self, proposer: Proposer) -> Self:
        """A copy that takes its windows from another proposer."""
        return replace(self, proposer=proposer)

    def __call__(
        self,
        image: Any,
        top: int | None = None,
        min_score: float | None = None,
        channels: Channels | None = None,
        *,
        jobs: int | None = 1,
    ) -> Any:
        """The people in an image, best first, with scores in 0..1.

        `top` is the number of proposals to score. By default it is the model's number for each 640x480
        pixels. `min_score` defaults to 0.5; use 0 for a full miss-rate curve. A batch of images gives
        a list of `Boxes`, computed on `jobs` threads.
        """
        min_score = self.min_score if min_score is None else min_score
        if not 0 <= min_score <= 1:
            raise BingpedError(f"the minimum score must be between 0 and 1, got {min_score:g}")
        return map_images(lambda bgr: self._detect(Pyramids(bgr), top, min_score), image, channels, jobs)

    def __repr__(self) -> str:
        return f"<SvmDetector: {', '.join(f'{name} on {count}' for name, count in self.passes)} windows>"

    def _detect(self, frame: Pyramids, top: int | None, min_score: float) -> Boxes:
        detections = self._finish_cascade(frame, self.run_first_pass(frame, self.propose_windows(frame, top)))
        return detections[detections.scores >= min_score]

    def classify(self, bgr: np.ndarray, xyxy: np.ndarray) -> Boxes:
        """All detections among (N, 4) windows from any source, best first."""
        return self.classify_subsets(bgr, xyxy, [slice(None)])[0]

    def classify_subsets(self, bgr: np.ndarray, xyxy: np.ndarray, subsets: Iterable[Any]) -> list[Boxes]:
        """`classify` for each `xyxy[subset]`. The first pass scores each window only once."""
        frame = Pyramids(bgr)
        scored = self.run_first_pass(frame, xyxy)
        return [self._finish_cascade(frame, scored[subset]) for subset in subsets]

    def propose_windows(self, frame: Pyramids, top: int | None = None) -> np.ndarray:
        """The proposer's best (N, 4) windows: `top` of them, or as many as the first pass takes."""
        top = scale_count_by_area(self.passes[0][1], frame.width, frame.height) if top is None else top
        return self.proposer.propose_boxes(frame.color, top).xyxy

    def run_first_pass(self, frame: Pyramids, xyxy: np.ndarray) -> Boxes:
        """The (N, 4) windows as the first SVM regresses and scores them, in the order given."""
        return self.svms[self.passes[0][0]](frame, xyxy)

    def run_later_passes(self, frame: Pyramids, boxes: Boxes) -> Iterator[tuple[np.ndarray, Boxes]]:
        """Continue from the first pass's `boxes`. Each later pass yields its (N, 4) windows and its boxes."""
        for name, max_count in self.passes[1:]:
            count = scale_count_by_area(max_count, frame.width, frame.height)
            xyxy = apply_nms(boxes.sort_by_score(), _PASS_NMS_IOU, count).xyxy
            boxes = self.svms[name](frame, xyxy)
            yield xyxy, boxes

    def _finish_cascade(self, frame: Pyramids, boxes: Boxes) -> Boxes:
        """From the first pass's boxes to the detections."""
        for _, pass_boxes in self.run_later_passes(frame, boxes):
            boxes = pass_boxes
        if self.rescore_count:
            boxes = self._rescore_best(frame, boxes)
        detections = apply_nms(boxes.sort_by_score(), _FINAL_NMS_IOMIN, over_smaller=True)
        return Boxes(detections.xyxy, sigmoid(self.slope * detections.scores + self.offset))

    def _rescore_best(self, frame: Pyramids, boxes: Boxes) -> Boxes:
        """Score and correct the best boxes again, where the last pass put them, and average the margins.

        A true positive keeps a high margin after box regression, and a false positive often does not.
        """
        boxes = apply_nms(boxes.sort_by_score(), _PASS_NMS_IOU)
        count = scale_count_by_area(self.rescore_count, frame.width, frame.height)
        rescored = self.svms[self.passes[-1][0]](frame, boxes.xyxy[:count])
        margins = (boxes.scores[:count] + rescored.scores) / 2
        return Boxes(np.vstack([rescored.xyxy, boxes.xyxy[count:]]), np.append(margins, boxes.scores[count:]))

    def warm_up(self, on_compile: Callable[[], object] | None = None) -> None:
        """Load the kernels now. `on_compile` is called if they must be compiled, which takes seconds."""
        with report_compilation(on_compile):
            self.proposer.warm_up()
            self.classify(np.zeros((48, 24, 3), np.uint8), np.array([[0, 0, 24, 48]], np.float32))
