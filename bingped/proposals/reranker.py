"""The two networks after BING, which rescore its windows and regress their boxes."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bingped.proposals.window_cnn import RANKING_PRIOR
from bingped.runtime.model_file import ModelFile
from bingped.runtime.network import Network
from bingped.runtime.settings import read_setting


@dataclass(frozen=True, eq=False)
class Reranker:
    """An MLP on the cells of BING's best `mlp_top_k` windows, and a CNN on the MLP's best `cnn_top_k` boxes.

    Both counts are for a 640x480 frame. `ranking_weights` are those of `window_cnn.FEATURES`.
    """

    mlp: Network
    cnn: Network
    mlp_top_k: int
    cnn_top_k: int
    ranking_weights: np.ndarray

    @classmethod
    def from_file(cls, file: ModelFile) -> Self:
        """The reranker in a proposer's file."""
        settings = read_setting(file.settings, "reranker", dict)
        return cls(
            Network.from_file(file, "mlp"),
            Network.from_file(file, "cnn"),
            mlp_top_k=read_setting(settings, "mlp_top_k", int),
            cnn_top_k=read_setting(settings, "cnn_top_k", int),
            ranking_weights=file.get_array("ranking_weights", RANKING_PRIOR.shape),
        )

    def to_settings(self) -> dict[str, int]:
        """Its part of a model file's header."""
        return {"mlp_top_k": self.mlp_top_k, "cnn_top_k": self.cnn_top_k}

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Its networks and weights, by their keys in a model file."""
        return (
            self.mlp.to_arrays("mlp") | self.cnn.to_arrays("cnn") | {"ranking_weights": self.ranking_weights}
        )
