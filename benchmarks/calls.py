"""The Python calls: cold and warm, on tiny and huge frames, and on every kind of image."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
from common import enter_temporary_directory, load_benchmark_set, save_page
from footage import FOOTAGE, FPS, write_video
from PIL import Image

from bingped import Proposer, View, read_frames
from bingped.experiments.timing import describe_machine, load_timing_frames, measure_median_times
from bingped.frames.drawing import draw_boxes
from bingped.frames.images import convert_to_bgr
from bingped.runtime.tables import Row, format_markdown_table
from bingped.svm import SvmDetector
from frp import Classifier, Detector, Tracker

SIZES = [(64, 48), (160, 120), (320, 240), (640, 480), (1280, 720), (1920, 1080), (3840, 2160), (4000, 3000)]
LOADS = {
    "paper": "from bingped import Proposer as Model; model = Model.load('paper')",
    "default": "from bingped import Proposer as Model; model = Model.load()",
    "svm": "from bingped.svm import SvmDetector as Model; model = Model.load()",
    "detector": "from frp import Detector as Model; model = Model.load()",
    "tracker": "from frp import Tracker as Model; model = Model.load()",
}
STEPS = """
import time
for step in {steps!r}:
    start = time.perf_counter()
    exec(step)
    print(time.perf_counter() - start)
"""


def time_calls(calls: dict[object, Callable[[], object]], repeats: int = 10) -> dict[object, float]:
    return measure_median_times(
        {name: lambda _, call=call: call() for name, call in calls.items()}, range(repeats)
    )


def measure_new_process(load: str, **environment: str) -> np.ndarray:
    program = STEPS.format(steps=[*load.split("; "), "model('frame.jpg')"])
    output = subprocess.check_output([sys.executable, "-c", program], env=os.environ | environment)
    return np.array(output.split(), float)


def iter_first_call_rows() -> Iterator[Row]:
    for name, load in LOADS.items():
        compile_s = measure_new_process(load, NUMBA_CACHE_DIR=name)[-1]
        steps = np.min([measure_new_process(load, NUMBA_CACHE_DIR=name) for _ in range(3)], axis=0)
        row = dict(zip(("import", "load", "first call"), steps.tolist(), strict=True))
        yield {"model": name, **row, "first call ever, which compiles": float(compile_s)}


def iter_frame_size_rows(frames: list[np.ndarray]) -> Iterator[Row]:
    models = {name: Proposer.load(name) for name in ("paper", "default")}
    models |= {"svm": SvmDetector.load(), "detector": Detector.load()}
    mosaic = np.vstack([np.hstack([frames[(7 * y + x) % len(frames)] for x in range(7)]) for y in range(7)])
    images = {(w, h): mosaic[:h, :w].copy() if w >= 640 else cv2.resize(frames[0], (w, h)) for w, h in SIZES}
    times = time_calls(
        {(name, size): partial(models[name], images[size]) for name in models for size in SIZES}
    )
    for width, height in SIZES:
        row: Row = {"frame": f"{width}x{height}"}
        for name in models:
            ms, reference_ms = times[name, (width, height)], times[name, (640, 480)]
            row |= {
                f"{name}, ms": ms,
                f"{name}, per pixel": ms / (width * height) / (reference_ms / (640 * 480)),
            }
        yield row


def iter_conversion_rows(bgr: np.ndarray) -> Iterator[Row]:
    planes = np.ascontiguousarray(bgr.transpose(2, 0, 1))
    images = {
        "a crop": bgr[1:, 1:],
        "reversed channels": bgr[..., ::-1],
        "a mirrored view": bgr[:, ::-1],
        "Fortran order": np.asfortranarray(bgr),
        "grey": planes[0],
        "uint16": bgr * np.uint16(257),
        "float32": bgr / np.float32(255),
        "float32 planes, transposed": (planes / np.float32(255)).transpose(1, 2, 0),
        "float64": bgr / 255,
        "a PIL image": Image.fromarray(bgr),
    }
    for suffix in ("jpg", "png", "webp", "avif", "tif", "bmp"):
        images["a PIL image"].save(f"large.{suffix}")
        images[f"a .{suffix} file"] = f"large.{suffix}"
    images["a .jpg file's bytes"] = Path("large.jpg").read_bytes()
    proposer, classifier = Proposer.load(), Classifier.load()
    boxes = proposer(bgr)
    calls = {"proposing with `default`": partial(proposer, bgr)}
    calls |= {f"taking in {name}": partial(convert_to_bgr, image) for name, image in images.items()}
    calls["`frp.Classifier` on 100 boxes"] = partial(classifier, bgr, boxes.xyxy)
    tensor = torch.from_numpy(planes[::-1].copy()) / 255
    calls["proposing with `default`, on a float CHW tensor"] = partial(proposer, tensor)
    calls["`Boxes.crop` of 100 boxes at 64x128"] = partial(boxes.crop, bgr, height=128, width=64)
    calls["the same on that tensor"] = partial(boxes.crop, tensor, height=128, width=64)
    calls["drawing 10 boxes"] = partial(draw_boxes, bgr, boxes, 10)
    times = time_calls(calls)
    for name, ms in times.items():
        yield {"work": name, "ms": ms, "ratio": ms / times["proposing with `default`"]}


def iter_video_rows(count: int = 150) -> Iterator[Row]:
    write_video(Path("clip.mp4"), count)
    frames, detector = list(read_frames("clip.mp4")), Detector.load()
    Tracker(detector).warm_up()
    loops = {
        "`frp.Detector`": map(detector, frames),
        "`View` of it, for the left half": map(View(detector, (0, 0, 320, 480)), frames),
        "`frp.Tracker`": map(Tracker(detector, FPS), frames),
        "`read_frames`": read_frames("clip.mp4"),
    }
    for name, loop in loops.items():
        start = time.perf_counter()
        frame_count = sum(1 for _ in loop)
        yield {"call": name, "ms a frame": 1000 * (time.perf_counter() - start) / frame_count}


def main() -> None:
    torch.set_num_threads(1)
    street = load_benchmark_set("street")
    frames = load_timing_frames(street, 30)
    large = next(sample for sample in street.samples if sample.size == (1920, 1080)).image()
    with enter_temporary_directory():
        cv2.imwrite("frame.jpg", frames[0])
        save_page(
            "calls",
            "Python calls",
            f"On one thread of {describe_machine()}.",
            "## In a new process",
            "Seconds, for a 640x480 JPEG file: the best of three runs, and one run for the compile.",
            format_markdown_table(list(iter_first_call_rows())),
            "## By frame size",
            "Medians. Large frames are mosaics of street frames, so they hold more people. The time per "
            "pixel is relative to that at 640x480.",
            format_markdown_table(list(iter_frame_size_rows(frames))),
            "## Other work on a 1920x1080 frame",
            "Medians. An array of BGR bytes is used as it is; a call on anything else first takes it in.",
            format_markdown_table(list(iter_conversion_rows(large))),
            "## On a video",
            f"Means. {FOOTAGE}",
            format_markdown_table(list(iter_video_rows())),
        )


if __name__ == "__main__":
    main()
