"""Conditions in a search: their severity bounds them, and the constraint does not."""

import numpy as np
import pytest

from fuzzlens.campaign.search.preview import Previewer
from fuzzlens.settings.constraints import AlphaBetaSettings
from fuzzlens.settings.mutators import MutatorSettings
from tests.helpers import campaign, finish

SMALL = {"model": "lenet1", "seeds": 10, "batch_size": 32, "guide": "nc", "criteria": [], "budget": {"inputs": 480}}


@pytest.mark.parametrize("strategy", ["adaptive", "random", "deephunter"])
def test_the_constraint_rejects_no_condition(strategy):
    progress = finish(campaign(strategy=strategy, mutators=["fog:5", "pixelate:5"], **SMALL))
    assert progress.inputs == 480
    assert progress.invalid == 0
    assert progress.findings > 0


@pytest.mark.parametrize("mutators", [["fog", "brightness", "rotate", "glare"], ["fog", "rotate"]])
def test_a_lineage_has_at_most_one_condition_and_no_warp_after_it(mutators):
    search = campaign(strategy="random:keep=1", mutators=mutators, constraint="linf:12/255", **SMALL)
    chains = set()
    propose = search.strategy.propose

    def propose_and_note(rng, allowance):
        proposal = propose(rng, allowance)
        for row in range(len(proposal.images)):
            lineage = proposal.lineages.mutations(row, search.strategy.operators)
            chains.add(tuple(link.mutator for link in lineage if link.mutator != "brightness"))
        return proposal

    search.strategy.propose = propose_and_note
    finish(search)
    assert ("rotate", "fog") in chains
    assert chains <= {(), ("rotate",), ("fog",), ("glare",), ("rotate", "fog"), ("rotate", "glare")}
    corpus = search.strategy.corpus
    assert (corpus.images[: len(corpus)].int() - corpus.references[: len(corpus)]).abs().max() <= 12


def test_a_preview_shows_conditions_as_valid_and_warps_without_borders():
    previewer = Previewer({"model": "cifar10-cnn", "data": "cifar10:test"})
    foggy = previewer.preview(MutatorSettings.parse("fog:0..5"), AlphaBetaSettings())
    assert foggy.valid.all()
    assert np.array_equal(foggy.after[0], foggy.before[0])
    shifted = previewer.preview(MutatorSettings.parse("translate:0.25:0"), AlphaBetaSettings())
    assert np.array_equal(shifted.after[:, :, :8], shifted.before[:, :, 7::-1])
