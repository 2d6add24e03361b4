"""`bingped train proposer`, `train detector` and `train svm`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from .console import console
from .options import Images, Person, expand_option_groups, make_option

if TYPE_CHECKING:
    from bingped.training.run import Run

app = Typer(no_args_is_help=True)


class RecipeName(StrEnum):
    """The values of `--recipe`."""

    default = "default"
    paper = "paper"


class Device(StrEnum):
    """The values of `--device`."""

    auto = "auto"
    cpu = "cpu"
    cuda = "cuda"
    mps = "mps"


@dataclass(frozen=True)
class TrainOptions:
    """The options of every `train` command."""

    datasets: Annotated[
        list[str], Argument(metavar="DATASET", help="Labelled data sets, in any known format.")
    ]
    output: Annotated[Path, make_option("MODEL", "The model file to write.", "--output", "-o")]
    validation: Annotated[
        list[str] | None,
        make_option("DATASET", "Frames for choosing thresholds, besides those held out of each DATASET."),
    ] = None
    images: Images = None
    person: Person = None
    seed: Annotated[
        int, make_option("N", "The same seed gives the same model. Default: 0.", "--seed", min=0)
    ] = 0
    every: Annotated[
        int, make_option("N", "Use every Nth frame of each data set. Default: 1.", "--every", min=1)
    ] = 1
    jobs: Annotated[
        int | None, make_option("N", "The number of threads. Default: all cores.", "--jobs", "-j", min=1)
    ] = None

    def build_run(self) -> Run:
        """Load the data sets."""
        from bingped.datasets import load_dataset
        from bingped.training.run import Run

        person = self.person or ()
        training = [load_dataset(path, self.images, training=True, person=person) for path in self.datasets]
        validation = [load_dataset(path, validation=True, person=person) for path in self.validation or []]
        training, validation = (
            [dataset[:: self.every] for dataset in datasets] for datasets in (training, validation)
        )
        return Run(training, self.output, validation, seed=self.seed, progress=console)

    def train(self, train_model: Callable[[Run], None]) -> None:
        """Call `train_model` with the run that these options describe."""
        from bingped.runtime.parallel import limit_threads

        with limit_threads(self.jobs):
            train_model(self.build_run())
        console.log_message(f"Wrote {self.output}")


@dataclass(frozen=True)
class NetworkOptions(TrainOptions):
    """The options of the commands that train a network."""

    start: Annotated[
        str | None, make_option("MODEL", "Fine-tune this model, shipped or a file.", "--from")
    ] = None
    effort: Annotated[
        float, make_option("FACTOR", "Scales the number of examples and steps. Default: 1.")
    ] = 1.0
    device: Annotated[Device, Option(case_sensitive=False, help="Where torch trains networks.")] = Device.auto

    def build_run(self) -> Run:
        """Load the data sets."""
        return replace(super().build_run(), start=self.start, effort=self.effort, device=self.device.value)


@app.callback()
def train() -> None:
    """Train a proposer, a detector or the HOG classifier on labelled images.

    An interrupted run resumes from its checkpoints when the same command is given again.

    \b
    Example:
      bingped train proposer labels.json --from default -o mine.npz
    """


@app.command()
@expand_option_groups
def proposer(
    options: NetworkOptions,
    recipe: Annotated[
        RecipeName | None,
        Option(case_sensitive=False, help="paper is BING alone; default adds re-ranking and needs torch."),
    ] = None,
) -> None:
    """Train a model for `extract --model`.

    \b
    Examples:
      bingped train proposer labels.json --recipe paper -o bing.npz
      bingped train proposer labels.json --from default -o mine.npz
    """
    from bingped.training.proposer import train_proposer

    options.train(partial(train_proposer, recipe=recipe.value if recipe else None))


@app.command()
@expand_option_groups
def detector(
    options: NetworkOptions,
    model: Annotated[
        str | None,
        make_option(
            "NAME", "The proposer whose boxes it learns from. Default: default, or that of --from, tuned too."
        ),
    ] = None,
    tfrp_threshold: Annotated[
        float | None,
        make_option(
            "0..1",
            "Drop negatives that the classifier scores this high. Default: from validation.",
            min=0,
            max=1,
        ),
    ] = None,
    from_scratch: Annotated[
        bool,
        Option(
            "--from-scratch", help="Start all networks from random weights. This needs a GPU and much data."
        ),
    ] = False,
    teacher: Annotated[
        Path | None,
        make_option(
            "DIRECTORY", "With --from-scratch: a DINOv2 model whose features the networks also learn."
        ),
    ] = None,
) -> None:
    """Train a detector's networks, for `detect --detector`. Needs torch.

    \b
    Example:
      bingped train detector labels.json --from detector -o mine.npz
    """
    from frp.training.recipe import Recipe, train_detector

    recipe = Recipe(tfrp_threshold=tfrp_threshold)
    options.train(
        partial(train_detector, proposer=model, recipe=recipe, from_scratch=from_scratch, teacher=teacher)
    )


@app.command()
@expand_option_groups
def svm(
    options: TrainOptions,
    model: Annotated[
        str, make_option("NAME", "The proposer whose boxes it learns from. Default: paper.")
    ] = "paper",
) -> None:
    """Train the HOG classifier, for `detect --mode svm --detector`.

    \b
    Example:
      bingped train svm labels.json -o hog.npz
    """
    from bingped.training.svm import train_svm

    options.train(partial(train_svm, proposer=model))
