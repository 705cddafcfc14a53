"""A scorecard that sets the milder conditions aside."""

from dataclasses import replace

import numpy as np
import pytest

import fuzzlens
from benchmarks.simulated_answers import simulate_pair
from fuzzlens.errors import SettingsError
from fuzzlens.runs.catalogue import create_run, open_store
from fuzzlens.scorecards.focus import Focus
from fuzzlens.scorecards.results import ScorecardResults
from fuzzlens.scorecards.settings import ScorecardSettings
from fuzzlens.sweep.store import NOT_ASKED, Answers
from tests.helpers import wait_for
from tests.runs.helpers import held_worker
from tests.scorecards.helpers import results_of, scorecard, stored_answers

CONDITIONS = ScorecardSettings().conditions
MIXED = ["fog", "translate", "low_contrast", "rotate", "pixelate", "shear"]


@pytest.fixture
def setup():
    return replace(results_of(np.ones((1, 111), bool), CONDITIONS).setup, images=1100)


def set_aside_from(is_right, setup):
    focus = Focus(setup)
    focus.count(Answers(np.arange(len(is_right)), np.ones(len(is_right)), is_right.astype(int)))
    return focus.set_aside


def test_it_keeps_the_three_that_a_whole_scorecard_finds_worst_and_sets_most_others_aside(setup):
    lost = set_aside = 0
    for seed in range(40):
        is_right, _, _ = simulate_pair(seed, setup.images)
        worst = is_right[:, 1:].reshape(setup.images, -1, 5).mean((0, 2)).argsort()[:3]
        milder = set_aside_from(is_right, setup)
        lost += sum(CONDITIONS[position] in milder for position in worst)
        set_aside += len(milder)
    assert lost == 0
    assert set_aside / 40 > len(CONDITIONS) / 2


def test_it_sets_nothing_aside_if_no_condition_matters(setup):
    is_right = np.repeat(np.random.default_rng(0).random((setup.images, 1)) < 0.9, setup.columns, axis=1)
    assert set_aside_from(is_right, setup) == set()


def test_each_figure_is_that_of_a_whole_scorecard_of_as_many_images():
    card = scorecard(conditions=MIXED, images=130, focus=True)
    assert set(card.cells.images) == {100, 130}
    for images, cells in card.cells.groupby("images"):
        whole = scorecard(conditions=MIXED, images=images)
        assert cells.equals(whole.cells.loc[cells.index])
        condition = cells.condition.iloc[0]
        assert card.classes(condition, 5).equals(whole.classes(condition, 5))
        assert card.expected_accuracy({condition: 0.5}) == whole.expected_accuracy({condition: 0.5})
        rows = [[example.row for example in each.failures(condition, 5)] for each in (card, whole)]
        assert rows[0] == rows[1]
    assert card.sentences == whole.sentences
    assert "measuring stopped after 100" in card.view().blocks[0].caption
    means = card.cells.groupby("condition").accuracy.mean()
    assert card.expected_accuracy(dict.fromkeys(MIXED, 1 / 6)).value == pytest.approx(means.mean())


def test_a_resumed_run_sets_the_same_conditions_aside():
    whole = scorecard(conditions=MIXED, images=130, focus=True)
    store = create_run(ScorecardSettings.build(whole.settings.plain()))
    with held_worker(store, last_step=100):
        wait_for(lambda: store.last_step() == 100)
    fuzzlens.open_scorecard(store.id).resume()
    resumed = stored_answers(store).predictions
    assert (resumed == NOT_ASKED).any()
    assert np.array_equal(resumed, stored_answers(open_store(whole.id)).predictions)


def test_no_floor_is_passed_on_the_few_images_of_a_milder_condition():
    with pytest.raises(SettingsError, match="floor"):
        scorecard(focus=True, min_accuracy=0.01)
    card = scorecard(conditions=MIXED, images=110, focus=True)
    assert ScorecardResults.require(open_store(card.id)).set_aside
    card.assert_accuracy({"clean": 0.9})
    with pytest.raises(AssertionError, match="only a few images"):
        card.assert_accuracy(0.01)
