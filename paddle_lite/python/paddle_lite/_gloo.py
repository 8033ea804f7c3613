"""What carries a group's host tensors between machines."""

import contextlib
import time
import weakref
from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch._C._distributed_c10d import AllgatherOptions, AllreduceOptions
from torch.utils.dlpack import from_dlpack

from ._core import ProcessGroup, Tensor, _group_from_engine
from .typing import Backend

# Gloo's own timeouts count the time that a job spends suspended, so its collectives get none.
_FOREVER = timedelta(days=365)
_WORK_POLL = timedelta(milliseconds=50)
_STORE_POLL_SECONDS = 0.005
# A step of a wait that took longer than this was suspended for the rest.
_LONGEST_STEP_SECONDS = 0.5


def _steps(timeout: float) -> Iterator[None]:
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


def _fresh_store(store: dist.Store, ranks: Sequence[int], rank: int, timeout: float) -> dist.Store:
    """A part of `store` that is the same on all ranks, and that no earlier call has used.

    torchrun's store outlives its ranks, which may have died after any step of any call. So each
    rank takes a new ticket, and believes only the first rank's answer to that very ticket.
    """
    ticket = store.add(f"tickets of {rank}", 1)
    if rank == 0:
        fresh = dist.PrefixStore(f"call {ticket}", store)
        missing = list(range(1, len(ranks)))
        for _ in _steps(timeout):
            missing = [other for other in missing if not fresh.check([f"{other} has joined"])]
            if not missing:
                fresh.set("all have joined", "yes")
                return fresh
            for other in missing:
                latest = store.add(f"tickets of {other}", 0)
                store.set(f"answer to {other}'s {latest}", f"call {ticket}")
            time.sleep(_STORE_POLL_SECONDS)
        raise _late(f"Rank {ranks[missing[0]]}", timeout)

    def read(source: dist.Store, key: str, writer: str) -> str:
        for _ in _steps(timeout):
            if source.check([key]):
                return str(source.get(key), "utf-8")
            time.sleep(_STORE_POLL_SECONDS)
        raise _late(writer, timeout)

    fresh = dist.PrefixStore(read(store, f"answer to {rank}'s {ticket}", f"Rank {ranks[0]}"), store)
    fresh.set(f"{rank} has joined", "yes")
    read(fresh, "all have joined", f"A rank, which rank {ranks[0]}'s error names,")
    return fresh


def _connect(store: dist.Store, rank: int, size: int, timeout: float) -> Any:
    """A Gloo group with one worker thread, where PyTorch's default has two or more."""
    gloo: Any = dist.ProcessGroupGloo
    options = gloo._Options()
    # PyTorch reads GLOO_SOCKET_IFNAME only for a group without options, so a group of one asks it.
    options._devices = gloo(dist.HashStore(), 0, 1).options._devices
    options._threads = 1
    options._timeout = timedelta(seconds=min(timeout, _FOREVER.total_seconds()))
    return gloo(store, rank, size, options)


class GlooEngine:
    """Gloo connections among `ranks`, of which this process is `ranks[rank]`.

    torch.distributed does not know of them, so its own groups and their order are untouched.
    Gloo gets copies: after Ctrl-C it may go on using them, and the library's buffers are gone.
    """

    def __init__(
        self,
        store: dist.Store,
        ranks: Sequence[int],
        rank: int,
        timeout: float,
        subgroup_timeout: float = 0,
    ) -> None:
        self.rank = rank
        self.size = len(ranks)
        self._timeout = timeout
        self._subgroup_timeout = max(timeout, subgroup_timeout)
        name = "paddle_lite/" + ",".join(map(str, ranks))
        self._store = _fresh_store(dist.PrefixStore(name, store), ranks, rank, timeout)
        self._gloo = _connect(self._store, rank, self.size, timeout)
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
        parts = torch.empty(self.size, len(mine), dtype=torch.uint8, device="cpu")
        options = AllgatherOptions()
        options.timeout = _FOREVER
        self._wait(self._gloo.allgather([list(parts)], [from_dlpack(mine).clone()], options))
        everyone.copy_(parts.flatten())

    def all_reduce_sum(self, data: Tensor) -> None:
        total = from_dlpack(data).clone()
        options = AllreduceOptions()
        options.timeout = _FOREVER
        self._wait(self._gloo.allreduce([total], options))
        data.copy_(total)

    def _wait(self, work: dist.Work) -> None:
        self._works.append(work)
        try:
            for _ in _steps(self._timeout):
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
        nothing = [torch.empty(1, device="cpu")]
        for other in set(range(self.size)) - {self.rank}:
            with contextlib.suppress(RuntimeError):
                self._gloo.recv(nothing, other, 0).wait(timedelta(milliseconds=1))


def connect_group(
    members: Any, timeout: float, backend: Backend, subgroup_timeout: float = 0
) -> tuple[ProcessGroup, GlooEngine]:
    """Our group of a torch.distributed group's ranks, which all make the call, and its engine.

    Between machines its subgroups wait for the longer of the two timeouts.
    """
    # ProcessGroup.get_group_store() is missing from the oldest PyTorch that we support.
    store = dist.distributed_c10d._get_process_group_store(members)
    ranks = list(range(members.size()))
    engine = GlooEngine(store, ranks, dist.get_rank(members), timeout, subgroup_timeout)
    return _group_from_engine(engine, timeout, backend), engine
