"""Training the cascade of HOG SVMs."""

from bingped.training.svm.cascade import train_svm

__all__ = ["train_svm"]
