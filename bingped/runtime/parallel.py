"""Running work on several threads, with the results in order.

Decoding, the kernels and ONNX Runtime all release the GIL. Threads start at once and share one copy of the
models. joblib's pool is not used, since it neither waits for a slow reader nor stops in the middle of a task.
"""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import chain, takewhile

PREFETCH_TASK_COUNT = 8
_thread_limit: ContextVar[int | None] = ContextVar("thread_limit", default=None)


@contextmanager
def limit_threads(thread_count: int | None) -> Iterator[None]:
    """Make `get_cpu_count` and `map_in_threads` use `thread_count` threads in this block. None means all."""
    with _thread_limit.set(thread_count):
        yield


def get_cpu_count() -> int:
    """The number of cores that this process may use. A container's CPU quota and `limit_threads` count."""
    from joblib import cpu_count  # Not at the top: a single photo should not wait for joblib.

    return _thread_limit.get() or int(cpu_count())


def map_in_threads[T, R](function: Callable[[T], R], items: Iterable[T]) -> Generator[R]:
    """`map`, on all cores."""
    return chain_in_threads(lambda item: [function(item)], items, get_cpu_count())


def prefetch_items[T](items: Iterable[T], ahead: int = 3) -> Generator[T]:
    """Yield `items` while another thread makes the next `ahead` of them. No item may be None."""
    source, pool = iter(items), ThreadPoolExecutor(1)
    try:
        pending = deque(pool.submit(lambda: next(source, None)) for _ in range(ahead))
        while (item := pending.popleft().result()) is not None:
            pending.append(pool.submit(lambda: next(source, None)))
            yield item
    finally:
        pool.shutdown(cancel_futures=True)


def chain_in_threads[T, R](
    process_task: Callable[[T], Iterable[R]],
    tasks: Iterable[T],
    jobs: int,
    ahead: int = PREFETCH_TASK_COUNT,
    stop: Callable[[], None] | None = None,
) -> Generator[R]:
    """`chain.from_iterable(map(process_task, tasks))`, on `jobs` threads.

    Each thread gets at most `ahead` tasks ahead of the reader, so results do not accumulate. Closing the
    generator calls `stop`, ends each task after its current result, and waits for the threads.
    """
    if jobs == 1:
        yield from chain.from_iterable(map(process_task, tasks))
        return
    pool, closed = ThreadPoolExecutor(jobs), threading.Event()
    pending_slots = threading.Semaphore(2 * jobs)  # A task that waits for a thread may hold decoded frames.

    def submit_tasks() -> Iterator[Future[list[R]]]:
        for task in tasks:
            pending_slots.acquire()
            future = pool.submit(run_task, task)
            future.add_done_callback(lambda _: pending_slots.release())
            yield future

    def run_task(task: T) -> list[R]:
        return list(takewhile(lambda _: not closed.is_set(), process_task(task)))

    futures = prefetch_items(submit_tasks(), ahead * jobs)
    try:
        for future in futures:
            yield from future.result()
    finally:
        closed.set()
        if stop:
            stop()
        pool.shutdown(cancel_futures=True)
        futures.close()
