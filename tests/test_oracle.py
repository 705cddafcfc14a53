import pytest
import torch

from fuzzlens.errors import SettingsError
from fuzzlens.models import Reading
from fuzzlens.oracle import Referee, judge, satisfies
from fuzzlens.settings.constraints import ConstraintSettings
from tests.helpers import classifier, mutate, pixels


@pytest.mark.parametrize(
    ("constraint", "changed", "by", "valid"),
    [
        ("alpha-beta", 15, 255, True),  # 2% of 784 is 15.68
        ("alpha-beta", 16, 255, False),
        ("alpha-beta", 784, 50, True),
        ("alpha-beta", 784, 51, False),
        ("linf:8/255", 784, 8, True),
        ("linf:8/255", 1, 9, False),
        ("l2:2", 4, 255, True),
        ("l2:2", 5, 255, False),
        ("none", 784, 255, True),
    ],
)
def test_constraints_at_their_edges_in_both_directions(constraint, changed, by, valid):
    dark = torch.zeros(1, 1, 28, 28, dtype=torch.uint8)
    light = dark.clone()
    light.view(-1)[:changed] = by
    rule = ConstraintSettings.parse(constraint)
    assert satisfies(rule, light, dark).item() == valid
    assert satisfies(rule, dark, light).item() == valid


def test_a_constraint_with_no_rule_is_refused_and_accepts_nothing():
    images = torch.zeros(1, 1, 4, 4, dtype=torch.uint8)
    with pytest.raises(SettingsError, match="cannot check the constraint 'ssim'"):
        satisfies(ConstraintSettings.parse_stored({"name": "ssim"}), images, images)


def test_near_ties_and_invalid_images_are_no_failures():
    logits = torch.tensor([[3, 1, 0], [1, 3, 0], [1, 1 + 1e-6, 0], [0, 3, 3 + 1e-6], [1, 3, 0], [torch.nan, 3, 0]])
    allowed = torch.tensor([True, True, True, True, False, True])
    verdict = judge(Reading(logits, logits), torch.zeros(6, dtype=torch.long), allowed, tie=1e-3)
    assert verdict.passed.tolist() == [True, False, False, False, False, False]
    assert verdict.failed.tolist() == [False, True, False, False, False, False]
    assert verdict.valid.tolist() == [True, True, True, True, False, False]
    assert verdict.margin[:2].tolist() == [2, -2]


def test_the_bundled_referee_sees_through_attacks_and_vouches_for_no_junk(mnist, lenet5):
    referee = Referee(classifier("mnist-referee", mnist.images, None), 0.9)
    labels = torch.tensor(mnist.labels[:200])

    def confirmed(x):
        return (referee.opinion((x * 255).round().byte(), labels)[1] >= 0.9).float().mean()

    assert confirmed(mutate("pgd:eps=0.3:step=0.1", pixels(mnist.images[:200]), lenet5, labels)) > 0.85
    for junk in (torch.zeros, torch.ones, torch.rand):
        assert confirmed(junk(200, 1, 28, 28)) == 0
