import multiprocessing.sharedctypes
import os
import signal
import sys
from multiprocessing.connection import Connection
from pathlib import Path

import pytest

from bingped import BingpedError, Boxes
from bingped.jobs.job import Job
from bingped.jobs.process_pool import open_process_pool
from bingped.jobs.runner import Runner

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")


def get_worker_pids(photos):
    """The ids of the processes that saw a frame, which come back as scores."""
    job = Job([photos, photos], Path("out.csv"), jobs=2)
    Runner(job)(lambda image: Boxes([[0, 0, 1, 1]], [os.getpid()]), may_fork=True)
    return {float(line.rpartition(",")[2]) for line in Path("out.csv").read_text().splitlines()[1:]}


def test_a_long_job_runs_in_other_processes(photos):
    assert os.getpid() not in get_worker_pids(photos)


def test_threads_are_the_fallback_if_forking_fails(photos, monkeypatch):
    def raise_os_error(*_):
        raise OSError("no shared memory")

    monkeypatch.setattr(multiprocessing.sharedctypes, "RawValue", raise_os_error)
    assert get_worker_pids(photos) == {os.getpid()}


def test_forks_draw_and_report_as_one_job_does(bingped, photos):
    Path("bad.jpg").touch()
    inputs = photos, "bad.jpg", photos / ".." / photos.name
    one, two = (bingped("extract", *inputs, "--draw", f"{n}", "--jobs", n, status=1) for n in (1, 2))
    assert one.stdout == two.stdout and "bad.jpg: the file is empty" in two.stderr
    drawings = [[path.read_bytes() for path in sorted(Path(directory).rglob("*.jpg"))] for directory in "12"]
    assert drawings[0] == drawings[1] and len(drawings[0]) == 150


@pytest.mark.parametrize(
    ("target", "signal_number", "status"),
    [
        ("fork", signal.SIGKILL, 1),
        ("parent", signal.SIGKILL, -9),
        ("group", signal.SIGINT, 130),
        ("group", signal.SIGTERM, 143),
    ],
)
def test_a_signal_to_any_process_ends_them_all(start, wait_for_bytes, video, target, signal_number, status):
    process = start("bingped", "extract", *[video] * 20, "-o", "out.csv", "--jobs", 2, process_group=0)
    wait_for_bytes("out.csv.resume", 30_000)
    first, _ = map(int, Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split())
    os.kill({"fork": first, "parent": process.pid, "group": -process.pid}[target], signal_number)
    message = process.communicate(timeout=60)[1]  # The pipes close only when every fork has gone.
    assert process.returncode == status and "Traceback" not in message
    assert ("was killed" in message) == (target == "fork")
    assert Path("out.csv.resume").exists() and not Path("out.csv").exists()


def test_a_failed_fork_leaves_the_hosts_own_children_alone(photos, monkeypatch):
    child = multiprocessing.get_context("fork").Process(target=signal.pause)
    child.start()
    try:
        monkeypatch.setattr(os, "fork", lambda: os.close(-1))
        assert get_worker_pids(photos) == {os.getpid()}
        child.join(0.1)
        assert child.is_alive()
    finally:
        child.kill()


def test_a_fork_that_dies_during_its_response_is_reported():
    def send_half_and_die(connection, data):
        os.write(connection.fileno(), data[: len(data) // 2])
        os._exit(1)

    def run_task(task):
        Connection._send = send_half_and_die  # In the fork alone.
        return [task]

    with open_process_pool(run_task, 2) as pool, pytest.raises(BingpedError, match="was killed"):
        pool("frame")


def test_an_error_in_a_fork_is_raised_with_its_traceback():
    with open_process_pool(lambda task: [1 / task], 1) as pool:
        with pytest.raises(ZeroDivisionError, match="1 / task"):
            pool(0)
        assert pool(4) == [0.25]
