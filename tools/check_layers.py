#!/usr/bin/env python3
"""Checks the layer rules of docs/architecture.md. Usage: tools/check_layers.py [ROOT]"""

import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

# A file may use its own layer and those of a lower level.
LEVELS = {
    "platform": 0,
    "memory": 1,
    "framework/kernels": 2,
    "framework/tensor": 3,
    "framework/ops": 4,
    "framework/interop": 5,
    "framework/io": 6,
    "framework/distributed": 6,
    "framework/offload": 7,
    "framework/training": 8,
    "paddle_lite": 9,
    "tools": 10,
    "tests": 11,
}
# Who may include which private headers of another layer, by the start of their paths.
PRIVATE_ACCESS = (
    ("tests/", ""),
    # It includes CUDA's own headers, so internal.h cannot offer it to every build.
    ("framework/kernels/cuda/", "platform/cuda/call.h"),
    # pl_replay runs the real pool on a model of the system.
    ("tools/commands/replay/model.cc", "memory/pool/"),
)
CUDA_FOLDERS = ("platform/cuda/", "framework/kernels/cuda/")
CUDA_HEADER = re.compile(
    r"(cuda|cublas|nccl|driver_types)\w*\.h|(cuda|cub|thrust|nvtx3)/|cooperative_groups"
)
# Public headers with these names may include their library, and only each other may include them.
OPT_IN_HEADERS = ("dlpack.h", "eigen.h", "mpi.h")
# paddle_lite/ has no algorithms. It calls plain functions, and leaves these to the layers below.
KEPT_FROM_BINDINGS = re.compile(
    r"\b(Storage|Operand|UseTracker|TensorAccess|GroupAccess|LocalRanks|Timeline|TimelineOf"
    r"|Group|GroupHealth|CallLock)\b"
)

INCLUDE = re.compile(r'\s*#\s*include\s*([<"])([^">]+)[">]')
DECLARATION = re.compile(r"\b(?:class|struct|enum) (?:PADDLE_LITE_API )?(\w+)(?: : [\w:]+)?[;>*&]")
DEFINITION = re.compile(
    r"^(?:class|struct|enum class) (?:PADDLE_LITE_API )?(\w+)\b[^;:]*(?::[^:;][^;]*)?\{"
)
COMMENT_OR_STRING = re.compile(r'"(?:\\.|[^"\\])*"|//.*')
PUBLIC_LIST = re.compile(r"^\s*paddle_lite_public_headers\(([^)]*)\)", re.MULTILINE)


def layer_of(path: str) -> str | None:
    return next((layer for layer in LEVELS if path.startswith(layer + "/")), None)


def is_opt_in(path: str) -> bool:
    return os.path.basename(path) in OPT_IN_HEADERS


def files_under(root: Path) -> Iterator[Path]:
    for top in dict.fromkeys(layer.partition("/")[0] for layer in LEVELS):
        yield from sorted((root / top).rglob("*"))


def public_headers(root: Path) -> set[str]:
    """A folder's CMakeLists.txt lists its own, and a module in tools/cmake/ gives whole paths."""
    return {
        name if file.suffix == ".cmake" else str((file.parent / name).relative_to(root))
        for file in files_under(root)
        if file.name == "CMakeLists.txt" or file.suffix == ".cmake"
        for names in PUBLIC_LIST.findall(re.sub("#.*", "", file.read_text()))
        for name in names.split()
    }


class Tree:
    """The C++ files under a root, and what their layers publish and define."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.public = public_headers(root)
        self.sources = {
            str(file.relative_to(root)): file.read_text().splitlines()
            for file in files_under(root)
            if file.suffix in (".h", ".hpp", ".inc", ".c", ".cc", ".cpp", ".cu", ".cuh")
        }
        self.layers_defining: dict[str, set[str]] = defaultdict(set)
        for path, lines in self.sources.items():
            for line in lines:
                if (match := DEFINITION.match(line)) and (layer := layer_of(path)):
                    self.layers_defining[match[1]].add(layer)

    def include_problem(self, path: str, own: str, name: str, quoted: bool) -> str | None:
        """Says why `path` may not include `name`, if it may not."""
        beside = os.path.normpath(os.path.join(os.path.dirname(path), name))
        is_relative = quoted and (self.root / beside).is_file()
        target = beside if is_relative else os.path.normpath(name)
        other = layer_of(target)

        if other is not None and other != own:
            if LEVELS[other] >= LEVELS[own]:
                return f"{own} may not depend on {other}"
            offered = target in self.public or target == f"{other}/internal.h"
            allowed = any(path.startswith(a) and target.startswith(b) for a, b in PRIVATE_ACCESS)
            if not offered and not allowed:
                return f"that is private to {other}: use its public headers or {other}/internal.h"
        in_library = LEVELS[own] < LEVELS["tools"]
        if in_library and CUDA_HEADER.match(target) and not path.startswith(CUDA_FOLDERS):
            return f"CUDA's headers belong in {' and '.join(CUDA_FOLDERS)}"
        if path not in self.public:
            return None

        if other is None:
            is_standard = not quoted and re.fullmatch(r"[a-z_]+", name)
            if is_standard or is_opt_in(path):
                return None
            return "a public header may include no library but the standard one"
        if not is_relative:
            return "public headers include each other by relative path"
        if target not in self.public:
            return "a public header may not include a private one"
        if is_opt_in(target) and not is_opt_in(path):
            return "only applications and other opt-in headers may include an opt-in header"
        return None

    def name_problem(self, own: str, code: str) -> str | None:
        """Says why a line of the layer `own` may not name what it does, if it may not."""
        if own == "paddle_lite" and (match := KEPT_FROM_BINDINGS.search(code)):
            return f"{match[1]} is private: add a function to the layer that has it"
        for name in DECLARATION.findall(code):
            owners = {it for it in self.layers_defining[name] if LEVELS[it] < LEVELS["tools"]}
            if owners and own not in owners and all(LEVELS[it] >= LEVELS[own] for it in owners):
                return f"{own} may not declare a type of {min(owners)}"
        return None

    def problems(self) -> Iterator[str]:
        for path, lines in self.sources.items():
            own = layer_of(path)
            if own is None:
                yield f"{path}:1: it is in no layer: move it, or add its folder to LEVELS"
                continue
            for number, line in enumerate(lines, start=1):
                if match := INCLUDE.match(line):
                    problem = self.include_problem(path, own, match[2], match[1] == '"')
                else:
                    problem = self.name_problem(own, COMMENT_OR_STRING.sub("", line))
                if problem:
                    yield f"{path}:{number}: {line.strip()}: {problem}"


def main() -> int:
    root = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).resolve().parents[1]
    problems = list(Tree(root).problems())
    print("\n".join(problems) or "The code follows the layers.")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
