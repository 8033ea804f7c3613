"""save_state and load_state in one process."""

import collections
import copy
import enum
import json
import os
import random
import struct
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from processes import run
from torch import nn

import paddle_lite as pl
from paddle_lite.torch import load_model, load_state, release_snapshot, save_state

SHARD = "shard-00001-model-00001-of-00001.safetensors"
STORED = Path(__file__).parents[2] / "framework" / "training" / "stored_states"


@pytest.fixture
def path(tmp_path):
    yield tmp_path / "state"
    release_snapshot()


def assert_same(actual, expected):
    assert type(actual) is type(expected)
    if isinstance(expected, torch.Tensor):
        torch.testing.assert_close(actual, expected, rtol=0, atol=0)
    elif isinstance(expected, np.ndarray):
        np.testing.assert_array_equal(actual, expected, strict=True)
    elif isinstance(expected, dict):
        assert_same(list(actual.items()), list(expected.items()))
    elif isinstance(expected, list | tuple):
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair)
    else:
        assert actual == expected if isinstance(expected, set) else repr(actual) == repr(expected)


def net(seed, dtype=torch.float32):
    torch.manual_seed(seed)
    layers = (nn.Linear(6, 5), nn.BatchNorm1d(5), nn.Dropout(), nn.Linear(5, 3))
    return nn.Sequential(*layers).to(dtype)


def train(model, optimizer, steps, scheduler=None):
    def loss():
        optimizer.zero_grad()
        value = model(torch.randn(8, 6, dtype=next(model.parameters()).dtype)).square().mean()
        value.backward()
        return value

    for _ in range(steps):
        optimizer.step(loss)
        if scheduler:
            scheduler.step()


# Keys whose dotted names collide, or look like those that the format makes.
KEYS = st.sampled_from(
    ["a", "b", "a.b", "a~", "", "1", 1, 2.5, None, (1, "a"), b"a", "\udc80", "a@rank0"]
    + ["__metadata__", "paddle_lite.state", "paddle_lite.format", "é\n\0"]
)
LEAVES = st.one_of(
    KEYS,
    st.booleans(),
    st.integers(),
    st.floats(),
    st.complex_numbers(),
    st.sets(st.integers(), max_size=3),
    st.sampled_from([np.float32(0.1), np.uint64(2**64 - 1), torch.Size([2]), torch.bfloat16]),
    st.integers(0, 3).map(lambda n: torch.arange(n)),
    st.integers(0, 3).map(lambda n: np.full((n,) * n, n, np.uint16)),
)
TREES = st.recursive(
    LEAVES,
    lambda inner: st.one_of(
        st.lists(inner, max_size=3),
        st.lists(inner, max_size=3).map(tuple),
        st.dictionaries(KEYS, inner, max_size=4),
        st.dictionaries(KEYS, inner, max_size=2).map(collections.OrderedDict),
    ),
    max_leaves=12,
)


@settings(max_examples=100)
@given(st.dictionaries(KEYS, TREES, max_size=5))
def test_any_nesting_comes_back_as_it_was(tmp_path_factory, state):
    path = tmp_path_factory.getbasetemp() / "nested"
    save_state(state, path, keep_snapshot=False).wait()
    assert_same(load_state({}, path), state)


def test_names_that_collide_stay_apart(path):
    values = [torch.tensor(i) for i in range(5)]
    state = {"a.b": values[0], "a": {"b": values[1]}, 1: values[2], "1": values[3], "": values[4]}
    save_state(state, path)
    assert_same(load_state({}, path), state)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64])
@pytest.mark.parametrize("name", ["AdamW", "NAdam", "ASGD", "Adafactor", "RMSprop", "LBFGS", "SGD"])
def test_a_new_job_goes_on_with_the_same_bits(path, name, dtype):
    def job(seed):
        model = net(seed, dtype)
        options = {"LBFGS": {"max_iter": 2}, "SGD": {"momentum": 0.9}}.get(name, {})
        optimizer = getattr(torch.optim, name)(model.parameters(), lr=0.01, **options)
        scheduler = torch.optim.lr_scheduler.MultiStepLR(optimizer, [1, 3])
        return {"model": model, "optimizer": optimizer, "scheduler": scheduler}

    first = job(0)
    train(steps=2, **first)
    save_state({**first, "random": torch.default_generator, "step": 2}, path)
    train(steps=3, **first)

    second = job(1)
    addresses = [parameter.data_ptr() for parameter in second["model"].parameters()]
    assert load_state({**second, "random": torch.default_generator}, path) == {"step": 2}
    train(steps=3, **second)
    assert addresses == [parameter.data_ptr() for parameter in second["model"].parameters()]
    for key in first:
        assert_same(second[key].state_dict(), first[key].state_dict())


def test_generators_states_come_back(path):
    generator = np.random.default_rng(1)
    np.random.seed(1)
    np.random.rand()
    states = [random.getstate(), np.random.get_state(), generator.bit_generator.state]
    save_state({"states": states, "torch": torch.get_rng_state()}, path)
    draw = lambda: (random.random(), np.random.rand(), generator.random(), torch.rand(1))  # noqa: E731
    expected = draw()
    filled = {"states": [None, np.random.RandomState(5).get_state(), {}], "torch": None}
    load_state(filled, path)
    for state in (load_state({}, path), filled):
        random.setstate(state["states"][0])
        np.random.set_state(state["states"][1])
        generator.bit_generator.state = state["states"][2]
        torch.set_rng_state(state["torch"])
        assert draw() == expected


def test_an_optimizers_parameters_are_matched_by_name(path):
    model = net(0)
    optimizer = torch.optim.Adam(model.parameters())
    train(model, optimizer, 1)
    save_state({"optimizer": optimizer, "model": torch.compile(model)}, path)
    other = net(1, torch.float64)
    backwards = torch.optim.Adam(reversed(list(other.parameters())))
    load_state({"optimizer": backwards, "model": nn.DataParallel(other)}, path)
    for old, new in zip(model.parameters(), other.parameters(), strict=True):
        assert_same(new.detach(), old.detach().double())
        assert_same(backwards.state[new]["exp_avg"], optimizer.state[old]["exp_avg"].double())

    with pytest.raises(ValueError, match=r"saved with shape \(5, 6\), but its parameter has"):
        load_state({"optimizer": backwards}, path)

    # Without the module there are only positions, and a used optimizer keeps its tensors.
    mean = optimizer.state[model[0].bias]["exp_avg"]
    expected = mean.clone()
    train(model, optimizer, 1)
    assert load_state({"optimizer": optimizer}, path, rest=False) == {}
    assert optimizer.state[model[0].bias]["exp_avg"].data_ptr() == mean.data_ptr()
    assert_same(mean, expected)


def test_wrappers_within_a_module_leave_no_trace_in_its_names(path):
    inner = net(0)
    save_state(nn.ModuleDict({"module": nn.DataParallel(torch.compile(inner))}), path)
    plain = nn.ModuleDict({"module": net(1)})
    load_state(plain, path)
    assert_same(plain["module"].state_dict(), inner.state_dict())


def test_only_an_absent_state_is_a_file_not_found_error(path):
    class Loader(Best):
        def load_state_dict(self, state):
            open(path / "data").close()

    save_state({"loader": Loader()}, path)
    with pytest.raises(RuntimeError, match="No such file.*data"):
        load_state({"loader": Loader()}, path)
    with pytest.raises(ValueError, match="subfolder"):
        load_state({}, path.parent)
    (path.parent / "empty").mkdir()
    with pytest.raises(FileNotFoundError):
        load_state({}, path.parent / "empty")


def test_a_save_before_the_first_step_resumes(path):
    model = net(0)
    state = {"loss": nn.MSELoss(), "optimizer": torch.optim.Adam(model.parameters(), lr=0.5)}
    save_state({**state, "model": model}, path)
    optimizer = torch.optim.Adam(model.parameters())
    load_state({"loss": nn.MSELoss(), "optimizer": optimizer, "model": model}, path)
    assert optimizer.param_groups[0]["lr"] == 0.5


class Best:
    """A new one has one tensor under both names."""

    def __init__(self):
        self.best = self.last = torch.zeros(2)
        self.seen = torch.zeros(0)

    def state_dict(self):
        return dict(vars(self))

    def load_state_dict(self, state):
        vars(self).update(state)


class Counted(nn.Linear):
    count = 0

    def get_extra_state(self):
        return {"count": self.count}

    def set_extra_state(self, state):
        self.count = state["count"]


def test_objects_get_their_state_through_their_own_methods(path):
    best, counted = Best(), Counted(2, 2)
    best.last, best.seen, counted.count = torch.ones(2), torch.arange(3), 4
    observer = torch.ao.quantization.PerChannelMinMaxObserver()
    observer(torch.rand(3, 2))
    saved = {"best": best, "modules": [counted, observer, nn.Linear(3, 2), 7]}
    save_state(saved, path)
    modules = [Counted(2, 2), torch.ao.quantization.PerChannelMinMaxObserver(), nn.LazyLinear(2)]
    fresh = {"best": Best(), "modules": modules}
    assert load_state(fresh, path) == {"modules": [*modules, 7]}
    assert_same(vars(fresh["best"]), vars(best))
    for new, old in zip(modules, saved["modules"], strict=False):
        assert_same(new.state_dict(), old.state_dict())


def test_tensors_are_filled_and_plain_values_set(path):
    matrix = torch.arange(6.0).view(2, 3)
    save_state({"a": {"m": matrix, "step": 5}, "n": np.arange(3), "t": matrix, "x": 1}, path)
    state = {"a": {"m": torch.zeros(3, 2, dtype=torch.half).T, "step": 0}, "n": np.zeros(3)}
    rest = load_state(state, path)
    assert_same(state, {"a": {"m": matrix.half(), "step": 5}, "n": np.arange(3.0)})
    assert_same(rest, {"a": {"step": 5}, "t": matrix, "x": 1})
    rest = load_state({}, path)
    assert rest["t"] is rest["a"]["m"]


Point = collections.namedtuple("Point", "x")


@pytest.mark.parametrize(
    "value, error, words",
    [
        (object(), TypeError, r"state\['a'\]\[1\] is of type object"),
        ({"f": print}, TypeError, r"state\['a'\]\[1\]\['f'\] is of type builtin"),
        (Point(1), TypeError, r"\[1\] is of type test_state.Point"),
        (enum.IntEnum("E", "A").A, TypeError, r"\[1\] is of type .*E,"),
        ({torch.ones(1): 1}, TypeError, r"\[1\] has a key of type Tensor"),
        (torch.ones(1, device="meta"), TypeError, r"\[1\] is a meta"),
        (torch.ones(1).to_sparse(), TypeError, r"\[1\] is a sparse"),
        (nn.LazyLinear(1), TypeError, r"\[1\]\['weight'\] is a meta or lazy"),
        (np.array(["text"]), TypeError, r"\[1\] is an array of <U4"),
        (torch.ones(1, dtype=torch.complex128), NotImplementedError, "'a.1'"),
        ("x" * 16_000_001, ValueError, r"\['a'\]\[1\] takes"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_anything_else_is_refused_by_its_path(path, value, error, words):
    with pytest.raises(error, match=words):
        save_state({"a": [torch.ones(1), value]}, path)
    assert os.listdir(path.parent) == []


def test_a_cycle_and_swapped_arguments_are_refused(path):
    cycle = {"t": torch.ones(1)}
    cycle["again"] = cycle
    with pytest.raises(ValueError, match="holds itself"):
        save_state(cycle, path)
    for call in (save_state, load_state):
        with pytest.raises(TypeError, match="state comes first"):
            call(path, {})


def test_a_state_that_does_not_match_changes_nothing(path):
    with pytest.raises(FileNotFoundError):
        load_state({}, path)
    model = net(0)
    save_state({"model": model, "optimizer": torch.optim.SGD(model.parameters()), "n": 1}, path)
    other = net(1)
    before = copy.deepcopy(other.state_dict())
    wider = nn.Sequential(nn.Linear(6, 9), *other[1:])
    for state, words in [
        ({"model": other, "absent": 0}, "has 'absent', which the saved state lacks"),
        ({"model": other, "n": torch.ones(1)}, r"state\['n'\] is of type Tensor"),
        ({"model": wider}, r"\['0.weight'\] has shape \(9, 6\), but was saved with \(5, 6\)"),
        ({"model": other[:2]}, r"lacks '3.bias', '3.weight'"),
        ({"model": nn.Sequential(*other, nn.Linear(1, 1))}, "has '4.weight', '4.bias'"),
        ({"model": other, "optimizer": torch.optim.SGD(other[0].parameters())}, r"\[2\] param"),
        ({"model": other, "optimizer": torch.optim.Adam(other.parameters())}, "'betas', 'eps'"),
    ]:
        with pytest.raises(ValueError, match=words):
            load_state(state, path)
        assert_same(other.state_dict(), before)


def test_damage_is_not_taken_for_an_absent_state(path):
    save_state({"w": torch.ones(100_000)}, path).wait()
    with open(path / SHARD, "r+b") as file:
        file.seek(300_000)
        file.write(b"\1")
    with pytest.raises(ValueError, match=f"{SHARD}': it is damaged"):
        load_state({}, path)
    os.remove(path / SHARD)
    with pytest.raises(ValueError, match=f"{SHARD}' is missing"):
        load_state({}, path)


def test_other_readers_take_the_files(path):
    model = net(0)
    save_state(model, path).wait()
    assert_same(safetensors.torch.load_file(path / SHARD)["0.weight"], model[0].weight.detach())
    assert_same(load_model(lambda: net(1), path, "cpu").state_dict(), model.state_dict())
    content = (path / SHARD).read_bytes()
    manifest = json.loads((path / "paddle_lite_state.json").read_text())
    assert manifest["tensors"]["0.weight"] == {"dtype": "float32", "shape": [5, 6]}
    assert manifest["files"][SHARD]["header_bytes"] == 8 + struct.unpack_from("<Q", content)[0]
    # One file with the same tensors and metadata is as good a state.
    reader = pl.CheckpointReader(path)
    pl.save(reader.read_all("cpu"), path.parent / "one.safetensors", metadata=reader.metadata)
    other = net(2)
    assert load_state(other, path.parent / "one.safetensors") == {}
    assert_same(other.state_dict(), model.state_dict())


def test_the_snapshot_stays_until_it_is_released(path):
    release_snapshot()
    before = pl.memory_stats("cpu").allocated
    save_state({"w": torch.ones(1 << 20)}, path).wait()
    assert pl.memory_stats("cpu").allocated - before == 4 << 20
    release_snapshot()
    assert pl.memory_stats("cpu").allocated == before


@pytest.mark.parametrize(
    "ending",
    [
        "save()",
        "import atexit; atexit.register(save)",
        # Such a child runs no exit handler.
        "import multiprocessing as m; p = m.get_context('fork').Process(target=save); p.start()",
    ],
)
def test_an_exit_finishes_the_save(path, ending):
    run(f"""
        import torch
        from paddle_lite.torch import save_state
        save = lambda: save_state({{"w": torch.empty(20_000_000), "step": 3}}, {str(path)!r})
        {ending}
    """)
    assert load_state({"step": 0}, path, rest=False) == {"step": 3}
    assert os.listdir(path.parent) == ["state"]


@pytest.mark.parametrize("interrupted", ["save(2)", "load()"])
def test_a_load_waits_for_the_save_also_after_ctrl_c(path, interrupted):
    run(f"""
        import contextlib, signal, time, torch
        from paddle_lite.torch import load_state, release_snapshot, save_state
        weight = torch.ones(60_000_000)
        save = lambda step: save_state({{"w": weight, "step": step}}, {str(path)!r})
        load = lambda: load_state({{"step": 0}}, {str(path)!r}, rest=False)
        save_state({{"step": 1}}, {str(path)!r}).wait()
        if {interrupted!r} == "load()":
            save(2)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        with contextlib.suppress(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.015)
            {interrupted}
            time.sleep(60)
        loaded = load()
        release_snapshot()  # That waits too.
        assert loaded == load()
    """)


def test_version_1_opens():
    """Two ranks saved it with the first release that could, and it never changes."""
    model = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3))
    optimizer = torch.optim.AdamW(model.parameters())
    state = {"model": model, "optimizer": optimizer}
    rest = load_state(state, STORED / "version1_torch", per_rank="first")
    assert_same(model[0].weight.detach(), torch.arange(6.0).view(3, 2))
    assert_same(model[1].running_mean, torch.full((3,), 10.0))
    assert_same(optimizer.state[model[0].bias]["exp_avg"], torch.full((3,), 0.5))
    assert optimizer.param_groups[0]["betas"] == (0.5, 0.75)
    plain = {1: (b"\0", 2j, {3}, np.float32(0.5)), "1": collections.Counter(a=2)}
    assert_same(
        rest, {"position": 100, "plain": plain, "a.b": np.arange(2), "a": {"b": [np.zeros(1)]}}
    )
