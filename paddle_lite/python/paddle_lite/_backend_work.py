"""A call that the torch.distributed backend has in progress."""

import threading
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist


class Work(dist.Work):  # type: ignore[misc, unused-ignore]
    """`run` makes the call, and returns the sender if it is a receive.

    `position` says how many works its lane has been given so far. `await_it`, if there is one,
    does a wait that has no timeout of its own.
    """

    def __init__(
        self,
        run: Callable[[], int | None],
        outputs: list[torch.Tensor],
        position: Callable[[], int],
        await_it: Callable[["Work"], None] | None = None,
    ) -> None:
        super().__init__()
        self._run: Callable[[], int | None] | None = run
        self._outputs = outputs
        self._position = position
        self._await_it = await_it
        self._sender: int | None = None
        self._error: Exception | None = None
        self._finished = False
        # Those that were asked for before it finished, with the position then. Its lane sets them.
        self.futures: list[tuple[int, torch.futures.Future[None]]] = []
        self._lock = threading.Lock()  # For the last two.
        self._unfinished = threading.Lock()  # Cheaper than an Event.
        self._unfinished.acquire()

    def run(self) -> None:
        assert self._run is not None
        try:
            self._sender = self._run()
        except Exception as error:
            self._error = error
        self._run = None
        with self._lock:
            self._finished = True
        self._unfinished.release()

    def finishes_within(self, seconds: float | None) -> bool:
        if self._finished:
            return True
        if self._unfinished.acquire(timeout=-1 if seconds is None else max(seconds, 0)):
            self._unfinished.release()
        return self._finished

    def wait(self, timeout: timedelta | None = None) -> bool:
        seconds = timeout.total_seconds() if timeout else None  # PyTorch's 0 is no limit.
        if seconds is None and self._await_it is not None and not self._finished:
            self._await_it(self)
        if not self.finishes_within(seconds):
            raise dist.DistBackendError(f"The call timed out: it is not done after {seconds} s.")
        if self._error is not None:
            raise self._error
        return True

    def get_future(self) -> torch.futures.Future[list[torch.Tensor]]:
        finished: torch.futures.Future[None] = torch.futures.Future()
        with self._lock:
            if self._finished:
                finished.set_result(None)
            else:
                self.futures.append((self._position(), finished))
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
