"""The table and the chart."""

import math
from html import escape
from itertools import groupby

from measure import Line
from rows import OWN_THREADS

HEADER = (
    "| Work | Ours | Best peer | Its cost | Times better (quartiles) | Machine's limit |\n"
    "|---|--:|---|--:|--:|--:|"
)

# A bar shows the worst of the lines whose names start so.
BARS = {
    "alloc/": "Allocate and free, worst of 20 cases",
    "trace/": "Replay recorded allocations",
    "python/": "empty() from Python",
    "tensor/create": "Create a tensor",
    "tensor/slice": "Slice a tensor",
    "hello/start": "Start a program",
    "load/warm": "Load GPT-2, warm",
    "load/bin": "Load GPT-2 from a .bin, warm",
    "load/cold": "Load GPT-2, cold",
    "offload/evicted": "Llama in a quarter of its size, cold",
    "offload/cached": "The same, warm",
    "offload/mapped": "The same, warm and mapped",
    "save/stall": "Save GPT-2 with AdamW, stall",
    "save/durable": "The same, until durable",
    "copy/transpose": "Transposed copy",
    "copy/cast": "float32 to bfloat16",
    "norm/float32": "Gradient norm, float32",
    "norm/bfloat16": "Gradient norm, bfloat16",
    "norm/tiny": "Norm of 10,000 tiny tensors",
    "after_operator/norm": "Norm after a PyTorch operator",
    "after_operator/transpose": "Transpose after a PyTorch operator",
    "all_reduce/ordinary": "All-reduce, ordinary tensors",
    "all_reduce/symmetric": "All-reduce, symmetric memory",
    "all_reduce/torch": "All-reduce in torch.distributed",
    "step/": "A DDP or FSDP2 step of GPT-2",
}


def figure(value: float, digits: int = 3) -> str:
    return f"{value:.{max(0, digits - 1 - math.floor(math.log10(value)))}f}"


def times(ratio: float) -> str:
    return figure(ratio, 3 if ratio >= 1 and ratio < 10 else 2)


def cost(value: float | None, unit: str) -> str:
    if value is None:
        return ""
    if unit == "B":
        return f"{figure(value / 2**20)} MiB"
    scales = ((1, "s"), (1e-3, "ms"), (1e-6, "us"))
    scale, name = next((pair for pair in scales if value >= pair[0]), (1e-9, "ns"))
    return f"{figure(value / scale)} {name}"


def table_row(line: Line) -> str:
    cells = (
        line.title,
        cost(line.ours, line.unit),
        line.peer,
        cost(line.theirs, line.unit),
        f"{times(line.ratio)} ({times(line.quartiles[0])} to {times(line.quartiles[1])})",
        cost(line.limit, line.unit),
    )
    return f"| {' | '.join(cells)} |"


def worst_reductions(lines: list[Line]) -> list[Line]:
    """Of the all-reduces that differ only in their reduction, the one with the least ratio."""
    all_reduces = (line for line in lines if line.name.startswith("all_reduce/"))
    alike = groupby(all_reduces, key=lambda line: line.name.rpartition("/")[0])
    return [min(group, key=lambda line: line.ratio) for _, group in alike]


def chart(lines: list[Line]) -> str:
    """Bars on a log scale that start from a tie, so that a loss points left."""
    lines = [line for line in lines if line.peer != OWN_THREADS]
    bars = []
    for prefix, label in BARS.items():
        if found := [line for line in lines if line.name.startswith(prefix)]:
            bars.append((label, min(found, key=lambda line: line.ratio)))
    least = min([0.5, *(line.ratio for _, line in bars)])
    most = max([10, *(line.ratio for _, line in bars)])

    def x(ratio: float) -> float:
        return round(240 + 340 * math.log(ratio / least) / math.log(most / least), 1)

    def text(left: float, top: float, words: str, attributes: str = "") -> str:
        return f'<text x="{left}" y="{top}"{attributes}>{escape(words)}</text>'

    top, step = 40, 22
    bottom = top + step * len(bars)
    title = "Times as fast as the best tuned peer; of several cases, the worst"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="720" height="{bottom + 28}" role="img"'
        ' font-family="sans-serif" font-size="12" fill="#222">',
        f"<title>{title}</title>",
        '<rect width="100%" height="100%" rx="6" fill="#fff"/>',
        text(12, 22, title, ' font-size="14" font-weight="bold"'),
    ]
    for tick in (tick for tick in (0.1, 0.3, 1, 3, 10, 30, 100, 300) if least <= tick <= most):
        stroke = "#222" if tick == 1 else "#e4e4e4"
        parts.append(f'<path d="M{x(tick)} {top - 2}V{bottom + 2}" stroke="{stroke}"/>')
        parts.append(text(x(tick), bottom + 17, f"{tick:g}×", ' text-anchor="middle" fill="#666"'))
    for i, (label, line) in enumerate(bars):
        y = top + i * step
        fill = "#2b6cb0" if line.ratio >= 1 else "#c05621"
        peer = line.peer.split(",")[0].strip("`")
        parts += [
            text(230, y + 15, label, ' text-anchor="end"'),
            f'<path d="M{x(1)} {y + 11}H{x(line.ratio)}" stroke="{fill}" stroke-width="14"/>',
            text(x(max(1, line.ratio)) + 6, y + 15, f"{figure(line.ratio, 2)}× {peer}"),
        ]
    return "\n".join([*parts, "</svg>\n"])
