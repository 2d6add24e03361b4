"""The settings of a detector's training. They need no torch to be imported."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Recipe:
    """`steps`, `batch_size`, `rate` and `weight_decay` apply to training from scratch on a large data set.

    `tuning_steps` are those of training from existing weights on 500 people. The last `tfrp_share` of the
    steps run twice from the same weights: with TFRP, and without it for the baseline. Without
    `tfrp_threshold`, validation data chooses it. `halves` weighs the loss on each half box.
    """

    classifier_widths: tuple[int, ...] = (16, 32, 48, 64)
    classifier_stride: tuple[int, int] = (4, 4)
    steps: int = 40_000
    batch_size: int = 128
    tuning_steps: int = 600
    tfrp_share: float = 0.01
    rate: float = 0.002
    weight_decay: float = 0.12
    halves: float = 0.15
    tfrp_threshold: float | None = None
