"""Scores that are probabilities: the logits behind them, rounding, and independent tags."""

import copy
import re

import numpy as np
import onnx
import pytest
import torch
from onnxruntime import InferenceSession, quantization
from torch import nn

import fuzzlens
from fuzzlens.errors import ModelError
from fuzzlens.models import load_network
from fuzzlens.models.loading import ModelSpec
from fuzzlens.models.objects import network_of
from fuzzlens.records import warnings_in
from tests.helpers import CPU, mutate, noise_images, pixels, write_files
from tests.models.exports import to_onnx

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
IMAGES = noise_images(10)
X = pixels(IMAGES)


class Ends(nn.Module):
    """A linear model that is sure of most images, and then `ending`."""

    def __init__(self, ending, outputs, confidence=400):
        super().__init__()
        self.head = nn.Linear(64, outputs, bias=False).requires_grad_(False)
        self.head.weight *= confidence
        self.ending = ending

    def logits(self, x):
        return self.head(x.flatten(1) - 0.5)

    def forward(self, x):
        return self.ending(self.logits(x))


def opened(model, images=IMAGES, **options):
    """The classifier of a file or an object."""
    if isinstance(model, str):
        return ModelSpec(model, options).open(images, CPU)
    return ModelSpec("toy", options, network_of("toy", model)).open(images, CPU)


def in_form(form, module, folder):
    if form == "function":
        return lambda images: module(images)
    if form == "numpy":
        return lambda images: module(images).numpy()
    if form == "TorchScript":
        return torch.jit.trace(module, X)
    if form == "exported":
        return torch.export.export(module, (X[:4],))
    if form.startswith("ONNX"):
        return to_onnx(module, folder / "toy.onnx", batch=3 if form == "ONNX of 3" else None, example=X[:3])
    return module


def margins(logits):
    return logits[:, 1:] - logits[:, :1]


@pytest.mark.parametrize("form", ["module", "function", "numpy", "TorchScript", "exported", "ONNX", "ONNX of 3"])
@pytest.mark.parametrize(("ending", "outputs"), [(nn.Sigmoid(), 1), (nn.Softmax(1), 4)], ids=["sigmoid", "softmax"])
def test_the_logits_behind_the_last_activation_are_read_in_every_form(tmp_path, form, ending, outputs):
    module = Ends(ending, outputs)
    expected = module.logits(X) if outputs == 1 else margins(module.logits(X))
    assert expected.abs().max() > 100  # far past what a probability can show
    model = opened(in_form(form, module, tmp_path))
    torch.testing.assert_close(margins(model.logits(X)), expected, atol=1e-3, rtol=1e-4)
    assert not any(fact.doubtful for fact in model.facts if fact.topic == "Output")


@pytest.mark.parametrize(
    ("ending", "outputs", "margin"),
    [
        (lambda z: z.sigmoid().squeeze(), 1, lambda z: z),
        (lambda z: z[:, 0].sigmoid().clamp(1e-7, 1 - 1e-7), 1, lambda z: z),
        (lambda z: torch.cat([1 - (p := z.sigmoid()), p], 1), 1, lambda z: z),
        (lambda z: z.softmax(1)[:, 1], 2, margins),
        (lambda z: z.log_softmax(1).exp(), 3, margins),
        (lambda z: z[..., None, None].softmax(1), 3, margins),
        (lambda z: z.sigmoid()[:, 2], 3, lambda z: z[:, 2:]),
        (lambda z: {"probs": z.softmax(1), "other": (-z).softmax(1)}, 3, margins),
    ],
)
def test_the_logits_are_read_however_the_probabilities_are_returned(ending, outputs, margin):
    module = Ends(ending, outputs)
    model = opened(module)
    for x in (X, X[:1]):
        torch.testing.assert_close(margins(model.logits(x)), margin(module.logits(x)), atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize(
    ("ending", "outputs"),
    [
        (lambda z: (z.softmax(1) + z.roll(1, 1).softmax(1)) / 2, 3),
        (lambda z: z.sigmoid().neg_().add_(1), 1),
        (lambda z: z.softmax(1)[:, :3], 5),
        (lambda z: z.masked_fill(torch.arange(3) == 1, -torch.inf).softmax(1), 3),
    ],
    ids=["an ensemble", "overwritten", "some classes", "a masked class"],
)
def test_probabilities_that_came_about_otherwise_keep_their_own_values(ending, outputs):
    module = Ends(ending, outputs, confidence=5)
    own = module(X) if outputs > 1 else torch.cat([1 - module(X), module(X)], 1)
    torch.testing.assert_close(opened(module).logits(X).softmax(1), own / own.sum(1, keepdim=True))


def test_a_stored_run_goes_on_with_the_logarithms_that_it_began_with():
    module = Ends(nn.Softmax(1), 3)
    torch.testing.assert_close(opened(module, loading_rules=2).logits(X), module(X).clamp_min(1e-30).log())


@pytest.mark.parametrize("ending", [nn.Identity(), nn.Sigmoid()], ids=["logit", "sigmoid"])
def test_attacks_reach_the_exact_worst_case_of_a_confident_linear_model(ending):
    module = Ends(ending, 1)
    images = noise_images(60)
    x = pixels(images)
    labels = (module.logits(x)[:, 0] > 0).long()
    worst = (x + (1 - 2 * labels).view(-1, 1, 1, 1) * module.head.weight.view(8, 8).sign() * 12 / 255).clamp(0, 1)
    exact = ((module.logits(worst)[:, 0] > 0) == labels).float().mean().item()
    assert 0.1 < exact < 0.5
    attacked = mutate("fgsm:eps=12/255:alpha=0", x, opened(module), labels)
    torch.testing.assert_close(attacked.clamp(0, 1), worst)
    card = fuzzlens.scorecard(module, images, labels, conditions="fog", worst_case=True, eps="12/255", device="cpu")
    assert card.summary["worst_case"]["points"][-1]["accuracy"] == pytest.approx(exact, abs=0.02)


def test_the_gradient_of_a_confident_model_of_many_classes_points_as_the_exact_one_does():
    module = Ends(nn.Identity(), 5, confidence=2000)
    x = pixels(noise_images(60))
    labels = module(x).argmax(1)

    def by_cross_entropy(model, images):
        return torch.func.grad(lambda seen: nn.functional.cross_entropy(model(seen), labels))(images)

    assert (by_cross_entropy(module, x).flatten(1) == 0).all(1).any()
    # Up to a positive factor, it is the other classes' weights, by their chances, less the label's.
    chances = module(x).double().scatter(1, labels[:, None], -torch.inf).softmax(1)
    exact = chances @ module.head.weight.double() - module.head.weight[labels]
    torch.testing.assert_close(opened(module).loss_gradient(x, labels).flatten(1), exact.float(), atol=0.1, rtol=0)
    unsure = Ends(nn.Identity(), 5, confidence=1)
    ours, theirs = opened(unsure).loss_gradient(x, labels).flatten(1), by_cross_entropy(unsure, x).flatten(1)
    assert torch.cosine_similarity(ours, theirs).min() > 0.9999


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, images):
        self.batches = iter([{"images": pixels(images).numpy()}])

    def get_next(self):
        return next(self.batches, None)


def test_a_quantised_softmax_keeps_its_confidences(tmp_path, mnist):
    images = mnist.images[:64] // 4  # dim, so that the model is unsure and several classes are rounded
    path = to_onnx(nn.Sequential(load_network("lenet5").module, nn.Softmax(1)), tmp_path / "float.onnx")
    quantization.quantize_static(path, tmp_path / "int8.onnx", Calibration(images))
    (own,) = InferenceSession(tmp_path / "int8.onnx").run(None, {"images": pixels(images).numpy()})
    assert np.abs(own[:16].sum(1) - 1).max() > 0.002
    ours = opened(str(tmp_path / "int8.onnx"), images).logits(pixels(images)).softmax(1)
    np.testing.assert_allclose(ours, own, atol=0.02)


def test_scores_in_bytes_are_given_their_scale(tmp_path):
    module = Ends(nn.Softmax(1), 3, confidence=5)
    model = onnx.load(path := to_onnx(module, tmp_path / "toy.onnx", example=X))
    graph = model.graph
    graph.initializer.append(onnx.numpy_helper.from_array(np.float32(1 / 256), "step"))
    graph.node.append(onnx.helper.make_node("QuantizeLinear", [graph.output[0].name, "step"], ["bytes"]))
    graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info("bytes", onnx.TensorProto.UINT8, ["batch", 3]))
    onnx.save(model, path)
    torch.testing.assert_close(opened(path).logits(X).softmax(1), module(X), atol=0.01, rtol=0)


def hand_written_sigmoid(z):
    return 1 / (1 + (-z).exp())


@pytest.mark.parametrize("form", ["module", "numpy", "TorchScript", "ONNX"])
@pytest.mark.parametrize("ending", [torch.sigmoid, hand_written_sigmoid])
def test_independent_tags_are_refused_until_a_flag_says_that_they_are_one_choice(tmp_path, form, ending):
    module = Ends(ending, 3, confidence=5)
    given = in_form(form, module, tmp_path)
    with pytest.raises(ModelError, match=r"independent tags.*--output-kind probabilities"):
        opened(given)
    assert torch.equal(opened(given, output_kind="probabilities").logits(X).argmax(1), module(X).argmax(1))
    assert opened(given, loading_rules=2).network.output_kind == "logits"


def test_tags_are_refused_even_if_each_image_that_is_tried_has_one():
    module = Ends(torch.sigmoid, 3, confidence=4000)
    images = noise_images(200)
    with_one = images[((module(pixels(images)).sum(1) - 1).abs() < 1e-4).numpy()]
    for given in (module, lambda x: hand_written_sigmoid(module.logits(x))):
        with pytest.raises(ModelError, match="independent tags"):
            opened(given, with_one)


def tagged_folder(folder, module):
    images = noise_images(40)
    tags = (module.logits(pixels(images)) > 0).int().tolist()
    rows = [f"{row}.png,{a},{b},{c}\n" for row, (a, b, c) in enumerate(tags)]
    files = {f"{row}.png": image for row, image in enumerate(images)}
    return write_files(folder, files | {"labels.csv": f"file,crack,stain,dent\n{''.join(rows)}".encode()})


def test_the_wrapper_in_the_refusal_tests_one_tag(tmp_path):
    module = Ends(torch.sigmoid, 3)
    data = tagged_folder(tmp_path / "set", module)
    with pytest.raises(ModelError) as refusal:
        fuzzlens.scorecard(module, data, classes="crack,stain,dent")
    scope = {"model": module}
    exec(re.search("`(def .*)`", str(refusal.value))[1], scope)
    card = fuzzlens.scorecard(scope["first_tag"], data, label_column="crack", conditions="fog", device="cpu")
    assert card.summary["images"] == 40
    assert card.clean == 1


def test_logits_are_taken_for_tags_where_many_images_have_several_labels(tmp_path):
    module = Ends(nn.Identity(), 3)
    options = {"data": tagged_folder(tmp_path / "set", module), "classes": "crack,stain,dent", "conditions": "fog"}
    with pytest.raises(ModelError, match=r"several labels each.*--output-kind logits"):
        fuzzlens.scorecard(module, **options)
    assert fuzzlens.scorecard(module, output_kind="logits", **options).clean == 1
    assert fuzzlens.scorecard(nn.Sequential(copy.deepcopy(module), nn.Softmax(1)), **options).clean == 1


@pytest.mark.parametrize(
    ("ending", "kind", "warns"),
    [
        (lambda z: 0.5 + z / 1000, "logits", False),
        (lambda z: 0 * z, "logits", False),
        (lambda z: 0.2 + 0.1 * z.tanh(), "logits", True),
        (lambda z: z * z.sigmoid(), "logits", False),
        (lambda z: z.bfloat16().softmax(1).float() * 1.001, "probabilities", False),
        (lambda z: nn.functional.one_hot(z.argmax(1), 3).float(), "probabilities", False),
    ],
    ids=["small logits", "constant", "similarities", "a sigmoid inside", "rounded", "one-hot"],
)
def test_other_scores_are_not_taken_for_tags(ending, kind, warns):
    model = opened(Ends(ending, 3, confidence=5))
    assert model.network.output_kind == kind
    assert bool(warnings_in(model.facts)) == warns


def test_a_referee_with_a_sigmoid_for_each_class_makes_one_choice():
    network = network_of("toy", Ends(torch.sigmoid, 3))
    assert ModelSpec("toy", in_memory=network, is_beside=True).open(IMAGES, CPU).classes == 3


def test_logits_that_are_called_probabilities_are_refused():
    with pytest.raises(ModelError, match=r"no probabilities.*--output-kind logits"):
        opened(Ends(nn.Identity(), 3), output_kind="probabilities")
