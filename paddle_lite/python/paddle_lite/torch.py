"""paddle_lite for PyTorch's models and training loops. Only this module needs PyTorch."""

import functools
import gc
import math
import types
import warnings
import weakref
from collections.abc import Iterable
from typing import Any

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from torch.utils.weak import WeakIdKeyDictionary

from . import _core
from ._gloo import GlooEngine
from ._model_loading import load_model, weight_cache
from ._torch_arena import use_arena
from .typing import Backend

__all__ = [
    "all_reduce_hook",
    "clip_grad_norm_",
    "group_from_torch",
    "load_model",
    "use_arena",
    "weight_cache",
]

_core._check_torch_version()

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
    rank = dist.get_rank(group)
    if rank < 0:
        raise ValueError(f"Rank {dist.get_rank()} is not in the group. Only its ranks call this.")
    if not timeout > 0:
        raise ValueError(f"The timeout is a positive number of seconds, not {timeout}.")
    members = dist.group.WORLD if group is None else group
    assert members is not None
    # ProcessGroup.get_group_store() is missing from the oldest PyTorch that we support.
    store = dist.distributed_c10d._get_process_group_store(members)
    engine = GlooEngine(store, list(range(members.size())), rank, timeout)
    return _core._group_from_engine(engine, timeout, backend)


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


def clip_grad_norm_(
    parameters: torch.Tensor | Iterable[torch.Tensor],
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> torch.Tensor:
    """Clips the parameters' gradients in place, as torch.nn.utils.clip_grad_norm_ does.

    It returns their norm as float32, on the first gradient's device. A norm that is not finite
    leaves them untouched. `norm_type` must be positive, and `foreach` has no effect.
    """
    listed = [parameters] if isinstance(parameters, torch.Tensor) else list(parameters)
    if not listed and isinstance(parameters, types.GeneratorType):
        warnings.warn("`parameters` is an empty generator, so nothing is clipped.", stacklevel=2)
    max_norm, p = float(max_norm), float(norm_type)
    by_device: dict[torch.device, list[torch.Tensor]] = {}
    # A tied parameter that is listed twice counts, and is scaled, once.
    for parameter in {id(parameter): parameter for parameter in listed}.values():
        if (gradient := parameter.grad) is not None:
            by_device.setdefault(gradient.device, []).append(gradient)
    if not by_device:
        return torch.tensor(0.0)

    if len(by_device) == 1:
        [(device, gradients)] = by_device.items()
        norm = _to_torch(_core.clip_by_global_norm(gradients, max_norm, str(device), p=p))
    else:
        norm = _clip_across_devices(by_device, max_norm, p)
    if error_if_nonfinite and not math.isfinite(norm.item()):
        raise RuntimeError(
            f"The gradients' norm of order {p} is non-finite, so they were not clipped. "
            "Pass error_if_nonfinite=False to carry on."
        )
    return norm


def _to_torch(tensor: _core.Tensor) -> torch.Tensor:
    return torch.utils.dlpack.from_dlpack(tensor)


def _clip_across_devices(
    by_device: dict[torch.device, list[torch.Tensor]], max_norm: float, p: float
) -> torch.Tensor:
    if not max_norm >= 0:
        raise ValueError(f"max_norm must be 0 or more, not {max_norm}.")
    first = next(iter(by_device))
    parts = [
        _to_torch(_core.global_norm(gradients, str(device), p=p)).to(first)
        for device, gradients in by_device.items()
    ]
    norm = _to_torch(_core.global_norm(parts, str(first), p=p))
    factor = torch.where(norm.isfinite(), (max_norm / (norm + 1e-6)).clamp(max=1.0), 1.0)
    for device, gradients in by_device.items():
        near = factor.to(device)
        for gradient in gradients:
            gradient.detach().mul_(near)
    return norm
