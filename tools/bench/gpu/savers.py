"""GPT-2 with AdamW, and the ways to save it: ours, PyTorch's async_save, and the bare work.

tools/compare.sh measures them on the CPU, and save_state.py on a GPU.
"""

import mmap
import os
import shutil
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import Any

from llamas import PIECE

CONFIGS: dict[str, dict[str, int]] = {
    "large": {},
    "small": {"n_layer": 2, "n_embd": 192, "n_head": 3},
}
TOKENS = 64
WRITERS = 4

# It starts a save to a new folder, and returns the wait until that is durable.
Saver = Callable[[Path], Callable[[], object]]


class Trainer:
    def __init__(self, size: str, device: str) -> None:
        self.torch = torch = import_module("torch")
        transformers = import_module("transformers")
        transformers.logging.set_verbosity_error()
        torch.manual_seed(0)
        self.device = device
        config = transformers.GPT2Config(**CONFIGS[size])
        self.model = transformers.GPT2LMHeadModel(config).to(device)
        self.optimizer = torch.optim.AdamW(self.model.parameters(), fused=True)
        self.tokens = torch.randint(config.vocab_size, (1, TOKENS), device=device)
        self.step()

    def step(self) -> None:
        self.model(self.tokens, labels=self.tokens).loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()

    def synchronize(self) -> None:
        """Waits for the stream that the next step would run on."""
        if self.device != "cpu":
            self.torch.cuda.current_stream().synchronize()

    def tensors(self) -> list[Any]:
        """Each once, though the output layer's weight has two names."""
        moments = [it for state in self.optimizer.state.values() for it in state.values()]
        return [it.detach() for it in (*self.model.parameters(), *moments)]

    def state_dicts(self) -> dict[str, Any]:
        return {"model": self.model.state_dict(), "optimizer": self.optimizer.state_dict()}

    def check(self, way: str, folder: Path) -> None:
        """Raises unless the folder gives back the state."""
        before = [float(it.sum()) for it in self.tensors()]
        for tensor in self.tensors():
            tensor.zero_()
        if way == "ours":
            state = {"model": self.model, "optimizer": self.optimizer}
            import_module("paddle_lite.torch").load_state(state, folder)
        else:
            load = import_module("torch.distributed.checkpoint").load
            load(self.state_dicts(), checkpoint_id=folder, no_dist=True)
        if [float(it.sum()) for it in self.tensors()] != before:
            raise RuntimeError(f"The state that '{way}' saved does not load as it was.")


def ours(trainer: Trainer) -> Saver:
    save_state = import_module("paddle_lite.torch").save_state
    state = {"model": trainer.model, "optimizer": trainer.optimizer}
    return lambda folder: save_state(state, folder).wait


def async_save(trainer: Trainer, threads: int, in_process: bool) -> Saver:
    """With one stager for all its saves, which then reuse its memory."""
    dcp = import_module("torch.distributed.checkpoint")
    staging = import_module("torch.distributed.checkpoint.staging")
    kinds = import_module("torch.distributed.checkpoint.state_dict_saver").AsyncCheckpointerType
    on_gpu = trainer.device != "cpu"
    options = staging.StagingOptions(
        use_pinned_memory=on_gpu,
        use_shared_memory=in_process,
        use_async_staging=False,
        use_non_blocking_copy=on_gpu,
    )
    stager = staging.DefaultStager(options)
    warnings.simplefilter("ignore")
    if in_process:
        os.environ.update(MASTER_ADDR="127.0.0.1", GLOO_SOCKET_IFNAME="lo")
        dist = trainer.torch.distributed
        dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)

    def save(folder: Path) -> Callable[[], object]:
        future = dcp.async_save(
            trainer.state_dicts(),
            storage_writer=dcp.FileSystemWriter(folder, sync_files=True, thread_count=threads),
            async_checkpointer_type=kinds.PROCESS if in_process else kinds.THREAD,
            async_stager=stager,
            no_dist=not in_process,
        )
        return lambda: future.result()

    return save


def write_directly(path: Path, buffer: mmap.mmap, size: int) -> None:
    file = os.open(path, os.O_CREAT | os.O_WRONLY | os.O_DIRECT)
    os.posix_fallocate(file, 0, size)
    with ThreadPoolExecutor(WRITERS) as threads:
        view = memoryview(buffer)
        list(threads.map(lambda at: os.pwrite(file, view[: size - at], at), range(0, size, PIECE)))
    os.fsync(file)
    os.close(file)


def bare(trainer: Trainer) -> Saver:
    """A plain copy of the state. Its wait writes as many bytes as the files hold."""
    torch, sources = trainer.torch, trainer.tensors()
    on_gpu = trainer.device != "cpu"
    copies = [torch.zeros(it.shape, dtype=it.dtype, pin_memory=on_gpu) for it in sources]
    size = sum(it.nbytes for it in sources) + trainer.model.lm_head.weight.nbytes
    buffer = mmap.mmap(-1, PIECE, flags=mmap.MAP_PRIVATE)
    buffer.madvise(mmap.MADV_HUGEPAGE)
    buffer.write(os.urandom(PIECE))

    def save(folder: Path) -> Callable[[], object]:
        for copy, source in zip(copies, sources, strict=True):
            copy.copy_(source, non_blocking=True)
        folder.mkdir()
        return lambda: write_directly(folder / "bare", buffer, size - size % mmap.PAGESIZE)

    return save


WAYS: dict[str, Callable[[Trainer], Saver]] = {
    "ours": ours,
    "1 thread": lambda trainer: async_save(trainer, 1, in_process=False),
    "2 threads": lambda trainer: async_save(trainer, 2, in_process=False),
    "a process": lambda trainer: async_save(trainer, 1, in_process=True),
    "bare": bare,
}


def time_save(trainer: Trainer, saver: Saver, folder: Path, steps: int = 0) -> dict[str, float]:
    """Seconds until the call returns, until a step could start, for `steps`, and until durable."""
    shutil.rmtree(folder, ignore_errors=True)
    os.sync()
    trainer.synchronize()
    start = time.perf_counter()
    wait = saver(folder)
    returned = time.perf_counter()
    trainer.synchronize()
    free = time.perf_counter()
    for _ in range(steps):
        trainer.step()
    trainer.synchronize()
    stepped = time.perf_counter()
    wait()
    return {
        "call": returned - start,
        "stall": free - start,
        "steps": stepped - free,
        "durable": time.perf_counter() - start,
    }
