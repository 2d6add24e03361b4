"""Miss rate, precision, recall and tracking metrics of any method's results. Rates are in percent.

>>> miss_rate_curve(dataset, results).miss_rate  # doctest: +SKIP
>>> proposal_overlaps(dataset, results).recall(100, iou=0.7)  # doctest: +SKIP

`results` holds one `Boxes` per sample. The plots are in `bingped.evaluation.plots`.
"""

from bingped.evaluation.bootstrap import miss_rate_interval
from bingped.evaluation.miss_rate import Curve, miss_rate_curve
from bingped.evaluation.protocols import Subset, choose_subsets, find_subset, get_subsets
from bingped.evaluation.recall import Overlaps, proposal_overlaps
from bingped.evaluation.report import Report
from bingped.evaluation.tracking import TrackingMetrics, combine_tracking_metrics, compute_tracking_metrics
from bingped.results.loading import load_results

__all__ = [
    "Curve",
    "Overlaps",
    "Report",
    "Subset",
    "TrackingMetrics",
    "choose_subsets",
    "combine_tracking_metrics",
    "compute_tracking_metrics",
    "find_subset",
    "get_subsets",
    "load_results",
    "miss_rate_curve",
    "miss_rate_interval",
    "proposal_overlaps",
]
