"""The public detector: proposals, CFRP, the RoI network, SFRP and NMS."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from bingped.boxes import Boxes, geometry
from bingped.boxes.box_regression import apply_deltas
from bingped.boxes.counts import check_top
from bingped.boxes.inputs import parse_xyxy
from bingped.errors import BingpedError
from bingped.frames.batches import map_images
from bingped.frames.images import Channels
from bingped.frames.pyramid import Pyramid
from bingped.proposals.proposer import Proposer
from bingped.runtime.arguments import check_model_name, check_score
from bingped.runtime.kernel import report_compilation
from bingped.runtime.model_file import ModelFile, open_model
from bingped.runtime.network import Network, logit, move_to_device, sigmoid
from bingped.runtime.public_api import PublicApi
from bingped.runtime.settings import read_setting
from frp.candidates import SCORE_FEATURES, Candidates
from frp.classifier import Classifier
from frp.filters import cfrp
from frp.inference_config import InferenceConfig

# `baseline` is `plain` with the RoI network that was trained without TFRP; it serves the ablation.
MODES = ("baseline", "plain", "compact", "full")
# The weights of CFRP's logit are those of 1, the classifier's logit and the proposer's. These select the
# classifier's alone.
CLASSIFIER_ONLY_WEIGHTS = np.array([0, 1, 0], np.float32)
# The RoI network's outputs: the box's logit, four box deltas, and the logits of its halves.
LOGIT, DELTA_X, HALVES = 0, 1, slice(5, 7)


@dataclass(frozen=True, eq=False)
class Detector(metaclass=PublicApi, public=("load", "__call__", "with_options", "warm_up")):
    """People in an image, with scores from 0 to 1.

        detector = frp.Detector.load()
        people = detector("photo.jpg")  # people.xyxy is (N, 4), people.scores is (N,)

    For video, use `frp.Tracker`. A call changes nothing, so threads may share a detector. It pickles.
    """

    proposer: Proposer
    classifier: Classifier
    roi: Network
    baseline_roi: Network
    config: InferenceConfig
    weights: Mapping[str, np.ndarray] = field(repr=False)
    cfrp_weights: np.ndarray
    parameter_counts: Mapping[str, int]
    mode: str
    min_score: float
    cfrp_threshold: float
    sfrp_threshold: float

    @classmethod
    def load(
        cls,
        path: str | Path | None = None,
        *,
        mode: str | None = None,
        proposer: str | Path | Proposer | None = None,
        cfrp_threshold: float | None = None,
        sfrp_threshold: float | None = None,
        threshold: float | None = None,
        min_height: float | None = None,
        max_height: float | None = None,
        device: Any = None,
    ) -> Self:
        """The shipped detector, or the one in a model file. What is left as None comes from the model.

        `mode` is "plain", "compact" or "full". `threshold`, the heights and `device` are those of
        `Proposer.with_options`.
        """
        check_model_name("path", "detector" if path is None else path)
        if proposer is not None and not isinstance(proposer, Proposer):
            check_model_name("proposer", proposer)
            proposer = Proposer.load(proposer)
        with open_model(path or "detector", "detector") as file:
            detector = cls.from_file(file, proposer)
        configured_proposer = detector.proposer.with_options(
            threshold=threshold, min_height=min_height, max_height=max_height
        )
        detector = move_to_device(replace(detector, proposer=configured_proposer), device)
        return detector.with_options(mode=mode, cfrp_threshold=cfrp_threshold, sfrp_threshold=sfrp_threshold)

    @classmethod
    def from_file(cls, file: ModelFile, proposer: Proposer | None = None) -> Self:
        """The detector in an opened model file, on `proposer` or else on its own."""
        settings, thresholds = file.settings, read_setting(file.settings, "thresholds", dict)
        if (mode := read_setting(settings, "mode", str)) not in MODES:
            raise ValueError(f"the setting 'mode' is {mode!r}, expected one of {', '.join(MODES)}")
        return cls(
            proposer or Proposer.from_file(file.extract_model("proposer")),
            Classifier.from_file(file),
            roi=Network.from_file(file, "roi"),
            baseline_roi=Network.from_file(file, "baseline"),
            config=InferenceConfig.from_settings(read_setting(settings, "inference", dict)),
            weights={name: file.get_array(f"weights/{name}", (len(SCORE_FEATURES),)) for name in MODES},
            cfrp_weights=file.get_array("cfrp_weights", CLASSIFIER_ONLY_WEIGHTS.shape),
            parameter_counts=read_setting(settings, "parameter_counts", dict[str, int]),
            mode=mode,
            min_score=read_setting(thresholds, "min_score", float),
            cfrp_threshold=read_setting(thresholds, "cfrp", float),
            sfrp_threshold=read_setting(thresholds, "sfrp", float),
        )

    def to_file(self, proposer: ModelFile) -> ModelFile:
        """This detector as a model file that embeds `proposer`, the file of its proposer."""
        thresholds = {
            "tfrp": self.classifier.tfrp_threshold,
            "classifier_cfrp": self.classifier.cfrp_threshold,
            "cfrp": self.cfrp_threshold,
            "sfrp": self.sfrp_threshold,
            "min_score": self.min_score,
        }
        arrays = {f"weights/{mode}": weights for mode, weights in self.weights.items()}
        arrays |= self.classifier.network.to_arrays("classifier") | {"cfrp_weights": self.cfrp_weights}
        arrays |= self.roi.to_arrays("roi") | self.baseline_roi.to_arrays("baseline")
        settings = {
            "mode": self.mode,
            "thresholds": thresholds,
            "parameter_counts": dict(self.parameter_counts),
            "inference": self.config.to_settings(),
            "classifier_crop": self.classifier.crop.to_settings(),
        }
        return ModelFile("detector", settings, arrays).embed_model(proposer)

    def with_options(
        self,
        *,
        mode: str | None = None,
        cfrp_threshold: float | None = None,
        sfrp_threshold: float | None = None,
    ) -> Self:
        """A copy with another mode or other thresholds.

        Without a mode, a threshold turns its filter on. A threshold that the mode would ignore is refused.
        """
        required_mode = (
            "full" if cfrp_threshold is not None else "compact" if sfrp_threshold is not None else MODES[0]
        )
        mode = mode or max(self.mode, required_mode, key=MODES.index)
        if mode not in MODES:
            raise BingpedError(f"unknown mode '{mode}': choose one of {', '.join(MODES)}")
        new_cfrp_threshold = _resolve_score("cfrp_threshold", cfrp_threshold, self.cfrp_threshold)
        new_sfrp_threshold = _resolve_score("sfrp_threshold", sfrp_threshold, self.sfrp_threshold)
        if cfrp_threshold is not None and mode != "full":
            raise BingpedError(f"the CFRP threshold has no effect in mode '{mode}', only in 'full'")
        if sfrp_threshold is not None and mode not in ("compact", "full"):
            raise BingpedError(
                f"the SFRP threshold has no effect in mode '{mode}', only in 'compact' and 'full'"
            )
        return replace(self, mode=mode, cfrp_threshold=new_cfrp_threshold, sfrp_threshold=new_sfrp_threshold)

    def __repr__(self) -> str:
        return f"<Detector: mode='{self.mode}', min_score={self.min_score:.3g}, device='{self.roi.device}'>"

    def __call__(
        self,
        image: Any,
        top: int | None = None,
        min_score: float | None = None,
        channels: Channels | None = None,
        *,
        proposals: Any = None,
        jobs: int | None = 1,
    ) -> Any:
        """The people in an array, a tensor, a PIL image, a path or a file's bytes, best first.

        An array is BGR and a (C, H, W) tensor is RGB, unless `channels` says otherwise. A list of images or
        an (N, ...) batch gives a list of `Boxes`, computed on `jobs` threads; None uses all cores.

        `proposals` replaces the detector's own: `Boxes` or an (N, 4) array or tensor, or a list of those for
        a batch. Their scores are not used.

        `top` is the number of proposals to examine; by default, all above the model's threshold. The default
        `min_score` favors recall, and 0 keeps what a full miss-rate curve needs.
        """
        min_score = self.resolve_min_score(min_score)
        check_top(top)

        def detect_people(bgr: np.ndarray, proposals: Any = None) -> Boxes:
            if proposals is None:
                return self.postprocess_detections(self.compute_candidates(bgr, top), min_score)
            xyxy = parse_xyxy("proposals", proposals)
            xyxy = xyxy[geometry.compute_areas(xyxy) > 0][:top]
            unscored = Boxes(xyxy, np.zeros(len(xyxy)))
            return self.postprocess_detections(
                self.run_roi_heads(Pyramid(bgr), unscored, has_scores=False), min_score
            )

        return map_images(detect_people, image, channels, jobs, proposals=proposals)

    def resolve_min_score(self, value: float | None) -> float:
        """Validate `value` as a score. None gives the model's `min_score`."""
        return _resolve_score("min_score", value, self.min_score)

    def compute_candidates(self, bgr: np.ndarray, top: int | None = None) -> Candidates:
        """Run the proposer and this mode's networks."""
        frame = Pyramid(bgr)
        return self.run_roi_heads(frame, self.select_proposals(frame, top))

    def select_proposals(self, frame: Pyramid, top: int | None = None) -> Boxes:
        """The proposals of a color `frame`, after NMS."""
        return self.config.select_proposals(self._configured_proposer, frame, top)

    def run_roi_heads(self, frame: Pyramid, proposals: Boxes, has_scores: bool = True) -> Candidates:
        """Run CFRP, if this mode has it, and then the RoI network on the proposals that are left."""
        xyxy, proposer_logits, cfrp_logits = (
            proposals.xyxy,
            logit(proposals.scores),
            np.zeros_like(proposals.scores),
        )
        # BING alone gives no probabilities, so the next network's logit replaces the proposer's.
        has_proposer_logits = has_scores and self.proposer.reranker is not None
        if self.mode == "full":
            cfrp_logits = self.classifier.compute_logits(frame, xyxy)
            if has_proposer_logits:
                constant, classifier_weight, proposer_weight = self.cfrp_weights
                cfrp_logits = constant + classifier_weight * cfrp_logits + proposer_weight * proposer_logits
            is_kept = cfrp(sigmoid(cfrp_logits), self.cfrp_threshold)
            xyxy, proposer_logits, cfrp_logits = xyxy[is_kept], proposer_logits[is_kept], cfrp_logits[is_kept]
        xyxy, outputs = self.run_roi_network(frame, xyxy)
        low, high = self.config.flip_tta_logit_range
        if len(tta_indices := np.flatnonzero((outputs[:, LOGIT] > low) & (outputs[:, LOGIT] < high))):
            mirrored_xyxy, mirrored_outputs = self.run_roi_network(frame, xyxy[tta_indices], mirrored=True)
            xyxy[tta_indices], outputs[tta_indices] = (
                (xyxy[tta_indices] + mirrored_xyxy) / 2,
                (outputs[tta_indices] + mirrored_outputs) / 2,
            )
        return Candidates(
            xyxy,
            proposer_logits if has_proposer_logits else outputs[:, LOGIT],
            cfrp_logits,
            outputs[:, LOGIT],
            outputs[:, HALVES],
        )

    def rescore_boxes(self, frame: Pyramid, xyxy: np.ndarray) -> Boxes:
        """Run the RoI network alone on (N, 4) boxes where people are expected. The scores are logits."""
        xyxy, outputs = self.run_roi_network(frame, xyxy)
        roi_logits = outputs[:, LOGIT]
        # The proposer's logit for a person is about half of the RoI network's.
        candidates = Candidates(xyxy, roi_logits / 2, 0 * roi_logits, roi_logits, outputs[:, HALVES])
        return Boxes(xyxy, candidates.compute_features() @ self.weights["plain"])

    def run_roi_network(
        self, frame: Pyramid, xyxy: np.ndarray, mirrored: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """The (N, 4) boxes `xyxy` after box regression, and the RoI network's (N, 7) outputs."""
        roi, crop = self.baseline_roi if self.mode == "baseline" else self.roi, self.config.roi_crop
        outputs = roi(frame.extract_crops(xyxy, crop, mirrored))
        if mirrored:
            outputs[:, DELTA_X] *= -1
            outputs[:, HALVES] = outputs[:, HALVES][:, ::-1]
        return apply_deltas(xyxy, outputs, frame.width, frame.height, crop.stretch), outputs

    def postprocess_detections(self, candidates: Candidates, min_score: float) -> Boxes:
        """Score `candidates`, and keep those that pass `min_score`, SFRP and NMS, sorted by score."""
        half_threshold = self.sfrp_threshold if self.mode in ("compact", "full") else 0
        return candidates.select_detections(self.weights[self.mode], min_score, half_threshold, self.config)

    def warm_up(self, on_compile: Callable[[], object] | None = None) -> None:
        """Load the kernels and networks now. `on_compile` is called if the kernels must be compiled."""
        with report_compilation(on_compile):
            unfiltered = replace(self, proposer=self.proposer.remove_limits(), cfrp_threshold=0)
            unfiltered(np.zeros((48, 24, 3), np.uint8), top=1)

    @cached_property
    def video_detector(self) -> Self:
        """This detector with the faster inference settings that a tracker uses."""
        return replace(self, config=self.config.adapt_to_video())

    @cached_property
    def _configured_proposer(self) -> Proposer:
        return self.config.configure_proposer(self.proposer)


def _resolve_score(name: str, value: float | None, default: float) -> float:
    check_score(name, value)
    return default if value is None else float(value)
