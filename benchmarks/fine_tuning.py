"""What fine-tuning on one camera gains on its later frames, and loses elsewhere.

python benchmarks/fine_tuning.py PETS09-S2L1 HIT-UAV

The arguments are the directories of that MOTChallenge sequence and of HIT-UAV's `normal_xml`.
"""

import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import enter_temporary_directory, load_benchmark_set, save_page

from bingped import BingpedError, load_dataset
from bingped.datasets import Dataset
from bingped.evaluation import miss_rate_curve
from bingped.experiments.timing import describe_machine
from bingped.runtime.parallel import map_in_threads
from bingped.runtime.tables import Row, format_markdown_table
from bingped.training.run import Run
from frp import Detector
from frp.training.recipe import Recipe, train_detector


def split_frames(labels: Dataset, every: int) -> tuple[Dataset, Dataset]:
    """One in `every` of the first 60% of the frames, and the rest."""
    boundary = round(0.6 * len(labels))
    return labels[:boundary:every], labels[boundary:]


def drop_labels(labels: Dataset) -> Dataset:
    """Without a random third of the labels."""
    rng, samples = np.random.default_rng(0), []
    for sample in labels:
        is_kept = rng.random(len(sample.xyxy)) > 1 / 3
        columns = {name: getattr(sample, name)[is_kept] for name in ("xyxy", "ignore", "visibility")}
        samples.append(replace(sample, **columns, occluded=None))
    return labels.select_samples(samples)


def compute_miss_rate(model: str | Path, labels: Dataset, is_aerial: bool = False) -> float:
    detector = Detector.load(model, min_height=20 if is_aerial else None)
    results = map_in_threads(lambda sample: detector(sample.image(), min_score=0), labels.samples)
    return miss_rate_curve(labels, list(results), "All" if is_aerial else None).miss_rate


def measure_fine_tuning(
    name: str, training: Dataset, test: Dataset, recipe: Recipe | None = None, is_aerial: bool = False
) -> Row:
    row: Row = {"trained on": name, "people": sum(len(sample.people) for sample in training)}
    with enter_temporary_directory():
        start_time = time.process_time()
        with suppress(BingpedError):  # A worse model is saved under another name.
            train_detector(Run([training], Path("tuned.npz"), start="detector"), recipe=recipe)
        row["CPU minutes"] = (time.process_time() - start_time) / 60
        (path,) = Path().glob("tuned*.npz")
        models = {"before": "detector", "after": path}
        row |= {f"own frames, {key}": compute_miss_rate(m, test, is_aerial) for key, m in models.items()}
        inria = load_benchmark_set("inria-test")
        row |= {f"inria-test, {key}": compute_miss_rate(m, inria) for key, m in models.items()}
    print(row, file=sys.stderr)
    return row


def main() -> None:
    pets_path, thermal_path = (Path(argument).resolve() for argument in sys.argv[1:])
    pets = load_dataset(pets_path)
    (many, later), (few, _) = split_frames(pets, 5), split_frames(pets, 53)
    thermal_training, thermal_test = (
        load_dataset(f"{thermal_path}:{split_by_time}") for split_by_time in ("train", "test")
    )
    rows = [
        measure_fine_tuning("PETS09-S2L1", many, later),
        measure_fine_tuning("night", *split_frames(load_benchmark_set("night"), 1)),
        measure_fine_tuning("HIT-UAV", thermal_training[::41], thermal_test[::3], is_aerial=True),
        measure_fine_tuning("the same, a third unlabelled", drop_labels(many), later),
        measure_fine_tuning(
            "a third unlabelled, without TFRP", drop_labels(many), later, Recipe(tfrp_threshold=1)
        ),
        measure_fine_tuning("PETS09-S2L1, fewer frames", few, later),
    ]
    note = (
        "`train detector --from detector` with default options. Figures are miss rates. "
        "For `night` and PETS it trains on frames from the first 60% of the video, and is scored on the "
        "other 40%. For the thermal drone "
        "images of HIT-UAV it trains on 50 frames, and is scored on every third test frame, with "
        "`--min-height 20` and on all people of 20 px and more. "
        f"Times are summed over all threads, on {describe_machine()}."
    )
    save_page("fine_tuning", "Fine-tuning", note, format_markdown_table(rows))


if __name__ == "__main__":
    main()
