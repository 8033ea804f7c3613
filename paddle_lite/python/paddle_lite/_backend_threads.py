"""The threads of the torch.distributed backend."""

import threading
from collections import deque
from collections.abc import Callable

# Long enough for a thread to last from one training step's calls to the next's.
_IDLE_SECONDS = 2.0


class Threads:
    """Starts each job at once, on an idle thread or else a new one.

    The standard library's pool would not do: Python's exit waits for its jobs before anything can
    end those that wait for another rank.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition(threading.Lock())  # For the rest.
        self._jobs: deque[Callable[[], None]] = deque()
        self._threads: set[threading.Thread] = set()
        self._idle = 0
        self._idle_seconds = _IDLE_SECONDS

    def start(self, job: Callable[[], None]) -> None:
        with self._changed:
            if self._idle <= len(self._jobs):
                thread = threading.Thread(target=self._serve, name="paddle_lite", daemon=True)
                thread.start()
                self._threads.add(thread)
                self._idle += 1
            self._jobs.append(job)
            self._changed.notify()

    def join(self) -> None:
        """Waits for the jobs, and ends the threads."""
        while True:
            with self._changed:
                self._idle_seconds = 0
                self._changed.notify_all()
                others = self._threads - {threading.current_thread()}
            if not others:
                return
            for thread in others:
                thread.join()

    def _serve(self) -> None:
        while (job := self._next()) is not None:
            job()
            del job  # And with it the caller's tensors.
            with self._changed:
                self._idle += 1

    def _next(self) -> Callable[[], None] | None:
        with self._changed:
            if not self._jobs:
                self._changed.wait(self._idle_seconds)
            self._idle -= 1
            if self._jobs:
                return self._jobs.popleft()
            self._threads.remove(threading.current_thread())
            return None
