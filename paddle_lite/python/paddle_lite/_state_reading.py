"""What a checkpoint says of nested state, as one rank of the loading job is to see it."""

import json
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch

from ._core import CheckpointReader
from ._model_matching import listed
from ._state_format import (
    COPIES_SUFFIX,
    FORMAT_KEY,
    PER_RANK,
    ROOT,
    VERSION,
    Child,
    Container,
    Kind,
    parse_container,
    usual_name,
)
from ._state_objects import parameters_by_id
from ._state_values import MAPPINGS, Keys, decode, is_mapping, is_stateful, spell


def _ranks_by_name(names: Iterable[str]) -> dict[str, list[int]]:
    ranks = defaultdict(list)
    for name in names:
        if match := PER_RANK.fullmatch(name):
            ranks[match[1]].append(int(match[2]))
    return {name: sorted(found) for name, found in ranks.items()}


class SavedState:
    """One that save_state wrote."""

    def __init__(self, reader: CheckpointReader, rank: int, size: int) -> None:
        self.reader = reader
        self.metadata = reader.metadata
        self._rank, self._size = rank, size
        self._tensor_ranks = _ranks_by_name(reader.names)
        self._entry_ranks = _ranks_by_name(self.metadata)
        about = json.loads(self.metadata[FORMAT_KEY]) if FORMAT_KEY in self.metadata else {}
        if about.get("version", VERSION) > VERSION:
            raise NotImplementedError(
                f"The state has version {about['version']}, and this release reads up to {VERSION}."
            )
        self._saved_size = about.get("ranks", size)
        self._has_same_ranks = self._saved_size == size
        # What was asked for, is stored for each rank, and has no value for this one.
        self._unmatched: list[str] = []

    def _stored_name(self, name: str, ranks_by_name: dict[str, list[int]], own: int) -> str:
        ranks = ranks_by_name.get(name)
        if ranks is None:
            return name
        if self._has_same_ranks and own in ranks:
            return f"{name}@rank{own}"
        self._unmatched.append(name)
        return f"{name}@rank{ranks[0]}"

    def tensor_name(self, child: Child) -> str:
        copies = self.metadata.get(child.name + COPIES_SUFFIX) if self._has_same_ranks else None
        owner = json.loads(copies)[self._rank] if copies else -1
        return self._stored_name(child.name, self._tensor_ranks, self._rank if owner < 0 else owner)

    def _entry(self, name: str) -> Any:
        return json.loads(self.metadata[self._stored_name(name, self._entry_ranks, self._rank)])

    def value(self, child: Child) -> Any:
        return decode(self._entry(child.name))

    def container(self, child: Child, of_all_ranks: bool = False) -> Container:
        """Ranks may have different keys, as a pipeline's stages do. Other ranks see them all."""
        if of_all_ranks or not self._has_same_ranks:
            merged = self._merged(child.name)
            if merged is not None:
                return merged
        return parse_container(child.name, self._entry(child.name))

    def _merged(self, name: str) -> Container | None:
        merged = None
        for rank in self._entry_ranks.get(name, []):
            entry = json.loads(self.metadata[f"{name}@rank{rank}"])
            if not isinstance(entry, dict) or entry.get("type") not in MAPPINGS:
                return None
            one = parse_container(name, entry)
            merged = merged or Container(one.type, {})
            for key, child in one.children.items():
                if merged.children.setdefault(key, child) != child:
                    return None
        return merged

    def check_all_matched(self) -> None:
        if self._unmatched:
            # A generator's state is not to be lost among a model's many buffers.
            names = sorted(set(self._unmatched), key=lambda name: (name.count("."), name))
            raise ValueError(
                f"{listed(names)} differed between the {self._saved_size} "
                f"ranks that saved the state, and none of it is that of rank {self._rank} of these "
                f'{self._size}. Resume on the same ranks, or pass per_rank="first" to give every '
                "rank the first one's values."
            )


class PlainCheckpoint(SavedState):
    """Any other, which has only tensors. Their names are taken for paths within `state`."""

    def __init__(self, reader: CheckpointReader, state: Any) -> None:
        super().__init__(reader, 0, 1)
        self._tensor_ranks = {}
        self._left = dict.fromkeys(reader.names)
        self._containers: dict[str, Container] = {}
        self._add(state, ROOT.name, ())
        for name in self._left:
            self._containers[ROOT.name].children.setdefault(name, Child(name, Kind.TENSOR))

    def container(self, child: Child, of_all_ranks: bool = False) -> Container:
        return self._containers[child.name]

    def _take_all_below(self, name: str) -> dict[Any, Child]:
        prefix = usual_name(name, "")
        names = [one for one in self._left if one.startswith(prefix)]
        for one in names:
            del self._left[one]
        return {one.removeprefix(prefix): Child(one, Kind.TENSOR) for one in names}

    def _add_container(self, name: str, children: dict[Any, Child], type_: str = "dict") -> Child:
        self._containers[name] = Container(type_, children)
        return Child(name, Kind.CONTAINER)

    def _add(self, value: Any, name: str, keys: Keys) -> Child | None:
        """None for what the checkpoint lacks."""
        if isinstance(value, torch.nn.Module):
            return self._add_container(name, self._take_all_below(name))
        if is_stateful(value):
            return self._add_optimizer(value, name, keys)
        if is_mapping(value) or type(value) in (list, tuple):
            items = value.items() if is_mapping(value) else enumerate(value)
            found = {
                key: self._add(item, usual_name(name, key), (*keys, key)) for key, item in items
            }
            children = {key: child for key, child in found.items() if child is not None}
            return self._add_container(name, children, type(value).__name__)
        if name not in self.reader:
            return None
        self._left.pop(name, None)
        return Child(name, Kind.TENSOR)

    def _add_optimizer(self, optimizer: Any, name: str, keys: Keys) -> Child | None:
        parameters = parameters_by_id(optimizer, optimizer.state_dict())
        if parameters is None:
            raise ValueError(
                f"{spell(keys)} cannot be restored from a checkpoint that save_state did not "
                "write, which has only tensors. Leave it out, or pass its tensors."
            )
        state_name = usual_name(name, "state")
        states: dict[Any, dict[Any, Child]] = defaultdict(dict)
        for path, child in self._take_all_below(state_name).items():
            id_, _, key = path.rpartition(".")
            states[int(id_) if id_.isdecimal() else id_][key] = child
        if not states:
            return None
        by_id = {k: self._add_container(usual_name(state_name, k), v) for k, v in states.items()}
        return self._add_container(name, {"state": self._add_container(state_name, by_id)})
