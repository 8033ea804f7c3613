"""Builds a module whose parameters have no memory, and whose buffers are real."""

import functools
import threading
from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

# Methods of Tensor and functions of torch.nn.init. The meta kernels of some import PyTorch's
# compiler, which takes seconds.
_INITIALISERS = frozenset(
    "add_ clamp_ constant_ copy_ div_ erfinv_ fill_ kaiming_uniform_ mul_ normal_ uniform_ "
    "zero_".split()
)


class _Building(threading.local):
    # While this thread builds: by each parameter that was registered, what took its place.
    replacements: Any = None


_building = _Building()


class _SkipInitialisation(TorchFunctionMode):  # type: ignore[misc, unused-ignore]
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if getattr(func, "__name__", None) in _INITIALISERS:
            target = args[0] if args else kwargs.get("tensor")
            if isinstance(target, torch.Tensor) and target.is_meta:
                return target
        return func(*args, **kwargs)


def parameter_like(old: torch.Tensor, data: torch.Tensor) -> torch.Tensor:
    """A parameter over `data`, with the class and the attributes of `old`."""
    new = torch.Tensor._make_subclass(type(old), data, old.requires_grad)
    vars(new).update(vars(old))
    return new


def _drop_memory(module: torch.nn.Module, name: str, parameter: Any) -> Any:
    replacements = _building.replacements
    if replacements is None or torch.nn.parameter.is_lazy(parameter):
        return None
    if not issubclass(type(parameter), torch.nn.Parameter) or parameter.is_meta:
        return None
    if parameter not in replacements:
        data = torch.empty(parameter.shape, dtype=parameter.dtype, device="meta")
        replacements[parameter] = parameter_like(parameter, data)
    return replacements[parameter]


@functools.cache
def _install_hook() -> None:
    """It stays, since another thread may be going through the hooks when a build ends."""
    torch.nn.modules.module.register_module_parameter_registration_hook(_drop_memory)


def build(function: Callable[[], Any]) -> Any:
    """Calls `function`. Each parameter that this thread registers meanwhile is on `meta`."""
    _install_hook()
    outer = _building.replacements
    _building.replacements = WeakIdKeyDictionary()  # type: ignore[no-untyped-call, unused-ignore]
    try:
        with _SkipInitialisation():
            return function()
    except (NotImplementedError, RuntimeError) as error:
        if "meta" in str(error):
            error.add_note(
                "paddle_lite: load_model builds the module with no memory for its parameters, so "
                "the function can neither read them nor move them to a device. If it must, call "
                "it yourself and pass the module."
            )
        raise
    finally:
        _building.replacements = outer
