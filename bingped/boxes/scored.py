"""The result type of every stage."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bingped.boxes import geometry
from bingped.boxes.inputs import parse_xyxy
from bingped.errors import BingpedError
from bingped.runtime.tensors import convert_tensor

if TYPE_CHECKING:
    import supervision
    import torch

_REPR_BOX_COUNT = 2


@dataclass(frozen=True, eq=False, repr=False)
class Boxes:
    """Scored boxes of one image. Proposers and detectors return them best first.

    `xyxy` is (N, 4) float32: x1, y1, x2, y2 in pixels of the upright image, zero-based and continuous.
    `scores` is (N,) float32, higher is better. `ids` is (N,) int64 from a tracker, where one person keeps
    one id, and None otherwise. A slice, mask or index array gives `Boxes` again.
    """

    xyxy: np.ndarray
    scores: np.ndarray
    ids: np.ndarray | None = None

    def __post_init__(self) -> None:
        xyxy = np.ascontiguousarray(convert_tensor(self.xyxy), np.float32)
        scores = np.ascontiguousarray(convert_tensor(self.scores), np.float32)
        if scores.ndim != 1 or xyxy.shape != (len(scores), 4):
            raise BingpedError(f"boxes need shapes (N, 4) and (N,), got {xyxy.shape} and {scores.shape}")
        object.__setattr__(self, "xyxy", xyxy)
        object.__setattr__(self, "scores", scores)
        if self.ids is not None:
            ids = np.ascontiguousarray(convert_tensor(self.ids), np.int64)
            if ids.shape != scores.shape:
                raise BingpedError(f"{len(scores)} boxes need ids of shape {scores.shape}, got {ids.shape}")
            object.__setattr__(self, "ids", ids)

    @classmethod
    def empty(cls) -> Self:
        """No boxes: `xyxy` is (0, 4)."""
        return cls(np.empty((0, 4), np.float32), np.empty(0, np.float32))

    @classmethod
    def concatenate(cls, parts: Sequence[Boxes]) -> Self:
        """The boxes of one or more `parts`, in order. They have ids if every part has."""
        ids = [part.ids for part in parts if part.ids is not None]
        xyxy, scores = np.concatenate([p.xyxy for p in parts]), np.concatenate([p.scores for p in parts])
        return cls(xyxy, scores, np.concatenate(ids) if len(ids) == len(parts) else None)

    @property
    def xywh(self) -> np.ndarray:
        """(N, 4) left, top, width and height, as in COCO."""
        return geometry.convert_xyxy_to_xywh(self.xyxy)

    @property
    def areas(self) -> np.ndarray:
        """(N,) areas in square pixels."""
        return geometry.compute_areas(self.xyxy)

    def crop(self, image: Any, *, height: int, width: int) -> Any:
        """Resize each box's part of `image` to `height` by `width`. Boxes are rounded to whole pixels.

        A (C, H, W) tensor gives an (N, C, height, width) tensor, and an array gives an (N, height, width, C)
        array, with the same type and channel order. A PIL image gives RGB bytes, and a file BGR bytes.
        """
        from bingped.frames.box_crops import crop_boxes

        return crop_boxes(image, parse_xyxy("xyxy", self.xyxy), height, width)

    def shifted(self, x: float, y: float) -> Self:
        """The same boxes, moved `x` pixels to the right and `y` down."""
        return type(self)(self.xyxy + np.array([x, y, x, y], np.float32), self.scores, self.ids)

    def __len__(self) -> int:
        return len(self.scores)

    def __repr__(self) -> str:
        columns = {"xyxy": (self.xyxy, 1), "scores": (self.scores, 3), "ids": (self.ids, 0)}
        suffix = ", ...]" if len(self) > _REPR_BOX_COUNT else "]"
        fields = [f"count={len(self)}"]
        for name, (values, decimals) in columns.items():
            if values is not None:
                first_rows = values[:_REPR_BOX_COUNT].astype(float if decimals else int).round(decimals)
                fields.append(f"{name}={str(first_rows.tolist())[:-1]}{suffix}")
        return f"Boxes({', '.join(fields)})"

    def __getitem__(self, index: Any) -> Self:
        index = convert_tensor(index)  # NumPy would take a mask tensor of length 1 for an integer.
        ids = None if self.ids is None else self.ids[index].reshape(-1)
        return type(self)(self.xyxy[index].reshape(-1, 4), self.scores[index].reshape(-1), ids)

    def sort_by_score(self) -> Self:
        """Sort by decreasing score. Ties keep their order."""
        return self[np.argsort(-self.scores, kind="stable")]

    def to_torch(self, device: torch.device | str | None = None) -> tuple[torch.Tensor, torch.Tensor]:
        """Copies of `xyxy` and `scores` as float32 tensors, the layout that `torchvision.ops` takes."""
        import torch

        return torch.tensor(self.xyxy, device=device), torch.tensor(self.scores, device=device)

    def to_rois(self, image_index: int = 0, device: torch.device | str | None = None) -> torch.Tensor:
        """An (N, 5) tensor of `image_index`, x1, y1, x2, y2, as `torchvision.ops.roi_align` takes it."""
        import torch

        return torch.tensor(np.insert(self.xyxy, 0, image_index, axis=1), device=device)

    def to_supervision(self, class_id: int = 0) -> supervision.Detections:
        """A copy with `confidence`, `class_id` and, from a tracker, `tracker_id` filled in."""
        from supervision import Detections

        classes = np.full(len(self), class_id)
        ids = None if self.ids is None else self.ids.copy()
        return Detections(self.xyxy.copy(), confidence=self.scores.copy(), class_id=classes, tracker_id=ids)
