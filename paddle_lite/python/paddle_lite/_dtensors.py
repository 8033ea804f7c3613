"""Which elements of a DTensor a rank has."""

import functools
import itertools
import sys
from typing import Any

import torch

# The start of a run in the whole tensor, its start in the local one, and its length.
_Run = tuple[int, int, int]
# A view of the local tensor, and where it starts in the whole.
Box = tuple[torch.Tensor, tuple[int, ...]]


def _module() -> Any:
    """None unless the program has imported it, which takes long."""
    return sys.modules.get("torch.distributed.tensor")


def is_dtensor(value: object) -> bool:
    return _module() is not None and isinstance(value, _module().DTensor)


def local_of(tensor: Any) -> torch.Tensor:
    """This rank's own memory, with no autograd history."""
    if not is_dtensor(tensor):
        plain: torch.Tensor = tensor.detach()
        return plain
    with torch.no_grad():
        local: torch.Tensor = tensor.to_local().detach()
    return local


def _chunk_runs(mesh: Any, placements: tuple[Any, ...], dim: int, size: int) -> list[_Run]:
    """Each Shard of `dim` in turn cuts what is left, as torch.chunk does."""
    start = 0
    for axis, (placement, index) in enumerate(zip(placements, mesh.get_coordinate(), strict=True)):
        if placement.is_shard(dim):
            chunk = -(-size // mesh.size(axis))
            skipped = min(size, index * chunk)
            start, size = start + skipped, min(chunk, size - skipped)
    return [(start, 0, size)]


def _distributed_runs(mesh: Any, placements: tuple[Any, ...], dim: int, shape: Any) -> list[_Run]:
    """For any other placement, PyTorch shards the indices themselves. That needs no other rank."""
    module = _module()
    own = [one if getattr(one, "dim", None) == dim else module.Replicate() for one in placements]
    indices = torch.arange(shape[dim]).view([-1 if d == dim else 1 for d in range(len(shape))])
    local = module.distribute_tensor(indices, mesh, own, src_data_rank=None).to_local()
    runs: list[_Run] = []
    for position, index in enumerate(local.flatten().tolist()):
        if runs and runs[-1][0] + runs[-1][2] == index:
            runs[-1] = (*runs[-1][:2], runs[-1][2] + 1)
        else:
            runs.append((index, position, 1))
    return runs or [(0, 0, 0)]


@functools.lru_cache(maxsize=1024)
def _runs(mesh: Any, placements: tuple[Any, ...], shape: tuple[int, ...]) -> list[list[_Run]]:
    dims = range(len(shape))
    if all(type(one) in (_module().Shard, _module().Replicate) for one in placements):
        return [_chunk_runs(mesh, placements, dim, shape[dim]) for dim in dims]
    return [_distributed_runs(mesh, placements, dim, shape) for dim in dims]


def boxes_of(tensor: Any, path: str) -> list[Box]:
    """None on a rank outside a DTensor's mesh. `path` names the tensor in errors."""
    local = local_of(tensor)
    if not is_dtensor(tensor):
        return [(local, (0,) * local.dim())]
    if any(placement.is_partial() for placement in tensor.placements):
        raise TypeError(
            f"{path} is a DTensor with the placements {tensor.placements}, whose values are yet to "
            "be reduced. Redistribute it to Replicate() or Shard()."
        )
    if tensor.device_mesh.get_coordinate() is None:
        return []
    runs = _runs(tensor.device_mesh, tuple(tensor.placements), tuple(tensor.shape))
    expected = tuple(sum(length for _, _, length in of_dim) for of_dim in runs)
    if expected != local.shape and (local.numel() > 0 or all(expected)):
        raise ValueError(
            f"{path} is a DTensor of shape {tuple(tensor.shape)} whose placements give this rank "
            f"{expected}, but it has {tuple(local.shape)}. Shard it as torch.chunk would."
        )
    if local.numel() == 0:
        local = local.new_empty(expected)
    boxes = []
    for box in itertools.product(*runs):
        view = local
        for dim, (_, position, length) in enumerate(box):
            if length != expected[dim]:
                view = view.narrow(dim, position, length)
        boxes.append((view, tuple(start for start, _, _ in box)))
    return boxes
