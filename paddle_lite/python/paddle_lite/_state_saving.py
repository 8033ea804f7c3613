"""From nested state to the parts and the metadata that the library saves."""

import json
from collections import OrderedDict
from typing import Any

import torch

from ._dtensors import boxes_of, is_dtensor
from ._state_format import COPIES_SUFFIX, FORMAT_KEY, PER_RANK, ROOT_KEY, VERSION, Kind, usual_name
from ._state_objects import Modules, parameters_by_id, plain_keys
from ._state_values import (
    HoldsMore,
    Keys,
    check_depth,
    encode,
    encode_key,
    is_array,
    is_mapping,
    is_stateful,
    spell,
)

# The library's limit for one string, within which quoting may double this.
_MOST_VALUE_BYTES = 16_000_000

# A name, a tensor, the whole tensor's shape, and the offsets. The last two may be empty.
Part = tuple[str, Any, tuple[int, ...], tuple[int, ...]]


def check_root(state: Any) -> None:
    if not is_mapping(state) and not is_stateful(state):
        raise TypeError(
            f"The state comes first, and is a dict such as {{'model': model}}, or a module. This "
            f"is of type {type(state).__qualname__}."
        )


def flatten(state: Any, ranks: int) -> tuple[list[Part], dict[str, str]]:
    check_root(state)
    flattener = _Flattener(Modules(state))
    root = flattener.content_of(state)
    if not is_mapping(root):
        raise TypeError("The state's own state_dict() gives no dict. Put the object into one.")
    flattener.add_container(root, ROOT_KEY, ())
    flattener.add_entry(FORMAT_KEY, {"version": VERSION, "ranks": ranks}, ())
    return flattener.parts, flattener.metadata


class _Flattener:
    def __init__(self, modules: Modules) -> None:
        self.parts: list[Part] = []
        self.metadata: dict[str, str] = {}
        self._modules = modules
        # By id, the optimizers' tensors of that kind. They are kept so that the ids stay theirs.
        self._own_dtypes: dict[int, torch.Tensor] = {}
        self._taken = {"", "__metadata__", FORMAT_KEY, ROOT_KEY}

    def content_of(self, value: Any) -> Any:
        """What is saved in place of an object that has a state."""
        if isinstance(value, torch.nn.Module):
            state_dict = self._modules.state_dict(value)
            return OrderedDict(zip(plain_keys(value, state_dict), state_dict.values(), strict=True))
        if isinstance(value, torch.Generator):
            return value.get_state()
        if not is_stateful(value):
            return value
        state_dict = value.state_dict()
        parameters = parameters_by_id(value, state_dict)
        return self._optimizer_content(state_dict, parameters) if parameters else state_dict

    def _optimizer_content(self, state_dict: Any, parameters: dict[Any, torch.Tensor]) -> Any:
        names = self._modules.names_of(parameters) or {}
        state = {}
        for id_, values in state_dict["state"].items():
            if id_ in parameters and is_mapping(values):
                for item in values.values():
                    if isinstance(item, torch.Tensor) and item.dtype != parameters[id_].dtype:
                        self._own_dtypes[id(item)] = item
            state[names.get(id_, id_)] = values
        groups = [
            {**group, "params": [names.get(id_, id_) for id_ in group["params"]]}
            for group in state_dict["param_groups"]
        ]
        return {**state_dict, "state": state, "param_groups": groups}

    def _add(self, value: Any, name: str, keys: Keys) -> Kind:
        if isinstance(value, torch.Tensor):
            self._add_tensor(value, name, keys)
            return Kind.OWN_DTYPE if id(value) in self._own_dtypes else Kind.TENSOR
        if is_array(value):
            if value.dtype.kind not in "biufc" or not value.dtype.isnative:
                raise TypeError(
                    f"{spell(keys)} is an array of {value.dtype}, which cannot be saved. Make it "
                    "one of plain numbers, or a list."
                )
            self.parts.append((name, value, (), ()))
            return Kind.ARRAY
        if is_stateful(value) or isinstance(value, torch.Generator):
            return self._add(self.content_of(value), name, keys)
        try:
            self.add_entry(name, encode(value, keys), keys)
            return Kind.VALUE
        except HoldsMore:
            self.add_container(value, name, keys)
            return Kind.CONTAINER

    def _add_tensor(self, tensor: torch.Tensor, name: str, keys: Keys) -> None:
        if torch.nn.parameter.is_lazy(tensor) or tensor.is_meta:
            raise TypeError(f"{spell(keys)} is a meta or lazy tensor, which has no values to save.")
        if tensor.layout != torch.strided or tensor.is_quantized or tensor.is_nested:
            raise TypeError(
                f"{spell(keys)} is a sparse, quantized or nested tensor, which cannot be saved. "
                "Save its values as dense tensors."
            )
        if is_dtensor(tensor):
            shape = tuple(tensor.shape)
            self.parts += [(name, box, shape, at) for box, at in boxes_of(tensor, spell(keys))]
        else:
            self.parts.append((name, tensor.detach().resolve_conj().resolve_neg(), (), ()))

    def add_container(self, value: Any, name: str, keys: Keys) -> None:
        check_depth(keys)
        entry: dict[str, Any] = {"type": type(value).__name__}
        if is_mapping(value):
            entry["keys"] = [encode_key(key, keys) for key in value]
        kinds = []
        for index, (key, item) in enumerate(value.items() if "keys" in entry else enumerate(value)):
            usual = usual_name(name, key)
            own = self._take_name(usual)
            if own != usual:
                entry.setdefault("names", {})[index] = own
            kinds.append(self._add(item, own, (*keys, key)).value)
        self.add_entry(name, {**entry, "kinds": "".join(kinds)}, keys)

    def _take_name(self, name: str) -> str:
        while name in self._taken or PER_RANK.fullmatch(name) or name.endswith(COPIES_SUFFIX):
            name += "~"
        self._taken.add(name)
        return name

    def add_entry(self, name: str, encoded: Any, keys: Keys) -> None:
        self.metadata[name] = text = json.dumps(encoded, separators=(",", ":"))
        if len(text) > _MOST_VALUE_BYTES:
            raise ValueError(
                f"{spell(keys)} takes {len(text)} bytes as text, and a value without tensors may "
                f"take {_MOST_VALUE_BYTES}. Save it as a tensor."
            )
