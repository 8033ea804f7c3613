#!/usr/bin/env python3
"""Prints the time and peak RSS that docs/performance.md gives for large and hostile inputs.

Usage: tests/fuzz/measure_limits.py BIN_FOLDER [WORD...]   (words pick inputs by their titles)
It needs GNU time, which unlike a child of this script starts with no memory of its own.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from other_inputs import OTHER_INPUTS

FULL = 99_999_000  # Just within the limit of a header or an index.
EMPTY = '{"dtype":"U8","shape":[0],"data_offsets":[0,0]}'


def write(path: Path, text: str, data_bytes: int = 0) -> Path:
    content = text.encode()
    if path.suffix == ".safetensors":
        content = len(content).to_bytes(8, "little") + content + bytes(data_bytes)
    path.write_bytes(content)
    return path


def members(pattern: str, numbers: Iterable[int]) -> str:
    return ",".join(pattern % number for number in numbers)


def model(count: int, per_shard: int, folder: Path) -> Path:
    """Tensors of 64 bytes, named as in a mixture of experts."""
    files = {}
    for first in range(0, count, per_shard):
        path = folder / f"model-{first // per_shard:05}.safetensors"
        entries = {}
        for i in range(per_shard):
            name = f"model.layers.{(first + i) // 1000}.mlp.experts.{i % 1000}.down_proj.weight"
            entries[name] = {"dtype": "F32", "shape": [4, 4], "data_offsets": [64 * i, 64 * i + 64]}
            files[name] = path.name
        write(path, json.dumps(entries, separators=(",", ":")), 64 * per_shard)
    if per_shard == count:
        return path
    return write(folder / "index.json", json.dumps({"weight_map": files}, indent=2))


def shards(count: int, metadata: Callable[[int], str], folder: Path) -> Path:
    for i in range(count):
        write(folder / f"{i}.safetensors", f'{{"{i}":{EMPTY},"__metadata__":{{{metadata(i)}}}}}')
    files = {str(i): f"{i}.safetensors" for i in range(count)}
    return write(folder / "index.json", json.dumps({"weight_map": files}))


def linked_shards(folder: Path) -> Path:
    big = write(folder / "m.safetensors", "{" + members(f'"%d":{EMPTY}', range(500_000)) + "}")
    for i in range(5):
        (folder / str(i)).symlink_to(big)
    weight_map = {i: str(i % 5) for i in range(500_000)}
    return write(folder / "index.json", json.dumps({"weight_map": weight_map}))


def file(name: str, text: Callable[[], str]) -> Callable[[Path], Path]:
    return lambda folder: write(folder / name, text())


header = partial(file, "m.safetensors")
index = partial(file, "index.json")
trace = partial(file, "m.trace")

INPUTS: dict[str, Callable[[Path], Path]] = {
    "10,000 tensors, one file": partial(model, 10_000, 10_000),
    "100,000 tensors, one file": partial(model, 100_000, 100_000),
    "10,000 tensors, 10 shards": partial(model, 10_000, 1000),
    "100,000 tensors, 100 shards": partial(model, 100_000, 1000),
    "Trace of 1,000,000 lines": trace(lambda: "a x 64\nf x\n" * 500_000),
    "Trace of 10,000,000 lines": trace(lambda: "a x 64\nf x\n" * 5_000_000),
    "Header past its limit": header(lambda: "{}" + " " * 100_000_000),
    "Header of one string": header(lambda: '{"__metadata__":{"k":"' + "x" * FULL + '"}}'),
    "Header of the three longest names": header(
        lambda: "{" + members(f'"%d{"x" * 31_999_999}":{EMPTY}', range(3)) + "}"
    ),
    "Header of the three longest strings, then an error": header(
        lambda: '{"__metadata__":{' + members(f'"%d":"{"x" * 32_000_000}"', range(3)) + "x"
    ),
    "Header of one number": header(lambda: '{"w":' + "1" * FULL + "}"),
    "Header of line breaks, then an error": header(lambda: "{" + "\n" * FULL + "x"),
    "Header of nested arrays": header(lambda: '{"w":{"x":' + "[" * FULL),
    "Header of empty arrays, then an error": header(lambda: '{"w":{"x":[' + "[]," * (FULL // 3)),
    "Header of metadata entries": header(
        lambda: '{"__metadata__":{' + members('"%016d":"0123456789abcdef"', range(2_600_000)) + "}}"
    ),
    "Header of tensors": header(lambda: "{" + members(f'"%d":{EMPTY}', range(1_700_000)) + "}"),
    "Index of tensors": index(
        lambda: '{"weight_map":{' + members('"%016d":"0123456789abcdef"', range(2_600_000)) + "}}"
    ),
    "Index of missing shards": index(
        lambda: json.dumps({"weight_map": {f"{i:040}": f"{i:050}" for i in range(1_000_000)}})
    ),
    "Index of long paths": index(
        lambda: '{"weight_map":{' + members('"%d":"' + "a/" * 2000 + '"', range(24_000)) + "}}"
    ),
    "3 shards of 900,000 metadata entries": partial(
        shards, 3, lambda i: members(f'"{i}.%d":""', range(900_000))
    ),
    "3 shards of 90 MB of metadata": partial(
        shards, 3, lambda i: members(f'"{i}.%d":"{"x" * 1_000_000}"', range(90))
    ),
    "5 links to a shard of 500,000 tensors": linked_shards,
    "Trace past its line limit": trace(lambda: "a x 64\nf x\n" * 5_000_001),
    "Trace of one line": trace(lambda: "x" * FULL),
    "Trace that never frees": trace(lambda: "".join(f"a {i} 0\n" for i in range(2_000_000))),
}


def measure(commands: Path, path: Path) -> str:
    """The median of three runs by time."""
    program, option = ("pl_replay", "trace") if path.suffix == ".trace" else ("pl_load", "model")
    command = ["time", "-qf%M", str(commands / program), f"--{option}={path}", "--place=cpu"]
    runs = []
    for _ in range(3):
        start = time.perf_counter()
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        runs.append((time.perf_counter() - start, result.stderr.splitlines()))
    seconds, (*error, kib) = sorted(runs)[1]
    outcome = error[0].split(": ", 2)[-1][:70] if error else "Accepted"
    return f"{seconds:.2f} s | {int(kib) / 1024:.0f} MiB | {outcome}"


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    for title, make in (INPUTS | OTHER_INPUTS).items():
        if any(word in title for word in sys.argv[2:] or [""]):
            with tempfile.TemporaryDirectory() as folder:
                figures = measure(Path(sys.argv[1]), make(Path(folder)))
                print(f"| {title} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
