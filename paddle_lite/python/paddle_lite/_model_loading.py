"""load_model: gives a module its tensors, in memory or from a WeightCache."""

import ctypes
import mmap
import operator
import os
import warnings
from collections.abc import Callable
from typing import Any, TypeVar

import torch

from . import _core
from ._cached_tensor import CachedTensor, Weight, cached_parameter
from ._model_building import build, parameter_like
from ._model_layout import Layout
from ._model_matching import Entry, listed, match, slots_of
from ._model_rules import FLOATS, Rules
from ._model_strays import refuse_strays, storage_id
from ._model_transformers import TransformersRules, is_transformers_model
from .typing import DTypeLike, PlaceLike

Model = TypeVar("Model", bound=torch.nn.Module)

_HUGE_PAGE_BYTES = 2 << 20
_madvise = ctypes.CDLL(None).madvise


def _to_device(place: PlaceLike) -> torch.device:
    if place is None:
        raise TypeError("`place` is 'cpu' or 'cuda:N', not None.")
    name = _core.empty((0,), place=place).place
    if name == "pinned":
        raise ValueError("A model runs on 'cpu' or 'cuda:N', not in pinned memory.")
    return torch.device(name)


def _to_dtype(dtype: DTypeLike) -> torch.dtype:
    name = _core.empty((0,), dtype, place="cpu").dtype
    if getattr(torch, name, None) not in FLOATS:
        raise ValueError(f"`dtype` must be float16, bfloat16, float32 or float64, not {name}.")
    return getattr(torch, name)


def _check_budgets(budget: int | None, pinned_budget: int, map: bool) -> None:
    if budget is None:
        if pinned_budget or map:
            raise ValueError("`pinned_budget` and `map` apply only with a `budget`.")
        return
    for name, value in (("budget", budget), ("pinned_budget", pinned_budget)):
        if isinstance(value, bool) or not hasattr(value, "__index__"):
            raise TypeError(f"`{name}` is a whole number of bytes, not {value!r}.")
        if value < 0:
            raise ValueError(f"`{name}` is a number of bytes, and cannot be {value}.")
    if torch.__version__ < "2.9":
        raise RuntimeError(
            f"A budget needs PyTorch 2.9 or later, which can take read-only tensors, and this "
            f"process has imported {torch.__version__}. Upgrade PyTorch."
        )


def _to_module(given: Any) -> Any:
    if isinstance(given, torch.nn.Module):
        return given
    if not callable(given):
        raise TypeError(
            "load_model takes a torch.nn.Module or a function that builds one, not "
            f"{type(given).__name__}."
        )
    return build(given)


def _empty(entry: Entry, device: torch.device) -> torch.Tensor:
    """It is PyTorch's own memory, which unlike ours can be resized, as FSDP does."""
    tensor = torch.empty(entry.old.shape, dtype=entry.dtype, device=device)
    if device.type == "cpu" and entry.nbytes >= _HUGE_PAGE_BYTES:
        # Page faults would take longer than the read. If this fails, they do.
        skipped = -tensor.data_ptr() % mmap.PAGESIZE
        address = ctypes.c_void_p(tensor.data_ptr() + skipped)
        length = (entry.nbytes - skipped) // mmap.PAGESIZE * mmap.PAGESIZE
        _madvise(address, ctypes.c_size_t(length), mmap.MADV_HUGEPAGE)
    return tensor


def _can_refill(entry: Entry, device: torch.device) -> bool:
    old = entry.old
    if isinstance(old, CachedTensor) or old.is_inference():
        return False
    return bool(old.device == device and old.dtype == entry.dtype and old.is_contiguous())


def _wrap(entry: Entry, data: torch.Tensor) -> torch.Tensor:
    if not entry.is_parameter:
        return data
    if issubclass(type(entry.old), torch.nn.Parameter):
        return parameter_like(entry.old, data)
    return torch.nn.Parameter(data, requires_grad=data.is_floating_point())


def _make_resident(
    entries: list[Entry], reader: _core.CheckpointReader, device: torch.device
) -> dict[str, torch.Tensor]:
    tensors = {}
    requests = []
    refilled = set()
    for entry in entries:
        if not isinstance(entry.source, Layout):
            tensors[entry.name] = _wrap(entry, entry.source.to(device))
            continue
        # Entries that were untied have one old tensor.
        if _can_refill(entry, device) and entry.old.data_ptr() not in refilled:
            refilled.add(entry.old.data_ptr())
            tensors[entry.name] = entry.old
        else:
            tensors[entry.name] = _wrap(entry, _empty(entry, device))
        requests += entry.source.requests(tensors[entry.name].detach())
    reader.read_into(requests)
    return tensors


def _is_cached(entry: Entry) -> bool:
    return entry.is_parameter and isinstance(entry.source, Layout) and entry.nbytes > 0


def _make_cache(
    entries: list[Entry],
    reader: _core.CheckpointReader,
    device: torch.device,
    budget: int,
    pinned_budget: int,
    map: bool,
) -> _core.WeightCache:
    cached = [entry for entry in entries if _is_cached(entry)]
    kept = sum(
        entry.nbytes
        for entry in entries
        if not _is_cached(entry) and (entry.is_parameter or isinstance(entry.source, Layout))
    )
    largest = max(cached, key=lambda entry: entry.nbytes, default=None)
    least = kept + (largest.nbytes if largest else 0)
    if budget < least:
        needs = [f"'{largest.name}' takes {largest.nbytes}"] if largest else []
        needs += [f"the tensors that stay in memory take {kept}"] if kept else []
        raise MemoryError(
            f"A budget of {budget} bytes is too small: {' and '.join(needs)}. Give at least "
            f"{least}, and more for an operator that takes several weights."
        )
    weights = [
        (entry.name, entry.source.shape, entry.dtype, entry.source.parts()) for entry in cached
    ]
    return _core._weight_cache_of(
        reader, device, weights, budget=budget, kept=kept, pinned_budget=pinned_budget, map=map
    )


def _keeping_identity(old: torch.Tensor, new: torch.Tensor) -> torch.Tensor:
    """`old` with the content of `new` if it can be, for the lists and closures that have it too."""
    if old is new or not isinstance(old, torch.nn.Parameter):
        return new
    try:
        torch.utils.swap_tensors(old, new)
    except RuntimeError:  # It has a view, or a weak reference as in nn.LSTM.
        return new
    return old


def _install(
    model: torch.nn.Module, entries: list[Entry], tensors: dict[str, torch.Tensor]
) -> None:
    # Entries that were untied have one old tensor, which the first of them keeps.
    taken = set()
    left_behind = set()
    for entry in entries:
        tensor = tensors.pop(entry.name)
        if id(entry.old) not in taken:
            taken.add(id(entry.old))
            tensor = _keeping_identity(entry.old, tensor)
            if entry.is_parameter and tensor is not entry.old:
                left_behind.add(storage_id(entry.old))
        for slot in entry.slots:
            if slot.attribute in slot.module._buffers:
                slot.module._buffers[slot.attribute] = tensor
            else:
                setattr(slot.module, slot.attribute, tensor)
    if left_behind:
        refuse_strays(model, left_behind)


def load_model(
    model_or_function: Model | Callable[[], Model],
    path: str | bytes | os.PathLike[str] | os.PathLike[bytes],
    place: PlaceLike,
    *,
    dtype: DTypeLike | None = None,
    budget: int | None = None,
    rename: Callable[[str], str | None] | None = None,
    variant: str | None = None,
    pinned_budget: int = 0,
    map: bool = False,
) -> Model:
    """Loads a checkpoint of any format into a module on `place`, and returns it in eval() mode.

    A function is called so that the module's parameters take no memory and are not initialised.
    Floating parameters get `dtype`, or keep the module's. `rename` gives the module's name for
    each key of the file, or None to skip it. A transformers model needs none.

    With a `budget` in bytes, the parameters stay in the file and are read as operators need them,
    through a WeightCache that takes `pinned_budget` and `map` too. They are then read-only, and
    have no gradients.
    """
    device = _to_device(place)
    dtype = None if dtype is None else _to_dtype(dtype)
    _check_budgets(budget, pinned_budget, map)
    if rename is not None and not callable(rename):
        raise TypeError(f"`rename` is a function of a key, not {type(rename).__name__}.")
    reader = _core.CheckpointReader(path, variant=variant)

    with torch.inference_mode(False):
        model: Model = _to_module(model_or_function)
        slots = slots_of(model)
        rules = Rules(dtype)
        if is_transformers_model(model):
            rules = TransformersRules(model, path, dtype)
        entries, unused = match(slots, reader, rules, rename)
        moving = [x for x in entries if budget is not None or not _can_refill(x, device)]
        refuse_strays(model, {storage_id(x.old) for x in moving if x.is_parameter})
        if unused:
            warnings.warn(f"The module has no use for {listed(unused)}.", stacklevel=2)

        if budget is None:
            tensors = _make_resident(entries, reader, device)
        else:
            budget, pinned_budget = operator.index(budget), operator.index(pinned_budget)
            cache = _make_cache(entries, reader, device, budget, pinned_budget, bool(map))
            tensors = _make_resident([x for x in entries if not _is_cached(x)], reader, device)
            cached = [entry for entry in entries if _is_cached(entry)]
            for entry in cached:
                weight = Weight(cache, entry.name, device)
                tensors[entry.name] = cached_parameter(weight, entry.old, entry.dtype)
            # Until the cache has seen a pass, the module's own order is the best guess.
            cache.prefetch([entry.name for entry in cached])

        _install(model, entries, tensors)
    rules.finish()
    model.eval()
    return model


def weight_cache(model: torch.nn.Module) -> _core.WeightCache:
    """The cache behind a module that load_model gave a budget. Its names are the parameters'."""
    for parameter in model.parameters():
        if isinstance(parameter, CachedTensor):
            return parameter._weight.cache
    raise ValueError("No parameter of this module was loaded with a budget.")
