"""The sides that run a Llama under a quarter of its size. worker.h has the protocol.

Usage: offload.py FOLDER TOKENS cached|evicted ours|mapped|accelerate|limit
llamas.py, which the GPU bundle shares, must be on PYTHONPATH.
"""

import mmap
import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from llamas import PIECE, Llama

READERS = 4


def direct_reader(path: Path, begin: int) -> Callable[[], float]:
    """The result reads from `begin` to the file's end, keeps nothing, and returns its seconds."""
    file = os.open(path, os.O_RDONLY | os.O_DIRECT)
    offsets = range(begin - begin % mmap.PAGESIZE, path.stat().st_size, PIECE)
    buffers = [mmap.mmap(-1, PIECE, flags=mmap.MAP_PRIVATE) for _ in range(READERS)]
    for buffer in buffers:
        buffer.madvise(mmap.MADV_HUGEPAGE)
    threads = ThreadPoolExecutor(READERS)

    def read_share(reader: int) -> None:
        for offset in offsets[reader::READERS]:
            os.preadv(file, [buffers[reader]], offset)

    def read() -> float:
        start = time.perf_counter()
        list(threads.map(read_share, range(READERS)))
        return time.perf_counter() - start

    return read


def at_once(first: Callable[[], float], second: Callable[[], float]) -> Callable[[], float]:
    thread = ThreadPoolExecutor(1)

    def run() -> float:
        beside = thread.submit(second)
        return max(first(), beside.result())

    return run


def main(folder: str, tokens: str, state: str, way: str) -> None:
    llama = Llama(Path(folder))
    models: dict[str, Callable[[], object]] = {
        "ours": lambda: llama.ours("cpu"),
        "mapped": lambda: llama.ours("cpu", map=True),
        "accelerate": lambda: llama.accelerate("cpu"),
        "limit": lambda: llama.resident("cpu"),
    }
    llama.prepare(state)
    run = llama.timer(models[way](), int(tokens), "cpu")
    if way == "limit":
        run = at_once(run, direct_reader(llama.file, llama.budget))

    print(0, flush=True)  # There is no answer to compare: each pass checks all its logits.
    for line in sys.stdin:
        seconds = 0.0
        for _ in range(int(line)):
            llama.prepare(state)
            seconds += run()
        print(seconds, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
    os._exit(0)  # Unloading PyTorch takes a while.
