"""A bingped proposer as the region proposal network (RPN) of a torchvision Faster R-CNN.

Needs the `torchvision` extra. The model is called, trained and saved as before, but not through TorchScript.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from bingped.boxes.counts import check_top
from bingped.errors import BingpedError
from bingped.frames.images import convert_to_bgr
from bingped.proposals.proposer import Proposer
from bingped.runtime.arguments import check_model_name

if TYPE_CHECKING:
    from torchvision.models.detection import FasterRCNN
    from torchvision.models.detection.image_list import ImageList


def use_proposer(
    model: FasterRCNN, proposer: Proposer | str | Path | None = None, top: int = 100
) -> FasterRCNN:
    """Replace `model.rpn` with `proposer`, which gives `top` boxes for each image, and return `model`.

    `proposer` is a `Proposer`, a name or path for `Proposer.load`, or None for the default model. It gets
    each image at its original size, so its height range is in original pixels.
    """
    check_two_stage_model(model)
    check_top(top)
    if not callable(proposer):
        proposer = "default" if proposer is None else proposer
        check_model_name("proposer", proposer)
        proposer = Proposer.load(proposer)
    register_image_hook(model)
    model.rpn = ProposerRpn(proposer, top).train(model.training)
    return model


def check_two_stage_model(model: object) -> None:
    """Raise `BingpedError` unless `model` has the submodules of torchvision's `GeneralizedRCNN`."""
    for name in ("rpn", "roi_heads", "transform"):
        if not isinstance(getattr(model, name, None), torch.nn.Module):
            raise BingpedError(
                f"model must be a two-stage torchvision detector, such as FasterRCNN; "
                f"got {type(model).__name__}, which has no `{name}` submodule"
            )


class ProposerRpn(torch.nn.Module):
    """Has the interface of `RegionProposalNetwork`, but no parameters and no losses."""

    def __init__(self, proposer: Proposer, top: int) -> None:
        super().__init__()
        self.proposer, self.top = proposer, top

    def forward(
        self, images: ImageList, features: Any, targets: Any = None
    ) -> tuple[list[torch.Tensor], dict]:
        """Each image's (top, 4) proposals, in the pixels of the resized image, and no losses."""
        image_sizes: ImageSizes = images.image_sizes
        proposals = []
        for index, image in enumerate(image_sizes.original_images):
            xyxy = self.proposer(image, self.top).xyxy
            if self.training and not len(xyxy):  # torchvision's loss over zero samples is NaN.
                xyxy = np.array([[0, 0, image.shape[1], image.shape[0]]], np.float32)
            proposals.append(
                torch.from_numpy(xyxy * image_sizes.get_box_scale(index)).to(images.tensors.device)
            )
        return proposals, {}


class ImageSizes(list[tuple[int, int]]):
    """torchvision's list of resized (height, width), with the input images as BGR bytes in `original_images`.

    That list is the only object that the model passes to both its RPN and its RoI heads. Because it holds the
    images, the model keeps no state between calls.
    """

    def __init__(self, sizes: Iterable[tuple[int, int]], original_images: list[np.ndarray]) -> None:
        super().__init__(sizes)
        self.original_images = original_images

    def get_box_scale(self, index: int) -> np.ndarray:
        """(4,) factors from x1, y1, x2, y2 in original image `index` to those in the resized image."""
        scale_y, scale_x = np.divide(self[index], self.original_images[index].shape[:2])
        return np.array([scale_x, scale_y, scale_x, scale_y], np.float32)


def register_image_hook(model: FasterRCNN) -> None:
    """Make `model.transform` return its image sizes as `ImageSizes`."""
    model.transform.register_forward_hook(_attach_original_images)


def _attach_original_images(_: torch.nn.Module, inputs: tuple, output: tuple[ImageList, Any]) -> None:
    batch = output[0]
    if not isinstance(batch.image_sizes, ImageSizes):
        batch.image_sizes = ImageSizes(batch.image_sizes, [_convert_to_bgr(image) for image in inputs[0]])


def _convert_to_bgr(image: torch.Tensor) -> np.ndarray:
    planes = image.detach().float().cpu().numpy()
    low, high = planes.min(), planes.max()
    if not -0.25 <= low <= high <= 1.25:  # Resampling overshoots 0..1 slightly; normalization exceeds this.
        raise BingpedError(
            f"images must be RGB in 0..1 and not normalized, got values from {low:g} to {high:g}"
        )
    return convert_to_bgr(planes.clip(0, 1).transpose(1, 2, 0), "rgb")
