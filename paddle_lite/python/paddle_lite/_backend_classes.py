"""The forms in which PyTorch takes a backend that is written in Python."""

from typing import Any

import torch
import torch.distributed as dist
from torch._C._distributed_c10d import Backend as TorchBackend

from ._backend import NAME
from ._backend_calls import Calls
from ._backend_connection import Connection


class _Lifetime(Calls):
    def getBackendName(self) -> str:
        return NAME

    def _get_sequence_number_for_group(self) -> int:
        return self._connection.collectives_called

    def _set_sequence_number_for_group(self) -> None:
        """Every rank counts from 0."""

    def shutdown(self) -> None:
        self._connection.end(None)

    def abort(self) -> None:
        self._connection.end(0, 0)


class Backend(_Lifetime, TorchBackend):  # type: ignore[misc, unused-ignore]
    """It serves one kind of device in a group, and so can be paired with NCCL."""


class NamedGroup(dist.ProcessGroup):  # type: ignore[misc, unused-ignore]
    """A group of that backend alone. PyTorch's own would call itself "custom" in logs."""

    def __init__(self, store: dist.Store, backend: Backend) -> None:
        super().__init__(store, backend.rank(), backend.size())
        self._set_default_backend(self.BackendType.CUSTOM)
        self._register_backend(torch.device("cpu"), self.BackendType.CUSTOM, backend)

    def getBackendName(self) -> str:
        return NAME


class WholeGroup(_Lifetime, dist.ProcessGroup):  # type: ignore[misc, unused-ignore]
    """For a PyTorch whose Backend cannot be subclassed. It replaces the group itself."""

    _name = ""
    _description = ""

    @property
    def _device_types(self) -> list[torch.device]:
        return [torch.device("cpu")]

    def _get_backend(self, device: torch.device) -> "WholeGroup":
        return self

    def getGroupName(self) -> str:
        return self._name

    def setGroupName(self, name: str) -> None:
        self._name = name

    def getGroupDesc(self) -> str:
        return self._description

    def setGroupDesc(self, description: str) -> None:
        self._description = description


def make_backend(group: Any) -> Any:
    """`group` is PyTorch's description of the group that it is making."""
    backend: Any
    try:
        backend = Backend(group.group_rank, group.group_size)
    except TypeError:  # It has no constructor.
        backend = WholeGroup(group.group_rank, group.group_size)
    backend._connection = Connection(group.store, group.group_rank, group.group_size, group.timeout)
    # A group that pairs two backends is named after the accelerator's.
    made_so_far = getattr(group, "process_group", None)
    if isinstance(backend, Backend) and made_so_far is not None and made_so_far.name() == "custom":
        return NamedGroup(made_so_far.get_group_store(), backend)
    return backend
