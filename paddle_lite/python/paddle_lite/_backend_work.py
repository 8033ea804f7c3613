"""The calls that the torch.distributed backend has in progress, and the threads that run them."""

import threading
from collections import deque
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

# Long enough for a thread to last from one training step's calls to the next's.
_IDLE_SECONDS = 2.0


class Work(dist.Work):  # type: ignore[misc, unused-ignore]
    """One call. `run` makes it, and returns the sender if it is a receive."""

    def __init__(self, run: Callable[[], int | None], outputs: list[torch.Tensor]) -> None:
        super().__init__()
        self._run: Callable[[], int | None] | None = run
        self._outputs = outputs
        self._sender: int | None = None
        self._error: Exception | None = None
        self._finished = False
        self._futures: list[torch.futures.Future[None]] = []
        self._lock = threading.Lock()  # For the last two.
        self._unfinished = threading.Lock()  # Cheaper than an Event.
        self._unfinished.acquire()

    def run(self) -> None:
        assert self._run is not None
        try:
            self._sender = self._run()
        except Exception as error:
            self._error = error
        finally:
            self._run = None
            with self._lock:
                self._finished = True
            self._unfinished.release()
            while self._futures:
                self._futures.pop(0).set_result(None)

    def finishes_within(self, seconds: float | None) -> bool:
        if self._finished:
            return True
        if self._unfinished.acquire(timeout=-1 if seconds is None else max(seconds, 0)):
            self._unfinished.release()
        return self._finished

    def wait(self, timeout: timedelta | None = None) -> bool:
        if not self._finished:
            lane = getattr(_this_thread, "lane", None)
            if lane is not None:
                lane.run_up_to(self)
            seconds = timeout.total_seconds() if timeout else None  # PyTorch's 0 is no limit.
            if not self.finishes_within(seconds):
                raise dist.DistBackendError(
                    f"The call timed out: it is not done after {seconds} s."
                )
        if self._error is not None:
            raise self._error
        return True

    def get_future(self) -> torch.futures.Future[list[torch.Tensor]]:
        finished: torch.futures.Future[None] = torch.futures.Future()
        with self._lock:
            if self._finished:
                finished.set_result(None)
            else:
                self._futures.append(finished)
        # Only a callback that raises gives a future an error that C++ sees as one.
        return finished.then(lambda _: self.result())

    def result(self) -> list[torch.Tensor]:
        self.wait()
        return self._outputs

    def is_completed(self) -> bool:
        return self._finished

    def is_success(self) -> bool:
        return self._error is None

    def exception(self) -> Any:
        return self._error

    def source_rank(self) -> int:
        if self._sender is None:
            raise RuntimeError("Only a receive that has finished has a source rank.")
        return self._sender

    _source_rank = source_rank


_this_thread = threading.local()


class Lane:
    """Runs calls one at a time and in their order, on a thread that it starts at need."""

    def __init__(self) -> None:
        self._idle_seconds = _IDLE_SECONDS
        self._changed = threading.Condition(threading.Lock())  # For the next two.
        self._queue: deque[Work] = deque()
        self._thread: threading.Thread | None = None
        # Held during a call. A work leaves the queue only under it.
        self._turn = threading.Lock()

    def submit(self, work: Work) -> None:
        with self._changed:
            if self._thread is None:
                thread = threading.Thread(target=self._serve, name="paddle_lite", daemon=True)
                thread.start()
                self._thread = thread
            self._queue.append(work)
            self._changed.notify()
        # If a future's callback made the call, it may go on to wait for this one's future.
        if getattr(_this_thread, "lane", None) is self:
            self.run_up_to(work)

    def run_here_if_idle(self, call: Callable[[], object]) -> bool:
        """It spares a caller that would only wait two switches of thread."""
        if self._queue or not self._turn.acquire(blocking=False):
            return False
        try:
            call()
        finally:
            self._turn.release()
        return True

    def run_up_to(self, work: Work) -> None:
        """For the lane's own thread, which must not just wait for what is in its queue."""
        while work in list(self._queue):
            self._queue.popleft().run()

    def is_idle(self) -> bool:
        return not (self._queue or self._turn.locked())

    def finish(self, seconds: float | None) -> bool:
        """Lets the thread end once the works are done, and says whether it did in that time."""
        with self._changed:
            self._idle_seconds = 0
            self._changed.notify()
            thread = self._thread
        if thread is None or thread is threading.current_thread():
            return True
        thread.join(seconds)
        return not thread.is_alive()

    def _serve(self) -> None:
        _this_thread.lane = self
        while self._await_work():
            with self._turn:
                self._queue.popleft().run()

    def _await_work(self) -> bool:
        with self._changed:
            if not self._queue:
                self._changed.wait(self._idle_seconds)
            if not self._queue:
                self._thread = None
            return bool(self._queue)
