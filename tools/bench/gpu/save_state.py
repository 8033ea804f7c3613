"""Saves GPT-2 with AdamW by save_state and by PyTorch's async_save, and prints times.

Usage: save_state.py DEVICE small|large [ROUNDS]
With `cpu` for the device it only tests itself. It exits with 77, and says why, if a package is
missing or PyTorch cannot use a GPU here. TMPDIR chooses the disk.
"""

import statistics
import sys
import tempfile
from pathlib import Path

from large_model import why_not
from savers import CONFIGS, WAYS, Trainer, time_save
from trace_peaks import SKIPPED

NAMES = {"ours": "save_state", "2 threads": "async_save", "bare": "copy and write"}
COLUMNS = ("call", "stall", "durable")


def compare(trainer: Trainer, folder: Path, rounds: int) -> None:
    savers, times = {}, {}
    for way, name in NAMES.items():
        savers[way] = WAYS[way](trainer)
        try:
            time_save(trainer, savers[way], folder)  # It takes the memory that later saves reuse.
        except OSError as error:
            if way != "bare":
                raise
            print(f"No row for '{name}', as this folder allows no direct write: {error}")
            continue
        if way != "bare":
            trainer.check(way, folder)
        times[way] = [time_save(trainer, savers[way], folder)]
    for _ in range(rounds - 1):
        for way, results in times.items():
            results.append(time_save(trainer, savers[way], folder))

    size = sum(tensor.nbytes for tensor in trainer.tensors())
    print(f"{size >> 20} MiB on {trainer.device}, torch {trainer.torch.__version__}")
    print(f"Medians of {rounds}, in ms. The stall ends when the device could start the next step.")
    print(f"{'':16}", *(f"{column.capitalize():>10}" for column in COLUMNS))
    for way, results in times.items():
        medians = (statistics.median(result[column] for result in results) for column in COLUMNS)
        print(f"{NAMES[way]:16}", *(f"{seconds * 1e3:10.1f}" for seconds in medians))


def main(device: str, size: str, rounds: str = "3") -> None:
    if reason := why_not(device):
        print(reason)
        sys.exit(SKIPPED)
    with tempfile.TemporaryDirectory() as folder:
        compare(Trainer(size, device), Path(folder) / "state", int(rounds))


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4) or sys.argv[2] not in CONFIGS:
        sys.exit(__doc__)
    main(*sys.argv[1:])
