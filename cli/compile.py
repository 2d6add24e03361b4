"""`bingped compile`."""

from typing import Any

from .console import console


def compile_kernels() -> None:
    """Compile every kernel for this machine now, so that no later run waits for the compiler.

    Run it once after installing or upgrading, or while building a container image for this kind of CPU.

    \b
    Example:
      bingped compile
    """
    import numpy as np

    from bingped import BingpedError, Proposer
    from bingped.datasets.scenes import draw_scene
    from bingped.runtime.kernel import kernel
    from bingped.runtime.model_file import SHIPPED_MODELS
    from bingped.svm import SvmDetector
    from bingped.svm.colors import compute_color_features
    from frp import Detector, Tracker

    # A kernel of this module stands for all: they fall back to the same cache directories.
    if kernel(compile_kernels).stats.cache_path is None:  # type: ignore[attr-defined]
        raise BingpedError(
            "no cache directory is writable; set NUMBA_CACHE_DIR to one, here and in later runs"
        )
    console.log_message("Compiling the kernels for this machine.")
    image, detector = draw_scene().image, Detector.load(mode="full")
    models: list[Any] = [detector, Tracker(detector), SvmDetector.load()]
    for model in (*map(Proposer.load, SHIPPED_MODELS["proposer"]), *models):
        model.warm_up()
        model(image)
    compute_color_features(np.zeros((1, 3, 2, 2), np.uint8), 1)  # Used by the SVMs of `train svm`.
    console.log_message("Done. extract, detect and track now start without compiling.")
