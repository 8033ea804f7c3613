import gc
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import paddle_lite as pl

SIZE = 4096


@pytest.fixture
def saved(tmp_path):
    torch.manual_seed(0)
    weights = {f"w{i}": torch.randn(SIZE // 4) for i in range(8)}
    torch.save(weights, tmp_path / "model.pt")
    return pl.CheckpointReader(tmp_path / "model.pt"), weights


def test_threads_share_a_cache_that_casts(saved):
    reader, weights = saved
    cache = pl.WeightCache(reader, "cpu", budget=3 * SIZE // 2, dtype=torch.bfloat16)

    def is_right(name):
        return torch.equal(torch.from_dlpack(cache.get(name)), weights[name].bfloat16())

    cache.prefetch(iter(weights))
    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(is_right, list(weights) * 20))
    stats = cache.stats()
    assert (cache.place, stats.gets, stats.peak_bytes) == ("cpu", 160, 3 * SIZE // 2)
    assert f"gets=160, misses={stats.misses})" in repr(stats)


def test_a_consumers_view_holds_its_weight_and_outlives_the_cache(saved):
    reader, weights = saved
    cache = pl.WeightCache(reader, "cpu", budget=SIZE)
    view = np.from_dlpack(cache.get("w0"))[5:]
    with pytest.raises(MemoryError, match=f"'w1'.*held: 'w0'.*at least {2 * SIZE} bytes"):
        cache.get("w1")
    assert not view.flags.writeable
    del cache
    gc.collect()
    np.testing.assert_array_equal(view, weights["w0"][5:])


def test_a_weight_that_pytorch_has_written_is_read_again(saved):
    reader, weights = saved
    cache = pl.WeightCache(reader, "cpu", budget=8 * SIZE)
    torch.from_dlpack(cache.get("w0"))[3:].zero_()
    for _ in range(2):
        assert torch.equal(torch.from_dlpack(cache.get("w0")), weights["w0"])
    assert cache.stats().read_bytes == 2 * SIZE


def test_compressed_and_swapped_arrays_come_right_and_damage_is_caught(tmp_path):
    rng = np.random.default_rng(0)
    arrays = {"a": rng.random((1500, 900)).T, "b": rng.random(100).astype(">f4")}
    path = tmp_path / "arrays.npz"
    for save in (np.savez, np.savez_compressed):
        save(path, **arrays)
        cache = pl.WeightCache(pl.CheckpointReader(path), "cpu", budget=11_000_000, map=True)
        for name, array in arrays.items():
            np.testing.assert_array_equal(np.from_dlpack(cache.get(name)), array)

    content = bytearray(path.read_bytes())
    content[zipfile.ZipFile(path).getinfo("b.npy").header_offset - 1000] ^= 1
    path.write_bytes(content)
    cache = pl.WeightCache(pl.CheckpointReader(path), "cpu", budget=11_000_000)
    with pytest.raises(ValueError, match="arrays.npz"):
        cache.get("a")
    np.testing.assert_array_equal(np.from_dlpack(cache.get("b")), arrays["b"])


def test_bad_arguments_name_their_cause(saved):
    reader, _ = saved
    for budget, error, words in [
        ("4GB", TypeError, "whole number of bytes.*'4GB'"),
        (0.25, TypeError, "whole number of bytes"),
        (-1, ValueError, "not -1"),
        (0, ValueError, "needs a budget"),
    ]:
        with pytest.raises(error, match=words):
            pl.WeightCache(reader, "cpu", budget=budget)
    cache = pl.WeightCache(reader, "cpu", budget=np.int64(SIZE))
    with pytest.raises(KeyError, match="'w8'"):
        cache.get("w8")
    with pytest.raises(TypeError, match="list of names"):
        cache.prefetch("w0")
