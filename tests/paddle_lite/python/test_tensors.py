import math

import numpy as np
import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices
from tensors import DTYPES, FLOATS, assert_same_bits, shapes, strided

import paddle_lite as pl


def steps_forward(index):
    parts = index if isinstance(index, tuple) else (index,)
    return all(not isinstance(part, slice) or (part.step or 1) > 0 for part in parts)


@given(shapes, st.data())
def test_indexing_matches_numpy(shape, data):
    base = np.arange(math.prod(shape)).reshape(shape)[
        (slice(None, None, -1),) * len(shape) + (...,)
    ]
    index = data.draw(basic_indices(shape, allow_newaxis=True).filter(steps_forward))
    assume(base[index].ndim <= 9)
    view = pl.from_dlpack(base)[index]
    assert view.shape == base[index].shape
    assert view.tolist() == base[index].tolist()
    view.fill_(-1)
    assert (base == -1).sum() == view.numel() and (base[index] == -1).all()


@given(strided(), st.data())
def test_views_match_pytorch(theirs, data):
    ours = pl.from_dlpack(theirs)
    order = data.draw(st.permutations(range(theirs.ndim)))
    ours, theirs = ours.permute(order), theirs.permute(order)
    if theirs.ndim > 0:
        a, b = (data.draw(st.integers(-theirs.ndim, theirs.ndim - 1)) for _ in range(2))
        ours, theirs = ours.transpose(a, b), theirs.transpose(a, b)
    assert ours.is_contiguous() == theirs.is_contiguous()
    assert_same_bits(ours, theirs)
    assert_same_bits(ours.contiguous(), theirs)

    cut = data.draw(st.integers(0, theirs.ndim))
    shape = (math.prod(theirs.shape[:cut]), *theirs.shape[cut:])
    try:
        expected = theirs.view(shape)
    except RuntimeError:
        with pytest.raises(ValueError, match=r"Call contiguous\(\) first"):
            ours.reshape(shape)
    else:
        assert_same_bits(ours.reshape(*shape), expected)
        assert theirs.numel() == 0 or ours.reshape(shape).data_ptr() == expected.data_ptr()


@pytest.mark.parametrize("target", DTYPES)
@given(data=st.data(), place=st.sampled_from(["cpu", "pinned"]))
def test_casts_match_pytorch(target, data, place):
    # PyTorch rounds these twice on the way to a float narrower than 32 bits.
    wide = ["float64", "int32", "uint32", "int64", "uint64"] if target in FLOATS[:4] else []
    source = data.draw(strided([name for name in DTYPES if name not in wide]))
    ours = torch.from_dlpack(pl.from_dlpack(source).to(place, target))
    expected = source.to(getattr(torch, target))
    assert (ours.dtype, ours.shape) == (expected.dtype, expected.shape)
    value = source.double()
    defined = torch.ones_like(value, dtype=torch.bool)
    if target == "float8_e4m3fn":
        defined = ~(value.abs() > 448)
    elif "int" in target and source.is_floating_point():
        limits = torch.iinfo(ours.dtype)
        defined = (value > limits.min - 1.0) & (value < float(limits.max))
    if target in FLOATS:
        ours, expected = ours.double()[defined], expected.double()[defined]
        torch.testing.assert_close(ours, expected, rtol=0, atol=0, equal_nan=True)
    else:
        assert np.array_equal(ours.numpy()[defined.numpy()], expected.numpy()[defined.numpy()])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@given(st.lists(st.floats() | st.floats(-7e4, 7e4)), st.sampled_from(["float16", "float32"]))
def test_float64_rounds_once_as_in_numpy(values, target):
    values = np.array([*values, 1 + 2**-11 + 2**-40])
    ours = np.from_dlpack(pl.from_dlpack(values).to(dtype=target))
    np.testing.assert_array_equal(ours, values.astype(target), strict=True)


def test_matmul_gives_float32_and_takes_scaled_float8():
    random = torch.Generator().manual_seed(0)
    a, b = torch.randint(-8, 9, (2, 3, 900), generator=random).float()
    exact = a @ b.T
    assert_same_bits(pl.matmul(a.bfloat16(), b.bfloat16().T), exact.bfloat16())
    assert_same_bits(pl.matmul(a.bfloat16(), b.bfloat16().T, dtype="float32"), exact)
    a8, b8 = a.to(torch.float8_e4m3fn), b.to(torch.float8_e5m2).T
    rows, out = torch.tensor([[0.5], [2], [-1]]), pl.empty((3, 3), place="cpu")
    pl.matmul(a8, b8, out=out, a_scale=rows, b_scale=torch.tensor(4.0))
    assert_same_bits(out, exact * rows * 4)
    with pytest.raises(ValueError, match="This matmul of float8_e4m3fn has no a_scale"):
        pl.matmul(a8, b8)


def test_factories_take_other_frameworks_words():
    for dtype in ("fp16", torch.float16, np.float16, np.dtype("float16")):
        made = pl.empty(torch.Size([2, 3]), dtype, place=torch.device("cpu"))
        assert (made.shape, made.dtype, made.place) == ((2, 3), "float16", "cpu")
    assert pl.empty(1, place=torch.device("cpu:0")).place == "cpu"
    assert pl.zeros(np.int64(2), place="PINNED").tolist() == [0, 0]
    like = pl.pin_empty_like(torch.empty(3, 2, dtype=torch.bool).T)
    assert (like.shape, like.strides, like.dtype, like.place) == ((2, 3), (3, 1), "bool", "pinned")
    assert like.host_view()[0].place == "cpu"


def test_numbers_stay_exact():
    for dtype, value in [("uint64", 2**64 - 1), ("int64", 1 - 2**63), ("bool", True), ("f64", 0.1)]:
        item = pl.full((), value, dtype, place="cpu").item()
        assert item == value and type(item) is type(value)
    for scalar in (np.int64, np.array, torch.tensor):
        assert pl.full(1, scalar(2**62 + 1), "int64", place="cpu").item() == 2**62 + 1
    assert pl.full(1, torch.tensor(0.5), place="cpu").item() == 0.5
    one = pl.full((1, 1), 1.5, place="cpu")
    assert (float(one), int(one), bool(one), bool(one.fill_(0))) == (1.5, 1, True, False)


def test_one_element_formats_as_a_number():
    one = pl.full(1, 1.5, place="cpu")
    assert f"{one:.2f} {one[0]} {one}" == f"1.50 1.5 {one!r}"


def test_a_tensor_is_a_key_by_identity():
    a, b = pl.zeros(1, place="cpu"), pl.zeros(1, place="cpu")
    assert {a: 1, b: 2}[a] == 1 and hash(a) == object.__hash__(a)


def test_a_frameworks_scalar_is_an_index():
    tensor = pl.from_dlpack(np.arange(3))
    assert [tensor[make(1)].item() for make in (np.int8, np.array, torch.tensor)] == [1, 1, 1]


def test_a_tensor_is_a_sequence_and_an_array():
    tensor = pl.from_dlpack(np.arange(4).reshape(2, 2))
    assert len(tensor) == 2 and [row.tolist() for row in tensor] == [[0, 1], [2, 3]]
    assert np.asarray(tensor).ctypes.data == tensor.data_ptr()
    assert np.array(tensor).ctypes.data != tensor.data_ptr()
    assert tensor.to("cpu").data_ptr() == tensor.data_ptr() != tensor.clone().data_ptr()


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda t: pl.empty(2, place="gpu"), ValueError, "'gpu' is not a place"),
        (lambda t: pl.empty(2, "int3", place="cpu"), ValueError, "'int3' is not a dtype"),
        (lambda t: pl.empty(2, float, place="cpu"), TypeError, "'float32' or 'float64'"),
        (lambda t: pl.empty("2", place="cpu"), TypeError, "not str"),
        (lambda t: pl.empty((2.0,), place="cpu"), TypeError, "float"),
        (lambda t: pl.empty(-1, place="cpu"), ValueError, "negative"),
        (lambda t: pl.empty([1] * 10, place="cpu"), ValueError, "at most 9"),
        (lambda t: pl.empty([2**40] * 2, place="cpu"), OverflowError, "too large"),
        (lambda t: pl.empty(2**50, place="cpu"), MemoryError, "Out of memory on cpu"),
        (lambda t: pl.empty(2, place="cuda:63"), RuntimeError, "cuda:63 is not available"),
        (lambda t: t.fill_(300), OverflowError, "range of int8"),
        (lambda t: t.copy_([1, 2]), TypeError, "__dlpack__, not list"),
        (lambda t: t.copy_(np.ones(3)), ValueError, "does not broadcast"),
        (lambda t: t[2], IndexError, "outside dimension 0"),
        (lambda t: t[0, 0], IndexError, "too many"),
        (lambda t: t[::-1], ValueError, "positive"),
        (lambda t: t[[0]], TypeError, "not list"),
        (lambda t: t[torch.tensor([1])], TypeError, "not torch.Tensor"),
        (lambda t: t[torch.tensor(True)], TypeError, "not torch.Tensor"),
        (lambda t: t[0] == 0, TypeError, r"item\(\)"),
        (lambda t: t[0] != 0, TypeError, r"item\(\)"),
        (lambda t: 0 in t, TypeError, r"item\(\)"),
        (lambda t: f"{t:.1f}", ValueError, "one element"),
        (lambda t: t.to(torch.float16), ValueError, r"to\(dtype="),
        (lambda t: t.to(torch.device("cuda")), ValueError, "no current device"),
        (lambda t: np.asarray(t.to(dtype="bfloat16")), TypeError, "dtype='float32'"),
        (lambda t: pl.global_norm([t, None], "cpu"), TypeError, "at position 1"),
        (lambda t: t.item(), ValueError, "one element"),
        (lambda t: list(t[0]), TypeError, "no length"),
        (lambda t: t.permute(2**32), IndexError, "no dimension"),
        (lambda t: pl.get_flag("absent"), KeyError, "absent"),
        (lambda t: pl.set_flag("memory_trace_file", "\udcff"), UnicodeEncodeError, "surrogate"),
        (lambda t: t.to("\udcff"), UnicodeEncodeError, "surrogate"),
    ],
)
def test_errors_name_their_cause(call, error, words):
    tensor = pl.zeros(2, "int8", place="cpu")
    with pytest.raises(error, match=words):
        call(tensor)
    assert tensor.tolist() == [0, 0]
