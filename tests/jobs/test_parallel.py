import threading
import time
import tracemalloc
from pathlib import Path

import pytest

from bingped import Boxes
from bingped.frames.frame_range import ALL_FRAMES
from bingped.jobs.inputs import find_sources
from bingped.jobs.job import Job
from bingped.jobs.local import LocalExecutor
from bingped.jobs.planning import plan_detection
from bingped.jobs.runner import Runner
from bingped.jobs.tasks import FrameWorker, Selection

VIDEOS = Path(__file__).parents[1] / "frames" / "videos"


@pytest.fixture(params=["photos", "video", "variable-rate.mp4", "b-frames.avi", "plain.mp4"])
def source(request):
    return VIDEOS / request.param if "." in request.param else request.getfixturevalue(request.param)


def test_every_job_count_gives_the_same_bytes(bingped, source):
    one, three = (bingped("extract", source, "--every", 2, "--jobs", jobs).stdout for jobs in (1, 3))
    assert one == three != ""


@pytest.mark.parametrize("name", ["photos", "video"])
def test_two_jobs_work_at_the_same_time(request, name):
    barrier, thread_ids = threading.Barrier(2, timeout=60), set()

    def predict(image):
        if threading.get_ident() not in thread_ids:
            thread_ids.add(threading.get_ident())
            barrier.wait()
        return Boxes.empty()

    Runner(Job([request.getfixturevalue(name)], Path("out.csv"), jobs=2))(predict)
    assert len(thread_ids) == 2


def test_workers_wait_for_a_slow_reader_and_stop_when_it_leaves(photos):
    calls = []
    sources = find_sources([photos] * 20)
    selections = [Selection(index, source, ALL_FRAMES) for index, source in enumerate(sources)]
    executor = LocalExecutor(FrameWorker(lambda image: calls.append(0) or Boxes.empty()), 2)
    outcomes = executor.run_chains(plan_detection(executor, selections, len(selections), draws_videos=False))
    next(outcomes)
    time.sleep(0.7)
    outcomes.close()
    assert len(calls) <= 17 * 32 < len(selections)


def test_an_error_in_a_worker_ends_the_job(photos):
    with pytest.raises(ZeroDivisionError):
        Runner(Job([photos], Path("out.csv"), jobs=2))(lambda image: 1 / 0)
    assert list(Path().iterdir()) == []


def test_memory_does_not_grow_with_the_frames(video, paper, small_frame):
    boxes = paper(small_frame(0))

    def measure_peak_memory(frames):
        tracemalloc.start()
        Runner(Job([video], Path("out.jsonl"), end=frames, jobs=1))(lambda image: boxes[::-1])
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak_bytes

    assert measure_peak_memory(2400) - measure_peak_memory(400) < 2000 * boxes.xyxy.nbytes / 4
