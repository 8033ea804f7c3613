"""A saved state's values that hold no tensor, as JSON that gives them back as they were.

JSON's own types stand for themselves, but for its objects: each has one member, whose name says
what its value stands for.
"""

import base64
import sys
from collections import Counter, OrderedDict
from typing import Any

import torch

# It also ends the walk of a container that holds itself.
MOST_DEPTH = 100

MAPPINGS: dict[str, Any] = {"dict": dict, "OrderedDict": OrderedDict, "Counter": Counter}
_COLLECTIONS: dict[str, Any] = {
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
    "Size": torch.Size,
}
_JSON_TYPES = (type(None), bool, int, float, str)

Keys = tuple[Any, ...]


class HoldsMore(Exception):
    """The value is, or holds, a tensor, an array or an object with a state of its own."""


def spell(keys: Keys) -> str:
    """The expression that leads to a value, for messages."""
    return "state" + "".join(f"[{key!r}]" for key in keys)


def is_array(value: object) -> bool:
    return "numpy" in sys.modules and type(value) is sys.modules["numpy"].ndarray


def is_stateful(value: object) -> bool:
    has_methods = hasattr(value, "state_dict") and hasattr(value, "load_state_dict")
    return has_methods and not isinstance(value, type)


def is_mapping(value: object) -> bool:
    return type(value) in MAPPINGS.values()


def check_depth(keys: Keys) -> None:
    if len(keys) > MOST_DEPTH:
        raise ValueError(
            f"{spell(keys[:4])}... holds itself, or nests more than {MOST_DEPTH} deep."
        )


def refuse(value: object, keys: Keys) -> TypeError:
    kind = f"{type(value).__module__}.{type(value).__qualname__}".removeprefix("builtins.")
    return TypeError(
        f"{spell(keys)} is of type {kind}, which cannot be saved without pickle. Use tensors, "
        "arrays, numbers, text, bytes, None and plain dicts, lists, tuples and sets of them, or "
        "give it state_dict() and load_state_dict()."
    )


def encode_key(key: object, keys: Keys) -> Any:
    """`keys` lead to the mapping or the set that has it."""
    try:
        return encode(key, keys)
    except (HoldsMore, TypeError):
        raise TypeError(
            f"{spell(keys)} has a key of type {type(key).__qualname__}, which cannot be saved. Use "
            "text, numbers, bytes, None or tuples of them."
        ) from None


def _encode_items(values: Any, keys: Keys) -> list[Any]:
    return [
        item if type(item) in _JSON_TYPES else encode(item, (*keys, index))
        for index, item in enumerate(values)
    ]


def encode(value: Any, keys: Keys) -> Any:
    """Raises HoldsMore, or an error that names the path to what cannot be saved."""
    check_depth(keys)
    kind = type(value)
    if kind in _JSON_TYPES:
        return value
    if isinstance(value, torch.Tensor | torch.Generator) or is_array(value) or is_stateful(value):
        raise HoldsMore
    if kind is list:
        return _encode_items(value, keys)
    if is_mapping(value):
        pairs = [[encode_key(key, keys), encode(item, (*keys, key))] for key, item in value.items()]
        return {kind.__name__: pairs}
    if kind in (set, frozenset):
        # Each process has an order of its own, which would make equal sets differ between ranks.
        return {kind.__name__: sorted((encode_key(item, keys) for item in value), key=repr)}
    if kind in (tuple, torch.Size):
        return {kind.__name__: _encode_items(value, keys)}
    if kind is bytes:
        return {"bytes": base64.b64encode(value).decode()}
    if kind is complex:
        return {"complex": [value.real, value.imag]}
    if kind in (torch.dtype, torch.device):
        return {kind.__name__: str(value).removeprefix("torch.")}
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(value, numpy.number | numpy.bool_) and type(value.item()) is not kind:
        return {"numpy": [value.dtype.name, encode(value.item(), keys)]}
    raise refuse(value, keys)


def to_dtype(name: str) -> torch.dtype:
    dtype = vars(torch).get(name)
    if not isinstance(dtype, torch.dtype):
        raise ValueError(f"PyTorch {torch.__version__} has no dtype {name!r}.")
    return dtype


def decode(encoded: Any) -> Any:
    if type(encoded) is list:
        return [decode(item) for item in encoded]
    if type(encoded) is not dict:
        return encoded
    [(kind, content)] = encoded.items()
    if kind in MAPPINGS:
        return MAPPINGS[kind]({decode(key): decode(item) for key, item in content})
    if kind in _COLLECTIONS:
        return _COLLECTIONS[kind](decode(content))
    if kind == "bytes":
        return base64.b64decode(content)
    if kind == "complex":
        return complex(*content)
    if kind == "dtype":
        return to_dtype(content)
    if kind == "device":
        return torch.device(content)
    if kind == "numpy":
        import numpy

        return numpy.dtype(content[0]).type(decode(content[1]))
    raise ValueError(f"{kind!r} is no kind of value that this release knows.")
