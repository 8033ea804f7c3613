"""paddle_lite for PyTorch's models and training loops. Only this module needs PyTorch."""

import functools
import gc
import weakref
from typing import Any

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from torch.utils.weak import WeakIdKeyDictionary

from . import _backend, _core
from ._clipping import clip_grad_norm_
from ._gloo import connect_group
from ._model_loading import load_model, weight_cache
from ._state import load_state, release_snapshot, save_state
from ._torch_arena import use_arena
from .typing import Backend

__all__ = [
    "all_reduce_hook",
    "clip_grad_norm_",
    "group_from_torch",
    "load_model",
    "load_state",
    "release_snapshot",
    "save_state",
    "use_arena",
    "weight_cache",
]

_core._check_torch_version()
_backend.register()

# By a parameter: weak references to the DistributedDataParallel models that have it.
_known_models: Any = WeakIdKeyDictionary()  # type: ignore[no-untyped-call, unused-ignore]
# By a group: its members' ranks in torch.distributed.
_known_members: weakref.WeakKeyDictionary[_core.ProcessGroup, list[int]] = (
    weakref.WeakKeyDictionary()
)


def group_from_torch(
    group: dist.ProcessGroup | None = None, *, timeout: float = 600.0, backend: Backend = "auto"
) -> _core.ProcessGroup:
    """A group of the ranks of a torch.distributed group, by default the world. All make the call.

    It may span machines. Between them, host tensors travel over Gloo connections of its own,
    whatever the backend of `group`, and CUDA tensors through NCCL.
    """
    if dist.get_rank(group) < 0:
        raise ValueError(f"Rank {dist.get_rank()} is not in the group. Only its ranks call this.")
    if not timeout > 0:
        raise ValueError(f"The timeout is a positive number of seconds, not {timeout}.")
    return connect_group(dist.group.WORLD if group is None else group, timeout, backend)[0]


@functools.cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device, priority=-1)  # type: ignore[no-untyped-call, unused-ignore]


def _models_with(parameter: torch.Tensor) -> list[Any]:
    """DDP tells a hook neither its model nor its group, so the heap is searched for them."""
    models = [x for x in gc.get_objects() if issubclass(type(x), DistributedDataParallel)]
    return [
        model
        for model in models
        if hasattr(model, "reducer") and any(other is parameter for other in model.parameters())
    ]


def _size_objection(ddp_size: int, group: _core.ProcessGroup) -> str | None:
    if ddp_size == group.size:
        return None
    return (
        f"DistributedDataParallel has {ddp_size} rank{'s' if ddp_size > 1 else ''}, but the hook's "
        f"group has {group.size}. Register it with group_from_torch(model.process_group)."
    )


def _members(group: _core.ProcessGroup) -> list[int]:
    """Collective the first time, which is the same call of the hook on every rank."""
    if group not in _known_members:
        ranks = torch.empty(group.size, dtype=torch.int64, device="cpu")
        group.all_gather(ranks, torch.tensor([dist.get_rank()], device="cpu"))
        _known_members[group] = sorted(ranks.tolist())
    return _known_members[group]


def _objection(model: Any, group: _core.ProcessGroup) -> str | None:
    if model._join_config.enable and not model._divide_by_initial_world_size:
        return (
            "The hook averages over all of its group, and cannot leave out the ranks that have "
            "joined. Use join(divide_by_initial_world_size=True)."
        )
    ranks = sorted(dist.get_process_group_ranks(model.process_group))
    if len(ranks) == group.size and ranks != _members(group):
        return (
            f"DistributedDataParallel has ranks {ranks}, but the hook's group has "
            f"{_members(group)}. Register it with group_from_torch(model.process_group)."
        )
    return _size_objection(len(ranks), group)


def _check_model(group: _core.ProcessGroup, parameter: torch.Tensor) -> None:
    """Raises if the average over `group` is not what the parameter's model asks for."""
    _members(group)  # Here, since not every rank may find its model.
    known = _known_models.get(parameter)
    alive = [model for reference in known or [] if (model := reference()) is not None]
    if any(_objection(model, group) is None for model in alive):
        return
    models = [] if known == [] else _models_with(parameter)
    _known_models[parameter] = [weakref.ref(model) for model in models]
    objections = [_objection(model, group) for model in models]
    if not models and dist.get_pg_count() == 1:  # gc.freeze() hides objects.
        objections = [_size_objection(dist.get_world_size(), group)]
    if objections and all(objections):
        raise ValueError(objections[-1])


def all_reduce_hook(
    group: _core.ProcessGroup, bucket: dist.GradBucket
) -> torch.futures.Future[torch.Tensor]:
    """Averages DistributedDataParallel's gradients: model.register_comm_hook(group, this).

    On a GPU it runs on a stream of its own, beside the rest of the backward pass. It refuses
    sparse gradients, a group of other ranks than the model's, and
    join(divide_by_initial_world_size=False).
    """
    if not isinstance(group, _core.ProcessGroup):
        raise TypeError(
            f"The hook's state must be a paddle_lite.ProcessGroup, not {group!r}. "
            "Register it with the result of group_from_torch()."
        )
    if bucket.index() == 0:
        _check_model(group, bucket.parameters()[0])
    gradients = bucket.buffer()
    future: torch.futures.Future[torch.Tensor]
    if not gradients.is_cuda:
        group.all_reduce(gradients, op="average")
        future = torch.futures.Future()
        future.set_result(gradients)
        return future
    stream = _side_stream(gradients.device)
    stream.wait_stream(torch.cuda.current_stream(gradients.device))
    with torch.cuda.stream(stream):
        group.all_reduce(gradients, op="average")
        # Whoever waits for this future waits for the stream that is current here.
        future = torch.futures.Future(devices=[gradients.device])
        future.set_result(gradients)
    return future
