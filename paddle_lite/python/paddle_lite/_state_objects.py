"""The state dicts of modules and optimizers, under names that no wrapper or rank changes."""

import re
from collections.abc import Iterable
from typing import Any

import torch

from ._state_values import Keys, check_depth, is_mapping

# What torch.compile and activation checkpointing add to the names within a module.
_WRAPPER_PARTS = re.compile(r"(?<![^.])(_orig_mod|_checkpoint_wrapped_module)\.")
_DATA_PARALLEL = (torch.nn.parallel.DistributedDataParallel, torch.nn.DataParallel)


def unwrapped(module: torch.nn.Module) -> torch.nn.Module:
    while True:
        inner = module.module if isinstance(module, _DATA_PARALLEL) else None
        inner = module._modules.get("_orig_mod") if inner is None else inner
        if inner is None:
            return module
        module = inner


def plain_keys(module: torch.nn.Module, keys: Iterable[str]) -> list[str]:
    """Those of the unwrapped module, without what the wrappers within it add."""
    plain = [_WRAPPER_PARTS.sub("", key) for key in keys]
    modules = unwrapped(module).named_modules(remove_duplicate=False)
    paths = {_WRAPPER_PARTS.sub("", f"{p}.") for p, m in modules if isinstance(m, _DATA_PARALLEL)}
    for path in sorted(paths, key=len, reverse=True):
        old = f"{path}module."
        plain = [path + key.removeprefix(old) if key.startswith(old) else key for key in plain]
    return plain


def parameters_by_id(optimizer: Any, state_dict: Any) -> dict[Any, torch.Tensor] | None:
    """None unless it is an optimizer, whose state dict has the usual form."""
    if not isinstance(optimizer, torch.optim.Optimizer) or not is_mapping(state_dict):
        return None
    if not is_mapping(state_dict.get("state")) or "param_groups" not in state_dict:
        return None
    ids = [id_ for group in state_dict["param_groups"] for id_ in group["params"]]
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    return dict(zip(ids, parameters, strict=True)) if len(ids) == len(parameters) else None


class Modules:
    """The modules within a state's containers, which name the parameters of its optimizers."""

    def __init__(self, state: Any) -> None:
        self._state_dicts: dict[int, Any] = {}
        # By a parameter's id: its module's keys, and its name there.
        self._names: dict[int, tuple[Keys, str]] = {}
        self._add(state, ())

    def _add(self, value: Any, keys: Keys) -> None:
        check_depth(keys)
        if isinstance(value, torch.nn.Module):
            # First, since that makes FSDP put back the parameters that the optimizer has.
            self.state_dict(value)
            named = dict(unwrapped(value).named_parameters())
            for name, parameter in zip(plain_keys(value, named), named.values(), strict=True):
                self._names.setdefault(id(parameter), (keys, name))
        elif is_mapping(value) or type(value) in (list, tuple):
            for key, item in value.items() if is_mapping(value) else enumerate(value):
                if isinstance(item, torch.nn.Module | dict | list | tuple):
                    self._add(item, (*keys, key))

    def state_dict(self, module: torch.nn.Module) -> Any:
        """That of the unwrapped module, with its own keys."""
        if id(module) not in self._state_dicts:
            self._state_dicts[id(module)] = unwrapped(module).state_dict()
        return self._state_dicts[id(module)]

    def names_of(self, parameters: dict[Any, torch.Tensor]) -> dict[Any, str] | None:
        """Distinct names by the same keys, or None if a parameter is in none of the modules."""
        if any(id(parameter) not in self._names for parameter in parameters.values()):
            return None
        found = {key: self._names[id(parameter)] for key, parameter in parameters.items()}
        if len({keys for keys, _ in found.values()}) > 1:
            names = {key: ".".join(map(str, (*keys, name))) for key, (keys, name) in found.items()}
        else:
            names = {key: name for key, (_, name) in found.items()}
        return names if len(set(names.values())) == len(names) else None
