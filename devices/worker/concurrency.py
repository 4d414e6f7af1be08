"""Runs work on several devices at once, in a way that Ctrl-C can stop."""

import contextvars
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import TypeVar

from gputool.devices.worker.supervisor import Scope, current_scope

Item = TypeVar("Item")
Result = TypeVar("Result")


def side_by_side(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    on_abort: Callable[[], None] = lambda: None,
) -> list[Result]:
    """A thread for each item. The first error, or Ctrl-C, ends the workers of all the others."""
    if len(items) <= 1:
        return [function(item) for item in items]
    scope = current_scope.get() or Scope()

    def in_scope(item: Item) -> Result:
        current_scope.set(scope)
        return function(item)

    threads = ThreadPoolExecutor(len(items))
    try:
        tasks = [threads.submit(contextvars.copy_context().run, in_scope, item) for item in items]
        for task in wait(tasks, return_when=FIRST_EXCEPTION).done:
            task.result()
        return [task.result() for task in tasks]
    except BaseException:
        on_abort()
        scope.cancel()
        raise
    finally:
        threads.shutdown(wait=False)
