import threading
import time
from itertools import count

import pytest

from bingped.runtime.parallel import chain_in_threads


@pytest.mark.parametrize("jobs", [1, 3])
def test_results_keep_their_order_when_later_tasks_finish_first(jobs):
    def process_task(task):
        time.sleep(0.002 * (-task % 4))
        return [task] * (task % 3)

    assert list(chain_in_threads(process_task, range(40), jobs, ahead=1)) == [
        n for n in range(40) for _ in range(n % 3)
    ]


def test_tasks_are_made_only_a_little_before_a_thread_is_free():
    made, backlog = [], []

    def process_task(task):
        time.sleep(0.002)
        backlog.append(len(made) - len(backlog))
        return [task]

    tasks = (made.append(n) or n for n in range(40))
    assert list(chain_in_threads(process_task, tasks, 2)) == list(range(40))
    assert max(backlog) <= 5


def test_an_error_in_making_a_task_comes_after_the_earlier_results():
    results = chain_in_threads(lambda task: [task], (6 // n for n in (3, 2, 0)), 2)
    assert [next(results), next(results)] == [2, 3]
    with pytest.raises(ZeroDivisionError):
        next(results)


def test_closing_ends_endless_tasks_and_leaves_no_thread():
    before = threading.active_count()
    results = chain_in_threads(lambda task: count() if task else [task], count(), 2)
    assert next(results) == 0
    results.close()
    assert threading.active_count() <= before
