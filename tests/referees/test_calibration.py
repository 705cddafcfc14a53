"""Calibrating any referee for each class."""

import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import fuzzlens
from fuzzlens.campaign.search.inputs import CampaignInputs
from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.models import load_network
from fuzzlens.oracle.referee import Calibration, calibrate
from fuzzlens.progress import silent
from fuzzlens.records import RunState
from fuzzlens.runs import worker
from fuzzlens.runs.catalogue import create_run, open_store
from tests.helpers import fuzz, gate_failure


class BlindToFours(nn.Module):
    def __init__(self):
        super().__init__()
        self.lenet = load_network("lenet4").module

    def forward(self, x):
        return self.lenet(x) - 100 * (torch.arange(10) == 4)


@given(st.integers(0, 10_000), st.integers(2, 5), st.floats(0.5, 1))
def test_no_class_gets_a_lower_threshold_or_confirms_many_images_of_others(seed, classes, confidence):
    rng = np.random.default_rng(seed)
    labels = np.arange(20 * classes) % classes
    logits = 4 * rng.standard_normal((len(labels), classes)) + 5 * np.eye(classes)[labels]
    probabilities = torch.tensor(logits).float().softmax(1).numpy()
    calibration = calibrate(probabilities, labels, confidence, is_learnt=False)
    assert Calibration.from_plain(json.loads(json.dumps(calibration.plain()))) == calibration
    for label in range(classes):
        confirmed = calibration.confirms(np.full(len(labels), label), probabilities[:, label])
        assert (probabilities[confirmed, label] >= np.float32(confidence)).all()
        assert confirmed[labels != label].sum() <= 2 + confirmed[labels == label].sum() / 10


def test_a_class_that_attracts_others_needs_more_and_a_scarce_one_is_judged_only_by_a_trained_referee():
    rows = [[0.99, 0.01, 0]] * 20 + [[0.01, 0.99, 0]] * 10 + [[0.92, 0.08, 0]] * 10 + [[0, 0, 1]] * 3
    probabilities = np.array(rows, np.float32)
    labels = np.repeat([0, 1, 2], [20, 20, 3])
    trained = calibrate(probabilities, labels, 0.9, is_learnt=False)
    assert trained.verdict(0, 0.92) == "doubtful"
    assert trained.verdict(0, 0.95) == "confirmed"
    assert trained.verdict(1, 0.92) == "confirmed"
    assert trained.verdict(2, 0.92) == "confirmed"
    assert trained.accuracy == 0.75
    assert calibrate(probabilities, labels, 0.9, is_learnt=True).verdict(2, 1) == "unchecked"


@pytest.mark.parametrize("model", ["lenet5", "vgg11-slim"])
def test_the_bundled_referees_judge_every_class_of_their_own_data_at_the_usual_threshold(model):
    settings = CampaignSettings.build({"model": model, "seeds": 10, "device": "cpu", "guide": "nc", "criteria": []})
    calibration = CampaignInputs.build(settings).referee.calibration
    assert len(calibration.shares) == 10
    assert not calibration.unjudged
    assert not calibration.raised


def test_a_class_that_a_referee_cannot_judge_is_named_and_stays_unchecked():
    health = fuzzlens.check("lenet1", "mnist:test", referee=BlindToFours(), device="cpu")
    assert health.referee.unjudged == ["class 4"]
    assert "cannot judge class 4" in health.checks[-1].detail

    run = fuzz("lenet1", referee=BlindToFours(), inputs=3000, strategy="adaptive")
    findings = run.findings
    fours = findings[findings.label == 4]
    assert set(fours.verdict) == {"unchecked"}
    assert "unchecked" not in set(findings[findings.label != 4].verdict)
    assert any("cannot judge class 4" in warning for warning in run.warnings)
    store = open_store(run.id)
    assert "with no verdict" in gate_failure(store, run.summary["confirmed"])
    assert gate_failure(store, run.summary["confirmed"] + len(fours)) is None

    for real in (True, False):
        run.review(fours.id.iloc[0], real)
        counts = store.counts()
        assert counts.unchecked == len(fours) - 1
        for total in ("findings", "confirmed", "seeds_broken"):
            assert getattr(store.progress(), total) == getattr(counts, total)


@pytest.mark.parametrize(("stored", "verdicts"), [(None, {"confirmed", "doubtful"}), (range(10), {"unchecked"})])
def test_a_run_resumes_with_the_calibration_that_it_began_with(stored, verdicts):
    settings = CampaignSettings.build({"model": "lenet1", "seeds": 100, "device": "cpu", "budget": {"inputs": 2000}})
    store = create_run(settings)
    worker.rebuild(store, silent).commit(store, RunState.QUEUED, "")
    calibration = stored and Calibration(0.9, unjudged=frozenset(stored)).plain()
    store.set_meta(setup={**store.meta("setup"), "calibration": calibration})
    worker.work(store)
    assert {finding.verdict for finding in store.findings.select()} == verdicts
