"""Measures paddle_lite beside its peers, and prints a table. docs/performance.md has the method."""

import argparse
import dataclasses
import json
import lzma
import os
import platform
import subprocess
import sys
import tempfile
from importlib import import_module, metadata
from pathlib import Path

import report
from measure import LEAST_ROUNDS, CompareError, Line, Row, measure
from rows import GPU_BENCHMARKS, Rows

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build" / "compare"
MODEL = BUILD / "gpt2" / "model.safetensors"
CHART = ROOT / "docs" / "performance.svg"
PACKAGES = ("libtcmalloc-minimal4", "libjemalloc2", "libmimalloc2.0", "openmpi-bin")
PYTHON_PEERS = """
    torch paddlepaddle safetensors fastsafetensors runai-model-streamer transformers accelerate
""".split()
CHECKED = """
    alloc/one_thread/256B alloc/two_threads/1MiB alloc/freed_by_another/64KiB trace/decode python
    tensor hello load copy/transpose/5001 copy/cast norm/bfloat16 norm/tiny after_operator
    all_reduce/symmetric/4KiB/xor all_reduce/ordinary/4KiB/sum all_reduce/torch/4KiB/max step
    growth/blocks/1000000 growth/ranks/4
    offload/evicted/1 offload/mapped/64 save/durable save/memory
""".split()


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="tools/compare.sh",
        description=__doc__,
        epilog="A run with no arguments also redraws docs/performance.svg. The peers are installed "
        "into build/compare-venv, and CMAKE_ARGS reaches the builds. "
        "Example: tools/compare.sh norm alloc/one_thread",
    )
    parser.add_argument("rows", nargs="*", metavar="ROW", help="the start of some rows' names")
    parser.add_argument("--list", action="store_true", help="print the rows' names")
    parser.add_argument(
        "--check",
        action="store_true",
        help="test this tool: run clang-tidy on its workers, and one row of each kind briefly",
    )
    parser.add_argument("--rounds", type=int, default=11, help="turns for each side (11)")
    parser.add_argument(
        "--traces",
        type=Path,
        default=Path(__file__).parent / "traces",
        metavar="FOLDER",
        help="replay this folder's *.trace and *.trace.xz",
    )
    arguments = parser.parse_args()
    if arguments.rounds < LEAST_ROUNDS:
        parser.error(f"--rounds must be at least {LEAST_ROUNDS}")
    if arguments.check:
        arguments.rows = arguments.rows or CHECKED
        arguments.rounds = LEAST_ROUNDS
    return arguments


def find_traces(folder: Path, scratch: Path) -> list[Path]:
    traces = list(folder.glob("*.trace"))
    for packed in folder.glob("*.trace.xz"):
        traces.append(scratch / packed.stem)
        traces[-1].write_bytes(lzma.decompress(packed.read_bytes()))
    if not traces:
        raise CompareError(f"There is no *.trace or *.trace.xz in {folder}.")
    return sorted(traces, key=lambda trace: trace.name)


def select(rows: list[Row], starts: list[str]) -> list[Row]:
    for start in starts:
        if not any(row.name.startswith(start) for row in rows):
            raise CompareError(f"No row's name starts with {start!r}; --list prints them.")
    return [row for row in rows if row.name.startswith(tuple(starts or [""]))]


def offloads(rows: list[Row]) -> bool:
    return any(row.name.startswith("offload/") for row in rows)


def prepare(rows: list[Row], llama: Path) -> None:
    """Fetches and builds what only some rows need."""
    if not MODEL.exists() and any(str(MODEL.parent) in " ".join(row.ours.command) for row in rows):
        download = import_module("huggingface_hub").hf_hub_download
        download("openai-community/gpt2", MODEL.name, local_dir=MODEL.parent)
    if not MODEL.with_suffix(".bin").exists() and any(row.name == "load/bin" for row in rows):
        convert = "import sys, torch, safetensors.torch as s; "
        convert += "torch.save(s.load_file(sys.argv[1], backend='pread'), sys.argv[2])"
        subprocess.run(
            [sys.executable, "-c", convert, MODEL, MODEL.with_suffix(".bin")], check=True
        )
    if offloads(rows) and not (llama / "logits.pt").exists():
        write = [sys.executable, GPU_BENCHMARKS / "llamas.py", llama, llama.name]
        subprocess.run([str(it) for it in write], check=True, stdout=sys.stderr)
    in_python = ("after_operator/", "all_reduce/torch/", "offload/", "python/", "save/", "step/")
    if any(row.name.startswith(in_python) for row in rows):
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
        options = ["--force-reinstall", "--no-deps", "--no-build-isolation"]
        settings = f"--config-settings=build-dir={ROOT / 'build' / 'compare-wheel'}"
        subprocess.run([*pip, *options, settings, ROOT], check=True, stdout=sys.stderr)


def describe_machine() -> str:
    cpu = Path("/proc/cpuinfo").read_text().split("\n\n")[0].splitlines()
    facts = {key.strip(): value.strip() for key, _, value in (it.partition(":") for it in cpu)}
    virtual = "hypervisor" in facts.get("flags", "")
    versions = [f"{it} {metadata.version(it)}" for it in PYTHON_PEERS]
    query = "dpkg-query -W -f '${Package} ${source:Upstream-Version}\\n' " + " ".join(PACKAGES)
    versions += subprocess.run(
        query, shell=True, capture_output=True, text=True
    ).stdout.splitlines()
    return (
        f"{len(os.sched_getaffinity(0))} cores of {facts.get('model name', platform.machine())}, "
        f"family {facts.get('cpu family', 'unknown')}; Python {platform.python_version()}; "
        f"{', '.join(versions)}."
        + ("\nThis is a virtual machine: a cold read may hit the hypervisor's cache." * virtual)
    )


def main(scratch: Path) -> None:
    arguments = parse_arguments()
    llama = BUILD / "llama" / ("small" if arguments.check else "large")
    every = Rows(BUILD / "bin", MODEL, llama, find_traces(arguments.traces, scratch)).all()
    rows = select(every, arguments.rows)
    if arguments.list:
        print(*(row.name for row in rows), sep="\n")
        return
    prepare(rows, llama)
    print(describe_machine(), "", report.HEADER, sep="\n", flush=True)
    lines: list[Line] = []
    for row in rows:
        for line in measure(row, arguments.rounds):
            lines.append(line)
            print(report.table_row(line), flush=True)
    if worst := report.worst_reductions(lines):
        print(
            "",
            "The worst reduction of each size:",
            "",
            report.HEADER,
            *map(report.table_row, worst),
            sep="\n",
        )

    if arguments.check and offloads(rows):
        print("\nThe GPU bundle's measurement of the same, on the CPU:", flush=True)
        script = GPU_BENCHMARKS / "large_model.py"
        subprocess.run([sys.executable, script, "cpu", "small", "1"], check=True)
    if arguments.check and any(row.name.startswith("save/") for row in rows):
        script = GPU_BENCHMARKS / "save_state.py"
        subprocess.run([sys.executable, script, "cpu", "small", "1"], check=True)

    results = BUILD / "results.json"
    results.write_text(json.dumps([dataclasses.asdict(line) for line in lines], indent=1))
    print("\nAll results agree.")
    print(f"Every peer's figures are in {results.relative_to(ROOT)}.")
    if len(sys.argv) == 1:
        CHART.write_text(report.chart(lines))
        print(f"The chart is {CHART.relative_to(ROOT)}.")


if __name__ == "__main__":
    try:
        with tempfile.TemporaryDirectory() as folder:
            main(Path(folder))
    except (CompareError, subprocess.CalledProcessError, lzma.LZMAError, OSError) as error:
        sys.exit(f"compare: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
