import json
import os
import pickle
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from bingped.datasets.scenes import draw_scene
from bingped.frames.frame_range import ALL_FRAMES
from bingped.frames.source import Source
from bingped.jobs import cluster
from bingped.jobs.tasks import create_tasks


def test_a_killed_worker_loses_nothing_and_repeats_nothing(
    bingped, start, wait_for_bytes, photos, video, write_video, monkeypatch
):
    distributed = pytest.importorskip("distributed", reason="needs the cluster extra")
    Path("elsewhere").mkdir()  # Relative inputs must not depend on where the workers were started.
    process_options = {"cwd": "elsewhere", "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    loopback_options = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    start(
        "dask",
        "scheduler",
        *loopback_options,
        "--port",
        0,
        "--scheduler-file",
        "scheduler.json",
        **process_options,
    )
    wait_for_bytes("elsewhere/scheduler.json", 10)
    address = json.loads(Path("elsewhere/scheduler.json").read_text())["address"]
    workers = [
        start("dask", "worker", address, *loopback_options, "--no-nanny", "--nthreads", 1, **process_options)
        for _ in "ab"
    ]
    shutil.copytree(photos, "photos")
    arguments = "extract", "photos", video, "--model", "paper", "--top", 5

    with distributed.Client(address) as client:
        client.wait_for_workers(2, timeout=120)
        job = start("bingped", *arguments, "--cluster", address, "-o", "out.jsonl")
        wait_for_bytes("out.jsonl.resume", 30_000)
        assert job.poll() is None
        workers[0].kill()
        message = job.communicate(timeout=120)[1]
        assert job.returncode == 0, message
        assert len(client.nthreads()) == 1
    assert Path("out.jsonl").read_text() == bingped(*arguments).stdout

    # The cluster is slow to start, so it serves for tracking and for the loss of its last worker too.
    image = draw_scene(0, 200, 160, 1).image
    write_video("walk.mp4", [np.roll(image, n // 4, 1) for n in range(30)], g="10", crf="15")
    Path("frames").mkdir()
    for n in range(70):  # More than one task's worth.
        cv2.imwrite(f"frames/{n}.jpg", np.roll(image, n // 4, 1))
    tracking = "track", "walk.mp4", "frames", "--fps", 20
    tracks = bingped(*tracking, "--cluster", address).stdout
    assert tracks == bingped(*tracking).stdout and '"ids":[1' in tracks
    assert bingped(*tracking, "--join", "--cluster", address).stdout == bingped(*tracking, "--join").stdout

    monkeypatch.setattr(cluster, "_WORKER_TIMEOUT", 0)
    monkeypatch.setattr("bingped.jobs.journal.Journal.append_outcome", lambda *_: workers[1].kill())
    message = bingped(*arguments, "--cluster", address, "-o", "out.jsonl", status=1).stderr
    assert "Every worker is lost" in message and "lost every worker" in message


def test_tasks_hold_no_pixels(video):
    tasks = create_tasks([(0, Source(str(video), "video"), ALL_FRAMES)])
    assert len(tasks) > 5
    assert len(pickle.dumps(tasks)) < 25 * 2400


def test_without_dask_the_extra_is_named(bingped, photos, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "`cluster` extra" in bingped("extract", photos, "--cluster", "unused", status=1).stderr


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="tests glibc's allocator")
def test_freed_buffers_are_reused_in_a_dask_workers_environment():
    script = """
import resource
from bingped.jobs.local import keep_freed_memory

for _ in range(2):
    start_count = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(50):
        bytearray(1 << 20)
    print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - start_count)
    keep_freed_memory()
"""
    environment = os.environ | {"MALLOC_TRIM_THRESHOLD_": "65536"}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment)
    page_faults_before, page_faults_after = map(int, output.split())
    assert page_faults_after < page_faults_before / 10
