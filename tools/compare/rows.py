"""What is compared with what, and with which settings."""

import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

from measure import Rival, Row, Side

KIB = 1 << 10
MIB = 1 << 20
GPT2_PARAMETERS = 124_439_808
GPT2_BLOCK_PARAMETERS = 7_087_872
GPU_BENCHMARKS = Path(__file__).resolve().parents[1] / "bench" / "gpu"
# Four sides take some seconds each to evict a Llama's file and run it.
OFFLOAD_SECONDS_A_ROUND = 10
SAVE_SECONDS_A_ROUND = 8
STEP_SECONDS_A_ROUND = 15
ALL_REDUCE_SIZES = (4 * KIB, 64 * KIB, 256 * KIB, MIB, 4 * MIB, 32 * MIB)
OWN_THREADS = "Ours, on its own threads"  # Beside the peers, but not one.
REDUCTIONS = ("sum", "average", "min", "max", "product", "and", "or", "xor")

# No allocator gives memory back to the system, and those that can use huge pages do.
TCMALLOC = {
    "LD_PRELOAD": "libtcmalloc_minimal.so.4",
    "TCMALLOC_RELEASE_RATE": "0",
    "TCMALLOC_MAX_TOTAL_THREAD_CACHE_BYTES": str(1024 * MIB),
}
JEMALLOC = "dirty_decay_ms:-1,muzzy_decay_ms:-1,oversize_threshold:0,thp:always,metadata_thp:always"
MALLOCS = {
    "tcmalloc": TCMALLOC,
    "jemalloc": {"LD_PRELOAD": "libjemalloc.so.2", "MALLOC_CONF": JEMALLOC},
    "jemalloc, 8 MiB tcache": {
        "LD_PRELOAD": "libjemalloc.so.2",
        "MALLOC_CONF": f"{JEMALLOC},tcache_max:{8 * MIB},tcache_gc_incr_bytes:{1024 * MIB}",
    },
    "mimalloc": {
        "LD_PRELOAD": "libmimalloc.so.2",
        "MIMALLOC_LARGE_OS_PAGES": "1",
        "MIMALLOC_EAGER_COMMIT_DELAY": "0",
        "MIMALLOC_ALLOW_DECOMMIT": "0",
        "MIMALLOC_PURGE_DELAY": "-1",
    },
}
HUGE_PAGES = {"THP_MEM_ALLOC_ENABLE": "1"}
HUGE_MALLOC = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}  # For what is not in PyTorch's memory.
# PyTorch runs as installed, and with the setting that suits large tensors or small ones.
LARGE = {"": {}, ", huge pages": HUGE_PAGES}
SMALL = {"": {}, ", tcmalloc": TCMALLOC}
VADER = "OMPI_MCA_btl_vader_"
OPEN_MPI = {
    "": {f"{VADER}single_copy_mechanism": "none"},
    ", CMA": {f"{VADER}single_copy_mechanism": "cma"},
    ", large eager": {
        f"{VADER}single_copy_mechanism": "none",
        f"{VADER}eager_limit": str(64 * KIB),
        f"{VADER}max_send_size": str(256 * KIB),
    },
}


def size_name(size: int) -> str:
    if size >= MIB:
        return f"{size // MIB} MiB"
    return f"{size // KIB} KiB" if size >= KIB else f"{size} B"


def side(name: str, *command: object, settings: dict[str, str] | None = None) -> Side:
    return Side(name, tuple(map(str, command)), tuple((settings or {}).items()))


def bare(*command: object, name: str = "limit") -> Side:
    return Side(name, tuple(map(str, command)), answers=False)


def variants(name: str, choices: dict[str, dict[str, str]], *command: object) -> tuple[Side, ...]:
    return tuple(side(name + label, *command, settings=it) for label, it in choices.items())


def with_gpu_benchmarks() -> dict[str, str]:
    folders = (str(GPU_BENCHMARKS), os.environ.get("PYTHONPATH"))
    return {"PYTHONPATH": os.pathsep.join(filter(None, folders))}


@dataclass(frozen=True)
class Rows:
    bin: Path
    model: Path
    llama: Path
    traces: list[Path]

    def all(self) -> list[Row]:
        parts = (
            self.allocation,
            self.tensors,
            self.loads,
            self.offload,
            self.saves,
            self.kernels,
            self.after_operator,
            self.ranks,
            self.growth,
        )
        return [row for part in parts for row in part()]

    def ours(self, *work: object) -> Side:
        return side("paddle_lite", self.bin / "ours", *work)

    def limit(self, *work: object) -> Side:
        return bare(self.bin / "limits", *work)

    def python(self, *work: object) -> tuple[object, ...]:
        return (sys.executable, Path(__file__).parent / "workers" / "python.py", *work)

    def against_mallocs(self, name: str, title: str, work: tuple[object, ...], *more: Rival) -> Row:
        mallocs = Rival(variants("", MALLOCS, self.bin / "mallocs", *work))
        return Row(name, title, self.ours(*work), (mallocs, *more), self.limit(*work))

    def allocation(self) -> Iterator[Row]:
        for work in ("one_thread", "two_threads", "freed_by_another"):
            for size in (256, 4 * KIB, 64 * KIB, MIB, 8 * MIB, 64 * MIB):
                yield self.against_mallocs(
                    f"alloc/{work}/{size_name(size).replace(' ', '')}",
                    f"Allocate and free {size_name(size)}, {work.replace('_', ' ')}",
                    (work, size),
                )
        title = "Replace one of 32 live blocks, 1 to 64 MiB"
        yield self.against_mallocs("alloc/mixed", title, ("live", 32, MIB, 64 * MIB))
        title = "Replace one of 256 live blocks, 64 B to 64 KiB"
        yield self.against_mallocs("alloc/mixed_small", title, ("live", 256, 64, 64 * KIB))
        for trace in self.traces:
            # Without huge pages it is several times slower still. Over a preloaded allocator it
            # would only repeat the other rival.
            command = (self.bin / "libtorch", "trace", trace)
            c10 = Rival((side("c10, huge pages", *command, settings=HUGE_PAGES),))
            yield self.against_mallocs(
                f"trace/{trace.stem}", f"Trace `{trace.stem}`", ("trace", trace), c10
            )

    def tensors(self) -> Iterator[Row]:
        yield Row(
            "python/empty",
            "`empty` from Python",
            side("paddle_lite", *self.python("empty", "paddle_lite")),
            (
                Rival(variants("Paddle", SMALL, *self.python("empty", "paddle"))),
                Rival(variants("PyTorch", SMALL, *self.python("empty", "torch"))),
            ),
            bare(*self.python("builtin")),
        )
        for work, title in (("create", "Create a tensor"), ("slice", "Slice it")):
            libtorch = Rival(variants("libtorch", SMALL, self.bin / "libtorch", work))
            yield Row(f"tensor/{work}", title, self.ours(work), (libtorch,), self.limit(work))
        for work, title, unit in (("start", "Start-up", "s"), ("rss", "RSS", "B")):
            starter = (self.bin / "starter", work)
            yield Row(
                f"hello/{work}",
                f"{title} of a program with one tensor",
                side("paddle_lite", *starter, self.bin / "hello_ours"),
                (Rival((side("libtorch", *starter, self.bin / "hello_libtorch"),)),),
                bare(*starter, self.bin / "hello_nothing"),
                unit,
            )

    def safetensors_loaders(self, cache: str) -> list[Rival]:
        load = self.python("load", self.model, cache)
        huge = HUGE_PAGES | HUGE_MALLOC
        fast = [
            variant
            for it in (2, 16)
            for variant in variants(
                f"fastsafetensors, {it} threads",
                {"": huge, ", buffered": huge | {"FASTSAFETENSORS_ODIRECT": "0"}},
                *load,
                "fastsafetensors",
                it,
            )
        ]
        runai = {
            f", {it} threads": huge | {"RUNAI_STREAMER_CONCURRENCY": str(it)} for it in (2, 16)
        }
        return [
            Rival(variants("safetensors and a clone", LARGE, *load, "mmap")),
            Rival((side("safetensors, pread", *load, "pread", settings=huge),)),
            Rival(tuple(fast)),
            Rival(variants("Run:ai streamer", runai, *load, "runai")),
        ]

    def loads(self) -> Iterator[Row]:
        work = ("warm_load", self.model)
        rivals = tuple(self.safetensors_loaders("warm"))
        yield Row("load/warm", "Load GPT-2, warm", self.ours(*work), rivals, self.limit(*work))

        work = ("warm_load", self.model.with_suffix(".bin"))
        load = self.python("load", work[1], "warm")
        read = variants("`torch.load`", LARGE, *load, "torch")
        mapped = variants("`torch.load`, mapped, and a clone", LARGE, *load, "torch_mmap")
        title = "Load GPT-2 from a `.bin`, warm"
        yield Row("load/bin", title, self.ours(*work), (Rival(read + mapped),), self.limit(*work))

        work = ("cold_load", self.model)
        peers = [it for rival in self.safetensors_loaders("cold") for it in rival.sides]
        limit = self.limit("direct_read", self.model)
        yield Row("load/cold", "Load GPT-2, cold", self.ours(*work), (Rival(tuple(peers)),), limit)

    def offload_row(self, kind: str, tokens: int) -> Row:
        """`kind` is `evicted`, `cached`, or `mapped`, which is cached too."""
        state = "evicted" if kind == "evicted" else "cached"
        worker = Path(__file__).parent / "workers" / "offload.py"
        work = (sys.executable, worker, self.llama, tokens, state)
        path = with_gpu_benchmarks()
        choices = {label: path | settings for label, settings in LARGE.items()}
        count = "1 token" if tokens == 1 else f"{tokens} tokens"
        return Row(
            f"offload/{kind}/{tokens}",
            f"Llama under a quarter of its size, {kind}, {count}",
            side("paddle_lite", *work, "mapped" if kind == "mapped" else "ours", settings=path),
            (Rival(variants("accelerate", choices, *work, "accelerate")),),
            side("limit", *work, "limit", settings=path) if kind == "evicted" else None,
            seconds_a_round=OFFLOAD_SECONDS_A_ROUND,
        )

    def offload(self) -> Iterator[Row]:
        for kind in ("evicted", "cached", "mapped"):
            for tokens in (1, 64):
                yield self.offload_row(kind, tokens)

    def save_row(self, cost: str, title: str, peers: tuple[str, ...], unit: str = "s") -> Row:
        worker = Path(__file__).parent / "workers" / "saving.py"
        size = self.llama.name  # A check has small models for both.
        work = (sys.executable, worker, self.bin.parent, size, cost)
        # Every side's tensors, the peer's copies among them, are on huge pages.
        settings = with_gpu_benchmarks() | HUGE_PAGES
        rival = tuple(side(f"`async_save`, {it}", *work, it, settings=settings) for it in peers)
        return Row(
            f"save/{cost}",
            title,
            side("paddle_lite", *work, "ours", settings=settings),
            (Rival(rival),),
            side("limit", *work, "bare", settings=settings) if unit == "s" else None,
            unit,
            seconds_a_round=SAVE_SECONDS_A_ROUND,
        )

    def saves(self) -> Iterator[Row]:
        # Each side takes over 3 GB, so a row has the two settings of the peer's that suit it best.
        threads, apart = ("1 thread", "2 threads"), ("1 thread", "a process")
        yield self.save_row("stall", "Save GPT-2 with AdamW, stall", apart)
        yield self.save_row("durable", "The same, until durable", threads)
        yield self.save_row("steps", "Three steps while it is written", apart)
        yield self.save_row("memory", "Its extra memory", threads[:1], "B")

    def kernels(self) -> Iterator[Row]:
        def row(name: str, title: str, work: tuple[object, ...], limit: Side, error: float) -> Row:
            pytorch = Rival(variants("PyTorch", LARGE, *self.python(*work)))
            return Row(name, title, self.ours(*work), (pytorch,), limit, tolerance=error)

        for rows, columns in ((768, 3072), (4096, 4096), (5001, 3003)):
            yield row(
                f"copy/transpose/{rows}x{columns}",
                f"Transposed copy, {rows}x{columns} float32",
                ("transpose", rows, columns),
                self.limit("copy", rows * columns * 4),
                0,
            )
        limit = self.limit("copy", 64 * MIB * 3)
        yield row("copy/cast", "float32 to bfloat16, 64 Mi", ("cast", 64 * MIB), limit, 0)
        # PyTorch sums in float32, and rounds the norm to the tensors' dtype.
        for dtype, width, error in (("float32", 4, 0.002), ("bfloat16", 2, 0.01)):
            yield row(
                f"norm/{dtype}",
                f"Norm of GPT-2's gradients, {dtype}",
                ("model_norm", self.model, dtype),
                self.limit("read", GPT2_PARAMETERS * width),
                error,
            )
        work = ("tiny_norm", 10_000, 64)
        yield Row(
            "norm/tiny",
            "Norm of 10,000 tensors of 64",
            self.ours(*work),
            (Rival(variants("libtorch", SMALL, self.bin / "libtorch", *work)),),
            self.limit("read", 10_000 * 64 * 4),
            tolerance=1e-5,
        )

    def after_operator(self) -> Iterator[Row]:
        bound = {", huge pages, bound": HUGE_PAGES | {"OMP_PROC_BIND": "true"}}
        for work, title, limit, error in (
            ("norm", "norm of a GPT-2 block", ("read", GPT2_BLOCK_PARAMETERS * 4), 0.002),
            ("transpose", "transposed copy, 768x3072", ("copy", 768 * 3072 * 4), 0),
        ):
            call = self.python("after_operator", work)
            own = side(OWN_THREADS, *call, "own_threads", settings=HUGE_PAGES)
            yield Row(
                f"after_operator/{work}",
                f"After a PyTorch operator: {title}",
                side("paddle_lite", *call, "ours", settings=HUGE_PAGES),
                (Rival(variants("PyTorch", LARGE | bound, *call, "torch")), Rival((own,))),
                self.limit(*limit),
                tolerance=error,
            )

    def all_reduce(
        self, name: str, title: str, kind: str, size: int, reduction: str, ranks: int = 2
    ) -> Row:
        """`kind` is `ordinary` or `symmetric`."""
        crowded = ranks > len(os.sched_getaffinity(0))
        mpirun = [
            *f"mpirun -n {ranks} --allow-run-as-root --oversubscribe".split(),
            *("--bind-to", "none" if crowded else "hwthread"),
            *("--mca", "mpi_yield_when_idle", int(crowded)),
            *"--mca pml ob1 --mca btl vader,self --mca oob_tcp_if_include lo".split(),
            *("--mca", "coll_tuned_use_dynamic_rules", 1, self.bin / "ranks"),
        ]
        work = (size, reduction)
        return Row(
            name,
            title + (", oversubscribed" if crowded else ""),
            side("paddle_lite", *mpirun, kind, *work),
            (Rival(variants("Open MPI", OPEN_MPI, *mpirun, "open_mpi", *work)),),
            bare(*mpirun, "limit", *work) if reduction == "sum" and not crowded else None,
        )

    def against_gloo(self, name: str, title: str, *work: object) -> Row:
        worker = (sys.executable, Path(__file__).parent / "workers" / "torch_ranks.py")
        settings = with_gpu_benchmarks() | HUGE_PAGES
        gloo = (
            side(f"Gloo, {it}", *worker, "gloo", it, *work, settings=settings)
            for it in ("free", "bound")
        )
        ours = side("paddle_lite", *worker, "paddle_lite", "free", *work, settings=settings)
        return Row(name, title, ours, (Rival(tuple(gloo)),), None)

    def ranks(self) -> Iterator[Row]:
        for kind, size, reduction in product(
            ("ordinary", "symmetric", "torch"), ALL_REDUCE_SIZES, REDUCTIONS
        ):
            name = f"all_reduce/{kind}/{size_name(size).replace(' ', '')}/{reduction}"
            title = f"All-reduce {size_name(size)}, {kind}, {reduction}"
            if kind == "torch":
                yield self.against_gloo(name, title, "all_reduce", size, reduction)
            else:
                yield self.all_reduce(name, title, kind, size, reduction)
        for work, title in (("ddp", "DDP"), ("fsdp", "FSDP2")):
            row = self.against_gloo(
                f"step/{work}", f"A step of GPT-2 under {title}", work, self.llama.name
            )
            yield replace(row, tolerance=1e-5, seconds_a_round=STEP_SECONDS_A_ROUND)

    def growth(self) -> Iterator[Row]:
        for live in (100, 1000, 10_000, 100_000, 1_000_000):
            title = f"Replace one of {live:,} live blocks"
            work = ("live", live, 64, 2 * KIB)
            yield self.against_mallocs(f"growth/blocks/{live}", title, work)
        for ranks in (2, 4, 8):
            title = f"All-reduce 256 KiB on {ranks} ranks"
            yield self.all_reduce(
                f"growth/ranks/{ranks}", title, "symmetric", 256 * KIB, "sum", ranks
            )
