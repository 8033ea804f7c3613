"""One torch.distributed group's ranks as a group of ours, and the calls in progress on it."""

import atexit
import functools
import os
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from datetime import timedelta

import torch
import torch.distributed as dist

from . import _core
from ._backend_lanes import Lane
from ._backend_tensors import copy_back, flat_like, plain
from ._backend_threads import Threads
from ._backend_work import Work
from ._gloo import FOREVER, connect_ranks, steps

# A call on our group, and then any copies to the caller's tensors.
Steps = Sequence[Callable[[], object]]

# How long the end of a group waits for calls that another rank may never match.
_GRACE_SECONDS = 2.0
_POLL_SECONDS = 0.1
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
        self._timeout = timeout.total_seconds()
        self._engine.times_messages = False
        self._threads = Threads()
        self._collectives = Lane(self._threads)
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
        work = Work(run, list(outputs), lambda: self._collectives.submitted)
        self._collectives.submit_collective(work)
        return work

    def message(self, tensor: torch.Tensor, other: int | None, tag: int, sends: bool) -> Work:
        """As with Gloo, its timeout counts only from when the caller starts to wait for it."""

        def run() -> int | None:
            try:
                return self._pass(tensor, other, tag, sends)
            except Exception as error:
                raise self._as_pytorch_expects(error) from error

        self._check_process()
        key = (other, tag, sends)
        with self._messages_lock:
            if key not in self._messages:
                self._messages[key] = Lane(self._threads, functools.partial(self._drop_lane, key))
            lane = self._messages[key]
            work = Work(run, [tensor], lambda: lane.submitted, functools.partial(self._await, *key))
            lane.submit(work)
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
        finished = self._collectives.becomes_idle_within(collectives_seconds)
        deadline = time.monotonic() + messages_seconds
        for lane in list(self._messages.values()):
            finished = finished and lane.becomes_idle_within(deadline - time.monotonic())
        if not finished:
            self._close("left the group with calls unfinished.")
        self._threads.join()
        self._group = None
        del self._engine

    def _pass(self, tensor: torch.Tensor, other: int | None, tag: int, sends: bool) -> int | None:
        try:
            memory = plain(tensor)
        except TypeError as error:
            _core._refuse_message(self.group, str(error), other, tag, sends)
            raise
        if sends:
            assert other is not None
            self.group.send(memory.reshape(-1), other, tag=tag, timeout=FOREVER.total_seconds())
            return None
        flat = flat_like(memory)
        sender: int = self.group.recv(flat, other, tag=tag, timeout=FOREVER.total_seconds())
        copy_back(memory, flat)
        return sender

    def _await(self, other: int | None, tag: int, sends: bool, work: Work) -> None:
        """A message that is given up must not be matched later, so that closes the group."""
        try:
            if any(work.finishes_within(_POLL_SECONDS) for _ in steps(self._timeout)):
                return
        except BaseException:
            self._close("was interrupted.")
            raise
        who = "any rank" if other is None else f"rank {other}"
        call = f"{'send' if sends else 'recv'} with tag {tag}"
        what = f"timed out after {self._timeout:g} s waiting for {who} in {call}."
        self._close(what)
        raise dist.DistBackendError(f"Rank {self.group.rank} {what}")

    def _drop_lane(self, key: tuple[int | None, int, bool]) -> None:
        with self._messages_lock:
            if key in self._messages and self._messages[key].is_idle():
                del self._messages[key]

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
