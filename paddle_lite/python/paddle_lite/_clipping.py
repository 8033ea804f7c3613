"""Clipping gradients by their norm, wherever they and their shards are."""

import math
import types
import warnings
from collections.abc import Iterable
from typing import Any

import torch
import torch.distributed as dist

from . import _core
from ._dtensors import is_dtensor, local_of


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

    The norm covers every rank's shards of DTensors, whose ranks all make the call. It is an
    ordinary tensor, with the same bits on all of them.
    """
    listed = [parameters] if isinstance(parameters, torch.Tensor) else list(parameters)
    if not listed and isinstance(parameters, types.GeneratorType):
        warnings.warn("`parameters` is an empty generator, so nothing is clipped.", stacklevel=2)
    max_norm, p = float(max_norm), float(norm_type)
    # A tied parameter that is listed twice counts, and is scaled, once.
    distinct = {id(parameter): parameter for parameter in listed}.values()
    gradients = [gradient for parameter in distinct if (gradient := parameter.grad) is not None]
    one_of_each_type = {type(tensor): tensor for tensor in (*distinct, *gradients)}.values()
    if any(map(is_dtensor, one_of_each_type)) or len({it.device for it in gradients}) > 1:
        norm = _clip_in_parts(list(distinct), max_norm, p)
    elif gradients:
        device = str(gradients[0].device)
        norm = _to_torch(_core.clip_by_global_norm(gradients, max_norm, device, p=p))
    else:
        return torch.tensor(0.0)
    if error_if_nonfinite and not math.isfinite(norm.item()):
        raise RuntimeError(
            f"The gradients' norm of order {p} is non-finite, so they were not clipped. "
            "Pass error_if_nonfinite=False to carry on."
        )
    return norm


def _to_torch(tensor: _core.Tensor) -> torch.Tensor:
    return torch.utils.dlpack.from_dlpack(tensor)


def _norm_of(tensors: list[torch.Tensor], device: torch.device, p: float) -> torch.Tensor:
    return _to_torch(_core.global_norm(tensors, str(device), p=p))


def _summed(gradient: Any) -> Any:
    """The DTensor with its pending reductions done, since a norm of the terms says nothing."""
    from torch.distributed.tensor import Replicate

    placements = [Replicate() if one.is_partial() else one for one in gradient.placements]
    is_same = placements == list(gradient.placements)
    return gradient if is_same else gradient.detach().redistribute(placements=placements)


def _norms_of_parts(parameters: list[Any], p: float) -> list[torch.Tensor]:
    """One for each set of gradients that have the same device, mesh and sharded axes of that."""
    parts: dict[tuple[torch.device, Any, tuple[int, ...]], list[torch.Tensor]] = {}
    for parameter in parameters:
        gradient = parameter.grad
        if is_dtensor(gradient):
            sharded = _summed(gradient)
        elif gradient is None and is_dtensor(parameter) and parameter.requires_grad:
            sharded = parameter  # Another rank may have its gradient, and expects this one.
        else:
            if gradient is not None:
                parts.setdefault((gradient.device, None, ()), []).append(gradient)
            continue
        if sharded.device_mesh.get_coordinate() is None:
            continue
        local = local_of(sharded)
        axes = tuple(i for i, one in enumerate(sharded.placements) if not one.is_replicate())
        tensors = parts.setdefault((local.device, sharded.device_mesh, axes), [])
        if gradient is not None:
            tensors.append(local)
    norms = []
    for (device, mesh, axes), tensors in parts.items():
        norm = _norm_of(tensors, device, p)
        for axis in axes:
            norm = norm.to(mesh.device_type).view(1)
            gathered = [torch.empty_like(norm) for _ in range(mesh.size(axis))]
            dist.all_gather(gathered, norm, group=mesh.get_group(axis))
            norm = _norm_of(gathered, norm.device, p)
        norms.append(norm)
    return norms


def _clip_in_parts(parameters: list[torch.Tensor], max_norm: float, p: float) -> torch.Tensor:
    if not max_norm >= 0:
        raise ValueError(f"max_norm must be 0 or more, not {max_norm}.")
    by_device: dict[torch.device, list[torch.Tensor]] = {}
    for local in (local_of(it.grad) for it in parameters if it.grad is not None):
        by_device.setdefault(local.device, []).append(local)
    first = next(iter(by_device), parameters[0].device)
    norm = _norm_of([part.to(first) for part in _norms_of_parts(parameters, p)], first, p)
    factor = torch.where(norm.isfinite(), (max_norm / (norm + 1e-6)).clamp(max=1.0), 1.0)
    if factor.is_cpu and factor == 1:
        return norm
    for device, tensors in by_device.items():
        near = factor.to(device)
        for tensor in tensors:
            tensor.mul_(near)
    return norm
