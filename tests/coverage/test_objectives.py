"""Following a criterion's objective must cover its targets more often than equally long steps that do not."""

from dataclasses import replace

import pytest
import torch

from fuzzlens.coverage.base import CellCriterion
from fuzzlens.models import Reading
from fuzzlens.models.pixels import to_bytes, to_unit
from fuzzlens.settings.criteria import CriterionSettings
from tests.helpers import campaign

# Every criterion, with parameters under which a short walk can reach a target and a random one seldom does.
GUIDES = {name: name for name in CriterionSettings.members} | {
    "nc": "nc:0.75",
    "kmnc": "kmnc:10",
    "ssc": "ssc:0.05",
    "svc": "svc:slack=0.05",
    "lsc": "lsc:30:traces=1500",
    "dsc": "dsc:30:traces=1500",
    "novelty": "novelty:15",
}
WALKS = 48
STEPS = 15
STEPS_BETWEEN_CHECKS = 3


def gains_alone(criterion, reading, targets):
    """What each input would gain if it were the only one. Where there are cells, only its own target counts."""
    state = criterion.state()
    has_cells = isinstance(criterion, CellCriterion)
    is_candidate = torch.ones(len(targets), dtype=torch.bool)
    if has_cells:
        # No input covers its target alone unless the whole batch does, which is quicker to find out.
        criterion.update(reading, is_candidate)
        is_candidate = criterion.covered[targets[:, 0]]
        criterion.restore(state)

    gains = torch.zeros(len(targets))
    for row in is_candidate.nonzero():
        alone = Reading(reading.logits[row], reading.neurons[row], reading.parents[row])
        gain = criterion.update(alone, torch.ones(1, dtype=torch.bool))
        if not has_cells or criterion.covered[targets[row]]:
            gains[row] = gain.float()
        criterion.restore(state)
    return gains


class Walks:
    """A walk from each seed of a campaign, each with one target of the campaign's guide."""

    def __init__(self, search):
        context = search.strategy.context
        self.model = search.model
        self.guide = context.guide
        self.seeds = context.seeds
        self.start = self.model.read(self.seeds)
        neurons = torch.multinomial(context.uncovered(), len(self.seeds), replacement=True)[:, None]
        self.targets = self.guide.aim(self.start, neurons, torch.rand(len(self.seeds), 1))
        # Zero, except under NLC: it has no targets, so a walk must widen it by more than any seed would.
        unmoved = replace(self.start, parents=self.start.neurons)
        self.gain_to_beat = gains_alone(self.guide, unmoved, self.targets).max()

    def count_successes(self, followed):
        """How many walks cover their own target, by the objective of the `followed` targets or, if None, at random."""
        pixels = to_unit(self.seeds)
        walking = torch.arange(len(pixels))  # a walk ends when it succeeds
        usual_size = 0.003 if self.guide.settings.needs_parents else 0.03
        for step in range(STEPS):
            parents = self.start.neurons[walking]
            if followed is None:
                direction = torch.randn_like(pixels)
            else:
                direction = self.gradient(pixels, parents, followed[walking])
            direction /= direction.std((1, 2, 3), keepdim=True).clamp_min(1e-12)
            size = usual_size * (2 - 1.8 * step / STEPS)
            pixels = (pixels + size * direction).clamp(0, 1)

            if (step + 1) % STEPS_BETWEEN_CHECKS == 0:
                reading = replace(self.model.read(to_bytes(pixels)), parents=parents)
                goes_on = gains_alone(self.guide, reading, self.targets[walking]) <= self.gain_to_beat
                walking = walking[goes_on]
                pixels = pixels[goes_on]
                if len(walking) == 0:
                    break
        return len(self.seeds) - len(walking)

    def gradient(self, pixels, parents, targets):
        pixels = pixels.clone().requires_grad_()
        reading = replace(self.model.probe(pixels), parents=parents)
        (gradient,) = torch.autograd.grad(self.guide.objective(reading, targets).sum(), pixels)
        return gradient.nan_to_num()


@pytest.mark.slow
@pytest.mark.parametrize("guide", GUIDES.values())
def test_following_the_objective_covers_more_targets(guide):
    # Under these two, one neuron must flip alone and carry another with it, which few walks can manage.
    seeds = 4 * WALKS if guide.startswith(("ssc", "svc")) else WALKS
    walks = Walks(campaign(guide=guide, criteria=[], seeds=seeds))
    guided = walks.count_successes(walks.targets)
    blind = walks.count_successes(None)
    assert guided >= blind + 5
    if isinstance(walks.guide, CellCriterion):
        misguided = walks.count_successes(walks.targets.roll(1, 0))
        assert guided > misguided, "following another walk's target did as well"


def test_both_corners_are_reached():
    search = campaign(guide="nbc", criteria=[], strategy="dlfuzz:weight=20:steps=20:step=0.1", constraint="none")
    criterion = search.tracker.criteria["nbc"]
    lower_before, upper_before = criterion.covered.view(-1, 2).sum(0)
    for _ in range(20):
        search.step()
    lower, upper = criterion.covered.view(-1, 2).sum(0)
    assert lower > lower_before + 30
    assert upper > upper_before + 30
