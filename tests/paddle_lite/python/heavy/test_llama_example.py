"""The C++ llama example beside transformers, on a real model."""

import os
import subprocess
from pathlib import Path

import pytest
import torch
from huggingface_hub import snapshot_download
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig, LlamaForCausalLM

ROOT = Path(__file__).resolve().parents[4]
BUILD = ROOT / "build" / "default"
MIB = 1 << 20
NEW_TOKENS = 24


@pytest.fixture(scope="module")
def llama():
    if not (BUILD / "build.ninja").exists():
        subprocess.run(["cmake", "-S", ROOT, "--preset", "default"], check=True)
    subprocess.run(["cmake", "--build", BUILD, "--target", "llama"], check=True)
    return BUILD / "bin" / "llama"


def greedy(model, prompt):
    text = model.generate(torch.tensor([prompt]), max_new_tokens=NEW_TOKENS, do_sample=False)
    return text[0, len(prompt) :].tolist()


def decode(llama, folder, prompt, *options):
    """The tokens, and the process's peak RSS.

    A child's ru_maxrss starts at its parent's, so this reads VmHWM for as long as there is one.
    """
    command = [llama, f"--model={folder}", f"--prompt={','.join(map(str, prompt))}", *options]
    peak = 0
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        output = b""
        while piece := os.read(process.stdout.fileno(), 4096):
            output += piece
            status = Path(f"/proc/{process.pid}/status").read_text()
            if "VmHWM:" in status:
                peak = int(status.split("VmHWM:")[1].split()[0]) << 10
    assert process.returncode == 0
    return [int(word) for word in output.split()], peak


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """A model with Llama 3's rope and a head of its own, and the folder that it is saved in."""
    rope = {"rope_type": "llama3", "rope_theta": 500.0, "factor": 8.0, "low_freq_factor": 1.0}
    rope |= {"high_freq_factor": 4.0, "original_max_position_embeddings": 64}
    config = LlamaConfig(
        vocab_size=256,
        hidden_size=64,
        intermediate_size=96,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        head_dim=32,
        initializer_range=0.2,
        rope_parameters=rope,
        eos_token_id=None,
    )
    torch.manual_seed(0)
    model = LlamaForCausalLM(config).eval()
    folder = tmp_path_factory.mktemp("tiny")
    model.save_pretrained(folder, max_shard_size="200KB")
    return model, folder


def test_a_sharded_llama_3_as_transformers_saves_it(llama, tiny):
    model, folder = tiny
    prompt = list(range(3, 200, 5))
    tokens, _ = decode(llama, folder, prompt, f"--new_tokens={NEW_TOKENS}", "--budget_mb=0.125")
    assert tokens == greedy(model, prompt)


def test_smollm2_under_a_third_of_its_size(llama, tiny):
    patterns = ["*.json", "model.safetensors", "*.txt", "*.model"]
    folder = snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=patterns)
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    config = model.config
    budget_mb = 4 * model.num_parameters() // 3 // MIB
    # The program, its libraries and its threads, with next to no weights.
    _, idle = decode(llama, tiny[1], [1], "--new_tokens=1000")

    def check(question):
        chat = [{"role": "user", "content": question}]
        prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
        options = (f"--new_tokens={NEW_TOKENS}", f"--budget_mb={budget_mb}")
        tokens, peak = decode(llama, folder, prompt, *options)
        assert tokens == greedy(model, prompt)

        # The keys and values, a layer's widest tensors, and the logits and their copy.
        cached = 2 * config.num_hidden_layers * config.num_key_value_heads * config.head_dim
        in_a_layer = 2 * config.intermediate_size + 3 * config.hidden_size
        floats = (len(prompt) + NEW_TOKENS) * (cached + in_a_layer) + 2 * config.vocab_size
        print(f"RSS grew by {(peak - idle) / MIB:.1f} MiB, with a budget of {budget_mb} MiB")
        assert budget_mb * MIB / 2 < peak - idle <= (budget_mb + 32) * MIB + 4 * floats
        return tokens

    assert len(check("Explain how a rainbow forms.")) == NEW_TOKENS
    assert check("What is the capital of France?")[-1] == config.eos_token_id
