"""The referee of the campaign that a generator's training offers."""

import shlex

import numpy as np
import pytest

import fuzzlens
from fuzzlens.campaign.presets import fuzzgan_settings
from fuzzlens.generators.settings import GeneratorSettings
from tests.gan.helpers import save_small_digits
from tests.helpers import cli, cli_json

THREE_CLASSES = """
from torch import nn

def net():
    return nn.Sequential(nn.Flatten(), nn.Linear(64, 8), nn.ReLU(), nn.Linear(8, 3))
"""


@pytest.mark.parametrize(
    ("training", "referee", "confidence"),
    [
        ({"model": "lenet5"}, "mnist-referee", 0.9),
        ({"model": "vgg11-slim"}, "cifar10-resnet", 0.98),
        ({"model": "a.py:net", "data": "clothes"}, "learn", 0.9),
        ({"model": "a.py:net", "data": "clothes", "referee": "b.py:net"}, "b.py:net", 0.9),
        ({"model": "a.py:net", "data": "clothes", "referee": "none"}, "none", 0.9),
    ],
)
def test_the_offered_campaign_has_a_referee_that_knows_the_data(training, referee, confidence):
    settings = fuzzgan_settings("generator.safetensors", GeneratorSettings.build(training))
    assert settings.referee.endswith(referee)
    assert settings.referee_confidence == confidence


@pytest.mark.slow
def test_the_command_that_a_training_prints_runs_on_a_model_of_ones_own(tmp_path, mnist, backbone):
    save_small_digits(tmp_path / "digits.npz", mnist, np.flatnonzero(mnist.labels < 3)[:300], side=8)
    (tmp_path / "model.py").write_text(THREE_CLASSES)
    training = "generator train --model model.py:net --data digits.npz --learn-steps 3 --steer-steps 0"
    said = cli(*training.split(), cwd=tmp_path)
    command = (said.stdout + said.stderr).partition("Use it with: fuzzlens ")[2].splitlines()[0]
    cli_json(*shlex.split(command), "--referee-backbone", backbone, "--inputs", 16, "--referee-confidence", 0.6)
    run = fuzzlens.open_run("latest")
    assert run.summary["inputs"] == 16
    assert run.settings.learns_referee
