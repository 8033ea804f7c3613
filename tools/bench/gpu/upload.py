"""Loads one cached checkpoint onto cuda:0 with pl_load and with safetensors, and prints the times.

Usage: upload.py BIN_FOLDER [ROUNDS]
Each load is the first of a new process that already has its CUDA context. It exits with 77, and
says why, if PyTorch or safetensors cannot use a GPU here.
"""

import importlib
import inspect
import json
import statistics
import subprocess
import sys
import tempfile
import time
from typing import Any

from trace_peaks import SKIPPED, why_no_pytorch

DEVICE = "cuda:0"


def ways_of(safetensors: Any) -> list[str]:
    """Later versions have more."""
    ways = ["mmap"]
    if "backend" in inspect.signature(safetensors.torch.load_file).parameters:
        ways.append("pread")
    if hasattr(safetensors.safe_open, "prefetch"):
        ways.append("prefetch")
    return ways


def load_with_safetensors(path: str, way: str) -> None:
    """Prints the seconds and the bytes."""
    torch = importlib.import_module("torch")
    module = importlib.import_module("safetensors.torch")
    torch.empty(1, dtype=torch.uint8, device=DEVICE)
    start = time.perf_counter()
    if way == "prefetch":
        with module.safe_open(path, "pt") as file:
            loading = file.prefetch(device=DEVICE)
            tensors = {name: loading.take(name) for name in file.keys()}  # noqa: SIM118
    else:
        tensors = module.load_file(path, DEVICE, **({} if way == "mmap" else {"backend": way}))
    torch.cuda.synchronize()
    seconds = time.perf_counter() - start
    print(json.dumps({"seconds": seconds, "bytes": sum(it.nbytes for it in tensors.values())}))


def compare(commands: str, rounds: int, path: str) -> None:
    subprocess.run([f"{commands}/pl_make_checkpoint", f"--out={path}"], check=True)
    safetensors = sys.modules["safetensors"]
    sides = {"ours": [f"{commands}/pl_load", f"--model={path}", f"--place={DEVICE}", "--json"]}
    for way in ways_of(safetensors):
        sides[way] = [sys.executable, __file__, "--safetensors", path, way]
    runs = [
        {name: json.loads(subprocess.check_output(command)) for name, command in sides.items()}
        for _ in range(rounds)
    ]
    if len({report["bytes"] for run in runs for report in run.values()}) > 1:
        sys.exit("The sides loaded different numbers of bytes.")
    medians = {name: statistics.median(run[name]["seconds"] for run in runs) for name in sides}
    print(f"Median of {rounds}, and its ratio to ours, with safetensors {safetensors.__version__}")
    for name, seconds in medians.items():
        print(f"{name:10} {seconds * 1e3:8.1f} ms {seconds / medians['ours']:8.2f}")


def main(commands: str, rounds: str = "3") -> None:
    reason = why_no_pytorch()
    try:
        importlib.import_module("safetensors.torch")
    except ImportError as error:
        reason = reason or f"safetensors does not import: {error}"
    if reason:
        print(reason)
        sys.exit(SKIPPED)
    with tempfile.TemporaryDirectory() as folder:
        compare(commands, int(rounds), f"{folder}/model.safetensors")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--safetensors"]:
        load_with_safetensors(*sys.argv[2:])
    elif len(sys.argv) in (2, 3):
        main(*sys.argv[1:])
    else:
        sys.exit(__doc__)
