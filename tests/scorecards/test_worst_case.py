"""A scorecard's accuracy under attack."""

import numpy as np
import pytest
import torch
from pyautoattack.autopgd_base import APGDAttack

import fuzzlens
from fuzzlens.errors import SettingsError
from fuzzlens.models import load_network
from fuzzlens.progress import silent
from fuzzlens.records import RunState
from fuzzlens.runs import worker
from fuzzlens.runs.catalogue import create_run, open_store
from fuzzlens.runs.progress import progress_sentence
from fuzzlens.scorecards.settings import ScorecardSettings
from fuzzlens.scorecards.store import ScorecardStore
from tests.dashboard.helpers import open_page, tables
from tests.helpers import cli_json, pixels
from tests.scorecards.helpers import scorecard

QUICK = {"worst_case": True, "conditions": ["fog"], "images": 20, "attack_steps": 10, "attack_queries": 40}


class Rounding(torch.nn.Module):
    """LeNet-5 behind a rounding to 16 greys, whose gradient is zero though it makes the model no safer."""

    def __init__(self):
        super().__init__()
        self.lenet = load_network("lenet5").module

    def forward(self, x):
        return self.lenet((x * 15).round() / 15)


def test_the_worst_case_falls_with_eps_as_autoattacks_does_and_shows_everywhere(mnist, lenet5, tmp_path):
    images = mnist.images[:20]
    labels = mnist.labels[:20]
    card = scorecard("lenet5", images, labels, eps=["51/255", "25/255"], **QUICK)
    x = pixels(images)
    y = torch.tensor(labels).long()
    attacked = APGDAttack(lenet5.network.module, n_iter=10, eps=25 / 255).perturb(x, y)
    theirs = (lenet5.logits(attacked).argmax(1) == y).float().mean().item()
    clean, middle, last = card.worst_case.accuracy
    assert card.worst_case.eps.tolist() == pytest.approx([0, 25 / 255, 51 / 255])
    assert clean == card.clean
    assert 0.2 < theirs - 0.11 <= middle <= theirs + 0.051
    assert last == 0
    assert not any("Square" in warning for warning in card.warnings)

    card.export(tmp_path / "report.html")
    assert ">25/255</td>" in (tmp_path / "report.html").read_text()
    assert tables(open_page("scorecard", run=card.id))[-1][2][:2] == ["25/255", f"{middle:.1%}"]


def test_masked_gradients_are_warned_of():
    card = scorecard(Rounding(), eps=0.3, **QUICK | {"attack_queries": 150, "attack_steps": 2})
    assert any("gradients may be masked" in warning for warning in card.warnings)


def test_a_model_with_no_gradient_meets_square_alone_and_is_told_so(lenet5):
    card = scorecard(lambda images: lenet5.logits(images).detach().numpy(), eps=0.4, **QUICK)
    assert card.summary["worst_case"]["attacks"] == ["square"]
    assert card.worst_case.accuracy.iloc[-1] < 0.5
    assert any("Square alone" in warning for warning in card.warnings)


def test_a_scorecard_that_is_paused_while_it_attacks_ends_like_an_undisturbed_one():
    flags = "--worst-case --eps 25/255 --condition fog --images 8 --attack-steps 5 --attack-queries 5 --batch-size 4"
    whole = cli_json("scorecard", "--device", "cpu", *flags.split())
    store = create_run(open_store(whole["run"], ScorecardStore).settings)
    job = worker.build(store.settings, silent)
    job.commit(store, RunState.RUNNING, "")
    while not store.meta("worst_case")["broken_by"]:
        job.step()
        job.commit(store, RunState.PAUSED, "")
    assert progress_sentence(store.last_point(), "image").startswith("Attacking: image 4 of 8")
    resumed = fuzzlens.open_scorecard(store.id).resume()
    assert resumed.summary["worst_case"] == whole["worst_case"]
    assert np.isclose(resumed.clean, whole["clean"])


def test_it_is_off_unless_asked_for():
    assert scorecard(images=2).summary["worst_case"] is None
    with pytest.raises(SettingsError, match="--worst-case"):
        ScorecardSettings.build({"eps": "8/255"})
