"""The public proposer, which runs the stages in order."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from bingped.boxes import Boxes, geometry
from bingped.boxes.counts import check_top
from bingped.boxes.nms import argsort_scores
from bingped.errors import BingpedError
from bingped.frames.batches import map_images
from bingped.frames.images import Channels
from bingped.frames.pyramid import Pyramid
from bingped.proposals import selection
from bingped.proposals.bing import Bing, Features, compute_features
from bingped.proposals.frame_network import FrameNetwork
from bingped.proposals.fusion import FUSION_PRIOR, fuse_proposals
from bingped.proposals.gradients import ORIENTATION_COUNT
from bingped.proposals.levels import PyramidConfig
from bingped.proposals.reranker import Reranker
from bingped.proposals.soft_nms import SOFT_NMS_PRIOR, compute_soft_nms_features
from bingped.proposals.template import HEIGHT, WIDTH
from bingped.proposals.window_cnn import run_cnn
from bingped.proposals.window_mlp import run_mlp
from bingped.runtime.arguments import check_model_name, check_numbers
from bingped.runtime.kernel import report_compilation
from bingped.runtime.model_file import ModelFile, open_model
from bingped.runtime.network import Network, move_to_device, sigmoid
from bingped.runtime.public_api import PublicApi
from bingped.runtime.settings import Settings, read_setting

MIN_SEARCH_HEIGHT = 20
# Padding beyond this many boxes comes from a second run of the frame network at a larger scale, since the
# people who are still missed are mostly too small for the first.
_SINGLE_SCALE_TOP_K = 400


@dataclass(frozen=True, eq=False)
class Proposer(metaclass=PublicApi, public=("load", "__call__", "with_options", "warm_up", "template")):
    """Ranked pedestrian candidates, for another detector or classifier to examine.

        proposer = bingped.Proposer.load("default")
        boxes = proposer("photo.jpg", top=100)  # boxes.xyxy is (N, 4), boxes.scores is (N,)

    For one box on each person, use `frp.Detector`. A call changes nothing, so threads may share a proposer.
    It pickles.
    """

    search: PyramidConfig
    bing: Bing
    # Without a reranker, the proposer is BING alone and the fields after it are not used.
    reranker: Reranker | None = None
    frame_network: FrameNetwork | None = None
    fusion_weights: np.ndarray = field(default_factory=FUSION_PRIOR.copy)
    soft_nms_weights: np.ndarray = field(default_factory=SOFT_NMS_PRIOR.copy)

    @classmethod
    def load(
        cls,
        model: str | Path = "default",
        *,
        threshold: float | None = None,
        min_height: float | None = None,
        max_height: float | None = None,
        device: Any = None,
    ) -> Self:
        """Load "default", "upright", "paper" or a model file. See `with_options` for the options."""
        check_model_name("model", model)
        with open_model(model, "proposer") as file:
            proposer = cls.from_file(file)
        return proposer.with_options(
            threshold=threshold, min_height=min_height, max_height=max_height, device=device
        )

    @classmethod
    def from_file(cls, file: ModelFile) -> Self:
        """The proposer in an opened model file."""
        search = PyramidConfig.from_settings(read_setting(file.settings, "search", dict))
        bing_settings = read_setting(file.settings, "bing", dict)
        bias, threshold = (read_setting(bing_settings, key, float) for key in ("bias", "threshold"))
        channel_count = {"normed": 1, "oriented": ORIENTATION_COUNT}[search.features]
        template = file.get_array("template", (channel_count, HEIGHT, WIDTH))
        proposer = cls(search, Bing(template, bias, file.arrays["calibration"], threshold))
        if "reranker" not in file.settings:
            return proposer
        soft_nms_weights = file.get_array("soft_nms_weights", SOFT_NMS_PRIOR.shape)
        proposer = replace(proposer, reranker=Reranker.from_file(file), soft_nms_weights=soft_nms_weights)
        if "frame_network" not in file.settings:
            return proposer
        frame_settings = read_setting(file.settings, "frame_network", dict)
        frame_network = FrameNetwork.from_settings(Network.from_file(file, "frame"), frame_settings)
        fusion_weights = file.get_array("fusion_weights", FUSION_PRIOR.shape)
        return replace(proposer, frame_network=frame_network, fusion_weights=fusion_weights)

    def to_file(self) -> ModelFile:
        """Its settings and weights as a model file, without the record of its training."""
        bing_settings = {"bias": self.bing.bias, "threshold": self.bing.threshold}
        settings: Settings = {"search": self.search.to_settings(), "bing": bing_settings}
        arrays = {"template": self.bing.template, "calibration": self.bing.calibration}
        if self.reranker:
            settings["reranker"] = self.reranker.to_settings()
            arrays |= self.reranker.to_arrays() | {"soft_nms_weights": self.soft_nms_weights}
        if self.frame_network:
            settings["frame_network"] = self.frame_network.to_settings()
            arrays |= self.frame_network.network.to_arrays("frame") | {"fusion_weights": self.fusion_weights}
        return ModelFile("proposer", settings, arrays)

    def with_options(
        self,
        *,
        threshold: float | None = None,
        min_height: float | None = None,
        max_height: float | None = None,
        device: Any = None,
    ) -> Self:
        """A copy with another first-level threshold, range of person heights in pixels, or device.

        `device` runs the networks: "cpu", a name such as "cuda" or "cuda:1", or a `torch.device`.
        """
        check_numbers(threshold=threshold, min_height=min_height, max_height=max_height)
        new_min_height = self.search.min_height if min_height is None else min_height
        new_max_height = self.search.max_height if max_height is None else max_height
        if not MIN_SEARCH_HEIGHT <= new_min_height < math.inf:
            raise BingpedError(
                f"the minimum height must be {MIN_SEARCH_HEIGHT} pixels or more, got {new_min_height:g}"
            )
        if new_max_height is not None and not new_max_height >= new_min_height:
            raise BingpedError(
                f"the maximum height ({new_max_height:g}) must be at least "
                f"the minimum height ({new_min_height:g})"
            )
        if threshold is not None and math.isnan(threshold):
            raise BingpedError("the threshold must be a number, got nan")
        bing = self.bing if threshold is None else replace(self.bing, threshold=threshold)
        search = replace(self.search, min_height=new_min_height, max_height=new_max_height)
        return move_to_device(replace(self, search=search, bing=bing), device)

    def __repr__(self) -> str:
        search, kind = self.search, "BING and networks" if self.reranker else "BING"
        return f"<Proposer: {kind}, min_height={search.min_height}, max_height={search.max_height}>"

    @property
    def template(self) -> np.ndarray:
        """The first-level SVM's weights, (channels, 16, 8)."""
        return self.bing.template

    def __call__(
        self, image: Any, top: int | None = 100, channels: Channels | None = None, *, jobs: int | None = 1
    ) -> Any:
        """The best `top` boxes of an array, a tensor, a PIL image, a path or a file's bytes.

        An array is BGR and a (C, H, W) tensor is RGB, unless `channels` says otherwise. A list of images or
        an (N, ...) batch gives a list of `Boxes`, computed on `jobs` threads; None uses all cores.

        A smaller `top` gives a prefix of what a larger one gives. None gives all that the last stage ranks,
        and a larger `top` is padded with boxes that an earlier stage dropped, at a score of 0.
        """
        check_top(top)
        return map_images(lambda bgr: self.propose_boxes(Pyramid(bgr), top), image, channels, jobs)

    def propose_boxes(self, frame: Pyramid, top: int | None = None) -> Boxes:
        """The result of a call, for a color pyramid that the caller also uses."""
        check_top(top)
        *_, (_, boxes) = self._run_stages(frame, top)
        assert boxes is not None
        return boxes

    def iter_stages(self, bgr: np.ndarray, top: int | None = None) -> Iterator[tuple[str, Boxes | None]]:
        """Run the stages one by one, and yield each stage's name and its sorted boxes, if it has any."""
        return self._run_stages(Pyramid(bgr), top)

    def _run_stages(self, frame: Pyramid, top: int | None) -> Iterator[tuple[str, Boxes | None]]:
        features = self.compute_features(frame)
        yield "pyramid and gradients", None
        windows = self.bing.scan(
            features, features.scale_count(self.reranker.mlp_top_k) if self.reranker else top
        )
        boxes = Boxes(features.compute_boxes(windows.cells), windows.scores)
        yield "template, NMS and calibration", boxes if self.reranker else _clip_to_frame(boxes, features)
        if not self.reranker:
            return

        boxes = run_mlp(self.reranker.mlp, features, windows.cells)
        yield "MLP and box regression", boxes
        cnn_outputs = run_cnn(
            self.reranker.cnn, frame.gray, boxes, features.scale_count(self.reranker.cnn_top_k)
        )
        boxes = cnn_outputs.rank_boxes(self.reranker.ranking_weights)
        yield "CNN and box regression", boxes

        anchor_outputs = None
        # A frame that is too small for any window is too small for any person.
        if self.frame_network and len(features.levels.grid):
            anchor_outputs = self.frame_network(frame, self.search)
            boxes = fuse_proposals(
                boxes, selection.select_anchor_boxes(anchor_outputs, features), self.fusion_weights
            )
            yield "frame network and merging", boxes

        boxes = self._apply_soft_nms(selection.drop_short_boxes(boxes, features), top)
        if self.frame_network and anchor_outputs and top is not None:
            count = min(top, features.scale_count(_SINGLE_SCALE_TOP_K))
            boxes = selection.pad_with_anchor_boxes(boxes, anchor_outputs, features, count)
            if len(boxes) < top:
                anchor_outputs = self.frame_network.with_finer_scale()(frame, self.search)
                boxes = selection.pad_with_anchor_boxes(boxes, anchor_outputs, features, top)
        yield "soft NMS and calibration", boxes

        if top is not None and len(boxes) < top:
            xyxy = features.compute_boxes(self.bing.scan(features, top - len(boxes)).cells)
            yield (
                "padding",
                selection.pad_boxes(boxes, geometry.clip_boxes(xyxy, frame.width, frame.height), top),
            )

    def _apply_soft_nms(self, boxes: Boxes, top: int | None) -> Boxes:
        boxes, score_features = compute_soft_nms_features(boxes)
        logits = score_features @ self.soft_nms_weights
        order = argsort_scores(logits, top)
        return Boxes(boxes.xyxy[order], sigmoid(logits[order]))

    def compute_features(self, frame: Pyramid) -> Features:
        """The gradient cells of a colour `frame`, at every size that is searched."""
        return compute_features(self.search, frame)

    def scan_windows(self, bgr: np.ndarray) -> tuple[Boxes, np.ndarray]:
        """All of BING's boxes, sorted by score, and the template scores that `threshold` applies to."""
        features = self.compute_features(Pyramid(bgr))
        windows = self.bing.scan(features)
        return _clip_to_frame(
            Boxes(features.compute_boxes(windows.cells), windows.scores), features
        ), windows.raw_scores

    def warm_up(self, on_compile: Callable[[], object] | None = None) -> None:
        """Load the kernels now. `on_compile` is called if they must be compiled, which takes seconds."""
        with report_compilation(on_compile):
            self.remove_limits()(np.zeros((48, 24, 3), np.uint8))

    def remove_limits(self) -> Self:
        """A copy that gives a window even in a tiny blank frame, so that a warm-up runs every kernel."""
        search = replace(self.search, min_height=40, max_height=None)
        return replace(self, search=search, bing=replace(self.bing, threshold=-math.inf))


def _clip_to_frame(boxes: Boxes, features: Features) -> Boxes:
    return Boxes(
        geometry.clip_boxes(boxes.xyxy, features.pyramid.width, features.pyramid.height), boxes.scores
    )
