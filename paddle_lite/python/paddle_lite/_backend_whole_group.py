"""The backend for a PyTorch whose Backend cannot be subclassed. It replaces the group itself.

PyTorch's own group then never sees a call, so this does what that would: it takes the short forms
of the calls, and copies their lists.
"""

from types import SimpleNamespace
from typing import Any

import torch
import torch.distributed as dist

from ._backend_calls import Calls

_SUM = dist.ReduceOp.SUM


def _options(opts: Any, root: int = 0, op: Any = _SUM) -> Any:
    """A short form has a root or a reduction in place of the options."""
    if hasattr(opts, "timeout"):
        return opts
    if isinstance(opts, int):
        root = opts
    elif isinstance(opts, dist.ReduceOp):  # PyTorch counts its kinds, such as SUM, as ones too.
        op = opts
    return SimpleNamespace(
        rootRank=root, reduceOp=dist.ReduceOp(op) if type(op) is type(_SUM) else op
    )


def _list(tensors: Any) -> list[Any]:
    return [tensors] if isinstance(tensors, torch.Tensor) else list(tensors)


def _lists(lists: Any) -> list[list[Any]]:
    is_short = len(lists) > 0 and isinstance(lists[0], torch.Tensor)
    return [list(lists)] if is_short else [list(tensors) for tensors in lists]


class WholeGroup(Calls, dist.ProcessGroup):  # type: ignore[misc, unused-ignore]
    def __init__(self, store: dist.Store, rank: int, size: int) -> None:
        dist.ProcessGroup.__init__(self, rank, size)  # type: ignore[call-arg, arg-type, unused-ignore]
        self._store = store
        self._name = self._description = ""

    def allreduce(self, tensors: Any, opts: Any = None, op: Any = _SUM, **_: Any) -> Any:
        return super().allreduce(_list(tensors), _options(opts, op=op))

    def broadcast(self, tensors: Any, opts: Any = None, root: int = 0, **_: Any) -> Any:
        return super().broadcast(_list(tensors), _options(opts, root))

    def reduce(
        self, tensors: Any, opts: Any = None, op: Any = _SUM, root: int = 0, **_: Any
    ) -> Any:
        return super().reduce(_list(tensors), _options(opts, root, op))

    def allgather(self, outputs: Any, inputs: Any, opts: Any = None, **_: Any) -> Any:
        return super().allgather(_lists(outputs), _list(inputs), _options(opts))

    def gather(self, outputs: Any, inputs: Any, opts: Any = None, root: int = 0, **_: Any) -> Any:
        return super().gather(_lists(outputs), _list(inputs), _options(opts, root))

    def scatter(self, outputs: Any, inputs: Any, opts: Any = None, root: int = 0, **_: Any) -> Any:
        return super().scatter(_list(outputs), _lists(inputs), _options(opts, root))

    def reduce_scatter(
        self, outputs: Any, inputs: Any, opts: Any = None, op: Any = _SUM, **_: Any
    ) -> Any:
        return super().reduce_scatter(_list(outputs), _lists(inputs), _options(opts, op=op))

    def alltoall(self, outputs: Any, inputs: Any, opts: Any = None) -> Any:
        return super().alltoall(list(outputs), list(inputs), opts)

    def allgather_coalesced(self, outputs: Any, inputs: Any, opts: Any = None) -> Any:
        return super().allgather_coalesced(_lists(outputs), list(inputs), opts)

    @property
    def _device_types(self) -> list[torch.device]:
        return [torch.device("cpu")]

    def _get_backend(self, device: torch.device) -> "WholeGroup":
        return self

    def get_group_store(self) -> dist.Store:
        return self._store

    def getGroupName(self) -> str:
        return self._name

    def setGroupName(self, name: str) -> None:
        self._name = name

    def getGroupDesc(self) -> str:
        return self._description

    def setGroupDesc(self, description: str) -> None:
        self._description = description
