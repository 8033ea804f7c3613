#!/usr/bin/env python3
"""Changes the names of a small Python package, and checks what check_interface.py makes of it."""

import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from check_interface import LISTING, is_explained, name_in

TOOLS = Path(__file__).resolve().parent
HEADING = "### Names that go or change"
OTHER_LANGUAGE = "c++ Tensor::rank() -> int"

# A line of the list, code that names it, and code that does not.
NAMED = [
    ("c++ Tensor::To(Place place) -> Tensor", "Tensor::To", "Tensor::ToAsync"),
    ("c++ Tensor::data() -> T *", "pl::Tensor::data<T>()", "data"),
    ("c++ Tensor", "Tensor", "Tensor::To"),
    ("c++ NormOptions::p is field 1 = 2", "NormOptions::p", "NormOptions"),
    ("c++ Error extends std::runtime_error", "Error", "ErrorCode"),
    ("c++ Shape::operator [](int i) -> std::int64_t &", "Shape::operator[]", "Shape::operator=="),
    ("c++ <paddle_lite/eigen.h>", "<paddle_lite/eigen.h>", "<paddle_lite/mpi.h>"),
    ("symbol memory::Alloc #2", "memory::Alloc(place, bytes)", "memory::Allocation"),
    ("python paddle_lite.save(1: path)", "pl.save", "pl.save_all"),
    ("flag paddle_num_threads", "--paddle_num_threads=2", "--num_threads"),
    ("command pl_load --verify", "pl_load --verify", "pl_load --save"),
]


class Names(unittest.TestCase):
    def test_the_changelog_has_to_give_the_whole_name_as_code(self) -> None:
        for line, right, wrong in NAMED:
            with self.subTest(line):
                self.assertTrue(is_explained(line, f"## Next\n{HEADING}\n- Replace `{right}`."))
                self.assertFalse(is_explained(line, f"## Next\n{HEADING}\n### Flags\n`{right}`"))
                self.assertFalse(is_explained(line, f"## Next\n{HEADING}\n`{wrong}`, {right}"))

    def test_the_name_that_an_error_asks_for_is_accepted(self) -> None:
        for line in LISTING.read_text().splitlines():
            self.assertTrue(is_explained(line, f"## Next\n{HEADING}\n`{name_in(line)}`"), line)


class Command(unittest.TestCase):
    def setUp(self) -> None:
        self.root = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.root)
        for folder in ("tools", "docs", "package"):
            (self.root / folder).mkdir()
        for tool in ("check_interface.py", "check_layers.py"):
            shutil.copy(TOOLS / tool, self.root / "tools")
        self.listing = self.root / "docs/interface.txt"
        self.listing.write_text(f"{OTHER_LANGUAGE}\n")
        self.changelog = self.root / "CHANGELOG.md"
        self.changelog.write_text("# Changelog\n")
        self.define(load="path", save="path")
        self.assertEqual(self.check("--update"), "")

    def define(self, **parameters: str) -> None:
        stubs = "".join(f"def {name}({text}): ...\n" for name, text in parameters.items())
        (self.root / "package/_core.pyi").write_text(stubs)
        (self.root / "package/__init__.py").write_text(f"__all__ = {list(parameters)}\n")

    def check(self, *options: str) -> str:
        command = [sys.executable, "tools/check_interface.py", "--python=package", *options]
        result = subprocess.run(command, cwd=self.root, capture_output=True, text=True)
        self.assertEqual(result.returncode, 1 if result.stderr else 0, result.stderr)
        return result.stderr

    def test_a_new_name_has_to_be_listed(self) -> None:
        self.define(load="path", save="path", verify="")
        self.assertIn("publish it with --update: python paddle_lite.verify", self.check())
        self.assertEqual(self.check("--update"), "")
        self.assertEqual(self.check(), "")

    def test_a_name_stays_until_the_newest_section_explains_it(self) -> None:
        self.define(load="path")
        self.changelog.write_text(f"## 0.2\n`pl.save` is fast.\n## 0.1\n{HEADING}\n`pl.save`\n")
        self.assertIn("give `save` an upgrade step", self.check("--update"))
        self.assertIn("save", self.listing.read_text())

        self.changelog.write_text(f"## 0.2\n{HEADING}\n- Replace `pl.save` with a writer.\n")
        self.assertIn("Put it back, or run with --update", self.check())
        self.assertEqual(self.check("--update"), "")
        self.assertEqual(
            self.listing.read_text().splitlines(),
            [OTHER_LANGUAGE, "python paddle_lite.load", "python paddle_lite.load(0: path)"],
        )

    def test_a_changed_parameter_needs_an_upgrade_step_too(self) -> None:
        self.define(load="file", save="path")
        self.assertIn("breaks users: python paddle_lite.load(0: path)", self.check("--update"))
        self.changelog.write_text(f"## 0.2\n{HEADING}\n- In `load(path=...)`, write `file=`.\n")
        self.assertEqual(self.check("--update"), "")
        self.assertNotIn("load(0: path)", self.listing.read_text())


if __name__ == "__main__":
    unittest.main()
