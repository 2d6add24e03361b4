import json
import os
import subprocess
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import pytest
from bingped.cli.main import app
from typer.testing import CliRunner

from bingped import Proposer

VIDEO_FRAMES = 2400


@pytest.fixture(autouse=True)
def change_to_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def paper():
    return Proposer.load("paper")


@pytest.fixture(scope="session")
def small_frame(scene):
    """Frame `n` of an endless 96x64 video in which no two frames are alike."""
    street = cv2.resize(scene.image, (192, 144), interpolation=cv2.INTER_AREA)
    return lambda n: np.roll(street, (n // 192, n), (0, 1))[60:124, :96].copy()


@pytest.fixture(scope="session")
def photos(tmp_path_factory, small_frame):
    directory = tmp_path_factory.mktemp("photos")
    for n in range(150):
        cv2.imwrite(str(directory / f"{n:03}.jpg"), small_frame(n))
    return directory


@pytest.fixture(scope="session")
def video(tmp_path_factory, small_frame):
    """Long enough to be cut into segments. It has 25 frames a second."""
    path = tmp_path_factory.mktemp("video") / "long.mp4"
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 25, (96, 64))
    for n in range(VIDEO_FRAMES):
        writer.write(small_frame(n))
    writer.release()
    return path


@pytest.fixture
def command():
    """Run the command in this process."""
    return lambda *arguments: CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def bingped(command):
    """Run the command, and check its exit status."""

    def run(*arguments, status=0):
        result = command(*arguments)
        assert result.exit_code == status, result.stderr
        return result

    return run


@pytest.fixture
def start():
    """Start an installed program. Whatever still runs after the test is killed."""
    processes = []

    def start(program, *arguments, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        command = [Path(sys.executable).with_name(program), *map(str, arguments)]
        processes.append(subprocess.Popen(command, **pipes | options))
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.kill()


@pytest.fixture
def wait_for_bytes():
    def wait_for_size(path, size):
        deadline = time.monotonic() + 120
        while not (os.access(path, os.F_OK) and Path(path).stat().st_size >= size):
            assert time.monotonic() < deadline, f"{path} never reached {size} bytes"
            time.sleep(0.002)

    return wait_for_size


@pytest.fixture
def progress_log():
    """A `Progress` that is the list of its messages."""

    class ProgressLog(list):
        log_message = list.append

        def track(self, items, *_):
            return items

    return ProgressLog()


@pytest.fixture
def parse_jsonl():
    """The JSON Lines that a command printed."""
    return lambda result: [json.loads(line) for line in result.stdout.splitlines()]
