"""The types that paddle_lite's signatures name."""

from typing import Any, Literal, Protocol, TypeAlias

__all__ = ["Algorithm", "Backend", "DTypeLike", "PlaceLike", "ReduceOp", "TensorLike"]


class TensorLike(Protocol):
    """Any DLPack producer, such as a tensor of paddle_lite, PyTorch or Paddle, or an array."""

    def __dlpack__(self) -> Any: ...


# "cpu", "pinned" or "cuda:N", or a device of PyTorch or Paddle.
PlaceLike: TypeAlias = str | Any
# A name such as "bfloat16", or a dtype of PyTorch, Paddle or NumPy.
DTypeLike: TypeAlias = str | Any
ReduceOp: TypeAlias = Literal[
    "sum", "average", "min", "max", "product", "bitwise_and", "bitwise_or", "bitwise_xor"
]
Algorithm: TypeAlias = Literal["auto", "one_shot", "two_shot", "multicast", "multicast_one_shot"]
Backend: TypeAlias = Literal["auto", "symmetric", "nccl", "callbacks"]
