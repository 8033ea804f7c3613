#!/usr/bin/env python3
"""Plants one line at a time in a small tree, and checks what check_layers.py says of it."""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

TREE = {
    "platform/CMakeLists.txt": "paddle_lite_public_headers(\n  place.h  # fail.h is private\n)",
    "platform/place.h": "class PADDLE_LITE_API Place {",
    "platform/base/fail.h": "",
    "platform/internal.h": "",
    "memory/CMakeLists.txt": "paddle_lite_public_headers(copy.h)",
    "memory/copy.h": "",
    "memory/pool/pool.h": "class Pool final : public Base {\nenum class Effort : int {",
    "framework/io/checkpoint.h": "struct Checkpoint {",
    "paddle_lite/CMakeLists.txt": "paddle_lite_public_headers(eigen.h paddle_lite.h)",
    "paddle_lite/eigen.h": "",
}

ALLOWED = [
    ("memory/copy.cc", '#include "platform/internal.h"'),
    ("memory/copy.cc", '#include "platform/place.h"'),
    ("memory/copy.cc", '#include "memory/pool/pool.h"'),
    ("memory/copy.h", '#include "../platform/place.h"'),
    ("memory/copy.h", "#include <string_view>"),
    ("framework/ops/fill.cc", '#include "framework/kernels/internal.h"'),
    ("framework/training/norm.cc", '#include "framework/distributed/internal.h"'),
    ("framework/kernels/cuda/fill.cu", "#include <cuda_fp16.h>"),
    ("framework/kernels/cuda/fill.cu", '#include "platform/cuda/call.h"'),
    ("platform/cuda/runtime.cc", "#include <cuda_runtime_api.h>"),
    ("paddle_lite/eigen.h", "#include <Eigen/Core>"),
    ("tests/probe.cc", "#include <cuda_runtime.h>"),
    ("tests/probe.cc", '#include "memory/pool/pool.h"'),
    ("memory/copy.h", "class Pool;"),
    ("memory/copy.h", "class Place;"),
    ("platform/stream.h", "struct CUstream_st;"),
    ("paddle_lite/python/tensor.cc", 'Raise("Storage");  // Storage'),
]

REFUSED = [
    ("platform/place.cc", '#include "memory/copy.h"', "platform may not depend on memory"),
    ("platform/place.cc", "#include <memory/copy.h>", "platform may not depend on memory"),
    ("platform/place.cc", '#include "../memory/copy.h"', "platform may not depend on memory"),
    ("framework/kernels/fill.cc", '#include "framework/tensor/tensor.h"', "may not depend on"),
    ("framework/io/save.cc", '#include "framework/distributed/internal.h"', "io may not depend"),
    ("tools/info.cc", '#include "tests/support.h"', "tools may not depend on tests"),
    ("memory/copy.cc", '#include "platform/base/fail.h"', "private to platform"),
    ("tools/info.cc", '#include "memory/pool/pool.h"', "private to memory"),
    ("framework/ops/fill.cc", '#include "platform/cuda/call.h"', "private to platform"),
    ("memory/copy.cc", "#include <cuda_runtime_api.h>", "CUDA's headers"),
    ("memory/copy.h", "#include <unistd.h>", "but the standard one"),
    ("memory/copy.h", "#include <Eigen/Core>", "but the standard one"),
    ("memory/copy.h", '#include "platform/place.h"', "by relative path"),
    ("memory/copy.h", '#include "../platform/internal.h"', "a private one"),
    ("paddle_lite/paddle_lite.h", '#include "eigen.h"', "opt-in"),
    ("platform/stream.h", "class Pool;", "may not declare a type of memory"),
    ("platform/stream.h", "  friend class Pool;", "may not declare a type of memory"),
    ("framework/distributed/group.h", "struct Checkpoint;", "a type of framework/io"),
    ("paddle_lite/python/tensor.cc", "return Operand::Read(self).data;", "Operand is private"),
    ("platform/stream.h", "std::shared_ptr<class Pool> pool_;", "a type of memory"),
    ("platform/stream.h", "enum class Effort : int;", "a type of memory"),
    ("memory/copy.cc", '#include "memory/../platform/base/fail.h"', "private to platform"),
    ("memory/copy.cc", "#include <nccl.h>", "CUDA's headers"),
    ("framework/loose.cc", "", "in no layer"),
]


def check_with(path: str, line: str) -> subprocess.CompletedProcess[str]:
    with tempfile.TemporaryDirectory() as root:
        for name, text in {**TREE, path: f"{line}\n"}.items():
            Path(root, name).parent.mkdir(parents=True, exist_ok=True)
            Path(root, name).write_text(text)
        script = Path(__file__).with_name("check_layers.py")
        return subprocess.run([sys.executable, script, root], capture_output=True, text=True)


class CheckLayersTest(unittest.TestCase):
    def test_allows(self) -> None:
        for path, line in ALLOWED:
            with self.subTest(path=path, line=line):
                result = check_with(path, line)
                self.assertEqual(result.returncode, 0, result.stdout + result.stderr)

    def test_refuses(self) -> None:
        for path, line, rule in REFUSED:
            with self.subTest(path=path, line=line):
                result = check_with(path, line)
                self.assertEqual(result.returncode, 1)
                self.assertIn(f"{path}:1: ", result.stdout)
                self.assertIn(rule, result.stdout)


if __name__ == "__main__":
    unittest.main()
