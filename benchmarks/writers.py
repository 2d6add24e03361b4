"""The time, memory and size of every output format.

python benchmarks/writers.py [FRAMES]    (Linux; about a minute, and 0.6 GB of temporary files)
"""

import json
import re
import sys
import tempfile
import time
import timeit
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from common import load_benchmark_set, save_page

from bingped import Proposer
from bingped.experiments.timing import describe_machine, load_timing_frames, measure_median_times
from bingped.results import FrameResult
from bingped.runtime.tables import format_markdown_table
from bingped.writers import FORMATS, write_results


def get_peak_memory_mb():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure_writer(format, proposals, count):
    """Microseconds a frame, megabytes of memory gained, and bytes a frame. Run in a process of its own."""

    def iter_results(count):
        return (
            FrameResult("set00/V000.mp4", n, n / 30, 640, 480, proposals[n % len(proposals)])
            for n in range(count)
        )

    with tempfile.TemporaryDirectory() as directory:
        write_results(iter_results(1), Path(directory, "imports"), format)
        output, memory, start = Path(directory, "output"), get_peak_memory_mb(), time.perf_counter()
        write_results(iter_results(count), output, format)
        seconds, memory_increase = time.perf_counter() - start, get_peak_memory_mb() - memory
        size = sum(path.stat().st_size for path in [output, *output.rglob("*")] if path.is_file())
    return 1e6 * seconds / count, memory_increase, size // count


def main(count=50_000):
    proposer, frames = Proposer.load(), load_timing_frames(load_benchmark_set("street"), 20)
    proposals = [proposer(frame, top=100) for frame in frames]
    proposer_microseconds = 1000 * measure_median_times({"proposer": proposer}, frames)["proposer"]
    json_seconds = timeit.repeat(
        lambda: json.dumps([proposals[0].xyxy.tolist(), proposals[0].scores.tolist()]), number=100
    )

    rows = []
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as processes:
        for format in FORMATS:
            microseconds, memory_increase, size = processes.submit(
                measure_writer, format, proposals, count
            ).result()
            speed = {"µs a frame": microseconds, "% of proposing": 100 * microseconds / proposer_microseconds}
            rows.append(
                {"format": format, **speed, "memory gained, MB": memory_increase, "bytes a frame": size}
            )
    method = (
        f"{count:,} video frames, each with 100 boxes of a street frame, written to the page "
        f"cache by one core of {describe_machine()}. In the same run, proposing took "
        f"{proposer_microseconds:.0f} µs for a "
        f"640x480 frame, and Python's `json.dumps` of one frame's boxes {1e4 * min(json_seconds):.0f} µs."
    )
    save_page("writers", "Writers", method, format_markdown_table(rows))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
