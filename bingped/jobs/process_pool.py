"""A pool of forked processes for a long job's tasks.

A thread acquires the GIL about sixty times a frame. Contention costs two threads a fifth of their time, and
grows with the thread count. A forked process has its own GIL, and inherits the loaded kernels and networks.
"""

import multiprocessing
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import takewhile
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any, NoReturn

from bingped.errors import BingpedError

TaskFunction = Callable[[Any], Iterable[Any]]


class ProcessPool:
    """`process_count` forked processes that call `function`. Closing `stack` kills them.

    Each has a pipe of its own. The standard pools share one, and deadlock if a process dies while it writes.
    """

    def __init__(self, function: TaskFunction, process_count: int, stack: ExitStack) -> None:
        context = multiprocessing.get_context("fork")
        self._stop_flag = context.RawValue("b")  # No lock, which a killed process could leave held.
        self._idle_pipes: SimpleQueue[Connection] = SimpleQueue()
        for _ in range(process_count):
            parent_end, child_end = context.Pipe()
            self._idle_pipes.put(stack.enter_context(parent_end))
            with child_end:
                process = context.Process(target=self._serve_tasks, args=(function, child_end))
                process.start()
            stack.callback(process.join)
            stack.callback(process.kill)

    def __call__(self, task: Any) -> list[Any]:
        """`list(function(task))`, computed in an idle process."""
        pipe = self._idle_pipes.get()
        try:
            pipe.send(task)
            response = pipe.recv()
        except (EOFError, OSError) as error:
            raise BingpedError("a worker process was killed; if memory ran out, give fewer --jobs") from error
        finally:
            self._idle_pipes.put(pipe)
        if isinstance(response, Exception):
            raise response
        return response

    def stop_tasks(self) -> None:
        """Stop the running tasks after their current frame."""
        self._stop_flag.value = True

    def _serve_tasks(self, function: TaskFunction, pipe: Connection) -> NoReturn:
        # These are sent to the whole process group, and the parent handles them.
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(signal_number, signal.SIG_IGN)
        threading.Thread(target=_exit_with_parent, daemon=True).start()
        while True:
            task = pipe.recv()
            try:
                pipe.send(list(takewhile(lambda _: not self._stop_flag.value, function(task))))
            except Exception as error:
                error.add_note(f"In a worker process:\n{traceback.format_exc()}")
                pipe.send(error)


@contextmanager
def open_process_pool(function: TaskFunction, process_count: int) -> Iterator[ProcessPool | None]:
    """A process pool, or None where forking is unsafe (outside Linux) or fails (in some containers)."""
    with ExitStack() as stack:
        try:
            pool = ProcessPool(function, process_count, stack) if sys.platform == "linux" else None
        except OSError:
            pool = None
            stack.close()
        yield pool


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
