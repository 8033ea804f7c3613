"""Replays traces on cuda:0, and prints the memory that we and PyTorch's allocator reserve for each.

Usage: trace_peaks.py PL_REPLAY TRACE.xz...
It exits with 77, and says why, if PyTorch cannot use a GPU here.
"""

import importlib
import json
import lzma
import os
import subprocess
import sys
from pathlib import Path

SKIPPED = 77
SETTINGS = ("expandable_segments:False", "expandable_segments:True")


def replay_in_pytorch() -> None:
    """Reads a trace from stdin, and prints the peak."""
    torch = importlib.import_module("torch")
    blocks = {}
    for kind, name, *size in (line.split() for line in sys.stdin if line.startswith(("a ", "f "))):
        if kind == "a":
            blocks[name] = torch.empty(int(size[0]), dtype=torch.uint8, device="cuda:0")
        else:
            del blocks[name]
    print(torch.cuda.max_memory_reserved(0))


def why_no_pytorch() -> str | None:
    try:
        torch = importlib.import_module("torch")
    except (ImportError, OSError) as error:
        return f"PyTorch does not import: {error}"
    return None if torch.cuda.is_available() else "PyTorch sees no GPU"


def output_of(command: list[str], trace: bytes, settings: dict[str, str]) -> bytes:
    others = {name: value for name, value in os.environ.items() if not name.endswith("_ALLOC_CONF")}
    return subprocess.check_output(command, input=trace, env=others | settings)


def main(pl_replay: str, *traces: str) -> None:
    if reason := why_no_pytorch():
        print(reason)
        sys.exit(SKIPPED)
    print(f"Peak reserved over peak live, with PyTorch {sys.modules['torch'].__version__}")
    columns = ("Live MiB", "Ours", "Our least", "PyTorch", "Expandable")
    print(f"{'Trace':14}", *(f"{column:>10}" for column in columns))
    for path in map(Path, traces):
        trace = lzma.decompress(path.read_bytes())
        command = [pl_replay, "--trace=/dev/stdin", "--place=cuda:0", "--json"]
        ours = json.loads(output_of(command, trace, {}))
        peaks = [ours["peak_reserved"], ours["smallest_limit"]]
        for setting in SETTINGS:
            command = [sys.executable, __file__, "--pytorch"]
            peaks.append(int(output_of(command, trace, {"PYTORCH_CUDA_ALLOC_CONF": setting})))
        live = ours["peak_live"]
        ratios = (f"{peak / live:10.3f}" for peak in peaks)
        print(f"{path.name.split('.')[0]:14}", f"{live / (1 << 20):10.0f}", *ratios)
    print("Ours is with no limit set. Our least is the smallest limit that fits pl_replay's model.")


if __name__ == "__main__":
    if sys.argv[1:] == ["--pytorch"]:
        replay_in_pytorch()
    elif len(sys.argv) < 3:
        sys.exit(__doc__)
    else:
        main(*sys.argv[1:])
