"""Runs a Llama under a quarter of its size with load_model and with accelerate, and prints times.

Usage: large_model.py DEVICE small|large [ROUNDS]
With `cpu` for the device it only tests itself. It exits with 77, and says why, if a package is
missing or PyTorch cannot use a GPU here.
"""

import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

from llamas import SIZES, TOKENS, Llama, evict
from trace_peaks import SKIPPED, why_no_pytorch

Timer = Callable[[], float]


def why_not(device: str, *packages: str) -> str | None:
    if device != "cpu" and (reason := why_no_pytorch()):
        return reason
    for package in ("transformers", *packages, "paddle_lite.torch"):
        try:
            import_module(package)
        except ImportError as error:
            return f"{package} does not import: {error}"
    return None


def bare_upload(size: int, device: str) -> Timer:
    torch = import_module("torch")
    source = torch.ones(size, dtype=torch.uint8, pin_memory=device != "cpu")
    target = source.to(device, copy=True)

    def run() -> float:
        start = time.perf_counter()
        target.copy_(source)  # It waits for the device.
        return time.perf_counter() - start

    return run


def medians(llama: Llama, state: str, sides: list[Timer], rounds: int) -> list[float]:
    """The sides take turns, in alternating order."""
    times: dict[Timer, list[float]] = {side: [] for side in sides}
    for done in range(rounds):
        for side in sides[:: -1 if done % 2 else 1]:
            llama.prepare(state)
            times[side].append(side())
    return [statistics.median(times[side]) for side in sides]


def compare(llama: Llama, device: str, rounds: int) -> None:
    moved = llama.size - llama.budget
    upload = bare_upload(moved, device)
    resident = llama.resident(device)
    pinned = {} if device == "cpu" else {"pinned_budget": llama.size}
    from_file = (llama.ours(device), llama.accelerate(device))
    cases = [
        ("pinned", "cached", (llama.ours(device, **pinned), llama.accelerate(device, "cpu"))),
        ("file, cached", "cached", from_file),
    ]
    if evict(llama.file):
        cases.append(("file, evicted", "evicted", from_file))
    else:
        print("The file cannot be evicted here. For those rows, set TMPDIR to a folder on a disk.")

    versions = (f"{it} {import_module(it).__version__}" for it in ("accelerate", "torch"))
    print(f"{llama.size >> 20} MiB on {device} under {llama.budget >> 20} MiB", *versions, sep=", ")
    print(f"Medians of {rounds}, in ms. Upload is one pinned copy of the {moved >> 20} MiB left.")
    columns = ("Tokens", "Ours", "accelerate", "Resident", "Upload", "Its ratio", "Our share")
    print(f"{'Weights':14}", *(f"{column:>10}" for column in columns))
    for name, state, models in cases:
        for tokens in TOKENS:
            sides = [llama.timer(model, tokens, device) for model in (*models, resident)]
            times = medians(llama, state, [*sides, upload], rounds)
            ours, theirs, _, bare = times
            cells = (f"{seconds * 1e3:10.1f}" for seconds in times)
            ratios = f"{theirs / ours:10.2f} {bare / ours:10.0%}"
            print(f"{name:14} {tokens:10}", *cells, ratios, flush=True)
    print("Its ratio is accelerate's time over ours. Our share is of the upload's rate.")


def main(device: str, size: str, rounds: str = "3") -> None:
    if reason := why_not(device, "accelerate"):
        print(reason)
        sys.exit(SKIPPED)
    import_module("transformers").logging.disable_progress_bar()
    with tempfile.TemporaryDirectory() as folder:
        llama = Llama(Path(folder))
        llama.write(size)
        compare(llama, device, int(rounds))


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4) or sys.argv[2] not in SIZES:
        sys.exit(__doc__)
    main(*sys.argv[1:])
