"""The complex dtypes and those that are only for storage, against PyTorch and NumPy."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from tensors import DTYPES, assert_same_bits, strided

import paddle_lite as pl

COMPLEX = ["complex64", "complex128"]
FLOAT8 = ["float8_e8m0fnu", "float8_e4m3fnuz", "float8_e5m2fnuz"]
FLOAT4 = "float4_e2m1fn_x2"


def every_byte(dtype):
    return torch.arange(256, dtype=torch.uint8).view(getattr(torch, dtype))


def assert_same_cast(source, target):
    """Bit for bit, but for the sign and payload of a NaN."""
    ours = torch.from_dlpack(pl.from_dlpack(source).to(dtype=target))
    expected = source.to(getattr(torch, target))
    if target in COMPLEX:
        ours, expected = torch.view_as_real(ours), torch.view_as_real(expected)
    nan = expected.double().isnan()
    assert torch.equal(ours.double().isnan(), nan)
    bits = getattr(torch, f"int{8 * expected.itemsize}")
    assert torch.equal(ours.view(bits)[~nan], expected.view(bits)[~nan])


@pytest.mark.parametrize("dtype", [*COMPLEX, *FLOAT8, FLOAT4])
@pytest.mark.parametrize("max_version", [None, (1, 0)])
def test_each_is_shared_with_pytorch(dtype, max_version):
    theirs = every_byte(dtype).reshape(4, -1).T[1:]
    for ours in pl.from_dlpack(theirs), pl.from_dlpack(theirs.__dlpack__(max_version=max_version)):
        assert (ours.dtype, ours.shape, ours.strides) == (dtype, theirs.shape, theirs.stride())
        back = torch.from_dlpack(ours.__dlpack__(max_version=max_version))
        assert (back.stride(), back.data_ptr()) == (theirs.stride(), theirs.data_ptr())
        assert_same_bits(back, theirs)
    zeros = pl.zeros(3, dtype=theirs.dtype, place="cpu")
    assert_same_bits(zeros, torch.zeros(3, dtype=theirs.dtype))


@given(strided([*COMPLEX, *FLOAT8, FLOAT4]), st.sampled_from(["cpu", "pinned"]))
def test_a_copy_keeps_the_bits(theirs, place):
    assert_same_bits(pl.from_dlpack(theirs).to(place).clone(), theirs)


@pytest.mark.parametrize("source", FLOAT8)
@pytest.mark.parametrize("target", [*DTYPES, *COMPLEX, *FLOAT8])
def test_every_float8_pattern_casts_as_in_pytorch(source, target):
    patterns = every_byte(source)
    if "int" in target:  # PyTorch defines only what fits.
        limits = torch.iinfo(getattr(torch, target))
        fits = (patterns.double() > limits.min - 1.0) & (patterns.double() < float(limits.max))
        patterns = patterns.view(torch.uint8)[fits].view(patterns.dtype)
    assert_same_cast(patterns, target)


@pytest.mark.parametrize("target", FLOAT8)
def test_every_tie_and_its_neighbours_round_as_in_pytorch(target):
    high = torch.arange(-(2**15), 2**15, dtype=torch.int32)
    floats = torch.cat([(high << 16) + nudge for nudge in (-1, 0, 1)]).view(torch.float32)
    doubles = torch.cat([floats.double() * (1 + nudge) for nudge in (-1e-12, 1e-12)])
    halves = [high.short().view(dtype) for dtype in (torch.float16, torch.bfloat16)]
    for source in floats, doubles, *halves, high, (high.long() << 40) - 1:
        assert_same_cast(source, target)


@pytest.mark.parametrize("target", [*COMPLEX, *FLOAT8])
@given(data=st.data())
def test_random_casts_match_pytorch(target, data):
    assert_same_cast(data.draw(strided(DTYPES + COMPLEX if target in COMPLEX else DTYPES)), target)


@pytest.mark.parametrize("dtype", [*COMPLEX, *FLOAT8])
@pytest.mark.parametrize("value", [0, 1, 3, 0.1, 240, math.nan])
def test_full_matches_pytorch(dtype, value):
    expected = torch.full((3,), value, dtype=getattr(torch, dtype))
    assert_same_bits(pl.full(3, value, dtype=dtype, place="cpu"), expected)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_complex_is_shared_with_numpy_and_read_as_numbers(dtype):
    array = np.array([[1 + 2j, -3j], [4, 0]], dtype=dtype)
    ours = pl.from_dlpack(array)
    assert ours.dtype == pl.empty(1, dtype=dtype, place="cpu").dtype == array.dtype.name
    assert pl.empty(1, dtype=array.dtype, place="cpu").dtype == ours.dtype
    assert np.shares_memory(np.asarray(ours), array)
    assert np.asarray(ours).tolist() == ours.tolist() == array.tolist()
    assert ours[0, 0].item() == complex(ours[0, 0]) == 1 + 2j
    assert (bool(ours[0, 1]), bool(ours[1, 1])) == (True, False)
    assert complex(pl.full((), 2, place="cpu")) == 2
    for refused in (lambda: float(ours[0, 0]), lambda: ours.fill_(1j)):
        with pytest.raises(TypeError, match="complex"):
            refused()
    with pytest.raises(TypeError, match="'complex64' or 'complex128'"):
        ours.to(dtype=complex)
    with pytest.raises(ValueError, match="imaginary part"):
        ours.to(dtype="float64")


def test_float8_is_read_as_numbers_and_float4_is_not():
    assert pl.from_dlpack(every_byte("float8_e8m0fnu"))[126:129].tolist() == [0.5, 1, 2]
    for dtype in [*FLOAT8, FLOAT4]:
        with pytest.raises(TypeError, match=f"NumPy has no {dtype}"):
            np.asarray(pl.from_dlpack(every_byte(dtype)))
    with pytest.raises(ValueError, match="packs two values"):
        pl.from_dlpack(every_byte(FLOAT4)).tolist()


@pytest.mark.parametrize("p", [1, 2, math.inf, 0.5, 3])
def test_clipping_matches_pytorch(p):
    torch.manual_seed(0)
    dtypes = [torch.complex64, torch.float32, torch.complex128]
    ours = [torch.randn(30, 50, dtype=dtype).T[::2] for dtype in dtypes]
    parameters = [torch.zeros_like(gradient) for gradient in ours]
    for parameter, gradient in zip(parameters, ours, strict=True):
        parameter.grad = gradient.clone()
    expected = torch.nn.utils.clip_grad_norm_(parameters, 1.0, norm_type=p)
    norm = pl.clip_by_global_norm(ours, 1.0, "cpu", p=p)
    assert norm.item() == pytest.approx(expected.item(), rel=1e-5)
    for parameter, gradient in zip(parameters, ours, strict=True):
        torch.testing.assert_close(gradient, parameter.grad, rtol=1e-5, atol=0)
