"""One torch.distributed group's ranks as a group of ours, and the calls in progress on it."""

import atexit
import os
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from datetime import timedelta

import torch
import torch.distributed as dist

from . import _core
from ._backend_tensors import copy_back, flat_like, plain
from ._backend_work import Lane, Work
from ._gloo import connect_ranks

# A call on our group, and then any copies to the caller's tensors.
Steps = Sequence[Callable[[], object]]

# How long the end of a group waits for calls that another rank may never match.
_GRACE_SECONDS = 2.0
_BARRIER_TAG = 2**29 - 1  # The largest.

_connections: "weakref.WeakSet[Connection]" = weakref.WeakSet()


class Connection:
    """Collectives share one lane. Messages have a lane for each other rank, tag and direction, so
    they wait for nothing but their own match, and those that are alike keep their order."""

    def __init__(self, store: dist.Store, rank: int, size: int, timeout: timedelta) -> None:
        group, self._engine = connect_ranks(store, rank, size, timeout.total_seconds())
        self._group: _core.ProcessGroup | None = group
        self._process = os.getpid()
        self.collectives_called = 0
        self._collectives = Lane()
        self._messages: dict[tuple[int | None, int, bool], Lane] = {}
        self._messages_lock = threading.Lock()
        _connections.add(self)

    @property
    def group(self) -> _core.ProcessGroup:
        if self._group is None:
            raise dist.DistBackendError("The process group has been destroyed.")
        return self._group

    def collective(
        self,
        outputs: Sequence[torch.Tensor],
        in_background: bool,
        calls: Sequence[Callable[[], Steps]],
    ) -> Work | None:
        """Like NCCL's, a call that is not `in_background` may have finished, and give no work."""

        def run() -> None:
            try:
                for prepare in calls:
                    for step in self._prepare_or_refuse(prepare):
                        step()
            except Exception as error:
                raise self._as_pytorch_expects(error) from error

        self._check_process()
        self.collectives_called += 1
        if not in_background and self._collectives.run_here_if_idle(run):
            return None
        work = Work(run, list(outputs))
        self._collectives.submit(work)
        return work

    def message(self, tensor: torch.Tensor, other: int | None, tag: int, sends: bool) -> Work:
        memory = plain(tensor)

        def run() -> int | None:
            # Gloo matches messages by their size alone, so only that and the dtype must agree.
            try:
                if sends:
                    assert other is not None
                    self.group.send(memory.reshape(-1), other, tag=tag)
                    return None
                flat = flat_like(memory)
                sender = self.group.recv(flat, other, tag=tag)
                copy_back(memory, flat)
                return sender
            except Exception as error:
                raise self._as_pytorch_expects(error) from error

        self._check_process()
        work = Work(run, [tensor])
        with self._messages_lock:
            key = (other, tag, sends)
            if key not in self._messages:
                self._messages = {
                    k: lane for k, lane in self._messages.items() if not lane.is_idle()
                }
                self._messages[key] = Lane()
            self._messages[key].submit(work)
        return work

    def monitored_barrier(self, timeout: timedelta, wait_all_ranks: bool) -> None:
        """Rank 0 hears from every rank, or names those that it does not, and then answers."""

        def signal(other: int, sends: bool) -> Work:
            return self.message(torch.zeros(1, device="cpu"), other, _BARRIER_TAG, sends)

        if self.group.rank != 0:
            signal(0, sends=True).wait()
            signal(0, sends=False).wait()
            return
        deadline = time.monotonic() + timeout.total_seconds()
        works = {rank: signal(rank, sends=False) for rank in range(1, self.group.size)}
        late = [
            rank
            for rank, work in works.items()
            if not work.finishes_within(deadline - time.monotonic())
        ]
        if late:
            who = f"Ranks {', '.join(map(str, late))}" if wait_all_ranks else f"Rank {late[0]}"
            milliseconds = round(timeout.total_seconds() * 1000)
            message = f"{who} failed to pass monitoredBarrier in {milliseconds} ms."
            self._close(f"gave up: {message}")
            raise dist.DistBackendError(message)
        for work in works.values():
            work.wait()
        for work in [signal(rank, sends=True) for rank in works]:
            work.wait()

    def end(
        self, collectives_seconds: float | None, messages_seconds: float = _GRACE_SECONDS
    ) -> None:
        """Gives the calls in progress so long to finish, fails the rest and leaves the group."""
        if self._group is None or self._process != os.getpid():
            return
        finished = self._collectives.finish(collectives_seconds)
        deadline = time.monotonic() + messages_seconds
        lanes = list(self._messages.values())
        if not (
            finished and all(lane.finish(max(deadline - time.monotonic(), 0)) for lane in lanes)
        ):
            self._close("left the group with calls unfinished.")
        for lane in [self._collectives, *lanes]:
            lane.finish(None)
        self._group = None
        del self._engine

    def _close(self, what: str) -> None:
        _core._close(self.group, what)
        self._engine.disconnect_all()

    def _check_process(self) -> None:
        """A child has none of the lanes' threads."""
        if self._process != os.getpid():
            raise dist.DistBackendError("A forked child cannot use its parent's process group.")

    def _prepare_or_refuse(self, prepare: Callable[[], Steps]) -> Steps:
        try:
            return prepare()
        except Exception as error:
            _core._refuse(self.group, str(error))
            raise

    def _as_pytorch_expects(self, error: Exception) -> Exception:
        if self._group is not None and _core._is_closed(self._group):
            self._engine.disconnect_all()  # Or other machines would wait for the timeout.
        failure: Exception = dist.DistBackendError(str(error))
        return failure


@atexit.register
def _end_all() -> None:
    """A thread that is inside PyTorch as Python exits would abort the process."""
    for connection in list(_connections):
        connection.end(_GRACE_SECONDS)
