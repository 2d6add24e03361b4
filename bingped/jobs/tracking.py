"""The worker of a tracking job, which passes a video's frames to one tracker in order."""

from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass
from itertools import chain
from typing import Any

from bingped.boxes import Boxes
from bingped.frames.frame import DEFAULT_FPS
from bingped.jobs.checkpoints import dump_tracker, load_tracker
from bingped.jobs.tasks import FrameWorker, Outcome, Task
from bingped.jobs.view import View

# Frames between checkpoints. A large checkpoint lengthens the interval, to limit the bytes per frame.
_CHECKPOINT_INTERVAL, _MAX_CHECKPOINT_BYTES_PER_FRAME = 100, 1000


@dataclass(frozen=True)
class TrackingWorker:
    """A `Worker`. `create_tracker(detector, fps=...)` makes a video's tracker, and `create_view` wraps it.

    `every` is the job's `--every`. `keep_frames` sets `Outcome.frame`.
    """

    detector: Any
    create_tracker: Callable[..., Callable[..., Boxes]]
    create_view: Callable[[Any], View]
    every: int = 1
    keep_frames: bool = False

    def __call__(self, tasks: Iterable[Task], checkpoint: bytes = b"") -> Generator[Outcome, None, bytes]:
        """Yield the outcomes of one video's `tasks`, from `checkpoint` if any. Return the last checkpoint."""
        tasks = iter(tasks)
        if (first_task := next(tasks, None)) is None:
            return checkpoint
        if checkpoint:
            tracker = load_tracker(checkpoint, self.detector)
        else:
            tracker = self.create_tracker(self.detector, fps=(first_task[0].fps or DEFAULT_FPS) / self.every)
        view, remaining_count = self.create_view(tracker), _CHECKPOINT_INTERVAL
        worker = FrameWorker(lambda frame: view(frame, time=frame.time), keep_frames=self.keep_frames)
        is_resumable = first_task[0].source.kind != "stream"
        for outcome in worker(chain([first_task], tasks)):
            remaining_count -= 1
            if remaining_count <= 0 and is_resumable and not isinstance(outcome.result, str):
                outcome = outcome._replace(checkpoint=dump_tracker(tracker, self.detector))
                remaining_count = max(
                    _CHECKPOINT_INTERVAL, len(outcome.checkpoint) // _MAX_CHECKPOINT_BYTES_PER_FRAME
                )
            yield outcome
        return dump_tracker(tracker, self.detector)
