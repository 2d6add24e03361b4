"""Fast pedestrian proposals, detections and tracks on one CPU core.

    import bingped, frp

    boxes = bingped.Proposer.load()("photo.jpg", top=100)  # ranked candidates
    people = frp.Detector.load()("photo.jpg")              # one box for each person
    tracker = frp.Tracker.load(fps=25)                     # the same in a video, with ids
    for frame in bingped.read_frames("clip.mp4"):
        people = tracker(frame)

Each result is a `Boxes`. The package `frp` is installed with this one: see `help(frp.Detector)`.
"""

import os
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bingped.boxes import Boxes
    from bingped.datasets import load_dataset
    from bingped.errors import BingpedError
    from bingped.frames.drawing import draw_boxes
    from bingped.frames.frame import Frame
    from bingped.jobs.inputs import read_frames
    from bingped.jobs.view import View
    from bingped.proposals.proposer import Proposer

# Unless this is set first, importing ONNX Runtime stores a device id and starts a thread that uploads events.
# It is set here, so that it also precedes the imports of the host program and of torch's exporter.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

# An install moves `cli/` and `models/` into this package. In a clone, which Python imports first when it is
# the working directory, they are the package's siblings.
if not Path(__file__).with_name("models").is_dir():
    __path__.append(str(Path(__file__).parents[1]))

__all__ = ["BingpedError", "Boxes", "Frame", "Proposer", "View", "draw_boxes", "load_dataset", "read_frames"]

# Imported on first use, so that `bingped --help` waits for neither Numba nor OpenCV.
_MODULES_BY_NAME = {
    "BingpedError": "bingped.errors",
    "Boxes": "bingped.boxes",
    "Frame": "bingped.frames.frame",
    "Proposer": "bingped.proposals.proposer",
    "View": "bingped.jobs.view",
    "draw_boxes": "bingped.frames.drawing",
    "load_dataset": "bingped.datasets",
    "read_frames": "bingped.jobs.inputs",
}


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("bingped")
    if name in _MODULES_BY_NAME:
        return getattr(import_module(_MODULES_BY_NAME[name]), name)
    if name.isidentifier() and not name.startswith("_") and find_spec(f"{__name__}.{name}"):
        return import_module(f"{__name__}.{name}")
    hint = f"; use frp.{name}" if name in ("Classifier", "Detector", "Tracker") else ""
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}{hint}")
