"""Models of the transformers library, against that library's own pipeline."""

import json

import pytest
import torch
import transformers

import fuzzlens
from fuzzlens.data import load_data
from fuzzlens.errors import ModelError
from fuzzlens.models import load_network
from fuzzlens.models.loading import ModelSpec
from fuzzlens.models.pixels import to_device
from fuzzlens.paths import ASSETS
from tests.helpers import CPU

PHOTOGRAPHS = sorted(str(path) for path in (ASSETS / "photos").rglob("*.jpg"))
NAMES = {0: "cat", 1: "dog, or wolf", 2: "bird"}


def save_tiny(folder, processor, architecture=transformers.ResNetForImageClassification):
    torch.manual_seed(0)
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], id2label=NAMES)
    architecture(config).save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


def probabilities_of(source):
    model, data = ModelSpec(source, convention="weighted").open_with_data(load_data("photos:sample"), CPU)
    return model, model.answer(to_device(data.images[:], CPU)).softmax(1)


def assert_as_in_the_pipeline(model, probabilities, name, tolerance):
    pipeline = transformers.pipeline("image-classification", name, device="cpu")
    answers = pipeline(PHOTOGRAPHS, top_k=1)
    assert len(answers) == len(probabilities) > 0
    for ours, (theirs,) in zip(probabilities, answers, strict=True):
        assert model.network.classes[ours.argmax()].endswith(theirs["label"])
        assert ours.max() == pytest.approx(theirs["score"], abs=tolerance)


@pytest.mark.parametrize(
    ("kind", "options", "expected"),
    [
        ("ConvNext", {"size": {"shortest_edge": 56}, "crop_pct": 0.875}, (56, "center", 0.875)),
        ("ViT", {"size": {"height": 48, "width": 48}}, (48, "squash", 1)),
        ("Bit", {"size": {"shortest_edge": 64}, "crop_size": {"height": 48, "width": 48}}, (48, "center", 0.75)),
    ],
)
def test_a_local_folder_is_read_with_its_own_processor_labels_and_neurons(tmp_path, kind, options, expected):
    folder = save_tiny(tmp_path / "model", getattr(transformers, f"{kind}ImageProcessor")(**options))
    model, probabilities = probabilities_of(f"hf:{folder}")
    network = model.network
    assert (network.shape[1], network.crop_mode, network.crop) == expected
    assert network.classes == tuple(NAMES.values())
    assert model.layers[-1].width == 3
    assert not any(fact.doubtful for fact in model.facts)
    assert_as_in_the_pipeline(model, probabilities, str(folder), tolerance=0.002)


def test_a_relative_folder_is_stored_whole_and_what_is_not_followed_is_a_warning(tmp_path, monkeypatch):
    processor = transformers.MobileViTImageProcessor(size={"shortest_edge": 40}, crop_size=32)  # it swaps red and blue
    save_tiny(tmp_path / "tuned", processor, architecture=transformers.ResNetModel)
    monkeypatch.chdir(tmp_path)
    card = fuzzlens.scorecard("tuned", torch.rand(4, 3, 32, 32), conditions="fog", device="cpu")
    assert card.settings.model == f"hf:{tmp_path / 'tuned'}"
    assert any("does something besides" in warning for warning in card.warnings)
    assert any("has no weights for classifier" in warning for warning in card.warnings)


def test_a_repositorys_own_code_is_never_run(tmp_path):
    (tmp_path / "remote.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    classes = {"AutoConfig": "remote.Config", "AutoModelForImageClassification": "remote.Model"}
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "unheard_of", "auto_map": classes}))
    with pytest.raises(ModelError, match="code from its repository, which is never run"):
        load_network(f"hf:{tmp_path}")
    assert not (tmp_path / "ran").exists()


def test_with_no_network_the_message_says_so(offline):
    with pytest.raises(ModelError, match="Check the connection"):
        load_network("hf:microsoft/resnet-18")


@pytest.mark.slow
@pytest.mark.downloads
def test_resnet_50_answers_as_in_the_pipeline_and_its_revision_is_recorded():
    model, probabilities = probabilities_of("hf:microsoft/resnet-50")
    assert_as_in_the_pipeline(model, probabilities, "microsoft/resnet-50", tolerance=0.03)
    (weights,) = (fact.text for fact in model.facts if fact.topic == "Weights")
    revision = weights.removesuffix(".").split()[-1]
    assert len(revision) == 40
    assert load_network(f"hf:microsoft/resnet-50@{revision}").digest == model.network.digest


@pytest.mark.downloads
def test_a_timm_name_on_the_hub_is_that_model():
    from_hub = load_network("timm:hf-hub:timm/resnet18.a1_in1k")
    by_name = load_network("timm:resnet18.a1_in1k")
    for field in ("digest", "shape", "crop", "normalisation", "classes"):
        assert getattr(from_hub, field) == getattr(by_name, field)
