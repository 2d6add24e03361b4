"""The tables and the figure of one benchmark."""

import time
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, median
from typing import Self

import numpy as np
import torch

from bingped import Boxes
from bingped.evaluation import Curve, miss_rate_interval, proposal_overlaps
from bingped.evaluation.plots import open_panels, plot_precision_recall
from bingped.experiments.timing import sample_evenly
from bingped.frames.pyramid import Pyramid
from frp import cfrp, halves, sfrp
from frp_experiment.classifier import CROP
from frp_experiment.detectors import RoiNetwork, count_parameters
from frp_experiment.experiment import SEEDS, Experiment, Variant, select_detections
from frp_experiment.roi_networks import MIN_SCORE, predict_boxes

PAPER_MODES = ("plain", "compact", "full")
# The paper's miss rate and its two changes. MetroNext (Table III) corresponds to the detector on crops.
PAPER_RESULTS = {
    ("CityPersons", "faster-rcnn"): ("73.63", "-1.41", "-1.87"),
    ("CityPersons", "crops"): ("71.87", "-2.60", "-3.11"),
    ("Caltech", "faster-rcnn"): ("64.77", "", ""),
    ("Caltech", "crops"): ("64.82", "-0.38", "-0.61"),
}
TIMED_FRAME_COUNT = 30


@dataclass(frozen=True)
class MeanCurve:
    """The curves of all seeds, with the interface that `miss_rate_interval` needs of one `Curve`."""

    curves: list[Curve]

    def __getattr__(self, name: str):
        return getattr(self.curves[0], name)

    @property
    def miss_rate(self) -> float:
        return mean(curve.miss_rate for curve in self.curves)

    def resample_images(self, counts: np.ndarray) -> Self:
        return type(self)([curve.resample_images(counts) for curve in self.curves])


def compute_result_rows(experiment: Experiment) -> list[dict]:
    """Each variant's mean test miss rate, and its paired change from the plain detector's."""
    detector = experiment.detector
    paper_results = dict(
        zip(PAPER_MODES, PAPER_RESULTS[detector.benchmark.config.title, detector.name], strict=True)
    )
    rows, baseline = [], None
    for name, variant in experiment.variants.items():
        curve = MeanCurve([experiment.compute_curve(variant, seed, "test") for seed in SEEDS])
        seed_rates = [seed_curve.miss_rate for seed_curve in curve.curves]
        if baseline is None:
            baseline, baseline_rates = curve, seed_rates
            change, by_seed = "", ", ".join(f"{rate:.1f}" for rate in seed_rates)
        else:
            low, high = miss_rate_interval(curve, baseline, rounds=500)
            change = f"{curve.miss_rate - baseline.miss_rate:+.2f} ({low:+.1f} to {high:+.1f})"
            by_seed = ", ".join(
                f"{difference:+.1f}" for difference in np.subtract(seed_rates, baseline_rates)
            )
        thresholds = variant.training.tfrp_threshold, variant.cfrp_threshold, variant.sfrp_threshold
        rows.append(
            {
                "variant": name,
                "miss rate": curve.miss_rate,
                "change (95% interval)": change,
                "by seed": by_seed,
                "paper": paper_results.get(name, ""),
                "TFRP, CFRP, SFRP thresholds": ", ".join(f"{t:g}" if t else "off" for t in thresholds),
            }
        )
    return rows


def compute_proposal_recall(experiment: Experiment) -> float:
    """The percentage of counted test people that a proposal overlaps by IoU 0.5."""
    proposals, config = experiment.proposals["test"], experiment.detector.benchmark.config
    results = [Boxes(boxes.numpy() / config.scale, -np.arange(len(boxes))) for boxes in proposals.frame_boxes]
    return float(proposal_overlaps(proposals.dataset, results).recall(config.proposal_count, iou=0.5))


@torch.no_grad()
def detect_people(experiment: Experiment, network: RoiNetwork, variant: Variant, image: np.ndarray) -> Boxes:
    """Algorithm 1.2 for one frame at the working scale, without any cache."""
    detector = experiment.detector
    encoding = detector.encode_image(image)
    proposals = detector.compute_proposals(encoding)
    if variant.cfrp_threshold:
        crops = torch.from_numpy(Pyramid(image).extract_crops(proposals.numpy(), CROP))
        proposals = proposals[cfrp(experiment.classifier(crops).sigmoid(), variant.cfrp_threshold)]

    def predict_rois(boxes: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        return predict_boxes(network, detector.extract_rois(encoding, boxes), boxes)

    scores, boxes = predict_rois(proposals)
    keep = scores >= MIN_SCORE
    if variant.sfrp_threshold:
        left_scores, right_scores = (predict_rois(half)[0] for half in halves(proposals[keep]))
        keep[keep.clone()] = sfrp(scores[keep], left_scores, right_scores, MIN_SCORE, variant.sfrp_threshold)
    return select_detections(Boxes(boxes[keep].numpy(), scores[keep].numpy()))


def compute_cost_rows(experiment: Experiment) -> list[dict]:
    """The parameter count and the median CPU time of each of the paper's modes, timed interleaved."""
    detector = experiment.detector
    variants = {mode: experiment.variants[mode] for mode in PAPER_MODES}
    networks = {
        mode: experiment.load_network(variant.training, SEEDS[0]) for mode, variant in variants.items()
    }
    times: dict[str, list[float]] = {mode: [] for mode in variants}
    for sample in sample_evenly(detector.benchmark.splits["test"].samples, TIMED_FRAME_COUNT):
        image = detector.benchmark.load_image(sample)
        for mode, variant in variants.items():
            start = time.process_time()
            detect_people(experiment, networks[mode], variant, image)
            times[mode].append(1000 * (time.process_time() - start))
    rows = []
    for mode, network in networks.items():
        count = detector.parameter_count + count_parameters(network)
        count += count_parameters(experiment.classifier) if mode == "full" else 0
        rows.append(
            {"variant": mode, "parameters (M)": f"{count / 1e6:.2f}", "CPU ms": round(median(times[mode]))}
        )
    return rows


def plot_curves(path: Path, experiments: list[Experiment]) -> None:
    """The paper's Figures 8 and 10: precision against recall in its three modes, for the first seed."""
    title = f"{experiments[0].detector.benchmark.config.title}, Reasonable, seed {SEEDS[0]}"
    with open_panels(path, len(experiments), title) as panels:
        for axes, experiment in zip(panels, experiments, strict=True):
            curves = {
                mode: experiment.compute_curve(experiment.variants[mode], SEEDS[0], "test")
                for mode in PAPER_MODES
            }
            plot_precision_recall(axes, curves)
            axes.set_title(experiment.detector.title, fontsize="medium")
