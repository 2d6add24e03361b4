"""The executor for this machine's cores: the calling thread, a thread pool, or forked processes."""

import ctypes
import pickle
import sys
import threading
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import batched, takewhile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from bingped.jobs.executor import TaskChain, Worker
from bingped.jobs.process_pool import ProcessPool, open_process_pool
from bingped.jobs.tasks import Outcome, Selection, Task, create_tasks
from bingped.runtime.parallel import PREFETCH_TASK_COUNT, chain_in_threads

_SPOOL_BATCH_SIZE = 16
_POLL_INTERVAL = 0.02
# From glibc's malloc.h, and the largest threshold that mallopt(3) accepts on 64-bit systems.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _MAX_MMAP_THRESHOLD = -1, -3, 32 << 20


@dataclass(frozen=True)
class LocalExecutor:
    """An `Executor` with one thread for each worker. A thread delegates to `pool`, if there is one.

    At most `max_pending` chains for each worker are ahead of the consumer. Their outcomes are buffered in
    memory, or with `spool` in temporary files, which suits long chains and is read while they run.
    """

    worker: Worker
    local_worker_count: int
    pool: ProcessPool | None = None
    spool: bool = False
    max_pending: int = PREFETCH_TASK_COUNT

    def create_tasks(self, groups: Iterable[list[Selection]]) -> Iterator[list[Task]]:
        """Yield the tasks of each group."""
        return map(create_tasks, groups)

    def run_chains(self, chains: Iterable[TaskChain]) -> Generator[Outcome]:
        """Yield the outcomes of `chains` in order."""
        if self.spool and self.local_worker_count > 1:
            return self._run_spooled(chains)
        return chain_in_threads(
            self._dispatch, chains, self.local_worker_count, self.max_pending, self._stop_pool
        )

    def _dispatch(self, chain: TaskChain, spool_path: Path | None = None) -> Iterable[Any]:
        # Sending pixels to a process would cost more than contention for the GIL does.
        if self.pool and not chain.is_local:
            return self.pool((chain, spool_path))
        return _run_chain(self.worker, (chain, spool_path))

    def _stop_pool(self) -> None:
        if self.pool:
            self.pool.stop_tasks()

    def _run_spooled(self, chains: Iterable[TaskChain]) -> Generator[Outcome]:
        stop_event, worker_count = threading.Event(), self.local_worker_count

        def write_spool(chain: TaskChain, path: Path) -> object:
            return list(takewhile(lambda _: not stop_event.is_set(), self._dispatch(chain, path)))

        with TemporaryDirectory(prefix="bingped-") as directory, ThreadPoolExecutor(worker_count) as threads:
            pending: deque[tuple[Path, Future[object]]] = deque()
            try:
                for index, chain in enumerate(chains):
                    (path := Path(directory, str(index))).touch()
                    pending.append((path, threads.submit(write_spool, chain, path)))
                    if len(pending) > self.max_pending * worker_count:
                        yield from _read_spool(*pending.popleft())
                while pending:
                    yield from _read_spool(*pending.popleft())
            finally:
                stop_event.set()
                self._stop_pool()
                threads.shutdown(cancel_futures=True)


@contextmanager
def open_local_executor(
    worker: Worker, worker_count: int, *, fork: bool, spool: bool, max_pending: int
) -> Iterator[LocalExecutor]:
    """A `LocalExecutor`. With `fork` it has a process pool, on platforms that allow one."""
    with open_process_pool(partial(_run_chain, worker), worker_count) if fork else nullcontext() as pool:
        yield LocalExecutor(worker, worker_count, pool, spool, max_pending)


def keep_freed_memory() -> None:
    """Stop glibc from returning each frame's buffers to the system, which can cost a third of the time.

    It sets the limits that glibc's dynamic thresholds can reach. Those are disabled on a Dask worker, whose
    environment has `MALLOC_TRIM_THRESHOLD_`.
    """
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_MMAP_THRESHOLD, _MAX_MMAP_THRESHOLD)
        mallopt(_M_TRIM_THRESHOLD, 2 * _MAX_MMAP_THRESHOLD)


def _run_chain(worker: Worker, request: tuple[TaskChain, Path | None]) -> Iterator[Outcome | None]:
    """Yield a chain's outcomes. With a spool path, append them to it and yield None after each batch."""
    chain, spool_path = request
    outcomes = worker(chain.tasks, chain.checkpoint)
    if spool_path is None:
        yield from outcomes
        return
    with spool_path.open("ab") as file:
        for batch in batched(outcomes, _SPOOL_BATCH_SIZE, strict=False):
            data = pickle.dumps(batch)
            file.write(len(data).to_bytes(8) + data)
            file.flush()
            yield None


def _read_spool(path: Path, writer: Future[object]) -> Iterator[Outcome]:
    """Read a file of length-prefixed batches while `writer` appends to it."""
    with path.open("rb") as file:
        while True:
            is_complete, offset = writer.done(), file.tell()
            prefix = file.read(8)
            if len(prefix) == 8 and len(data := file.read(length := int.from_bytes(prefix))) == length:
                yield from pickle.loads(data)
            elif is_complete:
                break
            else:
                file.seek(offset)
                wait([writer], _POLL_INTERVAL)
    path.unlink()
    writer.result()
