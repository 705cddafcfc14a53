"""The endpoint behind Pause, Resume and Stop, and the pages that offer them."""

import json

import pytest
from starlette.applications import Starlette
from starlette.testclient import TestClient
from streamlit.testing.v1.util import patch_config_options

from fuzzlens.campaign.settings import CampaignSettings
from fuzzlens.generators.settings import GeneratorSettings
from fuzzlens.records import RunState
from fuzzlens.repair.settings import RepairSettings
from fuzzlens.runs import control
from fuzzlens.runs.catalogue import create_run
from fuzzlens.study.settings import StudySettings
from pages.components import classroom
from pages.components.routes import ROUTES
from tests.dashboard.helpers import controls_data, open_page

ENDPOINT = "/fuzzlens/control"


@pytest.fixture
def client():
    """Calls the routes in this process, as a browser on this machine would."""
    with patch_config_options({"server.allowedHosts": ["127.0.0.1"]}):
        yield TestClient(Starlette(routes=ROUTES), base_url="http://127.0.0.1")


def paused_run(settings=None, owner=""):
    store = create_run(settings or CampaignSettings(), owner)
    store.mark(RunState.PAUSED)
    return store


def press(client, action, store, **more):
    return client.post(ENDPOINT, json={"run": store.id, "action": action, **more})


def test_resume_pause_and_stop_act_on_the_run(client, launched):
    store = paused_run()
    assert press(client, "resume", store).json() == {"refusal": ""}
    assert [run.id for run in launched] == [store.id]
    press(client, "pause", store)
    assert control.requested(store) == RunState.PAUSED
    press(client, "stop", store)
    assert control.status(store).state == RunState.STOPPED


def test_a_click_that_comes_too_late_is_refused_with_the_reason(client):
    store = paused_run()
    store.mark(RunState.FINISHED)
    assert "already finished" in press(client, "stop", store).json()["refusal"]


@pytest.mark.parametrize(
    "body", ["", "[]", '{"run": "latest"}', '{"run": "latest", "action": "delete"}', '{"run": "..", "action": "stop"}']
)
def test_a_malformed_request_is_refused(client, body):
    store = paused_run()
    response = client.post(ENDPOINT, content=body, headers={"Content-Type": "application/json"})
    assert response.is_client_error
    assert control.status(store).state == RunState.PAUSED


@pytest.mark.parametrize(
    "headers",
    [
        {},
        {"Content-Type": "text/plain"},
        {"Content-Type": "text/plain; application/json"},
        {"Content-Type": "application/x-www-form-urlencoded"},
        {"Content-Type": "multipart/form-data"},
        {"Content-Type": "application/json", "Host": "elsewhere.example"},
    ],
)
def test_what_another_site_can_make_a_browser_send_is_refused(client, headers):
    store = paused_run()
    body = json.dumps({"run": store.id, "action": "stop"})
    assert client.post(ENDPOINT, content=body, headers=headers).status_code == 403
    assert control.status(store).state == RunState.PAUSED


def test_another_site_gets_no_consent_to_send_json(client):
    preflight = {"Origin": "http://elsewhere.example", "Access-Control-Request-Method": "POST"}
    response = client.options(ENDPOINT, headers=preflight)
    assert "access-control-allow-origin" not in response.headers


@pytest.mark.parametrize("action", ["pause", "resume", "stop"])
@pytest.mark.parametrize("cookies", [{}, {classroom.COOKIE: "ben's"}])
def test_in_a_classroom_nobody_controls_a_run_of_another(client, in_classroom, action, cookies):
    store = paused_run(owner=classroom.visitor_with("ann's"))
    client.cookies = cookies
    assert "Only the browser that started" in press(client, action, store).json()["refusal"]
    assert control.status(store).state == RunState.PAUSED


def test_knowing_the_stored_owner_does_not_make_one_the_owner(client, in_classroom):
    store = paused_run(owner=classroom.visitor_with("ann's"))
    press(client, "stop", store, secret=store.meta("owner"))
    assert control.status(store).state == RunState.PAUSED


def test_a_visitor_without_cookies_controls_a_run_by_the_tabs_secret(client, in_classroom):
    store = paused_run(owner=classroom.visitor_with("ann's"))
    controls = controls_data(open_page("live", {"visitor": "ann's"}))
    press(client, "stop", store, secret=controls["secret"])
    assert control.status(store).state == RunState.STOPPED


def test_resume_keeps_to_a_visitors_limit_of_active_runs(client, in_classroom, launched):
    owner = classroom.visitor_with("ann's")
    client.cookies = {classroom.COOKIE: "ann's"}
    third = paused_run(owner=owner)
    with control.claim(create_run(CampaignSettings(), owner)), control.claim(create_run(CampaignSettings(), owner)):
        assert "2 runs going at once" in press(client, "resume", third).json()["refusal"]
    assert launched == []


@pytest.mark.parametrize(
    ("page", "settings"),
    [
        ("live", CampaignSettings()),
        ("generator", GeneratorSettings()),
        ("repair", RepairSettings(runs=("latest",))),
        ("compare", StudySettings()),
    ],
)
def test_every_kind_of_run_has_the_controls_that_suit_its_state(page, settings):
    paused_run()  # for the repair to name
    store = create_run(settings)
    with control.claim(store):
        assert controls_data(open_page(page, run=store.id))["offered"] == ["pause", "stop"]
    store.mark(RunState.PAUSED)
    assert controls_data(open_page(page, run=store.id))["offered"] == ["resume", "stop"]
    control.stop(store)
    assert controls_data(open_page(page, run=store.id)) is None
