"""The forms in which PyTorch takes a backend that is written in Python."""

from typing import Any

import torch
import torch.distributed as dist
from torch._C._distributed_c10d import Backend as TorchBackend

from ._backend import NAME
from ._backend_calls import Calls
from ._backend_connection import Connection
from ._backend_whole_group import WholeGroup


class Backend(Calls, TorchBackend):  # type: ignore[misc, unused-ignore]
    """It serves one kind of device in a group, and so can be paired with NCCL."""


class NamedGroup(dist.ProcessGroup):  # type: ignore[misc, unused-ignore]
    """A group of that backend alone. PyTorch's own would call itself "custom" in logs."""

    def __init__(self, store: dist.Store, backend: Backend) -> None:
        super().__init__(store, backend.rank(), backend.size())
        self._set_default_backend(self.BackendType.CUSTOM)
        self._register_backend(torch.device("cpu"), self.BackendType.CUSTOM, backend)

    def getBackendName(self) -> str:
        return NAME


def make_backend(group: Any) -> Any:
    """`group` is PyTorch's description of the group that it is making."""
    backend: Any
    try:
        backend = Backend(group.group_rank, group.group_size)
    except TypeError:  # It has no constructor.
        backend = WholeGroup(group.store, group.group_rank, group.group_size)
    backend._connection = Connection(group.store, group.group_rank, group.group_size, group.timeout)
    # A group that pairs two backends is named after the accelerator's.
    made_so_far = getattr(group, "process_group", None)
    if isinstance(backend, Backend) and made_so_far is not None and made_so_far.name() == "custom":
        return NamedGroup(made_so_far.get_group_store(), backend)
    return backend
