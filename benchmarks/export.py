"""The exported graph's miss rate and time beside `detect`'s, in an environment without bingped. 15 minutes.

Arguments name other data sets than the five test sets.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from common import TEST_SETS, enter_temporary_directory, load_benchmark_set, save_page
from uv import find_uv_bin

from bingped import Boxes
from bingped.datasets import Dataset
from bingped.evaluation import miss_rate_curve
from bingped.experiments.timing import describe_machine
from bingped.runtime.tables import format_markdown_table
from frp import Detector
from frp.export import export_onnx

RUNNER = Path(__file__).resolve().parents[1] / "examples" / "run_onnx.py"
RUNTIMES, PRECISIONS = ("onnxruntime", "openvino"), ("int8", "float")
METHOD = (
    "The graphs take any size and keep every score. `examples/run_onnx.py` runs them in an environment "
    "that has only the runtimes and OpenCV. Times are the median CPU time for a decoded image of each set, "
    f"on one thread of {describe_machine()}."
)


def run_detector(detector: Detector, labels: Dataset) -> tuple[list[Boxes], list[float]]:
    """Each image's detections, and the CPU milliseconds that they took."""
    results, times = [], []
    for sample in labels:
        image = sample.image()
        start_time = time.process_time()
        results.append(detector(image, min_score=0))
        times.append(1000 * (time.process_time() - start_time))
    return results, times


def run_graph(runtime: str, precision: str, labels: Dataset) -> tuple[list[Boxes], list[float]]:
    """`run_detector` for an exported graph."""
    command = [
        "venv/bin/python",
        "-I",
        RUNNER,
        runtime,
        f"{precision}.onnx",
        *(sample.path for sample in labels),
    ]
    lines = [json.loads(line) for line in subprocess.check_output(command).splitlines()]
    results = [Boxes(np.reshape(line["boxes"], (-1, 4)), line["scores"]) for line in lines]
    return results, [line["cpu_ms"] for line in lines]


if __name__ == "__main__":
    detector, miss_rates, median_times = Detector.load(), {}, {}
    with enter_temporary_directory():
        subprocess.run([find_uv_bin(), "venv", "-q", "--python", sys.executable, "venv"], check=True)
        packages = *RUNTIMES, "opencv-python-headless"
        subprocess.run([find_uv_bin(), "pip", "install", "-q", "--python", "venv", *packages], check=True)
        for precision in PRECISIONS:
            export_onnx(detector, f"{precision}.onnx", precision=precision, min_score=0)
        for labels in map(load_benchmark_set, sys.argv[1:] or TEST_SETS):
            runs = {"`detect`": run_detector(detector, labels)}
            runs |= {f"{r}, {p}": run_graph(r, p, labels) for p in PRECISIONS for r in RUNTIMES}
            for name, (results, times) in runs.items():
                miss_rates.setdefault(name, {})[labels.name] = miss_rate_curve(labels, results).miss_rate
                median_times.setdefault(name, {})[labels.name] = float(np.median(times))
    tables = (
        format_markdown_table([{title: name, **row} for name, row in rows.items()])
        for title, rows in (("miss rate, %", miss_rates), ("ms", median_times))
    )
    save_page("export", "The exported graph", METHOD, *tables)
