"""The inputs of each training step: the frames, the schedule's scale, and the checkpoints."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from bingped.datasets.dataset import Dataset, Sample
from bingped.runtime.parallel import map_in_threads
from bingped.training.context import RunContext
from bingped.training.samples import (
    AugmentedSampler,
    TrainingSample,
    ViewFunction,
    count_trainable_people,
    darken_view,
    load_unaugmented_sample,
    select_min_height,
)

# The counts of people at which a linear fit, and a network, get their full number of samples and steps.
_LINEAR_PERSON_COUNT, _NETWORK_PERSON_COUNT = 1000, 6000
_VALIDATION_FRAME_COUNT, _DARK_FRACTION = 2000, 0.25


@dataclass(frozen=True)
class Trainer:
    """A run's `training` and `validation` frames, and the schedule lengths that follow from their size."""

    context: RunContext
    training: Sequence[Dataset]
    validation: Sequence[Dataset]
    schedule_scale: float
    fine_tuning: bool = False

    @cached_property
    def views(self) -> AugmentedSampler:
        """Augmented training frames for the models of upright people. It raises if there are none."""
        return AugmentedSampler(self.training)

    @cached_property
    def person_count(self) -> int:
        """The number of training people, in any pose."""
        return count_trainable_people(self.training)

    @cached_property
    def min_height(self) -> float:
        """The height of the shortest people that count in validation."""
        return select_min_height(self.training)

    @property
    def validation_samples(self) -> list[Sample]:
        """The frames of all validation sets."""
        return [sample for dataset in self.validation for sample in dataset.samples]

    def scale_count(self, full_count: int, person_count: int) -> int:
        """Scale `full_count`, the views or steps for a large data set, to `person_count` people.

        Fine-tuning takes far fewer epochs. On 50 people, the full number overfits, even to that camera.
        """
        fraction = min(1, person_count / _NETWORK_PERSON_COUNT)
        return max(
            20,
            round(full_count * self.schedule_scale * (fraction / 3 if self.fine_tuning else fraction**0.75)),
        )

    def scale_tuning_steps(self, step_count: int) -> int:
        """The steps on mosaics from existing weights, where 500 people would take `step_count`."""
        return max(
            20,
            round(
                step_count
                * self.schedule_scale
                * (min(self.person_count, _NETWORK_PERSON_COUNT) / 500) ** 0.5
            ),
        )

    def scale_sample_count(self, full_count: int) -> int:
        """Scale `full_count` for a linear fit or a threshold, which need fewer people than a network."""
        return max(
            20,
            round(
                full_count * self.schedule_scale * min(1, self.person_count / _LINEAR_PERSON_COUNT) ** 0.75
            ),
        )

    def interpolate_values(self, old: Any, new: Any) -> Any:
        """Interpolate between the `old` model's values and the `new` ones, by the number of people."""
        return old + (new - old) * (self.person_count / (self.person_count + _LINEAR_PERSON_COUNT))

    def map_training[T](self, name: str, count: int, process_view: ViewFunction[T]) -> Iterable[T]:
        """Map `process_view` over `count` augmented training frames, as the step `name`."""
        return self.context.progress.track(
            self.views.map(process_view, count, self.context.create_rng(name)), name, count
        )

    def map_validation[T](self, name: str, process_view: Callable[[TrainingSample], T]) -> list[T]:
        """Map `process_view` over validation frames, some of them darkened. Small sets are oversampled."""
        rng, total = self.context.create_rng(name), self.scale_sample_count(_VALIDATION_FRAME_COUNT)
        weights = [len(dataset.samples) ** 0.5 for dataset in self.validation]
        samples = [
            dataset.samples[index]
            for dataset, weight in zip(self.validation, weights, strict=True)
            for index in rng.permutation(len(dataset.samples))[: round(total * weight / sum(weights))]
        ]
        dark_count = 0 if self.fine_tuning else round(_DARK_FRACTION * len(samples))
        tasks = list(enumerate([*samples, *(samples[i] for i in rng.permutation(len(samples))[:dark_count])]))

        def run_task(task: tuple[int, Sample]) -> T:
            index, view = task[0], load_unaugmented_sample(task[1], 0.9 * self.min_height)
            return process_view(
                view if index < len(samples) else darken_view(view, self.context.create_rng(name, index))
            )

        return list(self.context.progress.track(map_in_threads(run_task, tasks), name, len(tasks)))
