"""The pedestrian classifier behind TFRP and CFRP."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from bingped.boxes.inputs import parse_xyxy
from bingped.frames.batches import map_images
from bingped.frames.images import Channels
from bingped.frames.pyramid import CropShape, Pyramid
from bingped.runtime.arguments import check_model_name
from bingped.runtime.model_file import ModelFile, open_model
from bingped.runtime.network import Network, move_to_device, sigmoid
from bingped.runtime.public_api import PublicApi
from bingped.runtime.settings import read_setting


@dataclass(frozen=True, eq=False)
class Classifier(metaclass=PublicApi, public=("load", "__call__")):
    """Scores any detector's boxes.

        classifier = frp.Classifier.load()
        scores = classifier("photo.jpg", boxes)  # (N,), from 0 to 1

    Its `tfrp_threshold` and `cfrp_threshold` were chosen on validation data.
    """

    network: Network
    tfrp_threshold: float
    cfrp_threshold: float
    crop: CropShape

    @classmethod
    def load(cls, path: str | Path | None = None, *, device: Any = None) -> Self:
        """Load the classifier of a detector's model file, by default of the shipped one."""
        check_model_name("path", "detector" if path is None else path)
        with open_model(path or "detector", "detector") as file:
            return move_to_device(cls.from_file(file), device)

    @classmethod
    def from_file(cls, file: ModelFile) -> Self:
        """The classifier in an opened detector's file."""
        thresholds = read_setting(file.settings, "thresholds", dict)
        return cls(
            Network.from_file(file, "classifier"),
            tfrp_threshold=read_setting(thresholds, "tfrp", float),
            cfrp_threshold=read_setting(thresholds, "classifier_cfrp", float),
            crop=CropShape.from_settings(read_setting(file.settings, "classifier_crop", dict)),
        )

    def __repr__(self) -> str:
        return (
            f"<Classifier: tfrp_threshold={self.tfrp_threshold:.3g}, "
            f"cfrp_threshold={self.cfrp_threshold:.3g}, device='{self.network.device}'>"
        )

    def __call__(
        self, image: Any, xyxy: Any, channels: Channels | None = None, *, jobs: int | None = 1
    ) -> Any:
        """An (N,) array of pedestrian scores from 0 to 1, for `Boxes` or an (N, 4) array or tensor.

        `image`, `channels` and `jobs` are as for a detector. A batch takes a list `xyxy`, and gives a list.
        """

        def score_boxes(bgr: np.ndarray, xyxy: Any = None) -> np.ndarray:
            return sigmoid(self.compute_logits(Pyramid(bgr), parse_xyxy("xyxy", xyxy)))

        return map_images(score_boxes, image, channels, jobs, xyxy=xyxy)

    def compute_logits(self, frame: Pyramid, xyxy: np.ndarray) -> np.ndarray:
        """(N,) logits of the (N, 4) boxes in a colour `frame`."""
        return self.network(frame.extract_crops(xyxy, self.crop))[:, 0]
