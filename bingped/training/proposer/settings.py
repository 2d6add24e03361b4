"""The settings of the `default` proposer's training. They need no torch to be imported."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RerankerRecipe:
    """View and step counts apply to a large data set, and `tuning_steps` to fine-tuning on 500 people.

    The top-k counts are for a 640x480 frame, and examples are mined with the larger `mining_` ones. With a
    frame network, `fused_top_ks` replaces the MLP's and the CNN's, and BING searches only `fused_max_levels`
    sizes.
    """

    mlp_top_k: int = 500
    cnn_top_k: int = 40
    mining_mlp_top_k: int = 700
    mining_cnn_top_k: int = 80
    mlp_widths: tuple[int, int] = (32, 96)
    mlp_view_count: int = 100_000
    mlp_steps: int = 60_000
    cnn_widths: tuple[int, ...] = (16, 32, 32, 32, 96)
    cnn_view_count: int = 60_000
    cnn_steps: int = 70_000
    fused_top_ks: tuple[int, int] = (300, 12)
    fused_max_levels: int = 3
    tuning_steps: int = 400
