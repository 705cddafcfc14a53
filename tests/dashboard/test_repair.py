"""The Repair page."""

import numpy as np
import pytest
import safetensors.torch

import fuzzlens
from fuzzlens.runs import worker
from tests.dashboard.helpers import click, labelled, markup, open_page, rerun, said, tables
from tests.dashboard.stored_runs import stored_campaign
from tests.helpers import fuzz


def test_with_no_confirmed_findings_the_page_says_what_to_do():
    assert "so run one first" in said(open_page("repair").markdown)
    stored_campaign("unrefereed")
    app = open_page("repair")
    assert not labelled(app.checkbox, "Use unchecked findings").value
    assert "unchecked findings and no confirmed findings" in said(click(app, "Start repair").error)


@pytest.mark.slow
def test_repair_download_and_fuzz_again(tmp_path, mnist_train, launched, redirects, downloads):
    small = tmp_path / "small.npz"
    np.savez(small, images=mnist_train.images[:300], labels=mnist_train.labels[:300])
    fuzz("lenet1", small, profile_data=small, referee="lenet5", inputs=1000)
    app = open_page("repair")
    labelled(app.radio, "Train on").set_value("findings")
    rerun(app)
    app.number_input(key="repair.epochs").set_value(1)
    app.number_input(key="repair.fresh_inputs").set_value(100)
    click(app, "Start repair")
    (repair,) = launched
    assert redirects == [("repair", {"run": repair.id})]
    worker.work(repair)

    app = open_page("repair", run=repair.id)
    assert "a copy of lenet1 on the confirmed findings of DeepHunter" in said(app.markdown)
    measures = [measure for table in tables(app) for measure, *_ in table]
    assert "Confirmed findings in a fresh deephunter campaign of 100 inputs" in measures
    assert "conv1.weight" in safetensors.torch.load(downloads("Weights (.safetensors)"))

    click(app, "Fuzz it")
    again = launched[-1]
    assert again.settings.weights.endswith("repaired.safetensors")
    worker.work(again)
    assert "Spent the budget of 1,000 inputs" in said(open_page("live", run=again.id).success)


@pytest.mark.slow
def test_a_scorecard_leads_to_a_repair_with_a_verdict_a_remedy_and_a_diff(launched, redirects):
    fuzzlens.scorecard("lenet1", "mnist:test", conditions=["fog"], images=40, device="cpu")
    app = open_page("repair")
    app.number_input(key="repair.steps").set_value(2)
    app.number_input(key="repair.images").set_value(8)
    click(app, "Start repair")
    (repair,) = launched
    worker.work(repair)

    app = open_page("repair", run=repair.id)
    assert "no clear difference" in markup(app)
    assert [row[0] for row in tables(app)[0][1:]] == ["80 clean images", "Fog", "21 conditions not trained on"]
    assert 'Remedy([\n    "fog:severity=1..4"' in open_page("repair", run=repair.id, tab="remedy").code[0].value

    click(app, "Full diff")
    assert launched[-1].settings.new_weights == str(repair.product)
