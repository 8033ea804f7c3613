"""The sides that go through torch.distributed. worker.h has the protocol.

Usage: torch_ranks.py BACKEND free|bound all_reduce BYTES REDUCTION
       torch_ranks.py BACKEND free|bound ddp|fsdp small|large
There are two ranks of one thread, and `bound` gives each a core. savers.py must be on PYTHONPATH.
"""

import os
import sys
import tempfile
import timeit
from collections.abc import Callable
from importlib import import_module

import torch
import torch.distributed as dist

RANKS = 2
REDUCTIONS = {
    "sum": "SUM",
    "average": "AVG",
    "min": "MIN",
    "max": "MAX",
    "product": "PRODUCT",
    "and": "BAND",
    "or": "BOR",
    "xor": "BXOR",
}

# The answer that the sides must agree on, and the call to time.
Work = tuple[float, Callable[[], object]]


def all_reduce(size: str, reduction: str) -> Work:
    """As in ranks.cc."""
    op = getattr(dist.ReduceOp, REDUCTIONS[reduction])
    dtype = torch.int32 if REDUCTIONS[reduction].startswith("B") else torch.float32
    tensor = (torch.arange(int(size) // 4) % 251 + dist.get_rank()).to(dtype)
    dist.all_reduce(tensor, op)
    return tensor.double().sum().item(), lambda: dist.all_reduce(tensor.fill_(1), op)


def training(how: str, size: str) -> Work:
    savers, transformers = import_module("savers"), import_module("transformers")
    transformers.logging.set_verbosity_error()
    torch.manual_seed(0)
    config = transformers.GPT2Config(**savers.CONFIGS[size])
    model = transformers.GPT2LMHeadModel(config)
    tokens = torch.randint(config.vocab_size, (RANKS, 1, savers.TOKENS))[dist.get_rank()]
    if how == "ddp":
        model = torch.nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)
    else:
        mesh = import_module("torch.distributed.device_mesh").init_device_mesh("cpu", (RANKS,))
        for module in (*model.transformer.h, model):
            import_module("torch.distributed.fsdp").fully_shard(module, mesh=mesh)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)

    def step() -> float:
        loss = model(tokens, labels=tokens).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return float(loss.detach())

    step()
    return step(), step


def serve(answer: float, call: Callable[[], object], read_end: int, write_end: int) -> None:
    """Rank 0 passes each request on through a pipe, on which the other sleeps in between."""
    is_first = dist.get_rank() == 0
    if is_first:
        print(answer, flush=True)
    for line in sys.stdin if is_first else os.fdopen(read_end):
        if is_first:
            os.write(write_end, line.encode())
        dist.barrier()
        seconds = timeit.timeit(call, number=int(line))
        if is_first:
            print(seconds, flush=True)


def main(store: str, backend: str, cores: str, work: str, *arguments: str) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    if backend == "paddle_lite":
        import_module("paddle_lite.torch")
    read_end, write_end = os.pipe()
    rank = int(os.fork() == 0)  # Which saves the other rank's imports.
    if rank == 1:
        os.close(write_end)
    if cores == "bound":
        allowed = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, {allowed[rank % len(allowed)]})
    dist.init_process_group(backend, f"file://{store}", world_size=RANKS, rank=rank)
    answer, call = all_reduce(*arguments) if work == "all_reduce" else training(work, *arguments)
    serve(answer, call, read_end, write_end)
    if rank == 1:
        os._exit(0)
    os.close(write_end)
    os.wait()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(f"{folder}/store", *sys.argv[1:])
    os._exit(0)  # Unloading PyTorch takes a while.
