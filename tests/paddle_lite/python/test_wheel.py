"""What the installed wheel carries, names and promises."""

import importlib.metadata
import re
import subprocess
import sys
from pathlib import Path

import paddle_lite as pl

PACKAGE = Path(pl.__file__).parent
DISTRIBUTION = importlib.metadata.distribution("paddle_lite")
[EXTENSION] = PACKAGE.glob("_core*.so")
CARRIED = list(PACKAGE.glob("lib/*.so*"))
# The manylinux standard counts zlib as part of the system.
SYSTEM = re.compile(r"lib(c|m|z|dl|rt|pthread|gcc_s|stdc\+\+)\.so|ld-linux")


def dynamic_section(file):
    return subprocess.check_output(["readelf", "-d", file], text=True)


def test_it_carries_every_library_that_it_links():
    paths = re.findall(r"\((R\w*PATH)\).*\[(.*)\]", dynamic_section(EXTENSION))
    assert paths == [("RUNPATH", "$ORIGIN/lib")]
    sections = "".join(map(dynamic_section, [EXTENSION, *CARRIED]))
    needed = {name for name in re.findall(r"NEEDED.*\[(.*)\]", sections) if not SYSTEM.match(name)}
    assert needed == {file.name for file in CARRIED}


def test_its_description_names_every_library_that_it_may_open():
    text = subprocess.check_output(["readelf", "-p", ".rodata", EXTENSION]).decode("latin-1")
    opened = set(re.findall(r"\blib[\w+-]+\.so\b", text))
    assert "libopenblas.so" in opened
    description = DISTRIBUTION.read_text("METADATA")
    assert {name for name in opened if f"`{name}" not in description} == set()


def test_an_extra_names_nvidias_packages_and_nothing_is_required():
    assert all("extra ==" in requirement for requirement in DISTRIBUTION.requires)
    for extra in ("cuda12", "cuda13"):
        named = " ".join(x for x in DISTRIBUTION.requires if re.search(f"== .{extra}", x))
        assert re.findall(r"nvidia-(cuda-runtime|cublas|nccl)", named) == [
            "cuda-runtime",
            "cublas",
            "nccl",
        ]


def test_from_python_3_12_one_wheel_serves_later_versions():
    [tag] = re.findall(r"Tag: (\w+-\w+)-", DISTRIBUTION.read_text("WHEEL"))
    if sys.version_info < (3, 12):
        assert tag == "cp311-cp311"
        assert EXTENSION.name.startswith("_core.cpython-311")
    else:
        assert (tag, EXTENSION.name) == ("cp312-abi3", "_core.abi3.so")
