"""Scored boxes, their geometry, non-maximum suppression, and box regression."""

from bingped.boxes.scored import Boxes

__all__ = ["Boxes"]
