"""The time and memory of whole commands, on 20 drawn scenes and on ten times as many. About two minutes."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from common import BINGPED, enter_temporary_directory, save_page
from footage import FOOTAGE, write_video

from bingped.datasets import scenes
from bingped.experiments.timing import describe_machine
from bingped.runtime.tables import format_markdown_table

COUNTS = 20, 200
FRAMES_PER_SCENE = 5
COMMANDS = (
    "extract LABELS -o results.json",
    "detect LABELS -o people.json",
    "detect LABELS --region 0,0,320,480 -o people.json",
    "track clip.mp4 -o tracks.jsonl --people people.csv",
    "track clip.mp4 -o tracks.jsonl --draw drawn.mp4",
    "evaluate LABELS results.json",
    "evaluate LABELS results.json --subset every --interval --plot curves.png",
    "sweep LABELS --search-frames 0",
    "sweep LABELS --stage cfrp",
    "ablate LABELS",
    "bench LABELS --search-frames 0",
)
METHOD = (
    f"Whole commands on drawn 640x480 scenes, start-up included, on {os.cpu_count()} cores of "
    f"{describe_machine()}. Memory is the peak resident size."
)


def measure_command(command: str, labels: Path) -> tuple[float, float]:
    """The seconds and megabytes of one run in the directory of `labels`."""
    arguments = [labels if word == "LABELS" else word for word in command.split()]
    start = time.perf_counter()
    process = subprocess.Popen([BINGPED, *arguments], cwd=labels.parent, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def make_scaling_table(commands: Sequence[str]) -> str:
    """A Markdown table with a row for each command."""
    small_count, large_count = COUNTS
    with enter_temporary_directory():
        sets = [scenes.write_dataset(Path(str(count)).absolute(), count=count) for count in COUNTS]
        for labels, count in zip(sets, COUNTS, strict=True):
            write_video(labels.with_name("clip.mp4"), FRAMES_PER_SCENE * count)
        measure_command("compile", sets[0])
        rows = []
        for command in commands:
            (small_s, small_mb), (large_s, large_mb) = (measure_command(command, labels) for labels in sets)
            times = {f"{small_count} images, s": small_s, f"{large_count} images, s": large_s}
            memory = {f"MB at {small_count}": small_mb, f"MB at {large_count}": large_mb}
            rows.append({"bingped": f"`{command}`", **times, "ratio": large_s / small_s, **memory})
    return format_markdown_table(rows)


if __name__ == "__main__":
    video = f"`clip.mp4` has {FRAMES_PER_SCENE} frames for each image of the data set. {FOOTAGE}"
    save_page("commands", "Commands", METHOD, video, make_scaling_table(COMMANDS))
