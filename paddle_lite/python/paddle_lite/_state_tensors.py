"""The tensors that a load fills, and the one call that reads them all."""

import bisect
from typing import Any

import torch

from . import _core
from ._dtensors import boxes_of, is_dtensor, local_of
from ._state_format import Child, Kind
from ._state_reading import SavedState
from ._state_values import Keys, is_array, spell, to_dtype


class TensorReads:
    def __init__(self, saved: SavedState) -> None:
        self.has_dtensors = False
        self._saved = saved
        self._reader = saved.reader
        self._ties: dict[str, str] = _core._ties(saved.reader)
        self._requests: list[tuple[Any, ...]] = []
        self._made: dict[tuple[str, Kind], Any] = {}
        # The addresses that are filled, sorted and apart, with the stored tensor and the strides.
        self._claims: list[tuple[int, int, str, tuple[int, ...]]] = []

    def read(self) -> None:
        self._reader.read_into(self._requests)

    def shape(self, child: Child) -> tuple[int, ...]:
        return tuple(self._reader.shape(self._saved.tensor_name(child)))

    def dtype(self, child: Child) -> torch.dtype:
        return to_dtype(self._reader.dtype(self._saved.tensor_name(child)))

    def _first_tied(self, child: Child) -> str:
        name = self._saved.tensor_name(child)
        return self._ties.get(name, name)

    def fits(self, child: Child, target: Any) -> bool:
        return self.shape(child) == tuple(target.shape)

    def _claim(self, local: torch.Tensor, name: str) -> bool:
        """False if some of the memory gets other values, or several elements share it."""
        if any(n > 1 and step == 0 for n, step in zip(local.shape, local.stride(), strict=True)):
            return False
        reach = sum((n - 1) * step for n, step in zip(local.shape, local.stride(), strict=True))
        begin = local.data_ptr()
        claim = (begin, begin + (reach + 1) * local.element_size(), name, local.stride())
        at = bisect.bisect_left(self._claims, claim)
        if claim in self._claims[at : at + 1]:
            return True
        if any(
            begin < other[1] and other[0] < claim[1]
            for other in self._claims[max(at - 1, 0) : at + 1]
        ):
            return False
        self._claims.insert(at, claim)
        return True

    def fill(self, child: Child, target: Any, keys: Keys) -> Any:
        """Returns `target`, or a new tensor like it if its memory cannot take the values."""
        name = self._saved.tensor_name(child)
        if not self.fits(child, target):
            raise ValueError(
                f"{spell(keys)} has shape {tuple(target.shape)}, but was saved with "
                f"{self.shape(child)}."
            )
        if is_array(target):
            self._requests.append((name, target))
            return target
        if target.is_meta:
            raise ValueError(f"{spell(keys)} is on the meta device. Call to_empty() first.")
        self.has_dtensors = self.has_dtensors or is_dtensor(target)
        local = local_of(target)
        if local.numel() == 0:
            return target
        if not self._claim(local, self._first_tied(child)):
            target = torch.empty_like(target)
            local = local_of(target)
        if is_dtensor(target):
            self._requests += [(name, *box) for box in boxes_of(target, spell(keys))]
        else:
            self._requests.append((name, local))
        return target

    def make(self, child: Child, device: torch.device | str = "cpu") -> Any:
        """A new tensor or array. Names that were tied give the same one."""
        key = (self._first_tied(child), child.kind)
        made = self._made.get(key)
        if made is not None and (is_array(made) or made.device == torch.device(device)):
            return made
        if child.kind is Kind.ARRAY:
            import numpy

            made = numpy.empty(self.shape(child), self._reader.dtype(key[0]))
        else:
            made = torch.empty(self.shape(child), dtype=self.dtype(child), device=device)
        self._requests.append((key[0], made))
        self._made[key] = made
        return made
