import os
import resource
import shutil
import signal
import time
from contextlib import suppress
from itertools import count
from pathlib import Path

import pytest

from bingped import BingpedError
from bingped.frames.video import read_header
from bingped.jobs.job import Job
from bingped.jobs.runner import Runner
from bingped.runtime.model_file import locate_model
from bingped.writers import FORMATS, choose_format, writes_directory

JOURNAL = Path("out.csv.resume")


def interrupt_job(job, predict, after):
    calls = count()

    def predict_or_interrupt(image):
        if next(calls) >= after:
            raise KeyboardInterrupt
        return predict(image)

    with pytest.raises(KeyboardInterrupt):
        Runner(job)(predict_or_interrupt)


def read_files(path):
    return {file.relative_to(path): file.read_bytes() for file in (path, *path.rglob("*")) if file.is_file()}


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL, "full disk"])
def test_an_interrupted_job_resumes_to_the_same_bytes(bingped, start, wait_for_bytes, photos, video, ending):
    arguments = "extract", photos, video, "--model", "paper", "--top", 5, "--end", 1500
    Path("out.csv").write_text("the last run's")
    if ending == "full disk":
        limit = (100_000, 100_000)
        process = start(
            "bingped",
            *arguments,
            "-o",
            "out.csv",
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit),
        )
    else:
        process = start("bingped", *arguments, "-o", "out.csv", "--jobs", 2)
        wait_for_bytes(JOURNAL, 30_000)
        process.send_signal(ending)
    message = process.communicate(timeout=60)[1]
    assert process.returncode == {signal.SIGINT: 130, signal.SIGTERM: 143, signal.SIGKILL: -9}.get(ending, 1)
    assert ending == signal.SIGKILL or "--resume" in message
    assert ("no room" in message) == (ending == "full disk")
    assert "Traceback" not in message
    assert Path("out.csv").read_text() == "the last run's"

    assert "Resuming after" in bingped(*arguments, "-o", "out.csv", "--resume", "--jobs", 1).stderr
    assert [path.name for path in Path().iterdir()] == ["out.csv"]
    assert Path("out.csv").read_text() == bingped(*arguments, "--format", "csv").stdout


@pytest.mark.parametrize("format", sorted(set(FORMATS) - {"caltech"}))
def test_every_format_resumes_without_redoing_a_frame(photos, paper, format):
    uninterrupted, interrupted = (
        Job([photos], Path(name), format, end=12, jobs=1, resume=True) for name in "ab"
    )
    Runner(uninterrupted)(paper)
    interrupt_job(interrupted, paper, after=5)
    interrupt_job(interrupted, paper, after=3)
    assert Runner(interrupted)(paper).resumed_count == 8
    assert read_files(Path("b")) == read_files(Path("a")) != {}
    assert Path("b").is_dir() == writes_directory(choose_format(Path("new"), format))


@pytest.mark.parametrize("damage", [lambda data: data[:-7], lambda data: data[:-7] + bytes(4000)])
def test_a_torn_record_is_recomputed(video, paper, damage):
    uninterrupted, interrupted = (
        Job([video], Path(name), every=100, jobs=1, resume=True) for name in ("a.csv", "out.csv")
    )
    Runner(uninterrupted)(paper)
    interrupt_job(interrupted, paper, after=10)
    JOURNAL.write_bytes(damage(JOURNAL.read_bytes()))
    interrupt_job(interrupted, paper, after=4)
    assert Runner(interrupted)(paper).resumed_count == 13
    assert Path("out.csv").read_bytes() == Path("a.csv").read_bytes()


def test_a_resumed_job_still_reports_earlier_failures_and_draws_whole_videos(video, paper):
    job = Job(["missing.jpg", video], Path("out.csv"), end=20, draw=Path("drawn"), jobs=1, resume=True)
    interrupt_job(job, paper, after=10)
    assert Runner(job)(paper).failures == {0: "missing.jpg: No such file or directory"}
    assert [read_header(path).frames for path in Path("drawn").rglob("*.mp4")] == [20]


@pytest.fixture
def interrupted_command(bingped, photos, monkeypatch):
    shutil.copytree(photos, "in")
    shutil.copy(locate_model("paper", "proposer"), "mine.npz")
    arguments = "extract", "in", "--end", 9, "--model", "mine.npz", "-o", "out.csv"
    with monkeypatch.context() as patch, suppress(ZeroDivisionError):
        patch.setattr("bingped.jobs.outputs.write_results", lambda results, *_, **__: [next(results), 1 / 0])
        bingped(*arguments)
    return arguments


@pytest.mark.parametrize(
    ("change", "expected_message"),
    [
        (["--top", 99], "--top"),
        (["--threshold", 0.5], "--threshold"),
        (["--format", "jsonl"], "--format"),
        (["--every", 2], "--every"),
        (lambda: Path("mine.npz").write_bytes(Path("mine.npz").read_bytes() + b"\0"), "the model"),
        (lambda: shutil.copy("in/001.jpg", "in/000.jpg"), "the input files"),
        (lambda: Path("in/003.jpg").unlink(), "the input files"),
    ],
)
def test_resuming_another_job_is_refused(bingped, interrupted_command, change, expected_message):
    journal = JOURNAL.read_bytes()
    if callable(change):
        change()
    message = bingped(
        *interrupted_command, *([] if callable(change) else change), "--resume", status=1
    ).stderr
    assert "cannot resume" in message and expected_message in message
    assert JOURNAL.read_bytes() == journal


def test_forgetting_resume_does_not_discard_a_long_journal(bingped, interrupted_command):
    os.utime(JOURNAL, (time.time() + 100,) * 2)
    assert "add --resume" in bingped(*interrupted_command, status=1).stderr
    os.utime(JOURNAL)
    assert "Resuming" not in bingped(*interrupted_command).stderr


def test_a_file_that_is_no_journal_is_left_alone(bingped, photos):
    JOURNAL.write_text("my notes")
    assert "move it away" in bingped("extract", photos, "-o", "out.csv", status=1).stderr
    assert JOURNAL.read_text() == "my notes"


def test_two_jobs_cannot_write_one_output(photos, paper):
    job = Job([photos], Path("out.csv"), end=1)

    def predict(image):
        with pytest.raises(BingpedError, match="another bingped job"):
            Runner(job)(paper)
        return paper(image)

    assert Runner(job)(predict).frame_count == 1
