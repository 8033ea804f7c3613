"""The sides that run in Python: PyTorch, the loaders, Paddle and our package.

worker.h has the protocol. Each work imports only its own library.
"""

import ctypes
import os
import sys
import time
import timeit
import zlib
from collections.abc import Callable, Iterable
from importlib import import_module
from typing import Any


def reply(number: float) -> None:
    print(repr(float(number)), flush=True)


def serve(answer: float, cost: Callable[[int], float]) -> None:
    reply(answer)
    for line in sys.stdin:
        reply(cost(int(line)))


def serve_calls(answer: float, call: Callable[[], object]) -> None:
    serve(answer, timeit.Timer(call).timeit)


def inference() -> Any:
    torch = import_module("torch")
    torch.set_grad_enabled(False)
    return torch


def crc(tensors: Iterable[Any]) -> int:
    value = 0
    for tensor in tensors:
        value = zlib.crc32(tensor.view(inference().uint8).numpy(), value)
    return value


def patterned(count: int) -> Any:
    numpy = import_module("numpy")
    bits = numpy.arange(count, dtype=numpy.uint32) * numpy.uint32(2654435761) >> 8
    # The clone is in PyTorch's own memory.
    return inference().from_numpy(bits.astype(numpy.float32) / (1 << 24) - 0.5).clone()


def empty(library: str) -> None:
    """The peers get their dtype as an object, and leave the place to its default."""
    module = import_module(library)
    names = {"empty": module.empty, "shape": (16, 16)}
    if library == "paddle_lite":
        statement = "empty(shape, dtype='float32', place='cpu')"
    else:
        names["dtype"] = module.float32
        statement = "empty(shape, dtype=dtype)"
    if library == "paddle":
        module.set_device("cpu")
        names["shape"] = [16, 16]
    rows, columns = eval(statement, names).shape
    serve(rows * columns, timeit.Timer(statement, globals=names).timeit)


def builtin() -> None:
    serve(0, timeit.Timer("tuple(shape)", globals={"shape": [16, 16]}).timeit)


Tensors = dict[str, Any]


def cloned(mapped: Tensors) -> Tensors:
    """Mapped tensors still depend on the file."""
    return {name: tensor.clone() for name, tensor in mapped.items()}


def with_fastsafetensors(path: str, threads: str) -> tuple[Tensors, Any]:
    """The tensors are views of a buffer, which the second result frees when it is closed."""
    loader = import_module("fastsafetensors").SafeTensorsFileLoader(
        None, "cpu", nogds=True, max_threads=int(threads)
    )
    loader.add_filenames({0: [path]})
    buffer = loader.copy_files_to_device(max_copy_block_size=64 << 20)
    return {name: buffer.get_tensor(name) for name in loader.get_keys()}, buffer


def with_runai(path: str) -> Tensors:
    with import_module("runai_model_streamer").SafetensorsStreamer() as streamer:
        streamer.stream_file(path)
        return dict(streamer.get_tensors())


def evict(path: str) -> None:
    with open(path, "rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def load(path: str, cache: str, way: str, *settings: str) -> None:
    torch = inference()
    load_file = import_module("safetensors.torch").load_file
    ways: dict[str, Callable[[], tuple[Tensors, Any]]] = {
        "mmap": lambda: (cloned(load_file(path, backend="mmap")), None),
        "pread": lambda: (load_file(path, backend="pread"), None),
        "fastsafetensors": lambda: with_fastsafetensors(path, *settings),
        "runai": lambda: (with_runai(path), None),
        "torch": lambda: (torch.load(path), None),
        "torch_mmap": lambda: (cloned(torch.load(path, mmap=True)), None),
    }

    def once(use: Callable[[Tensors], int] = len) -> tuple[float, int]:
        ctypes.CDLL(None).malloc_trim(0)  # The memory is new to the process, as ours is.
        if cache == "cold":
            evict(path)
        start = time.perf_counter()
        tensors, owner = ways[way]()
        seconds = time.perf_counter() - start
        result = use(tensors)
        if owner is not None:
            owner.close()
        return seconds, result

    _, checksum = once(lambda tensors: crc(tensor for _, tensor in sorted(tensors.items())))
    serve(checksum, lambda calls: sum(once()[0] for _ in range(calls)))


def copy(source: Any, dtype: Any) -> None:
    target = inference().empty(source.shape, dtype=dtype)
    serve_calls(crc([target.copy_(source)]), lambda: target.copy_(source))


def transpose(rows: str, columns: str) -> None:
    source = patterned(int(rows) * int(columns)).view(int(rows), int(columns))
    copy(source.t(), source.dtype)


def cast(count: str) -> None:
    copy(patterned(int(count)), inference().bfloat16)


def model_norm(path: str, dtype: str) -> None:
    torch = inference()
    tensors = [
        tensor.to(getattr(torch, dtype), copy=True)
        for name, tensor in import_module("safetensors.torch").load_file(path).items()
        if not name.endswith(".attn.bias")
    ]

    def norm() -> Any:
        return torch.nn.utils.get_total_norm(tensors, foreach=True).item()

    serve_calls(norm(), norm)


def norm_of_a_block(ours: Any) -> tuple[float, Callable[[], object]]:
    width = 768
    layers = ((width, 3 * width), (width, width), (width, 4 * width), (4 * width, width))
    sizes = [rows * columns for rows, columns in layers] + [columns for _, columns in layers]
    tensors = [patterned(size) for size in sizes + 4 * [width]]
    get_total_norm = inference().nn.utils.get_total_norm

    def norm() -> Any:
        if ours is None:
            return get_total_norm(tensors, foreach=True).item()
        return ours.global_norm(tensors, "cpu").item()

    return norm(), norm


def transpose_of_a_weight(ours: Any) -> tuple[float, Callable[[], object]]:
    source = patterned(768 * 3072).view(768, 3072).t()
    target = inference().empty(source.shape)

    def call() -> object:
        return (target if ours is None else ours.from_dlpack(target)).copy_(source)

    call()
    return crc([target]), call


def after_operator(work: str, way: str) -> None:
    """`way` is `torch`, `ours`, or `own_threads` for ours without PyTorch's threads."""
    torch = inference()
    ours = None if way == "torch" else import_module("paddle_lite")
    if ours is not None and way == "own_threads":
        ours.use_torch_threads(False)
    answer, call = {"norm": norm_of_a_block, "transpose": transpose_of_a_weight}[work](ours)
    tokens, weight = patterned(64 * 768).view(64, 768), patterned(768 * 768).view(768, 768)
    product = torch.empty(64, 768)

    def once() -> float:
        torch.mm(tokens, weight, out=product)
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    serve(answer, lambda calls: sum(once() for _ in range(calls)))


WORKS: list[Callable[..., None]] = [
    empty,
    builtin,
    load,
    transpose,
    cast,
    model_norm,
    after_operator,
]

if __name__ == "__main__":
    {work.__name__: work for work in WORKS}[sys.argv[1]](*sys.argv[2:])
    os._exit(0)  # Unloading PyTorch takes a while.
