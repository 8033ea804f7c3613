"""Four ranks in a square, with DDP over each column. Usage: grid_job.py FILE"""

import sys

import pytest
import torch
import torch.distributed as dist
from spawn_job import gradient

import paddle_lite as pl


def main(rank, store):
    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=4)
    world = pl.ProcessGroup.from_environment(timeout=60)
    ddp_group, _ = dist.new_subgroups_by_enumeration([[0, 2], [1, 3]])
    row = world.subgroup([rank & 2, rank | 1])
    column = world.subgroup([rank & 1, rank | 2])
    assert gradient(rank, column, ddp_group) == [3, 5][rank & 1]
    with pytest.raises(ValueError, match=rf"has ranks \[{rank & 1}, {rank | 2}\]"):
        gradient(rank, row, ddp_group)
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    torch.multiprocessing.start_processes(main, (sys.argv[1],), nprocs=4, start_method="fork")
