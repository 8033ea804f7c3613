"""Decides where each of a module's tensors comes from. It changes nothing."""

import dataclasses
from collections.abc import Callable, Hashable
from typing import NamedTuple

import torch

from . import _core
from ._model_layout import Layout
from ._model_rules import Rules, add_once
from ._model_strays import storage_id

# Tied tensors that the file holds twice are compared in pieces of this size, outside the budget.
_COMPARED_BYTES = 2 << 20
_MOST_NAMES_SHOWN = 8


class Slot(NamedTuple):
    """One name of a parameter or a buffer."""

    name: str
    module: torch.nn.Module
    attribute: str
    tensor: torch.Tensor
    persistent: bool


@dataclasses.dataclass
class Entry:
    """One tensor of the loaded module, under all its names."""

    slots: list[Slot]
    dtype: torch.dtype
    # Its place in the file or, if it has none, its value.
    source: Layout | torch.Tensor

    @property
    def name(self) -> str:
        return self.slots[0].name

    @property
    def old(self) -> torch.Tensor:
        return self.slots[0].tensor

    @property
    def is_parameter(self) -> bool:
        return any(slot.attribute in slot.module._parameters for slot in self.slots)

    @property
    def nbytes(self) -> int:
        return int(self.old.numel() * self.dtype.itemsize)


def listed(names: list[str]) -> str:
    shown = ", ".join(f"'{name}'" for name in names[:_MOST_NAMES_SHOWN])
    hidden = len(names) - _MOST_NAMES_SHOWN
    return f"{shown} and {hidden} more" if hidden > 0 else shown


def slots_of(model: torch.nn.Module) -> list[Slot]:
    slots = []
    for path, module in model.named_modules(remove_duplicate=False):
        prefix = f"{path}." if path else ""
        for attribute, tensor in (module._parameters | module._buffers).items():
            if torch.nn.parameter.is_lazy(tensor):
                raise ValueError(
                    f"'{prefix}{attribute}' belongs to a lazy module and has no shape yet. Run "
                    "the module once, and pass it to load_model."
                )
            if tensor is not None:
                persistent = attribute not in module._non_persistent_buffers_set
                slots.append(Slot(prefix + attribute, module, attribute, tensor, persistent))
    return slots


def _identity(tensor: torch.Tensor) -> Hashable:
    """Equal for two tensors over the same elements, also on `meta`."""
    if tensor.layout != torch.strided:
        return id(tensor)
    return storage_id(tensor), tensor.storage_offset(), tensor.shape, tensor.stride(), tensor.dtype


def _tied_groups(slots: list[Slot], ties: dict[str, str]) -> list[list[Slot]]:
    by_name = {slot.name: slot for slot in slots}
    groups: dict[Hashable, list[Slot]] = {}
    for slot in slots:
        source = by_name.get(ties.get(slot.name, slot.name), slot)
        if source.tensor.shape != slot.tensor.shape:
            source = slot
        groups.setdefault(_identity(source.tensor), []).append(slot)
    # The name that the others are tied to comes first.
    return [sorted(group, key=lambda slot: slot.name in ties) for group in groups.values()]


def _stored(
    reader: _core.CheckpointReader, rename: Callable[[str], str | None] | None
) -> dict[str, Layout]:
    stored: dict[str, Layout] = {}
    for key in reader.names:
        name = key if rename is None else rename(key)
        if name is None:
            continue
        if not isinstance(name, str):
            raise TypeError(f"`rename` gave {name!r} for '{key}'. It must give a str or None.")
        add_once(stored, name, Layout.stored(key, reader.shape(key)))
    return stored


class _Matcher:
    def __init__(
        self, reader: _core.CheckpointReader, rules: Rules, layouts: dict[str, Layout]
    ) -> None:
        self._reader = reader
        self._rules = rules
        self._layouts = layouts
        self._file_ties = _core._ties(reader)

    def entries(self, group: list[Slot]) -> list[Entry]:
        """One for the group, more if it is untied, and none if nothing gives it a value."""
        present = [slot for slot in group if slot.persistent and slot.name in self._layouts]
        if not present:
            value = self._rules.default(group[0].name, group[0].tensor)
            return [] if value is None else [Entry(group, value.dtype, value)]
        first = self._entry(present[0])
        entries = [first]
        for slot in present[1:]:
            other = self._entry(slot)
            if self._equal(self._layouts[first.name], self._layouts[slot.name], first.dtype):
                first.slots.append(slot)
            else:
                self._check_can_untie(first, slot)
                entries.append(other)
        for slot in group:
            if not any(_same_attribute(slot, x) for entry in entries for x in entry.slots):
                first.slots.append(slot)
        return entries

    def _entry(self, slot: Slot) -> Entry:
        layout = self._layouts[slot.name]
        keys = layout.stored_keys()
        quantised = [key for key in keys if _core._is_quantised(self._reader, key)]
        for key in keys:
            self._check_not_dequantised(slot, key, key in quantised)
        if layout.shape != tuple(slot.tensor.shape):
            raise ValueError(
                f"The module's '{slot.name}' has shape {list(slot.tensor.shape)}, but the "
                f"checkpoint gives {list(layout.shape)}, from {listed(keys)}."
            )
        dtype = slot.tensor.dtype if quantised else self._rules.loaded_dtype(slot.name, slot.tensor)
        return Entry([slot], dtype, layout)

    def _check_not_dequantised(self, slot: Slot, key: str, quantised: bool) -> None:
        stored = self._reader.dtype(key)
        blocks = self._reader.blocks(key)
        is_scale = stored in ("float16", "bfloat16", "float32", "float64")
        if (blocks or quantised) and not is_scale and f"torch.{stored}" != str(slot.tensor.dtype):
            raise NotImplementedError(
                f"The checkpoint's '{key}' is quantised, as {blocks[0] if blocks else stored}, but "
                f"the module's '{slot.name}' is {slot.tensor.dtype}. load_model does not "
                "dequantise: use a module that takes the quantised values, or another checkpoint."
            )

    def _check_can_untie(self, first: Entry, slot: Slot) -> None:
        if self._rules.unties and not any(_same_attribute(slot, x) for x in first.slots):
            return
        keys = [self._layouts[name].stored_keys()[0] for name in (first.name, slot.name)]
        raise ValueError(
            f"The module ties '{slot.name}' to '{first.name}', but the checkpoint's '{keys[0]}' "
            f"and '{keys[1]}' differ. Untie them, or have `rename` return None for one."
        )

    def _equal(self, a: Layout, b: Layout, dtype: torch.dtype) -> bool:
        a_parts, b_parts = (
            [part._replace(key=self._file_ties.get(part.key, part.key)) for part in layout.parts()]
            for layout in (a, b)
        )
        if a_parts == b_parts or a.numel() == 0:
            return True
        if a.ndim == 0:
            a, b = a.unsqueeze(0), b.unsqueeze(0)
        rows = max(1, _COMPARED_BYTES // (a.numel() // a.shape[0] * dtype.itemsize))
        both = torch.empty(2, min(rows, a.shape[0]), *a.shape[1:], dtype=dtype, device="cpu")
        for a_piece, b_piece in zip(a.split(rows), b.split(rows), strict=True):
            x, y = both[:, : a_piece.shape[0]]
            self._reader.read_into(a_piece.requests(x) + b_piece.requests(y))
            if not torch.equal(x.view(torch.uint8), y.view(torch.uint8)):
                return False
        return True


def _same_attribute(a: Slot, b: Slot) -> bool:
    return a.module is b.module and a.attribute == b.attribute


def match(
    slots: list[Slot],
    reader: _core.CheckpointReader,
    rules: Rules,
    rename: Callable[[str], str | None] | None,
) -> tuple[list[Entry], list[str]]:
    """The module's tensors in its own order, and the checkpoint's keys that it has no use for."""
    tensors = {slot.name: slot.tensor for slot in slots if slot.persistent}
    layouts = rules.convert(_stored(reader, rename), tensors)
    unused: dict[str, None] = {}
    for name, layout in layouts.items():
        if name not in tensors and not rules.is_expected_unused(name):
            unused |= dict.fromkeys(layout.stored_keys())

    matcher = _Matcher(reader, rules, layouts)
    entries: list[Entry] = []
    missing = []
    for group in _tied_groups(slots, rules.ties()):
        found = matcher.entries(group)
        entries += found
        if not found:
            missing.append(group[0])
    if missing:
        raise KeyError(_missing_message(missing, list(unused)))
    return entries, list(unused)


def _missing_message(missing: list[Slot], unused: list[str]) -> str:
    message = f"The checkpoint lacks {listed([slot.name for slot in missing])}."
    if any(slot.attribute in slot.module._buffers for slot in missing):
        message += (
            " A buffer on the meta device has no values to keep. Pass a function that builds the "
            "module or, if the buffer is computed from parameters, a module with real tensors."
        )
    if unused:
        message += f" It has {listed(unused)}, which the module lacks. `rename` can map them."
    return message
