import copy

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
SAME = {"method": "Contrast", "params": {}}


@pytest.fixture(autouse=True)
def seeded():
    np.random.seed(0)


def flat(side=20, channels=1):
    return nn.Sequential(nn.Flatten(), nn.Linear(channels * side * side, 10))


def random_images(count, side=20):
    return np.random.rand(count, 1, side, side).astype(np.float32)


def seeds_of(images, labels=None):
    return [[image, np.eye(10, dtype=np.float32)[0 if labels is None else labels[n]]] for n, image in enumerate(images)]


def mutants(method, params, image, model=None, count=12):
    fuzzer = Fuzzer(model or flat(), random_images(8, len(image[0])), 10)
    config = [{"method": method, "params": params}, SAME]
    samples, _, _, methods, _ = fuzzer.fuzzing(config, seeds_of([image]), max_iters=1, mutate_num_per_seed=count)
    return np.array([sample for sample, name in zip(samples, methods, strict=True) if name == method])


def test_the_fuzzer_example_runs_and_its_report_is_true():
    model, initial_seeds = flat(32), seeds_of(random_images(3, 32), [1, 2, 3])
    before, fuzzer = copy.deepcopy(initial_seeds), Fuzzer(model, random_images(32, 32), 10, 1000)
    samples, labels, preds, strategies, report = fuzzer.fuzz_testing(CONFIG, initial_seeds, max_iters=50)
    assert len(samples) == len(labels) == len(preds) == len(strategies) == 1000  # so coverage requeued mutants
    assert (samples[0].shape, samples[0].dtype, set(strategies)) == (
        (1, 32, 32),
        np.float32,
        {e["method"] for e in CONFIG},
    )
    np.testing.assert_allclose(preds, model(torch.tensor(np.array(samples))).detach(), atol=1e-5)
    right, attacked = np.argmax(preds, 1) == np.argmax(labels, 1), np.array(strategies) == "FGSM"
    assert (report["Accuracy"], report["Attack_success_rate"]) == (right.mean(), 1 - right[attacked].mean())
    assert list(report)[2:] == [f"Neural_coverage_{name}" for name in ("KMNC", "NBC", "SNAC")]
    np.testing.assert_equal(initial_seeds, before)
    assert list(fuzzer.fuzzing(CONFIG, initial_seeds, "NBC", ["accuracy"], 2)[4]) == ["Accuracy"]


def test_the_coverage_example_follows_the_definition_to_the_last_image():
    net, train, test = flat(), random_images(70), random_images(45) * 1.2
    metrics = ModelCoverageMetrics(Model(net), 10, 50, train)
    for part in (test[:40], test[40:]):
        metrics.calculate_coverage(part)
    known, seen = (net(torch.tensor(each)).detach().numpy() for each in (train, test))
    sections = np.floor((seen - known.min(0)) / np.ptp(known, axis=0) * 50)
    hit = sum(len(set(column[(column >= 0) & (column < 50)])) for column in sections.T)
    upper, lower = (sections >= 50).any(0).sum(), (sections < 0).any(0).sum()
    assert (metrics.get_kmnc(), metrics.get_nbc(), metrics.get_snac()) == (hit / 500, (upper + lower) / 20, upper / 10)


def test_neuron_num_counts_back_from_the_output_and_gives_the_reference_values(mnist, mnist_train):
    train, test = (each.images[:10_000].transpose(0, 3, 1, 2) / np.float32(255) for each in (mnist_train, mnist))
    metrics = ModelCoverageMetrics(trained(), 10_000, 100, train)
    metrics.calculate_coverage(test, batch_size=500)
    assert (metrics.get_kmnc(), metrics.get_nbc(), metrics.get_snac()) == pytest.approx(
        (0.952, 0.4407, 0.4322), abs=1e-4
    )
    layers = ModelCoverageMetrics(trained(), 14, 10, train[:9]).reader.layers
    assert [layer.width for layer in layers] == [4, 10]


def test_bias_widens_one_call_and_a_constant_neuron_is_harmless():
    net, train = flat(), random_images(40)
    net[1].weight.data[0] = 0
    metrics = ModelCoverageMetrics(net, 10, 5, train)
    metrics.calculate_coverage(train * 2, bias_coefficient=100)
    assert metrics.get_nbc() == 0 < metrics.get_kmnc() <= 0.9
    metrics.calculate_coverage(train * 2)
    assert metrics.get_nbc() > 0


@pytest.mark.parametrize(("method", "factor"), [("Contrast", 2), ("Contrast", -1), ("Brightness", 1.7)])
def test_tones_are_pillows(method, factor):
    levels = np.random.randint(0, 256, (20, 20), np.uint8)
    expected = np.asarray(getattr(ImageEnhance, method)(Image.fromarray(levels)).enhance(factor))
    results = mutants(method, {"factor": [factor]}, levels[None] / np.float32(255))[:, 0] * 255
    assert min(np.abs(result - expected).max() for result in results) < 2.01


@pytest.mark.parametrize(
    ("method", "params", "columns"),
    [
        ("Translate", {"x_bias": [0.2]}, (4, 7)),
        ("Scale", {"factor_x": [2]}, (9, 10)),
        ("Scale", {"factor_x": [0.5]}, (6, 13)),
        ("Shear", {"factor_x": [1]}, (4, 15)),
    ],
)
def test_a_block_lands_where_mindarmour_puts_it(method, params, columns):
    block = np.zeros((1, 20, 20), np.float32)
    block[..., 8:12] = 1
    lit = np.flatnonzero((mutants(method, params, block)[0, 0] > 0.4).any(0))
    assert (lit[0], lit[-1]) == columns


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
    assert (attacked.min(), attacked.max()) == pytest.approx((0.35, 0.5), abs=0.003)


def test_one_seed_is_enough_total_success_is_reported_and_an_affine_step_comes_once(mnist):
    images = mnist.images[:50].transpose(0, 3, 1, 2) / np.float32(255)
    fuzzer = Fuzzer(load_network("lenet5").module, images, 10)
    attack = [SAME, {"method": "PGD", "params": {"eps": [0.5], "nb_iter": [8]}}]
    _, _, _, methods, report = fuzzer.fuzzing(attack, seeds_of(images[:1], [7]), max_iters=5, mutate_num_per_seed=6)
    assert (report["Attack_success_rate"], "PGD" in methods[6:]) == (1, False)
    _, _, _, methods, report = fuzzer.fuzzing([SAME], seeds_of(images[:2], [7, 2]))
    assert (len(methods), report["Attack_success_rate"], report["Accuracy"]) == (40, None, 1)  # the seeds count already


def test_with_a_constraint_a_seed_that_has_no_valid_mutant_is_returned_itself():
    fuzzer = Fuzzer(flat(), random_images(8), 10, constraint="alpha-beta")
    assert fuzzer.fuzzing([{"method": "Contrast", "params": {"factor": [-1]}}], seeds_of(random_images(1)))[3] == [None]


@pytest.mark.parametrize(("shape", "white"), [((20, 20), 1), ((20, 20, 3), 255), ((3, 20, 20), 1)])
def test_each_layout_and_scale_comes_back_as_it_went_in(shape, white):
    images = (np.random.randint(0, 256, (4, *shape)) * white / 255).astype(np.float32)
    net = flat(channels=images[0].size // 400)
    samples, _, preds, _, _ = Fuzzer(net, images, 10).fuzzing([SAME], seeds_of(images[:1]), max_iters=1)
    np.testing.assert_allclose(samples[0], images[0], rtol=1e-5)
    np.testing.assert_allclose(preds[0], net(torch.tensor(images[:1]))[0].detach(), atol=1e-4 * white)


def entry(method, **params):
    return {"mutate_config": [SAME, {"method": method, "params": params}]}


@pytest.mark.parametrize(
    ("error", "arguments"),
    [
        *((TypeError, {"eval_metrics": each}) for each in (3, [3])),
        *((ValueError, {"eval_metrics": each}) for each in ("kmnc", ["speed"])),
        (ValueError, {"coverage_metric": "NC"}),
        *((TypeError, {"mutate_config": each}) for each in (SAME, ["Blur"], [{"method": "Blur", "params": []}])),
        (KeyError, {"mutate_config": [{"method": "Blur"}]}),
        (ValueError, {"mutate_config": CONFIG[2:]}),
        *((TypeError, each) for each in (entry("Blur", radius=1), entry("FGSM", eps=[1]), entry("PGD", nb_iter=[2.0]))),
        *((ValueError, each) for each in (entry("Melt"), entry("FGSM", eps=[1.0]), entry("FGSM", prob=[0.5]))),
        *((ValueError, each) for each in (entry("PGD", bounds=[(1, 0)]), entry("MDIIM", norm_level=[3]))),
        *(
            (TypeError, {"initial_seeds": each})
            for each in ("x", [3], [[[0], np.eye(10)[0]]], [[np.ones((20, 20)), 3]])
        ),
        *((ValueError, {"initial_seeds": each}) for each in ([], [[1]], seeds_of(-np.ones((1, 20, 20))))),
        (TypeError, {"max_iters": 1.5}),
        (ValueError, {"mutate_num_per_seed": 0}),
    ],
)
def test_bad_arguments_raise_what_mindarmour_raises(error, arguments):
    with pytest.raises(error):
        Fuzzer(flat(), random_images(4), 10).fuzzing(
            **{"mutate_config": CONFIG, "initial_seeds": seeds_of(random_images(1)), **arguments}
        )


@pytest.mark.parametrize(
    ("error", "arguments"),
    [(ValueError, (10**9 + 1, 5, 4)), (ValueError, (0, 5, 4)), (TypeError, (10, 2.0, 4)), (ValueError, (10, 5, 0))],
)
def test_so_do_the_constructors(error, arguments):
    with pytest.raises(error):
        ModelCoverageMetrics(flat(), *arguments[:2], random_images(arguments[2]))


def test_a_config_is_imported_from_code_without_running_it():
    code = f">>> net = Net()\n>>> mutate_config = {CONFIG}\n>>> x = y[0]".replace("}}, ", "}},\n>>>   ")
    assert [each.spelling for each in to_mutators(code)] == [
        "blur:radius=0..1.5",
        "contrast:factor=2",
        "translate:x=-0.2,-0.1:y=-0.2",
        "fgsm:eps=0.1,0.2,0.3:alpha=0.1",
    ]
    for text in ("[{'method': print('ran')}]", "", "[{'method': 'Blur'}]"):
        with pytest.raises(SettingsError, match="mutate_config"):
            to_mutators(text)
