"""The "paddle_lite" backend of torch.distributed, for CPU tensors."""

from typing import Any

import torch
import torch.distributed as dist

NAME = "paddle_lite"
_LEAST_VERSION = "2.11"


def register() -> None:
    if dist.is_available() and NAME not in dist.Backend.backend_list:
        dist.Backend.register_backend(NAME, _create, extended_api=True, devices=["cpu"])


def _create(group: Any, _options: Any) -> Any:
    if torch.__version__ < _LEAST_VERSION:
        raise RuntimeError(
            f"The {NAME} backend needs PyTorch {_LEAST_VERSION} or later, and this is "
            f"{torch.__version__}. Upgrade it, or use Gloo with paddle_lite.torch.all_reduce_hook."
        )
    # Not before, since a PyTorch that only lists its backends needs none of it.
    from ._backend_classes import make_backend

    return make_backend(group)
