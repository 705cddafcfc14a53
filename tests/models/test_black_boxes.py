"""Models that give only answers: ONNX, exported programs, TorchScript and functions."""

import hashlib
import pickle
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest
import torch
from onnxruntime import quantization
from torch import nn

import fuzzlens
from fuzzlens.campaign.inspection.explain import attention
from fuzzlens.errors import FuzzLensError, ModelError
from fuzzlens.models import Classifier, load_network
from fuzzlens.models.objects import network_of
from fuzzlens.models.pixels import to_device
from tests.helpers import CPU, classifier, cli, cli_json, fuzz
from tests.models.exports import FUNCTIONS, ChannelsLastBytes, to_onnx

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
CONDITIONS = {"conditions": ["fog", "rotate", "impulse_noise"], "images": 100, "device": "cpu"}


@pytest.fixture(scope="module")
def module():
    return load_network("lenet5").module.eval().requires_grad_(False)


@pytest.fixture(scope="module")
def folder(tmp_path_factory, module):
    """LeNet-5 in every format."""
    folder = tmp_path_factory.mktemp("exports")
    example = torch.zeros(4, 1, 28, 28)
    to_onnx(module, folder / "free.onnx")
    to_onnx(module, folder / "one.onnx", batch=1)
    to_onnx(module, folder / "seven.onnx", batch=7)
    to_onnx(ChannelsLastBytes(module), folder / "bytes.onnx", example=torch.zeros(2, 28, 28, 1, dtype=torch.uint8))
    graph = onnx.load(folder / "free.onnx")
    onnx.save(graph, folder / "external.onnx", save_as_external_data=True, location="weights.bin")
    torch.export.save(torch.export.export(module, (example,)), folder / "fixed.pt2")
    batch = {0: torch.export.Dim("batch", min=2, max=16)}
    torch.export.save(torch.export.export(module, (example,), dynamic_shapes=(batch,)), folder / "bounded.pt2")
    torch.jit.trace(module, example).save(folder / "traced.pt")
    (folder / "mine.py").write_text(FUNCTIONS)
    return folder


@pytest.mark.parametrize(
    "name",
    [
        *("free.onnx", "one.onnx", "seven.onnx", "bytes.onnx", "external.onnx", "fixed.pt2", "bounded.pt2"),
        *("traced.pt", "mine.py:scores", "mine.py:probabilities", "mine.py:build_function"),
    ],
)
def test_each_format_gives_the_modules_probabilities_and_survives_pickling(folder, tmp_path, mnist, lenet5, name):
    copy = shutil.copytree(folder, tmp_path / "copy")
    network = load_network(f"{copy}/{name}")
    if ".py" not in name:
        network = pickle.loads(pickle.dumps(network))
        shutil.rmtree(copy)
    model = Classifier(network, mnist.images, CPU, "deepxplore")
    assert model.layers == []
    for count in (1, 17):
        images = to_device(mnist.images[:count], CPU)
        torch.testing.assert_close(model.answer(images).softmax(1), lenet5.answer(images).softmax(1), atol=1e-5, rtol=0)


def test_a_module_its_exports_and_a_function_give_the_same_scorecard(folder, module):
    expected = fuzzlens.scorecard(module, "mnist:test", **CONDITIONS).cells
    assert expected.accuracy.min() < 0.8
    program = torch.export.load(folder / "fixed.pt2")
    objects = (torch.jit.load(folder / "traced.pt"), program, lambda images: module(images).tolist())
    for model in (folder / "free.onnx", folder / "bounded.pt2", *objects):
        assert fuzzlens.scorecard(model, "mnist:test", **CONDITIONS).cells.equals(expected)


def test_a_file_is_known_by_its_hash_and_an_object_by_its_weights(folder, tmp_path):
    assert (
        load_network(str(folder / "free.onnx")).digest
        == hashlib.sha256((folder / "free.onnx").read_bytes()).hexdigest()
    )
    copy = shutil.copytree(folder, tmp_path / "copy")
    with (copy / "weights.bin").open("r+b") as weights:
        weights.write(b"\0\0\0\0")
    assert load_network(str(copy / "external.onnx")).digest != load_network(str(folder / "external.onnx")).digest
    assert load_network(f"{folder}/mine.py:scores").digest != load_network(f"{folder}/mine.py:probabilities").digest
    first, second = (network_of("toy", torch.jit.load(folder / "traced.pt")).digest for _ in range(2))
    assert first == second


def test_a_dynamically_quantised_copy_answers_alike_in_any_batch_and_a_diff_shows_where_it_parts(folder, mnist):
    path = folder / "int8.onnx"
    quantization.quantize_dynamic(folder / "free.onnx", path, weight_type=quantization.QuantType.QUInt8)
    model = classifier(str(path), mnist.images)
    images = to_device(mnist.images[:5], CPU)
    images[0] //= 20
    assert torch.equal(model.answer(images)[:1], model.answer(images[:1]))
    diff = fuzzlens.diff("lenet5", path, mnist.images[:100], conditions=["impulse_noise", "translate"], device="cpu")
    assert 0 < diff.cells.broken.sum() < 20


@pytest.mark.parametrize("strategy", ["survey", "adaptive", "random"])
def test_a_search_needs_only_answers_and_finds_what_it_finds_unguided_on_the_module(folder, strategy, tmp_path):
    values = {"inputs": 1500, "seeds": 50, "mutators": ["translate", "impulse_noise"], "batch_size": 250}
    run = fuzz(folder / "free.onnx", strategy=strategy, **values)
    unguided = fuzz(strategy=strategy if strategy == "random" else f"{strategy}:weight=0", **values)
    assert run.coverage == {}
    assert any("No coverage guides" in fact.text for fact in run.tested)
    assert len(run.findings) == pytest.approx(len(unguided.findings), rel=0.3)
    finding = run.finding(run.findings.id[0])
    assert run.reproduce(finding.id).identical
    assert run.shrink(finding.id).change <= finding.change + 1e-6
    run.export(tmp_path / "report.html")
    assert "neurons (" not in (tmp_path / "report.html").read_text()


def test_novelty_guides_deephunter_and_torchscript_can_be_attacked(folder):
    assert fuzz(folder / "free.onnx", guide="novelty", inputs=500).coverage["novelty:1"] > 200
    assert len(fuzz(folder / "traced.pt", strategy="attack", seeds=20, inputs=20).findings) > 0


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({}, "DeepHunter guided by kmnc:1000 needs neurons.*ONNX graph.*--strategy survey"),
        ({"strategy": "dlfuzz"}, "DLFuzz needs neurons"),
        ({"strategy": "attack"}, "PGD attack needs gradients, and .* is an ONNX graph that gives none"),
        ({"strategy": "random", "mutators": "fgsm"}, "fgsm needs gradients"),
        ({"strategy": "random", "coverage": 0.5}, "budget of kmnc:1000 coverage needs neurons"),
        ({"strategy": "random", "only_layers": "conv1"}, r"Leave out the choice of layers \(--only-layer\)"),
        ({"strategy": "random", "weights": "assets/models/lenet5.safetensors"}, "takes no checkpoint"),
    ],
)
def test_what_needs_more_than_answers_is_refused_with_its_reason(folder, values, words):
    with pytest.raises(ModelError, match=words):
        fuzz(folder / "free.onnx", **values)


def test_a_black_box_cannot_be_repaired(folder):
    card = fuzzlens.scorecard(folder / "traced.pt", "mnist:test", conditions="fog", images=5)
    with pytest.raises(ModelError, match="is TorchScript, so it cannot be retrained"):
        fuzzlens.repair(card)


def test_a_model_cannot_referee_itself_under_another_name(folder, tmp_path):
    with pytest.raises(FuzzLensError, match="is the model under test"):
        fuzz(folder / "free.onnx", strategy="random", referee=shutil.copy(folder / "free.onnx", tmp_path))


def test_the_health_check_passes_a_black_box_and_says_what_it_lacks(folder):
    health = fuzzlens.check(folder / "bytes.onnx", "mnist:test", referee="none")
    assert health.fault is None
    assert health.accuracy > 0.98
    assert {check.name for check in health.checks if check.value == "None"} == {"Neurons", "Gradients"}
    assert health.notes == []
    assert (
        "this is assumed: normalisation" in fuzzlens.check(folder / "free.onnx", "mnist:test", referee="none").notes[0]
    )


def test_occlusion_points_at_the_pixels_that_decide():
    def top_left_is_bright(images):
        brightness = images[:, 0, :6, :6].mean((1, 2))
        return torch.stack([torch.zeros_like(brightness), 10 * brightness], 1)

    image = np.zeros((24, 24, 1), np.uint8)
    image[:6, :6] = image[16:, 16:] = 255
    result = attention(Classifier(network_of("toy", top_left_is_bright), image[None], CPU, None), image, target=1)
    assert result.method == "Occlusion"
    assert result.heat[:6, :6].mean() > 0.4
    assert result.heat[12:, 12:].max() == 0


class TwoInputs(nn.Module):
    def forward(self, images, others):
        return (images + others).flatten(1)


def test_a_file_that_cannot_be_tested_gets_a_message_with_the_cause(folder, tmp_path, mnist):
    shutil.copy(folder / "external.onnx", tmp_path)
    (tmp_path / "cut.onnx").write_bytes((folder / "free.onnx").read_bytes()[:5000])
    (tmp_path / "cut.pt2").write_bytes((folder / "fixed.pt2").read_bytes()[:5000])
    to_onnx(nn.Linear(5, 2), tmp_path / "table.onnx", example=torch.zeros(2, 5))
    torch.onnx.export(TwoInputs(), (torch.zeros(1, 3, 4, 4),) * 2, tmp_path / "two.onnx", dynamo=False)
    causes = {
        tmp_path / "external.onnx": "weights in weights.bin, which is missing",
        tmp_path / "cut.onnx": "is damaged",
        tmp_path / "cut.pt2": "Cannot load .* as an exported program",
        tmp_path / "table.onnx": "any×5 values of float32, which is no batch of images",
        tmp_path / "two.onnx": "has 2 inputs",
        tmp_path / "gone.onnx": "does not exist",
        tmp_path / "model.keras": "Convert it to ONNX",
        f"{folder}/mine.py:build_with_classes": "One that builds a model must need no arguments",
    }
    for source, words in causes.items():
        with pytest.raises(ModelError, match=words):
            classifier(str(source), mnist.images)
    with pytest.raises(ModelError, match="8-bit pixels, which cannot be normalised"):
        fuzzlens.scorecard(folder / "bytes.onnx", "mnist:test", normalise="mnist", **CONDITIONS)
    with pytest.raises(ModelError, match=r"is TorchScript, which is a whole model.*--model"):
        load_network("lenet5", {"weights": str(folder / "traced.pt")})


def test_class_names_are_read_from_the_metadata(folder, tmp_path):
    graph = onnx.load(folder / "free.onnx")
    onnx.helper.set_model_props(graph, {"names": str({digit: f"digit {digit}" for digit in range(10)})})
    onnx.save(graph, tmp_path / "named.onnx")
    assert load_network(str(tmp_path / "named.onnx")).classes[7] == "digit 7"


def test_a_classroom_opens_no_model_file(folder, monkeypatch):
    monkeypatch.setenv("FUZZLENS_CLASSROOM", "1")
    for name in ("free.onnx", "fixed.pt2", "traced.pt", "mine.py:scores"):
        with pytest.raises(FuzzLensError, match="Classroom mode"):
            load_network(f"{folder}/{name}")


def test_a_relative_path_works_later_from_another_folder(folder, tmp_path):
    flags = ["--data", "mnist:test", "--strategy", "survey", "--seeds", 30, "--inputs", 1000]
    run = cli_json("run", "--model", "external.onnx", *flags, cwd=folder)
    assert fuzzlens.open_run(run["run"]).reproduce(1).identical
    assert fuzzlens.replay(run["run"], folder / "fixed.pt2").fixed == 0
    assert "needs neurons" in cli("coverage", "--model", folder / "free.onnx", "--data", "mnist:test").stderr


@pytest.mark.slow
def test_onnxruntime_and_transformers_load_only_when_they_are_used():
    code = """
import sys, fuzzlens
fuzzlens.scorecard("lenet1", "mnist:test", images=2, conditions="fog")
fuzzlens.fuzz("lenet1", "mnist:test", inputs=100)
fuzzlens.check("lenet1", "mnist:test")
print(sorted({"onnx", "onnxruntime", "transformers"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
