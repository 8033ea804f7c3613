"""Giving an optimizer its saved state, though it may be new and have no tensors yet."""

import warnings
from typing import Any

import torch

from ._dtensors import is_dtensor
from ._model_matching import listed
from ._state_format import Child, Kind
from ._state_tensors import TensorReads
from ._state_values import Keys, spell


def _match_without_groups(
    saved_ids: Any, own_groups: Any, names: dict[Any, str] | None, keys: Keys
) -> dict[Any, Any]:
    own_ids: dict[Any, Any] = {id_: id_ for group in own_groups for id_ in group["params"]}
    own_ids.update((name, id_) for id_, name in (names or {}).items())
    if strangers := [str(id_) for id_ in saved_ids if id_ not in own_ids]:
        raise ValueError(
            f"The optimizer {spell(keys)} has no parameter {listed(strangers)}. Pass the module "
            "that names them in the same state."
        )
    return own_ids


def match_groups(
    loaded: Any, own_groups: Any, defaults: Any, names: dict[Any, str] | None, keys: Keys
) -> tuple[list[Any], dict[Any, Any]]:
    """The groups to load, and our id for each saved one: by name if both sides have names."""
    if "param_groups" not in loaded:  # The checkpoint has only tensors.
        return own_groups, _match_without_groups(loaded["state"], own_groups, names, keys)
    saved_groups = loaded["param_groups"]
    saved_sizes = [len(group["params"]) for group in saved_groups]
    own_sizes = [len(group["params"]) for group in own_groups]
    if saved_sizes != own_sizes:
        raise ValueError(
            f"The optimizer {spell(keys)} has groups of {own_sizes} parameters, but was saved with "
            f"{saved_sizes}."
        )
    groups = []
    own_ids: dict[Any, Any] = {}
    for index, (saved, own) in enumerate(zip(saved_groups, own_groups, strict=True)):
        # A later release may have more switches, which PyTorch then fills in, but no more numbers.
        numbers = [key for key in defaults if not isinstance(own.get(key), bool | None)]
        if lacking := [key for key in numbers if key not in saved]:
            raise ValueError(
                f"The optimizer {spell(keys)} has the settings {listed(lacking)}, which the saved "
                "one lacks. Make an optimizer of the same kind, or leave it out."
            )
        saved_ids = saved["params"]
        if names and all(isinstance(id_, str) for id_ in saved_ids):
            saved_ids = [names[id_] for id_ in own["params"]]
            if strangers := sorted(set(saved_ids) - set(saved["params"])):
                raise ValueError(
                    f"Group {index} of the optimizer {spell(keys)} has {listed(strangers)}, which "
                    "it did not have when it was saved."
                )
        own_ids.update(zip(saved_ids, own["params"], strict=True))
        group = {**saved, "params": own["params"]}
        if "param_names" in own:
            group["param_names"] = own["param_names"]
        groups.append(group)
    return groups, own_ids


def check_shape(optimizer: Any, shape: tuple[int, ...], parameter: Any, keys: Keys) -> None:
    """PyTorch's own have only tensors that broadcast to their parameter, but for LBFGS."""
    kind = type(optimizer)
    if not kind.__module__.startswith("torch.optim.") or kind is torch.optim.LBFGS:
        return
    pairs = zip(shape[::-1], parameter.shape[::-1], strict=False)
    if len(shape) > parameter.dim() or any(size not in (1, own) for size, own in pairs):
        raise ValueError(
            f"{spell(keys)} was saved with shape {shape}, but its parameter has "
            f"{tuple(parameter.shape)}. Pass the module too, to match parameters by name."
        )


def read_for_parameter(
    tensors: TensorReads, child: Child, parameter: torch.Tensor, old: Any, keys: Keys
) -> Any:
    """One tensor of a parameter's state, sharded and placed as the optimizer would make it."""
    shape, dtype = tensors.shape(child), tensors.dtype(child)
    if keys[-1] == "step" or (not shape and parameter.dim() > 0):
        return tensors.make(child)
    if child.kind is Kind.TENSOR and dtype.is_floating_point and parameter.is_floating_point():
        dtype = parameter.dtype
    if isinstance(old, torch.Tensor) and old.dtype == dtype and tensors.fits(child, old):
        return tensors.fill(child, old, keys)
    if tensors.fits(child, parameter):
        return tensors.fill(child, torch.empty_like(parameter, dtype=dtype), keys)
    if is_dtensor(parameter):
        return tensors.fill(child, parameter.detach().new_empty(shape, dtype=dtype), keys)
    return tensors.make(child, parameter.device)


def load_optimizer(optimizer: Any, state_dict: Any, parameters: dict[Any, torch.Tensor]) -> None:
    """PyTorch casts the state to its parameter's dtype. Here each tensor has the right one."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Optimizer.load_state_dict currently casts")
        optimizer.load_state_dict(state_dict)
    for id_, parameter in parameters.items():
        loaded = optimizer.state.get(parameter)
        given = state_dict["state"].get(id_)
        if not isinstance(loaded, dict) or not isinstance(given, dict):
            continue
        for key, tensor in given.items():
            cast: Any = loaded.get(key)
            is_tensor = isinstance(tensor, torch.Tensor) and isinstance(cast, torch.Tensor)
            if is_tensor and key != "step" and cast.dtype != tensor.dtype:
                loaded[key] = tensor.to(cast.device)
