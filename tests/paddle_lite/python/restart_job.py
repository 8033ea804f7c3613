"""Rank 1 dies before its first group_from_torch, and torchrun starts both ranks again."""

import os
import time

import torch
import torch.distributed as dist

from paddle_lite.torch import group_from_torch

# PyTorch's own connections would trip over the first attempt's addresses. NCCL's are lazy too.
os.environ["TORCH_GLOO_LAZY_INIT"] = "1"
dist.init_process_group("gloo")
del os.environ["TORCH_GLOO_LAZY_INIT"]
if os.environ["TORCHELASTIC_RESTART_COUNT"] == "0" and dist.get_rank() == 1:
    time.sleep(2)  # For rank 0 to make the call.
    os._exit(1)
total = torch.ones(1)
group_from_torch(timeout=30).all_reduce(total)
os.write(1, f"the sum is {total.item()}\n".encode())
dist.destroy_process_group()
