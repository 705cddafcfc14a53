"""Models of the transformers library, against that library's own pipeline."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from safetensors.torch import load_file

import fuzzlens
from fuzzlens.data import load_data
from fuzzlens.data.labels import imagenet_names
from fuzzlens.errors import DataError, ModelError
from fuzzlens.models import load_network
from fuzzlens.models.backbone import Backbone
from fuzzlens.models.loading import ModelSpec
from fuzzlens.models.pixels import to_device
from fuzzlens.paths import ASSETS
from tests.helpers import CPU, noise_images, pixels
from tests.models.exports import to_onnx

PHOTOGRAPHS = sorted(str(path) for path in (ASSETS / "photos").rglob("*.jpg"))
NAMES = {0: "cat", 1: "dog, or wolf", 2: "bird"}


def save_tiny(folder, processor, architecture=transformers.ResNetForImageClassification, **options):
    torch.manual_seed(0)
    config = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], **{"id2label": NAMES} | options
    )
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
        ("MobileViT", {"size": {"shortest_edge": 64}, "crop_size": 48}, (48, "center", 0.75)),  # it takes BGR
        ("Levit", {"size": {"shortest_edge": 56}, "crop_size": 56}, (56, "center", 0.875)),
        ("Perceiver", {"size": 56, "crop_size": 64}, (56, "center", 0.875)),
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


def test_a_relative_folder_is_stored_whole(tmp_path, monkeypatch):
    processor = transformers.ViTImageProcessor(size={"height": 32, "width": 32})
    save_tiny(tmp_path / "tuned", processor)
    monkeypatch.chdir(tmp_path)
    card = fuzzlens.scorecard("tuned", torch.rand(4, 3, 32, 32), conditions="fog", device="cpu")
    assert card.settings.model == f"hf:{tmp_path / 'tuned'}"


def test_a_backbone_is_not_tested_with_a_random_head(tmp_path):
    save_tiny(tmp_path / "bare", square_processor(), architecture=transformers.ResNetModel)
    source = str(tmp_path / "bare")
    with pytest.raises(ModelError, match="has no weights for classifier"):
        load_network(source)
    tuned = load_network(source, {"loading_rules": 2}).module  # as a stored run had it
    torch.save(tuned.state_dict(), tmp_path / "tuned.pt")
    assert not any(fact.doubtful for fact in load_network(source, {"weights": str(tmp_path / "tuned.pt")}).facts)


def square_processor(side=32, **options):
    return transformers.ViTImageProcessor(size={"height": side, "width": side}, **options)


def tiny_vit(architecture=transformers.ViTForImageClassification, seed=0):
    torch.manual_seed(seed)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    return architecture(architecture.config_class(image_size=32, patch_size=8, id2label=NAMES, **sizes)).eval()


def save_vit(folder, model):
    model.save_pretrained(folder)
    square_processor().save_pretrained(folder)
    return str(folder)


def test_each_processor_gives_its_own_pixels_and_one_that_cannot_be_followed_is_refused(tmp_path):
    photo = Image.open(PHOTOGRAPHS[0]).convert("RGB").resize((400, 300))
    for kind in ("MobileViT", "Levit", "Perceiver", "MobileNetV2", "ConvNext"):
        processor = getattr(transformers, f"{kind}ImageProcessor")()
        model = ModelSpec(str(save_tiny(tmp_path / kind, processor))).open(np.asarray(photo)[None], CPU)
        theirs = processor(photo, return_tensors="pt").pixel_values
        ours = model._forward.preprocessor(pixels(np.asarray(photo)[None]))
        assert (ours - theirs).abs().mean() < 0.02 * (theirs.max() - theirs.min()), kind
    unresized = str(save_tiny(tmp_path / "unresized", square_processor(do_resize=False)))
    with pytest.raises(ModelError, match=r"does something besides.*--crop"):
        load_network(unresized)
    assert load_network(unresized, {"crop": "squash"}).shape == (3, 32, 32)
    assert load_network(str(tmp_path / "MobileViT"), {"loading_rules": 2}).channel_order == "rgb"


def test_a_model_that_declares_tags_or_regression_is_refused(tmp_path):
    images = noise_images(4, (32, 32, 3))
    tags = str(save_tiny(tmp_path / "tags", square_processor(), problem_type="multi_label_classification"))
    with pytest.raises(ModelError, match=r"independent tags.*--output-kind logits"):
        ModelSpec(tags).open(images, CPU)
    assert ModelSpec(tags, {"output_kind": "logits"}).open(images, CPU).classes == 3
    with pytest.raises(ModelError, match="trained for regression"):
        load_network(str(save_tiny(tmp_path / "age", square_processor(), problem_type="regression")))


def test_a_background_class_before_imagenets_shifts_no_label(tmp_path):
    names = ["background", *(name.partition(" ")[2] for name in imagenet_names())]
    folder = save_tiny(tmp_path, square_processor(), id2label=dict(enumerate(names)))
    model = transformers.ResNetForImageClassification.from_pretrained(folder)
    model.classifier[1].bias.data[282] = 1000  # it always answers "tabby"
    model.save_pretrained(folder)

    def accuracy(labels, **options):
        images = noise_images(len(labels), (32, 32, 3))
        return fuzzlens.scorecard(folder, images, labels, conditions="fog", device="cpu", **options).clean

    assert accuracy([0, 281, 281, 281]) == 0.75
    assert accuracy([1000, 282, 282, 282]) == 0.75
    assert accuracy(["n01440764", "n02123045"]) == 0.5
    with pytest.raises(DataError, match=r"--first-label 0.*--first-label 1"):
        accuracy([281, 281, 281, 282])
    assert accuracy([281, 281, 281, 282], first_label=0) == 0.75
    assert accuracy([281, 281, 281, 282], first_label=1) == 0.25


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_the_weights_that_save_pretrained_wrote_are_a_checkpoint(tmp_path, is_wrapped):
    tuned = tiny_vit(seed=1)
    weights = f"{save_vit(tmp_path / 'tuned', tuned)}/model.safetensors"
    if is_wrapped:
        state = {f"model.{name}": tensor for name, tensor in load_file(weights).items()}
        torch.save({"state_dict": state}, weights := str(tmp_path / "lightning.ckpt"))
    network = load_network(save_vit(tmp_path / "base", tiny_vit()), {"weights": weights})
    torch.testing.assert_close(network.module.state_dict(), tuned.state_dict())


def test_a_configuration_cannot_choose_the_attention_kernel(tmp_path):
    folder = save_vit(tmp_path, tiny_vit())
    default = load_network(folder).module.config._attn_implementation
    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"attn_implementation": "eager"}))
    assert load_network(folder).module.config._attn_implementation == default != "eager"


def test_a_masked_autoencoder_is_a_steady_backbone(tmp_path):
    backbone = Backbone(save_vit(tmp_path, tiny_vit(transformers.ViTMAEModel)), CPU)
    images = to_device(noise_images(3, (32, 32, 3)), CPU)
    torch.testing.assert_close(backbone.features(images), backbone.features(images), atol=1e-5, rtol=0)


@pytest.mark.parametrize("place", [".", "onnx"])
def test_an_export_follows_the_processor_and_the_labels_beside_it(tmp_path, place):
    processor = transformers.ConvNextImageProcessor(
        size={"shortest_edge": 56}, crop_pct=0.875, image_mean=[0.1, 0.5, 0.9]
    )
    folder = save_tiny(tmp_path, processor)
    (folder / place).mkdir(exist_ok=True)
    module = transformers.ResNetForImageClassification.from_pretrained(folder, return_dict=False)
    path = to_onnx(module, folder / place / "model.onnx", example=torch.zeros(2, 3, 56, 56), has_free_size=True)
    model, probabilities = probabilities_of(path)
    assert not any(fact.doubtful for fact in model.facts)
    assert_as_in_the_pipeline(model, probabilities, str(folder), tolerance=0.002)
    assert load_network(path, {"normalise": "half"}).normalisation.mean == (0.5,)
    assert load_network(path, {"loading_rules": 2}).normalisation is None

    (folder / "preprocessor_config.json").write_text("{")
    with pytest.raises(ModelError, match=r"Cannot follow the preprocessor_config.json.*--normalise"):
        load_network(path)
    assert load_network(path, {"normalise": "half"}).shape is None


@pytest.mark.slow
def test_an_exported_program_that_returns_the_librarys_own_class_opens_in_a_new_process(tmp_path):
    images = noise_images(4, (32, 32, 3))
    model = tiny_vit()
    torch.export.save(torch.export.export(model, (pixels(images),)), tmp_path / "vit.pt2")
    np.savez(tmp_path / "set.npz", images=images, labels=model(pixels(images)).logits.argmax(1))
    code = "import fuzzlens; print(fuzzlens.check('vit.pt2', 'set.npz').accuracy)"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).strip() == "1.0"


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
