"""A training run: input checks, the validation split, checkpoints, and saving the model."""

import zipfile
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bingped.datasets.dataset import Dataset
from bingped.errors import BingpedError
from bingped.runtime.extras import check_installed
from bingped.runtime.files import check_writable, create_directories
from bingped.runtime.model_file import ModelFile, locate_model
from bingped.runtime.parallel import get_cpu_count, map_in_threads
from bingped.runtime.progress import SILENT, Progress
from bingped.training.comparison import Comparison
from bingped.training.context import RunContext, open_checkpoint_directory
from bingped.training.samples import count_trainable_people, get_trainable_mask, select_min_height
from bingped.training.trainer import Trainer

_VALIDATION_FRACTION, _COMPARISON_FRACTION = 0.1, 0.2
# With separate validation sets, at most this many frames of each training set are held out.
_MAX_VALIDATION_FRAME_COUNT = 200


class Splits(NamedTuple):
    """The three uses of a run's frames. `comparison` has frames only in fine-tuning."""

    training: list[Dataset]
    validation: list[Dataset]
    comparison: list[Dataset]


@dataclass(frozen=True)
class Run:
    """What to train on, and where to write the model.

    `effort` scales the examples and steps of the recipe. `start` names a model to fine-tune. The last tenth
    of each of `datasets` is left out of training and joins `validation`. Fine-tuning first sets the last
    fifth aside, to compare the new model with the old one.
    """

    datasets: Sequence[Dataset]
    output: Path
    validation: Sequence[Dataset] = ()
    start: str | Path | None = None
    seed: int = 0
    effort: float = 1.0
    device: str = "auto"
    progress: Progress = SILENT

    @property
    def fine_tuning(self) -> bool:
        """Whether the networks of `start` are trained further."""
        return self.start is not None

    def split(self) -> Splits:
        """The frames to train on, to choose thresholds on, and to compare a fine-tuned model on."""
        splits = [self._split_dataset(dataset) for dataset in self.datasets]
        training, validation, comparison = ([split[index] for split in splits] for index in range(3))
        return Splits(training, [d for d in (*validation, *self.validation) if d.samples], comparison)

    def _split_dataset(self, dataset: Dataset) -> list[Dataset]:
        """Held-out frames are consecutive, since neighbouring frames of a video are nearly the same.

        Frames with people and frames without are split separately, since many sets list one kind first.
        """
        has_people = np.array([get_trainable_mask(sample).any() for sample in dataset.samples], bool)
        fraction = _VALIDATION_FRACTION
        if self.validation:
            fraction = min(fraction, _MAX_VALIDATION_FRAME_COUNT / max(len(has_people), 1))
        split_indices = np.zeros(len(has_people), int)
        for indices in np.flatnonzero(has_people), np.flatnonzero(~has_people):
            comparison_start = len(indices) - int(_COMPARISON_FRACTION * len(indices) * self.fine_tuning)
            split_indices[indices[comparison_start - int(fraction * len(indices)) :]] = 1
            split_indices[indices[comparison_start:]] = 2
        indices_by_split = (np.flatnonzero(split_indices == split).tolist() for split in range(3))
        return [dataset.select_samples([dataset.samples[i] for i in rows]) for rows in indices_by_split]

    def execute(
        self,
        kind: str,
        recipe: dict[str, Any],
        train_model: Callable[[Trainer], ModelFile],
        needs_torch: bool,
        comparison: Comparison | None = None,
    ) -> None:
        """Check the inputs, run `train_model` with checkpoints, and save its model with a record of the run.

        A model that `comparison` finds worse is saved under another name, and BingpedError is raised.
        """
        if not 0 < self.effort <= 1000 or self.seed < 0:
            raise BingpedError(
                f"effort must be in (0, 1000] and seed at least 0, got {self.effort:g} and {self.seed}"
            )
        device = _prepare_torch(self.device) if needs_torch else "cpu"
        output, all_datasets = Path(self.output), [*self.datasets, *self.validation]
        _check_output(output)
        training, validation, comparison_sets = self.split()
        min_height = select_min_height(training)
        _check_people(training, min_height)
        _check_images(all_datasets, self.progress)
        held_out = [
            sample
            for dataset in (comparison_sets if self.fine_tuning else validation)
            for sample in dataset.samples
        ]
        if not count_trainable_people(validation, min_height):
            self.progress.log_message(
                "No validation frame shows a person, so scores are calibrated on the training frames."
            )
            validation = training

        record = {
            "recipe": recipe,
            "seed": self.seed,
            "effort": self.effort,
            "from": self.start and describe_model(self.start, kind),
            "datasets": [(_shorten_name(dataset), len(dataset.samples)) for dataset in self.datasets],
            "validation": [_shorten_name(dataset) for dataset in self.validation],
            "people": count_trainable_people(training),
        }
        with (
            create_directories(output.parent),
            open_checkpoint_directory(output, record, all_datasets) as directory,
        ):
            context = RunContext(directory, self.seed, self.progress, device)
            model = train_model(Trainer(context, training, validation, self.effort, self.fine_tuning))
            frame_count = sum(len(dataset.samples) for dataset in training)
            self.progress.log_message(f"Trained on {frame_count} frames with {record['people']} people.")
            is_worse = False
            if comparison:
                model.save(directory / "model.npz")
                report, is_worse = comparison.run(directory / "model.npz", held_out, min_height)
                self.progress.log_message(report)
            path = _find_unused_path(output) if is_worse else output
            replace(model, settings=model.settings | {"training": record}).save(path)
        if is_worse:
            raise BingpedError(
                f"the new model is worse than {self.start} on the held-out frames, so it was saved as {path} "
                f"and {output} was not written"
            )


def _check_output(output: Path) -> None:
    if output.is_file() and output.stat().st_size and not zipfile.is_zipfile(output):
        raise BingpedError(f"{output}: exists and is not a model; choose another output")
    check_writable(output)


def _find_unused_path(output: Path) -> Path:
    suffixes = (f".worse{index or ''}{output.suffix}" for index in count())
    return next(path for path in map(output.with_suffix, suffixes) if not path.exists())


def _check_people(training: Sequence[Dataset], min_height: float) -> None:
    if count_trainable_people(training, min_height):
        return
    names = ", ".join(dataset.name for dataset in training)
    flags = [flag for dataset in training for sample in dataset.samples for flag in sample.ignore]
    if flags and all(flags):
        raise BingpedError(
            f"{names}: all {len(flags)} training boxes are ignore regions (such as iscrowd = 1)"
        )
    raise BingpedError(f"{names}: no training frame has a visible person of {min_height} px or more")


def _check_images(datasets: Sequence[Dataset], progress: Progress) -> None:
    samples = [sample for dataset in datasets for sample in dataset.samples]
    if missing := [sample.path for sample in samples if not sample.path.is_file()]:
        raise BingpedError(
            f"{len(missing)} of {len(samples)} images are missing, the first being {missing[0]}; "
            "if the images are elsewhere, name their directory"
        )
    for _ in progress.track(
        map_in_threads(lambda s: s.image().shape, samples), "Checking the images", len(samples)
    ):
        pass


def inherit_architecture[Recipe: Any](start: ModelFile, recipe: Recipe, *fields: str) -> Recipe:
    """`recipe` with `fields` from the recipe of `start`, so that the weights of `start` have the right
    shapes.
    """
    stored = start.settings.get("training", {}).get("recipe", {})
    return replace(recipe, **{name: tuple(stored[name]) for name in fields if name in stored})


def describe_model(model: str | Path, kind: str) -> str:
    """`describe_file` for a shipped model or a model file, for the record of a run that uses it."""
    return describe_file(locate_model(model, kind))


def describe_file(path: Path) -> str:
    """The name and CRC-32 of `path`, which keep a run from resuming on other weights of that name."""
    try:
        return f"{path.name}, CRC-32 {zlib.crc32(path.read_bytes()):08x}"
    except OSError as error:
        raise BingpedError(f"{path}: cannot be read ({error.strerror})") from error


def _shorten_name(dataset: Dataset) -> str:
    """Enough of the path to tell data sets apart. A model may be shared, so it omits the home directory."""
    path = Path(dataset.name).absolute()
    return f"{path.parent.name}/{path.name}" if path.is_file() else path.name


def _prepare_torch(name: str) -> str:
    for module in ("torch", "onnx", "onnxscript"):
        check_installed(module)
    import torch

    from bingped.training.fitting import select_device

    torch.set_num_threads(
        min(torch.get_num_threads(), get_cpu_count())
    )  # torch knows no CPU quota and no --jobs.
    return select_device(name)
