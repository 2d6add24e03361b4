"""The executor for Dask Distributed. Workers read the files, and return only boxes."""

import pickle
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import cv2

from bingped.errors import BingpedError
from bingped.jobs.executor import TaskChain, Worker
from bingped.jobs.local import keep_freed_memory
from bingped.jobs.tasks import Outcome, Selection, Task, create_tasks
from bingped.runtime.progress import Progress

_PENDING_PER_THREAD = 4
_CONNECT_TIMEOUT, _POLL_INTERVAL = 10, 1
# Seconds without any worker: enough to restart one, or for a cloud to replace its machine.
_WORKER_TIMEOUT = 300


class ClusterExecutor:
    """An `Executor` on a Dask `client`. The scheduler reassigns the tasks of a lost worker."""

    local_worker_count = 0

    def __init__(self, client: Any, worker: Worker, address: str, progress: Progress) -> None:
        self._client, self._address, self._progress = client, address, progress
        self._remote_worker = self._upload(worker)

    def create_tasks(self, groups: Iterable[list[Selection]]) -> Iterator[list[Task]]:
        """Yield the tasks of each group."""
        directory = str(Path.cwd())
        return self._gather(groups, lambda group, rank: [self._submit(create_tasks, group, rank, directory)])

    def run_chains(self, chains: Iterable[TaskChain]) -> Generator[Outcome]:
        """Yield the outcomes of `chains` in order. Each task passes its checkpoint to the next."""

        def submit_chain(chain: TaskChain, rank: int) -> list[Any]:
            futures, previous = [], self._upload((None, chain.checkpoint)) if chain.checkpoint else None
            for task in chain.tasks:
                futures.append(previous := self._submit(_run_task, task, rank, self._remote_worker, previous))
            return futures

        for outcomes, _ in self._gather(chains, submit_chain):
            yield from outcomes

    def _count_threads(self) -> int:
        return sum(self._client.nthreads().values())

    def _upload(self, value: Any) -> Any:
        """A future of `value`. It is a task, which the scheduler can repeat after losing every worker."""
        return self._client.submit(pickle.loads, pickle.dumps(value), pure=False)

    def _submit(self, function: Callable[..., Any], item: Any, rank: int, *arguments: Any) -> Any:
        """Start `function(item, *arguments)`. Tasks with a lower `rank` run first."""
        # Outside a partial, Dask would traverse the item for futures and rebuild its tuples.
        return self._client.submit(partial(function, item), *arguments, pure=False, priority=-rank)

    def _gather[T](self, items: Iterable[T], submit: Callable[[T, int], list[Any]]) -> Iterator[Any]:
        """Yield the results of the futures of each item in order, with a bounded number of items pending."""
        pending: deque[deque[Any]] = deque()

        def pop_results() -> Iterator[Any]:
            futures = pending.popleft()
            while futures:
                yield self._wait_for_result(futures.popleft())

        for rank, item in enumerate(items):
            if rank % 100 == 0:  # The number of workers can change.
                max_pending = _PENDING_PER_THREAD * max(1, self._count_threads())
            pending.append(deque(submit(item, rank)))
            while len(pending) > max_pending or (pending and all(future.done() for future in pending[0])):
                yield from pop_results()
        while pending:
            yield from pop_results()

    def _wait_for_result(self, future: Any) -> Any:
        """Unlike Dask, raise BingpedError after `_WORKER_TIMEOUT` seconds without a worker."""
        deadline = None
        while True:
            try:
                return future.result(_POLL_INTERVAL)  # The timeout does not apply to the transfer.
            except TimeoutError:
                if future.done():
                    return future.result()
            if self._count_threads():
                deadline = None
            elif deadline is None:
                deadline = time.monotonic() + _WORKER_TIMEOUT
                self._progress.log_message(
                    f"Every worker is lost. Waiting {_WORKER_TIMEOUT} s for one to join {self._address}."
                )
            elif time.monotonic() > deadline:
                raise BingpedError(f"the cluster at {self._address} lost every worker")


@contextmanager
def open_cluster_executor(worker: Worker, address: str, progress: Progress) -> Iterator[ClusterExecutor]:
    """Connect to the scheduler at `address`, and wait until it has a worker."""
    try:
        import distributed
    except ImportError as error:
        raise BingpedError("--cluster needs Dask: install bingped with its `cluster` extra") from error
    try:
        client = distributed.Client(address, timeout=_CONNECT_TIMEOUT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise BingpedError(f"{address}: cannot connect to a Dask scheduler ({error})") from error
    with client:
        if not client.nthreads():
            progress.log_message(f"Waiting for a worker. Start one with: dask worker {address}")
            client.wait_for_workers(1)
        try:
            yield ClusterExecutor(client, worker, address, progress)
        except (distributed.KilledWorker, distributed.CancelledError, ImportError) as error:
            raise BingpedError(f"the cluster at {address} failed: {error}") from error


def _run_task(task: Task, worker: Worker, previous: tuple[Any, bytes] | None) -> tuple[list[Outcome], bytes]:
    """The outcomes of `task` and the checkpoint after it. `previous` is the same for the preceding task."""
    cv2.setNumThreads(1)
    keep_freed_memory()
    outcomes, generator = [], worker([task], previous[1] if previous else b"")
    while True:
        try:
            outcomes.append(next(generator))
        except StopIteration as stop:
            return outcomes, stop.value
