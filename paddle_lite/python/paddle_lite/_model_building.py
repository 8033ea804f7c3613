"""Builds a module whose parameters have no memory, and whose buffers are real."""

import functools
import gc
import threading
from collections.abc import Callable
from typing import Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from ._model_strays import refuse_strays

# Methods of Tensor and functions of torch.nn.init. The meta kernels of some import PyTorch's
# compiler, which takes seconds.
_INITIALISERS = frozenset(
    "add_ clamp_ constant_ copy_ div_ erfinv_ fill_ kaiming_uniform_ mul_ normal_ uniform_ "
    "zero_".split()
)
_SET_DATA = vars(torch._C.TensorBase)["data"].__set__


class _Build:
    def __init__(self) -> None:
        # By each parameter that was registered: its name, and what took its place.
        self.replacements: Any = WeakIdKeyDictionary()  # type: ignore[no-untyped-call, unused-ignore]
        self.storages: list[StorageWeakRef] = []


class _Building(threading.local):
    build: _Build | None = None


_building = _Building()


class _SkipInitialisation(TorchFunctionMode):  # type: ignore[misc, unused-ignore]
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if getattr(func, "__name__", None) in _INITIALISERS:
            target = args[0] if args else kwargs.get("tensor")
            if isinstance(target, torch.Tensor) and target.is_meta:
                return target
        if func == _SET_DATA and args[0].is_meta:
            args = (args[0], args[1].to("meta"))
        return func(*args, **kwargs)


def parameter_like(old: torch.Tensor, data: torch.Tensor) -> torch.Tensor:
    """A parameter over `data`, with the class and the attributes of `old`."""
    new = torch.Tensor._make_subclass(type(old), data, old.requires_grad)
    vars(new).update(vars(old))
    return new


def _drop_memory(module: torch.nn.Module, name: str, parameter: Any) -> Any:
    build = _building.build
    if build is None or torch.nn.parameter.is_lazy(parameter):
        return None
    if not issubclass(type(parameter), torch.nn.Parameter) or parameter.is_meta:
        return None
    if parameter not in build.replacements:
        data = torch.empty(parameter.shape, dtype=parameter.dtype, device="meta")
        label = f"{type(module).__name__}.{name}"
        build.replacements[parameter] = label, parameter_like(parameter, data)
        build.storages.append(StorageWeakRef(parameter.untyped_storage()))
    return build.replacements[parameter][1]


@functools.cache
def _install_hook() -> None:
    """It stays, since another thread may be going through the hooks when a build ends."""
    torch.nn.modules.module.register_module_parameter_registration_hook(_drop_memory)


def _refuse_kept_originals(build: _Build, model: torch.nn.Module) -> None:
    """Whoever still has what a parameter was before it was registered would miss the load."""
    if build.replacements:
        gc.collect()
    for label, _ in build.replacements.values():
        raise ValueError(
            f"The function keeps another reference to the parameter that it registers as {label}, "
            "which would keep its first values. Call the function yourself, and pass the module."
        )
    refuse_strays(model, {storage.cdata for storage in build.storages})


def build(function: Callable[[], Any]) -> Any:
    """Calls `function`. Each parameter that this thread registers meanwhile is on `meta`."""
    _install_hook()
    outer, current = _building.build, _Build()
    _building.build = current
    try:
        with _SkipInitialisation():
            model = function()
    except (RuntimeError, ValueError) as error:
        if "meta" in str(error):
            error.add_note(
                "paddle_lite: load_model builds the module with no memory for its parameters, so "
                "the function can neither read, load nor move them. In place of from_pretrained, "
                "use from_config. Otherwise call the function yourself, and pass the module."
            )
        raise
    finally:
        _building.build = outer
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"The function returned {type(model).__name__}, not a torch.nn.Module.")
    _refuse_kept_originals(current, model)
    return model
