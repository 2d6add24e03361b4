"""Inputs of any length, made from real street footage."""

from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np
from common import DATA

from bingped.frames.seq import SeqVideo

FOOTAGE = "The frames are the 30 of `peds30.seq` (640x480), repeated; the video is MPEG-4 Part 2."
FPS = 30


def load_frames(size: tuple[int, int]) -> list[np.ndarray]:
    return [cv2.resize(frame, size) for frame in SeqVideo(DATA / "seq" / "peds30.seq")]


def write_photos(directory: Path, count: int, size: tuple[int, int] = (640, 480)) -> None:
    """Repeats are hard links, so they use no disk space."""
    directory.mkdir()
    clip = load_frames(size)
    for n in range(count):
        if n < len(clip):
            cv2.imwrite(str(directory / f"{n:06}.jpg"), clip[n])
        else:
            (directory / f"{n:06}.jpg").hardlink_to(directory / f"{n % len(clip):06}.jpg")


def write_video(path: Path, count: int, size: tuple[int, int] = (640, 480)) -> None:
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), FPS, size)
    for frame in islice(cycle(load_frames(size)), count):
        writer.write(frame)
    writer.release()
