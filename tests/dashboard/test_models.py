"""The Models page's results: which runs belong to a model, and what starts from there."""

import shutil

import pytest
from safetensors.torch import load_file, save_file

from fuzzlens.assessments.settings import AssessmentSettings
from fuzzlens.audits.settings import AuditSettings
from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.diffs.settings import DiffSettings
from fuzzlens.generators.settings import GeneratorSettings
from fuzzlens.messages import Fix, Message
from fuzzlens.models import load_network
from fuzzlens.paths import ASSETS
from fuzzlens.records import RunState
from fuzzlens.repair.settings import RepairSettings
from fuzzlens.repair.store import RepairStore
from fuzzlens.runs.catalogue import create_run, list_runs
from fuzzlens.runs.deletion import delete_run
from fuzzlens.runs.kinds import kind_of
from fuzzlens.scorecards.settings import ScorecardSettings
from fuzzlens.study.settings import StudySettings
from tests.dashboard.helpers import click, labelled, open_page, rerun, said
from tests.dashboard.stored_runs import unpack_released_runs
from tests.helpers import fuzz
from tests.scorecards.helpers import scorecard


def test_a_checkpoint_from_the_command_line_has_its_own_results_and_starts_each_new_run(tmp_path, links, launched):
    weights = str(shutil.copy(ASSETS / "models" / "lenet1.safetensors", tmp_path / "best.safetensors"))
    own, stock = scorecard("lenet1", weights=weights, images=20), scorecard("lenet1", images=20)
    app = open_page("models", run=own.id)
    assert [query["run"] for _, query in links if "run" in query] == [own.id]
    assert "best.safetensors" in labelled(app.selectbox, "Model").format_func(app.query_params["model"])
    forms = {page: query for page, query in links if "run" not in query}
    assert forms["repair"] == {"source": own.id}
    click(open_page("audit", **forms["audit"]), "Start audit")
    click(open_page("scorecard", **forms["scorecard"]), "Start scorecard")
    diff_form = open_page("compare", **forms["compare"])
    labelled(diff_form.selectbox, "New model").set_value("lenet5")
    click(diff_form, "Compare models")
    click(open_page("campaign", **click(app, "Fuzz it").query_params), "Start campaign")
    assert [store.kind for store in launched] == ["audit", "scorecard", "diff", "campaign"]
    assert {(store.settings.model, store.settings.weights) for store in launched} == {("lenet1", weights)}

    links.clear()
    labelled(rerun(app).selectbox, "Model").set_value("lenet1")
    rerun(app)
    assert ("scorecard", {"run": stock.id}) in links


def test_a_result_says_so_once_its_checkpoint_has_been_overwritten(tmp_path):
    weights = shutil.copy(ASSETS / "models" / "lenet1.safetensors", tmp_path / "best.safetensors")
    scorecard("lenet1", weights=weights, images=20)
    fuzz("lenet1", weights=weights, inputs=100)
    assert not open_page("models").warning
    save_file({name: 0.9 * tensor for name, tensor in load_file(weights).items()}, tmp_path / "next")
    (tmp_path / "next").replace(weights)
    fuzz("lenet1", weights=weights, inputs=100)
    assert said(open_page("models").warning) == "The model or its images have changed since."


def test_two_python_objects_are_two_models_and_start_nothing(links):
    first, _ = (scorecard(load_network(name).module, images=20) for name in ("lenet1", "lenet4"))
    app = open_page("models", run=first.id)
    assert links == [("scorecard", {"run": first.id})]
    assert "Fuzz it" not in [button.label for button in app.button]


def test_a_repair_stays_with_its_model_when_its_campaign_is_deleted(links):
    unpack_released_runs()
    (repair,) = [store for store in list_runs(RepairStore) if store.product.exists()]
    for store in list_runs():
        if store.kind == "campaign":
            delete_run(store)
    open_page("models", run=repair.id)
    assert ("repair", {"run": repair.id}) in links


def test_a_link_cannot_name_a_file_to_run(tmp_path):
    (tmp_path / "model.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    app = open_page("models", model=f"{tmp_path / 'model.py'}:build", data="mnist:test", view="check")
    assert "There is no model" in said(app.error)
    assert not (tmp_path / "ran").exists()


KINDS = [CampaignSettings, ScorecardSettings, AuditSettings, AssessmentSettings, GeneratorSettings, StudySettings]


@pytest.mark.parametrize(
    "settings", [*(kind() for kind in KINDS), DiffSettings(new_model="lenet1"), RepairSettings(runs=("latest",))]
)
def test_a_failed_run_names_a_field_and_no_flag(settings):
    create_run(CampaignSettings())  # for the repair to name
    store = create_run(settings)
    store.mark(RunState.FAILED, Message("It has no weights.", Fix("give one", "weights")))
    error = said(open_page(kind_of(store).page, run=store.id).error)
    assert "Give one (“Checkpoint”)" in error
