"""The BING paper's detector: a linear SVM on HOG features."""

from bingped.svm.detector import SvmDetector

__all__ = ["SvmDetector"]
