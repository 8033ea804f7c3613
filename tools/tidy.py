#!/usr/bin/env python3
"""Runs clang-tidy on C++ and CUDA files in parallel. tools/lint.sh calls it from the root."""

import argparse
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SOURCE_SUFFIXES = (".cc", ".cu")
# From version 21 on it does not search system headers, which more than halves its time.
CLANG_TIDY = shutil.which("clang-tidy-22") or "clang-tidy"
# A precompiled header is good only for the same version.
CLANG = Path(shutil.which(CLANG_TIDY) or CLANG_TIDY).resolve().with_name("clang++")
PRECOMPILED_OPTIONS = ("-std=c++20", "-DNDEBUG")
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
    """Maps each source to its command in the first build that compiles it."""
    commands: dict[Path, list[str]] = {}
    for build in builds:
        for entry in json.loads((build / "compile_commands.json").read_text()):
            for source in sources_in(Path(entry["file"])):
                commands.setdefault(source.resolve(), shlex.split(entry["command"]))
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
    command = [CLANG, "-x", "c++-header", "-fpch-instantiate-templates", *PRECOMPILED_OPTIONS]
    subprocess.run([*command, "-w", header, "-o", f"{header}.pch"], check=True)
    return ["-include-pch", f"{header}.pch"]


def source_for(file: Path, compiled: list[Path]) -> Path | None:
    """A header is checked through a source that includes it, by choice its namesake."""
    if file.suffix in SOURCE_SUFFIXES:
        return file.resolve()
    candidates = sorted(compiled, key=lambda source: source.stem != file.stem)
    return next((s for s in candidates if f'"{file}"' in s.read_text()), None)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, action="append", required=True)
    parser.add_argument("files", type=Path, nargs="+")
    arguments = parser.parse_args()
    commands = read_commands(arguments.build)
    toolkit = find_toolkit(arguments.build[0])
    compiled = [source for source in commands if source.exists()]
    sources = {source for file in arguments.files if (source := source_for(file, compiled))}

    unbuilt = sorted(sources - commands.keys())
    for source in unbuilt:
        reason = "no target compiles it" if toolkit else "skipped, as there is no CUDA Toolkit"
        print(f"{source}: {reason}", file=sys.stderr)

    with tempfile.TemporaryDirectory() as stubs:
        for_cuda = cuda_options(toolkit, Path(stubs)) if toolkit else []

        standard = precompile(Path(stubs), "standard", STANDARD_HEADERS)
        for_tests = precompile(Path(stubs), "tests", [*STANDARD_HEADERS, "gtest/gtest.h"])

        def tidy(source: Path) -> bool:
            options = clang_options(commands[source])
            if source.suffix == ".cu":
                options += for_cuda
            elif set(PRECOMPILED_OPTIONS) <= set(options):
                uses_gtest = source.stem.endswith("_test") or source.parent.name == "support"
                options += for_tests if uses_gtest else standard
            result = subprocess.run(
                [CLANG_TIDY, "--quiet", source, "--", *options], capture_output=True, text=True
            )
            if result.returncode != 0:
                print(result.stdout + result.stderr, end="", flush=True)
            return result.returncode == 0

        # The largest go first, so that no core waits long for the last.
        queue = sorted(sources & commands.keys(), key=lambda source: -source.stat().st_size)
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            clean = list(pool.map(tidy, queue))
    return 0 if all(clean) and not (unbuilt and toolkit) else 1


if __name__ == "__main__":
    sys.exit(main())
