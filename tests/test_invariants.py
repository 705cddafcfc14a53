import re
from collections import Counter

import numpy as np
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import ROOT
from fuzzlens.coverage.profile import profile_of
from fuzzlens.records import Layer
from tests.helpers import campaign, feed, finish, track

LAYERS = [Layer("a", "Linear", 3, 1), Layer("b", "Linear", 4, 1)]
CRITERIA = ["nc:0.6", "kmnc:5", "nbc", "nbc:corners=both", "snac", "tknc:2", "tknp"]
ROW = st.tuples(st.booleans(), st.lists(st.integers(-6, 6), min_size=7, max_size=7))  # is it counted, and its neurons


@given(st.lists(ROW, min_size=1, max_size=25), st.integers(1, 9))
def test_coverage_never_falls_and_does_not_depend_on_batching(rows, batch):
    counted = [is_counted for is_counted, _ in rows]
    values = [neurons for _, neurons in rows]
    profile = profile_of(iter([torch.tensor([[-3.0] * 7, [3.0] * 7])]), LAYERS, "")
    at_once = track(CRITERIA, LAYERS, profile)
    in_batches = track(CRITERIA, LAYERS, profile)
    batches = [slice(start, start + batch) for start in range(0, len(rows), batch)]
    gains = np.hstack([feed(in_batches, values[part], counted[part]) for part in batches])
    assert gains.min() >= 0
    assert gains.tolist() == feed(at_once, values, counted)
    assert in_batches.compute() == at_once.compute()


@settings(max_examples=6)
@given(st.integers(4, 60), st.integers(0, 999), st.sets(st.sampled_from(["blur", "noise", "rotate", "fgsm"])))
def test_the_constraint_holds_along_any_lineage(levels, random_seed, mutators):
    search = campaign(
        model="lenet1",
        strategy="random:keep=1",
        constraint=f"linf:{levels}/255",
        mutators=["brightness", *sorted(mutators)],
        random_seed=random_seed,
        guide="tknp:3",
        criteria=[],
        batch_size=32,
        seeds=10,
        budget={"inputs": 480},
    )
    finish(search)
    corpus = search.strategy.corpus
    images = corpus.images[: len(corpus)]
    references = corpus.references[: len(corpus)]
    lineages = corpus.lineages[: len(corpus)]
    assert lineages.depth.max() > 1
    assert (images.int() - references).abs().max() <= levels
    unmoved = ~lineages.moved
    assert references[unmoved].equal(search.strategy.context.seeds[lineages.seed[unmoved]])


def test_no_class_name_is_used_twice():
    sources = [
        path.read_text(encoding="utf-8") for folder in ("engine", "pages") for path in (ROOT / folder).rglob("*.py")
    ]
    names = Counter(name for source in sources for name in re.findall(r"^class (\w+)", source, re.MULTILINE))
    assert [name for name, count in names.items() if count > 1] == []
