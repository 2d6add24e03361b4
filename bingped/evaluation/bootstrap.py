"""95% confidence intervals of miss rates, by bootstrap resampling of the images."""

import numpy as np

from bingped.evaluation.miss_rate import Curve


def miss_rate_interval(
    curve: Curve, baseline: Curve | None = None, rounds: int = 1000
) -> tuple[float, float]:
    """The 95% interval of the log-average miss rate, from `rounds` seeded draws.

    With a `baseline` on the same images, it is the interval of the curve's miss rate minus the baseline's.
    Frames of one video are correlated, so they are resampled in clips. Otherwise the interval would be too
    narrow.
    """
    rng = np.random.default_rng(0)
    clips = np.arange(len(curve.people)) if curve.clips is None else curve.clips
    count, rates = clips.max() + 1, []
    for _ in range(rounds):
        sample_counts = np.bincount(rng.integers(count, size=count), minlength=count)[clips]
        if sample_counts @ curve.people:
            rate = curve.resample_images(sample_counts).miss_rate
            rates.append(rate - baseline.resample_images(sample_counts).miss_rate if baseline else rate)
    low, high = np.percentile(rates or [np.nan], [2.5, 97.5])
    return float(low), float(high)
