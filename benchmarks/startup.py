"""The CPU time of a whole process that detects the people in one photo, beside that of its libraries."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from common import BINGPED, enter_temporary_directory, save_page

from bingped.experiments.timing import describe_machine
from bingped.runtime.tables import format_markdown_table

PHOTO = Path(__file__).resolve().parents[1] / "docs" / "example.jpg"
RUN_COUNT = 9
IMPORTS = "import numpy, cv2, onnxruntime"
# The command suspends garbage collection while it imports, and so do these lower bounds.
LOWER_BOUND = f"import gc; gc.disable(); {IMPORTS}, numba; gc.freeze()"
MINIMAL_COMMAND = "import typer; typer.run(lambda top=1: gc.freeze())"
PYTHON_CALL = "import frp, sys; frp.Detector.load()(sys.argv[1])"
PROCESSES = {
    "importing NumPy, OpenCV and ONNX Runtime": [sys.executable, "-c", IMPORTS],
    "those and Numba": [sys.executable, "-c", LOWER_BOUND],
    "those, Numba and an empty Typer command": [sys.executable, "-c", f"{LOWER_BOUND}; {MINIMAL_COMMAND}"],
    "`bingped detect`": [BINGPED, "detect", PHOTO],
    "`frp.Detector` from Python": [sys.executable, "-c", PYTHON_CALL, PHOTO],
}


def measure_cpu_ms(command: list[str | Path]) -> float:
    """The user and system time of one run. BLAS gets one thread, since its idle threads would spin."""
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    process = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return 1000 * (usage.ru_utime + usage.ru_stime)


if __name__ == "__main__":
    with enter_temporary_directory():
        subprocess.run([BINGPED, "compile"], check=True)
        runs = [[measure_cpu_ms(command) for command in PROCESSES.values()] for _ in range(RUN_COUNT)]
    times = np.median(runs, axis=0).tolist()
    rows = [
        {"process": name, "CPU, ms": ms, "ratio": ms / times[0]}
        for name, ms in zip(PROCESSES, times, strict=True)
    ]
    method = f"Medians of {RUN_COUNT} interleaved runs with compiled kernels, on {describe_machine()}."
    save_page("startup", "Start-up", method, format_markdown_table(rows))
