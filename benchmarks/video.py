"""What a video costs beyond its decoding: reading it, tracking, regions and drawing.

python benchmarks/video.py SEQUENCE [FRAMES]    (the directory of MOT16-09; takes about four minutes)
"""

import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import av
import cv2
from common import enter_temporary_directory, save_page
from jobs import time_command

from bingped import read_frames
from bingped.experiments.timing import describe_machine
from bingped.jobs.local import keep_freed_memory
from bingped.runtime.tables import format_markdown_table

CLIP, ROUNDS = "clip.mp4", 5
COMMANDS = (
    "track",
    "track --region 0,0,640,1080",
    "track --draw drawn.mp4",
    "detect",
    "detect --region 0,0,640,1080",
    "detect --region 0,700,640,1080 --max-height 400",
)


def encode_clip(sequence: Path, frame_count: int) -> int:
    """Encode up to `frame_count` frames with x264's defaults, and return their number."""
    with av.open(CLIP, "w") as container:
        stream = container.add_stream("libx264", 30)
        for count, frame in enumerate(read_frames(sequence / "img1", end=frame_count)):
            if not count:
                stream.cctx.height, stream.cctx.width = frame.image.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame.image, "bgr24")))
        container.mux(stream.encode(None))
    return count + 1


def decode_clip() -> None:
    with av.open(CLIP) as container:
        container.streams.video[0].cctx.thread_count = 1
        for _ in container.decode(video=0):
            pass


def read_with_opencv() -> None:
    capture = cv2.VideoCapture(CLIP, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
    while capture.read()[0]:
        pass


def read_with_bingped() -> None:
    for _ in read_frames(CLIP):
        pass


def measure_seconds(function: Callable[[], None]) -> float:
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def main(sequence: Path, frame_count: int = 200) -> None:
    keep_freed_memory()
    frame_count = encode_clip(sequence, frame_count)
    readers = {
        "decoding alone": decode_clip,
        "to BGR with OpenCV": read_with_opencv,
        "`read_frames`": read_with_bingped,
    }
    frame_counts = {
        command: frame_count if command.startswith("track") else frame_count // 3 for command in COMMANDS
    }
    runs = {name: partial(measure_seconds, reader) for name, reader in readers.items()} | {
        (command, end): partial(time_command, f"{command} {CLIP} --jobs 1 -o out.jsonl --end {end}", 1)
        for command, last_frame in frame_counts.items()
        for end in (1, last_frame)
    }
    # Interleaved, since a shared machine's speed drifts.
    rounds = [{key: run() for key, run in runs.items()} for _ in range(ROUNDS)]
    medians = {key: median(timings[key] for timings in rounds) for key in runs}
    rows = [{"": name, "ms a frame": 1000 * medians[name] / frame_count} for name in readers]
    for command, last_frame in frame_counts.items():
        ms = 1000 * (medians[command, last_frame] - medians[command, 1]) / (last_frame - 1)
        rows.append({"": f"`{command}`", "ms a frame": ms, "start-up, s": medians[command, 1]})
    for row in rows:
        row["ratio"] = row["ms a frame"] / rows[0]["ms a frame"]
    size_ratio = Path("drawn.mp4").stat().st_size / Path(CLIP).stat().st_size
    save_page(
        "video",
        "Video",
        f"The first {frame_count} frames of {sequence.name}, as H.264 with x264's defaults; `detect` takes "
        f"the first third of them. One job on {describe_machine()}; the encoder of `--draw` has "
        "threads of its own. "
        f"Times are medians of {ROUNDS} interleaved runs, less start-up. The ratio is to decoding alone.",
        format_markdown_table(rows),
        f"The drawn video has {size_ratio:.2f} times the size of its source.",
    )


if __name__ == "__main__":
    directory = Path(sys.argv[1]).resolve()
    with enter_temporary_directory():
        main(directory, *map(int, sys.argv[2:]))
