"""Running a job: validate it, then predict, journal, draw and write each frame."""

from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import AbstractContextManager, ExitStack, closing
from functools import partial
from itertools import chain
from typing import Any

from bingped.boxes import Boxes
from bingped.errors import BingpedError
from bingped.frames.reading import read_source_header
from bingped.frames.regions import Region
from bingped.jobs.checks import check_inputs_are_safe, check_options, check_outputs, is_resumable
from bingped.jobs.cluster import open_cluster_executor
from bingped.jobs.count_report import CountReport
from bingped.jobs.executor import Executor, TaskChain, Worker
from bingped.jobs.inputs import find_sources, select_images
from bingped.jobs.job import Job
from bingped.jobs.journal import Journal, record_job
from bingped.jobs.local import keep_freed_memory, open_local_executor
from bingped.jobs.outputs import Outputs
from bingped.jobs.planning import plan_detection, plan_tracking
from bingped.jobs.postprocessing import Videos, join_outcomes, refine_outcomes
from bingped.jobs.sequences import group_sequences
from bingped.jobs.statistics import JobStatistics, estimate_frame_count
from bingped.jobs.tasks import FrameWorker, Outcome, create_stream_task, select_remaining
from bingped.jobs.tracking import TrackingWorker
from bingped.jobs.view import View
from bingped.jobs.visualizer import Visualizer, attach_frames
from bingped.runtime.files import check_writable, is_device, lock_output, write_atomically
from bingped.runtime.parallel import PREFETCH_TASK_COUNT, get_cpu_count
from bingped.runtime.progress import SILENT, Progress
from bingped.writers import choose_format

# With fewer frames for each worker, forking takes longer than it saves.
_MIN_FRAMES_PER_PROCESS = 100
# Finished tasks of a drawn video hold their frames until the encoder takes them.
_MAX_PENDING_DRAWN_TASKS = 2


class Runner:
    """The constructor validates `job`, before any model is loaded. A call runs it, once.

    `stream` is the job's camera or stream, and `count_report` a tracking job's counts. Either may be None.
    """

    def __init__(self, job: Job, progress: Progress = SILENT) -> None:
        self._job, self._progress, self._statistics = job, progress, JobStatistics()
        self._region = Region(job.region, job.exclude)
        inputs = find_sources(job.inputs, job.images, fps=job.fps, datasets=not job.track, progress=progress)
        self._format = choose_format(job.output, job.format)
        sources, mask_paths = inputs, self._region.files
        self.count_report = CountReport(job) if job.track else None
        if self.count_report:
            sources = list(group_sequences(inputs, job.fps, is_mot_output=self._format.startswith("mot")))
            zones = self.count_report.counter.zones.values()
            mask_paths = [*mask_paths, *(path for zone in zones for path in zone.region.files)]
        videos = sources[:1] if job.join else sources
        self._visualizer = Visualizer.from_job(job, videos, self._region) if job.draw else None
        drawn_paths = map(self._visualizer.get_output_path, videos) if self._visualizer else ()
        check_inputs_are_safe(job, inputs, mask_paths, drawn_paths)
        self._sources = sources = select_images(sources, job.span)
        videos = sources[:1] if job.join else sources
        check_outputs(job, videos, self._format)
        if job.counts:
            check_writable(job.counts)
        if self._visualizer:
            self._visualizer.check_outputs(videos, job.overwrite)
        check_options(job, sources)

        self.stream = None
        if sources[0].kind == "stream":
            from bingped.frames.streams import Stream  # Deferred, since images do not need FFmpeg.

            self.stream = Stream(sources[0], job.span, job.reconnect, progress)
        self._outputs = Outputs(job, self.stream, self._statistics.failures, progress)
        self._frame_count = estimate_frame_count(sources, job.span)
        self._has_videos = any(source.kind == "video" for source in sources)
        self._is_refined = job.track and not job.online and not self.stream

    def __call__(
        self,
        predictor: Callable[..., Boxes],
        may_fork: bool = False,
        arguments: Mapping[str, Any] | None = None,
        tracker: Callable[..., Any] | None = None,
    ) -> JobStatistics:
        """Call `predictor(image, **arguments)` on every frame. A failed input does not stop the others.

        A tracking job calls `tracker(predictor, fps=..., **arguments)` to make a tracker for each video.
        Pass `may_fork` only if this process runs no other threads and holds no GPU.
        """
        job, sources, visualizer, stream = self._job, self._sources, self._visualizer, self.stream
        keep_freed_memory()
        with ExitStack() as stack:
            # Fork before opening any output, or the children would inherit its descriptor.
            worker_count = self._get_worker_count()
            worker = self._create_worker(predictor, arguments or {}, tracker, worker_count)
            executor = stack.enter_context(self._open_executor(worker, worker_count, may_fork))
            paths = [job.output, job.people, job.counts]
            if visualizer:
                stack.enter_context(visualizer.prepare_directory())
                if visualizer.input_root is None or stream:
                    paths.append(visualizer.get_output_path(sources[0]))
            for path in paths:
                if path and not is_device(path):
                    stack.enter_context(lock_output(path))
            if stream:
                stack.callback(stream.stop)
            journal = None
            if is_resumable(job, sources):
                journal = Journal(job, self._format, sources, str(self._region))
                stack.enter_context(record_job(journal, self._progress))
            outcomes = stack.enter_context(closing(self._generate_outcomes(executor, journal)))
            self._write_outputs(self._process_outcomes(outcomes, predictor, arguments or {}, stack))
        self._statistics.dropped_count = stream.dropped if stream else 0
        return self._statistics

    def _get_worker_count(self) -> int:
        """The number of local workers that the job can occupy. A tracker needs a whole video."""
        job, source_count = self._job, 1 if self._job.join else len(self._sources)
        if job.cluster:
            return 0
        if source_count == 1 and (job.track or not self._has_videos):
            return 1
        worker_count = job.jobs or get_cpu_count()
        return min(worker_count, source_count) if job.track else worker_count

    def _create_worker(
        self,
        predictor: Callable[..., Boxes],
        arguments: Mapping[str, Any],
        tracker: Callable[..., Any] | None,
        worker_count: int,
    ) -> Worker:
        job = self._job
        heights = job.settings.get("min_height"), job.settings.get("max_height")
        create_view = partial(View, region=self._region, heights=heights, rotate=job.rotate)
        if tracker:
            # Refinement delays the outcomes by some seconds, whose frames would take too much memory.
            keep_frames = bool(job.draw) and worker_count == 1 and not self._is_refined
            return TrackingWorker(
                predictor, partial(tracker, **arguments), create_view, job.every, keep_frames
            )
        draw_image = self._visualizer.draw_image if self._visualizer else None
        keep_frames = bool(job.draw) and worker_count > 0
        return FrameWorker(partial(create_view(predictor), **arguments), draw_image, keep_frames)

    def _open_executor(
        self, worker: Worker, worker_count: int, may_fork: bool
    ) -> AbstractContextManager[Executor]:
        job = self._job
        if job.cluster:
            return open_cluster_executor(worker, job.cluster, self._progress)
        is_long = self._frame_count is None or self._frame_count >= _MIN_FRAMES_PER_PROCESS * worker_count
        fork = may_fork and worker_count > 1 and is_long and not any(source.piped for source in self._sources)
        max_pending = (
            _MAX_PENDING_DRAWN_TASKS
            if job.draw and self._has_videos and not job.track
            else PREFETCH_TASK_COUNT
        )
        return open_local_executor(worker, worker_count, fork=fork, spool=job.track, max_pending=max_pending)

    def _plan_chains(self, executor: Executor, last: Outcome | None) -> Iterable[TaskChain]:
        """The chains for the frames after the `last` journaled outcome."""
        job, sources = self._job, self._sources
        selections = select_remaining(last, sources, job.span)
        if self.stream:
            return [TaskChain([create_stream_task(sources[0], self.stream)], is_local=True)]
        if not job.track:
            return plan_detection(executor, selections, len(sources), bool(job.draw) and self._has_videos)
        prefetch = executor.local_worker_count == 1 and (job.jobs or get_cpu_count()) > 1
        return plan_tracking(
            executor, selections, last.checkpoint if last else b"", prefetch=prefetch, join=job.join
        )

    def _generate_outcomes(self, executor: Executor, journal: Journal | None) -> Generator[Outcome]:
        """Replay the journal, then yield new outcomes and append them to it."""
        statistics, last = self._statistics, None
        for last in journal.replay_outcomes() if journal else ():
            statistics.resumed_count += not isinstance(last.result, str)
            yield last
        resumed_count = statistics.resumed_count
        if self._job.resume:
            self._progress.log_message(
                f"Resuming after {resumed_count:,} frames."
                if resumed_count
                else "Nothing to resume; starting."
            )
        remaining_count = self._frame_count and self._frame_count - resumed_count
        with closing(executor.run_chains(self._plan_chains(executor, last))) as outcomes:
            for outcome in self._progress.track(outcomes, "Frames", remaining_count):
                if journal:
                    journal.append_outcome(outcome)
                yield outcome

    def _process_outcomes(
        self, outcomes: Iterable[Outcome], predictor: Any, arguments: Mapping[str, Any], stack: ExitStack
    ) -> Iterable[Outcome]:
        """Apply the stages that the job needs: refinement, joining, counting and drawing."""
        job, stream, visualizer = self._job, self.stream, self._visualizer
        videos = Videos(job, self._sources, (lambda _: stream.header) if stream else read_source_header)
        if self._is_refined:
            view = View(predictor, self._region, rotate=job.rotate)
            outcomes = refine_outcomes(
                outcomes, videos, view, predictor.resolve_min_score(arguments.get("min_score"))
            )
        if visualizer:
            outcomes = attach_frames(outcomes, self._sources, job.span)
        if job.join:
            outcomes = join_outcomes(outcomes, videos, job.every)
        if self.count_report:
            outcomes = self.count_report.count_outcomes(outcomes, videos)
        if visualizer:
            drawn = visualizer.draw_videos(outcomes, videos, self._outputs, self.count_report)
            outcomes = stack.enter_context(closing(drawn))
        return outcomes

    def _write_outputs(self, outcomes: Iterable[Outcome]) -> None:
        job, stream, statistics = self._job, self.stream, self._statistics
        results = statistics.collect_results(outcomes, self._sources, self._progress)
        first = next(results, None)
        if first is None:  # Raise before the writer starts, so that an existing output is preserved.
            cause = "stopped before the first" if stream and stream.stopped else "--start is past the end"
            raise BingpedError(f"no frames: {'no input could be read' if statistics.failures else cause}")
        all_results, report = chain([first], results), self.count_report
        if report and job.counts and stream and stream.live and not is_device(job.counts):
            # A live job may run for months, so its counts must survive a crash.
            with (counts_path := self._outputs.resolve_destination(job.counts)).open("wb") as file:
                self._outputs.write_results(report.append_counts(all_results, file), self._format)
            with write_atomically(counts_path) as temporary_path:
                temporary_path.write_bytes(b"".join(report.encode_counts()))
        else:
            self._outputs.write_results(all_results, self._format)
            if report and job.counts:
                self._outputs.write(job.counts, report.encode_counts())
        if report and job.people:
            self._outputs.write(job.people, report.encode_people())
