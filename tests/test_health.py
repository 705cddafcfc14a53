import gc

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from typer.testing import CliRunner

import fuzzlens
from fuzzlens.cli import app
from fuzzlens.models import load_network
from tests.helpers import campaign, digit_folders, finish


class Around(nn.Module):
    def __init__(self, name, before=lambda x: x, after=lambda z: z):
        super().__init__()
        self.net = load_network(name).module
        self.before = before
        self.after = after

    def forward(self, x):
        return self.after(self.net(self.before(x)))


def statuses(health):
    return {check.name: check.status for check in health.checks}


def test_a_healthy_pair_passes_everything(mnist):
    health = fuzzlens.check("lenet5", "mnist:test", batch_size=64)
    assert set(statuses(health).values()) == {"good"}
    assert health.accuracy > 0.97
    assert health.neurons == 236
    assert health.fix == {}
    assert health.likely_mapping == []
    assert any(np.array_equal(health.views[0].image, image) for image in mnist.images)


def test_a_missing_normalisation_is_named_and_its_fix_works(mnist):
    net = Around("lenet5", before=lambda x: x * 0.5 + 0.5)
    images = mnist.images[:100]
    labels = mnist.labels[:100]
    health = fuzzlens.check(net, images, labels, batch_size=64)
    assert health.accuracy < 0.85
    assert "normalisation is likely wrong" in health.checks[0].detail
    assert fuzzlens.check(net, images, labels, **health.fix).accuracy > 0.95


def test_negatives_are_noticed(mnist):
    health = fuzzlens.check("lenet1", ~mnist.images[:64], mnist.labels[:64], referee="none")
    assert "negative" in health.checks[0].detail


def test_a_wrong_size_is_named_with_its_fix(mnist):
    digits = nn.Sequential(nn.AdaptiveAvgPool2d(28), load_network("lenet1").module)
    health = fuzzlens.check(digits, mnist.images[:32], mnist.labels[:32], size=5)
    assert health.fix == {"size": "28x28"}


def test_a_permuted_class_list_shows_what_each_folder_is_mostly_read_as(tmp_path, mnist):
    words = list("abcdefghij")
    folder = digit_folders(tmp_path / "d", mnist, 100, words.__getitem__)
    health = fuzzlens.check("lenet5", folder, classes=words[1:] + words[:1])
    assert health.accuracy < 0.1
    assert "label order" in health.checks[0].detail
    assert [group.target for group in health.groups] == [9, 0, 1, 2, 3, 4, 5, 6, 7, 8]
    assert [group.mostly for group in health.groups] == list(range(10))
    assert fuzzlens.check("lenet5", folder, mapping=health.likely_mapping).accuracy > 0.95


def test_the_command_suggests_a_mapping_for_folders_that_match_nothing(tmp_path, mnist):
    folder = digit_folders(tmp_path / "d", mnist, 3, {7: "seven up", 2: "two", 1: "one"}.get)
    result = CliRunner().invoke(app, ["check", "--model", "lenet5", "--data", folder])
    assert "--map one=1 --map 'seven up=7' --map two=2" in result.stdout
    assert "cannot be matched" in str(result.exception)


def test_instability_is_a_fault(mnist):
    unstable = Around("lenet1", after=lambda z: F.dropout(z, training=True))
    assert fuzzlens.check(unstable, mnist.images[:40]).fault.name == "Stability"


def test_missing_gradients_are_flagged_and_the_rest_still_runs(mnist):
    images = mnist.images[:40]
    detached = Around("lenet1", before=torch.Tensor.detach)
    assert statuses(fuzzlens.check(detached, images))["Gradients"] == "warning"
    assert fuzzlens.fuzz(detached, images, strategy="adaptive", inputs=1000).summary["findings"] > 0


@pytest.mark.filterwarnings("ignore")
def test_a_quantised_model_is_fuzzed_without_gradients(mnist):
    net = torch.ao.quantization.quantize_dynamic(load_network("lenet5").module, {nn.Linear})
    health = fuzzlens.check(net, mnist.images[:40], mnist.labels[:40])
    assert health.accuracy > 0.9
    assert not health.gradients


def test_dead_neurons_are_listed(mnist):
    net = Around("lenet1")
    net.net.conv2.bias.data[5] = -1e6
    assert "net.relu2[5]" in fuzzlens.check(net, mnist.images[:40], layers="deepxplore").dead


@pytest.fixture
def count_tensors():
    """Counts the tensors made during a test that are still alive. Older objects are frozen, to keep that quick."""

    def count():
        gc.collect()
        return sum(type(value) is torch.Tensor for value in gc.get_objects())

    gc.freeze()
    yield count
    gc.unfreeze()


def test_many_batches_and_restarts_leave_no_tensor_or_hook_behind(count_tensors):
    def run(steps):
        free = {"guide": "nc", "criteria": [], "budget": {"inputs": 2 * steps}}
        search = campaign(model="lenet1", strategy="dlfuzz", seeds=8, batch_size=2, **free)
        finish(search)
        search.drain_commit_batch()  # or its findings would wait to be stored
        assert not any(part._forward_hooks for part in search.model.network.module.modules())
        return search

    # The count must be exact, so one tensor left by any restart or any step would show.
    search = run(2)
    before = count_tensors()
    assert before > 0
    for steps in (1, 1, 1, 80):
        search = run(steps)
    assert search.progress.step == 80
    assert count_tensors() == before


def test_numbered_labels_are_shown_by_their_names():
    health = fuzzlens.check("cifar10-cnn", "cifar10:test", referee="none", batch_size=8)
    differs = [view.label != health.class_names[view.prediction] for view in health.views]
    assert differs == [view.wrong for view in health.views]


def test_nan_is_not_counted_as_the_first_class(mnist, lenet5):
    def nan_for_every_zero(images):
        logits = lenet5.logits(images).detach()
        return torch.where(logits.argmax(1, keepdim=True) == 0, torch.nan, logits).numpy()

    rows = np.concatenate([np.flatnonzero(mnist.labels == label)[:50] for label in (1, 0)])
    health = fuzzlens.check(nan_for_every_zero, mnist.images[rows], mnist.labels[rows], device="cpu")
    assert health.accuracy == pytest.approx(0.5, abs=0.03)
