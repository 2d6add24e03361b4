"""Another release of bingped in its own process, so that both can be timed in alternation."""

import pickle
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np

IDLE = "idle"


class Release:
    """`python` belongs to the environment that holds it. It is sent all the frames once, beforehand."""

    def __init__(self, python: Path, frames: Sequence[np.ndarray]) -> None:
        self._indices = {id(frame): index for index, frame in enumerate(frames)}
        self._process = subprocess.Popen([python, __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.version = self._send_request(list(frames))

    def run(self, command: str, frame: np.ndarray) -> None:
        """`command` is "extract", "detect" or IDLE, which measures the round trip alone."""
        self._send_request((command, self._indices[id(frame)]))

    def close(self) -> None:
        self._process.communicate(pickle.dumps(None))

    def _send_request(self, request: object) -> str:
        pickle.dump(request, self._process.stdin)
        self._process.stdin.flush()
        return self._process.stdout.readline().decode().strip() or sys.exit("The other release failed.")


def serve() -> None:
    import os

    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Releases up to 0.2.0 leave it on.
    import cv2

    import bingped
    import frp

    cv2.setNumThreads(1)
    frames, detector = pickle.load(sys.stdin.buffer), frp.Detector.load()
    commands = {
        "extract": bingped.Proposer.load(),
        "detect": lambda bgr: detector(bgr, min_score=0),
        IDLE: id,
    }
    print(bingped.__version__, flush=True)
    while request := pickle.load(sys.stdin.buffer):
        commands[request[0]](frames[request[1]])
        print("done", flush=True)


if __name__ == "__main__":
    serve()
