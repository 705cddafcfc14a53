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
        self.net, self.before, self.after = load_network(name).module, before, after

    def forward(self, x):
        return self.after(self.net(self.before(x)))


def statuses(health):
    return {check.name: check.status for check in health.checks}


def test_a_healthy_pair_passes_everything(mnist):
    health = fuzzlens.check("lenet5", "mnist:test", batch_size=64)
    assert set(statuses(health).values()) == {"good"}
    assert (health.accuracy > 0.97, health.neurons, health.fix, health.likely_mapping) == (True, 236, {}, [])
    assert any(np.array_equal(health.views[0].image, image) for image in mnist.images)


def test_a_missing_normalisation_is_named_and_its_fix_works(mnist):
    net, images, labels = Around("lenet5", lambda x: x * 0.5 + 0.5), mnist.images[:100], mnist.labels[:100]
    health = fuzzlens.check(net, images, labels, batch_size=64)
    assert (health.accuracy < 0.85, "normalisation is likely wrong" in health.checks[0].detail) == (True, True)
    assert fuzzlens.check(net, images, labels, **health.fix).accuracy > 0.95


def test_negatives_are_noticed(mnist):
    assert (
        "negative" in fuzzlens.check("lenet1", ~mnist.images[:64], mnist.labels[:64], referee="none").checks[0].detail
    )


def test_a_permuted_class_list_shows_what_each_folder_is_mostly_read_as(tmp_path, mnist):
    words = list("abcdefghij")
    folder = digit_folders(tmp_path / "d", mnist, 100, words.__getitem__)
    health = fuzzlens.check("lenet5", folder, classes=words[1:] + words[:1])
    assert (health.accuracy < 0.1, "label order" in health.checks[0].detail) == (True, True)
    assert [(group.target, group.mostly) for group in health.groups] == [((n - 1) % 10, n) for n in range(10)]
    assert fuzzlens.check("lenet5", folder, mapping=health.likely_mapping).accuracy > 0.95


def test_the_command_suggests_a_mapping_for_folders_that_match_nothing(tmp_path, mnist):
    folder = digit_folders(tmp_path / "d", mnist, 3, {7: "seven up", 2: "two", 1: "one"}.get)
    result = CliRunner().invoke(app, ["check", "--model", "lenet5", "--data", folder])
    assert "--map one=1 --map 'seven up=7' --map two=2" in result.stdout
    assert "cannot be matched" in str(result.exception)


def test_instability_and_missing_gradients_are_flagged_and_the_rest_still_runs(mnist):
    images = mnist.images[:40]
    assert (
        fuzzlens.check(Around("lenet1", after=lambda z: F.dropout(z, training=True)), images).fault.name == "Stability"
    )
    detached = Around("lenet1", torch.Tensor.detach)
    assert statuses(fuzzlens.check(detached, images))["Gradients"] == "warning"
    assert fuzzlens.fuzz(detached, images, strategy="adaptive", inputs=1000).summary["findings"] > 0


@pytest.mark.filterwarnings("ignore")
def test_a_quantised_model_is_fuzzed_without_gradients(mnist):
    net = torch.ao.quantization.quantize_dynamic(load_network("lenet5").module, {nn.Linear})
    health = fuzzlens.check(net, mnist.images[:40], mnist.labels[:40])
    assert (health.accuracy > 0.9, health.gradients) == (True, False)


def test_dead_neurons_are_listed(mnist):
    net = Around("lenet1")
    net.net.conv2.bias.data[5] = -1e6
    assert "net.relu2[5]" in fuzzlens.check(net, mnist.images[:40], layers="deepxplore").dead


def test_many_batches_and_restarts_leave_no_tensor_or_hook_behind():
    def tensors():
        gc.collect()
        return sum(type(each) is torch.Tensor for each in gc.get_objects())

    def run(steps):
        free = {"guide": "nc", "criteria": [], "budget": {"inputs": 2 * steps}}
        search = campaign(model="lenet1", strategy="dlfuzz", seeds=8, batch_size=2, **free)
        finish(search)
        search.drain_commit_batch()  # or its findings would wait to be stored
        assert not any(part._forward_hooks for part in search.model.network.module.modules())
        return search

    search = run(2)
    before = tensors()
    for steps in (*[1] * 20, 200):
        search = run(steps)
    assert (tensors(), search.progress.step) == (before, 200)


def test_numbered_labels_are_shown_by_their_names():
    health = fuzzlens.check("cifar10-cnn", "cifar10:test", referee="none", batch_size=8)
    assert all((view.label != health.class_names[view.prediction]) == view.wrong for view in health.views)
