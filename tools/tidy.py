#!/usr/bin/env python3
"""Runs clang-tidy on C++ and CUDA files in parallel. tools/lint.sh calls it from the root."""

import argparse
import functools
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SOURCE_SUFFIXES = (".cc", ".cu")
# From version 21 on it does not search system headers, which more than halves its time.
CLANG_TIDY = shutil.which("clang-tidy-22") or "clang-tidy"
# A precompiled header is good only for the same version.
CLANG = Path(shutil.which(CLANG_TIDY) or CLANG_TIDY).resolve().with_name("clang++")
PRECOMPILED_OPTIONS = ("-std=c++20", "-DNDEBUG")
# GoogleTest's package passes this, and its header would define it in other words.
GTEST_OPTION = "-DGTEST_HAS_PTHREAD=1"
STANDARD_HEADERS = """
    algorithm array atomic charconv chrono cmath condition_variable deque filesystem fstream
    functional future list map memory mutex numeric optional random set span sstream string thread
    unordered_map vector
""".split()


def sources_in(file: Path) -> list[Path]:
    """The file itself, or those that CMake has joined in it."""
    if file.parent.name != "Unity":
        return [file]
    return [Path(name) for name in re.findall(r'#include "(.*)"', file.read_text())]


def read_commands(builds: list[Path]) -> dict[Path, list[str]]:
    """Maps each source to its command in the first build that compiles it, and then that build."""
    commands: dict[Path, list[str]] = {}
    for build in builds:
        for entry in json.loads((build / "compile_commands.json").read_text()):
            for source in sources_in(Path(entry["file"])):
                command = [*shlex.split(entry["command"]), str(build)]
                commands.setdefault(source.resolve(), command)
    return commands


def find_toolkit(build: Path) -> Path | None:
    for line in (build / "CMakeCache.txt").read_text().splitlines():
        if line.startswith("CUDAToolkit_BIN_DIR:") and Path(line.partition("=")[2]).is_dir():
            return Path(line.partition("=")[2]).parent
    return None


def clang_options(command: list[str]) -> list[str]:
    """Keeps the options that bear on parsing, which GCC, nvcc and Clang spell alike."""
    options = []
    for previous, word in zip(command, command[1:], strict=False):
        if previous == "-isystem" or word.startswith("-isystem="):
            options += ["-isystem", word.removeprefix("-isystem=")]
        elif word.startswith(("-I", "-D", "-U", "-W", "-std=")) and word != "-Werror":
            options.append(word)
    # The last two come from Google Benchmark's macros and from within GCC 12's library.
    unwanted = ("unknown-warning-option", "c2y-extensions", "deprecated-declarations")
    return [*options, "-Werror", *(f"-Wno-{warning}" for warning in unwanted)]


def cuda_options(toolkit: Path, stubs: Path) -> list[str]:
    """Lets Clang parse the host side of a toolkit newer than itself, without its textures."""
    (stubs / "texture_fetch_functions.h").touch()
    return [
        *("-x", "cuda", "--cuda-host-only", "--cuda-gpu-arch=sm_80", "-nocudalib"),
        *(f"--cuda-path={toolkit}", "-isystem", f"{toolkit}/include/cccl", "-isystem", str(stubs)),
        *("-D__CLANG_CUDA_TEXTURE_INTRINSICS_H__", "-Wno-unknown-cuda-version"),
    ]


def precompile(folder: Path, name: str, headers: list[str]) -> list[str]:
    """Parsing these is most of a file's time. Returns the options that use the result."""
    header = folder / f"{name}.h"
    header.write_text("".join(f"#include <{it}>\n" for it in headers))
    command = [str(CLANG), "-x", "c++-header", "-fpch-instantiate-templates", *PRECOMPILED_OPTIONS]
    subprocess.run([*command, GTEST_OPTION, "-w", str(header), "-o", f"{header}.pch"], check=True)
    return ["-include-pch", f"{header}.pch"]


@functools.cache
def headers_of(file: Path) -> frozenset[Path]:
    """The project's headers that a file includes, itself or through others."""
    found = set()
    for name in re.findall(r'^#include "(.*)"', file.read_text(), re.MULTILINE):
        for header in {(file.parent / name).resolve(), Path(name).resolve()}:
            if header.is_file() and header != file:
                found |= {header, *headers_of(header)}
    return frozenset(found)


def source_for(file: Path, compiled: list[Path]) -> Path:
    """A header is checked through a source that includes it, by choice its namesake."""
    if file.suffix in SOURCE_SUFFIXES:
        return file
    candidates = sorted(compiled, key=lambda source: source.stem != file.stem)
    return next((source for source in candidates if file in headers_of(source)), file)


def batches_of(sources: list[Path], commands: dict[Path, list[str]]) -> list[list[Path]]:
    """Groups the sources of one folder and target, the largest group first."""
    batches = defaultdict(list)
    for source in sources:
        command = commands[source]
        target = command[-1], command[command.index("-o") + 1].partition(".dir/")[0]
        # Highway compiles a source by including it again.
        alone = source.suffix == ".cu" or "HWY_TARGET_INCLUDE" in source.read_text()
        batches[target, source if alone else source.parent].append(source)
    return sorted(batches.values(), key=lambda batch: -sum(it.stat().st_size for it in batch))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, action="append", required=True)
    parser.add_argument("files", type=Path, nargs="+")
    arguments = parser.parse_args()
    commands = read_commands(arguments.build)
    toolkit = find_toolkit(arguments.build[0])
    compiled = [source for source in commands if source.exists()]
    sources = {source_for(file.resolve(), compiled) for file in arguments.files}

    unbuilt = sorted(sources - commands.keys())
    for source in unbuilt:
        reason = "no target compiles it" if toolkit else "skipped, as there is no CUDA Toolkit"
        print(f"{source}: {reason}", file=sys.stderr)

    with tempfile.TemporaryDirectory() as stubs:
        for_cuda = cuda_options(toolkit, Path(stubs)) if toolkit else []

        standard = precompile(Path(stubs), "standard", STANDARD_HEADERS)
        for_tests = precompile(Path(stubs), "tests", [*STANDARD_HEADERS, "gtest/gtest.h"])

        def run(file: Path, source: Path) -> subprocess.CompletedProcess[str]:
            """Checks `file` with the options of `source`."""
            options = [*clang_options(commands[source]), "-iquote", str(source.parent)]
            if source.suffix == ".cu":
                options += for_cuda
            elif set(PRECOMPILED_OPTIONS) <= set(options):
                options += for_tests if GTEST_OPTION in options else standard
            command = [CLANG_TIDY, "--quiet", "--config-file=.clang-tidy", str(file), "--"]
            return subprocess.run([*command, *options], capture_output=True, text=True)

        def tidy(batch: list[Path]) -> bool:
            # One text of all takes a fifth of the time, as their headers are searched once. Only
            # if it fails, perhaps because two of them use one name, is each checked alone.
            if len(batch) > 1:
                with tempfile.NamedTemporaryFile("w", suffix=".cc", dir=stubs) as joined:
                    print(*(source.read_text() for source in batch), file=joined, flush=True)
                    if run(Path(joined.name), batch[0]).returncode == 0:
                        return True
            failures = [result for it in batch if (result := run(it, it)).returncode != 0]
            for result in failures:
                print(result.stdout + result.stderr, end="", flush=True)
            return not failures

        batches = batches_of(sorted(sources & commands.keys()), commands)
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            clean = list(pool.map(tidy, batches))
    return 0 if all(clean) and not (unbuilt and toolkit) else 1


if __name__ == "__main__":
    sys.exit(main())
