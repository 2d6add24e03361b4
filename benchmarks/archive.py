"""Run `extract` on many frames, measure its memory, and scale the result to 10,000 hours of video.

python benchmarks/archive.py [FRAMES]    (Linux; needs BINGPED_DATA; about three minutes on two cores)
"""

import os
import re
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from common import BINGPED, enter_temporary_directory, save_page
from footage import FOOTAGE, FPS, write_photos, write_video

from bingped.experiments.timing import describe_machine
from bingped.runtime.tables import format_markdown_table

VIDEO_COUNT = 40
HOURS = 10_000
EVERY = 10
CLUSTER_CORES = 64


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: list[float]  # The running maximum, sampled twice a second.
    output_bytes: int


def measure_memory_mb(pid: int) -> float:
    """The memory of a process and its forks, with shared pages counted once."""
    pids = [pid, *Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
    reports = "".join(Path(f"/proc/{process_id}/smaps_rollup").read_text() for process_id in pids)
    return sum(map(int, re.findall(r"(?m)^Pss: +(\d+)", reports))) / 1024


def measure_extract(arguments: str, frames: int) -> Usage:
    start_time, megabytes, before = time.perf_counter(), [], os.times()
    with subprocess.Popen([BINGPED, "extract", *arguments.split(), "-o", "out.jsonl"]) as process:
        while process.poll() is None:
            with suppress(OSError):  # It has just ended.
                megabytes.append(max([measure_memory_mb(process.pid), *megabytes[-1:]]))
            time.sleep(0.5)
    seconds, after = time.perf_counter() - start_time, os.times()
    with Path("out.jsonl").open("rb") as output:
        if process.returncode or sum(1 for _ in output) != frames:
            sys.exit(f"extract {arguments} did not write {frames} frames")
        cpu_seconds = (
            after.children_user + after.children_system - before.children_user - before.children_system
        )
        return Usage(seconds, cpu_seconds, megabytes, output.tell())


def main(frames: int = 40_000) -> None:
    length = frames // VIDEO_COUNT
    frames = length * VIDEO_COUNT
    for directory, count in {"videos": VIDEO_COUNT, "few": VIDEO_COUNT // 10}.items():
        Path(directory).mkdir()
        if not Path("clip.mp4").exists():
            write_video(Path("clip.mp4"), length)
        for n in range(count):
            Path(directory, f"{n:02}.mp4").hardlink_to("clip.mp4")
    write_photos(Path("photos"), frames, (32, 24))

    measure_extract("clip.mp4 --end 1", 1)  # Fills the kernel cache.
    start = measure_extract("clip.mp4 --end 1", 1)
    full = measure_extract("videos", frames)
    selected_count = VIDEO_COUNT // 10 * len(range(0, length, EVERY))
    subsampled = measure_extract(f"few --every {EVERY}", selected_count)
    files = measure_extract("photos --jobs 1", frames)

    rows = []
    for name, usage in {
        f"{VIDEO_COUNT} videos, all cores": full,
        "32x24 JPEG files, one job: the cost of listing them": files,
    }.items():
        memory = np.quantile(usage.megabytes, [0.1, 0.5, 1]).tolist()
        peaks = dict(zip(("MB at 10%", "MB at 50%", "MB at the end"), memory, strict=True))
        rows.append({"input": name, "s": usage.seconds, "frames/s": frames / usage.seconds, **peaks})

    estimates = []
    for name, usage, frame_count in [
        ("every frame", full, frames),
        (f"`--every {EVERY}`", subsampled, frames // 10),
    ]:
        cpu_seconds, times = usage.cpu_seconds - start.cpu_seconds, HOURS * 3600 * FPS / frame_count
        hours = cpu_seconds * times / 3600
        estimates.append(
            {
                "frames taken": name,
                "CPU ms a frame": 1000 * cpu_seconds / frame_count,
                "core-hours": hours,
                f"hours on {CLUSTER_CORES} cores": hours / CLUSTER_CORES,
                "output, GB": usage.output_bytes * times / 1e9,
            }
        )

    save_page(
        "archive",
        "An archive",
        f"On {os.cpu_count()} cores of {describe_machine()}: `extract`, model `default`, 100 boxes "
        "a frame, to a JSON "
        f"Lines file. {FOOTAGE} The inputs are hard links, so they are read from the page cache.",
        f"## Measured: {frames:,} frames",
        "Memory is the proportional set size of all processes: its peak so far, by fraction of the time.",
        format_markdown_table(rows),
        f"## Estimated, not measured: {HOURS:,} hours",
        f"{HOURS * 3600 * FPS:,} frames, at {FPS} a second, multiplied by the CPU time measured for each "
        "frame of video. It assumes 640x480 footage in the same codec, and that storage, the network and the "
        "client keep up.",
        format_markdown_table(estimates),
    )


if __name__ == "__main__":
    with enter_temporary_directory():
        main(*map(int, sys.argv[1:]))
