"""Two ranks under torch.multiprocessing.spawn, which sets no variables. Usage: spawn_job.py FILE"""

import sys

import pytest
import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

import paddle_lite as pl
from paddle_lite.torch import all_reduce_hook


def gradient(rank, group, ddp_group=None, **join):
    """Alone, rank 0's would be 1 and rank 1's 3."""
    model = DistributedDataParallel(torch.nn.Linear(1, 1, bias=False), process_group=ddp_group)
    model.register_comm_hook(group, all_reduce_hook)
    with model.join(enable=bool(join), **join):
        model(torch.tensor([1.0 + 2 * rank])).backward()
    return model.module.weight.grad.item()


def main(rank, store):
    with pytest.raises(RuntimeError, match="init_process_group"):
        pl.ProcessGroup.from_environment()
    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
    world = pl.ProcessGroup.from_environment(timeout=60)
    assert (world.rank, gradient(rank, world)) == (rank, 2)
    with pytest.raises(ValueError, match="divide_by_initial_world_size"):
        gradient(rank, world, divide_by_initial_world_size=False)

    alone = world.subgroup([rank])
    with pytest.raises(ValueError, match="has 2 ranks.* has 1"):
        gradient(rank, alone)
    torch_alone, _ = dist.new_subgroups(1)
    assert gradient(rank, alone, torch_alone) == 1 + 2 * rank
    with pytest.raises(ValueError, match="has 1 rank.* has 2"):
        gradient(rank, world, torch_alone)
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    # Forking saves importing PyTorch twice more, and the ranks start in the same way.
    torch.multiprocessing.start_processes(main, (sys.argv[1],), nprocs=2, start_method="fork")
