"""The attacks that read logits, against Foolbox, AutoAttack and brute force."""

import warnings
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import torch
from pyautoattack.autopgd_base import APGDAttack, APGDAttack_targeted
from pyautoattack.square import SquareAttack

from fuzzlens.campaign.inspection.inspector import FindingInspector
from fuzzlens.errors import ModelError, SettingsError
from fuzzlens.models.devices import BatchLimit
from fuzzlens.models.pixels import to_bytes, to_unit
from fuzzlens.mutators import Target, build_mutator
from fuzzlens.mutators.attacks.apgd import checkpoints
from fuzzlens.mutators.attacks.saliency import most_salient_pair
from fuzzlens.oracle import satisfies
from fuzzlens.runs.catalogue import open_store
from fuzzlens.settings.constraints import AlphaBetaSettings
from fuzzlens.settings.mutators import MutatorSettings
from tests.helpers import fuzz, mutate, pixels

with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
    import foolbox

SHORT = [
    "pgd:steps=2:aim=least_likely",
    "apgd:steps=5",
    "apgd:steps=3:targets=2",
    "fmn:steps=5",
    "fmn:steps=5:norm=linf",
    "deepfool:steps=3",
    "cw:steps=3:searches=2",
    "jsma:steps=3",
    "square:queries=12",
    "one_pixel:population=4:generations=3",
    "universal:epochs=2",
]


@pytest.fixture(scope="module")
def batch(mnist, lenet5):
    x = pixels(mnist.images[:24])
    return x, lenet5.logits(x).argmax(1)


def linear_target(classes, count=6, shape=(3, 5, 7)):
    """Mid-grey images before a linear model, whose best attacks are known."""
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(np.prod(shape), classes)).requires_grad_(False)
    x = torch.randint(100, 156, (count, *shape)) / 255

    def gradient(images, labels):
        return torch.func.grad(lambda seen: torch.nn.functional.cross_entropy(model(seen), labels))(images)

    return x, model, Target(model(x).argmax(1), gradient, model)


def attack(spelling, x, target):
    mutator = build_mutator(MutatorSettings.parse(spelling))
    return mutator(x, mutator.draw(len(x), np.random.default_rng(0)), target)


def fools(model, images, labels):
    return model.predict(to_bytes(images)) != labels


@pytest.mark.parametrize("spelling", SHORT)
def test_an_attack_costs_what_is_charged_and_keeps_the_default_constraint(lenet5, batch, spelling):
    x, labels = (values[:5] for values in batch)
    passes = []

    def logits(images):
        passes.append(len(images))
        result = lenet5.logits(images)
        if result.requires_grad:
            result.register_hook(lambda gradient: passes.append(2 * len(gradient)))
        return result

    def gradient(images, classes):
        passes.append(3 * len(images))
        return lenet5.loss_gradient(images, classes)

    mutator = build_mutator(MutatorSettings.parse(spelling))
    rows = mutator.draw(len(x), np.random.default_rng(0))
    before = to_bytes(x)
    after = mutator.mutate(before, rows, Target(labels, gradient, logits)).images
    assert sum(passes) == mutator.passes(rows).sum()
    assert not torch.equal(after, before)
    assert satisfies(AlphaBetaSettings(), after, before).all()


@pytest.mark.parametrize("classes", [2, 3, 12])
@pytest.mark.parametrize("spelling", SHORT[:-1])
def test_an_image_is_attacked_alike_alone_and_in_a_batch_with_any_number_of_classes(spelling, classes):
    x, _, target = linear_target(classes)
    together = attack(spelling, x, target)
    one_at_a_time = BatchLimit("linear")
    one_at_a_time.size = 1
    assert together.isfinite().all()
    torch.testing.assert_close(attack(spelling, x, replace(target, batch_limit=one_at_a_time)), together)


@pytest.mark.parametrize("spelling", ["apgd:eps=0.1:steps=5", "apgd:eps=0.1:steps=5:targets=9"])
def test_with_two_classes_apgd_finds_the_best_corner_of_a_linear_model(spelling):
    x, model, target = linear_target(classes=2)
    weights = model[1].weight
    downhill = (weights[1 - target.labels] - weights[target.labels]).sign().view_as(x)
    torch.testing.assert_close(attack(spelling, x, target), x + 25 / 255 * downhill)


def test_apgd_checks_its_step_size_when_the_paper_says():
    assert list(checkpoints(100)) == [22, 41, 57, 70, 80, 87, 93, 99]


def test_apgd_fools_as_many_as_autoattacks(lenet5, batch):
    x, labels = batch
    module = lenet5.network.module
    peers = {
        "apgd:eps=28/255:steps=20": APGDAttack(module, n_iter=20, eps=28 / 255),
        "apgd:eps=28/255:steps=30:targets=2": APGDAttack_targeted(module, n_iter=30, eps=28 / 255, n_target_classes=2),
    }
    for spelling, peer in peers.items():
        theirs = fools(lenet5, peer.perturb(x, labels), labels).sum()
        ours = fools(lenet5, mutate(spelling, x, lenet5, labels), labels).sum()
        assert 4 <= theirs <= 21, spelling  # or the comparison would say little
        assert ours >= theirs - 1, spelling


def test_square_fools_as_many_as_autoattacks(lenet5, mnist):
    x = pixels(mnist.images[:100])  # a random search needs more images for a steady figure
    labels = lenet5.logits(x).argmax(1)
    peer = SquareAttack(lenet5.network.module, n_queries=100, eps=70 / 255, resc_schedule=False)
    theirs = fools(lenet5, peer.perturb(x, labels), labels).sum()
    ours = fools(lenet5, mutate("square:eps=70/255:queries=100", x, lenet5, labels), labels).sum()
    assert 20 <= theirs <= 80
    assert ours >= theirs - 8


@pytest.mark.parametrize(
    ("spelling", "peer", "order"),
    [
        ("deepfool:eps=1", foolbox.attacks.L2DeepFoolAttack(candidates=4), 2),
        ("fmn:eps=1", foolbox.attacks.L2FMNAttack(steps=30), 2),
        ("fmn:eps=1:norm=linf:steps=40", foolbox.attacks.LInfFMNAttack(steps=40), np.inf),
        ("cw:eps=1", foolbox.attacks.L2CarliniWagnerAttack(3, steps=50, stepsize=0.2, initial_const=1), 2),
    ],
)
def test_a_minimal_attack_is_as_small_as_foolboxs_and_still_fools_in_8_bits(lenet5, batch, spelling, peer, order):
    x, labels = (values[:12] for values in batch)
    theirs = peer.run(foolbox.PyTorchModel(lenet5.network.module, (0, 1), "cpu"), x, labels)
    ours = to_unit(to_bytes(mutate(spelling, x, lenet5, labels)))
    assert fools(lenet5, ours, labels).all()
    our_sizes, their_sizes = ((images - x).flatten(1).norm(order, dim=1) for images in (ours, theirs))
    succeeded = lenet5.logits(theirs).argmax(1) != labels
    assert succeeded.sum() >= 6
    assert our_sizes[succeeded].mean() < 1.12 * their_sizes[succeeded].mean()


def test_jsma_picks_the_pair_that_its_definition_picks():
    for_target, for_others = torch.randn(2, 8, 15)
    is_free = torch.rand(8, 15) < 0.8
    for row, pair in enumerate(most_salient_pair(for_target, for_others, is_free).tolist()):
        saliencies = {}
        for candidate in combinations(is_free[row].nonzero().flatten().tolist(), 2):
            raising = for_target[row, list(candidate)].sum()
            lowering = -for_others[row, list(candidate)].sum()
            if raising > 0 and lowering > 0:
                saliencies[candidate] = raising * lowering
        assert tuple(sorted(pair)) == max(saliencies, key=saliencies.get)


def test_jsma_fools_lenet_by_brightening_a_few_pixels(lenet5, batch):
    x, labels = (values[:10] for values in batch)
    result = mutate("jsma:steps=39", x, lenet5, labels)
    assert fools(lenet5, result, labels).sum() >= 7
    assert (result >= x).all()
    assert (result != x).flatten(1).sum(1).max() <= 78


def test_the_one_pixel_attack_comes_near_the_best_pixel_of_a_linear_model():
    x, model, target = linear_target(classes=2, shape=(1, 4, 5))
    weights = model[1].weight
    slopes = (weights[1 - target.labels] - weights[target.labels]).view_as(x)
    best_gain = torch.maximum(slopes * (1 - x), slopes * -x).flatten(1).amax(1)
    result = attack("one_pixel:population=30:generations=15", x, target)
    assert (result != x).flatten(1).sum(1).tolist() == [1] * len(x)
    assert ((slopes * (result - x)).flatten(1).sum(1) / best_gain).mean() > 0.9


def test_the_least_likely_class_is_what_its_method_reaches(lenet5, batch):
    x, labels = batch
    result = mutate("pgd:eps=0.3:step=0.03:steps=15:start=0:aim=least_likely", x, lenet5, labels)
    assert (lenet5.logits(result).argmax(1) == lenet5.logits(x).argmin(1)).float().mean() > 0.8


def test_a_universal_perturbation_is_one_pattern_that_fools_seeds_it_never_saw():
    values = {"seeds": 60, "strategy": "random", "criteria": [], "referee": "none", "inputs": 60}
    run = fuzz("vgg11-slim", "cifar10:test", mutators="universal:eps=12/255:images=96:epochs=3", **values)
    assert run.summary["passes"] == 96 * 10 + 60
    assert run.summary["failures"] > 25
    store = open_store(run.id)
    inspector = FindingInspector(store)
    findings = [run.finding(number) for number in run.findings.id]
    changes = np.stack([finding.image.astype(int) - store.seed(finding.seed_id).image for finding in findings])
    assert not ((changes > 0).any(0) & (changes < 0).any(0)).any()
    assert inspector.reproduce(store.findings.get(findings[0].id)).identical


def test_a_universal_perturbation_needs_images_beside_the_seeds(mnist):
    with pytest.raises(SettingsError, match=r"not seeds.*has 2 of 20 left\. Draw fewer seeds"):
        fuzz("lenet5", mnist.images[:20], mnist.labels[:20], seeds=18, mutators="universal")


def test_a_model_with_no_gradient_takes_the_attacks_that_need_none(lenet5):
    def answers_only(images):
        return lenet5.logits(images).detach().numpy()

    values = {"seeds": 20, "strategy": "random", "referee": "none", "inputs": 20, "constraint": "none"}
    run = fuzz(answers_only, mutators=["square:eps=0.4:queries=40", "one_pixel:generations=1"], **values)
    assert set(run.findings.cause) == {"Square noise"}
    with pytest.raises(ModelError, match="apgd needs gradients"):
        fuzz(answers_only, mutators="apgd", **values)
