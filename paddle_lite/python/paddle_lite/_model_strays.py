"""Tensors that a module keeps beside its parameters and buffers, and that a load would miss."""

from collections.abc import Container, Iterator
from typing import Any

import torch

from ._cached_tensor import CachedTensor

# Lists of dicts of tuples.
_DEEPEST = 3


def storage_id(tensor: torch.Tensor) -> int:
    if isinstance(tensor, CachedTensor) or tensor.layout != torch.strided:
        return id(tensor)
    return int(tensor.untyped_storage()._cdata)


def _tensors_in(name: str, value: Any, depth: int) -> Iterator[tuple[str, torch.Tensor]]:
    if isinstance(value, torch.Tensor):
        yield name, value
    elif depth < _DEEPEST and isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(item, torch.Tensor | dict | list | tuple):
                yield from _tensors_in(f"{name}[{key!r}]", item, depth + 1)


def _strays(model: torch.nn.Module) -> Iterator[tuple[str, torch.Tensor]]:
    for path, module in model.named_modules():
        # weight_norm and its like compute such an attribute again in a hook.
        if module._forward_pre_hooks:
            continue
        for attribute, value in vars(module).items():
            if attribute not in ("_parameters", "_buffers"):
                yield from _tensors_in(f"{path}.{attribute}".lstrip("."), value, 0)


def refuse_strays(model: torch.nn.Module, replaced_storages: Container[int]) -> None:
    """Raises for one that has no values, or is a view of memory that a parameter is leaving."""
    parameters = {id(tensor) for _, tensor in model.named_parameters()}
    for name, tensor in _strays(model):
        if id(tensor) in parameters:
            continue
        if tensor.is_meta:
            raise ValueError(
                f"'{name}' is a tensor with no values, and neither a parameter nor a buffer, so no "
                "checkpoint can fill it. Pass a module that was built with real tensors."
            )
        if storage_id(tensor) in replaced_storages:
            raise ValueError(
                f"'{name}' shares a parameter's memory, and would keep the old values. Pass a "
                "module that is built already, with the right place and dtype, and no budget."
            )
