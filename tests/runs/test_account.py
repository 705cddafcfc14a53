"""Every kind of run says what it tested, and whatever is doubtful comes out as a warning everywhere."""

import html
import json
from dataclasses import asdict

import numpy as np
import pytest

import fuzzlens
from fuzzlens.generators.settings import GeneratorSettings
from fuzzlens.models import Classifier
from fuzzlens.records import Fact, RunState
from fuzzlens.repair.settings import RepairSettings
from fuzzlens.runs import control, worker
from fuzzlens.runs.catalogue import create_run, list_runs
from fuzzlens.study.settings import StudySettings
from fuzzlens.views import account
from tests.gan.helpers import save_small_digits
from tests.runs.helpers import finished, invoke, queued_campaign, unpack_released_runs

ASSUMED = "The size of <lenet1> was assumed."


@pytest.fixture(autouse=True)
def known_facts(monkeypatch):
    """Every model gives one plain and one doubtful fact, which name it."""

    def facts(model):
        name = model.network.name
        return [Fact("Weights", f"All of {name}'s."), Fact("Size", f"The size of <{name}> was assumed.", doubtful=True)]

    monkeypatch.setattr(Classifier, "facts", property(facts, lambda model, own_facts: None), raising=False)


def sentences(store):
    return [fact.sentence for fact in store.tested()]


def test_a_campaigns_account_reaches_python_json_the_terminal_and_the_report(small, tmp_path):
    store = queued_campaign(small, inputs=32, strategy="deepxplore", peers=["lenet4"])
    assert store.tested() == []
    worker.work(store)
    run = fuzzlens.open_run(store.id)
    assert Fact("Weights", "All of lenet1's.") in run.tested
    assert Fact("Weights", "All of lenet4's.", about="Peer lenet4") in run.tested
    assert ASSUMED in run.warnings
    assert "Referee mnist-referee: The size of <mnist-referee> was assumed." in run.warnings

    printed = json.loads(invoke("resume", store.id, "--json").stdout)
    assert printed["tested"] == [asdict(fact) for fact in run.tested]
    assert printed["warnings"] == run.warnings

    result = invoke("resume", store.id)
    assert "All of lenet1's." in result.stdout
    assert "All of lenet4's." not in result.stdout
    assert result.stderr.count(ASSUMED) == 1

    run.export(tmp_path / "report.html")
    report = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<lenet1>" not in report
    for fact in run.tested:
        assert fact.text.replace(small["data"], "digits.npz") in html.unescape(report)


def test_a_measurement_has_the_account(digits_file):
    measured = fuzzlens.measure("lenet1", digits_file, criteria="nc")
    assert Fact("Weights", "All of lenet1's.") in measured.tested
    assert ASSUMED in measured.warnings
    result = invoke("coverage", "--model", "lenet1", "--data", digits_file, "--criterion", "nc", "--json")
    assert json.loads(result.stdout)["tested"] == [asdict(fact) for fact in measured.tested]
    assert json.loads(result.stdout)["warnings"] == measured.warnings


def test_a_training_has_the_account(tmp_path, mnist):
    data = save_small_digits(tmp_path / "few.npz", mnist, np.flatnonzero(mnist.labels < 2)[:8], side=8)
    store = create_run(GeneratorSettings(data=data, device="cpu", only_layers=("logits",)))
    stop_before_the_first_step(store)
    assert "Referee mnist-referee: All of mnist-referee's." in sentences(store)
    assert ASSUMED in json.loads(invoke("runs", "--json").stdout)["runs"][0]["warnings"]


def test_a_repair_names_its_campaign_and_its_model(small):
    campaign = queued_campaign(small, inputs=600)
    worker.work(campaign)
    store = finished(RepairSettings(runs=(campaign.id,), epochs=1, fresh_inputs=1, device="cpu"))
    assert f"copy of lenet1 against the weaknesses that DeepHunter ({campaign.id}) found" in sentences(store)[0]
    assert ASSUMED in json.loads(invoke("resume", store.id, "--json").stdout)["warnings"]


def test_a_study_has_an_account_of_each_model(digits_file):
    values = {"models": ["lenet1", "lenet4"], "strategies": "deephunter", "criteria": "nc", "seeds": 8}
    store = create_run(StudySettings.build({**values, "data": digits_file, "referee": "none", "device": "cpu"}))
    stop_before_the_first_step(store)
    by_model = account.sections(store.tested())
    assert Fact("Weights", "All of lenet4's.", about="Model lenet4") in by_model["Model lenet4"]
    assert "Referee" in [fact.topic for fact in by_model[""]]
    assert f"Model lenet1: {ASSUMED}" in store.setup_warnings()


def stop_before_the_first_step(store):
    """Let a worker load the run's job and store its account, and do no work."""
    job = worker.build(store.settings, lambda activity, share: None)
    job.step = lambda: control.stop(store)
    worker.work(store, job)
    assert control.status(store).state == RunState.STOPPED


def test_a_released_run_says_that_it_has_no_account(home):
    run_id = unpack_released_runs(home)["summary"]["run"]
    for store in list_runs():
        (fact,) = store.tested()
        assert "an earlier version" in fact.text
    assert "an earlier version" in invoke("resume", run_id).stdout
    assert fuzzlens.open_run(run_id).warnings == []


@pytest.mark.parametrize("command", [["runs"], ["generator", "list"]])
def test_a_command_with_nothing_to_warn_of_still_has_the_key(command):
    assert json.loads(invoke(*command, "--json").stdout)["warnings"] == []
