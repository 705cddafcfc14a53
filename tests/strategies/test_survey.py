from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from fuzzlens.campaign.inspection.inspector import FindingInspector
from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.errors import SettingsError
from fuzzlens.runs.catalogue import open_store
from fuzzlens.settings import files
from fuzzlens.settings.mutators import MutatorSettings
from fuzzlens.settings.numbers import extremes
from fuzzlens.strategies.survey import goals
from fuzzlens.strategies.survey.goals import GOALS_PER_WEAKNESS, Goals, GoalTable
from tests.helpers import campaign, finish, fuzz, noise_images


def single_mutator_weaknesses(search):
    finish(search)
    current = {finding.pair: finding for finding in search.drain_commit_batch().findings}.values()
    confirmed = [finding for finding in current if finding.verdict == "confirmed" and len(finding.needs) == 1]
    return {(*finding.needs, finding.label, finding.prediction) for finding in confirmed}


@pytest.mark.slow
def test_it_confirms_more_weaknesses_than_the_others_and_of_many_mutators():
    values = files.read_values("mnist-survey") | {"model": "lenet1", "seeds": 80, "budget": {"passes": 6000}}
    values |= {"guide": "nc", "criteria": [], "batch_size": 200}
    found = {
        name: single_mutator_weaknesses(campaign(**values | {"strategy": name}))
        for name in ("survey", "adaptive", "random")
    }
    assert len(found["survey"]) >= 1.5 * max(len(found["adaptive"]), len(found["random"])) > 0
    by_mutator = Counter(mutator for mutator, _, _ in found["survey"])
    assert max(by_mutator.values()) <= 0.3 * by_mutator.total()


class MeanThreshold(nn.Module):
    """Says 1 where the mean of an image is above a half."""

    def __init__(self):
        super().__init__()
        self.head = nn.Linear(64, 2)
        with torch.no_grad():
            self.head.weight.copy_(torch.tensor([[0.0], [40 / 64]]).expand(2, 64))
            self.head.bias.copy_(torch.tensor([0.0, -20]))

    def forward(self, x):
        return self.head(x.flatten(1).detach())


def flat_images(*levels):
    return np.stack([np.full((8, 8, 1), level, np.uint8) for level in levels])


def test_with_two_classes_it_finds_the_mildest_failure_of_each_seed():
    levels = (100, 90, 80, 70)
    run = fuzz(MeanThreshold(), flat_images(*levels), strategy="survey", mutators="glare", inputs=400, batch_size=20)
    glare = MutatorSettings.members["glare"]()
    severities = np.linspace(0, 5, 501)
    (added,) = glare.values_at(severities, (8, 8, 1)).values()
    assert sorted(run.findings.seed_id) == [0, 1, 2, 3]
    for seed_id, severity in zip(run.findings.seed_id, run.findings.severity, strict=True):
        threshold = max(0.5, severities[np.argmax(levels[seed_id] / 255 + added > 0.5)])
        assert threshold - 0.05 <= severity <= 1.3 * threshold
    assert run.summary["weaknesses"] == 1


def test_an_attack_that_seeks_the_least_change_is_described_by_that_change_and_not_by_its_cap():
    mean_over_a_half = torch.nn.Linear(64, 2)
    mean_over_a_half.weight.data = torch.stack([torch.zeros(64), torch.ones(64)])
    mean_over_a_half.bias.data = torch.tensor([32.0, 0.0])
    model = torch.nn.Sequential(torch.nn.Flatten(), mean_over_a_half)
    run = fuzz(model, flat_images(120), strategy="random", mutators="deepfool", inputs=1)
    # All 64 values must brighten from 120 to 128 grey levels, which is √64 · 8 / 255 in all.
    assert "at an L2 distance of 0.25," in run.weaknesses.sentence[0]


def test_a_pair_is_reported_where_no_single_change_could_break_the_model():
    # Either change adds at most 0.1 to the mean, and the seeds are 0.11 short of the threshold.
    mutators = ["brightness:factor=1:offset=0..0.1", "glare:severity=0..0.6"]
    (added,) = MutatorSettings.members["glare"]().values_at(np.array(0.6), (8, 8, 1)).values()
    assert added <= 0.1
    values = {"mutators": mutators, "inputs": 600, "batch_size": 30, "constraint": "none"}
    images = flat_images(*[100] * 6)
    assert fuzz(MeanThreshold(), images, strategy="survey:pairs=0", **values).summary["findings"] == 0
    run = fuzz(MeanThreshold(), images, strategy="survey", **values)
    assert run.summary["weaknesses"] == run.summary["combined_weaknesses"] == 1
    assert run.weaknesses.needs[0] == "brightness glare"
    assert "together, but neither alone" in run.weaknesses.sentence[0]


def test_neither_half_of_a_pair_fails_alone_and_every_finding_reproduces():
    run = fuzz("lenet1", strategy="survey:pairs=0.5", inputs=2000, seeds=60, referee="none", criteria=[], guide="nc")
    store = open_store(run.id)
    inspector = FindingInspector(store)
    findings = list(store.findings.select())
    pairs = [finding for finding in findings if len(finding.lineage) == 2]
    assert len(pairs) > 10
    for finding in pairs:
        assert len(finding.needs) == 2
        for link in finding.lineage:
            assert inspector.model.predict(inspector.replay(finding, [[link]])).item() == finding.label
    for finding in [*pairs, *findings[:30]]:
        again = inspector.reproduce(finding)
        assert again.prediction == finding.prediction
        assert np.abs(again.image.astype(int) - finding.image).max() <= 1


def test_it_stays_within_the_settings_and_the_budget():
    mutators = ["rotate:angle=-30,10,40", "translate:x=0.05..0.2:y=0.1", "fog:2..4", "pgd:steps=1..3:eps=0.1"]
    run = fuzz("lenet1", strategy="survey", mutators=mutators, passes=2500, batch_size=100, seeds=40, referee="none")
    assert 2490 <= run.summary["passes"] <= 2500
    allowed = {mutator.name: mutator for mutator in run.settings.mutators}
    links = [link for finding in open_store(run.id).findings.select() for link in finding.lineage]
    assert {link.mutator for link in links} == set(allowed)
    for link in links:
        for name, value in link.parameters.items():
            low, high = extremes(getattr(allowed[link.mutator], name))
            assert low <= value <= high
    assert {link.parameters["angle"] for link in links if link.mutator == "rotate"} <= {-30, 10, 40}


def test_with_a_thousand_classes_and_few_passes_it_beats_random():
    model = nn.Sequential(nn.Flatten(), nn.Linear(192, 1000))
    images = noise_images(60, (8, 8, 3))
    with torch.no_grad():  # each image is the template of its own class, which it resembles more or less
        model[1].weight[:60] += torch.linspace(0.01, 0.3, 60)[:, None] * (
            torch.tensor(images).permute(0, 3, 1, 2).flatten(1) / 255 - 0.5
        )
    values = {"mutators": CampaignSettings(strategy="survey").mutators, "distinct": "mutator", "batch_size": 16}

    def weaknesses(strategy):
        runs = [fuzz(model, images, strategy=strategy, passes=300, random_seed=seed, **values) for seed in range(3)]
        return [run.summary["weaknesses"] for run in runs]

    assert min(weaknesses("survey")) > 1.2 * max(weaknesses("random")) > 0


def test_it_never_hears_the_referee_and_at_weight_zero_no_coverage_either():
    def tries(**values):
        return fuzz("lenet1", inputs=600, batch_size=100, seeds=50, mutators=["rotate", "cutout"], **values).seeds

    plain = tries(strategy="survey:weight=0", referee="none")
    assert plain.equals(tries(strategy="survey:weight=0", referee="auto", guide="nc"))
    assert not plain.equals(tries(strategy="survey", referee="none"))


@pytest.mark.parametrize(("channels", "is_used"), [(1, False), (3, True)])
def test_its_default_mutators_suit_the_data(channels, is_used):
    model = nn.Sequential(nn.Flatten(), nn.Linear(64 * channels, 3))
    run = fuzz(model, noise_images(shape=(8, 8, channels)), strategy="survey", inputs=1, batch_size=1)
    assert run.settings.distinct == "mutator"
    assert ("colour_cast" in set(run.mutators.mutator)) == is_used
    assert any("Colour cast is left out" in fact.text for fact in run.tested) != is_used


def test_its_default_mutators_are_at_most_moderate():
    for mutator in CampaignSettings(strategy="survey").mutators:
        strongest = {name: np.array(extremes(getattr(mutator, name))) for name in mutator.drawn_parameters()}
        assert 2.9 < mutator.severity_of(strongest).max() < 3.05


def test_generated_images_cannot_be_told_apart_by_mutator():
    with pytest.raises(SettingsError, match="--distinct class"):
        CampaignSettings.build({"model": "lenet1", "strategy": "fuzzgan", "distinct": "mutator"})


_GOAL = st.tuples(st.integers(0, 29), st.integers(0, 1), st.integers(0, 1), st.integers(-9, 0), st.integers(1, 9))


def as_goals(rows):
    seed, mutator, rival, lead, threshold = np.array(rows).T
    links = np.column_stack([mutator, threshold]).astype(float)
    return Goals.untried(seed, rival, lead, np.where(lead == 0, threshold, np.inf), links)


@given(st.lists(_GOAL, min_size=1, max_size=150))
def test_the_table_keeps_the_nearest_open_goals_of_each_weakness(rows):
    table = GoalTable(np.zeros(30, np.int64), classes=2, mutators=2, link_width=2)
    table.add(as_goals(rows))
    kept = table.goals
    for mutator, rival in {row[1:3] for row in rows}:
        best_leads = {}
        for seed, *weakness, lead, _ in rows:
            if weakness == [mutator, rival]:
                best_leads[seed] = max(lead, best_leads.get(seed, lead))
        nearest = sorted((lead for lead in best_leads.values() if lead < 0), reverse=True)
        breaks = min(GOALS_PER_WEAKNESS, len(best_leads) - len(nearest))
        own = (kept.mutator == mutator) & (kept.rival == rival)
        assert kept.lead[own & ~kept.is_reached].tolist() == nearest[:GOALS_PER_WEAKNESS]
        assert set(table.breaks[own]) == {breaks}


def test_a_full_table_keeps_the_best_goal_of_every_weakness(monkeypatch):
    monkeypatch.setattr(goals, "MAX_GOALS", 2)
    table = GoalTable(np.zeros(30, np.int64), classes=2, mutators=2, link_width=2)
    table.add(as_goals([(0, 0, 1, -1, 1), (1, 0, 1, -2, 1), (2, 1, 1, -9, 1)]))
    assert table.goals.seed.tolist() == [0, 2]
