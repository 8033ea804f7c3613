"""A generated Llama, and the ways to run it under a quarter of its size.

tools/compare.sh measures them on the CPU, and large_model.py on a GPU.
Usage: llamas.py FOLDER small|large   (writes the model)
"""

import ctypes
import mmap
import os
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

# In float32 the large one has 2.09 GB. The vocabulary is small, so the layers are nearly all of it.
SIZES = {
    "small": {"hidden_size": 256, "intermediate_size": 768, "num_hidden_layers": 8},
    "large": {"hidden_size": 1536, "intermediate_size": 4096, "num_hidden_layers": 18},
}
VOCABULARY = 4096
HEAD_DIM = 128
TOKENS = (1, 64)
# A cache has the order after one pass, and has settled on what to keep after another.
WARM_PASSES = 3
# The logits are about 1, and the sides' sums may differ in order.
TOLERANCE = 1e-3
# Of an evicted file, the header and what the kernel read after it may be cached again.
EVICTED_SHARE = 0.01
PIECE = 8 << 20
# A cache reads ahead after a pass too, which must not run into the next side's turn.
SETTLE_SECONDS = 0.2


def ids(tokens: int, device: str) -> Any:
    return import_module("torch").arange(1, tokens + 1, device=device)[None] * 61 % VOCABULARY


def forward(model: Any, tokens: Any) -> Any:
    with import_module("torch").no_grad():
        return model(tokens, use_cache=False).logits


def evict(path: Path) -> bool:
    """Whether the file is then out of the page cache. Pages that anyone has mapped stay."""
    with path.open("rb") as file:
        os.fdatasync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return cached_share(path) <= EVICTED_SHARE


def cache(path: Path) -> None:
    if cached_share(path) < 1:
        with path.open("rb", buffering=0) as file:
            buffer = bytearray(PIECE)
            while file.readinto(buffer):
                pass


def cached_share(path: Path) -> float:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY) as pages:
        flags = ctypes.create_string_buffer(-(-len(pages) // mmap.PAGESIZE))
        address = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(pages)))
        libc = ctypes.CDLL(None, use_errno=True)
        if libc.mincore(address, ctypes.c_size_t(len(pages)), flags) != 0:
            raise OSError(ctypes.get_errno(), "mincore failed", str(path))
    return 1 - flags.raw.count(0) / len(flags)


def touch_free_memory(size: int) -> None:
    """A virtual machine may hand idle pages to its host, which makes their next use slow."""
    mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_POPULATE).close()


def own_memory(model: Any) -> Any:
    """transformers leaves CPU parameters in the file's mapped pages, which cannot be evicted."""
    for parameter in model.parameters():
        if parameter.device.type == "cpu":
            parameter.data = parameter.data.clone()
    return model


def pin_offloaded(model: Any) -> None:
    """accelerate keeps what it offloads to the CPU pageable, which uploads more slowly."""
    for module in model.modules():
        weights = getattr(getattr(module, "_hf_hook", None), "weights_map", None)
        if weights is not None:
            state = weights.dataset.state_dict
            state.update({name: it.pin_memory() for name, it in state.items()})


@dataclass(frozen=True)
class Llama:
    folder: Path

    @property
    def hub_folder(self) -> Path:
        return self.folder / "model"

    @property
    def file(self) -> Path:
        return self.hub_folder / "model.safetensors"

    @property
    def logits_file(self) -> Path:
        return self.folder / "logits.pt"

    @property
    def size(self) -> int:
        return self.file.stat().st_size

    @property
    def budget(self) -> int:
        return self.size // 4

    def write(self, size: str) -> None:
        """Writes the model, and last the logits that every side must give."""
        torch, transformers = import_module("torch"), import_module("transformers")
        heads = SIZES[size]["hidden_size"] // HEAD_DIM
        config = transformers.LlamaConfig(
            **SIZES[size], vocab_size=VOCABULARY, num_attention_heads=heads
        )
        torch.manual_seed(0)
        model = transformers.LlamaForCausalLM(config).eval()
        model.save_pretrained(self.hub_folder, max_shard_size="1000GB")
        torch.save({it: forward(model, ids(it, "cpu")) for it in TOKENS}, self.logits_file)

    def build(self) -> Any:
        transformers = import_module("transformers")
        config = transformers.LlamaConfig.from_pretrained(self.hub_folder)
        return transformers.LlamaForCausalLM(config)

    def from_pretrained(self, device_map: object) -> Any:
        kind = import_module("transformers").LlamaForCausalLM
        return own_memory(kind.from_pretrained(self.hub_folder, device_map=device_map))

    def resident(self, device: str) -> Any:
        return self.from_pretrained(device)

    def ours(self, device: str, **options: object) -> Any:
        load_model = import_module("paddle_lite.torch").load_model
        return load_model(self.build, self.hub_folder, device, budget=self.budget, **options)

    def device_map(self, device: str, rest: str) -> dict[str, str]:
        """Fills the budget with the smallest weights, as accelerate has a cost for each it fetches.

        The embedding is left out, since a mapped file gives just the rows that are used.
        """
        with import_module("torch").device("meta"):
            parameters = dict(self.build().named_parameters())
        places = {"model.rotary_emb": device}
        room = self.budget
        for name, parameter in sorted(parameters.items(), key=lambda item: item[1].nbytes):
            stays = parameter.nbytes <= room and "embed_tokens" not in name
            places[name.removesuffix(".weight")] = device if stays else rest
            if stays:
                room -= parameter.nbytes
        return places

    def accelerate(self, device: str, rest: str = "disk") -> Any:
        """With no offload folder, it has to read the safetensors file in place."""
        model = self.from_pretrained(self.device_map(device, rest))
        if device != "cpu":
            pin_offloaded(model)
        kept = sum(it.nbytes for it in model.parameters() if not it.is_meta)
        if rest != device and kept > self.budget:
            raise RuntimeError(f"accelerate keeps {kept} bytes, with a budget of {self.budget}.")
        return model

    def timer(self, model: Any, tokens: int, device: str) -> Callable[[], float]:
        """Warms the model. The result runs a pass, checks its logits and returns its seconds."""
        torch = import_module("torch")
        expected = torch.load(self.logits_file)[tokens]
        inputs = ids(tokens, device)

        def run() -> float:
            start = time.perf_counter()
            logits = forward(model, inputs).cpu()
            seconds = time.perf_counter() - start
            torch.testing.assert_close(logits, expected, rtol=0, atol=TOLERANCE)
            time.sleep(SETTLE_SECONDS)
            return seconds

        for _ in range(WARM_PASSES):
            run()
        return run

    def prepare(self, state: str) -> None:
        """Leaves the file `cached` or `evicted`."""
        if state == "cached":
            cache(self.file)
            return
        if not evict(self.file):
            raise RuntimeError(f"{cached_share(self.file):.0%} of {self.file} stays cached.")
        touch_free_memory(self.size)


if __name__ == "__main__":
    if len(sys.argv) != 3 or sys.argv[2] not in SIZES:
        sys.exit(__doc__)
    Llama(Path(sys.argv[1])).write(sys.argv[2])
