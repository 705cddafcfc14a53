"""The released routes and query parameters. People have links with them in their notes."""

import pytest
from starlette.applications import Starlette
from starlette.testclient import TestClient
from streamlit.testing.v1 import AppTest

from fuzzlens.campaign import reviews
from fuzzlens.campaign.selection import Selection
from fuzzlens.generators.store import GeneratorStore
from fuzzlens.repair.store import RepairStore
from fuzzlens.runs.catalogue import list_runs
from fuzzlens.study.store import StudyStore
from pages.components.routes import ROUTES
from tests.dashboard.helpers import component_data, labelled, open_page, said, shown_findings
from tests.dashboard.stored_runs import stored_campaign, unpack_released_runs

PAGES = ["audit", "scorecard", "live", "gallery", "generator", "compare", "repair", "learn", "models"]
LEAD_TO = {"/campaign": "/", "/library": "/models", "/assessment": "/models"}
A_PAGE_OF_FINDINGS = 80


def test_the_router_has_every_released_path(monkeypatch):
    def list_paths():
        import streamlit as st

        from pages.components import navigation

        st.session_state["paths"] = [navigation.page(name).url_path for name in navigation.PAGES]

    monkeypatch.undo()  # the real pages, and not the stand-in for the router
    paths = AppTest.from_function(list_paths, default_timeout=300).run().session_state["paths"]
    assert sorted(paths) == sorted(["", *PAGES])


@pytest.mark.parametrize("path", ["/", *LEAD_TO, *(f"/{name}" for name in PAGES)])
def test_every_released_path_serves_the_dashboard(path):
    response = TestClient(Starlette(routes=ROUTES)).get(f"{path}?run=7")
    assert '<div id="root">' in response.text
    assert '[data-testid="stStatusWidget"] { display: none; }' in response.text
    assert (response.url.path, response.url.query) == (LEAD_TO.get(path, path), b"run=7")


@pytest.mark.parametrize("name", ["live", "gallery"])
def test_run_chooses_the_campaign(name):
    stores = [stored_campaign("unrefereed"), stored_campaign("adaptive")]
    for store in stores:
        assert labelled(open_page(name, run=store.id).selectbox, "Run").value == store.id


@pytest.mark.parametrize(
    ("name", "kind"), [("generator", GeneratorStore), ("repair", RepairStore), ("compare", StudyStore)]
)
def test_run_opens_a_released_run_of_every_other_kind(name, kind):
    unpack_released_runs()
    (store,) = list_runs(kind)
    app = open_page(name, run=store.id)
    assert app.query_params["run"] == store.id
    assert "badge[Finished]" in said(app.markdown) or "Finished" in said(app.success)


def test_run_can_be_the_example_study_even_beside_a_stored_one():
    unpack_released_runs()
    assert "An example" in said(open_page("compare", run="example").info)


def test_runs_chooses_the_overlaid_campaigns():
    ids = [stored_campaign("adaptive").id, stored_campaign("unrefereed").id]
    stored_campaign("refereed")
    assert labelled(open_page("compare", runs=ids).multiselect, "Runs").value == ids


@pytest.mark.parametrize("name", ["live", "gallery"])
def test_finding_opens_the_inspector(name):
    finding = stored_campaign("refereed").findings.get(3)
    assert f"Found at input {finding.input:,}," in said(open_page(name, finding="3").caption)


def test_neuron_counts_across_layers():
    stored_campaign("refereed")
    app = open_page("live", neuron="8")  # the first layer has six
    card = component_data(app, "network")[-1]["card"]
    assert (card["layer"], card["channel"]) == ("conv2", 2)


@pytest.mark.parametrize(
    "parameter", ["label", "prediction", "mutator", "verdict", "review", "sort", "seed", "cause", "region"]
)
def test_each_filter_in_the_url_decides_what_the_gallery_shows(parameter):
    store = stored_campaign("refereed")
    finding = next(iter(store.findings.select(Selection(order="newest"))))
    reviews.record(store.folder, finding.id, False)
    box = [finding.x - 0.5, finding.x + 0.5, finding.y - 0.5, finding.y + 0.5]
    mutator = finding.lineage[0].mutator
    cases = {
        "label": (str(finding.label), Selection(labels=[finding.label])),
        "prediction": (str(finding.prediction), Selection(predictions=[finding.prediction])),
        "mutator": (mutator, Selection(mutators=[mutator])),
        "verdict": ("doubtful", Selection(verdicts=["doubtful"])),
        "review": ("done", Selection(reviewed=True)),
        "sort": ("closest", Selection(order="closest")),
        "seed": (str(finding.seed_id), Selection(seeds=[finding.seed_id])),
        "cause": (finding.cause, Selection(causes=[finding.cause])),
        "region": ([str(edge) for edge in box], Selection(region=box)),
    }
    value, selection = cases[parameter]
    expected = store.findings.ids(selection)[:A_PAGE_OF_FINDINGS]
    assert expected != store.findings.ids(Selection())[:A_PAGE_OF_FINDINGS]
    assert shown_findings(open_page("gallery", **{parameter: value})) == expected
