import math

import numpy as np
import pytest
import torch

from fuzzlens.models.pixels import to_bytes, to_unit
from fuzzlens.mutators import Target
from fuzzlens.strategies import Allowance, corpus, deephunter
from fuzzlens.strategies.lineages import Lineages
from tests.helpers import all_passed, campaign, fuzz

UNLIMITED = Allowance(math.inf, math.inf)


def filled_corpus(seeds, mutants):
    """Every image is one pixel that holds its serial number."""
    numbered = torch.arange(seeds + mutants, dtype=torch.uint8).view(-1, 1, 1, 1)
    entries, zeros = corpus.Corpus(numbered[:seeds], (1, 2)), np.zeros(mutants, np.int64)
    entries.add(numbered[seeds:], numbered[seeds:], Lineages(zeros, zeros, zeros > 0, np.zeros((mutants, 1, 2))))
    return entries


def shares(rule, entries):
    return np.bincount(rule(entries, np.random.default_rng(0), 60_000), minlength=len(entries)) / 60_000


def test_the_random_selection_rules_draw_as_defined():
    entries = filled_corpus(4, 6)
    entries.uses[:10] = [0, 1, 2, 3, 9, 0, 0, 0, 0, 0]
    assert shares(deephunter.select_uniform, entries) == pytest.approx([0.1] * 10, abs=0.005)
    weights = np.array([0.8, 0.6, 0.4, 0.2, 0.2] + [0.8] * 5)
    assert shares(deephunter.select_prob, entries) == pytest.approx(weights / weights.sum(), abs=0.005)
    assert shares(deephunter.select_tensorfuzz, entries) == pytest.approx([1 / 60] * 5 + [11 / 60] * 5, abs=0.005)


def test_deeptest_takes_the_newest_until_they_retire():
    entries = filled_corpus(2, 3)
    entries.retired[3] = True
    assert deephunter.select_deeptest(entries, None, 3).tolist() == [4, 2, 1]
    entries.retired[:] = True
    assert deephunter.select_deeptest(entries, None, 2).tolist() == [4, 3]


def test_a_full_corpus_drops_old_mutants_and_no_seed(monkeypatch):
    monkeypatch.setattr(corpus, "MAX_MUTANTS", 4)
    entries = filled_corpus(2, 11)
    assert entries.images[entries.newest_first().copy()].flatten().tolist() == [12, 11, 10, 9, 1, 0]


@pytest.mark.parametrize(("keep", "kept"), [(1, [3, 1, 4]), (0.25, [1, 4])])
def test_deephunter_keeps_the_largest_gains_and_nothing_without_one(keep, kept):
    strategy = campaign(strategy=f"deephunter:keep={keep}", batch_size=8).strategy
    rng = np.random.default_rng(0)
    proposal = strategy.propose(rng, UNLIMITED)
    strategy.observe(rng, proposal, all_passed(np.array([0, 5, 0, 2, 9, 0, 0, 0])))
    assert torch.equal(
        strategy.corpus.images[len(strategy.context.seeds) : len(strategy.corpus)], proposal.images[kept]
    )


@pytest.mark.parametrize("strategy", ["random:keep=1", *(f"deephunter:{rule}:keep=1" for rule in deephunter._RULES)])
def test_every_lineage_moves_once_replays_and_stays_near_its_root_seed(strategy):
    search = campaign(strategy=strategy, constraint="linf:20/255", batch_size=64, seeds=10, criteria=[])
    for _ in range(25):
        search.step()
    entries, context = search.strategy.corpus, search.strategy.context
    assert entries.lineages.depth.max() >= 4
    for slot in entries.newest_first()[:60]:
        image = reference = context.seeds[entries.lineages.seed[slot]][None]
        links = entries.lineages.links[slot, : entries.lineages.depth[slot]]
        chain = [(context.mutators[int(link[0])], link[None, 1:]) for link in links]
        assert sum(mutator.settings.kind == "geometric" for mutator, _ in chain) <= 1
        for mutator, row in chain:
            image = to_bytes(mutator(to_unit(image), row, Target(None, None)))
            if mutator.settings.kind == "geometric":
                reference = to_bytes(mutator(to_unit(reference), row, Target(None, None)))
        assert (image[0].int() - entries.images[slot]).abs().max() <= 1
        assert (reference[0].int() - entries.images[slot]).abs().max() <= 20


def test_geometric_mutators_alone_keep_mutating_the_seeds():
    run = fuzz(mutators=["translate"], inputs=2000)
    assert run.summary["inputs"] == 2000
    assert (run.findings.lineage.str.count("translate") == 1).all()


def test_the_baseline_ignores_its_guide():
    one, other = (fuzz(strategy="random:keep=0.2", guide=guide, inputs=1500) for guide in ("kmnc:1000", "nbc"))
    assert len(one.findings) > 0
    assert one.findings.equals(other.findings)


@pytest.mark.slow
@pytest.mark.parametrize("random_seed", [0, 1])
def test_guidance_reaches_more_kmnc_than_the_baseline(random_seed):
    guided, unguided = (
        fuzz(preset=preset, inputs=10_000, seeds=2000, random_seed=random_seed, criteria=[], referee="none").coverage[
            "kmnc:1000"
        ]
        for preset in ("mnist-deephunter", "mnist-random")
    )
    assert guided > unguided + 0.01
