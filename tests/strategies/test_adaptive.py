import numpy as np
import pytest
import torch
from torch import nn

from fuzzlens.settings.numbers import Range
from tests.helpers import campaign, finish, fuzz, noise_images


@pytest.mark.slow
@pytest.mark.parametrize(("model", "seeds", "factor"), [("lenet5", 160, 2), ("lenet4", 60, 1.2), ("lenet1", 60, 1.2)])
def test_it_confirms_more_findings_than_random(model, seeds, factor):
    values = {"model": model, "seeds": seeds, "budget": {"passes": 100 * seeds}, "referee": "auto", "criteria": []}
    values["batch_size"] = seeds  # a hundred steps, as in the preset
    adaptive, random = (finish(campaign(strategy=name, **values)).confirmed for name in ("adaptive", "random"))
    assert adaptive >= factor * random > 0


@pytest.mark.parametrize("strategy", ["adaptive", "random"])
def test_both_make_one_mutation_of_a_seed_within_the_same_settings(strategy):
    mutators = ["rotate:angle=-30,10,40", "translate:x=0..0.2:y=0.1", "pgd:steps=1..3:eps=0.1"]
    search = campaign(strategy=strategy, mutators=mutators, budget={"inputs": 1200}, batch_size=100)
    proposals, observe = [], search.strategy.observe
    search.strategy.observe = lambda rng, proposal, outcome: (
        proposals.append(proposal),
        observe(rng, proposal, outcome),
    )
    finish(search)
    for proposal in proposals:
        assert (proposal.lineages.depth == 1).all()
        assert torch.equal(proposal.parents, search.strategy.context.seeds[proposal.lineages.seed])
    links = np.concatenate([proposal.lineages.last_links for proposal in proposals])
    for number, settings in enumerate(search.settings.mutators):
        parameters = [(name, allowed) for name, allowed in settings if name != "fill"]  # which is not drawn
        for drawn, (name, allowed) in zip(links[links[:, 0] == number, 2:].T, parameters, strict=False):
            if isinstance(allowed, Range) and name != "steps":
                assert allowed.low <= drawn.min() < drawn.max() <= allowed.high
            else:
                assert set(drawn) == ({1, 2, 3} if name == "steps" else set(np.atleast_1d(allowed)))


def test_it_moves_its_inputs_to_the_mutator_that_pays():
    run = fuzz(
        strategy="adaptive", mutators=["contrast", "translate", "blur"], inputs=4000, batch_size=200, referee="none"
    )
    assert run.mutators.set_index("mutator").inputs["translate"] > 2400


def test_it_needs_no_gradient_and_never_hears_the_referee():
    class Opaque(nn.Sequential):
        def forward(self, x):
            return super().forward(x.detach())

    assert len(fuzz(Opaque(nn.Flatten(), nn.Linear(64, 2)), noise_images(), strategy="adaptive", inputs=2000).findings)
    judged, unjudged = (fuzz(strategy="adaptive", inputs=1500, referee=referee) for referee in ("auto", "none"))
    assert judged.seeds.equals(unjudged.seeds)
