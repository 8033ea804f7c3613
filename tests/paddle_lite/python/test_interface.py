"""The installed package's public names are those of docs/interface.txt."""

import shutil
import subprocess
import sys
from pathlib import Path

import paddle_lite as pl

CHECK = Path(__file__).parents[3] / "tools/check_interface.py"
PACKAGE = Path(pl.__file__).parent


def check(package):
    command = [sys.executable, CHECK, "--python", package]
    return subprocess.run(command, capture_output=True, text=True)


def test_no_name_has_come_or_gone():
    result = check(PACKAGE)
    assert result.returncode == 0, result.stderr


def test_a_renamed_argument_is_noticed(tmp_path):
    for file in PACKAGE.glob("*.py*"):
        shutil.copy(file, tmp_path)
    stubs = tmp_path / "_core.pyi"
    stubs.write_text(stubs.read_text().replace("max_norm", "most"))
    result = check(tmp_path)
    assert result.returncode == 1
    assert "breaks users: python paddle_lite.clip_by_global_norm(1: max_norm)" in result.stderr
