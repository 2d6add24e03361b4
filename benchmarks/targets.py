"""The proposers' boxes and times with Numba compiling for this CPU, for AVX2 alone and for generic x86-64.

python benchmarks/targets.py    (x86-64 with AVX2; the first run compiles for each target)
"""

import os
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
from common import load_benchmark_set, save_page

from bingped import Boxes, Proposer
from bingped.experiments.timing import describe_machine, load_timing_frames, measure_median_times
from bingped.runtime.tables import format_markdown_table

MODELS, FRAME_COUNT, ROUND_COUNT = ("paper", "default"), 30, 5
# An empty list of features stops Numba from adding this CPU's own to the named one's.
TARGETS = {
    "this CPU": {},
    "AVX2 (haswell)": {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": ""},
    "generic (SSE2)": {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""},
}


def measure_proposers(frames: list[np.ndarray]) -> tuple[dict[str, list[Boxes]], dict[str, float]]:
    proposers = {model: Proposer.load(model) for model in MODELS}
    return {model: list(map(p, frames)) for model, p in proposers.items()}, measure_median_times(
        proposers, frames
    )


def compute_corner_distances(actual: list[Boxes], expected: list[Boxes]) -> np.ndarray:
    """For each box, the largest difference in a corner to the nearest box of the other run."""
    pairs = zip(actual, expected, strict=True)
    return np.concatenate([np.abs(a.xyxy[:, None] - b.xyxy).max(axis=2).min(axis=1) for a, b in pairs])


def main() -> None:
    frames, workers = load_timing_frames(load_benchmark_set("street"), FRAME_COUNT), {}
    for target, settings in TARGETS.items():
        os.environ.update(settings)  # Numba reads these once, so each target needs a process of its own.
        workers[target] = ProcessPoolExecutor(1, get_context("spawn"))
        workers[target].submit(measure_proposers, frames[:1]).result()
    rounds = [
        {t: worker.submit(measure_proposers, frames).result() for t, worker in workers.items()}
        for _ in range(ROUND_COUNT)
    ]
    rows = []
    for model in MODELS:
        times = {t: float(np.median([results[t][1][model] for results in rounds])) for t in TARGETS}
        for target, ms in times.items():
            distances = compute_corner_distances(rounds[0][target][0][model], rounds[0]["this CPU"][0][model])
            row = {
                "model": model,
                "target": target,
                "ms": ms,
                "ratio": ms / times["this CPU"],
                "boxes": len(distances),
            }
            rows.append(row | {f"off by over {px} px": int((distances > px).sum()) for px in (0.01, 1)})
    note = (
        f"The best 100 boxes of {FRAME_COUNT} street frames stretched to 640x480, compared with this CPU's. "
        f"Times are medians on one thread of {describe_machine()}, with the targets interleaved. "
        "OpenCV and ONNX Runtime choose their own instructions in every row."
    )
    save_page("targets", "Compile targets", note, format_markdown_table(rows))


if __name__ == "__main__":
    main()
