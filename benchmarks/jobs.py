"""Time the command from start to exit: start-up, its overhead, two jobs against one, video and --draw.

python benchmarks/jobs.py [SCALE]    (a few minutes; SCALE multiplies the numbers of frames)
"""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import cv2
import numpy as np
from common import BINGPED, enter_temporary_directory, save_page
from footage import FOOTAGE, write_photos, write_video

from bingped import Proposer
from bingped.experiments.timing import describe_machine
from bingped.jobs.local import keep_freed_memory
from bingped.runtime.tables import Row, format_markdown_table

PROGRAMS = ("extract", "extract --model paper", "detect", "detect --mode svm")


def time_command(command: str, repeats: int = 1, **environment: str) -> float:
    min_seconds = np.inf
    for _ in range(repeats):
        start_time = time.perf_counter()
        subprocess.run(
            [BINGPED, *command.split()], check=True, capture_output=True, env=os.environ | environment
        )
        min_seconds = min(min_seconds, time.perf_counter() - start_time)
    return min_seconds


def decode_and_propose(directory: str) -> float:
    """The minimum work of any program, with the same setting of the memory allocator as the command."""
    cv2.setNumThreads(1)
    keep_freed_memory()
    proposer = Proposer.load("paper")
    proposer.warm_up()
    start_time = time.perf_counter()
    for path in sorted(Path(directory).iterdir()):
        proposer(cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR))
    return time.perf_counter() - start_time


def measure_startup() -> tuple[dict[str, float], list[Row]]:
    """The time of each program on one 640x480 image, and the whole table."""
    sizes = {"one": (640, 480), "hd": (1920, 1080), "4k": (3840, 2160)}
    for directory, size in sizes.items():
        write_photos(Path(directory), 1, size)
    rows: list[Row] = []
    for program in PROGRAMS:
        times = {
            f"{w}x{h}": time_command(f"{program} {directory} -o out.jsonl", 2)
            for directory, (w, h) in sizes.items()
        }
        if "--" not in program:  # calls.py has the compile times of the other models.
            times["compiling"] = time_command(f"{program} one", NUMBA_CACHE_DIR=program)
        rows.append({"command": f"`{program}`", **times})
    startup_seconds = {program: row["640x480"] for program, row in zip(PROGRAMS, rows, strict=True)}
    return startup_seconds, rows + [
        {"command": f"`{other}`", "640x480": time_command(other, 2)} for other in ("demo", "--help")
    ]


def main(scale: float = 1) -> None:
    large_count, small_count, video_length = (round(count * scale) for count in (2000, 700, 1200))
    startup_seconds, start_rows = measure_startup()
    write_photos(Path("many"), large_count)
    write_photos(Path("some"), small_count)
    write_video(Path("long.mp4"), video_length)
    write_video(Path("hd.mp4"), video_length // 8, (1920, 1080))

    default, paper, detect, _ = PROGRAMS
    rows, single_job_seconds = [], []
    for program, inputs, frames, label in [
        (paper, "many", large_count, "JPEG files"),
        (default, "many", large_count, "JPEG files"),
        (detect, "some", small_count, "JPEG files"),
        (paper, "long.mp4", video_length, "one video"),
        (default, "long.mp4", video_length, "one video"),
        (default, "hd.mp4", video_length // 8, "one video, enlarged to 1920x1080"),
        (paper, "some --draw drawn", small_count, "JPEG files, `--draw`"),
        (default, f"long.mp4 --end {small_count} --draw drawn.mp4", small_count, "one video, `--draw`"),
    ]:
        total_seconds = []
        for jobs in (1, 2):
            total_seconds.append(time_command(f"{program} {inputs} -o out.jsonl --jobs {jobs}"))
            shutil.rmtree("drawn", ignore_errors=True)
        single_job_rate, two_job_rate = (
            frames / (seconds - startup_seconds[program]) for seconds in total_seconds
        )
        rates = {
            "1 job, frames/s": single_job_rate,
            "2 jobs, frames/s": two_job_rate,
            "ratio": two_job_rate / single_job_rate,
        }
        row = {"command": f"`{program}`", "input": label, "frames": frames}
        rows.append(row | rates | {"with start-up": total_seconds[0] / total_seconds[1]})
        single_job_seconds.append(total_seconds[0])

    baseline_seconds = decode_and_propose("many")
    costs = {
        "a bare loop that decodes and proposes": baseline_seconds,
        "the command, without its start-up": single_job_seconds[0] - startup_seconds[paper],
        "the command, start to exit": single_job_seconds[0],
    }
    save_page(
        "jobs",
        "Jobs",
        f"On {os.cpu_count()} cores of {describe_machine()}. {FOOTAGE}",
        "## One image",
        "Seconds from start to exit: the best of two runs. `compiling` is one first run on a new machine.",
        format_markdown_table(start_rows),
        "## Overhead",
        f"{large_count} JPEG files, model `paper`, one job, to a JSON Lines file.",
        format_markdown_table(
            [
                {"": name, "ms a frame": 1000 * s / large_count, "ratio": s / baseline_seconds}
                for name, s in costs.items()
            ]
        ),
        "## Two jobs against one",
        "One run each. Rates leave out the time of a one-image run.",
        format_markdown_table(rows),
    )


if __name__ == "__main__":
    with enter_temporary_directory():
        main(*map(float, sys.argv[1:]))
