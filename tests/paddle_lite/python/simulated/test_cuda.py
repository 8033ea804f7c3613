"""Runs under pl_cuda_sim, which fails any two accesses that no stream order separates.

PyTorch cannot load there, so Framework stands in for it.
"""

import ctypes as c
import sys
import types

import numpy as np
import pytest
from processes import run, run_ranks
from producer import Producer, inside, new_capsule

import paddle_lite as pl

cuda = c.CDLL("libcudart.so.13")
assert hasattr(cuda, "cudaSimControls"), "Run these tests with pl_cuda_sim."

GPU = "cuda:0"
TO_DEVICE, TO_HOST = 1, 2


def call(name, *arguments):
    assert getattr(cuda, name)(*map(c.c_size_t, arguments)) == 0, name


def create(name, argument):
    result = c.c_size_t()
    call(name, c.addressof(result), argument)
    return result.value


def host_waits():
    # The sixth member of Controls, in tests/cuda_sim/control.h.
    controls = (c.c_void_p * 6).in_dll(cuda, "cudaSimControls")
    count = c.CFUNCTYPE(c.c_int64, c.c_char_p)(controls[5])
    return sum(count(b"cuda%sSynchronize" % what) for what in (b"Stream", b"Event", b"Device"))


class Framework:
    """Works on one stream of its own, which it names through DLPack's C exchange API."""

    def __init__(self, stream=None):
        self.stream = create("cudaStreamCreateWithFlags", 1) if stream is None else stream
        self.sources = []

        @c.PYFUNCTYPE(c.c_int, c.py_object, c.POINTER(c.c_void_p))
        def export(tensor, out):
            out[0] = c.addressof(tensor.managed)
            return 0

        @c.PYFUNCTYPE(c.c_int, c.c_int32, c.c_int32, c.POINTER(c.c_void_p))
        def current_stream(device_type, index, out):
            out[0] = self.stream
            return 0

        self.functions = export, current_stream
        first, second = (c.cast(function, c.c_void_p) for function in self.functions)
        self.api = (c.c_void_p * 7)(1 | 3 << 32, None, None, first, None, None, second)
        capsule = new_capsule(c.addressof(self.api), b"dlpack_exchange_api", None)
        self.Tensor = type("Tensor", (Producer,), {"__dlpack_c_exchange_api__": capsule})

    def write(self, address, values):
        self.sources.append(np.array(values, dtype=np.float32))
        source = self.sources[-1]
        call("cudaMemcpyAsync", address, source.ctypes.data, source.nbytes, TO_DEVICE, self.stream)

    def read(self, address, count):
        values = np.empty(count, dtype=np.float32)
        call("cudaMemcpyAsync", values.ctypes.data, address, values.nbytes, TO_HOST, self.stream)
        call("cudaStreamSynchronize", self.stream)
        return values.tolist()

    def tensor(self, values, kind=None):
        address = create("cudaMalloc", 4 * len(values))
        self.write(address, values)
        return (kind or self.Tensor)(address, (len(values),), device_type=2), address


@pytest.fixture
def framework():
    framework = Framework()
    yield framework
    call("cudaDeviceSynchronize")


@pytest.fixture(params=["2.16.0", "2.9.1"])
def torch(request, framework, monkeypatch):
    Namespace = types.SimpleNamespace
    module = types.ModuleType("torch")
    module.__version__ = request.param
    module.Tensor = framework.Tensor
    if request.param == "2.9.1":
        del module.Tensor.__dlpack_c_exchange_api__
    module.cuda = Namespace(
        is_available=lambda: True,
        is_initialized=lambda: True,
        current_device=lambda: 0,
        current_stream=lambda device: Namespace(cuda_stream=framework.stream),
    )
    module.utils = Namespace(dlpack=Namespace(to_dlpack=lambda tensor: tensor.__dlpack__()))
    module.autograd = Namespace(graph=Namespace(increment_version=lambda tensors: None))
    monkeypatch.setitem(sys.modules, "torch", module)
    return framework


def test_a_checkpoint_goes_through_the_device(tmp_path):
    values = np.arange(12, dtype=np.float32).reshape(3, 4)
    pl.save({"x": pl.from_dlpack(values).to(GPU).transpose(0, 1)}, tmp_path / "file")
    loaded = pl.load(tmp_path / "file", GPU, dtype="bfloat16")["x"]
    assert (loaded.place, loaded.__dlpack_device__()) == (GPU, (2, 0))
    assert loaded.to("cuda:1")[1:].tolist() == values.T[1:].tolist()
    assert pl.global_norm(loaded, GPU).item() == pytest.approx(np.linalg.norm(values))
    assert pl.memory_stats("pinned").pageable == 0


def test_an_export_to_the_host_waits_for_the_download():
    stream = pl.Stream(GPU)
    tensor = pl.full(3, 7, place=GPU, stream=stream)
    pinned = tensor.to("pinned", stream=stream)
    event = stream.record()
    assert np.from_dlpack(pinned).tolist() == [7, 7, 7]
    event.wait()
    assert event.is_done() and stream != pl.Stream(GPU)
    assert np.from_dlpack(tensor.fill_(8), device="cpu").tolist() == [8, 8, 8]
    with pytest.raises(BufferError, match="copy=False"):
        np.from_dlpack(tensor, device="cpu", copy=False)


@pytest.mark.parametrize("own_stream", [False, True])
def test_a_frameworks_tensor_is_ordered_both_ways_without_a_host_wait(framework, own_stream):
    stream = pl.Stream(GPU) if own_stream else None
    gradient, address = framework.tensor([3, 4])
    waits = host_waits()
    norm = pl.clip_by_global_norm([gradient], 1, GPU, stream=stream)
    assert (host_waits(), gradient.deleted) == (waits, 1)
    assert framework.read(address, 2) == pytest.approx([0.6, 0.8])
    assert norm.item() == 5


def test_a_frameworks_next_write_follows_a_saves_snapshot(framework, tmp_path):
    weight, address = framework.tensor([3, 4])
    save = pl._core._save_state(
        lambda: ([("w", weight, (), ())], {}), tmp_path / "s", None, False, set()
    )
    assert weight.deleted == 1
    framework.write(address, [5, 6])
    save.wait()
    assert pl.load(tmp_path / "s", "cpu")["w"].tolist() == [3, 4]


def test_two_frameworks_meet_in_one_call(framework):
    other = Framework()
    (a, at_a), (b, at_b) = framework.tensor([3]), other.tensor([4])
    pl.clip_by_global_norm([a, b], 1, GPU)
    assert other.read(at_b, 1) + framework.read(at_a, 1) == pytest.approx([0.8, 0.6])


def test_a_producer_that_names_no_stream_is_waited_for(framework):
    gradient, address = Framework(stream=0).tensor([3, 4], kind=Producer)
    pl.clip_by_global_norm([gradient], 1, GPU, stream=pl.Stream(GPU))
    assert gradient.streams == [1]
    assert framework.read(address, 2) == pytest.approx([0.6, 0.8])


def test_a_copy_from_a_framework_precedes_its_next_write(framework):
    source, address = framework.tensor([1, 2])
    pinned = pl.pin_empty(2).copy_(source, stream=pl.Stream(GPU))
    framework.write(address, [8, 9])
    assert framework.read(address, 2) == [8, 9] and pinned.tolist() == [1, 2]


@pytest.mark.parametrize("number", [None, 1, 2, "its own"])
def test_an_export_orders_the_consumers_stream(framework, number):
    consumer = framework if number == "its own" else Framework(stream=0)
    tensor = pl.full(2, 5, place=GPU)
    waits = host_waits()
    managed = inside(tensor.__dlpack__(stream=consumer.stream or number, max_version=(1, 0)))
    assert host_waits() == waits
    assert consumer.read(managed.tensor.data, 2) == [5, 5]
    consumer.write(managed.tensor.data, [6, 7])
    assert tensor.tolist() == [6, 7]


def test_stream_numbers_follow_the_array_api():
    stream = pl.Stream(GPU)
    tensor = pl.full(2, 5, place=GPU, stream=stream)
    event = stream.record()
    tensor.__dlpack__(stream=-1)
    Framework(stream=0).tensor([0])
    call("cudaStreamSynchronize", 0)
    assert not event.is_done()
    with pytest.raises(ValueError, match="stream=0"):
        tensor.__dlpack__(stream=0)


def test_a_consumer_may_destroy_its_stream():
    consumer = Framework()
    tensor = pl.zeros(2, place=GPU)
    managed = inside(tensor.__dlpack__(stream=consumer.stream, max_version=(1, 0)))
    consumer.write(managed.tensor.data, [6, 7])
    call("cudaStreamDestroy", consumer.stream)
    del managed
    assert tensor.tolist() == [6, 7]


@pytest.mark.parametrize("owner", ["ours", "theirs"])
def test_a_lasting_view_stays_in_order_with_pytorch(torch, owner):
    if owner == "ours":
        tensor = pl.empty(2, place=GPU)
        view = tensor.__dlpack__(stream=torch.stream)
    else:
        view, _ = torch.tensor([0, 0])
        tensor = pl.from_dlpack(view)
    side = pl.Stream(GPU)
    for step in range(3):
        waits = host_waits()
        torch.write(tensor.data_ptr(), [step, 9])
        tensor[1:].fill_(step + 1)
        assert host_waits() == waits
        assert torch.read(tensor.data_ptr(), 2) == [step, step + 1]
        torch.write(tensor.data_ptr(), [7, step])
        assert tensor.clone(stream=side).tolist() == [7, step]
    del tensor


def test_an_exported_block_is_not_reused_under_its_consumer(torch):
    tensor = pl.zeros(2, place=GPU)
    managed = inside(tensor.__dlpack__(stream=torch.stream, max_version=(1, 0)))
    assert tensor.tolist() == [0, 0]
    torch.write(managed.tensor.data, [1, 2])
    del tensor, managed
    assert pl.full(2, 3, place=GPU).tolist() == [3, 3]


def test_pinned_memory_is_not_reused_under_a_non_blocking_copy(torch):
    _, address = torch.tensor([0, 0])
    staging = np.from_dlpack(pl.full(2, 5, place="pinned"))
    call("cudaMemcpyAsync", address, staging.ctypes.data, 8, TO_DEVICE, torch.stream)
    del staging
    pl.full(2, 9, place="pinned")
    assert torch.read(address, 2) == [5, 5]


@pytest.mark.parametrize(
    "wait",
    [
        "for _ in range(4): pl.pin_empty(1 << 18).copy_(device, stream=stream)",
        "pl.from_dlpack(device.__dlpack__()).fill_(1, stream=stream)",
        "pl.from_dlpack(pinned.__dlpack__(dl_device=(3, 0))).copy_(device[0], stream=stream)",
    ],
    ids=["at the pool's limit", "dropping a device view", "dropping a pinned view"],
)
def test_other_threads_run_during_a_wait_for_the_device(wait):
    code = f"""
    import ctypes as c, faulthandler, sys, threading, paddle_lite as pl
    controls = (c.c_void_p * 2).in_dll(c.CDLL("libcudart.so.13"), "cudaSimControls")
    stall, resume = map(c.CFUNCTYPE(None, c.c_size_t), controls)
    pl.set_memory_limit("pinned", 2 << 20)
    stream, pinned = pl.Stream("cuda:0"), pl.pin_empty(())
    device = pl.zeros(1 << 18, place="cuda:0")
    faulthandler.dump_traceback_later(20, exit=True)
    stall(stream.native_handle)
    threading.Timer(0.5, lambda: (print("resumed"), resume(stream.native_handle))).start()
    {wait}
    print("done")
    """
    assert run(code) == "resumed\ndone\n"


def test_numpy_is_told_to_download_first():
    with pytest.raises(TypeError, match=r"to\('cpu'\)"):
        np.asarray(pl.zeros(1, place=GPU))


def test_state_is_offloaded_and_prefetched():
    before = pl.memory_stats(GPU).allocated
    layers = [pl.full(256, i, place=GPU) for i in range(3)]
    offloader = pl.Offloader()
    for i, layer in enumerate(layers):
        offloader.add(str(i), layer)
    offloader.offload(["0", "1", "2"], "pinned", stream=pl.default_stream(GPU))
    assert pl.memory_stats(GPU).allocated == before
    walk = pl.Prefetcher(offloader, ["2", "1"], budget=2048)
    assert [pl.global_norm(layers[2 - i], GPU).item() for i in walk] == [32, 16]


def test_ranks_reduce_on_their_devices():
    code = """
    import paddle_lite as pl
    world = pl.ProcessGroup.from_environment(timeout=60)
    tensor = pl.full(2, world.rank + 1, place=f"cuda:{world.rank}")
    world.all_reduce(tensor)
    print(tensor.tolist())
    """
    assert run_ranks(code, 2) == ["[3.0, 3.0]\n"] * 2


def test_device_tensors_may_be_alive_at_a_fork_and_at_exit():
    code = """
    import os, sys, warnings, paddle_lite as pl
    warnings.simplefilter("ignore", DeprecationWarning)
    tensor = pl.full(2, 1, place="cuda:0")
    view = pl.from_dlpack(tensor.__dlpack__())
    if os.fork() == 0:
        try:
            tensor.tolist()
        except RuntimeError as error:
            print("forked" in str(error), pl.full(1, 2, place="cpu").item())
        sys.exit()
    print(os.wait()[1], view.tolist())
    """
    assert run(code) == "True 2.0\n0 [1.0, 1.0]\n"


def test_ranks_multicast_and_send_on_their_devices():
    code = """
    import paddle_lite as pl
    world = pl.ProcessGroup.from_environment(timeout=60)
    place = f"cuda:{world.rank}"
    tensor = pl.symmetric_empty(2, place=place, group=world)
    tensor.copy_(pl.full(2, world.rank + 1, place=place))
    assert pl.multicast_pointer(tensor, world) != 0
    world.all_reduce(tensor, algorithm="multicast")
    pl.rendezvous(tensor, world).barrier()
    received = pl.zeros(2, place=place)
    world.send(tensor, 1) if world.rank == 0 else world.recv(received, 0)
    print(tensor.tolist(), received.tolist())
    """
    assert run_ranks(code, 2) == ["[3.0, 3.0] [0.0, 0.0]\n", "[3.0, 3.0] [3.0, 3.0]\n"]


def test_a_bad_index_on_a_device_raises_where_the_result_is_read():
    table = pl.from_dlpack(np.arange(6).reshape(3, 2)).to(GPU)
    indices = pl.from_dlpack(np.array([2, 0, 3])).to(GPU)
    waits = host_waits()
    bad, good = table.index_select(0, indices), table.index_select(0, indices[:2])
    assert host_waits() == waits
    assert pl.concat([good, table[:1]]).tolist() == [[4, 5], [0, 1], [0, 1]]
    with pytest.raises(IndexError, match="index 3 for a dimension of 3"):
        bad.tolist()
    assert "index_select" in repr(bad)
