"""The order in which the torch.distributed backend runs its calls.

A future's callback may make collective calls, as PowerSGD's do, and every rank must run them at the
same point. If the work has finished when the callback is added, the caller runs it there and then.
So otherwise too its calls go where the future was asked for: after the works that had been
submitted by then, and before the rest, which wait until the callback has returned.
"""

import threading
import time
from collections import deque
from collections.abc import Callable

from ._backend_threads import Threads
from ._backend_work import Work

# A callback that uses no processor for this long is taken to be waiting for a later work.
_POLL_SECONDS = 0.02
_POLLS_UNTIL_BLOCKED = 25

# In a callback, `lane` is that of its work, and `position` how many works came before its future.
_callback = threading.local()


class Lane:
    """Runs works one at a time. `on_idle` is called when it has run the last that it has."""

    def __init__(self, threads: Threads, on_idle: Callable[[], None] = lambda: None) -> None:
        self._threads = threads
        self._on_idle = on_idle
        self._changed = threading.Condition(threading.Lock())  # For the next three.
        self._queue: deque[Work] = deque()
        self._draining = False
        self.submitted = 0
        # Held during a call. A work leaves the queue only under it.
        self._turn = threading.Lock()

    def submit_collective(self, work: Work) -> None:
        if getattr(_callback, "lane", None) is self:
            self._run_for_callback(work)
        else:
            self.submit(work)

    def submit(self, work: Work) -> None:
        with self._changed:
            if not self._draining:
                self._threads.start(self._drain)
                self._draining = True
            self._queue.append(work)
            self.submitted += 1

    def run_here_if_idle(self, call: Callable[[], object]) -> bool:
        """It spares a caller that would only wait two switches of thread."""
        if self._draining or not self._turn.acquire(blocking=False):
            return False
        try:
            call()
        finally:
            self._turn.release()
        return True

    def is_idle(self) -> bool:
        return not self._draining

    def becomes_idle_within(self, seconds: float | None) -> bool:
        with self._changed:
            return self._changed.wait_for(self.is_idle, seconds)

    def _drain(self) -> None:
        while True:
            work = self._run_next()
            if work is not None and work.futures:
                self._complete_futures_and_wait(work)
            with self._changed:
                if not self._queue:
                    self._draining = False
                    self._changed.notify_all()
                    break
        self._on_idle()

    def _run_next(self, position: int | None = None) -> Work | None:
        """Runs the first work in the queue, unless that was submitted from `position` on."""
        with self._turn:
            with self._changed:
                started = self.submitted - len(self._queue)
                if not self._queue or (position is not None and started >= position):
                    return None
                work = self._queue.popleft()
            work.run()
        return work

    def _run_for_callback(self, work: Work) -> None:
        while (earlier := self._run_next(_callback.position)) is not None:
            self._complete_futures(earlier)
        with self._turn:
            work.run()

    def _complete_futures(self, work: Work) -> None:
        outer = vars(_callback).copy()
        _callback.lane = self
        try:
            while work.futures:
                _callback.position, future = work.futures.pop(0)
                future.set_result(None)
        finally:
            vars(_callback).clear()
            vars(_callback).update(outer)

    def _complete_futures_and_wait(self, work: Work) -> None:
        done = threading.Event()
        clocks: list[int] = []

        def complete() -> None:
            clocks.append(time.pthread_getcpuclockid(threading.get_ident()))
            try:
                self._complete_futures(work)
            finally:
                done.set()

        self._threads.start(complete)
        used, quiet_polls = 0, 0
        while not done.wait(_POLL_SECONDS) and quiet_polls < _POLLS_UNTIL_BLOCKED:
            try:
                before, used = used, time.clock_gettime_ns(clocks[0])
            except (IndexError, OSError):  # The thread has not started, or has ended.
                continue
            quiet_polls = quiet_polls + 1 if used == before and not self._turn.locked() else 0
