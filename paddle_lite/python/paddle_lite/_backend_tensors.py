"""From the arguments of torch.distributed's calls to those of our group's."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist

from .typing import ReduceOp

_REDUCTIONS: dict[Any, ReduceOp] = {
    dist.ReduceOp.SUM: "sum",
    dist.ReduceOp.AVG: "average",
    dist.ReduceOp.MIN: "min",
    dist.ReduceOp.MAX: "max",
    dist.ReduceOp.PRODUCT: "product",
    dist.ReduceOp.BAND: "bitwise_and",
    dist.ReduceOp.BOR: "bitwise_or",
    dist.ReduceOp.BXOR: "bitwise_xor",
}


def reduction_of(options: Any) -> tuple[ReduceOp, Any]:
    """Ours, and the factor that this rank's input takes first, or None."""
    if options is None:
        return "sum", None
    op = options.reduceOp
    if (ours := _REDUCTIONS.get(op.op)) is not None:
        return ours, None
    return "sum", op.__getstate__()[1]  # PREMUL_SUM has no other way to its factor.


def plain(tensor: torch.Tensor) -> torch.Tensor:
    """Its memory, without autograd. As with Gloo, a call does not change the tensor's version."""
    if tensor.layout != torch.strided:
        raise TypeError(
            f"The paddle_lite backend takes no sparse tensors, and got {tensor.layout}."
        )
    if not tensor.is_cpu:
        raise TypeError(
            f"The paddle_lite backend serves CPU tensors, and got one on {tensor.device}. Where "
            "PyTorch can pair backends, use init_process_group('cpu:paddle_lite,cuda:nccl')."
        )
    # Where a call skips the dispatcher, a functional collective's result is still in its wrapper.
    if hasattr(type(tensor), "trigger_wait"):
        tensor = tensor.trigger_wait()  # type: ignore[attr-defined, unused-ignore]
    return tensor.data


def only(tensors: Sequence[Any]) -> Any:
    if len(tensors) != 1:
        raise ValueError(f"The call takes a list of one for each rank, and got {len(tensors)}.")
    return tensors[0]


def _copy(to: torch.Tensor, source: torch.Tensor) -> None:
    with torch.inference_mode():  # The caller's thread may have been in it.
        to.copy_(source)


def flat_like(tensor: torch.Tensor) -> torch.Tensor:
    """A flat view of it, or else flat memory to be copied into it."""
    return tensor.view(-1) if tensor.is_contiguous() else tensor.new_empty(tensor.numel())


class Parts:
    """A list of tensors, one for each rank, as the parts of one flat tensor."""

    def __init__(self, tensors: Sequence[torch.Tensor], size: int, dtype: torch.dtype) -> None:
        if len(tensors) != size:
            raise ValueError(
                f"The call takes {size} tensors, one for each rank, not {len(tensors)}."
            )
        for tensor in tensors:
            if tensor.dtype != dtype:
                raise TypeError(f"The call's tensors differ in dtype: {dtype} and {tensor.dtype}.")
        self._tensors = [plain(tensor) for tensor in tensors]
        self.lengths = [tensor.numel() for tensor in tensors]
        self.flat = torch.empty(sum(self.lengths), dtype=dtype, device="cpu")

    def pack(self) -> "Parts":
        for tensor, part in zip(self._tensors, self.flat.split(self.lengths), strict=True):
            _copy(part.view(tensor.shape), tensor)
        return self

    def unpack(self) -> None:
        for tensor, part in zip(self._tensors, self.flat.split(self.lengths), strict=True):
            _copy(tensor, part.view(tensor.shape))


def copy_back(tensor: torch.Tensor, flat: torch.Tensor) -> None:
    """Gives it the elements of `flat`, unless that is a view of it."""
    if tensor.data_ptr() != flat.data_ptr():
        _copy(tensor, flat.view(tensor.shape))


def lengths_of(tensor: torch.Tensor, rows: Sequence[int], size: int) -> list[int]:
    """The elements in each rank's rows of it. With no `rows`, the ranks have equal shares."""
    if tensor.dim() == 0:
        raise ValueError("all_to_all_single cannot split a tensor with no dimensions.")
    if not rows and len(tensor) % size != 0:
        raise ValueError(f"{len(tensor)} rows do not divide equally among {size} ranks.")
    if rows and (len(rows) != size or sum(rows) != len(tensor)):
        raise ValueError(
            f"The split sizes {list(rows)} must be {size}, one for each rank, and add up to the "
            f"tensor's {len(tensor)} rows."
        )
    row = tensor.shape[1:].numel()
    return [count * row for count in rows or [len(tensor) // size] * size]
