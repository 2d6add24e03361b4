"""Running the job of `extract`, `detect` or `track`."""

import gc
import os
import signal
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from bingped.errors import BingpedError
from bingped.jobs.job import Job
from bingped.runtime.progress import format_count

from .console import ConsoleProgress, announce_compile, console
from .job_options import JobOptions


def run_job(
    options: JobOptions,
    load: Callable[[], Any],
    arguments: dict[str, Any],
    *,
    models: list[Path],
    settings: dict[str, Any],
    **extras: Any,
) -> None:
    """Check the job, `load` the model, and call it with `arguments` on every frame.

    `models`, `settings` and `extras` are fields of `Job`.
    """
    with _disable_gc():
        from bingped.jobs.runner import Runner

        output = None if options.output == Path("-") else options.output
        job = Job(
            inputs=options.inputs,
            output=output,
            format=options.format,
            every=options.every,
            start=options.start,
            end=options.end,
            fps=options.fps,
            rotate=options.rotate,
            region=options.region,
            exclude=options.exclude,
            draw=options.draw,
            jobs=options.jobs,
            cluster=options.cluster,
            resume=options.resume,
            overwrite=options.overwrite,
            reconnect=options.reconnect,
            models=models,
            settings=options.proposer_options | arguments | settings,
            **extras,
        )
        # Results on the terminal would corrupt a progress bar.
        runner = Runner(job, ConsoleProgress("frames", live=output is not None or not sys.stdout.isatty()))
        predictor, tracker = load(), import_module("frp").Tracker if job.track else None
        if not job.cluster:
            (tracker(predictor) if tracker else predictor).warm_up(announce_compile)

    warnings.filterwarnings("ignore", module="PIL")  # It only reads sizes, and the pixel limit is our own.
    start_time, on_cpu = time.monotonic(), settings.get("device", "cpu").lower() == "cpu"
    try:
        with _handle_interrupts(runner.stream.stop if runner.stream else None):
            statistics = runner(predictor, on_cpu, arguments, tracker)
    except BrokenPipeError as error:
        # A reader such as `head` has closed the pipe. Python must not try to flush the rest as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if job.outputs:
            raise BingpedError("the reader of the output closed it, so the job is unfinished") from error
        return
    seconds = time.monotonic() - start_time
    rate = (statistics.frame_count - statistics.resumed_count) / seconds
    dropped = f"; {statistics.dropped_count:,} dropped" if statistics.dropped_count else ""
    console.log_message(
        f"{format_count(statistics.frame_count, 'frame')} in {seconds:.2f} s, {rate:,.1f} frames/s{dropped}"
    )
    if runner.count_report:
        console.log_message(runner.count_report.format_summary())
    if statistics.failures:
        raise BingpedError(
            f"{format_count(len(statistics.failures), 'input')} could not be read in full; see above"
        )


@contextmanager
def _disable_gc() -> Iterator[None]:
    """Importing Numba makes many objects and no garbage, so collecting, now or at exit, only wastes time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def _handle_interrupts(stop: Callable[[], None] | None) -> Iterator[None]:
    """Treat `kill` like Ctrl-C. The first one calls `stop` if there is one; otherwise the command exits."""

    def handle_signal(signal_number: int, _: object) -> None:
        nonlocal stop
        if stop is None:
            sys.exit(128 + signal_number)
        stop()
        stop = None

    previous_handlers = {
        signal_number: signal.signal(signal_number, handle_signal)
        for signal_number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)
