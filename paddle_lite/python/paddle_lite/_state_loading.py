"""Matching a saved state with the objects that it is to fill. Nothing changes before read()."""

import functools
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import torch

from ._dtensors import is_dtensor
from ._model_matching import listed
from ._state_format import ROOT, Child, Container, Kind
from ._state_objects import Modules, parameters_by_id, plain_keys, unwrapped
from ._state_optimizers import check_shape, load_optimizer, match_groups, read_for_parameter
from ._state_reading import SavedState
from ._state_tensors import TensorReads
from ._state_values import MAPPINGS, Keys, check_depth, is_array, is_mapping, is_stateful, spell

# In place of what is not returned.
_NOTHING: Any = object()
_SEQUENCES = {"list": list, "tuple": tuple}


class _Restored(NamedTuple):
    value: Any  # What its container is to hold: the target itself, unless that cannot change.
    rest: Any  # What is returned of it.


def _item_of(container: Any, key: Any) -> Any:
    if is_mapping(container):
        return container.get(key)
    is_there = type(container) in (list, tuple) and type(key) is int and key < len(container)
    return container[key] if is_there else None


def _rebuilt(type_: str, items: dict[Any, Any]) -> Any:
    return MAPPINGS[type_](items) if type_ in MAPPINGS else _SEQUENCES[type_](items.values())


def _rest_of(type_: str, rest: dict[Any, Any], own: dict[Any, Any]) -> Any:
    left = {key: value for key, value in rest.items() if value is not _NOTHING}
    if not left:
        return _NOTHING
    if type_ in MAPPINGS:
        return _rebuilt(type_, left)
    # What was filled stays in a sequence, so that the others keep their positions.
    return _rebuilt(type_, {key: left.get(key, own.get(key)) for key in rest})


def _is_filled(value: Any) -> bool:
    return (
        isinstance(value, torch.Tensor | torch.Generator) or is_array(value) or is_stateful(value)
    )


def _holds_filled(value: Any, keys: Keys) -> bool:
    check_depth(keys)
    if is_mapping(value) or type(value) in (list, tuple):
        items = value.items() if is_mapping(value) else enumerate(value)
        return any(_holds_filled(item, (*keys, key)) for key, item in items)
    return _is_filled(value)


def _is_new_optimizer(state_dict: Any) -> bool:
    return is_mapping(state_dict) and "param_groups" in state_dict and state_dict.get("state") == {}


def _resizes_on_load(module: torch.nn.Module, key: str) -> bool:
    """Whether that is a buffer of a module with its own way to load, as an observer has."""
    path, _, name = key.rpartition(".")
    owner = dict(module.named_modules(remove_duplicate=False)).get(path)
    usual = torch.nn.Module._load_from_state_dict
    return bool(owner and name in owner._buffers and type(owner)._load_from_state_dict is not usual)


class Load:
    def __init__(self, saved: SavedState, state: Any, reads_rest: bool) -> None:
        self._saved = saved
        self._reads_rest = reads_rest
        self._modules = Modules(state)
        self._tensors = TensorReads(saved)
        self._steps: list[Callable[[], object]] = []  # For when the tensors have been read.
        # By a module's path: the saved keys that it lacks on this rank.
        self.unexpected: dict[str, list[str]] = {}
        # The paths to new optimizers that are only a part of another object's state dict.
        self._hidden_optimizers: list[Keys] = []
        rest = self._restore(ROOT, state, ()).rest
        self.rest = {} if rest is _NOTHING else rest
        if self._hidden_optimizers and self._tensors.has_dtensors:
            raise ValueError(
                f"{spell(self._hidden_optimizers[0])} is the state dict of a new optimizer, "
                "which does not say how its parameters are sharded. Pass the optimizer itself."
            )

    def read(self) -> None:
        self._tensors.read()

    def finish(self) -> None:
        for step in self._steps:
            step()

    def _expect(self, child: Child, is_container: bool, target: Any, keys: Keys) -> None:
        if child.kind is Kind.VALUE or (child.kind is Kind.CONTAINER) != is_container:
            saved = {Kind.VALUE: "a value with no tensor", Kind.CONTAINER: "a container"}
            raise ValueError(
                f"{spell(keys)} is of type {type(target).__qualname__}, but "
                f"{saved.get(child.kind, 'a tensor')} was saved there."
            )

    def _restore(self, child: Child, target: Any, keys: Keys) -> _Restored:
        if _is_filled(target):
            self._fill(child, target, keys)
            return _Restored(target, _NOTHING)
        if not keys or _holds_filled(target, keys):
            return self._restore_items(child, target, keys)
        value = self._build(child, None, keys)
        return _Restored(value, value)

    def _fill(self, child: Child, target: Any, keys: Keys) -> None:
        if isinstance(target, torch.Tensor) or is_array(target):
            self._expect(child, False, target, keys)
            filled = self._tensors.fill(child, target, keys)
            if filled is not target:
                self._steps.append(functools.partial(target.detach().copy_, filled))
        elif isinstance(target, torch.Generator):
            self._expect(child, False, target, keys)
            self._steps.append(functools.partial(target.set_state, self._tensors.make(child)))
        elif isinstance(target, torch.nn.Module) and child.kind is not Kind.VALUE:
            self._fill_module(child, target, keys)
        else:
            self._fill_object(child, target, keys)

    def _container_with(self, child: Child, wanted: Collection[Any], keys: Keys) -> Container:
        """This rank's, and what only another rank has saved of the wanted keys."""
        saved = self._saved.container(child)
        if all(key in saved.children for key in wanted):
            return saved
        others = self._saved.container(child, of_all_ranks=True).children
        if missing := [str(key) for key in wanted if key not in others]:
            raise ValueError(
                f"{spell(keys)} has {listed(missing)}, which the saved state lacks. It has "
                f"{listed([str(key) for key in others]) or 'nothing'} there."
            )
        return Container(saved.type, {key: others[key] for key in wanted} | saved.children)

    def _restore_items(self, child: Child, target: Any, keys: Keys) -> _Restored:
        self._expect(child, True, target, keys)
        own = dict(target if is_mapping(target) else enumerate(target))
        saved = self._container_with(child, own, keys)
        rest, replaced = {}, {}
        for key, item in saved.children.items():
            if key in own:
                value, rest[key] = self._restore(item, own[key], (*keys, key))
                if value is not own[key]:
                    replaced[key] = value
            else:
                rest[key] = self._build(item, None, (*keys, key)) if self._reads_rest else _NOTHING
        if type(target) is tuple and replaced:
            target = tuple((own | replaced).values())
        else:
            self._steps += [functools.partial(target.__setitem__, *it) for it in replaced.items()]
        return _Restored(target, _rest_of(saved.type, rest, own))

    def _build(self, child: Child, current: Any, keys: Keys) -> Any:
        """The saved value, in the tensors of `current` where they serve."""
        check_depth(keys)
        if is_stateful(current) or isinstance(current, torch.Generator):
            self._fill(child, current, keys)
            return current
        if child.kind is Kind.VALUE:
            return self._saved.value(child)
        if child.kind is Kind.CONTAINER:
            saved = self._saved.container(child)
            if (
                _is_new_optimizer(current)
                and saved.children.get("state", child).kind is not Kind.VALUE
            ):
                self._hidden_optimizers.append(keys)
            items = saved.children.items()
            built = {key: self._build(v, _item_of(current, key), (*keys, key)) for key, v in items}
            return _rebuilt(saved.type, built)
        if not isinstance(current, torch.Tensor) or child.kind is Kind.ARRAY:
            return self._tensors.make(child)
        if not is_dtensor(current) and not (
            self._tensors.fits(child, current) and current.dtype == self._tensors.dtype(child)
        ):
            return self._tensors.make(child, current.device)
        return self._tensors.fill(child, current, keys)

    def _fill_module(self, child: Child, wrapper: torch.nn.Module, keys: Keys) -> None:
        module, state_dict = unwrapped(wrapper), self._modules.state_dict(wrapper)
        self._expect(child, True, module, keys)
        saved = self._saved.container(child, of_all_ranks=True).children
        own = dict(zip(plain_keys(module, state_dict), state_dict, strict=True))
        self.unexpected[spell(keys)] = [str(key) for key in saved if key not in own]
        if missing := [key for key in own if key not in saved]:
            others = self.unexpected[spell(keys)]
            raise ValueError(
                f"The module {spell(keys)} has {listed(missing)}, which the saved state lacks."
                + (f" That has {listed(others)} instead." if others else "")
            )
        for plain, key in own.items():
            item, current, below = saved[plain], state_dict[key], (*keys, plain)
            if not isinstance(current, torch.Tensor) or torch.nn.parameter.is_lazy(current):
                state_dict[key] = self._build(item, None, below)
                continue
            self._expect(item, False, current, below)
            if self._tensors.fits(item, current) or not _resizes_on_load(module, key):
                state_dict[key] = self._tensors.fill(item, current, below)
            else:
                state_dict[key] = self._tensors.make(item, current.device)
        # It copies no tensor onto itself, but runs the hooks and sets any extra state.
        self._steps.append(functools.partial(module.load_state_dict, state_dict))

    def _fill_object(self, child: Child, target: Any, keys: Keys) -> None:
        current = target.state_dict()
        parameters = parameters_by_id(target, current)
        if parameters:
            self._fill_optimizer(child, target, current, parameters, keys)
        else:
            state_dict = self._build(child, current, keys)
            self._steps.append(functools.partial(target.load_state_dict, state_dict))

    def _fill_optimizer(
        self, child: Child, optimizer: Any, current: Any, parameters: dict[Any, Any], keys: Keys
    ) -> None:
        # Parameters' states that have tensors stay as children, until their parameters are known.
        loaded = self._saved.value(child) if child.kind is Kind.VALUE else {}
        if child.kind is Kind.CONTAINER:
            for key, item in self._saved.container(child).children.items():
                if key == "state" and item.kind is Kind.CONTAINER:
                    loaded[key] = self._saved.container(item).children
                else:
                    loaded[key] = self._build(item, current.get(key), (*keys, key))
        if not is_mapping(loaded) or not is_mapping(loaded.get("state")):
            raise ValueError(f"{spell(keys)} is an optimizer, but none was saved there.")
        names = self._modules.names_of(parameters)
        groups, own_ids = match_groups(
            loaded, current["param_groups"], optimizer.defaults, names, keys
        )
        state = {}
        for saved_id, item in loaded["state"].items():
            id_ = own_ids.get(saved_id, saved_id)
            if isinstance(item, Child):
                old, below = current["state"].get(id_), (*keys, "state", saved_id)
                item = self._build_for_parameter(item, optimizer, parameters.get(id_), old, below)
            state[id_] = item
        state_dict = {**loaded, "state": state, "param_groups": groups}
        self._steps.append(functools.partial(load_optimizer, optimizer, state_dict, parameters))

    def _build_for_parameter(
        self, child: Child, optimizer: Any, parameter: Any, old: Any, keys: Keys
    ) -> Any:
        if parameter is None or child.kind is not Kind.CONTAINER:
            return self._build(child, old, keys)
        saved = self._saved.container(child)
        built = {}
        for key, item in saved.children.items():
            current, below = _item_of(old, key), (*keys, key)
            if item.kind in (Kind.TENSOR, Kind.OWN_DTYPE):
                check_shape(optimizer, self._tensors.shape(item), parameter, below)
                built[key] = read_for_parameter(self._tensors, item, parameter, current, below)
            else:
                built[key] = self._build(item, None, below)
        return _rebuilt(saved.type, built)
