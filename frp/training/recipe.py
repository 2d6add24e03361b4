"""The entry point of a detector's training. It needs no torch to be imported."""

from dataclasses import asdict, replace
from pathlib import Path

from bingped.errors import BingpedError
from bingped.proposals.proposer import Proposer
from bingped.runtime.extras import check_installed
from bingped.runtime.model_file import ModelFile, locate_model, open_model
from bingped.training.comparison import Comparison, Scorer, build_detection_scorer
from bingped.training.proposer.recipe import adapt_min_height
from bingped.training.run import Run, describe_file, describe_model, inherit_architecture
from bingped.training.trainer import Trainer
from frp.detector import Detector
from frp.training.settings import Recipe

# A miss rate that rises by less than this many points has not changed.
_MISS_RATE_TOLERANCE = 0.5


def train_detector(
    run: Run,
    proposer: str | Path | None = None,
    recipe: Recipe | None = None,
    *,
    from_scratch: bool = False,
    teacher: str | Path | None = None,
) -> None:
    """Write a detector to `run.output`, with its proposer inside. It needs torch.

    That is `proposer`, or else "default". In fine-tuning it is the old detector's own, which is tuned too.
    Fine-tuning raises BingpedError and keeps an existing output if the result is worse on held-out frames.

    With `from_scratch`, all networks start from random weights, and the proposer gets the new frame network.
    `teacher` is then the directory of a DINOv2 model whose features they also learn.
    """
    recipe, old = recipe or Recipe(), None
    if recipe.tfrp_threshold is not None and not 0 <= recipe.tfrp_threshold <= 1:
        raise BingpedError(f"the TFRP threshold must be from 0 to 1, got {recipe.tfrp_threshold:g}")
    if run.start and from_scratch:
        raise BingpedError("--from-scratch and --from exclude each other")
    if teacher and not from_scratch:
        raise BingpedError("--teacher has an effect only with --from-scratch")
    if run.start:
        with open_model(run.start, "detector") as file:
            old = Detector.from_file(file)
            if old.config.roi_crop.planar:  # As in format 1, whose networks have no trainable form.
                raise BingpedError(
                    f"{run.start}: its networks are of an older design, which runs but is no longer trained; "
                    "fine-tune the shipped model, with --from detector"
                )
            recipe = inherit_architecture(file, recipe, "classifier_widths", "classifier_stride")
    proposer_name = proposer or run.start or "default"
    with open_model(
        locate_model(run.start, "detector") if run.start and not proposer else proposer_name, "proposer"
    ) as proposer_file:
        proposer_file = adapt_min_height(run, proposer_file)
        loaded_proposer = Proposer.from_file(proposer_file)
    if old:  # Both models are compared on the same range of heights.
        old = replace(old, proposer=old.proposer.with_options(min_height=loaded_proposer.search.min_height))
    trains_frame = from_scratch or bool(run.start and not proposer and loaded_proposer.frame_network)
    if from_scratch and not loaded_proposer.reranker:
        raise BingpedError(f"{proposer_name}: is BING alone, and cannot take a frame network")

    settings = asdict(recipe) | {"from_scratch": from_scratch}
    if proposer or not run.start:
        settings["proposer"] = describe_model(proposer_name, "proposer")
    if teacher:
        check_installed("transformers")
        settings["teacher"] = describe_file(Path(teacher, "model.safetensors"))

    def train_model(trainer: Trainer) -> ModelFile:
        from frp.training.detector import DetectorTraining

        teacher_directory = Path(teacher) if teacher else None
        return DetectorTraining(
            trainer, recipe, proposer_file, old, trains_frame, from_scratch, teacher_directory
        ).run()

    def build_scorer(path: Path) -> Scorer:
        return _build_scorer(Detector.load(path))

    comparison = Comparison(build_scorer, _build_scorer(old) if old else None, _MISS_RATE_TOLERANCE)
    run.execute("detector", settings, train_model, needs_torch=True, comparison=comparison)


def _build_scorer(detector: Detector) -> Scorer:
    return build_detection_scorer(detector, detector.min_score)
