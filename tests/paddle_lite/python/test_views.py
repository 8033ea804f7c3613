"""Views and copies by index, against NumPy."""

import math

import numpy as np
import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import as_strided

import paddle_lite as pl

DTYPES = ["uint8", "int16", "int32", "int64", "complex128"]


@st.composite
def arrays(draw, least_rank=0, shape=None, dtype=None):
    """Distinct values, with gaps, reversed dimensions and any order of them."""
    if shape is None:
        sizes = st.sampled_from([1, 2, 3, 4, 8, 0])
        shape = draw(st.lists(sizes, min_size=least_rank, max_size=4))
    order = draw(st.permutations(range(len(shape))))
    steps = [draw(st.sampled_from([1, 1, 2, -1])) for _ in shape]
    whole = [shape[dim] * abs(step) for dim, step in zip(order, steps, strict=True)]
    flat = np.arange(math.prod(whole)) + draw(st.integers(0, 99))
    base = flat.astype(dtype or draw(st.sampled_from(DTYPES))).reshape(whole)
    view = base[(*(slice(None, None, step) for step in steps), ...)]
    return view.transpose(np.argsort(order).astype(int))


def dims_of(array):
    return st.integers(-array.ndim, array.ndim - 1)


def assert_same_view(ours, theirs):
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype.name)
    if theirs.size == 0:
        return
    assert ours.data_ptr() == theirs.ctypes.data
    for size, stride, expected in zip(ours.shape, ours.strides, theirs.strides, strict=True):
        assert size == 1 or stride * theirs.itemsize == expected


@given(arrays(least_rank=1), st.data())
def test_select_and_split(array, data):
    tensor, dim = pl.from_dlpack(array), data.draw(dims_of(array))
    size = array.shape[dim]
    index = data.draw(st.integers(-size - 2, size + 1))
    if -size <= index < size:
        assert_same_view(tensor.select(dim, index), np.moveaxis(array, dim, 0)[index, ...])
    else:
        with pytest.raises(IndexError, match=f"Index {index} is outside"):
            tensor.select(dim, index)

    cuts = sorted(data.draw(st.lists(st.integers(0, size), max_size=11)))
    sizes = np.diff([0, *cuts, size]).tolist()
    if data.draw(st.booleans()):
        sizes[data.draw(st.integers(0, len(cuts)))] = -1
    for ours, theirs in zip(tensor.split(sizes, dim), np.split(array, cuts, dim), strict=True):
        assert_same_view(ours, theirs)
    step = data.draw(st.integers(1, 9))
    expected = np.split(array, range(step, size, step), dim)
    for ours, theirs in zip(tensor.split(step, dim), expected, strict=True):
        assert_same_view(ours, theirs)


@given(arrays(), st.data())
def test_squeeze_unsqueeze_and_expand(array, data):
    tensor = pl.from_dlpack(array)
    assert_same_view(tensor.squeeze(), array.squeeze())
    dim = data.draw(st.integers(-array.ndim - 1, array.ndim))
    tensor, array = tensor.unsqueeze(dim), np.expand_dims(array, dim)
    assert_same_view(tensor, array)
    assert_same_view(tensor.squeeze(dim), array.squeeze(dim))

    sizes = st.integers(0, 3)
    shape = [data.draw(sizes) if size == 1 else size for size in array.shape]
    asked = [-1 if size != 1 and data.draw(st.booleans()) else None for size in array.shape]
    leading = data.draw(st.lists(sizes, max_size=2))
    ours = tensor.expand(*leading, *(a or size for a, size in zip(asked, shape, strict=True)))
    assert_same_view(ours, np.broadcast_to(array, leading + shape))


@given(st.integers(0, 23), st.data())
def test_as_strided_takes_just_what_lies_in_the_storage(first, data):
    base = np.arange(24, dtype=np.int32)
    shape = data.draw(st.lists(st.integers(1, 4), max_size=3))
    strides = [data.draw(st.integers(-5, 6)) for _ in shape]
    offset = data.draw(st.integers(-6, 6))
    reached = [first + offset + np.dot(at, strides) for at in np.ndindex(*shape)]
    tensor = pl.from_dlpack(base)[first]
    if min(reached) < 0 or max(reached) >= base.size:
        with pytest.raises(IndexError, match="leaves the storage"):
            tensor.as_strided(shape, strides, offset=offset)
        return
    ours = tensor.as_strided(shape, strides, offset=offset)
    assert_same_view(ours, as_strided(base[first + offset :], shape, [4 * s for s in strides]))
    assert (ours.offset, ours.capacity) == (4 * (first + offset), base.nbytes)
    assert ours.is_shared_with(tensor) and not ours.is_shared_with(ours.clone())


@given(arrays(), st.sampled_from(DTYPES))
def test_view_as_another_dtype(array, dtype):
    assume(array.size > 0)
    try:
        expected = array.view(dtype)
    except ValueError:
        expected = None
    # NumPy's strides count bytes, and so can step by a part of an element.
    if expected is None or any(
        size > 1 and stride % expected.itemsize
        for size, stride in zip(expected.shape, expected.strides, strict=True)
    ):
        with pytest.raises(ValueError, match="Cannot view"):
            pl.from_dlpack(array).view(dtype)
    else:
        assert_same_view(pl.from_dlpack(array).view(dtype), expected)


@given(arrays(least_rank=1), st.data())
def test_concat(first, data):
    dim = data.draw(dims_of(first))
    parts = [first]
    for size in data.draw(st.lists(st.integers(0, 3), max_size=3)):
        shape = list(first.shape)
        shape[dim] = size
        parts.append(data.draw(arrays(shape=shape, dtype=first.dtype)))
    np.testing.assert_array_equal(pl.concat(parts, dim), np.concatenate(parts, dim), strict=True)


@given(arrays(least_rank=1), st.data(), st.sampled_from(["int32", "int64"]))
def test_index_select_and_index_copy(array, data, index_dtype):
    dim = data.draw(dims_of(array))
    assume(array.shape[dim] > 0)
    index = data.draw(st.lists(st.integers(0, array.shape[dim] - 1), max_size=6))
    index = np.array(index, index_dtype)[::-1]
    tensor, taken = pl.from_dlpack(array), array.take(index, dim)
    np.testing.assert_array_equal(tensor.index_select(dim, index), taken, strict=True)

    source = data.draw(arrays(shape=taken.shape, dtype=array.dtype))
    expected = array.copy()
    for position, at in enumerate(index):
        np.moveaxis(expected, dim, 0)[at] = np.moveaxis(source, dim, 0)[position]
    assert tensor.index_copy_(dim, index, source) is tensor
    np.testing.assert_array_equal(array, expected)


def test_autograd_hears_of_index_copy():
    saved = torch.ones(3)
    loss = (torch.ones(3, requires_grad=True) * saved).sum()
    pl.from_dlpack(saved).index_copy_(0, torch.tensor([1]), torch.tensor([5.0]))
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_repr_shows_values_and_shortens():
    assert repr(pl.from_dlpack(np.array([[1, 2.5], [0.1, -4]], np.float32))) == (
        "Tensor([[1, 2.5],\n        [0.1, -4]], shape=(2, 2), dtype='float32', place='cpu')"
    )
    assert "[0, 1, 2, ..., 9997, 9998, 9999]" in repr(pl.from_dlpack(np.arange(10000)))


def test_repr_does_not_read_memory_that_pytorch_has_freed():
    owner = torch.ones(4)
    view = pl.from_dlpack(owner)
    owner.share_memory_()
    assert repr(view) == "Tensor(<unreadable>, shape=(4,), dtype='float32', place='cpu')"


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda t: t.view(-1), TypeError, r"reshape\(\)"),
        (lambda t: t.split(0), ValueError, "positive"),
        (lambda t: t.split([1, 2]), ValueError, "more than 2"),
        (lambda t: t.squeeze(0), ValueError, "it is 2, not 1"),
        (lambda t: t.expand(3), ValueError, "is 2, not 1"),
        (lambda t: t.unsqueeze(0).expand(2, 2).fill_(1), ValueError, "share memory"),
        (lambda t: t.index_select(0, np.array([2])), IndexError, "index_select .* index 2"),
        (lambda t: t.index_copy_(0, np.array([0, -1]), np.ones(2, "f")), IndexError, "index -1"),
        (lambda t: t.index_select(0, np.array([0.0])), ValueError, "int32 or int64"),
        (lambda t: pl.concat([]), ValueError, "concat needs at least one"),
        (lambda t: pl.concat([t, np.ones(2)]), ValueError, r"float64.*with to\(\)"),
    ],
)
def test_errors_name_their_cause(call, error, words):
    tensor = pl.zeros(2, place="cpu")
    with pytest.raises(error, match=words):
        call(tensor)
    assert tensor.tolist() == [0, 0]
