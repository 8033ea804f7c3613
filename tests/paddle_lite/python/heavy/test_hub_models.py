"""load_model on models of transformers, against from_pretrained."""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import safetensors.torch
import torch
import transformers as tf
from hub_models import MIB, MIXTRAL, MODELS, SMOL, builder, download
from transformers import conversion_mapping
from transformers import core_model_loading as loading

from paddle_lite.torch import load_model, weight_cache

pytestmark = pytest.mark.filterwarnings("error:The module has no use")
either_way = pytest.mark.parametrize("budget", [None, MIB])
CAUSAL = tf.AutoModelForCausalLM
TINY = {
    "vocab_size": 128,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
}


def generate_folder(folder, auto, config):
    torch.manual_seed(0)
    auto.from_config(config).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def folder_of(tmp_path_factory):
    # Past ten experts, the keys' sorted order is not the experts'.
    sizes = {"hidden_size": 256, "intermediate_size": 512, "num_hidden_layers": 6}
    config = tf.MixtralConfig(**TINY | sizes, num_local_experts=12)
    mixtral = generate_folder(tmp_path_factory.mktemp("mixtral"), CAUSAL, config)
    return lambda name: mixtral if name == MIXTRAL else download(name)


def assert_same_tensors(model, expected):
    def tensors(module):
        return module.state_dict() | dict(module.named_buffers())

    ours, theirs = tensors(model), tensors(expected)
    assert ours.keys() == theirs.keys()
    for name, value in ours.items():
        assert value.dtype == theirs[name].dtype and torch.equal(value, theirs[name]), name
    assert len(list(model.parameters())) == len(list(expected.parameters()))
    assert model.all_tied_weights_keys == expected.all_tied_weights_keys
    assert model.config.dtype == expected.config.dtype and not model.training


@pytest.mark.parametrize("name", MODELS)
@torch.no_grad()
def test_it_gives_transformers_outputs(folder_of, name):
    auto, inputs, some = MODELS[name]
    folder = folder_of(name)
    expected = auto.from_pretrained(folder, dtype=torch.float32)
    logits = expected(**inputs).logits
    assert some < sum(parameter.nbytes for parameter in expected.parameters())
    for budget in (None, some):
        model = load_model(builder(auto, folder), folder, "cpu", dtype="float32", budget=budget)
        assert_same_tensors(model, expected)
        torch.testing.assert_close(model(**inputs).logits, logits, rtol=1e-4, atol=1e-4)
        if model.can_generate():
            assert model.generation_config == expected.generation_config
            prompt = {key: x for key, x in inputs.items() if key != "decoder_input_ids"}
            tokens = [x.generate(**prompt, max_new_tokens=3) for x in (model, expected)]
            assert torch.equal(*tokens)
    assert weight_cache(model).stats().peak_bytes <= some


def test_smollm_generates_under_a_third_of_its_size():
    folder = download(SMOL)
    expected = CAUSAL.from_pretrained(folder, dtype=torch.float32)
    budget = sum(parameter.nbytes for parameter in expected.parameters()) // 3
    # The model's folder in the hub's cache serves as well as its snapshot.
    path = Path(folder).parents[1]
    model = load_model(builder(CAUSAL, folder), path, "cpu", dtype=torch.float32, budget=budget)
    assert model.generation_config == expected.generation_config
    chat = [{"role": "user", "content": "What is a tensor?"}]
    prompt = tf.AutoTokenizer.from_pretrained(folder).apply_chat_template(
        chat, add_generation_prompt=True, return_tensors="pt"
    )
    ours, theirs = (x.generate(**prompt, max_new_tokens=24) for x in (model, expected))
    assert torch.equal(ours, theirs) and ours.shape[1] == prompt["input_ids"].shape[1] + 24
    assert weight_cache(model).stats().peak_bytes <= budget


def test_the_manuals_example_runs(capsys):
    page = (Path(__file__).parents[4] / "docs" / "models.md").read_text()
    examples = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    [example] = [example for example in examples if "transformers" in example]
    exec(example, {})
    assert "Paris" in capsys.readouterr().out


@pytest.mark.parametrize("name", MODELS)
def test_the_resident_size_follows_the_budget(folder_of, name):
    job = [sys.executable, Path(__file__).with_name("resident_job.py"), name, folder_of(name)]
    # By default glibc keeps freed activations, by an amount that differs from run to run.
    variables = os.environ | {"MALLOC_MMAP_THRESHOLD_": "131072"}

    def growth(what):
        return int(subprocess.check_output([*job, what], env=variables, timeout=240))

    budget = MODELS[name][2]
    with ThreadPoolExecutor() as threads:
        activations, mapped = threads.map(growth, ["activations", "map"])
    read = growth("read")  # Alone, as it takes the file out of the page cache.
    print(
        f"{name}: budget {budget // MIB}, activations {activations // MIB}, "
        f"growth {read // MIB}, with map {mapped // MIB} MiB"
    )
    assert max(read, mapped) <= budget + activations + 32 * MIB


T5 = tf.T5Config(vocab_size=128, d_model=32, d_kv=8, d_ff=48, num_layers=1, num_heads=4)
MARIAN = tf.MarianConfig(
    vocab_size=128, d_model=32, encoder_layers=1, decoder_layers=1, pad_token_id=0
)
# The class that saves, the class that loads, and the config.
CASES = {
    "layers that stay float32": (tf.AutoModelForSeq2SeqLM, tf.AutoModelForSeq2SeqLM, T5),
    "parameters that are not saved": (tf.AutoModelForSeq2SeqLM, tf.AutoModelForSeq2SeqLM, MARIAN),
    "a buffer that follows the dtype": (CAUSAL, CAUSAL, tf.GemmaConfig(**TINY, dtype="bfloat16")),
    "a prefix to add": (tf.AutoModel, CAUSAL, tf.LlamaConfig(**TINY, tie_word_embeddings=True)),
    "a prefix to drop": (CAUSAL, tf.AutoModel, tf.LlamaConfig(**TINY, tie_word_embeddings=True)),
}


@either_way
@pytest.mark.parametrize("dtype", [None, torch.float16, torch.float32])
@pytest.mark.parametrize("on_meta", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_it_follows_transformers_rules(tmp_path, case, on_meta, dtype, budget):
    saving, auto, config = CASES[case]
    make = builder(auto, generate_folder(tmp_path, saving, config))
    with torch.device("meta"):
        source = make() if on_meta else make
    model = load_model(source, tmp_path, "cpu", dtype=dtype, budget=budget)
    assert_same_tensors(model, auto.from_pretrained(tmp_path, dtype=dtype))


def test_a_dtype_does_not_reach_the_callers_config(tmp_path):
    make = builder(CAUSAL, generate_folder(tmp_path, CAUSAL, tf.LlamaConfig(**TINY)))
    model = load_model(make, tmp_path, "cpu", dtype="bfloat16")
    assert model.config is model.model.layers[0].mlp.config
    assert (model.config.dtype, make().dtype) == (torch.bfloat16, torch.float32)


def test_nor_does_the_dtype_that_the_constructor_chose(tmp_path):
    generate_folder(tmp_path, CAUSAL, tf.LlamaConfig(**TINY, dtype="bfloat16"))
    config = tf.AutoConfig.from_pretrained(tmp_path)
    model = load_model(lambda: tf.LlamaForCausalLM(config), tmp_path, "cpu")
    assert (model.config.dtype, config.dtype) == (torch.float32, torch.bfloat16)


def test_from_pretrained_as_the_function_points_to_from_config(tmp_path):
    generate_folder(tmp_path, CAUSAL, tf.LlamaConfig(**TINY))
    with pytest.raises(ValueError, match="use from_config"):
        load_model(lambda: CAUSAL.from_pretrained(tmp_path), tmp_path, "cpu")


def edit(folder, change):
    path = folder / "model.safetensors"
    state = change(safetensors.torch.load_file(path))
    safetensors.torch.save_file(
        {k: v.contiguous() for k, v in state.items() if v is not None}, path
    )


@either_way
@pytest.mark.parametrize("offset", [0, 1])
def test_a_tie_is_parted_if_the_files_values_differ(tmp_path, offset, budget):
    generate_folder(tmp_path, CAUSAL, tf.LlamaConfig(**TINY, tie_word_embeddings=True))
    edit(tmp_path, lambda x: x | {"lm_head.weight": x["model.embed_tokens.weight"] + offset})
    for source in (builder(CAUSAL, tmp_path), builder(CAUSAL, tmp_path)()):
        model = load_model(source, tmp_path, "cpu", budget=budget)
        assert (model.lm_head.weight is model.model.embed_tokens.weight) == (offset == 0)
        assert_same_tensors(model, CAUSAL.from_pretrained(tmp_path))


EXPERT = "model.layers.1.block_sparse_moe.experts.2"


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({f"{EXPERT}.w1.weight": None}, ValueError, "layers.1.*gate_up_proj' with Concatenate"),
        ({f"{EXPERT}.w2.weight": None}, ValueError, r"layers.1.*down_proj' has shape \[8,"),
        ({"model.norm.weight": None}, KeyError, "lacks 'model.norm.weight'"),
        ({"norm.weight": torch.ones(32)}, ValueError, "both stand for 'model.norm.weight'"),
    ],
)
def test_an_incomplete_or_ambiguous_file_is_refused(tmp_path, changes, error, message):
    edit(generate_folder(tmp_path, CAUSAL, tf.MixtralConfig(**TINY)), lambda x: x | changes)
    with pytest.raises(error, match=message):
        load_model(builder(CAUSAL, tmp_path), tmp_path, "cpu")


def use_converter(monkeypatch, *arguments):
    table = [loading.WeightConverter(*arguments)]
    monkeypatch.setattr(conversion_mapping, "get_model_conversion_mapping", lambda model: table)


@either_way
def test_a_fused_and_transposed_tensor_is_cut_apart(tmp_path, monkeypatch, budget):
    expected = CAUSAL.from_pretrained(generate_folder(tmp_path, CAUSAL, tf.LlamaConfig(**TINY)))

    def fuse(state):
        for mlp in ("model.layers.0.mlp", "model.layers.1.mlp"):
            halves = [state.pop(f"{mlp}.{half}_proj.weight") for half in ("gate", "up")]
            state[f"{mlp}.fused.weight"] = torch.cat(halves).t()
        return state

    edit(tmp_path, fuse)
    steps = [loading.Transpose(), loading.Chunk(dim=0)]
    use_converter(monkeypatch, "fused.weight", ["gate_proj.weight", "up_proj.weight"], steps)
    model = load_model(builder(CAUSAL, tmp_path), tmp_path, "cpu", budget=budget)
    assert_same_tensors(model, expected)


@pytest.mark.parametrize("step", [loading.Interleave(), loading.PermuteForRope()], ids=repr)
def test_a_conversion_that_we_lack_is_refused_by_name(tmp_path, monkeypatch, step):
    generate_folder(tmp_path, CAUSAL, tf.LlamaConfig(**TINY))
    use_converter(monkeypatch, "q_proj.weight", "q_proj.weight", [step])
    with pytest.raises(NotImplementedError, match=f"q_proj.weight' with {type(step).__name__},"):
        load_model(builder(CAUSAL, tmp_path), tmp_path, "cpu")
