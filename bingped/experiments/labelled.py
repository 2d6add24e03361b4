"""What every experiment does with its data set: describe it, and run on its frames."""

from collections.abc import Callable

from bingped.datasets import Dataset, Sample
from bingped.evaluation import Subset
from bingped.evaluation.protocols import check_inputs
from bingped.runtime.parallel import map_in_threads
from bingped.runtime.progress import Progress
from bingped.runtime.tables import format_code_span


def describe_labels(dataset: Dataset, subset: Subset) -> str:
    """A sentence on the labels, protocol, subset and counts. An empty subset is an error."""
    person_count = sum(int(subset.get_counted_mask(sample).sum()) for sample in dataset.samples)
    check_inputs(dataset, len(dataset.samples), person_count, subset)
    return (
        f"{format_code_span(dataset.name)}: {subset.protocol} protocol, {subset.name}, "
        f"{len(dataset.samples)} frames at their own size, {person_count} people. Rates are in percent."
    )


def map_samples[T](
    process_sample: Callable[[Sample], T], dataset: Dataset, name: str, progress: Progress
) -> list[T]:
    """`process_sample` on each sample, on all cores. `name` is for the progress bar."""
    return list(progress.track(map_in_threads(process_sample, dataset.samples), name, len(dataset.samples)))
