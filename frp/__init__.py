"""Full-stage Refined Proposal (Guo et al.): from proposals to detections, tracks and counts.

>>> people = frp.Detector.load(mode="full")("street.jpg", min_score=0.5)  # doctest: +SKIP
"""

from bingped.jobs.counting import PeopleCounter
from bingped.jobs.refinement import TrackRefiner
from frp.classifier import Classifier
from frp.detector import Detector
from frp.filters import cfrp, halves, sfrp, tfrp
from frp.tracking.tracker import Tracker

__all__ = [
    "Classifier",
    "Detector",
    "PeopleCounter",
    "TrackRefiner",
    "Tracker",
    "cfrp",
    "halves",
    "sfrp",
    "tfrp",
]
