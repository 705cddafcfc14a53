"""Tiny backbones with random weights, in folders like those of the Hugging Face hub."""

import json

import timm
import torch
from safetensors.torch import save_file


def save_timm(folder, architecture, side, **arguments):
    torch.manual_seed(0)
    module = timm.create_model(architecture, **arguments)
    published = {**module.pretrained_cfg, "input_size": [3, side, side], "mean": [0.13] * 3, "std": [0.3] * 3}
    config = {"architecture": architecture, "model_args": arguments, "pretrained_cfg": published}
    (folder / "config.json").write_text(json.dumps(config))
    save_file(module.state_dict(), folder / "model.safetensors")
    return str(folder)


def save_transformers_dinov2(folder):
    from transformers import BitImageProcessor, Dinov2Config, Dinov2Model

    sizes = {"hidden_size": 128, "num_hidden_layers": 1, "num_attention_heads": 1, "mlp_ratio": 1}
    Dinov2Model(Dinov2Config(image_size=14, patch_size=14, **sizes)).save_pretrained(folder)
    BitImageProcessor(image_mean=[0.13] * 3, image_std=[0.3] * 3).save_pretrained(folder)
    return str(folder)
