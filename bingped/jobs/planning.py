"""Turning a job's selections into task chains, for detection and for tracking."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

from bingped.jobs.executor import Executor, TaskChain
from bingped.jobs.tasks import Selection, Task, create_tasks, decode_batches, group_selections
from bingped.runtime.parallel import PREFETCH_TASK_COUNT, prefetch_items

_MAX_IMAGES_PER_TASK = 32
# With fewer segments, threads would be idle while the last one runs.
_MIN_SEGMENT_COUNT = 8


def plan_detection(
    executor: Executor, selections: Iterable[Selection], source_count: int, draws_videos: bool
) -> Iterator[TaskChain]:
    """One chain for each task, since frames are independent.

    With several local workers, some videos are decoded here and distributed in batches: unsplittable ones,
    those with too few segments to occupy the workers, and drawn ones, whose segments would not fit in memory.
    """
    worker_count, max_images = executor.local_worker_count, _MAX_IMAGES_PER_TASK
    if worker_count:
        max_images = min(max_images, 1 + source_count // (PREFETCH_TASK_COUNT * worker_count))
    for tasks in executor.create_tasks(group_selections(selections, max_images)):
        needs_batches = draws_videos or (source_count < worker_count and len(tasks) < _MIN_SEGMENT_COUNT)
        for task in tasks:
            chunk = task[0]
            if worker_count > 1 and chunk.source.kind == "video" and (chunk.is_unsplittable or needs_batches):
                yield from (TaskChain([batch], is_local=True) for batch in decode_batches(chunk))
            else:
                yield TaskChain([task])


def plan_tracking(
    executor: Executor, selections: Iterable[Selection], checkpoint: bytes, *, prefetch: bool, join: bool
) -> Iterator[TaskChain]:
    """One chain for each video, the first from `checkpoint`. With `join`, all selections are one video.

    With `prefetch`, another thread decodes.
    """
    videos = [list(selections)] if join else group_selections(selections, 1)
    plans: Iterable[Iterable[Task]]
    if executor.local_worker_count:
        plans = (_VideoTasks(video, prefetch) for video in videos)
    elif join:
        plans = (chain.from_iterable(executor.create_tasks(group_selections(video, 1))) for video in videos)
    else:
        plans = executor.create_tasks(videos)
    for tasks in plans:
        yield TaskChain(tasks, checkpoint)
        checkpoint = b""


@dataclass(frozen=True)
class _VideoTasks:
    """A picklable, lazy list of tasks, since splitting a video scans its packets."""

    selections: list[Selection]
    prefetch: bool

    def __iter__(self) -> Iterator[Task]:
        tasks = (task for selection in self.selections for task in create_tasks([selection]))
        if self.prefetch:
            return prefetch_items(batch for (chunk,) in tasks for batch in decode_batches(chunk))
        return tasks
