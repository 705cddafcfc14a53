import copy
from collections import namedtuple

import numpy as np
import pytest
import torch
from PIL import Image, ImageEnhance
from torch import nn

from fuzzlens.errors import SettingsError
from fuzzlens.mindarmour import Fuzzer, Model, ModelCoverageMetrics
from fuzzlens.mindarmour.config import to_mutators
from fuzzlens.models import load_network
from tests.fixtures.reference_lenet import trained

CONFIG = [
    {"method": "Blur", "params": {"auto_param": [True]}},
    {"method": "Contrast", "params": {"factor": [2]}},
    {"method": "Translate", "params": {"x_bias": [0.1, 0.2], "y_bias": [0.2]}},
    {"method": "FGSM", "params": {"eps": [0.1, 0.2, 0.3], "alpha": [0.1]}},
]
UNCHANGED = {"method": "Contrast", "params": {}}  # a config must have a pixel method, and this one does nothing
ONE_HOT = np.eye(10, dtype=np.float32)

Fuzzed = namedtuple("Fuzzed", ["samples", "labels", "outputs", "methods", "report"])


@pytest.fixture(autouse=True)
def seeded():
    np.random.seed(0)


def linear_model(side=20, channels=1):
    return nn.Sequential(nn.Flatten(), nn.Linear(channels * side * side, 10))


def random_images(count, side=20):
    return np.random.rand(count, 1, side, side).astype(np.float32)


def as_floats(images):
    """Stored images as `[N, C, H, W]` floats in [0, 1]."""
    return images.transpose(0, 3, 1, 2) / np.float32(255)


def outputs_of(model, images):
    return model(torch.tensor(np.array(images))).detach().numpy()


def seeds_of(images, labels=None):
    labels = labels or [0] * len(images)
    return [[image, ONE_HOT[label]] for image, label in zip(images, labels, strict=True)]


def run(fuzzer, config, seeds, **options):
    return Fuzzed(*fuzzer.fuzzing(config, seeds, **options))


def mutants(method, params, image):
    """Several mutants of one `[1, 20, 20]` image, each by this method alone."""
    fuzzer = Fuzzer(linear_model(), random_images(8), 10)
    config = [{"method": method, "params": params}, UNCHANGED]
    fuzzed = run(fuzzer, config, seeds_of([image]), max_iters=1, mutate_num_per_seed=12)
    return np.array(fuzzed.samples)[np.array(fuzzed.methods) == method]


def test_the_fuzzer_example_runs_and_its_report_is_true():
    model = linear_model(32)
    initial_seeds = seeds_of(random_images(3, 32), [1, 2, 3])
    seeds_before = copy.deepcopy(initial_seeds)
    fuzzer = Fuzzer(model, random_images(32, 32), 10, 1000)
    samples, labels, outputs, methods, report = fuzzer.fuzz_testing(CONFIG, initial_seeds, max_iters=50)

    for returned in (samples, labels, outputs, methods):
        assert len(returned) == 1000  # three seeds alone would give 60, so coverage queued mutants
    assert samples[0].shape == (1, 32, 32)
    assert samples[0].dtype == np.float32
    assert set(methods) == {entry["method"] for entry in CONFIG}
    np.testing.assert_allclose(outputs, outputs_of(model, samples), atol=1e-5)
    np.testing.assert_equal(initial_seeds, seeds_before)

    right = np.argmax(outputs, 1) == np.argmax(labels, 1)
    attacked = np.array(methods) == "FGSM"
    assert report["Accuracy"] == right.mean()
    assert report["Attack_success_rate"] == 1 - right[attacked].mean()
    assert list(report)[2:] == ["Neural_coverage_KMNC", "Neural_coverage_NBC", "Neural_coverage_SNAC"]
    *_, short_report = fuzzer.fuzzing(CONFIG, initial_seeds, "NBC", ["accuracy"], 2)
    assert list(short_report) == ["Accuracy"]


def test_the_coverage_example_follows_the_definition_to_the_last_image():
    model = linear_model()
    train = random_images(70)
    test = random_images(45) * 1.2
    metrics = ModelCoverageMetrics(Model(model), 10, 50, train)
    metrics.calculate_coverage(test[:40])
    metrics.calculate_coverage(test[40:])

    known = outputs_of(model, train)
    sections = np.floor((outputs_of(model, test) - known.min(0)) / np.ptp(known, axis=0) * 50)
    sections_hit = sum(len(set(column) & set(range(50))) for column in sections.T)
    upper_corners = (sections >= 50).any(0).sum()
    lower_corners = (sections < 0).any(0).sum()
    assert metrics.get_kmnc() == sections_hit / 500
    assert metrics.get_nbc() == (upper_corners + lower_corners) / 20
    assert metrics.get_snac() == upper_corners / 10


def test_all_the_neurons_give_the_reference_values(mnist, mnist_train):
    metrics = ModelCoverageMetrics(trained(), 10_000, 100, as_floats(mnist_train.images[:10_000]))
    metrics.calculate_coverage(as_floats(mnist.images), batch_size=500)
    assert metrics.get_kmnc() == pytest.approx(0.952, abs=1e-4)
    assert metrics.get_nbc() == pytest.approx(0.4407, abs=1e-4)
    assert metrics.get_snac() == pytest.approx(0.4322, abs=1e-4)


def test_neuron_num_counts_back_from_the_output(mnist):
    metrics = ModelCoverageMetrics(trained(), 14, 10, as_floats(mnist.images[:9]))
    assert [layer.width for layer in metrics.reader.layers] == [4, 10]


def test_bias_widens_one_call_and_a_constant_neuron_is_harmless():
    model = linear_model()
    model[1].weight.data[0] = 0
    train = random_images(40)
    metrics = ModelCoverageMetrics(model, 10, 5, train)
    metrics.calculate_coverage(train * 2, bias_coefficient=100)
    assert metrics.get_nbc() == 0
    assert 0 < metrics.get_kmnc() <= 0.9
    metrics.calculate_coverage(train * 2)
    assert metrics.get_nbc() > 0


@pytest.mark.parametrize(("method", "factor"), [("Contrast", 2), ("Contrast", -1), ("Brightness", 1.7)])
def test_tones_are_pillows(method, factor):
    levels = np.random.randint(0, 256, (20, 20), np.uint8)
    expected = np.asarray(getattr(ImageEnhance, method)(Image.fromarray(levels)).enhance(factor))
    results = mutants(method, {"factor": [factor]}, levels[None] / np.float32(255))[:, 0] * 255
    assert min(np.abs(result - expected).max() for result in results) < 2.01


@pytest.mark.parametrize(
    ("method", "params", "first_and_last_column"),
    [
        ("Translate", {"x_bias": [0.2]}, (4, 7)),
        ("Scale", {"factor_x": [2]}, (9, 10)),
        ("Scale", {"factor_x": [0.5]}, (6, 13)),
        ("Shear", {"factor_x": [1]}, (4, 15)),
    ],
)
def test_a_block_lands_where_mindarmour_puts_it(method, params, first_and_last_column):
    block = np.zeros((1, 20, 20), np.float32)
    block[..., 8:12] = 1
    moved = mutants(method, params, block)[0].squeeze()
    lit_columns = np.flatnonzero((moved > 0.4).any(0))
    assert (lit_columns[0], lit_columns[-1]) == first_and_last_column


def test_noise_leaves_the_share_that_its_factor_says():
    noisy = mutants("Noise", {"factor": [0.7]}, np.full((1, 20, 20), 0.4, np.float32))
    assert np.isclose(noisy, 0.4).mean() == pytest.approx(0.7, abs=0.04)


@pytest.mark.parametrize(
    ("method", "params"),
    [("FGSM", {}), ("PGD", {"eps_iter": [0.05]}), ("MDIIM", {"norm_level": [1, "l2", "inf"], "prob": [0.3]})],
)
def test_attacks_keep_to_eps_and_bounds(method, params):
    image = np.full((1, 20, 20), 0.4, np.float32)
    attacked = mutants(method, {"eps": [0.2], "bounds": [(0.35, 0.85)], **params}, image)
    assert attacked.min() == pytest.approx(0.35, abs=0.003)  # the lower bound
    assert attacked.max() == pytest.approx(0.5, abs=0.003)  # eps is a share of the width of the bounds


def test_one_seed_is_enough_total_success_is_reported_and_an_attack_comes_once(mnist):
    images = as_floats(mnist.images[:50])
    fuzzer = Fuzzer(load_network("lenet5").module, images, 10)
    config = [UNCHANGED, {"method": "PGD", "params": {"eps": [0.5], "nb_iter": [8]}}]
    fuzzed = run(fuzzer, config, seeds_of(images[:1], [7]), max_iters=5, mutate_num_per_seed=6)
    assert fuzzed.report["Attack_success_rate"] == 1
    assert len(fuzzed.methods) > 6
    assert "PGD" not in fuzzed.methods[6:]  # only attacked images add coverage, so they are the later parents


def test_the_seeds_count_first_so_their_copies_are_not_queued(mnist):
    images = as_floats(mnist.images[:50])
    fuzzed = run(Fuzzer(load_network("lenet5").module, images, 10), [UNCHANGED], seeds_of(images[:2], [7, 2]))
    assert len(fuzzed.methods) == 40
    assert fuzzed.report["Attack_success_rate"] is None
    assert fuzzed.report["Accuracy"] == 1


def test_with_a_constraint_a_seed_that_has_no_valid_mutant_is_returned_itself():
    fuzzer = Fuzzer(linear_model(), random_images(8), 10, constraint="alpha-beta")
    fuzzed = run(fuzzer, [{"method": "Contrast", "params": {"factor": [-1]}}], seeds_of(random_images(1)))
    assert fuzzed.methods == [None]


@pytest.mark.parametrize(("shape", "channels", "white"), [((20, 20), 1, 1), ((20, 20, 3), 3, 255), ((3, 20, 20), 3, 1)])
def test_each_layout_and_scale_comes_back_as_it_went_in(shape, channels, white):
    images = (np.random.randint(0, 256, (4, *shape)) * white / 255).astype(np.float32)
    model = linear_model(channels=channels)
    fuzzed = run(Fuzzer(model, images, 10), [UNCHANGED], seeds_of(images[:1]), max_iters=1)
    np.testing.assert_allclose(fuzzed.samples[0], images[0], rtol=1e-5)
    np.testing.assert_allclose(fuzzed.outputs[0], outputs_of(model, images[:1])[0], atol=1e-4 * white)


def config_with(method, **params):
    return [UNCHANGED, {"method": method, "params": params}]


@pytest.mark.parametrize(
    ("argument", "value", "error"),
    [
        ("eval_metrics", 3, TypeError),
        ("eval_metrics", [3], TypeError),
        ("eval_metrics", "kmnc", ValueError),
        ("eval_metrics", ["speed"], ValueError),
        ("coverage_metric", "NC", ValueError),
        ("mutate_config", UNCHANGED, TypeError),
        ("mutate_config", ["Blur"], TypeError),
        ("mutate_config", [{"method": "Blur", "params": []}], TypeError),
        ("mutate_config", [{"method": "Blur"}], KeyError),
        ("mutate_config", CONFIG[2:], ValueError),
        ("mutate_config", config_with("Blur", radius=1), TypeError),
        ("mutate_config", config_with("FGSM", eps=[1]), TypeError),
        ("mutate_config", config_with("PGD", nb_iter=[2.0]), TypeError),
        ("mutate_config", config_with("Melt"), ValueError),
        ("mutate_config", config_with("FGSM", eps=[1.0]), ValueError),
        ("mutate_config", config_with("FGSM", prob=[0.5]), ValueError),
        ("mutate_config", config_with("PGD", bounds=[(1, 0)]), ValueError),
        ("mutate_config", config_with("MDIIM", norm_level=[3]), ValueError),
        ("initial_seeds", "x", TypeError),
        ("initial_seeds", [3], TypeError),
        ("initial_seeds", [[[0], ONE_HOT[0]]], TypeError),
        ("initial_seeds", [[np.ones((20, 20)), 3]], TypeError),
        ("initial_seeds", [], ValueError),
        ("initial_seeds", [[1]], ValueError),
        ("initial_seeds", seeds_of(-np.ones((1, 20, 20))), ValueError),
        ("max_iters", 1.5, TypeError),
        ("mutate_num_per_seed", 0, ValueError),
    ],
)
def test_bad_arguments_raise_what_mindarmour_raises(argument, value, error):
    fuzzer = Fuzzer(linear_model(), random_images(4), 10)
    arguments = {"mutate_config": CONFIG, "initial_seeds": seeds_of(random_images(1)), argument: value}
    with pytest.raises(error):
        fuzzer.fuzzing(**arguments)


@pytest.mark.parametrize(
    ("neuron_num", "segmented_num", "image_count", "error"),
    [(10**9 + 1, 5, 4, ValueError), (0, 5, 4, ValueError), (10, 2.0, 4, TypeError), (10, 5, 0, ValueError)],
)
def test_bad_arguments_of_the_constructor_raise_what_mindarmour_raises(neuron_num, segmented_num, image_count, error):
    with pytest.raises(error):
        ModelCoverageMetrics(linear_model(), neuron_num, segmented_num, random_images(image_count))


def test_a_config_is_imported_from_code_without_running_it():
    code = f">>> net = Net()\n>>> mutate_config = {CONFIG}\n>>> x = y[0]".replace("}}, ", "}},\n>>>   ")
    assert [mutator.spelling for mutator in to_mutators(code)] == [
        "blur:radius=0..1.5",
        "contrast:factor=2",
        "translate:x=-0.2,-0.1:y=-0.2:fill=black",
        "fgsm:eps=0.1,0.2,0.3:alpha=0.1",
    ]
    for text in ("[{'method': print('ran')}]", "", "[{'method': 'Blur'}]"):
        with pytest.raises(SettingsError, match="mutate_config"):
            to_mutators(text)
