"""`use_proposer` and `add_frp` in a small torchvision Faster R-CNN on INRIA.

python benchmarks/faster_rcnn.py train faster_rcnn.pt     (about 4 minutes)
python benchmarks/faster_rcnn.py measure faster_rcnn.pt    (about 1 minute)

Needs BINGPED_DATA and torchvision, and for training huggingface_hub and safetensors.
"""

import argparse
import itertools
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch
from common import load_benchmark_set, save_page
from torchvision.models import resnet18
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.models.detection.image_list import ImageList
from torchvision.ops import MultiScaleRoIAlign, box_iou
from torchvision.transforms.functional import to_tensor

from bingped import Boxes
from bingped.evaluation import miss_rate_curve, miss_rate_interval, proposal_overlaps
from bingped.experiments.timing import describe_machine, measure_median_times, sample_evenly
from bingped.faster_rcnn import register_image_hook, use_proposer
from bingped.runtime.tables import format_markdown_table
from frp.faster_rcnn import add_frp

BACKBONE = "timm/resnet18.a1_in1k"
LONG_SIDE, CHANNEL_COUNT, POOLED_SIZE, HIDDEN_SIZE = 384, 256, (6, 3), 128
TOP, SAMPLE_COUNT, STEP_COUNT = 50, 32, 2000
SFRP_THRESHOLDS = (0.02, 0.1, 0.3, 0.5)
TIMED_IMAGE_COUNT = 15
SOURCES, MODES = ("RPN", "bingped"), ("none", "compact", "full")


class Frame(NamedTuple):
    """An image after the frozen backbone, with its labels in the resized frame."""

    images: ImageList
    features: dict
    targets: list


def build_model(source, mode, backbone):
    model = FasterRCNN(
        backbone,
        min_size=LONG_SIDE,
        max_size=LONG_SIDE,
        size_divisible=16,
        rpn_anchor_generator=AnchorGenerator(((32, 48, 72, 108, 162),), ((2.8,),)),
        rpn_fg_iou_thresh=0.6,
        rpn_batch_size_per_image=64,
        rpn_pre_nms_top_n_train=8 * TOP,
        rpn_pre_nms_top_n_test=8 * TOP,
        rpn_post_nms_top_n_train=TOP,
        rpn_post_nms_top_n_test=TOP,
        box_roi_pool=MultiScaleRoIAlign(["0"], POOLED_SIZE, sampling_ratio=1),
        box_head=TwoMLPHead(CHANNEL_COUNT * POOLED_SIZE[0] * POOLED_SIZE[1], HIDDEN_SIZE),
        box_predictor=FastRCNNPredictor(HIDDEN_SIZE, 2),
        box_batch_size_per_image=SAMPLE_COUNT,
        box_score_thresh=0.001,
        box_nms_thresh=0.4,
    )
    register_image_hook(model)
    if source == "bingped":
        use_proposer(model, top=TOP)
    return (model if mode == "none" else add_frp(model, mode)).eval()


def truncate_resnet(resnet):
    """ResNet-18 up to its third stage: stride 16."""
    backbone = torch.nn.Sequential(*list(resnet.children())[:7]).eval().requires_grad_(False)
    backbone.out_channels = CHANNEL_COUNT
    return backbone.to(memory_format=torch.channels_last)


def load_rgb_tensor(sample):
    return to_tensor(sample.image()).flip(0)


def compute_features(model, sample):
    people = torch.tensor(sample.people).float()
    target = {"boxes": people, "labels": torch.ones(len(people), dtype=torch.long)}
    images, targets = model.transform([load_rgb_tensor(sample)], [target])
    features = {"0": model.backbone(images.tensors)}
    images.tensors = torch.zeros(1).expand_as(images.tensors)  # Only its shape is needed from here on.
    return Frame(images, features, targets)


@torch.no_grad()
def compute_proposals(model, frame):
    return model.rpn(frame.images, frame.features)[0][0]


@torch.no_grad()
def detect_people(model, frame, proposals):
    image_sizes = frame.images.image_sizes
    (detections,), _ = model.roi_heads(frame.features, [proposals], image_sizes)
    return Boxes(detections["boxes"].numpy() / image_sizes.get_box_scale(0), detections["scores"].numpy())


def train_module(module, examples, compute_losses):
    """The same seed, order and schedule for every network."""
    torch.manual_seed(0)
    optimizer = torch.optim.AdamW(module.train().parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 7e-4, total_steps=STEP_COUNT, pct_start=0.1)
    for index in torch.randperm(STEP_COUNT) % len(examples):
        optimizer.zero_grad()
        sum(compute_losses(module, *examples[index]).values()).backward()
        optimizer.step()
        schedule.step()
    return module.eval().state_dict()


def compute_rpn_losses(rpn, frame):
    return rpn(*frame)[1]


def compute_head_losses(heads, frame, proposals):
    return heads(frame.features, [proposals], frame.images.image_sizes, frame.targets)[1]


def drop_uncertain_negatives(proposals, frame, sample):
    """Where the labels leave people out, only a box that overlaps a labelled person is a certain negative."""
    if sample.exhaustive:
        return proposals
    return proposals[(box_iou(proposals, frame.targets[0]["boxes"]) > 0.05).any(dim=1)]


def train_models(path):
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    labels = load_benchmark_set("inria-train")
    torch.manual_seed(0)
    resnet = resnet18()
    resnet.load_state_dict(load_file(hf_hub_download(BACKBONE, "model.safetensors")))
    backbone = truncate_resnet(resnet)
    model = build_model("RPN", "none", backbone)
    # Half of the images without people are enough, and the backbone is most of the cost.
    samples = [s for index, s in enumerate(labels.samples) if index % 10 and (len(s.people) or index % 2)]
    validation = replace(labels, samples=labels.samples[::10])
    frames = [compute_features(model, sample) for sample in samples]
    validation_frames = [compute_features(model, sample) for sample in validation.samples]
    checkpoint = {"backbone": backbone.state_dict(), "images": len(samples)}
    checkpoint["rpn"] = train_module(model.rpn, [(frame,) for frame in frames], compute_rpn_losses)

    for source in SOURCES:
        proposer = model if source == "RPN" else build_model(source, "none", backbone)
        examples = [
            (f, drop_uncertain_negatives(compute_proposals(proposer, f), f, s))
            for f, s in zip(frames, samples, strict=True)
        ]
        examples = [example for example in examples if len(example[1])]
        for mode in ("none", "compact"):  # Compact and full share their training.
            torch.manual_seed(0)
            trained = build_model(source, mode, backbone)
            checkpoint[f"{source} {mode}"] = train_module(trained.roi_heads, examples, compute_head_losses)
            print(f"{source}, FRP {mode}: trained after {time.process_time():.0f} CPU seconds", flush=True)

        proposals, rates = [compute_proposals(proposer, frame) for frame in validation_frames], {}
        for threshold in SFRP_THRESHOLDS:
            trained.roi_heads.sfrp_threshold = threshold
            detections = [
                detect_people(trained, *pair) for pair in zip(validation_frames, proposals, strict=True)
            ]
            rates[threshold] = miss_rate_curve(validation, detections).miss_rate
        print(f"{source}: validation miss rate by SFRP threshold: {rates}", flush=True)
        checkpoint[f"{source} threshold"] = min(rates, key=rates.get)
    torch.save(checkpoint, path)


def restore_model(source, mode, backbone, checkpoint):
    model = build_model(source, mode, backbone)
    if source == "RPN":
        model.rpn.load_state_dict(checkpoint["rpn"])
    model.roi_heads.load_state_dict(checkpoint[f"{source} {'none' if mode == 'none' else 'compact'}"])
    if mode != "none":
        model.roi_heads.sfrp_threshold = checkpoint[f"{source} threshold"]
    return model


def detect_from_features(model, frame):
    return detect_people(model, frame, compute_proposals(model, frame))


@torch.no_grad()
def measure_models(path):
    labels, checkpoint = load_benchmark_set("inria-test"), torch.load(path, weights_only=True)
    backbone = truncate_resnet(resnet18())
    backbone.load_state_dict(checkpoint["backbone"])
    models = {key: restore_model(*key, backbone, checkpoint) for key in itertools.product(SOURCES, MODES)}
    baseline_key = "RPN", "none"

    frames = [compute_features(models[baseline_key], sample) for sample in labels.samples]
    curves, recalls = {}, {}
    for source in SOURCES:
        pairs = [(frame, compute_proposals(models[source, "none"], frame)) for frame in frames]
        boxes = [proposals.numpy() / frame.images.image_sizes.get_box_scale(0) for frame, proposals in pairs]
        ranked_boxes = [Boxes(xyxy, range(0, -len(xyxy), -1)) for xyxy in boxes]
        recalls[source] = proposal_overlaps(labels, ranked_boxes).recall(TOP, iou=0.7)
        for mode in MODES:
            curves[source, mode] = miss_rate_curve(
                labels, [detect_people(models[source, mode], *p) for p in pairs]
            )

    total_times = measure_median_times(
        models, [[load_rgb_tensor(sample)] for sample in sample_evenly(labels.samples, TIMED_IMAGE_COUNT)]
    )
    head_times = measure_median_times(
        {key: partial(detect_from_features, m) for key, m in models.items()},
        sample_evenly(frames, TIMED_IMAGE_COUNT),
    )
    rows = [
        {
            "proposals": source,
            "FRP": mode,
            f"recall@{TOP}, IoU 0.7": recalls[source],
            "miss rate": curve.miss_rate,
            "change (95% interval)": format_change(
                curve, curves[baseline_key if mode == "none" else (source, "none")]
            ),
            "ms": total_times[source, mode],
            "ratio": total_times[source, mode] / total_times[baseline_key],
            "ms after the backbone": head_times[source, mode],
        }
        for (source, mode), curve in curves.items()
    ]
    save_page(
        "faster_rcnn",
        "Faster R-CNN with our proposer and FRP",
        format_markdown_table(rows),
        *describe_method(checkpoint),
    )


def format_change(curve, baseline):
    if curve is baseline:
        return ""
    low, high = miss_rate_interval(curve, baseline, rounds=300)
    return f"{curve.miss_rate - baseline.miss_rate:+.1f} ({low:+.1f} to {high:+.1f})"


def describe_method(checkpoint):
    thresholds = " and ".join(f"{checkpoint[f'{source} threshold']} for {source}" for source in SOURCES)
    return (
        "The miss rate is the log-average on inria-test, Reasonable. FRP's change is against the same "
        "proposals without it, and the proposer's against the RPN. Intervals resample images, not seeds. "
        f"Times are medians over {TIMED_IMAGE_COUNT} images, in float32 torch on one thread of "
        f"{describe_machine()}.",
        f"The backbone is {BACKBONE} (ImageNet) up to stride 16, frozen, on images {LONG_SIDE} pixels long. "
        f"The RPN and the four sets of heads each trained for {STEP_COUNT} steps of one image, on "
        f"{checkpoint['images']} images of inria-train. Every tenth image was left out, and chose the SFRP "
        f"threshold: {thresholds}. Our proposer and the pedestrian classifier are the shipped ones, which "
        "have seen more labelled people than the RPN has.",
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("step", choices=["train", "measure"])
    parser.add_argument("weights", type=Path)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    {"train": train_models, "measure": measure_models}[arguments.step](arguments.weights)
