"""Hypothesis strategies for PyTorch tensors, and exact comparison."""

import math

import torch
from hypothesis import strategies as st

FLOATS = ["float8_e4m3fn", "float8_e5m2", "float16", "bfloat16", "float32", "float64"]
INTEGERS = [f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "u")]
DTYPES = ["bool", *INTEGERS, *FLOATS]

shapes = st.lists(st.sampled_from([1, 2, 3, 0, 4, 7, 17]), max_size=4).map(tuple)


@st.composite
def strided(draw, dtypes=DTYPES, bits=True):
    """A permuted view with gaps, of random bits or else of normal values."""
    dtype = getattr(torch, draw(st.sampled_from(dtypes)))
    shape = draw(shapes)
    steps = [draw(st.integers(1, 2)) for _ in shape]
    whole = [size * step + step - 1 for size, step in zip(shape, steps, strict=True)]
    random = torch.Generator().manual_seed(draw(st.integers(0, 2**32)))
    if bits:
        count = (math.prod(whole) + 1) * dtype.itemsize
        top = 2 if dtype == torch.bool else 256
        flat = torch.randint(top, (count,), dtype=torch.uint8, generator=random).view(dtype)[1:]
    else:
        flat = torch.randn(math.prod(whole), generator=random).to(dtype)
    view = flat.reshape(whole)[tuple(slice(step - 1, None, step) for step in steps)]
    return view.permute(draw(st.permutations(range(len(shape)))))


def raw(tensor):
    if tensor.is_complex():
        tensor = torch.view_as_real(tensor)
    dense = torch.empty(tensor.numel(), dtype=tensor.dtype)
    same_width = getattr(torch, f"int{8 * tensor.dtype.itemsize}")
    dense.view(same_width).copy_(tensor.view(same_width).flatten())
    return dense.view(same_width)


def assert_same_bits(ours, expected):
    ours = torch.from_dlpack(ours)
    assert (ours.dtype, ours.shape) == (expected.dtype, expected.shape)
    assert torch.equal(raw(ours), raw(expected))
