"""A frame's result, and the readers of result files. Those start from `loading.load_results`."""

from bingped.results.frame_result import FrameResult

__all__ = ["FrameResult"]
