import numpy as np
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from fuzzlens.coverage.profile import profile_of
from fuzzlens.records import Layer
from tests.helpers import campaign, feed, finish, track

LAYERS = [Layer("a", "Linear", 3, 1), Layer("b", "Linear", 4, 1)]
CRITERIA = ["nc:0.6", "kmnc:5", "nbc", "nbc:corners=both", "snac", "tknc:2", "tknp"]
ROWS = st.lists(st.tuples(st.booleans(), st.lists(st.integers(-6, 6), min_size=7, max_size=7)), min_size=1, max_size=25)


@given(ROWS, st.integers(1, 9))
def test_coverage_never_falls_and_does_not_depend_on_batching(rows, size):
    counted, values = map(list, zip(*rows, strict=True))
    profile = profile_of(iter([torch.tensor([[-3.0] * 7, [3.0] * 7])]), LAYERS, "")
    whole, parts, gains = track(CRITERIA, LAYERS, profile), track(CRITERIA, LAYERS, profile), []
    for start in range(0, len(rows), size):
        gains.append(feed(parts, values[start : start + size], counted[start : start + size]))
    assert np.hstack(gains).tolist() == feed(whole, values, counted)
    assert (np.min(np.hstack(gains)) >= 0, parts.compute()) == (True, whole.compute())


@settings(max_examples=6)
@given(st.integers(4, 60), st.integers(0, 999), st.sets(st.sampled_from(["blur", "noise", "rotate", "fgsm"])))
def test_the_constraint_holds_along_any_lineage(levels, random_seed, mutators):
    free = {"guide": "tknp:3", "criteria": [], "batch_size": 32, "seeds": 10, "budget": {"inputs": 480}}
    own = {
        "constraint": f"linf:{levels}/255",
        "mutators": ["brightness", *sorted(mutators)],
        "random_seed": random_seed,
    }
    search = campaign(model="lenet1", strategy="random:keep=1", **free, **own)
    finish(search)
    corpus, seeds = search.strategy.corpus, search.strategy.context.seeds
    images, references, lineages = (
        corpus.images[: len(corpus)],
        corpus.references[: len(corpus)],
        corpus.lineages[: len(corpus)],
    )
    assert (lineages.depth.max() > 1, (images.int() - references).abs().max() <= levels) == (True, True)
    assert references[~lineages.moved].equal(seeds[lineages.seed[~lineages.moved]])
