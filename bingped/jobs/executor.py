"""The interface between a job and the threads, processes or cluster that run it."""

from collections.abc import Callable, Generator, Iterable, Iterator
from typing import NamedTuple, Protocol

from bingped.jobs.tasks import Outcome, Selection, Task

# Yields the outcomes of some tasks, starting from a checkpoint or b"", and returns the checkpoint after them.
Worker = Callable[[Iterable[Task], bytes], Generator[Outcome, None, bytes]]


class TaskChain(NamedTuple):
    """Tasks that must run in order, from `checkpoint`: one task for detection, and a video for tracking.

    `is_local` marks tasks that hold pixels or an open stream, and so stay in this process.
    """

    tasks: Iterable[Task]
    checkpoint: bytes = b""
    is_local: bool = False


class Executor(Protocol):
    """Runs one `Worker`."""

    @property
    def local_worker_count(self) -> int:
        """The number of workers on this machine, which is 0 for a cluster."""

    def create_tasks(self, groups: Iterable[list[Selection]]) -> Iterator[list[Task]]:
        """Yield the tasks of each group. They are created where the workers read the files."""

    def run_chains(self, chains: Iterable[TaskChain]) -> Generator[Outcome]:
        """Run `chains` concurrently, and yield their outcomes in order. Closing the generator stops them."""
