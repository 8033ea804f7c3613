"""How nested state lies in a checkpoint's tensors and metadata. docs/formats.md describes it.

A value is named by the keys that lead to it, joined by dots. A container with a tensor somewhere
below it has a metadata entry that lists its children. Any other value is one entry.
"""

import enum
import re
from dataclasses import dataclass
from typing import Any

from ._state_values import decode

VERSION = 1
FORMAT_KEY = "paddle_lite.format"
ROOT_KEY = "paddle_lite.state"
# The library puts this after the name of what differs between ranks.
PER_RANK = re.compile(r"(?s)(.*)@rank([0-9]+)")
# If such a tensor is sharded, this entry says by rank after which one its whole copy is named.
COPIES_SUFFIX = "@copies"


class Kind(enum.Enum):
    TENSOR = "t"
    OWN_DTYPE = "o"  # An optimizer's tensor whose dtype is not its parameter's.
    ARRAY = "a"
    VALUE = "v"
    CONTAINER = "c"


@dataclass(frozen=True, slots=True)
class Child:
    name: str
    kind: Kind


ROOT = Child(ROOT_KEY, Kind.CONTAINER)


@dataclass(slots=True)
class Container:
    type: str  # "list", "tuple" or a key of MAPPINGS.
    children: dict[Any, Child]  # By key or index.


def usual_name(parent: str, key: object) -> str:
    """Another is listed for a child whose usual name is taken."""
    text = str(key).encode("utf-8", "backslashreplace").decode()
    return text if parent == ROOT_KEY else f"{parent}.{text}"


def parse_container(name: str, entry: dict[str, Any]) -> Container:
    kinds = entry["kinds"]
    keys = decode(entry["keys"]) if "keys" in entry else range(len(kinds))
    names = entry.get("names", {})
    children = {
        key: Child(names.get(str(index)) or usual_name(name, key), Kind(kind))
        for index, (key, kind) in enumerate(zip(keys, kinds, strict=True))
    }
    return Container(entry["type"], children)
