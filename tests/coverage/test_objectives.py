"""Following a criterion's objective must cover its targets more often than equally long steps that do not."""

from dataclasses import replace

import pytest
import torch

from fuzzlens.coverage.base import CellCriterion
from fuzzlens.models import Reading
from fuzzlens.models.pixels import to_bytes, to_unit
from fuzzlens.settings.criteria import CriterionSettings
from tests.helpers import campaign

GUIDES = {name: name for name in CriterionSettings.members} | {
    "nc": "nc:0.75",
    "kmnc": "kmnc:10",
    "ssc": "ssc:0.05",
    "svc": "svc:slack=0.05",
    "lsc": "lsc:30:traces=1500",
    "dsc": "dsc:30:traces=1500",
    "novelty": "novelty:15",
}
WALKS, STEPS = 48, 30


def gains_alone(criterion, reading, targets):
    """What each input would gain by itself. Where there are cells, only its own target counts."""
    state, gains = criterion.state(), []
    for row, target in enumerate(targets[:, 0]):
        one = Reading(*(part[row : row + 1] for part in vars(reading).values()))
        gain = criterion.update(one, torch.ones(1, dtype=torch.bool))
        gains.append(gain * criterion.covered[target] if isinstance(criterion, CellCriterion) else gain)
        criterion.restore(state)
    return torch.cat(gains)


def targets_covered(search, aim):
    """`aim` turns the walks' targets into those whose gradient is followed, or into None for random steps."""
    context, model = search.strategy.context, search.model
    torch.manual_seed(0)
    start, position = model.read(context.seeds), to_unit(context.seeds)
    neurons = torch.multinomial(context.uncovered(), len(position), replacement=True)[:, None]
    targets = context.guide.aim(start, neurons, torch.rand(len(position), 1))
    # Zero, except under NLC: it has no targets, so a walk must widen it by more than any seed would.
    bar, covered = gains_alone(context.guide, replace(start, parents=start.neurons), targets).max(), False
    for step in range(STEPS):
        direction = torch.randn_like(position)
        if (followed := aim(targets)) is not None:
            reading = replace(model.probe(position.requires_grad_()), parents=start.neurons)
            direction = torch.autograd.grad(context.guide.objective(reading, followed).sum(), position)[0].nan_to_num()
        size = (0.003 if context.guide.settings.needs_parents else 0.03) * (2 - 1.8 * step / STEPS)
        direction /= direction.std((1, 2, 3), keepdim=True).clamp_min(1e-12)
        position = (position + size * direction).clamp(0, 1).detach()
        if step % 3 == 2:
            reading = replace(model.read(to_bytes(position)), parents=start.neurons)
            covered |= gains_alone(context.guide, reading, targets) > bar
    return int(covered.sum())


@pytest.mark.parametrize("guide", GUIDES.values())
def test_following_the_objective_covers_more_targets(guide):
    # One neuron must flip alone and carry another with it, which few walks can manage.
    search = campaign(guide=guide, criteria=[], seeds=WALKS * (4 if guide[:3] in ("ssc", "svc") else 1))
    followed, blind = (targets_covered(search, aim) for aim in (lambda own: own, lambda own: None))
    assert followed >= blind + 5
    if isinstance(search.strategy.context.guide, CellCriterion):
        assert followed > targets_covered(search, lambda own: own.roll(1, 0)), "another's target did as well"


def test_both_corners_are_reached():
    search = campaign(guide="nbc", criteria=[], strategy="dlfuzz:weight=20:steps=20:step=0.1", constraint="none")
    before = search.strategy.context.guide.covered.view(-1, 2).sum(0)
    for _ in range(20):
        search.step()
    assert (search.strategy.context.guide.covered.view(-1, 2).sum(0) > before + 30).all()
