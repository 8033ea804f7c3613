"""Models of transformers, with inputs for each."""

import torch
import transformers as tf
from huggingface_hub import snapshot_download

MIB = 1 << 20
TOKENS = torch.arange(100, 112).view(2, 6)


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


TEXT = {"input_ids": TOKENS}
IMAGE = {"pixel_values": noise(1, 3, 224, 224)}
SOUND = {"input_features": noise(1, 80, 3000), "decoder_input_ids": TOKENS[:1]}
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MIXTRAL = "generated Mixtral"

# The class, the inputs and a budget. In float32, each model is larger than its budget.
MODELS = {
    SMOL: (tf.AutoModelForCausalLM, TEXT, 160 * MIB),
    "openai-community/gpt2": (tf.AutoModelForCausalLM, TEXT, 176 * MIB),
    "google/flan-t5-small": (
        tf.AutoModelForSeq2SeqLM,
        TEXT | {"decoder_input_ids": TOKENS},
        80 * MIB,
    ),
    "openai/whisper-tiny": (tf.AutoModelForSpeechSeq2Seq, SOUND, 88 * MIB),
    "microsoft/resnet-50": (tf.AutoModelForImageClassification, IMAGE, 24 * MIB),
    "google/vit-base-patch16-224": (tf.AutoModelForImageClassification, IMAGE, 48 * MIB),
    MIXTRAL: (tf.AutoModelForCausalLM, TEXT, 32 * MIB),
}


def download(name):
    return snapshot_download(
        name, allow_patterns=["*.json", "model.safetensors", "*.txt", "*.model"]
    )


def builder(auto, folder):
    config = tf.AutoConfig.from_pretrained(folder)
    return lambda: auto.from_config(config)
