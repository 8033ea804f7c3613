"""A tensor described as boxes of stored tensors, so that joining or cutting one reads nothing."""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

Dims = tuple[int, ...]


class Part(NamedTuple):
    """A stored tensor's box, which goes to as_strided(shape, strides, first) of the result."""

    key: str
    offsets: Dims
    shape: Dims
    first: int
    strides: Dims


@dataclasses.dataclass(frozen=True)
class _Box:
    key: str
    offsets: Dims
    shape: Dims
    # For each dimension of the result: where the box starts, and the stored dimension that runs
    # along it. Where none does, the box is one element thick.
    starts: Dims
    axes: tuple[int | None, ...]


def _spliced(values: tuple[Any, ...], begin: int, end: int, *new: Any) -> tuple[Any, ...]:
    return (*values[:begin], *new, *values[end:])


def _replaced(values: tuple[Any, ...], index: int, new: Any) -> tuple[Any, ...]:
    return _spliced(values, index, index + 1, new)


def _swapped(values: tuple[Any, ...], a: int, b: int) -> tuple[Any, ...]:
    return _replaced(_replaced(values, a, values[b]), b, values[a])


@dataclasses.dataclass(frozen=True)
class Layout:
    """It has those methods of a tensor that move whole boxes, and serves in PyTorch's functions of
    the same names. Any other raises NotImplementedError.
    """

    shape: Dims
    boxes: tuple[_Box, ...]

    @staticmethod
    def stored(key: str, shape: Dims) -> "Layout":
        zeros = (0,) * len(shape)
        return Layout(shape, (_Box(key, zeros, shape, zeros, tuple(range(len(shape)))),))

    def stored_keys(self) -> list[str]:
        return list(dict.fromkeys(box.key for box in self.boxes))

    def parts(self) -> list[Part]:
        steps = [math.prod(self.shape[dim + 1 :]) for dim in range(self.ndim)]
        parts = []
        for box in self.boxes:
            along = dict(zip(box.axes, steps, strict=True))
            strides = tuple(along.get(axis, 1) for axis in range(len(box.shape)))
            first = sum(start * step for start, step in zip(box.starts, steps, strict=True))
            parts.append(Part(box.key, box.offsets, box.shape, first, strides))
        return parts

    def requests(self, result: torch.Tensor) -> list[tuple[str, torch.Tensor, Dims]]:
        """What CheckpointReader.read_into needs to fill a contiguous tensor."""
        base = result.storage_offset()
        return [
            (part.key, result.as_strided(part.shape, part.strides, base + part.first), part.offsets)
            for part in self.parts()
        ]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def dim(self) -> int:
        return self.ndim

    def size(self, dim: int | None = None) -> Any:
        return self.shape if dim is None else self.shape[dim]

    def numel(self) -> int:
        return math.prod(self.shape)

    def contiguous(self) -> "Layout":
        return self

    def narrow(self, dim: int, start: int, length: int) -> "Layout":
        dim = range(self.ndim)[dim]
        boxes = []
        for box in self.boxes:
            axis, at = box.axes[dim], box.starts[dim]
            begin = max(at, start)
            end = min(at + (1 if axis is None else box.shape[axis]), start + length)
            if begin >= end:
                continue
            offsets, shape = box.offsets, box.shape
            if axis is not None:
                offsets = _replaced(offsets, axis, offsets[axis] + begin - at)
                shape = _replaced(shape, axis, end - begin)
            starts = _replaced(box.starts, dim, begin - start)
            boxes.append(_Box(box.key, offsets, shape, starts, box.axes))
        return Layout(_replaced(self.shape, dim, length), tuple(boxes))

    def split(self, sizes: int | Sequence[int], dim: int = 0) -> tuple["Layout", ...]:
        total = self.shape[dim]
        if isinstance(sizes, int):
            sizes = [min(sizes, total - start) for start in range(0, total, sizes)]
        if sum(sizes) != total:
            raise ValueError(f"dimension {dim} of {list(self.shape)} is not the sum of {sizes}")
        ends = itertools.accumulate(sizes)
        return tuple(self.narrow(dim, end - n, n) for n, end in zip(sizes, ends, strict=True))

    def chunk(self, chunks: int, dim: int = 0) -> tuple["Layout", ...]:
        return self.split(-(-self.shape[dim] // chunks), dim)

    def transpose(self, dim0: int, dim1: int) -> "Layout":
        a, b = range(self.ndim)[dim0], range(self.ndim)[dim1]
        boxes = tuple(
            dataclasses.replace(
                box, starts=_swapped(box.starts, a, b), axes=_swapped(box.axes, a, b)
            )
            for box in self.boxes
        )
        return Layout(_swapped(self.shape, a, b), boxes)

    def squeeze(self, dim: int) -> "Layout":
        dim = range(self.ndim)[dim]
        if self.shape[dim] != 1:
            return self
        boxes = tuple(
            dataclasses.replace(
                box,
                starts=_spliced(box.starts, dim, dim + 1),
                axes=_spliced(box.axes, dim, dim + 1),
            )
            for box in self.boxes
        )
        return Layout(_spliced(self.shape, dim, dim + 1), boxes)

    def unsqueeze(self, dim: int) -> "Layout":
        dim = range(self.ndim + 1)[dim]
        boxes = tuple(
            dataclasses.replace(
                box,
                starts=_spliced(box.starts, dim, dim, 0),
                axes=_spliced(box.axes, dim, dim, None),
            )
            for box in self.boxes
        )
        return Layout(_spliced(self.shape, dim, dim, 1), boxes)

    @staticmethod
    def cat(tensors: Sequence["Layout"], dim: int = 0) -> "Layout":
        shape = tensors[0].shape
        dim = range(len(shape))[dim]
        boxes = []
        total = 0
        for tensor in tensors:
            if _replaced(tensor.shape, dim, shape[dim]) != shape:
                raise ValueError(f"{list(shape)} and {list(tensor.shape)} cannot be joined")
            for box in tensor.boxes:
                starts = _replaced(box.starts, dim, total + box.starts[dim])
                boxes.append(dataclasses.replace(box, starts=starts))
            total += tensor.shape[dim]
        return Layout(_replaced(shape, dim, total), tuple(boxes))

    @staticmethod
    def stack(tensors: Sequence["Layout"], dim: int = 0) -> "Layout":
        return Layout.cat([tensor.unsqueeze(dim) for tensor in tensors], dim)

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func.__name__ not in vars(cls) or tuple(types) != (cls,):
            raise NotImplementedError(func.__name__)
        return getattr(cls, func.__name__)(*args, **(kwargs or {}))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise NotImplementedError(name)

    def __getitem__(self, index: Any) -> "Layout":
        raise NotImplementedError("indexing")
