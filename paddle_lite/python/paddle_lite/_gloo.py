"""What carries a group's host tensors between machines."""

import contextlib
import threading
import time
import weakref
from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch._C._distributed_c10d import AllgatherOptions, AllreduceOptions, BroadcastOptions
from torch.utils.dlpack import from_dlpack

from ._core import ProcessGroup, Tensor, _group_from_engine
from .typing import Backend

# Gloo's own timeouts count the time that a job spends suspended, so its collectives get none.
FOREVER = timedelta(days=365)
_WORK_POLL = timedelta(milliseconds=50)
_STORE_POLL_SECONDS = 0.005
# A step of a wait that took longer than this was suspended for the rest.
_LONGEST_STEP_SECONDS = 0.5
_ALL_TO_ALL_TAG = 0  # As MessageChannel has it.
# No message has it.
_UNUSED_TAG = 2**31 - 1


def steps(timeout: float) -> Iterator[None]:
    """Yields until the process has run for `timeout` seconds. Signals are handled in between."""
    waited = 0.0
    while waited < timeout:
        start = time.monotonic()
        yield
        waited += min(time.monotonic() - start, _LONGEST_STEP_SECONDS)


def _late(who: str, timeout: float) -> TimeoutError:
    return TimeoutError(
        f"{who} did not make the call within {timeout:g} s. "
        "Check that every rank makes it, or raise the group's timeout."
    )


def _read(store: dist.Store, key: str, writer: str, timeout: float) -> bytes:
    for _ in steps(timeout):
        if store.check([key]):
            return bytes(store.get(key))
        time.sleep(_STORE_POLL_SECONDS)
    raise _late(writer, timeout)


def _fresh_store(store: dist.Store, ranks: Sequence[int], rank: int, timeout: float) -> dist.Store:
    """A part of `store` that is the same on all ranks, and that no earlier call has used.

    torchrun's store outlives its ranks, which may have died after any step of any call. So each
    rank takes a new ticket, and believes only the first rank's answer to that very ticket.
    """
    ticket = store.add(f"tickets of {rank}", 1)
    if rank == 0:
        fresh = dist.PrefixStore(f"call {ticket}", store)
        missing = list(range(1, len(ranks)))
        for _ in steps(timeout):
            missing = [other for other in missing if not fresh.check([f"{other} has joined"])]
            if not missing:
                fresh.set("all have joined", "yes")
                return fresh
            for other in missing:
                latest = store.add(f"tickets of {other}", 0)
                store.set(f"answer to {other}'s {latest}", f"call {ticket}")
            time.sleep(_STORE_POLL_SECONDS)
        raise _late(f"Rank {ranks[missing[0]]}", timeout)

    answer = _read(store, f"answer to {rank}'s {ticket}", f"Rank {ranks[0]}", timeout)
    fresh = dist.PrefixStore(answer.decode(), store)
    fresh.set(f"{rank} has joined", "yes")
    _read(fresh, "all have joined", f"A rank, which rank {ranks[0]}'s error names,", timeout)
    return fresh


def _connect(store: dist.Store, rank: int, size: int, timeout: float) -> Any:
    """A Gloo group with one worker thread, where PyTorch's default has two or more."""
    gloo: Any = dist.ProcessGroupGloo
    options = gloo._Options()
    # PyTorch reads GLOO_SOCKET_IFNAME only for a group without options, so a group of one asks it.
    options._devices = gloo(dist.HashStore(), 0, 1).options._devices
    options._threads = 1
    options._timeout = timedelta(seconds=min(timeout, FOREVER.total_seconds()))
    return gloo(store, rank, size, options)


class GlooEngine:
    """Gloo connections among `ranks`, of which this process is `ranks[rank]`.

    torch.distributed does not know of them, so its own groups and their order are untouched.
    After Ctrl-C Gloo may go on using its tensors, so it gets copies of those that do not last.

    With `lazily`, the first all-gather goes through the store. That is all that a group on one
    machine needs, which thus opens no network port.
    """

    def __init__(
        self,
        store: dist.Store,
        ranks: Sequence[int],
        rank: int,
        timeout: float,
        subgroup_timeout: float = 0,
        lazily: bool = False,
    ) -> None:
        self.rank = rank
        self.size = len(ranks)
        self._timeout = timeout
        self._subgroup_timeout = max(timeout, subgroup_timeout)
        name = "paddle_lite/" + ",".join(map(str, ranks))
        self._store = _fresh_store(dist.PrefixStore(name, store), ranks, rank, timeout)
        self._gloo: Any = None if lazily else _connect(self._store, rank, self.size, timeout)
        self._has_gathered = False
        self.times_messages = True  # If not, whoever waits for one disconnects to end it.
        # Whoever drops a work last needs the GIL for its tensors. If that is Gloo's thread, and
        # Python is exiting by then, the process aborts. So we keep a work until that one thread
        # has finished a later one, or has ended: `_gloo` is set first, and so is dropped first.
        self._works: list[dist.Work] = []
        self._subgroups: weakref.WeakSet[GlooEngine] = weakref.WeakSet()

    def subgroup(self, ranks: Sequence[int]) -> "GlooEngine":
        engine = GlooEngine(self._store, ranks, ranks.index(self.rank), self._subgroup_timeout)
        self._subgroups.add(engine)
        return engine

    def disconnect_all(self) -> None:
        """Fails every call that waits for this rank, on this engine and on its subgroups."""
        for engine in list(self._subgroups):
            engine.disconnect_all()
        self._disconnect()

    def all_gather(self, everyone: Tensor, mine: Tensor) -> None:
        if self._gloo is None and not self._has_gathered:
            self._has_gathered = True
            self._gather_through_store(everyone, mine)
            return
        if self._gloo is None:
            self._gloo = _connect(self._store, self.rank, self.size, self._timeout)
        parts = torch.empty(self.size, len(mine), dtype=torch.uint8, device="cpu")
        options = AllgatherOptions()
        options.timeout = FOREVER
        self._wait(self._gloo.allgather([list(parts)], [from_dlpack(mine).clone()], options))
        everyone.copy_(parts.flatten())

    def all_reduce_sum(self, data: Tensor) -> None:
        options = AllreduceOptions()
        options.timeout = FOREVER
        self._wait(self._gloo.allreduce([from_dlpack(data)], options))

    def broadcast(self, data: Tensor, root: int) -> None:
        options = BroadcastOptions()
        options.rootRank = root
        options.timeout = FOREVER
        self._wait(self._gloo.broadcast([from_dlpack(data)], options))

    def send(self, data: Tensor, to: int, tag: int) -> None:
        self._wait_for_message(self._gloo.send([from_dlpack(data).clone()], to, tag), to, tag)

    def recv(self, data: Tensor, source: int, tag: int) -> None:
        message = torch.empty(len(data), dtype=torch.uint8, device="cpu")
        self._wait_for_message(self._gloo.recv([message], source, tag), source, tag)
        data.copy_(message)

    def _gather_through_store(self, everyone: Tensor, mine: Tensor) -> None:
        self._store.set(f"part {self.rank}", bytes(from_dlpack(mine).tolist()).hex())
        parts = [
            _read(self._store, f"part {r}", f"Rank {r}", self._timeout) for r in range(self.size)
        ]
        joined = bytes.fromhex(b"".join(parts).decode())
        everyone.copy_(torch.tensor(list(joined), dtype=torch.uint8, device="cpu"))

    def _wait_for_message(self, work: dist.Work, other: int, tag: int) -> None:
        """A message's work cannot be polled, so a thread waits while this one handles signals."""
        failures: list[RuntimeError] = []

        def wait() -> None:
            try:
                work.wait(FOREVER)
            except RuntimeError as failure:
                failures.append(failure)

        waiter = threading.Thread(target=wait, name="paddle_lite message", daemon=True)
        waiter.start()
        is_timed = self.times_messages or tag == _ALL_TO_ALL_TAG
        try:
            for _ in steps(self._timeout if is_timed else FOREVER.total_seconds()):
                waiter.join(_WORK_POLL.total_seconds())
                if waiter.is_alive():
                    continue
                if failures:
                    raise RuntimeError(f"The connection to rank {other} failed: {failures[0]}")
                return
            raise _late(f"Rank {other}", self._timeout)
        except BaseException:
            self._disconnect()
            waiter.join()
            raise

    def _wait(self, work: dist.Work) -> None:
        self._works.append(work)
        try:
            for _ in steps(self._timeout):
                with contextlib.suppress(RuntimeError):
                    work.wait(_WORK_POLL)
                if work.is_completed():
                    del self._works[:-1]
                    work.wait()
                    return
            raise _late("Another rank", self._timeout)
        except BaseException:
            self._disconnect()
            raise

    def _disconnect(self) -> None:
        """Fails the work in progress, here and on the other ranks.

        Gloo's abort() does nothing, but it closes every connection when a receive times out.
        """
        if self._gloo is None:
            return
        nothing = [torch.empty(1, device="cpu")]
        for other in set(range(self.size)) - {self.rank}:
            with contextlib.suppress(RuntimeError):
                self._gloo.recv(nothing, other, _UNUSED_TAG).wait(timedelta(milliseconds=1))


def connect_ranks(
    store: dist.Store,
    rank: int,
    size: int,
    timeout: float,
    backend: Backend = "auto",
    subgroup_timeout: float = 0,
) -> tuple[ProcessGroup, GlooEngine]:
    """Our group of the ranks that share `store`, which all make the call, and its engine.

    Between machines its subgroups wait for the longer of the two timeouts.
    """
    engine = GlooEngine(store, range(size), rank, timeout, subgroup_timeout, lazily=True)
    return _group_from_engine(engine, timeout, backend), engine


def connect_group(
    members: Any, timeout: float, backend: Backend, subgroup_timeout: float = 0
) -> tuple[ProcessGroup, GlooEngine]:
    """The same for the ranks of a torch.distributed group."""
    # ProcessGroup.get_group_store() is missing from the oldest PyTorch that we support.
    store = dist.distributed_c10d._get_process_group_store(members)
    rank = dist.get_rank(members)
    return connect_ranks(store, rank, members.size(), timeout, backend, subgroup_timeout)
