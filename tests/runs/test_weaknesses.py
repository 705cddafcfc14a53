"""Weaknesses are counted, ranked and worded from the findings. pandas does the same from the exported table."""

import json
import re
import sqlite3
from contextlib import closing

import pytest

import fuzzlens
from fuzzlens.campaign.ranking import ranked
from fuzzlens.campaign.selection import Selection
from fuzzlens.campaign.view import weakness_map
from fuzzlens.campaign.weaknesses import WeaknessGroup, discoveries, newest_in_kind
from fuzzlens.records import EDGE_ODDS
from fuzzlens.runs.catalogue import open_store
from tests.dashboard.stored_runs import stored_campaign
from tests.helpers import fuzz
from tests.runs.helpers import unpack_released_runs

KEY = ["needs", "label", "prediction"]


@pytest.fixture
def store():
    return stored_campaign("survey")


@pytest.fixture
def run(store):
    return fuzzlens.open_run(store.id)


def test_they_are_the_kinds_of_the_confirmed_findings(run, store):
    findings = run.findings
    confirmed = findings[findings.verdict == "confirmed"]
    expected = confirmed.groupby(KEY).seed_id.nunique().to_dict()
    assert len(findings.groupby(KEY)) > len(expected) > 20
    assert run.weaknesses.set_index(KEY).seeds.to_dict() == expected
    assert run.summary["weaknesses"] == len(expected)
    assert run.summary["combined_weaknesses"] == sum(" " in needs for needs, _, _ in expected) > 0

    grid = weakness_map(store, store.setup(), discoveries(store))
    drawn = {tuple(json.loads(cell.pick))[::-1]: int(cell.text) for row in grid.cells for cell in row if cell.pick}
    single = confirmed[~confirmed.needs.str.contains(" ")]
    assert drawn == (single.groupby(["needs", "label"]).prediction.nunique().to_dict())


def test_each_has_its_mildest_example_of_a_seed_that_was_not_on_the_edge(run, store):
    on_edge = {seed.id for seed in store.seeds() if seed.top[0][1] < EDGE_ODDS * seed.top[1][1]}
    by_weakness = run.findings.query("verdict == 'confirmed'").groupby(KEY)
    assert run.weaknesses.edge_seeds.any()
    for weakness in run.weaknesses.itertuples():
        own = by_weakness.get_group((weakness.needs, weakness.label, weakness.prediction))
        solid = own[~own.seed_id.isin(on_edge)]
        assert weakness.severity == (solid if len(solid) else own).severity.min()
        assert weakness.edge_seeds == len(set(own.seed_id) & on_edge)
        assert ("on the edge" in weakness.sentence) == (weakness.edge_seeds > 0)
        assert f" on {weakness.seeds} of {weakness.seeds_tried} seed" in weakness.sentence
        assert weakness.seeds <= weakness.seeds_tried
        if " " not in weakness.needs:
            assert f"severity {weakness.severity:.1f}" in weakness.sentence


def test_the_denominator_is_the_seeds_that_met_the_mutator():
    values = {"strategy": "random:mutants=1", "seeds": 400, "referee": "none", "guide": "nc", "criteria": []}
    run = fuzz("lenet1", mutators="translate:0.3:0.3", inputs=60, **values)
    tried = run.seeds.query("tries > 0").label.value_counts()
    assert tried.sum() < len(run.seeds) / 2
    assert len(run.weaknesses) > 5
    assert run.weaknesses.seeds_tried.tolist() == tried[run.weaknesses.label].tolist()


@pytest.mark.parametrize(
    ("values", "change"),
    [
        ({"strategy": "dlfuzz", "passes": 3000, "batch_size": 64}, "gradient_noise"),
        ({"model": "lenet1", "preset": "mnist-fuzzgan", "inputs": 64, "batch_size": 8}, "generation"),
    ],
)
def test_aiming_at_other_neurons_makes_no_other_weakness(values, change):
    run = fuzz(**values)
    store = open_store(run.id)
    findings = list(store.findings.select(Selection(verdicts=["confirmed"])))
    class_pairs = {(finding.label, finding.prediction) for finding in findings}
    with_aims = {(finding.label, finding.prediction, finding.lineage[-1].mutator) for finding in findings}
    assert len(with_aims) > len(class_pairs) == len(run.weaknesses)
    assert set(run.weaknesses.needs) == {change}
    grid = weakness_map(store, store.setup(), discoveries(store))
    assert grid.header[1:] == (change.replace("_", " ").capitalize(),)
    assert sum(int(cell.text or 0) for _, cell in grid.cells) == len(class_pairs)


def test_dlfuzz_keeps_one_finding_for_all_its_aims_and_counts_the_seeds_of_all():
    run = fuzz(strategy="dlfuzz", distinct="mutator", seeds=20, passes=4000)
    assert run.findings.lineage.str.partition("(")[0].nunique() == 4
    assert not run.findings.duplicated(["seed_id", "prediction"]).any()
    tried = run.seeds.query("tries > 0").label.value_counts()
    assert run.weaknesses.seeds_tried.tolist() == tried[run.weaknesses.label].tolist()
    assert run.weaknesses.sentence.str.contains("under gradient noise,").all()


def test_a_persons_verdict_makes_and_unmakes_a_weakness(run):
    before = run.summary["weaknesses"]
    run.review(run.weaknesses.query("findings == 1").finding.iloc[0], real=False)
    assert run.summary["weaknesses"] == before - 1
    all_doubtful = run.findings.groupby(KEY).filter(lambda own: (own.verdict == "doubtful").all())
    run.review(all_doubtful.id.iloc[0], real=True)
    assert run.summary["weaknesses"] == before


def test_the_newest_findings_are_new_in_kind(store):
    discovered = discoveries(store)
    first_inputs = {}
    for finding_id in range(1, max(store.findings.ids(Selection())) + 1):
        finding = store.findings.get(finding_id)
        if finding.verdict == "confirmed":
            first_inputs.setdefault((finding.needs, finding.label, finding.prediction), finding.input)
    newest = newest_in_kind(store, discovered, 8)
    expected = sorted(first_inputs, key=first_inputs.get, reverse=True)[:8]
    assert [(finding.needs, finding.label, finding.prediction) for finding in newest] == expected


def group(mutator, label, weight):
    return WeaknessGroup(
        (mutator,), label, 0, findings=1, seeds=1, edge_seeds=0, example=1, example_seed=label, weight=weight
    )


def test_a_repeated_mutator_gives_way_unless_it_weighs_far_more():
    groups = [group("fog", 1, 10), group("fog", 2, 9), group("snow", 3, 5), group("rotate", 4, 1)]
    assert [group.label for group in ranked(groups)] == [1, 3, 2, 4]


def test_with_no_main_weaknesses_the_report_leads_with_them_and_gives_no_rate():
    run = fuzz(mutators=["rotate", "translate"], inputs=1500)
    report = run.formats()[".html"].content().decode()
    assert re.search(f"<h1>.*: {run.summary['weaknesses']} weaknesses in ", report)
    assert "do not say how often" in report
    assert all(f"on {row.seeds} of {row.seeds_tried} seed" in report for row in run.weaknesses[:5].itertuples())


@pytest.mark.parametrize(("stored_format", "column"), [("format-1", "mutators"), ("format-2", "needs")])
@pytest.mark.parametrize(
    ("aims", "change"),
    [((",often neurons,", ",no neurons,"), "gradient_noise"), ((",aim at relu1,", ",aim at pool2,"), "generation")],
)
def test_an_older_runs_aims_become_one_change(home, stored_format, column, aims, change):
    run_id = unpack_released_runs(home, stored_format)["summary"]["run"]
    with closing(sqlite3.connect(home / "runs" / run_id / "run.sqlite")) as db, db:
        db.execute(f"UPDATE findings SET {column} = iif(id % 2, ?, ?)", aims)
    assert {weakness.needs for weakness in discoveries(open_store(run_id))} == {(change,)}


def test_a_released_run_has_weaknesses_by_its_last_mutators(home):
    run = fuzzlens.open_run(unpack_released_runs(home)["summary"]["run"])
    findings = list(open_store(run.id).findings.select(Selection(verdicts=["confirmed"])))
    expected = {(finding.lineage[-1].mutator, finding.label, finding.prediction) for finding in findings}
    assert set(run.weaknesses.set_index(KEY).index) == expected
    assert run.summary["weaknesses"] == len(expected) > 0
    for weakness in run.weaknesses.itertuples():
        is_chain = len(run.finding(weakness.finding).lineage) > 1
        assert ("a chain of changes that ends with" in weakness.sentence) == is_chain
