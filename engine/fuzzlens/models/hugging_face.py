"""Image classifiers of the `transformers` library, with their own preprocessing and labels. No remote code is run."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from fuzzlens.errors import ModelError, describe
from fuzzlens.lfs import refuse_pointer
from fuzzlens.messages import Fix, Message
from fuzzlens.models.network import Network
from fuzzlens.models.processors import quiet_transformers, require_transformers, with_config, with_processor
from fuzzlens.records import Fact
from fuzzlens.settings.model_options import HUGGING_FACE, LATEST_RULES
from fuzzlens.text import join_truncated

# A configuration may name a kernel on the hub for either of these. With None, the library takes one of its own.
NO_REMOTE_CODE: dict[str, Any] = {
    "trust_remote_code": False,
    "attn_implementation": None,
    "experts_implementation": None,
}


def from_hugging_face(source: str, options: Mapping[str, Any]) -> Network:
    """The network called `hf:NAME`, `hf:NAME@REVISION` or `hf:FOLDER`, or the one in the folder `source`."""
    require_transformers(source)
    name = source.removeprefix(HUGGING_FACE)
    revision = None
    if not os.path.isdir(name):  # noqa: PTH112 (pathlib's raises for an over-long name)
        name, _, revision = name.partition("@")
    module, processor, untrained = _load(source, name, revision or None)
    facts = [_provenance(name, revision)]
    rules = options.get("loading_rules", LATEST_RULES)
    if untrained:
        text = Message(
            f"{source} has no weights for {join_truncated(untrained, 3)}, so those are random.",
            Fix("give a model that was tuned for classification"),
            Fix("its checkpoint", "weights"),
        )
        if rules == LATEST_RULES and not options.get("weights"):
            raise ModelError(text)
        facts.append(Fact("Weights", text, doubtful=True))
    saved_names = _saved_names(module) if options.get("weights") else {}
    network = Network(source, module, facts=tuple(facts), rules=rules, saved_names=saved_names)
    network = with_config(network, module.config.to_dict())
    return with_processor(network, processor, getattr(module.config, "num_channels", 3), options)


def _load(source: str, name: str, revision: str | None) -> tuple[Any, Any, list[str]]:
    """The model, its image processor, and the names of the weights that its files lack."""
    from transformers import AutoImageProcessor, AutoModelForImageClassification

    def load(**options: Any) -> tuple[Any, Any, list[str]]:
        module, report = AutoModelForImageClassification.from_pretrained(
            name, revision=revision, dtype=torch.float32, output_loading_info=True, **options, **NO_REMOTE_CODE
        )
        processor = AutoImageProcessor.from_pretrained(name, revision=revision, trust_remote_code=False, **options)
        return module, processor, sorted(key for key in report["missing_keys"] if "num_batches_tracked" not in key)

    with quiet_transformers():
        # The copy on the disk comes first, so that a stored run keeps its model when the hub's moves on.
        with suppress(Exception):
            return load(local_files_only=True)
        try:
            return load()
        except Exception as error:
            if "trust_remote_code" in str(error):
                advice = "It needs code from its repository, which is never run. Load it yourself, in file.py:callable."
            elif os.path.isdir(name):  # noqa: PTH112
                for path in sorted(Path(name).iterdir()):
                    refuse_pointer(path, ModelError)
                advice = "Save both an image classifier and its image processor there, with save_pretrained."
            else:
                advice = "Check the connection, and that the name is that of an open image classifier."
            raise ModelError(f"Cannot load {source} ({describe(error)}). {advice}") from None


def _saved_names(module: Any) -> dict[str, str]:
    """The library renames some tensors as it loads them, and saves them under their old names again."""
    from transformers.core_model_loading import revert_weight_conversion

    state = module.state_dict()
    own_names = {tensor.data_ptr(): name for name, tensor in state.items()}
    saved = {name: tensor.data_ptr() for name, tensor in revert_weight_conversion(module, state).items()}
    return {name: own_names[address] for name, address in saved.items() if name not in state and address in own_names}


def _provenance(name: str, revision: str | None) -> Fact:
    from huggingface_hub import try_to_load_from_cache

    if os.path.isdir(name):  # noqa: PTH112
        return Fact("Weights", f"The weights are those in the folder {name}.")
    # The cache keeps each commit's files in a folder that is named after it.
    commit = Path(str(try_to_load_from_cache(name, "config.json", revision=revision or None))).parent.name
    return Fact("Weights", f"The weights are those of {name} on Hugging Face, at revision {commit}.")
