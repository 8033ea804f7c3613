"""Symmetric memory and the fused matmuls, against NumPy."""

from processes import run_ranks
from test_ranks import PRELUDE, WORLD


def test_ranks_read_and_signal_each_others_buffers():
    code = """
    own = pl.symmetric_empty((2, 3), "int32", place="cpu", group=world)
    peers = pl.rendezvous(own, world)
    other = 1 - peers.rank
    np.from_dlpack(own)[:] = np.arange(6).reshape(2, 3) + 10 * world.rank
    peers.barrier()
    print(peers.buffer(other).tolist(), peers.buffer(other, 2, offset=4).tolist())
    peers.put_signal(other, channel=3)
    peers.wait_signal(other, channel=3, timeout=60)
    print(error_of(lambda: peers.buffer(other, 7)))
    print(error_of(lambda: pl.rendezvous(np.ones(1), world)))
    print(error_of(lambda: pl.multicast_pointer(own, world)))
    world.all_reduce(own)
    print(own.tolist())
    """
    first, second = (out.splitlines() for out in run_ranks(PRELUDE + WORLD + code, 2))
    assert first[0] == "[[10, 11, 12], [13, 14, 15]] [14, 15]"
    assert second[0] == "[[0, 1, 2], [3, 4, 5]] [4, 5]"
    assert first[1:] == second[1:]
    assert first[1].startswith("IndexError") and "does not fit" in first[1]
    assert first[2] == "ValueError: rendezvous needs a tensor from symmetric_empty."
    assert first[3].startswith("RuntimeError: Multicast is not available")
    assert first[4] == "[[10, 12, 14], [16, 18, 20]]"


def test_fused_matmuls_match_numpy():
    code = """
    random = np.random.default_rng(0)
    a, b = (random.integers(9, size=shape).astype("f") for shape in [(3, 6, 4), (3, 4, 5)])
    mine = world.rank
    for pipelined in (None, True, False):
        outputs, joined = [np.empty((18, 5), "f"), np.empty((18, 2), "f")], np.empty((18, 4), "f")
        weights = [b[mine], b[0, :, :2]]
        pl.all_gather_matmul(outputs, a[mine], weights, world, gathered=joined, pipelined=pipelined)
        assert (joined == a.reshape(18, 4)).all()
        assert all((out == joined @ weight).all() for out, weight in zip(outputs, weights))
        share = np.empty((2, 5), "f")
        pl.matmul_reduce_scatter(share, a[mine], b[mine], world, "average", pipelined=pipelined)
        assert np.allclose(share, np.split((a @ b).mean(0), 3)[mine])
    dim = "x" if mine == 2 else 0
    print(error_of(lambda: pl.matmul_reduce_scatter(share, a[0], b[0], world, dim=dim)))
    """
    first, _, last = run_ranks(PRELUDE + WORLD + code, 3)
    assert last.startswith("TypeError: dim") and first.startswith("ValueError: Rank 2 refused")
