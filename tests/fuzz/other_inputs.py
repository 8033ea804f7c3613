"""Large and hostile files of the formats other than safetensors, for measure_limits.py."""

import struct
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

DATA = bytes(64)  # Of each tensor: 16 float32 values.


def name_of(number: int) -> bytes:
    return f"model.layers.{number // 1000}.mlp.experts.{number % 1000}.down_proj.weight".encode()


def text(content: bytes) -> bytes:
    return b"X" + struct.pack("<I", len(content)) + content


def pickled(opcodes: bytes) -> bytes:
    return b"\x80\x02" + opcodes + b"."


def npy(count: int) -> bytes:
    header = f"{{'descr': '<f4', 'fortran_order': False, 'shape': ({count},), }}".encode()
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header


def raw(content: Callable[[], bytes]) -> Callable[[Path], Path]:
    def write(folder: Path) -> Path:
        (folder / "model").write_bytes(content())
        return folder / "model"

    return write


def pytorch(count: int, folder: Path) -> Path:
    items = (
        text(name_of(i))
        + b"ctorch._utils\n_rebuild_tensor_v2\n(("
        + (text(b"storage") + b"ctorch\nFloatStorage\n" + text(b"%d" % i) + text(b"cpu"))
        + b"K\x10tQK\0K\x10\x85K\1\x85\x89}tRs"
        for i in range(count)
    )
    with zipfile.ZipFile(folder / "model", "w") as archive:
        archive.writestr("m/data.pkl", pickled(b"}" + b"".join(items)))
        for i in range(count):
            archive.writestr(f"m/data/{i}", DATA)
    return folder / "model"


def paddle(count: int) -> bytes:
    array = b"cnumpy.core.multiarray\n_reconstruct\n)R(K\1K\x10\x85"
    array += b"cnumpy\ndtype\n" + text(b"f4") + b"\x85R\x89C\x40" + DATA + b"tb"
    return pickled(b"}" + b"".join(text(name_of(i)) + array + b"s" for i in range(count)))


def npz(count: int, folder: Path) -> Path:
    with zipfile.ZipFile(folder / "model", "w", zipfile.ZIP_DEFLATED) as archive:
        for i in range(count):
            archive.writestr(f"{name_of(i).decode()}.npy", npy(16) + DATA)
    return folder / "model"


def gguf(count: int) -> bytes:
    header = b"GGUF" + struct.pack("<IQQ", 3, count, 0)
    header += b"".join(
        struct.pack("<Q", len(name_of(i))) + name_of(i) + struct.pack("<IQIQ", 1, 16, 0, 64 * i)
        for i in range(count)
    )
    return header + bytes(-len(header) % 32) + DATA * count


def gguf_array(count: int) -> bytes:
    return b"GGUF" + struct.pack("<IQQQcIIQ", 3, 0, 1, 1, b"k", 9, 0, count) + bytes(count)


def zip_bomb(member: str, start: bytes, folder: Path) -> Path:
    with (
        zipfile.ZipFile(folder / "model", "w", zipfile.ZIP_DEFLATED) as archive,
        archive.open(member, "w") as file,
    ):
        file.write(start)
        for _ in range(1024):
            file.write(bytes(1 << 20))
    return folder / "model"


OTHER_INPUTS: dict[str, Callable[[Path], Path]] = {}
for size in (10_000, 100_000):
    OTHER_INPUTS |= {
        f"{size:,} tensors, PyTorch": partial(pytorch, size),
        f"{size:,} tensors, Paddle": raw(partial(paddle, size)),
        f"{size:,} tensors, GGUF": raw(partial(gguf, size)),
        f"{size:,} tensors, compressed NumPy": partial(npz, size),
    }
OTHER_INPUTS |= {
    "Pickle of a command": raw(lambda: pickled(b"cos\nsystem\n" + text(b"true") + b"\x85R")),
    "Pickle that contains itself": raw(lambda: pickled(b"]2a")),
    "Pickle nested 4,000,000 deep": raw(lambda: pickled(b")" + b"\x85" * 4_000_000)),
    "Pickle with 2^60 paths": raw(lambda: pickled(b")" + b"2\x86" * 60)),
    "Pickle of an object nested 4,000,000 deep": raw(
        lambda: pickled(b"cm\nC\n)" + b"\x85" * 4_000_000 + b"R")
    ),
    "Pickle of empty lists": raw(lambda: pickled(b"]" * 100_000_000)),
    "Pickle of marks": raw(lambda: pickled(b"(" * 100_000_000)),
    "GGUF array of 99,000,000 numbers": raw(partial(gguf_array, 99_000_000)),
    "Zip bomb of a 1 GiB pickle": partial(zip_bomb, "m/data.pkl", b""),
    "Zip bomb of 1 GiB after a small array": partial(zip_bomb, "w.npy", npy(1)),
    "Zip of an array of 1 GiB of zeros": partial(zip_bomb, "w.npy", npy(1 << 28)),
}
