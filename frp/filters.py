"""FRP's three filters, for any two-stage detector. Each takes NumPy arrays or torch tensors.

Scores are in 0..1, and each filter returns a mask of the boxes to keep. Equations are the paper's.
"""

from typing import Any


def tfrp[Array: Any](positive: Array, classifier_scores: Array, threshold: float) -> Array:
    """Training samples: all positives, and the negatives that score below `threshold` (equations 2 to 5).

    The paper's Algorithm 1 has the comparison reversed; this follows its equation 4.
    """
    return positive | (classifier_scores < threshold)


def cfrp[Array: Any](classifier_scores: Array, threshold: float) -> Array:
    """The proposals that score at least `threshold`, and so go to the RoI network (equations 6 and 7)."""
    return classifier_scores >= threshold


def halves[Array: Any](xyxy: Array) -> tuple[Array, Array]:
    """The left and right halves of (N, 4) boxes (equation 8)."""
    left, right = xyxy * 1.0, xyxy * 1.0  # Copies, in either library.
    left[:, 2] = right[:, 0] = (xyxy[:, 0] + xyxy[:, 2]) / 2
    return left, right


def sfrp[Array: Any](
    whole: Array, left: Array, right: Array, min_score: float, half_threshold: float
) -> Array:
    """The boxes that score `min_score` as a whole, and `half_threshold` in each half (equations 9 to 11)."""
    return (whole >= min_score) & (left >= half_threshold) & (right >= half_threshold)
