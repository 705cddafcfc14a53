from collections import Counter
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fuzzlens.campaign.inspection.inspector import FindingInspector
from fuzzlens.runs.catalogue import open_store
from fuzzlens.settings.mutators import MutatorSettings
from tests.helpers import fuzz

QUICK = {"model": "lenet1", "seeds": 60, "referee": "none", "guide": "nc", "criteria": [], "batch_size": 100}


def test_a_cause_is_what_the_failure_needs_and_not_its_last_step():
    run = fuzz(strategy="random:keep=0.5", inputs=3000, constraint="none", **QUICK)
    store = open_store(run.id)
    inspector = FindingInspector(store)

    def fails_alike(finding, links):
        return inspector.model.predict(inspector.replay(finding, [links])).item() == finding.prediction

    chains = [finding for finding in store.findings.select() if len(finding.lineage) > 1]
    assert any(len(finding.needed) == 1 for finding in chains)
    assert any(1 < len(finding.needed) < len(finding.lineage) for finding in chains)
    for finding in chains:
        assert fails_alike(finding, finding.needed_links)
        if len(finding.needed) > 1:
            assert not any(fails_alike(finding, links) for links in combinations(finding.lineage, 1))
        if finding.needs == ("translate",):
            assert finding.cause.startswith("a shift")
    assert run.summary["passes"] == 3000


@pytest.mark.parametrize("strategy", ["random", "adaptive", "deephunter", "deepxplore"])
def test_distinct_mutator_keeps_a_finding_for_each_mutator_of_the_same_search(strategy):
    mutators = ["translate:-0.3..0.3:-0.3..0.3", "rotate:-90..90", "cutout:5"]
    by_class, by_mutator = (
        fuzz(strategy=strategy, distinct=distinct, mutators=mutators, inputs=1000, **QUICK | {"seeds": 8})
        for distinct in ("class", "mutator")
    )
    findings = list(open_store(by_mutator.id).findings.select())
    kinds = Counter((finding.seed_id, finding.prediction, finding.lineage[-1].mutator) for finding in findings)
    assert set(kinds.values()) == {1}
    assert {kind[:2] for kind in kinds} == set(
        zip(by_class.findings.seed_id, by_class.findings.prediction, strict=True)
    )
    assert len(findings) > len(by_class.findings)
    assert by_mutator.summary["failures"] == by_class.summary["failures"]
    assert by_mutator.summary["seeds_broken"] == by_class.summary["seeds_broken"]


@given(st.sampled_from(["translate", "rotate", "scale", "shear"]), st.floats(0, 5), st.floats(0, 1, exclude_max=True))
def test_a_warps_severity_is_read_back_from_its_parameters(name, severity, chance):
    warp = MutatorSettings.members[name]
    parameters = warp.parameters_at(np.array([severity]), np.array([chance]))
    assert warp.severity_of(parameters) == pytest.approx([severity], abs=1e-6)
