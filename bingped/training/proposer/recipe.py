"""Training a proposer. The `paper` recipe is the first step of the `default` one, on other features."""

from dataclasses import asdict, replace

import numpy as np

from bingped.boxes.box_regression import ASPECT
from bingped.errors import BingpedError
from bingped.proposals.bing import Bing
from bingped.proposals.frame_network import FrameNetwork
from bingped.proposals.levels import PyramidConfig
from bingped.proposals.proposer import MIN_SEARCH_HEIGHT, Proposer
from bingped.runtime.model_file import ModelFile, open_model
from bingped.training.comparison import compare_proposers
from bingped.training.proposer.bing import train_bing
from bingped.training.proposer.ranking import calibrate_proposer
from bingped.training.proposer.settings import RerankerRecipe
from bingped.training.run import Run, inherit_architecture
from bingped.training.samples import select_min_height
from bingped.training.trainer import Trainer

SEARCHES = {
    # People of about 60 px fit neither a 40 px box nor an 80 px one, so the smallest size gives 60 px boxes.
    # That raises recall@1000 on held-out Caltech videos from 85 to 96.
    "paper": PyramidConfig("normed", box=(8, 16), sizes=tuple(range(40, 321, 40)), smallest_box_scale=1.5),
    "default": PyramidConfig("oriented", box=(14 * ASPECT, 14)),
}


def train_proposer(
    run: Run,
    recipe: str | None = None,
    reranker: RerankerRecipe = RerankerRecipe(),  # noqa: B008 - It is frozen.
) -> None:
    """Write a proposer to `run.output`. `recipe` is "paper", or "default", which needs torch.

    Without one it is that of the model to fine-tune, or else "default". Fine-tuning raises BingpedError and
    keeps an existing output if the new model is worse on the held-out frames.
    """
    file = old = None
    if run.start:
        with open_model(run.start, "proposer") as file:
            file = adapt_min_height(run, file)
            old = Proposer.from_file(file)
        start_recipe = "default" if old.reranker else "paper"
        if recipe not in (None, start_recipe):
            raise BingpedError(f"{run.start} was made with the recipe '{start_recipe}', not '{recipe}'")
        recipe, reranker = start_recipe, inherit_architecture(file, reranker, "mlp_widths", "cnn_widths")
    recipe = recipe or "default"
    if recipe not in SEARCHES:
        raise BingpedError(f"unknown recipe '{recipe}': choose {' or '.join(SEARCHES)}")
    settings = {"name": recipe} | (asdict(reranker) if recipe == "default" else {})

    def train_model(trainer: Trainer) -> ModelFile:
        if recipe == "paper":
            return _train_first_stage(trainer, SEARCHES["paper"], old).to_file()
        if file and old and (frame_network := old.frame_network):
            from bingped.training.networks.frame_training import fine_tune_frame_network

            step_count = trainer.scale_tuning_steps(reranker.tuning_steps)
            return replace_frame_network(
                trainer, file, fine_tune_frame_network(trainer, frame_network, step_count)
            )
        return _train_stages(trainer, reranker, file, old)

    run.execute("proposer", settings, train_model, recipe == "default", compare_proposers(old))


def replace_frame_network(trainer: Trainer, file: ModelFile, frame_network: FrameNetwork) -> ModelFile:
    """The proposer in `file` with `frame_network`, and with its scores calibrated again.

    BING and its MLP and CNN stay as they are. Mining their examples takes longer than the frame network
    needs to learn a new scene.
    """
    old, recipe = Proposer.from_file(file), RerankerRecipe()
    assert old.reranker
    proposer = replace(old, frame_network=frame_network)
    if not old.frame_network:
        mlp_top_k, cnn_top_k = recipe.fused_top_ks
        proposer = replace(
            proposer,
            search=replace(old.search, max_levels=recipe.fused_max_levels),
            reranker=replace(old.reranker, mlp_top_k=mlp_top_k, cnn_top_k=cnn_top_k),
        )
    return _update_file(file, calibrate_proposer(trainer, proposer, old))


def adapt_min_height(run: Run, file: ModelFile) -> ModelFile:
    """The proposer in `file`, searching from a lower height if most people of `run` are too small for it."""
    proposer, min_height = Proposer.from_file(file), select_min_height(run.split().training)
    if min_height > MIN_SEARCH_HEIGHT or proposer.search.min_height <= min_height:
        return file
    run.progress.log_message(f"Most people are small, so the model will search from {min_height} px.")
    return _update_file(file, proposer.with_options(min_height=min_height))


def _update_file(file: ModelFile, proposer: Proposer) -> ModelFile:
    """`proposer`'s file, with the training record and the float weights of `file`."""
    new = proposer.to_file()
    return replace(new, settings=file.settings | new.settings, arrays={**file.arrays, **new.arrays})


def _train_stages(
    trainer: Trainer, recipe: RerankerRecipe, file: ModelFile | None, old: Proposer | None
) -> ModelFile:
    """BING, and the MLP and CNN after it. `old`, from `file`, is the model to fine-tune."""
    from bingped.training.proposer.reranker import train_reranker

    first_stage = _train_first_stage(trainer, SEARCHES["default"], old)
    # `mlp_top_k` limits the work here, so the threshold needs to drop only textureless regions.
    first_stage = replace(
        first_stage, bing=replace(first_stage.bing, threshold=first_stage.bing.threshold - 0.2)
    )
    reranker, float_weights = train_reranker(trainer, first_stage, recipe, file)
    new = calibrate_proposer(trainer, replace(first_stage, reranker=reranker), old).to_file()
    return replace(new, arrays={**new.arrays, **float_weights})


def _train_first_stage(trainer: Trainer, search: PyramidConfig, old: Proposer | None) -> Proposer:
    def train_arrays() -> dict[str, np.ndarray]:
        bing = train_bing(trainer, search, old.bing if old else None)
        return {name: np.asarray(value) for name, value in asdict(bing).items()}

    arrays = trainer.context.run_step("BING", train_arrays)
    bing = Bing(arrays["template"], float(arrays["bias"]), arrays["calibration"], float(arrays["threshold"]))
    return Proposer(search, bing)
