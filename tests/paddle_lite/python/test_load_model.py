"""load_model on plain modules, against load_state_dict."""

import copy
import os
import threading
import warnings

import gguf
import numpy as np
import pytest
import safetensors.torch
import torch
from hypothesis import given
from hypothesis import strategies as st
from processes import run
from torch import nn

import paddle_lite as pl
from paddle_lite._model_layout import Layout
from paddle_lite.torch import load_model

pytestmark = pytest.mark.filterwarnings("error")
either_way = pytest.mark.parametrize("budget", [None, 1 << 20])
TOKENS = torch.tensor([[1, 5, 2], [7, 0, 3]])


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(10, 8)
        self.scale = nn.Parameter(torch.randn(()), requires_grad=False)
        self.norm = nn.BatchNorm1d(3)
        self.head = nn.Linear(8, 10)
        self.head.weight = self.embed.weight
        self.register_buffer("table", torch.arange(8) / 3, persistent=False)

    def forward(self, tokens):
        x = self.embed(tokens)
        return self.head(self.norm(x * self.scale + self.table.to(x.dtype)))


@pytest.fixture
def saved():
    torch.manual_seed(1)
    model = Net()
    model(TOKENS)  # Moves the running statistics.
    return model.eval()


@pytest.fixture
def write(tmp_path):
    def write(state, *, without=()):
        path = tmp_path / "model.safetensors"
        pl.save({name: value for name, value in state.items() if name not in without}, path)
        return path

    return write


def assert_same(model, expected):
    assert not any(module.training for module in model.modules())
    state = {name: value.clone() for name, value in model.state_dict().items()}
    torch.testing.assert_close(state, dict(expected.state_dict()), rtol=0, atol=0)
    torch.testing.assert_close(model(TOKENS), expected(TOKENS))


@either_way
@pytest.mark.parametrize("without", [(), ["embed.weight"], ["head.weight"]])
@pytest.mark.parametrize("source", [lambda: Net, Net], ids=["function", "module"])
def test_it_loads_and_keeps_ties(saved, write, source, without, budget):
    model = load_model(source(), write(saved.state_dict(), without=without), "cpu", budget=budget)
    assert_same(model, saved)
    assert model.head.weight is model.embed.weight
    assert all(isinstance(parameter, nn.Parameter) for parameter in model.parameters())


@either_way
def test_it_reads_pytorchs_files_and_a_variant(saved, tmp_path, budget):
    torch.save(Net().state_dict(), tmp_path / "pytorch_model.bin")
    torch.save(saved.state_dict(), tmp_path / "pytorch_model.ema.bin")
    assert_same(load_model(Net, tmp_path, torch.device("cpu"), variant="ema", budget=budget), saved)


def test_a_module_is_refilled_in_place(saved, write):
    model = Net()
    before = [(parameter, parameter.data_ptr()) for parameter in model.parameters()]
    assert load_model(model, write(saved.state_dict()), "cpu") is model
    for now, (old, address) in zip(model.parameters(), before, strict=True):
        assert now is old and now.data_ptr() == address


def test_a_module_with_a_budget_can_be_loaded_again_without(saved, write):
    model = load_model(Net, write(Net().state_dict()), "cpu", budget=1 << 20)
    assert_same(load_model(model, write(saved.state_dict()), "cpu"), saved)
    assert type(model.head.weight) is nn.Parameter and model.head.weight is model.embed.weight


@either_way
def test_a_meta_module_serves_unless_a_buffer_has_no_values(saved, write, budget):
    path = write(saved.state_dict())
    with torch.device("meta"):
        model = Net()
    with pytest.raises(KeyError, match="lacks 'table'.*meta device"):
        load_model(model, path, "cpu", budget=budget)
    model.table = saved.table
    assert_same(load_model(model, path, "cpu", budget=budget), saved)


def test_the_result_trains_and_has_ordinary_memory(saved, write, tmp_path):
    with torch.inference_mode():
        model = load_model(Net, write(saved.state_dict()), "cpu")
    assert not model.scale.requires_grad
    for net in (model, saved):
        net(TOKENS).square().sum().backward()
        torch.optim.SGD(net.parameters(), lr=0.01).step()
    assert_same(model, saved)
    safetensors.torch.save_model(model, tmp_path / "again.safetensors")
    model.head.bias.untyped_storage().resize_(0)


def test_building_initialises_nothing_and_takes_no_memory(tmp_path):
    code = """
    import os, sys, torch
    import paddle_lite as pl
    from paddle_lite.torch import load_model

    def peak():
        return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) << 10

    def make():
        layers = [torch.nn.Embedding(4096, 1024), torch.nn.Linear(1024, 4096)]
        return torch.nn.Sequential(*layers, *(torch.nn.Linear(4096, 4096) for _ in range(64)))

    pl.save({"0.weight": torch.ones(4096, 1024)}, os.environ["FILE"])
    before, random = peak(), torch.get_rng_state()
    try:
        load_model(make, os.environ["FILE"], "cpu")
    except KeyError:
        print(peak() - before < 16 << 20, torch.equal(random, torch.get_rng_state()))
    print({"transformers", "torch._dynamo"} & set(sys.modules))
    """
    assert run(code, FILE=os.fspath(tmp_path / "model.safetensors")) == "True True\nset()\n"


def test_building_affects_neither_other_threads_nor_later_modules(saved, write):
    others = []

    def make():
        thread = threading.Thread(target=lambda: others.append(nn.LayerNorm(2)))
        thread.start()
        thread.join()
        return Net()

    def fail():
        return nn.Linear(2, 2).to("cpu")

    path = write(saved.state_dict())
    load_model(make, path, "cpu")
    with pytest.raises(NotImplementedError, match="pass the module"):
        load_model(fail, path, "cpu")
    assert [x.weight.tolist() for x in (*others, nn.LayerNorm(2))] == [[1, 1]] * 2


@either_way
def test_every_kind_of_tie_and_a_parameters_attributes_survive(write, budget):
    def make():
        model = nn.Module()
        shared = nn.Parameter(torch.zeros(2))
        shared.no_decay = True
        model.a = model.b = shared
        model.c = nn.Parameter(model.a)
        model.first = model.second = nn.Linear(1, 1, bias=False)
        model.nothing = nn.Parameter(torch.zeros(0, 3))
        return model

    state = {"b": torch.ones(2), "second.weight": torch.ones(1, 1), "nothing": torch.ones(0, 3)}
    model = load_model(make, write(state), "cpu", budget=budget)
    assert model.a is model.b is model.c and model.a.tolist() == [1, 1] and model.a.no_decay
    assert model.first.weight.item() == 1 and model.nothing.shape == (0, 3)


@either_way
def test_a_buffer_that_the_file_lacks_keeps_its_values(saved, write, budget):
    path = write(saved.state_dict(), without=["norm.running_var"])
    model = load_model(Net, path, "cpu", dtype="bfloat16", budget=budget)
    assert model.norm.running_var.tolist() == [1, 1, 1]
    torch.testing.assert_close(model.table, saved.table, rtol=0, atol=0)


@either_way
@pytest.mark.parametrize("dtype", [None, torch.bfloat16, "float64"])
def test_floats_get_the_dtype_or_keep_the_modules(saved, write, dtype, budget):
    path = write(copy.deepcopy(saved).half().state_dict())
    expected = saved.half().to({None: torch.float32, "float64": torch.float64}.get(dtype, dtype))
    expected.table = Net().table
    assert_same(load_model(Net, path, "cpu", dtype=dtype, budget=budget), expected)


@either_way
def test_keys_are_renamed_or_skipped(saved, write, budget):
    path = write(saved.state_dict(prefix="module.") | {"step": torch.ones(1)})
    with pytest.raises(KeyError, match="lacks 'scale', 'embed.weight'.* has 'module.embed.weight'"):
        load_model(Net, path, "cpu", budget=budget)
    model = load_model(Net, path, "cpu", budget=budget, rename=lambda key: key[7:] or None)
    assert_same(model, saved)


@either_way
def test_unused_keys_give_one_warning(saved, write, budget):
    path = write(saved.state_dict() | {f"extra{i}": torch.ones(1) for i in range(10)})
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert_same(load_model(Net, path, "cpu", budget=budget), saved)
    [warning] = caught
    assert "'extra0', " in str(warning.message) and "and 2 more" in str(warning.message)
    assert warning.filename == __file__


FLOAT8 = torch.ones(10, 8).to(torch.float8_e4m3fn)
BAD_FILES = {
    "missing": ({"head.bias": None}, KeyError, "lacks 'head.bias'"),
    "missing with its tie": (
        {"head.weight": None, "embed.weight": None},
        KeyError,
        "lacks 'embed.weight'",
    ),
    "shape": ({"head.bias": torch.ones(11)}, ValueError, r"'head.bias' has shape \[10\].*\[11\]"),
    "ties differ": ({"head.weight": torch.ones(10, 8)}, ValueError, "and 'head.weight' differ"),
    "two keys": ({"old.scale": torch.ones(())}, ValueError, "'old.scale' and 'scale' both"),
    "quantised": (
        {"head.weight": None, "embed.weight": FLOAT8, "embed.weight_scale": torch.ones(1)},
        NotImplementedError,
        "'embed.weight' is quantised, as float8_e4m3fn",
    ),
}


@either_way
@pytest.mark.parametrize("case", BAD_FILES)
def test_a_file_that_does_not_suit_changes_nothing(saved, write, case, budget):
    changes, error, message = BAD_FILES[case]
    state = {name: x for name, x in (saved.state_dict() | changes).items() if x is not None}
    model = Net().eval()
    before = copy.deepcopy(model)
    with pytest.raises(error, match=message):
        load_model(model, write(state), "cpu", budget=budget, rename=lambda x: x.split("old.")[-1])
    assert_same(model, before)
    assert type(model.scale) is nn.Parameter


def test_a_tie_that_differs_only_at_its_end_is_noticed(write):
    def make():
        model = nn.Module()
        model.a = model.b = nn.Parameter(torch.empty(1500, 1024))
        return model

    a, b = torch.zeros(2, 1500, 1024)
    b[-1, -1] = 1
    with pytest.raises(ValueError, match="differ"):
        load_model(make, write({"a": a, "b": b}), "cpu")


def test_blocks_are_not_loaded_as_floats(tmp_path):
    kind = gguf.GGMLQuantizationType.Q8_0
    writer = gguf.GGUFWriter(tmp_path / "model.gguf", "test")
    writer.add_tensor("weight", gguf.quantize(np.ones((2, 32), np.float32), kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    with pytest.raises(NotImplementedError, match="'weight' is quantised, as Q8_0"):
        load_model(lambda: nn.Linear(32, 2, bias=False), tmp_path, "cpu")


@either_way
def test_a_quantised_module_keeps_its_dtypes(write, budget):
    def make():
        layer = nn.Linear(8, 10)
        layer.weight = nn.Parameter(FLOAT8, requires_grad=False)
        layer.weight_scale = nn.Parameter(torch.tensor([1.001]))
        return nn.Sequential(layer)

    [layer] = load_model(make, write(make().state_dict()), "cpu", dtype="bfloat16", budget=budget)
    dtypes = [parameter.dtype for parameter in (layer.weight, layer.weight_scale, layer.bias)]
    assert dtypes == [torch.float8_e4m3fn, torch.float32, torch.bfloat16]


class WithDerivedAttribute(nn.Linear):
    def __init__(self):
        super().__init__(2, 2)
        self.transposed = self.weight.t()


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"model_or_function": "Net"}, TypeError, "not str"),
        ({"model_or_function": dict}, TypeError, "returned dict"),
        ({"model_or_function": lambda: nn.LazyLinear(2)}, ValueError, "'weight' .* lazy"),
        ({"model_or_function": WithDerivedAttribute}, ValueError, "'transposed' .* no values"),
        ({"path": "absent"}, FileNotFoundError, "absent"),
        ({"place": "pinned"}, ValueError, "not in pinned"),
        ({"dtype": torch.int8}, ValueError, "not int8"),
        ({"budget": 1e9}, TypeError, "whole number"),
        ({"budget": -1}, ValueError, "cannot be -1"),
        ({"budget": 100}, MemoryError, "'embed.weight' takes 320 and .* 32. Give at least 352"),
        ({"map": True}, ValueError, "only with a `budget`"),
        ({"rename": {}}, TypeError, "not dict"),
        ({"rename": len}, TypeError, "gave 12 for 'embed.weight'"),
    ],
)
def test_bad_arguments_are_refused(saved, write, arguments, error, message):
    good = {"model_or_function": Net, "path": write(saved.state_dict()), "place": "cpu"}
    with pytest.raises(error, match=message):
        load_model(**good | arguments)


@pytest.fixture(scope="module")
def two_tensors(tmp_path_factory):
    tensors = dict(zip("ab", torch.arange(48.0).view(2, 2, 3, 4), strict=True))
    path = tmp_path_factory.mktemp("layouts") / "model.safetensors"
    pl.save(tensors, path)
    return tensors, pl.CheckpointReader(path)


STEPS = [
    lambda a, b, dim: (torch.cat([a, b], dim), torch.cat([b, a], dim=dim)),
    lambda a, b, dim: (torch.stack([a, b], dim), torch.stack([b, b], dim=dim)),
    lambda a, b, dim: (torch.chunk(a, 2, dim=dim)[-1], b.chunk(2, dim)[-1]),
    lambda a, b, dim: (torch.split(a, 2, dim=dim)[0], b.narrow(dim, 0, min(2, b.size(dim)))),
    lambda a, b, dim: (torch.transpose(a, dim0=0, dim1=dim).contiguous(), b.transpose(dim, 0)),
    lambda a, b, dim: (a.squeeze(dim), b.squeeze(dim)) if a.ndim > 1 else (a, b),
]


@given(st.lists(st.tuples(st.sampled_from(STEPS), st.integers(0, 99)), max_size=5))
def test_a_layout_reads_what_the_same_calls_make_of_tensors(two_tensors, steps):
    tensors, reader = two_tensors
    real = tuple(tensors.values())
    layouts = tuple(Layout.stored(name, (2, 3, 4)) for name in tensors)
    for step, number in steps:
        dim = number % (2 * real[0].ndim) - real[0].ndim
        real, layouts = step(*real, dim), step(*layouts, dim)
    for layout, expected in zip(layouts, real, strict=True):
        result = torch.full(layout.shape, -1.0)
        reader.read_into(layout.requests(result))
        assert torch.equal(result, expected)
